"""Gives a population its models' outcomes, with coefficients that have the stated effects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from beforehand.analysis.estimation import Estimation
from beforehand.calls import argument
from beforehand.contract import Plan
from beforehand.contract.models.tested import (
    columns_of,
    columns_varying,
    model_terms_in,
    tested_terms,
)
from beforehand.contract.plan import (
    Model,
    ModelTerm,
    Quantity,
    terms_in,
)
from beforehand.errors import Refusal
from beforehand.planning.power.effects import StatedEffect, is_known, with_effects
from beforehand.planning.power.model_generator import (
    ModelGenerator,
    ModelRows,
    are_alike,
    as_cells,
    is_effect,
)
from beforehand.planning.power.model_parameters import (
    covariates_of,
    described,
    piloted_parameters,
    stated_parameters,
    with_covariates,
)
from beforehand.planning.power.outcome_columns import drawn_columns, reads_outcome
from beforehand.planning.power.population import Noise, Population
from beforehand.stats.models import COEFFICIENT, JOINT_TEST, RANDOM_SD
from beforehand.stats.models.data import Factor
from beforehand.stats.statistic import NoInterval
from beforehand.tables import Table

_EXACTLY = 1e-9


@dataclass(frozen=True)
class TrueModels:
    """The models that outcomes are drawn from, and what the user is told of them."""

    generators: Sequence[ModelGenerator] = ()
    assumptions: Sequence[str] = ()
    cautions: Sequence[str] = ()


class ModelEffects:
    """Unstated coefficients stay as they are: zero, or the pilot's."""

    def __init__(self, plan: Plan, population: Population, effects: Sequence[StatedEffect]) -> None:
        self._plan, self._population = plan, population
        self._effects = effects
        self._cautions: list[str] = []

    def population(
        self,
        models: Sequence[Model],
        noise: Noise,
        pilot: Mapping[str, Table] | None,
        others: Sequence[Quantity],
    ) -> tuple[Population, TrueModels]:
        if pilot is None:
            for model in models:
                self._add_any_outcome(model)
            start = [self._stated(model, number, noise) for number, model in enumerate(models)]
        else:
            start = list(self._piloted(models, noise, pilot))
        for effect in self._effects:
            _require_source(effect, start)
        start = [replace(self._with_sizes(each), free=self._free(each)) for each in start]
        kept = [quantity for quantity in others if is_known(quantity, start)]
        generators = with_effects(self._plan, self._population, start, self._effects, kept)
        # An outcome that predicts another is drawn once for each of the population's rows.
        predictors = columns_of(v for g in generators for v in g.rows.frame.formula.predictors)
        for _ in [each for each in generators if drawn_columns(each.model) & predictors]:
            self._population = self._population.filled_by(generators)
            generators = [replace(each, rows=self._rows_like(each)) for each in generators]
        population = self._population = self._population.filled_by(generators)
        words = [
            " ".join(described(g, self._rows_like(g), self._plan.contract.unit_noun(g.table)))
            for g in generators
        ]
        afresh = [each for each in generators if not drawn_columns(each.model) & predictors]
        tables = {
            name: replace(table, generators=[each for each in afresh if each.table == name])
            for name, table in population.tables.items()
        }
        return replace(population, tables=tables), TrueModels(generators, words, self._cautions)

    def _add_any_outcome(self, model: Model) -> None:
        """A row needs an outcome before it counts in a model. These are replaced later."""
        table, outcome = self._population.tables[model.table], model.formula.outcome
        rows, categories = table.rows.copy(deep=False), list(outcome.levels)
        for name in drawn_columns(model):
            if model.family.outcome.is_ordered and not categories:
                if name not in table.spec.ranges:
                    raise Refusal(f'list the levels of "{outcome.name}", or register its range')
                low, high = table.spec.ranges[name]
                categories = [str(level) for level in range(round(low), round(high) + 1)][:100]
            values = (np.arange(len(rows)) % (len(categories) or 2)).astype(np.float64)
            rows[name] = as_cells(values, table.spec.columns[name], categories)
        tables = {**self._population.tables, model.table: replace(table, rows=rows)}
        self._population = replace(self._population, tables=tables)

    def _rows(self, model: Model, number: int = 0) -> ModelRows:
        try:
            return ModelRows(model, model.formulas[number], self._population.tables[model.table])
        except NoInterval as lack:
            raise Refusal(
                f'the model "{model.name}" cannot be simulated, since {lack}; for a number that '
                'must be positive, register its range or state "mean(COLUMN)" as an effect; or '
                f"hold it fixed with {argument('constants')}, or use {argument('pilot', True)}"
            ) from None

    def _rows_like(self, model: ModelGenerator) -> ModelRows:
        return self._rows(model.model, model.model.formulas.index(model.rows.frame.formula))

    def _own_terms(self, model: Model, kind: object) -> dict[ModelTerm, float]:
        """The stated values of a model's lone terms of one kind."""
        stated = ((effect.quantity, effect.value) for effect in self._effects)
        return {
            term: value
            for term, value in stated
            if isinstance(term, ModelTerm)
            and term.estimator is kind
            and are_alike(term.model, model)
        }

    def _stated(self, model: Model, number: int, noise: Noise) -> ModelGenerator:
        generator = stated_parameters(
            self._rows(model), number, noise, self._own_terms(model, RANDOM_SD)
        )
        clauses, keys = self._plan.verdict_clauses, generator.rows.data.x.keys
        tested = columns_of(
            v for c in clauses for _, t in tested_terms(model, c.quantity) for v in t.variables
        )
        covariates = [
            at for at in covariates_of(generator, tested) if at not in self._free(generator)
        ]
        if covariates and noise.correlation_stated:
            return with_covariates(generator, covariates, noise.correlation)
        if covariates:
            names = ", ".join(keys[at][0][0] for at in covariates)
            self._cautions.append(
                f"Here {names} predicts nothing, so adjusting for it gains no power. Say how well "
                f"it predicts {model.formula.outcome.name} with {argument('correlation')}."
            )
        return generator

    def _piloted(
        self, models: Sequence[Model], noise: Noise, pilot: Mapping[str, Table]
    ) -> Iterator[ModelGenerator]:
        fits = Estimation.on_tables(self._plan, pilot).terms
        for number, model in enumerate(models):
            attempts = fits.fitted(model)
            if not (used := attempts.used):
                raise Refusal(
                    f'the pilot gives the model "{model.name}" no fit, since '
                    f"{attempts.passed_over[-1][1]}; add to it, or state effects without "
                    f"{argument('pilot', True)}"
                )
            if attempts.passed_over or used.fit.solution.singular:
                self._cautions.append(
                    f'The pilot could not estimate every random effect of "{model.name}". One that '
                    "is taken as zero makes the power too high; state it as an effect, as in "
                    f'"{model.registered_name}[sd=GROUP, TERM]=VALUE".'
                )
            rows = self._rows(model, model.formulas.index(used.frame.formula))
            yield _with_sds(
                piloted_parameters(rows, number, noise, used), self._own_terms(model, RANDOM_SD)
            )

    def _with_sizes(self, model: ModelGenerator) -> ModelGenerator:
        """Give each whole term its stated Cohen's f, with its levels evenly spaced."""
        rows, coefficients = model.rows, model.coefficients
        for term, size in self._own_terms(model.model, JOINT_TEST).items():
            if not rows.data.family.linear or rows.data.blocks or rows.repeated:
                raise Refusal(
                    f"{term.text} has a Cohen's f only in a linear model with one row for each "
                    "unit; state its coefficients instead"
                )
            names = set(dict(term.key))
            coded = rows.frame.matrix(rows.frame.formula.fixed, {}, sum_to_zero=True)
            summed = np.linalg.lstsq(coded.values, rows.data.x.values @ coefficients)[0]
            kept = summed * [set(dict(key)) != names for key in coded.keys]
            pattern = np.ones(len(rows.data))
            for variable in (v for v in rows.frame.formula.predictors if v.name in names):
                own = rows.frame.values(variable, {})
                pattern *= own.codes - (len(own.levels) - 1) / 2 if isinstance(own, Factor) else own
            targets = np.column_stack([coded.values @ kept, pattern])
            rest, direction = np.linalg.lstsq(rows.data.x.values, targets)[0].T
            coefficients = rest + direction * size * model.sigma / rows.size_of(names, direction)
            coefficients[np.abs(coefficients) < _EXACTLY * np.abs(coefficients).max()] = 0
        return replace(model, coefficients=coefficients)

    def _free(self, model: ModelGenerator) -> list[int | None]:
        """The coefficients that the effects speak of. None is the baseline, with no intercept."""
        positions: set[int | None] = set()
        formula, keys = model.rows.frame.formula, model.rows.data.x.keys
        for term in (term for effect in self._effects for term in terms_in(effect.quantity)):
            if not isinstance(term, ModelTerm):
                if not reads_outcome(term, model.model):
                    continue
                columns = term.columns
            elif not are_alike(term.model, model.model) or term.estimator in (
                JOINT_TEST,
                RANDOM_SD,
            ):
                continue
            elif term.estimator is COEFFICIENT:
                positions |= {model.rows.data.x.position(term.key)} - {None}
                continue
            else:
                columns = set().union(*map(columns_varying, (term.over, *dict(term.settings))))
            terms = [t.variables for t in formula.fixed if columns_of(t.variables) <= columns]
            names = [{variable.name for variable in variables} for variables in terms]
            positions.update(at for at, key in enumerate(keys) if set(dict(key)) in names)
            positions.update([None] * (not model.model.family.has_intercept))
        return sorted(positions, key=str)


def _with_sds(model: ModelGenerator, sds: Mapping[ModelTerm, float]) -> ModelGenerator:
    """Replace some of a pilot's standard deviations, and keep its correlations."""
    effects = [*model.sds()]
    wanted = [
        next((sd for term, sd in sds.items() if is_effect(term, group, key)), own)
        for group, key, own in effects
    ]
    rows = zip(effects, wanted, strict=True)
    factors = []
    for factor in model.factors:
        scaled = [
            row * sd / own if own else sd * axis
            for row, axis, ((_, _, own), sd) in zip(factor, np.eye(len(factor)), rows, strict=False)
        ]
        factors.append(np.array(scaled))
    return replace(model, factors=factors, sigma=next((sd for _, sd in rows), model.sigma))


def _require_source(effect: StatedEffect, generators: Sequence[ModelGenerator]) -> None:
    for term in model_terms_in(effect.quantity):
        if not is_known(term, generators):
            raise Refusal(
                f'the effect "{effect.name}" reads "{term.model.name}", whose outcome is drawn '
                "from another model; state effects on one model of each outcome"
            )
        if term.estimator in (RANDOM_SD, JOINT_TEST) and effect.value < 0:
            raise Refusal(f'the effect "{effect.name}" cannot be negative')
