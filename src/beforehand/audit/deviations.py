"""Every deviation of a study, with its reasons and its effect on each verdict."""

from collections.abc import Callable, Iterator

from beforehand.audit.audited_study import AuditedStudy
from beforehand.audit.changes import first_few
from beforehand.audit.effects import Effects
from beforehand.audit.kinds import origins, record, rows, runs
from beforehand.audit.kinds.detection import Detection
from beforehand.audit.results import Deviation, DeviationKind
from beforehand.audit.software_corrections import RecordedResult
from beforehand.digests import digest_json
from beforehand.ledger.events import Explained

# The gravest first.
_DETECTORS: dict[DeviationKind, Callable[[AuditedStudy], Iterator[Detection]]] = {
    "ledger_broken": record.ledger_broken,
    "data_changed": record.data_changed,
    "registration_edited": record.registration_edited,
    "amended_after_data": record.amended_after_data,
    "data_corrected": origins.data_corrected,
    "labels_changed": origins.labels_changed,
    "column_replaced": origins.column_replaced,
    "data_reused": origins.data_reused,
    "repeated_run": runs.repeated_run,
    "setting_changed": runs.setting_changed,
    "pilot_reused": rows.pilot_reused,
    "interim_look": rows.interim_look,
    "sample_size": rows.sample_size,
    "missing_rows": rows.missing_rows,
    "labels_missing": origins.labels_missing,
    "unregistered_level": rows.unregistered_level,
    "stage_run_regardless": runs.stage_run_regardless,
    "stage_not_run": runs.stage_not_run,
}
# Merely to list one of these would tell how a gate or a verdict stands.
_REVEALING = ("stage_run_regardless", "stage_not_run")
UNFROZEN = ("registration_edited",)
"""The kinds whose other reading follows rules that were never frozen, so is a look of its own."""


def find_deviations(
    study: AuditedStudy, *, reveal: bool, recording: bool = False
) -> tuple[Deviation, ...]:
    """List the deviations. Without `reveal` they carry no verdicts, so listing them is no look.

    Unfrozen rules are analysed only if that has been seen, or the caller is `recording` the look.
    """
    explanations: dict[str, list[str]] = {}
    for explained in study.history.events_of(Explained):
        explanations.setdefault(explained.event.deviation, []).append(explained.event.reason)

    effects = Effects(study)

    def deviation(kind: DeviationKind, detection: Detection) -> Deviation:
        identifier = f"D{digest_json([kind, detection.identity])[:6]}"
        reasons = tuple(dict.fromkeys((*detection.reasons, *explanations.get(identifier, ()))))
        found = Deviation(
            id=identifier,
            kind=kind,
            summary=detection.summary,
            registered=detection.registered,
            actual=detection.actual,
            changes=detection.changes,
            time=detection.when.time if detection.when else None,
            results_seen=_results_seen(study, detection),
            touches=first_few(detection.touches),
            explained=bool(reasons),
            reasons=reasons,
        )
        allowed = kind not in UNFROZEN or recording or identifier in study.history.edits_seen
        return found.model_copy(update=effects.of(detection, reveal=reveal and allowed))

    return tuple(
        deviation(kind, detection)
        for kind, detect in _DETECTORS.items()
        if reveal or kind not in _REVEALING
        for detection in detect(study)
    )


def _results_seen(study: AuditedStudy, detection: Detection) -> bool | None:
    history, when = study.history, detection.when
    if detection.seen or history.look_before(when.place if when else len(history.events)):
        return True
    if not study.record.breaks:
        return detection.seen
    # The look may be among the events that the ledger lost.
    reported = RecordedResult.read(study.record.paths)
    lost_look = reported and reported.estimands and reported.ledger_head not in history.places
    return True if lost_look and not when else None
