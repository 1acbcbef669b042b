"""Intervals for estimates that a user's script reported, from whatever it gave with them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt

import numpy as np
import scipy

from beforehand.stats.design import Codes, Floats
from beforehand.stats.formula import Formula, estimate_of, evaluate, linear_form, statistics_in
from beforehand.stats.intervals import (
    AUTO,
    BASIC,
    METHODS_OF_SCRIPTS,
    PERCENTILE,
    MethodChoice,
    T,
    combining,
)
from beforehand.stats.intervals.interval import (
    Interval,
    Limits,
    NoSpread,
    Pivot,
    envelope,
    t_limits,
    t_quantile,
    widened_title,
)
from beforehand.stats.intervals.percentile import quantiles_of
from beforehand.stats.resampling import Resampler
from beforehand.stats.statistic import NoInterval, Rows, Statistic, overlapping, ratio

_FEW = 30
_MOST_FAILED = 0.01
"""The share of resamples with no estimate beyond which their spread says too little."""


@dataclass(frozen=True)
class Uncertainty:
    """What is known of an estimate's error."""

    resampled: Callable[[int, int], Floats]
    """From a number of resamples and a seed to the estimate in each."""
    standard_error: float | None = None
    df: float | None = None
    draws: Floats | None = None
    cautions: tuple[str, ...] = ()


class Reported(Statistic):
    """No unit's influence on it is known. Those of one `call` share their draws and resamples."""

    method = "reported"
    units_independent = False

    def __init__(self, rows: Rows, estimate: float, known: Uncertainty, call: Hashable) -> None:
        features = [None, np.zeros(len(rows.units))]
        super().__init__(rows, features, ratio, offset=estimate, magnitude=abs(estimate))
        self.known, self.call = known, call

    def within(self, units: Codes) -> Floats:
        return np.full(len(units), np.nan)


def interval(
    formula: Formula,
    method: MethodChoice,
    resampler: Resampler,
    interval_of: Callable[[Formula], Interval],
) -> Interval | None:
    """The interval of a formula that holds a reported estimate, or None if it must be split up.

    Standard errors come with no covariances, so terms that share units are bounded one by one.
    """
    statistics, (constant, parts) = statistics_in(formula), linear_form(formula)
    own = [each for each in statistics if isinstance(each, Reported)]
    known, one_call = own[0].known, [each.call for each in own] == [own[0].call] * len(statistics)
    is_sum = all(isinstance(atom, Statistic) for atom in parts)
    if method not in METHODS_OF_SCRIPTS:
        raise NoInterval(f"the method {method.name} does not apply to a script")
    if one_call and known.draws is not None:
        found = _credible(formula, _in_each(formula, {each: each.known.draws for each in own}))
    elif one_call and (known.standard_error is None or method.resamples_expressions):
        found = _bootstrap(formula, own, method, resampler)
    elif is_sum and len(parts) == 1:
        found = combining.scaled(_wald(own[0]), parts[own[0]], constant)
    elif is_sum and _are_independent(statistics):
        scaled = [combining.scaled(interval_of(atom), weight) for atom, weight in parts.items()]
        return combining.scaled(combining.mover(scaled), 1.0, constant)
    else:
        return None
    return replace(found, cautions=(*found.cautions, *known.cautions))


def _are_independent(statistics: Sequence[Statistic]) -> bool:
    apart = len(overlapping([each.by_unit for each in statistics])) == len(statistics)
    return apart and not statistics[0].design.crossing


def _wald(statistic: Reported) -> Interval:
    estimate, error, df = statistic.estimate, statistic.known.standard_error, statistic.known.df
    if error is None or not 0 < error < inf:
        raise NoInterval(f"the script gave {statistic.name} no standard error above zero")
    if df is not None and not df > 0:
        raise NoInterval(f"the script gave {statistic.name} no df above zero; for z, give Inf")
    df, units, cautions = df or inf, statistic.by_unit, []
    if df == inf and units.holders < _FEW:
        cautions.append(
            f"The script gave no degrees of freedom. With fewer than {_FEW} {units.noun.many}, a "
            "z interval is too narrow."
        )
    return Interval(
        estimate,
        t_limits(estimate, error, df),
        f"{'t' if df < inf else 'z'} on the script's standard error",
        standard_error=lambda: error,
        df=df if df < inf else None,
        cautions=tuple(cautions),
        pivot=Pivot.of(estimate, error, df),
    )


def _in_each(formula: Formula, values: dict[Reported, Floats | None]) -> Floats:
    """A formula in each draw or resample, sorted."""
    return np.sort(evaluate(formula, lambda statistic: values[statistic]))  # type: ignore[index]


def _percentiles(values: Floats, what: str) -> Limits:
    def limits(tail: float) -> tuple[float, float]:
        if tail * (len(values) + 1) < 1:
            raise NoInterval(f"{len(values):,} {what} are too few for this level")
        return quantiles_of(values, np.array([tail, 1 - tail]))

    return limits


def _credible(formula: Formula, draws: Floats) -> Interval:
    if not np.isfinite(draws).all() or draws[0] == draws[-1]:
        raise NoInterval("its draws are all the same, or are not all finite")
    return Interval(
        estimate_of(formula),
        _percentiles(draws, "draws"),
        f"equal-tailed credible interval of the script's {len(draws):,} posterior draws",
        standard_error=lambda: float(draws.std(ddof=1)),
    )


def _bootstrap(
    formula: Formula, statistics: Sequence[Reported], method: MethodChoice, resampler: Resampler
) -> Interval:
    """By default, the envelope of two intervals that allow for a small sample (Hesterberg 2015).

    Percentiles follow skew, and yet double an estimate's bias, which the t interval does not.
    """
    count, units = resampler.resamples, statistics[0].by_unit
    if not count:
        raise NoInterval("no textbook has an interval for it")
    if (df := units.holders - int(units.held_strata.sum())) < 1:
        raise NoInterval(f"it has only one {units.noun.one} to resample in each stratum")
    estimate, inflation = estimate_of(formula), sqrt(units.holders / df)
    values = _in_each(formula, {s: s.known.resampled(count, resampler.seed) for s in statistics})
    finite, percentiles = values[np.isfinite(values)], _percentiles(values, "resamples")
    if (failed := count - len(finite)) > _MOST_FAILED * count:
        raise NoInterval(f"the script gave it no value in {failed:,} of {count:,} resamples")
    if np.ptp(finite) <= max(each.rounding for each in statistics):
        raise NoSpread(units.noun)
    error = float(finite.std(ddof=1)) * (1.0 if method.resamples_expressions else inflation)

    def basic(tail: float) -> tuple[float, float]:
        low, high = percentiles(tail)
        return 2 * estimate - high, 2 * estimate - low

    def expanded(tail: float) -> tuple[float, float]:
        return percentiles(float(scipy.special.ndtr(-inflation * t_quantile(df, tail))))

    by_t, source = t_limits(estimate, error, df), ("Hesterberg (2015)",)
    title, references, limits = {
        PERCENTILE: (method.title, method.references, percentiles),
        BASIC: (method.title, method.references, basic),
        T: ("t on the bootstrap's standard error", source, by_t),
        AUTO: ("expanded percentile bootstrap", source, envelope([expanded, by_t])),
    }[method]
    guards = ("t on its standard error",) * (method is AUTO)
    few = method.resamples_expressions and units.holders < _FEW
    narrow = f"With fewer than {_FEW} {units.noun.many}, this kind of interval is too narrow."
    return Interval(
        estimate,
        limits,
        f"{widened_title(title, guards)} ({count:,} resamples)",
        references,
        lambda: error,
        cautions=(narrow,) * few,
        title=f"{title} with {count:,} resamples",
        guards=guards,
        unwidened=f"{title} with {count:,} resamples" * bool(guards),
    )
