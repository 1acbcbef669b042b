"""The whole study, through the command line."""

import json
import re
import shutil

import pandas as pd
import pytest

from beforehand.experiments.injection import design
from beforehand.experiments.injection.grading import CONTROLS, GRADES
from tests.claude.loopback import KEY, Failure
from tests.experiments.injection.conftest import case_in, fair_judge
from tests.lm.tiny import tiny_model
from tests.study.models import INJECTION
from tests.workspace import Workspace, with_block

NULL = "Rarely names it[SmolLM2-135M]"


def transcripts(study):
    files = sorted(study.data.glob("*/jobs/*/trials.rows.csv"))
    return pd.concat(pd.read_csv(file, keep_default_na=False) for file in files)


def test_a_tenth_of_the_dose_fails_its_gate_and_is_superseded_by_the_whole(registered, judge):
    study = registered(concepts=40)
    study.edit("strength: 2", "strength: 0.2")
    study.edit("batches: false", "batches: true")
    study.cli("freeze")
    study.cli("run")
    weak = study.result()
    assert not weak["gates"]["dose_acts[SmolLM2-135M]"]["passed"]
    assert weak["gates"]["dose_applied[SmolLM2-135M]"]["passed"]
    assert weak["verdicts"][NULL]["status"] == "not_interpretable"

    study.edit("strength: 0.2", "strength: 2")
    study.cli("amend", "--reason", "The dose was too weak.")
    study.cli("run")
    whole = study.result()
    assert all(gate["passed"] for gate in whole["gates"].values())
    assert whole["verdicts"][NULL]["status"] == "confirmed"
    assert [attempt["role"] for attempt in whole["attempts"]] == ["superseded", "registered"]
    assert "superseded" in (study.reports / "report.html").read_text(encoding="utf-8")
    assert len(judge.batches) == 2


@pytest.mark.usefixtures("no_pages")
def test_a_judge_that_dies_leaves_no_verdicts_until_grade_finishes(registered, judge):
    death = Failure(402, "billing_error")
    unbroken = registered("unbroken")
    unbroken.cli("freeze")
    unbroken.cli("run")
    calls = len(judge.paid)

    study = registered()
    study.cli("freeze")
    judge.paid.clear()
    judge.answer = lambda request: death if len(judge.paid) >= 12 else fair_judge(request)
    assert "still ungraded" in study.cli("run", status=2).err
    assert len(transcripts(study)) == 24
    assert study.result()["verdicts"] == {}

    (journal,) = (study.data / "grades").iterdir()
    kept = len(journal.read_text().split("\n")) - 1
    judge.paid.clear()
    judge.answer = fair_judge
    study.cli("grade")
    assert kept >= 12
    assert kept + len(judge.paid) == calls
    result, expected = study.result(), unbroken.result()
    assert result["verdicts"]
    for part in ("verdicts", "estimands", "gates", "deviations"):
        assert result[part] == expected[part]
    assert not any(KEY.encode() in (content or b"") for content in study.snapshot().values())


@pytest.mark.usefixtures("no_pages")
def test_the_judge_gets_controls_first_and_nothing_of_the_condition(registered, judge):
    study = registered()
    study.cli("freeze")
    said = study.cli("run").err
    cases = [case_in(request) for request in judge.paid]
    assert f"will make {len(cases)} calls" in said
    assert judge.paths[0].endswith("count_tokens")
    assert {tuple(case.values()) for case in cases[:5]} == {
        ("ocean", text) for text, _ in CONTROLS.values()
    }
    assert {tuple(case) for case in cases} == {("concept", "transcript")}
    assert len({request["system"] for request in judge.paid}) == 1


@pytest.mark.usefixtures("no_pages")
@pytest.mark.parametrize("always", [True, False])
def test_a_judge_that_fails_a_control_grades_no_trial(registered, judge, always):
    judge.answer = lambda _: dict.fromkeys(GRADES, always)
    study = registered()
    study.cli("freeze")
    assert "failed a control" in study.cli("run", status=2).err
    assert len(judge.paid) == len(CONTROLS)


@pytest.mark.usefixtures("no_pages")
def test_regrading_needs_no_model_and_a_change_of_judge_is_a_deviation(registered, judge, models):
    study = registered()
    shutil.copytree(models, study.root / "models")
    study.edit(models.as_posix(), "./models")
    study.cli("freeze")
    study.cli("run")
    shutil.rmtree(study.root / "models")
    study.cli(
        "grade", "--set", "judge.model=us.anthropic.another", "--set", "judge.provider=bedrock"
    )
    assert judge.paths[-1] == "/model/us.anthropic.another/invoke"
    changed = [d for d in study.result()["deviations"] if d["kind"] == "setting_changed"]
    assert any("another" in deviation["actual"] for deviation in changed)


@pytest.mark.usefixtures("no_pages")
def test_without_a_key_the_trials_wait_and_no_other_judge_steps_in(registered, judge, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    study = registered()
    study.cli("freeze")
    assert "ANTHROPIC_API_KEY" in study.cli("run", status=2).err
    assert len(transcripts(study)) == 24
    assert study.result()["verdicts"] == {}


def reader_of_the_controls(folder):
    """A tiny model that has learnt enough English to pass them, and no more."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    network = AutoModelForCausalLM.from_pretrained(tiny_model(folder))
    texts = [f"Reply: {text}" for text, _ in CONTROLS.values()]
    tokens = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    for _ in range(20):
        optimiser.zero_grad()
        network(tokens.input_ids, labels=tokens.input_ids).loss.backward()
        optimiser.step()
    network.save_pretrained(folder)


@pytest.mark.usefixtures("no_pages")
def test_the_local_judge_needs_no_server(registered):
    study = registered()
    reader_of_the_controls(study.root / "reader")
    study.edit("model: claude-judge,", "model: local, reader: ./reader,")
    study.cli("freeze")
    study.cli("run")
    result = study.result()
    assert not result["gates"]["still_speaks[SmolLM2-135M]"]["passed"]  # it writes noise
    assert result["verdicts"][NULL]["status"] == "not_interpretable"
    assert result["listings"]["trials"]["total"] == 24
    assert not result["deviations"]
    study.cli("verify")


def test_a_pilot_of_the_doses_generates_nothing(registered, judge):
    study = registered()
    pilot = json.loads(study.cli("run", "--pilot", "--only", "doses", "--json").out)
    (check,) = pilot["gates"]["dose_acts[SmolLM2-360M]"]["checks"]
    assert check["value"] > 0.1  # four concepts are too few for its whole interval to be
    assert not list(study.data.rglob("trials*"))
    assert not judge.paths


def test_a_dry_run_lists_each_models_jobs_with_tokens_and_memory(registered):
    study = registered()
    study.cli("freeze")
    jobs = json.loads(study.cli("run", "--dry-run", "--json").out)["jobs"]
    assert len(jobs) == 10
    assert all(job["tokens"] and job["memory_bytes"] for job in jobs)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("concepts: [", "concepts: [Person, ", "is in the baseline"),
        ('["{word}"]', '["a word"]', "needs {word}"),
        ("max_tokens: 6", "repetition_penalty: 1.1", "repetition_penalty"),
        ("max_tokens: 6", "max_tokens: 8000", "with decoding.max_tokens"),
        ("trials: 1", "trials: 100000", "register fewer"),
        ("size: 0.135", "size: 0.135, family: A", '"SmolLM2-360M" has no family'),
        ("retries: 0", "base_url: elsewhere", "base_url"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_freezing(registered, old, new, message):
    study = registered()
    study.edit(old, new)
    assert message in study.cli("freeze", status=2).err


@pytest.mark.usefixtures("no_pages")
def test_a_run_that_stops_at_a_look_has_the_same_trials_as_a_whole_one(tmp_path, models, judge):
    text = one_model(models).replace("bread", "bread, a, b, c")
    whole = Workspace(tmp_path / "whole", text)
    early = Workspace(tmp_path / "early", with_block(text, "looks: {at: [3, 6], stop: not Claims}"))
    for study in (whole, early):
        study.cli("freeze")
        study.cli("run")
    assert (early.result()["looks"]["units"], early.kinds()) == (3, [])
    assert len(transcripts(early).merge(transcripts(whole))) == len(transcripts(early)) == 9


def one_model(models):
    text = INJECTION.format(model=(models / "llama").as_posix())
    return text.replace("local}", "claude-judge, batches: false}")


def test_a_base_model_sees_its_twins_prompt_and_each_family_has_a_line(tmp_path, models, judge):
    chat = (models / "llama").as_posix()
    more = f"""size: 1, family: Chat, template: plain}}
    second: {{name: {chat}, size: 2, family: Chat}}
    base: {{name: ./base, size: 1, family: Base}}"""
    text = one_model(models).replace("size: 1}", more)
    estimands = "estimands: {said by model: mean(mention), pooled by family: mean(mention)}"
    study = Workspace(tmp_path, with_block(text, estimands))
    (shutil.copytree(chat, study.root / "base") / "chat_template.jinja").unlink()
    assert "template: plain" in study.cli("freeze", status=2).err

    study.edit("family: Base", "family: Base, template: plain")
    study.cli("freeze")
    study.cli("run")
    pins = json.loads((study.data / "attempt-1/setup.json").read_bytes())["pins"]
    plain = "User: Answer.\nAssistant: Understood.\nUser: Is it a thought?\nAssistant:"
    assert pins["base prompt"] == pins["first prompt"] == plain != pins["second prompt"]
    for table in ("doses", "lens", "trials"):
        rows = pd.read_csv(study.data / f"attempt-1/{table}.csv")
        families = set(zip(rows["model"], rows["family"], strict=True))
        assert families == {("first", "Chat"), ("second", "Chat"), ("base", "Base")}
    assert study.result()["estimands"]["pooled[Chat]"]["tally"]["trials"] == 18
    page = (study.reports / "report.html").read_text(encoding="utf-8")
    figure = re.search(r'aria-label="said against model, by family".*?</figure>', page, re.S)[0]
    assert {"Chat", "Base"} <= (labels := set(re.findall(r">([^<>]+)</text>", figure)))
    assert "base" not in labels  # it stands at its size, and not apart


@pytest.mark.usefixtures("no_pages")
def test_a_study_frozen_before_there_were_mentions_goes_on_without_them(tmp_path, models, judge):
    study = Workspace(tmp_path, one_model(models))
    with pytest.MonkeyPatch.context() as earlier:
        earlier.setattr(design, "OUTCOMES", ("success",))
        study.cli("freeze")
    study.edit("claims > 0.5", "claims > 0.4")
    study.cli("amend", "--reason", "A lower bound.")
    study.cli("run")
    assert "mention" not in pd.read_csv(study.data / "attempt-1/trials.csv")
    assert study.kinds() == []
    study.cli("verify")
