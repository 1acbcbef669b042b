"""A table as the analysis receives it, with an account of what was left out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from pydantic import Field

from beforehand.contract.sections import is_empty
from beforehand.nouns import UNIT, Noun
from beforehand.tables.phrases import Phrased
from beforehand.text import plural
from beforehand.values import Value

if TYPE_CHECKING:
    from pandas import DataFrame

    from beforehand.tables.groups import Mask


StepKind: TypeAlias = Literal[
    "select",
    "pilot",
    "overrun",
    "unregistered",
    "other_table",
    "exclude",
    "empty_level",
    "surplus",
    "incomplete",
]

_LABELS: dict[StepKind, str] = {
    "select": "Not selected as observations",
    "pilot": "Seen before in a pilot",
    "overrun": "Beyond the planned sample",
    "unregistered": 'Unregistered level of "{}"',
    "other_table": 'Excluded in the table "{}"',
    "exclude": 'Excluded as "{}"',
    "empty_level": 'No value of "{}"',
    "surplus": "Beyond the registered design",
    "incomplete": "Incomplete {units}",
}


class Step(Value):
    """One step from the file to the analysis, and what it dropped."""

    kind: StepKind
    name: str = ""
    """The exclusion, column or table that the step is about."""
    rows: int
    units: int
    """The units that lost their last row."""

    @property
    def label(self) -> str:
        """Why the rows were dropped, in a few words."""
        return self.label_for(UNIT)

    def label_for(self, unit: Noun) -> str:
        """The label in the user's own word for a unit."""
        return _LABELS[self.kind].format(self.name, units=unit.many)


class ArmDropout(Value):
    """The units of one arm that the exclusions left, and how many of them are incomplete."""

    levels: dict[str, str]
    units: int
    incomplete: int


class Flow(Value):
    """How the rows that were read became the rows that are analysed.

    The rows and units that were read, less those of every step, are `rows` and `units`.

    Example:
        >>> [(step.label, step.rows, step.units) for step in result.flows["data"].steps]
    """

    rows_read: int = 0
    """Counted after `stack`."""
    units_read: int = 0
    steps: tuple[Step, ...] = ()
    """In order: every registered exclusion, and each other step that dropped a row."""
    rows_held: int
    """The rows of the planned sample."""
    units_held: int
    """Units with at least one row at registered levels, before any is excluded or dropped."""
    unregistered: dict[str, dict[str, int]] = {}
    """Column, then level that was not registered, then how many rows were left out for it."""
    excluded: dict[str, int] = {}
    """The rows that each registered exclusion removed."""
    absent_rows: int = 0
    empty_cells: int = 0
    surplus_rows: int = 0
    """Rows beyond `rows_per_unit`, or outside `expect`."""
    incomplete_units: int = 0
    """Units with an absent row or an empty cell. `missing` says which are left out."""
    models_only_units: int = Field(default=0, exclude_if=is_empty)
    """Of the `units`, those that the models use and the other estimands leave out."""
    dropout: tuple[ArmDropout, ...] = Field(default=(), exclude_if=is_empty)
    """By arm, if the contract expects dropout."""
    examples: tuple[Phrased, ...] = ()
    """The first twenty absent rows and empty cells, in words."""
    gold_rows: int = Field(default=0, exclude_if=is_empty)
    """The rows that count and were drawn for the gold subset."""
    unlabelled_rows: int = Field(default=0, exclude_if=is_empty)
    """Those of them that have no label."""
    rows: int
    units: int

    @property
    def gaps(self) -> str:
        """The absent rows and empty cells, counted in words. Empty if there are none."""
        amounts = {"absent row": self.absent_rows, "empty cell": self.empty_cells}
        return " and ".join(plural(amount, noun) for noun, amount in amounts.items() if amount)

    @property
    def dropout_share(self) -> float:
        """The share of the units that is incomplete, if the contract expects dropout."""
        return self.incomplete_units / max(sum(arm.units for arm in self.dropout), 1)

    def dropped(self, kind: StepKind) -> tuple[int, int]:
        """The rows and the units that the steps of one kind dropped."""
        steps = [step for step in self.steps if step.kind == kind]
        return sum(step.rows for step in steps), sum(step.units for step in steps)

    def warning_for(self, unit: Noun) -> str | None:
        """The cause and the fix, if no unit is left or most were dropped as incomplete."""
        units = unit.many
        lost, left = self.dropped("incomplete")[1], self.units - self.models_only_units
        if (lost := lost + self.models_only_units) > left:
            analysis = "estimands that read no model" if self.models_only_units else "analysis"
            fix = (
                f"If {units} need not have those rows, correct key, expect or rows_per_unit."
                if self.absent_rows
                else "If such cells may be empty, list their column under optional."
            )
            return (
                f"{lost:,} of {lost + left:,} {units} are left out of the {analysis} as "
                f"incomplete ({self.examples[0]}). {fix} To analyse what they have, register "
                "missing: keep."
            )
        if not self.rows and (steps := [step for step in self.steps if step.rows]):
            worst = max(steps, key=lambda step: (step.units, step.rows))
            return (
                f"No row is left to analyse. {worst.label_for(unit)}: {worst.rows:,} of "
                f"{self.rows_read:,} rows. Compare that part of the contract with the file."
            )
        return None


@dataclass(frozen=True)
class Screened:
    """A table's observations before its exclusions, so that losses can be counted by arm."""

    rows: DataFrame
    left: tuple[Mask, ...]
    """The rows that were kept after each of the last so many steps of its flow."""


@dataclass(frozen=True)
class Table:
    """The rows that count.

    `rows` has a fresh range index and the registered columns: numbers and integers as float64,
    booleans as pandas' nullable boolean, and text and levels as categoricals (levels in their
    registered order). An empty cell is NA.
    """

    rows: DataFrame
    flow: Flow
    models_only: Mask | None = None
    """Under `missing: auto`, the incomplete rows, which count in models and in no other term."""
    screened: Screened | None = None

    def only(self, kept: Mask) -> Table:
        """Some of its rows. The flow stays that of the whole."""
        models_only = None if self.models_only is None else self.models_only[kept]
        return Table(self.rows[kept].reset_index(drop=True), self.flow, models_only)
