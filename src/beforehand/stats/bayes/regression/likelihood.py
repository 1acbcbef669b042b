"""Each family's log-likelihood, on as few rows as give the same one.

Terms that hold no parameter are left out, since a graph that holds no data would compute them at
every step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from beforehand.stats.bayes.regression.rows import DistinctRows, Reduced
from beforehand.stats.bayes.sampler import pt
from beforehand.stats.models.risk_sets import RiskSets

Data: TypeAlias = Callable[[str, Any], Any]
"""Puts an array in the graph, under a name of our own."""

_FAR = 1e6  # the thresholds beyond the first category and the last


def log_likelihood(
    rows: Reduced | DistinctRows,
    data: Data,
    coefficients: Any,
    effects: Sequence[Any],
    sigma: Any,
    thresholds: Any,
) -> Any:
    """`effects` has a vector over the groups for each column of each block."""
    predictor = data("x", rows.x) @ coefficients + data("offset", rows.offset)
    for at, effect in enumerate(effects):
        if isinstance(rows, Reduced):
            predictor += data(f"reduced z {at}", rows.z[at]) @ effect
        else:
            predictor += data(f"z {at}", rows.z[at]) * effect[data(f"group {at}", rows.groups[at])]
    if isinstance(rows, Reduced):
        return _normal(pt.sqr(predictor).sum(), data("rows", rows.count), sigma)
    if rows.risk_sets:
        return _partial(predictor, rows.risk_sets, data)
    weights = data("weights", rows.weights)
    if rows.family == "ordinal":
        ends = pt.concatenate([[-_FAR], thresholds, [_FAR]])
        category = rows.outcome.astype(np.intp)
        low, high = ends[data("lower", category)], ends[data("upper", category + 1)]
        tails = pt.softplus(predictor - high) + pt.softplus(low - predictor)
        return (weights * (pt.log1mexp(low - high) - tails)).sum()
    outcome = data("outcome", rows.outcome)
    if rows.family == "normal":
        squares = (weights * pt.sqr(outcome - predictor)).sum()
        return _normal(squares, data("rows", rows.weights.sum()), sigma)
    if rows.family == "poisson":
        return (weights * (outcome * predictor - pt.exp(predictor))).sum()
    cumulant = data("trials", rows.trials) * pt.softplus(predictor)
    return (weights * (outcome * predictor - cumulant)).sum()


def _normal(squares: Any, count: Any, sigma: Any) -> Any:
    """With known standard errors there is no `sigma`, and the squares are weighted."""
    return -squares / 2 if sigma is None else -squares / (2 * sigma**2) - count * pt.log(sigma)


def _partial(predictor: Any, sets: RiskSets, data: Data) -> Any:
    """Cox's partial likelihood, with Efron's ties."""

    def sums(name: str, values: Any, spans: tuple[Any, Any]) -> Any:
        running = pt.concatenate([[0.0], pt.cumsum(values)])
        return running[data(f"{name} to", spans[1])] - running[data(f"{name} from", spans[0])]

    own = predictor[data("events", sets.events)]
    at_risk, tied = (
        sums("risk", pt.exp(predictor), sets.at_risk),
        sums("ties", pt.exp(own), sets.ties),
    )
    return (own - pt.log(at_risk - data("gone", sets.gone) * tied)).sum()
