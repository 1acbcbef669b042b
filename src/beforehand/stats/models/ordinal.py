"""The proportional-odds model, with statsmodels' likelihood: logit P(Y ≤ k) = threshold − x'β."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from beforehand.stats.design import Floats
from beforehand.stats.models.solution import FixedEffects, Working
from beforehand.stats.models.wald import Wald
from beforehand.stats.statistic import NoInterval


class ProportionalOdds(FixedEffects):
    """Its parameters are the coefficients and then the thresholds."""

    title, references = "maximum likelihood", ("McCullagh (1980)",)

    def solve(self) -> None:
        data, width = self.data, self.x.shape[1]
        if len(np.unique(data.outcome)) < len(data.categories):
            raise NoInterval("a category has no rows")
        model = self._model = OrderedModel(data.outcome, self.x, data.offset, distr="logit")
        found = minimize(lambda at: -model.loglike(at) / len(data), model.start_params, tol=1e-7).x
        self.parameters = np.r_[found[:width], model.transform_threshold_params(found)[1:-1]]
        self.require_maximum()

    def linearised(self) -> Working:
        """A row for each row's every category: the gradient of its chance, over its root."""
        (count, width), categories = self.x.shape, len(self.data.categories)
        predictor = self.x @ self.parameters[:width] + self.data.offset
        below, above = _cumulative(predictor, self.parameters[width:])
        chances = np.where(below[:, 1:] < 0.5, np.diff(below), -np.diff(above))
        root, density = np.sqrt(np.maximum(chances, np.finfo(float).tiny)), below * above
        steps = np.diff(np.eye(categories + 1)[:, 1:-1], axis=0)
        gradient = -np.diff(density)[:, :, None] * self.x[:, None], steps * density[:, None, 1:-1]
        rows = np.concatenate(gradient, axis=2) / root[:, :, None]
        residuals = ((self.data.outcome[:, None] == np.arange(categories)) - chances) / root
        owners = np.arange(count).repeat(categories)
        return Working(rows.reshape(len(owners), -1), residuals.ravel(), owners)

    def classical(self) -> Wald:
        """From the observed information, as in R's `polr` and `clm`."""
        width = self.x.shape[1]
        gaps = np.diff(self.parameters[width:])  # statsmodels keeps their logarithms
        own = np.r_[self.parameters[: width + 1], np.log(gaps)]
        jacobian = np.eye(len(own))
        jacobian[width:, width:] = np.tri(len(gaps) + 1) * np.r_[1, gaps]
        errors = super().classical()
        errors.covariance = jacobian @ np.linalg.solve(-self._model.hessian(own), jacobian.T)
        return errors


def _cumulative(predictor: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
    """The chance of lying below each threshold and above it, with both infinite ends."""
    gaps = np.r_[-np.inf, thresholds, np.inf] - predictor[:, None]
    return expit(gaps), expit(-gaps)
