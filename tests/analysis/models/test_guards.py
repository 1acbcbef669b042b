"""Models whose covariance is wrong, against R with lme4 2.0.6 and clubSandwich 0.5.8."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from beforehand.stats.models.robust import ClusterRobust
from tests.analysis.models.samples import fitted

COLUMNS = "columns: {g: text, h: text, t: [a, b, c, d], x: number, y: number}"
BY_G, CROSSED = f"{COLUMNS}, unit: g", f"{COLUMNS}, unit: g, crossed: h"
DIFFER = "verdicts:\n  Differ: fit[t] != 0"


def table(g, y, x=0.0, h=0, t=0):
    levels = np.array([*"abcd"])[t]
    return pd.DataFrame({"g": g, "h": h, "t": levels, "x": x, "y": y}).astype({"g": str, "h": str})


def growth(kept=1.0):
    rng, (g, x) = np.random.RandomState(0), np.divmod(np.arange(96), 8)
    y = rng.normal(size=12)[g] + rng.normal(0, 0.6, 12)[g] * x + rng.normal(size=96)
    return table(g, y, x)[rng.uniform(size=96) < kept]


def repeated(people=14):
    rng, (g, t) = np.random.RandomState(1), np.divmod(np.arange(4 * people), 4)
    return table(g, rng.normal(rng.normal(size=people)[g] + t, np.where(t == 3, 4, 1)), t=t)


def both_ways():
    """Each of 12 people meets each of 8 items in both conditions, whose effect varies by both."""
    rng, (g, h, x) = np.random.RandomState(2), np.indices((12, 8, 2)).reshape(3, -1)
    shifts, slopes = (rng.normal(size=12)[g] + rng.normal(size=8)[h] for _ in range(2))
    return table(g, rng.normal(shifts + slopes * x), x, h)


@pytest.mark.parametrize(
    "model",
    ["y ~ x + (1 | g)", "{formula: y ~ x + (x | g) + (1 | h), fallback: y ~ x + (1 | g)}"],
)
@pytest.mark.parametrize("data", [BY_G, COLUMNS])
def test_without_its_random_slope_an_effect_has_the_t_interval_of_the_groups_slopes(model, data):
    rows = growth()
    slopes = [np.polyfit(own.x, own.y, 1)[0] for _, own in rows.groupby("g")]
    slope = fitted(rows, data, model, "fit[x]").estimands["e0"]
    assert slope.limits == pytest.approx(tuple(stats.ttest_1samp(slopes, 0).confidence_interval()))
    assert slope.standard.high - slope.standard.low < (slope.high - slope.low) / 2


def test_a_prediction_and_a_ratio_are_guarded_too():
    rows = growth()
    first, last = np.array(
        [np.polyval(np.polyfit(r.x, r.y, 1), [0, 7]) for _, r in rows.groupby("g")]
    ).T
    result = fitted(
        rows.assign(y=rows.y + 20),
        BY_G,
        "y ~ x + (1 | g)",
        "predicted(fit, x = 7)",
        "predicted(fit, x = 7) / predicted(fit, x = 0)",
    )
    mean, ratio = result.estimands.values()
    assert mean.limits == pytest.approx(
        tuple(stats.ttest_1samp(last + 20, 0).confidence_interval())
    )
    for limit in ratio.limits:  # Fieller's limits are where a t test just rejects
        assert stats.ttest_1samp(last + 20 - limit * (first + 20), 0).pvalue == pytest.approx(0.05)


def test_in_unbalanced_groups_the_guard_is_clubsandwichs_on_the_whitened_rows():
    # m <- lmer(y ~ x + (1 | g)); w is the inverse of t(chol(V));
    # conf_int(lm(w %*% y ~ 0 + w %*% X), "CR2", cluster = g)
    slope = fitted(growth(kept=0.6), BY_G, "y ~ x + (1 | g)", "fit[x]").estimands["e0"]
    assert slope.low == pytest.approx(-0.44239818, rel=1e-5)


@pytest.mark.parametrize(
    ("time", "term", "low"), [("x", "fit[x]", -0.4334443), ("t", "fit[t=d]", -1.6090587)]
)
def test_where_people_leave_after_a_low_score_random_intercepts_confirm_no_rise(time, term, low):
    # The lower limit of lmerTest::contest1D(lmer(y ~ x + (x | g))), or of y ~ t + (x | g).
    rng, (g, t) = np.random.RandomState(4), np.divmod(np.arange(400), 4)
    y = rng.normal(rng.normal(size=100)[g] + rng.normal(0, 1, 100)[g] * t)
    is_low = (y < 0).reshape(100, 4)
    rows = table(g, y, t, t=t)[(is_low.cumsum(axis=1) - is_low).ravel() == 0]
    rise = fitted(rows, BY_G, f"y ~ {time} + (1 | g)", term).estimands["e0"]
    assert rise.standard.low > 0
    assert rise.low == pytest.approx(low, rel=1e-4)


@pytest.mark.parametrize(
    ("people", "expected"),
    [(14, (3.8769265, 1.2054845, 15.671298)), (3, (61.171111, 1.0571547, 2.1143095))],
)
def test_under_unequal_variances_the_test_of_a_factor_is_greenhouse_and_geissers(people, expected):
    # F from aov(y ~ t + Error(g)), and epsilon from the covariance of orthonormal contrasts.
    result = fitted(repeated(people), BY_G, "y ~ t + (1 | g)", more=DIFFER)
    test = result.verdicts["Differ"].clauses[0].interval.test
    assert (test.statistic, test.df, test.residual_df) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("model", ["y ~ x + h", "y ~ x + (1 | g) + (1 | h)", "y ~ x + (1 | h)"])
def test_an_effect_that_varies_by_person_and_by_item_has_about_the_maximal_models_interval(model):
    # lmerTest::lmer(y ~ x + (x | g) + (x | h))
    effect = fitted(both_ways(), CROSSED, model, "fit[x]").estimands["e0"]
    assert effect.high - effect.low == pytest.approx(1.9053, rel=0.05)
    assert effect.standard.high - effect.standard.low < 0.7 * (effect.high - effect.low)


def test_one_items_own_effect_keeps_its_interval():
    model = 'y ~ x + relevel(h, ref = "0")'
    plain, crossed = (fitted(both_ways(), data, model, "fit[h=3]") for data in (BY_G, CROSSED))
    assert crossed.estimands["e0"].limits == pytest.approx(plain.estimands["e0"].limits)


def overdispersed(*, within):
    rng, g = np.random.RandomState(3), np.arange(20).repeat(20)
    x = (np.arange(400) if within else g) % 2
    means = 30 * np.exp(rng.normal(0, 0.2, 20)[g] + 0.45 * x)
    return table(g, rng.poisson(means * rng.gamma(2, 0.5, 400)), x)


@pytest.mark.parametrize("within", [False, True])
def test_overdispersed_clusters_have_about_the_t_interval_of_their_log_means(within):
    rows = overdispersed(within=within)
    means = np.log(rows.groupby(["x", "g"]).y.mean())
    test = (stats.ttest_rel if within else stats.ttest_ind)(means[1], means[0])
    model = "{formula: y ~ x + (1 | g), family: poisson}"
    effect = fitted(rows, BY_G, model, "fit[x]").estimands["e0"]
    assert effect.high - effect.low == pytest.approx(np.ptp(test.confidence_interval()), rel=0.15)
    assert effect.low > 0


def test_a_guard_does_not_depend_on_the_order_of_rows_or_levels_or_on_a_covariates_zero():
    rng, rows = np.random.RandomState(4), both_ways()
    rows = rows.assign(t=rng.choice([*"abcd"], len(rows)))[rng.uniform(size=len(rows)) < 0.7]
    rows = rows.assign(y=rows.y + 4 * (rows.t == "b") * rng.normal(size=12)[rows.g.astype(int)])
    moved = rows.assign(x=rows.x + 2000, t=rows.t.map(dict(zip("abcd", "cdba", strict=True))))
    model = "y ~ x + t + (x | g) + (1 | h)"
    first, second = (
        fitted(each, CROSSED, model, "fit[x]", more=DIFFER) for each in (rows, moved[::-1])
    )
    assert first.estimands["e0"].limits == pytest.approx(second.estimands["e0"].limits, rel=1e-4)
    tests = [each.models["fit"].tests["t"] for each in (first, second)]
    assert tests[0].df < 3
    assert dict(tests[0]) == pytest.approx(dict(tests[1]), rel=1e-4)


def levels(count, rows, clusters):
    rng = np.random.RandomState(5)
    h = np.arange(rows) % count
    return table(rng.randint(clusters, size=rows), rng.normal(size=rows), rng.normal(size=rows), h)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [((20, 100, 70), (1.0037416, 7.8650691)), ((3, 300, 40), (1.0175988, 32.494575))],
)
def test_hotellings_test_is_clubsandwichs_with_many_levels_and_with_many_rows(rows, expected):
    # Wald_test(lm(y ~ x + h), constrain_zero("^h", reg_ex = TRUE), "CR2", g, test = "HTZ")
    test = fitted(levels(*rows), BY_G, "y ~ x + h").models["fit"].tests["h"]
    assert (test.statistic, test.residual_df) == pytest.approx(expected, rel=1e-6)


def test_a_test_of_hundreds_of_levels_takes_little_memory():
    x = np.eye(200).repeat(8, axis=0)
    errors = ClusterRobust(x, np.random.RandomState(6).normal(size=1600), np.arange(1600))
    tracemalloc.start()
    test = errors.test(np.eye(200), np.ones(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    # Each level's variance is independent, on 7 degrees of freedom, and so has the variance 2 / 7.
    assert test.residual_df == pytest.approx(200 * 201 / (200 * 2 / 7) - 199)


def dropping_out(family):
    """People in arm b leave after a visit with no event, and those with low slopes have most."""
    rng, (g, x) = np.random.RandomState(3), np.divmod(np.arange(1500), 6)
    predictor = rng.normal(size=250)[g] + rng.normal(0, 0.5, 250)[g] * x
    y = rng.poisson(np.exp(predictor / 2)) if family == "poisson" else rng.logistic(predictor) > 0
    leaves = ((y == 0) & (g % 2 == 1) & (rng.uniform(size=1500) < 0.5)).reshape(250, 6)
    return table(g, y * 1, x, t=g % 2)[(leaves.cumsum(axis=1) - leaves).ravel() == 0]


@pytest.mark.parametrize(
    ("family", "estimate", "error"),
    [("binomial", -0.04961637, 0.13271501), ("poisson", 0.007670049, 0.05173985)],
)
def test_with_dropout_an_interval_holds_that_of_the_model_with_a_slope(family, estimate, error):
    # coef(summary(glmer(y ~ t * x + (x | g), family = family)))["tb:x", ], with tolPwrss = 1e-12
    last = 'predicted(fit, t = "b", x = 5)'
    claims = "fit[t=b, x]", last, f'{last} / predicted(fit, t = "a", x = 5)'
    hurried, sloped = (
        fitted(
            dropping_out(family),
            BY_G,
            f"{{formula: y ~ t * x + ({effects} | g), family: {family}}}",
            *claims,
            more="verdicts:\n  Differ: fit[t, x] != 0",
        )
        for effects in "1x"
    )
    low, high = hurried.estimands["e0"].limits
    least, most = stats.t.interval(0.95, 248, estimate, error)
    assert low < least + 1e-4
    assert high > most - 1e-4
    for name, own in hurried.estimands.items():
        right = sloped.estimands[name]
        width = right.high - right.low  # it has a cluster guard of its own, hence the slack
        assert own.low - width / 100 < right.low < right.high < own.high + width / 100
        assert own.high - own.low < 1.25 * width
    p_value = hurried.verdicts["Differ"].clauses[0].interval.test.p_value
    assert p_value > 2 * stats.t.sf(abs(estimate) / error, 248) - 1e-3
