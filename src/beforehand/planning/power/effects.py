"""Moves generators until a population's estimands have the values that the user stated.

Gauss-Newton finds the smallest moves that give those values and change the other estimands least.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from beforehand.analysis.estimation import Estimation
from beforehand.calls import argument
from beforehand.contract import resolve
from beforehand.contract.errors import ContractError
from beforehand.contract.forks import alternatives
from beforehand.contract.linear_forms import linear
from beforehand.contract.models.tested import model_terms_in
from beforehand.contract.plan import ModelTerm, Operation, Plan, Quantity, terms_in
from beforehand.errors import Refusal
from beforehand.planning.power.population import Generator, Population, PopulationTable
from beforehand.progress import progress
from beforehand.stats.operators import OPERATORS
from beforehand.tables import Table
from beforehand.tables.groups import Floats, Mask

AnyGenerator = TypeVar("AnyGenerator", bound=Generator)

_STEP = 0.1  # of the finite differences, in standard deviations


class Precision(NamedTuple):
    """How near the stated values to stop, how near is still accepted, and the most rounds."""

    close: float
    close_enough: float
    rounds: int


_EXACTLY, CLOSELY, ROUGHLY = (
    Precision(1e-9, 0.02, 15),
    Precision(5e-4, 0.02, 15),
    Precision(0.05, 0.5, 3),
)


@dataclass(frozen=True)
class StatedEffect:
    name: str
    quantity: Quantity
    value: float


def read_effects(plan: Plan, stated: Mapping[str, float]) -> list[StatedEffect]:
    """Resolve the stated effects. A family's value applies to each member without its own."""
    effects: dict[Quantity, StatedEffect] = {}
    for name in sorted(stated, key=lambda name: "[" in name):
        members = {
            e.name: e.quantity for e in plan.estimands.values() if name in (e.name, e.family)
        }
        read = model_terms_in(*(clause.quantity for clause in plan.interval_clauses))
        tested = [term for term in read if term.text.replace(" ", "") == name.replace(" ", "")]
        if tested and not members:  # a whole term of a model can be no estimand
            members = {name: tested[0]}
        if not members:
            estimands = {**plan.contract.estimands, "stated effect": name}
            try:
                wider = resolve(plan.contract.model_copy(update={"estimands": estimands}))
            except ContractError as fault:
                raise Refusal(f'the effect "{name}": {fault}') from None
            members = {name: wider.estimands["stated effect"].quantity}
        branches = ((member, q) for member, whole in members.items() for q in alternatives(whole))
        effects |= {q: StatedEffect(member, q, stated[name]) for member, q in branches}
    return list(effects.values())


def with_effects(
    plan: Plan,
    population: Population,
    generators: Sequence[AnyGenerator],
    effects: Sequence[StatedEffect],
    others: Sequence[Quantity],
    counted: Callable[[PopulationTable], Table] = PopulationTable.whole,
    precision: Precision = CLOSELY,
) -> list[AnyGenerator]:
    """The generators, moved so that the population which they fill has those effects.

    The effects are those of the rows that are `counted`.
    """
    if not effects:
        return list(generators)
    bounded = [generator.bounded for generator in generators]

    def moved(amounts: Floats) -> list[AnyGenerator]:
        parts = np.split(amounts, list(accumulate(map(len, bounded[:-1]))))
        return [generator.moved(part) for generator, part in zip(generators, parts, strict=True)]

    def measure(amounts: Floats, quantities: Sequence[Quantity]) -> Floats:
        changed = moved(amounts)
        known = [with_true_values(quantity, changed) for quantity in quantities]
        if all(isinstance(value, float) for value in known):
            return np.array(known)
        return true_values(plan, population.filled_by(changed), known, counted)

    exact = all(is_known(effect.quantity, generators) for effect in effects)
    precision = _EXACTLY if exact else precision
    return moved(_solved(effects, others, measure, np.concatenate(bounded), precision))


def with_true_values(quantity: Quantity, generators: Sequence[Generator]) -> Quantity:
    """A quantity with the true value of each term that has one. The rest are to be measured."""
    if isinstance(quantity, Operation):
        operands = tuple(with_true_values(operand, generators) for operand in quantity.operands)
        if all(isinstance(operand, float) for operand in operands):
            return float(OPERATORS[quantity.operator](*operands))
        return Operation(quantity.operator, operands)
    if not isinstance(quantity, ModelTerm):
        return quantity
    for generator in generators:
        if (value := generator.true_value(quantity)) is not None:
            return value
    # Another model of the same outcome. A population is too large to fit its random effects to.
    model = quantity.model
    formulas = (replace(model.formula, random=()),)
    return replace(quantity, model=replace(model, formulas=formulas, robust=model.se is None))


def is_known(quantity: Quantity, generators: Sequence[Generator]) -> bool:
    """Whether its true value follows from the generators' parameters."""
    return isinstance(with_true_values(quantity, generators), float)


def true_values(
    plan: Plan,
    population: Population,
    quantities: Sequence[Quantity],
    counted: Callable[[PopulationTable], Table] = PopulationTable.whole,
) -> Floats:
    """The true values. They do not depend on the units, so all rows count as one for speed.

    A model or a script may need its units all the same.
    """
    fitted = any(t.is_modelled for q in quantities for t in terms_in(q))
    merged = {} if fitted else {"unit": "(all)", "strata": None, "crossed": None}
    plans, tables = {}, {}
    for name, table in population.tables.items():
        plans[name] = replace(plan.tables[name], spec=table.spec.model_copy(update=merged))
        whole = counted(table)
        tables[name] = replace(whole, rows=whole.rows.assign(**{"(all)": 0.0}))
    estimation = Estimation.on_tables(replace(plan, tables=plans), tables)
    return np.array([estimation.point(quantity).estimate for quantity in quantities], dtype=float)


def _solved(
    effects: Sequence[StatedEffect],
    others: Sequence[Quantity],
    measure: Callable[[Floats, Sequence[Quantity]], Floats],
    bounded: Mask,
    precision: Precision,
) -> Floats:
    """The least parameters that give the effects. Those that are `bounded` move in short steps."""
    stated, amounts = [effect.quantity for effect in effects], np.zeros(len(bounded))
    quantities = stated + [quantity for quantity in others if quantity not in stated]
    values = measure(amounts, quantities)
    wanted = np.concatenate([[effect.value for effect in effects], values[len(effects) :]])
    hard = np.arange(len(quantities)) < len(effects)
    # A ratio has no gradient until its parts have moved off 0, so the first round ignores it.
    is_linear = np.array([not any(isinstance(v, Operation) for v in linear(q)) for q in quantities])
    weights = np.where(hard, 1.0, 1e-3) * is_linear
    for _ in range(precision.rounds):
        jacobian = np.zeros((len(quantities), len(amounts)))
        with progress("Setting the effects", len(amounts), delay=1) as advance:
            for index, offset in enumerate(np.eye(len(amounts)) * _STEP):
                jacobian[:, index] = (measure(amounts + offset, quantities) - values) / _STEP
                advance(1)
        jacobian = np.nan_to_num(jacobian)
        sizes = np.maximum(
            np.linalg.norm(jacobian, axis=1), 1e-9 * (1 + np.nan_to_num(abs(wanted)))
        )
        residuals = np.nan_to_num(wanted - values)
        scaled = weights / sizes
        step = np.linalg.lstsq(jacobian * scaled[:, None], residuals * scaled, rcond=1e-5)[0]
        amounts = amounts + np.where(bounded, np.clip(step, -1.5, 1.5), step)
        values, weights = measure(amounts, quantities), hard.astype(float)
        # A residual must be small beside the noise and the value: gradients near 0/0 are vast.
        scales = np.where(wanted == 0, sizes, np.minimum(sizes, abs(wanted)))
        off = np.nan_to_num(abs(wanted - values) / scales, nan=np.inf)[hard]
        if off.max() < precision.close:
            break
    if off.max() > precision.close_enough:
        worst = effects[int(off.argmax())]
        raise Refusal(
            f"no simulated data give {worst.name} = {worst.value:g}; check that it is possible and "
            "agrees with the other effects, state the baseline of any ratio or logarithm as an "
            f"effect too, or use {argument('pilot', True)}"
        )
    return amounts
