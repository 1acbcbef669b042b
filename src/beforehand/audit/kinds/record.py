"""Deviations in the stored record and in the registration: damage, edits and late amendments."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from beforehand.analysis.readings import Reading
from beforehand.audit.audited_study import AuditedStudy, Registration, same_analysis
from beforehand.audit.changes import before_and_after, first_three, prose_changes, version_changes
from beforehand.audit.kinds.detection import Detection
from beforehand.audit.results import Change
from beforehand.contract import Contract, resolve
from beforehand.contract.models.scripts import with_scripts
from beforehand.errors import Refusal
from beforehand.ledger.erased_ids import unfinished_rewording
from beforehand.ledger.paths import as_text, edited_since, read_registration
from beforehand.scripts import edited_scripts
from beforehand.text import plural

_WORDING = {"prose", "labels", "nouns", "caveats"}


def ledger_broken(study: AuditedStudy) -> Iterator[Detection]:
    """The chain is edited, reordered, cut short or replaced."""
    if breaks := study.record.breaks:
        yield Detection(
            identity=breaks,
            summary=f"The ledger is broken: {breaks[0]}.",
            registered="an unbroken chain of every event",
            actual=first_three(breaks),
            touches=breaks,
        )


def data_changed(study: AuditedStudy) -> Iterator[Detection]:
    """A recorded file no longer matches its hash."""
    paths = study.record.paths
    by_folder: dict[str, dict[str, str | None]] = {}
    for stored, digest in study.changed.items():
        by_folder.setdefault("/".join(stored.split("/")[:2]), {})[stored] = digest
    for changed in by_folder.values():
        fates = tuple(
            f"{paths.shown(paths.path(stored))} {'was edited' if digest else 'is gone'}"
            for stored, digest in changed.items()
        )
        stored, digest = next(iter(changed.items()))
        others = f", and {plural(len(fates) - 1, 'other file')} changed" if fates[1:] else ""
        yield Detection(
            identity=changed,
            summary=f"{fates[0]}{others}.",
            registered=f"SHA-256 {study.history.files[stored][:16]}",
            actual=f"SHA-256 {digest[:16]}" if digest else "no file",
            touches=fates,
        )


def registration_edited(study: AuditedStudy) -> Iterator[Detection]:
    """The file, or a script, differs from its last frozen version. The frozen one is analysed."""
    paths, last = study.record.paths, study.registrations[-1]
    scripts = edited_scripts(paths.workspace, last.setup.contract.scripts)
    reworded = edited_since(last.text, paths) and not unfinished_rewording(study.record, last.text)
    if not last.text or not (reworded or scripts):
        return
    text, edited = "", None
    try:
        text = as_text(read_registration(paths), paths)
        contract = last.setup.amended(study.contract_in(text), _parsed(study, last.text))
        resolve(contract := with_scripts(contract, paths.workspace, last.setup.contract.scripts))
    except Refusal:
        changes = tuple(prose_changes(last.text, text, whole=True))
    else:
        edited = Registration(
            last.frozen, text, last.setup.model_copy(update={"contract": contract})
        )
        changes = version_changes((last.text, last.setup), (text, edited.setup))
    registered, actual = before_and_after(changes)
    fate = "was edited after" if text else "is gone or unreadable since"
    file = paths.shown(paths.registration) if reworded else next(iter(scripts))
    found = Detection(
        identity=[text.rstrip(), scripts] if scripts else text.rstrip(),
        summary=f"{file} {fate} version {last.number} was frozen, "
        "with no amendment. The frozen text is the one analysed.",
        registered=registered,
        actual=actual,
        changes=changes,
        consequence="The file holds no valid contract now, so it gives no other verdicts.",
        touches=tuple(dict.fromkeys(change.place for change in changes)),
    )
    yield (
        _compared(study, found, changes, last, ("the file as edited", edited)) if edited else found
    )


def amended_after_data(study: AuditedStudy) -> Iterator[Detection]:
    """An amendment came after a run began or data were added."""
    for before, after in pairwise(study.registrations):
        if study.before_data(after.frozen.place):
            continue
        changes = version_changes((before.text, before.setup), (after.text, after.setup))
        registered, actual = before_and_after(changes)
        found = Detection(
            identity=after.number,
            summary=f"Version {after.number} was frozen after data collection had begun.",
            reasons=(reason,) if (reason := after.frozen.event.reason) else (),
            registered=registered,
            actual=actual,
            changes=changes,
            when=after.frozen,
            touches=tuple(dict.fromkeys(change.place for change in changes)),
        )
        yield _compared(
            study, found, changes, before, (f"the rules of version {after.number}", after)
        )


def _compared(
    study: AuditedStudy,
    found: Detection,
    changes: tuple[Change, ...],
    before: Registration,
    after: tuple[str, Registration],
) -> Detection:
    """Compare a version with the one before it, so that it gets only its own effect."""
    followed = f"The verdicts follow version {study.registration.number}."
    if not same_analysis(before, after[1]):
        if not (headline := study.headline):
            return replace(found, consequence=followed)
        other = _reading(headline, *after)
        baseline = _reading(headline, f"version {before.number}", before)
        return replace(found, consequence=followed, other=other, baseline=baseline)
    if {change.place.partition(".")[0] for change in changes} <= _WORDING:
        what = "It changes only the wording, and so no status and no number."
    else:
        what = "It changes how the data are to be made, and no rule of the analysis."
    return replace(found, consequence=f"{what} {followed}")


def _parsed(study: AuditedStudy, text: str) -> Contract | None:
    with suppress(Refusal):  # this release may object to a text that an earlier one froze
        return study.contract_in(text)
    return None


def _reading(headline: Reading, words: str, version: Registration) -> tuple[str, Reading]:
    plan = version.plan
    for name, table in headline.plan.tables.items():
        reselected = name in plan.tables and plan.tables[name].spec.select != table.spec.select
        if reselected and any(batch.unselected for _, batch in headline.attempt.batches(name)):
            return f"{words} (on the rows that `select` had kept)", replace(headline, plan=plan)
    return words, replace(headline, plan=plan)
