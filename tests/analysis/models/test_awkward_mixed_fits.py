"""Mixed models that are hard to fit, against lme4 2.0.6 and lmerTest on the same tables.

R was given `x` less its mean where that is a calendar year, since it fails on the years themselves.
Its optimiser was bobyqa with `rhoend = 1e-9`, and glmer had `tolPwrss = 1e-12`.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from beforehand.stats.models.robust import ClusterRobust
from tests.analysis.models.samples import fit_of, fitted

COLUMNS = "columns: {g: text, h: text, x: number, w: number, y: number}, unit: g"
SLOPES, INTERCEPTS, TWO = "y ~ x + (x | g)", "y ~ x + (1 | g)", "y ~ x + (1 | g) + (1 | h)"


def table(g, x, y, h=0, w=0.0):
    return pd.DataFrame({"g": g, "h": h, "x": x, "w": w, "y": y}).astype({"g": str, "h": str})


def growth(seed, sd=1.0, slope_sd=0.5, first=0, counts=False):
    rng, (g, time) = np.random.RandomState(seed), np.divmod(np.arange(120), 6)
    eta = rng.normal(0, sd, 20)[g] + rng.normal(0, slope_sd, 20)[g] * (time - 2.5)
    return table(g, first + time, rng.poisson(np.exp(1 + eta)) if counts else rng.normal(eta))


def crossed(seed, people, items, kept, binary=False):
    rng, (g, h) = np.random.RandomState(seed), np.divmod(np.arange(people * items), items)
    x, normal = (g + h) % 2, rng.normal
    eta = normal(0, 0.7, people)[g] + normal(0, 0.5, items)[h] + x * normal(0, 0.6, people)[g]
    y = 1 * (rng.uniform(size=len(g)) < expit(eta)) if binary else normal(eta)
    return table(g, x, y, h)[rng.uniform(size=len(g)) < kept]


def nested(seed, sizes):
    rng, g = np.random.RandomState(seed), np.arange(len(sizes)).repeat(sizes)
    eta = rng.normal(0, 0.7, len(sizes))[g] + rng.normal(0, 0.7, len(sizes))[g // 3]
    return table(g, rng.normal(size=len(g)), rng.normal(eta), g // 3)


def pairs(seed, sd=2.0):
    rng, (g, x) = np.random.RandomState(seed), np.divmod(np.arange(120), 2)
    return table(g, x, 1 * (rng.uniform(size=120) < expit(rng.normal(0, sd, 60)[g] + x / 2 - 1)))


def model(formula, family):
    return f"{{formula: {formula}, family: {family}}}"


DESIGNS = {
    "a correlation of 1": (growth(1, slope_sd=0), SLOPES, "normal"),
    "calendar years": (growth(0, first=2015), SLOPES, "normal"),
    "counts over calendar years": (growth(0, 0.5, 0.2, 2015, counts=True), SLOPES, "poisson"),
    "groups that differ by thousands of errors": (growth(0, 3000, 0), INTERCEPTS, "normal"),
    "lone rows beside one large group": (nested(0, [1, 1, 2, 3, 40]), INTERCEPTS, "normal"),
    "a few unbalanced nested groups": (nested(2, [1, 5, 2, 4] * 4), TWO, "normal"),
    "hundreds of nested groups": (nested(0, [2, 3] * 225), TWO, "normal"),
    "crossed slopes": (crossed(0, 15, 10, 0.8), f"{SLOPES} + (x | h)", "normal"),
    "sparsely crossed groups": (crossed(0, 200, 150, 0.03), f"{SLOPES} + (1 | h)", "normal"),
    "sparsely crossed trials": (crossed(1, 120, 110, 0.06, binary=True), TWO, "binomial"),
    "binary pairs, with nAGQ = 25": (pairs(0), INTERCEPTS, "binomial"),
}
# R's estimate of x, its error, lmerTest's degrees of freedom, and isSingular.
REFERENCES = {
    "a correlation of 1": (-0.02114939, 0.04789763, 98.81564, True),
    "calendar years": (0.1047748, 0.1436356, 19, False),
    "counts over calendar years": (0.01765997, 0.06157668, None, False),
    "groups that differ by thousands of errors": (0.0768996, 0.05140575, 99.00016, False),
    "lone rows beside one large group": (-0.2828289, 0.1334202, 42.7324, False),
    "a few unbalanced nested groups": (0.09939899, 0.1706429, 43.06787, False),
    "hundreds of nested groups": (-0.02303567, 0.0334469, 895.5522, False),
    "crossed slopes": (0.1859559, 0.2653073, 14.72899, True),
    "sparsely crossed groups": (-0.06716208, 0.09448069, 159.3164, False),
    "sparsely crossed trials": (0.07961644, 0.1568038, None, False),
    "binary pairs, with nAGQ = 25": (0.5596157, 0.4432021, None, False),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_an_awkward_fit_is_lme4s(design):
    rows, *specified = DESIGNS[design]
    estimate, error, df, singular = REFERENCES[design]
    result = fitted(rows, COLUMNS, model(*specified), "fit[x]")
    slope = result.estimands["e0"]
    assert (slope.estimate, slope.standard_error) == pytest.approx(
        (estimate, error), abs=error / 5e3
    )
    assert result.models["fit"].singular == singular
    if df and not singular:
        assert slope.df == pytest.approx(df, rel=1e-3)


@pytest.mark.parametrize(
    ("rows", "formula"),
    [
        (growth(0), SLOPES),
        (crossed(0, 15, 10, 0.8), f"{SLOPES} + (x | h)"),
        (crossed(0, 60, 55, 0.3), f"{SLOPES} + (x || h)"),
    ],
)
def test_a_linear_models_exact_gradient_is_the_slope_of_its_deviance(rows, formula):
    fit = fit_of(rows, COLUMNS, formula).solution
    at = fit.optimum + 0.2
    slopes = approx_fprime(at, fit.deviance, 1e-6)[:-1]
    assert fit.gradient(at) == pytest.approx(slopes, rel=1e-3, abs=1e-3)


def test_a_fit_does_not_depend_on_a_slopes_zero_or_its_unit():
    rows, estimands = growth(0), ("fit[x]", "fit[sd=g, x]")
    years = fitted(rows, COLUMNS, SLOPES, *estimands).estimands
    days = fitted(rows.assign(x=365 * (rows.x + 2015)), COLUMNS, SLOPES, *estimands).estimands
    for name, in_years in years.items():
        assert 365 * np.array(days[name].limits) == pytest.approx(in_years.limits, rel=1e-4)


def test_nor_does_a_singular_fits_interval():
    rows = growth(1, slope_sd=0)
    near, far = (fitted(rows.assign(x=rows.x + at), COLUMNS, SLOPES, "fit[x]") for at in (0, 1e6))
    assert near.models["fit"].singular
    assert far.models["fit"].singular
    assert far.estimands["e0"].df == pytest.approx(19)
    assert far.estimands["e0"].limits == pytest.approx(near.estimands["e0"].limits, rel=1e-4)
    assert far.estimands["e0"].standard.df == pytest.approx(98.81564, rel=1e-2)


def test_the_spread_at_a_distant_zero_is_lme4s_carried_there():
    # v <- VarCorr(lmer(y ~ x + (x | g)))$g, on x from 0; sqrt(c(1, -2015) %*% v %*% c(1, -2015))
    sd = fitted(growth(0, first=2015), COLUMNS, SLOPES, "fit[sd=g]").estimands["e0"]
    assert sd.estimate == pytest.approx(1201.314, rel=1e-5)
    assert sd.estimate / 2 < sd.low < sd.estimate < sd.high < 2 * sd.estimate


def test_a_fit_does_not_stop_at_the_boundary_that_traps_lmers_default_optimiser():
    rng, g = np.random.RandomState(10), np.arange(15).repeat(12)
    x, w = rng.normal(size=(2, 180))
    rows = table(g, x, rng.normal(0.4 * rng.normal(size=15)[g] * x), w=w)
    slope = fitted(rows, COLUMNS, "y ~ x + w + (x + w | g)", "fit[x]").estimands["e0"]
    # By default lmer ends at a REML criterion of 473.93 and -0.008096; with Nelder_Mead, at 473.82.
    assert (slope.estimate, slope.standard_error) == pytest.approx((-0.010418, 0.11191), abs=2e-5)


@pytest.mark.parametrize(
    ("rows", "family"),
    [
        (growth(0).assign(y=np.random.RandomState(0).normal(size=20).repeat(6)), "normal"),
        (pairs(0).assign(y=np.arange(120) // 2 % 2), "binomial"),
    ],
)
def test_an_outcome_that_is_constant_in_each_group_has_no_fit_and_not_a_singular_one(rows, family):
    result = fitted(rows, COLUMNS, model(INTERCEPTS, family)).models["fit"]
    assert "converge" in result.reason
    assert not result.singular


def test_a_fit_as_least_squares_gives_the_sandwich_of_generalised_least_squares():
    fit = fit_of(nested(1, [1, 5, 2, 4] * 6), COLUMNS, TWO)
    solution, (inner, outer) = fit.solution, (block.groups for block in fit.data.blocks)
    covariance = solution.residual_sd**2 * np.eye(len(inner))
    for groups, factor in zip((inner, outer), solution.factors(), strict=True):
        covariance += factor.item() ** 2 * (groups == groups[:, None])
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    residuals = fit.data.outcome - solution.x @ solution.parameters
    expected = ClusterRobust(whiten @ solution.x, whiten @ residuals, outer)

    working = solution.linearised()
    errors = ClusterRobust(working.rows, working.residuals, solution.clusters(outer))
    assert errors.covariance == pytest.approx(expected.covariance)
    assert errors.df(fit.basis[1]) == pytest.approx(expected.df(fit.basis[1]))
