"""A deviation as it is first detected, and phrases for what it means that give no status."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from beforehand.analysis.readings import Reading
from beforehand.analysis.results import Status
from beforehand.audit.audited_study import AuditedStudy
from beforehand.audit.changes import first_three
from beforehand.audit.results import Change
from beforehand.contract.plan import clauses_in, terms_in
from beforehand.ledger.events import Event
from beforehand.ledger.history import Attempt, Dated


@dataclass(frozen=True)
class Detection:
    identity: object
    """JSON that tells it from others of its kind. The id, and so each reason, is tied to it."""
    summary: str
    registered: str
    actual: str
    consequence: str = ""
    """What it means for the verdicts. It gives no status and no estimate, so is not a look."""
    when: Dated[Event] | None = None
    touches: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    other: tuple[str, Reading] | None = None
    """The other analysis that it allows: a description, and the reading itself."""
    baseline: tuple[str, Reading] | None = None
    """The same without this deviation's part, if the headline differs from it in more than that."""
    shown: Mapping[str, Status] = field(default_factory=dict)
    """The statuses that a look showed, where the rows that it showed cannot be analysed again."""
    reasons: tuple[str, ...] = ()
    """What the author gave as the reason for the command that caused it."""
    seen: bool | None = False
    """Whether estimates of its rows had been shown other than by a look. None if unknown."""


def holder(study: AuditedStudy, table: str) -> str:
    """Begin a sentence about a table's rows. A study's only table needs no name."""
    only = study.registration.plan.tables.keys() == {table}
    return "The study" if only else f'The table "{table}"'


def verdicts_on(study: AuditedStudy, tables: Collection[str], verb: str) -> str:
    """Name the verdicts that read some tables, with a verb, as in "All 3 verdicts use"."""
    verdicts = study.registration.plan.verdicts
    names = [
        name
        for name, verdict in verdicts.items()
        if any(t.table in tables for c in clauses_in(verdict.rule) for t in terms_in(c.quantity))
    ]
    if not names:
        return f"{'Only gates and estimates' if verdicts else 'The estimates'} can {verb}"
    if len(names) == 1:
        return f"The verdict {names[0]} {verb}s"
    if len(names) == len(verdicts):
        return f"{'Both' if len(names) == 2 else f'All {len(names):,}'} verdicts {verb}"
    return f"{len(names):,} of the {len(verdicts):,} verdicts ({first_three(names)}) {verb}"


def verdicts_use(study: AuditedStudy, table: str, rows: str, attempt: Attempt | None = None) -> str:
    """Say which verdicts use some rows of a table, or that they follow another attempt."""
    if attempt and (unused := other_attempt(study, attempt)):
        return unused
    plan = study.registration.plan.tables.get(table)
    condition = f', if the stage "{plan.stage}" counts' if plan and plan.stage else ""
    return f"{verdicts_on(study, [table], 'use')} {rows}{condition}."


def other_attempt(study: AuditedStudy, attempt: Attempt) -> str:
    """Say so if the verdicts do not use an attempt's rows."""
    if not study.attempt or attempt is study.attempt:
        return ""
    return f"The verdicts follow {study.attempt.name}, and not {attempt.name}."


def of_attempt(study: AuditedStudy, attempt: Attempt) -> str:
    return f" of {attempt.name}" * bool(other_attempt(study, attempt))
