"""Several tables, stages, and a crossed unit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.anova import anova_lm

from tests.analysis.studies import FIRST, METHODS, SECOND, analysed, estimate, limits, normal

IDS = [f"p{index}" for index in range(10)]
TWO_TABLES = """
tables:
  one: {unit: p, columns: {p: text, a: number}}
  two: {unit: UNIT, columns: {UNIT: text, b: number}}
estimands: {first: mean(a), second: mean(b), gain: second - first}
"""


def test_tables_that_name_the_same_unit_are_paired_and_others_independent():
    one, two = {"p": IDS, "a": FIRST}, {"p": IDS[::-1], "q": IDS, "b": SECOND[::-1]}
    for unit, test in [
        ("p", stats.ttest_rel(SECOND, FIRST)),
        ("q", stats.ttest_ind(SECOND, FIRST, equal_var=False)),
    ]:
        yaml = TWO_TABLES.replace("UNIT", unit) + "interval: {method: t}"
        found = analysed(yaml, one=one, two=two).estimands["gain"]
        assert limits(found) == pytest.approx(tuple(test.confidence_interval()))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_an_independent_table_changes_nothing(method, seed):
    yaml = TWO_TABLES.replace("UNIT", "q") + f"interval: {{method: {method}}}"
    rng = np.random.default_rng(seed)
    two = {"q": IDS, "b": rng.lognormal(size=10)}
    alone = analysed(yaml, two=two).estimands["second"]
    both = analysed(yaml, one={"p": IDS[:7], "a": rng.normal(size=7)}, two=two).estimands["second"]
    assert alone.low is not None
    assert limits(both) == pytest.approx(limits(alone))


def test_a_stage_that_was_not_run_decides_and_blocks_nothing():
    yaml = TWO_TABLES.replace("UNIT", "p") + (
        "gates: {took: {require: second > 0}}\n"
        "verdicts: {Early: first > -5, Late: first > -5 or second > 0}\n"
        "stages: {later: {when: Early, tables: [two]}}"
    )
    found = analysed(yaml, one={"p": IDS, "a": FIRST})
    assert found.verdicts["Early"].status == "confirmed"
    assert found.verdicts["Late"].status == "inconclusive"
    assert "later" in found.verdicts["Late"].reason
    skipped = [found.verdicts["Late"], found.gates["took"], found.estimands["gain"]]
    assert [each.skipped_stage for each in skipped] == ["later"] * 3
    assert not found.gates["took"].passed


def test_no_data_at_all_is_inconclusive():
    found = analysed(TWO_TABLES.replace("UNIT", "p") + "verdicts: {V: gain > 0}")
    assert found.verdicts["V"].status == "inconclusive"
    assert "no data" in found.estimands["gain"].reason


def crossed(seed_sd, seeds=4):
    rng = np.random.default_rng(3)
    item, seed = np.divmod(np.arange(30 * seeds), seeds)
    y = normal(30)[item] + seed_sd * np.linspace(-1, 1, seeds)[seed] + rng.normal(size=len(item))
    return {"item": item.astype(str), "seed": seed.astype(str), "y": y}


def test_the_spread_is_that_of_a_two_way_analysis_of_variance():
    columns = crossed(0.8)
    fit = smf.ols("y ~ item + seed", pd.DataFrame(columns)).fit()
    item, seed, residual = anova_lm(fit)["mean_sq"]
    parts = np.array([item - residual, seed - residual, residual])
    spread = estimate("mean(y)", columns, unit="item", crossed="seed").spread
    assert [spread.unit, spread.crossed, spread.residual] == pytest.approx(parts / parts.sum())


@pytest.mark.parametrize("method", METHODS)
def test_when_seeds_dominate_the_interval_is_that_of_their_means(method):
    columns = crossed(30)
    by_seed = stats.ttest_1samp(columns["y"].reshape(30, -1).mean(0), 0).confidence_interval()
    found = estimate("mean(y)", columns, method, unit="item", crossed="seed")
    assert limits(found) == pytest.approx(tuple(by_seed), rel=0.01)


def test_degrees_of_freedom_are_given_only_if_they_reproduce_the_limits():
    both, found = (
        estimate(expression, crossed(0.2), "t", unit="item", crossed="seed")
        for expression in ("mean(y)", 'mean(y where seed == "0")')
    )
    assert both.df is None
    assert limits(found) == pytest.approx(
        stats.t.interval(0.95, found.df, found.estimate, found.standard_error)
    )


@pytest.mark.parametrize("expression", ["mean(y)", "median(y)", "mean(y > 0)", "sd(y)"])
def test_seeds_widen_every_kind_of_interval(expression):
    columns = crossed(2, seeds=8)
    both = estimate(expression, columns, unit="item", crossed="seed")
    items = estimate(expression, columns, unit="item")
    assert both.low < items.low < items.high < both.high


def test_one_seed_says_nothing_of_seeds():
    found = estimate("mean(y)", crossed(1, seeds=1), unit="item", crossed="seed")
    assert "seed" in found.reason
    assert "one level" in found.reason
    chosen = estimate('mean(y where seed == "0")', crossed(1), unit="item", crossed="seed")
    assert chosen.low is not None
    assert "Only one seed" in chosen.cautions[-1]
