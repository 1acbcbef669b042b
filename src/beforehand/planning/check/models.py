"""Models that take rows to be more independent than they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from math import inf, prod
from typing import TYPE_CHECKING

from beforehand.contract import TableSpec
from beforehand.contract.models.tested import (
    columns_of,
    columns_varying,
    judged_models,
    tested_terms,
)
from beforehand.contract.plan import Clause, Model, ModelFormula, Plan, clauses_in
from beforehand.planning.check.findings import Remark, place_of
from beforehand.stats.models import JOINT_TEST

if TYPE_CHECKING:
    from pandas import DataFrame

    from beforehand.tables import Table

_FEWEST_IDS = 3


class Layout:
    """A group is the rows that agree in some columns. An answer is None if nothing shows it."""

    def __init__(self, model: Model, spec: TableSpec, sample: DataFrame | None = None) -> None:
        self.model, self.spec = model, spec
        for column, level in model.levels if sample is not None else ():
            assert sample is not None
            sample = sample[sample[column].astype(str).str.lower() == level.lower()]
        self._sample = sample
        self._key = set(spec.key)
        if spec.unit and not spec.key and (spec.stack or spec.rows_per_unit == 1):
            self._key = {spec.unit, *(stack.by for stack in spec.stack)}

    def rows_in(self, group: Set[str]) -> float | None:
        """A group's rows. They are infinite if they are several, and their number is open."""
        spec, free = self.spec, self._key - self._decided_by(group)
        if self._key and not free:
            return 1
        where = self.model.where
        if spec.unit in group and spec.rows_per_unit and not self.model.levels and where is None:
            return spec.rows_per_unit / self.cells(group - self._decided_by({str(spec.unit)}))
        if self._key and not free & columns_varying(where):
            return prod(spec.columns[column].level_count or inf for column in free)
        if self._sample is None or self._sample.empty or where is not None:
            return None
        return float(self._sample.groupby([*group], observed=True).size().median())

    def varies(self, column: str, group: Set[str]) -> bool | None:
        """Whether a column has several values within a group."""
        spec = self.spec
        if column in self._decided_by(group) or self.rows_in(group) == 1:
            return False
        if group in ({spec.unit}, {spec.crossed}) and column in self._key:
            return True
        if group == {spec.crossed} and column in spec.strata_columns:
            return True
        if self._sample is None or not self._sample.duplicated([*group]).any():
            return None
        return bool(self._sample.groupby([*group], observed=True)[column].nunique().max() > 1)

    def replicates(self, variables: Set[str], group: Set[str], *, factors: bool) -> bool | None:
        """Whether a group has more rows than its own effect of some columns takes up."""
        if factors and self._key and self._key <= self._decided_by({*group, *variables}):
            return False
        rows = self.rows_in(group)
        return None if rows is None else rows > (self.cells(variables) if factors else 2)

    def cells(self, columns: Set[str]) -> int:
        """The fewest combinations that some columns can have, if each varies."""
        return prod(self.spec.columns[column].level_count or 2 for column in columns)

    def _decided_by(self, group: Set[str]) -> set[str]:
        """The columns that are the same in all of a group's rows."""
        known = {*group, *dict(self.model.levels)}
        known.update(self.spec.strata_columns if self.spec.unit in group else ())
        following = (n for n, c in self.spec.columns.items() if c.follows and c.follows[0] in known)
        return known.union(following)


def remarks_on_dependence(plan: Plan, samples: Mapping[str, Table]) -> Iterator[Remark]:
    """A sample settles what the contract leaves open: a note then goes, or becomes a problem."""
    for model in judged_models(plan):
        sample = samples[model.table].rows if model.table in samples else None
        layout = Layout(model, plan.tables[model.table].spec, sample)
        yield from _ignored_unit(layout)
        if sample is not None:
            yield from _repeated_ids(layout, sample)
        missing: dict[frozenset[str], Remark] = {}
        for verdict in plan.verdicts.values():
            for clause in clauses_in(verdict.rule):
                for remark in _fixed_crossing(layout, clause, verdict.family):
                    missing.setdefault(frozenset(), remark)
                for group, remark in _missing_slopes(layout, clause, verdict.family):
                    if group not in missing or remark.problem > missing[group].problem:
                        missing[group] = remark
        yield from missing.values()


def allows_for(formula: ModelFormula, column: str) -> bool:
    """Whether each value of a column has an effect of its own, random or fixed."""
    factors = (v for v in (*formula.predictors, *formula.strata) if v.is_factor)
    return column in columns_of([*formula.groupings, *factors])


def _ignored_unit(layout: Layout) -> Iterator[Remark]:
    model, unit = layout.model, layout.spec.unit
    if unit is None or (layout.rows_in({unit}) or 1) <= 1:
        return
    for formula in model.formulas:
        if (formula.random or not model.robust) and not allows_for(formula, unit):
            classical = not formula.random and model.se is None
            yield Remark(
                "ignores_unit",
                place_of(model),
                f'each "{unit}" has several rows, and "{formula.text}" takes them as independent, '
                f"so {_unguarded(model)} would be too narrow; add (1 | {unit})"
                + ", or remove errors: classical"
                * classical,
            )


def _unguarded(model: Model) -> str:
    """What rests on a formula's covariance. Robust errors guard the confidence intervals."""
    return "its posterior and its standard intervals" if model.robust else "its intervals"


def _fixed_crossing(layout: Layout, clause: Clause, verdict: str) -> Iterator[Remark]:
    """A coefficient for each crossed level's effect leaves no residual to show how it varies."""
    model, crossed = layout.model, layout.spec.crossed
    terms = [columns_of(term.variables) for term in model.formula.fixed]
    for read, term in tested_terms(model, clause.quantity):
        columns = columns_of(term.variables)
        if read.estimator is JOINT_TEST and crossed not in columns and columns | {crossed} in terms:
            slope = ":".join(variable.name for variable in term.variables)
            yield Remark(
                "no_random_slope",
                place_of(model),
                f'"{verdict}" tests {slope}, whose effect is fixed for each {crossed}, so it would '
                f"speak of these levels alone; write (1 + {slope} | {crossed}) in place of their "
                "interaction, or remove crossed",
            )


def _repeated_ids(layout: Layout, sample: DataFrame) -> Iterator[Remark]:
    spec, model = layout.spec, layout.model
    read = columns_of(model.formula.predictors) | {*dict(model.levels), *spec.strata_columns}
    for name, column in spec.columns.items() if spec.unit is None else ():
        ids = sample[name][sample[name] != ""] if column.kind == "text" else sample[name][:0]
        repeated = _FEWEST_IDS <= ids.nunique() <= len(ids) / 2
        if repeated and name not in read and not allows_for(model.formula, name):
            yield Remark(
                "no_unit",
                f"tables.{model.table}",
                f'the sample gives each "{name}" several rows, and "{model.formula.text}" takes '
                f"them as independent; if that is what was sampled, add unit: {name}",
                problem=False,
            )


def _missing_slopes(
    layout: Layout, clause: Clause, verdict: str
) -> Iterator[tuple[frozenset[str], Remark]]:
    """Barr, Levy, Scheepers and Tily (2013), and for an interaction Barr (2013).

    A test needs the random slope of those of its term's variables that vary within the groups.
    """
    model = layout.model
    predictors = columns_of(model.formula.predictors)
    groups = (columns_of(random.groups) - predictors for random in model.formula.random)
    for group in filter(None, dict.fromkeys(groups)):
        slopes = list(_slopes(model.formula, group))
        for _, term in tested_terms(model, clause.quantity):
            varies = {column: layout.varies(column, group) for column in columns_of(term.variables)}
            sloped = {c for c in varies if varies[c] is not False and any(c in s for s in slopes)}
            within = sloped | {column for column, known in varies.items() if known}
            columns = within or {column for column, known in varies.items() if known is None}
            if not columns or columns in slopes or (not within and model.se is not None):
                continue
            own = [v for v in term.variables if columns_of([v]) & columns]
            factors = all(variable.is_factor for variable in own)
            replicates = layout.replicates(columns, group, factors=factors)
            if replicates is not False or model.se is not None:
                slope = ":".join(variable.name for variable in own)
                message = _missing_slope(layout, verdict, slope, columns, group, bool(within))
                certain = bool(within) and (bool(replicates) or model.se is not None)
                yield group, Remark("no_random_slope", place_of(model), message, certain)


def _slopes(formula: ModelFormula, group: frozenset[str]) -> Iterator[Set[str]]:
    """The sets of columns whose effect may differ from group to group."""
    for random in formula.random:
        if group <= (columns := columns_of(random.groups)):
            for term in random.terms:
                yield columns_of(term.variables) | (columns - group)
                if all(term.whole):  # a mean for each cell holds every effect of its factors
                    yield from (columns_of([variable]) for variable in term.variables)


def _missing_slope(
    layout: Layout, verdict: str, slope: str, columns: Set[str], group: Set[str], known: bool
) -> str:
    name, spec = ":".join(sorted(group)), layout.spec
    harm = (
        f"{_unguarded(layout.model)} would be too narrow where the effect differs from {name} to "
        f"{name}; add {slope} to the random effects, as in (1 + {slope} | {name})"
    )
    if known:
        return (
            f'"{verdict}" tests {slope}, which varies within each {name} and has no random slope, '
            f"so {harm}"
        )
    otherwise = "Given a sample, `check` shows whether it does"
    if all(spec.columns[column].level_count for column in columns):
        listed = sorted(columns)
        otherwise = f"If it does not, say so by writing (1 | {':'.join(listed)}:{name})"
        if group == {spec.unit}:
            otherwise = f"If it does not, add strata: [{', '.join(listed)}]"
    return (
        f'"{verdict}" tests {slope}, which has no random slope. If it varies within each {name}, '
        f"{harm}. {otherwise}"
    )
