"""Negative binomial regression of counts, whose variance is μ + αμ² (Lawless 1987).

A count is Poisson about its mean times a gamma variable. The family's own parameter is that
variable's standard deviation, √α, which is 0 for Poisson counts. R's θ, the gamma's shape, is 1/α.
"""

from __future__ import annotations

from math import exp, log, sqrt
from typing import Any

import numpy as np
import scipy
from scipy.special import digamma, expit

from beforehand.calls import Blank, argument
from beforehand.stats.design import Codes, Floats
from beforehand.stats.models.likelihood import (
    Coordinates,
    Counts,
    Errors,
    Simulated,
    Tensors,
    chances_at,
)
from beforehand.stats.models.maximum_likelihood import MaximumLikelihood
from beforehand.stats.models.solution import UNCONVERGED, Working
from beforehand.stats.models.wald import Wald
from beforehand.stats.statistic import NoInterval

_LEAST_ALPHA = 1e-8
"""It is added to α wherever θ is needed, since differences of log Γ(θ) are lost beyond 1/that."""
_LEAST_EXCESS = 1e-4
"""Counts whose variance exceeds a Poisson's by less than this share are fitted as Poisson."""
_ROUNDS, _SETTLED, _GRID_POINTS = 50, 1e-7, 25


class NegativeBinomial(Counts):
    def solver(self) -> type[NegativeBinomialRegression]:
        return NegativeBinomialRegression

    def log_density(
        self, tensors: Tensors, predictor: Any, errors: Errors, rows: Codes, weights: Floats
    ) -> Any:
        math, data = tensors
        counts, shape = data("outcome", self.data.outcome[rows]), _shape(errors.own[0])
        log_odds = predictor - math.log(shape)
        ways = math.gammaln(counts + shape) - math.gammaln(shape)
        each = ways + counts * log_odds - (counts + shape) * math.softplus(log_odds)
        return (data("weights", weights) * each).sum()

    def replicate(
        self, predictor: Floats, errors: Errors, rows: Codes, rng: np.random.Generator
    ) -> Floats:
        shape = _shape(errors.own)
        chances = shape / (shape + self.drawable_means(predictor))
        return np.asarray(rng.negative_binomial(shape, chances), dtype=np.float64)

    def simulate(self, predictor: Floats, errors: Errors, rows: Codes, scores: Floats) -> Simulated:
        shape = _shape(errors.own[0])
        chances = shape / (shape + self.drawable_means(predictor))
        return Simulated(scipy.stats.nbinom.ppf(chances_at(scores), shape, chances))

    def own_in_graph(self, tensors: Tensors, coordinates: Coordinates, estimates: Floats) -> Any:
        """An estimate of zero starts at about its standard error instead."""
        error = (2 / (self.data.outcome**2).sum()) ** 0.25
        return coordinates.positive("root of alpha", np.maximum(estimates, error))

    def own_log_prior(self, tensors: Tensors, own: Any, sd: float) -> Any:
        """Half-normal, as it would be for a random effect of each row."""
        return -tensors.math.sqr(own / tensors.data("alpha sd", sd)).sum(axis=-1) / 2

    def own_prior_in_words(self, sd: float) -> str:
        return f"The square root of its overdispersion α is HalfNormal({sd:.4g})."

    def own_summaries(self, own: Floats) -> dict[str, Floats]:
        return {"overdispersion": own[..., 0] ** 2}

    def assumed_own(self, predictor: Floats, outcome_sd: float | None) -> Floats:
        """That which gives the rows, on average, the stated variance about their means."""
        if outcome_sd is None:
            raise NoInterval(
                "nothing says how much its counts vary within a condition; give their standard "
                f"deviation with {argument('sd', Blank.VALUE)}, or use {argument('pilot', True)}"
            )
        means = self.drawable_means(predictor)
        return np.array([sqrt(max(outcome_sd**2 - means.mean(), 0) / np.mean(means**2))])

    def simulated_in_words(self, own: Floats) -> str:
        if not own[0]:
            return "It is Poisson, since a negative binomial count cannot vary less than that."
        return (
            f"It is negative binomial: a count of mean μ has the variance μ + {own[0] ** 2:.3g}μ²."
        )


def _shape(root_of_alpha: Any) -> Any:
    return 1 / (root_of_alpha**2 + _LEAST_ALPHA)


class NegativeBinomialRegression(MaximumLikelihood):
    """As in R's `glm.nb`, the coefficients and α are maximised in turn.

    It starts at α = 1, since from a Poisson fit one large count can hold α at a false maximum of 0.
    The two are orthogonal, so the coefficients' errors take α as known. statsmodels' own model fits
    the logarithm of α, and so does not converge for counts that are not overdispersed.
    """

    title, references = "maximum likelihood", ("Lawless (1987)",)

    def estimate(self) -> None:
        data, self._alpha = self.data, 1.0
        self.parameters = self.x.T @ (np.log(data.outcome + 0.5) - data.offset) / len(data)
        for _ in range(_ROUNDS):
            super().estimate()
            before, self._alpha = self._alpha, _likeliest_alpha(data.outcome, self._means())
            if abs(self._alpha - before) <= _SETTLED * (self._alpha + 1 / self._means().mean()):
                break
        else:
            raise NoInterval(UNCONVERGED)
        residuals = self.working.residuals
        self.pearson = float(residuals @ residuals), len(data) - self.x.shape[1]

    @property
    def own_parameters(self) -> Floats:
        return np.sqrt([self._alpha])

    def start(self) -> Floats:
        return self.parameters

    def log_likelihood(self, predictor: Floats, own: Floats) -> float:
        counts, shape = self.data.outcome, 1 / max(self._alpha, _LEAST_ALPHA)
        log_odds = predictor - log(shape)
        return -float(counts @ np.logaddexp(0, -log_odds) + shape * np.logaddexp(0, log_odds).sum())

    def working_at(self, predictor: Floats, own: Floats) -> Working:
        means = np.exp(predictor)
        inflation = 1 + self._alpha * means
        return Working.weighted(self.x, (self.data.outcome - means) / inflation, means / inflation)

    def errors(self) -> Wald:
        """The likeliest α is too small, as the likeliest variance is, and z ignores its error. So
        the model's own errors are also given a linear model's allowance, as a guard.

        That guards robust errors too, since a small group of skewed counts often shows too little
        spread. It cannot where a unit has several rows, since it would throw away the pairing.
        """
        errors, (rows, width) = super().errors(), self.x.shape
        if not self.data.robust or len(np.unique(self.data.units)) == rows:
            covariance = self.inverse_information * rows / (rows - width)
            if not errors.guard or errors.guard.covariance.trace() < covariance.trace():
                errors.guard = Wald(
                    covariance, "t on the residual degrees of freedom", (), rows - width
                )
        return errors

    def _means(self) -> Floats:
        return np.asarray(np.exp(self.x @ self.parameters + self.data.offset))

    def maximise(self) -> None:
        """At a fixed α the log-likelihood is concave, but Fisher's scoring may overshoot."""
        counts, x, shape = self.data.outcome, self.x, 1 / max(self._alpha, _LEAST_ALPHA)
        shift, trials = self.data.offset - log(shape), counts + shape

        def loss(coefficients: Floats) -> tuple[float, Floats]:
            log_odds = x @ coefficients + shift
            slopes = shape * expit(log_odds) - counts * expit(-log_odds)
            return -self.log_likelihood(*self.split(coefficients)), slopes @ x

        def curvature(coefficients: Floats) -> Floats:
            log_odds = x @ coefficients + shift
            return np.asarray(x.T * (trials * expit(log_odds) * expit(-log_odds)) @ x)

        self.parameters = scipy.optimize.minimize(
            loss,
            self.parameters,
            jac=True,
            hess=curvature,
            method="trust-exact",
            options={"gtol": 1e-7 * sqrt(len(x)), "maxiter": 50},
        ).x


def _likeliest_alpha(counts: Floats, means: Floats) -> float:
    """The likelihood may have several maxima in α, of which 0 may be one, so a grid finds each."""

    def score(log_shape: float) -> float:
        shape = exp(log_shape)
        ways = digamma(counts + shape) - digamma(shape)
        return float((ways - np.log1p(means / shape) + (means - counts) / (means + shape)).sum())

    def log_likelihood(alpha: float) -> float:
        shape = _shape(sqrt(alpha))
        return float(scipy.stats.nbinom.logpmf(counts, shape, shape / (shape + means)).sum())

    largest = np.clip(means.mean() / _LEAST_EXCESS, 1, 1 / _LEAST_ALPHA)
    grid = np.linspace(log(_LEAST_ALPHA), log(largest), _GRID_POINTS)
    scores = np.array([score(log_shape) for log_shape in grid])
    if not (np.isfinite(scores).all() and scores[0] > 0):
        raise NoInterval(UNCONVERGED)
    turns = np.flatnonzero((scores[:-1] > 0) & (scores[1:] <= 0))
    maxima = [exp(-scipy.optimize.brentq(score, *grid[at : at + 2])) for at in turns]
    maxima += [0.0] * bool(scores[-1] > 0)
    return max(maxima, key=log_likelihood) if maxima[1:] else maxima[0]
