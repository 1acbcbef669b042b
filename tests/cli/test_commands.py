import json
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

import beforehand
from beforehand.cli.arguments import build_parser
from tests.workspace import SCRIPTED, SLEEP, Workspace, call, script_writing, sleep_rows, without

VERBS = build_parser()._subparsers._group_actions[0].choices


def test_status_names_each_stage_and_the_next_command(draft):
    def standing():
        (study,) = json.loads(call("--workspace", draft.root, "status", "--json").out)["studies"]
        return study["stage"], study["next"].split()[1]

    assert standing() == ("draft", "freeze")
    draft.cli("freeze")
    assert standing() == ("frozen", "add")
    draft.add(sleep_rows())
    assert standing() == ("collected", "report")
    draft.cli("report")
    assert standing() == ("reported", "verify")
    draft.edit("more", "less")
    assert standing() == ("edited", "amend")
    draft.ledger.unlink()
    assert standing() == ("broken", "audit")


def test_every_command_prints_one_json_document(draft):
    draft.write("rows.csv", sleep_rows())
    for verb, *rest in (
        ["check"],
        ["power", "--effect", "gain=1", "--sd", "1", "--n", "10", "--draws", "20"],
        ["freeze"],
        ["add", draft.root / "rows.csv"],
        ["verify"],
        ["export"],
        ["bundle"],
        ["report"],
    ):
        document = json.loads(draft.cli(verb, *rest, "--json", status=None).out)
    assert document == json.loads((draft.reports / "result.json").read_text())
    assert document["power"]["draws"] == 20
    assert (draft.root / "reports" / "index.html").is_file()


def test_a_simulation_of_another_contract_is_not_frozen(draft):
    draft.cli("power", "--effect", "gain=1", "--sd", "1", "--n", "10", "--draws", "20")
    draft.edit("±0.5", "±0.1")
    assert not draft.answer("freeze")["with_power"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["new", "study"], "exists already"),
        (["new", "other", "--from", "two-group"], 'mean "two-groups"'),
        (["new", "../other"], "cannot name a study"),
        (["freeze", "studdy"], 'mean "study"'),
        (["freeze", "bad"], "prereg/bad.md:14: no estimand"),
        (["freeze", "latin"], "not UTF-8"),
        (["add", "bad", "rows.csv"], "not frozen"),
        (["report", "bad"], "not frozen"),
        (["add", "study", "absent.csv"], "absent.csv"),
        (["add", "study", "rows.csv"], "rows.csv"),
        (["amend", "study", "--reason", "none"], "as it was frozen"),
        (["run", "study"], "no run section"),
        (["grade", "study"], "no run section"),
        (["power", "study", "--pilot"], "no pilot"),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(frozen, monkeypatch, arguments, words):
    frozen.write("prereg/bad.md", SLEEP.replace("gain >", "gian >"))
    (frozen.root / "prereg" / "latin.md").write_bytes(SLEEP.encode("latin-1"))
    frozen.write("rows.csv", sleep_rows().replace("0.7", "seven"))
    monkeypatch.chdir(frozen.root)
    before, reply = frozen.snapshot(), call(*arguments)
    assert (reply.status, reply.out) == (2, "")
    assert words in reply.err
    assert frozen.snapshot() == before


def test_a_reason_cannot_control_the_terminal(collected):
    collected.edit("more", "longer")
    collected.cli("amend", "--reason", "\x1b[2Jclear\nNo deviations.")
    shown = collected.cli("audit").out
    assert "\x1b" not in shown
    assert "\nNo deviations." not in shown


def test_a_stored_posterior_is_not_sampled_again_and_may_be_left_out_of_a_copy(draft):
    draft.edit("bayes: false", "decide: both")
    draft.cli("freeze")
    draft.add(sleep_rows())
    first = json.loads(draft.cli("report", "--json").out)
    again = [*without("pymc"), "report", "study", "--json"]
    assert json.loads(subprocess.check_output(again, cwd=draft.root)) == first
    assert first["verdicts"]["Better"]["probability"] > 0.95
    assert "posterior.nc" in draft.cli("export").out
    (draft.data / "posteriors" / "1.nc").unlink()
    draft.cli("verify")


def test_demo_goes_from_nothing_to_a_report_and_does_not_run_twice(tmp_path, monkeypatch):
    monkeypatch.setattr("beforehand.study.register.new.template_text", lambda _: SCRIPTED)
    assert call("demo", tmp_path / "new" / "demo").status == 2  # there is no script
    assert not (tmp_path / "new").exists()
    workspace = Workspace(tmp_path, name="generic-agent-small")
    workspace.write("make.py", script_writing(sleep_rows()))
    for _ in range(2):
        *_, command = call("demo", tmp_path).out.splitlines()
    assert (workspace.reports / "report.html").exists()
    assert call(*shlex.split(command)[1:]).status == 0
    workspace.edit("gain > 0", "gain > -1")
    assert call(*shlex.split(command)[1:]).status == 1


def test_the_python_api_has_every_verb_and_gives_typed_results(draft):
    assert all(hasattr(beforehand.Study, verb) or hasattr(beforehand, verb) for verb in VERBS)
    study = beforehand.Study("study", draft.root)
    study.freeze()
    study.add(pd.read_csv(draft.write("rows.csv", sleep_rows())))
    assert study.result().frame("estimands").loc["gain", "estimate"] == pytest.approx(1.58)
    with pytest.raises(beforehand.Refusal, match="frozen already"):
        study.freeze()


def test_a_python_caller_may_give_one_for_a_list_and_is_told_of_a_wrong_type(frozen):
    study = beforehand.Study("study", frozen.root)
    assert [each.n for each in study.power({"gain": 1}, sd=1, sizes=12, draws=2).curve] == [12]
    with pytest.raises(beforehand.Refusal, match=r'effects=\{"NAME": 0\.5'):
        study.power(0.5, sd=1)
    for rows in ({"extra": [1]}, pd.Series([1.5]), pd.DataFrame([[1]]).to_numpy(), 3):
        with pytest.raises(beforehand.Refusal, match="a pandas DataFrame"):
            study.add(rows)


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["freeze", "study"]])
def test_the_light_commands_load_no_heavy_library(draft, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "beforehand", *arguments]
    done = subprocess.run(command, cwd=draft.root, capture_output=True, text=True, check=True)
    assert not re.findall(r"\| +(numpy|pandas|torch|jinja2|cryptography)$", done.stderr, re.M)


@pytest.mark.parametrize("verdicts", ["", "verdicts: {Positive: level > 0}"])
def test_every_command_takes_a_registration_with_no_prose(tmp_path, verdicts):
    contract = f"data: {{columns: {{y: number}}}}\nestimands: {{level: mean(y)}}\n{verdicts}"
    study = Workspace(tmp_path, f"```yaml contract\n{contract}\nbayes: false\n```\n")
    for verb in ("check", "freeze", "export"):
        study.cli(verb)
    study.add("y\n1\n2\n4\n3\n6\n5\n")
    for verb in ("report", "audit", "export", "bundle", "verify"):
        study.cli(verb)
    assert "{3.50}" in (study.reports / "export" / "numbers.tex").read_text()
