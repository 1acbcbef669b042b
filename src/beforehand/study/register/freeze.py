"""`freeze`, `amend` and `stamp`: recording a version of the registration, and timestamping it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from beforehand.audit.results import Stamp
from beforehand.calls import Blank, argument, call
from beforehand.contract import Contract, locate, resolve
from beforehand.contract.markdown import read_blocks, refuse_open_questions
from beforehand.contract.sections import RunSpec
from beforehand.errors import Refusal
from beforehand.ledger.events import Frozen, Stamped
from beforehand.ledger.git import current_commit
from beforehand.ledger.paths import (
    StudyPaths,
    as_text,
    edited_since,
    read_registration,
    setup_of,
    text_of,
)
from beforehand.ledger.setup import Setup
from beforehand.ledger.writer import Writer
from beforehand.progress import note
from beforehand.study.outcomes import Freezing
from beforehand.study.register.saved import saved_simulation
from beforehand.study.register.script_trial import vouched_for
from beforehand.study.setups import (
    contract_in,
    gold_rubrics,
    last_frozen,
    pinned,
    workspace_digests,
)


def freeze(writer: Writer) -> Freezing:
    name = writer.paths.name
    if writer.history.versions:
        raise Refusal(
            f'"{name}" is frozen already; to change it, edit the file and run: '
            f"{call('amend', name, reason='…')}"
        )
    content, contract = _draft(writer.paths, None)
    return _record(writer, 1, content, _setup(writer.paths, content, contract), reason=None)


def amend(writer: Writer, reason: str) -> Freezing:
    paths, (number, previous) = writer.paths, last_frozen(writer)
    frozen_text = writer.text(text_of(number)) or ""
    content, contract = _draft(paths, previous.contract.run)
    shown = paths.shown(paths.registration)
    unedited, added = None, set(locate(as_text(content, paths), shown))
    with suppress(Refusal):  # this release may object to it, which may be why it is being amended
        added -= set(locate(frozen_text, shown))
        unedited = contract_in(frozen_text, shown, {}, None, previous.contract.run)
    contract = previous.amended(contract, unedited, added)
    resolve(contract)
    setup = _setup(paths, content, contract)
    same_text = not edited_since(frozen_text, paths)
    same_files = previous.workspace.items() <= setup.workspace.items()
    same_files &= previous.rubrics == setup.rubrics
    same_files &= previous.contract.scripts == contract.scripts
    if same_text and same_files and (setup.pins, setup.code) == (previous.pins, previous.code):
        raise Refusal(f"{paths.shown(paths.registration)} is as it was frozen; edit it first")
    if (
        setup.contract.run == previous.contract.run
        and setup.pins != previous.pins
        and not same_text
        and not setup.workspace  # a script's pins come from the author's own files
    ):
        # Amending a bound or a sentence must not move the model to a newer revision unasked.
        setup = setup.model_copy(update={"pins": previous.pins})
    _check_held_rows(writer, previous.contract, setup.contract)
    return _record(writer, number + 1, content, setup, reason=reason)


def _draft(paths: StudyPaths, frozen: RunSpec | None) -> tuple[bytes, Contract]:
    content, shown = read_registration(paths), paths.shown(paths.registration)
    text = as_text(content, paths)
    refuse_open_questions(text, shown)
    return content, contract_in(text, shown, {}, paths.workspace, frozen)


def _setup(paths: StudyPaths, content: bytes, contract: Contract) -> Setup:
    more: dict[str, object] = {"workspace": workspace_digests(contract, paths)}
    more["power"] = saved_simulation(paths, "power", contract)
    more["calibration"] = saved_simulation(paths, "calibration", contract)
    if contract.accept:
        from beforehand.study.register.check import accepted_findings  # it loads SciPy

        accepted = accepted_findings(paths, contract, as_text(content, paths))
        more["accepted"] = tuple(each.model_dump(mode="json") for each in accepted)
    with read_blocks(as_text(content, paths), paths.shown(paths.registration)).placing_errors():
        more["rubrics"] = gold_rubrics(contract, paths.workspace)
        return pinned(contract, paths.workspace).model_copy(update=more)


def _check_held_rows(writer: Writer, before: Contract, after: Contract) -> None:
    """Refuse an amendment that the rows do not fit, and point out a new column that they lack."""
    for attempt in writer.history.real_attempts:
        from beforehand.analysis.mended_rows import load_rows
        from beforehand.tables.validation import validate

        for name, spec in after.tables.items():
            stored = [batch.path for _, batch in attempt.batches(name)]
            stored += (correction.event.path for correction in attempt.corrections(name))
            if not all(map(writer.intact, stored)):
                continue
            if not (held := load_rows(writer, attempt, name, spec)).batches:
                continue
            validate(held.frame, spec, f"{attempt.name}, as amended")
            known = before.tables[name].columns if name in before.tables else {}
            for column in spec.columns:
                if column not in known and held.empty_in_some_batch(column):
                    note(
                        f'Rows in {attempt.name} were stored without "{column}". To fill it '
                        f"in: {call('correct', writer.paths.name, Blank.FILE, reason='…')}"
                    )


def _record(
    writer: Writer, version: int, content: bytes, setup: Setup, *, reason: str | None
) -> Freezing:
    setup = vouched_for(writer, setup)
    writer.stage(text_of(version)).write_bytes(content)
    writer.stage(setup_of(version)).write_bytes(setup.to_bytes())
    commit = current_commit(writer.paths.workspace)
    experiment = setup.contract.run.experiment if setup.contract.run else None
    writer.append(Frozen(version=version, reason=reason, commit=commit, experiment=experiment))
    return Freezing(
        study=writer.paths.name,
        version=version,
        digest=writer.history.files[text_of(version)],
        after_data=bool(writer.history.real_attempts),
        with_power=setup.power is not None,
        with_calibration=setup.calibration is not None,
        runs=experiment is not None,
    )


def stamp(writer: Writer, authority: str, certificate: str | Path | None) -> Stamp:
    """Have an authority sign the ledger's latest entry."""
    from beforehand.ledger.timestamps import attest, read_certificates, read_roots, request_token

    last_frozen(writer)
    roots = read_certificates(certificate)
    head, history = writer.entries[-1].hash, writer.history
    token = request_token(head, authority)
    if not (attested := attest(token, head, read_roots(roots))):
        raise Refusal(
            f"the timestamp from {authority} does not verify under a known root; "
            f"give that authority's root with {argument('certificate', Blank.FILE)}"
        )
    stem = f"frozen/stamp-{len(history.events_of(Stamped)) + 1}"
    # Not .pem, which many a .gitignore leaves out for fear of private keys.
    event = Stamped(token=f"{stem}.tsr", root=f"{stem}.root")
    writer.stage(event.token).write_bytes(token)
    writer.stage(event.root).write_bytes(attested.root)
    writer.append(event)
    return Stamp(
        time=attested.time,
        authority=attested.authority,
        events=len(writer.entries) - 1,
        covers_registration=not history.real_attempts,
        valid=True,
    )


def stamped(
    record_version: Callable[[], Freezing],
    writer: Writer,
    authority: str | None,
    certificate: str | Path | None,
) -> Freezing:
    """Record a version and, if an authority is named, have it timestamped."""
    if not authority:
        return record_version()
    from beforehand.ledger.timestamps import read_certificates

    read_certificates(certificate)  # a wrong file is refused before anything is recorded
    frozen = record_version()
    try:
        return frozen.model_copy(update={"stamp": stamp(writer, authority, certificate)})
    except Refusal as refusal:
        raise Refusal(
            f"version {frozen.version} is frozen, but not stamped: {refusal}. "
            f"Try again with: {call('stamp', writer.paths.name, Blank.URL)}"
        ) from None
