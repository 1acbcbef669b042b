"""The `models` section: formulas as people type them, and the mistakes that they make."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beforehand.contract.models.grammar import parse_formula
from beforehand.errors import Refusal
from tests.tables.registered import plan_of

DATA = """data:
  unit: id
  columns: {id: text, site: text, arm: [a, b, c], sex: [f, m], dose: [0, 10], ok: boolean,
    x: number, y: number, k: integer, Sepal.Length: number, reaction time: number}
"""


def plan(model, rest="estimands: {}"):
    return plan_of(f"{DATA}models:\n  fit: {model}\n{rest}")


# attr(terms(y ~ …), "term.labels") in R, with 1 first if attr(, "intercept") is set.
@pytest.mark.parametrize(
    ("written", "terms"),
    [
        ("a * b", "1 a b a:b"),
        ("a*b*c", "1 a b c a:b a:c b:c a:b:c"),
        ("b:a + a", "1 a b:a"),
        ("a + b * c:d", "1 a b c:d b:c:d"),
        ("(a + b) * c", "1 a b c a:c b:c"),
        ("(a + b + c)^2", "1 a b c a:b a:c b:c"),
        ("a * b - a:b", "1 a b"),
        ("a * b - b:a - 1", "a b"),
        ("a / b / c", "1 a a:b a:b:c"),
        ("(a + b) / c", "1 a b a:b:c"),
        ("0 + a", "a"),
        ("-1 + a", "a"),
        ("a + -1", "a"),
        ("a - 1 + 1", "1 a"),
        ("a * a + a", "1 a"),
        ("log(a + 1) * I(b*c) + log(a+1)", "1 log(a+1) I(b*c) log(a+1):I(b*c)"),
    ],
)
def test_a_formula_expands_as_in_r(written, terms):
    found = [
        ":".join(term).replace(" ", "") or "1" for term in parse_formula(f"y ~ {written}").terms
    ]
    assert found == terms.split()


@pytest.mark.parametrize(
    ("written", "terms"),
    [
        ("(x | id)", [("id", ["", "x"])]),
        ("(1 + x || id)", [("id", [""]), ("id", ["x"])]),
        ("(0 + arm | id) + (1|site)", [("id", ["arm"]), ("site", [""])]),
        ("(1 | site/id)", [("site", [""]), ("site:id", [""])]),
        ("(x - 1 | site:k)", [("site:k", ["x"])]),
    ],
)
def test_random_terms_expand_as_in_lme4(written, terms):
    random = plan(f"y ~ x + {written}").models["fit"].formula.random
    names = [(r.name, [":".join(v.name for v in t.variables) for t in r.terms]) for r in random]
    assert names == terms


@pytest.mark.parametrize(
    ("model", "estimand"),
    [
        ("y ~ Sepal.Length + log(Sepal.Length)", "fit[log(Sepal.Length)] + fit[Sepal.Length]"),
        ("log(`reaction time`) ~ as.factor(arm)", "fit[arm=b]"),
        ("y - x ~ `reaction time`", "fit[reaction time] + fit[(Intercept)]"),
        ('y ~ relevel(factor(k), ref = "3") + C(sex)', "fit[factor(k)=1] + fit[sex=m]"),
        (
            "y ~ ok * center(x) + as.numeric(dose)",
            "fit[center(x), ok=TRUE] + fit[as.numeric(dose)]",
        ),
        ("data.y ~ I(x > 3) + log10(x) + I(scale(x)^2)", "fit[I(x > 3)=true]"),
        ("{formula: sex ~ x, family: Bernoulli}", "mean(predicted(fit, x = -1), predicted(fit))"),
        ("{formula: y ~ x, family: cox, event: k == 2}", "exp(fit[x])"),
        ("y ~ arm + (arm | site/id)", "fit[sd=id:site, arm=b] / fit[sd=residual]"),
    ],
)
def test_what_people_type_is_understood(model, estimand):
    assert plan(model, f"estimands:\n  it: {estimand}").estimands["it"].text == estimand


def test_priors_are_stored_by_pymcs_names():
    priors = """
    formula: y ~ arm * x + (1 | site)
    priors:
      Intercept: Normal(0, 5)
      arm: normal(sigma=2, mu=-1)
      x, arm=b: StudentT(3, 0, 1)
      sd=site: HalfCauchy(5)
      sigma: Exponential(1)"""
    found = [
        (p.key, p.group, p.distribution, p.parameters) for p in plan(priors).models["fit"].priors
    ]
    assert found == [
        ((), None, "Normal", (("mu", 0), ("sigma", 5))),
        ((("arm", ""),), None, "Normal", (("mu", -1), ("sigma", 2))),
        ((("arm", "b"), ("x", "")), None, "StudentT", (("nu", 3), ("mu", 0), ("sigma", 1))),
        ((), "site", "HalfCauchy", (("beta", 5),)),
        ((), "residual", "Exponential", (("lam", 1),)),
    ]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y + x", "OUTCOME ~ PREDICTORS"),
        ("lmer(y ~ x + (1 | id), data = d)", "the formula alone"),
        ("y ~ x^2", "I(x^2)"),
        ("y ~ 2 * x", "inside I()"),
        ("y ~ x > 3", "inside I()"),
        ("y ~ .", "list the columns"),
        ("y ~ x + 1 | id", "brackets of its own"),
        ("y ~ x * (1 | id)", "write + before it"),
        ("y ~ x + (1 | id + site)", "(1 | a) + (1 | b)"),
        ("y ~ x + (1 | id * site)", "(1 | a) + (1 | b)"),
        ("y ~ arm + (arm || id)", "(1 | id) + (1 | id:arm)"),
        ("y ~ x + (1 | id) + (1 | id)", "same random term twice"),
        ("y ~ arm + Error(id/arm)", "(1 | participant)"),
        ("y ~ poly(x, 2)", "x + I(x^2)"),
        ("y ~ scale(x, scale = FALSE)", "center(X)"),
        ("y ~ reaction time", "y ~ `reaction time`"),
        ("y ~ arms", 'did you mean "arm"'),
        ("y ~ arm:sex", "arm * sex"),
        ("y ~ y", "both sides"),
        ("y ~ 0", "no coefficient"),
        ("y ~ x + strata(site)", "family: cox"),
        ("y ~ x:offset(k)", "a term of its own"),
        ("arm ~ x", "ordinal for ordered"),
        ("cbind(k, 9 - k) ~ x", "family: binomial"),
        ("{formula: cbind(k, 9 - k) ~ x, family: binomial}", "'single quotes'"),
        ("{formula: y ~ x, family: cox}", "event: COLUMN"),
        ("{formula: y ~ x, event: ok}", "family: cox"),
        ("{formula: dose ~ x + (1 | id), family: ordinal}", "no random effects"),
        ("{formula: k ~ x + (1 | id), family: negative_binomial}", "use family: poisson"),
        ("{formula: y ~ x, family: gamma}", "choose from normal, binomial, poisson"),
        ("{formula: y ~ x, wieghts: k}", 'no key "wieghts"'),
        ("{formula: y ~ x + (1 | id), errors: robust}", "remove errors"),
        ("{formula: ok ~ x, family: binomial, se: y}", "normal family"),
        ("{formula: y ~ x + (1 | id), fallback: log(y) ~ x}", "must keep the outcome"),
        ("{formula: y ~ x, priors: {x: 'Normal(0, -1)'}}", "sigma must be above 0"),
        ("{formula: y ~ x, priors: {x: Normal(0)}}", "Normal(mu, sigma)"),
        ("{formula: y ~ x, priors: {z: Exponential(1)}}", 'no term "z"'),
        ("{formula: y ~ x, priors: {sigma: 'Normal(0, 1)'}}", "negative standard deviation"),
        ("y ~ __import__('os')", 'no function "__import__"'),
        ("y ~ np.log(x)", "name alone, as in log(X)"),
        ("y ~ " + " * ".join(f"I(x + {i})" for i in range(40)), "more than 200 terms"),
        ("y ~ " + "(" * 60 + "x" + ")" * 60, "nest more than"),
        ("y ~ x" + " + x" * 2000, "5,000 characters"),
        ("y ~ x + (arm * sex * x | id)", "60 variances"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_in_a_model_is_refused_with_its_line_and_its_fix(model, message):
    with pytest.raises(Refusal, match=r"^study\.md:7: ") as refusal:
        plan(model)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("estimands: {it: fit}", "name a coefficient"),
        ("estimands: {it: 'fit[arm]'}", "write fit[arm=b]"),
        ("verdicts: {It: 'fit[arm] > 0'}", "fit[arm] != 0"),
        ("verdicts: {It: 'fit[arm] != 1'}", "fit[arm] != 0"),
        ("gates: {it: 'fit[arm] != 0'}", "in a verdict"),
        ("verdicts: {It: 'fit[arm=b, sex] != 0'}", "give every factor"),
        ("estimands: {it: 'fit[arm=a]'}", "is the reference level"),
        ("estimands: {it: 'fit[arm=d]'}", 'no level "d"'),
        ("estimands: {it: 'fit[armb]'}", 'did you mean "[arm=b]"'),
        ("estimands: {it: 'fit[arm=b, scale(x)]'}", "has no term"),
        ("estimands: {it: 'fit[x]'}", 'did you mean "[scale(x)]"'),
        ("estimands: {it: 'fit[site=north]'}", "nothing fixes the reference level"),
        ("estimands: {it: 'fit[scale(x)]'}", "the fallback"),
        ("estimands: {it: 'fit[sd=site]'}", "no random effect"),
        ("estimands: {it: 'predicted(fit, k = 1)'}", "no predictor"),
        ("estimands: {it: 'predicted(fit, arm = b)'}", 'quote it: "b"'),
        ("estimands: {it: 'predicted(fit, arm = 1)'}", '"quoted level"'),
        ("estimands: {it: 'predicted(fat)'}", 'did you mean "fit"'),
        ("estimands: {it: 'mean(x = 1)'}", "write =="),
        ("estimands: {fit: mean(x)}", "which no estimand has"),
    ],
)
def test_a_mistake_in_reading_a_model_is_refused_with_its_fix(rest, message):
    model = "{formula: y ~ arm * sex + scale(x) + site + (1 | id), fallback: y ~ sex * arm + site}"
    with pytest.raises(Refusal) as refusal:
        plan(model, rest)
    assert message in str(refusal.value)


def test_a_factor_without_an_intercept_is_not_tested_as_if_its_levels_differed():
    with pytest.raises(Refusal, match="every mean is zero"):
        plan("y ~ 0 + arm", "verdicts: {Differ: 'fit[arm] != 0'}")


def test_a_model_may_not_leave_out_a_crossed_unit():
    data = DATA.replace("unit: id", "unit: id\n  crossed: site")
    with pytest.raises(Refusal, match=r"add \(1 \| site\)"):
        plan_of(f"{data}models: {{fit: y ~ arm}}")


def test_a_contract_without_models_stores_no_trace_of_them():
    stored = plan_of(f"{DATA}estimands: {{it: mean(x)}}").contract.model_dump_json()
    assert "models" not in stored
    assert "post_treatment" not in stored


PIECES = "y x arm id site 0 1 2 + - * / : ^ | || ( ) ( ) , ~ I( log( factor( relevel( offset( = . `"


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=9))
def test_any_formula_gives_a_model_or_a_refusal(pieces):
    try:
        found = plan(f"'y ~ {' '.join(pieces)}'")
    except Refusal as refusal:
        found = str(refusal)
    assert found.startswith("study.md:7: ") if isinstance(found, str) else found.models["fit"]
