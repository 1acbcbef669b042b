"""Applies the registered exclusions, to give the rows that count."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from beforehand.contract import Column, TableSpec
from beforehand.contract.plan import TablePlan
from beforehand.contract.row_expressions import columns_in
from beforehand.tables.completeness import EXAMPLES, absences, absent_conditions
from beforehand.tables.expressions import Evaluator, known_to_be
from beforehand.tables.groups import (
    Codes,
    Mask,
    cell_text,
    describe,
    first_rows,
    group_codes,
    has_label,
    labelled,
    unit_codes,
)
from beforehand.tables.phrases import Phrase
from beforehand.tables.table import ArmDropout, Flow, Screened, Step, StepKind, Table


def prepare(frame: pd.DataFrame, plan: TablePlan) -> Table:
    """Apply the registration to one frame from `read`, `load` or `combine`."""
    return prepare_together({plan.name: frame}, {plan.name: plan})[plan.name]


def prepare_together(
    frames: Mapping[str, pd.DataFrame],
    plans: Mapping[str, TablePlan],
    excluded: Mapping[str, Set[str]] | None = None,
) -> dict[str, Table]:
    """Apply the registration to several tables, which exclude each other's units.

    `excluded` gives, by table, further units that it excludes, though they are not in its frame.
    """
    return {name: each.table() for name, each in screen(frames, plans, excluded).items()}


def screen(
    frames: Mapping[str, pd.DataFrame],
    plans: Mapping[str, TablePlan],
    excluded: Mapping[str, Set[str]] | None = None,
) -> dict[str, Screening]:
    """Drop rows from each table, in the order of `plans`.

    A table's exclusions see only the units that the tables before it left. The units that later
    tables exclude are dropped from it afterwards.
    """
    tables = {name: Screening(frames[name], plan) for name, plan in plans.items() if name in frames}
    earlier: dict[str, Set[str]] = {}
    for name, table in tables.items():
        siblings = [n for n in tables if n != name and shares_units(plans[n], table.plan)]
        for sibling in siblings:
            table.drop_units(sibling, earlier.get(sibling, set()))
        table.exclude()
        if siblings:
            earlier[name] = table.excluded_units() | (excluded or {}).get(name, set())
            for sibling in filter(earlier.__contains__, siblings):
                tables[sibling].drop_units(name, earlier[name])
    for table in tables.values():
        table.drop_unplanned_and_incomplete()
    for table in tables.values():
        table.join(tables)
    return tables


def shares_units(first: TablePlan, second: TablePlan) -> bool:
    """Whether two tables are one, or name the same unit."""
    return (first.spec.unit or [first.name]) == (second.spec.unit or [second.name])


def observations(frame: pd.DataFrame, plan: TablePlan) -> Mask:
    """The rows that `select` takes and whose levels are registered. Only they make a unit count."""
    kept = _selected(frame, plan)
    for strays in _unregistered(frame, plan.own).values():
        kept &= ~strays
    return kept


def unsettled_rows(rows: pd.DataFrame, spec: TableSpec, columns: Set[str]) -> Mask:
    """The rows in which any of some columns holds only a provisional value."""
    if not spec.unsettled:
        return np.zeros(len(rows), dtype=bool)
    notes = rows[spec.unsettled.column]
    naming = [note for note in notes.dropna().unique() if not columns.isdisjoint(note.split())]
    return notes.isin(naming).to_numpy()


class Tally:
    """The rows that are left of a table, and the steps that dropped the others."""

    def __init__(self, units: Codes) -> None:
        self.units, self.kept = units, np.ones(len(units), dtype=bool)
        self.sizes = np.bincount(units)
        """The rows that each unit has left."""
        self.steps: list[Step] = []
        self.left: tuple[Mask, ...] = ()
        """The rows that were kept after each step that this tally took."""

    @property
    def units_left(self) -> int:
        return int(np.count_nonzero(self.sizes))

    def copy(self) -> Tally:
        other = copy(self)
        other.steps = list(self.steps)
        return other

    def drop(self, kind: StepKind, rows: Mask, name: str = "") -> int:
        """Drop those of the rows that are left, and return how many they were."""
        rows = rows & self.kept
        count, before = int(np.count_nonzero(rows)), self.units_left
        if count:
            self.kept = self.kept & ~rows
            self.sizes = self.sizes - np.bincount(self.units[rows], minlength=len(self.sizes))
        if count or kind == "exclude":
            self.left += (self.kept,)
            self.steps.append(
                Step(kind=kind, name=name, rows=count, units=before - self.units_left)
            )
        return count


class Screening:
    """One table on its way from the rows that are held to the rows that count."""

    def __init__(self, frame: pd.DataFrame, plan: TablePlan) -> None:
        self._joining, spec = plan, plan.own
        compared = tuple(name for name in plan.compared if name not in plan.joined)
        self.plan = replace(plan, spec=spec, compared=compared, joined={})
        frame = frame[list(spec.columns)].reset_index(drop=True)
        tally = Tally(unit_codes(frame, spec.unit))
        self._rows_read, self._units_read = len(frame), tally.units_left
        tally.drop("select", ~_selected(frame, plan))
        self._unregistered = {}
        for name, strays in _unregistered(frame, spec).items():
            counts = frame[name][strays & tally.kept].value_counts()
            if tally.drop("unregistered", strays, name):
                self._unregistered[name] = {str(level): int(n) for level, n in counts.items() if n}
            levels = pd.Index(spec.columns[name].levels, dtype="str")
            frame[name] = frame[name].cat.set_categories(levels)
        self.rows = _only(frame, tally.kept, spec)
        """The observations, indexed by their positions in the frame."""
        self.tally = Tally(unit_codes(self.rows, spec.unit)) if tally.steps else tally
        self.tally.steps = tally.steps
        self._units_held = self.tally.units_left
        self._withdrawn = np.zeros(self._units_held, dtype=bool)
        self._gaps = np.zeros(self._units_held, dtype=bool)
        self._enrolled = np.ones(self._units_held, dtype=bool)
        self._complete: Tally | None = None
        """What other terms count, if the models keep more."""
        self._examples: list[str] = []
        self._absent_rows = self._empty_cells = 0

    def drop_units(self, table: str, labels: Set[str]) -> None:
        """Drop the units that another table excluded."""
        if labels and self.plan.spec.unit:
            self.tally.drop("other_table", has_label(self.rows[self.plan.spec.unit], labels), table)

    def exclude(self) -> None:
        """Apply the exclusions in order. An empty or an unsettled cell leaves one unknown."""
        tally, placing = self.tally, _placing_columns(self.plan.spec)
        # A row with no level never counts, but a rule such as `zone != "response"` foresees it.
        evaluator = Evaluator(self.rows, self.plan.spec, as_text=placing)
        placed, before = np.ones(len(self.rows), dtype=bool), tally.sizes
        for name in placing:
            placed &= self.rows[name].notna().to_numpy()
        for name, condition in self.plan.exclude.items():
            evaluator.summarise_only(tally.kept & placed)
            doubtful = unsettled_rows(self.rows, self.plan.spec, columns_in(condition))
            tally.drop("exclude", evaluator.known_to_be(True, condition) & ~doubtful, name)
        unplaced = np.bincount(tally.units[tally.kept & ~placed], minlength=len(before))
        self._withdrawn = (tally.sizes < before) & (tally.sizes == unplaced)

    def excluded_units(self) -> set[str]:
        """The labels of the units that this table's own exclusions dropped wholly."""
        if not self._withdrawn.any() or not self.plan.spec.unit:
            return set()
        _, labels = labelled(self.rows[self.plan.spec.unit])
        return {labels[unit] for unit in np.flatnonzero(self._withdrawn)}

    def drop_unplanned_and_incomplete(self) -> None:
        """Drop rows with no level, then surplus rows, and then incomplete units."""
        spec, tally, rows = self.plan.spec, self.tally, self.rows
        self._enrolled, for_models = tally.sizes > 0, tally.copy()
        placed = np.ones(len(rows), dtype=bool)
        # Under `drop_unit` a row with no level goes with its whole unit, like any other empty cell.
        placing = [] if spec.missing == "drop_unit" else _placing_columns(spec)
        for name in placing:
            empty = self._count_empty(name)
            placed &= ~empty
            tally.drop("empty_level", empty, name)
        excused = tally.sizes == 0

        surplus = np.zeros(len(rows), dtype=bool)
        if self.plan.expect is not None:
            surplus |= known_to_be(False, self.plan.expect, rows, spec)
        planned = placed & ~surplus
        if spec.rows_per_unit and tally.sizes.max(initial=0) > spec.rows_per_unit:
            order = pd.Series(tally.kept & planned).groupby(tally.units).cumsum().to_numpy()
            surplus |= order > spec.rows_per_unit
        tally.drop("surplus", surplus)

        if (incomplete := self._to_drop(planned, excused, placing)).any():
            tally.drop("incomplete", incomplete[tally.units])
        if self.plan.models_keep_all:
            for name in _placing_columns(spec):
                if name in (spec.unit, spec.crossed, *spec.strata_columns):
                    for_models.drop("empty_level", rows[name].isna().to_numpy(), name)
            for_models.drop("surplus", surplus)
            self._complete, self.tally = tally, for_models

    def join(self, tables: Mapping[str, Screening]) -> None:
        """Take the joined columns from their tables. A unit that such a table lacks has a gap."""
        plan = self.plan = self._joining
        for name in dict.fromkeys(plan.joined.values()):
            columns = [column for column, table in plan.joined.items() if table == name]
            if name not in tables:
                for column in columns:
                    self.rows[column] = _empty(plan.spec.columns[column], self.rows.index)
                continue
            source, unit = tables[name].rows, str(plan.spec.unit)
            (codes, labels), (own, held) = labelled(self.rows[unit]), labelled(source[unit])
            positions = pd.Index(np.array(held, dtype=object)[own]).get_indexer(pd.Index(labels))[
                codes
            ]
            for column in columns:
                self.rows[column] = source[column].array.take(positions, allow_fill=True)
            lacking = np.unique(self.tally.units[self.tally.kept & (positions < 0)])
            self._gaps[lacking] = True
            self._absent_rows += len(lacking)
            firsts = first_rows(self.tally.units)[lacking[:EXAMPLES]]
            self._examples += (
                Phrase(f'"{name}" has no row for ', describe(self.rows, r, [unit])) for r in firsts
            )
            for column in (each for each in plan.spec.strata_columns if each in columns):
                for tally in filter(None, (self.tally, self._complete)):
                    tally.drop("empty_level", self.rows[column].isna().to_numpy(), column)

    def _to_drop(self, planned: Mask, excused: Mask, placing: Sequence[str]) -> Mask:
        """Record every gap, and return the units that `missing` drops for theirs."""
        spec, tally, rows = self.plan.spec, self.tally, self.rows
        absent = absences(rows, tally.units, planned, excused, self.plan)
        incomplete = absent.by_unit > 0
        unlisted = absent_conditions(rows, tally.units, tally.kept, excused | incomplete, self.plan)
        self._absent_rows = int(absent.by_unit.sum() + unlisted.by_unit.sum())
        self._examples[:0] = [*absent.examples, *unlisted.examples]
        self._gaps |= incomplete
        needed = [absent.conditions]
        if spec.missing == "completers":
            incomplete |= unlisted.by_unit > 0
            needed.append(unlisted.conditions)
        for name in _needed_columns(spec):
            if name not in placing and (empty := self._count_empty(name)).any():
                for conditions in needed:
                    incomplete[tally.units[self._without_value(empty, conditions)]] = True
        dropped = self._gaps.copy() if spec.missing == "drop_unit" else incomplete
        self._gaps |= unlisted.by_unit > 0
        return dropped & (spec.missing != "keep")

    def _dropout(self) -> Iterator[ArmDropout]:
        """The arms are the strata or, with none, the compared levels that whole units have."""
        spec, units = self.plan.spec, self.tally.units
        arms = spec.strata_columns or [
            name
            for name in self.plan.compared
            if spec.columns[name].level_count
            and (self.rows[name].groupby(units).nunique() <= 1).all()
        ]
        each = self.rows[[*arms]].groupby(units).first()[self._enrolled]
        each = each.sort_values([*arms], kind="stable")
        codes, gaps = group_codes(each, arms), self._gaps[each.index]
        for arm, row in enumerate(first_rows(codes)):
            levels = {name: cell_text(each[name].iloc[row]) for name in arms}
            own = gaps[codes == arm]
            yield ArmDropout(levels=levels, units=len(own), incomplete=int(own.sum()))

    def table(self) -> Table:
        tally, complete = self.tally, self._complete or self.tally
        flow = Flow(
            rows_read=self._rows_read,
            units_read=self._units_read,
            steps=tuple(tally.steps),
            rows_held=self._rows_read,
            units_held=self._units_held,
            unregistered=self._unregistered,
            excluded={step.name: step.rows for step in tally.steps if step.kind == "exclude"},
            absent_rows=self._absent_rows,
            empty_cells=self._empty_cells,
            surplus_rows=sum(step.rows for step in tally.steps if step.kind == "surplus"),
            incomplete_units=int(self._gaps.sum()),
            models_only_units=(tally.units_left - complete.units_left) * self.plan.summarised,
            dropout=tuple(self._dropout()) if self.plan.spec.dropout else (),
            examples=tuple(self._examples[:EXAMPLES]),
            rows=int(tally.sizes.sum()),
            units=tally.units_left,
        )
        rows = _only(self.rows, tally.kept, self.plan.spec).reset_index(drop=True)
        models_only = ~complete.kept[tally.kept]
        screened = Screened(self.rows, tally.left)
        return Table(rows, flow, models_only if models_only.any() else None, screened)

    def _count_empty(self, name: str) -> Mask:
        """Record a column's empty cells in the rows that are left, and return those rows."""
        empty: Mask = self.tally.kept & self.rows[name].isna().to_numpy()
        rows = np.flatnonzero(empty)
        self._empty_cells += len(rows)
        self._gaps[self.tally.units[rows]] = True
        self._examples += (
            Phrase(f"{name} is empty for ", self._name(row)) for row in rows[:EXAMPLES]
        )
        return empty

    def _without_value(self, empty: Mask, conditions: Sequence[str]) -> Mask:
        """The empty cells whose unit has no value of that column in the same condition."""
        spec, cells = self.plan.spec, self.tally.units
        listed = [name for name in conditions if name != spec.crossed]
        if spec.unit and (conditions := [*listed, *(stack.by for stack in spec.stack[:1])]):
            cells = group_codes(self.rows, [spec.unit, *conditions])
        filled = np.bincount(cells[self.tally.kept & ~empty], minlength=cells.max() + 1)
        return np.asarray(empty & (filled[cells] == 0))

    def _name(self, row: int) -> str:
        if naming := dict.fromkeys(filter(None, (self.plan.spec.unit, *self.plan.spec.key))):
            return describe(self.rows, row, naming)
        return f"observation {self.rows.index[row] + 1}"


def _empty(column: Column, index: pd.Index) -> pd.Series:
    """A column of its type with no values, for a table that has no rows yet to give it any."""
    types = {"boolean": "boolean", "number": "float64", "integer": "float64"}
    dtype = types.get(column.kind) or pd.CategoricalDtype(pd.Index(column.levels, dtype="str"))
    return pd.Series(index=index, dtype=dtype)


def _placing_columns(spec: TableSpec) -> list[str]:
    """The columns without which a row has no place in the design, and so never counts."""
    return [
        name
        for name, column in spec.columns.items()
        if name in (spec.unit, spec.crossed, *spec.strata_columns)
        or (column.levels and name not in spec.optional)
    ]


def _needed_columns(spec: TableSpec) -> list[str]:
    """The columns whose empty cells are missing. An empty text is so only in the key, or where
    any empty cell or none drops a unit.
    """
    return [
        name
        for name, column in spec.columns.items()
        if name not in spec.optional
        and (column.kind != "text" or name in spec.key or spec.missing in ("drop_unit", "keep"))
    ]


def _selected(frame: pd.DataFrame, plan: TablePlan) -> Mask:
    if plan.select is None:
        return np.ones(len(frame), dtype=bool)
    return known_to_be(True, plan.select, frame, plan.spec)


def _unregistered(frame: pd.DataFrame, spec: TableSpec) -> dict[str, Mask]:
    """For each column that may hold other levels than the registered ones, the rows that do."""
    return {
        name: (~frame[name].isin(column.levels) & frame[name].notna()).to_numpy()
        for name, column in spec.columns.items()
        if column.levels and tuple(frame[name].cat.categories) != column.levels
    }


def _only(rows: pd.DataFrame, kept: Mask, spec: TableSpec) -> pd.DataFrame:
    """The kept rows. A text column's categories become the values that it holds, sorted."""
    rows = rows.copy(deep=False) if kept.all() else rows[kept]
    for name, column in spec.columns.items():
        if column.kind == "text":
            values = rows[name].cat
            used = np.zeros(len(values.categories) + 1, dtype=bool)
            used[values.codes.to_numpy()] = True
            if not (used[:-1].all() and values.categories.is_monotonic_increasing):
                rows[name] = values.set_categories(values.categories[used[:-1]].sort_values())
    return rows
