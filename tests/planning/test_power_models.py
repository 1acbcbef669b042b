"""`power` on models, against closed forms. None of those uses the code under test."""

from math import exp, log, sqrt

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import f, ncf, norm
from statsmodels.stats.power import TTestIndPower, ttest_power
from statsmodels.stats.proportion import power_proportions_2indep

from beforehand.analysis.pipeline import analyse
from beforehand.errors import Refusal
from beforehand.planning.power.population import Noise
from beforehand.planning.power.scenario import scenario_of
from beforehand.planning.power.simulation import simulate_power
from tests.analysis.models import samples
from tests.analysis.studies import prepared
from tests.planning.test_power import chance, near
from tests.tables.registered import plan_of

NUMBERS = "id: text, g: [a, b], x: number, y: number, ok: boolean, k: integer, t: number"
GROUPS = "unit: id, key: [id], strata: g"
LATIN = "unit: id, crossed: item, key: [id, item], rows_per_unit: 12"
Z = norm.ppf(0.975)


def contract(model, design=GROUPS, columns="", rule="b > 0", b="fit[g=b]", more=""):
    return (
        f"data: {{{design}, columns: {{{NUMBERS}, {columns}}}}}\nmodels:\n  fit: {model}\n{more}\n"
        f"estimands:\n  b: {b}\nverdicts:\n  V: {rule}\n"
    )


def study(*arguments, **options):
    return plan_of(contract(*arguments, **options))


def whitehead(n, log_odds_ratio, categories):
    """Whitehead (1993), for categories that are equally likely in the control group."""
    cuts = logit(np.linspace(0, 1, categories + 1))
    shares = (np.diff(expit(cuts)) + np.diff(expit(cuts - log_odds_ratio))) / 2
    return norm.cdf(log_odds_ratio * sqrt(n * (1 - (shares**3).sum()) / 12) - Z)


def westfall(effect, people, items, person_slope, item_slope, residual):
    """Westfall, Kenny and Judd (2014), for a counterbalanced design."""
    error = 4 * residual**2 / (people * items)
    parts = {people - 1: person_slope**2 / people + error, items - 1: item_slope**2 / items + error}
    variance = sum(parts.values()) - error
    df = variance**2 / sum(part**2 / own for own, part in parts.items())
    return ttest_power(effect / sqrt(variance), 1, alpha=0.025, df=df, alternative="larger")


# Each has a contract, its n, what is stated, the expected power, and the number of draws.
CASES = {
    "ANCOVA": (
        contract("{formula: y ~ g + x, errors: classical}"),
        60,
        {"effects": {"b": 4}, "sd": 10, "correlation": 0.7},
        # The baseline's chance imbalance costs a factor of (n - 3) / (n - 4) in variance.
        TTestIndPower().power(0.4 / sqrt(0.51 * 57 / 56), 30, 0.025, df=57, alternative="larger"),
        150,
    ),
    "factorial": (
        contract(
            "{formula: y ~ g * h, errors: classical}",
            "strata: [g, h]",
            "h: [p, q, r]",
            "fit[g, h] != 0",
        ),
        120,
        {"effects": {"fit[g, h]": 0.25}, "sd": 3},
        ncf.sf(f.isf(0.05, 2, 114), 2, 114, 120 * 0.25**2),
        150,
    ),
    "logistic": (
        contract("{formula: ok ~ g, family: binomial, errors: classical}"),
        200,
        {"effects": {'predicted(fit, g = "a")': 0.3, 'predicted(fit, g = "b")': 0.45}},
        power_proportions_2indep(0.15, 0.3, 100, alpha=0.025, alternative="larger").power,
        80,
    ),
    "Poisson": (
        contract("{formula: k ~ g + offset(log(t)), family: poisson, errors: classical}"),
        100,
        {"effects": {"exp(b)": 1.4}, "constants": {"t": 2}},
        norm.cdf(log(1.4) / sqrt(1 / 100 + 1 / 140) - Z),
        80,
    ),
    "negative binomial": (  # Wald's z, with means of 4 and 6.4 and α = 0.5
        contract("{formula: k ~ g, family: negative_binomial, errors: classical}"),
        60,
        {"effects": {"exp(b)": 1.6, "exp(fit[intercept])": 4}, "sd": sqrt(5.2 + 0.5 * 28.48)},
        norm.cdf(log(1.6) / sqrt((1 / 4 + 1 / 6.4 + 2 * 0.5) / 30) - Z),
        150,
    ),
    "ordinal": (
        contract("{formula: q ~ g, family: ordinal, errors: classical}", columns="q: [1, 2, 3, 4]"),
        160,
        {"effects": {"b": 0.65}},
        whitehead(160, 0.65, 4),
        30,
    ),
    "Cox": (  # Schoenfeld (1983)
        contract("{formula: t ~ g, family: cox, event: ok, errors: classical}"),
        200,
        {"effects": {"b": 0.4, "mean(ok)": 0.7}},
        norm.cdf(0.4 * sqrt(140) / 2 - Z),
        40,
    ),
    "clusters": (
        contract("y ~ g + (1 | id)", "unit: id, strata: g, rows_per_unit: 10"),
        30,
        {"effects": {"b": 0.45}, "sd": 1, "correlation": 0.2},
        TTestIndPower().power(0.45 / sqrt(0.2 + 0.8 / 10), 15, 0.025, alternative="larger"),
        50,
    ),
    "repeated rows, with robust errors": (
        contract("y ~ g", "unit: id, key: [id, g]"),
        30,
        {"effects": {"b": 0.3}, "sd": 1, "correlation": 0.7},
        ttest_power(0.3 / sqrt(0.6), 30, alpha=0.025, alternative="larger"),
        80,
    ),
    "participants and items": (
        contract("y ~ g + (g | id) + (g | item)", LATIN, "item: text"),
        20,
        {"effects": {"b": 0.6, "fit[sd=id, g=b]": 0.5, "fit[sd=item, g=b]": 0.6}, "sd": 1},
        westfall(0.6, 20, 12, 0.5, 0.6, 1),
        20,
    ),
    "meta-analysis": (
        contract("{formula: y ~ 1 + (1 | id), se: x}", "key: [id]", b="fit[intercept]"),
        12,
        {"effects": {"b": 0.25, "fit[sd=id]": 0.3}, "constants": {"x": 0.15}},
        ttest_power(0.25 / sqrt(0.3**2 + 0.15**2), 12, alpha=0.025, alternative="larger"),
        50,
    ),
}


@pytest.mark.parametrize(("text", "n", "world", "expected", "draws"), CASES.values(), ids=CASES)
def test_a_model_has_the_power_that_its_closed_form_gives(text, n, world, expected, draws):
    assert chance(plan_of(text), n, draws=draws, **world) == near(expected, draws)


def scenario(plan, effects, pilot=None, **noise):
    given = {"sd": None, "correlation": 0.5, "heterogeneity": 0.1, "constants": {}, "rows": None}
    return scenario_of(plan, effects, Noise(**given | noise), pilot, 0)


def one_study(found, n):
    tables = found.population.draw(found.varied, n, (0, 0))
    return (
        analyse(found.plan, tables, sample=False, details=False).verdicts["V"].clauses[0].interval
    )


@pytest.mark.parametrize(
    ("model", "design", "noise", "n"),
    [
        ("log(y) ~ g", GROUPS, {"sd": {"log(y)": 0.5}}, 2000),
        ("I(y - x) ~ g + center(x)", GROUPS, {"sd": 0.5}, 2000),
        ("{formula: y ~ g + x, where: ok}", GROUPS, {"sd": 0.5}, 2000),
        ("{formula: I(y > 3) ~ g, family: binomial}", GROUPS, {}, 8000),
        (
            "{formula: 'cbind(k, t - k) ~ g', family: binomial}",
            GROUPS,
            {"constants": {"t": 20}},
            800,
        ),
        ("{formula: 'Surv(t, k == 2) ~ g', family: cox}", GROUPS, {}, 2000),
        ("{formula: k ~ g, family: ordinal}", GROUPS + ", ranges: {k: [1, 5]}", {}, 2000),
        ("{formula: ok ~ g, family: binomial}", "unit: id, key: [id, g]", {}, 2000),
        ("y ~ g + (1 | k)", GROUPS, {"sd": 0.5, "groups": {"k": 9}}, 2000),
        (
            "{formula: k ~ g + (1 | id), family: poisson}",
            "unit: id, rows_per_unit: 10",
            {},
            150,
        ),
        (
            "{formula: ok ~ g + (1 | id), family: binomial}",
            "unit: id, rows_per_unit: 20",
            {},
            150,
        ),
    ],
)
def test_a_large_simulated_study_recovers_the_stated_coefficient(model, design, noise, n):
    found = one_study(scenario(study(model, design), {"b": 0.7}, **noise), n)
    assert found.standard_error < 0.1
    assert found.estimate == pytest.approx(0.7, abs=3.5 * found.standard_error)


def test_true_values_follow_from_the_coefficients_and_unstated_ones_are_zero():
    plan = plan_of("""
data: {strata: [g, h], columns: {g: [a, b], h: [p, q], ok: boolean}}
models:
  fit: {formula: ok ~ g * h, family: binomial}
estimands:
  risk by g: predicted(fit)
  ratio: exp(fit[g=b])
verdicts:
  G: fit[g] != 0
  H: fit[h] != 0
  Both: fit[g, h] != 0
  Lower: ratio < 1""")
    found = scenario(plan, {"risk[a]": 0.2, "ratio": 3})
    assert found.truth["risk[b]"] == round(expit(logit(0.2) + log(3)), 3)
    assert found.holds == {"G": True, "H": None, "Both": None, "Lower": False}
    found = scenario(plan, {"fit[g=b, h=q]": 1})
    assert found.holds == {"G": True, "H": True, "Both": True, "Lower": None}


def test_a_second_model_and_a_plain_term_see_the_first_models_outcome():
    plan = plan_of(f"""
data: {{{GROUPS}, columns: {{{NUMBERS}}}}}
models: {{fit: log(y) ~ g + x, raw: y ~ g, other: y ~ t}}
estimands:
  b: fit[g=b]
  ratio: mean(y where g == "b") / mean(y where g == "a")
verdicts:
  V: b > 0
  Raw: raw[g=b] > 0
  Ratio: ratio > 1
  Other: other[t] > 0""")
    found = scenario(plan, {"b": 0.3}, sd=0.2)
    assert found.truth["ratio"] == pytest.approx(exp(0.3), abs=0.01)
    assert found.holds == {"V": True, "Raw": True, "Ratio": True, "Other": None}


def test_a_mediator_is_drawn_before_the_outcome_that_it_predicts():
    plan = study("y ~ g + x", b="fit[x] * first[g=b]", more="  first: x ~ g")
    found = one_study(scenario(plan, {"first[g=b]": 0.8, "fit[x]": 0.5}, sd=1), 4000)
    assert found.estimate == pytest.approx(0.4, abs=0.06)


def test_more_units_extend_a_simulated_study_so_that_looks_can_be_planned():
    plan = study("y ~ g + (1 | id) + (1 | k)", "unit: id, strata: g, rows_per_unit: 3")
    population = scenario(plan, {"b": 1}, sd=1, groups={"k": 5}).population
    early, late = (set(population.draw("id", n, (0, 3))["data"].rows.y) for n in (10, 30))
    assert len(early) == 30
    assert early < late


def test_the_stated_sd_of_negative_binomial_counts_is_theirs_within_a_condition():
    plan = study("{formula: k ~ g, family: negative_binomial}")
    for sd, variance in (6, 36), (1, 5):  # they cannot vary less than Poisson counts
        counts = scenario(plan, {"exp(fit[intercept])": 5}, sd=sd).population.tables["data"].rows.k
        assert (counts.mean(), counts.var()) == pytest.approx((5, variance), rel=0.03)


def test_conditions_go_to_units_or_items_as_the_random_slopes_say():
    def levels_within(random):
        plan = study(f"y ~ g + {random}", LATIN, "item: text")
        rows = scenario(plan, {"b": 1}, sd=1).population.draw("id", 20, (0, 0))["data"].rows
        return [rows.groupby(name).g.nunique().max() for name in ("id", "item")], rows

    both, rows = levels_within("(g | id) + (g | item)")
    assert both == [2, 2]
    assert set(rows.groupby(["id", "g"]).size()) == {6}
    assert levels_within("(g | id) + (1 | item)")[0] == [2, 1]
    assert levels_within("(1 | id) + (g | item)")[0] == [1, 2]


def piloted(table, data, model, b):
    text = f"data: {{{data}}}\nmodels:\n  fit: {model}\nestimands:\n  b: {b}\nverdicts:\n  V: b > 0"
    return prepared(text, data=table)


def test_a_pilot_gives_the_residuals_and_a_stated_effect_replaces_its_own():
    table = samples.patients()
    plan, pilot = piloted(table, samples.PATIENTS, "post ~ sex + pre", "fit[sex=m]")
    x = np.column_stack([np.ones(150), table.sex == "m", table.pre])
    residuals = table.post - x @ np.linalg.lstsq(x, table.post)[0]
    bread = np.linalg.inv(x.T @ x)
    error = sqrt((bread @ (x.T * residuals.to_numpy() ** 2) @ x @ bread)[1, 1] * 150 / 147)
    expected = norm.cdf(1.2 / error - Z)
    assert chance(plan, 150, pilot=pilot, effects={"b": 1.2}, draws=100) == near(expected, 100)


@pytest.mark.parametrize(
    ("table", "data", "model", "b"),
    [
        ("patients", samples.PATIENTS, "{formula: grade ~ arm + age, family: ordinal}", "arm=high"),
        (
            "patients",
            samples.PATIENTS,
            "{formula: days ~ arm, family: cox, event: died}",
            "arm=low",
        ),
        ("patients", samples.PATIENTS, "{formula: visits ~ arm, family: poisson}", "arm=high"),
        ("patients", samples.PATIENTS, "{formula: visits ~ sex, family: negbin}", "sex=m"),
        ("trials", samples.TRIALS, "log(rt) ~ prime + (1 | person) + (1 | item)", "prime=related"),
        ("studies", samples.STUDIES, "{formula: effect ~ 1 + (1 | study), se: se}", "intercept"),
    ],
)
def test_a_pilots_own_estimates_are_taken_as_true(table, data, model, b):
    plan, pilot = piloted(getattr(samples, table)(), data, model, f"fit[{b}]")
    seen = analyse(plan, pilot, sample=False, details=False).verdicts["V"].clauses[0].interval
    world = scenario(plan, {}, pilot)
    assert world.truth["b"] == float(f"{seen.estimate:.3g}")
    again = one_study(world, 4 * pilot["data"].flow.units)
    assert again.standard_error == pytest.approx(seen.standard_error / 2, rel=0.35)
    assert again.estimate == pytest.approx(seen.estimate, abs=3.5 * again.standard_error)


def test_the_search_finds_the_n_of_a_mixed_model():
    plan = study("y ~ g + (1 | id)", "unit: id, strata: g, rows_per_unit: 4, n: 16")
    each = TTestIndPower().solve_power(1 / sqrt(0.5 + 0.5 / 4), power=0.8, alpha=0.05)
    found = simulate_power(plan, effects={"b": 1}, sd=1, draws=30)
    assert found.smallest_n["V"] == pytest.approx(2 * each, rel=0.35)


def test_fits_that_fail_are_counted_with_their_reason():
    plan = study("{formula: ok ~ g + x, family: binomial}")
    found = simulate_power(plan, effects={"b": 1, "mean(ok)": 0.001}, sizes=[30], draws=10)
    ((reason, share),) = found.curve[0].unfitted.items()
    assert share == 1
    assert "0 events" in reason
    assert reason in found.cautions[-1]


@pytest.mark.parametrize(
    ("model", "world", "message"),
    [
        ("y ~ g", {}, 'how much "y" varies'),
        ("y ~ g + (1 | k)", {"sd": 1}, 'groups={"k": NUMBER}'),
        ("y ~ g", {"sd": 1, "groups": {"g": 3}}, "without listed levels"),
        ("{formula: y ~ g, se: x}", {}, 'constants={"x": VALUE}'),
        ("{formula: 'cbind(k, t - k) ~ g', family: binomial}", {}, "how many trials"),
        ("{formula: k ~ g + offset(log(t)), family: poisson}", {}, "must be positive"),
        ("{formula: k ~ g, family: negative_binomial}", {}, "sd=VALUE"),
        ("{formula: k ~ g, family: ordinal}", {}, "list the levels"),
        ("y ~ g\n  other: y ~ g + x", {"sd": 1, "effects": {"b": 1, "other[x]": 1}}, "one model"),
    ],
)
def test_what_a_model_leaves_open_is_asked_for(model, world, message):
    with pytest.raises(Refusal, match=message):
        simulate_power(study(model), **{"effects": {"b": 1}} | world)


def test_a_classifier_with_no_stated_effect_is_at_chance_and_no_better():
    plan = plan_of(f"""
data: {{{GROUPS}, columns: {{{NUMBERS}}}}}
estimands: {{area: "auroc(x, ok)", r: "corr(x, t)", m: mean(y)}}
verdicts: {{V: m > 0, Useful: area > 0.5, Related: r != 0}}""")
    for seed in range(2):
        found = scenario_of(plan, {"m": 1}, Noise(1, 0.5, 0.1, {}, None), None, seed)
        assert (found.truth["area"], found.truth["r"]) == (0.5, 0)
        assert found.holds == {"V": True, "Useful": None, "Related": None}
