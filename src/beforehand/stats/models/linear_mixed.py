"""Linear mixed models and random-effects meta-analyses, by restricted maximum likelihood."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from beforehand.stats.design import Floats
from beforehand.stats.intervals.interval import Interval, first_root
from beforehand.stats.models.families.normal import LeastSquares
from beforehand.stats.models.mixed import STEP, Mixed
from beforehand.stats.models.penalised import CrossProducts, Modes, Penalised
from beforehand.stats.models.wald import SATTERTHWAITE, BetweenWithin, SameDf, Wald


class _Criterion(NamedTuple):
    """The parts of the REML criterion at some θ (Bates et al. 2015, equation 41)."""

    log_determinants: float
    squares: float
    """The weighted squares of the residuals, plus those of the standardised random effects."""
    information: Floats
    """That of the coefficients, times the residual's variance."""


class LinearMixed(Mixed):
    """Its variance parameters are θ and then the logarithm of the residual's deviation."""

    title = "REML"
    references: tuple[str, ...] = ("Patterson and Thompson (1971)", "Bates et al. (2015)")

    def solve(self) -> None:
        data, self._plain = self.data, LeastSquares(self.data)
        self._typical = 1.0 if data.se is None else float(np.median(data.se))
        self.weights = np.ones(len(data)) if data.se is None else (self._typical / data.se) ** 2
        # What least squares explains is taken off first, so that a large mean costs no precision.
        self._outcome = data.outcome - data.offset - self.x @ self._plain.parameters
        columns = np.column_stack([self.x, self._outcome])
        weighted = columns * self.weights[:, None]
        self._sums, self._gram = self.design.transposed @ weighted, self.x.T @ weighted
        self._products = CrossProducts(self.design, self.weights)
        # The Hessian and Satterthwaite's derivatives step along each variance to the same points.
        self._cached = lru_cache(64)(lambda theta: self._regress(np.array(theta))[0])
        self._latest = lru_cache(1)(lambda theta: self._penalise(np.array(theta)))
        self.gradient = self._gradient if self._products.is_dense else None
        self.optimise()
        _, coefficients, self._residuals = self._regress(self.optimum[: self.design.size])
        self.parameters = self._plain.parameters + coefficients
        self.pearson = self._plain.pearson
        self.residual_sd = self.sigma(self.optimum) if data.se is None else None

    def _penalise(self, theta: Floats) -> tuple[Penalised, Modes]:
        penalised = Penalised(self._products, theta)
        return penalised, penalised.modes(self._sums)

    def _regress(self, theta: Floats) -> tuple[_Criterion, Floats, Floats]:
        """The criterion, the coefficients and the residuals at some θ."""
        penalised, modes = self._latest(tuple(theta))
        left = self._gram - self._sums[:, :-1].T @ modes.effects
        information = (left[:, :-1] + left[:, :-1].T) / 2
        log_determinant = 2 * np.log(np.linalg.cholesky(information).diagonal()).sum()
        coefficients = np.linalg.solve(information, left[:, -1])
        standard, effects = (each @ np.append(-coefficients, 1.0) for each in modes)
        # Squares that were found by subtraction would be lost where the groups differ greatly.
        residuals = self._outcome - self.x @ coefficients - self.design.z @ effects
        squares = float(self.weights @ residuals**2 + standard @ standard)
        criterion = _Criterion(penalised.log_determinant + log_determinant, squares, information)
        return criterion, coefficients, residuals

    def _criterion(self, at: Floats) -> _Criterion:
        try:
            return self._cached(tuple(at[: self.design.size]))
        except np.linalg.LinAlgError:
            return _Criterion(np.inf, 1.0, np.eye(self.x.shape[1]))

    def _gradient(self, at: Floats) -> Floats:
        """A search asks for it just after the deviance, so the matrix is already factorised."""
        if not np.isfinite((criterion := self._criterion(at)).log_determinants):
            return np.full(self.design.size, np.nan)
        penalised, modes = self._latest(tuple(at[: self.design.size]))
        inverse = np.linalg.inv(criterion.information)
        left = self._gram[:, -1] - self._sums[:, :-1].T @ modes.effects[:, -1]
        residual = np.append(-inverse @ left, 1.0) / self.sigma(at)
        weights = np.outer(residual, residual)
        weights[:-1, :-1] += inverse
        return penalised.gradient(self._sums, modes, weights)

    @property
    def _df(self) -> int:
        return len(self.x) - int(self.x.shape[1])

    def completed(self, theta: Floats) -> Floats:
        return np.append(theta, np.log(self._criterion(theta).squares / self._df) / 2)

    def sigma(self, at: Floats) -> float:
        return float(np.exp(at[-1]))

    def deviance(self, at: Floats) -> float:
        parts, variance = self._criterion(at), np.square(self.sigma(at))
        return float(
            parts.log_determinants + parts.squares / variance + self._df * np.log(variance)
        )

    def covariance(self, at: Floats) -> Floats:
        return np.asarray(self.sigma(at) ** 2 * np.linalg.inv(self._criterion(at).information))

    def errors(self) -> Wald:
        return _Satterthwaite(self)

    def standard_errors(self) -> Wald:
        return _Satterthwaite(self, standard=True)

    def row_scores(self) -> Floats:
        return self.weights * self._residuals

    def influence(self, contrast: Floats) -> Floats:
        direction = np.linalg.solve(self._criterion(self.optimum).information, contrast)
        return np.asarray(self.x @ direction * self.row_scores())

    def residuals(self) -> tuple[Floats, Floats]:
        """As in lme4, a fitted value includes its groups' own effects."""
        return self._residuals, self.data.outcome - self._residuals

    def residual_interval(self) -> Interval:
        sigma = self.sigma(self.optimum)
        return self.profile(
            sigma,
            sigma / np.sqrt(len(self.data)) / 2,
            self.optimum,
            lambda at, sd: np.append(at[:-1], np.log(max(sd, 1e-6 * sigma))),
        )


class _Satterthwaite(Wald):
    """As in lmerTest, but that a singular fit has no more degrees of freedom than its groups give.

    A variance that is estimated as zero would otherwise pass for one that is known to be zero.
    The `standard` errors are just lmerTest's.
    """

    test_references = ("Fai and Cornelius (1996)",)

    def __init__(self, fit: LinearMixed, *, standard: bool = False) -> None:
        covariance, (rows, columns) = fit.covariance(fit.optimum), fit.x.shape
        references = [SATTERTHWAITE, "Kuznetsova, Brockhoff and Christensen (2017)"]
        super().__init__(covariance, "Satterthwaite's t", references, rows - columns)
        self._spread, self._cap = fit.checked.covariance, None
        at = fit.checked.differenced
        self._derivatives = np.array(
            [
                (fit.covariance(at + step) - fit.covariance(at - step)) / (2 * step.sum())
                for step in np.diag(STEP * fit.scales(at))
            ]
        )
        self.tests_as_coded = standard
        if fit.singular and not standard:
            self._cap = BetweenWithin(covariance, "", (), fit.x, fit.data.blocks)
            self.title += ", with at most the between–within degrees of freedom"
            self.references += BetweenWithin.REFERENCES

    def df(self, contrast: Floats) -> float:
        gradient = self._derivatives @ contrast @ contrast / (contrast @ self.covariance @ contrast)
        most = self._cap.df(contrast) if self._cap else self.residual_df
        return float(np.clip(2 / (gradient @ self._spread @ gradient), 1, most))


class MetaAnalysis(LinearMixed):
    """The residual's deviation is known, so θ is all of its variance parameters."""

    references = ("Viechtbauer (2005)",)

    def completed(self, theta: Floats) -> Floats:
        return theta

    def sigma(self, at: Floats) -> float:
        return self._typical

    def _q(self, at: Floats) -> float:
        """The generalised Q statistic: the weighted squares that are left at these variances."""
        return float(self._criterion(at).squares / self._typical**2)

    def errors(self) -> Wald:
        """Where the studies agree better than chance, Knapp and Hartung's errors are too small.

        Their modified interval, which never shrinks the plain errors, then guards it.
        """
        covariance, scale = self.covariance(self.optimum), self._q(self.optimum) / self._df
        references = ["Knapp and Hartung (2003)"]
        errors = BetweenWithin(
            covariance * max(scale, 1e-12), "Knapp–Hartung t", references, self.x, self.data.blocks
        )
        if scale < 1:
            title, references = "its modified form", ["Jackson et al. (2017)"]
            errors.guard = SameDf(errors, covariance, title, references, errors.residual_df)
        return errors

    def standard_errors(self) -> Wald:
        """As in metafor's `rma`."""
        return Wald(self.covariance(self.optimum), "Wald's z", ["Wald (1943)"])

    def sd_interval(self, block: int, column: int) -> Interval:
        """With one row for each study, the values of τ at which Q is not extreme."""
        (first, *others), df = self.data.blocks, self._df
        if others or first.z.keys != ((),) or first.count < len(self.data):
            return super().sd_interval(block, column)

        @cache
        def limit(chance: float) -> float:
            def excess(theta: float) -> float:
                return float(scipy.special.chdtri(df, chance)) - self._q(np.array([theta]))

            return self._typical * first_root(excess, 1.0) if excess(0.0) < 0 else 0.0

        estimate = self._typical * abs(float(self.optimum[0]))

        def limits(tail: float) -> tuple[float, float]:
            # Where even τ = 0 leaves too little Q, the set is empty, which would prove τ small.
            if upper := limit(1 - tail):
                return min(limit(tail), estimate), max(upper, estimate)
            return 0.0, profiled.limits(tail)[1]

        profiled = super().sd_interval(block, column)
        return Interval(estimate, limits, "Q-profile", ("Viechtbauer (2007)",))

    def i_squared(self) -> float:
        """The share of a typical study's variance that is heterogeneity (Higgins and Thompson)."""
        rows, weights = self._plain.working.rows, self.weights / self._typical**2
        leverage = ((rows @ self._plain.inverse_information) * rows).sum(axis=1)
        within = self._df / (weights @ (1 - leverage))
        between = self.random_variances(self.data).mean()
        return float(between / (between + within))
