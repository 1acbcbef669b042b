"""The classical t interval: paired, Welch's, or cluster-robust by linearisation."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from beforehand.stats.intervals import IntervalMethod
from beforehand.stats.intervals.contrast import Contrast
from beforehand.stats.intervals.interval import Interval, Pivot, t_limits, welch_satterthwaite


def stratified_df(contrast: Contrast) -> float:
    """Satterthwaite's degrees of freedom, over the strata and over the units within each.

    Within a stratum, each statistic's variance is shared among the units that hold it. So a
    comparison of two groups gets Welch's degrees of freedom whether or not they are strata.
    """
    units = contrast.units
    plain, corrected = np.zeros((2, units.count))
    for _, reduction, weight in contrast.parts:
        held = np.sign(reduction.sizes)
        influence = reduction.linearised * (weight / contrast.standard_error)
        holders = units.totals(held)
        share, count = units.variances(influence) / np.fmax(holders, 1), np.fmax(holders, 2)
        plain += held * units.each(share)
        corrected += held * units.each(share * count / (count - 1))
    used = (totals := units.totals(plain)) > 0
    df = totals[used] ** 2 / units.totals(plain * corrected)[used]
    shares = units.variances(contrast.influence / contrast.standard_error)[used]
    return max(welch_satterthwaite(shares, df), 1.0)


def interval(contrast: Contrast, method: IntervalMethod) -> Interval:
    contrast.require_spread()
    error, df = contrast.standard_error, stratified_df(contrast)
    limits = t_limits(contrast.estimate, error, df)
    cautions = (*contrast.skewness_cautions(), *contrast.leverage_cautions())
    pivot = Pivot.of(contrast.estimate, error, df)
    return replace(contrast.interval(method, limits), df=df, cautions=cautions, pivot=pivot)


def applies(contrast: Contrast) -> bool:
    return contrast.is_linear
