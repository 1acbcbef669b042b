"""Intervals for Spearman's ρ, Cronbach's α and Cohen's κ.

Each has a textbook interval for independent rows, which assumes more than the jackknife does and
is steadier in a small sample. So the jackknife's is widened to hold it.
"""

from __future__ import annotations

from dataclasses import replace
from math import inf, log, sinh, sqrt, tanh

import numpy as np
import scipy

from beforehand.stats.estimators.alpha import LogUnreliability
from beforehand.stats.estimators.kappa import Kappa
from beforehand.stats.estimators.rate import ENOUGH_DIFFER
from beforehand.stats.estimators.spearman import RankZ
from beforehand.stats.intervals import NamedTest, combining, dirichlet, jackknife
from beforehand.stats.intervals.contrast import Contrast, IntervalMethod
from beforehand.stats.intervals.interval import (
    Interval,
    NullTest,
    envelope,
    t_limits,
    widened_title,
)
from beforehand.stats.statistic import NoInterval


def _with_jackknife(contrast: Contrast, textbook: Interval) -> Interval:
    textbook = combining.scaled(textbook, contrast.parts[0][2])
    if contrast.standard:
        return textbook
    own = jackknife.interval(contrast)
    guards = (*own.guards, textbook.method)
    return replace(
        own,
        limits=envelope([own.limits, textbook.limits]),
        method=widened_title(jackknife.JACKKNIFE.title, guards),
        references=(*own.references, *textbook.references),
        guards=guards,
        unwidened=jackknife.JACKKNIFE.title,
        pivot=None,
    )


def _spearman(contrast: Contrast) -> Interval:
    """As in `cor.test` with `exact = FALSE`, the textbook tests it against zero by t."""
    z, n = contrast.statistics[0].estimate, len(contrast.held)
    if n < 4:
        raise NoInterval(f"it has {contrast.noun.counted(n)}, and needs four")
    error, t = sqrt((1 + tanh(z) ** 2 / 2) / (n - 3)), sqrt(n - 2) * sinh(z)
    named = NamedTest("Spearman's test", "t", t, n - 2)
    test = NullTest(0.0, 2 * scipy.special.stdtr(n - 2, -abs(t)), named)
    limits = t_limits(z, error, inf)
    textbook = Interval(z, limits, BONETT_WRIGHT.title, BONETT_WRIGHT.references, null_test=test)
    return _with_jackknife(contrast, textbook)


def _alpha(contrast: Contrast) -> Interval:
    (found,), df = contrast.statistics, len(contrast.held) - 1
    assert isinstance(found, LogUnreliability)
    within, quantile = df * (found.items - 1), scipy.special.fdtri

    def limits(tail: float) -> tuple[float, float]:
        low, high = log(quantile(df, within, tail)), -log(quantile(within, df, tail))
        return found.estimate + low, found.estimate + high

    return _with_jackknife(
        contrast, Interval(found.estimate, limits, FELDT.title, FELDT.references)
    )


def _kappa(contrast: Contrast) -> Interval:
    """With few disagreements, or few agreements beyond the commonest, no error is near normal."""
    ((kappa, reduction, _),) = contrast.parts
    assert isinstance(kappa, Kappa)
    if not contrast.standard and kappa.fewest_events < ENOUGH_DIFFER:
        return _sparse_kappa(contrast, kappa)
    if not contrast.has_independent_rows:
        return jackknife.interval(contrast)
    contrast.require_spread()
    error = float(np.linalg.norm(reduction.linearised))
    limits = t_limits(kappa.estimate, error, inf)
    textbook = Interval(kappa.estimate, limits, KAPPA.title, KAPPA.references, lambda: error)
    return _with_jackknife(contrast, textbook)


def _sparse_kappa(contrast: Contrast, kappa: Kappa) -> Interval:
    """Walley's bound, whose imaginary unit has the pair of ratings that moves κ furthest."""
    reduction, rng = contrast.parts[0][1], np.random.default_rng(contrast.resampler.seed)
    totals = dirichlet.weighted_totals(contrast, rng).T
    weights = rng.standard_exponential(totals.shape[1])
    pairs = np.indices([kappa.categories] * 2).reshape(2, -1)
    kinds = kappa.features(*pairs) * reduction.sizes.max()
    moved = reduction.finish(reduction.total[:, None] + kinds)
    least, most = (
        np.sort(sign * reduction.finish(totals + kinds[:, [kind]] * weights))
        for sign, kind in ((1, moved.argmin()), (-1, moved.argmax()))
    )
    found = dirichlet.from_draws(kappa.estimate, len(least), {1: least, -1: most}.__getitem__)
    return combining.scaled(found, contrast.parts[0][2])


BONETT_WRIGHT = IntervalMethod(
    "Bonett and Wright's z",
    ("Bonett and Wright (2000)",),
    lambda contrast: contrast.is_just(RankZ) and contrast.has_independent_rows,
    _spearman,
)
FELDT = IntervalMethod(
    "Feldt's F",
    ("Feldt (1965)",),
    lambda contrast: contrast.is_just(LogUnreliability) and contrast.has_independent_rows,
    _alpha,
)
KAPPA = IntervalMethod(
    "Wald's z", ("Fleiss, Cohen and Everitt (1969)",), lambda c: c.is_just(Kappa), _kappa
)
