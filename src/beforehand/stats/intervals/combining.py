"""Intervals for functions of quantities that have intervals already."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from beforehand.stats.design import Floats
from beforehand.stats.intervals.interval import Interval, Limits
from beforehand.stats.operators import INCREASING, derivatives
from beforehand.stats.statistic import NoInterval

_DOMAINS = {"log": (0.0, np.inf), "sqrt": (0.0, np.inf), "logit": (0.0, 1.0)}


def scaled(interval: Interval, times: float, plus: float = 0.0) -> Interval:
    if times == 1 and plus == 0:
        return interval
    return mapped(interval, lambda value: times * value + plus, times)


def increasing(operator: str, interval: Interval) -> Interval:
    """An increasing function of a quantity, whose limits are the function of its limits."""
    function, domain = INCREASING[operator], _DOMAINS.get(operator, (-np.inf, np.inf))
    (slope,) = derivatives(operator, [interval.estimate])
    return mapped(interval, lambda value: float(function(np.clip(value, *domain))), slope)


def clipped(interval: Interval, least: float, most: float) -> Interval:
    return mapped(interval, lambda value: min(max(value, least), most), 1.0)


def mapped(interval: Interval, function: Callable[[float], float], slope: float) -> Interval:
    def of(limits: Limits) -> Limits:
        def mapped_limits(at: float) -> tuple[float, float]:
            low, high = sorted(map(function, limits(at)))
            return low, high

        return mapped_limits

    def standard_error() -> float | None:  # by the delta method
        return None if (error := interval.standard_error()) is None else abs(slope) * error

    estimate, test = function(interval.estimate), interval.null_test
    return replace(
        interval,
        estimate=estimate,
        limits=of(interval.limits),
        standard_error=standard_error,
        pivot=interval.pivot and interval.pivot._replace(limits=of(interval.pivot.limits)),
        null_test=test and test._replace(value=function(test.value)),
    )


def extreme(operator: str, branches: Sequence[Interval]) -> Interval:
    """The largest, or smallest, of several quantities.

    The largest is below a bound only if all are, which needs no allowance for their number (Berger
    1982). It is above one if any is, and those chances of error add up.
    """
    pick = max if operator == "max" else min
    uncertain = max(sum(bool(branch.method) for branch in branches), 1)
    below, above = (uncertain, 1) if operator == "max" else (1, uncertain)

    def limits(tail: float) -> tuple[float, float]:
        low = pick(branch.limits(tail / below)[0] for branch in branches)
        return low, pick(branch.limits(tail / above)[1] for branch in branches)

    estimate = pick(branch.estimate for branch in branches)
    return joined(branches, estimate, limits, "{}, branch by branch", "Berger (1982)")


def mover(parts: Sequence[Interval], correlations: Floats | None = None) -> Interval:
    """A sum, by the method of variance estimates recovery: half-widths add as errors do.

    Ranks and counts can correlate perfectly by chance, so correlations only ever widen it.
    """
    if len(parts) == 1:
        return parts[0]
    estimates = np.array([part.estimate for part in parts])

    def combined(widths: Floats) -> float:
        if correlations is None or np.isinf(widths).any():
            return float(np.sqrt(widths @ widths))
        return float(np.sqrt(max(widths @ widths, widths @ correlations @ widths)))

    def limits(tail: float) -> tuple[float, float]:
        lows, highs = np.array([part.limits(tail) for part in parts]).T
        total = float(estimates.sum())
        return total - combined(estimates - lows), total + combined(highs - estimates)

    def standard_error() -> float | None:
        errors = np.array([part.standard_error() for part in parts], dtype=float)
        return None if np.isnan(errors).any() else combined(errors)

    found = joined(parts, float(estimates.sum()), limits, "MOVER, from {}", "Zou and Donner (2008)")
    return replace(found, standard_error=standard_error)


def simultaneous(
    parts: Sequence[Interval], estimate: float, extremes: Callable[[Floats], tuple[float, float]]
) -> Interval:
    """A function's extremes over a box of intervals that hold together, by Bonferroni's inequality.

    `extremes` takes a row of two limits for each part.
    """

    def limits(tail: float) -> tuple[float, float]:
        return extremes(np.array([part.limits(tail / len(parts)) for part in parts]))

    return joined(parts, estimate, limits, "Bonferroni's bound, from {}", "Dunn (1961)")


def require_clear_of_zero(denominator: tuple[float, float]) -> None:
    if denominator[0] <= 0 <= denominator[1]:
        raise NoInterval("the interval of its denominator includes zero, so it has no bound")


def joined(
    parts: Sequence[Interval], estimate: float, limits: Limits, words: str, *references: str
) -> Interval:
    """An interval made from others. `words` has a place for their methods, and is said once."""
    combinations = frozenset[str]().union(*(part.combinations for part in parts))

    def named(names: Iterable[str]) -> str:
        listed = " and ".join(dict.fromkeys(filter(None, names)))
        return listed if words in combinations else words.format(listed)

    titled = any(part.title for part in parts)
    return Interval(
        estimate,
        limits,
        named(part.method for part in parts),
        tuple(dict.fromkeys([*(each for part in parts for each in part.references), *references])),
        cautions=tuple(dict.fromkeys(each for part in parts for each in part.cautions)),
        title=named(part.title or part.method for part in parts) if titled else "",
        guards=tuple(dict.fromkeys(each for part in parts for each in part.guards)),
        unwidened=named(part.unwidened or part.title or part.method for part in parts)
        * any(part.guards for part in parts),
        skewness=max(filter(None, (part.skewness for part in parts)), key=abs, default=None),
        combinations=combinations | {words},
    )
