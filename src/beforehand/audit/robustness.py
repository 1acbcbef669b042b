"""Which of a study's robustness analyses may be shown, and of which verdicts."""

from contextlib import suppress
from dataclasses import replace

from beforehand.analysis.narrowing import followed_verdicts
from beforehand.analysis.results import Analysis, Robustness
from beforehand.audit.audited_study import AuditedStudy, Registration
from beforehand.audit.withdrawals import withdrawn_verdicts
from beforehand.errors import Refusal


def robustness(study: AuditedStudy, headline: Analysis) -> Robustness | None:
    """The analyses that were registered with the version that the headline follows."""
    return _of(study, study.registration, headline)


def later_robustness(study: AuditedStudy, headline: Analysis) -> Robustness | None:
    """The latest version's, if an amendment after the data added or changed them."""
    latest = study.registrations[-1]
    if latest.setup.contract.robustness != study.registration.setup.contract.robustness:
        with suppress(Refusal):  # it may need a column that was not stored
            return _of(study, latest, headline)
    return None


def _of(study: AuditedStudy, version: Registration, headline: Analysis) -> Robustness | None:
    if study.tampered or not (version.setup.contract.robustness and study.headline):
        return None
    if not headline.verdicts or not study.may_show(
        reading := replace(study.headline, plan=version.plan)
    ):
        return None
    from beforehand.analysis.robustness import run_specifications  # it loads SciPy

    names = [n for n in followed_verdicts(version.plan) if _stands(study, n, headline)]
    return run_specifications(study.reader, reading, names, version.number) if names else None


def _stands(study: AuditedStudy, name: str, headline: Analysis) -> bool:
    """A verdict that was withdrawn or overruled gets none, since they would seem to restore it."""
    verdict = headline.verdicts.get(name)
    if not (verdict and study.headline) or verdict.skipped_stage:
        return False
    if not verdict.reason:  # whatever overrules a verdict gives one
        return True
    computed = study.reader.analyse(study.headline).verdicts[name]
    return verdict.status == computed.status and name not in withdrawn_verdicts(study)
