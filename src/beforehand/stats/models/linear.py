"""Least squares, which with known standard errors is a common-effect meta-analysis."""

from __future__ import annotations

import numpy as np

from beforehand.stats.intervals.contrast import is_evidently_skewed
from beforehand.stats.models.solution import FixedEffects, Working
from beforehand.stats.models.wald import Wald
from beforehand.stats.statistic import ROUNDING, NoInterval


class LeastSquares(FixedEffects):
    title, references = "least squares", ("Legendre (1805)",)

    def solve(self) -> None:
        data = self.data
        scale = np.ones(len(data)) if data.se is None else data.se
        rows, target = self.x / scale[:, None], (data.outcome - data.offset) / scale
        self.parameters = np.asarray(np.linalg.lstsq(rows, target)[0], dtype=np.float64)
        residuals, df = target - rows @ self.parameters, len(rows) - rows.shape[1]
        self._working = Working(rows, residuals, np.arange(len(rows)))
        if data.se is not None:
            self.title, self.references = "inverse-variance weighting", ("Cochran (1954)",)
            self.pearson = float(residuals @ residuals), df
            return
        self.residual_sd = float(np.sqrt(residuals @ residuals / max(df, 1)))
        if self.residual_sd <= 16 * ROUNDING * np.abs(target).max():
            raise NoInterval("it fits every row exactly, so nothing shows its error")

    def linearised(self) -> Working:
        return self._working

    def errors(self) -> Wald:
        """With skewed residuals a small group often shows too little spread, and robust errors
        then confirm far too often. So the classical ones, which pool the spread, guard them.

        They cannot where a unit has several rows, since they would throw away the pairing.
        """
        errors, independent = super().errors(), len(np.unique(self.data.units)) == len(self.data)
        if (
            self.data.robust
            and independent
            and is_evidently_skewed(self._working.residuals, len(self.data))
        ):
            errors.guard = self.classical()
        return errors

    def classical(self) -> Wald:
        if self.residual_sd is None:
            return super().classical()
        covariance, (rows, columns) = self.inverse_information * self.residual_sd**2, self.x.shape
        return Wald(covariance, "classical t", ["Fisher (1922)"], rows - columns)
