"""Samples a model's posterior, and finds what it would be under other priors."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from beforehand.stats.bayes.model import Diagnostics, Sampling
from beforehand.stats.bayes.regression.draws import Draws
from beforehand.stats.bayes.regression.graph import Graph
from beforehand.stats.bayes.regression.priors import Priors
from beforehand.stats.bayes.regression.rows import DistinctRows, Reduced
from beforehand.stats.bayes.sampler import THINNING, diagnose, nuts
from beforehand.stats.design import Floats

_HIGHEST_ACCEPT = 0.99
_DEEPEST = 8  # at most 255 steps a draw, so that a posterior that cannot be sampled fails soon
_LEAST_KEPT = 0.5


class Weighted(NamedTuple):
    draws: Draws
    weights: Floats | None = None


class Sample:
    """Draws under some priors. After a divergence the chains are run again with smaller steps,
    and if they have not mixed, again for longer.
    """

    def __init__(self, rows: Reduced | DistinctRows, priors: Priors, sampling: Sampling) -> None:
        self._rows, self._priors, self._sampling = rows, priors, sampling
        self._graph = Graph(rows, priors)
        self.diagnostics = self._run(sampling, 1)
        if self.diagnostics.divergences and sampling.target_accept < _HIGHEST_ACCEPT:
            sampling = replace(sampling, target_accept=_HIGHEST_ACCEPT)
            self.diagnostics = self._run(sampling, 1)
        if self.diagnostics.fault and not self.diagnostics.divergences:
            self.diagnostics = self._run(sampling, THINNING)

    def under(self, other: Priors) -> Weighted | None:
        """The posterior under other priors, or None if it does not converge.

        These draws stand for it, with importance weights, where those leave them at least half of
        their effective number. Otherwise it is sampled afresh.
        """
        if self._priors.has_support_of(other):
            weights = softmax(self._graph.log_ratios(self._points, other))
            if 1 / (weights @ weights) >= _LEAST_KEPT * len(weights):
                return Weighted(self.draws, weights)
        fresh = Sample(self._rows, other, self._sampling)
        return None if fresh.diagnostics.fault else Weighted(fresh.draws)

    def _run(self, sampling: Sampling, thinning: int) -> Diagnostics:
        graph = self._graph
        points, divergences = nuts(
            graph.model,
            graph.sizes,
            sampling,
            thinning=thinning,
            kept=graph.shared,
            maxdepth=_DEEPEST,
            # Coefficients trade off against the means of the groups' effects, in a few directions.
            low_rank_modified_mass_matrix=True,
            mass_matrix_eigval_cutoff=2.0,
        )
        self._points = points.reshape(len(points), -1).T
        self.draws = draws = graph.draws(self._points)
        correlations = (values for *_, values in draws.correlations())
        every = np.vstack([draws.parameters.T, draws.spreads.T, *correlations])
        return diagnose(every.reshape(len(every), sampling.chains, -1), divergences)
