"""Logistic and Poisson regression, fitted by statsmodels."""

from __future__ import annotations

import numpy as np
from scipy.special import expit
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

from beforehand.stats.design import Floats
from beforehand.stats.models.data import ModelData
from beforehand.stats.models.solution import FixedEffects, Working


class GeneralisedLinear(FixedEffects):
    title, references = "maximum likelihood", ("Nelder and Wedderburn (1972)",)

    def solve(self) -> None:
        data = self.data
        family = families.Binomial() if data.family == "binomial" else families.Poisson()
        shares = data.outcome / data.sizes
        model = GLM(shares, self.x, family, offset=data.offset, var_weights=data.sizes)
        self.parameters = model.fit(maxiter=50).params
        self.require_maximum()
        if has_counts(data):
            residuals = self.working.residuals
            self.pearson = float(residuals @ residuals), len(data) - self.x.shape[1]

    def linearised(self) -> Working:
        residuals, variances = residuals_of(self.data, self.x @ self.parameters + self.data.offset)
        root = np.sqrt(np.maximum(variances, np.finfo(float).tiny))
        return Working(self.x * root[:, None], residuals / root, np.arange(len(root)))


def residuals_of(data: ModelData, predictor: Floats) -> tuple[Floats, Floats]:
    """Each count less its expectation, and its variance."""
    if data.family == "poisson":
        return data.outcome - np.exp(predictor), np.exp(predictor)
    chance, against = expit(predictor), expit(-predictor)  # 1 - chance would round to 0
    residuals = data.outcome * against - (data.sizes - data.outcome) * chance
    return residuals, data.sizes * chance * against


def has_counts(data: ModelData) -> bool:
    """Whether the outcome could be overdispersed, which a single trial cannot."""
    return data.family == "poisson" or bool(data.sizes.max() > 1)
