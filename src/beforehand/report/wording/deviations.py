"""What each deviation does to each verdict; and mends, withdrawals, looks and corrections."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from beforehand.analysis.results import Looks, VerdictResult
from beforehand.audit.results import (
    BareEstimate,
    Deviation,
    DeviationKind,
    MendSummary,
    SoftwareCorrection,
    VerdictEffect,
    Withdrawal,
)
from beforehand.nouns import UNIT
from beforehand.report.inline import Text, code, join, plain, strong
from beforehand.report.numbers import limits_of, number
from beforehand.report.wording.estimates import bounds_of, estimate_text
from beforehand.report.wording.gates import gate_finding
from beforehand.report.wording.names import capitalised, member_names, sentence, short_list
from beforehand.report.wording.verdicts import (
    STATUSES,
    deciding_clauses,
    finding,
    first_findings,
    is_judged,
    status_words,
    verdict_reason,
)
from beforehand.report.wording.voice import REPORT, Voice
from beforehand.result import Result
from beforehand.text import capital, words

SEEN = {
    True: "after results were seen",
    False: "before any results were seen",
    None: "and the record cannot say whether results had been seen",
}
_NAMES: dict[DeviationKind, str] = {
    "ledger_broken": "broken ledger",
    "data_changed": "recorded file changed",
    "registration_edited": "registration edited",
    "amended_after_data": "amended after data",
    "data_corrected": "data mended after a look",
    "labels_changed": "gold labels changed",
    "column_replaced": "column replaced",
    "data_reused": "data reused",
    "repeated_run": "repeated attempt",
    "setting_changed": "setting changed",
    "pilot_reused": "pilot data reused",
    "interim_look": "unplanned look",
    "sample_size": "sample not as planned",
    "missing_rows": "missing data",
    "labels_missing": "gold labels missing",
    "unregistered_level": "unregistered level",
    "stage_run_regardless": "stage run though not due",
    "stage_not_run": "stage due and not run",
}
# The parts of a contract whose entries the author names, and those whose entries have settings.
_NAMED = {
    "verdicts": "verdict",
    "estimands": "estimand",
    "gates": "gate",
    "models": "model",
    "stages": "stage",
    "columns": "column",
    "exclude": "exclusion",
    "define": "definition of",
    "labels": "label of",
    "nouns": "word for",
    "caveats": "caveat on",
    "code": "code in",
}
_WITH_KEYS = ("gates", "models", "stages", "columns")
_SECTIONS = {
    "prose": "The text",
    "data": "The data",
    "interval": "The intervals",
    "bayes": "The posterior",
    "run": "The run",
    "pinned": "Fixed at freezing",
    "primary": "The primary verdicts",
    "exclusive": "The exclusive verdicts",
}
_KEYS = {"n": "planned size", "kind": "type", "require": "requirement", "when": "condition"}
_MOST_IN_FULL, _MOST_BESIDE = 6, 3


def place_name(place: str) -> str:
    """Name the place of a change, as in "The verdict “Helps”" for `verdicts.Helps`."""
    section, _, rest = place.partition(".")
    if section == "tables":
        table, _, rest = rest.partition(".")
        return f"{place_name(f'data.{rest}')}, in the table “{table}”"
    if section == "data" and rest.partition(".")[0] in _NAMED:
        section, _, rest = rest.partition(".")
    if rest and section in _NAMED:
        name, _, key = rest.rpartition(".")
        if section in _WITH_KEYS and key.isidentifier() and name:
            return f"The {_NAMED[section]} “{name}”: {_KEYS.get(key, words(key))}"
        return f"The {_NAMED[section]} “{rest}”"
    if place.endswith((".py", ".R", ".r")):  # a script
        return place
    keys = ", ".join(_KEYS.get(key, words(key)) for key in rest.split("."))
    return _SECTIONS.get(section, capital(words(section))) + f": {keys}" * bool(rest)


def deviation_name(deviation: Deviation) -> str:
    return _NAMES[deviation.kind]


def deviation_title(deviation: Deviation) -> str:
    return capital(deviation_name(deviation))


def deviation_effect(deviation: Deviation, voice: Voice = REPORT) -> Text:
    """Say in a paragraph what a deviation does to the verdicts. The first six get their numbers."""
    first, *rest = _effects(deviation, _MOST_IN_FULL, voice) or [""]
    other = first and (reading_lead(deviation), ", ", first)
    return join([deviation.consequence, other, *map(capitalised, rest)])


def reading_lead(deviation: Deviation) -> str:
    """Name the other reading, and what it is compared with if that is not the headline."""
    instead = f", compared with {deviation.baseline}" if deviation.baseline else ""
    return f"With {deviation.reading}{instead}"


def effect_sentences(deviation: Deviation) -> list[Text]:
    """Say what would become of each verdict and gate under a deviation's other reading."""
    return list(map(capitalised, _effects(deviation, None, REPORT)))


def _effects(deviation: Deviation, most: int | None, voice: Voice) -> list[Text]:
    """Verdicts beyond the first `most` are listed without their numbers."""
    effects, against = deviation.effects, _against(deviation)
    in_full = effects[:most]
    said: list[Text] = [_effect(strong(e.name), e, against, voice) for e in in_full]
    said += _in_brief(effects[len(in_full) :])
    if deviation.unchanged and effects:
        said.append((member_names(deviation.unchanged), " would not change."))
    elif deviation.unchanged:
        said.append(f"every {voice.verdict.one} would keep its status and its numbers.")
    elif not effects:
        said += (
            (code(name), " would be ", _interval(found, voice), ".")
            for name, found in list(deviation.estimands.items())[:most]
        )
        said += ["no estimate would change."] * (not (said or deviation.consequence))
    for name, gate in list(deviation.gates.items())[:most]:
        kind, outcome = (
            "positive control" if gate.control else "gate",
            "pass" if gate.passed else "fail",
        )
        said.append(
            (f"the {kind} ", code(name), f" would {outcome}: ", gate_finding(gate, voice), ".")
        )
    return said if deviation.reading else []


def other_readings(verdict: str, result: Result, voice: Voice = REPORT) -> list[Text]:
    """List the other statuses that a verdict had before a mend, or has under another reading."""
    return [*deviating_readings(verdict, result, voice), *further_readings(verdict, result, voice)]


def deviating_readings(verdict: str, result: Result, voice: Voice = REPORT) -> list[Text]:
    """List the statuses that the deviations' other readings give a verdict."""
    own = [
        (deviation, effect)
        for deviation in result.deviations
        for effect in deviation.effects
        if effect.name == verdict and (verdict in deviation.verdicts or effect.change == "dropped")
    ]
    said: list[Text] = [
        _effect(
            f"{reading_lead(deviation)} (deviation {deviation.id}), the {voice.verdict.one}",
            effect,
            _against(deviation),
            voice,
        )
        for deviation, effect in own[:_MOST_BESIDE]
    ]
    if others := [deviation.id for deviation, _ in own[_MOST_BESIDE:]]:
        said.append(f"It would also differ under {plain(short_list(others))}.")
    return said


def further_readings(verdict: str, result: Result, voice: Voice = REPORT) -> list[Text]:
    """List the statuses that no deviation gives a verdict: before a mend, or with an overrun."""
    status, stood = result.verdicts[verdict].status, result.verdicts_as_they_stood
    mends = (d.verdicts for d in result.deviations if d.kind == "data_corrected")
    said: list[Text] = []
    if stood.get(verdict, status) != status and not any(verdict in changed for changed in mends):
        said.append(f"It stood as {words(stood[verdict])} before the data were mended.")
    if result.overrun and (late := result.overrun.verdicts.get(verdict)) and late.status != status:
        units = (result.looks.noun if result.looks else voice.unit).many
        lead = f"With the {units} that came after the stop, it would be {status_words(late)}"
        said.append(_explained(lead, late, voice))
    return said


def _against(deviation: Deviation) -> str:
    return f"with {deviation.baseline}" if deviation.baseline else "as reported"


def _effect(name: Text, effect: VerdictEffect, against: str, voice: Voice) -> Text:
    """Say what would become of a verdict, with the numbers on both sides."""
    old, new, fate = effect.baseline, effect.other, (name, " ", _fate(effect))
    opening = f"{capital(against)}, it"
    if not old:
        assert new
        none = f" {opening} {voice.tensed('has', 'had')} no status."
        return _explained(fate, new, voice), none * (effect.change == "status")
    as_it_is = _explained(f"{opening} {voice.is_} {status_words(old)}", old, voice)
    if not new:
        return fate, ". ", as_it_is
    if moved := _moved_clauses(old, new, against, voice):
        overruled = [v.reason for v in (new, old) if v.reason and not deciding_clauses(v)]
        return fate, ": ", first_findings(moved), ".", f" {overruled[0]}" if overruled else ""
    if old.skipped_stage and not new.skipped_stage:
        return _explained(fate, new, voice)
    if _explained("", old, voice) != _explained("", new, voice):
        return _explained(fate, new, voice), " ", as_it_is
    how: Text = (
        (", under the rule ", code(new.rule)) if old.rule.split() != new.rule.split() else ""
    )
    if not how and is_judged(new):
        exactly = [c.interval.limits for c in old.clauses] == [
            c.interval.limits for c in new.clauses
        ]
        how = ", on the same numbers" + " once rounded" * (not exactly)
    return _explained((fate, how), new, voice)


def _fate(effect: VerdictEffect) -> str:
    old, new = effect.baseline, effect.other
    if not new:
        return "would be dropped"
    if not old:
        return f"would be {'added, and be ' * (effect.change == 'added')}{status_words(new)}"
    steps = [f"be renamed {effect.new_name}"] * bool(effect.new_name)
    if old.primary != new.primary and new.clauses:
        steps.append("become primary" if new.primary else "no longer be primary")
    if status_words(old) == status_words(new):
        steps.append(f"still be {status_words(new)}")
    else:
        steps.append(f"be {status_words(new)} instead of {status_words(old)}")
    return f"would {plain(short_list(steps))}"


def _moved_clauses(
    old: VerdictResult, new: VerdictResult, against: str, voice: Voice
) -> list[Text]:
    """Give the deciding clauses with both intervals, where intervals alone tell the two apart."""
    special = (not is_judged(v) or v.probability is not None or v.factor for v in (old, new))
    if any(special) or [c.text for c in old.clauses] != [c.text for c in new.clauses]:
        return []
    moved = [
        (now, finding(now, {}, (f"{against}, ", was), voice))
        for then, now in zip(old.clauses, new.clauses, strict=True)
        if (was := estimate_text(then.interval, bounds_of(then), "", voice))
        != estimate_text(now.interval, bounds_of(now), "", voice)
    ]
    deciding = deciding_clauses(new)
    return [text for now, text in moved if now in deciding] or [text for _, text in moved]


def _explained(lead: Text, verdict: VerdictResult, voice: Voice) -> Text:
    """End a sentence with what decided a verdict. It has a probability only if that decides."""
    return verdict_reason(verdict, {}, "both", voice, lead=lead)


def _in_brief(effects: Sequence[VerdictEffect]) -> Iterator[Text]:
    names: dict[str, list[str]] = defaultdict(list)
    for effect in effects:
        names[_fate(effect)].append(effect.name)
    return ((member_names(own), f" {fate}.") for fate, own in names.items())


def _interval(found: BareEstimate, voice: Voice) -> Text:
    low, high = limits_of(found.low, found.high)
    if low is None or high is None:
        return "without a value" if found.estimate is None else number(found.estimate)
    point, start, end = (number(value, width=high - low) for value in (found.estimate, low, high))
    return f"{point}, CI ", voice.limits(start, end)


def as_they_stood(result: Result) -> str:
    """Give the verdicts that had been shown before a mend, by status."""
    stood, groups = result.verdicts_as_they_stood, []
    for status in STATUSES:
        if names := [name for name in stood if stood[name] == status]:
            verb = "were" if names[1:] else "was"
            groups.append(f"{plain(short_list(names, 8))} {verb} {words(status)}")
    return f"Before the data were mended, {'; '.join(groups)}." if groups else ""


def with_reason(event: MendSummary | Withdrawal, voice: Voice = REPORT) -> str:
    """Say what the author did, and why."""
    what = sentence(event.summary)
    if isinstance(event, MendSummary):
        if event.kind == "erased" and voice.unit != UNIT:
            what = f"The data of one {voice.unit.one} were erased."
        what += f" That was {'after' if event.after_look else 'before any'} results were seen."
    return f"{what} The author's reason: {sentence(event.reason)}"


def disclosures(result: Result, voice: Voice) -> list[str]:
    """List every mend and withdrawal, and the verdicts as they stood before."""
    said = [*(with_reason(mend, voice) for mend in result.mends), as_they_stood(result)]
    return [text for text in (*said, *map(with_reason, result.withdrawals)) if text]


def current_look(looks: Looks) -> str:
    """Name the look that gives the headline, as in "look 2 of 3, at 100 units"."""
    if not looks.units:
        return "no look yet"
    place = sum(step.reached for step in looks.steps)
    of = f" of {len(looks.steps)}" * (len(looks.steps) > place)
    return f"look {place}{of}, at {looks.noun.counted(looks.units)}"


def corrected(correction: SoftwareCorrection) -> str:
    """Say what another release recorded, where this one computes something else."""
    changes = [
        f"{name} was {words(pair.recorded)} then, and comes out {words(pair.recomputed)}"
        for name, pair in correction.verdicts.items()
    ]
    listed = f"{plain(short_list(changes))}. " * bool(changes)
    lead = f"The result that {correction.software} recorded differs from this one."
    return f"{lead} {listed}{correction.consequence}"
