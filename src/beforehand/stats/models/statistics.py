"""What is read from a fitted model, as statistics that any estimand can be made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from beforehand.stats.design import Floats
from beforehand.stats.formula import Apply, Formula, evaluate, statistics_in
from beforehand.stats.intervals.contrast import Contrast, is_evidently_skewed
from beforehand.stats.intervals.cr2 import hall_guard
from beforehand.stats.intervals.fitted import Fitted
from beforehand.stats.intervals.interval import (
    FTest,
    Interval,
    Limits,
    Pivot,
    envelope,
    first_root,
    t_limits,
    widened_title,
)
from beforehand.stats.models import Key, covariates
from beforehand.stats.models.data import Matrix, ModelData, numbered
from beforehand.stats.models.fit import Fit, Refit
from beforehand.stats.models.minimum_chi_square import minimum_chi_square
from beforehand.stats.models.robust import ClusterGuard, ClusterRobust
from beforehand.stats.models.span import ColumnSpace, NullSpace
from beforehand.stats.models.wald import MeanFunction, Wald
from beforehand.stats.operators import OPERATORS, derivatives
from beforehand.stats.statistic import NoInterval, Rows, Statistic

_STEP = 1e-5
_NEGLIGIBLE = 1e-12  # of a variance
_INFINITE = (
    "The predictors separate the outcomes, as when a group has no events, so the size of this "
    "estimate rests on Firth's penalty."
)


class Smooth(Fitted):
    """A smooth function of a fit's parameters. Those of one fit share an interval.

    `function` gives its value and its gradient. `sampled` is each row's influence on it other than
    through the parameters.
    """

    linear = True

    def __init__(
        self,
        rows: Rows,
        fit: Fit,
        function: Callable[[Floats, MeanFunction], tuple[float, Floats]],
        refit: Callable[[Floats], Floats],
        sampled: Floats | None = None,
    ) -> None:
        estimate, gradient = function(fit.parameters, fit.solution.mean)
        self.fit, self.function, self.refit, self.sampled = fit, function, refit, sampled
        self.direction = gradient @ fit.basis
        if not self.direction.any():
            raise NoInterval(f"{rows.name} does not depend on the data")
        influence = fit.solution.influence(self.direction)
        super().__init__(rows, estimate, influence if sampled is None else influence + sampled)
        # Nor does any resample of a group without events show that it might have had some.
        self.units_independent = fit.units_independent and not fit.is_penalised

    @property
    def piece(self) -> Fit:
        return self.fit

    def under(self, errors: Wald) -> tuple[float, Floats]:
        """Its estimate and its direction, in the fit that some errors come from."""
        if not (other_fit := errors.other_fit):
            return self.estimate, self.direction
        further = np.eye(len(other_fit.parameters) - len(self.direction))
        basis = scipy.linalg.block_diag(self.fit.basis, further)
        estimate, gradient = self.function(basis @ other_fit.parameters, other_fit.mean)
        return estimate, gradient @ basis

    def interval(self, contrast: Contrast) -> Interval:
        reading = _Reading(self.fit, contrast)
        if contrast.standard:
            errors, direction = self.fit.standard_errors, reading.direction
            return _standard(errors, contrast.estimate, direction, delta=not contrast.is_sum)
        return reading.interval()


def covariate_sampling(statistics: Sequence[Smooth]) -> covariates.CovariateSampling | None:
    """For some statistics of one fit. None if none of them depends on its rows' covariates."""
    if all(each.sampled is None for each in statistics):
        return None
    data, units = statistics[0].fit.data, statistics[0].design.units
    by_row = [np.zeros(len(data)) if each.sampled is None else each.sampled for each in statistics]
    return covariates.CovariateSampling(data, units, np.array(by_row))


class _Candidate(NamedTuple):
    """One of the intervals whose envelope a contrast takes."""

    title: str
    references: Sequence[str]
    limits: Limits
    error: float
    df: float


class _Reading:
    """A contrast of one fit's statistics."""

    def __init__(self, fit: Fit, contrast: Contrast) -> None:
        self.fit, self.contrast = fit, contrast
        self.own = [each for each in statistics_in(contrast.formula) if isinstance(each, Smooth)]
        self.weights = np.array([contrast.weights.get(each, 0.0) for each in self.own])
        self.directions = np.array([each.direction for each in self.own])
        self.direction = self.weights @ self.directions
        largest = np.abs(self.weights[:, None] * self.directions).max()
        if np.abs(self.direction).max() <= 1e-9 * largest:
            raise NoInterval("its parts cancel, whatever the data")

    @cached_property
    def sampling(self) -> covariates.CovariateSampling | None:
        """None where the covariates cancel, as in a difference of an ANCOVA's adjusted means."""
        if not (sampling := covariate_sampling(self.own)):
            return None
        weights, covariance = self.weights, sampling.covariance
        rounding = np.abs(weights) @ np.abs(covariance) @ np.abs(weights)
        least = _NEGLIGIBLE * (rounding + self.fit.errors.among(self.direction[None]).item())
        return sampling if weights @ covariance @ weights > least else None

    def interval(self) -> Interval:
        fit, contrast, profiled = self.fit, self.contrast, self.fit.needs_profile(self.directions)
        candidates = [self._wald(errors) for errors in _sound_errors(fit, profiled=profiled)]
        if profiled:
            candidates.insert(0, self._profiled())
        first, cautions = candidates[0], fit.cautions
        plain = fit.data.family.linear and not fit.data.blocks and fit.data.se is None
        widened, measurable = fit.data.robust and contrast.is_sum, plain and not contrast.obstacle
        measurable = measurable and not self._only_weights_skew()
        skewed = contrast.skewness_cautions(widened=widened) if measurable else ()
        if skewed and widened:
            hall = hall_guard(contrast, first.error, contrast.influence)
            candidates.append(_Candidate(hall.title, [hall.reference], hall.limits, 0.0, inf))
        if profiled and fit.solution.penalised_profile.diverges(self.direction[None]):
            cautions = (*cautions, _INFINITE)
        guards = tuple(dict.fromkeys(each.title for each in candidates[1:]))
        how = ""
        references = [reference for each in candidates for reference in each.references]
        if not (contrast.is_sum or profiled):
            how += ", inverted by minimum χ²"
            references.append("Newey and West (1987)")
        if self.sampling:
            how += f", {covariates.TITLE}"
            references.append(covariates.REFERENCE)
        pivotal = contrast.is_sum and not profiled
        return Interval(
            contrast.estimate,
            envelope([each.limits for each in candidates]),
            widened_title(first.title, guards) + how,
            tuple(dict.fromkeys(references)),
            lambda: first.error,
            first.df if first.df < inf else None,
            (*cautions, *skewed),
            guards=guards,
            unwidened=(first.title + how) * bool(guards),
            skewness=contrast.harmful_skewness if skewed else None,
            pivot=Pivot.of(contrast.estimate, first.error, first.df) if pivotal else None,
        )

    def _only_weights_skew(self) -> bool:
        """A few heavy rows make any sample look skewed, so the evidence is sought without them."""
        if (weights := self.fit.data.weights) is None:
            return False
        influence = self.fit.solution.influence(self.direction) / weights
        by_unit = np.bincount(numbered(self.fit.data.units), influence)
        return not is_evidently_skewed(by_unit - by_unit.mean(), len(by_unit))

    def _at(self, values: Floats) -> Floats:
        """The contrast, from a row of values for each statistic."""
        own = dict[Statistic, Floats](zip(self.own, values, strict=True))
        return np.asarray(evaluate(self.contrast.formula, own.__getitem__))

    def _wald(self, errors: Wald) -> _Candidate:
        estimates, directions = map(
            np.array, zip(*(s.under(errors) for s in self.own), strict=True)
        )
        weights, direction = self.weights, self.weights @ directions
        variance, added = errors.among(direction[None]).item(), np.zeros((len(weights),) * 2)
        df = errors.df(direction)
        if sampling := self.sampling:
            added, df = sampling.covariance, sampling.df(weights, variance, df)
            if isinstance(errors, ClusterRobust):
                influence = np.array(list(map(self.fit.solution.influence, self.directions)))
                added = added + sampling.shared_with(influence)
        error = sqrt(max(variance + weights @ added @ weights, 0.0))
        if self.contrast.is_sum:
            shift = weights @ (estimates - [each.estimate for each in self.own])
            limits = t_limits(self.contrast.estimate + shift, error, df)
        else:
            covariance = errors.among(directions) + added
            limits = minimum_chi_square(
                lambda changes: self._at((estimates + changes.T).T), covariance, weights, df
            )
        return _Candidate(errors.title, errors.references, limits, error, df)

    def _profiled(self) -> _Candidate:
        profile, basis = self.fit.solution.penalised_profile, self.fit.basis
        steps, count = _STEP * np.eye(len(self.own)), basis.shape[1]
        root = self.sampling.root if self.sampling else steps[:, :0]

        def function(parameters: Floats) -> tuple[float, Floats]:
            at = basis @ parameters[:count]
            pairs = [each.function(at, self.fit.solution.mean) for each in self.own]
            values, gradients = (np.array(column) for column in zip(*pairs, strict=True))
            values = values + root @ parameters[count:]
            up, down = (self._at(values[:, None] + step) for step in (steps, -steps))
            slopes = (up - down) / (2 * _STEP)
            return float(self._at(values)), np.append(slopes @ gradients @ basis, slopes @ root)

        df, wider = profile.df(self.direction), profile.with_normal_errors(root.shape[1])
        error = float(np.linalg.norm(np.append(self.direction, self.weights @ root) @ wider.errors))
        return _Candidate(profile.title, profile.references, wider.limits(function, df), error, df)


def _sound_errors(fit: Fit, *, profiled: bool) -> list[Wald]:
    """A profile replaces the errors that the likelihood gives, but not the residuals' own."""
    kinds = ClusterRobust | ClusterGuard if profiled else Wald
    return [errors for errors in (fit.errors, *fit.guards) if isinstance(errors, kinds)]


def _standard(errors: Wald, estimate: float, direction: Floats, *, delta: bool) -> Interval:
    error, df = sqrt(direction @ errors.covariance @ direction), errors.df(direction)
    return Interval(
        estimate,
        t_limits(estimate, error, df),
        f"{errors.title}, by the delta method" if delta else errors.title,
        standard_error=lambda: error,
        df=df if df < inf else None,
        pivot=Pivot.of(estimate, error, df),
    )


def coefficient(rows: Rows, fit: Fit, position: int) -> Statistic:
    gradient = (np.arange(len(fit.parameters)) == position) * 1.0
    fit.span.null_space.require(rows.name, gradient[None, : len(fit.data.x.keys)])
    return _linear(rows, fit, gradient)


def _linear(rows: Rows, fit: Fit, gradient: Floats) -> Smooth:
    def value(refit: Refit | None) -> float:
        if refit and refit.null_space.estimable(gradient[None, : len(fit.data.x.keys)]).all():
            return float(gradient @ refit.parameters)
        return np.nan

    def refit(weights: Floats) -> Floats:
        return np.array(list(map(value, fit.refitted(weights))))

    def function(at: Floats, _: MeanFunction) -> tuple[float, Floats]:
        whole = np.pad(gradient, (0, len(at) - len(gradient)))
        return float(whole @ at), whole

    return Smooth(rows, fit, function, refit)


def prediction(
    rows: Rows, fit: Fit, at: Callable[[], ModelData], over: NDArray[np.bool_]
) -> Formula:
    """The mean prediction over some of the rows, whose predictors `at` gives.

    A chance or a count is estimated on the scale of its link, so that its limits are possible.
    `at` is a function so that a family of predictions need not keep a matrix for each member.
    """
    link, inverse = fit.data.family.expectation.transform, fit.data.family.expectation.inverse
    width, at = len(fit.data.x.keys), cache(at) if fit.is_penalised else at

    def mean(
        data: ModelData,
        parameters: Floats,
        shift: float = 0.0,
        by: MeanFunction = fit.solution.mean,
    ) -> Floats:
        predictor = data.x.values @ parameters[:width] + data.offset + shift
        return by(predictor, parameters[width:], data)

    def refit(weights: Floats) -> Floats:
        data, means = at(), np.full(len(weights), np.nan)
        for draw, (again, counts) in enumerate(zip(fit.refitted(weights), weights, strict=True)):
            own, centre = counts * over * data.represented, fit.data.centre
            if again and again.null_space.estimable(data.x.values[own > 0], centre).all():
                means[draw] = own @ mean(data, again.parameters) / own.sum()
        return np.asarray(OPERATORS[link](means))

    def on_link(parameters: Floats, by: MeanFunction) -> tuple[float, Floats]:
        data = at()
        means = partial(mean, data, by=by)
        shares, sensitivity = (
            over * data.represented / (over @ data.represented),
            np.ones(len(data)),
        )
        if not data.family.linear:
            up, down = (means(parameters, shift) for shift in (_STEP, -_STEP))
            sensitivity = (up - down) / (2 * _STEP)
        gradient = list((shares * sensitivity) @ data.x.values)
        for step in _STEP * np.eye(len(parameters))[width:]:
            change = means(parameters + step) - means(parameters - step)
            gradient.append(shares @ change / (2 * _STEP))
        estimate = float(shares @ means(parameters))
        (slope,) = derivatives(link, [estimate])
        return float(OPERATORS[link](estimate)), slope * np.array(gradient)

    def sampled(data: ModelData) -> Floats | None:
        shares, means = (
            over * data.represented / (over @ data.represented),
            mean(data, fit.parameters),
        )
        fit.span.null_space.require(rows.name, data.x.values[over], fit.data.centre)
        if not np.ptp(means[over]):
            return None
        (slope,) = derivatives(link, [float(shares @ means)])
        return np.asarray(slope * shares * (means - shares @ means))

    statistic = Smooth(rows, fit, on_link, refit, sampled(at()))
    return Apply(inverse, (statistic,)) if inverse else statistic


class _Alone(Fitted):
    """A statistic that is far from normal, and so has an interval only by itself."""

    resampled = smooth = units_independent = False

    def __init__(
        self,
        rows: Rows,
        fit: Fit,
        interval: Interval,
        direction: Callable[[], Floats] | None = None,
        standard: Callable[[], Interval] | None = None,
    ) -> None:
        super().__init__(rows, interval.estimate, np.zeros(len(fit.data)))
        self._interval = replace(interval, cautions=fit.cautions)
        self._fit, self._direction, self._standard = fit, direction, standard

    def with_influence(self) -> Statistic:
        """The contrast of the parameters that it grows with, scaled to have its estimate."""
        if not self._direction:
            raise NoInterval(f"no {self.by_unit.noun.one}'s influence on {self.name} is known")
        fit, gradient = self._fit, self._direction()
        gradient *= self.estimate / (gradient @ fit.parameters)
        return _linear(self.rows, fit, gradient)

    @property
    def piece(self) -> Statistic:
        return self

    def interval(self, contrast: Contrast) -> Interval:
        return self._standard() if contrast.standard and self._standard else self._interval


def random_sd(rows: Rows, fit: Fit, effect: tuple[int, int] | None) -> Statistic:
    """The standard deviation of a block's column or, for None, of the residuals."""
    from beforehand.stats.models.linear_mixed import LinearMixed  # it loads SciPy's solvers
    from beforehand.stats.models.mixed import Mixed

    if effect and isinstance(fit.solution, Mixed):
        return _Alone(rows, fit, fit.solution.sd_interval(*effect))
    assert isinstance(fit.solution, LinearMixed)
    return _Alone(rows, fit, fit.solution.residual_interval())


class TypeThree:
    """Joint tests of a fit's terms, which average over the levels of the other factors.

    `sum_coded` is its design matrix under sum-to-zero coding, where each term's own coefficients
    are its Type III hypothesis.
    """

    def __init__(self, fit: Fit, sum_coded: Callable[[], Matrix]) -> None:
        self._fit, self._sum_coded = fit, sum_coded

    @cached_property
    def _recoded(self) -> tuple[tuple[Key, ...], NullSpace, Floats]:
        """The sum-coded coefficients, and them as contrasts of the fit's own."""
        data, coded = self._fit.data, self._sum_coded()
        span = ColumnSpace(data, coded)
        recoded = span.basis @ (span.orthogonal.values.T @ data.x.values) / len(data)
        others = len(self._fit.parameters) - len(data.x.keys)
        return coded.keys, span.null_space, np.pad(recoded, ((0, 0), (0, others)))

    def _own(self, names: set[str]) -> list[int]:
        return [at for at, key in enumerate(self._recoded[0]) if set(dict(key)) == names]

    def _contrasts(self, names: set[str]) -> Floats:
        """The term's contrasts that are estimable, since an empty cell may leave only some."""
        (keys, null_space, recoded), own = self._recoded, self._own(names)
        if not own:
            raise NoInterval("its rows have only one level of a factor in it")
        if not len(estimable := null_space.estimable_among(own)):
            term = ", ".join(name for name, _ in keys[own[0]])
            null_space.require(f"the test of {term}", np.eye(len(keys))[own])
        contrasts = estimable @ recoded
        if self._fit.span.null_space.aliased:
            return contrasts
        return np.asarray(np.linalg.solve(contrasts[:, own], contrasts))

    def largest_contrast(self, names: set[str]) -> Floats:
        """The one contrast of a term whose squared t is the whole of Wald's statistic (Scheffé)."""
        fit, contrasts = self._fit, self._contrasts(names)
        covariance = contrasts @ fit.basis @ fit.errors.covariance @ (contrasts @ fit.basis).T
        return np.asarray(np.linalg.pinv(covariance) @ contrasts @ fit.parameters @ contrasts)

    def test(
        self, names: set[str], *, standard: bool = False
    ) -> tuple[FTest, str, tuple[str, ...]]:
        """The test of the term with these variables, and its method's name and references."""
        fit, contrasts = self._fit, self._contrasts(names)
        directions, estimates = contrasts @ fit.basis, contrasts @ fit.parameters
        profiled = not standard and fit.needs_profile(directions)
        errors = [fit.standard_errors] if standard else _sound_errors(fit, profiled=profiled)
        tests = [
            (
                each.test(*each.of_contrasts(directions, estimates)),
                each.title + each.test_title,
                (*each.references, *each.test_references),
            )
            for each in errors
        ]
        if profiled:
            profile = fit.solution.penalised_profile
            tests.append((profile.test(directions), profile.title, profile.references))
        test, source, references = max(tests, key=lambda each: each[0].p_value)
        kind, whole = "χ²" if test.residual_df == inf else "F", len(self._own(names))
        part = f" of {len(contrasts)} of its {whole} contrasts, the rest not being estimable"
        title = f"Type III {kind} test{part * (len(contrasts) < whole)}, from {source}"
        return test, title, references


def joint_test(rows: Rows, fit: Fit, tests: TypeThree, names: set[str]) -> Statistic:
    def size(*, standard: bool) -> Interval:
        return _cohens_f(*tests.test(names, standard=standard), len(np.unique(fit.data.units)))

    direction = partial(tests.largest_contrast, names)
    return _Alone(rows, fit, size(standard=False), direction, partial(size, standard=True))


def _cohens_f(test: FTest, title: str, references: tuple[str, ...], units: int) -> Interval:
    """A term's size as Cohen's f, the root of its noncentrality for each unit.

    Its lower limit is above zero exactly when the test rejects (Steiger 2004). The test is
    two-sided in the coefficients, so that limit takes both tails' error, and there is no other.
    """
    statistic, df, residual_df = test

    def beyond(root: float) -> float:
        """Where SciPy has no value, as for an enormous statistic, the limit stops short."""
        if residual_df == inf:
            below = scipy.special.chndtr(df * statistic, df, root * root)
        else:
            below = scipy.special.ncfdtr(df, residual_df, root * root, statistic)
        return 1 - float(np.nan_to_num(below))

    def limits(tail: float) -> tuple[float, float]:
        if test.p_value >= 2 * tail:
            return 0.0, inf
        root = first_root(lambda at: beyond(at) - 2 * tail, 1.0) if beyond(0.0) < 2 * tail else 0.0
        return max(min(root / sqrt(units), estimate), 1e-9 * estimate), inf

    estimate = sqrt(df * statistic / units)
    method, references = f"{title}, as a bound on Cohen's f", (*references, "Steiger (2004)")
    return Interval(estimate, limits, method, references, test=test, title=title)
