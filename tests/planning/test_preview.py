"""`preview`: its files, its record, and the rates at which a contract confirms nothing."""

import zipfile
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

from beforehand import Refusal, Study, contract
from beforehand.planning.power import studies
from beforehand.planning.power.effects import read_effects
from beforehand.planning.power.scenario import scenario_of
from beforehand.planning.preview.example import as_hoped, example_study
from beforehand.planning.preview.nothing import with_nothing_there
from beforehand.planning.preview.rates import calibration_of
from beforehand.planning.preview.sampled import shuffled
from beforehand.planning.preview.simulated import FOR_ONE_STUDY, UNSTATED, example_tables, simulated
from beforehand.tables import importing
from tests.analysis.processes import shared_at_once
from tests.tables.registered import plan_of
from tests.workspace import SLEEP, Workspace, sleep_rows, with_block

COLUMNS = "columns: {id: text, arm: [a, b], x: number, y: number}"
GROUPS, PAIRS = "unit: id, key: [id], strata: arm", "unit: id, key: [id, arm]"
GAP = 'mean(y where arm == "b") - mean(y where arm == "a")'


def study(design, estimand=GAP, rule="e > 0", more=""):
    return plan_of(
        f"data: {{{design}, {COLUMNS}}}\nestimands:\n  e: {estimand}\nverdicts:\n  V: {rule}\n"
        f"bayes: false\n{more}"
    )


def nothing(plan):
    return with_nothing_there(simulated(plan, UNSTATED, 0, FOR_ONE_STUDY))


def rate(plan, draws):
    return calibration_of(nothing(plan), "simulated", draws, 0).verdicts["V"]


def test_a_t_test_confirms_as_often_as_its_level_allows():
    found = rate(study(f"{GROUPS}, n: 20", more="interval: {method: t, level: 0.6}"), 150)
    confirmed = found.confirmed
    assert confirmed.low < found.allowed == 0.2 < confirmed.high
    limits = proportion_confint(round(150 * confirmed.share), 150, method="beta")
    assert (confirmed.low, confirmed.high) == pytest.approx(limits)
    assert (found.holds, found.is_fault) == (False, False)


def test_an_exclusion_that_manufactures_an_effect_is_caught():
    cheat = """exclude: {odd: 'arm == "b" and y < median(y per arm)'}"""
    assert rate(study(f"{GROUPS}, n: 60, {cheat}"), 10).excessive


def test_a_failed_gate_does_not_hide_the_rate_and_a_missing_interval_is_a_fault():
    more = "interval: {level: 0.5}\ngates: {never: mean(x) > 50}"
    assert rate(study(f"{GROUPS}, n: 20", more=more), 25).confirmed.share > 0
    lacking = rate(study("n: 3", "median(y)"), 2)
    assert (lacking.undecidable, lacking.is_fault) == (1, True)


@pytest.mark.parametrize(
    ("estimand", "rule", "holds", "value"),
    [
        (GAP, "e within ±1", True, 0),
        ("mean(y)", "e > 70", False, 70),
        ("mean(y) - mean(x)", "e < 2", True, 0),
        ("mean(y > 0)", "e < 0.3", False, 0.3),
        ("sd(y)", "e > 4", False, 4),
    ],
)
def test_a_contrast_is_null_and_a_single_level_lies_on_its_bound(estimand, rule, holds, value):
    scenario = nothing(study(f"{GROUPS}, n: 2000", estimand, rule))
    assert scenario.holds == {"V": holds}
    found = example_study(scenario, 0).analysis.estimands["e"]
    assert found.estimate == pytest.approx(value, abs=found.high - found.low)


def test_columns_take_values_that_the_contracts_own_rules_keep():
    plan = plan_of("""
data:
  columns: {id: text, part: text, rt: number, age: integer, ok: boolean, check: integer,
    liking: [low, mid, high], events: number, status: integer, grade: number, note: text}
  unit: id
  select: part == "test"
  exclude:
    hasty: rt < 200 or rt > 3000 or not ok
    minor: age < 18
    inattentive: check != 7
  usable: 50
models:
  counts: {formula: events ~ log(rt), family: poisson}
  times: {formula: rt ~ age, family: cox, event: status == 2}
estimands: {liked: 'mean(liking == "high")', high: mean(grade > 50)}""")
    (table,) = example_tables(plan).values()
    rows = table.rows
    assert table.flow.units == 50 > 0.6 * table.flow.units_read
    assert rows.notna().all(axis=None)
    assert (rows.events % 1 == 0).all()
    assert rows.events.min() >= 0
    assert 0.2 < (rows.status == 2).mean() < 0.8
    assert 0.2 < (rows.grade > 50).mean() < 0.8
    assert rows.liking.nunique() == 3


def test_a_numbered_visit_that_a_term_names_is_among_those_simulated():
    plan = study(
        "unit: id, key: [id, x], rows_per_unit: 3", "mean(y where x == 52) - mean(y where x == 0)"
    )
    assert set(example_tables(plan)["data"].rows.x) == {0, 1, 52}


def test_the_study_that_is_shown_has_the_stated_effect_and_passes_its_gates():
    text = (files("beforehand") / "templates/adjusted-trial.md").read_text("utf-8")
    plan = contract.resolve(contract.parse(text, "study.md"))
    shown = example_study(as_hoped(nothing(plan), read_effects(plan, {"effect": 3}), 0), 0)
    assert all(gate.passed for gate in shown.analysis.gates.values())
    assert shown.analysis.estimands["effect"].estimate == pytest.approx(3, abs=0.6)
    assert len(shown.robustness.analyses) == 3


SCENARIOS = {
    "simulated": lambda: nothing(study(f"{GROUPS}, usable: 10, exclude: {{low: x < -1}}")),
    "shuffled": lambda: of_sample(study(GROUPS), paired=False),
    "from a model": lambda: scenario_of(
        study(GROUPS, "fit[arm=b]", more="models: {fit: y ~ arm + x}"),
        {"e": 1},
        replace(UNSTATED, sd=1),
        None,
        0,
    ),
}


@pytest.mark.parametrize("kind", SCENARIOS)
def test_studies_end_alike_in_any_number_of_processes(kind, monkeypatch):
    scenario = SCENARIOS[kind]()

    def endings():
        return studies.Studies(scenario, 0).endings(10, 6, lambda _: None)

    alone, sent = endings(), shared_at_once(monkeypatch)
    assert endings() == alone
    assert sent


def sample(paired):
    """Arm b is 50 standard deviations higher, and y is 100 above x."""
    ids = np.arange(60) // (1 + paired)
    arm, noise = np.arange(60) % 2, np.random.default_rng(0).normal(size=(2, 60))
    y = 100 + 50 * arm + noise[0]
    return pd.DataFrame(
        {"id": ids, "arm": np.array(["a", "b"])[arm], "x": y - 100 + noise[1], "y": y}
    )


def of_sample(plan, paired):
    return shuffled(plan, "data", importing.read(sample(paired), plan.tables["data"].spec), 0)


@pytest.mark.parametrize(
    ("design", "estimand", "more"),
    [
        (GROUPS, GAP, ""),
        (PAIRS, GAP, ""),
        ("unit: id", GAP, ""),
        (GROUPS, "corr(y, x)", ""),
        (GROUPS, "mean(y - x)", ""),
        (GROUPS, 'mean(y where arm == "b")', ""),
        (GROUPS, "fit[x]", "models: {fit: y ~ arm + x}"),
        (GROUPS, 'predicted(fit, arm = "b")', "models: {fit: y ~ arm}"),
        (GROUPS, GAP.replace("where", "where y > 0 and"), ""),
    ],
)
def test_a_huge_effect_in_a_sample_does_not_show(design, estimand, more, monkeypatch):
    monkeypatch.setattr("beforehand.planning.power.piloted.ROWS", 6000)
    scenario = of_sample(study(design, estimand, "e != 0", more), paired=design != GROUPS)
    endings = studies.Studies(scenario, 0).endings(60, 8, lambda _: None)
    statuses = [ending.statuses["V"] for ending in endings if not ending.lacking]
    assert statuses.count("inconclusive") >= 6


def test_a_sample_is_refused_if_a_verdict_cannot_be_hidden():
    plan = study(GROUPS, "quantile(y, 0.9) - quantile(y, 0.1)", "e > 5")
    with pytest.raises(Refusal, match="would be a look"):
        of_sample(plan, paired=False)


@pytest.mark.parametrize(
    ("value", "hidden"),
    [
        ("data.y.corr(data.x)", True),
        ("data.y.mean()", False),
        ("(data.y - data.x).median()", False),
    ],
)
def test_a_script_may_be_tried_on_a_sample_only_if_shuffling_hides_it(tmp_path, value, hidden):
    block = f"data: {{{GROUPS}, {COLUMNS}}}\nmodels: {{fit: {{script: fit.py, gives: [e]}}}}"
    workspace = Workspace(tmp_path, with_block("# T\n", f"{block}\nverdicts:\n  V: fit[e] > 0"))
    table = f"pandas.DataFrame([{{'term': 'e', 'estimate': {value}, 'std.error': 0.2}}])"
    workspace.write("fit.py", f"import pandas\ndef analyse(data):\n    return {table}\n")
    if hidden:
        found = Study("study", tmp_path).preview(sample=sample(False), draws=5)
        assert found.calibration.verdicts["V"].confirmed.share < 0.5
    else:
        with pytest.raises(Refusal, match="would be a look"):
            Study("study", tmp_path).preview(sample=sample(False))


def test_the_files_say_what_they_are_and_freeze_records_the_rates_of_that_contract(draft):
    printed = draft.answer("preview", "--draws", 5)
    assert printed["methods"]["Better"][0].startswith("t (Student")
    folder = draft.reports / "preview"
    assert not draft.ledger.exists()
    assert {path.name for path in draft.reports.iterdir()} == {"preview", "calibration.json"}
    with zipfile.ZipFile(printed["manuscript"]) as word:
        parts = [word.read(f"word/{name}.xml").decode() for name in ("document", "header1")]
    for text in *parts, *(path.read_text("utf-8") for path in folder.glob("preview-*.[hm]*")):
        assert "PREVIEW: these data are simulated" in text
        assert not any(claim in text for claim in ("SHA-256", "Plan frozen", "No deviations"))

    draft.write(folder / "preview-manuscript.md", "My Stage 1 paper.")
    assert "move it" in draft.cli("preview", "--draws", 5, status=2).err

    draft.edit("The second drug", "The new drug")  # the prose decides nothing
    assert draft.answer("freeze")["with_calibration"]
    draft.add(sleep_rows())
    before = draft.snapshot()
    assert "registered" in draft.cli("preview", "--with", draft.root / "rows.csv", status=2).err
    assert draft.snapshot() == before
    assert draft.answer("report")["calibration"] == printed["calibration"]
    assert "5 simulated studies of 10 patients" in (draft.reports / "report.md").read_text("utf-8")

    draft.edit("gain > 0", "gain > 0.1")
    assert not draft.answer("amend", "--reason", "A margin.")["with_calibration"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "`draws`"),
        ({"sd": {"extr": 1}}, 'did you mean "extra"'),
        ({"constants": {"extra": "many"}}, "takes a number"),
        ({"decimal": ","}, "sample=FILE"),
        ({"sample": pd.DataFrame(), "sd": 2}, "leave out"),
    ],
)
def test_a_bad_call_is_refused_and_writes_nothing(tmp_path, options, message):
    workspace = Workspace(tmp_path, SLEEP)
    with pytest.raises(Refusal, match=message):
        Study("study", tmp_path).preview(**options)
    assert not workspace.reports.exists()
