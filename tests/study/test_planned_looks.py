"""Planned looks, from the command line. The nominal levels are rpact's."""

import json

import numpy as np
import pytest
from scipy import stats

from tests.workspace import Workspace, call

STUDY = """\
```yaml contract
data: {unit: id, key: [id], columns: {id: text, x: number}%s}
estimands: {m: mean(x)}
verdicts: {Helps: m > 0, Too small: m < 0.1}
looks: %s
interval: {method: t%s}
bayes: false
```
"""
LISTED = "{at: [20, 40, 60], stop: Helps or Too small}"
LEVELS = 1 - 2 * stats.norm.sf([3.710303, 2.511427, 1.993047])
_SIZES = np.random.default_rng(0).uniform(0.8, 1.2, 50)
NOISE = np.column_stack([_SIZES, -_SIZES]).ravel()


def frozen(tmp_path, looks=LISTED, data="", interval=""):
    workspace = Workspace(tmp_path, STUDY % (data, looks, interval))
    workspace.cli("freeze")
    return workspace


def add(workspace, values, start, stop):
    workspace.add("id,x\n" + "".join(f"u{i},{values[i]}\n" for i in range(start, stop)))


def status(workspace):
    (found,) = json.loads(call("status", "--json", "--workspace", workspace.root).out)["studies"]
    return found


def test_a_study_goes_on_and_then_stops_and_shows_nothing_between_looks(tmp_path):
    workspace, x = frozen(tmp_path), NOISE + 0.5
    add(workspace, x, 0, 12)
    assert "first look, at 20" in status(workspace)["looks"]
    assert workspace.result()["estimands"] == {}
    assert "looked" not in workspace.events()

    add(workspace, x, 12, 31)
    assert status(workspace)["next"] == "beforehand add study FILE"
    assert workspace.events()[-1] == "looked"
    found = workspace.result()
    assert stats.ttest_1samp(x[:20], 0).pvalue < 0.05
    assert found["verdicts"]["Helps"]["status"] == "inconclusive"
    assert (found["looks"]["units"], found["estimands"]["m"]["units"]) == (20, 20)
    assert found["overrun"] is None
    workspace.cli("report")

    add(workspace, np.r_[x[:40], NOISE[40:70] - 9], 31, 70)
    assert "Stop" in call("status", "--workspace", workspace.root).out
    assert status(workspace)["next"] == "beforehand report study"
    found = json.loads(workspace.cli("report", "--json").out)
    looks, m = found["looks"], found["estimands"]["m"]
    assert (looks["units"], looks["stopped"], found["deviations"]) == (40, True, [])
    assert [step["level"] for step in looks["steps"]] == pytest.approx(LEVELS, abs=1e-6)
    expected = stats.ttest_1samp(x[:40], 0).confidence_interval(LEVELS[1])
    assert (m["low"], m["high"]) == pytest.approx(tuple(expected), abs=1e-5)
    assert found["verdicts"]["Helps"]["status"] == "confirmed"
    assert found["overrun"]["estimands"]["m"]["units"] == 70
    assert status(workspace)["stage"] == "reported"
    workspace.cli("verify")


def test_a_study_that_never_stops_ends_at_its_last_look(tmp_path):
    workspace = frozen(tmp_path)
    add(workspace, NOISE, 0, 64)
    looks = workspace.result()["looks"]
    assert (looks["units"], looks["stopped"], looks["finished"]) == (60, False, True)


def test_a_verdicts_share_of_the_error_is_taken_before_it_is_spent(tmp_path):
    # rpact: the second of three asOF boundaries, at a one-sided alpha of 0.0125.
    workspace = frozen(tmp_path, interval=", adjust: bonferroni")
    add(workspace, NOISE, 0, 40)
    (clause,) = workspace.result()["verdicts"]["Helps"]["clauses"]
    assert stats.norm.isf((1 - clause["interval"]["level"]) / 2) == pytest.approx(
        2.845814, abs=5e-5
    )


def test_looks_count_only_usable_units(tmp_path):
    workspace = frozen(tmp_path, data=", usable: 60, exclude: {wild: x > 50}")
    add(workspace, np.r_[[99] * 5, NOISE], 0, 43)
    found = workspace.result()
    assert (found["looks"]["held"], found["estimands"]["m"]["units"]) == (38, 20)


def test_anytime_looks_at_each_addition_and_keeps_its_first_stop(tmp_path):
    workspace, x = (
        frozen(tmp_path, "{at: anytime, stop: Helps}"),
        np.r_[NOISE[:50] + 0.6, NOISE - 5],
    )
    for start, stop in ((0, 1), (1, 14), (14, 50), (50, 70)):
        add(workspace, x, start, stop)
        found = workspace.result()
    assert [step["units"] for step in found["looks"]["steps"]] == [1, 14, 50]
    assert (found["verdicts"]["Helps"]["status"], found["deviations"]) == ("confirmed", [])


def test_a_file_that_is_sorted_by_its_outcome_is_refused_where_a_look_would_cut_it(tmp_path):
    workspace = frozen(tmp_path)
    rows = [f"u{i},{x}\n" for i, x in enumerate(np.sort(NOISE[:60])[::-1])]
    assert 'sorted by "x"' in workspace.add("id,x\n" + "".join(rows), status=2).err
    workspace.add("id,x\n" + "".join(rows[::3]))


def test_looks_go_on_after_every_unit_was_erased(tmp_path):
    workspace = frozen(tmp_path)
    add(workspace, NOISE, 0, 1)
    workspace.cli("erase", "u0", "--reason", "consent was withdrawn")
    assert workspace.result()["estimands"] == {}
    add(workspace, NOISE, 1, 26)
    assert workspace.result()["looks"]["units"] == 20


def test_a_sorted_outcome_is_found_inside_a_comparison_of_groups(tmp_path):
    text = (STUDY % ("", LISTED, "")).replace("mean(x)", "'d(x where a, x where not a)'")
    text = text.replace("x: number", "x: number, a: boolean").replace("interval: {method: t}\n", "")
    (workspace := Workspace(tmp_path, text)).cli("freeze")
    rows = "".join(f"u{i},{x},{i % 2}\n" for i, x in enumerate(np.sort(NOISE[:60])))
    assert 'sorted by "x"' in workspace.add(f"id,x,a\n{rows}", status=2).err
