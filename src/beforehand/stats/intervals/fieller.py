"""Fieller's (1954) interval for a ratio N / D: the values r for which N - r D could be zero.

Inverting a score interval in this way gives Miettinen and Nurminen's interval for a ratio of
independent rates, and Nam and Blackwelder's (2002) for paired ones.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from beforehand.stats.estimators.rate import Rate
from beforehand.stats.formula import Apply, Formula, linear_form
from beforehand.stats.intervals.combining import joined, mover, require_clear_of_zero, scaled
from beforehand.stats.intervals.interval import Interval, first_root
from beforehand.stats.operators import weighted_sum
from beforehand.stats.statistic import NoInterval, Statistic

WeightedSum: TypeAlias = Mapping[Statistic | None, float]
"""Weights on statistics, and under None a constant."""


def as_fraction(formula: Formula) -> tuple[WeightedSum, WeightedSum] | None:
    """A formula as one linear form over another, however it is spelt: a / b - 1 is (a - b) / b."""
    constant, parts = linear_form(formula)
    sums: WeightedSum = {
        atom: weight for atom, weight in parts.items() if isinstance(atom, Statistic)
    }
    if len(sums) == len(parts):
        return weighted_sum([(1.0, sums), (constant, {None: 1.0})]), {None: 1.0}
    numerators: list[tuple[float, WeightedSum]] = []
    common: WeightedSum | None = None
    for atom, weight in parts.items():
        if not (isinstance(atom, Apply) and atom.operator == "/"):
            return None
        top, bottom = map(as_fraction, atom.operands)
        if not (top and bottom):
            return None
        if times := _multiple(top[1], bottom[1]):
            numerator = top[0]
        elif inverse := _multiple(top[0], top[1]):  # a constant over a fraction
            numerator, times = bottom[1], 1 / inverse
        else:
            return None
        if not (shared := _multiple(bottom[0], common := common or bottom[0])):
            return None
        numerators.append((weight / times / shared, numerator))
    assert common is not None
    return weighted_sum([*numerators, (constant, common)]), common


def _multiple(first: WeightedSum, second: WeightedSum) -> float | None:
    """How many times the second the first is, if it is a multiple of it."""
    if not first or first.keys() != second.keys():
        return None
    ratios = [first[key] / second[key] for key in first]
    return ratios[0] if np.allclose(ratios, ratios[0], rtol=1e-12, atol=0) else None


def value_of(form: WeightedSum) -> float:
    return sum(weight * (key.estimate if key else 1.0) for key, weight in form.items())


def is_never_negative(form: WeightedSum) -> bool:
    return all(
        weight > 0 and (key is None or isinstance(key, Rate)) for key, weight in form.items()
    )


def fieller(
    top: WeightedSum, bottom: WeightedSum, interval_of: Callable[[WeightedSum], Interval]
) -> Interval:
    """`interval_of` must use one method for every linear form that it is given."""
    if (denominator := value_of(bottom)) == 0:
        if not (is_never_negative(bottom) and value_of(top)):
            raise NoInterval("its denominator is zero")
        return _unbounded(fieller(bottom, top, interval_of), value_of(top))
    estimate, direction = value_of(top) / denominator, np.sign(denominator)

    @lru_cache(maxsize=8)
    def test_of(ratio: float) -> Interval:
        return interval_of(weighted_sum([(direction, top), (-direction * ratio, bottom)]))

    divisor = None if is_never_negative(bottom) else interval_of(bottom)
    return _inverted(estimate, abs(denominator), test_of, divisor)


def standardised(top: Interval, spread: Interval, correlation: float) -> Interval:
    """An effect over a standard deviation, by MOVER's interval for N - r D (Donner and Zou 2012).

    It leaves zero out exactly when the effect's own interval does.
    """

    def test_of(ratio: float) -> Interval:
        between = -np.sign(ratio) * correlation
        return mover([top, scaled(spread, -ratio)], np.array([[1, between], [between, 1]]))

    limits = lru_cache(maxsize=2)  # the search for a root reads the same ones again and again
    top, spread = (replace(each, limits=limits(each.limits)) for each in (top, spread))
    found = _inverted(top.estimate / spread.estimate, spread.estimate, test_of, spread)
    return replace(found, df=top.df)


def _inverted(
    estimate: float, size: float, test_of: Callable[[float], Interval], divisor: Interval | None
) -> Interval:
    """`test_of` gives the interval of N - r D, and `size` is that of D."""
    at_estimate = test_of(estimate)

    def distance(sign: int, tail: float) -> float:
        def excess(distance: float) -> float:
            low, high = test_of(estimate + sign * distance).limits(tail)
            return low if sign < 0 else -high

        step = -excess(0.0) / size
        return step if np.isinf(step) else first_root(excess, step) if step > 0 else 0.0

    def limits(tail: float) -> tuple[float, float]:
        if divisor:
            require_clear_of_zero(divisor.limits(tail))
        return estimate - distance(-1, tail), estimate + distance(1, tail)

    def standard_error() -> float | None:
        return None if (error := at_estimate.standard_error()) is None else error / size

    # At a ratio of zero the denominator drops out, and the method might be named for what is left.
    named = at_estimate if estimate else test_of(1.0)
    found = joined([named], estimate, limits, "{}, inverted for a ratio", "Fieller (1954)")
    return replace(found, standard_error=standard_error, df=at_estimate.df)


def _unbounded(reciprocal: Interval, numerator: float) -> Interval:
    """A ratio over a rate of zero, from the interval of its reciprocal."""

    def limits(tail: float) -> tuple[float, float]:
        low, high = reciprocal.limits(tail)
        return (1 / high, np.inf) if numerator > 0 else (-np.inf, 1 / low)

    estimate = float(np.copysign(np.inf, numerator))
    return replace(reciprocal, estimate=estimate, limits=limits, standard_error=lambda: None)
