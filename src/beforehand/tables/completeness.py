"""Which rows the registration calls for, and which of them are absent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import prod

import numpy as np
import pandas as pd

from beforehand.contract import TableSpec
from beforehand.contract.plan import TablePlan
from beforehand.contract.row_expressions import columns_in
from beforehand.errors import Refusal
from beforehand.tables.expressions import Evaluator, known_to_be
from beforehand.tables.groups import Codes, Mask, describe, first_rows, group_codes
from beforehand.tables.phrases import Phrase

MAX_CELLS = 50_000_000
EXAMPLES = 20


@dataclass(frozen=True)
class Absences:
    by_unit: Codes
    examples: Sequence[str] = ()
    conditions: Sequence[str] = ()
    """The columns inside a unit in whose every combination it needs a row."""


def absences(
    rows: pd.DataFrame, units: Codes, planned: Mask, excused: Mask, plan: TablePlan
) -> Absences:
    """The planned rows that each unit lacks, unless it is `excused`. Excluded rows are present."""
    spec = plan.spec
    absent = np.zeros(len(excused), dtype=np.intp)
    examples: list[str] = []
    if spec.unit is None or rows.empty:
        return Absences(absent)
    items: list[str] = []
    if listed := spec.listed_columns:
        absent, words, items = _absent_cells(rows, units, excused, plan, listed)
        examples += islice(words, EXAMPLES)
    if spec.rows_per_unit:
        held = np.bincount(units[planned], minlength=len(excused))
        short = np.where(excused, 0, spec.rows_per_unit - held)
        first = first_rows(units)
        examples += (
            Phrase(
                describe(rows, first[unit], [spec.unit]),
                f" has {held[unit]} of {spec.rows_per_unit} rows",
            )
            for unit in np.flatnonzero(short > absent)[:EXAMPLES]
        )
        absent = np.maximum(absent, short)
    return Absences(absent, examples, [*items, *listed])


def absent_conditions(
    rows: pd.DataFrame, units: Codes, kept: Mask, excused: Mask, plan: TablePlan
) -> Absences:
    """The conditions that each unit lacks, where no key lists them and yet the usual unit has all.

    Only a condition in which some row is `kept` is asked for, and an excluded row is present.
    """
    spec, conditions = plan.spec, list[str]()
    found = Absences(np.zeros(len(excused), dtype=np.intp))
    for name in _possible_conditions(rows, len(excused), plan):
        named = rows[[*conditions, name]].notna().all(axis=1).to_numpy()
        cells = group_codes(rows, [*conditions, name])
        asked = np.bincount(cells[kept & named], minlength=cells.max() + 1) > 0
        present = pd.unique((units * len(asked) + cells)[asked[cells]]) // len(asked)
        held, every = np.bincount(present, minlength=len(excused)), int(asked.sum())
        counts = np.bincount(held[pd.unique(units[kept])], minlength=every + 1)
        # Dropout may leave fewer units with every visit than with one.
        if every < 2 or counts[every] < (1 if spec.dropout else max(counts.max(), 1)):
            continue
        conditions.append(name)
        lacking = np.where(excused, 0, every - held)
        who, where = first_rows(units), first_rows(cells)
        examples = (
            _no_row(
                describe(rows, who[unit], [str(spec.unit)]), describe(rows, where[cell], conditions)
            )
            for unit in np.flatnonzero(lacking)
            for cell in np.setdiff1d(np.flatnonzero(asked), cells[units == unit])
        )
        found = Absences(lacking, list(islice(examples, EXAMPLES)), tuple(conditions))
    return found


def _no_row(who: Phrase, where: Phrase) -> Phrase:
    return Phrase("no row for ", who, ", ", where)


def _possible_conditions(rows: pd.DataFrame, units: int, plan: TablePlan) -> Iterator[str]:
    """The columns that are compared and, with no key, those whose levels could have been one."""
    spec = plan.spec
    if not spec.unit or spec.expect or rows.empty:
        return
    settled = {spec.unit, *spec.strata_columns, *spec.optional, *spec.listed_columns}
    for name, column in spec.columns.items():
        if name in settled or column.follows:
            continue
        could_be_key = not spec.key and len(rows) <= units * column.level_count
        if name in plan.compared or (could_be_key and not rows.duplicated([spec.unit, name]).any()):
            yield name


def _absent_cells(
    rows: pd.DataFrame, units: Codes, excused: Mask, plan: TablePlan, listed: Sequence[str]
) -> tuple[Codes, Iterator[str], list[str]]:
    spec = plan.spec
    axes = {name: _axis(rows[name]) for name in listed}
    size = prod(map(len, axes.values()))
    _refuse_vast(size, plan)
    cells, placed = np.zeros(len(rows), dtype=np.intp), np.ones(len(rows), dtype=bool)
    for name, axis in axes.items():
        position = axis.get_indexer(pd.Index(rows[name]))
        cells, placed = cells * len(axis) + position, placed & (position >= 0)
    grid = pd.MultiIndex.from_product(list(axes.values()), names=list(listed)).to_frame(index=False)

    naming, owners = _owners(rows, units, cells, spec, listed)
    first = first_rows(owners)
    profiles, expected = _expected(rows.iloc[first], grid, plan)
    counted = placed & expected[profiles[owners], np.where(placed, cells, 0)]
    present = pd.unique((owners * size + cells)[counted]) // size
    lacking = expected.sum(axis=1)[profiles] - np.bincount(present, minlength=len(first))
    lacking[excused[units[first]]] = 0

    def words() -> Iterator[str]:
        for owner in np.flatnonzero(lacking):
            owed = expected[profiles[owner]].copy()
            owed[cells[counted & (owners == owner)]] = False
            who = describe(rows, first[owner], naming)
            for cell in np.flatnonzero(owed):
                yield _no_row(who, describe(grid, int(cell), listed))

    return np.bincount(units[first], lacking, len(excused)).astype(np.intp), words(), naming[1:]


def _axis(series: pd.Series) -> pd.Index:
    """A column's registered levels; for a crossed unit that lists none, those that occur."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return pd.CategoricalIndex(series.cat.categories, dtype=series.dtype)
    values = [False, True] if series.dtype == "boolean" else series.dropna().unique()
    return pd.Index(values, dtype=series.dtype)


def _owners(
    rows: pd.DataFrame, units: Codes, cells: Codes, spec: TableSpec, listed: Sequence[str]
) -> tuple[list[str], Codes]:
    """The columns and codes of what needs a row in every cell: the unit, or an item inside it.

    With `key: [passage, question, model]`, each question needs every model. Integers, and ids
    that never recur in a second cell, only number the rows, so they are no items.
    """
    unit = [spec.unit] if spec.unit else []
    items = [name for name in spec.key if name not in (*listed, *unit, *spec.strata_columns)]
    if items and all(spec.columns[name].kind == "text" for name in items):
        owners = group_codes(rows, unit + items)
        if (cells != cells[first_rows(owners)][owners]).any():
            return unit + items, owners
    return unit, units


def _expected(owners: pd.DataFrame, grid: pd.DataFrame, plan: TablePlan) -> tuple[Codes, Mask]:
    """Group the owners that need the same cells, and give each group's mask of those cells."""
    spec = plan.spec
    excluding = set().union(*map(columns_in, [plan.select, *plan.exclude.values()]))
    constant = excluding & {spec.unit, *spec.strata_columns}
    traits = sorted((columns_in(plan.expect) | constant) - set(grid.columns))
    profiles = group_codes(owners, traits)
    kinds = first_rows(profiles)
    _refuse_vast(len(kinds) * len(grid), plan)
    which, cell = np.divmod(np.arange(len(kinds) * len(grid)), len(grid))
    table = grid.iloc[cell].reset_index(drop=True)
    table = table.assign(**{name: owners[name].array.take(kinds[which]) for name in traits})
    expected = np.ones(len(table), dtype=bool)
    if plan.expect is not None:
        expected &= known_to_be(True, plan.expect, table, spec)
    # An absent row is not missed if it would have been excluded whatever its other cells held.
    expected &= ~ruled_out(table[[*grid.columns, *sorted(constant - set(grid.columns))]], plan)
    return profiles, expected.reshape(len(kinds), len(grid))


def ruled_out(known: pd.DataFrame, plan: TablePlan) -> Mask:
    """The rows that `select` or an exclusion drops, whatever the columns not in `known` hold."""
    evaluator = Evaluator(known, plan.spec, partial=True)
    dropped = np.zeros(len(known), dtype=bool)
    if plan.select is not None:
        dropped |= evaluator.known_to_be(False, plan.select)
    for condition in plan.exclude.values():
        dropped |= evaluator.known_to_be(True, condition)
    return dropped


def _refuse_vast(cells: int, plan: TablePlan) -> None:
    if cells > MAX_CELLS:
        raise Refusal(
            f'the key of table "{plan.name}" calls for more than {MAX_CELLS:,} combinations of '
            'levels; register as "text" the key columns that are not fully crossed'
        )
