"""What mixed models share: the search for an optimum, the check on it, and profile likelihoods.

As in lme4, θ holds each block's lower Cholesky factor, in units of the residual's standard
deviation. It comes first among the parameters. It has no bounds, since a column of a factor means
the same with either sign: so a variance of zero is an optimum like any other, and traps no search.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from beforehand.stats.design import Codes, Floats
from beforehand.stats.intervals.interval import Interval
from beforehand.stats.models.data import ModelData
from beforehand.stats.models.penalised import (
    CrossProducts,
    Penalised,
    RandomDesign,
    lower_triangle,
    one_thread,
)
from beforehand.stats.models.solution import UNCONVERGED, Solution, Working
from beforehand.stats.statistic import NoInterval

STEP = 1e-3
"""Of finite differences, in units of each parameter's scale."""
_SINGULAR = 1e-4  # lme4's tolerance
_GAIN = 1e-3  # the most deviance that may be left to gain at an optimum
_SETTLED = 1e-5  # the most that the last step to it may have gained
_FLAT = 1e-3  # a curvature that rounding could have made
_ROUNDS = 8
_PROFILED = 6.0  # standard normal deviates; a limit further out is taken to be 0 or infinity


class Optimum(NamedTuple):
    """The lowest point that a search has reached."""

    at: Floats
    deviance: float
    covariance: Floats
    differenced: Floats
    """Where the derivatives were taken, which is a short Newton step away."""
    confirmed: bool
    """Whether they show a minimum, at which only θ may have directions that are flat."""


class Mixed(Solution):
    optimum: Floats
    """The parameters of `deviance` at its minimum."""
    checked: Optimum
    """A refit has none."""
    weights: Floats
    """Each row's precision at the optimum, given its random effects."""
    gradient: Callable[[Floats], Floats] | None = None
    """The deviance's exact gradient in the parameters that a search varies, if there is one."""

    def __init__(self, data: ModelData, like: Solution | None = None) -> None:
        self.design = RandomDesign(data.blocks)
        with one_thread():
            super().__init__(data, like)

    @abstractmethod
    def deviance(self, at: Floats) -> float:
        """Minus twice the log-likelihood that is maximised. It is infinite where it overflows."""

    @abstractmethod
    def completed(self, theta: Floats) -> Floats:
        """All the parameters, with a good guess at those that follow θ."""

    @abstractmethod
    def row_scores(self) -> Floats:
        """Each row's residual given its random effects, times its weight."""

    def sigma(self, at: Floats) -> float:
        """The standard deviation that θ is in units of."""
        return 1.0

    def factors(self, at: Floats | None = None) -> list[Floats]:
        at = self.optimum if at is None else at
        return [
            _triangular(self.sigma(at) * basis @ lower_triangle(at[place]))
            for basis, place in zip(self.design.bases, self.design.places, strict=True)
        ]

    def linearised(self) -> Working:
        """It has a row for each row of the data and then one for each random effect.

        They are what is left of the predictors and the outcome once the effects are fitted.
        """
        design, root, scores = self.design, np.sqrt(self.weights), self.row_scores()
        rows = self.whitened(self.optimum, self.weights)
        left = np.append(scores / root, design.standardised(self.optimum[: design.size], scores))
        # A generalised model's optimum is a short step from that of its working problem.
        left -= rows @ np.linalg.lstsq(rows, left)[0]
        return Working(rows, left, np.arange(len(root)))

    def clusters(self, groups: Codes) -> Codes:
        return np.append(groups, self.design.enclosing(groups))

    def whitened(self, at: Floats, weights: Floats) -> Floats:
        """The rows of `linearised`. Their cross-products are the coefficients' information."""
        design = self.design
        penalised = Penalised(CrossProducts(design, weights), at[: design.size])
        modes = penalised.modes(design.transposed @ (self.x * weights[:, None]))
        left = (self.x - design.z @ modes.effects) * np.sqrt(weights)[:, None]
        return np.vstack([left, modes.standard])

    def optimise(self) -> None:
        """Find the optimum, or raise NoInterval.

        With few groups the deviance may have a minimum at a variance of zero and a lower one beyond
        it. So a search that fails, or ends at a singular fit, is made again from larger variances.
        """
        diagonal = self._diagonal
        if isinstance(self.like, Mixed):
            theta = self.like.optimum[: self.design.size]
            # At a variance of zero the gradient is zero too, and a search would not leave it.
            theta = np.where(diagonal & (np.abs(theta) < 0.1), 0.1, theta)
            self.optimum, converged = self.descend(self.completed(theta))
            if converged:
                return
        sizes = (0.1, 0.3, 1.0, 3.0, 10.0, 100.0, 1000.0)
        start = self._best_size(diagonal.astype(np.float64), sizes)
        optima = []
        for theta in (start, 10 * start):
            if optimum := self._settle(self.completed(theta)):
                optima.append(optimum)
                if not self._zeros(optimum.at).any():
                    break
        if not optima:
            raise NoInterval(UNCONVERGED)
        self.checked = min(optima, key=lambda optimum: optimum.deviance)
        zeros = self._zeros(self.checked.at)
        self.optimum, self.singular = np.where(zeros, 0.0, self.checked.at), bool(zeros.any())

    def _best_size(self, shape: Floats, sizes: tuple[float, ...]) -> Floats:
        """The first of these multiples of θ beyond which the deviance rises."""
        best, least = sizes[0], np.inf
        for size in sizes:
            if not (deviance := self.deviance(self.completed(size * shape))) < least:
                break
            best, least = size, deviance
        return best * shape

    @cached_property
    def _rows(self) -> list[tuple[slice, int]]:
        """Where each row of each factor lies in θ, and its block's number of groups."""
        rows, start = [], 0
        for block in self.data.blocks:
            rows += [
                (slice(start, start := start + k + 1), block.count) for k in range(block.width)
            ]
        return rows

    @cached_property
    def _diagonal(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.design.size), [row.stop - 1 for row, _ in self._rows])

    def _zeros(self, at: Floats) -> NDArray[np.bool_]:
        """Which parameters are on a factor's diagonal, and as good as zero."""
        return np.pad(self._diagonal, (0, len(at) - self.design.size)) & (np.abs(at) < _SINGULAR)

    def scales(self, at: Floats) -> Floats:
        """Each parameter's scale. An entry of θ is small beside its row, or a group's error."""
        scale, information = np.ones(len(at)), self.weights.sum()
        for row, count in self._rows:
            scale[row] = max(np.linalg.norm(at[row]), np.sqrt(count / information))
        return scale

    def rough_errors(self, at: Floats) -> Floats:
        """A rough square root of the covariance of θ, and in a subclass of further parameters.

        A search that steps by its columns meets a deviance that is nearly round.
        """
        counts = [count for row, count in self._rows for _ in range(row.start, row.stop)]
        return np.diag(self.scales(at)[: self.design.size] / np.sqrt(counts))

    def descend(self, start: Floats) -> tuple[Floats, bool]:
        """Where a quasi-Newton search ends, and whether the gradient there is small.

        It varies the parameters that `rough_errors` has, and the others are `completed` exactly.
        If the exact gradient is lost to rounding, as under huge variances, it takes differences.
        """
        errors, gradient = self.rough_errors(start), self.gradient

        def moved(step: Floats) -> Floats:
            varied = start[: len(errors)] + errors @ step
            return varied if len(varied) == len(start) else self.completed(varied)

        minimise = partial(
            scipy.optimize.minimize,
            lambda step: self.deviance(moved(step)) / 2,
            np.zeros(len(errors)),
            method="BFGS",
            options={"gtol": 1e-4, "eps": 1e-5, "maxiter": 50 + 10 * len(errors)},
        )
        search = minimise(jac=lambda step: gradient(moved(step)) @ errors / 2) if gradient else None
        if search is None or not search.success:
            search = minimise()
        return moved(search.x), bool(search.success)

    def _settle(self, at: Floats) -> Optimum | None:
        """Search until the derivatives show nothing more to gain."""
        for _ in range(_ROUNDS):
            at, _ = self.descend(at)
            optimum = self._examine(at)
            if not optimum.deviance < self.deviance(at) - _GAIN:
                # Derivatives that are taken after Newton's step do not depend on the search's path.
                optimum = self._examine(optimum.at)
                if optimum.confirmed:
                    return optimum
            at = optimum.at
        return None

    def _examine(self, at: Floats) -> Optimum:
        """The best of a point, Newton's step from it, and a step along its least curvature."""
        scale = self.scales(at)
        gradient, hessian = _derivatives(self.deviance, at, scale)
        if not np.isfinite(hessian).all():
            return Optimum(at, np.inf, hessian, at, confirmed=False)
        values, vectors = np.linalg.eigh(hessian)
        curved = values > _FLAT  # as lmerTest does, since a singular fit has flat directions
        inverse = vectors[:, curved] / values[curved] @ vectors[:, curved].T
        steps = (0.0, -inverse @ gradient, vectors[:, 0] / 10, -vectors[:, 0] / 10)
        best = min((at + scale * step for step in steps), key=self.deviance)
        least = self.deviance(best)
        confirmed = (
            least > self.deviance(at) - _SETTLED
            and values[0] > -100 * _FLAT
            and ((gradient @ vectors) ** 2 / np.maximum(values, _FLAT)).sum() < 2 * _GAIN
            and np.abs(vectors[self.design.size :, ~curved]).max(initial=0) < 0.01
        )
        return Optimum(best, least, 2 * inverse * np.outer(scale, scale), at, confirmed)

    def sd_interval(self, block: int, column: int) -> Interval:
        """The profile likelihood's interval for a random effect's standard deviation."""
        place, loadings = self.design.places[block], self.design.bases[block][column]
        direction = loadings / np.linalg.norm(loadings)
        estimate = float(np.linalg.norm(self.factors()[block][column]))

        def with_factor(at: Floats, factor: Floats) -> Floats:
            at = at.copy()
            at[place] = _triangular(factor)[np.tri(len(factor), dtype=bool)]
            return at

        def constrained(at: Floats, sd: float) -> Floats:
            factor = lower_triangle(at[place])
            stretch = sd / self.sigma(at) / np.linalg.norm(loadings @ factor)
            return with_factor(at, factor + (stretch - 1) * np.outer(direction, direction @ factor))

        start, groups = self.optimum, self.data.blocks[block].count
        if not estimate:  # a spread of zero cannot be stretched
            start = with_factor(start, np.column_stack([lower_triangle(start[place]), direction]))
        error = np.linalg.norm(loadings) * self.sigma(start) * np.sqrt(groups / self.weights.sum())
        return self.profile(estimate, max(estimate, error) / np.sqrt(groups), start, constrained)

    def profile(
        self,
        estimate: float,
        step: float,
        start: Floats,
        constrained: Callable[[Floats, float], Floats],
    ) -> Interval:
        """As lme4 does, trace the signed root of the deviance, and invert a spline through it.

        `constrained` moves the parameters to where the standard deviation has a given value.
        """
        least, scale = self.deviance(self.optimum), self.scales(self.optimum)
        inverse = self.checked.covariance / np.outer(scale, scale) / 2
        inverse = (inverse + inverse.T) / 2 + 1e-2 * inverse.max() * np.eye(len(scale))

        def traced(sign: int) -> list[tuple[float, float]]:
            points, at, stride = [(0.0, estimate)], start / scale, step / 2
            while abs(points[-1][0]) < _PROFILED and len(points) < 40:
                (before, last) = points[-1]
                if (sd := max(last + sign * stride, 0.0)) == last:
                    break
                search = scipy.optimize.minimize(
                    lambda at, sd=sd: self.deviance(constrained(at * scale, sd)),
                    at,
                    options={"gtol": 0.03, "eps": 1e-6, "hess_inv0": inverse},
                )
                root = np.sqrt(max(search.fun - least, 0.0))
                if not np.isfinite(root):
                    break
                at, stride = search.x, stride * np.clip(0.5 / max(root - abs(before), 0.1), 0.5, 2)
                points.append((sign * max(root, abs(before) + 1e-9), sd))
            return points[1:]

        @cache
        def curve() -> tuple[Floats, Floats]:
            with one_thread():
                roots, values = np.array([*traced(-1)[::-1], (0.0, estimate), *traced(1)]).T
            return roots, values

        def limits(tail: float) -> tuple[float, float]:
            (roots, values), z = curve(), -scipy.special.ndtri(tail)
            spline = scipy.interpolate.PchipInterpolator(roots, values)
            low, high = spline(-z) if -z > roots[0] else 0.0, spline(z) if z < roots[-1] else np.inf
            return float(low), float(high)

        return Interval(estimate, limits, "profile likelihood", ("Bates et al. (2015)",))


def _triangular(factor: Floats) -> Floats:
    """The lower triangular factor of the same covariance, with no negative diagonal."""
    r = np.linalg.qr(factor.T).R
    return np.asarray(r.T * np.where(r.diagonal() < 0, -1, 1))


def _derivatives(
    function: Callable[[Floats], float], at: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """The gradient and the Hessian in units of each parameter's scale, by central differences."""
    steps, centre = np.diag(STEP * scale), function(at)
    up, down = (np.array([function(at + sign * step) for step in steps]) for sign in (1, -1))
    bends = up + down - 2 * centre
    hessian = np.diag(bends)
    for i, j in combinations(range(len(at)), 2):
        both = function(at + steps[i] + steps[j]) + function(at - steps[i] - steps[j]) - 2 * centre
        hessian[i, j] = hessian[j, i] = (both - bends[i] - bends[j]) / 2
    return (up - down) / (2 * STEP), hessian / STEP**2
