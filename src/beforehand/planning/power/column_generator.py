"""Generates the measured columns that no model gives, from their standard scores.

Each term in a stated quantity gets one parameter, which acts on the rows that the term reads: a
shift for a mean, median or rate, a slope for a slope, correlation or coefficient, and a log scale
for a standard deviation.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from beforehand.calls import argument
from beforehand.contract import TableSpec
from beforehand.contract.plan import ModelTerm, Quantity, Term, terms_in
from beforehand.contract.row_expressions import (
    RowExpression,
    RowOperation,
    columns_in,
    is_boolean,
    summaries_in,
)
from beforehand.errors import Refusal
from beforehand.planning.power.population import DrawnRows, Population, PopulationTable
from beforehand.tables.expressions import evaluate, known_to_be
from beforehand.tables.groups import Floats, Mask

MAX_PARAMETERS = 200


@dataclass(frozen=True, eq=False)
class ColumnGenerator:
    """The scores belong to the population's rows, so it fills those, once for all studies."""

    table: str
    population: PopulationTable
    parameters: Mapping[tuple[Term, str], float]
    """How far each term moves each column that it reads."""

    @property
    def bounded(self) -> Mask:
        return np.array([self.population.outcomes[c].bounded for _, c in self.parameters], bool)

    def moved(self, amounts: Floats) -> Self:
        pairs = zip(self.parameters.items(), amounts, strict=True)
        return replace(self, parameters={key: before + by for (key, before), by in pairs})

    def true_value(self, term: ModelTerm) -> None:
        return None

    def fill(self, table: pd.DataFrame, drawn: DrawnRows) -> None:
        assert drawn.whole
        outcomes = self.population.outcomes
        parameters = dict(self.parameters) | {  # a judge sees the effect that the gold has
            (term, column): amount
            for (term, _), amount in self.parameters.items()
            if term.estimator.partly_labelled
            for column in columns_in(term.arguments[1]) & outcomes.keys()
        }
        for column, outcome in outcomes.items():
            if table[column].isna().all():
                table[column] = outcome.values(outcome.scores)
        # A column that picks rows, or that predicts another, must get its values first.
        moved = dict.fromkeys(column for _, column in parameters)
        leading = {c for term, own in parameters for c in _depends_on(term) if c != own}
        for column in sorted(moved, key=lambda column: column not in leading):
            shift, stretch = np.zeros((2, len(table)))
            for (term, own), amount in parameters.items():
                if own == column and amount:
                    changed = stretch if term.estimator.measures == "spread" else shift
                    changed += amount * _row_weights(term, column, table, self.population)
            scores = outcomes[column].scores * np.exp(np.clip(stretch, -30, 30)) + shift
            table[column] = outcomes[column].values(scores)


def column_generators(population: Population, stated: Sequence[Quantity]) -> list[ColumnGenerator]:
    """One for each table, with the parameters that those quantities need."""
    terms = dict.fromkeys(part for q in stated for term in terms_in(q) for part in _parts(term))
    parameters = [(t, column) for t in terms for column in _moved(t, population.tables[t.table])]
    if len(parameters) > MAX_PARAMETERS:
        raise Refusal(
            f"the effects span more than {MAX_PARAMETERS} terms; state fewer, or use "
            f"{argument('pilot', True)}"
        )
    return [
        ColumnGenerator(name, table, {key: 0.0 for key in parameters if key[0].table == name})
        for name, table in population.tables.items()
    ]


def _parts(term: Term) -> Iterator[Term]:
    """A term, and a term on single rows for each of its `per` summaries, to move those rows."""
    if not term.per or term.estimator.measures not in ("location", "rate"):
        yield term
    for summary in summaries_in(*term.arguments[:1]):
        conditions = tuple(where for where in (term.where, summary.where) if where is not None)
        yield replace(
            term,
            kind="sd" if summary.function in ("sd", "mad") else "mean",
            arguments=summary.arguments[:1],
            where=RowOperation("and", conditions) if conditions else None,
            per=(),
        )


def _moved(term: Term, table: PopulationTable) -> list[str]:
    """The outcomes that a term's parameters act on. A column of the design never moves."""
    if term.kind == "alpha":
        return sorted(columns_in(*term.arguments) & table.outcomes.keys())
    for operand in term.arguments[: 2 if term.estimator.measures == "association" else 1]:
        if columns := sorted(columns_in(operand) & table.outcomes.keys()):
            return columns
    return []


def _depends_on(term: Term) -> set[str]:
    along = columns_in(term.arguments[-1]) if term.estimator.relates else set()
    return along | columns_in(term.where) | set(dict(term.levels))


def _row_weights(term: Term, column: str, rows: pd.DataFrame, table: PopulationTable) -> Floats:
    """How far each row moves when the term's parameter is 1."""
    conditions, other = term.conditions(table.spec), None
    if isinstance(term, ModelTerm):
        conditions += (RowOperation("==", pair) for pair in term.settings)
        other = _predictor(term, table.spec)
    elif term.estimator.relates:
        other = term.arguments[column in columns_in(term.arguments[0])]
    inside = known_to_be(True, RowOperation("and", (True, *conditions)), rows, table.spec)
    if term.kind == "alpha":  # each item moves along what they all have in common
        common = np.mean([table.outcomes[c].scores for c in _moved(term, table)], axis=0)
        return np.where(inside, common, 0.0)
    if other is None or not inside.any():
        return inside.astype(float)
    along = evaluate(other, rows, table.spec).to_numpy(dtype=float, na_value=np.nan)
    inside = inside & np.isfinite(along)
    if not inside.any() or not along[inside].std():
        return np.zeros(len(rows))
    return np.where(inside, (along - along[inside].mean()) / along[inside].std(), 0.0)


def _predictor(term: ModelTerm, spec: TableSpec) -> RowExpression | None:
    """What a coefficient multiplies. An intercept or a prediction has nothing."""
    variables = {variable.name: variable.row for variable in term.model.formula.predictors}
    product: RowExpression | None = None
    for name, level in term.key:
        row = variables[name]
        if level:
            row = RowOperation("==", (row, level == "true" if is_boolean(row, spec) else level))
        product = row if product is None else RowOperation("*", (product, row))
    return product
