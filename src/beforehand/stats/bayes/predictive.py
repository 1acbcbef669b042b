"""Posterior predictive checks: the units' values beside samples drawn from the posterior."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from beforehand.stats.bayes.model import SummaryModel, Trace
from beforehand.stats.bayes.parameters import RateParameter
from beforehand.stats.design import Floats

REPLICATES = 200
_MOST_UNITS = 1000
_MOST_QUANTILES = 25


@dataclass(frozen=True)
class Replicates:
    observed: Floats
    replicated: Floats
    """By replicate, and then as `observed` is."""
    axis: str = ""
    """What they are laid out by, unless it is the units' rank."""

    def ranked(self) -> Replicates:
        """Evenly spaced quantiles of the observed values, and of each replicate's."""
        shares = np.linspace(0, 1, min(len(self.observed), _MOST_QUANTILES))
        replicated = np.quantile(self.replicated, shares, axis=1).T
        return Replicates(np.quantile(self.observed, shares), replicated, self.axis)


def of_group(
    model: SummaryModel, trace: Trace, position: int, rng: np.random.Generator
) -> Replicates:
    """The units' values in one of the model's groups, which must have residuals."""
    group = model.groups[position][1]
    assert group.residuals is not None
    residuals, sd = _some(group.residuals), group.se * np.sqrt(len(group.residuals))
    chosen = rng.integers(trace.errors.shape[1], size=REPLICATES)
    error, shape = trace.errors[position, chosen, None], (REPLICATES, len(residuals))
    if model.tails and position in model.heavy:
        scale = trace.scales[[*model.heavy].index(position), chosen, None]
        noise = scale * rng.standard_t(model.tails, shape)
    else:
        variance = (group.df + error**2) / rng.chisquare(group.df + 1, error.shape)
        noise = np.sqrt(variance) * rng.standard_normal(shape)
    estimate = sum(weight * statistic.estimate for statistic, weight in group.weights.items())
    return Replicates(estimate + sd * residuals, estimate + group.se * error + sd * noise)


def of_rate(model: SummaryModel, parameter: RateParameter, rng: np.random.Generator) -> Replicates:
    """Each unit's rate, beside beta-binomial ones as clustered as the likelihood assumes."""
    rate = parameter.rate.by_unit
    trials, successes = (_some(row[rate.sizes > 0]) for row in rate.sums)
    typical = rate.sizes @ rate.sizes / rate.total[0]
    design_effect = rate.total[0] / parameter.trials
    correlation = np.clip((design_effect - 1) / max(typical - 1, 1e-9), 1e-6, 1 - 1e-3)
    shares = np.clip(parameter.posterior(REPLICATES, model.rate_prior)[:, None], 1e-12, 1 - 1e-12)
    weight = 1 / correlation - 1
    own = rng.beta(shares * weight, (1 - shares) * weight, (REPLICATES, len(trials)))
    return Replicates(successes / trials, rng.binomial(trials.astype(np.int64), own) / trials)


def _some(values: Floats) -> Floats:
    return values[:: -(-len(values) // _MOST_UNITS)]
