"""An estimate whose limits can be read at any level, and the p value that agrees with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy

from beforehand.nouns import UNIT, Noun
from beforehand.stats.design import Floats
from beforehand.stats.intervals import NamedTest
from beforehand.stats.statistic import NoInterval

Limits: TypeAlias = Callable[[float], tuple[float, float]]
"""From the chance of error allowed on each side to the lower and upper limit."""

_FARTHEST = 16.0  # standard normal deviates; no p value is sought below their 6e-58


class NoSpread(NoInterval):
    """The units do not differ, so there is nothing to measure an error by."""

    def __init__(self, unit: Noun = UNIT) -> None:
        super().__init__(
            f"it does not vary from {unit.one} to {unit.one}, beyond floating-point rounding"
        )


class FTest(NamedTuple):
    """With infinite `residual_df` it is a chi-squared test, of `df` times the statistic."""

    statistic: float
    df: float
    residual_df: float

    @property
    def p_value(self) -> float:
        if np.isinf(self.residual_df):
            return float(scipy.special.chdtrc(self.df, self.df * self.statistic))
        return float(scipy.special.fdtrc(self.df, self.residual_df, self.statistic))


class Pivot(NamedTuple):
    """The t statistic that a method inverts, before any widening. With infinite `df` it is a z."""

    limits: Callable[[float], tuple[float, float]]
    """From a critical value to the two values at which the statistic reaches it."""
    df: float

    @classmethod
    def of(cls, estimate: float, standard_error: float, df: float) -> Pivot:
        return cls(lambda z: (estimate - z * standard_error, estimate + z * standard_error), df)

    def statistic(self, value: float) -> float:
        """Against the hypothesis that the quantity has this value. It may be infinite."""
        low, high = self.limits(0.0)
        if value < low:
            return first_root(lambda z: value - self.limits(z)[0], 4.0)
        return -first_root(lambda z: self.limits(z)[1] - value, 4.0) if value > high else 0.0


class NullTest(NamedTuple):
    """The two-sided test of one value, where a textbook's is not the one that its limits invert."""

    value: float
    p_value: float
    named: NamedTest | None = None


@dataclass(frozen=True)
class Interval:
    estimate: float
    limits: Limits
    """A limit is infinite where the data do not bound that side."""
    method: str = ""
    """What really made it, in words. Empty for a constant."""
    references: tuple[str, ...] = ()
    standard_error: Callable[[], float | None] = lambda: None
    """A function, since a bootstrap's is not known until its resamples are drawn."""
    df: float | None = None
    cautions: tuple[str, ...] = ()
    test: FTest | None = None
    """The joint test that it inverts, if it does. It then leaves zero out when that rejects."""
    pivot: Pivot | None = None
    null_test: NullTest | None = None
    title: str = ""
    """The method as a sentence names it, where that differs."""
    guards: tuple[str, ...] = ()
    """The further methods whose intervals it was widened to hold."""
    unwidened: str = ""
    """If it has guards, its method without them."""
    skewness: float | None = None
    """That of the units' values, if one of its cautions is about it."""
    combinations: frozenset[str] = frozenset()
    """Each way in which it was made from other intervals."""
    by_default: bool = False
    """Whether a method was registered, and made no part of it."""


def exactly(value: float) -> Interval:
    return Interval(value, lambda tail: (value, value))


def widened_title(title: str, guards: Sequence[str]) -> str:
    return f"{title}, widened by {' and '.join(guards)}" if guards else title


def welch_satterthwaite(variances: Floats, df: Floats) -> float:
    """The degrees of freedom of a sum of independent variances, each with its own."""
    return float(1 / ((variances / variances.sum()) ** 2 @ (1 / df)))


def t_quantile(df: float, tail: float) -> float:
    return float(-scipy.special.stdtrit(df, tail))


def t_limits(estimate: float, standard_error: float, df: float) -> Limits:
    def limits(tail: float) -> tuple[float, float]:
        half_width = standard_error * t_quantile(df, tail)
        return estimate - half_width, estimate + half_width

    return limits


def envelope(candidates: Sequence[Limits]) -> Limits:
    """The shortest interval that holds them all, which errs no more often than any of them."""

    def limits(tail: float) -> tuple[float, float]:
        lows, highs = zip(*(candidate(tail) for candidate in candidates), strict=True)
        return min(lows), max(highs)

    return limits


def first_root(function: Callable[[float], float], step: float) -> float:
    """Where a function that is negative at 0 reaches 0, or infinity. `step` is a first guess."""
    near = 0.0
    for far in step * 2.0 ** np.arange(60):
        if function(far) >= 0:
            return float(scipy.optimize.brentq(function, near, far, xtol=1e-11 * far))
        near = far
    return np.inf


def smallest_tail(clearance: Callable[[float], float], tail: float) -> float:
    """The least chance of error, up to a half, at which a limit still clears a bound.

    `clearance` gives, for a chance of error, how far the limit clears it. The search starts from
    `tail`, so that the answer is below `tail` exactly when the limit clears the bound there.
    """

    def cleared(z: float) -> float:
        try:
            distance = clearance(float(scipy.special.ndtr(-z)))
        except NoInterval:  # too few resamples, say, for so small a chance
            return -scale
        return max(distance, -1e3 * scale) or -1e-9 * scale

    at_start, near = clearance(tail), float(-scipy.special.ndtri(tail))
    scale = abs(at_start) if np.isfinite(at_start) and at_start else 1.0
    if at_start > 0:
        while cleared(far := min(2 * near, _FARTHEST)) > 0:
            if far == _FARTHEST:
                return float(scipy.special.ndtr(-far))
            near = far
    else:
        near, far = 1e-3, near
        if cleared(near) <= 0:
            return 0.5
    found = tail
    if cleared(near) > 0 > cleared(far):  # unless rounding puts the start on the bound
        found = float(scipy.special.ndtr(-scipy.optimize.brentq(cleared, near, far, xtol=1e-7)))
    return min(found, float(np.nextafter(tail, 0))) if at_start > 0 else max(found, tail)
