"""What gates found, and what showed that a measure can move, or that nothing did."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from beforehand.analysis.results import (
    Analysis,
    GateCheck,
    GateResult,
    VerdictResult,
)
from beforehand.nouns import counted_members
from beforehand.report.inline import (
    Text,
    code,
    join,
)
from beforehand.report.numbers import (
    number,
)
from beforehand.report.wording.estimates import estimate_text, region
from beforehand.report.wording.names import (
    Labels,
    quantity_name,
    short_list,
    without_levels,
)
from beforehand.report.wording.verdicts import deciding_clauses
from beforehand.report.wording.voice import REPORT, Voice
from beforehand.text import unstopped

_MOST_VALUES, _MOST_NAMES = 3, 4  # more members than this get a range, and then only a count

_FAMILIES_IN_FULL = 2


def failed_gates(analysis: Analysis) -> dict[str, GateResult]:
    return {name: gate for name, gate in analysis.gates.items() if gate.at_fault}


def has_logic(gate: GateResult) -> bool:
    """Whether a gate has an `or` or a `not`, so that it does not simply need every check."""
    return bool({"or", "not"}.intersection(gate.connectives))


def merged_checks(gate: GateResult) -> list[GateCheck]:
    """List a gate's checks, joining the two ends of a range such as `0.05 <= x <= 0.95`."""
    if has_logic(gate):
        return list(gate.checks)
    merged: list[GateCheck] = []
    for check in gate.checks:
        ends = (
            (place, low, high)
            for place, other in enumerate(merged)
            for low, high in ((other, check), (check, other))
            if other.subject == check.subject and _is_floor(low) and _is_ceiling(high)
        )
        if pair := next(ends, None):
            place, low, high = pair
            merged[place] = low.model_copy(
                update={"below": high.below, "held": low.held and high.held}
            )
        else:
            merged.append(check)
    return merged


def _is_floor(check: GateCheck) -> bool:
    return check.above is not None and check.below is None


def _is_ceiling(check: GateCheck) -> bool:
    return check.above is None and check.below is not None


def gate_finding(gate: GateResult, voice: Voice = REPORT) -> Text:
    """Give the values that a gate found or, if it failed, those that missed their bounds."""
    missed = [check for check in gate.checks if not check.held] or merged_checks(gate)
    checks = merged_checks(gate) if gate.passed else missed
    return join([*(_missed(check, voice) for check in checks), gate.reason or ""], "; ")


def _missed(check: GateCheck, voice: Voice) -> Text:
    if check.value is None and not check.held:
        return code(check.subject), f" {_uncomputable(voice)}"
    need = "" if check.held else f", and {_needs(voice)} to be {needed(check)}"
    return code(check.subject), f" {voice.is_} ", check_value(check, voice), need


def check_value(check: GateCheck, voice: Voice = REPORT) -> Text:
    """Give what a check was judged on: its estimate, with its interval if that decides."""
    bounds = (check.above, check.below, check.excludes)
    if check.interval:
        return estimate_text(check.interval, bounds, voice=voice)
    return number(check.value, bounds)


def needed(check: GateCheck) -> str:
    """Describe what a check asks for, as in "wholly above 0" for an interval."""
    if not check.interval or (check.above == check.below and check.excludes is None):
        return region(check)
    if check.excludes is not None:
        return f"significantly {region(check)}"
    return f"{region(check)} throughout" if check.closed else f"wholly {region(check)}"


def _needs(voice: Voice) -> str:
    return voice.tensed("needs", "needed")


def _uncomputable(voice: Voice) -> str:
    return f"{voice.tensed('cannot', 'could not')} be computed"


def concludes_absence(verdict: VerdictResult) -> bool:
    """Whether it was confirmed or refuted only by showing an effect to be absent or small."""
    absent = [clause.rests_on_absence for clause in deciding_clauses(verdict)]
    if verdict.status == "refuted":  # one clause that a seen effect makes false is enough
        return bool(absent) and all(absent)
    return verdict.status == "confirmed" and any(absent)


def lacks_control(verdict: VerdictResult) -> bool:
    """Whether it rests on an absence in a measure that no positive control guards."""
    return concludes_absence(verdict) and any(
        clause.rests_on_absence and (clause.partly_controlled or not clause.controls)
        for clause in deciding_clauses(verdict)
    )


def failed_controls(verdict: VerdictResult, analysis: Analysis) -> list[GateResult]:
    """Find the controls that failed, and that guard a clause which gives a verdict its status."""
    names = {name: 0 for clause in deciding_clauses(verdict) for name in clause.controls}
    return [gate for name in names if (gate := analysis.gates.get(name)) and not gate.passed]


def supporting_controls(verdict: VerdictResult, analysis: Analysis) -> dict[str, GateResult]:
    """Find the controls that passed, and that guard an absence on which a verdict rests."""
    clauses = deciding_clauses(verdict) if concludes_absence(verdict) else ()
    names = (name for clause in clauses if clause.rests_on_absence for name in clause.controls)
    return {n: gate for n in names if (gate := analysis.gates.get(n)) and gate.passed}


def shown_to_move(
    gates: Iterable[GateResult], labels: Labels | None = None, voice: Voice = REPORT
) -> Text:
    found = gate_values(gates, labels, voice)
    return ("A positive control showed that the measure can move: ", found, ".") if found else ""


def briefly_shown_to_move(gates: Collection[GateResult], labels: Labels) -> Text:
    """Say the same for a first screen, which has no room for the values of many controls."""
    if len(families := by_family(gates)) <= _FAMILIES_IN_FULL:
        return shown_to_move(gates, labels)
    names = join(map(code, families), ", ", " and ")
    return "The positive controls ", names, " showed that the measure can move."


def beside_verdict(verdict: VerdictResult, analysis: Analysis, voice: Voice = REPORT) -> Text:
    """Give the positive controls that bear on a verdict's status, with their values."""
    shown = shown_to_move(supporting_controls(verdict, analysis).values(), voice=voice)
    lacking = failure = ""
    if lacks_control(verdict):
        lacking = "No positive control showed that the measure can move."
        rest = f"the rest of what the {voice.verdict.one} {voice.tensed('rests', 'rested')} on"
        lacking = f"None did for {rest}." if shown else lacking
    if not (failed := failed_controls(verdict, analysis)):
        return join([shown, lacking])
    if verdict.status in ("confirmed", "refuted"):
        failure = " An effect that was seen stands, but says nothing of what did not move."
    return join(
        [
            shown,
            lacking,
            ("The measure was not shown to move: ", gate_values(failed, voice=voice), ".", failure),
        ]
    )


def by_family(gates: Iterable[GateResult]) -> dict[str, list[GateResult]]:
    families: dict[str, list[GateResult]] = defaultdict(list)
    for gate in gates:
        families[gate.family].append(gate)
    return families


def gate_values(
    gates: Iterable[GateResult], labels: Labels | None = None, voice: Voice = REPORT
) -> Text:
    """Give gates' values and what they need, with the members of a family together.

    One or two families are also given their `labels`.
    """
    families, parts = by_family(gates), list[Text]()
    for family, members in families.items():
        label = labels.get(family, "") if labels and len(families) <= _FAMILIES_IN_FULL else ""
        parts += _family(
            (code(family), f" (“{unstopped(label)}”)" * bool(label)), members, labels or {}, voice
        )
    return join(parts, "; ")


def _family(
    name: Text, members: Sequence[GateResult], labels: Labels, voice: Voice
) -> Iterator[Text]:
    if unknown := [gate for gate in members if gate.reason]:
        levels = short_list([_member(gate) for gate in unknown])
        yield name, f" {_uncomputable(voice)}", (" for ", levels) if levels else ""
    known = [gate for gate in members if not gate.reason]
    if not (columns := list(zip(*map(merged_checks, known), strict=False))):
        return
    first, is_, needs = known[0], voice.is_, _needs(voice)
    # A gate that failed is explained by the checks that it missed, if it simply needs them all.
    every = first.passed or has_logic(first)
    shown = (
        [(c, gate) for c, gate in zip(checks, known, strict=True) if every or not c.held]
        for checks in columns
    )
    found = [
        (_subject([check for check, _ in own], labels), _found(own, voice), needed(own[0][0]))
        for own in shown
        if own
    ]
    if first.connectives == ("or",):
        ways = ((what, f" to be {need} (it {is_} ", value, ")") for what, value, need in found)
        yield name, f" {needs} either ", join(ways, " or ")
    elif has_logic(first):
        parts = ((what, f" {is_} ", value) for what, value, _ in found)
        yield name, f" {needs} ", code(first.require), ", and ", join(parts, ", while ")
    else:
        named = len(columns) > 1
        said = (
            (what if named else "", f" {is_} ", value, f" (it {needs} to be {need})")
            for what, value, need in found
        )
        yield name, ": " * named, join(said, ", and ")


def _subject(checks: Sequence[GateCheck], labels: Labels) -> Text:
    """A lone estimand is named in full, which differs from member to member."""
    subject = checks[0].subject
    if any(check.subject != subject for check in checks):
        subject = without_levels(subject)
    return quantity_name(checks[0], subject, labels)


def _found(pairs: Sequence[tuple[GateCheck, GateResult]], voice: Voice) -> Text:
    first, gate = pairs[0]
    bounds = (first.above, first.below)
    low, high = (number(end(c.value or 0 for c, _ in pairs), bounds) for end in (min, max))
    if len(pairs) <= (2 if low == high else _MOST_VALUES):
        each = [join([check_value(c, voice), _member(own)], " for ") for c, own in pairs]
        return join(each, "; ", "; and ") if first.interval else short_list(each)
    extent = low if low == high else f"from {low} to {high}"
    if limits := [
        end for check, _ in pairs if check.interval for end in check.interval.limits or ()
    ]:
        ends = (number(end(limits), bounds) for end in (min, max))
        extent += ", with CIs that reach from {} to {},".format(*ends)
    if gate.passed or len(pairs) > _MOST_NAMES:
        return f"{extent} over {counted_members(len(pairs), gate.levels)}"
    return extent, " for ", short_list([_member(own) for _, own in pairs])


def _member(gate: GateResult) -> str:
    return ", ".join(gate.levels.values())
