"""A paper counts people by arm, describes them, and says in words who was left out."""

import numpy as np
import pandas as pd
import pytest

from beforehand import Study
from beforehand.analysis.people import people_of
from beforehand.contract import parse, resolve
from beforehand.contract.errors import RegistrationError
from beforehand.report.exports.manuscript import Manuscript
from beforehand.report.inline import plain
from beforehand.report.wording.conditions import relative_clause
from beforehand.report.wording.lexicon import Lexicon
from tests.report.test_manuscript import analysed, contract, written
from tests.workspace import Workspace

pytestmark = pytest.mark.usefixtures("no_pages")
TRIAL = """unit: patient, strata: arm, key: [patient, week], dropout: true, describe: [age, sex],
  exclude: {minors: age < 18}, columns: {patient: text, arm: [placebo, drug], week: ["2", "6"],
  age: number, sex: [female, male], score: number}"""
MIXED = """models: {fit: {formula: score ~ arm * week + (1 | patient)}}
estimands:
  effect: predicted(fit, arm = "drug", week = "6") - predicted(fit, arm = "placebo", week = "6")
verdicts: {Helps: effect < 0}
labels: {score: [depression, points], age: [age, years], observation: visit}"""


def test_a_trial_is_followed_by_arm_down_to_the_rows_that_its_model_used(tmp_path):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(20), 2)
    rows = pd.DataFrame({"patient": who, "week": [2, 6] * 20, "age": 17.0 + who})
    rows["arm"], rows["sex"] = (
        np.where(who < 10, "placebo", "drug"),
        np.where(who % 4, "male", "female"),
    )
    rows["score"] = rng.normal(size=40) + rng.normal(size=20)[who] - 6 * (who >= 10)
    rows.loc[(who == 12) | ((rows.week == 6) & np.isin(who, [3, 15, 16])), "score"] = np.nan
    rows.loc[who == 5, "sex"] = None
    result = analysed(tmp_path, contract(TRIAL, MIXED), rows)
    found = result.participants["data"]
    placebo, drug = found.arms
    assert [arm.lost[0].people for arm in found.arms] == [1, 0]
    assert (placebo.assessed, drug.assessed) == ({"2": 9, "6": 8}, {"2": 9, "6": 7})
    assert (drug.unusable.people, drug.analysed.people) == (1, 9)
    assert found.everyone.analysed.rows == result.models["fit"].rows == 33
    assert (placebo.characteristics["age"].mean, drug.characteristics["age"].mean) == (22, 31.5)
    assert placebo.characteristics["sex"].counts == {"female": 2, "male": 6}
    method, results = written(result)
    assert "We excluded patients whose age was below 18 years (1 patient, 5.0%)." in method
    assert "available for 18 patients at week 2 and 15 at week 6." in method
    assert "1 of 9 (11.1%) in the placebo arm and 3 of 10 (30.0%) in the drug arm" in method
    assert "18 patients (33 visits): 9 in the placebo arm and 9 in the drug arm." in method
    assert "At week 6, the estimated mean depression was lower in the drug arm than in" in results
    assert "| Sex: not known | 1 | 0 | 1 |" in results
    flow, means = Manuscript(result).figures
    assert "Excluded; Minors: 1 patient" in flow.drawings[0].description
    assert means.title == "Estimated mean depression by arm and week"


def test_people_in_clusters_are_described_and_not_the_clusters_means(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"site": np.repeat([*"abcde"], 12), "patient": [*range(12)] * 5})
    rows["arm"], rows["y"] = ["new", "old"] * 30, rng.normal(size=60) + [3, 0] * 30
    data = "unit: site, columns: {site: text, patient: text, arm: [old, new], y: number}"
    rest = 'estimands: {m by arm: mean(y)}\nverdicts: {Better: "m[new] > m[old]"}'
    result = analysed(tmp_path, contract(data, rest), rows)
    for group in result.descriptives:
        own = rows.y[rows.arm == group.levels["arm"]]
        assert (group.units, group.sd) == (30, pytest.approx(own.std()))
    assert [size.kind for size in result.effect_sizes.values()] == ["g"]
    assert "60 patients in 5 sites: 30 in the old arm and 30 in the new arm" in written(result)[0]


@pytest.mark.parametrize(
    ("data", "counted"),
    [
        ("unit: school", "observations"),
        ("unit: school, key: [school, term]", "schools"),
        ("unit: item", "items"),
    ],
)
def test_a_clusters_rows_are_people_unless_they_are_its_own_measurements(data, counted):
    data += ", columns: {school: text, item: text, term: [a, b], y: number}"
    read = parse(contract(data, "estimands: {m: mean(y)}"), "study.md")
    assert people_of(read, "data").noun.many == counted


def test_the_first_usable_people_are_said_to_be_usable(tmp_path):
    rows = pd.DataFrame(
        {"subject": range(14), "x": np.arange(14.0), "passed": [False, *[True] * 13]}
    )
    data = "unit: subject, usable: 10, exclude: {check: not passed}, "
    data += "columns: {subject: text, x: number, passed: boolean}"
    method, _ = written(analysed(tmp_path, contract(data, "estimands: {m: mean(x)}"), rows))
    assert "the first 10 subjects that the exclusions left usable" in method
    assert "The data came from 14 subjects." in method
    assert "usable ones (3 subjects), and then subjects who were not marked “passed” (1 " in method
    assert "The analysis included 10 subjects." in method


def test_a_column_that_is_only_described_may_be_empty_and_its_summary_is_verified(
    tmp_path, monkeypatch
):
    monkeypatch.undo()
    study = Workspace(
        tmp_path,
        contract("describe: age, columns: {x: number, age: number}", "estimands: {m: mean(x)}"),
    )
    study.cli("freeze")
    study.add("x,age\n1,20\n2,\n4,31\n")
    result = Study("study", tmp_path).report()
    assert (result.estimands["m"].units, result.deviations) == (3, ())
    for page in study.reports.glob("report.*"):
        page.unlink()
    study.edit("25.5", "45.5", study.reports / "result.json")
    assert "participants" in study.cli("verify", status=1).out


@pytest.mark.parametrize(
    ("data", "rest", "cause"),
    [
        ("describe: [name], ", "", "ids or free text"),
        ("describe: [aeg], ", "", "not under columns"),
        ("", "labels: {arm=c: third}", 'nothing is named "arm=c"'),
    ],
)
def test_what_cannot_be_described_or_labelled_is_refused(data, rest, cause):
    columns = "columns: {name: text, age: number, arm: [a, b]}"
    with pytest.raises(RegistrationError, match=cause):
        parse(contract(data + columns, f"estimands: {{m: mean(age)}}\n{rest}"), "study.md")


DISTANT = "whose response time was more than 2.5 SD from the participant's mean"


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("abs(rt - mean(rt per id)) > 2.5 * sd(rt per id)", DISTANT),
        ("abs((rt - mean(rt per id)) / sd(rt per id)) > 2.5", DISTANT),
        ("sd(rt per id) * 2.5 < abs(rt - mean(rt per id))", DISTANT),
        (
            "rt < median(rt per all) - 3 * mad(rt per all)",
            "whose response time was more than 3 MAD below the overall median",
        ),
        ("200 > rt or rt >= 900", "whose response time was below 200 ms or at least 900 ms"),
        ("not rt > 200", "whose response time was at most 200 ms"),
        (
            "not ok and empty(rt)",
            "that were not marked “correct” and whose response time was missing",
        ),
        ('cue in ["a", "b"]', "whose cue was valid or “b”"),
        ("mean(ok per id) < 0.8", "for which the participant's proportion correct was below 0.8"),
        # Words would lose the brackets, or the groups that differ.
        ("ok and (rt < 1 or rt > 2)", "for which ok and (rt < 1 or rt > 2)"),
        (
            "abs(rt - mean(rt per id)) > 2 * sd(rt per all)",
            "for which abs(rt - mean(rt per id)) > (2 * sd(rt per all))",
        ),
    ],
)
def test_an_exclusion_is_put_in_words_only_where_they_are_exact(rule, said):
    data = f"unit: id, exclude: {{it: '{rule}'}}, "
    data += "columns: {id: text, rt: number, ok: boolean, cue: [a, b, c]}"
    labels = "labels: {id: participant, rt: [response time, ms], ok: correct, cue=a: valid}"
    plan = resolve(parse(contract(data, f"estimands: {{m: mean(rt)}}\n{labels}"), "study.md"))
    condition, words = plan.tables["data"].exclude["it"], Lexicon(plan, "data")
    assert plain(relative_clause(condition, words, of_people=False)) == said
