"""Looks that no report took: through a pilot, another study, or a report that was stashed."""

from collections.abc import Iterator
from contextlib import suppress

from beforehand.errors import Refusal
from beforehand.ledger.events import Looked, Recorded, is_pilot
from beforehand.ledger.history import History
from beforehand.ledger.paths import StudyPaths, setup_of, study_names
from beforehand.ledger.record import Record
from beforehand.ledger.writer import Writer


def record_indirect_looks(writer: Writer) -> None:
    """Put them in the ledger before anything else is written, so that their order is right."""
    if writer.breaks or not writer.history.real_attempts:
        return
    recorded = {look.event.through for look in writer.history.of(Looked)}
    found: dict[str, int | None] = dict.fromkeys((*_pilots(writer), *_showing_studies(writer)))
    for stash, event in writer.stashed:
        if isinstance(event, Looked):
            found.setdefault(f"git stash {stash[:12]}", event.planned)
    for through, planned in found.items():
        if through not in recorded:
            writer.append(Looked(verdicts={}, through=through, planned=planned))


def other_studies(paths: StudyPaths) -> Iterator[Record]:
    """The record of each other study in the workspace that this release can read."""
    for name in study_names(paths.workspace):
        if name != paths.name:
            with suppress(Refusal):
                yield Record(StudyPaths(paths.workspace, name), git=False, witnesses=False)


def was_shown(history: History, place: int) -> bool:
    """Whether estimates were shown of the rows that an event recorded. A pilot's always are."""
    event = history.events[place].event
    looks = history.of(Looked)
    return (isinstance(event, Recorded) and is_pilot(event.attempt)) or any(
        look.place > place for look in looks
    )


def _pilots(record: Record) -> Iterator[str]:
    """The pilots, recorded since the study last changed, that repeat its registered rows."""
    history = record.history
    for pilot in (attempt for attempt in history.attempts.values() if attempt.pilot):
        last = pilot.steps[-1].place
        if last > history.last_change and not any(look.place > last for look in history.of(Looked)):
            from beforehand.analysis.held_rows import repeats_registered_rows

            setup = record.setup(setup_of(history.versions[-1].event.version))
            events = (recorded.event for recorded in pilot.records)
            if setup and repeats_registered_rows(record, events, setup.contract):
                yield pilot.name


def _showing_studies(record: Record) -> Iterator[str]:
    """The studies that have shown estimates of rows which this one held first."""
    places = record.history.places
    registered = {
        digest
        for digest, place in places.items()
        if isinstance(event := record.history.events[place].event, Recorded)
        and not is_pilot(event.attempt)
    }
    for other in other_studies(record.paths):
        history = other.history
        digests = {place: digest for digest, place in history.places.items()}
        own_looks = [
            look.place for look in history.of(Looked) if digests.get(look.place) not in places
        ]
        for recorded in history.of(Recorded):
            holders = (h for batch in recorded.event.tables.values() for h in batch.held_before)
            taken = any(holder.digest in registered for holder in holders)
            # A study whose files were copied under another name has the very same events.
            copied = digests.get(recorded.place) in registered
            if (taken and was_shown(history, recorded.place)) or (
                copied and max(own_looks, default=-1) > recorded.place
            ):
                yield f'the study "{other.paths.name}"'
