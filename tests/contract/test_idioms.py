"""What users of R, Stata and SPSS type is refused with its cause, and with a fix that works."""

import pickle

import pytest

from beforehand.contract.errors import RegistrationError, UnknownNameError
from beforehand.contract.markdown import read_blocks
from beforehand.contract.parser import parse

DATA = """\
data:
  columns:
    {group: [a, b], state: text, y: number, x: number, ok: boolean, after: number, before: number,
     Reaction Time: number, Sepal.Length: number}"""
PLACES = {
    "estimand": "estimands:\n  e: {}",
    "row": "  exclude:\n    out: {}\nestimands: {{e: mean(y)}}",
    "model": "models:\n  fit: {}",
    "verdict": "models: {{fit: y ~ group + x}}\nestimands: {{e: mean(y), pre-post: mean(x)}}\n"
    "verdicts:\n  H: {}",
    "section": "estimands: {{e: mean(y)}}\n{}",
}
TWO = '(y where group == "a", y where group == "b")'


def registration(place, text):
    return f"```yaml contract\n{DATA}\n{PLACES[place].format(text)}\n```\n"


@pytest.mark.parametrize(
    ("place", "typed", "advised", "mended"),
    [
        ("estimand", "mean(Reaction Time)", "mean(`Reaction Time`)", None),
        ("estimand", 'mean("Reaction Time")', "mean(`Reaction Time`)", None),
        ("estimand", "mean(Sepal.Length)", "mean(`Sepal.Length`)", None),
        ("row", "Reaction Time < 200", "'`Reaction Time` < 200'", None),
        ("row", "`Reaction Time` < 200", "'`Reaction Time` < 200'", None),
        ("model", "y ~ Reaction Time + Sepal.Length", "y ~ `Reaction Time` + Sepal.Length", None),
        ("verdict", "pre-post > 0", "'`pre-post` > 0'", None),
        ("estimand", 'mean(y[group == "a"])', 'mean(y where group == "a")', None),
        ("estimand", 'mean(y) if group == "a"', 'mean(y where group == "a")', None),
        ("estimand", "mean(y, na.rm = TRUE)", "remove it", "mean(y)"),
        ("estimand", "mean(d$y)", "a column alone", "mean(y)"),
        ("estimand", 'mean("y")', "without quotes", "mean(y)"),
        ("estimand", "t.test(y ~ group)", "mean(after - before)", None),
        ("estimand", "ttest y, by(group)", "mean(after - before)", None),
        ("estimand", "wilcox.test(y ~ group)", f"shift{TWO}", None),
        ("estimand", "cohens_d(y ~ group)", f"d{TWO}", None),
        (
            "estimand",
            "fisher.test(group, ok)",
            "odds_ratio(",
            "odds_ratio" + TWO.replace("y", "ok"),
        ),
        ("estimand", "chisq.test(group, ok)", "association(A, B)", "association(group, ok)"),
        ("estimand", "cor.test(x, y)", "corr(X, Y)", "corr(x, y)"),
        ("estimand", "var(y)", "sd(X) * sd(X)", "sd(y) * sd(y)"),
        ("estimand", "corr(x, y)^2", "X * X", "corr(x, y) * corr(x, y)"),
        ("estimand", "mean(x, y)", "mean(average(A, B", "mean(average(x, y))"),
        ("estimand", "gini(y)", "spearman, alpha, kappa", "spearman(x, y)"),
        ("estimand", "regress y x", "under models", "slope(y, x)"),
        ("row", "is.na(y)", "empty(X)", "empty(y)"),
        ("row", "y == NA", "empty(X)", "empty(y)"),
        ("row", "y != .", "not empty(X)", "not empty(y)"),
        ("row", "SYSMIS(y)", "empty(X)", "empty(y)"),
        ("row", "y ~= 1", "write !=", "y != 1"),
        ("row", "y GE 1", "write >=", "y >= 1"),
        ("row", "y > 1 & x > 1", "write and", "y > 1 and x > 1"),
        ("row", "ok == T", "true or false", "ok == true"),
        ("row", 'group %in% c("a")', 'X in ["a", "b"]', 'group in ["a"]'),
        ("row", "inrange(y, 1, 5)", "LOW <= X <= HIGH", "1 <= y <= 5"),
        ("row", "y > 3 SD", "sd(X per all)", "(y - mean(y per all)) / sd(y per all) > 3"),
        ("row", "log10(y) > 2", "log(X) / log(10)", "log(y) / log(10) > 2"),
        ("row", "y > 2,5", "decimal point", "y > 2.5"),
        ("row", "! ok", "write not", "not ok"),
        ("row", "!is.na(y)", "write not", "not empty(y)"),
        ("row", "!(y > 3)", "write not", "not y > 3"),
        ("model", "y ~ x | state", "+ factor(GROUP)", "y ~ x + factor(state)"),
        ("model", "y ~ x + us(group | state)", "structure of covariance", "y ~ x + (x | state)"),
        ("model", "feols(y ~ x | state)", "without feols(", "y ~ x"),
        ("model", "y ~ i.group", "the column alone", "y ~ group"),
        ("model", "y ~ group##x", "write a * b", "y ~ group * x"),
        ("model", "y ~ x if ok", "where:", "{formula: y ~ x, where: ok}"),
        ("model", "y ~ x, robust", "robust by default", "y ~ x"),
        ("model", "{formula: y ~ x, subset: ok}", "write where", "{formula: y ~ x, where: ok}"),
        ("model", "{formula: ok ~ x, family: binomial(logit)}", "the family alone", "ok ~ x"),
        ("verdict", "p < .05", "X != 0", "e != 0"),
        ("verdict", "e is significant", "X > 0", "e > 0"),
        ("verdict", "e > 5%", "as in 0.05", "e > 0.05"),
        ("verdict", "_b[x] > 0", "fit[x]", "fit[x] > 0"),
        ("verdict", "fit.x > 0", "fit[x]", "fit[x] > 0"),
        ("section", "alpha: 0.05", "level: 0.95", "interval: {level: 0.95}"),
        ("section", "interval: {tails: 1}", "X > 0 at 90%", "verdicts: {H: e > 0 at 90%}"),
        ("section", "hypotheses: {H: e > 0}", "write verdicts", "verdicts: {H: e > 0}"),
    ],
)
def test_another_programs_idiom_gets_advice_that_can_be_followed(place, typed, advised, mended):
    with pytest.raises(RegistrationError) as refusal:
        parse(registration(place, typed), "study.md")
    assert advised in refusal.value.cause
    parse(registration(place, mended or advised), "study.md")


@pytest.mark.parametrize(
    ("place", "typed", "cause"),
    [
        ("model", "y ~ Sepal.Length + z", 'no column "z"'),
        ("row", 'state == "Reaction Time is.na(y) by" and', "but found nothing more"),
        ("verdict", "e > 0 at 90% and", "but found nothing more"),
        ("estimand", "mean(if ok then y else)", 'but found ")"'),
    ],
)
def test_what_is_rightly_written_is_not_blamed_for_another_mistake(place, typed, cause):
    with pytest.raises(RegistrationError) as refusal:
        parse(registration(place, typed), "study.md")
    assert cause in refusal.value.cause


def test_a_text_that_was_frozen_with_a_dropped_negation_can_still_be_read():
    sections = read_blocks(registration("row", "! ok"), "study.md").sections
    assert sections["data"]["exclude"] == {"out": "ok"}


@pytest.mark.parametrize(
    "refusal", [RegistrationError("study.md", 3, "a cause"), UnknownNameError("column", "z", ["y"])]
)
def test_a_refusal_crosses_between_processes(refusal):
    copy = pickle.loads(pickle.dumps(refusal))
    assert (type(copy), str(copy), vars(copy)) == (type(refusal), str(refusal), vars(refusal))
