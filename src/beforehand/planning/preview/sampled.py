"""A population from a sample, which shows how the analysis behaves and not what it would find."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pandas import DataFrame

from beforehand.analysis.estimation import Estimation
from beforehand.calls import argument
from beforehand.contract import Column
from beforehand.contract.plan import (
    Plan,
    ScriptTerm,
    TablePlan,
)
from beforehand.errors import Refusal
from beforehand.planning.power.piloted import from_pilot
from beforehand.planning.power.population import PopulationTable
from beforehand.planning.power.scenario import (
    Scenario,
    with_nested_groups,
    with_pilot_groups,
)
from beforehand.planning.preview.nothing import not_hidden, with_nothing_there
from beforehand.planning.preview.roles import roles_in
from beforehand.planning.preview.shuffle import Shuffle
from beforehand.planning.preview.simulated import screened_scenario, size_of
from beforehand.tables import Table
from beforehand.tables.exclusions import Screening, prepare

_SHUFFLES, _SHIFT = 8, 3


@np.errstate(all="ignore")
def shuffled(plan: Plan, name: str, frame: DataFrame, seed: int) -> Scenario:
    """Studies draw a sample's units with replacement, and then shuffle."""
    table, roles = plan.tables[name], roles_in(plan)[name]
    if table.joined:
        raise Refusal(
            f'"{name}" takes "{min(table.joined)}" from another table, and a sample is of one '
            f"table only; run `preview` without {argument('sample')}"
        )
    rows = Screening(frame, table).rows.reset_index(drop=True)
    if not (flow := prepare(frame, table).flow).rows:
        raise Refusal(
            f"no row of the sample would be analysed; `check` with {argument('sample')} says why"
        )
    sample, alone = {name: Table(rows, flow)}, replace(plan, tables={name: table})
    population = with_pilot_groups(from_pilot(alone, sample, seed, fewest=1), roles.models, sample)
    population = with_nested_groups(population, roles.terms)
    own = replace(population.tables[name], generators=[Shuffle.of(roles, rows)])
    held = plan.contract.unit_noun(name).counted(flow.units_held)
    words = (
        f"Each study draws from the sample's {held}, with replacement, and shuffles the outcomes "
        "against the conditions and predictors."
    )
    population = replace(population, tables={name: own})
    scenario = screened_scenario(plan, population, {name: table}, [words])
    for term in (term for term in roles.terms if isinstance(term, ScriptTerm)):
        if _shows_a_level(term, scenario, own):
            raise not_hidden(term.text)
    return with_nothing_there(scenario, _after_shuffle_and_rules(table))


def _after_shuffle_and_rules(plan: TablePlan) -> Callable[[PopulationTable], Table]:
    """A whole population has more units than the contract may list, so they are taken as text."""
    spec = plan.spec
    ids = {spec.unit: Column(kind="text")} if spec.unit and spec.columns[spec.unit].levels else {}
    plan = replace(plan, spec=spec.model_copy(update={"columns": spec.columns | ids}))
    return lambda table: prepare(table.filled_by(table.generators[0]).whole().rows, plan)


def _shows_a_level(term: ScriptTerm, scenario: Scenario, table: PopulationTable) -> bool:
    """Whether a script's term is the same in every shuffle, or follows some column's mean.

    Neither test depends on the term's own value, so a refusal tells nothing of that.
    """
    n = size_of(scenario)
    units = scenario.population.pick(scenario.varied, n, (0, 0))[0][scenario.varied]
    everyone = units, np.arange(table.crossed_count), np.arange(len(units))
    rules = scenario.screening[term.table]
    shuffles = [prepare(table.take(*everyone, [k]).rows, rules) for k in range(_SHUFFLES)]

    def estimate(counted: Table) -> float:
        value = Estimation.on_tables(scenario.plan, {term.table: counted}).point(term).estimate
        return np.nan if value is None else value

    first, *_ = values = [estimate(each) for each in shuffles]
    if (spread := np.ptp(values)) <= 1e-9 * abs(first):
        return True
    rows = shuffles[0].rows
    numbers = [name for name in table.outcomes if rows[name].dtype == float]
    moved = (rows.assign(**{n: rows[n] + _SHIFT * rows[n].std()}) for n in numbers)
    return any(abs(estimate(replace(shuffles[0], rows=r)) - first) > 2 * spread for r in moved)
