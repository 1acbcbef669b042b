"""A registered model as a PyMC model, in coordinates that its sampler can move through.

The graph is given arrays and names of our own, and never a column's name or a formula.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from beforehand.stats.bayes.regression.distribution import Distribution
from beforehand.stats.bayes.regression.draws import Draws
from beforehand.stats.bayes.regression.likelihood import Data, log_likelihood
from beforehand.stats.bayes.regression.priors import Priors
from beforehand.stats.bayes.regression.rows import DistinctRows, Reduced, precisions
from beforehand.stats.bayes.sampler import evaluated, pm, pt
from beforehand.stats.design import Floats
from beforehand.stats.models.data import ModelData, RandomBlock

Free: TypeAlias = Callable[[str, int], Any]
"""Gives that many of the sampler's coordinates, under a name."""
Column: TypeAlias = tuple[Any, Any]
"""Of a Cholesky factor: the entry on the diagonal, and those below it if there are any."""


@dataclass
class _Parameters:
    """All but the groups' own effects. Each has its entries on the last axis."""

    coefficients: Any = None
    """Those of the orthogonalised predictors."""
    spreads: Any = None
    thresholds: Any = None
    """For centred predictors."""
    factors: list[list[Column]] = field(default_factory=list)
    log_density: Any = 0.0
    """The Jacobians, and the prior on the correlations."""


class Graph:
    """`model` is the PyMC model. `sizes` are those of its free variables, of which the first
    `shared` coordinates give every parameter but the groups' own effects.
    """

    def __init__(self, rows: Reduced | DistinctRows, priors: Priors) -> None:
        self._priors = priors
        self.sizes: list[int] = []

        def data(name: str, values: Any) -> Any:
            return pm.Data(name, np.array(values, order="C"))

        def free(name: str, size: int) -> Any:
            self.sizes.append(size)
            return pm.Flat(name, shape=(data(f"size of {name}", size),))

        with pm.Model(check_bounds=False) as self.model:
            found = _parameters(priors, free, data)
            self.shared = sum(self.sizes)
            fit = priors.fit
            sigma = None if fit.solution.residual_sd is None else found.spreads[-1]
            effects = [
                effect
                for at, (block, factor) in enumerate(
                    zip(fit.data.blocks, found.factors, strict=True)
                )
                for effect in _effects(f"{at}", fit.data, block, factor, sigma, free, data)
            ]
            pm.Potential("priors", found.log_density + _log_prior(priors, found, data))
            pm.Potential(
                "likelihood",
                log_likelihood(rows, data, found.coefficients, effects, sigma, found.thresholds),
            )

    def draws(self, points: Floats) -> Draws:
        """The parameters at some points, which are by draw and coordinate."""
        found, fit = self._at(points), self._priors.fit
        entries = [part for factor in found.factors for column in factor for part in column]
        wanted = [found.coefficients, found.thresholds, found.spreads, *entries]
        values = iter(evaluated([points[:, :0] if each is None else each for each in wanted]))
        coefficients, thresholds, spreads = next(values), next(values), next(values)
        factors = [np.zeros((len(points), block.width, block.width)) for block in fit.data.blocks]
        for factor in factors:
            for at in range(factor.shape[1]):
                factor[:, at, at], factor[:, at + 1 :, at] = next(values), next(values)
        own = np.hstack([coefficients, thresholds + fit.data.offset.mean()])
        return Draws(fit, own @ fit.basis[: own.shape[1], : own.shape[1]].T, spreads, factors)

    def log_ratios(self, points: Floats, other: Priors) -> Floats:
        """The log of other priors over these at each point, but for a constant."""
        found = self._at(points)
        ratio = _log_prior(other, found, _constant) - _log_prior(self._priors, found, _constant)
        return evaluated([ratio])[0]

    def _at(self, points: Floats) -> _Parameters:
        parts = (points[:, start:stop] for start, stop in pairwise([0, *accumulate(self.sizes)]))
        return _parameters(self._priors, lambda *_: pt.as_tensor(next(parts)), _constant)


def _constant(name: str, values: Any) -> Any:
    return pt.as_tensor(np.asarray(values))


def _parameters(priors: Priors, free: Free, data: Data) -> _Parameters:
    found, fit = _Parameters(), priors.fit

    def within(name: str, supports: Sequence[tuple[float, float]], guesses: Any) -> Any:
        """A logarithm's inverse, which becomes a logit's where there is an upper end too."""
        low, high = np.array(supports).T
        above = np.minimum(guesses, 0.9 * (high - low))
        start = np.log(above) - np.log1p(-above / (high - low))
        raw = free(name, len(low)) + data(f"{name} start", start)
        squeeze = 1 + pt.exp(raw) * data(f"{name} squeeze", 1 / (high - low))
        found.log_density += (raw - 2 * pt.log(squeeze)).sum(axis=-1)
        return data(f"{name} low", low) + pt.exp(raw) / squeeze

    centre, directions, moves = _whitening(priors)
    found.coefficients = data("centre", centre)
    if len(directions):
        found.coefficients += free("coefficients", len(directions)) @ data("whiten", directions)
    if bounds := priors.bounds:
        lows, rows = np.array([low for low, _ in bounds.values()]), priors.basis[list(bounds)]
        error = np.linalg.norm(rows, axis=1) * priors.outcome_sd / np.sqrt(len(fit.data))
        guesses = np.maximum(fit.parameters[list(bounds)] - lows, error)
        found.coefficients += within("bounded", [*bounds.values()], guesses) @ data("moves", moves)
    if spreads := priors.spreads:
        found.spreads = within("spreads", [p.support for p in spreads.values()], _guesses(priors))
    start = 0
    for at, block in enumerate(fit.data.blocks):
        remaining, factor = found.spreads[..., start : (start := start + block.width)], []
        for column in range(block.width - 1):
            # LKJ(1), which is uniform, makes the partial correlations independent and beta
            # (Lewandowski, Kurowicka and Joe 2009). The Jacobian of tanh is included.
            below = block.width - 1 - column
            raw = free(f"correlations {at}.{column}", below)
            found.log_density -= (below + 1) * pt.log(pt.cosh(raw)).sum(axis=-1)
            factor.append((remaining[..., 0], remaining[..., 1:] * pt.tanh(raw)))
            remaining = remaining[..., 1:] / pt.cosh(raw)
        found.factors.append([*factor, (remaining[..., 0], None)])
    if fit.data.family == "ordinal":
        estimates = fit.solution.parameters[len(centre) :] - fit.data.offset.mean()
        count, gaps = len(estimates), np.diff(estimates)
        first = free("first threshold", 1) @ data("first", np.ones((1, count)))
        found.thresholds = first + data("lowest", estimates[0])
        if len(gaps):
            steps = within("gaps", [(0.0, np.inf)] * len(gaps), gaps)
            found.thresholds += steps @ data("steps", np.tri(count).T[1:])
    return found


def _whitening(priors: Priors) -> tuple[Floats, Floats, Floats]:
    """The orthogonalised coefficients as a centre, plus free directions of about one posterior
    standard deviation each, plus a move for each unit of a bounded coefficient.
    """
    fit, basis, bounds = priors.fit, priors.basis, priors.bounds
    precision = np.sqrt(len(fit.data)) / priors.outcome_sd
    rows = list(precision * np.eye(len(basis)))
    targets = list(precision * fit.solution.parameters[: len(basis)])
    for position, prior in priors.coefficients.items():
        if position not in bounds:
            location, scale = prior.location_and_scale
            rows.append(basis[position] / scale)
            targets.append(location / scale)
    centre, bounded = np.linalg.lstsq(np.array(rows), np.array(targets))[0], basis[list(bounds)]
    q, r = np.linalg.qr(bounded.T, mode="complete")
    held, others = np.split(q, [len(bounds)], axis=1)
    span, root = np.linalg.qr(np.array(rows) @ others)
    directions, moves = np.linalg.solve(root.T, others.T), np.linalg.solve(r[: len(bounds)], held.T)
    moves -= moves @ np.array(rows).T @ span @ directions  # the others follow, as they would
    return centre - bounded @ centre @ moves, directions, moves


def _guesses(priors: Priors) -> Floats:
    """Where each spread starts: at its estimate, unless that is near zero."""
    solution, guesses = priors.fit.solution, []
    sigma = solution.residual_sd or priors.outcome_sd
    for block, factor in zip(priors.fit.data.blocks, solution.factors(), strict=True):
        error = sigma * np.sqrt(block.count / (block.z.values**2).sum(axis=0))
        guesses += list(np.maximum(np.linalg.norm(factor, axis=1), error / 2))
    return np.array(guesses + [sigma] * (solution.residual_sd is not None))


def _effects(
    name: str,
    rows: ModelData,
    block: RandomBlock,
    factor: Sequence[Column],
    sigma: Any,
    free: Free,
    data: Data,
) -> Iterator[Any]:
    """Each column's effects, given those before it, partially non-centred.

    An effect that its rows say little about is sampled in units of its prior's spread, and one
    that they fix is sampled as it is (Papaspiliopoulos, Roberts and Sköld 2007). Either choice
    alone leaves a funnel in some designs. The posterior is the same whichever is made.
    """
    means = None
    for column, (diagonal, below) in enumerate(factor):
        label = f"{name}.{column}"
        information = data(f"information {label}", _information(rows, block, column))
        if sigma is not None:
            information /= sigma**2
        precision = 1 + diagonal**2 * information
        standard = free(f"raw {label}", block.count) / pt.sqrt(precision)
        if means is not None:
            standard -= means[0] * diagonal * information / precision
        pm.Potential(f"groups {label}", -(standard**2 + pt.log(precision)).sum() / 2)
        effect = diagonal * standard + (0 if means is None else means[0])
        yield pm.Deterministic(f"effect {label}", effect)
        if below is not None:
            means = below[:, None] * standard + (0 if means is None else means[1:])


def _information(rows: ModelData, block: RandomBlock, column: int) -> Floats:
    """About how much each group's rows say of one of its effects, were `sigma` 1."""
    groups, weights = block.groups, precisions(rows)
    if rows.family == "poisson":
        weights = rows.outcome
    elif rows.family == "binomial":
        share = (np.bincount(groups, rows.outcome) / np.bincount(groups, rows.sizes))[groups]
        weights = rows.sizes * share * (1 - share)
    return np.bincount(groups, weights * block.z.values[:, column] ** 2).astype(np.float64)


def _log_prior(priors: Priors, found: _Parameters, data: Data) -> Any:
    def normal(values: Any) -> Any:
        return pm.logp(pm.Normal.dist(), values).sum(axis=-1)

    total = 0.0
    if (directions := priors.directions / priors.sd).size:
        level = priors.level * priors.fit.solution.x.mean(axis=0)
        total += normal((found.coefficients - data("level", level)) @ data("default", directions))
    if priors.coefficients:
        own = found.coefficients @ data("basis", priors.basis.T)
        total += _independent("coefficients", priors.coefficients, own, data)
    if found.thresholds is not None:
        total += normal(found.thresholds / data("threshold sd", priors.sd))
    return total + _independent("spreads", priors.spreads, found.spreads, data)


def _independent(name: str, priors: Mapping[int, Distribution], values: Any, data: Data) -> Any:
    by_name, total = defaultdict(list), 0.0
    for position, prior in priors.items():
        by_name[prior.name].append(position)
    for distribution, positions in sorted(by_name.items()):
        label = f"{distribution} {name}"
        parameters = {
            key: data(f"{label} {key}", [priors[at].parameters[key] for at in positions])
            for key in priors[positions[0]].parameters
        }
        chosen = values[..., data(label, positions)]
        total += pm.logp(getattr(pm, distribution).dist(**parameters), chosen).sum(axis=-1)
    return total
