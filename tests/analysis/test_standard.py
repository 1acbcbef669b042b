"""The textbook result beside each interval is the one that R prints.

Each comment gives the call in R, where H and L are the rows of the high and the low arm.
"""

import json

import pytest
from scipy import stats

from beforehand.analysis.estimation import Estimation
from beforehand.analysis.pipeline import analyse
from beforehand.report.exports.manuscript import Manuscript
from tests.analysis.models.samples import (
    PATIENTS,
    STUDIES,
    TRIALS,
    fitted,
    patients,
    studies,
    trials,
)
from tests.analysis.studies import METHODS, analysed, collected, prepared

P, H, L, HIGH = patients(), 'where arm == "high"', 'where arm == "low"', "fit[arm=high]"
VISITS = 2.336918, 3.223082


def contract(expression, more=""):
    return f"data: {{{PATIENTS}}}\nestimands:\n  it: {expression}\nbayes: false\n{more}"


def numbers(standard):
    return standard.low, standard.high, standard.p_value


def near(*values, rel=1e-5):
    return tuple(None if each is None else pytest.approx(each, rel, 0) for each in values)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("mean(visits)", (*VISITS, 1.059132e-24)),  # t.test
        (f"mean(days {H}) - mean(days {L})", (-11.26897, -2.393729, 0.002964151)),  # t.test(H, L)
        ("mean(post) - mean(pre)", (-5.984842, -4.838758, 7.912472e-41)),  # t.test(paired = TRUE)
        ("mean(cured)", (0.3527365, 0.5166165, None)),  # binom.test
        (f"mean(cured {H}) - mean(cured {L})", (0.04445614, 0.4872899, 0.02258353)),  # prop.test
        # PropCIs::scoreci.mp, and mcnemar.test(correct = FALSE)
        ("mean(died) - mean(cured)", (0.1937647, 0.3885584, 9.513273e-08)),
        # glm(cured ~ arm, binomial), which is Woolf's interval
        (f"logit(mean(cured {H})) - logit(mean(cured {L}))", (0.2237966, 1.993529, 0.01406223)),
        ("corr(age, post)", (-0.3843452, -0.08165564, 0.003252316)),  # cor.test
        ("slope(post, age)", (-0.1826006, -0.03732567, 0.003252316)),  # lm
        ("sd(post)", (3.861158, 4.849098, None)),  # sqrt(149 * var / qchisq(c(0.975, 0.025), 149))
        (f"sd(post {H}) / sd(post {L})", (0.6177901, 1.134373, 0.237741)),  # the root of var.test's
        # effectsize::hedges_g, and t.test(var.equal = TRUE)
        (f"d(post {H}, post {L})", (0.1226191, 0.9681968, 0.01145133)),
        # effectsize::cohens_d
        ("mean(post - pre) / sd(post - pre)", (-1.758004, -1.286907, 7.912472e-41)),
    ],
)
def test_an_estimand_has_rs_interval_and_test_of_no_effect(expression, expected):
    standard = analysed(contract(expression), data=P).estimands["it"].standard
    assert numbers(standard) == near(*expected, rel=1e-4)


@pytest.mark.parametrize(
    ("expression", "rule", "expected", "null"),
    [
        ("mean(visits)", "it > 2", (*VISITS, 0.0006611346), 2),  # t.test(mu = 2)
        ("mean(visits)", "it < 2", (*VISITS, 0.0006611346), 2),
        # t.test(conf.level = 0.9), and t.test(mu = 3.2, alternative = "less")
        ("mean(visits)", "it within [2, 3.2] at 90%", (2.408867, 3.151133, 0.0315085), 3.2),
        ("mean(cured)", "it != 0.5", (0.3527365, 0.5166165, 0.1205292), 0.5),  # binom.test
        # sort(post)[qbinom(0.025, 150, 0.5)], and binom.test(sum(post > 14), 150)
        ("median(post)", "it > 14", (13.81, 15.32, 0.2205448), 14),
    ],
)
def test_a_clause_has_rs_test_against_its_bound(expression, rule, expected, null):
    found = analysed(contract(expression, f"verdicts:\n  V: {rule}"), data=P)
    standard = found.verdicts["V"].clauses[0].standard
    assert (numbers(standard), standard.null) == (near(*expected), null)


@pytest.mark.parametrize(
    ("model", "expression", "expected"),
    [
        ("post ~ arm + pre", HIGH, (1.363792, 4.059652, 0.0001098946)),
        (
            "post ~ arm + pre",
            'predicted(fit, arm = "high", pre = 20)',
            (15.21363, 17.32796, 4.636604e-65),
        ),
        ("cured ~ arm + age, family: binomial", f"exp({HIGH})", (2.477713, 15.68572, 0.0001013749)),
        (
            "cured ~ arm + age, family: binomial",
            'predicted(fit, arm = "high", age = 50)',
            (0.5312866, 0.8248766, None),
        ),
        (  # the delta method, on vcov
            "cured ~ arm + age, family: binomial",
            'predicted(fit, arm = "high") - predicted(fit, arm = "placebo")',
            (0.2367751, 0.6129875, 9.553877e-06),
        ),
        ("visits ~ arm, family: poisson", HIGH, (0.6390713, 1.119692, 7.379613e-13)),
        ("visits ~ arm, family: negative_binomial", HIGH, (0.504691, 1.254072, 4.226031e-06)),
        ("grade ~ arm + age, family: ordinal", HIGH, (1.213281, 2.881803, 1.506468e-06)),
        ("days ~ arm + age, family: cox, event: died", HIGH, (0.6061089, 1.56601, 9.202208e-06)),
    ],
)
def test_a_model_has_the_errors_of_lm_glm_polr_or_coxph(model, expression, expected):
    found = fitted(P, PATIENTS, f"{{formula: {model}}}", expression).estimands["e0"]
    assert numbers(found.standard) == near(*expected, rel=1e-3)


@pytest.mark.parametrize(
    ("table", "data", "model", "term", "expected"),
    [
        (
            trials(),
            TRIALS,
            "rt ~ prime + (1 | person) + (1 | item)",
            "prime=related",
            (8.476571, 29.72432, 0.0004640807),
        ),
        (P, PATIENTS, "post ~ arm + (arm | site)", "arm=high", (2.197925, 5.520367, 1.173511e-05)),
        (
            trials(),
            TRIALS,
            "{formula: correct ~ group + (1 | person), family: binomial}",
            "group=old",
            (-0.2410242, 1.231168, 0.1874361),
        ),
        (
            studies(),
            STUDIES,
            "{formula: effect ~ 1 + (1 | study), se: se}",
            "intercept",
            (0.03122502, 0.6575688, 0.03113183),
        ),
    ],
    ids=["lmerTest", "lmerTest, singular", "glmer", "rma"],
)
def test_a_mixed_models_coefficient_has_no_guard(table, data, model, term, expected):
    coefficient = fitted(table, data, model).models["fit"].coefficients[term]
    assert numbers(coefficient.standard) == near(*expected, rel=0.01)


@pytest.mark.parametrize(
    ("table", "data", "model", "factor", "expected"),
    [
        (P, PATIENTS, "post ~ arm + pre", "arm", (7.92165, 2, 146, 0.00054181)),  # drop1(lm)
        (  # anova(lmer)
            trials(),
            TRIALS,
            "rt ~ prime + (1 | person) + (1 | item)",
            "prime",
            (7.08428, 2, 321.17225, 0.00097559),
        ),
    ],
)
def test_a_factor_has_the_classical_f_test(table, data, model, factor, expected):
    found = fitted(table, data, model, more=f"verdicts:\n  V: fit[{factor}] != 0")
    standard = found.verdicts["V"].clauses[0].standard
    test = found.models["fit"].standard_tests[factor]
    assert (test.statistic, test.df, test.residual_df, test.p_value) == near(*expected, rel=1e-3)
    assert (standard.test, standard.p_value) == (test, test.p_value)


@pytest.mark.parametrize("method", METHODS)
def test_it_is_the_same_whichever_method_is_registered(method):
    more = f"interval: {{method: {method}, resamples: 500}}"
    standard = analysed(contract("mean(visits)", more), data=P).estimands["it"].standard
    assert (standard.method, standard.low, standard.high) == ("Student's t", *near(*VISITS))


def test_the_many_analyses_of_power_and_fragility_do_not_pay_for_it(monkeypatch):
    monkeypatch.delattr(Estimation, "standard")
    study = prepared(contract("mean(visits)", "verdicts:\n  V: it > 2"), data=P)
    assert analyse(*study, details=False, fragility=True).fragility["V"].becomes


@pytest.fixture
def reported(tmp_path):
    more = "models: {fit: post ~ arm + pre}\nverdicts:\n  V: it > 2\n  Arms: fit[arm] != 0"
    study = collected(tmp_path, contract("mean(visits)", more), P)
    return study, study.report(), tmp_path / "reports" / "trial"


def test_an_author_finds_it_in_the_report_the_macros_and_the_frame(reported):
    _, result, folder = reported
    page, macros = (folder / "report.md").read_text(), Manuscript(result).numbers()
    assert page.count("2.34 to 3.22") == 2  # in the verdict's card, and among the estimates
    assert "1.4 to 4.1" in page
    assert (macros["it.standard.low"], macros["V.1.standard.p"]) == ("2.34", "< .001")
    assert macros["model:fit[arm=high].standard.high"] == "4.06"
    assert macros["model:fit[arm].standard.test"] == "F(2, 146) = 7.92"
    row = result.frame("estimands").loc["it"]
    assert (row.standard_low, row.standard_high) == near(*VISITS)


def test_verify_compares_it_only_if_the_stored_result_has_it(reported):
    study, _, folder = reported
    stored = json.loads((folder / "result.json").read_text())
    for page in folder.glob("report.*"):
        page.unlink()
    stored["estimands"]["it"]["standard"]["low"] = 2.5
    (folder / "result.json").write_text(json.dumps(stored))
    (problem,) = study.verify().problems
    assert 'textbook result of "it"' in problem
    del stored["estimands"]["it"]["standard"]
    (folder / "result.json").write_text(json.dumps(stored))
    assert study.verify().sound


def test_the_textbook_t_is_that_of_t_test_whatever_strata_the_groups_span():
    data = f"data: {{{PATIENTS}, unit: id, strata: sex}}"
    text = f"{data}\nestimands:\n  it: mean(post {H}) - mean(post {L})\nbayes: false"
    found = analysed(text, data=P).estimands["it"].standard
    welch = stats.ttest_ind(*(P.post[P.arm == arm] for arm in ("high", "low")), equal_var=False)
    assert (found.low, found.high, found.df, found.p_value) == pytest.approx(
        (*welch.confidence_interval(), welch.df, welch.pvalue)
    )
