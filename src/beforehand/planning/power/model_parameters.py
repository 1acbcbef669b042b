"""A generating model's parameters before any coefficient is stated, and those in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from math import sqrt

import numpy as np
import scipy

from beforehand.analysis.fitted_models import FittedModel
from beforehand.calls import Blank, argument
from beforehand.contract.models.terms import RESIDUAL
from beforehand.contract.models.tested import columns_of
from beforehand.contract.plan import ModelTerm
from beforehand.contract.row_expressions import Cell
from beforehand.errors import Refusal
from beforehand.nouns import Noun
from beforehand.planning.power.model_generator import ModelGenerator, ModelRows, is_effect
from beforehand.planning.power.population import Noise
from beforehand.stats.models import Key, key_name
from beforehand.stats.models.likelihood import MixedLikelihood

_MOST_LISTED = 12


def stated_parameters(
    rows: ModelRows, number: int, noise: Noise, sds: Mapping[ModelTerm, float]
) -> ModelGenerator:
    """Coefficients of zero, and the stated standard deviations. The others follow from `noise`."""
    data, outcome = rows.data, rows.frame.formula.outcome

    def stated(group: str, key: Key) -> float | None:
        return next((sd for term, sd in sds.items() if is_effect(term, group, key)), None)

    shares, left = _shares(rows, noise)
    if data.se is not None or not data.family.linear:
        mixed = rows.likelihood  # only random effects are measured against it
        error = mixed.latent_variance() if isinstance(mixed, MixedLikelihood) else 1.0
    elif sd := stated(RESIDUAL, ()) or noise.sd_of(outcome.name):
        error = sd**2 * (1 if sds else left)
    else:
        raise Refusal(
            f'say how much "{outcome.name}" varies within a condition, with '
            f"{argument('sd', Blank.VALUE)}"
        )
    factors = [
        np.diag(
            [
                sqrt(share * error / left) if (sd := stated(block.name, key)) is None else sd
                for key, share in zip(block.z.keys, own, strict=True)
            ]
        )
        for block, own in zip(data.blocks, shares, strict=True)
    ]
    ends = rows.spec.ranges.get(outcome.row.column) if isinstance(outcome.row, Cell) else None
    middle = sum(ends) / 2 if ends and data.family.linear else 0.0
    model = ModelGenerator(
        rows,
        number,
        np.array([middle * (key == ()) for key in data.x.keys]),
        factors,
        sigma=sqrt(error) if data.family.linear else 1.0,
        outcome_sd=noise.sd_of(outcome.name),
        shares=noise.shares(1),
    )
    return _with_events(model, 0.5) if data.family.outcome.is_time else model


def _shares(rows: ModelRows, noise: Noise) -> tuple[list[list[float]], float]:
    """Each random effect's variance and the residual's, as shares of a row's.

    A slope is the difference between two conditions' responses.
    """
    blocks, unit = rows.data.blocks, rows.spec.unit
    intercepts = [block.name for block in blocks if () in block.z.keys]
    leading = next((name for name in intercepts if name == unit or unit is None), None)
    others = sum(block.width for block in blocks) - bool(leading)
    level, *responses, left = noise.shares(others, with_unit=bool(leading))
    each = max(responses, default=0.0)
    shares = [
        [
            each / (2 * column.var() or 1) if key else level if block.name == leading else each
            for key, column in zip(block.z.keys, block.z.values.T, strict=True)
        ]
        for block in blocks
    ]
    return shares, left


def _with_events(model: ModelGenerator, share: float) -> ModelGenerator:
    """The baseline hazard at which so many rows have their event before the follow-up ends."""
    predictor = model.predictor(model.rows.data)
    start = -float(np.median(predictor))

    def excess(baseline: float) -> float:
        return float(np.mean(-np.expm1(-np.exp(predictor + baseline))) - min(share, 0.999))

    return replace(model, baseline=scipy.optimize.brentq(excess, start - 100, start + 100))


def covariates_of(model: ModelGenerator, tested: Set[str]) -> list[int]:
    """The coefficients of a linear model's numbers that read none of the tested columns."""
    rows = model.rows
    if not rows.data.family.linear or rows.data.se is not None or rows.repeated:
        return []
    numbers = (t.variables[0] for t in rows.frame.formula.fixed if len(t.variables) == 1)
    free = (v for v in numbers if not v.is_factor and not columns_of([v]) & tested)
    keys, x = rows.data.x.keys, rows.data.x.values
    return [at for at in (keys.index(((v.name, ""),)) for v in free) if x[:, at].std()]


def with_covariates(model: ModelGenerator, at: Sequence[int], r: float) -> ModelGenerator:
    """Let some covariates together correlate at `r` with the outcome, whose spread stays."""
    x, coefficients = model.rows.data.x.values[:, at], model.coefficients.copy()
    weights = 1 / x.std(axis=0)
    coefficients[at] = slopes = weights * r * model.sigma / (x @ weights).std()
    if (intercept := model.rows.data.x.position(())) is not None:
        coefficients[intercept] -= round(x.mean(axis=0) @ slopes, 10)
    return replace(model, coefficients=coefficients, sigma=model.sigma * sqrt(1 - r**2))


def piloted_parameters(
    rows: ModelRows, number: int, noise: Noise, pilot: FittedModel
) -> ModelGenerator:
    """The pilot's estimates. A linear model without random effects keeps its residuals too."""
    fit, data = pilot.fit, rows.data
    solution, (count, width) = fit.solution, fit.data.x.values.shape
    if fit.data.x.keys != data.x.keys:
        raise Refusal(
            f'"{rows.frame.formula.text}" has a coefficient for each unit, which a simulation '
            "draws afresh; use a random effect"
        )
    if not fit.span.null_space.estimable(data.x.values, fit.data.centre).all():
        raise Refusal(
            f'the pilot cannot estimate "{key_name(fit.span.null_space.aliased[0])}", which the '
            f"simulated rows need; add to it, or state effects without {argument('pilot', True)}"
        )
    model = ModelGenerator(
        rows,
        number,
        fit.parameters[:width],
        solution.factors(),
        sigma=solution.residual_sd or float(np.median(1.0 if data.se is None else data.se)),
        piloted_own=fit.likelihood.piloted_own(fit.own_parameters, fit.dispersion),
        shares=noise.shares(1),
    )
    if data.event is not None:
        return _with_events(model, data.event.mean())
    if solution.residual_sd and not data.blocks:
        df = count - len(fit.span.kept)
        residuals = (data.outcome - model.predictor(data)) * sqrt(count / df)
        return replace(model, scores=residuals / model.sigma)
    return model


def described(model: ModelGenerator, filled: ModelRows, unit: Noun) -> Iterator[str]:
    """The model in sentences. `filled` has the outcome that it gave the whole population."""
    data, formula, name = (
        filled.data,
        model.rows.frame.formula,
        model.rows.frame.formula.outcome.name,
    )
    pairs = zip(data.x.keys, model.coefficients, strict=True)
    scale = np.abs(model.coefficients).max()
    listed = [
        f"[{key_name(key)}] = {value:.3g}" for key, value in pairs if abs(value) > 1e-9 * scale
    ]
    rest = "" if len(listed) == len(data.x.keys) else ", and the others 0"
    listed[_MOST_LISTED:] = ["…"] * (len(listed) > _MOST_LISTED)
    coefficients = f"coefficients {', '.join(listed)}{rest}" if listed else "every coefficient 0"
    where = model.model.name.removeprefix(model.model.registered_name)
    yield f'{name}{where} is drawn from "{formula.text}", with {coefficients}.'
    sds = [f"{group}{f' [{key_name(key)}]' * bool(key)} {sd:.3g}" for group, key, sd in model.sds()]
    if sds:
        yield f"Its standard deviation{'s are' if sds[1:] else ' is'}: {', '.join(sds)}."
    if data.event is not None:
        yield (
            f"Hazards are constant, everyone is followed for as long, and {data.event.mean():.0%} "
            "have the event."
        )
    elif not data.family.linear:
        yield f"Its mean is {np.average(data.observed, weights=data.sizes):.3g}."
    if own := model.rows.likelihood.simulated_in_words(model.own):
        yield own
    if model.scores is not None:
        yield "Each row keeps its residual from the pilot."
    elif model.rows.shared:
        yield f"Two rows of one {unit.one} correlate at {model.shares[0]:g}."
    for groups, block in zip(model.rows.blocks, data.blocks, strict=True):
        if not groups.in_unit and (not groups.in_crossed or groups.ranks.any()):
            yield f"Whatever its n, a study has {block.count:,} levels of {block.name}."
