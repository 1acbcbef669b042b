"""The default for means and slopes: the CR2 t interval, guarded against skewness and ties.

CR2 is the cluster-robust variance of Bell and McCaffrey (2002), with Satterthwaite's degrees of
freedom, as in R's clubSandwich. With one row a unit it is Student's variance or Welch's, and
takes their degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from beforehand.stats.design import Floats
from beforehand.stats.estimators.iqm import InterquartileMean
from beforehand.stats.estimators.mean import Mean
from beforehand.stats.estimators.rate import Rate
from beforehand.stats.intervals import T, hall
from beforehand.stats.intervals.contrast import Contrast, IntervalMethod
from beforehand.stats.intervals.interval import (
    Interval,
    Limits,
    Pivot,
    envelope,
    t_limits,
    welch_satterthwaite,
    widened_title,
)
from beforehand.stats.intervals.t import welch_df

_STUDENT, _WELCH = ("Student's t", T.references[:1]), ("Welch's t", T.references[1:])


class Guard(NamedTuple):
    """A further interval that the t interval is widened to hold."""

    title: str
    reference: str
    limits: Limits
    effort: str = ""
    """What it was computed from, such as "2,000 resamples"."""


def trace_of_square(diagonal: Floats, left: Floats, right: Floats) -> float:
    """The trace of P P, for P = diag(d) - L'R, which has a row and a column for each unit."""
    own, gram = (left * right).sum(axis=0), right @ left.T
    return float((diagonal @ diagonal - 2 * diagonal @ own + (gram * gram.T).sum()).real)


def satterthwaite(diagonal: Floats, fitted: Floats) -> tuple[float, float]:
    """The expectation and degrees of freedom of a CR2 variance, from the parts of its `Cr2`.

    The variance is a quadratic form in the errors, with the matrix diag(d) - B'B over units.
    """
    trace = float(diagonal.sum() - (fitted * fitted).sum().real)
    return trace, trace**2 / (trace_of_square(diagonal, fitted, fitted) or np.inf)


class RobustVariance:
    """The CR2 variance of a weighted sum of least-squares estimates."""

    def __init__(self, contrast: Contrast) -> None:
        self.contrast = contrast
        self.influence = np.asarray(sum(w * r.cr2.influence for _, r, w in contrast.parts))
        self.variance = float(self.influence @ self.influence)

    def satterthwaite(self, variances: dict[object, float]) -> tuple[float, float]:
        """Its expectation and degrees of freedom, were rows independent with these variances."""
        scales = [(r.cr2, w * w * variances[s.source.outcome]) for s, r, w in self.contrast.parts]
        d = np.asarray(sum(scale * cr2.diagonal for cr2, scale in scales))
        if not (size := float(d.sum())):
            return 0.0, 1.0
        d, b = d / size, np.vstack([sqrt(scale / size) * cr2.fitted for cr2, scale in scales])
        trace, df = satterthwaite(d, b)
        return size * trace, max(min(df, self.contrast.design_df), 1.0)


def outcome_variances(contrast: Contrast) -> dict[object, float]:
    """A working variance for each outcome, so that the degrees of freedom ignore their scales."""
    sums: dict[object, Floats] = {}
    for statistic, reduction, _ in contrast.parts:
        influence, diagonal, fitted = reduction.cr2
        own = np.array([influence @ influence, diagonal.sum() - (fitted * fitted).sum()])
        sums[statistic.source.outcome] = own + sums.get(statistic.source.outcome, 0.0)
    return {outcome: float(found / expected) for outcome, (found, expected) in sums.items()}


def pooled_variance(contrast: Contrast) -> tuple[float, float] | None:
    """Student's variance and degrees of freedom, for independent groups with one outcome.

    A small group may have no spread by chance, and then only the others say how far it may be off.
    """
    groups = contrast.groups
    if (
        len(groups) < 2
        or len({frozenset(s.source.outcome for s in g.statistics) for g in groups}) > 1
    ):
        return None
    variances, own = outcome_variances(contrast), [RobustVariance(group) for group in groups]
    expected, df = np.array([each.satterthwaite(variances) for each in own]).T
    if not expected.all():
        return None
    ratios = np.array([each.variance for each in own]) / expected
    return float(df @ ratios / df.sum() * expected.sum()), float(df.sum())


def guarded(
    contrast: Contrast,
    title: str,
    references: Sequence[str],
    error: float,
    df: float,
    guards: Sequence[Guard],
) -> Interval:
    """A t interval, widened to hold each guard's interval, unless the standard one is wanted."""
    guards = () if contrast.standard else guards
    listed = [guard.title + f" ({guard.effort})" * bool(guard.effort) for guard in guards]
    spoken = [guard.title + f" with {guard.effort}" * bool(guard.effort) for guard in guards]
    return Interval(
        contrast.estimate,
        envelope([t_limits(contrast.estimate, error, df), *(guard.limits for guard in guards)]),
        widened_title(title, listed),
        tuple(dict.fromkeys([*references, *(guard.reference for guard in guards)])),
        lambda: error,
        df,
        contrast.skewness_cautions(widened=True),
        title=widened_title(title, spoken) if spoken != listed else "",
        guards=tuple(guard.title for guard in guards),
        unwidened=title * bool(guards),
        skewness=contrast.harmful_skewness,
        pivot=Pivot.of(contrast.estimate, error, df),
    )


def pooled_guard(estimate: float, variance: float, df: float) -> Guard:
    return Guard("the pooled t", "Student (1908)", t_limits(estimate, sqrt(variance), df))


def hall_guard(contrast: Contrast, error: float, influence: Floats, df: int = 0) -> Guard:
    limits = hall.hall_limits(contrast.estimate, error, influence, df or contrast.residual_df)
    return Guard(hall.TITLE, hall.REFERENCE, limits)


def _is_classical(contrast: Contrast) -> bool:
    """Whether it is made of means to which every unit of a group gives one row.

    A group must lie in one stratum, except for the textbook's interval, which has no strata.
    """
    return all(
        isinstance(statistic, Mean | InterquartileMean)
        and reduction.total[0] == reduction.holders == len(group.held)
        and (contrast.standard or np.count_nonzero(reduction.held_strata) == 1)
        for group in contrast.groups
        for statistic, reduction, _ in group.parts
    )


def _as_in_t_test(groups: Sequence[Contrast]) -> tuple[float, float]:
    """The error and degrees of freedom of R's `t.test`, whatever strata a group spans."""
    influences = (sum(w * r.leverage_adjusted().influence for _, r, w in g.parts) for g in groups)
    variances = np.array([np.square(each).sum() for each in influences])
    df = np.array([max(group.kept_share * len(group.held) - 1, 1) for group in groups])
    return sqrt(variances.sum()), welch_satterthwaite(variances, df)


def cr2_interval(
    contrast: Contrast,
    against_skewness: Callable[[Contrast, float, Floats], Guard | None] = hall_guard,
    title: str | None = None,
) -> Interval:
    contrast.require_spread()
    robust, estimate = RobustVariance(contrast), contrast.estimate
    error, pooled = sqrt(robust.variance), pooled_variance(contrast)

    def kept(df: float) -> float:
        return max(df - (1 - contrast.kept_share) * (df + len(contrast.groups)), 1.0)

    if _is_classical(contrast):
        df = welch_df(contrast, contrast.groups)  # CR2's would take the variances to be equal
        if contrast.standard:
            error, df = _as_in_t_test(contrast.groups)
        name, references = _WELCH if contrast.groups[1:] else _STUDENT
    else:
        df = kept(robust.satterthwaite(outcome_variances(contrast))[1])
        name, references = CR2.title, CR2.references
    guards = [
        pooled_guard(estimate, pooled[0], kept(pooled[1])) if pooled else None,
        against_skewness(contrast, error, robust.influence),
    ]
    return guarded(contrast, title or name, references, error, df, [g for g in guards if g])


def applies(contrast: Contrast) -> bool:
    return contrast.is_sum and all(s.linear or isinstance(s, Rate) for s in contrast.statistics)


CR2 = IntervalMethod(
    "CR2 t", ("Bell and McCaffrey (2002)", "Satterthwaite (1946)"), applies, cr2_interval
)
