"""How far each study has come, and what to do next."""

from __future__ import annotations

import json
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from beforehand.calls import Blank, call
from beforehand.errors import Refusal
from beforehand.ledger.events import Labelled
from beforehand.ledger.paths import StudyPaths, edited_since, setup_of, study_names, text_of
from beforehand.ledger.record import Record
from beforehand.scripts import edited_scripts
from beforehand.study.access import appending
from beforehand.text import aligned, printable
from beforehand.values import Value, Worded

if TYPE_CHECKING:
    from beforehand.analysis.results import Looks

Stage = Literal[
    "draft", "frozen", "edited", "running", "collecting", "collected", "reported", "broken"
]


class StudyStatus(Value):
    study: str
    stage: Stage
    next: str
    """The command to run next."""
    looks: str | None = None
    """With planned looks, whether to go on."""

    def text(self) -> str:
        return _text([self])


def status(workspace: str | Path = ".") -> Worded[StudyStatus]:
    """Give the stage and the next command of every study in the folder `workspace`.

    >>> [(each.study, each.stage) for each in status(".")]
    """
    folder = Path(workspace).resolve()
    studies = [status_of(Record(StudyPaths(folder, name))) for name in study_names(folder)]
    none = f"No studies here. Start one with: {call('new', Blank.NAME)}"
    return Worded(studies, _text(studies) or none)


def _text(studies: list[StudyStatus]) -> str:
    lines = aligned([(each.study, each.stage, f"next: {each.next}") for each in studies])
    return "\n".join(
        line + (f"\n  {printable(each.looks)}" if each.looks else "")
        for line, each in zip(lines.splitlines(), studies, strict=True)
    )


def status_of(record: Record) -> StudyStatus:
    stage, looks = _stage(record)[0], None
    name, command = record.paths.name, next_command(record)
    if stage in ("collected", "reported") and _plans_looks(record):
        # If the look cannot be taken now, `report` takes it or says why it cannot.
        with suppress(Refusal, OSError):
            looks = _take_look(record)
    if looks and not looks.finished and not record.history.versions[-1].event.experiment:
        stage, command = "collecting", call("add", name, Blank.FILE)
    return StudyStatus(study=name, stage=stage, next=command, looks=looks.advice if looks else None)


def next_command(record: Record) -> str:
    """The command to run next, as far as the ledger tells. This is never a look."""
    verb, name = _stage(record)[1], record.paths.name
    if verb == "amend":
        return call(verb, name, reason="…")
    return call(verb, name, Blank.FILE) if verb == "add" else call(verb, name)


def _contract(record: Record, version: int) -> dict[str, Any]:
    """A frozen contract as plain JSON, which needs no slow import. Empty if it was edited."""
    stored = setup_of(version)
    return dict(json.loads(record.text(stored) or "")["contract"]) if record.intact(stored) else {}


def _plans_looks(record: Record) -> bool:
    return any(_contract(record, v.event.version).get("looks") for v in record.history.versions)


def _awaits_labels(record: Record) -> bool:
    """Whether a gold subset is registered, and no labels have come since the last rows did."""
    tables = _contract(record, record.history.versions[-1].event.version).get("tables", {})
    if not any(table.get("gold") for table in tables.values()):
        return False
    rows = (each.place for a in record.history.real_attempts for each in a.records)
    return max(rows, default=-1) > max(
        (e.place for e in record.history.events_of(Labelled)), default=-1
    )


def _take_look(record: Record) -> Looks | None:
    """Whether the stop rule holds is a result, so telling it is recorded as a look."""
    from beforehand.audit.headline import headline
    from beforehand.study.review.result import disclose, open_study

    with (
        nullcontext(record) if record.history.seen else appending(record.paths, patience=0) as held
    ):
        if (study := open_study(held)).tampered or not study.looks:
            return None
        disclose(study, headline(study)[0], audited=False)
        return study.looks


def _stage(record: Record) -> tuple[Stage, str]:
    history = record.history
    if record.breaks:
        return "broken", "merge" if record.chain.conflicted else "audit"
    if not history.versions:
        return "draft", "freeze"
    frozen = history.versions[-1].event
    scripts = _contract(record, frozen.version).get("scripts", {})
    reworded = edited_since(record.text(text_of(frozen.version)) or "", record.paths)
    if reworded or edited_scripts(record.paths.workspace, scripts):
        return "edited", "amend"
    if not (attempts := [each for each in history.real_attempts if not each.set_aside]):
        return "frozen", "run" if frozen.experiment else "add"
    if not attempts[-1].finished:
        return "running", "run"
    if _awaits_labels(record):
        return "collected", "label"
    reported = history.places.get(record.witnesses.reported or "", -1)
    if not (history.seen and reported >= history.last_change):
        return "collected", "report"
    return "reported", "verify"
