"""The true values of scripts' terms in a simulation, and how stated ones are brought about.

Nothing says which columns would move a script's term. So the script runs on the rows as they are
drawn, and its estimates and limits are moved by one amount. That is exact for an estimator which
moves with its effect, as a linear model's and two-stage least squares' do.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import scipy

from beforehand.analysis.estimation import Estimation
from beforehand.calls import argument
from beforehand.contract.models.scripts import script_terms_in
from beforehand.contract.plan import (
    Clause,
    Estimand,
    Operation,
    Plan,
    Quantity,
    ScriptTerm,
    terms_in,
)
from beforehand.errors import Refusal
from beforehand.planning.power.effects import StatedEffect, with_true_values
from beforehand.planning.power.population import Population
from beforehand.progress import progress
from beforehand.stats.design import Floats

Entry = TypeVar("Entry", Estimand, Clause)

_STUDIES, _PATIENCE, _UNITS = 200, 10, 100
_BY_CHANCE = 3.5 * np.sqrt(np.pi / 2)  # standard errors of a median, in those of a mean


@dataclass(frozen=True)
class ScriptValues:
    true: Mapping[ScriptTerm, float] = field(default_factory=dict)
    shifts: Mapping[ScriptTerm, float] = field(default_factory=dict)

    def known(self, quantity: Quantity) -> Quantity:
        """A quantity with each script's term at its true value."""
        return _substituted(quantity, self.true)

    def shifted(self, plan: Plan) -> Plan:
        moved = {term: Operation("+", (term, by)) for term, by in self.shifts.items()}

        def entry(each: Entry) -> Entry:
            return replace(each, quantity=_substituted(each.quantity, moved))

        return plan.changed(entry, entry)

    @property
    def assumptions(self) -> Iterator[str]:
        if names := ", ".join(term.text for term in self.shifts):
            yield (
                f"The script runs on rows without the stated effect, and its estimates of {names} "
                "are then moved to it, with their errors as they were."
            )


def script_values(
    plan: Plan,
    quantities: Sequence[Quantity],
    effects: Sequence[StatedEffect],
    population: Population,
    varied: str,
    seed: int,
) -> ScriptValues:
    """A term's value is its median over studies. A population is too large for many a script."""
    if not (terms := script_terms_in(*quantities)):
        return ScriptValues()
    for effect in effects:
        if not all(isinstance(term, ScriptTerm) for term in terms_in(effect.quantity)):
            raise Refusal(f'"{effect.name}" joins a script\'s term to another; state each apart')
    estimates = _estimates(plan, terms, population, varied, seed)
    medians = np.nanmedian(estimates, axis=0)
    quartiles = np.nanquantile(estimates, [0.25, 0.75], axis=0)
    spreads = (quartiles[1] - quartiles[0]) / 1.349
    by_chance = abs(medians) < _BY_CHANCE * spreads / np.sqrt(len(estimates))
    found = dict(zip(terms, np.where(by_chance, 0.0, medians).tolist(), strict=True))
    stated = _solved(effects, found)
    shifts = {term: value - found[term] for term, value in stated.items()}
    return ScriptValues(found | stated, shifts)


def _estimates(
    plan: Plan, terms: Sequence[ScriptTerm], population: Population, varied: str, seed: int
) -> Floats:
    """By study and term, at the registered size."""
    n, rows = population.sizes[varied] or _UNITS, []
    with progress("Running the script", _STUDIES, delay=1) as advance:
        for number in range(_STUDIES):
            estimation = Estimation.on_tables(plan, population.draw(varied, n, (seed, number)))
            points = [estimation.point(term) for term in terms]
            rows.append(np.array([point.estimate for point in points], dtype=float))
            if len(rows) == _PATIENCE and (never := np.isnan(rows).all(axis=0)).any():
                raise Refusal(
                    f"on simulated rows, {points[never.argmax()].reason}. Give a text column its "
                    f"levels with {argument('groups')}, state more effects, or use "
                    f"{argument('pilot', True)}"
                )
            advance(1)
    return np.array(rows)


def _solved(
    effects: Sequence[StatedEffect], start: Mapping[ScriptTerm, float]
) -> dict[ScriptTerm, float]:
    """Values of the stated effects' terms that give those effects."""
    if not (terms := script_terms_in(*(effect.quantity for effect in effects))):
        return {}
    wanted = np.array([effect.value for effect in effects])

    def misses(values: Floats) -> Floats:
        own = dict(zip(terms, values.tolist(), strict=True))
        given = [with_true_values(_substituted(effect.quantity, own), ()) for effect in effects]
        return np.asarray(np.nan_to_num(np.array(given, dtype=float) - wanted, nan=1e6))

    first = np.array([start[term] or 1e-3 for term in terms])  # a product has no slope at zero
    fit = scipy.optimize.least_squares(misses, first, xtol=1e-14, ftol=1e-14, gtol=1e-14)
    if (off := abs(fit.fun) > 1e-6 * (1 + abs(wanted))).any():
        name = effects[off.argmax()].name
        raise Refusal(f"no values of the script's terms give {name} as stated; state those terms")
    return dict(zip(terms, fit.x.round(12).tolist(), strict=True))


def _substituted(quantity: Quantity, values: Mapping[ScriptTerm, Quantity]) -> Quantity:
    if isinstance(quantity, Operation):
        operands = tuple(_substituted(operand, values) for operand in quantity.operands)
        return replace(quantity, operands=operands)
    return values.get(quantity, quantity) if isinstance(quantity, ScriptTerm) else quantity
