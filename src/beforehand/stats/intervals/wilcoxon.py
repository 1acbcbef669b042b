"""The shifts that Wilcoxon's (1945) rank-sum or signed-rank test does not reject.

Their ends are order statistics of the pairs (Bauer 1972), which hold with ties too. The tests take
two groups to have one shape, or one sample to be symmetric. So the interval is widened to hold
that from the statistic's variance as the sample shows it (Hoeffding 1948), which assumes neither.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import floor, inf, sqrt

import numpy as np
import scipy

from beforehand.stats.design import Floats
from beforehand.stats.estimators.hodges_lehmann import HodgesLehmann, PairSums
from beforehand.stats.intervals import NamedTest
from beforehand.stats.intervals.contrast import Contrast, IntervalMethod
from beforehand.stats.intervals.interval import (
    Interval,
    Limits,
    NoSpread,
    NullTest,
    t_quantile,
    welch_satterthwaite,
    widened_title,
)
from beforehand.stats.statistic import NoInterval

_EXACT_BELOW = 50  # as in R's `wilcox.test`
_TITLES = {1: "Wilcoxon's signed-rank test", 2: "Wilcoxon's rank-sum test"}
_GUARD = "its sample variance"
_STEPS = (
    "Many values are tied, so it moves in whole steps, and a limit may stay on zero though "
    "Wilcoxon's test rejects."
)


def interval(contrast: Contrast) -> Interval:
    found = contrast.of_independent_rows(HodgesLehmann, WILCOXON.title)
    samples, sums, title = found.samples, found.sums, _TITLES[len(found.samples)]
    if np.ptp(np.concatenate(samples)) <= found.rounding:
        raise NoSpread(contrast.noun)
    if contrast.standard:
        return _as_in_r(found, title)
    sizes = tuple(map(len, samples))
    by_test = _rank(sums.count, sizes, exact=max(sizes) < _EXACT_BELOW, ties=0.0)
    parts = np.array([each.var(ddof=1) / len(each) for each in found.placements])
    error = sqrt(parts.sum()) * (3 - len(samples))
    df = welch_satterthwaite(parts, np.array(sizes) - 1.0) if error else inf

    def rank(tail: float) -> int:
        return min(by_test(tail), max(_normal_rank(sums.count, error * sums.count, df, tail), 1))

    middle = (sums.ranked(floor(share * sums.count) + 1) for share in (0.48, 0.52))
    stepped = sums.count >= _EXACT_BELOW and np.ptp([*middle]) <= found.rounding
    return Interval(
        found.estimate,
        _limits(sums, rank),
        widened_title(title, [_GUARD]),
        WILCOXON.references,
        cautions=(_STEPS,) * bool(stepped),
        guards=(_GUARD,),
        unwidened=title,
    )


def _as_in_r(found: HodgesLehmann, title: str) -> Interval:
    """R drops zeros from one sample, and with those or with ties takes the normal approximation."""
    first, *others = samples = found.samples
    sums, whole = found.sums, sum(map(len, samples))
    if not others:
        samples = [first := first[first != 0]]
        sums = PairSums(first / 2, first / 2, halves=True)
    sizes = tuple(map(len, samples))
    distinct = len(np.unique(np.concatenate(samples) if others else np.abs(first)))
    exact = max(sizes) < _EXACT_BELOW and distinct == whole
    method = "exact" if exact else "asymptotic"
    if others:
        test = scipy.stats.mannwhitneyu(*samples, method=method)
        named = NamedTest(title, "W", float(test.statistic))
    else:
        test = scipy.stats.wilcoxon(first, correction=True, method=method)
        named = NamedTest(title, "V", float(scipy.stats.rankdata(np.abs(first))[first > 0].sum()))
    repeats = np.concatenate([np.unique_counts(each).counts for each in samples]).astype(float)
    rank = _rank(sums.count, sizes, exact=exact, ties=float(np.sum(repeats**3 - repeats)))
    null_test = NullTest(0.0, float(test.pvalue), named)
    return Interval(found.estimate, _limits(sums, rank), title, null_test=null_test)


def _limits(sums: PairSums, rank_at: Callable[[float], int]) -> Limits:
    def limits(tail: float) -> tuple[float, float]:
        if (rank := min(rank_at(tail), (sums.count + 1) // 2)) < 1:
            raise NoInterval("it has too few values for Wilcoxon's test to reject at this level")
        return sums.ranked(rank), sums.ranked(sums.count + 1 - rank)

    return limits


def _rank(pairs: int, sizes: Sequence[int], *, exact: bool, ties: float) -> Callable[[float], int]:
    """From a chance of error to the rank, among the pairs, of the lower limit."""
    if exact:
        return lambda tail: int(_null_distribution(*sizes).searchsorted(tail))
    n = sum(sizes)
    variance = pairs * (2 * n + 1) / 12 - ties / 48
    if sizes[1:]:
        variance = pairs / 12 * (n + 1 - ties / (n * (n - 1)))
    return lambda tail: _normal_rank(pairs, sqrt(variance), inf, tail)


def _normal_rank(pairs: int, sd: float, df: float, tail: float) -> int:
    return floor(max((pairs + 1) / 2 - t_quantile(df, tail) * sd, 0))


@lru_cache(maxsize=64)
def _null_distribution(m: int, n: int = 0) -> Floats:
    """The statistic's cumulative chances, from its generating function in whole numbers.

    That is ∏ (1 + q^i) for one sample, and ∏ (1 - q^(n + i)) / (1 - q^i) for two.
    """
    counts = np.zeros(1 + (m * n or m * (m + 1) // 2), dtype=object)
    counts[0] = 1
    for i in range(1, m + 1):
        counts[n + i :] = counts[n + i :] + (-1 if n else 1) * counts[: -(n + i)]
        for start in range(i if n else 0):
            counts[start::i] = counts[start::i].cumsum()
    return np.array(counts.cumsum() / counts.sum(), dtype=np.float64)


WILCOXON = IntervalMethod(
    "Wilcoxon's test",
    ("Wilcoxon (1945)", "Bauer (1972)", "Hoeffding (1948)"),
    lambda contrast: contrast.is_just(HodgesLehmann),
    interval,
)
