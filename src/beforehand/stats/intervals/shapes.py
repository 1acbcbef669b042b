"""Recognises the forms of expression that have a published interval of their own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod
from typing import TypeGuard

import numpy as np

from beforehand.stats.design import Floats
from beforehand.stats.estimators.hedges_g import LogPooledSd
from beforehand.stats.estimators.quantile import Quantile
from beforehand.stats.estimators.rate import Rate
from beforehand.stats.estimators.sd import LogSd
from beforehand.stats.formula import (
    Apply,
    Atom,
    Formula,
    applications_in,
    estimate_of,
    formula_of,
    linear_form,
    statistics_in,
)
from beforehand.stats.intervals import (
    combining,
)
from beforehand.stats.intervals.fieller import (
    WeightedSum,
    as_fraction,
    is_never_negative,
)
from beforehand.stats.operators import INCREASING, KINKED, OPERATORS
from beforehand.stats.statistic import Statistic


def suits_fieller(top: WeightedSum, bottom: WeightedSum) -> bool:
    """Rates made from the same cells, as F1's are, go to the jackknife under every spelling."""
    statistics = [key for key in {**top, **bottom} if key]
    if any(statistic.method for statistic in statistics):
        return all(s.linear or isinstance(s, Rate) for s in statistics)
    if not any(isinstance(statistic, Rate) for statistic in statistics):
        return all(s.linear or (isinstance(s, Quantile) and not s.jumps) for s in statistics)
    if len(statistics) == 1 or top.keys() <= {None}:
        return True
    return len(statistics) == 2 and _are_separate_rates(statistics)


def _are_separate_rates(statistics: Sequence[Statistic]) -> bool:
    return all(isinstance(statistic, Rate) for statistic in statistics) and not any(
        a.source.rows == b.source.rows and a.source.columns & b.source.columns
        for a, b in combinations(statistics, 2)
    )


def as_standardised(parts: dict[Atom, float]) -> tuple[Formula, Formula] | None:
    """A sum as means or slopes over one function of standard deviations, as an effect size is."""
    effect: Formula = 0.0
    spreads = set()
    for atom, weight in parts.items():
        factors = list(_factors(atom, 1.0))
        match sorted((f for f in factors if statistics_in(f[0])), key=lambda f: f[1]):
            case [(spread, -1.0), (top, 1.0)] if _is_spread(spread) and all(
                isinstance(each, Statistic) and each.linear for each in linear_form(top)[1]
            ):
                numbers = (f**power for f, power in factors if isinstance(f, float))
                effect = Apply("+", (effect, Apply("*", (weight * prod(numbers), top))))
                spreads.add(spread)
            case _:
                return None
    return (effect, spreads.pop()) if len(spreads) == 1 else None


def _is_spread(formula: Formula) -> bool:
    return all(isinstance(each, LogSd | LogPooledSd) for each in statistics_in(formula)) and (
        estimate_of(formula) > 0
    )


def as_one_function(parts: dict[Atom, float]) -> tuple[str, Formula, float] | None:
    """A sum as a multiple of an increasing function of something simpler."""
    match [
        (atom.operator, atom.operands, w) for atom, w in parts.items() if isinstance(atom, Apply)
    ]:
        case steps if len(steps) < len(parts):
            return None
        case [(operator, (inner,), times)] if operator in INCREASING:
            return operator, inner, times
        case [("log", (first,), times), ("log", (second,), other)] if times == -other:
            return "log", Apply("/", (first, second) if times > 0 else (second, first)), abs(times)
        case [("/", (Apply("exp", (first,)), Apply("exp", (second,))), times)]:
            return "exp", Apply("-", (first, second)), times
        case [("*" | "/" as operator, operands, times)]:
            # An odds ratio, or any such product of rates, is nearer normal on the log scale.
            factors = list(_factors(whole := Apply(operator, operands), 1.0))
            simple = all(len(statistics_in(f)) <= 1 and estimate_of(f) > 0 for f, _ in factors)
            if simple and len(rates := statistics_in(whole)) > 1 and _are_separate_rates(rates):
                logs = [(Apply("log", (factor,)), power) for factor, power in factors]
                return (
                    ("exp", formula_of(0.0, logs), times)
                    if len(linear_form(formula_of(0.0, logs))[1]) > 2
                    else None
                )
    return None


def _factors(formula: Formula, power: float) -> Iterator[tuple[Formula, float]]:
    if isinstance(formula, Apply) and formula.operator in ("*", "/"):
        yield from _factors(formula.operands[0], power)
        yield from _factors(formula.operands[1], power if formula.operator == "*" else -power)
    else:
        yield formula, power


def is_positive(formula: Formula) -> bool:
    """Whether it could not be negative whatever the data, so that a ratio over it has no pole."""
    match formula:
        case Apply("exp" | "sigmoid"):
            return True
        case Apply("+" | "*" | "/", operands) if all(map(is_positive, operands)):
            return True
    fraction = as_fraction(formula)
    return fraction is not None and all(map(is_never_negative, fraction))


def is_kinked(formula: Formula) -> bool:
    return any(step.operator in KINKED for step in applications_in(formula))


def is_square(formula: Formula) -> TypeGuard[Apply]:
    """A square turns at zero, as `abs` does."""
    return isinstance(formula, Apply) and formula == Apply("*", formula.operands[:1] * 2)


def leaves_of(formula: Formula) -> Iterator[Formula]:
    """Its terms, and its kinked parts and squares whole."""
    if isinstance(formula, Apply) and formula.operator not in KINKED and not is_square(formula):
        for operand in formula.operands:
            yield from leaves_of(operand)
    elif isinstance(formula, Apply | Statistic):
        yield formula


def on_grid(formula: Formula, leaves: dict[Formula, Floats]) -> Floats:
    """A formula on a grid of its leaves' values, inside which no denominator may change sign."""
    if not isinstance(formula, Apply) or formula in leaves:
        return leaves[formula] if isinstance(formula, Apply | Statistic) else np.asarray(formula)
    operands = [on_grid(operand, leaves) for operand in formula.operands]
    if formula.operator == "/" and operands[1].min() < 0:
        combining.require_clear_of_zero((operands[1].min(), operands[1].max()))
    return np.asarray(OPERATORS[formula.operator](*operands))
