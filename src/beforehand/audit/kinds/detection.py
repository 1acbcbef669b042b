"""A deviation as it is first detected, before it has an id, reasons and verdicts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from beforehand.analysis.readings import Reading
from beforehand.analysis.results import Status
from beforehand.ledger.events import Event
from beforehand.ledger.history import Dated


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
