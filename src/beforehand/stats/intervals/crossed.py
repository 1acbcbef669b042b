"""Uncertainty from a second unit, crossed with the first."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from beforehand.stats.design import Codes, Floats
from beforehand.stats.estimators.mean import Mean
from beforehand.stats.estimators.quantile import Quantile
from beforehand.stats.estimators.rate import Rate
from beforehand.stats.intervals.combining import joined
from beforehand.stats.intervals.contrast import Weights
from beforehand.stats.intervals.interval import Interval, t_quantile
from beforehand.stats.statistic import Rows

_FEWEST_TO_ABSORB = 10  # fitting the other margin's effects costs each margin one unit's worth


def crossed_interval(by_unit: Interval, by_level: Interval, weights: Weights) -> Interval:
    """Add the margins' squared half-widths, and subtract once the residual that both include.

    That is two-way clustering (Cameron, Gelbach and Miller 2011). Each margin keeps its own
    critical value (Banerjee 1961): pooled degrees of freedom would trust three seeds that agree.
    """
    # A quantile's influence has only a rough scale, so nothing is taken off for it.
    rough, estimate = any(isinstance(s, Quantile) for s in weights), by_unit.estimate
    variance, df = (0.0, 1.0) if rough else residual(weights)

    def combined(widths: Floats, shared: float) -> Floats:
        squares = np.maximum(widths, 0) ** 2
        return np.asarray(np.sqrt(squares.sum(axis=0) - np.minimum(shared, squares.min(axis=0))))

    def limits(tail: float) -> tuple[float, float]:
        widths = (np.array([by_unit.limits(tail), by_level.limits(tail)]) - estimate) * [-1, 1]
        down, up = combined(widths, variance * t_quantile(df, tail) ** 2)
        return estimate - float(down), estimate + float(up)

    def standard_error() -> float | None:
        errors = [each.standard_error() if each.method else 0.0 for each in (by_unit, by_level)]
        return None if None in errors else float(combined(np.array(errors), variance))

    references = "Cameron, Gelbach and Miller (2011)", "Banerjee (1961)"
    parts = [by_unit, replace(by_level, cautions=(), skewness=None)]
    found = joined(parts, estimate, limits, "two-way clustering of {}", *references)
    # With two critical values, no one number of degrees of freedom gives these limits.
    varying = [each for each in parts if each.method]
    sole_df = varying[0].df if len(varying) == 1 else None
    return replace(found, standard_error=standard_error, df=sole_df)


def without_main_effects(weights: Weights) -> Weights:
    """In a counterbalanced design, the same contrast with both margins' fixed effects absorbed.

    Where each unit and each level meets both conditions, but no cell does, their main effects
    cancel in the estimate. Left in the residuals, each would pass for variance of the other margin.
    """
    first = next(iter(weights))
    cells = [(s.by_cell, weight) for s, weight in weights.items() if s.by_cell]
    if len(cells) < len(weights) or not all(isinstance(s, Mean | Rate) for s in weights):
        return weights
    crossing = first.design.crossing
    assert crossing is not None
    held = np.flatnonzero(sum(reduction.sizes for reduction, _ in cells))
    signed = np.asarray(sum(w * r.sizes[held] / r.total[0] for r, w in cells))
    residuals = np.asarray(sum(w * r.linearised[held] for r, w in cells))
    margins, whole = (
        (crossing.unit_of_cell[held], crossing.level_of_cell[held]),
        sum(map(abs, weights.values())),
    )
    if np.abs(signed).sum() < whole / 2 or any(
        len(np.unique(groups)) < _FEWEST_TO_ABSORB
        or np.abs(np.bincount(groups, signed)).sum() > whole / 2
        for groups in margins
    ):
        return weights
    for groups in margins:
        varying, _ = _centred(signed, groups)
        squares = np.bincount(groups, varying * varying)
        effects = np.bincount(groups, varying * residuals) / np.where(
            squares > 1e-9 * squares.max(), squares, np.inf
        )
        residuals = residuals - varying * effects[groups]
    estimate = sum(weight * statistic.estimate for statistic, weight in weights.items())
    size = max(statistic.magnitude for statistic in weights) * whole
    rows = Rows(first.design, margins[0], held, first.name, size)
    return {Mean(rows, estimate + len(held) * (residuals - residuals.mean())): 1.0}


def residual(weights: Weights) -> tuple[float, float]:
    """The variance that belongs to neither margin alone, and its degrees of freedom."""
    parts = [(s.by_cell, weight) for s, weight in weights.items() if s.by_cell and s.margin(True)]
    design = next(iter(weights)).design
    assert design.crossing is not None
    held = np.flatnonzero(sum(reduction.sizes for reduction, _ in parts))
    influence = np.sum([weight * reduction.linearised[held] for reduction, weight in parts], axis=0)
    units = design.crossing.unit_of_cell[held]
    strata = np.searchsorted(design.units.starts, units, side="right")
    # A level may shift each stratum differently, and neither margin counts that.
    levels = design.crossing.level_of_cell[held] + strata * design.crossing.levels.count
    df = len(held) + len(np.unique(strata))
    for groups in (units, levels):
        influence, count = _centred(influence, groups)
        df -= count
    return (float(influence @ influence) * len(held) / df, df) if df > 0 else (0.0, 1.0)


def variance_shares(weights: Weights) -> tuple[float, float, float] | None:
    """The shares of the variance that come from the units, the crossed levels and neither."""
    if not any(statistic.margin(True) for statistic in weights):
        return None
    weights, margins = without_main_effects(weights), np.zeros(2)
    for crossed in (False, True):
        parts = [(r, weight) for s, weight in weights.items() if (r := s.margin(crossed))]
        influence = np.sum([weight * r.linearised for r, weight in parts], axis=0)
        margins[int(crossed)] = parts[0][0].units.variances(influence).sum()
    neither = min(residual(weights)[0], margins.max())
    shares = np.append(np.maximum(margins - neither, 0), neither)
    unit, level, rest = shares / shares.sum()
    return (float(unit), float(level), float(rest)) if shares.sum() > 0 else None


def _centred(values: Floats, groups: Codes) -> tuple[Floats, int]:
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return values - (np.bincount(codes, values) / sizes)[codes], len(sizes)
