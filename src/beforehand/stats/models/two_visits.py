"""A linear model of two visits with an unstructured covariance, which dropout does not bias.

Its likelihood is that of the first visit, times that of the second's regression on the first.
Gauss-Newton steps fit the coefficients together with that regression's slope, so their errors
allow for the slope's.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from beforehand.stats.models.solution import UNCONVERGED, Solution
from beforehand.stats.models.wald import OtherFit, Wald
from beforehand.stats.statistic import NoInterval

_MOST_STEPS = 50
_SETTLED = 1e-6  # the last step, in standard errors


def unstructured_errors(solution: Solution, first: NDArray[np.bool_]) -> Wald:
    """Refit a model whose one grouping has at most a `first` row and another in each group."""
    data, x, (block,) = solution.data, solution.x, solution.data.blocks
    row_of = np.full(block.count, -1)
    row_of[block.groups[first]] = np.flatnonzero(first)
    earlier = row_of[block.groups]
    second = ~first & (earlier >= 0)
    coefficients, slope, sd = solution.parameters, 0.0, np.ones(len(x))
    for _ in range(_MOST_STEPS):
        residuals = data.outcome - data.offset - x @ coefficients
        carried = second * residuals[earlier]
        rows = np.column_stack([x - slope * second[:, None] * x[earlier], carried]) / sd[:, None]
        left, sizes, right = np.linalg.svd(rows, full_matrices=False)
        free = 1 - (left**2).sum(axis=1)
        if min(free[first].sum(), df := free[second].sum()) < 1 or not sizes[-1] > 0:
            raise NoInterval("too few units have both visits")
        root, errors = right.T / sizes, residuals - slope * carried
        standardised_step = left.T @ (errors / sd)
        step = root @ standardised_step
        coefficients, slope = coefficients + step[:-1], slope + step[-1]
        errors = errors - sd * (rows @ step)
        before, given = ((errors[at] ** 2).sum() / free[at].sum() for at in (first, second))
        last, sd = (
            sd,
            np.sqrt(np.select([first, second], [before, given], given + slope**2 * before)),
        )
        if max(np.abs(standardised_step).max(), np.abs(sd / last - 1).max()) < _SETTLED:
            title = "the model with an unstructured covariance"
            guard = Wald(root[:-1] @ root[:-1].T, title, ["Laird (1988)"], float(df))
            guard.other_fit = OtherFit(coefficients, solution.mean)
            return guard
    raise NoInterval(UNCONVERGED)
