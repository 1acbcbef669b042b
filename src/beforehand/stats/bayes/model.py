"""The Bayesian model of a study's parameters: their priors, and how their draws are paired."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from beforehand.stats.bayes.parameters import Effect, Group, Parameter, RateParameter
from beforehand.stats.design import Codes, Floats

MOST_R_HAT = 1.01
LEAST_ESS = 400
"""The thresholds of Vehtari and others (2021)."""

_FLAT = 1e12  # a prior that is this many standard errors wide says nothing


@dataclass(frozen=True)
class Sampling:
    chains: int
    draws: int
    tune: int
    target_accept: float
    seed: int


@dataclass(frozen=True)
class Diagnostics:
    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int

    @property
    def fault(self) -> str | None:
        if not self.r_hat <= MOST_R_HAT:
            return f"R-hat is {self.r_hat:.3f}, above {MOST_R_HAT}"
        if not (ess := np.minimum(self.ess_bulk, self.ess_tail)) >= LEAST_ESS:
            return f"the effective sample size is {ess:.0f}, below {LEAST_ESS}"
        return f"{self.divergences:,} transitions diverged" if self.divergences else None

    @property
    def only_r_hat_fails(self) -> bool:
        return bool(self.fault) and not replace(self, r_hat=1.0).fault


@dataclass(frozen=True)
class Trace:
    """The sampler's draws under one width of the priors, one chain after another."""

    errors: Floats
    """For each of `SummaryModel.groups`, the truth less the estimate, in standard errors."""
    scales: Floats
    """For each of `SummaryModel.heavy`, the scale of its Student-t likelihood."""
    diagnostics: Diagnostics | None


@dataclass(frozen=True)
class SummaryModel:
    parameters: Sequence[Parameter]
    scale: float
    """Of the Cauchy prior on each effect, in standard deviations of the units."""
    rate_prior: tuple[float, float]
    priors: Sequence[tuple[Effect, float, float]]
    """Further normal priors: an effect, a mean and a standard deviation."""
    tails: float | None
    """The degrees of freedom of a Student-t likelihood, or None for a normal one."""

    @cached_property
    def effects(self) -> list[Effect]:
        """The parameters that need the sampler."""
        return [p for p in self.parameters if isinstance(p, Effect) and p.groups]

    @cached_property
    def groups(self) -> list[tuple[int, Group]]:
        """Each effect's groups, with the effect's position."""
        return [(at, group) for at, effect in enumerate(self.effects) for group in effect.groups]

    @cached_property
    def heavy(self) -> Mapping[int, Floats]:
        """The units' values in each group that has a Student-t likelihood, by its position."""
        residuals = (group.residuals if self.tails else None for _, group in self.groups)
        # That likelihood would shrink onto a value that half of the units share.
        return {
            position: own
            for position, own in enumerate(residuals)
            if own is not None and np.median(np.abs(own - np.median(own))) > 1e-9
        }

    @cached_property
    def correlation(self) -> Floats:
        """How the parameters' errors go together, from the units' influence on them."""
        covariance = np.diag([parameter.unseen**2 for parameter in self.parameters])
        for crossed in (False, True):
            influences = {
                position: np.sum(parts, axis=0)
                for position, parameter in enumerate(self.parameters)
                if (parts := [g.influence for g in parameter.groups if g.crossed == crossed])
            }
            if influences:
                rows = np.array(list(influences.values()))
                covariance[np.ix_(list(influences), list(influences))] += rows @ rows.T
        spread = np.sqrt(np.diag(covariance))
        spread[spread == 0] = 1
        return np.asarray(covariance / spread / spread[:, None])

    def cauchy_priors(self, width: float) -> Floats:
        """Each effect's prior location and scale, in standard errors from its estimate."""
        return np.array(
            [
                (-e.estimate / e.se, width * self.scale * e.sd / e.se) if e.linear else (0, _FLAT)
                for e in self.effects
            ]
        )

    def normal_priors(self, width: float) -> Floats:
        """What `priors` imply for each effect: a mean and a standard deviation, likewise.

        A prior on one effect informs another as far as their errors are correlated. Given the
        other, it is a normal observation of the regression on it.
        """
        found = np.tile([0.0, _FLAT], (len(self.effects), 1))
        if not (priors := [prior for prior in self.priors if prior[0].groups]):
            return found
        position = {parameter: index for index, parameter in enumerate(self.parameters)}
        informed = [position[effect] for effect, _, _ in priors]
        means = np.array([(mean - effect.estimate) / effect.se for effect, mean, _ in priors])
        variances = np.diag([(width * sd / effect.se) ** 2 for effect, _, sd in priors])
        spread = self.correlation[np.ix_(informed, informed)] + variances
        for row, effect in zip(found, self.effects, strict=True):
            slopes = self.correlation[informed, position[effect]]
            weights = np.linalg.pinv(spread - np.outer(slopes, slopes), hermitian=True) @ slopes
            if (precision := weights @ slopes) > 1 / _FLAT:
                row[:] = weights @ means / precision, precision**-0.5
        return found

    def marginals(self, trace: Trace, width: float) -> Floats:
        """Each parameter's draws, in rising order."""
        count = trace.errors.shape[1]
        sampled = {effect: np.full(count, effect.estimate) for effect in self.effects}
        for (position, group), errors in zip(self.groups, trace.errors, strict=True):
            sampled[self.effects[position]] += group.se * errors

        def marginal(parameter: Parameter) -> Floats:
            if isinstance(parameter, RateParameter):
                successes, failures = self.rate_prior
                return parameter.posterior(count, (successes / width, failures / width))
            if isinstance(parameter, Effect) and parameter in sampled:
                return np.sort(sampled[parameter])
            return parameter.reference(count)

        return np.array([marginal(parameter) for parameter in self.parameters])

    def ranks(self, count: int, seed: int) -> Codes:
        """An order for each parameter's draws that pairs them (Iman and Conover, 1982)."""
        scores = np.random.default_rng(seed).multivariate_normal(
            np.zeros(len(self.parameters)), self.correlation, count, "ignore", method="eigh"
        )
        return np.asarray(scores.T.argsort().argsort())
