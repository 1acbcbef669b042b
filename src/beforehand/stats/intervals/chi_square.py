"""Cramér's V from the noncentralities that Pearson's χ² does not rule out (Smithson 2003).

The lower limit is above zero exactly when the test of independence rejects. That test has no
direction, so there it takes the error of both sides. Away from zero the noncentral χ² understates
how much V varies, so the interval is widened to hold one that is made there.
"""

from __future__ import annotations

from dataclasses import replace
from math import inf, sqrt

import numpy as np
import scipy

from beforehand.stats.estimators.association import CramersV, cramers_v
from beforehand.stats.estimators.rate import ENOUGH_DIFFER
from beforehand.stats.intervals import NamedTest, dirichlet
from beforehand.stats.intervals.contrast import Contrast, IntervalMethod
from beforehand.stats.intervals.interval import (
    Interval,
    NullTest,
    first_root,
    t_limits,
    widened_title,
)

_FEWEST_EXPECTED = 5  # Cochran's rule
_MOST_CELLS = 10_000_000  # in all the tables that are drawn
_JUST_ABOVE_ZERO = 0.001
_TIE = 1e-9


def interval(contrast: Contrast) -> Interval:
    v = contrast.of_independent_rows(CramersV, CHI_SQUARE.title)
    test, statistic = scipy.stats.chi2_contingency(v.table), v.estimate**2 * v.scale
    title = CHI_SQUARE.title + " with Yates's correction" * bool(test.dof == 1)
    p_value, references = float(test.pvalue), CHI_SQUARE.references
    draws = min(contrast.resampler.resamples, _MOST_CELLS // v.table.size)
    rng = np.random.default_rng(contrast.resampler.seed)
    other = None if contrast.standard else _away_from_zero(v, draws, rng)
    guards = [f"the {other.method}"] if other else []
    if other and v.expected.min() < _FEWEST_EXPECTED:
        p_value = max(p_value, _by_permutation(v, draws, rng))
        guards, references = [*guards, "a permutation test"], (*references, "Hope (1968)")

    def size(below: float) -> float:
        """The V at which a smaller statistic than this one would have that chance."""

        def excess(root: float) -> float:
            chance = scipy.special.chndtr(statistic, test.dof, root * root)
            return below - float(np.nan_to_num(chance, nan=root * root < statistic))

        return first_root(excess, 1.0) / sqrt(v.scale) if excess(0.0) < 0 else 0.0

    def limits(tail: float) -> tuple[float, float]:
        low, high = size(1 - tail), max(size(tail), v.estimate)
        if other:
            below, above = other.limits(tail)
            low, high = min(low, below), max(high, above)
        low = max(low, min(size(1 - 2 * tail), _JUST_ABOVE_ZERO)) if p_value < 2 * tail else 0.0
        return low, min(high, 1.0)

    named = NamedTest(title, "χ²", float(test.statistic), int(test.dof))
    return Interval(
        v.estimate,
        limits,
        widened_title(title, guards),
        (*references, *(other.references if other else ())),
        null_test=NullTest(0.0, float(test.pvalue), named),
        guards=tuple(guards),
        unwidened=title * bool(guards),
    )


def _away_from_zero(v: CramersV, draws: int, rng: np.random.Generator) -> Interval:
    """The delta method or, if a cell has few rows, Walley's bound."""
    if v.table.min() >= ENOUGH_DIFFER:
        error = sqrt(np.sum(v.table * v.pulls**2))
        return Interval(v.estimate, t_limits(v.estimate, error, inf), "delta method")
    tables = rng.standard_gamma(v.table, (draws, *v.table.shape))
    weights, cells = rng.standard_exponential((draws, 1, 1)), np.arange(v.table.size)
    lowest = {}
    for sign in (1, -1):
        worst = (cells == (sign * v.pulls).argmin()).reshape(v.table.shape)
        lowest[sign] = np.sort(sign * cramers_v(tables + weights * worst))

    def limits(tail: float) -> tuple[float, float]:
        """At a level too high for the draws it bounds nothing, and the test alone speaks."""
        return drawn.limits(tail) if tail * (draws + 1) >= 1 else (0.0, 1.0)

    drawn = dirichlet.from_draws(v.estimate, draws, lowest.__getitem__)
    return replace(drawn, limits=limits)


def _by_permutation(v: CramersV, draws: int, rng: np.random.Generator) -> float:
    """The share of random tables with these margins whose χ² is as large."""
    tables = scipy.stats.random_table(v.table.sum(axis=1), v.table.sum(axis=0), seed=rng).rvs(draws)
    as_large = cramers_v(tables * 1.0) >= v.estimate * (1 - _TIE)
    return (1 + int(np.count_nonzero(as_large))) / (1 + draws)


CHI_SQUARE = IntervalMethod(
    "Pearson's χ² test",
    ("Pearson (1900)", "Smithson (2003)"),
    lambda contrast: contrast.is_just(CramersV),
    interval,
)
