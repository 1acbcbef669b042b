"""Say how a verdict fares under the registered alternatives, and without a few of its units."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from beforehand.analysis.results import Fragility, Robustness, Specification
from beforehand.contract import Contract
from beforehand.contract.robustness import choices_of, count_of
from beforehand.contract.sections import REMOVED, Alternative
from beforehand.report.inline import join, plain
from beforehand.report.wording.names import short_list
from beforehand.report.wording.voice import REPORT, Voice
from beforehand.result import Result
from beforehand.text import capital, plural, words

ROBUSTNESS_REFERENCES = ("Steegen et al. (2016)", "Simonsohn, Simmons and Nelson (2020)")
FRAGILITY_REFERENCES = ("Broderick, Giordano and Meager (2020)",)
_DECIDED = ("confirmed", "refuted")
_UNJUDGED = ("not_computed", "not_judged")
_MOST_SUMMARISED = 3


def robustness_plan(contract: Contract, voice: Voice = REPORT) -> str:
    """State the registered choices, and what each alternative changes."""
    if not (choices := choices_of(contract)):
        return ""
    sentences = [
        f"The analysis {voice.is_} repeated under every combination of these choices, which "
        f"makes {count_of(contract):,} analyses with the registered one. "
        f"They change no {voice.verdict.one}."
    ]
    for choice, (registered, *others) in choices.items():
        changes = (f"“{n}” ({changes_of(contract.robustness[choice][n])})" for n in others)
        sentences.append(f"{choice}: {_listed([f'“{registered}”', *changes], 'or')}.")
    return " ".join(sentences)


def changes_of(alternative: Alternative) -> str:
    """Say what an alternative changes, in the contract's own expressions."""
    said = []
    for table, change in alternative.tables.items():
        where = f" in {table}" * (table != "data")
        if removed := [f"“{name}”" for name, rule in change.exclude.items() if rule == REMOVED]:
            said.append(
                f"without the exclusion{'s' * (len(removed) > 1)} {_listed(removed)}{where}"
            )
        said += (f"exclude {r} as “{n}”{where}" for n, r in change.exclude.items() if r != REMOVED)
        said += [f"missing: {change.missing}{where}"] * bool(change.missing)
    for place, value in alternative.settings.items():
        section, _, name = place.partition(".")
        if section == "interval":
            said.append(f"interval {name}: {value}")
        elif section == "models":
            said.append(f"{name.removesuffix('.formula').replace('.', ' ')}: {value}")
        elif section != "tables":
            said.append(f"{name} = {value}")
    return "; ".join(said)


def robustness_sentence(result: Result, verdict: str, voice: Voice) -> str:
    """Count a verdict's statuses over the registered analyses. Empty if it has none."""
    if not (found := result.robustness) or verdict not in found.verdicts:
        return ""
    subject = f"On its intervals alone {voice.it}" if found.on_intervals else capital(voice.it)
    return f"{subject} {voice.is_} {tally(found, verdict, voice)}."


def tally(robustness: Robustness, verdict: str, voice: Voice = REPORT) -> str:
    """Write "confirmed in 11 of 12 analyses, and inconclusive in 1, only when …"."""
    by_status: dict[str, list[Specification]] = defaultdict(list)
    for analysis, own in (distinct := robustness.of(verdict)):
        by_status[own.status].append(analysis)
    (first, alike), *others = by_status.items()
    if len(distinct) == 1:
        return f"{words(first)}, and no alternative {voice.tensed('bears', 'bore')} on it"
    parts = [f"{words(first)} in {_share(len(alike), len(distinct))}"]
    for status, some in sorted(others, key=lambda pair: pair[0] in _UNJUDGED):
        when = _in_common(some, [analysis for analysis, _ in distinct], robustness, voice)
        parts.append(f"{words(status)} in {len(some):,}, {when}")
    return "; ".join(parts) + _cautioned(robustness, verdict, voice)


def _cautioned(robustness: Robustness | None, verdict: str, voice: Voice = REPORT) -> str:
    """Count the alternatives with a caution that the registered analysis lacks."""
    analyses = robustness.of(verdict) if robustness and verdict in robustness.verdicts else ()
    own = [{caution for e in each.estimates for caution in e.cautions} for _, each in analyses]
    if not (amount := sum(not cautions <= own[0] for cautions in own)):
        return ""
    has = voice.tensed("has" if amount == 1 else "have", "had")
    return f" ({plural(amount, 'alternative')} {has} a caution about the fit or the interval)"


def _in_common(
    some: Sequence[Specification],
    every: Sequence[Specification],
    robustness: Robustness,
    voice: Voice,
) -> str:
    """The options that some analyses never go without, or else the one most telling of them."""
    present = options_in(every, robustness)
    if needed := [
        f"{choice} {voice.is_} {_listed([f'“{option}”' for option in options], 'or')}"
        for choice, options in options_in(some, robustness).items()
        if options != present[choice]
    ]:
        return f"only when {_listed(needed)}"
    part, whole = (Counter(p for a in own for p in a.options.items()) for own in (some, every))
    choice, option = pair = max(part, key=lambda pair: part[pair] / whole[pair])
    return f"most often when {choice} {voice.is_} “{option}” ({part[pair]:,} of {whole[pair]:,})"


def options_in(analyses: Sequence[Specification], robustness: Robustness) -> dict[str, list[str]]:
    """The options of each choice that some of these analyses take."""
    taken = {pair for analysis in analyses for pair in analysis.options.items()}
    return {
        choice: [option for option in options if (choice, option) in taken]
        for choice, options in robustness.choices.items()
    }


def _searched(result: Result, verdict: str) -> Fragility | None:
    return found if (found := result.fragility.get(verdict)) and found.searched else None


def fragility_sentence(result: Result, verdict: str, voice: Voice = REPORT) -> str:
    """Say how few units were found to change a verdict. Empty if it was not searched."""
    if not (found := _searched(result, verdict)):
        return ""
    text = capital(_left_out(found, result.contract, voice))
    judged = (
        f"On its intervals alone {voice.it} {voice.is_} {words(found.status)}. "
        * found.on_intervals
    )
    fewer = " Fewer might do." * bool(found.becomes and found.left_out > 1)
    return f"{judged}{text}.{fewer}"


def robustness_warning(result: Result) -> str:
    """What should temper a decided verdict: an alternative that differs, or one unit's weight."""
    found = []
    for name in _summarised(result):
        status, fragility = result.verdicts[name].status, _searched(result, name)
        statuses = _statuses(result.robustness, name)
        if status not in _DECIDED:
            continue
        if set(statuses).difference(_UNJUDGED) - {*statuses[:1]}:
            found.append(
                _summary([name], _fragile(result, name)._replace(left_out=""), result.contract)
            )
        elif fragility and fragility.becomes and fragility.left_out == 1:
            found.append(
                _summary([name], _fragile(result, name)._replace(analyses=1), result.contract)
            )
    others = f"The section on robustness has {plural(len(found) - 1, 'more such verdict')}."
    return " ".join(found[:1] + [others] * (len(found) > 1))


def robustness_summary(result: Result) -> str:
    """Give both findings in brief, for the most fragile verdicts. Empty if there are none."""

    def share_left_out(name: str) -> float:
        found = _searched(result, name)
        return found.left_out / found.units if found and found.becomes else 1

    names = sorted(_summarised(result), key=share_left_out)
    confirmed = any(result.verdicts[name].status == "confirmed" for name in names)
    alike: dict[_Fragile, list[str]] = defaultdict(list)
    for name in names:
        alike[_fragile(result, name)].append(name)
    shown = list(alike.items())[: _MOST_SUMMARISED if confirmed else 1]
    return " ".join(_summary(own, finding, result.contract) for finding, own in shown)


def _summarised(result: Result) -> list[str]:
    """The confirmed verdicts, which speak for their rivals, or else all."""
    varied = result.robustness.verdicts if result.robustness else {}
    names = [name for name in result.verdicts if name in varied or _searched(result, name)]
    return [name for name in names if result.verdicts[name].status == "confirmed"] or names


class _Fragile(NamedTuple):
    """What a summary says of a verdict. Verdicts for which it is equal share one sentence."""

    status: str
    agreeing: int
    analyses: int
    left_out: str
    cautioned: str


def _fragile(result: Result, name: str) -> _Fragile:
    statuses, fragility = _statuses(result.robustness, name), _searched(result, name)
    status = statuses[0] if statuses or not fragility else fragility.status
    left_out = _left_out(fragility, result.contract) if fragility else ""
    return _Fragile(
        status, statuses.count(status), len(statuses), left_out, _cautioned(result.robustness, name)
    )


def _summary(names: Sequence[str], found: _Fragile, contract: Contract) -> str:
    subject = plain(short_list([f"“{name}”" for name in names], _MOST_SUMMARISED))
    text = f"Each of {subject}" if names[1:] else subject
    text += f" is {words(found.status)}" + " on its intervals" * contract.posterior_decides
    if found.analyses > 1:
        text += f" in {_share(found.agreeing, found.analyses)}{found.cautioned}"
    return f"{text}; {found.left_out}." if found.left_out else f"{text}."


def _statuses(robustness: Robustness | None, name: str) -> list[str]:
    analyses = robustness.of(name) if robustness and name in robustness.verdicts else ()
    return [own.status for _, own in analyses]


def _share(part: int, whole: int) -> str:
    if part < whole:
        return f"{part:,} of {whole:,} analyses"
    return "both analyses" if whole == 2 else f"all {whole:,} analyses"


def _left_out(found: Fragility, contract: Contract, voice: Voice = REPORT) -> str:
    known = [found.table] if found.table in contract.tables else []
    whole = contract.unit_noun(*known).counted(found.units)
    if not found.becomes:
        changes = f"{voice.tensed('changes', 'changed')} {voice.it}"
        return (
            f"no set of up to {found.left_out:,} of the {whole} was found whose absence {changes}"
        )
    gates = _listed([f"“{name}”" for name in found.blocked_by])
    why = f", since {gates or 'a fit'} then {voice.tensed('fails', 'failed')}"
    outcome = f"{voice.tensed('makes', 'made')} {voice.it} {words(found.becomes)}"
    return f"leaving out {found.left_out:,} of the {whole} {outcome}" + why * (
        found.becomes == "not_interpretable"
    )


def _listed(parts: Sequence[str], last: str = "and") -> str:
    return plain(join(parts, ", ", f" {last} "))
