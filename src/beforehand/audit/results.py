"""What an audit finds, and the history that it finds it in."""

from collections.abc import Iterator
from typing import Generic, Literal, Self, TypeAlias, TypeVar

from pydantic import ConfigDict, JsonValue

from beforehand.analysis.results import Estimate, GateResult, Status, VerdictResult
from beforehand.tables.phrases import Phrased
from beforehand.values import Value

T = TypeVar("T")

DeviationKind: TypeAlias = Literal[
    "ledger_broken",
    "data_changed",
    "registration_edited",
    "amended_after_data",
    "data_corrected",
    "labels_changed",
    "column_replaced",
    "data_reused",
    "repeated_run",
    "setting_changed",
    "pilot_reused",
    "interim_look",
    "sample_size",
    "missing_rows",
    "labels_missing",
    "unregistered_level",
    "stage_run_regardless",
    "stage_not_run",
]


class BareEstimate(Value):
    """An estimate with its limits, as any release's result.json gives them."""

    model_config = ConfigDict(extra="ignore")

    estimate: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, found: Estimate) -> Self:
        return cls(estimate=found.estimate, low=found.low, high=found.high)

    def __str__(self) -> str:
        estimate, low, high = (
            "none" if x is None else f"{x:.6g}" for x in (self.estimate, self.low, self.high)
        )
        return f"{estimate} [{low}, {high}]"


class OtherVerdict(Value):
    status: Status


class VerdictEffect(Value):
    """One verdict without a deviation's other reading, and with it."""

    name: str
    change: Literal["status", "numbers", "added", "dropped", "renamed"]
    """With "numbers" the status is the same, and an interval, the rule or `primary` is not."""
    baseline: VerdictResult | None
    other: VerdictResult | None
    """It has no clauses if only its status is on record, as after an erasure."""
    new_name: str | None = None


class Change(Value):
    """One difference between two versions. A side is None where the setting was absent."""

    place: str
    before: str | None
    after: str | None


class Deviation(Value):
    id: str
    kind: DeviationKind
    summary: str
    """What happened, in a sentence."""
    registered: str
    actual: Phrased
    changes: tuple[Change, ...] = ()
    """The same, place by place, where the registration or a setting was changed."""
    time: str | None = None
    """ISO 8601, UTC. None where the record cannot say, as for a file edited by hand."""
    results_seen: bool | None
    """Whether estimates had been shown by then. None where the record cannot say."""
    touches: tuple[Phrased, ...] = ()
    """The rows, settings or files concerned."""
    consequence: str = ""
    """What it means for the verdicts, as far as that can be said without another reading."""
    reading: str | None = None
    """The other way of reading the study that this deviation allows, if there is one."""
    baseline: str | None = None
    """What that reading is compared with, if not the headline: the version before, for example."""
    effects: tuple[VerdictEffect, ...] = ()
    """Each verdict that differs between the two."""
    unchanged: tuple[str, ...] = ()
    """The verdicts that do not."""
    gates: dict[str, GateResult] = {}
    """The gates that have another outcome under that reading."""
    verdicts: dict[str, OtherVerdict] = {}
    """The statuses that this deviation changes, where they then differ from the headline's."""
    absent_verdicts: tuple[str, ...] = ()
    """The headline's verdicts that it deletes or renames."""
    estimands: dict[str, BareEstimate] = {}
    """The estimands behind the verdicts, where it changes them."""
    explained: bool = False
    reasons: tuple[str, ...] = ()

    @property
    def changes_a_verdict(self) -> bool:
        """Whether it changes a status, or adds, drops or renames a verdict."""
        return any(effect.change != "numbers" for effect in self.effects)


class MendSummary(Value):
    """A correction, retraction or erasure. After a look it is also a deviation."""

    kind: Literal["corrected", "retracted", "erased"]
    time: str
    summary: str
    reason: str
    cells: tuple[Phrased, ...] = ()
    """The cells that a correction changed, with their old and new values."""
    after_look: bool = False
    verdicts_before: dict[str, Status] = {}
    """The verdicts as they stood at the last look before it."""


class Withdrawal(Value):
    """The author's word that a verdict, or a whole attempt, no longer stands."""

    verdict: str | None = None
    attempt: str | None = None
    time: str
    summary: str
    reason: str


class Recomputed(Value, Generic[T]):
    """What another release recorded, beside what this one computes."""

    recorded: T
    recomputed: T


class SoftwareCorrection(Value):
    """Where this release's result differs from the one that another release recorded."""

    software: str
    """The release that gave the recorded result."""
    estimands: dict[str, Recomputed[BareEstimate]] = {}
    gates: dict[str, Recomputed[bool]] = {}
    verdicts: dict[str, Recomputed[Status]] = {}

    @property
    def consequence(self) -> str:
        if self.verdicts:
            return "A verdict whose status differs is inconclusive."
        return "No verdict's status differs."

    @property
    def summary(self) -> str:
        return (
            f"Software correction: {self.software} recorded another result than this release "
            f"computes from the same data. That is no deviation. {self.consequence}"
        )

    def lines(self) -> Iterator[str]:
        """The summary, and then a line for each difference."""
        yield self.summary
        for pairs in (self.verdicts, self.estimands):
            yield from (f"  {n}: {p.recorded} then, {p.recomputed} now" for n, p in pairs.items())
        for name, gate in self.gates.items():
            outcomes = "passed then, fails now" if gate.recorded else "failed then, passes now"
            yield f"  the gate {name}: {outcomes}"


class Version(Value):
    """A frozen version. Every one but the first is an amendment."""

    number: int
    time: str
    digest: str
    reason: str | None = None
    after_data: bool = False
    changes: tuple[Change, ...] = ()


class AttemptSummary(Value):
    name: str
    role: Literal["registered", "superseded", "further", "retracted", "pilot"]
    time: str
    complete: bool
    rows: int
    provenance: dict[str, dict[str, JsonValue]] = {}
    """What really ran, by job."""
    failed_gates: tuple[str, ...] = ()
    verdicts: dict[str, OtherVerdict] = {}
    """Its own verdicts, if it is superseded or a further attempt."""


class TimelineEntry(Value):
    time: str
    text: str


class Stamp(Value):
    """An RFC 3161 timestamp, which attests that the ledger's first events existed by a time."""

    time: str
    authority: str
    events: int
    covers_registration: bool
    """Whether those events hold the headline version, and no data."""
    valid: bool


class Evidence(Value):
    """What shows that the registration came before the data."""

    strongest: Literal["local clock", "git", "third party"]
    statement: str
    """What that does and does not show, in a sentence or two."""
    commit: str | None = None
    stamps: tuple[Stamp, ...] = ()
