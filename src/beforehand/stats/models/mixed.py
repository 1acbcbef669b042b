"""What mixed models share: mixedlm's matrices, the check on its optimum, and profile likelihoods.

As in lme4, θ holds each block's lower Cholesky factor, in units of the residual's standard
deviation. It comes first among the variance parameters.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cache, cached_property
from itertools import combinations

import numpy as np
import scipy
from mixedlm.matrices.design import ModelMatrices, RandomEffectStructure

from beforehand.stats.design import Floats
from beforehand.stats.intervals.interval import Interval
from beforehand.stats.models.data import RandomBlock
from beforehand.stats.models.solution import UNCONVERGED, Solution
from beforehand.stats.statistic import NoInterval

STEP = 1e-3
"""Of finite differences, in units of each parameter's scale."""
_SINGULAR = 1e-4  # lme4's tolerance
_GAIN = 1e-3  # the most deviance that may be left to gain at an optimum
_FLAT = 1e-3  # a curvature that rounding could have made
_PROFILED = 6.0  # standard normal deviates; a limit further out is taken to be 0 or infinity


class Mixed(Solution):
    optimum: Floats
    """The parameters of `deviance` at its minimum."""
    optimum_covariance: Floats
    differenced: tuple[Floats, Floats]
    """Where that was found, a Newton step from the optimum; and the parameters' scales there."""

    @abstractmethod
    def deviance(self, at: Floats) -> float:
        """Minus twice the log-likelihood that is maximised."""

    def sigma(self, at: Floats) -> float:
        """The standard deviation that θ is in units of."""
        return 1.0

    @cached_property
    def _scales(self) -> list[Floats]:
        """The size of each block's columns. They are divided by it, so that θ has no units."""
        return [np.sqrt((block.z.values**2).mean(axis=0)) for block in self.data.blocks]

    @cached_property
    def _places(self) -> list[list[slice]]:
        """For each block, where each row of its factor lies in θ."""
        found, start = [], 0
        for block in self.data.blocks:
            found.append([slice(start, start := start + k + 1) for k in range(block.width)])
        return found

    @property
    def variances(self) -> int:
        """The length of θ."""
        return int(self._places[-1][-1].stop)

    def factors(self, at: Floats | None = None) -> list[Floats]:
        at, found = self.optimum if at is None else at, []
        for places, scales in zip(self._places, self._scales, strict=True):
            factor = np.zeros((len(places), len(places)))
            factor[np.tril_indices(len(places))] = at[places[0].start : places[-1].stop]
            found.append(factor * self.sigma(at) / scales[:, None])
        return found

    def matrices(self, outcome: Floats, weights: Floats, offset: Floats) -> ModelMatrices:
        """mixedlm is given numbers alone, and never a name or a formula."""
        blocks, (count, width) = self.data.blocks, self.x.shape
        z = scipy.sparse.hstack(list(map(_indicators, blocks, self._scales)), format="csc")
        structures = [
            RandomEffectStructure(
                "", [""] * b.width, b.count, b.width, True, {}, "us", b.groups.astype(np.int32)
            )
            for b in blocks
        ]
        x = np.ascontiguousarray(self.x)
        return ModelMatrices(
            outcome, x, z, [""] * width, structures, count, width, z.shape[1], weights, offset
        )

    def start(self) -> Floats | None:
        return self.like.optimum[: self.variances] if isinstance(self.like, Mixed) else None

    def settle(self, found: Floats) -> None:
        """Check an optimiser's answer by its derivatives, and finish it with a Newton step.

        Its bounds can trap it at a zero variance, though the deviance falls beyond them, where θ
        means the same as with other signs. So an answer that fails is taken on without bounds.
        """
        self.optimum = found
        if self.like:
            return
        if not self._finish():
            self.optimum = scipy.optimize.minimize(
                self.deviance, found, jac="3-point", options={"maxiter": 50}
            ).x
            if not self._finish():
                raise NoInterval(UNCONVERGED)
        diagonal = np.array([place.stop - 1 for places in self._places for place in places])
        zero = diagonal[np.abs(self.optimum[diagonal]) < _SINGULAR]
        self.optimum[zero], self.singular = 0.0, bool(len(zero))

    def steps(self) -> Floats:
        """Each parameter's scale. An entry of θ is small beside its row, or a group's error."""
        scale = np.ones(len(self.optimum))
        for block, places in zip(self.data.blocks, self._places, strict=True):
            error = np.sqrt(block.count / self.data.sizes.sum())
            for place in places:
                scale[place] = max(np.linalg.norm(self.optimum[place]), error)
        return scale

    def _finish(self) -> bool:
        at, scale = self.differenced = self.optimum, self.steps()
        gradient, hessian = _derivatives(lambda step: self.deviance(at + scale * step), len(at))
        if not np.isfinite(hessian).all():
            return False
        values, vectors = np.linalg.eigh(hessian)
        curved = values > _FLAT  # as lmerTest does, since a singular fit has flat directions
        inverse = vectors[:, curved] / values[curved] @ vectors[:, curved].T
        if (
            values[0] < -100 * _FLAT
            or gradient @ inverse @ gradient > 2 * _GAIN
            or np.abs(vectors[self.variances :, ~curved]).max(initial=0) > 0.01
        ):
            return False
        self.optimum = min(at, at - scale * (inverse @ gradient), key=self.deviance)
        self.optimum_covariance = 2 * inverse * np.outer(scale, scale)
        return True

    def sd_interval(self, block: int, column: int) -> Interval:
        """The profile likelihood's interval for a random effect's standard deviation."""
        place, scale = self._places[block][column], self._scales[block][column]
        estimate = float(np.linalg.norm(self.factors()[block][column]))
        start = self.optimum.copy()
        start[place.stop - 1] += not start[place].any()

        def constrained(at: Floats, sd: float) -> Floats:
            at = at.copy()
            at[place] *= sd * scale / self.sigma(at) / np.linalg.norm(at[place])
            return at

        size = self.steps()[place.start] * self.sigma(self.optimum) / scale
        return self.profile(
            estimate, size / np.sqrt(self.data.blocks[block].count), start, constrained
        )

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
        least, scale = self.deviance(self.optimum), self.steps()

        inverse = self.optimum_covariance / np.outer(scale, scale) / 2
        inverse = (inverse + inverse.T) / 2 + 1e-2 * inverse.max() * np.eye(len(scale))

        def traced(sign: int) -> list[tuple[float, float]]:
            points, at, stride = [(0.0, estimate)], start / scale, step / 2
            while abs(points[-1][0]) < _PROFILED and len(points) < 40:
                (before, last) = points[-1]
                if (sd := max(last + sign * stride, 0.0)) == last:
                    break
                found = scipy.optimize.minimize(
                    lambda at, sd=sd: self.deviance(constrained(at * scale, sd)),
                    at,
                    options={"gtol": 0.03, "eps": 1e-6, "hess_inv0": inverse},
                )
                root = np.sqrt(max(found.fun - least, 0.0))
                if not np.isfinite(root):
                    break
                at, stride = found.x, stride * np.clip(0.5 / max(root - abs(before), 0.1), 0.5, 2)
                points.append((sign * max(root, abs(before) + 1e-9), sd))
            return points[1:]

        @cache
        def curve() -> tuple[Floats, Floats]:
            roots, values = np.array([*traced(-1)[::-1], (0.0, estimate), *traced(1)]).T
            return roots, values

        def limits(tail: float) -> tuple[float, float]:
            (roots, values), z = curve(), -scipy.special.ndtri(tail)
            spline = scipy.interpolate.PchipInterpolator(roots, values)
            low, high = spline(-z) if -z > roots[0] else 0.0, spline(z) if z < roots[-1] else np.inf
            return float(low), float(high)

        return Interval(estimate, limits, "profile likelihood", ("Bates et al. (2015)",))


def _indicators(block: RandomBlock, scales: Floats) -> scipy.sparse.csc_matrix:
    """A block's part of Z, with each group's columns side by side."""
    rows = np.arange(len(block.groups)).repeat(block.width)
    columns = (block.groups[:, None] * block.width + np.arange(block.width)).ravel()
    shape = len(block.groups), block.count * block.width
    return scipy.sparse.csc_matrix(((block.z.values / scales).ravel(), (rows, columns)), shape)


def _derivatives(function: Callable[[Floats], float], size: int) -> tuple[Floats, Floats]:
    """The gradient and the Hessian at zero, by central differences."""
    steps, centre = STEP * np.eye(size), function(np.zeros(size))
    up, down = (np.array([function(sign * step) for step in steps]) for sign in (1, -1))
    bends = up + down - 2 * centre
    hessian = np.diag(bends)
    for i, j in combinations(range(size), 2):
        both = function(steps[i] + steps[j]) + function(-steps[i] - steps[j]) - 2 * centre
        hessian[i, j] = hessian[j, i] = (both - bends[i] - bends[j]) / 2
    return (up - down) / (2 * STEP), hessian / STEP**2
