"""Generalised linear mixed models, by Laplace's approximation or by adaptive quadrature."""

from __future__ import annotations

from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.polynomial.hermite_e import hermegauss

from beforehand.stats.design import Floats
from beforehand.stats.models.glm import Canonical, GeneralisedLinear
from beforehand.stats.models.maximum_likelihood import FIRTH, row_dispersion
from beforehand.stats.models.mixed import Mixed
from beforehand.stats.models.penalised import CrossProducts, Modes, Penalised, one_thread
from beforehand.stats.models.profile import Profile
from beforehand.stats.models.solution import UNCONVERGED
from beforehand.stats.models.wald import BetweenWithin, Wald
from beforehand.stats.statistic import NoInterval

_FEW_ROWS = 10
"""With fewer single trials in the mean group, Laplace's approximation is biased (Joe 2008)."""
_NODES = (25, 75, 225)
_QUADRATURE_ERROR = 1e-3  # in each group's deviance
_LAST_STEP = 1e-6  # one of Newton's, after which the modes' error is about its square
_ROUNDING = 1e-9
_WILD = 30.0  # a standard deviation on the link's scale, which no profile is followed beyond
_DIFFERENCE = 1e-5  # in standard errors
_MOST_STEPS = 100
_MOST_VALUES = 1_000_000  # nodes times rows, that are held at once
_hermite = cache(hermegauss)


class _Peak(NamedTuple):
    """The random effects' modes at some parameters, with what the likelihood is like there."""

    standard: Floats
    predictor: Floats
    deviance: float
    """Minus twice the joint log-density of the outcomes and the modes."""
    scores: Floats
    weights: Floats
    penalised: Penalised


class GeneralisedMixed(Mixed):
    """The deviance takes θ and then the coefficients. `parameters` has the coefficients first."""

    title = "maximum likelihood, by Laplace's approximation"
    references: tuple[str, ...] = ("Breslow and Clayton (1993)", "Bates et al. (2015)")
    likelihood: Canonical

    def solve(self) -> None:
        data, design = self.data, self.design
        # Predictors that separate the outcomes without the random effects do so with them too.
        self._plain = GeneralisedLinear(data)
        self.weights = self.likelihood.residuals(self._plain.split(self._plain.parameters)[0])[1]
        self._best = np.inf, np.zeros(design.z.shape[1])
        self.nodes = self.like.nodes if self.like else 1
        small = design.size == 1 and len(data) < _FEW_ROWS * data.blocks[0].count
        if small and not self.likelihood.has_counts and not self.like:
            self._optimise_by_quadrature()
        else:
            self.optimise()
        self.parameters, peak = np.roll(self.optimum, -design.size), self._peak(self.optimum)
        self._scores, self.weights = peak.scores, peak.weights
        if data.firth:
            self.title = f"{self.title}, under Firth's penalty at the modes"
            self.references = (*self.references, FIRTH)
        if self.likelihood.has_counts:
            # The last term is the modes' penalty, which makes up for their fit.
            pearson = (peak.scores**2 / peak.weights).sum() + peak.standard @ peak.standard
            self.pearson = float(pearson), len(data) - self.x.shape[1]

    def _optimise_by_quadrature(self) -> None:
        """Too few nodes make up an optimum where there is none, so more nodes must confirm it."""
        self.title = "maximum likelihood, by adaptive Gauss–Hermite quadrature"
        self.references = ("Liu and Pierce (1994)", "Bates et al. (2015)")
        for nodes, more in pairwise(_NODES):
            self.nodes, self._best = nodes, (np.inf, self._best[1])
            self.optimise()
            peak = self._peak(self.optimum)
            rough, fine = (self._beyond_laplace(self.optimum, peak, n) for n in (nodes, more))
            if abs(fine - rough) < _QUADRATURE_ERROR * self.data.blocks[0].count:
                return
        raise NoInterval(UNCONVERGED)

    def completed(self, theta: Floats) -> Floats:
        return np.append(theta, self._plain.parameters)

    def rough_errors(self, at: Floats) -> Floats:
        rows = self.whitened(at, self.weights)
        coefficients = np.linalg.inv(np.linalg.qr(rows, mode="r"))
        return np.asarray(scipy.linalg.block_diag(super().rough_errors(at), coefficients))

    def deviance(self, at: Floats, dispersion: float = 1.0) -> float:
        try:
            peak = self._peak(at)
        except np.linalg.LinAlgError:
            return np.inf
        deviance = peak.deviance + peak.penalised.log_determinant
        if self.nodes > 1:
            deviance += self._beyond_laplace(at, peak, self.nodes)
        if deviance < self._best[0]:
            self._best = deviance, peak.standard
        if not self.data.firth:
            return deviance
        # Without the modes the penalty could grow for ever, with an intercept that they cancel.
        return deviance / dispersion - float(np.linalg.slogdet(self.x.T * peak.weights @ self.x)[1])

    @cached_property
    def penalised_profile(self) -> Profile:
        size, plain = self.design.size, self._plain.penalised_profile
        dispersion = row_dispersion(self._scores, self.weights) if self.pearson else 1.0
        errors = np.roll(self.rough_errors(self.optimum), -size, axis=0) * np.sqrt(dispersion)
        steps = _DIFFERENCE * errors.T

        def value(parameters: Floats) -> float:
            at = np.roll(parameters, size)
            return self.deviance(at, dispersion) if np.abs(at[:size]).max() < _WILD else np.inf

        def deviance(parameters: Floats) -> tuple[float, Floats]:
            with one_thread():
                centre = value(parameters)
                changes = np.array([value(parameters + step) - centre for step in steps])
            return centre, np.linalg.solve(steps, changes)

        optimum = self.parameters
        if dispersion > 1:
            search = scipy.optimize.minimize(
                lambda step: value(self.parameters + errors @ step), np.zeros(len(optimum))
            )
            optimum = optimum + errors @ search.x
        # At a variance of zero the gradient is zero too, and a search would not leave it.
        away = np.where(self._diagonal & (np.abs(optimum[-size:]) < 0.5), 0.5, optimum[-size:])
        return Profile(
            deviance,
            optimum,
            errors,
            np.pad(plain.endless, (0, size)),
            np.pad(plain.vanishing, ((0, size), (0, 0))),
            dispersion,
            self.errors().df,
            np.append(optimum[:-size], away),
        )

    def _peak(self, at: Floats) -> _Peak:
        """Newton's method, from the modes of the best parameters so far. Raises LinAlgError."""
        data, design = self.data, self.design
        theta, coefficients = np.split(at, [design.size])
        fixed = self.x @ coefficients + data.offset

        def evaluated(modes: Modes) -> tuple[Floats, float]:
            predictor = fixed + design.z @ modes.effects
            penalty = modes.standard @ modes.standard
            return predictor, float(penalty - 2 * self.likelihood.log_likelihood(predictor).sum())

        modes = Modes(self._best[1], design.effects(theta, self._best[1]))
        (predictor, deviance), step = evaluated(modes), np.inf
        for _ in range(_MOST_STEPS):
            if not np.isfinite(deviance):
                break
            scores, weights = self.likelihood.residuals(predictor)
            penalised = Penalised(CrossProducts(design, weights), theta)
            if step < _LAST_STEP:
                return _Peak(modes.standard, predictor, deviance, scores, weights, penalised)
            target = penalised.modes(design.transposed @ (weights * (predictor - fixed) + scores))
            step = np.abs(target.standard - modes.standard).max()
            for _ in range(_MOST_STEPS):
                predictor, reached = evaluated(target)
                if reached <= deviance + _ROUNDING * (1 + abs(deviance)):
                    break
                target = Modes(*((new + old) / 2 for new, old in zip(target, modes, strict=True)))
            modes, deviance = target, reached
        raise np.linalg.LinAlgError("The random effects have no modes.")

    @cached_property
    def _members(self) -> Any:
        """The matrix that adds up the rows of each group."""
        rows = np.arange(len(self.data))
        return scipy.sparse.csr_array((np.ones(len(rows)), (self.data.blocks[0].groups, rows)))

    def _beyond_laplace(self, at: Floats, peak: _Peak, count: int) -> float:
        """What quadrature about each group's mode adds to the deviance, where it has one effect."""
        groups, loadings = self.data.blocks[0].groups, at[0] * self.design.columns[:, 0]
        spreads = 1 / np.sqrt(1 + np.bincount(groups, peak.weights * loadings**2))
        log_likelihood, ratios = self.likelihood.log_likelihood, np.zeros(len(spreads))
        at_modes, batches = log_likelihood(peak.predictor), -(-count * len(groups) // _MOST_VALUES)
        for nodes, weights in np.array_split(np.array(_hermite(count)), batches, axis=1):
            shifts = nodes[:, None] * spreads
            changes = log_likelihood(peak.predictor + loadings * shifts[:, groups]) - at_modes
            prior = nodes[:, None] ** 2 / 2 - shifts * (peak.standard + shifts / 2)
            ratios += weights @ np.exp((self._members @ changes.T).T + prior)
        return -2 * float(np.log(ratios / np.sqrt(2 * np.pi)).sum())

    def row_scores(self) -> Floats:
        return self._scores

    @property
    def _covariance(self) -> Floats:
        """From the Hessian in all the parameters, as in glmer."""
        return np.roll(self.checked.covariance, -self.design.size, axis=(0, 1))

    def errors(self) -> Wald:
        title = "Wald's t, with between–within degrees of freedom"
        references = (*BetweenWithin.REFERENCES, "Li and Redden (2015)")
        return BetweenWithin(self._covariance, title, references, self.x, self.data.blocks)

    def standard_errors(self) -> Wald:
        """As in `glmer`."""
        title = "Wald's z" + ", at Firth's estimates" * self.data.firth
        return Wald(self._covariance, title, ["Wald (1943)"])

    def influence(self, contrast: Floats) -> Floats:
        return self.x @ (self._covariance @ contrast)[: self.x.shape[1]] * self._scores
