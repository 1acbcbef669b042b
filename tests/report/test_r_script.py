"""The exported R script reproduces each textbook result, and its rows give nobody away.

The tests that run R are skipped without it. tests/manual/test_which_test.py pins R's values.
"""

import json
import re

import numpy as np
import pandas as pd
import pytest

from beforehand.errors import Refusal
from beforehand.report.exports.r.syntax import applied, literal
from tests.analysis import studies as small
from tests.analysis.models.samples import PATIENTS, STUDIES, TRIALS, patients, studies, trials
from tests.report.r import agreeing, run_in, written

WHOLE, LIMITS, ESTIMATE = (
    ["estimate", "low", "high", "p"],
    ["estimate", "low", "high"],
    ["estimate"],
)
TEST, NOTHING = ["statistic", "p"], None
H, L, P = (f'where arm == "{arm}"' for arm in ("high", "low", "placebo"))
RELATED, PLAIN = 'where prime == "related"', 'where prime == "plain"'
HIGH, LOW = 'predicted(fit, arm = "high")', 'predicted(fit, arm = "low")'


def with_gaps(table, *columns):
    rng = np.random.RandomState(0)
    return table.assign(
        **{c: table[c].astype(object).mask(rng.rand(len(table)) < 0.1) for c in columns}
    )


def model(text, data=PATIENTS):
    return f"data: {{{data}}}\nmodels:\n  fit: {text}"


# The rows, the start of a contract, and the figures that R gives for each estimand or clause.
CASES = {
    "summaries": (
        patients(),
        f"data: {{{PATIENTS}, unit: id, strata: sex}}\ndefine: {{gain: post - pre}}",
        {
            f"mean(gain {H}) - mean(gain {L})": WHOLE,
            f"(mean(post {H}) - mean(pre {H})) - (mean(post {L}) - mean(pre {L}))": WHOLE,
            f"mean(post {H}) - mean(mean(post {L}), mean(post {P}))": WHOLE,
            f"100 * (exp(mean(log(pre) {H}) - mean(log(pre) {L})) - 1) within [-8, 12]": WHOLE,
            f"1 - mean(gain {L}) > 5": WHOLE,
            "mean(if cured and not died then max(pre, post) else -grade)": WHOLE,
            'mean(average(pre, post) where not (site in ["s03", "s11"] or grade in [1, 2]))': WHOLE,
            "mean(cured)": LIMITS,
            "mean(cured) > 0.4": WHOLE,
            "mean(cured - died)": WHOLE,
            "mean(cured) - mean(died) within ±0.3": WHOLE,
            f"mean(cured {H}) - mean(cured {L}) > -0.1": WHOLE,
            f"exp(logit(mean(cured {H})) - logit(mean(cured {P})))": WHOLE,
            "median(post) > 14.5": WHOLE,
            "quantile(visits, 0.8) > 3": WHOLE,
            "sd(post) < 5": WHOLE,
            f"sd(post {H}) / sd(post {L})": WHOLE,
            "slope(post, pre) < 0.9": WHOLE,
            "corr(age, pre) within ±0.2": WHOLE,
            "corr(post, pre) within ±0.6": WHOLE,
            f"d(post {H}, post {L}) within ±0.9 at 90%": WHOLE,
            "mean(gain) / sd(gain)": WHOLE,
            f"odds_ratio(cured {H}, cured {L}) > 0.8": WHOLE,
            f"shift(post {H}, post {P})": WHOLE,
            f"shift(grade {H}, grade {P})": WHOLE,
            "pseudomedian(visits - 2)": WHOLE,
            f"pseudomedian(gain {H}) < -1": WHOLE,
            "association(arm, grade)": WHOLE,
            "association(cured, sex)": ["estimate", "high", "p"],
            "spearman(visits, years) > 0.2": WHOLE,
            "alpha(pre, post, grade) > 0.5": WHOLE,
            "kappa(cured, died) > 0": WHOLE,
            'auroc(post, cured where sex == "f")': WHOLE,
            f"mean(post {H}) / mean(post {L})": ESTIMATE,
            f"mean(cured {H}) / mean(cured {L})": ESTIMATE,
            f"median(post {H}) - median(post {L})": ESTIMATE,
            f"superiority(post {H}, post {L})": ESTIMATE,
            "max(iqm(pre), iqm(post))": ESTIMATE,
            "rate(passed, tried)": ESTIMATE,
        },
    ),
    "gaps": (
        with_gaps(patients(), "pre", "post", "cured"),
        f"data: {{{PATIENTS}, optional: [pre, post, cured]}}",
        {
            "mean(post) - mean(pre)": ESTIMATE,
            "mean(post - pre where not cured)": WHOLE,
            "mean(cured - died)": WHOLE,
            "mean(age where not (pre in [20, 21]))": WHOLE,
            "mean(empty(post))": LIMITS,
            f"superiority(post {H}, post {L})": WHOLE,
        },
    ),
    "repeated": (
        trials(),
        f"data: {{{TRIALS}}}",
        {
            f"mean(rt {RELATED}) - mean(rt {PLAIN})": WHOLE,
            "mean(correct) > 0.5": WHOLE,
            f"mean(mean(rt {RELATED} per person) - median(rt {PLAIN} per person))": WHOLE,
            "mean(count(rt where correct per person) + sum(slips per person))": WHOLE,
            "mean(quantile(rt, 0.9 per person) - mad(rt per person) - min(rt per person))": WHOLE,
            "mean(last(rt, order per person) where max(correct per person))": WHOLE,
            "mean(rt where abs(rt - mean(rt per person, prime)) < sd(rt per all))": WHOLE,
            "mean(rt > 770)": LIMITS,
            "corr(rt, order)": ESTIMATE,
        },
    ),
    "balanced": (
        trials(kept=1),
        f"data: {{{TRIALS}}}",
        {f"mean(rt {RELATED}) - mean(slips {PLAIN})": WHOLE, "mean(correct) > 0.5": WHOLE},
    ),
    "crossed": (trials(), f"data: {{{TRIALS}, crossed: item}}", {"mean(rt)": ESTIMATE}),
    "linear": (
        with_gaps(patients(), "pre"),
        model(
            'log(post) ~ scale(pre) + relevel(sex, ref = "m") * arm + cured:age + factor(grade)',
            f"{PATIENTS}, optional: [pre]",
        ),
        {
            "fit[scale(pre)]": WHOLE,
            "fit[arm=high, sex=f] - fit[arm=low, sex=f] within ±0.3": WHOLE,
            "fit[cured=true, age]": WHOLE,
            "fit[arm] != 0": TEST,
            "fit[sex, arm] != 0": TEST,
            'exp(predicted(fit, arm = "high", pre = 20, cured = true where age > 50))': WHOLE,
            "fit[arm=high] / fit[intercept]": ESTIMATE,
        },
    ),
    "logistic": (
        patients(),
        model("{formula: 'cbind(passed, tried - passed) ~ arm + age', family: binomial}"),
        {
            "exp(fit[arm=high])": WHOLE,
            "fit[arm] != 0": TEST,
            f"{HIGH} > 0.7": WHOLE,
            f"{HIGH} - {LOW}": WHOLE,
            f"{HIGH} / {LOW}": WHOLE,
        },
    ),
    "counts": (
        patients(),
        model("{formula: visits ~ arm + offset(log(years)), family: negative_binomial}"),
        {'predicted(fit, arm = "low", years = 1) > 1.5': WHOLE, f"{HIGH} / {LOW}": WHOLE},
    ),
    "weighted": (
        patients(),
        model(
            "{formula: cured ~ arm, family: binomial, weights: years}", f"{PATIENTS}, unit: site"
        ),
        {"fit[arm=high]": WHOLE, "fit[arm] != 0": TEST, f"{HIGH} - {LOW}": WHOLE},
    ),
    "ordinal": (
        patients(),
        model("{formula: grade ~ arm + age, family: ordinal, where: age > 40}"),
        {"fit[arm=high]": WHOLE, "fit[arm] != 0": TEST, HIGH: NOTHING},
    ),
    "cox": (
        patients(),
        model("{formula: days ~ arm + age + strata(sex), family: cox, event: died}"),
        {"exp(fit[arm=high])": WHOLE, "fit[arm] != 0": TEST},
    ),
    "aliased": (
        patients(),
        model("""{formula: post ~ sex + arm + pre + I(2 * pre), where: 'sex == "m"'}"""),
        {"fit[arm=high]": WHOLE, "fit[arm] != 0": NOTHING},
    ),
    "penalised": (
        patients(),
        model("{formula: I(visits > 8) ~ arm, family: binomial}"),
        {"fit[arm=high]": NOTHING},
    ),
    "mixed": (
        trials(slope=0.8),
        model("rt ~ prime * group + order + (1 + order | person) + (1 | item)", TRIALS),
        {
            "fit[prime=related] - fit[prime=odd]": WHOLE,
            "fit[prime] != 0": TEST,
            'predicted(fit, group = "old") - predicted(fit, group = "young")': WHOLE,
            "fit[sd=person, order]": ESTIMATE,
            "fit[sd=residual]": ESTIMATE,
        },
    ),
    "quadrature": (
        trials(people=60, items=5),
        model("{formula: correct ~ order + (1 | person), family: binomial}", TRIALS),
        {"fit[order]": WHOLE},
    ),
    "pooled": (
        studies(),
        model("{formula: effect ~ 1 + (1 | study), se: se}", STUDIES),
        {"fit[intercept]": WHOLE, "fit[sd=study]": ESTIMATE},
    ),
    "nested": (
        studies(k=30),
        model("{formula: effect ~ center(year) + (1 | paper/study), se: se}", STUDIES),
        {"fit[center(year)]": WHOLE},
    ),
}


def contract_of(start, expressions):
    """Each expression is an estimand or, if it makes a claim, a verdict."""
    sections = {"estimands": {}, "verdicts": {}}
    for place, text in enumerate(expressions):
        subject, claim = re.fullmatch(r"(.*?)( within .*| [<>] -?[\d.]+)?", text).groups()
        if claim:
            sections["estimands"][f"q{place}"] = subject
            sections["verdicts"][f"e{place}"] = f"q{place}{claim}"
        else:
            sections["verdicts" if "!=" in text else "estimands"][f"e{place}"] = text
    listed = (f"{name}: {json.dumps(each)}" for name, each in sections.items())
    return "\n".join([start, *listed, "interval: {resamples: 1000}", "bayes: false"])


LEVELS = ['=cmd|"a"', "two\nlines \\", "für `NA` 猫", "NA"]
HOSTILE = 'x"); stop("ran")\n`'


def hostile_study(folder):
    """Names and levels that R or a spreadsheet would act on."""
    rng = np.random.RandomState(0)
    name = HOSTILE.replace("\n`", "")
    rows = {name: rng.normal(size=40), "if": LEVELS * 10, "年龄": rng.normal(size=40)}
    contract = {
        "data": {"columns": {name: "number", "if": LEVELS, "年龄": "number"}},
        "models": {"check": f"`{name}` ~ `if` + `年龄`"},
        "estimands": {"m by if": f"mean(`{name}`)", "c": f'check[`if`="{LEVELS[2]}"]'},
        "verdicts": {name: "check[`年龄`] > 0"},
        "bayes": False,
    }
    written(folder, json.dumps(contract, ensure_ascii=False), data=rows)


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """What R prints for each case."""
    root = tmp_path_factory.mktemp("r")
    run_in([])  # to skip before any work is done
    for name, (rows, start, expressions) in CASES.items():
        written(root / name, contract_of(start, expressions), data=rows)
    hostile_study(root / "hostile")
    written(root / "edited", contract_of(f"data: {{{PATIENTS}}}", ["mean(post)"]), data=patients())
    rows = pd.read_csv(root / "edited/data.csv")
    rows.loc[0, "post"] += 2
    rows.to_csv(root / "edited/data.csv", index=False)
    return {folder.name: text for folder, text in run_in([*root.iterdir()]).items()}


@pytest.mark.parametrize("case", CASES)
def test_r_agrees_with_every_figure_that_it_has_a_call_for(printed, case):
    expected = CASES[case][2]
    found = {name.partition(":")[0]: each for name, each in agreeing(printed[case]).items()}
    assert {text: found.get(f"e{at}") for at, text in enumerate(expected)} == expected, printed[
        case
    ]
    assert not re.search("DIFFERS|Error( in|:)", printed[case])


def test_names_and_levels_stay_text_in_r(printed):
    assert list(agreeing(printed["hostile"]).values()) == [WHOLE] * 6, printed["hostile"]


def test_a_figure_that_r_does_not_get_is_an_error(printed):
    assert "e0: DIFFERS" in printed["edited"]
    assert "agreed is not TRUE" in printed["edited"]


def test_no_cell_is_a_formula_and_no_text_leaves_its_comment_or_string(tmp_path):
    hostile_study(tmp_path / "study")
    cells = pd.read_csv(tmp_path / "study/data.csv", dtype=str, keep_default_na=False)
    assert set(cells["if_2"]) == {f"'{LEVELS[0]}", *LEVELS[1:]}
    script = (tmp_path / "study/reproduce.R").read_text("utf-8")
    code = re.sub(r'"(?:[^"\\\n]|\\.)*"|#.*', "", script)
    assert "stop(" in script
    assert not re.search(r'stop\(|["`]|[^ -~\n]', code)


def test_operators_keep_their_order_in_r():
    difference = applied("-", ["a", "b"])
    assert applied("-", [difference, difference]) == "a - b - (a - b)"
    assert applied("^", [literal(-2.0), applied("neg", ["a"])]) == "(-2) ^ (-a)"
    assert applied("+", [applied("not", ["a"]), "b"]) == "(!a) + b"


PEOPLE = """
data:
  columns: {person: KIND, arm: [a, b], y: number, email: text, said: text, teacher: text,
    age: number}
  unit: person
  optional: [said]
models: {fit: y ~ arm + (1 | teacher)}
estimands:
  gain: mean(y where arm == "b") - mean(y where arm == "a")
  adjusted: fit[arm=b]
  silent: mean(y where empty(said))
  MORE
bayes: false
"""


def people(root, kind="text", more=""):
    ids = [7_123_450 - n if kind == "integer" else f"Zq{30 - n}" for n in range(24)]
    rows = pd.DataFrame({"person": ids, "arm": ["a", "b"] * 12, "age": 777.0})
    rows["y"] = np.random.RandomState(1).normal(size=24).round(4) + np.arange(24) // 6
    rows["email"], rows["said"] = [f"Zq{n}@x.org" for n in range(24)], ["Zq said", "", ""] * 8
    rows["teacher"] = np.repeat(["Zqa", "Zqb", "Zqc", "Zqd"], 6)
    return small.collected(root, PEOPLE.replace("KIND", kind).replace("MORE", more), rows), rows


@pytest.fixture
def no_paper(monkeypatch):
    monkeypatch.setattr("beforehand.report.exports.export", lambda *_, **__: ())


@pytest.mark.usefixtures("no_paper")
@pytest.mark.parametrize(("kind", "more"), [("text", ""), ("integer", "m: mean(person + 0)")])
def test_the_rows_hold_no_id_no_free_text_and_no_column_that_is_not_read(tmp_path, kind, more):
    study, rows = people(tmp_path, kind, more)
    paths = study.export()
    exported = pd.read_csv(tmp_path / "reports/trial/reproduce/data.csv")
    assert list(exported) == ["person", "arm", "y", "teacher", "empty_said"]
    assert list(exported["person"].map(study.ids())) == list(rows["person"].astype(str))
    assert list(exported["y"]) == list(rows["y"])
    assert "Zq" not in "".join(path.read_text("utf-8") for path in paths)


def test_the_rows_stay_out_of_the_paper_and_of_git_and_erase_deletes_them(collected, tmp_path):
    collected.cli("export", "--to", tmp_path / "paper")
    rows = collected.reports / "reproduce/data.csv"
    assert len(pd.read_csv(rows)) == 20
    assert not [*(tmp_path / "paper").rglob("*.csv")]
    collected.commit()
    assert "reproduce" not in collected.git("ls-files")
    collected.cli("erase", "p3", "--reason", "Consent was withdrawn.")
    assert not rows.parent.exists()


@pytest.mark.usefixtures("no_paper")
def test_an_erased_person_leaves_the_rows_even_where_the_reports_are_linked(tmp_path):
    for name in ("workspace", "site"):
        (tmp_path / name).mkdir()
    (tmp_path / "workspace/reports").symlink_to(tmp_path / "site")
    study, rows = people(tmp_path / "workspace")
    table = study.export()[-1]
    study.erase("Zq29", "Consent was withdrawn.")
    assert not table.exists()
    study.export()
    assert list(pd.read_csv(table)["y"]) == list(rows["y"].drop(1))


@pytest.mark.usefixtures("no_paper")
def test_an_edited_script_is_not_overwritten(tmp_path):
    study, _ = people(tmp_path)
    script = study.export()[0]
    script.write_text("mine")
    with pytest.raises(Refusal, match=r"reproduce\.R"):
        study.export()
    assert script.read_text() == "mine"
