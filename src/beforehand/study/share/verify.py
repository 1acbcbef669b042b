"""Rechecking a study: the chain, the hashes, the timestamps and the verdicts."""

from pathlib import Path

from beforehand.audit.audited_study import statuses
from beforehand.audit.deviations import find_deviations
from beforehand.audit.evidence import find_evidence
from beforehand.audit.mends import mends
from beforehand.audit.results import MendSummary, Withdrawal
from beforehand.audit.software_corrections import SOFTWARE, earlier_look
from beforehand.audit.withdrawals import withdrawals
from beforehand.ledger.record import Record
from beforehand.study.outcomes import Verification
from beforehand.study.register.stamp import read_certificates
from beforehand.study.review.result import open_study, result
from beforehand.study.share.bundle import opened
from beforehand.study.share.stored_report import ReportCheck, check_report


def verify_bundle(path: str | Path, *, trust: str | Path | None = None) -> Verification:
    """Verify an archive from `Study.bundle`, in a temporary folder, running nothing from it.

    `path` is the zip archive. `trust` is a PEM file of the roots that you accept timestamps from;
    by default each timestamp is checked against the root that is stored with it.

    >>> verify_bundle("sleep.bundle.zip").sound
    True
    """
    with opened(Path(path)) as (paths, problems):
        found = verify(Record(paths, git=False), trust, bundled=True)
    return found.model_copy(update={"problems": (*problems, *found.problems)})


def verify(record: Record, trust: str | Path | None, *, bundled: bool = False) -> Verification:
    """Recheck a study. A bundle is made with a fresh report, so it must have one."""
    study, trusted = open_study(record), read_certificates(trust) if trust else None
    seen = study.history.seen
    found = result(study, sample=False) if seen else None
    deviations = found.deviations if found else find_deviations(study, reveal=False)
    evidence = found.evidence if found and not trusted else find_evidence(study, trusted)
    problems = [
        deviation.summary
        for deviation in deviations
        if deviation.kind in ("ledger_broken", "data_changed")
        or (deviation.kind == "registration_edited" and not deviation.explained)
    ]
    problems += (
        f"The timestamp over the first {stamp.events} events does not verify"
        + (" under the certificates that you trust." if trusted else ".")
        for stamp in evidence.stamps
        if not stamp.valid
    )
    verdicts, look = statuses(found) if found else {}, study.history.current_look
    report = ReportCheck() if study.tampered else check_report(study, found, bundled=bundled)
    recorded = look.event if look and not study.tampered else None
    if recorded and recorded.verdicts not in ({}, verdicts):
        problem = "The verdicts that the ledger recorded are not those recomputed."
        if recorded.software == SOFTWARE:
            problems.append(problem)
        elif not earlier_look(study):
            problems.append(f"{problem} If {recorded.software} is a later release, upgrade to it.")
    disclosed: list[MendSummary | Withdrawal] = [
        *(mend for _, mend in mends(study) if not mend.after_look),
        *withdrawals(study),
    ]
    return Verification(
        study=record.paths.name,
        problems=(*problems, *report.problems),
        notes=(*report.notes, *(f"{each.summary} Reason: {each.reason}" for each in disclosed)),
        events=len(record.entries),
        files=len(record.history.files),
        absent_files=sum(not record.intact(stored) for stored in record.dispensable()),
        compared=report.compared,
        verdicts=verdicts,
        software_corrections=found.software_corrections if found else (),
        deviations=deviations,
        evidence=evidence,
    )
