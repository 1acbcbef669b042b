"""Descriptive statistics of each group of rows that an estimand or a clause reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from math import isclose
from typing import Any, NamedTuple

import numpy as np

from beforehand.analysis.estimation import Estimation
from beforehand.analysis.fitted_models import ModelFrame
from beforehand.analysis.people import people_of
from beforehand.analysis.results import Descriptive, RateCounts
from beforehand.contract.models.tested import columns_varying
from beforehand.contract.plan import ModelTerm, Plan, Quantity, Term, Variable, terms_in
from beforehand.contract.row_expressions import (
    Cell,
    GroupSummary,
    RowExpression,
    RowOperation,
    row_text,
)
from beforehand.nouns import unit_column
from beforehand.stats.design import Codes, Floats
from beforehand.stats.statistic import NoInterval
from beforehand.text import unstopped

_MOST_CELLS = 48
"""A model's term with more combinations of levels than this is described as one group."""


class _Group(NamedTuple):
    """One measure in some of a table's rows. Groups with equal fields are described once."""

    table: str
    measure: RowExpression
    levels: tuple[tuple[str, str], ...]
    where: RowExpression | None
    rows: int
    trials: RowExpression | None = None
    categories: Variable | None = None


def descriptives(estimation: Estimation) -> tuple[Descriptive, ...]:
    """Describe the groups that verdicts read, and then those of the other estimands."""
    plan = estimation.plan
    quantities: dict[str, Quantity] = {c.subject: c.quantity for c in plan.verdict_clauses}
    quantities |= {name: estimand.quantity for name, estimand in plan.estimands.items()}
    readers: dict[Term, list[str]] = defaultdict(list)
    for subject, quantity in quantities.items():
        for term in dict.fromkeys(terms_in(quantity)):
            readers[term].append(subject)
    found: dict[_Group, dict[str, Any]] = {}
    ranked = {group for term in readers if term.kind == "shift" for group in term.groups}
    averaged: set[_Group] = set()
    people = cache(partial(person_codes, estimation))
    for term, subjects in readers.items():
        for group, chosen in _groups(term, estimation):
            if group not in found:
                found[group] = _describe(group, chosen, people(group.table)[chosen], estimation)
            found[group]["subjects"] += subjects
            if term.kind in ("median", "quantile", "iqm", "pseudomedian") or term in ranked:
                values = estimation.terms.columns(group.table).values(group.measure)[chosen]
                found[group]["quartiles"] = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
            if term.kind == "mean":
                averaged.add(group)
    labels = _labels(plan)
    for group, fields in found.items():
        fields["name"] = labels.get((group.table, group.measure)) or _in_words(group, plan)
        fields["subjects"] = tuple(dict.fromkeys(fields["subjects"]))
        if group not in averaged:
            fields["mean_of_rows"] = None
    return tuple(Descriptive(**fields) for fields in found.values())


def _labels(plan: Plan) -> dict[tuple[str, RowExpression], str]:
    """A label names a measure if its estimand is the mean or median of that, in every group."""
    found: dict[tuple[str, RowExpression], str] = {}
    for estimand in reversed(list(plan.estimands.values())):
        term, label = estimand.quantity, plan.contract.labels.get(estimand.family)
        if label and isinstance(term, Term) and term.kind in ("mean", "median"):
            whole = term.where is None and set(term.levels) <= set(estimand.levels)
            found |= {(term.table, term.arguments[0]): unstopped(label)} if whole else {}
    return found


def _in_words(group: _Group, plan: Plan) -> str:
    table = plan.tables[group.table]

    def words(row: RowExpression) -> str:
        match row:
            case _ if isinstance(row, Cell) or row in table.derived:
                return row_text(row, table.derived).replace("_", " ")
            case RowOperation("-", sides) if all(map(words, sides)):
                return " minus ".join(map(words, sides))
            case GroupSummary("mean" | "median" as summary, (inner,), groups, None) if (
                words(inner) and Cell(unit_column(table.spec)) in groups
            ):
                return f"each {plan.contract.unit_noun(group.table).one}'s {summary} {words(inner)}"
        return ""

    return words(group.measure)


def _groups(term: Term, estimation: Estimation) -> Iterator[tuple[_Group, Codes]]:
    """Each group that a term summarises, with the positions of its rows."""
    if not term.arguments:  # `terms_in` gives its groups as terms, and a script's term has none
        return
    try:
        columns = estimation.terms.columns(term.table)
        if isinstance(term, ModelTerm):
            fitted = estimation.terms.fitted(term.model).used
            yield from _cells(term, fitted.frame) if fitted and term.model.se is None else ()
            return
        chosen = estimation.terms.positions(term)
    except NoInterval:
        return
    first, *others = term.arguments
    group = _Group(term.table, first, term.levels, term.where, len(chosen))
    if term.kind == "rate":
        yield group._replace(trials=others[0]), chosen
        return
    if term.estimator.categorical:
        yield from _tabulated(term, group, chosen, estimation)
        return
    for measure in (*_sides(first), *others):
        own = chosen[np.isfinite(columns.values(measure)[chosen])]
        if term.kind == "auroc" and measure is first:  # it compares the two classes' scores
            label = row_text(others[0], estimation.plan.tables[term.table].derived)
            for level, truth in (("true", 1), ("false", 0)):
                side = own[columns.values(others[0])[own] == truth]
                levels = (*term.levels, (label, level))
                yield from [(group._replace(levels=levels, rows=len(side)), side)] * (len(side) > 0)
        elif len(own) and not isinstance(measure, float):
            yield group._replace(measure=measure, rows=len(own)), own


def _tabulated(
    term: Term, group: _Group, chosen: Codes, estimation: Estimation
) -> Iterator[tuple[_Group, Codes]]:
    """The first argument's categories, counted at each category of the second."""
    table, (first, second) = estimation.plan.tables[term.table], term.arguments
    columns, name = estimation.terms.columns(term.table), row_text(second, table.derived)
    (codes, labels), counted = columns.labels(second), Variable("", first, is_factor=True)
    if max(len(labels), len(columns.labels(first)[1])) <= _MOST_CELLS:
        for code in np.unique(codes[chosen]):
            own, levels = chosen[codes[chosen] == code], (*term.levels, (name, labels[code]))
            yield group._replace(levels=levels, rows=len(own), categories=counted), own


def _sides(row: RowExpression) -> tuple[RowExpression, ...]:
    """A difference of two columns compares them, so each is described before it."""
    match row:
        case RowOperation("-", sides) if all(map(columns_varying, sides)):
            return (*sides, row)
    return (row,)


def _cells(term: ModelTerm, frame: ModelFrame) -> Iterator[tuple[_Group, Codes]]:
    """A model's outcome, at each combination of the levels that a term of it is about."""
    formula, model, columns = frame.formula, term.model, frame.columns
    measure = formula.outcome.row if formula.event is None else formula.event
    match measure:  # a reader wants milliseconds, and not their logarithm
        case RowOperation("log", (RowOperation("+", (inner, float())),) | (inner,)):
            measure = inner
    named, set_ = dict(term.key), {c for row, _ in term.settings for c in columns_varying(row)}
    axes = []
    for variable in formula.predictors:
        if variable.name in named or set_ & columns_varying(variable.row):
            codes, labels = columns.labels(variable.row)
            if variable.is_factor or len(labels) == 2:
                order = {level: place for place, level in enumerate(variable.levels or labels)}
                places = np.array([order.get(label, 0) for label in labels])
                axes.append((variable.name, places[codes[frame.chosen]], list(order)))
    if np.prod([float(len(labels)) for *_, labels in axes]) > _MOST_CELLS:
        axes = []
    cell = np.zeros(len(frame.chosen), dtype=np.intp)
    for _, codes, labels in axes:
        cell = cell * len(labels) + codes
    ordered = formula.outcome if model.family.outcome.is_ordered else None
    for each in np.flatnonzero(np.bincount(cell)):
        own = np.flatnonzero(cell == each)
        levels = (*model.levels, *((name, labels[codes[own[0]]]) for name, codes, labels in axes))
        group = _Group(term.table, measure, levels, model.where, len(own), formula.trials, ordered)
        yield group, frame.chosen[own]


def _describe(group: _Group, chosen: Codes, units: Codes, estimation: Estimation) -> dict[str, Any]:
    columns = estimation.terms.columns(group.table)
    names = estimation.plan.tables[group.table].derived
    fields: dict[str, Any] = {
        "table": group.table,
        "measure": row_text(group.measure, names),
        "levels": dict(group.levels),
        "where": "" if group.where is None else row_text(group.where, names),
        "subjects": [],
        "units": int(np.count_nonzero(np.bincount(units))),
        "rows": len(chosen),
    }
    if group.categories:
        codes, labels = columns.labels(group.measure)
        counts = dict(zip(labels, np.bincount(codes[chosen]).tolist(), strict=False))
        order = group.categories.levels or labels
        return fields | {"categories": {level: counts.get(level, 0) for level in order}}
    values = columns.values(group.measure)[chosen]
    trials = None if group.trials is None else columns.values(group.trials)[chosen]
    held, own = unit_means(units, values, trials)
    if not len(held):
        return fields
    size = len(chosen) if trials is None else trials.sum()
    if trials is not None or columns.is_truth(group.measure):
        fields["tally"] = RateCounts(successes=round(values.sum()), trials=round(size))
    pooled = values.sum() / size
    mean, sd = float(own.mean()), float(own.std(ddof=1)) if len(own) > 1 else np.nan
    if np.isfinite(mean):
        alike = isclose(mean, pooled, rel_tol=1e-9, abs_tol=1e-9 * np.nan_to_num(sd))
        fields |= {"mean": mean, "mean_of_rows": None if alike else float(pooled)}
    return fields | {"sd": sd if np.isfinite(sd) else None}


def person_codes(estimation: Estimation, table: str) -> Codes:
    """Number each row's person, who is its unit unless the units are clusters."""
    people, units = people_of(estimation.plan.contract, table), estimation.terms.index.units[table]
    if people.are_units:
        return units
    if not people.columns:
        return np.arange(len(units))
    labels = (estimation.terms.columns(table).labels(Cell(name))[0] for name in people.columns)
    return np.unique(np.column_stack([*labels]), axis=0, return_inverse=True)[1].ravel()


def unit_means(units: Codes, values: Floats, trials: Floats | None = None) -> tuple[Codes, Floats]:
    """The units that have rows, and each one's mean over its rows or over their `trials`."""
    held = np.flatnonzero((sizes := np.bincount(units, trials)) > 0)
    return held, np.bincount(units, values)[held] / sizes[held]
