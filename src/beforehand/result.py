"""A study's whole result: what result.json holds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from beforehand.analysis.results import Analysis, Robustness, Status
from beforehand.audit.results import (
    AttemptSummary,
    Deviation,
    Evidence,
    MendSummary,
    SoftwareCorrection,
    TimelineEntry,
    Version,
    Withdrawal,
)
from beforehand.contract import Contract
from beforehand.contract.sections import is_empty
from beforehand.frames import Part, frame_of
from beforehand.planning.check.findings import AcceptedFinding
from beforehand.planning.preview.results import ErrorRates
from beforehand.tables.table import Flow
from beforehand.values import Value

if TYPE_CHECKING:
    from pandas import DataFrame


class StageResult(Value):
    when: str
    outcome: Literal["run", "skipped", "run regardless", "owed", "undecided"]


class Listing(Value):
    """The rows of a table's `browse` column, each with its other registered cells as text."""

    column: str
    headings: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    total: int


class Result(Analysis):
    """The headline analysis, the audit, and the record that they rest on."""

    format: Literal[1] = 1
    study: str
    withheld: str | None = None
    """Why there are no verdicts, or why none can be interpreted."""
    deviations: tuple[Deviation, ...] = ()
    mends: tuple[MendSummary, ...] = ()
    withdrawals: tuple[Withdrawal, ...] = ()
    overrun: Analysis | None = None
    """With planned looks, the analysis of every unit held, if some came after the stop."""
    software_corrections: tuple[SoftwareCorrection, ...] = ()
    """How the result differs from those that other releases recorded for the same data."""
    exploratory: Analysis | None = None
    """Estimands, gates and verdicts that were added after data."""
    robustness: Robustness | None = Field(default=None, exclude_if=is_empty)
    """The registered alternatives to the headline's analysis. They change no verdict."""
    later_robustness: Robustness | None = Field(default=None, exclude_if=is_empty)
    """Those of the latest version, if it changed them after data."""
    flows: dict[str, Flow] = {}
    stages: dict[str, StageResult] = {}
    version: int
    """The version that the headline follows; `contract` and `registration` are its own."""
    contract: Contract
    registration: str
    versions: tuple[Version, ...]
    attempts: tuple[AttemptSummary, ...] = ()
    timeline: tuple[TimelineEntry, ...] = ()
    evidence: Evidence
    power: dict[str, object] | None = None
    """The `power` result that was frozen with the registration, as its JSON."""
    calibration: ErrorRates | None = Field(default=None, exclude_if=is_empty)
    """How often the contract confirms when nothing is there, if `preview` measured that."""
    accepted: tuple[AcceptedFinding, ...] = Field(default=(), exclude_if=is_empty)
    watermark: str = Field(default="", exclude_if=is_empty)
    """Only a preview has one. Its data are not real, and it is never stored."""
    listings: dict[str, Listing] = {}
    numbered: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The columns whose ids are shown as numbers, such as #7. `Study.ids` says which is which."""
    ledger_head: str
    software: str

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Refuse a result.json that was edited so that its parts no longer agree."""
        if self.version not in (version.number for version in self.versions):
            raise ValueError(f"version {self.version} is not among the versions")
        if unknown := self.flows.keys() - self.contract.tables.keys():
            raise ValueError(f"the contract has no table {min(unknown)}")
        return self

    @property
    def analysed_version(self) -> Version:
        """The frozen version that the headline verdicts follow."""
        return next(version for version in self.versions if version.number == self.version)

    @property
    def verdicts_as_they_stood(self) -> dict[str, Status]:
        """The verdicts that had been shown before the data were first mended after a look."""
        return next((mend.verdicts_before for mend in self.mends if mend.verdicts_before), {})

    def frame(self, part: Part) -> DataFrame:
        """Return one part of the result as a DataFrame.

        `part` is "estimands", "verdicts" or "gates", which are indexed by name, or "deviations",
        which are indexed by id. Estimands have a further column for each `by` column, and their
        textbook result in the columns that begin `standard_`. "fragility" has a row for each
        verdict that was searched. "robustness" has one for each analysis and clause, with a
        further column for each choice. "coefficients" is indexed by model and term, and
        "descriptives" has a row for each measure in each group.

        >>> study.report().frame("estimands")[["estimate", "low", "high"]]
        """
        return frame_of(part, self, self.deviations, self.robustness)
