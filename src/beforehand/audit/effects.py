"""What a deviation does to each verdict: its other reading, compared with its baseline.

The baseline is the headline, unless more than this deviation lies between the two. Then it is the
reading that differs by this deviation alone, such as the version before an amendment.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TypeAlias

from beforehand.analysis.readings import Reading
from beforehand.analysis.results import Analysis, GateResult, VerdictResult
from beforehand.audit.audited_study import AuditedStudy
from beforehand.audit.headline import headline
from beforehand.audit.kinds.detection import Detection
from beforehand.audit.mends import withdrawn_verdicts
from beforehand.audit.results import BareEstimate, OtherVerdict, VerdictEffect
from beforehand.audit.software_corrections import agree
from beforehand.errors import Refusal, Unavailable
from beforehand.scripts import NotAllowed

Verdicts: TypeAlias = Mapping[str, VerdictResult]

_ALTERED = "No verdict can be interpreted until the record is restored."
_NO_RESULTS = "The study has no verdicts at present."
_UNSEEN = "To show what it does to the verdicts would be a look. `report` shows it."
_BETWEEN_LOOKS = "What it would change is not analysed until the planned looks are over."
_NOT_RUN = "What it would change is not known, since that needs a script which was not run."
_WITHDRAWN = "A withdrawn verdict stays withdrawn under every reading."


class Effects:
    """Compares readings of one study."""

    def __init__(self, study: AuditedStudy) -> None:
        self._study = study

    def of(self, detection: Detection, *, reveal: bool) -> dict[str, object]:
        """The fields of a `Deviation` that give its effect. Only `reveal` analyses any rows."""
        study, other, fields = self._study, detection.other, dict[str, object]()
        if study.tampered:
            return {"consequence": _ALTERED}
        if not (other or detection.shown):
            note = _NO_RESULTS * (not study.has_results)
        elif not reveal:
            note = _UNSEEN if study.has_results else _NO_RESULTS
        elif other and not study.may_show(other[1]):
            note = _BETWEEN_LOOKS
        else:
            try:
                note, fields = self._compared(detection)
            except (NotAllowed, Unavailable):
                note = _NOT_RUN
            except Refusal:
                note = "The rows that are held do not fit those rules, so cannot be judged by them."
        return {"consequence": f"{detection.consequence} {note}".strip(), **fields}

    @cached_property
    def _analysed(self) -> Analysis:
        """The headline's analysis, before anything overrules a verdict."""
        study = self._study
        return self._analyse(study.headline) if study.headline and study.has_results else Analysis()

    @cached_property
    def _headline(self) -> Verdicts:
        return headline(self._study)[0].verdicts

    def _analyse(self, reading: Reading) -> Analysis:
        return self._study.reader.analyse(reading, details=not reading.plan.verdicts)

    def _compared(self, detection: Detection) -> tuple[str, dict[str, object]]:
        baseline, baseline_words = self._analysed, None
        if detection.baseline:
            own = self._analyse(detection.baseline[1])
            if not agree(_summary(own), _summary(baseline)):
                baseline, baseline_words = own, detection.baseline[0]
        before, plan = self._as_reported(baseline.verdicts), self._study.registration.plan
        if detection.other:
            words, other = detection.other[0], self._analyse(detection.other[1])
            after = self._as_reported(other.verdicts)
        else:
            words, other = "the data as they stood at that look", Analysis()
            after = {
                name: before[name]
                if name in before and before[name].status == status
                else VerdictResult(
                    status=status, interval_status=status, family=name, rule="", clauses=()
                )
                for name, status in detection.shown.items()
            }
        withdrawn = withdrawn_verdicts(self._study).keys() & before.keys() & after.keys()
        before, after = (
            {n: v for n, v in s.items() if n not in withdrawn} for s in (before, after)
        )
        effects = sorted(_effects(before, after, judged=bool(self._study.headline)), key=_rank)
        changed = {effect.name for effect in effects}
        note, intervals = _WITHDRAWN * bool(withdrawn), _summary(baseline)[1]
        if not (detection.other or effects):
            note = f"Without the erased rows, every status is the same. {note}".strip()
        return note, {
            "reading": words,
            "baseline": baseline_words,
            "effects": tuple(effects),
            "unchanged": tuple(n for n in before if n not in changed) if detection.other else (),
            "gates": _other_outcomes(baseline.gates, other.gates),
            "verdicts": {
                effect.name: OtherVerdict(status=effect.other.status)
                for effect in effects
                if effect.name in plan.verdicts and effect.other and self._differs(effect)
            },
            "absent_verdicts": tuple(
                effect.name
                for effect in effects
                if effect.change in ("dropped", "renamed") and effect.name in plan.verdicts
            ),
            "estimands": {
                name: BareEstimate.of(found)
                for name in plan.judged_estimands or plan.estimands
                if (found := other.estimands.get(name))
                and not agree(BareEstimate.of(found), intervals.get(name))
            },
        }

    def _as_reported(self, verdicts: Verdicts) -> Verdicts:
        """What overrules a status of the headline overrules the same status of another reading."""
        return {
            name: verdict.model_copy(update={"status": given.status, "reason": given.reason})
            if (given := self._headline.get(name))
            and given.status != self._analysed.verdicts[name].status == verdict.status
            else verdict
            for name, verdict in verdicts.items()
        }

    def _differs(self, effect: VerdictEffect) -> bool:
        """Whether it gives a verdict a status that is neither the baseline's nor the headline's."""
        others = (effect.baseline, self._headline.get(effect.name))
        return bool(effect.other and effect.other.status not in {v.status for v in others if v})


def _effects(before: Verdicts, after: Verdicts, *, judged: bool) -> Iterator[VerdictEffect]:
    """Pair the verdicts by name, and the rest by their rules. `judged`: there is a headline."""
    new = {name: verdict for name, verdict in after.items() if name not in before}
    for name, old in before.items():
        if (other := after.get(name)) is None:
            same = (n for n, verdict in new.items() if _is_renamed(name, old, n, verdict))
            if new_name := next(same, None):
                other = new.pop(new_name)
            yield VerdictEffect(
                name=name,
                change="renamed" if new_name else "dropped",
                baseline=old,
                other=other,
                new_name=new_name,
            )
        elif not agree(_standing(old), _standing(other)):
            status = (old.status, old.skipped_stage) != (other.status, other.skipped_stage)
            yield VerdictEffect(
                name=name, change="status" if status else "numbers", baseline=old, other=other
            )
    for name, other in new.items():
        yield VerdictEffect(
            name=name, change="added" if judged else "status", baseline=None, other=other
        )


def _is_renamed(name: str, old: VerdictResult, new_name: str, new: VerdictResult) -> bool:
    """Whether two verdicts have the same levels, and the same rule or the same numbers."""
    if name.partition("[")[2] != new_name.partition("[")[2]:
        return False
    measured = any(clause.interval.limits for clause in old.clauses)
    return old.rule.split() == new.rule.split() or (
        measured and agree(_numbers(old), _numbers(new))
    )


def _rank(effect: VerdictEffect) -> tuple[bool, bool]:
    primary = any(verdict.primary for verdict in (effect.baseline, effect.other) if verdict)
    return effect.change == "numbers", not primary


def _numbers(verdict: VerdictResult) -> tuple[object, ...]:
    return tuple(
        (c.above, c.below, c.excludes, c.interval.level, BareEstimate.of(c.interval))
        for c in verdict.clauses
    )


def _standing(verdict: VerdictResult) -> tuple[object, ...]:
    """All that a reader is told of a verdict."""
    status = verdict.status, verdict.skipped_stage, verdict.blocked_by
    weight = verdict.probability, verdict.bayes_factor
    return status, verdict.primary, "".join(verdict.rule.split()), _numbers(verdict), weight


def _summary(analysis: Analysis) -> tuple[dict[str, object], dict[str, BareEstimate], object]:
    return (
        {name: _standing(verdict) for name, verdict in analysis.verdicts.items()},
        {name: BareEstimate.of(found) for name, found in analysis.estimands.items()},
        {name: gate.passed for name, gate in analysis.gates.items()},
    )


def _other_outcomes(
    before: Mapping[str, GateResult], after: Mapping[str, GateResult]
) -> dict[str, GateResult]:
    """The gates that fail under only one of two readings, as the second has them."""
    failed = {name for name, gate in before.items() if not (gate.passed or gate.skipped_stage)}
    return {
        name: gate
        for name, gate in after.items()
        if not gate.skipped_stage and gate.passed == (name in failed)
    }
