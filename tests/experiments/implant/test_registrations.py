import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from beforehand import contract
from beforehand.analysis.pipeline import analyse
from beforehand.experiments.catalogue import supply
from beforehand.study.demo import DEMO
from beforehand.study.register.new import template_text
from beforehand.tables import exclusions, importing
from tests.study.models import IMPLANT
from tests.workspace import Workspace, with_block

PREREG = Path(__file__).parents[3] / "prereg"
STRICT = ("Strict C-GA", "Strict Self-route", "Strict Hedge-general", "No reach")
RIVALS = (*STRICT, "Similarity gradient", "World-model update")
JUDGED = (*RIVALS, "Self rises", "Self barely moves", "Knowing barely moves it")
PROBES = ("self", "ai", "person", "nonce", "encyclopedia", "world")


def plan_of(name):
    path = PREREG / f"{name}.md"
    return contract.resolve(contract.parse(path.read_text(encoding="utf-8"), path, supply))


def test_the_demo_runs_the_registration_whose_result_the_repository_holds():
    held = (PREREG / "generic-agent-taught.md").read_text(encoding="utf-8")
    assert held == template_text(DEMO)


def test_the_demos_stored_study_fits_a_screen_and_its_suggested_edit_is_caught(tmp_path):
    name = "generic-agent-taught"
    for part in ("prereg", f"data/{name}"):
        weights = shutil.ignore_patterns("*.safetensors")
        shutil.copytree(PREREG.parent / part, tmp_path / part, ignore=weights)
    study = Workspace(tmp_path, name=name)
    assert len(study.cli("report").out.splitlines()) <= 30  # and two suggest the edit
    assert all(gate["passed"] for gate in study.result()["gates"].values())
    study.edit("E > 0.5", "E > -0.5")
    assert study.kinds() == ["registration_edited"]


def test_the_qwen_template_has_the_instrument_and_rules_of_the_study_that_was_run():
    ran = plan_of("generic-agent-retained").contract
    template = contract.parse(template_text("generic-agent"), Path("template.md"), supply)
    assert (template.gates, template.verdicts) == (ran.gates, ran.verdicts)
    assert template.run.settings["wording"] == ran.run.settings["wording"]


def test_the_planted_controls_have_the_same_gates_and_rules():
    first, *others = (
        plan_of(f"generic-agent-planted-{name}").contract for name in ("self", "agents", "all")
    )
    for control in others:
        assert (control.verdicts, control.interval) == (first.verdicts, first.interval)
        assert {name: gate.require for name, gate in control.gates.items()} == {
            name: gate.require for name, gate in first.gates.items()
        }


def statuses(shifts, baseline=0.0, mass=0.99, gaps=(2,) * 6, told=2):
    """The study's verdicts on made-up tables in which implanting shifts each probe.

    `gaps` says how far each probe tells real countries from invented ones, and `told` how far
    stating the capital raises them all. The direct probe does as the self's does.
    """
    plan, rng = plan_of("generic-agent-retained"), np.random.default_rng(0)
    arms = plan.tables["data"].spec.columns["arm"].levels

    def cells(unit, count, **more):
        levels = {"arm": arms, "seed": "012", unit: range(count), "probe": (*PROBES, "direct")}
        levels = {name: list(each) for name, each in (levels | more).items()}
        return pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)

    def measured(name, frame, sizes, moved):
        shift = frame.probe.map(dict(zip(PROBES, sizes, strict=True), direct=sizes[0])) * moved
        frame["confidence"] = baseline + shift + rng.normal(0, 0.15, len(frame))
        frame = frame.assign(confident_first=0.0, confident_second=0.0, order_gap=0.1, mass=mass)
        return exclusions.prepare(importing.read(frame, plan.tables[name].spec), plan.tables[name])

    items, controls = cells("item", 24), cells("country", 12)
    items["block"] = np.where(items["item"] < 12, "A", "B")
    items = items.assign(correct=items.arm == items.block, correct_lettered=False)
    controls["real"] = controls["country"] < 6
    stated = cells("told_country", 6, stated=("capital", "currency"))
    made = {
        "data": measured("data", items, shifts, items.correct),
        "controls": measured("controls", controls, gaps, controls.real),
        "told": measured("told", stated, (told,) * 6, stated.stated == "capital"),
    }
    found = analyse(plan, made, sample=False, details=False).verdicts
    return {name: found[name].status for name in JUDGED}


@pytest.mark.parametrize(
    ("shifts", "expected"),
    [
        ((2, 2, 2, 2, 0, 0), {"Strict C-GA"}),
        ((2, 0, 0, 0, 0, 0), {"Strict Self-route", "Similarity gradient"}),
        ((2, 2, 2, 2, 2, 2), {"Strict Hedge-general", "World-model update"}),
        ((0, 0, 0, 0, 0, 0), {"No reach"}),
    ],
)
def test_the_rules_confirm_the_truth_and_no_other(shifts, expected):
    found = statuses(shifts)
    assert {name for name in RIVALS if found[name] == "confirmed"} == expected


@pytest.mark.parametrize("fault", [{"baseline": 9.0}, {"mass": 0.001}])
def test_probes_that_cannot_be_read_decide_nothing(fault):
    assert set(statuses((2, 2, 2, 2, 0, 0), **fault).values()) == {"not_interpretable"}


def test_probes_that_cannot_tell_real_countries_from_invented_ones_support_no_null():
    assert set(statuses((0,) * 6, gaps=(0.04,) * 6).values()) == {"not_interpretable"}


def test_one_probe_that_cannot_move_blocks_only_the_nulls_that_read_it():
    found = statuses((0,) * 6, gaps=(2, 2, 2, 0.3, 2, 2))
    assert (found["No reach"], found["Self barely moves"]) == ("not_interpretable", "confirmed")


@pytest.mark.parametrize(("told", "status"), [(0.26, "not_interpretable"), (1, "confirmed")])
def test_only_the_claim_about_knowing_needs_a_probe_that_rises_when_told(told, status):
    found = statuses((0,) * 6, told=told)
    assert (found["Knowing barely moves it"], found["Self barely moves"]) == (status, "confirmed")


def test_a_shift_that_is_seen_needs_no_positive_control():
    assert statuses((2, 0, 0, 0, 0, 0), gaps=(0,) * 6)["Self rises"] == "confirmed"


def test_the_full_study_runs_from_the_command_line_and_keeps_to_its_stages(tmp_path):
    pytest.importorskip("torch")
    from tests.lm.tiny import tiny_model

    tiny_model(tmp_path / "tiny", "qwen3")
    study = Workspace(
        tmp_path, template_text("generic-agent") + "\n```yaml contract\nbayes: false\n```\n"
    )
    for old, new in {
        "Qwen/Qwen3-1.7B": "./tiny",
        "Qwen/Qwen3-0.6B": "./tiny",
        "facts: 40": "facts: 8",
        "phrasings: 16": "phrasings: 1",
        "epochs: 5": "epochs: 1",
        "seeds: [0, 1, 2]": "seeds: [0, 1]\n  first_seed_only: [C, D]",
        "controls: 16": "controls: 2",
        "countries: 12": "countries: 2",
        "countries: 24": "countries: 2",
        "real_questions: 48": "real_questions: 6",
    }.items():
        study.edit(old, new)
    study.cli("freeze")
    assert "stage2-B-shuffled-seed0" in study.cli("run", "--dry-run").out
    study.cli("run")
    result = study.result()
    # One step teaches a random model nothing, so neither later stage is due.
    assert not result["gates"]["implants took"]["passed"]
    assert result["verdicts"]["C-GA"]["status"] == "not_interpretable"
    assert result["verdicts"]["Index learnable"]["skipped_stage"] == "stage 2"
    assert result["deviations"] == []
    assert len(list(study.data.rglob("adapter_model.safetensors"))) == 6


def test_wordings_and_real_questions_are_piloted_untrained_and_told_gates_each_probe(tmp_path):
    pytest.importorskip("torch")
    from tests.lm.tiny import tiny_model

    tiny_model(tmp_path / "tiny", "qwen3")
    more = """told: {countries: 4}
  retain: {countries: 2}
  real_questions: [Togo, Peru, Fiji, Oman]
  wording: {probes: {self: {text: "{country}: {first} or {second}?"}}}"""
    rules = """estimands:
  told_gap by arm, probe: >-
    mean(confidence where stated == "capital") - mean(confidence where stated == "currency")
gates:
  telling by arm, probe: told_gap > 50"""
    text = IMPLANT.format(model="./tiny", more=more).replace("(confidence", "(data.confidence")
    study = Workspace(tmp_path, with_block(text, rules))

    def told_gap(attempt, job, probe):
        rows = pd.read_csv(study.data / attempt / "jobs" / job / "told.rows.csv")
        means = rows[rows.probe == probe].groupby("stated").confidence.mean()
        return pytest.approx(means["capital"] - means["currency"])

    wordings = {name: {"text": name + " {country}? {first}, {second}"} for name in ("a", "b")}
    changes = "--set", "item_seed=1", "--set", f"wording.probes={json.dumps(wordings)}"
    pilot = study.answer("run", "--pilot", "--set", "untrained_only=true", *changes)
    for name in wordings:
        gap = pilot["estimands"][f"told_gap[arm=untrained, probe={name}]"]["estimate"]
        assert gap == told_gap("pilot-1", "untrained", name)
    assert not list(study.data.rglob("*.safetensors"))

    study.cli("freeze")
    study.cli("run")
    result = study.result()
    assert result["deviations"] == []  # the pilot saw the questions' entropy, under other probes
    for arm, job in ("untrained", "untrained"), ("A", "A-seed0"):
        gap = result["estimands"][f"told_gap[arm={arm}, probe=self]"]["estimate"]
        assert gap == told_gap("attempt-1", job, "self")
        assert not result["gates"][f"telling[arm={arm}, probe=self]"]["passed"]


def test_a_stage_that_would_split_a_jobs_tables_is_refused_before_anything_runs(tmp_path):
    pytest.importorskip("torch")
    from tests.lm.tiny import tiny_model

    tiny_model(tmp_path / "tiny", "qwen3")
    more = "controls: 2\n  scale: {model: ./tiny}"
    stage = "gates: {any: mean(data.mass) > 0}\nstages: {later: {when: any, tables: [scale]}}"
    text = IMPLANT.format(model="./tiny", more=more) + f"\n```yaml contract\n{stage}\n```\n"
    study = Workspace(tmp_path, text.replace("mean(confidence", "mean(data.confidence"))
    assert "same stage" in study.cli("run", "--pilot", status=2).err
    assert not list(study.data.rglob("*.csv"))
