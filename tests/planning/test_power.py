from math import sqrt

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm
from statsmodels.stats.power import TTestIndPower, TTestPower, ttest_power
from statsmodels.stats.proportion import proportion_confint

from beforehand.errors import Refusal
from beforehand.planning.power.results import Power
from beforehand.planning.power.simulation import simulate_power
from beforehand.tables import exclusions, importing
from tests.analysis.studies import prepared
from tests.tables.registered import plan_of

COLUMNS = (
    "columns: {id: text, g: [a, b], x: number, y: number, ok: boolean, k: integer, t: integer}"
)
GROUPS = "unit: id, key: [id], strata: g"
PAIRED = "unit: id, key: [id, g]"
GAIN = 'mean(x where g == "b") - mean(x where g == "a")'
DRAWS = 400


def study(design, rule="gain > 0", gain=GAIN, more="", columns=COLUMNS):
    return prepared(
        f"data: {{{design}, {columns}}}\nestimands:\n  gain: {gain}\nverdicts:\n  V: {rule}\n"
        f"interval: {{method: t, level: 0.95}}\n{more}"
    )[0]


def chance(plan, n, status="confirmed", draws=DRAWS, **world):
    return simulate_power(plan, sizes=[n], draws=draws, **world).curve[0].verdicts["V"][status]


def near(expected, draws=DRAWS):
    return pytest.approx(expected, abs=3 * sqrt(expected * (1 - expected) / draws))


def test_two_groups_have_the_power_of_the_t_test():
    expected = TTestIndPower().power(0.5, nobs1=30, alpha=0.025, alternative="larger")
    assert chance(study(GROUPS), 60, effects={"gain": 5}, sd=10) == near(expected)


def test_pairs_have_the_power_of_the_paired_test_and_the_search_finds_its_n():
    size = 0.5 / sqrt(2 * (1 - 0.8))
    n = TTestPower().solve_power(size, power=0.8, alpha=0.025, alternative="larger")
    found = simulate_power(study(PAIRED), effects={"gain": 0.5}, sd=1, correlation=0.8, draws=150)
    assert found.smallest_n["V"] == pytest.approx(n, abs=3)
    for point in found.curve:
        expected = ttest_power(size, point.n, alpha=0.025, alternative="larger")
        assert point.verdicts["V"]["confirmed"] == pytest.approx(expected, abs=0.1)
    assert Power.model_validate_json(found.model_dump_json()) == found


def test_equivalence_has_the_power_of_two_one_sided_tests():
    sides = [ttest_power(size, 50, alpha=0.025, alternative="larger") for size in (0.4, 0.6)]
    plan = study(PAIRED, "gain within ±0.5")
    assert chance(plan, 50, effects={"gain": 0.1}, sd=1) == near(sum(sides) - 1)


def test_rows_in_clusters_count_by_their_design_effect():
    shared = 0.2 + 0.8 * 0.1
    size = 0.3 / sqrt(shared + (1 - shared) / 10)
    columns = "columns: {id: text, x: number}"
    plan = study("unit: id, rows_per_unit: 10", gain="mean(x)", columns=columns)
    expected = ttest_power(size, 20, alpha=0.025, alternative="larger")
    assert chance(plan, 20, effects={"gain": 0.3}, sd=1, correlation=0.2) == near(expected)


def test_a_listed_column_outside_the_key_is_said_to_vary_within_units_or_between_them():
    for rows, words in (6, "every level of g"), (1, "one level of g"):
        plan = study(f"unit: id, rows_per_unit: {rows}")
        found = simulate_power(plan, effects={"gain": 3}, sd=1, sizes=[30], draws=2)
        assert words in " ".join(found.assumptions)
        assert found.curve[0].verdicts["V"]["confirmed"] == 1


def test_stated_rows_do_not_override_a_key_that_fixes_them():
    world = {"effects": {"gain": 0.5}, "sd": 1, "sizes": [10], "draws": 20}
    assert simulate_power(study(PAIRED), rows=50, **world) == simulate_power(study(PAIRED), **world)


def test_a_rate_has_the_power_of_the_exact_binomial_test():
    counts = np.arange(41)
    enough = proportion_confint(counts, 40, method="beta")[0] > 0.5
    plan = study("key: [id]", "gain > 0.5", gain="mean(ok)")
    expected = binom.pmf(counts, 40, 0.7)[enough].sum()
    assert chance(plan, 40, effects={"gain": 0.7}) == near(expected)


def test_a_correlation_has_the_power_of_fishers_test():
    plan = study("key: [id]", gain="corr(x, y)")
    expected = norm.cdf(np.arctanh(0.3) * sqrt(77) - norm.ppf(0.975))
    assert chance(plan, 80, effects={"gain": 0.3}, sd=1) == near(expected)


def test_a_gate_that_fails_by_chance_leaves_the_verdict_uninterpreted():
    plan = study(GROUPS, more="gates: {took: {require: mean(ok) >= 0.8}}")
    found = simulate_power(
        plan, effects={"gain": 1, "mean(ok)": 0.85}, sd=1, sizes=[20], draws=DRAWS
    )
    (point,) = found.curve
    assert point.gates["took"] == near(binom.sf(15, 20, 0.85))
    assert point.verdicts["V"]["not_interpretable"] == pytest.approx(1 - point.gates["took"])
    unstated = simulate_power(plan, effects={"gain": 1}, sd=1, sizes=[20], draws=1)
    assert 'gate "took" fails' in unstated.cautions[0]


def test_few_seeds_cap_the_power_however_many_items_there_are():
    plan = study("unit: id, crossed: k, key: [id, g, k], rows_per_unit: 6")
    world = {"effects": {"gain": 0.4}, "sd": 1, "draws": 60}
    assert chance(plan, 100, heterogeneity=0.3, **world) < 0.3
    assert chance(plan, 100, heterogeneity=0, **world) > 0.6


def test_a_stage_is_simulated_only_when_its_condition_holds():
    plan = plan_of("""
tables: {first: {n: 20, columns: {x: number}}, later: {n: 20, columns: {y: number}}}
estimands: {a: mean(x), b: mean(y)}
verdicts: {Go: a > 0, V: b > 0}
interval: {method: t}
stages: {second: {when: Go, tables: [later]}}""")
    (point,) = simulate_power(plan, effects={"a": 0.4, "b": 9}, sd=1, sizes=[20], draws=40).curve
    assert 0 < point.verdicts["V"]["confirmed"] == point.verdicts["Go"]["confirmed"] < 1


@pytest.mark.parametrize(
    ("gain", "effects"),
    [
        ('mean(x where g == "b") / mean(x where g == "a")', {'mean(x where g == "a")': 50}),
        ('median(x where g == "b") - median(x where g == "a")', {}),
        ('sd(x where g == "b") / sd(x where g == "a")', {}),
        ("mean(log(x))", {"mean(x)": 20}),
        ("slope(y, x)", {}),
        ("mean(x - y)", {}),
        ("mean(x where ok) - mean(x where not ok)", {"mean(ok)": 0.3}),
        ("10 * rate(k, t)", {}),
    ],
)
def test_any_kind_of_estimand_takes_its_stated_value(gain, effects):
    plan = study(GROUPS, "gain within [2.5, 3.5]", gain=gain)
    value = 2.994 if "log" in gain else 3
    world = {"effects": effects | {"gain": value}, "sd": 1, "constants": {"t": 20}}
    assert chance(plan, 1000, draws=3, **world) == 1


def test_unstated_estimands_stay_at_nothing_and_a_member_overrides_its_family():
    plan = plan_of("""
data: {strata: g, columns: {g: [c, p, q, r], x: number}}
estimands:
  m by g: mean(x)
  lift by g: m - m[c]
verdicts:
  V: lift[p] > 0
  W: lift[q] > 0
  X: lift[r] > 0""")
    found = simulate_power(plan, effects={"lift[p]": 1}, sd=1, sizes=[8], draws=1)
    assert found.holds == {"V": True, "W": None, "X": None}
    found = simulate_power(plan, effects={"m[r]": -1, "m": 2}, sd=1, sizes=[8], draws=1)
    assert (found.truth["lift[q]"], found.truth["lift[r]"]) == (0, -3)


def test_a_pilot_gives_the_noise_and_an_effect_may_replace_its_own():
    plan = study(PAIRED, columns="columns: {id: text, g: [a, b], x: number}")
    x = np.random.default_rng(0).normal([0, 1], 2, (200, 2))
    frame = pd.DataFrame({"id": np.arange(400) // 2, "g": ["a", "b"] * 200, "x": x.ravel()})
    table = plan.tables["data"]
    pilot = {"data": exclusions.prepare(importing.read(frame, table.spec), table)}
    gains = x[:, 1] - x[:, 0]
    for effects, mean in ({}, gains.mean()), ({"gain": 1.5}, 1.5):
        expected = ttest_power(mean / gains.std(), 30, alpha=0.025, alternative="larger")
        assert chance(plan, 30, pilot=pilot, effects=effects) == near(expected)


@pytest.mark.parametrize(
    ("design", "world", "message"),
    [
        (GROUPS, {}, "say what you expect"),
        (GROUPS, {"effects": {"gain": 1}}, 'how much "x" varies'),
        (GROUPS, {"effects": {"gian": 1}, "sd": 1}, 'did you mean "gain"'),
        (GROUPS, {"effects": {"gain": 1}, "sd": {"z": 1}}, 'column "z"'),
        (GROUPS, {"effects": {"gain": 1}, "sd": 0}, "`sd`"),
        (GROUPS, {"effects": {"gain": 1}, "sd": 1, "target": 80}, "`target`"),
        (GROUPS, {"effects": {"gain": 1}, "sd": 1, "sizes": [10**9]}, "too many"),
        (GROUPS, {"effects": {"mean(ok)": 1.2}, "sd": 1}, "no simulated data give"),
        (GROUPS, {"effects": {"gain": 1, "2 * gain": 1}, "sd": 1}, "agrees with the other"),
        (GROUPS, {"pilot": {}}, "no rows"),
        ("unit: id, key: [id, g, k]", {"effects": {"gain": 1}, "sd": 1}, "rows=NUMBER"),
    ],
)
def test_a_world_that_cannot_be_simulated_is_refused(design, world, message):
    with pytest.raises(Refusal, match=message):
        simulate_power(study(design), **world)


@pytest.mark.parametrize(
    ("term", "rule", "effect", "efficiency"),
    [("d", "gain != 0", 0.7, 1), ("superiority", "gain > 0.5", norm.cdf(0.7 / sqrt(2)), 3 / np.pi)],
)
def test_an_effect_size_has_the_power_of_its_test(term, rule, effect, efficiency):
    plan = study(GROUPS, rule, f'{term}(x where g == "b", x where g == "a")')
    expected = TTestIndPower().power(0.7, nobs1=30 * efficiency, alpha=0.05)
    assert chance(plan, 60, draws=150, effects={"gain": effect}, sd=1) == near(expected, 150)


@pytest.mark.parametrize(
    ("design", "gain", "world"),
    [
        (GROUPS, 'd(x where g == "b", x where g == "a")', {}),
        (PAIRED, 'mean(ok where g == "b") - mean(ok where g == "a")', {}),
        ("unit: id", "median(mean(x where ok per id))", {"rows": 4}),
        ("n: 40", "slope(y, x)", {}),
    ],
)
def test_resampling_a_populations_rows_gives_what_analysing_each_table_does(
    design, gain, world, monkeypatch
):
    monkeypatch.setattr("beforehand.planning.power.sources.ROWS", 2000)
    plan = study(design, gain=gain, more="looks: [20, 40]")
    world = {"effects": {"gain": 0.3}, "sd": 1, "sizes": [40], "draws": 15, **world}
    resampled = simulate_power(plan, **world)
    monkeypatch.setattr("beforehand.planning.power.studies.can_resample", lambda *_: False)
    assert simulate_power(plan, **world) == resampled
    assert 0 < resampled.curve[0].verdicts["V"]["confirmed"] < 1


def test_expected_dropout_costs_the_pairs_that_it_breaks():
    plan = study(f"{PAIRED}, dropout: 50%")
    sizes = np.arange(2, 61)
    powers = [ttest_power(0.4, n, alpha=0.025, alternative="larger") for n in sizes]
    expected = binom.pmf(sizes, 60, 0.5) @ powers  # without dropout it is 0.86
    assert chance(plan, 60, draws=150, effects={"gain": 0.4}, sd=1) == near(expected, 150)
