"""Results that another release recorded, and how this release's differ from them.

The statuses that bind are those in the ledger, whose chain protects them. The numbers come from
result.json, which anyone can edit, so they are shown and never decide anything.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import isclose
from typing import Any

from pydantic import BaseModel, TypeAdapter

from beforehand.analysis.recorded_tables import Selection
from beforehand.analysis.results import (
    Analysis,
    BayesFactor,
    Estimate,
    Looks,
    SpecifiedVerdict,
    Statement,
    Status,
    VerdictResult,
)
from beforehand.audit.audited_study import AuditedStudy, statuses
from beforehand.audit.mends import overruled, withdrawn_verdicts
from beforehand.audit.results import BareEstimate, SoftwareCorrection
from beforehand.files import write_whole
from beforehand.ledger.events import Erased, Looked, is_pilot
from beforehand.ledger.history import Dated
from beforehand.ledger.paths import StudyPaths
from beforehand.text import words
from beforehand.version import __version__

SOFTWARE = f"beforehand {__version__}"
# Another processor adds the same numbers in another order.
_TOLERANCE = 1e-6
_FIRST_RELEASE_OF_FORMAT = {1: (0, 1, 0), 2: (0, 2, 0), 3: (0, 3, 0)}

_WORDING: dict[type[BaseModel], set[str]] = {
    Estimate: {"reason", "cautions", "skewness", "title", "guards", "unwidened"},
    Statement: {"operands"},
    VerdictResult: {"reason", "cautions", "withdrawn_from"},
    SpecifiedVerdict: {"reason"},
    BayesFactor: {"reason", "method"},
    Looks: {"method", "references", "noun"},
}
"""The fields that only help to put a finding into words, which may differ between versions."""


class _Gate(BaseModel):
    passed: bool


class _Clause(BaseModel):
    subject: str
    interval: BareEstimate
    reads_model: bool = False


class _Verdict(BaseModel):
    status: Status
    clauses: tuple[_Clause, ...] = ()


class RecordedResult(BaseModel):
    """The parts of result.json that every release writes. Its other keys are ignored."""

    software: str
    ledger_head: str
    estimands: dict[str, BareEstimate]
    gates: dict[str, _Gate]
    verdicts: dict[str, _Verdict]

    @classmethod
    def read(cls, paths: StudyPaths) -> RecordedResult | None:
        with suppress(OSError, ValueError):
            return cls.model_validate_json(paths.result.read_bytes())
        return None

    @property
    def statuses(self) -> dict[str, Status]:
        return {name: verdict.status for name, verdict in self.verdicts.items()}

    def differences(self, analysis: Analysis) -> SoftwareCorrection:
        """Compare it with an analysis, in the names that both have."""
        intervals = {name: BareEstimate.of(found) for name, found in analysis.estimands.items()}
        recorded = dict(self.estimands)
        for name in (name for name in self.verdicts if name in analysis.verdicts):
            for then, now in zip(
                self.verdicts[name].clauses, analysis.verdicts[name].clauses, strict=False
            ):
                if then.reads_model:  # it has no estimand to show that its numbers moved
                    recorded.setdefault(then.subject, then.interval)
                    intervals.setdefault(then.subject, BareEstimate.of(now.interval))
        passed = {name: gate.passed for name, gate in self.gates.items()}
        return SoftwareCorrection(
            software=self.software,
            estimands=_differing(recorded, intervals),
            gates=_differing(passed, {name: gate.passed for name, gate in analysis.gates.items()}),
            verdicts=_differing(self.statuses, statuses(analysis)),
        )


def keep_earlier_result(paths: StudyPaths) -> None:
    """Copy another release's numbers out of result.json, which the next report rewrites."""
    if (results := _earlier_results(paths)) != _kept_results(paths):
        write_whole(paths.earlier_results, TypeAdapter(list[RecordedResult]).dump_json(results))


def earlier_look(study: AuditedStudy) -> Dated[Looked] | None:
    """An earlier release's look at the headline's version and rows, if it was the first to look.

    An amendment or an overrun leaves the headline as it was, so a look before either still counts.
    """
    judges = bool(study.registration.plan.verdicts)
    looks = [
        look
        for look in study.history.events_of(Looked)
        if (look.event.verdicts if judges else not look.event.through)
    ]
    if study.tampered or all(look.event.software == SOFTWARE for look in looks):
        return None
    looks = [look for look in looks if _showed_headline(study, look.place)]
    if not looks or not _by_earlier_release(study, looks[0]):
        return None
    return [look for look in looks if look.event.software == looks[0].event.software][-1]


def corrected(
    study: AuditedStudy, analysis: Analysis
) -> tuple[Analysis, tuple[SoftwareCorrection, ...]]:
    """Make a verdict inconclusive where another release's status differs, and list what differs."""
    if not (look := earlier_look(study)):
        return analysis, ()
    recorded, places = look.event, study.history.places
    # A withdrawn verdict's recorded status is the author's, and tells nothing of the software.
    kept = {n: v for n, v in analysis.verdicts.items() if n not in withdrawn_verdicts(study)}
    compared = analysis.model_copy(update={"verdicts": kept})
    corrections: dict[str, SoftwareCorrection] = {}
    for result in _earlier_results(study.record.paths):
        place = places.get(result.ledger_head, -1)
        if _showed_headline(study, place + 1) and agrees_with_ledger(result, recorded, study):
            corrections.setdefault(result.software, result.differences(compared))
    changed = _differing(recorded.verdicts, statuses(compared))
    only_statuses = SoftwareCorrection(software=recorded.software, verdicts=changed)
    corrections.setdefault(recorded.software, only_statuses)
    reasons = {
        name: f"Software correction: {recorded.software} recorded it as {words(pair.recorded)}, "
        f"and this release computes {words(pair.recomputed)}."
        for name, pair in only_statuses.verdicts.items()
    }
    return (
        overruled(analysis, "inconclusive", reasons),
        tuple(c for c in corrections.values() if c.estimands or c.gates or c.verdicts),
    )


def agrees_with_ledger(result: RecordedResult, first: Looked, study: AuditedStudy) -> bool:
    """Whether its statuses are those of the first look, but for what was later withdrawn."""
    if result.software == first.software:
        return result.statuses == first.verdicts
    withdrawn = withdrawn_verdicts(study)
    return all(
        status in (first.verdicts.get(name), "inconclusive")
        or (status == "not_interpretable" and name in withdrawn)
        for name, status in result.statuses.items()
    )


def _by_earlier_release(study: AuditedStudy, look: Dated[Looked]) -> bool:
    """Whether a look names an earlier release, and one that could read the ledger before it."""
    release, entries = _release(look.event.software), study.record.entries
    formats = {entries[place].format for place in (look.place, *study.history.known_at(look.place))}
    return _FIRST_RELEASE_OF_FORMAT[max(1, *formats)] <= release < _release(SOFTWARE)


def _release(software: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d{1,9}", software))


def _showed_headline(study: AuditedStudy, place: int) -> bool:
    """Whether the headline had, before a place in the ledger, the version and rows that it has."""
    history, headline = study.history, study.headline
    # Rows that were erased cannot be read as they stood.
    erasures = (e for e in history.events_of(Erased) if not all(map(is_pilot, e.event.attempts)))
    moved = (*erasures, *(study.disowned[n] for n in study.disowned.keys() & study.superseded))
    if not headline or any(place <= e.place for e in (study.registration.frozen, *moved)):
        return False
    then = study.reader.count(replace(headline, selection=Selection(before=place))).tables
    now = study.reader.count(headline).tables
    return then.keys() == now.keys() and all(then[n].rows.equals(now[n].rows) for n in now)


def _kept_results(paths: StudyPaths) -> list[RecordedResult]:
    with suppress(OSError, ValueError):
        return TypeAdapter(list[RecordedResult]).validate_json(paths.earlier_results.read_bytes())
    return []


def _earlier_results(paths: StudyPaths) -> list[RecordedResult]:
    kept, latest = _kept_results(paths), RecordedResult.read(paths)
    shown = latest and (latest.verdicts or latest.estimands)
    other = latest and shown and latest.software != SOFTWARE and latest not in kept
    return [*kept, latest] if latest and other else kept


def _differing(recorded: Mapping[str, object], found: Mapping[str, object]) -> dict[str, Any]:
    return {
        name: {"recorded": value, "recomputed": found[name]}
        for name, value in recorded.items()
        if name in found and not agree(value, found[name])
    }


def agree(first: object, second: object) -> bool:
    """Whether two values are the same, but for their wording and the rounding of their numbers."""
    if isinstance(first, BaseModel) and isinstance(second, BaseModel):
        return agree(_findings(first), _findings(second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(agree(first[k], second[k]) for k in first)
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(agree, first, second))
    if isinstance(first, float) and isinstance(second, float):
        return isclose(first, second, rel_tol=_TOLERANCE, abs_tol=1e-12)
    return first == second


def _findings(value: BaseModel) -> dict[str, object]:
    left_out = {
        name for kind, names in _WORDING.items() if isinstance(value, kind) for name in names
    }
    return {name: field for name, field in value if name not in left_out}
