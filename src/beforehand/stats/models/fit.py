"""Fits a model, after checking that its data can support one."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name

import numpy as np

from beforehand.stats.design import Floats
from beforehand.stats.estimators.rate import ENOUGH_DIFFER
from beforehand.stats.models import MOST_VARIANCES, WITHOUT_INTERCEPT, key_name
from beforehand.stats.models.data import MOST_CELLS, Matrix, ModelData, is_nested, numbered
from beforehand.stats.models.solution import UNCONVERGED, Solution
from beforehand.stats.models.wald import error_strata
from beforehand.stats.statistic import NoInterval
from beforehand.text import plural

FEWEST_GROUPS = 3
EVENTS_PER_COEFFICIENT = 5
"""With fewer, Wald's intervals go wrong (Vittinghoff and McCulloch 2007)."""
MOST_CATEGORIES = 50
_COLLINEAR = 1e-9

# Each is imported on first use, so that a linear model pays for no library that it does not need.
_FIXED = {
    "normal": "linear:LeastSquares",
    "binomial": "glm:GeneralisedLinear",
    "poisson": "glm:GeneralisedLinear",
    "ordinal": "ordinal:ProportionalOdds",
    "cox": "cox:ProportionalHazards",
}


class Fit:
    """A fitted model. Making one raises NoInterval, with the reason, if it cannot be trusted.

    `parameters` has a coefficient for each of `data.x.keys`, and then any others that a prediction
    needs. `basis` turns the solution's parameters into them.

    Example:
        >>> fit = Fit(ModelData("normal", y, model_matrix(terms, len(y)), units, np.zeros(len(y))))
        >>> dict(zip(fit.data.x.keys, fit.parameters))
    """

    def __init__(self, data: ModelData) -> None:
        _check_outcome(data)
        _check_size(data)
        self.data = data
        self.solution, self.basis = _solved(data, None)
        self.parameters: Floats = self.basis @ self.solution.parameters
        self.errors = self.solution.errors()
        self._refits: dict[int, Floats] = {}

    @cached_property
    def units_independent(self) -> bool:
        """Whether no random effect is shared by several units."""
        return all(is_nested(block.groups, self.data.units) for block in self.data.blocks)

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        data, found = self.data, []
        if self.solution.singular and data.se is None:
            found.append(
                "The fit is singular: a random effect's variance is estimated as zero, or its "
                "correlation as ±1."
            )
        if not (self.likelihood_allows_for_units or (data.robust and not data.blocks)):
            found.append(
                "The model takes a unit's rows to be independent, so its intervals may be too "
                "narrow."
            )
        return tuple(found)

    @cached_property
    def likelihood_allows_for_units(self) -> bool:
        """Whether each unit has one row, or a stratum or an effect of its own."""
        data, units = self.data, numbered(self.data.units)
        sizes = np.bincount(units)
        if sizes.max() == 1:
            return True
        groupings = [*(block.groups for block in data.blocks), data.strata]
        if any(g is not None and is_nested(units, g) and is_nested(g, units) for g in groupings):
            return True
        spanned = sum((np.bincount(units, x) ** 2 / sizes).sum() for x in self.solution.x.T)
        return bool(spanned / len(data) > len(sizes) - (data.family in WITHOUT_INTERCEPT) - 1e-6)

    def refitted(self, weights: Floats) -> Floats:
        """The parameters in each resample, from its rows' weights. NaN where it has no fit."""
        keys = [hash(counts.tobytes()) for counts in weights]
        for key, counts in zip(keys, weights, strict=True):
            if key not in self._refits:
                self._refits[key] = self._refit(counts)
        return np.array([self._refits[key] for key in keys])

    def _refit(self, counts: Floats) -> Floats:
        try:
            if counts.sum() <= len(self.data.x.keys):
                raise NoInterval("too few rows were drawn")
            solution, basis = _solved(self.data.repeated(counts.astype(np.intp)), self.solution)
        except NoInterval:
            return np.full_like(self.parameters, np.nan)
        return basis @ solution.parameters


def _solved(data: ModelData, like: Solution | None) -> tuple[Solution, Floats]:
    """Fit on orthogonal predictors, so that no optimiser meets their scales or correlations."""
    x, width = data.x.values, len(data.x.keys)
    centre = x.mean(axis=0) * (data.family in WITHOUT_INTERCEPT)
    centred = x - centre
    if data.strata is not None:  # what is constant within a stratum cancels in its likelihood
        sums = np.array([np.bincount(data.strata, column) for column in x.T])
        centred = x - (sums / np.bincount(data.strata)).T[data.strata]
    q, r = np.linalg.qr(centred)
    for key, size, column in zip(data.x.keys, np.abs(np.diag(r)), x.T, strict=True):
        if size <= _COLLINEAR * np.linalg.norm(column):
            raise NoInterval(
                f'the design is rank-deficient: "{key_name(key)}" has no rows, does not vary, or '
                "follows from the terms before it"
            )
    root = np.sqrt(len(x))
    conditioned = replace(data, x=Matrix(q * root, data.x.keys))
    if not like:
        error_strata(conditioned.x.values, data.blocks)
    solver = _solver(data)  # first, since importing statsmodels turns its warnings on
    with warnings.catch_warnings(action="ignore"):  # each cause of a warning is given as a reason
        try:
            solution = solver(conditioned, like)
        except np.linalg.LinAlgError:
            raise NoInterval(UNCONVERGED) from None
    basis = np.eye(len(solution.parameters))
    basis[:width, :width] = np.linalg.inv(r / root)
    if data.family == "ordinal":
        basis[width:, :width] = centre @ basis[:width, :width]
    return solution, basis


def _solver(data: ModelData) -> type[Solution]:
    if not data.blocks:
        name = _FIXED[data.family]
    elif data.family != "normal":
        name = "generalised_mixed:GeneralisedMixed"
    else:
        name = "linear_mixed:LinearMixed" if data.se is None else "linear_mixed:MetaAnalysis"
    solver: type[Solution] = resolve_name(f"{__package__}.{name}")
    return solver


def events_in(data: ModelData) -> int | None:
    """The events of the rarer kind, or the ordinal outcomes outside the commonest category."""
    match data.family:
        case "binomial":
            return int(min(data.outcome.sum(), (data.sizes - data.outcome).sum()))
        case "poisson":
            return int(data.outcome.sum())
        case "ordinal":
            return len(data) - int(np.unique_counts(data.outcome).counts.max())
    return None if data.event is None else int(data.event.sum())


def events_needed(slopes: int) -> int:
    """The fewest events for a model with so many coefficients beside its intercept."""
    return max(ENOUGH_DIFFER, EVENTS_PER_COEFFICIENT * slopes)


def _check_outcome(data: ModelData) -> None:
    y = data.outcome
    counts = not (y % 1).any() and y.min() >= 0
    if data.family == "poisson" and not counts:
        raise NoInterval("its outcome must be whole counts, from 0 up")
    if data.family == "binomial" and (
        not counts or (y > data.sizes).any() or (data.sizes % 1).any()
    ):
        raise NoInterval(
            "its outcome must be 0 or 1, or whole counts in cbind(SUCCESSES, FAILURES)"
        )
    if data.event is not None and (y.min() < 0 or not np.isin(data.event, (0, 1)).all()):
        raise NoInterval(
            "its times must not be negative, and its event must be 0 or 1, or a condition such as "
            "status == 2"
        )
    if data.se is not None and data.se.min() <= 0:
        raise NoInterval("its standard errors must all be above 0")
    if len(data.categories) > MOST_CATEGORIES:
        raise NoInterval(f"its outcome has more than {MOST_CATEGORIES} categories")


def _check_size(data: ModelData) -> None:
    rows, width = data.x.values.shape
    if rows <= width:
        raise NoInterval(f"it has {plural(rows, 'row')} for {plural(width, 'coefficient')}")
    # Their errors take a row of working values for each category, or for each coefficient.
    categories = len(data.categories)
    if rows * (width if data.family == "cox" else categories) * (width + categories) > MOST_CELLS:
        raise NoInterval(f"its errors would take more than {MOST_CELLS:,} working values")
    needed = events_needed(sum(key != () for key in data.x.keys))
    if (events := events_in(data)) is not None and events < needed:
        raise NoInterval(f"it has {plural(events, 'event')}, and its coefficients need {needed:,}")
    if (
        data.robust
        and not data.blocks
        and (units := numbered(data.units).max() + 1) < FEWEST_GROUPS
    ):
        raise NoInterval(f"it has {plural(units, 'unit')}, and robust errors need {FEWEST_GROUPS}")
    if sum(block.width * (block.width + 1) // 2 for block in data.blocks) > MOST_VARIANCES:
        raise NoInterval(f"its random effects have more than {MOST_VARIANCES} variances")
    own_spread = data.se is None if data.family == "normal" else data.family == "binomial"
    for block in data.blocks:
        if block.count < FEWEST_GROUPS:
            raise NoInterval(
                f'"{block.name}" has {plural(block.count, "group")}, and a random effect needs '
                f"{FEWEST_GROUPS}"
            )
        if own_spread and block.count * block.width >= data.sizes.sum():
            raise NoInterval(
                f'"{block.name}" has as many random effects as there are rows, so they cannot be '
                "told from the rows' own error"
            )
        if not np.abs(block.z.values).max(axis=0).all():
            raise NoInterval(f'a random slope of "{block.name}" has no rows')
