"""Planned looks, `usable` and shared exclusions raise a flag only where the plan was left."""

import json

import numpy as np
import pytest

from tests.workspace import Workspace

PLAN = """\
# Gains

```yaml contract
data: {unit: id, columns: {id: text, gain: number}%s}
estimands:
  mean_gain: mean(gain)
verdicts:
  Helps: mean_gain > 0
interval: {method: t}
bayes: false
%s
```
"""
GAINS = np.random.default_rng(0).normal(size=40).round(3)


def rows(start, stop, shift=0.0):
    return "id,gain\n" + "".join(f"p{i},{GAINS[i] + shift:.3f}\n" for i in range(start, stop))


def frozen_with(tmp_path, keys="", looks=""):
    study = Workspace(tmp_path, PLAN % (keys, looks))
    study.cli("freeze")
    return study


@pytest.fixture
def looking(tmp_path):
    return frozen_with(tmp_path, looks="looks: [10, 20, 30]")


def test_nothing_is_shown_and_no_look_is_recorded_before_the_first_planned_one(looking):
    looking.add(rows(0, 9))
    looking.cli("report")
    result = looking.result()
    assert (result["estimands"], result["deviations"], "10" in result["withheld"]) == ({}, [], True)
    assert "looked" not in looking.events()
    looking.cli("verify")


def test_planned_looks_and_an_overrun_are_no_deviation(looking):
    for start, stop in (0, 12), (12, 23), (23, 34):
        looking.add(rows(start, stop))
        looking.cli("report")
        looking.cli("verify")
    result = looking.result()
    assert (result["deviations"], result["looks"]["units"]) == ([], 30)
    assert result["overrun"]["estimands"]["mean_gain"]["estimate"] == pytest.approx(
        GAINS[:34].mean()
    )


def test_a_pilot_that_shows_units_between_planned_looks_is_an_unplanned_look(looking):
    looking.add(rows(0, 15))
    looking.add(rows(0, 15), "--pilot")
    looking.add(rows(15, 20))
    assert looking.kinds() == ["interim_look"]


def test_more_rows_for_units_that_a_planned_look_showed_are_flagged(tmp_path):
    keys = ", key: [id, day], missing: keep"
    study = Workspace(
        tmp_path, (PLAN % (keys, "looks: [10, 20]")).replace("gain: n", "day: integer, gain: n")
    )
    study.cli("freeze")
    study.add(rows(0, 12), "--set", "day=1")
    study.cli("report")
    study.add(rows(10, 12, shift=1), "--set", "day=2")
    assert "interim_look" not in study.kinds()
    study.add(rows(0, 3, shift=1), "--set", "day=2")
    assert "3 rows" in study.deviation("interim_look")["summary"]


@pytest.mark.parametrize("amended", [False, True])
def test_other_rules_cannot_show_the_units_past_the_last_look(looking, amended):
    looking.add(rows(0, 15))
    looking.edit("looks: [10, 20, 30]", "")
    looking.edit("verdicts:", "  again: mean(gain)\nverdicts:")
    if amended:
        looking.cli("amend", "--reason", "impatience")
    shown = json.dumps(looking.result())
    assert f"{GAINS[:10].mean():.6f}"[:-3] in shown
    assert f"{GAINS[:15].mean():.8f}"[:-2] not in shown


@pytest.mark.parametrize(("held", "usable"), [(11, 9), (12, 10), (14, 12)])
def test_the_sample_size_counts_usable_units(tmp_path, held, usable):
    study = frozen_with(tmp_path, ", usable: 10, exclude: {wild: gain > 50}")
    study.add(rows(0, 2, shift=100))
    study.add(rows(2, held))
    actual = [deviation["actual"] for deviation in study.result()["deviations"]]
    assert actual == ([] if usable == 10 else [f"{usable} usable units"])


def test_a_look_does_not_close_a_sample_that_is_planned_by_usable(tmp_path):
    study = frozen_with(tmp_path, ", usable: 10")
    study.add(rows(0, 5))
    study.result()
    study.add(rows(5, 10))
    assert study.deviation("interim_look")["reading"] == "only the rows held at that look"


@pytest.mark.parametrize(("start", "kinds"), [(2, []), (3, ["sample_size"])])
def test_a_unit_that_another_table_excludes_need_not_be_measured(tmp_path, start, kinds):
    tables = (
        "tables:\n"
        "  screen: {unit: id, n: 10, columns: {id: text, age: number}, exclude: {old: age > 50}}\n"
        "  task: {unit: id, n: 10, columns: {id: text, gain: number}}\n#"
    )
    study = Workspace(tmp_path, (PLAN % ("", "")).replace("data:", tables))
    study.cli("freeze")
    ages = "id,age\n" + "".join(f"p{i},{70 - 15 * min(i, 3)}\n" for i in range(10))
    study.add(ages, "--table", "screen")
    study.add(rows(start, 10), "--table", "task")
    assert study.kinds() == kinds
