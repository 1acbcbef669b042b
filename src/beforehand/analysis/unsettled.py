"""Withholds a verdict that unsettled cells, such as the scores of cut-off replies, could overturn.

These are worst-case bounds (Horowitz and Manski 2000). The unsettled cells are put at whichever
ends of their scales raise a clause's estimate most, and then at those that lower it most. A
verdict stands only if it is the same both ways.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from beforehand.analysis import logic
from beforehand.analysis.estimation import Estimation
from beforehand.analysis.narrowing import narrowed
from beforehand.analysis.results import Analysis, ClauseResult, VerdictResult
from beforehand.analysis.terms import TermFormulas
from beforehand.contract.multiplicity import before
from beforehand.contract.plan import (
    Clause,
    ModelTerm,
    Plan,
    Quantity,
    Rule,
    ScriptTerm,
    TablePlan,
    Term,
    clauses_in,
    terms_in,
)
from beforehand.contract.row_expressions import columns_in, summaries_in
from beforehand.contract.sections import TableSpec
from beforehand.stats.design import Codes
from beforehand.tables.exclusions import unsettled_rows
from beforehand.tables.groups import Mask
from beforehand.tables.table import Table

_FAR = 1e6  # stands for either end of a scale that has none, in units of its largest value
_BINS = 8  # of a numeric column, within each of which the cells move together
_SEARCHED_TOGETHER = 4
_MOST_LISTED = 6


class _Block(NamedTuple):
    """Unsettled cells of one column that a quantity cannot tell apart."""

    table: str
    column: str
    rows: Codes
    ends: tuple[float, float]


_Filling: TypeAlias = list[tuple[_Block, float]]


def allowing_for_unsettled(
    found: Analysis,
    estimation: Estimation,
    tables: Mapping[str, Table],
    again: Callable[[Plan, Mapping[str, Table]], Analysis],
) -> Analysis:
    """Count the unsettled cells under each verdict, and withhold it if they could overturn it."""
    plan, cells = estimation.plan, _UnsettledCells(estimation, tables)
    if not cells.marks:
        return found
    extremes, verdicts, fragility = cache(cells.extremes), dict(found.verdicts), found.fragility
    for name, verdict in found.verdicts.items():
        own, rule = narrowed(estimation.registered, [name]), plan.verdicts[name].rule
        rules = (plan.verdicts[each].rule for each in (name, *before(plan.multiplicity, name)))
        clauses = [clause for each in rules for clause in clauses_in(each)] + own.gate_clauses
        quantities = [clause.quantity for clause in clauses]
        if not (counts := cells.counts(quantities)):
            continue
        said = f"Some replies that it reads were empty, cut off or not fully scored: {counts}."
        decided = verdict.status in ("confirmed", "refuted")
        others = [
            again(own, cells.filled(filling)).verdicts[name]
            for quantity in dict.fromkeys(quantities if decided else ())
            for filling in extremes(quantity)
        ]
        if others and not _stands(verdict, rule, others):
            reason = f"As scored it would be {verdict.status}, but they could overturn that."
            changed = dict.fromkeys(("status", "interval_status"), "inconclusive")
            verdicts[name] = verdict.model_copy(
                update={**changed, "reason": f"{said} {reason}", "bound_steps": ()}
            )
            fragility = {other: each for other, each in fragility.items() if other != name}
        else:
            said += " It stands however they would have scored." * bool(others)
            verdicts[name] = verdict.model_copy(update={"cautions": (*verdict.cautions, said)})
    return found.model_copy(update={"verdicts": verdicts, "fragility": fragility})


def _stands(verdict: VerdictResult, rule: Rule, others: Sequence[VerdictResult]) -> bool:
    """Whether the same clauses decide it every time, so that it holds between the extremes too."""
    truths = map(_lasting_truth, clauses_in(rule), zip(*(v.clauses for v in others), strict=True))
    lasting = logic.status_of(logic.combine(rule, truths), blocked=False)
    return {lasting, *(each.status for each in others)} == {verdict.status}


def _lasting_truth(clause: Clause, results: Sequence[ClauseResult]) -> float:
    """A clause that is met, or missed, on opposite sides of a bound is unknown in between."""
    bound = clause.low if clause.excludes is None else clause.excludes
    outcomes = {(each.truth, (each.interval.estimate or 0) > bound) for each in results}
    truths = {"true": logic.TRUE, "false": logic.FALSE}
    return truths.get(outcomes.pop()[0], logic.UNKNOWN) if len(outcomes) == 1 else logic.UNKNOWN


class _UnsettledCells:
    def __init__(self, estimation: Estimation, tables: Mapping[str, Table]) -> None:
        self._plan, self._terms, self._tables = estimation.plan, estimation.terms, tables
        self.marks = {
            name: marks
            for name, table in self._plan.tables.items()
            if name in tables and (marks := _marks(table, tables[name].rows))
        }
        """For each table and column that has any, the rows in which it is unsettled."""

    def counts(self, quantities: Sequence[Quantity]) -> str:
        """Count, arm by arm, the rows that some quantities read and those that are unsettled."""
        counts = []
        for table, (read, unsettled) in self._read(quantities).items():
            rows, spec = self._tables[table].rows, self._plan.tables[table].spec
            assert spec.unsettled
            marked = pd.Series(np.any([*unsettled.values()], axis=0))[read]
            arms = marked.groupby(rows[spec.unsettled.by][read], observed=True)
            counts += [f"{own.sum():,} of {len(own):,} in {arm}" for arm, own in arms]
        return ", ".join(counts[:_MOST_LISTED]) + ", …" * (len(counts) > _MOST_LISTED)

    def extremes(self, quantity: Quantity) -> list[_Filling]:
        """Find the fillings under which a quantity is least and greatest, if it reads any cell."""
        least: _Filling = []
        greatest: _Filling = []
        for blocks in self._blocks(quantity):
            corners = [
                list(zip(blocks, ends, strict=True))
                for ends in product(*(block.ends for block in blocks))
            ]
            # Both choose a corner that leaves no estimate, since that overturns a verdict too.
            estimates = np.array([self._estimate(quantity, each) for each in corners], dtype=float)
            least += corners[estimates.argmin()]
            greatest += corners[estimates.argmax()]
        return [least, greatest] if least else []

    def filled(self, filling: _Filling) -> dict[str, Table]:
        frames = {name: self._tables[name].rows.copy(deep=False) for name in self.marks}
        for (table, column, rows, _), value in filling:
            frame = frames[table]
            cell = bool(value) if frame[column].dtype == "boolean" else value
            frame.loc[frame.index[rows], column] = cell
        changed = {name: replace(self._tables[name], rows=rows) for name, rows in frames.items()}
        return {**self._tables, **changed}

    def _estimate(self, quantity: Quantity, filling: _Filling) -> float | None:
        terms = TermFormulas(self._plan, self.filled(filling), self._terms.outputs)
        return Estimation(self._plan, terms).point(quantity).estimate

    def _read(self, quantities: Sequence[Quantity]) -> dict[str, tuple[Mask, dict[str, Mask]]]:
        """Find, by table, the rows that may count, and each column's unsettled cells among them."""
        read: dict[str, dict[str, Mask]] = defaultdict(dict)
        for term in dict.fromkeys(term for each in quantities for term in terms_in(each)):
            marks = self.marks.get(term.table, {})
            for column in marks.keys() & self._columns_read(term):
                rows = read[term.table].setdefault(column, np.zeros_like(marks[column]))
                rows[self._may_count(term)] = True
        found = {}
        for table, columns in read.items():
            cells = {name: columns[name] & self.marks[table][name] for name in sorted(columns)}
            if unsettled := {name: rows for name, rows in cells.items() if rows.any()}:
                found[table] = np.any([*columns.values()], axis=0), unsettled
        return found

    def _columns_read(self, term: Term) -> set[str]:
        if isinstance(term, ScriptTerm):  # it may read any score, and tell any listed rows apart
            listed = self._plan.tables[term.table].spec.listed_columns
            return {*self.marks.get(term.table, ()), *listed}
        if not isinstance(term, ModelTerm):
            return term.columns
        formulas = term.model.formulas
        rows = [variable.row for formula in formulas for variable in formula.predictors]
        rows += filter(None, (row for each in formulas for row in (each.trials, each.event)))
        return term.columns | columns_in(*rows, term.over, term.model.weights)

    def _may_count(self, term: Term) -> Codes | slice:
        if summaries_in(*term.arguments, term.where):
            return slice(None)
        marks = self.marks[term.table]
        levels = tuple(pair for pair in term.levels if pair[0] not in marks)
        where = term.where if columns_in(term.where).isdisjoint(marks) else None
        return self._terms.columns(term.table).select(levels, where)

    def _blocks(self, quantity: Quantity) -> Iterator[list[_Block]]:
        """Yield a few blocks of one arm at a time, since a rule may read its scores jointly."""
        for table, (_, unsettled) in self._read([quantity]).items():
            rows, spec = self._tables[table].rows, self._plan.tables[table].spec
            assert spec.unsettled
            read = {
                c for t in terms_in(quantity) if t.table == table for c in self._columns_read(t)
            }
            others = sorted(read - {spec.unsettled.by, *self.marks[table]})
            traits = [rows[spec.unsettled.by], *(_binned(rows[name]) for name in others)]
            by_arm: dict[object, list[_Block]] = defaultdict(list)
            cells = rows.groupby(traits, observed=True, dropna=False).indices.values()
            for places, (column, marked) in product(cells, unsettled.items()):
                if len(own := places[marked[places]]):
                    block = _Block(table, column, own, _ends(spec, rows[column]))
                    by_arm[traits[0].iloc[own[0]]].append(block)
            size = len(unsettled) * max(1, _SEARCHED_TOGETHER // len(unsettled))
            for blocks in by_arm.values():
                yield from (blocks[start : start + size] for start in range(0, len(blocks), size))


def _marks(table: TablePlan, rows: pd.DataFrame) -> dict[str, Mask]:
    """A row that an exclusion might have dropped is unsettled in every score that it has."""
    spec = table.spec
    if not spec.unsettled:
        return {}
    notes, marks = rows[spec.unsettled.column], {}
    excludable = unsettled_rows(rows, spec, columns_in(*table.exclude.values()))
    for column in spec.unsettled.ends:
        marked = unsettled_rows(rows, spec, {column}) | excludable & rows[column].notna().to_numpy()
        if marked.any():
            marks[column] = marked
    if marks and spec.gold:  # whoever labelled such a reply saw no more of it than the judge did
        marks[spec.gold.column] = (notes.notna() & rows[spec.gold.column].notna()).to_numpy()
    return marks


def _ends(spec: TableSpec, cells: pd.Series) -> tuple[float, float]:
    assert spec.unsettled
    if cells.dtype == "boolean":
        return 0.0, 1.0
    far = _FAR * float(np.fmax(cells.abs().max(), 1))
    return spec.ranges.get(str(cells.name)) or spec.unsettled.ends[str(cells.name)] or (-far, far)


def _binned(cells: pd.Series) -> pd.Series:
    """Give a column few values: a number's rank in eighths, or the commonest levels."""
    if cells.nunique() <= 2 * _BINS:
        return cells
    if pd.api.types.is_float_dtype(cells):
        return pd.Series(np.ceil(cells.rank(pct=True) * _BINS))
    return cells.where(cells.isin(cells.value_counts().index[: 2 * _BINS]))
