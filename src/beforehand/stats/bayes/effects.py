"""The PyMC model of the effects. Its graph holds no data and no sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from beforehand.stats.bayes.model import Sampling, SummaryModel, Trace
from beforehand.stats.bayes.sampler import THINNING, diagnose, nuts, pm, pt
from beforehand.stats.design import Floats

_LOG_SCALE_SD = 3.0


def pymc_model(model: SummaryModel, widths: Sequence[float]) -> Any:
    """An independent copy of the model for each multiple of the priors' widths.

    Everything is measured in standard errors from the estimates.
    """

    def data(name: str, values: Sequence[Any] | Floats, step: int = 0) -> Any:
        return pm.Data(name, np.hstack([np.add(values, n * step) for n in range(len(widths))]))

    groups, effects, heavy = model.groups, model.effects, model.heavy
    cauchy = np.vstack([model.cauchy_priors(width) for width in widths])
    normal = np.vstack([model.normal_priors(width) for width in widths])
    with pm.Model(check_bounds=False) as graph:
        df = data("df", [group.df for _, group in groups])
        # Student's tails would trouble the sampler. As a function of `raw` they are light.
        raw = pm.Flat("raw", shape=df.shape)
        error = _stretched(raw, df, pt)
        log_jacobian = pt.log1p(error**2 / df) / 2
        # With its variance integrated out, a normal sample's likelihood is Student's t. Its
        # constant is left out, since compiling that takes seconds.
        is_normal = data("is normal", [float(at not in heavy) for at in range(len(groups))])
        pm.Potential("likelihood", log_jacobian - is_normal * (df + 1) * log_jacobian)
        if heavy:
            sizes = [len(values) for values in heavy.values()]
            log_scale = pm.Normal(
                "log scale", 0, _LOG_SCALE_SD, shape=data("units", np.array(sizes)).shape
            )
            centre = error[data("group of unit", np.repeat([*heavy], sizes), len(groups))]
            scale = log_scale[
                data("scale of unit", np.repeat(range(len(heavy)), sizes), len(heavy))
            ]
            pm.StudentT(
                "values",
                nu=model.tails,
                mu=centre / data("root of units", np.sqrt(sizes).repeat(sizes)),
                sigma=pt.exp(scale),
                observed=data("observed", np.hstack([*heavy.values()])),
            )

        location, width = pm.Data("location", cauchy[:, 0]), pm.Data("width", cauchy[:, 1])
        owner = data("effect of group", [at for at, _ in groups], len(effects))
        weight = data("weight", [group.se / effects[at].se for at, group in groups])
        # Zeros that are data compile seconds faster than zeros that the graph makes.
        effect = data("zeros", np.zeros(len(effects)))[owner].inc(weight * error)
        registered = pm.Normal.dist(pm.Data("mean", normal[:, 0]), pm.Data("sd", normal[:, 1]))
        default = pm.Cauchy.dist(location, width)
        pm.Potential("priors", pm.logp(default, effect) + pm.logp(registered, effect))
    return graph


def sample(model: SummaryModel, widths: Sequence[float], sampling: Sampling) -> list[Trace]:
    """A trace for each multiple of the priors' widths. The traces are independent, and share a run.

    Among hundreds of R-hats one may pass its limit by chance. If nothing else is wrong, the chains
    are run once more, for longer, and thinned to the registered length.
    """
    sizes = [len(widths) * len(model.groups), len(widths) * len(model.heavy)]
    graph = pymc_model(model, widths)
    for thinning in (1, THINNING):
        points, divergences = nuts(graph, sizes, sampling, thinning=thinning)
        raw, log_scales = (np.split(part, len(widths)) for part in np.split(points, sizes[:1]))
        traces = [_trace(model, *own, divergences) for own in zip(raw, log_scales, strict=True)]
        if not any(trace.diagnostics and trace.diagnostics.only_r_hat_fails for trace in traces):
            break
    return traces


def _trace(model: SummaryModel, raw: Floats, log_scales: Floats, divergences: int) -> Trace:
    df = np.array([group.df for _, group in model.groups])[:, None, None]
    draws = np.concatenate([_stretched(raw, df, np), np.exp(log_scales)])
    errors, scales = np.split(draws.reshape(len(draws), -1), [len(raw)])
    return Trace(errors, scales, diagnose(draws, divergences))


def _stretched(raw: Any, df: Any, library: Any) -> Any:
    return library.sqrt(df) * library.sinh(raw / library.sqrt(df))
