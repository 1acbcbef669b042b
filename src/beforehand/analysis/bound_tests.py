"""A clause as a paper reports it: a test against each bound, with its t or z if there is one."""

from __future__ import annotations

from dataclasses import replace
from math import inf, isfinite

from scipy.special import ndtr, stdtr

from beforehand.analysis import logic
from beforehand.analysis.results import BoundTest
from beforehand.contract.plan import Clause
from beforehand.stats.intervals.interval import Interval


def bound_tests(
    clause: Clause, interval: Interval, p_value: float, tail: float, rounding: float
) -> tuple[BoundTest, ...]:
    """Give two one-sided tests for a band, and otherwise one two-sided test.

    A two-sided test rejects exactly when the interval leaves the bound out, so it speaks for a
    refuted clause as well as for a confirmed one. `p_value` is the clause's own.
    """
    if interval.test:
        return ()
    if logic.is_band(clause):
        halves = replace(clause, high=inf), replace(clause, low=-inf)
        lower, upper = (logic.p_value(half, interval, tail, rounding) for half in halves)
        return _test(interval, clause.low, lower, 1), _test(interval, clause.high, upper, -1)
    if clause.excludes is not None:
        return (_test(interval, clause.excludes, p_value, 0),)
    bound = clause.low if isfinite(clause.low) else clause.high
    return (_test(interval, bound, 2 * min(p_value, 1 - p_value), 0),)


def _test(interval: Interval, bound: float, p_value: float, direction: int) -> BoundTest:
    """`direction` is 1 for the claim that it is above the bound, -1 for below, and 0 for either."""
    pivot = interval.pivot
    if not pivot or not isfinite(statistic := pivot.statistic(bound)):
        return BoundTest(bound=bound, p_value=p_value)
    beyond = -direction * statistic if direction else -abs(statistic)
    tail = ndtr(beyond) if pivot.df == inf else stdtr(pivot.df, beyond)
    return BoundTest(
        bound=bound,
        p_value=p_value,
        statistic=statistic,
        df=pivot.df if isfinite(pivot.df) else None,
        statistic_p_value=float(tail if direction else 2 * tail),
    )
