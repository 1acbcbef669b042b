"""Say what gates found, and what showed that a measure can move, or that nothing did."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from beforehand.analysis.results import Analysis, GateCheck, GateResult, VerdictResult
from beforehand.nouns import counted_members
from beforehand.report import wording
from beforehand.report.inline import Text, code, join
from beforehand.report.numbers import number

_MOST_VALUES, _MOST_NAMES = 3, 4  # more members than this get a range, and then only a count


def concludes_absence(verdict: VerdictResult) -> bool:
    """Whether it was confirmed or refuted only by showing an effect to be absent or small."""
    absent = [clause.rests_on_absence for clause in wording.deciding_clauses(verdict)]
    if verdict.status == "refuted":  # one clause that a seen effect makes false is enough
        return bool(absent) and all(absent)
    return verdict.status == "confirmed" and any(absent)


def lacks_control(verdict: VerdictResult) -> bool:
    """Whether it rests on an absence in a measure that no positive control guards."""
    return concludes_absence(verdict) and any(
        clause.rests_on_absence and (clause.partly_controlled or not clause.controls)
        for clause in wording.deciding_clauses(verdict)
    )


def failed_controls(verdict: VerdictResult, analysis: Analysis) -> list[GateResult]:
    """Find the controls that failed, and that guard a clause which gives a verdict its status."""
    names = {name: 0 for clause in wording.deciding_clauses(verdict) for name in clause.controls}
    return [gate for name in names if (gate := analysis.gates.get(name)) and not gate.passed]


def supporting_controls(verdict: VerdictResult, analysis: Analysis) -> dict[str, GateResult]:
    """Find the controls that passed, and that guard an absence on which a verdict rests."""
    clauses = wording.deciding_clauses(verdict) if concludes_absence(verdict) else ()
    names = (name for clause in clauses if clause.rests_on_absence for name in clause.controls)
    return {n: gate for n in names if (gate := analysis.gates.get(n)) and gate.passed}


def shown_to_move(gates: Iterable[GateResult], labels: wording.Labels | None = None) -> Text:
    found = values(gates, labels)
    return ("A positive control showed that the measure can move: ", found, ".") if found else ""


def beside_verdict(verdict: VerdictResult, analysis: Analysis) -> Text:
    """Give the positive controls that bear on a verdict's status, with their values."""
    shown = shown_to_move(supporting_controls(verdict, analysis).values())
    lacking = failure = ""
    if lacks_control(verdict):
        lacking = "No positive control showed that the measure can move."
        lacking = "None did for the rest of what the verdict rests on." if shown else lacking
    if not (failed := failed_controls(verdict, analysis)):
        return join([shown, lacking])
    if verdict.status in ("confirmed", "refuted"):
        failure = " An effect that was seen stands, but says nothing of what did not move."
    return join(
        [shown, lacking, ("The measure was not shown to move: ", values(failed), ".", failure)]
    )


def by_family(gates: Iterable[GateResult]) -> dict[str, list[GateResult]]:
    families: dict[str, list[GateResult]] = defaultdict(list)
    for gate in gates:
        families[gate.family].append(gate)
    return families


def values(gates: Iterable[GateResult], labels: wording.Labels | None = None) -> Text:
    """Give gates' values and what they need, with the members of a family together.

    One or two families are also given their `labels`.
    """
    families, parts = by_family(gates), list[Text]()
    for family, members in families.items():
        label = labels.get(family, "") if labels and len(families) <= 2 else ""
        parts += _family(
            (code(family), f" (“{label.rstrip('.')}”)" * bool(label)), members, labels or {}
        )
    return join(parts, "; ")


def _family(name: Text, members: Sequence[GateResult], labels: wording.Labels) -> Iterator[Text]:
    if unknown := [gate for gate in members if gate.reason]:
        levels = wording.short_list([_member(gate) for gate in unknown])
        yield name, " cannot be computed", (" for ", levels) if levels else ""
    known = [gate for gate in members if not gate.reason]
    if not (columns := list(zip(*map(wording.merged_checks, known), strict=False))):
        return
    first, logic = known[0], wording.connectives(known[0])
    # A gate that failed is explained by the checks that it missed, if it simply needs them all.
    every = first.passed or wording.has_logic(first)
    shown = (
        [(c, gate) for c, gate in zip(checks, known, strict=True) if every or not c.held]
        for checks in columns
    )
    found = [
        (_subject([check for check, _ in own], labels), _found(own), wording.region(own[0][0]))
        for own in shown
        if own
    ]
    if logic == {"or"}:
        needs = ((what, f" to be {need} (it is ", value, ")") for what, value, need in found)
        yield name, " needs either ", join(needs, " or ")
    elif wording.has_logic(first):
        parts = ((what, " is ", value) for what, value, _ in found)
        yield name, " needs ", code(first.require), ", and ", join(parts, ", while ")
    else:
        named = len(columns) > 1
        said = (
            (what if named else "", " is ", value, f" (it needs to be {need})")
            for what, value, need in found
        )
        yield name, ": " * named, join(said, ", and ")


def _subject(checks: Sequence[GateCheck], labels: wording.Labels) -> Text:
    """A lone estimand is named in full, which differs from member to member."""
    subject = checks[0].subject
    if any(check.subject != subject for check in checks):
        subject = wording.without_levels(subject)
    return wording.quantity_name(subject, labels)


def _found(pairs: Sequence[tuple[GateCheck, GateResult]]) -> Text:
    first, gate = pairs[0]
    bounds = (first.above, first.below)
    low, high = (number(end(c.value or 0 for c, _ in pairs), bounds) for end in (min, max))
    if len(pairs) <= (2 if low == high else _MOST_VALUES):
        each = [join([number(c.value, bounds), _member(own)], " for ") for c, own in pairs]
        return wording.short_list(each)
    extent = low if low == high else f"from {low} to {high}"
    if gate.passed or len(pairs) > _MOST_NAMES:
        return f"{extent} over {counted_members(len(pairs), gate.levels)}"
    return extent, " for ", wording.short_list([_member(own) for _, own in pairs])


def _member(gate: GateResult) -> str:
    return ", ".join(gate.levels.values())
