"""The rows that a registered design gives its units, before anything is measured."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from beforehand.calls import Blank, argument
from beforehand.contract import Column, TableSpec
from beforehand.contract.models.tested import columns_of
from beforehand.contract.plan import Model, TablePlan, Term
from beforehand.contract.row_expressions import (
    Cell,
    RowOperation,
    columns_in,
    parts_of,
    summaries_in,
)
from beforehand.errors import Refusal
from beforehand.planning.power.conditions import (
    coded_conditions,
    compared_numbers,
    counted_through,
    refuse_unsimulated_branches,
)
from beforehand.planning.power.outcome_columns import drawn_columns
from beforehand.planning.power.population import (
    MAX_ROWS,
    ROWS,
)
from beforehand.tables.completeness import ruled_out
from beforehand.tables.expressions import Evaluator
from beforehand.tables.groups import Codes


@dataclass(frozen=True)
class ModelDesign:
    drawn: frozenset[str] = frozenset()
    """The outcomes, which the design leaves empty."""
    predictors: frozenset[str] = frozenset()
    factors: frozenset[str] = frozenset()
    """The groupings and factors, which need levels."""
    weights: frozenset[str] = frozenset()
    fixed: frozenset[str] = frozenset()
    """Standard errors, which the user must give."""
    own_groups: frozenset[str] = frozenset()
    """A meta-analysis's studies, of which each row is one."""
    crossed: str | None = None
    with_items: Mapping[str, bool] = field(default_factory=dict)
    """The conditions that differ from item to item, and whether each is counterbalanced."""
    differing: frozenset[str] = frozenset()
    """The groupings, such as sites, whose means differ in the outcomes that no model gives."""

    def table(self, table: TablePlan) -> TablePlan:
        """The table whose rows are laid out, in which an outcome is no condition."""
        spec = table.spec
        columns = spec.columns | dict.fromkeys(self.drawn, Column(kind="number"))
        changes = {"columns": columns, "crossed": self.crossed or spec.crossed}
        return replace(table, spec=spec.model_copy(update=changes))


def model_design(
    spec: TableSpec, read: Sequence[Model], generating: Sequence[Model]
) -> ModelDesign:
    formulas = [formula for model in read for formula in model.formulas]
    drawn = frozenset().union(*map(drawn_columns, generating))
    variables = [v for f in formulas for v in (*f.predictors, *f.groupings, *f.strata)]
    rows = [*(v.row for v in variables), *(f.offset for f in formulas), *(m.se for m in read)]
    rows += (formula.trials for formula in formulas)
    rows += (model.weights for model in read)
    randoms = [random for model in read for random in model.formula.random]
    groups = [columns_of(random.groups) for random in randoms]
    items = (c for own in groups if spec.unit not in own for c in sorted(own) if c in spec.key)
    unlisted = (column for column in items if spec.unit and not spec.columns[column].level_count)
    crossed = spec.crossed or next(unlisted, None)

    def has_slope(column: str, group: str | None) -> bool:
        return any(
            own == {group} and column in columns_of(v for t in random.terms for v in t.variables)
            for own, random in zip(groups, randoms, strict=True)
        )

    conditions = columns_of(v for formula in formulas for v in formula.predictors)
    nested = {column for own in groups if crossed in own for column in own}
    return ModelDesign(
        drawn=drawn,
        predictors=frozenset().union(*map(columns_in, rows)) - drawn,
        factors=frozenset(
            variable.name for variable in variables if variable.is_factor and not variable.levels
        ),
        weights=frozenset().union(*(columns_in(model.weights) for model in read)),
        fixed=frozenset().union(*(columns_in(model.se) for model in read)),
        own_groups=columns_of(
            v for m in read if m.se is not None and not spec.unit for v in m.formula.groupings
        ),
        crossed=crossed,
        with_items={
            column: column not in nested
            and (has_slope(column, crossed) or not has_slope(column, spec.unit))
            for column in sorted(conditions if crossed else ())
            if has_slope(column, spec.unit) or not has_slope(column, crossed)
        },
    )


@dataclass(frozen=True)
class DesignRows:
    rows: pd.DataFrame
    units: Codes
    crossed: Codes
    cells: Codes


class TableDesign:
    """One table's conditions, and how often each unit is measured in each."""

    def __init__(
        self,
        table: TablePlan,
        terms: Sequence[Term],
        rows_per_unit: int | None,
        models: ModelDesign,
    ) -> None:
        table = self._table = models.table(table)
        spec, self.models = table.spec, models
        self.with_items: dict[str, bool] = {}
        """The conditions that differ from item to item, and whether each is counterbalanced."""
        fixed = (spec.unit, spec.crossed, *spec.strata_columns)
        listed = [*spec.listed_columns, *(stack.by for stack in spec.stack), *_contrasted(terms)]
        self._listed = [name for name in dict.fromkeys(listed) if spec.unit and name not in fixed]
        free = [name for name, column in spec.columns.items() if not column.follows]
        others = [name for name in free if name not in (*fixed, *self._listed)]
        self._counters = [name for name in others if name in spec.key]
        refuse_unsimulated_branches(table, terms)
        self._coded, self._compared = coded_conditions(table, terms), compared_numbers(terms)
        self.between = [n for n in others if spec.columns[n].levels or n in self._coded]
        self.within: list[str] = []
        """Listed columns outside the key vary within a unit if it has the rows for it."""
        self._levels = {n: np.arange(c.level_count or 1) for n, c in spec.columns.items()}
        self._levels |= {name: np.arange(len(values)) for name, values in self._coded.items()}
        for name in (*self.between, *spec.strata_columns):
            every = self._levels[name]
            alone = pd.DataFrame({name: _cells(spec.columns[name], every, len(every))})
            if spec.columns[name].level_count and not (dropped := ruled_out(alone, table)).all():
                self._levels[name] = every[~dropped]
        self.between = [name for name in self.between if len(self._levels[name]) > 1]
        self._single = [n for n in others if spec.columns[n].levels and n not in self.between]
        self.cells = prod(len(self._levels[name]) for name in self._listed)
        self.strata = prod(len(self._levels[name]) for name in spec.strata_columns)
        self.period = self.strata * prod(len(self._levels[name]) for name in self.between)
        """Units that are this far apart have the same rows."""
        self.crossed = len(spec.columns[spec.crossed].levels) if spec.crossed else 1
        self.repeats = self.crossed_count = self.crossed_period = self._lists = 1
        if spec.unit is None:
            return
        keyed = spec.key or (spec.stack and not spec.rows_per_unit)
        key_says = keyed and self.crossed and not self._counters
        planned = 1 if key_says else spec.rows_per_unit or rows_per_unit
        if planned is None:
            raise Refusal(
                f'the registration does not say how many rows each "{spec.unit}" has; register '
                f"rows_per_unit, or state a typical number with {argument('rows', Blank.NUMBER)}"
            )
        one_each = len(self.grid(self.strata, {}, {}).rows) / self.strata
        each = max(1, round(planned / max(one_each, 1)))
        self.crossed = self.crossed or each
        self.repeats = max(1, round(each / self.crossed))
        if 1 < (levels := self.period // self.strata) <= self.repeats:
            self.within, self.between = self.between, []
            self._listed += self.within
            self.cells, self.repeats = self.cells * levels, round(self.repeats / levels)
            self.period = self.strata
        if spec.crossed:
            self.crossed_count = 2 * int(np.clip(ROWS / (400 * self.cells * self.repeats), 20, 100))
            self._give_to_items(models.with_items)

    def _give_to_items(self, conditions: Mapping[str, bool]) -> None:
        """Counterbalanced conditions follow a Latin square, of which each unit gets one list."""
        own = sorted((c for c in self.between if c in conditions), key=conditions.__getitem__)
        self.with_items = {name: conditions[name] for name in own[::-1]}
        self.between = [name for name in self.between if name not in own]
        self.crossed_period = prod(len(self._levels[name]) for name in own)
        self._lists = prod(len(self._levels[name]) for name in own if conditions[name])
        self.period = self.period // self.crossed_period * self._lists
        self.crossed_count += -self.crossed_count % (2 * self.crossed_period)

    @property
    def width(self) -> int:
        """The most rows that a unit has in the population."""
        return self.crossed_count * self.cells * self.repeats

    def grid(
        self, count: int, constants: Mapping[str, float], groups: Mapping[str, int]
    ) -> DesignRows:
        spec = self._table.spec
        if count * self.width > MAX_ROWS:
            raise Refusal(
                f'the design of the table "{self._table.name}" has too many rows or conditions to '
                f"simulate within {MAX_ROWS:,} rows; use {argument('pilot', True)}, or fewer levels"
            )
        shape = (count, self.crossed_count, self.cells, self.repeats)
        units, crossed, cells, repeat = np.indices(shape).reshape(4, -1)
        codes = {name: self._levels[name][0 * units] for name in self._single}
        codes |= dict.fromkeys(self.models.own_groups, 0 * units)
        codes |= {name: units // self.period % size for name, size in groups.items()}
        rotation = (crossed + units // (self.period // self._lists)) % self._lists
        for names, place in (
            (self._listed, cells),
            ((*spec.strata_columns, *self.between), units),
            (self.with_items, crossed - crossed % self._lists + rotation),
        ):
            for name in names:
                place, level = np.divmod(place, len(self._levels[name]))
                codes[name] = self._levels[name][level]
        codes = dict.fromkeys(self._counters, repeat) | codes
        for name, column in spec.columns.items():
            if column.follows and column.follows[0] in codes:
                key, values = column.follows
                own = pd.Index(column.levels or ("false", "true"))
                implied = pd.Index([values.get(level, "") for level in spec.columns[key].levels])
                codes[name] = own.get_indexer(implied)[codes[key]]
        rows = pd.DataFrame(
            {
                name: _cells(column, codes.get(name), len(units))
                for name, column in spec.columns.items()
            }
        )
        for name in self._compared.keys() & self._counters:
            rows[name] = np.take(counted_through(self.repeats, self._compared[name]), repeat)
        for name, numbers in self._coded.items():
            rows[name] = np.take(numbers, codes[name])
        for name in constants.keys() & spec.columns.keys():
            value = pd.Series(constants[name], index=rows.index, dtype=float)
            rows[name] = value if rows[name].dtype == float else (value != 0).astype("boolean")
        known = rows.dropna(axis="columns")
        kept = ~ruled_out(known, self._table)
        if self._table.expect is not None:
            kept &= ~Evaluator(known, spec, partial=True).known_to_be(False, self._table.expect)
        if not kept.any():
            raise Refusal(f'the contract leaves no row of "{self._table.name}"; run `check`')
        return DesignRows(
            rows[kept].reset_index(drop=True), units[kept], crossed[kept], cells[kept]
        )


def _contrasted(terms: Sequence[Term]) -> list[str]:
    """The booleans whose two levels `per` summaries compare, as conditions within a unit."""
    wheres = (summary.where for term in terms for summary in summaries_in(*term.arguments))
    parts = Counter(part for where in wheres for part in parts_of(where))
    return [
        part.column
        for part, uses in parts.items()
        if isinstance(part, Cell) and 0 < parts[RowOperation("not", (part,))] < uses
    ]


def _cells(column: Column, codes: Codes | None, length: int) -> Any:
    """A column at the given levels or counts, or an empty one if there are none."""
    codes = np.full(length, -1) if codes is None else codes
    if column.kind == "boolean":
        return pd.arrays.BooleanArray(codes % 2 == 1, codes < 0)
    if column.kind in ("number", "integer"):
        return np.where(codes < 0, np.nan, codes + 1.0)
    names = column.levels or [str(index + 1) for index in range(codes.max(initial=0) + 1)]
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype="str"))
