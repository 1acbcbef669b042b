"""What each deviation does to each verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from beforehand.analysis.results import VerdictResult
from beforehand.audit.results import Deviation, DeviationKind, Interval, VerdictEffect
from beforehand.report.inline import Text, code, join, plain, strong
from beforehand.report.numbers import limits_of, number
from beforehand.report.wording.estimates import bounds_of, estimate_text
from beforehand.report.wording.gates import gate_finding
from beforehand.report.wording.names import member_names, short_list, uncapitalised
from beforehand.report.wording.statuses import verdict_badge
from beforehand.report.wording.verdicts import (
    deciding_clauses,
    finding,
    first_findings,
    verdict_reason,
)
from beforehand.result import Result
from beforehand.text import words

SEEN = {
    True: "after results were seen",
    False: "before any results were seen",
    None: "and the record cannot say whether results had been seen",
}
_TITLES: dict[DeviationKind, str] = {
    "ledger_broken": "Broken ledger",
    "data_changed": "Recorded file changed",
    "registration_edited": "Registration edited",
    "amended_after_data": "Amended after data",
    "data_corrected": "Data mended after a look",
    "labels_changed": "Gold labels changed",
    "column_replaced": "Column replaced",
    "data_reused": "Data reused",
    "repeated_run": "Repeated attempt",
    "setting_changed": "Setting changed",
    "pilot_reused": "Pilot data reused",
    "interim_look": "Unplanned look",
    "sample_size": "Sample not as planned",
    "missing_rows": "Missing data",
    "labels_missing": "Gold labels missing",
    "unregistered_level": "Unregistered level",
    "stage_run_regardless": "Stage run though not due",
    "stage_not_run": "Stage due and not run",
}
_MOST_IN_FULL, _MOST_BESIDE = 6, 3


def deviation_title(deviation: Deviation) -> str:
    return _TITLES[deviation.kind]


def deviation_effect(deviation: Deviation) -> str:
    """Say in a paragraph what a deviation does to the verdicts. The first six get their numbers.

    >>> deviation_effect(result.deviations[0])
    'With all the patients, Better would be confirmed instead of inconclusive: gain is above 0
    (2.4, 90% CI 1.7 to 3.0; as reported, 0.000, 90% CI −0.061 to 0.061). …'
    """
    said = join(effect_sentences(deviation, _MOST_IN_FULL))
    other = (reading_lead(deviation), ", ", uncapitalised(said)) if said else ""
    return plain(join([deviation.consequence, other]))


def reading_lead(deviation: Deviation) -> str:
    """Name the other reading, and what it is compared with if that is not the headline."""
    instead = f", compared with {deviation.baseline}" if deviation.baseline else ""
    return f"With {deviation.reading}{instead}"


def effect_sentences(deviation: Deviation, most: int | None = None) -> list[Text]:
    """Say what would become of each verdict and gate under a deviation's other reading.

    Verdicts beyond the first `most` are listed without their numbers.
    """
    effects, against = deviation.effects, _against(deviation)
    in_full = effects[:most]
    said: list[Text] = [(strong(e.name), " ", _effect(e, against)) for e in in_full]
    said += _in_brief(effects[len(in_full) :])
    if deviation.unchanged and effects:
        said.append((member_names(deviation.unchanged), " would not change."))
    elif deviation.unchanged:
        said.append("Every verdict would keep its status and its numbers.")
    elif not effects:
        said += (
            (code(name), f" would be {_interval(found)}.")
            for name, found in list(deviation.estimands.items())[:most]
        )
        said += ["No estimate would change."] * (not (said or deviation.consequence))
    for name, gate in list(deviation.gates.items())[:most]:
        kind, outcome = (
            "positive control" if gate.control else "gate",
            "pass" if gate.passed else "fail",
        )
        said.append((f"The {kind} ", code(name), f" would {outcome}: ", gate_finding(gate), "."))
    return said if deviation.reading else []


def other_readings(verdict: str, result: Result) -> list[str]:
    """List the other statuses that a verdict had before a mend, or has under another reading."""
    status, stood = result.verdicts[verdict].status, result.verdicts_as_they_stood
    own = [
        (deviation, effect)
        for deviation in result.deviations
        for effect in deviation.effects
        if effect.name == verdict and (verdict in deviation.verdicts or effect.change == "dropped")
    ]
    said = [
        f"{reading_lead(deviation)} (deviation {deviation.id}), the verdict "
        + plain(_effect(effect, _against(deviation)))
        for deviation, effect in own[:_MOST_BESIDE]
    ]
    if others := [deviation.id for deviation, _ in own[_MOST_BESIDE:]]:
        said.append(f"It would also differ under {plain(short_list(others))}.")
    mends = (d.verdicts for d in result.deviations if d.kind == "data_corrected")
    if stood.get(verdict, status) != status and not any(verdict in changed for changed in mends):
        said.insert(0, f"It stood as {words(stood[verdict])} before the data were mended.")
    if result.overrun and (late := result.overrun.verdicts.get(verdict)) and late.status != status:
        grounds = plain(_grounds(late))
        said.append(
            f"With the units that came after the stop, it would be {_status(late)}{grounds}"
        )
    return said


def _against(deviation: Deviation) -> str:
    return f"with {deviation.baseline}" if deviation.baseline else "as reported"


def _effect(effect: VerdictEffect, against: str) -> Text:
    """Say what would become of a verdict, after its name, with the numbers on both sides."""
    old, new, fate = effect.baseline, effect.other, _fate(effect)
    opening = against[0].upper() + against[1:]
    if not (old and new):
        if old:
            return fate, f". {opening}, it is {_status(old)}", _grounds(old)
        assert new
        return fate, _grounds(new), f" {opening}, it has no status." * (effect.change == "status")
    if moved := _moved_clauses(old, new, against):
        overruled = [v.reason for v in (new, old) if v.reason and not deciding_clauses(v)]
        return fate, ": ", first_findings(moved), ".", f" {overruled[0]}" if overruled else ""
    if old.skipped_stage and not new.skipped_stage:
        return fate, _grounds(new)
    if (ours := _grounds(old)) != (theirs := _grounds(new)):
        return fate, theirs, f" {opening}, it is {_status(old)}", ours
    rule = (", under the rule ", code(new.rule)) if old.rule.split() != new.rule.split() else ""
    if rule or new.status == "not_interpretable" or new.skipped_stage:
        return fate, rule, theirs
    exactly = [c.interval.limits for c in old.clauses] == [c.interval.limits for c in new.clauses]
    return fate, ", on the same numbers", " once rounded" * (not exactly), theirs


def _fate(effect: VerdictEffect) -> str:
    old, new = effect.baseline, effect.other
    if not new:
        return "would be dropped"
    if not old:
        return f"would be {'added, and be ' * (effect.change == 'added')}{_status(new)}"
    steps = [f"be renamed {effect.new_name}"] * bool(effect.new_name)
    if old.primary != new.primary and new.clauses:
        steps.append("become primary" if new.primary else "no longer be primary")
    if _status(old) == _status(new):
        steps.append(f"still be {_status(new)}")
    else:
        steps.append(f"be {_status(new)} instead of {_status(old)}")
    return f"would {plain(short_list(steps))}"


def _moved_clauses(old: VerdictResult, new: VerdictResult, against: str) -> list[Text]:
    """Give the deciding clauses with both intervals, where intervals alone tell the two apart."""
    special = (
        v.status == "not_interpretable" or v.skipped_stage or v.probability is not None or v.factor
        for v in (old, new)
    )
    if any(special) or [c.text for c in old.clauses] != [c.text for c in new.clauses]:
        return []
    moved = [
        (now, finding(now, {}, "", (f"{against}, ", was)))
        for then, now in zip(old.clauses, new.clauses, strict=True)
        if (was := estimate_text(then.interval, bounds_of(then)))
        != estimate_text(now.interval, bounds_of(now))
    ]
    deciding = deciding_clauses(new)
    return [text for now, text in moved if now in deciding] or [text for _, text in moved]


def _grounds(verdict: VerdictResult) -> Text:
    """End a sentence with what decided a verdict. It has a probability only if that decides."""
    reason = verdict_reason(verdict, {}, "both")
    return (": ", uncapitalised(reason)) if plain(reason) else "."


def _in_brief(effects: Sequence[VerdictEffect]) -> Iterator[Text]:
    names: dict[str, list[str]] = defaultdict(list)
    for effect in effects:
        names[_fate(effect)].append(effect.name)
    return ((member_names(own), f" {fate}.") for fate, own in names.items())


def _interval(found: Interval) -> str:
    low, high = limits_of(found.low, found.high)
    if low is None or high is None:
        return "without a value" if found.estimate is None else number(found.estimate)
    point, start, end = (number(value, width=high - low) for value in (found.estimate, low, high))
    return f"{point}, CI {start} to {end}"


def _status(verdict: VerdictResult) -> str:
    return verdict_badge(verdict).text.lower()
