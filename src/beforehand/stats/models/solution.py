"""What every way of fitting a model gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beforehand.stats.design import Codes, Floats
from beforehand.stats.models.data import ModelData, numbered
from beforehand.stats.models.likelihood import likelihood_of, random_variances
from beforehand.stats.models.profile import Profile
from beforehand.stats.models.robust import WORKING_REFERENCES, ClusterRobust
from beforehand.stats.models.wald import Wald
from beforehand.stats.statistic import NoInterval

_BINDER = "Binder (1983)"
UNCONVERGED = "its fit did not converge"


class Separated(NoInterval):
    """The likelihood rises without end, as when a group has no events. A penalty then bounds it."""

    def __init__(self) -> None:
        super().__init__(UNCONVERGED)


class Solution(ABC):
    """A model's estimates, on predictors that are orthogonal and of mean square 1.

    Making one fits it, or raises NoInterval. One that is `like` another is a refit to a resample,
    which starts from the other's estimates and is read only for its parameters.
    """

    title: str
    references: tuple[str, ...]
    parameters: Floats
    """The coefficients, and then any others that a prediction needs."""
    singular = False
    nodes = 1
    """Those of its quadrature over a random effect. With one, that is Laplace's approximation."""
    residual_sd: float | None = None
    pearson: tuple[float, int] | None = None
    """Pearson's statistic and its degrees of freedom, where the model fixes the rows' variance."""

    def __init__(self, data: ModelData, like: Solution | None = None) -> None:
        self.data, self.x, self.like = data, data.x.values, like
        self.likelihood = likelihood_of(data)
        self.solve()
        if data.weights is not None:
            self.title = f"{self.title} with sampling weights"
            self.references = (*self.references, _BINDER)

    @abstractmethod
    def solve(self) -> None: ...

    @abstractmethod
    def errors(self) -> Wald:
        """The covariance of the parameters."""

    @abstractmethod
    def standard_errors(self) -> Wald:
        """The one that R prints for this model, whatever the contract says. Its guard is unused."""

    @abstractmethod
    def influence(self, contrast: Floats) -> Floats:
        """Each row's influence on a contrast of the parameters, to first order."""

    @abstractmethod
    def linearised(self) -> Working:
        """The fit as least squares with independent errors, which is what robust errors take."""

    @cached_property
    def working(self) -> Working:
        return self.linearised()

    def clusters(self, groups: Codes) -> Codes:
        """The group of each working row, from that of each of the data's. It is -1 for none."""
        return groups[self.working.owners]

    @cached_property
    def penalised_profile(self) -> Profile:
        """Its penalised likelihood, if it was fitted by one."""
        raise NotImplementedError(f"{type(self).__name__} takes no penalty")

    @property
    def own_parameters(self) -> Floats:
        """The estimates of the family's own parameters, such as thresholds."""
        return np.zeros(0)

    def factors(self, at: Floats | None = None) -> list[Floats]:
        """For each block of random effects, the Cholesky factor of their covariance.

        They are the estimated ones, or else those `at` other variance parameters.
        """
        return []

    def random_variances(self, rows: ModelData, at: Floats | None = None) -> Floats:
        return random_variances((block.z.values for block in rows.blocks), self.factors(at))

    def mean(self, predictor: Floats, others: Floats, rows: ModelData) -> Floats:
        """Each row's expected outcome, from its linear predictor and the other parameters."""
        if rows.family.linear:
            return predictor
        return self.likelihood.mean(predictor, others, self.random_variances(rows, others))

    def residuals(self) -> tuple[Floats, Floats]:
        """Each row's outcome less its fitted value, and that value. Counts of trials are shares."""
        data, width = self.data, self.x.shape[1]
        predictor = self.x @ self.parameters[:width] + data.offset
        fitted = self.mean(predictor, self.parameters[width:], data)
        return data.observed - fitted, fitted


class Working(NamedTuple):
    """The least-squares problem that one step of Fisher's scoring solves."""

    rows: Floats
    residuals: Floats
    owners: Codes
    """The row of the data that each belongs to."""

    @classmethod
    def weighted(cls, x: Floats, scores: Floats, information: Floats) -> Working:
        """From each row's score and information in its linear predictor."""
        root = np.sqrt(np.maximum(information, np.finfo(float).tiny))
        return cls(x * root[:, None], scores / root, np.arange(len(root)))


class FixedEffects(Solution):
    """A model without random effects, whose errors are robust or classical."""

    @cached_property
    def inverse_information(self) -> Floats:
        return np.asarray(np.linalg.inv(self.working.rows.T @ self.working.rows))

    def errors(self) -> Wald:
        if not self.data.robust:
            return self.classical()
        rows, residuals, owners = self.working
        references = () if self.data.family.linear else WORKING_REFERENCES
        return ClusterRobust(
            rows, residuals, self.data.units[owners], references, self.data.noun, self.data.weights
        )

    def standard_errors(self) -> Wald:
        return self.classical() if self.data.weights is None else self._by_linearisation()

    def _by_linearisation(self) -> Wald:
        """As in R's `svyglm`, with the units as the clusters."""
        (rows, residuals, _), units = self.working, numbered(self.data.units)
        scores = np.array([np.bincount(units, column * residuals) for column in rows.T])
        influence, count = self.inverse_information @ scores, scores.shape[1]
        covariance = influence @ influence.T * count / (count - 1)
        return Wald(covariance, "design-based t", [_BINDER], max(count - rows.shape[1], 1))

    def classical(self) -> Wald:
        errors = Wald(self.inverse_information, "Wald's z", ["Wald (1943)"])
        if self.pearson:
            errors.allow_for_dispersion(*self.pearson)
        return errors

    def influence(self, contrast: Floats) -> Floats:
        rows, residuals, owners = self.working
        each = rows @ (self.inverse_information @ contrast) * residuals
        return np.bincount(owners, each, len(self.data)).astype(np.float64)
