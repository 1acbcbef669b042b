"""Rechecking a study: the chain, the hashes, the timestamps, the verdicts and the stored report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from beforehand.analysis.script_outputs import StoredOutputs
from beforehand.audit.audited_study import AuditedStudy, statuses
from beforehand.audit.deviations import find_deviations
from beforehand.audit.mends import mends, withdrawals
from beforehand.audit.results import MendSummary, Withdrawal
from beforehand.audit.software_corrections import (
    SOFTWARE,
    RecordedResult,
    agree,
    agrees_with_ledger,
    earlier_look,
)
from beforehand.audit.timeline import find_evidence
from beforehand.calls import argument, call
from beforehand.contract.parser import as_now_read
from beforehand.ledger.events import AttemptStep, Explained, Looked, Sampled, Stamped, is_pilot
from beforehand.ledger.record import Record
from beforehand.ledger.timestamps import read_certificates
from beforehand.report.pages import check_pages
from beforehand.result import Result
from beforehand.scripts import Script
from beforehand.study import replies
from beforehand.study.numbering import Numbering
from beforehand.study.outcomes import Verification
from beforehand.study.review.result import open_study, result
from beforehand.study.scripts import allow_scripts
from beforehand.study.share.bundle import opened
from beforehand.text import plural
from beforehand.values import Worded

# Every release reads these from the record in the same way.
_RECORD = ("study", "version", "contract", "registration")
_ANALYSIS = ("withheld", "flows", "stages", "mends", "withdrawals", "software_corrections", "looks")
_LEDGER_KINDS = ("amended_after_data", "repeated_run", "setting_changed")
# A copy may lack the posterior, so what follows from it is compared only through the statuses.
_ESTIMATE = {"estimate", "low", "high", "level", "method", "interpretable", "test"}
_STATEMENT = {
    **dict.fromkeys(("text", "above", "below", "closed"), True),
    "operands": {"__all__": {"text"}},
}
_CLAUSE = {**_STATEMENT, "controls": True, "partly_controlled": True, "interval": _ESTIMATE}
_VERDICT = {
    "status": True,
    "rule": True,
    "blocked_by": True,
    "primary": True,
    "caveats": True,
    "bayes_factor": True,
    "clauses": {"__all__": _CLAUSE},
}
_CHECK = {**_STATEMENT, "subject": True, "value": True, "held": True, "interval": _ESTIMATE}
_GATE = {
    **dict.fromkeys(("passed", "family", "levels", "require", "skipped_stage", "control"), True),
    "checks": {"__all__": _CHECK},
}
_MODEL = {
    **dict.fromkeys(("registered", "formula", "passed_over", "rows", "tests", "studies"), True),
    "script": True,
    "coefficients": {"__all__": _ESTIMATE},
    "margins": {"__all__": {"means": {"__all__": {"at", "estimate", "low", "high", "observed"}}}},
}
_EFFECT: dict[str, Any] = {
    **dict.fromkeys(("reading", "baseline", "unchanged", "verdicts"), True),
    "gates": {"__all__": _GATE},
    "effects": {
        "__all__": dict.fromkeys(("name", "change", "new_name"), True)
        | dict.fromkeys(("baseline", "other"), _VERDICT)
    },
}
_MODELS = (("models", "the model", _MODEL),)


def verify_bundle(
    path: str | Path, *, trust: str | Path | None = None, rerun: bool = False
) -> Verification:
    """Verify an archive from `Study.bundle`, in a temporary folder, running nothing from it.

    `path` is the zip archive. `trust` is a PEM file of the roots that you accept timestamps from;
    by default each timestamp is checked against the root that is stored with it. With `rerun`, its
    scripts do run, if `allow_bundle` has let them, and must repeat their stored outputs.

    >>> verify_bundle("sleep.bundle.zip").sound
    True
    """
    with opened(Path(path)) as (paths, problems):
        verification = verify(Record(paths, git=False), trust, bundled=True, rerun=rerun)
    return verification.model_copy(update={"problems": (*problems, *verification.problems)})


def allow_bundle(
    path: str | Path, *, confirm: Callable[[str], bool] | None = None
) -> Worded[Script]:
    """Let the scripts in the archive at `path` run for you. `confirm` is as in `Study.allow`.

    >>> [script.name for script in allow_bundle("trial.bundle.zip")]
    """
    with opened(Path(path)) as (paths, _):
        scripts = allow_scripts(Record(paths, git=False), confirm)
    return Worded(scripts, replies.allowed(scripts))


def verify(
    record: Record, trust: str | Path | None, *, bundled: bool = False, rerun: bool = False
) -> Verification:
    """Recheck a study. A bundle is made with a fresh report, so it must have one."""
    study = open_study(record, runs_scripts=not bundled)
    trusted = read_certificates(trust) if trust else None
    seen = study.history.seen
    fresh = result(study, sample=False) if seen else None
    deviations = fresh.deviations if fresh else find_deviations(study, reveal=False)
    evidence = fresh.evidence if fresh and not trusted else find_evidence(study, trusted)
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
    verdicts, look = statuses(fresh) if fresh else {}, study.history.current_look
    report = _ReportCheck() if study.tampered else _check_report(study, fresh, bundled=bundled)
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
    outputs = study.reader.outputs
    problems += outputs.differences() if rerun else ()
    return Verification(
        study=record.paths.name,
        problems=(*problems, *report.problems),
        notes=(
            *report.notes,
            *_about_scripts(outputs, rerun=rerun),
            *(f"{each.summary} Reason: {each.reason}" for each in disclosed),
        ),
        events=len(record.entries),
        files=len(record.history.files),
        absent_files=sum(not record.intact(stored) for stored in record.history.dispensable),
        compared=report.compared,
        verdicts=verdicts,
        untested=tuple(n for n, each in fresh.verdicts.items() if not each.tested) if fresh else (),
        software_corrections=fresh.software_corrections if fresh else (),
        deviations=deviations,
        evidence=evidence,
    )


def _about_scripts(outputs: StoredOutputs, *, rerun: bool) -> Iterator[str]:
    if names := ", ".join(dict.fromkeys(call.script.name for call, _ in outputs.taken.values())):
        stored = plural(len(outputs.taken), "stored output")
        yield (
            f"Ran {names} again, for {stored}."
            if rerun
            else f"Took {stored} of {names} on trust. To run the code yourself, read it, and then "
            f"use `allow`, and `verify` with {argument('rerun', True)}."
        )


@dataclass(frozen=True)
class _ReportCheck:
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    compared: bool = False


def _check_report(study: AuditedStudy, fresh: Result | None, *, bundled: bool) -> _ReportCheck:
    """Compare the stored report with the recomputed result, which is None before any look."""
    paths = study.record.paths
    shown, remedy = paths.shown(paths.result), f"`{call('report', paths.name)}` rewrites it"
    if not paths.result.is_file():
        unbacked = any(paths.reports.glob("report.*"))
        return _unchecked(f"{shown} is gone", bundled) if unbacked else _ReportCheck()
    try:
        stored = Result.model_validate_json(paths.result.read_bytes())
    except ValueError:
        return _ReportCheck(problems=(f"{shown} is not a result; {remedy}.",))
    pages = check_pages(stored, paths.reports)
    if not _is_current(study, stored):
        stale = _unchecked(f"{shown} is older than the study's last change", bundled)
        return stale if bundled else replace(stale, problems=pages.problems)
    if fresh is None:
        fault = "gives results that no look recorded" if stored.verdicts or stored.estimands else ""
    else:
        fault = _fault(study, stored, fresh)
    problems = (f"{shown} {fault}; {remedy}.",) if fault else pages.problems
    return _ReportCheck(problems, pages.notes, compared=fresh is not None)


def _unchecked(cause: str, bundled: bool) -> _ReportCheck:
    sentence = f"{cause}, so the report could not be checked against the record."
    return _ReportCheck(problems=(sentence,)) if bundled else _ReportCheck(notes=(sentence,))


def _is_current(study: AuditedStudy, stored: Result) -> bool:
    """Whether it was made after every event that could change a result or add a deviation."""
    history = study.history
    if (place := history.places.get(stored.ledger_head)) is None:
        return False
    known = {place, *history.known_at(place)}
    return all(
        isinstance(dated.event, Looked | Sampled | Explained | Stamped)
        or (isinstance(dated.event, AttemptStep) and is_pilot(dated.event.attempt))
        for dated in history.events
        if dated.place not in known
    )


def _fault(study: AuditedStudy, stored: Result, fresh: Result) -> str:
    # Only the ledger can say that another release computed the result. The file's word is no proof.
    look = earlier_look(study) if stored.software != SOFTWARE else None
    if look and not agrees_with_ledger(
        RecordedResult.model_validate(stored.model_dump()), look.event, study
    ):
        return "differs from the verdicts that the ledger recorded"
    if look:
        contract = as_now_read(stored.contract, study.registration.text)
        stored = stored.model_copy(update={"contract": contract})
    if fresh.numbered and not stored.numbered:  # an earlier release printed the ids
        stored = Numbering.of(study).hide(stored)
    differing = [*_differences(stored, fresh, numbers=not look), *_hidden(stored, fresh, not look)]
    return f"differs from the recomputed result in {', '.join(differing[:6])}" if differing else ""


def _differences(stored: Result, fresh: Result, *, numbers: bool) -> Iterator[str]:
    parts = (("verdicts", "the verdict", _VERDICT), ("gates", "the gate", _GATE))
    for part, noun, fields in (*parts, ("estimands", "the estimand", _ESTIMATE), *_MODELS):
        ours, theirs = (
            {n: each.model_dump(include=fields) if numbers else n for n, each in members.items()}
            for members in (getattr(fresh, part), getattr(stored, part))
        )
        yield from (f'{noun} "{n}"' for n in ours | theirs if not agree(ours.get(n), theirs.get(n)))
    for field in (*_RECORD, *(_ANALYSIS if numbers else ())):
        if not agree(getattr(stored, field), getattr(fresh, field)):
            yield f"its {field.replace('_', ' ')}"
    if numbers and stored.descriptives and not agree(stored.descriptives, fresh.descriptives):
        yield "its descriptives"
    if numbers and stored.participants and not agree(stored.participants, fresh.participants):
        yield "its account of the participants"
    if numbers:
        yield from _fragility_differences(stored, fresh)
        standards = dict(_standards(fresh))
        for name, standard in _standards(stored):
            if standard and not agree(standard, standards.get(name)):
                yield f"the textbook result of {name}"
    if stored.evidence.strongest == "third party" != fresh.evidence.strongest:
        yield "its evidence of time"


def _standards(result: Result) -> Iterator[tuple[str, object]]:
    """Each textbook result, by name. A report of an earlier release has none, and is not wrong."""
    yield from ((f'"{name}"', each.standard) for name, each in result.estimands.items())
    for name, verdict in result.verdicts.items():
        for place, clause in enumerate(verdict.clauses, 1):
            yield f'clause {place} of "{name}"', clause.standard
    for name, model in result.models.items():
        yield f'the tests of "{name}"', model.standard_tests
        for term, coefficient in model.coefficients.items():
            yield f'"{term}" in "{name}"', coefficient.standard


def _fragility_differences(stored: Result, fresh: Result) -> Iterator[str]:
    """A report that was made before units were searched says nothing of them, and is not wrong."""
    if stored.fragility and not agree(stored.fragility, fresh.fragility):
        yield "the units that would change a verdict"
    for field in ("robustness", "later_robustness"):
        if not agree(getattr(stored, field), getattr(fresh, field)):
            yield f"its {field.replace('_', ' ')} analyses"


def _hidden(stored: Result, fresh: Result, every_kind: bool) -> Iterator[str]:
    """The deviations that a stored result leaves out, or explains as the ledger does not."""
    listed = {deviation.id: deviation for deviation in stored.deviations}
    for deviation in fresh.deviations:
        if (claimed := listed.get(deviation.id)) is None:
            # One without a time, such as an edit, may have come after the report.
            hidden = bool(deviation.time) and (every_kind or deviation.kind in _LEDGER_KINDS)
        else:
            invented = not set(claimed.reasons) <= set(deviation.reasons)
            hidden = invented or claimed.explained > deviation.explained
            hidden |= every_kind and claimed.summary != deviation.summary
            # A result that says nothing of a deviation's effect makes no claim about it.
            if every_kind and (claimed.consequence or claimed.effects or claimed.unchanged):
                hidden |= not agree(*(d.model_dump(include=_EFFECT) for d in (claimed, deviation)))
        if hidden:
            yield f"deviation {deviation.id}"
