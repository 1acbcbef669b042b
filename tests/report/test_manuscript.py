"""The Method and the Results say what was done and found, in APA style and the user's words."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from beforehand import Study
from beforehand.audit.results import Withdrawal
from beforehand.contract.sections import RunSpec
from beforehand.report.exports import apa, forms, manuscript
from beforehand.report.inline import plain
from beforehand.report.wording import methods
from tests.report.examples import TIME, frozen, full
from tests.workspace import FIRST, SECOND, SLEEP, Workspace, call, sleep_rows, with_block

pytestmark = pytest.mark.usefixtures("no_pages")
GAIN = 'mean(extra where drug == "second") - mean(extra where drug == "first")'
APART = "columns: {patient: text, drug: [first, second], extra: number}, unit: patient"
INDEPENDENT = pd.DataFrame(
    {"patient": range(20), "drug": ["first"] * 10 + ["second"] * 10, "extra": FIRST + SECOND}
)


def analysed(root, text, rows):
    study = Workspace(root, text)
    study.cli("freeze")
    study.add(rows if isinstance(rows, str) else rows.to_csv(index=False))
    return Study("study", root).report()


def contract(data, rest):
    return f"# A study\n\n```yaml contract\ndata: {{{data}}}\n{rest}\nbayes: false\n```\n"


def written(result):
    """The Method and the Results without their markup, once every p has been recomputed."""
    files = manuscript.files(result)
    method, results = (re.sub(r"[*`\\]", "", files[name]) for name in ("methods.md", "results.md"))
    check_statistics(results)
    return method, results


def check_statistics(text):
    """As statcheck does: a p value must be that of a statistic that rounds to the printed one."""
    pattern = r"(against \S+ )?\b(t|z|F|χ²)(?:\(([\d., ]+)\))? = (\S+), p ([=<>]) (\.\d+)"
    for sentence in re.split(r"(?<=\.) (?=[A-Z])", text):
        for place, (_, name, df, value, relation, p) in enumerate(re.findall(pattern, sentence)):
            family = {"t": stats.t, "z": stats.norm, "F": stats.f, "χ²": stats.chi2}[name]
            null = family(*map(float, df.split(", ") if df else ()))
            ends = float(value.replace("−", "-")) + np.array([-0.005, 0.005])
            if "one-tailed" in sentence:
                true = null.sf(-ends if place else ends)
            else:
                true = null.sf(ends) if name in "Fχ²" else 2 * null.sf(abs(ends))
            slack = 0.51 * 10.0 ** (1 - len(p)) * (relation == "=")
            assert relation == ">" or true.min() - slack <= float(p), sentence
            assert relation == "<" or float(p) <= true.max() + slack, sentence


def test_students_paired_data_give_the_numbers_that_r_gives(tmp_path):
    rules = "Equivalent: gain within ±3\n  Large: gain > 1\nprimary: [Equivalent]"
    text = SLEEP.replace("Equivalent: gain within ±0.5", rules).replace("0.90", "0.95")
    result = analysed(tmp_path, text, sleep_rows())
    method, results = written(result)
    # R: mean and sd of sleep$extra by group, t.test(second, first, paired = TRUE, mu = …), and
    # mean(second - first) / sd(second - first)
    assert results.startswith(
        "## Results\n\nThe primary prediction Equivalent, that the difference would be within ±3, "
        "was confirmed. Mean extra was higher for the second drug (M = 2.33, SD = 2.00) than for "
        "the first drug (M = 0.75, SD = 1.79), ΔM = 1.58, 95% CI [0.70, 2.46], d<sub>z</sub> = "
        "1.28. The difference was within ±3; one-tailed tests (α = .025) gave, against −3, "
        "t(9) = 11.78, p < .001, and against 3, t(9) = −3.65, p = .003."
    )
    assert "first drug, ΔM = 1.58, 95% CI [0.70, 2.46], t(9) = 4.06, p = .003." in results
    assert "could not be shown to be above 1; tested against 1, t(9) = 1.49, p = .170." in results
    assert "*t*(9) = 4.06, *p* = .003" in manuscript.files(result)["results.md"]
    assert not re.search("(?i)widen|Bayes|Holm|interim|model|statsmodels", method)
    numbers = manuscript.Manuscript(result).numbers()
    keys = ["gain.se", "Better.1.statistic", "Better.1.p", "group:data.extra[drug=first].sd"]
    assert [numbers[key] for key in keys] == ["0.389", "4.06", "= .003", "1.79"]


def test_welchs_test_and_a_linear_model_give_the_numbers_that_r_gives(tmp_path):
    rest = f"""models:
  fit: {{formula: extra ~ drug, errors: classical}}
estimands:
  gain: {GAIN}
  middle by drug: median(extra)
verdicts: {{Welch: gain != 0, Slope: "fit[drug=second] > 0", Term: "fit[drug] != 0"}}
interval: {{method: t}}"""
    _, results = written(analysed(tmp_path, contract(APART, rest), INDEPENDENT))
    # R: t.test(second, first); summary and anova of lm(extra ~ group); quantile(second)
    # Hedges' g is t × √(2 / 10), times his correction of 0.9576 for 18 degrees of freedom.
    assert "did not differ significantly from that for the first drug" in results
    assert "t(17.78) = 1.86, p = .079, Hedges' g = 0.80." in results
    assert "b = 1.58, 95% CI [−0.20, 3.36], t(18) = 1.86, p = .079." in results
    # R: anova's sums of squares are 12.482 and 64.886.
    assert "was not significant, F(1, 18) = 3.46, p = .079, partial η² = .16." in results
    assert "(Mdn = 1.75, quartiles 0.88 and 4.15)" in results


def test_rates_are_counted_and_tested_by_the_method_of_their_interval(tmp_path):
    cured = [True] * 22 + [False] * 8 + [True] * 10 + [False] * 20
    rows = pd.DataFrame({"arm": ["drug"] * 30 + ["placebo"] * 30, "cured": cured})
    rest = """models:
  fit: {formula: cured ~ arm, family: binomial, errors: classical}
estimands: {share by arm: mean(cured), odds: "exp(fit[arm=drug])"}
verdicts: {More: "share[drug] > share[placebo]", Most: "share[drug] > 0.5", Odds: odds > 1}"""
    data = "columns: {arm: [placebo, drug], cured: boolean}"
    _, results = written(analysed(tmp_path, contract(data, rest), rows))
    assert "higher in the drug arm (22 of 30, or 73.3%) than in the placebo arm (10 of" in results
    # R: sqrt(59 / 60 * prop.test(correct = FALSE)$statistic); binom.test(22, 30); glm's z
    assert "z = 3.08, p = .002." in results
    assert "proportion = 0.73, 95% CI [0.54, 0.88]; tested against 0.5, p = .016." in results
    assert "tested against 1, z = 3.01, p = .003." in results


def test_a_t_test_that_the_widened_interval_overrules_does_not_contradict_it_in_silence(tmp_path):
    rows = "loss\n" + "\n".join(map(str, [1.0] * 5 + [1.2] * 4 + [0.8, 0.5, -1.5]))
    rest = "estimands: {level: mean(loss)}\nverdicts: {Positive: level > 0.1}"
    result = analysed(tmp_path, contract("columns: {loss: number}", rest), rows)
    method, results = written(result)
    t, p = stats.ttest_1samp(list(map(float, rows.split()[1:])), 0.1)
    assert p < 0.05
    assert result.verdicts["Positive"].status == "inconclusive"
    assert f"t(11) = {t:.2f}, p = {p:.3f}, widened p = .".replace("0.0", ".0") in results
    assert "The test before widening is significant, but the widened interval decides." in results
    assert "changed no conclusion" not in method


def test_adjusted_levels_and_looks_are_stated_with_each_test(tmp_path):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"mouse": range(40), "x": rng.normal(1, 1, 40)})
    rest = """estimands: {link: "corr(x, y)", level: mean(x)}
verdicts: {Linked: link > 0, Raised: level > 0}
interval: {adjust: bonferroni}
looks: {at: [40, 80], spending: pocock}"""
    data = "unit: mouse, columns: {mouse: text, x: number, y: number}"
    rows["y"] = rows.x + rng.normal(size=40)
    result = analysed(tmp_path, contract(data, rest), rows)
    method, results = written(result)
    # Lan and DeMets's Pocock function spends α ln(1 + (e − 1) / 2) by half way: 0.0155 of 0.025.
    assert results.count("98.45% CI [") == results.count("(α = .0155)") == 2
    assert f"r = {rows.x.corr(rows.y):.2f},".replace("0.", ".") in results
    assert "planned at 40 and 80 mice" in method
    assert all(name in method for name in ("(Dunn, 1961)", "Lan, K. K. G., & DeMets"))


def test_descriptives_are_over_participants_and_no_export_calls_them_units(tmp_path):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(12), 2 + 3 * np.arange(12))
    rows = pd.DataFrame({"participant": who, "rt": 300 + 20 * who + rng.lognormal(4, 1, len(who))})
    data = "unit: participant, n: 10, columns: {participant: text, rt: number}, "
    rest = "estimands: {time: mean(rt)}\nverdicts: {Slow: time > 300}"
    result = analysed(tmp_path, contract(data + "exclude: {slow: rt > 900}", rest), rows)
    kept = rows[(rows.participant < 10) & (rows.rt <= 900)]
    means = kept.groupby("participant").rt.mean()
    assert (
        f"(M = {means.mean():.1f}, SD = {means.std():.1f}; mean of all observations "
        f"{kept.rt.mean():.1f})"
    ) in written(result)[1]
    files = manuscript.files(result) | {"osf": forms.osf(result), "as": forms.aspredicted(result)}
    for name in files.keys() - {"numbers.tex"}:
        assert not re.search(r"(?i)(?<!\.)\bunits?\b", files[name]), name


def test_an_edited_descriptive_fails_verification_and_an_absent_one_does_not(
    collected, monkeypatch
):
    monkeypatch.undo()
    collected.cli("report")
    stored = collected.reports / "result.json"
    assert "Descriptives" in (collected.reports / "report.md").read_text("utf-8")
    for page in collected.reports.glob("report.*"):
        page.unlink()
    collected.edit('"mean": 0.7', '"mean": 9.7', stored)
    assert "its descriptives" in collected.cli("verify", status=1).out
    result = Study("study", collected.root).report()
    for page in collected.reports.glob("report.*"):
        page.unlink()
    collected.write(stored, result.model_dump_json(exclude={"descriptives"}))
    collected.cli("verify")


def test_registered_alternatives_are_in_the_method_the_results_and_the_forms(tmp_path):
    choice = "robustness: {Method: {t: as registered, widened: {interval: {method: auto}}}}"
    result = analysed(tmp_path, with_block(SLEEP, f"primary: [Better]\n{choice}"), sleep_rows())
    method, results = written(result)
    assert "specification curve analysis (Simonsohn et al., 2020; Steegen et al., 2016)" in method
    assert "how few patients a result rests on" in manuscript.files(result)["supplement.md"]
    assert "The prediction was confirmed in both analyses" in results
    assert "of the 10 patients" in manuscript.files(result)["supplement.md"]
    assert all(
        "“widened”" in text for text in (method, forms.osf(result), forms.aspredicted(result))
    )


def test_a_measure_has_its_label_and_its_unit_and_an_idle_guard_gets_one_sentence(tmp_path):
    rest = """estimands:
  time by drug: mean(mean(extra per patient, drug))
verdicts: {Better: "time[first] < time[second]"}
labels: {extra: [extra sleep, h], drug: arm, drug=first: placebo}"""
    method, results = written(analysed(tmp_path, contract(APART, rest), sleep_rows()))
    assert "Mean extra sleep was lower in the placebo arm (M = 0.75 h, SD = 1.79) than" in results
    assert "We analysed each patient's mean extra sleep in each arm." in method
    assert "multiple" not in method
    assert (method + results).count("widen") == method.count("changed no conclusion") == 1


def test_what_two_predictions_share_is_reported_once_and_a_named_group_goes_by_its_name(tmp_path):
    rest = """define:
  own: drug == wished
  other: drug != wished and age >= 18
estimands:
  gain: mean(extra where own) - mean(extra where other)
  adult: mean(extra where age >= 18 and age < 90)
gates: {moves: {require: adult > 0, guards: gain, control: true}}
verdicts: {Small: gain within ±5, Both: gain within ±5 and adult > 0}
interval: {level: 0.9}"""
    rows = INDEPENDENT.assign(wished="second", age=range(20, 40))
    data = APART.replace("extra:", "wished: [first, second], age: number, extra:")
    method, results = written(analysed(tmp_path, contract(data, rest), rows))
    assert "marked “own” (M = 2.33, SD = 2.00) than among observations marked “other”" in results
    assert "among observations whose age was below 90 and at least 18 was above 0" in results
    assert results.count("| Mean extra, own vs. other") == 1
    assert results.count("one-tailed tests") == results.count("as reported above") == 1
    assert results.count("the measure can move:") == results.count("As above, a positive") == 1
    assert "two-tailed, at α = .10." in method


def test_a_textbook_p_value_names_its_bound_and_verify_names_what_was_not_tested(tmp_path):
    rest = f"""estimands:
  gain: {GAIN}
verdicts: {{Large: gain > 3, Better: gain > 0, Next: gain > 1}}
multiplicity: [{{verdicts: [Large, Next], adjust: sequence}}]"""
    result = analysed(tmp_path, contract(APART, rest), INDEPENDENT)
    large, better = (result.verdicts[name].clauses[0] for name in ("Large", "Better"))
    # SciPy: ttest_ind(second - 3, first, equal_var=False) has p = 0.11, and without the 3, 0.079
    said = [methods.standard_numbers(c.standard, c.interval)[1] for c in (large, better)]
    assert [*map(plain, said)] == ["p = 0.11 against 3", "p = 0.079"]
    assert Study("study", tmp_path).verify().untested == ("Next",)
    assert re.search(r"Next +not tested", call("verify", "study", "--workspace", tmp_path).out)


def test_a_coefficient_is_placed_where_it_holds_and_a_factor_says_which_level_is_highest(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"arm": ["sham", "real"] * 60, "site": np.repeat(["n", "s", "w"], 40)})
    rows["age"] = rng.normal(size=120)
    rows["pain"] = rng.normal(size=120) - 3 * (rows.arm == "real") + 2 * (rows.site == "s")
    rest = """models: {fit: {formula: pain ~ arm * site + age}}
estimands: {relief: "fit[arm=real]"}
verdicts: {Relief: relief < 0, Sites: "fit[site] != 0"}
primary: [Relief]"""
    data = "columns: {arm: [sham, real], site: [n, s, w], age: number, pain: number}"
    _, results = written(analysed(tmp_path, contract(data, rest), rows))
    assert (
        "After adjustment, for site n, pain was lower in the real arm than in the sham" in results
    )
    assert "On average, pain was highest for site s (M" in results
    assert re.findall(r"(?m)^Table \S+$", results) == ["Table 1"]


def test_a_deviation_has_the_columns_that_journals_ask_for(tmp_path):
    analysed(tmp_path, SLEEP, sleep_rows())
    path, study = tmp_path / "prereg" / "study.md", Study("study", tmp_path)
    path.write_text(path.read_text("utf-8").replace("gain > 0", "gain > 0.1"), "utf-8")
    study.amend(reason="A reviewer asked")
    lines = written(study.report())[1].splitlines()
    place = lines.index(
        "| No. | Details | Original wording | Deviation description | Reader impact |"
    )
    _, details, before, after, impact = lines[place + 2].strip("| ").split(" | ")
    assert "Reason: A reviewer asked." in details
    assert "after results were seen" in details
    assert before.endswith("gain > 0.")
    assert after.endswith("gain > 0.1.")
    assert "Better" in impact


def test_power_is_given_at_the_registered_size():
    method, _ = written(frozen(power=full().power))
    assert "With the planned 40 items, power was 90% for Helps." in method


def test_a_verdict_that_does_not_stand_is_given_no_statistics():
    taken = Withdrawal(verdict="Spreads", time=TIME, summary="It is withdrawn.", reason="Two units")
    blocked, withdrawn = (
        written(frozen(verdicts={"Spreads": full().verdicts["Spreads"]}, withdrawals=each))[1]
        for each in ([], [taken])
    )
    assert "could not be interpreted. It relies on the failed gate room[other]." in blocked
    assert "was withdrawn." in withdrawn
    assert "reason: Two units." in withdrawn
    assert "CI" not in blocked + withdrawn


def test_the_procedure_is_what_the_registered_attempt_recorded():
    recipe = {"rank": 8, "learning_rate": 0.001}
    ran = {"model": "org/m", "revision": "a" * 40, "device": "cpu", "versions": {"torch": "2.9"}}
    jobs = {
        "a": ran | {"training on x": recipe},
        "b": ran | {"training on x": recipe | {"rank": 4}},
    }
    pilot, used, _ = full().attempts
    attempts = [
        pilot.model_copy(update={"provenance": {"p": {"model": "other", "steering": {}}}}),
        used.model_copy(update={"provenance": jobs}),
    ]
    run = RunSpec(experiment="evaluate", settings={})
    with_run = frozen().contract.model_copy(update={"run": run})
    method, _ = written(frozen(contract=with_run, attempts=attempts))
    assert f"The model was org/m (revision {'a' * 12}, on cpu)." in method
    assert "(Hu et al., 2022), with these settings: rank 4 or 8; learning rate 0.001." in method
    assert "The models were run with torch 2.9." in method
    assert "Steering" not in method


@settings(derandomize=True, max_examples=200)
@given(st.floats(1e-9, 0.5), st.floats(0.9, 0.9999) | st.floats(1.0001, 1.1) | st.floats(0, 0.9))
def test_an_apa_p_value_is_on_the_same_side_of_alpha_as_the_true_one(alpha, ratio):
    relation, text = apa.APA.p_value(alpha * ratio, alpha).split()
    assert re.fullmatch(r"\.\d{3,}", text)
    assert (
        float(text) <= alpha * (1 + 1e-8) if relation == "<" else float(text) < alpha * (1 - 1e-8)
    ) == (ratio < 1)
