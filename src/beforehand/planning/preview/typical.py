"""Gives every measured column a distribution under which the contract's own rules leave rows.

Nobody has said what a typical value is, but `rt < 200` and `log(rt)` do. So each column has a list
of candidates, the plainest first, and takes the first that suits the rules about as well as any.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf, log, sqrt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import binom, factorial, ndtri

from beforehand.contract import Column
from beforehand.contract.plan import ModelTerm
from beforehand.contract.row_expressions import (
    RowExpression,
    RowOperation,
    columns_in,
    conjuncts,
    is_boolean,
    parts_of,
    summaries_in,
)
from beforehand.contract.syntax import COMPARISONS
from beforehand.planning.power.design import DesignRows
from beforehand.planning.power.population import Noise, ScoredColumn
from beforehand.planning.preview.roles import Roles
from beforehand.stats.models.family import COUNT
from beforehand.tables.expressions import Evaluator
from beforehand.tables.groups import Floats

_TRIED_ROWS = 2_000
_NEARLY_AS_GOOD = 0.15
"""An exclusion that drops this share of the rows is left to do so."""
_ESSENTIAL, _SPLIT = 100.0, 10.0
_USUAL, _LOG_SD, _MEAN_COUNT, _TRIALS, _CATEGORIES = 0.95, 0.3, 3, 20, 5


class Marginal(NamedTuple):
    """A column's distribution, as a function of standard scores."""

    values: Callable[[Floats], Any]
    words: str
    bounded: bool = True


class Need(NamedTuple):
    """A condition that should hold in some share of the rows, and what it costs to miss that."""

    condition: RowExpression
    least: float
    most: float
    weight: float

    def loss(self, evaluator: Evaluator) -> float:
        share = float(evaluator.known_to_be(True, self.condition).mean())
        return self.weight * max(self.least - share, share - self.most, 0)


@dataclass(frozen=True)
class TypicalMeasures:
    roles: Mapping[str, Roles]
    noise: Noise

    def columns(self, table: str, grid: DesignRows) -> Mapping[str, bool]:
        roles = self.roles[table]
        spec, outcomes = roles.table.spec, roles.outcomes - roles.conditions
        empty = (str(name) for name, cells in grid.rows.items() if cells.isna().all())
        ids = {spec.unit, spec.crossed}
        return {name: name not in outcomes for name in empty if name not in ids}

    def scored(
        self, table: str, grid: DesignRows, scores: Mapping[str, Floats]
    ) -> tuple[dict[str, ScoredColumn], list[str]]:
        roles, alike = self.roles[table], defaultdict(list)
        chosen, read = _chosen(roles, self.noise, grid, scores), roles.read
        for name in (name for name in chosen if name in read):
            alike[chosen[name].words].append(name)
        return (
            {name: ScoredColumn(scores[name], m.values, m.bounded) for name, m in chosen.items()},
            [
                f"{', '.join(names)} {'are' if names[1:] else 'is'} {words}."
                for words, names in alike.items()
            ],
        )


def _chosen(
    roles: Roles, noise: Noise, grid: DesignRows, scores: Mapping[str, Floats]
) -> dict[str, Marginal]:
    """A rule may read several columns, so each is chosen again once the others have been."""
    spec, needs = roles.table.spec, list(dict.fromkeys(_needs(roles)))
    tried = np.flatnonzero(grid.units <= grid.units[min(_TRIED_ROWS, len(grid.units) - 1)])
    rows = grid.rows.take(tried).reset_index(drop=True)
    rows = rows.assign(**{spec.unit: grid.units[tried]} if spec.unit else {})
    rows = rows.assign(**{spec.crossed: grid.crossed[tried]} if spec.crossed else {})
    own = {name: [need for need in needs if name in columns_in(need.condition)] for name in scores}
    candidates = {n: list(_candidates(n, roles, own[n], noise.sd_of(n))) for n in scores}
    chosen = {name: options[0] for name, options in candidates.items()}

    def loss(name: str, marginal: Marginal) -> float:
        rows[name] = marginal.values(scores[name][tried])
        evaluator = Evaluator(rows, spec)
        return sum(need.loss(evaluator) for need in own[name])

    rows = rows.assign(**{name: m.values(scores[name][tried]) for name, m in chosen.items()})
    for name in [name for name in scores if own[name]] * 2:
        losses = np.array([loss(name, marginal) for marginal in candidates[name]])
        chosen[name] = candidates[name][np.argmax(losses <= losses.min() + _NEARLY_AS_GOOD)]
        loss(name, chosen[name])
    return chosen


def _needs(roles: Roles) -> Iterator[Need]:
    table = roles.table
    essential = [*conjuncts(table.select), *conjuncts(table.expect)]
    read = [row for term in roles.terms for row in (*term.arguments, term.where)]
    for term in (term for term in roles.terms if isinstance(term, ModelTerm)):
        model, formula = term.model, term.model.formula
        read += (term.over, formula.event, formula.offset, *(v.row for v in formula.predictors))
        time = formula.outcome.row if model.family.outcome.is_time else None
        positive = (model.se, model.weights, time)
        essential += (RowOperation(">", (row, 0.0)) for row in positive if row is not None)
    for part in (part for row in read for part in parts_of(row)):
        if isinstance(part, RowOperation) and part.operator in (*COMPARISONS, "in"):
            yield Need(part, 0.2, 0.8, _SPLIT)
        elif isinstance(part, RowOperation) and not is_boolean(part, table.spec):
            if part.operator in ("log", "sqrt", "logit", "^"):
                essential.append(RowOperation("<", (RowOperation("abs", (part,)), inf)))
            elif part.operator == "/":
                essential.append(RowOperation(">", (part.operands[1], 0.0)))
    for need in (need for borrower in roles.borrowers for need in _needs(borrower)):
        yield from [need] * (columns_in(need.condition) <= table.spec.columns.keys())
    yield from (Need(condition, 1, 1, _ESSENTIAL) for condition in essential)
    for rule in table.exclude.values():
        yield from (Need(part, 0, 0, 1) for part in conjuncts(rule, "or"))


def _constants(name: str, needs: Sequence[Need], operators: Sequence[str]) -> list[Any]:
    """What the rules set a column against."""
    parts = (part for need in needs for part in parts_of(need.condition))
    comparisons = (p for p in parts if isinstance(p, RowOperation) and p.operator in operators)
    sides = (side for each in comparisons if name in columns_in(each) for side in each.operands)
    return [*dict.fromkeys(s for s in sides if isinstance(s, float | str) and s not in (inf, ""))]


def _candidates(
    name: str, roles: Roles, needs: Sequence[Need], sd: float | None
) -> Iterator[Marginal]:
    spec = roles.table.spec
    column, named = spec.columns[name], _constants(name, needs, ("==", "!=", "in"))
    if column.kind == "boolean":
        for chance in (0.5, _USUAL, 1 - _USUAL, 1, 0):
            words = f"true {chance:.0%} of the time"
            yield _discrete(column, [False, True], [1 - chance, chance], words)
        return
    if column.kind in ("text", "levels"):
        texts = [text for text in named if isinstance(text, str)]
        yield from _among(column, column.levels or [*texts, "simulated" * (name in roles.read)])
        return
    numbers = sorted(each for each in named if isinstance(each, float))
    numbers += [numbers[0] - 1 if numbers[0] else 1.0] if len(numbers) == 1 else []
    if numbers and name not in roles.outcomes:
        yield from _among(column, numbers)
    yield from _as_modelled(name, roles)
    bounds = (each for each in _constants(name, needs, COMPARISONS) if isinstance(each, float))
    yield from _continuous(column, spec.ranges.get(name), sorted(bounds), sd)
    yield from _among(column, numbers) if numbers else ()


def _as_modelled(name: str, roles: Roles) -> Iterator[Marginal]:
    """Counts, successes, trials and categories, where a term takes a number as one of those."""
    column, ranged = roles.table.spec.columns[name], name in roles.table.spec.ranges
    for term in (term for term in roles.terms if term.arguments):
        outcome, kind, trials = term.arguments[0], None, None
        if isinstance(term, ModelTerm):
            kind, trials = term.model.family.outcome, term.model.formula.trials
        elif term.estimator.measures == "rate":
            trials = term.arguments[1]
        if name not in columns_in(outcome):
            yield from _among(column, [float(_TRIALS)]) if name in columns_in(trials) else ()
        elif is_boolean(outcome, roles.table.spec) or summaries_in(outcome):
            continue
        elif trials is not None or (kind and kind.is_successes):
            tries = round(trials) if isinstance(trials, float) else _TRIALS if trials else 1
            yield _binomial(column, tries)
        elif kind == COUNT:
            yield _poisson(column)
        elif kind and kind.is_ordered and not ranged:
            yield from _among(column, [*np.arange(1.0, _CATEGORIES + 1)])


def _continuous(
    column: Column, ends: tuple[float, float] | None, bounds: Sequence[float], sd: float | None
) -> Iterator[Marginal]:
    """About the middle of its range or about 0, and then between, past or on the bounds."""
    if ends:
        low, high = ends
        cuts = sorted({low, *(bound for bound in bounds if low < bound < high), high})
        about = ((cut - (high - low) / 2, cut + (high - low) / 2) for cut in cuts[1:-1])
        for start, stop in (ends, *pairwise(cuts), *about):
            yield _normal(column, (start + stop) / 2, sd or (stop - start) / 5, ends)
        return
    yield _poisson(column) if column.kind == "integer" and not sd else _normal(column, 0, sd or 1)
    positive = [bound for bound in bounds if bound > 0]
    medians = [sqrt(a * b) for a, b in pairwise(positive)]
    medians += [2.5 * positive[-1], positive[0] / 2.5, *positive] if positive else []
    if sd:
        yield from (_normal(column, centre, sd) for centre in (*medians, 6 * sd))
    yield from (_log_normal(column, median) for median in (*medians, 1.0, 0.25, 10.0))
    for bound in (bound for bound in bounds if bound <= 0):
        step = sd or max(-bound / 4, 1)
        yield from (_normal(column, bound + side * step, step) for side in (0, 2.5, -2.5))


def _rounded(column: Column, values: Floats) -> Floats:
    return np.round(values) if column.kind == "integer" else values


def _normal(
    column: Column, centre: float, sd: float, ends: tuple[float, float] | None = None
) -> Marginal:
    scored = ScoredColumn.linear(np.zeros(0), centre, sd, ends)
    words = f"normal, with a mean of {centre:.3g} and a standard deviation of {sd:.3g}"
    words += ", in whole numbers" * (column.kind == "integer")
    return Marginal(lambda z: _rounded(column, scored.values(z)), words, scored.bounded)


def _log_normal(column: Column, median: float) -> Marginal:
    words = f"log-normal, with a median of {median:.3g} and a log standard deviation of {_LOG_SD}"
    return Marginal(lambda z: _rounded(column, np.exp(log(median) + _LOG_SD * z)), words)


def _poisson(column: Column) -> Marginal:
    counts = np.arange(10.0 * _MEAN_COUNT)
    chances = _MEAN_COUNT**counts / factorial(counts)
    return _discrete(column, [*counts], chances, f"Poisson, with a mean of {_MEAN_COUNT}")


def _binomial(column: Column, trials: int) -> Marginal:
    counts = np.arange(min(trials, 1_000) + 1.0)  # the coefficients of many more overflow
    words = f"binomial, out of {counts[-1]:g}"
    return _discrete(column, [*counts], binom(counts[-1], counts), words)


def _among(column: Column, values: Sequence[Any]) -> Iterator[Marginal]:
    """Equally often each of some values, then usually one of them, and then always one."""
    shown = [f'"{value}"' if isinstance(value, str) else f"{value:g}" for value in values]
    if others := len(values) - 1:
        listed = f"{' or '.join(shown)}" if others < _CATEGORIES else f"each of {others + 1} values"
        yield _discrete(column, values, np.ones(len(values)), f"equally often {listed}")
    for chance, often in ((_USUAL, "usually"), (1.0, "always"))[not others :]:
        for one, text in zip(np.eye(len(values)), shown, strict=True):
            chances = np.where(one, chance, (1 - chance) / max(others, 1))
            yield _discrete(column, values, chances, f"{often} {text}")


def _discrete(column: Column, values: Sequence[Any], chances: Any, words: str) -> Marginal:
    thresholds = ndtri(np.minimum(np.cumsum(chances) / np.sum(chances), 1))[:-1]
    cells: Any = np.array(values, dtype=float) if column.kind in ("number", "integer") else None
    if column.kind == "boolean":
        cells = pd.array(values, dtype="boolean")
    elif cells is None:
        cells = pd.Categorical(values, pd.Index(column.levels or sorted(values), dtype="str"))
    return Marginal(lambda z: cells[thresholds.searchsorted(z)], words)
