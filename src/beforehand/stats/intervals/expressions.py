"""An interval for any formula: it is taken apart until a published method fits each piece."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from math import prod
from typing import TypeGuard

import numpy as np

from beforehand.stats.design import Design, Floats
from beforehand.stats.estimators.hedges_g import LogPooledSd
from beforehand.stats.estimators.mean import Mean
from beforehand.stats.estimators.quantile import Quantile
from beforehand.stats.estimators.rate import ENOUGH_DIFFER, Rate
from beforehand.stats.estimators.sd import LogSd
from beforehand.stats.formula import (
    Apply,
    Atom,
    Formula,
    applications_in,
    branches,
    estimate_of,
    formula_of,
    gradient,
    linear_form,
    statistics_in,
)
from beforehand.stats.intervals import AUTO, MethodChoice, T, combining, reported
from beforehand.stats.intervals.contrast import IntervalMethod
from beforehand.stats.intervals.dirichlet import DIRICHLET
from beforehand.stats.intervals.fieller import (
    WeightedSum,
    as_fraction,
    fieller,
    is_never_negative,
    standardised,
)
from beforehand.stats.intervals.interval import Interval, envelope, exactly
from beforehand.stats.intervals.standard import noncentral_t
from beforehand.stats.intervals.sums import REGISTERED, Sums, method_of
from beforehand.stats.operators import INCREASING, KINKED, OPERATORS
from beforehand.stats.resampling import Resampler
from beforehand.stats.statistic import NoInterval, Statistic, computing

_MOST_PIECES = 4096
MOST_REFITTED = 10**9  # rows times resamples
_MOST_CORNERS = 12  # as a power of two


class Intervals:
    """The registered method and its resamples. Call with NumPy's warnings off.

    Rates and quantiles have methods of their own, except in the bootstrap check. That gives a
    `check_budget`: the most rows times resamples that it will refit a term on. With `standard` it
    gives the intervals that R would print, which decide nothing.
    """

    def __init__(
        self,
        design: Design,
        method: MethodChoice,
        resamples: int,
        seed: int,
        *,
        check_budget: int | None = None,
        standard: bool = False,
    ) -> None:
        self.method, self._resample_all = method, check_budget is not None
        self._resampler = Resampler(design.units, resamples, seed, check_budget or MOST_REFITTED)
        self._sums = Sums(self._resampler, standard=standard)
        self._pieces = 0

    @computing()
    def of(self, formula: Formula) -> Interval:
        """Raises NoInterval, now or when the limits are read."""
        for statistic in statistics_in(formula):
            if not (np.isfinite(statistic.estimate) or statistic.may_be_infinite):
                raise NoInterval(f"{statistic.name} has no spread, or is at the end of its range")
        self._pieces = 0
        self._sums.chosen.clear()
        if not (interval := self._interval(formula)).method:
            raise NoInterval("it is a constant")
        scripted = any(isinstance(each, reported.Reported) for each in statistics_in(formula))
        registered = None if scripted else REGISTERED[self.method]
        if registered and registered not in self._sums.chosen:
            interval = replace(interval, by_default=True)
        procedures = (s.procedure for s in statistics_in(formula) if s.procedure)
        for name, reference in dict.fromkeys(procedures):
            references = reference, *interval.references
            interval = replace(
                interval,
                method=f"{name} with {interval.method}",
                title=interval.title and f"{name} with {interval.title}",
                unwidened=interval.unwidened and f"{name} with {interval.unwidened}",
                references=references,
            )
        return replace(interval, limits=computing()(interval.limits))

    @staticmethod
    def resamples_anyway(formula: Formula) -> bool:
        """Whether a registered percentile method takes it, as it does no rate or quantile."""
        return all(statistic.resampled for statistic in statistics_in(formula))

    def _interval(self, formula: Formula) -> Interval:
        self._pieces += 1
        if self._pieces > _MOST_PIECES:
            raise NoInterval(f"its min, max, abs and ratios make over {_MOST_PIECES:,} pieces")
        constant, parts = linear_form(formula)
        if not parts:
            return exactly(constant)
        if split := branches(formula):
            # No bootstrap suits a kink. max(a, b) - c is max(a - c, b - c), which stays paired.
            return combining.extreme(split[0], [self._interval(branch) for branch in split[1]])
        if is_square(formula):
            size = self._interval(Apply("abs", formula.operands[:1]))
            return combining.mapped(size, lambda value: value * value, 2 * size.estimate)
        if any(isinstance(each, reported.Reported) for each in statistics_in(formula)):
            return self._reported(formula)
        if (
            self.method.resamples_expressions
            and not is_kinked(formula)
            and (self._resample_all or self.resamples_anyway(formula))
        ):
            return self._resampled(formula)
        return self._without_resampling(formula)

    def _reported(self, formula: Formula) -> Interval:
        constant, parts = linear_form(formula)
        if single := as_one_function(parts):
            operator, inner, times = single
            inside = combining.increasing(operator, self._interval(inner))
            return combining.scaled(inside, times, constant)
        found = reported.interval(formula, self.method, self._resampler, self._interval)
        return self._without_poles(formula, found) if found else self._bounded_by_parts(formula)

    def _resampled(self, formula: Formula) -> Interval:
        """Resampling the units misses what they share, which a statistic's own method does not."""
        found = self._smooth(formula, REGISTERED[self.method])
        if all(statistic.units_independent for statistic in statistics_in(formula)):
            return found
        own = self._without_resampling(formula)
        limits = envelope([found.limits, own.limits])
        widened = combining.joined([found, own], found.estimate, limits, "the envelope of {}")
        return replace(widened, standard_error=found.standard_error)

    def _without_resampling(self, formula: Formula) -> Interval:
        (constant, parts), statistics = linear_form(formula), statistics_in(formula)
        fraction = as_fraction(formula)
        if fraction and all(isinstance(atom, Statistic) for atom in parts):
            return self._sums.interval(fraction[0], self.method)
        if fraction and suits_fieller(*fraction):
            return self._ratio(*fraction)
        if effect := as_standardised(parts):
            return combining.scaled(self._standardised(*effect), 1.0, constant)
        if single := as_one_function(parts):
            operator, inner, times = single
            inside = combining.increasing(operator, self._interval(inner))
            return combining.scaled(inside, times, constant)
        one_method = len({s.method and s.piece for s in statistics}) == 1
        if is_kinked(formula) or not (one_method and all(s.smooth for s in statistics)):
            return self._bounded_by_parts(formula)
        if not self._is_sparse(formula):
            return self._smooth(formula, method_of(statistics[0], AUTO))
        whole = self._sums.contrast(dict.fromkeys(statistics, 1.0), formula=formula)
        if DIRICHLET.applies(whole):
            return self._without_poles(formula, DIRICHLET.interval(whole))
        return self._bounded_by_parts(formula)

    def _ratio(self, top: WeightedSum, bottom: WeightedSum) -> Interval:
        statistics, like = [key for key in {**top, **bottom} if key], None
        if (
            len(statistics) == 2
            and all(isinstance(s, Rate) for s in statistics)
            and top.keys() - {None}
        ):
            like = dict(zip(statistics, (1.0, -1.0), strict=True))  # as for their difference
        method = self.method if self.method is T else AUTO
        return fieller(top, bottom, lambda form: self._sums.interval(form, method, like))

    def _standardised(self, effect: Formula, spread: Formula) -> Interval:
        if self._sums.standard and (cohen := self._cohens(effect, spread)):
            return cohen
        parts = [self._interval(part) for part in (effect, spread)]
        influence = [self._sums.contrast(gradient(part)).influence for part in (effect, spread)]
        return standardised(parts[0], parts[1], np.nan_to_num(np.corrcoef(influence)).item(1))

    def _cohens(self, effect: Formula, spread: Formula) -> Interval | None:
        """The textbook's interval for means over their own standard deviation, if they are that."""
        means = self._sums.contrast(gradient(effect))
        match spread:
            case Apply("exp", (LogSd() | LogPooledSd() as log_sd,)):
                sizes = [reduction.sizes for _, reduction, _ in means.parts]
                same_rows = np.array_equal(sum(sizes), log_sd.by_unit.sizes)
                alike = all(s.source.outcome == log_sd.source.outcome for s in means.statistics)
            case _:
                return None
        if not (same_rows and alike and means.holds_only(Mean) and log_sd.by_unit.sizes.max() == 1):
            return None
        per_t = np.sqrt(sum(weight**2 / reduction.holders for _, reduction, weight in means.parts))
        t = estimate_of(effect) / estimate_of(spread) / per_t
        return noncentral_t(t, len(means.held) - len(sizes), per_t)

    def _smooth(self, formula: Formula, method: IntervalMethod | None) -> Interval:
        if not np.isfinite(estimate_of(formula)):
            raise NoInterval("a part of it has no finite value")
        interval = self._sums.on_margins(gradient(formula), method, formula=formula)
        return self._without_poles(formula, interval)

    def _without_poles(self, formula: Formula, interval: Interval) -> Interval:
        """Limits come out tidy even where a denominator may be zero, so each is tested."""
        denominators = [
            self._interval(step.operands[1])
            for step in applications_in(formula)
            if step.operator == "/" and not is_positive(step.operands[1])
        ]

        def limits(tail: float) -> tuple[float, float]:
            for denominator in denominators:
                combining.require_clear_of_zero(denominator.limits(tail))
            return interval.limits(tail)

        return replace(interval, limits=limits) if denominators else interval

    def _is_sparse(self, formula: Formula) -> bool:
        """Whether it is a function of rates whose counts are too few for a normal approximation."""
        if not any(isinstance(statistic, Rate) for statistic in statistics_in(formula)):
            return False
        if not np.isfinite(estimate_of(formula)) or not (weights := gradient(formula)):
            return True
        if self._sums.standard:
            return False
        contrast = self._sums.contrast(weights, formula=formula)
        if len(weights) < len(statistics_in(formula)) or any(g.flat for g in contrast.groups):
            return True
        moved = contrast.influence / np.abs(contrast.influence).max()
        return bool(min(np.sum(moved > 1e-8), np.sum(moved < -1e-8)) < ENOUGH_DIFFER)

    def _bounded_by_parts(self, formula: Formula) -> Interval:
        """Interval arithmetic on simultaneous intervals for the terms, or for kinked parts."""
        leaves = list(dict.fromkeys(leaves_of(formula)))
        if len(leaves) > _MOST_CORNERS:
            raise NoInterval(f"it joins over {_MOST_CORNERS} quantiles, kinks or sparse rates")
        parts = [self._interval(leaf) for leaf in leaves]

        def extremes(box: Floats) -> tuple[float, float]:
            # The middle and the estimate catch a turning point, as that of p (1 - p).
            points = [
                [*ends, ends.mean(), part.estimate] for ends, part in zip(box, parts, strict=True)
            ]
            grid = np.meshgrid(*(each[: 4 if len(box) <= 6 else 2] for each in points), sparse=True)
            values = on_grid(formula, dict(zip(leaves, grid, strict=True)))
            if np.isnan(values).any():
                raise NoInterval("it has no value at some limits of its terms")
            return float(values.min()), float(values.max())

        return combining.simultaneous(parts, estimate_of(formula), extremes)


def suits_fieller(top: WeightedSum, bottom: WeightedSum) -> bool:
    """Rates made from the same cells, as F1's are, go to the jackknife under every spelling."""
    statistics = [key for key in {**top, **bottom} if key]
    if any(statistic.method for statistic in statistics):
        return all(s.linear or isinstance(s, Rate) for s in statistics)
    if not any(isinstance(statistic, Rate) for statistic in statistics):
        return all(s.linear or (isinstance(s, Quantile) and not s.jumps) for s in statistics)
    if len(statistics) == 1 or top.keys() <= {None}:
        return True
    return len(statistics) == 2 and _are_separate_rates(statistics)


def _are_separate_rates(statistics: Sequence[Statistic]) -> bool:
    return all(isinstance(statistic, Rate) for statistic in statistics) and not any(
        a.source.rows == b.source.rows and a.source.columns & b.source.columns
        for a, b in combinations(statistics, 2)
    )


def as_standardised(parts: dict[Atom, float]) -> tuple[Formula, Formula] | None:
    """A sum as means or slopes over one function of standard deviations, as an effect size is."""
    effect: Formula = 0.0
    spreads = set()
    for atom, weight in parts.items():
        factors = list(_factors(atom, 1.0))
        match sorted((f for f in factors if statistics_in(f[0])), key=lambda f: f[1]):
            case [(spread, -1.0), (top, 1.0)] if _is_spread(spread) and all(
                isinstance(each, Statistic) and each.linear for each in linear_form(top)[1]
            ):
                numbers = (f**power for f, power in factors if isinstance(f, float))
                effect = Apply("+", (effect, Apply("*", (weight * prod(numbers), top))))
                spreads.add(spread)
            case _:
                return None
    return (effect, spreads.pop()) if len(spreads) == 1 else None


def _is_spread(formula: Formula) -> bool:
    return all(isinstance(each, LogSd | LogPooledSd) for each in statistics_in(formula)) and (
        estimate_of(formula) > 0
    )


def as_one_function(parts: dict[Atom, float]) -> tuple[str, Formula, float] | None:
    """A sum as a multiple of an increasing function of something simpler."""
    match [
        (atom.operator, atom.operands, w) for atom, w in parts.items() if isinstance(atom, Apply)
    ]:
        case steps if len(steps) < len(parts):
            return None
        case [(operator, (inner,), times)] if operator in INCREASING:
            return operator, inner, times
        case [("log", (first,), times), ("log", (second,), other)] if times == -other:
            return "log", Apply("/", (first, second) if times > 0 else (second, first)), abs(times)
        case [("/", (Apply("exp", (first,)), Apply("exp", (second,))), times)]:
            return "exp", Apply("-", (first, second)), times
        case [("*" | "/" as operator, operands, times)]:
            # An odds ratio, or any such product of rates, is nearer normal on the log scale.
            factors = list(_factors(whole := Apply(operator, operands), 1.0))
            simple = all(len(statistics_in(f)) <= 1 and estimate_of(f) > 0 for f, _ in factors)
            if simple and len(rates := statistics_in(whole)) > 1 and _are_separate_rates(rates):
                logs = [(Apply("log", (factor,)), power) for factor, power in factors]
                return (
                    ("exp", formula_of(0.0, logs), times)
                    if len(linear_form(formula_of(0.0, logs))[1]) > 2
                    else None
                )
    return None


def _factors(formula: Formula, power: float) -> Iterator[tuple[Formula, float]]:
    if isinstance(formula, Apply) and formula.operator in ("*", "/"):
        yield from _factors(formula.operands[0], power)
        yield from _factors(formula.operands[1], power if formula.operator == "*" else -power)
    else:
        yield formula, power


def is_positive(formula: Formula) -> bool:
    """Whether it could not be negative whatever the data, so that a ratio over it has no pole."""
    match formula:
        case Apply("exp" | "sigmoid"):
            return True
        case Apply("+" | "*" | "/", operands) if all(map(is_positive, operands)):
            return True
    fraction = as_fraction(formula)
    return fraction is not None and all(map(is_never_negative, fraction))


def is_kinked(formula: Formula) -> bool:
    return any(step.operator in KINKED for step in applications_in(formula))


def is_square(formula: Formula) -> TypeGuard[Apply]:
    """A square turns at zero, as `abs` does."""
    return isinstance(formula, Apply) and formula == Apply("*", formula.operands[:1] * 2)


def leaves_of(formula: Formula) -> Iterator[Formula]:
    """Its terms, and its kinked parts and squares whole."""
    if isinstance(formula, Apply) and formula.operator not in KINKED and not is_square(formula):
        for operand in formula.operands:
            yield from leaves_of(operand)
    elif isinstance(formula, Apply | Statistic):
        yield formula


def on_grid(formula: Formula, leaves: dict[Formula, Floats]) -> Floats:
    """A formula on a grid of its leaves' values, inside which no denominator may change sign."""
    if not isinstance(formula, Apply) or formula in leaves:
        return leaves[formula] if isinstance(formula, Apply | Statistic) else np.asarray(formula)
    operands = [on_grid(operand, leaves) for operand in formula.operands]
    if formula.operator == "/" and operands[1].min() < 0:
        combining.require_clear_of_zero((operands[1].min(), operands[1].max()))
    return np.asarray(OPERATORS[formula.operator](*operands))
