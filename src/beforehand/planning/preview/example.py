"""The one study that a preview's report and manuscript show."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from beforehand.analysis.estimation import Estimation
from beforehand.analysis.narrowing import followed_verdicts
from beforehand.analysis.pipeline import analyse
from beforehand.analysis.results import Analysis, Robustness
from beforehand.analysis.robustness import under_specifications
from beforehand.calls import argument
from beforehand.contract.forks import alternatives
from beforehand.contract.linear_forms import value_range
from beforehand.contract.models.scripts import script_terms_in
from beforehand.contract.plan import Clause, Plan, Term, clauses_in
from beforehand.errors import Refusal
from beforehand.planning.power.column_generator import column_generators
from beforehand.planning.power.effects import (
    CLOSELY,
    ROUGHLY,
    Precision,
    StatedEffect,
    with_effects,
)
from beforehand.planning.power.scenario import Scenario, as_laid_out
from beforehand.planning.power.studies import DrawnStudy, in_stages, until_it_stops
from beforehand.planning.preview.simulated import size_of
from beforehand.tables import Table
from beforehand.tables.exclusions import prepare_together


@dataclass(frozen=True)
class ExampleStudy:
    analysis: Analysis
    tables: Mapping[str, Table]
    robustness: Robustness | None


def example_study(scenario: Scenario, seed: int) -> ExampleStudy:
    """Draw one study, and give it all that `report` would: looks, stages, posterior and all."""
    plan, n = scenario.plan, size_of(scenario)
    study = DrawnStudy(scenario, n, (seed, 0))
    looks = None
    if plan.contract.looks:
        looks = until_it_stops(plan, n, lambda at: in_stages(plan, study.tables(at), at)[1]).looks
    look = looks.units if looks else None
    tables = in_stages(plan, study.tables(look or n), look)[0]
    analysis = analyse(plan, tables, look=look, fragility=True).model_copy(update={"looks": looks})

    def under(other: Plan) -> Mapping[str, Table]:
        """The same rows, under an alternative's exclusions."""
        plans = {name: other.tables[name] for name in tables}
        for name, table in scenario.population.tables.items():
            if name in plans and scenario.screening[name] != plan.tables[name]:
                plans[name] = as_laid_out(plans[name], table)
        return prepare_together(study.frames(look or n), plans)

    names = [name for name in followed_verdicts(plan) if not analysis.verdicts[name].skipped_stage]
    if not (plan.contract.robustness and names):
        return ExampleStudy(analysis, tables, None)
    return ExampleStudy(analysis, tables, under_specifications(plan, tables, look, under, names, 1))


@np.errstate(all="ignore")
def as_hoped(scenario: Scenario, effects: Sequence[StatedEffect], seed: int) -> Scenario:
    """Give a population the stated effects and, if that can be done, let its gates pass.

    Otherwise the report would be that of a study which went wrong.
    """
    if terms := script_terms_in(*(effect.quantity for effect in effects)):
        raise Refusal(
            f"nothing says which columns would move {terms[0].text}; state an effect on the "
            f"columns themselves, as in {argument('effects', {'slope(y, x)': 0.5})}"
        )
    stated = _with(scenario, effects, CLOSELY)
    n = size_of(scenario)
    estimation = Estimation.on_tables(scenario.plan, DrawnStudy(stated, n, (seed, 0)).tables(n))
    given = {effect.quantity for effect in effects}
    movable = (each for each in _to_pass(estimation) if not script_terms_in(each.quantity))
    passing = {each.quantity: each for each in movable if each.quantity not in given}
    with suppress(Refusal):
        return _with(scenario, [*effects, *passing.values()], ROUGHLY) if passing else stated
    return stated


def _with(scenario: Scenario, effects: Sequence[StatedEffect], precision: Precision) -> Scenario:
    """What verdicts judge stays where it was, as far as the effects allow."""
    if not effects:
        return scenario
    plan, population = scenario.plan, scenario.population
    judged = dict.fromkeys(q for c in plan.verdict_clauses for q in alternatives(c.quantity))
    others = [quantity for quantity in judged if not script_terms_in(quantity)]
    start = column_generators(population, [effect.quantity for effect in effects])
    moved = with_effects(plan, population, start, effects, others, precision=precision)
    return replace(scenario, population=population.filled_by(moved))


def _to_pass(estimation: Estimation) -> Iterator[StatedEffect]:
    """For each comparison that a failed gate missed, a value that is clear of its bound."""
    for gate in estimation.registered.gates.values():
        if not (gate.chooses or (result := estimation.judge(gate)).passed):
            for clause, check in zip(clauses_in(gate.require), result.checks, strict=True):
                limits = estimation.measure_of(clause).at(0.95).limits
                if not check.held and limits and isfinite(width := limits[1] - limits[0]):
                    yield StatedEffect(clause.subject, clause.quantity, _inside(clause, width))


def _inside(clause: Clause, width: float) -> float:
    """An interval's width past the bound, or halfway to the end of what is possible."""
    if clause.excludes is not None:
        return clause.excludes + width
    quantity = clause.quantity
    least, most = value_range(quantity) if isinstance(quantity, Term) else (-np.inf, np.inf)
    low, high = max(clause.low, least), min(clause.high, most)
    step = min(width, (high - low) / 2)
    return low + step if isfinite(clause.low) else high - step
