"""Dropout between two visits, where a random intercept takes the wrong covariance."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from benchmarks.model_calibration import Design


def trial(rng, people=2000):
    """Nothing changes, but the scores spread out, and low scorers leave one arm."""
    before, after = rng.multivariate_normal([0, 0], [[1, 1.2], [1.2, 4]], people).T
    arm = np.arange(people) % 2 == 1
    after[arm & (before < 0) & (rng.random(people) < 0.8)] = np.nan
    return pd.DataFrame({"unit": range(people), "arm": arm, "before": before, "after": after})


def test_the_interval_holds_that_of_the_second_visits_regression_on_the_first():
    wide = trial(np.random.default_rng(1))
    visits = [wide.assign(x=x, y=wide[name]) for x, name in enumerate(["before", "after"])]
    rows = pd.concat(visits).dropna(subset="y").assign(item=0, site=0, event=False)
    design = Design(lambda _: rows, "y ~ arm * x + (1 | unit)", claim="fit[arm=true, x]")
    (low, high), (textbook_low, textbook_high) = (each[:, 0] for each in design.limits("", 1, 0))

    ancova = smf.ols("after ~ arm + before", wide).fit()
    baseline = smf.ols("before ~ arm", wide).fit()
    gap, carried = baseline.params["arm[T.True]"], ancova.params["before"] - 1
    change = ancova.t_test([0, 1, gap])
    error = np.hypot(change.sd.item(), carried * baseline.bse["arm[T.True]"])
    assert low == pytest.approx(change.effect.item() - gap - 1.962 * error, abs=1e-4)
    assert low < 0 < textbook_low < textbook_high <= high
