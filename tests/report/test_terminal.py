import subprocess
import sys

from beforehand.report.terminal import estimates_text, summary
from tests.report.examples import MARKUP, clause, frozen, full, verdict


def test_the_summary_gives_verdicts_failed_gates_and_deviations():
    text = " ".join(summary(full()).split())
    assert "refuted Huge: The gain from practice is not above 2" in text
    assert "room is 0.49996 for other (it needs to be at least 0.5)" in text
    assert "D1 amended_after_data (explained)" in text
    assert "room[self]" not in text


def test_a_lone_verdicts_status_is_said_once():
    result = frozen(verdicts={"Helps": verdict("confirmed", clause("gain", 0.6, 1.4, "true", 0))})
    assert summary(result).count("confirmed") == 1
    assert "Practice helps.\n  confirmed  Helps: The gain from practice is above 0" in summary(
        result
    )


def test_the_summary_says_why_there_are_no_verdicts():
    assert "No verdicts. The run is unfinished." in summary(
        frozen(withheld="the run is unfinished")
    )


def test_a_pilot_shows_estimates_and_gates_but_no_verdict():
    text = " ".join(estimates_text(full()).split())
    assert "gain 1.00, 90% CI 0.60 to 1.40" in text
    assert "passed room[self]" in text
    assert "FAILED room[other]" in text
    assert "confirmed" not in text


def test_a_users_text_cannot_steer_the_terminal_or_forge_a_line():
    result = full(MARKUP + "\r\x9b\u202e\nforged")
    for text in (summary(result), estimates_text(result)):
        assert text.replace("\n", "").isprintable()
    assert "\nforged" not in summary(full("\nforged"))


def test_the_summary_imports_no_heavy_library():
    probe = (
        "import sys, beforehand.report.terminal;"
        "print({'jinja2', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_a_gate_that_a_pilot_did_not_measure_has_not_failed(draft):
    gates = "gates:\n  slept by drug: mean(extra) > 5"
    draft.edit("bayes: false", gates)
    draft.edit("  n: 10", "  missing: keep")
    lines = draft.add("patient,drug,extra\np1,first,1\np2,first,2\n", "--pilot").out.splitlines()
    outcomes = [line[2:11].strip() for line in lines if line[11:].startswith("slept[")]
    assert outcomes == ["FAILED", "no value"]
