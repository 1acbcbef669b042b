"""What keeps a verdict sound when a model's covariance is wrong.

A formula may lack a random slope, take unequal variances to be equal, or enter sampled items as
fixed. Errors that are clustered on the design's groupings assume none of that. Where people drop
out, a missing slope also biases the estimate, which only a fit with that slope can mend.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from beforehand.stats.design import Codes, Floats
from beforehand.stats.models.data import (
    Matrix,
    ModelData,
    RandomBlock,
    distinct_rows,
    is_nested,
    numbered,
)
from beforehand.stats.models.robust import WORKING_REFERENCES, ClusterGuard, Sandwich
from beforehand.stats.models.solution import Solution
from beforehand.stats.models.two_visits import unstructured_errors
from beforehand.stats.models.wald import MeanFunction, OtherFit, Wald
from beforehand.stats.statistic import NoInterval, computing


def cluster_guards(solution: Solution, errors: Wald) -> list[Wald]:
    """CR2 errors for each outermost grouping and, where they are crossed, for all at once.

    The last adds up their variances, less that of the cells, which each of them includes (Cameron,
    Gelbach and Miller 2011). Without random effects, `errors` are already clustered on the unit.
    """
    data = solution.data
    if not data.robust or (not data.blocks and data.crossed is None):
        return []
    (rows, residuals, _), groupings = solution.working, outermost(data)
    margins = [Sandwich(rows, residuals, solution.clusters(groups)) for groups in groupings]
    sums = [[(1.0, margin)] for margin in margins]
    title, references = "CR2 t", list(WORKING_REFERENCES)
    if len(margins) > 1:
        cells = Sandwich(rows, residuals, solution.clusters(distinct_rows(*groupings)[1]))
        sums.append([*((1.0, margin) for margin in margins), (1.0 - len(margins), cells)])
        title, references = "multiway CR2 t", [*references, "Cameron, Gelbach and Miller (2011)"]
    further = _beyond_working(errors.covariance, rows.shape[1])
    return [ClusterGuard(parts, further, title, references) for parts in sums]


def dropout_guards(solution: Solution, x: Matrix) -> list[Wald]:
    """The errors and estimates of a mixed model, with the slopes on time that it lacks.

    `x` has the predictors as the formula codes them. Two visits are too few for a slope, so a
    linear model of them gets an unstructured covariance in its place.
    """
    data = solution.data
    if not data.robust or data.firth or data.se is not None:
        return []
    blocks = tuple(_with_time_slopes(block, data.blocks, x) for block in data.blocks)
    try:
        with computing():
            if blocks == data.blocks:
                return _two_visit_guards(solution, x)
            sloped = type(solution)(replace(data, blocks=blocks))
            errors = sloped.errors()
    except NoInterval:
        return []
    errors.other_fit = OtherFit(sloped.parameters, _mean_with_slopes(sloped, data.blocks, x))
    errors.title, errors.references = "the model with a random slope on time", ("Laird (1988)",)
    return [errors]


def _mean_with_slopes(sloped: Solution, blocks: tuple[RandomBlock, ...], x: Matrix) -> MeanFunction:
    """Predict for rows whose `blocks` lack the added slopes. Each time is linear in `x`."""
    if sloped.data.family.linear:
        return sloped.mean
    pairs = zip(blocks, sloped.data.blocks, strict=True)
    added = [
        (np.linalg.lstsq(_with_constant(x), new.z.values[:, old.width :])[0], new.z.keys)
        for old, new in pairs
    ]

    def mean(predictor: Floats, others: Floats, rows: ModelData) -> Floats:
        wanted = _with_constant(rows.x)
        widened = (
            replace(own, z=Matrix(np.hstack([own.z.values, wanted @ to_times]), keys))
            for own, (to_times, keys) in zip(rows.blocks, added, strict=True)
        )
        return sloped.mean(predictor, others, replace(rows, blocks=tuple(widened)))

    return mean


def _with_constant(x: Matrix) -> Floats:
    return np.column_stack([x.values, np.ones(len(x.values))])


def _two_visit_guards(solution: Solution, x: Matrix) -> list[Wald]:
    if len(blocks := solution.data.blocks) != 1 or not solution.data.family.linear:
        return []
    for _, time in _times(blocks[0], blocks, x):
        visits, counts = np.unique(time, return_counts=True)
        if len(visits) == 2:
            return [unstructured_errors(solution, time == visits[counts.argmax()])]
    return []


def _with_time_slopes(
    block: RandomBlock, blocks: tuple[RandomBlock, ...], x: Matrix
) -> RandomBlock:
    z = block.z
    for name, time in _times(block, blocks, x):
        z = Matrix(np.column_stack([z.values, time]), (*z.keys, ((name, ""),)))
    return replace(block, z=z) if block.width < len(z.keys) < len(x.values) / block.count else block


def _times(
    block: RandomBlock, blocks: tuple[RandomBlock, ...], x: Matrix
) -> Iterator[tuple[str, Floats]]:
    """Each time on which a block has no slope, with its name.

    A time is a predictor that has another value in each of a group's rows, if some have fewer.
    A factor's levels are put in order by how many rows they have, as dropout leaves them.
    """
    siblings = [each for each in blocks if each.name == block.name]
    if block is not siblings[0] or not np.ptp(np.bincount(block.groups)):
        return
    sloped = {name for each in siblings for key in each.z.keys for name, _ in key}
    for name in sorted({key[0][0] for key in x.keys if len(key) == 1} - sloped):
        own = [at for at, key in enumerate(x.keys) if [part for part, _ in key] == [name]]
        kinds = distinct_rows(x.values[:, own])[1]
        if len(distinct_rows(block.groups, kinds)[0]) == len(kinds):
            time = x.values[:, own[0]] if len(own) == 1 else numbered(np.bincount(kinds))[kinds]
            if np.ptp(time):
                yield name, np.asarray(time, float)


def outermost(data: ModelData) -> list[Codes]:
    """The groupings that lie within no other. Errors for those hold for all that they enclose."""
    every = [data.units, *(block.groups for block in data.blocks), data.crossed]
    kept: list[Codes] = []
    for groups in sorted((numbered(each) for each in every if each is not None), key=np.max):
        if groups.any() and not any(is_nested(groups, outer) for outer in kept):
            kept.append(groups)
    return kept


def _beyond_working(covariance: Floats, width: int) -> Floats:
    """The part of a covariance that is due to parameters which the working problem takes as known.

    Those are the variances of a generalised mixed model, on which its predictions depend.
    """
    side = covariance[:, width:]
    return np.asarray(side @ np.linalg.pinv(side[width:], hermitian=True) @ side.T)
