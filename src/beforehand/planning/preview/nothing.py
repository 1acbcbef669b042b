"""The value that each quantity has when nothing is there.

A contrast, slope or coefficient has its null value as soon as the outcomes are unrelated to the
conditions. A difference between two columns, or one mean against a bound, does not: the columns
must be moved until it lies on its null value, or on that bound.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from math import isclose, isnan
from typing import TypeAlias

import numpy as np

from beforehand.analysis.absence import finite_bounds, null_values
from beforehand.analysis.logic import TRUE, UNKNOWN, combine, truth_of
from beforehand.calls import argument
from beforehand.contract.forks import alternatives
from beforehand.contract.linear_forms import linear
from beforehand.contract.plan import (
    Clause,
    ModelTerm,
    Operation,
    Plan,
    Quantity,
    ScriptTerm,
    Term,
    clauses_in,
    terms_in,
)
from beforehand.contract.row_expressions import (
    GroupSummary,
    RowExpression,
    RowOperation,
    columns_in,
    conjuncts,
)
from beforehand.errors import Refusal
from beforehand.planning.power.column_generator import column_generators
from beforehand.planning.power.effects import (
    StatedEffect,
    true_values,
    with_effects,
    with_true_values,
)
from beforehand.planning.power.population import Population, PopulationTable
from beforehand.planning.power.scenario import Scenario
from beforehand.planning.power.sources import relates_two
from beforehand.planning.preview.roles import outcomes_of
from beforehand.stats.operators import OPERATORS
from beforehand.tables import Table
from beforehand.tables.groups import Floats

Counted: TypeAlias = Callable[[PopulationTable], Table]
_STEP = 1e-5


def _pooled(term: Term) -> Term:
    """A term over all the rows, which is what it estimates once the conditions do not matter.

    A condition on its own outcome still does.
    """
    arguments, outcomes = tuple(map(_pooled_row, term.arguments)), outcomes_of(term)
    own = tuple(each for each in conjuncts(term.where) if columns_in(each) & outcomes)
    where = RowOperation("and", own) if own else None
    whole = replace(term, arguments=arguments, levels=(), where=where)
    return replace(whole, settings=(), over=None) if isinstance(whole, ModelTerm) else whole


def _pooled_row(row: RowExpression) -> RowExpression:
    if isinstance(row, GroupSummary):
        return replace(row, where=None)
    if isinstance(row, RowOperation):
        return RowOperation(row.operator, tuple(map(_pooled_row, row.operands)))
    return row


def _is_an_effect(term: Term) -> bool:
    """Whether a term sets outcomes against conditions by itself. A script's is taken to."""
    if isinstance(term, ModelTerm):
        return bool(term.key)
    return relates_two(term) or term.estimator.compares_groups or isinstance(term, ScriptTerm)


@np.errstate(all="ignore")
def _value(quantity: Quantity, level: Callable[[Term], float]) -> float:
    """A quantity with no effects, where each pooled term that is no effect has some level."""

    def of(part: Term | Operation | None) -> float:
        if isinstance(part, Operation):
            return float(OPERATORS[part.operator](*(_value(o, level) for o in part.operands)))
        if part is None:
            return 1.0
        return null_values(part)[0] if _is_an_effect(part) else level(_pooled(part))

    return sum(weight * of(part) for part, weight in linear(quantity).items())


def _level_terms(quantity: Quantity) -> list[Term]:
    seen: dict[Term, float] = {}
    _value(quantity, lambda term: seen.setdefault(term, 0.5))
    return list(seen)


def _steady(quantity: Quantity, terms: list[Term], levels: Iterable[Floats]) -> float | None:
    """A quantity's value, if it is the same at two sets of levels of its terms."""
    first, second = (
        _value(quantity, dict(zip(terms, own, strict=True)).__getitem__) for own in levels
    )
    steady = isclose(first, second, abs_tol=1e-9) or np.isnan([first, second]).all()
    return round(first, 9) if steady else None


def contrast_value(quantity: Quantity) -> float | None:
    """Its value once the conditions do not matter, if that settles it. 0 / 0 is NaN."""
    terms = _level_terms(quantity)
    return _steady(quantity, terms, np.random.default_rng(0).uniform(0.2, 0.8, (2, len(terms))))


def _even_value(quantity: Quantity) -> float | None:
    """Its value if all the columns are alike too, if that settles it."""
    terms = _level_terms(quantity)
    return _steady(quantity, terms, np.full((len(terms), 2), [0.3, 0.6]).T)


def _levels_to_set(plan: Plan) -> tuple[list[StatedEffect], list[StatedEffect]]:
    """The values that columns must be moved to give, and those that no such move would change.

    Differences between columns come first, and then the verdicts' bounds, the primary ones first.
    A quantity that follows from earlier ones gets no value of its own.
    """
    verdicts = sorted(plan.verdicts.values(), key=lambda verdict: not verdict.primary)
    clauses = [clause for verdict in verdicts for clause in clauses_in(verdict.rule)]
    named = {q: c.subject for c in clauses for q in alternatives(c.quantity)}
    named |= {q: name for name, e in plan.estimands.items() for q in alternatives(e.quantity)}
    wanted = [StatedEffect(n, q, v) for q, n in named.items() if (v := _even_value(q)) is not None]
    for clause in clauses:
        bound = finite_bounds(clause)[0]
        wanted += (StatedEffect(clause.subject, q, bound) for q in alternatives(clause.quantity))
    wanted = [e for e in wanted if contrast_value(e.quantity) is None and not isnan(e.value)]
    measures = [*{_measure(t): 0 for effect in wanted for t in _level_terms(effect.quantity)}]
    kept, fixed, gradients = list[StatedEffect](), list[StatedEffect](), list[Floats]()
    for effect in wanted:
        if not (gradient := _gradient(effect.quantity, measures)).any():
            fixed.append(effect)
        elif np.linalg.matrix_rank(np.array([*gradients, gradient]), tol=1e-3) > len(kept):
            kept.append(effect)
            gradients.append(gradient)
    return kept, fixed


def _measure(term: Term) -> object:
    """A mean, a median and a prediction of one outcome all move together."""
    return term.table, term.arguments[:1], term.estimator.measures == "spread"


def _gradient(quantity: Quantity, measures: Sequence[object]) -> Floats:
    """How a quantity follows each measure's level, where all are alike. Its length is 1, or 0."""

    def slope(measure: object) -> float:
        moved = _value(quantity, lambda term: 0.5 + _STEP * (_measure(term) == measure))
        return round((moved - _value(quantity, lambda _: 0.5)) / _STEP, 6)

    slopes = np.nan_to_num([slope(measure) for measure in measures])
    return np.asarray(slopes / (np.linalg.norm(slopes) or 1))


def not_hidden(name: str) -> Refusal:
    return Refusal(
        f"shuffling would not hide {name}, so this would be a look at the sample; run `preview` "
        f"without {argument('sample')}"
    )


@np.errstate(all="ignore")
def with_nothing_there(scenario: Scenario, of_sample: Counted | None = None) -> Scenario:
    """Set the levels that verdicts judge, and say which verdicts then hold.

    A sample's own levels are results, so it is refused if one cannot be set. `of_sample` gives
    those of its rows that count.
    """
    plan, population, words = scenario.plan, scenario.population, list(scenario.assumptions)
    verdicts = {
        name: verdict
        for name, verdict in plan.verdicts.items()
        if all(_is_held(clause.quantity, population) for clause in clauses_in(verdict.rule))
    }
    estimands = {n: e for n, e in plan.estimands.items() if _is_held(e.quantity, population)}
    held, counted = replace(plan, verdicts=verdicts, estimands=estimands), PopulationTable.whole
    levels, fixed = _levels_to_set(held)
    if of_sample and fixed:
        raise not_hidden(fixed[0].name)
    if levels:
        try:
            terms = [term for effect in levels for term in _level_terms(effect.quantity)]
            start = column_generators(population, terms)
            moved = with_effects(plan, population, start, levels, (), of_sample or counted)
        except Refusal:
            if of_sample:
                raise not_hidden(levels[0].name) from None
        else:
            population = population.filled_by(moved)
            stated = ", ".join(f"{each.name} = {each.value:g}" for each in levels)
            words.append(f"Whole columns are then moved, so that {stated}.")
    values = _values(held, population, of_sample or counted)
    truths = {name: (_truth(c, values) for c in clauses_in(v.rule)) for name, v in verdicts.items()}
    holds = {name: bool(combine(v.rule, truths[name]) == TRUE) for name, v in verdicts.items()}
    return replace(scenario, population=population, assumptions=words, holds=holds)


def _is_held(quantity: Quantity, population: Population) -> bool:
    return all(term.table in population.tables for term in terms_in(quantity))


def _values(plan: Plan, population: Population, counted: Counted) -> dict[Quantity, float]:
    """The true value of each quantity that a verdict may judge."""
    judged = (each for clause in plan.verdict_clauses for each in alternatives(clause.quantity))
    values = {quantity: contrast_value(quantity) for quantity in judged}
    if levels := [quantity for quantity, value in values.items() if value is None]:
        plain = [with_true_values(quantity, ()) for quantity in levels]
        values |= zip(levels, true_values(plan, population, plain, counted), strict=True)
    return {quantity: float(value or 0) for quantity, value in values.items()}


def _truth(clause: Clause, values: Mapping[Quantity, float]) -> float:
    """A value on a bound does not satisfy it, since to confirm it there is a test's error."""

    def at(value: float) -> float:
        near = (
            isclose(value, b, rel_tol=5e-3, abs_tol=1e-3 * (not b)) for b in finite_bounds(clause)
        )
        return UNKNOWN if any(near) or isnan(value) else float(truth_of(clause, value, value))

    truths = {at(values[each]) for each in alternatives(clause.quantity)}
    return truths.pop() if len(truths) == 1 else UNKNOWN
