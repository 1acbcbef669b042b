"""A model's expected outcomes at given parameters, which a fit, a posterior and `power` share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray
from scipy.special import expit

from beforehand.stats.design import Floats
from beforehand.stats.models.data import ModelData, distinct_rows

_NODES, _WEIGHTS = hermegauss(40)


def random_variances(z: Iterable[Floats], factors: Sequence[Floats]) -> Floats:
    """The variance that the random effects add to each row's linear predictor.

    For each block, `z` has the rows' columns, and `factors` the Cholesky factor of its covariance.
    """
    parts = (((own @ factor) ** 2).sum(axis=1) for own, factor in zip(z, factors, strict=True))
    return np.asarray(sum(parts), dtype=np.float64)


def expected_outcomes(
    data: ModelData, predictor: Floats, thresholds: Floats, variances: Floats
) -> Floats:
    """Each row's expected outcome, with a normal effect of that variance integrated out.

    So in a mixed model it is the mean over new groups, and not that of a group with no effects.
    """
    match data.family:
        case "ordinal":
            scores = list(data.categories.values())
            return np.asarray(scores[0] + expit(predictor[:, None] - thresholds) @ np.diff(scores))
        case "poisson":
            return np.exp(predictor + variances / 2)
        case "binomial" if not variances.any():
            return np.asarray(expit(predictor))
        case "binomial":  # by Gauss–Hermite quadrature
            sd = np.sqrt(variances)
            chances = (w * expit(predictor + z * sd) for z, w in zip(_NODES, _WEIGHTS, strict=True))
            return np.asarray(sum(chances) / _WEIGHTS.sum())
    return predictor


class MeanPrediction:
    """The mean expected outcome `over` some rows, as a function of the parameters.

    Rows that have the same predictors are computed once.
    """

    def __init__(self, data: ModelData, over: NDArray[np.bool_]) -> None:
        z = [block.z.values[over] for block in data.blocks]
        x, offset = data.x.values[over], data.offset[over]
        shares = data.sizes[over] / data.sizes[over].sum()
        if data.family == "normal":  # the mean of its predictions is the prediction at the mean
            x, offset, z, shares = (shares @ x)[None], np.array([shares @ offset]), [], np.ones(1)
        kept, kinds = distinct_rows(x, offset, *z)
        self._data, self._weights = data, np.bincount(kinds, shares)
        self._x, self._offset, self._z = x[kept], offset[kept], [own[kept] for own in z]

    def at(
        self,
        coefficients: Floats,
        thresholds: Floats,
        factors: Sequence[Floats],
        baseline: float = 0.0,
    ) -> float:
        predictor = self._x @ coefficients + self._offset + baseline
        variances = random_variances(self._z, factors if self._z else ())
        means = expected_outcomes(self._data, predictor, thresholds, variances)
        return float(self._weights @ means)
