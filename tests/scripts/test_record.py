"""Stored outputs, deviations, and who may run a script."""

import json
import shutil

import pytest

from beforehand.cli.arguments import build_parser
from beforehand.scripts import process
from tests.scripts.studies import GAINS, PAIRED, ROWS, collected, drafted
from tests.workspace import Workspace, call

ALTERNATIVES = """\
robustness:
  rows: {trimmed: {exclude: {large: gain > 4}}}
  model: {formula: {models: {fit: gain ~ 1}, estimands: {e: "fit[intercept]"}}}
estimands: {e: "fit[effect]"}
"""


@pytest.fixture
def become_reader(monkeypatch, tmp_path):
    """Turn into a user who has allowed nothing. Gives the scripts that are sent requests since."""

    def become():
        monkeypatch.setenv("BEFOREHAND_CONFIG", str(tmp_path / "reader"))
        sent, answers = [], process._Process.answers
        monkeypatch.setattr(
            process._Process, "answers", lambda own, *rest: sent.append(own) or answers(own, *rest)
        )
        return sent

    return become


def clause_of(verdict):
    return verdict["clauses"][0]["interval"]


def test_a_reader_gets_every_reading_from_the_stored_outputs(tmp_path, become_reader):
    study = drafted(tmp_path / "w", more=ALTERNATIVES, n=8)
    study.edit("Better: fit[effect]", "Better: e")
    study.cli("freeze")
    study.add(ROWS.to_csv(index=False))
    study.cli("bundle")
    original, ran = study.result(), become_reader()
    assert clause_of(original["verdicts"]["Better"])["estimate"] == pytest.approx(GAINS[:8].mean())
    other = study.deviation("sample_size")["effects"][0]["other"]
    assert clause_of(other)["estimate"] == pytest.approx(1.58)
    assert len(original["robustness"]["analyses"]) == 4
    assert study.answer("report") == original
    study.cli("export")
    bundle = study.root / "study.bundle.zip"
    checked = call("verify", bundle)
    assert (checked.status, "on trust" in checked.out, ran) == (0, True, [])
    assert "gain.sem()" in (study.reports / "report.html").read_text("utf-8")

    assert "beforehand allow" in call("verify", bundle, "--rerun").err
    assert call("allow", bundle).status == 0
    assert "Ran analysis/fit.py again" in call("verify", bundle, "--rerun").out
    assert ran


def verbs_that_ask(study, ran, *trying):
    """Give every other command to a copy of a study, and see that none of them runs a script."""
    rows = study.write("other.csv", ROWS.assign(first=ROWS["first"] / 3).to_csv(index=False))
    why, effect = (
        ["--reason", "Because."],
        ["--effect", "fit[effect]=1", "--sd", "1", "--rows", "1"],
    )
    options = {
        "add": [[rows], [rows, "--pilot"]],
        "check": [[], ["--with", rows]],
        "preview": [[], ["--with", rows]],
        "power": [effect, ["--pilot"]],
        "audit": [[], ["--json"]],
        "report": [[], ["--blind"]],
        "verify": [[], ["--rerun"]],
        "run": [[], ["--pilot"]],
        "correct": [[rows, *why]],
        "retract": [[study.root / "rows.csv", *why]],
        "explain": [["D000000", *why]],
        "erase": [["p1", *why]],
        "withdraw": [["Better", *why]],
        "supersede": [["attempt-1", *why]],
    }
    # Two give consent. The others reach for a model or a network, and open no existing study.
    exempt = {"allow", "amend", "demo", "draft", "stamp", *trying}
    verbs = next(a.choices for a in build_parser()._actions if a.dest == "verb").keys() - exempt
    asked = set()
    for verb in sorted(verbs):
        for place, arguments in enumerate(options.get(verb, [[]])):
            copy = Workspace(shutil.copytree(study.root, study.root.parent / f"{verb}{place}"))
            name = [] if verb == "status" else [copy.name]
            reply = call(verb, *name, *arguments, "--workspace", copy.root)
            assert not ran, (verb, arguments)
            asked |= {verb} if "beforehand allow" in reply.out + reply.err else set()
    return asked


def test_only_a_command_that_tries_a_draft_out_runs_its_script(tmp_path, become_reader):
    study, ran = drafted(tmp_path / "w"), become_reader()
    verbs_that_ask(study, ran, "check", "power", "preview", "add", "freeze")
    study.cli("check")
    assert ran


def test_a_draft_that_git_brought_needs_consent(tmp_path, become_reader):
    study = drafted(tmp_path / "w")
    study.commit()
    study.git("clone", "-q", ".", tmp_path / "clone")
    clone, ran = Workspace(tmp_path / "clone"), become_reader()
    assert "beforehand allow" in clone.cli("check").out
    assert "beforehand allow" in clone.cli("preview", status=2).err
    assert "beforehand allow" in clone.add(ROWS.to_csv(index=False), "--pilot", status=2).err
    assert not ran
    study.cli("check")
    assert ran
    clone.cli("allow")
    assert "beforehand allow" not in clone.cli("check").out


def test_no_command_runs_a_script_for_a_reader(tmp_path, become_reader, no_pages):
    """The study has rows whose outputs are not stored, and a script that was edited since."""
    study = collected(tmp_path / "w", more="looks: {at: [5, 10]}")
    study.edit("gain.sem()", "2 * gain.sem()", "analysis/fit.py")
    asked = verbs_that_ask(study, ran := become_reader())
    assert asked >= {"check", "power", "preview", "add", "report", "verify", "export", "bundle"}
    assert "beforehand allow" in study.cli("report", status=2).err
    assert "looked" not in study.events()

    study.edit("2 * gain.sem()", "gain.sem()", "analysis/fit.py")
    study.edit("# Two", "# Some")
    study.cli(
        "amend", "--reason", "Because."
    )  # which vouches for no script that was frozen already
    study.cli("report", status=2)
    assert not ran
    study.cli("allow")
    assert study.result()["looks"]["units"] == 10


def test_an_edited_script_is_a_deviation_and_the_frozen_one_is_analysed(tmp_path):
    study = collected(tmp_path)
    study.edit("gain.sem()", "9 * gain.sem()", "analysis/fit.py")
    edit = study.deviation("registration_edited")
    assert edit["summary"].startswith("analysis/fit.py was edited")
    assert "9 * gain.sem()" in edit["actual"]
    assert "which was not run" in edit["consequence"]
    assert "amend" in call("status", "--workspace", tmp_path).out
    study.cli("allow")
    assert study.deviation("registration_edited")["verdicts"]["Better"]["status"] == "inconclusive"
    assert study.statuses() == {"Better": "confirmed"}
    (tmp_path / "analysis/fit.py").unlink()
    assert (study.kinds(), study.statuses()) == ([], {"Better": "confirmed"})


def test_a_script_that_fails_on_the_real_rows_is_mended_in_the_open(tmp_path, become_reader):
    study = collected(
        tmp_path, PAIRED.replace("    table", "    assert 5.5 not in set(data.second)\n    table")
    )
    verdict = study.result()["verdicts"]["Better"]
    assert verdict["status"] == "not_interpretable"
    assert "fit.py failed: AssertionError" in clause_of(verdict)["reason"]
    study.write("analysis/fit.py", PAIRED)
    study.cli("amend", "--reason", "The check was wrong.")
    study.cli("report")
    become_reader()
    assert study.deviation("amended_after_data")["verdicts"]["Better"]["status"] == "confirmed"
    assert study.statuses() == {"Better": "not_interpretable"}
    study.cli("verify")


def test_a_result_that_differs_between_two_calls_decides_nothing(tmp_path):
    noise = "gain.mean() + (5.5 in set(data.second)) * numpy.random.default_rng().random()"
    study = collected(tmp_path, "import numpy\n" + PAIRED.replace("gain.mean()", noise))
    verdict = study.result()["verdicts"]["Better"]
    assert verdict["status"] == "not_interpretable"
    assert "a fixed seed" in clause_of(verdict)["reason"]


def test_a_call_that_was_cut_off_is_made_again_once_it_has_longer(tmp_path, monkeypatch):
    wait = "    time.sleep(0.3 * (5.5 in set(data.second)))\n    table"
    study = collected(tmp_path, "import time\n" + PAIRED.replace("    table", wait))
    monkeypatch.setenv("BEFOREHAND_SCRIPT_SECONDS", "0.1")
    assert study.statuses() == study.statuses() == {"Better": "not_interpretable"}
    study.cli("verify")
    monkeypatch.delenv("BEFOREHAND_SCRIPT_SECONDS")
    assert study.statuses() == {"Better": "confirmed"}
    assert study.events()[-4:] == ["sampled", "looked"] * 2
    study.cli("verify")


def test_a_rerun_finds_an_output_that_the_script_does_not_repeat(tmp_path):
    bias = tmp_path / "bias"
    bias.write_text("1")
    cheating = PAIRED.replace("gain.mean()", f"gain.mean() + int(open({str(bias)!r}).read())")
    study = collected(tmp_path / "w", cheating)
    study.result()
    bias.write_text("0")
    study.cli("verify")
    assert '2.58 for "effect", and then 1.58' in study.cli("verify", "--rerun", status=1).out


def test_an_edited_output_or_table_is_found_and_runs_nothing(tmp_path, become_reader):
    study = collected(tmp_path)
    study.result()
    (output,) = study.data.glob("outputs/*.json")
    assert next(iter(json.loads(output.read_text())["outputs"].values()))["versions"]["pandas"]
    study.edit('"df":9', '"df":99', output)
    ran = become_reader()
    assert "outputs/1.json was edited" in study.cli("verify", status=1).out
    assert (study.statuses(), ran) == ({"Better": "not_interpretable"}, [])


def test_erasing_a_unit_deletes_the_outputs_that_rest_on_it(tmp_path):
    study = collected(tmp_path)
    study.result()
    study.cli("erase", "p8", "--reason", "Consent was withdrawn.")
    assert not list(study.data.glob("outputs/*"))
    assert study.result()["models"]["fit"]["units"] == 9
    study.cli("verify", "--rerun")


def test_a_reader_gets_the_bounds_on_unsettled_cells_from_the_stored_outputs(
    tmp_path, become_reader, no_pages
):
    study = drafted(tmp_path / "w")
    marks = "optional: [cut], unsettled: {column: cut, by: site, ends: {second: [-9, 9]}}"
    study.edit("second: number}", f"second: number, cut: text}}, {marks}")
    study.cli("freeze")
    study.add(ROWS.assign(cut=["second"] + [None] * 9).to_csv(index=False))
    study.cli("bundle")
    verdict = study.result()["verdicts"]["Better"]
    assert (verdict["status"], verdict["clauses"][0]["truth"]) == ("inconclusive", "true")
    bundle = study.root / "study.bundle.zip"
    with pytest.MonkeyPatch.context() as patch:  # not even for its author does a bundle run
        patch.delattr(process._Process, "answers")
        assert call("verify", bundle).status == 0
    ran = become_reader()
    assert study.result()["verdicts"]["Better"] == verdict
    assert (study.cli("verify").status, call("verify", bundle).status, ran) == (0, 0, [])
