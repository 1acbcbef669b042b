"""Opening a study for a command, which may read it, write to it, or look at its results.

Estimates can also be seen without a report: through a pilot, another study, or a report that only
git holds. Such looks are recorded as soon as a study is opened for writing.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from beforehand.calls import call
from beforehand.errors import Refusal
from beforehand.files import write_whole
from beforehand.ledger.erased_ids import ErasedIds, unfinished_rewording
from beforehand.ledger.events import Looked, Merged, Recorded, is_pilot
from beforehand.ledger.paths import StudyPaths, read_registration, setup_of, study_names, text_of
from beforehand.ledger.record import Record
from beforehand.ledger.writer import PATIENCE_SECONDS, Writer, read_only, writing


def existing(paths: StudyPaths) -> StudyPaths:
    """Refuse a study that has neither a ledger nor a registration."""
    if not paths.ledger.exists():
        read_registration(paths)
    return paths


def reading(paths: StudyPaths) -> Record:
    return Record(existing(paths))


@contextmanager
def appending(
    paths: StudyPaths, *, sound: bool = True, patience: float = PATIENCE_SECONDS
) -> Iterator[Writer]:
    """Lock a study for new events. Its ledger must be `sound`, unless that is waived."""
    with writing(existing(paths), patience=patience) as writer:
        if writer.chain.conflicted:
            raise Refusal(f"the ledger has a git conflict; run: {call('merge', paths.name)}")
        if sound:
            writer.require_sound()
        for last in writer.history.versions[-1:]:
            if text := unfinished_rewording(writer, writer.text(text_of(last.event.version)) or ""):
                write_whole(paths.registration, text)
        record_indirect_looks(writer)
        yield writer


@contextmanager
def looking(paths: StudyPaths) -> Iterator[Record]:
    """Lock a study, so that a look can be recorded. A read-only copy shows what was seen."""
    if read_only(paths) and (record := reading(paths)).history.seen:
        yield record
    else:
        with appending(paths, sound=False) as writer:
            yield writer


def recordable(reason: str, record: Record) -> str:
    """Give a reason as the ledger takes it: not empty, and naming no unit that was erased."""
    if not reason.strip():
        raise Refusal("the reason is empty; say why, since reviewers will read it")
    return ErasedIds(record).removed_from(reason.strip().encode(errors="replace").decode())


def record_indirect_looks(writer: Writer) -> None:
    """Record the looks that no report took. They go first, so that their order is right."""
    if writer.history.versions and not writer.breaks:
        for look in (*_looks_through_pilots(writer), *_looks_in_other_ledgers(writer)):
            writer.append(look)


def other_studies(paths: StudyPaths) -> Iterator[Record]:
    """The record of each other study in the workspace that this release can read."""
    for name in study_names(paths.workspace):
        if name != paths.name:
            with suppress(Refusal):
                yield Record(StudyPaths(paths.workspace, name), git=False, witnesses=False)


def _looks_through_pilots(record: Record) -> Iterator[Looked]:
    """The pilots that repeat registered rows: new ones, and what was retracted from any."""
    history = record.history
    recorded = {look.event.through for look in history.looks}
    latest = max([history.last_change, *(look.place for look in history.looks)])
    for pilot in history.attempts_or_pilots(pilot=True) if history.real_attempts else ():
        parts = [
            part for part in pilot.parts() if part.retraction or pilot.steps[-1].place > latest
        ]
        if parts and pilot.name not in recorded:
            from beforehand.analysis.held_rows import are_registered, rows_of  # it loads pandas

            setup = record.setup(setup_of(history.versions[-1].event.version))
            theirs = partial(rows_of, record, pilot, parts)
            if setup and are_registered(record, setup.contract.tables, theirs):
                yield Looked(verdicts={}, through=pilot.name)


def _looks_in_other_ledgers(record: Record) -> Iterator[Looked]:
    """The looks at this study's rows that another study's ledger holds, or only git.

    A ledger has those rows from the event that took them, or that it shares with this one.
    """
    history, looks = record.history, record.history.events_of(Looked)
    attempts = history.attempts_or_pilots(pilot=False)
    places = {s.place for a in attempts for s in a.steps if isinstance(s.event, Recorded)}
    registered = {record.entries[place].hash for place in places}
    with_rows = {entry.hash for entry in record.entries[min(places) :]} if places else set()
    with_others: set[str] = set()
    done = {*history.places, *(look.event.of or look.event.through for look in looks)}
    others = [
        (f'the study "{other.paths.name}"', False, entry)
        for other in other_studies(record.paths)
        for entry in other.entries
    ]
    for commit, study, here, entry in record.only_in_git:
        others.append((f"git commit {commit[:12]}", here and study == record.paths.name, entry))
    for through, own, entry in others:
        event = entry.event
        before = event.order if isinstance(event, Merged) else [entry.previous]
        batches = event.tables.values() if isinstance(event, Recorded) else ()
        taken = any(each.digest in registered for b in batches for each in b.held_before)
        pilot = isinstance(event, Recorded) and is_pilot(event.attempt)
        if taken or not with_rows.isdisjoint(before):
            with_rows.add(entry.hash)
        if (own and batches and not pilot) or not with_others.isdisjoint(before):
            with_others.add(entry.hash)
        if isinstance(event, Looked) and (entry.hash in with_rows or entry.hash in with_others):
            shown, planned = event.of or entry.hash, event.planned if own else None
        elif taken and pilot:  # a pilot's estimates are always shown
            shown, planned = entry.hash, None
        else:
            continue
        if done.isdisjoint({shown, entry.hash, through}):
            done.add(shown)
            other_data = entry.hash in with_others
            yield Looked(
                verdicts={}, through=through, planned=planned, of=shown, other_data=other_data
            )
