"""Chooses the models that simulated outcomes are drawn from, and gives each outcome a column.

An outcome such as `log(rt)` or `post - pre` is drawn as it stands. It gets a column of its own,
which the plan is rewritten to read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar, cast

import pandas as pd

from beforehand.calls import Blank, argument
from beforehand.contract import Column, Plan, TableSpec
from beforehand.contract.plan import Model, ModelTerm, Quantity, Term, terms_in
from beforehand.contract.row_expressions import (
    Cell,
    GroupSummary,
    RowExpression,
    RowOperation,
    columns_in,
    parts_of,
)
from beforehand.errors import Refusal
from beforehand.tables import Table
from beforehand.tables.expressions import evaluate

T = TypeVar("T")


def generating_models(read: Sequence[Model], stated: Sequence[Model]) -> list[Model]:
    """One model for each outcome: one with a stated effect, or else the fullest."""

    def rank(model: Model) -> tuple[bool, int, int]:
        narrowed, formula = len(model.levels) + (model.where is not None), model.formula
        return model not in stated, narrowed, -len(formula.fixed + formula.random)

    chosen: list[Model] = []
    for model in sorted(read, key=rank):
        if not any(_gives(other, model) for other in chosen):
            chosen.append(model)
    return chosen


def _gives(first: Model, second: Model) -> bool:
    """Whether drawing the first model's outcome decides the second's."""
    levels = dict(first.levels)
    if first.table != second.table or any(levels.get(c, v) != v for c, v in second.levels):
        return False
    match first.formula.outcome.row:
        case Cell(name) | RowOperation("log", (Cell(name),)):
            return name in columns_in(second.formula.outcome.row)
        case row:
            return row in parts_of(second.formula.outcome.row)


def drawn_columns(model: Model) -> set[str]:
    """The columns that a rewritten model fills."""
    return columns_in(model.formula.outcome.row) | columns_in(model.formula.event)


def follows_models(quantity: Quantity, models: Sequence[Model]) -> bool:
    """Whether a quantity depends on an outcome that is drawn from a model."""
    return any(
        isinstance(term, ModelTerm) or reads_outcome(term, model)
        for term in terms_in(quantity)
        for model in models
    )


def reads_outcome(term: Term, model: Model) -> bool:
    return term.table == model.table and bool(term.columns & drawn_columns(model))


@dataclass(frozen=True)
class OutcomeColumns:
    added: Mapping[str, Mapping[RowExpression, tuple[str, Column]]]
    """For each table, the expressions that become columns."""

    @classmethod
    def of(cls, plan: Plan, models: Sequence[Model]) -> OutcomeColumns:
        added: dict[str, dict[RowExpression, tuple[str, Column]]] = {}
        for model in models:
            own = added.setdefault(model.table, {})
            for row, column in _without_columns(model, plan.tables[model.table].spec):
                own.setdefault(row, (f"(outcome {len(own) + 1})", column))
        return cls(added)

    def plan(self, plan: Plan) -> Plan:
        tables = dict(plan.tables)
        for name, added in self.added.items():
            spec = tables[name].spec
            spec = spec.model_copy(update={"columns": spec.columns | dict(added.values())})
            tables[name] = replace(tables[name], spec=spec)
        parts = ("estimands", "gates", "verdicts", "models")
        return replace(plan, tables=tables, **{p: self.rewritten(getattr(plan, p)) for p in parts})

    def pilot(self, plan: Plan, tables: Mapping[str, Table]) -> dict[str, Table]:
        widened = dict(tables)
        for name in self.added.keys() & tables.keys():
            rows, spec = tables[name].rows, plan.tables[name].spec
            values = {own: evaluate(row, rows, spec) for row, (own, _) in self.added[name].items()}
            widened[name] = replace(tables[name], rows=rows.assign(**values))
        return widened

    def trials(
        self, plan: Plan, models: Sequence[Model], constants: Mapping[str, float]
    ) -> Iterator[tuple[str, float]]:
        """Each column of trials, and the value that the constants give it."""
        for model in models:
            if (row := model.formula.trials) is not None:
                cells = pd.DataFrame([{name: constants.get(name, 0.0) for name in columns_in(row)}])
                count = float(evaluate(row, cells, plan.tables[model.table].spec).iloc[0])
                if not (count >= 1 and count.is_integer()):
                    raise Refusal(
                        f'say how many trials a row of "{model.name}" has, with '
                        f"{argument('constants', {'COLUMN': Blank.VALUE})}"
                    )
                yield self.added[model.table][row][0], count

    def rewritten(self, value: T, table: str = "") -> T:
        """Any part of a plan, reading the new columns."""
        own: Any = value
        if isinstance(own, Term | Model):
            table = own.table
        added = self.added.get(table, {})
        if isinstance(own, Cell | RowOperation | GroupSummary) and own in added:
            return cast(T, Cell(added[own][0]))
        if isinstance(own, Cell) and (logarithm := added.get(RowOperation("log", (own,)))):
            return cast(T, RowOperation("exp", (Cell(logarithm[0]),)))
        if is_dataclass(own) and not isinstance(own, type):
            parts = {f.name: self.rewritten(getattr(own, f.name), table) for f in fields(own)}
            own = replace(own, **parts)
        elif isinstance(own, dict):
            own = {key: self.rewritten(each, table) for key, each in own.items()}
        elif isinstance(own, tuple | frozenset | list):
            own = type(own)(self.rewritten(each, table) for each in own)
        return cast(T, own)


def _without_columns(model: Model, spec: TableSpec) -> Iterator[tuple[RowExpression, Column]]:
    formula, number, boolean = model.formula, Column(kind="number"), Column(kind="boolean")
    binary = model.family.outcome.is_successes and formula.trials is None
    if formula.trials is not None:  # it holds the successes, which are drawn
        yield formula.trials, number
    for row, column in (
        (formula.outcome.row, boolean if binary else number),
        (formula.event, boolean),
    ):
        if isinstance(row, Cell) and not row.as_number:
            kind = spec.columns[row.column].kind
            if kind in ("number", "integer", column.kind) or model.family.outcome.is_ordered:
                continue
        if row is not None:
            levels = formula.outcome.levels
            yield row, Column(kind="levels", levels=levels) if levels else column
