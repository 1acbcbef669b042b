"""Each contract on the page "Which test?" gives what its R call gives, on seeded tables.

The values are R 4.5's, with lmerTest, MASS, survival, psych and metafor. Where R is present, they
are computed again, and so is each contract's exported script.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.analysis.models.samples import studies
from tests.report.r import agreeing, run_in, written

PAGE = (Path(__file__).parents[2] / "docs" / "which-test.md").read_text("utf-8")


def people(n=120):
    rng = np.random.RandomState(4)
    treated, dose, trait = np.arange(n) % 2 == 1, rng.choice(3, n), rng.normal(size=n)
    pre, effort = 20 + 3 * trait + rng.normal(0, 2, n), rng.normal(0.6 * treated)
    years, time = rng.uniform(1, 3, n).round(2), rng.exponential(30 + 20 * treated)
    code = rng.choice(3, n)
    return pd.DataFrame(
        {
            "id": [f"p{i}" for i in range(n)],
            "treated": treated,
            "dose": np.array(["none", "low", "high"])[dose],
            "sex": rng.choice(["f", "m"], n),
            "pre": pre.round(3),
            "post": (20 + 0.3 * (pre - 20) + effort + 0.6 * dose + rng.normal(0, 3, n)).round(3),
            "effort": effort.round(3),
            "passed": rng.logistic(0.8 * treated + 0.3 * dose - 0.4 + trait) > 0,
            "passed_before": rng.logistic(trait - 0.3) > 0,
            "rating": 1 + np.digitize(rng.logistic(0.5 * effort), [-1.5, -0.5, 0.5, 1.5]),
            "visits": rng.poisson(years * (1.5 - 0.4 * treated)),
            "years": years,
            "days": np.ceil(np.minimum(time, 60)),
            "died": time < 60,
            **{f"q{i}": rng.normal(trait, 0.9).round(2) for i in (1, 2, 3)},
            "coder1": np.array(["pos", "neg", "mixed"])[code],
            "coder2": np.array(["pos", "neg", "mixed"])[(code + (rng.rand(n) < 0.3)) % 3],
        }
    )


def visits(n=20):
    rng, (person, time) = np.random.RandomState(5), np.divmod(np.arange(3 * n), 3)
    y = rng.normal(size=n)[person] + rng.normal(0.4 * time * (person % 2), 0.7)
    group, times = np.array(["a", "b"])[person % 2], [f"t{each + 1}" for each in time]
    return pd.DataFrame({"id": [f"p{i}" for i in person], "group": group, "time": times, "y": y})


def trials(n=16, items=12):
    rng, (person, item) = np.random.RandomState(6), np.divmod(np.arange(n * items), items)
    primed = (person + item) % 2 == 1
    rt = rng.normal(600, 50, n)[person] + rng.normal(0, 30, items)[item]
    rt += primed * rng.normal(-25, 35, n)[person] + rng.normal(0, 30, n * items)
    ids = {"id": [f"p{i}" for i in person], "item": [f"i{i}" for i in item]}
    return pd.DataFrame({**ids, "primed": primed, "rt": rt.round(1)})


def examples():
    """Each R call, with its contract and its rows. A `data` section serves those after it."""
    tables = iter([people(), visits(), trials(), studies()])
    for block in re.findall(r"(?s)```yaml\n(.*?)```", PAGE):
        if block.startswith("data:"):
            data, rows = block, next(tables)
        else:
            yield block.partition("\n")[0].removeprefix("# "), (f"{data}{block}bayes: false", rows)


EXAMPLES = dict(examples())
TEST = "c(low = r$conf.int[1], high = r$conf.int[2], p = r$p.value)"
P = "c(p = r$p.value)"


def limits(code):
    return f'setNames(unlist({code})[1:2], c("low", "high"))'


def row(name, columns="c(1, 2, ncol(coef(r)))", names='c("estimate", "se", "p")'):
    return f'setNames(coef(r)["{name}", {columns}], {names})'


def f_test(table, place):
    return f'c(F = {table}[["F value"]][{place}], p = {table}[["Pr(>F)"]][{place}])'


# Each call on the page: how to read its value `r`, and the figures that this gives in R.
REFERENCES = {
    "t.test(post, mu = 20)": (TEST, {"low": 20.3946, "high": 21.6, "p": 0.0013764}),
    "t.test(post[treated], post[!treated])": (
        TEST,
        {"low": -1.23886, "high": 1.18316, "p": 0.963741},
    ),
    "t.test(post, pre, paired = TRUE)": (
        TEST,
        {"low": 0.582843, "high": 2.14297, "p": 0.000751689},
    ),
    "t.test(post[treated], post[!treated], conf.level = 0.9)": (
        limits("r$conf.int"),
        {"low": -1.0416, "high": 0.985899},
    ),
    "t.test(post[treated], post[!treated], mu = -1)": (
        TEST,
        {"low": -1.23886, "high": 1.18316, "p": 0.11454},
    ),
    "anova(lm(post ~ dose))": (f_test("r", 1), {"F": 0.8004, "p": 0.451593}),
    "anova(lm(post ~ dose * sex))": (f_test("r", 3), {"F": 1.0221, "p": 0.363113}),
    "summary(lm(post ~ treated + pre))": (
        row("treatedTRUE"),
        {"estimate": -0.0353014, "se": 0.60622, "p": 0.953663},
    ),
    "wilcox.test(post[treated], post[!treated], conf.int = TRUE)": (
        TEST,
        {"low": -1.22901, "high": 1.28101, "p": 0.993718},
    ),
    "wilcox.test(post, pre, paired = TRUE, conf.int = TRUE)": (
        TEST,
        {"low": 0.550959, "high": 2.19954, "p": 0.001225},
    ),
    "binom.test(sum(passed), length(passed), p = 0.5)": (
        TEST,
        {"low": 0.473134, "high": 0.656831, "p": 0.170645},
    ),
    "prop.test(table(!treated, !passed))": (
        TEST,
        {"low": -0.0247965, "high": 0.35813, "p": 0.0973233},
    ),
    "chisq.test(dose, passed)": (P, {"p": 0.388813}),
    "fisher.test(treated, passed)": (TEST, {"low": 0.896256, "high": 4.41744, "p": 0.0968989}),
    "mcnemar.test(passed, passed_before, correct = FALSE)": (P, {"p": 0.317311}),
    "cor.test(pre, post)": (TEST, {"low": -0.0221121, "high": 0.327729, "p": 0.0852839}),
    'cor.test(effort, rating, method = "spearman", exact = FALSE)': (P, {"p": 1.88427e-05}),
    "summary(lm(post ~ pre + effort * sex))": (
        row("effort:sexm"),
        {"estimate": 0.526489, "se": 0.585987, "p": 0.370815},
    ),
    "coef(lm(effort ~ treated))[[2]] * coef(lm(post ~ effort + treated))[[2]]": (
        "c(estimate = r)",
        {"estimate": 0.422579},
    ),
    "summary(glm(passed ~ treated + pre, family = binomial))": (
        row("treatedTRUE"),
        {"estimate": 0.701175, "se": 0.380277, "p": 0.0652045},
    ),
    "summary(glm(visits ~ treated + offset(log(years)), family = poisson))": (
        row("treatedTRUE"),
        {"estimate": -0.541822, "se": 0.118019, "p": 4.41214e-06},
    ),
    "summary(MASS::polr(factor(rating) ~ treated, Hess = TRUE))": (
        row("treatedTRUE", "1:2", 'c("estimate", "se")'),
        {"estimate": 0.58586, "se": 0.327045},
    ),
    "summary(survival::coxph(survival::Surv(days, died) ~ treated))": (
        row("treatedTRUE", "c(1, 3, 5)"),
        {"estimate": -0.550214, "se": 0.204888, "p": 0.00724357},
    ),
    "psych::alpha(cbind(q1, q2, q3))": (
        limits("r$feldt[c(1, 3)]"),
        {"low": 0.740721, "high": 0.861193},
    ),
    "psych::cohen.kappa(data.frame(coder1, coder2))": (
        limits("r$confid[1, c(1, 3)]"),
        {"low": 0.466011, "high": 0.70623},
    ),
    "summary(aov(y ~ time + Error(id)))": (
        f_test("r[[2]][[1]]", 1),
        {"F": 4.70684, "p": 0.0149183},
    ),
    "summary(aov(y ~ group * time + Error(id)))": (
        f_test("r[[2]][[1]]", 2),
        {"F": 2.28982, "p": 0.11585},
    ),
    "summary(lmerTest::lmer(rt ~ primed + (primed | id) + (1 | item)))": (
        row("primedTRUE"),
        {"estimate": -26.6479, "se": 9.76781, "p": 0.0160478},
    ),
    "metafor::rma(effect, sei = se)": (
        "c(low = r$ci.lb, high = r$ci.ub, p = r$pval)",
        {"low": 0.031225, "high": 0.657569, "p": 0.0311318},
    ),
}
R_PROGRAM = """
attach(read.csv("rows.csv", stringsAsFactors = TRUE), name = "rows", warn.conflicts = FALSE)
r <- {call}
detach("rows")
figures <- {reading}
cat(paste(names(figures), figures), sep = "\\n")
"""


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    """Each call's folder, which holds its exported script, and its verdict's clause."""
    root, found = tmp_path_factory.mktemp("which"), {}
    for place, (call, (contract, rows)) in enumerate(EXAMPLES.items()):
        analysis = written(root / str(place), contract, data=rows)
        found[call] = root / str(place), analysis.verdicts["H"].clauses[0]
    return found


@pytest.fixture(scope="module")
def printed(analysed):
    """What R prints in each folder, and in a folder `page` within it that holds the page's call."""
    for call, (folder, _) in analysed.items():
        (folder / "page").mkdir()
        rows = EXAMPLES[call][1]
        text = rows.to_csv(index=False).replace("True", "TRUE").replace("False", "FALSE")
        (folder / "page/rows.csv").write_text(text)
        program = R_PROGRAM.format(call=call, reading=REFERENCES[call][0])
        (folder / "page/reproduce.R").write_text(program)
    return run_in([each for folder, _ in analysed.values() for each in (folder, folder / "page")])


def test_every_call_on_the_page_has_its_reference():
    assert list(EXAMPLES) == list(REFERENCES)
    assert len(EXAMPLES) == len(re.findall(r"(?m)^\*\*", PAGE))


@pytest.mark.parametrize("call", REFERENCES)
def test_a_contract_gives_the_textbook_result_of_its_call(analysed, call):
    clause, expected = analysed[call][1], REFERENCES[call][1]
    standard = clause.standard
    found = {"estimate": clause.interval.estimate, "se": standard.standard_error}
    found |= {"low": standard.low, "high": standard.high, "p": standard.p_value}
    found["F"] = standard.test and standard.test.statistic
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert clause.interval.limits


@pytest.mark.parametrize("call", REFERENCES)
def test_r_gives_the_pinned_figures_and_agrees_with_the_exported_script(analysed, printed, call):
    folder, expected = analysed[call][0], REFERENCES[call][1]
    pairs = (line.split() for line in printed[folder / "page"].splitlines())
    assert {name: float(value) for name, value in pairs} == pytest.approx(expected, rel=1e-4)
    figures = next(iter(agreeing(printed[folder]).values()))
    assert "p" in figures or list(expected) == ["estimate"], printed[folder]
    assert not re.search("DIFFERS|Error( in|:)", printed[folder])
