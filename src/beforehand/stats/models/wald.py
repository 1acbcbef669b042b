"""A covariance of estimates, with the degrees of freedom of its t intervals and F tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil, inf
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy

from beforehand.stats.design import Codes, Floats
from beforehand.stats.intervals.interval import FTest, welch_satterthwaite
from beforehand.stats.models.data import ModelData, RandomBlock, is_nested
from beforehand.stats.statistic import NoInterval

_EVIDENT = 0.05
SATTERTHWAITE = "Satterthwaite (1946)"


MeanFunction: TypeAlias = Callable[[Floats, Floats, ModelData], Floats]
"""Some rows' expected outcomes, from their linear predictors and the other parameters."""


class OtherFit(NamedTuple):
    """A fit of the same coefficients under another covariance. Any further variances come last."""

    parameters: Floats
    mean: MeanFunction


class Wald:
    """Errors with the same degrees of freedom for every contrast, but in a subclass."""

    test_title = ""
    test_references: tuple[str, ...] = ()
    """What a joint test adds to the title and to the references."""
    tests_as_coded = False
    """Whether a joint test's denominator depends on the order of the levels, as lmerTest's does."""

    def __init__(
        self, covariance: Floats, title: str, references: Sequence[str], df: float = inf
    ) -> None:
        self.covariance, self.title, self.references = covariance, title, tuple(references)
        self.residual_df = df
        self.guard: Wald | None = None
        """Other errors, whose interval this one's is widened to hold."""
        self.other_fit: OtherFit | None = None
        """The other fit, if these errors are a guard that comes from one."""

    def of_contrasts(self, contrasts: Floats, estimates: Floats) -> tuple[Floats, Floats]:
        """Some contrasts of a model's coefficients, and their estimates, in these errors' fit."""
        if not self.other_fit:
            return contrasts, estimates
        contrasts = np.pad(contrasts, ((0, 0), (0, len(self.covariance) - contrasts.shape[1])))
        return contrasts, contrasts @ self.other_fit.parameters

    def among(self, contrasts: Floats) -> Floats:
        """The covariance of the rows of `contrasts`."""
        return contrasts @ self.covariance @ contrasts.T

    def df(self, contrast: Floats) -> float:
        """Raises NoInterval if the contrast's error cannot be estimated."""
        return self.residual_df

    def test(self, contrasts: Floats, estimates: Floats) -> FTest:
        """That each row of `contrasts` is zero, with Fai and Cornelius's (1996) denominator."""
        if not self.tests_as_coded:  # every coding has the same orthonormal basis, up to a rotation
            left, sizes, contrasts = np.linalg.svd(contrasts, full_matrices=False)
            estimates = estimates @ left / sizes
        variances, directions = np.linalg.eigh(self.among(contrasts))
        df = np.array([self.df(each) for each in directions.T @ contrasts])
        pooled = df.min()
        if 2 < pooled < df.max():
            excess = (2 / (df - 2)).sum()
            pooled = 2 + 2 * len(df) / excess
        squares = (directions.T @ estimates) ** 2 / variances
        return FTest(float(squares.mean()), len(df), float(pooled))

    def allow_for_dispersion(self, pearson: float, df: int) -> None:
        """Guard by quasi-likelihood, if Pearson's test shows more spread than the model allows."""
        if df > 0 and scipy.special.chdtrc(df, pearson) < _EVIDENT:
            covariance = self.covariance * pearson / df
            title = "quasi-likelihood for overdispersion"
            self.guard = SameDf(self, covariance, title, ["Wedderburn (1974)"], df)


class SameDf(Wald):
    """Another covariance, with the degrees of freedom of some errors but no more than `df`."""

    def __init__(
        self, errors: Wald, covariance: Floats, title: str, references: Sequence[str], df: float
    ) -> None:
        super().__init__(covariance, title, references, df)
        self._errors = errors

    def df(self, contrast: Floats) -> float:
        return min(self._errors.df(contrast), self.residual_df)


class BetweenWithin(Wald):
    """Degrees of freedom that count groups, for a contrast that compares groups.

    Such a contrast has the groups less the coefficients that they estimate, and any other has the
    residual's (Schluchter and Elashoff 1990). One with both parts pools them by Satterthwaite's
    formula. `x` has orthogonal columns of mean square 1, which come first in the covariance.
    """

    REFERENCES = ("Schluchter and Elashoff (1990)",)

    def __init__(
        self,
        covariance: Floats,
        title: str,
        references: Sequence[str],
        x: Floats,
        blocks: Sequence[RandomBlock],
    ) -> None:
        super().__init__(covariance, title, references, len(x) - x.shape[1])
        self._strata = error_strata(x, blocks)

    def df(self, contrast: Floats) -> float:
        least = self.residual_df
        for directions, df in self._strata:
            between = np.zeros_like(contrast)
            between[: len(directions)] = directions @ (contrast[: len(directions)] @ directions)
            parts = [part @ self.covariance @ part for part in (between, contrast - between)]
            pooled = welch_satterthwaite(np.array(parts), np.array([df, self.residual_df]))
            least = min(least, max(pooled, df))
        return float(least)


def error_strata(x: Floats, blocks: Sequence[RandomBlock]) -> list[tuple[Floats, int]]:
    """For each grouping, the directions of `x` that lie between its groups, and their df.

    Raises NoInterval if the coefficients use up a grouping's groups.
    """
    groupings = {block.name: block for block in blocks}
    between = {}
    for name, block in groupings.items():
        z = np.hstack([other.z.values for other in blocks if other.name == name])
        # On orthonormal columns, what counts as rounding does not depend on a slope's zero.
        left, sizes, _ = np.linalg.svd(z / np.linalg.norm(z, axis=0), full_matrices=False)
        z = left[:, sizes > 1e-12]
        directions = _between_groups(x, z, block.groups)
        if (df := block.count - ceil(directions.shape[1] / z.shape[1])) < 1:
            raise NoInterval(
                f'"{name}" has too few groups, {block.count}, for the coefficients that differ '
                "between them"
            )
        between[block] = directions, df
    strata = []
    for block, (directions, df) in between.items():  # nested groups leave the outer ones theirs
        outer = (b for b in between if b.count < block.count and is_nested(block.groups, b.groups))
        strata.append((directions, max(df - max((between[b][1] for b in outer), default=0), 1)))
    return strata


def _between_groups(x: Floats, z: Floats, groups: Codes) -> Floats:
    """The directions of `x` of which a regression on `z` within each group explains most."""

    def by_group(other: Floats) -> Floats:
        sums = [[np.bincount(groups, a * b) for b in other.T] for a in z.T]
        return np.moveaxis(np.array(sums), -1, 0)

    cross = by_group(x)
    solved = np.linalg.pinv(by_group(z), rtol=1e-10, hermitian=True) @ cross
    shares, directions = np.linalg.eigh(np.tensordot(cross, solved, axes=([0, 1], [0, 1])) / len(x))
    return np.asarray(directions[:, shares > 0.5 + 1e-9])
