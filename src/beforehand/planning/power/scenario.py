"""The population that studies are drawn from, and the true value of each estimand in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import NamedTuple

import numpy as np

from beforehand.analysis.absence import null_values
from beforehand.analysis.estimation import Estimation
from beforehand.analysis.logic import FALSE, UNKNOWN, combine, truth_of
from beforehand.calls import argument
from beforehand.contract import Contract, Plan, TableSpec
from beforehand.contract.forks import alternatives, chosen
from beforehand.contract.models.scripts import script_terms_in
from beforehand.contract.models.tested import columns_of, model_terms_in
from beforehand.contract.plan import (
    Clause,
    Model,
    Quantity,
    Rule,
    TablePlan,
    Term,
    clauses_in,
    terms_in,
)
from beforehand.contract.row_expressions import Cell, columns_in, parts_of, summaries_in
from beforehand.errors import Refusal
from beforehand.planning.power.column_generator import column_generators
from beforehand.planning.power.design import model_design
from beforehand.planning.power.effects import (
    StatedEffect,
    read_effects,
    with_effects,
    with_true_values,
)
from beforehand.planning.power.model_effects import ModelEffects, TrueModels
from beforehand.planning.power.model_generator import ModelGenerator
from beforehand.planning.power.outcome_columns import (
    OutcomeColumns,
    follows_models,
    generating_models,
)
from beforehand.planning.power.piloted import from_pilot
from beforehand.planning.power.population import Noise, Population, PopulationTable, sampling_unit
from beforehand.planning.power.scripted import ScriptValues, script_values
from beforehand.planning.power.sources import StatedMeasures, from_design
from beforehand.stats.models.data import is_nested
from beforehand.tables import Table
from beforehand.tables.groups import group_codes, unit_codes

_BALANCED, _NOISY = 0.1, 0.9
"""Tolerances, as shares of the population's own 95% interval: about 0.4 and 3.5 standard errors."""
_ROUNDING = 1e-7
_BY_CHANCE = 5e-4  # the p value at 3.5 standard errors


@dataclass(frozen=True)
class Scenario:
    plan: Plan
    """The registered plan, without the parts that no verdict or gate needs."""
    population: Population
    varied: str
    """What n counts: the units of the first table that a verdict reads."""
    assumptions: Sequence[str]
    holds: Mapping[str, bool | None]
    cautions: Sequence[str] = ()
    truth: Mapping[str, float | None] = field(default_factory=dict)
    failing_gates: Sequence[str] = ()
    screening: Mapping[str, TablePlan] = field(default_factory=dict)
    """The rules that each study's rows go through, if they are not all to count."""


@np.errstate(all="ignore")
def scenario_of(
    plan: Plan,
    stated: Mapping[str, float],
    noise: Noise,
    pilot: Mapping[str, Table] | None,
    seed: int,
) -> Scenario:
    effects = read_effects(plan, stated)
    models = generating_models(
        _models_in(_quantities(plan, effects)), _models_in([e.quantity for e in effects])
    )
    columns = OutcomeColumns.of(plan, models)
    if models:
        pilot = pilot and columns.pilot(plan, pilot)
        if pilot is None:
            trials = dict(columns.trials(plan, models, noise.constants))
            noise = replace(noise, constants={**noise.constants, **trials})
        plan, (effects, models) = columns.plan(plan), columns.rewritten((effects, models))
    quantities = _quantities(plan, effects)
    terms = list(dict.fromkeys(term for quantity in quantities for term in terms_in(quantity)))
    terms.sort(key=lambda term: term.table not in plan.contract.looked_tables)  # its n varies
    plan = _reduced(plan, terms)
    population, words = _without_effects(plan, terms, models, noise, pilot, seed)
    if effects:
        words.insert(
            0, f"The true values are {', '.join(f'{n} = {v:g}' for n, v in stated.items())}."
        )
    clauses = plan.verdict_clauses + plan.gate_clauses
    named = {name: plan.estimands[name] for clause in clauses for name in clause.estimands}
    others = [each for estimand in named.values() for each in alternatives(estimand.quantity)]
    others = [quantity for quantity in others if not script_terms_in(quantity)]
    scripted = [effect for effect in effects if script_terms_in(effect.quantity)]
    drawn = [effect for effect in effects if effect not in scripted]
    plain = [effect for effect in drawn if not follows_models(effect.quantity, models)]
    apart = [quantity for quantity in others if not follows_models(quantity, models)]
    generators = column_generators(population, [effect.quantity for effect in plain])
    population = population.filled_by(with_effects(plan, population, generators, plain, apart))
    true = TrueModels()
    if models:
        modelled = ModelEffects(plan, population, [e for e in drawn if e not in plain])
        population, true = modelled.population(models, noise, pilot, others)

    varied = sampling_unit(terms[0].table, plan.tables[terms[0].table].spec)
    scripts = script_values(plan, quantities, scripted, population, varied, seed)
    truth = Truth(plan, population, true.generators, effects, scripts, piloted=pilot is not None)
    for clause in plan.verdict_clauses:
        if (unknown := truth.value(clause.quantity)).value is None:
            raise Refusal(
                f"{clause.subject} has no value in the simulated data ({unknown.reason}); state "
                f"its parts as effects, or use {argument('pilot', True)}"
            )
    screening = {}
    if pilot is None and (leaving := list(dropout_in_words(plan))):
        population, words = with_dropout(population), [*words, *leaving]
        screening = {n: _on_missing_rows(plan.tables[n], t) for n, t in population.tables.items()}
    return Scenario(
        plan=scripts.shifted(replace(plan, estimands=named)),
        screening=screening,
        population=population,
        varied=varied,
        assumptions=list(dict.fromkeys([*words, *true.assumptions, *scripts.assumptions])),
        cautions=list(dict.fromkeys(true.cautions)),
        truth={name: truth.shown(estimand.quantity) for name, estimand in plan.estimands.items()},
        holds={name: truth.holds(verdict.rule) for name, verdict in plan.verdicts.items()},
        failing_gates=[
            name
            for name, gate in plan.gates.items()
            if truth.holds(gate.require) is False and not gate.chooses
        ],
    )


def _expected_dropout(spec: TableSpec) -> float:
    """`dropout: true` gives no share."""
    return spec.dropout if spec.dropout and spec.dropout < 1 else 0.0


def with_dropout(population: Population) -> Population:
    tables = {
        n: replace(t, dropout=_expected_dropout(t.spec)) for n, t in population.tables.items()
    }
    return replace(population, tables=tables)


def dropout_in_words(plan: Plan) -> Iterator[str]:
    for name, table in plan.tables.items():
        if share := _expected_dropout(table.spec):
            units = plan.contract.unit_noun(name).many
            yield f"Of the {units}, {100 * share:g}% drop out, completely at random."


def as_laid_out(plan: TablePlan, table: PopulationTable) -> TablePlan:
    """A table's plan, with the rows that each simulated unit really has as `rows_per_unit`."""
    sizes = np.bincount(table.units) * table.crossed_drawn / table.crossed_count
    even = plan.spec.rows_per_unit and sizes.min() == sizes.max()
    rows = {"rows_per_unit": round(sizes[0]) if even else None}
    return replace(plan, spec=plan.spec.model_copy(update=rows))


def _on_missing_rows(plan: TablePlan, table: PopulationTable) -> TablePlan:
    """Keep the rules that say which rows a unit should have, and what it costs to lack some."""
    known = {str(name) for name, cells in table.rows.items() if cells.notna().all()}
    design, plan = known - table.outcomes.keys(), as_laid_out(plan, table)
    design &= {*plan.spec.key, *plan.spec.strata_columns}
    usable = plan.spec.usable and plan.spec.planned_units  # no quota holds at another size
    unread = {"optional": tuple(plan.spec.columns.keys() - known), "n": None, "usable": usable}
    return replace(
        plan,
        spec=plan.spec.model_copy(update=unread),
        select=plan.select if columns_in(plan.select) <= design else None,
        exclude={name: rule for name, rule in plan.exclude.items() if columns_in(rule) <= design},
    )


def _quantities(plan: Plan, effects: Sequence[StatedEffect]) -> list[Quantity]:
    clauses = plan.verdict_clauses + plan.gate_clauses
    return [clause.quantity for clause in clauses] + [effect.quantity for effect in effects]


def _models_in(quantities: Sequence[Quantity]) -> list[Model]:
    return list(dict.fromkeys(term.model for term in model_terms_in(*quantities)))


def _without_effects(
    plan: Plan,
    terms: Sequence[Term],
    generating: Sequence[Model],
    noise: Noise,
    pilot: Mapping[str, Table] | None,
    seed: int,
) -> tuple[Population, list[str]]:
    """The population as the design or the pilot gives it, and its assumptions in words."""
    read = _models_in(terms)
    if pilot is None:
        designs = {
            name: model_design(
                table.spec, *([m for m in own if m.table == name] for own in (read, generating))
            )
            for name, table in plan.tables.items()
        }
        measures = StatedMeasures(plan, terms, noise, designs, seed)
        population, words = from_design(plan, terms, noise, seed, designs, measures)
    else:
        population = with_pilot_groups(from_pilot(plan, pilot, seed), read, pilot)
        held = pilot[terms[0].table].flow.units
        units = plan.contract.noun(plan.tables[terms[0].table].spec.unit or "row").many
        words = [f"{units.capitalize()} are drawn, with replacement, from the pilot's {held:,}."]
    return with_gold_subsets(with_nested_groups(population, terms), plan), words


def with_pilot_groups(
    population: Population, models: Sequence[Model], pilot: Mapping[str, Table]
) -> Population:
    """A drawn unit gets new groups inside it. The items stay, since their effects are drawn."""
    tables = dict(population.tables)
    for model in models:
        table, rows = tables[model.table], pilot[model.table].rows
        units, spec = unit_codes(rows, table.spec.unit), table.spec
        ids = sorted(columns_of(model.formula.groupings) - {spec.unit, spec.crossed})
        inside = (name for name in ids if is_nested(group_codes(rows, [name]), units))
        nested = [*table.nested, *(name for name in inside if not spec.columns[name].level_count)]
        tables[model.table] = replace(
            table, nested=tuple(dict.fromkeys(nested)), crossed_period=table.crossed_count
        )
    return replace(population, tables=tables)


def _reduced(plan: Plan, terms: Sequence[Term]) -> Plan:
    """The plan with only the tables and estimands that these terms need."""
    tables = {}
    for name in dict.fromkeys(term.table for term in terms):
        spec = plan.tables[name].spec
        for column in _columns_read(term for term in terms if term.table == name):
            if column in (spec.unit, spec.crossed):
                raise Refusal(
                    f'a rule or gate singles out levels of "{column}", which are what a simulation '
                    "draws afresh; set that rule aside while you run `power`"
                )
        # Rows that are their own units are drawn with replacement, so their key would repeat.
        unkeyed = spec if spec.unit else spec.model_copy(update={"key": ()})
        tables[name] = replace(plan.tables[name], spec=unkeyed)
    needed, models = set(terms), _models_in(terms)
    estimands = {
        name: replace(estimand, baseline=None)
        for name, estimand in plan.estimands.items()
        if all(
            term in needed or getattr(term, "model", None) in models
            for term in terms_in(estimand.quantity)
        )
    }
    return replace(plan, contract=on_intervals(plan.contract), tables=tables, estimands=estimands)


def on_intervals(contract: Contract) -> Contract:
    """No posterior is sampled for a simulated study. A Bayes factor needs no sampler."""
    unsampled = {} if contract.decide == "factor" else {"bayes": None, "decide": "interval"}
    return contract.model_copy(update=unsampled)


def _columns_read(terms: Iterator[Term]) -> Iterator[str]:
    for term in terms:
        yield from dict(term.levels)
        rows = [*term.arguments, term.where]
        rows += (
            row for summary in summaries_in(*rows) for row in (*summary.arguments, summary.where)
        )
        parts = (part for row in rows for part in parts_of(row, within_summaries=False))
        yield from (part.column for part in parts if isinstance(part, Cell))


def with_nested_groups(population: Population, terms: Sequence[Term]) -> Population:
    """A term may count once each problem of a passage. No two drawn passages may share one."""
    tables = dict(population.tables)
    for term in terms:
        table = tables[term.table]
        if term.per and Cell(table.sampled) not in term.per:
            columns = sorted(set().union(*map(columns_in, term.per)) - {table.spec.crossed})
            ids = [name for name in columns if not table.spec.columns[name].level_count]
            tables[term.table] = replace(table, nested=(*dict.fromkeys([*table.nested, *ids]),))
    return replace(population, tables=tables)


def with_gold_subsets(population: Population, plan: Plan) -> Population:
    tables = {
        name: replace(table, with_gold=plan.tables[name]) if table.spec.gold else table
        for name, table in population.tables.items()
    }
    return replace(population, tables=tables)


class TrueValue(NamedTuple):
    value: float | None
    tolerance: float = 0.0
    """The population is finite, so a difference this small is treated as none."""
    reason: str | None = None


class Truth:
    def __init__(
        self,
        plan: Plan,
        population: Population,
        models: Sequence[ModelGenerator],
        effects: Sequence[StatedEffect],
        scripts: ScriptValues,
        *,
        piloted: bool,
    ) -> None:
        interval = plan.contract.interval.model_copy(update={"method": "t"})
        plan = replace(plan, contract=plan.contract.model_copy(update={"interval": interval}))
        self._estimation = Estimation.on_tables(
            plan, {n: t.whole() for n, t in population.tables.items()}
        )
        self._population, self._models, self._piloted = population, models, piloted
        self._scripts = scripts
        self._stated = {effect.quantity: effect.value for effect in effects}
        self._stated_terms = {term for effect in effects for term in terms_in(effect.quantity)}

    def value(self, quantity: Quantity) -> TrueValue:
        gates = self._estimation.registered.gates
        quantity, _ = chosen(quantity, lambda name: bool(self.holds(gates[name].require)))
        known = with_true_values(self._scripts.known(quantity), self._models)
        if isinstance(known, float):
            if not isfinite(known):
                return TrueValue(None, reason="the model that gives its outcome has no such value")
            values = (
                (m.true_value(t), m.sigma) for m in self._models for t in model_terms_in(quantity)
            )
            size = max((max(abs(v), sigma) for v, sigma in values if v is not None), default=0.0)
            return TrueValue(self._stated.get(quantity, known), _ROUNDING * size)
        measured = self._estimation.estimate(self._estimation.measure(known), 0.95, ())
        if measured.test:
            return TrueValue(measured.estimate if measured.test.p_value < _BY_CHANCE else 0.0)
        width = (
            0.0 if measured.low is None or measured.high is None else measured.high - measured.low
        )
        value = measured.estimate
        if value is not None and any(map(self._is_noisy, terms_in(known))):
            value = _snapped(value, null_values(quantity), width * _NOISY)
        return TrueValue(value, width * _BALANCED, measured.reason)

    def _is_noisy(self, term: Term) -> bool:
        """A population's means are exact, and its other summaries are left to chance."""
        if term in self._stated_terms:
            return False
        if follows_models(term, [each.model for each in self._models]):
            return True
        choosing = columns_in(term.where).union(dict(term.levels))
        by_design = choosing.isdisjoint(self._population.tables[term.table].outcomes)
        exact = by_design and not (term.estimator.relates or term.estimator.measures == "spread")
        return not (self._piloted or (exact and not term.constants))

    def shown(self, quantity: Quantity) -> float | None:
        """The stated value, or the measured one to three digits."""
        if quantity in self._stated:
            return self._stated[quantity]
        value, tolerance, _ = self.value(quantity)
        if value is None:
            return None
        return float(f"{_snapped(value, [0.0], tolerance):.3g}")

    def holds(self, rule: Rule) -> bool | None:
        """None if the truth is on the rule's boundary."""

        def truth(clause: Clause) -> object:
            value, tolerance, _ = self.value(clause.quantity)
            return (
                FALSE if value is None else truth_of(clause, value - tolerance, value + tolerance)
            )

        whole = combine(rule, map(truth, clauses_in(rule)))
        return None if whole == UNKNOWN else bool(whole)


def _snapped(value: float, marks: Iterable[float], tolerance: float) -> float:
    return next((mark for mark in marks if abs(value - mark) <= tolerance), value)
