import json
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from beforehand import Study
from beforehand.contract import parse
from beforehand.experiments.catalogue import supply
from beforehand.study.numbering import Numbering, private_columns
from beforehand.study.register.new import template_text
from beforehand.tables.phrases import Phrase, Quoted
from tests.workspace import SLEEP, Workspace, sleep_rows

CONTRACT = """\
# Case
```yaml contract
data:
  unit: person
  key: [person, drug]
  browse: said
  columns: {person: KIND, drug: [a, b], y: number, said: text}
models: {fit: y ~ drug + factor(person)}
estimands:
  gain: mean(y where drug == "b") - mean(y where drug == "a")
  adjusted: fit[drug=b]
verdicts: {Better: gain > 0}
bayes: false
```
"""


def shared_text(folder):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from (archive.read(name).decode("latin-1") for name in archive.namelist())
        else:
            yield path.read_text("latin-1")


def visits(ids):
    rows = pd.DataFrame({"person": np.repeat(ids, 2), "drug": ["a", "b"] * len(ids), "said": "hi"})
    rows["y"] = np.random.default_rng(1).normal(size=len(rows)).round(6) + (rows["drug"] == "b")
    return rows


def eventful(tmp_path, ids, kind="text"):
    """A study with a pilot that came back, a gap, a correction and a fragile verdict."""
    rows = visits(ids)
    Workspace(tmp_path, CONTRACT.replace("KIND", kind))
    study = Study("study", tmp_path)
    study.add(rows[:4], pilot=True)
    study.freeze()
    study.add(rows[:-1])
    study.result()
    study.correct(rows[4:5].assign(y=0.25), f"We mistyped person {ids[2]}.")
    return study


@pytest.mark.parametrize(
    ("ids", "kind"),
    [
        ([f"Zq{letter}, jr" for letter in "nmlkjihgfedcba"], "text"),
        ([77_123_456_789_000 - n for n in range(14)], "integer"),
    ],
)
def test_nothing_that_is_shared_holds_an_id(tmp_path, ids, kind):
    study = eventful(tmp_path, ids, kind)
    result = study.report()
    if kind == "text":
        study.export()
    found = "|".join(re.escape(str(each)) for each in ids)
    assert not [
        hit for text in shared_text(tmp_path / "reports") for hit in re.findall(found, text)
    ]
    assert study.ids() == {f"#{n}": str(each) for n, each in enumerate(ids, 1)}
    assert result.flows["data"].examples == ("no row for person=#14, drug=b",)
    assert result.mends[0].cells[0].startswith("person=#3, drug=a, y: ")
    assert result.mends[0].reason == "We mistyped person #3."
    assert result.listings["data"].rows[0][0] == "#3"
    assert set(result.fragility["Better"].names) < set(result.estimands["gain"].unit_values)
    assert study.verify().sound


def test_an_id_that_is_a_small_number_or_a_word_changes_nothing_else(tmp_path):
    ids = ["1", "2", "rows", "a", "0.25", "unknown", "HC2", "data", *map(str, range(90, 96))]
    study = eventful(tmp_path, ids)
    result = study.result()
    assert result.mends[0].cells[0].endswith("→ 0.25")
    assert result.listings["data"].rows[0][:3] == ("#3", "a", "0.25")
    assert all(name.startswith("#") for name in result.estimands["gain"].unit_values)
    assert not re.search("#", " ".join(each.summary for each in result.deviations))


def test_ids_that_differ_only_where_a_message_cuts_them_short_keep_their_own_numbers(tmp_path):
    result = eventful(tmp_path, [f"{'x' * 60}{n}" for n in range(14)]).result()
    assert result.mends[0].cells[0].startswith("person=#3, drug=a, y: ")


def test_an_id_that_a_correction_brings_is_hidden_too(tmp_path):
    text = CONTRACT.replace("KIND", "integer").replace("browse: said", "crossed: said")
    Workspace(tmp_path, re.sub(r"(models|  adjusted): .*\n", "", text))
    rows = visits(range(7001, 7015)).assign(said="Ann")
    study = Study("study", tmp_path)
    study.freeze()
    study.add(rows)
    study.correct(rows[:2].assign(said="Bob"), "A slip.")
    result = study.result()
    assert result.mends[0].cells[0] == "person=#1, drug=a, said: #2 → #16"


def test_a_phrase_keeps_its_fields_on_the_way_to_another_process():
    phrase = pickle.loads(pickle.dumps(Phrase("no row for id=", Quoted("id", "7"))))
    assert (phrase, phrase.written(lambda cell: cell.column)) == (
        "no row for id=7",
        "no row for id=id",
    )


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Ask ann@example.org, or see P07.", "Ask #1, or see #2."),
        ("Ann Lee", "#3"),
        ("id=Ann Lee, id=7, id=70 and id 7.5", "id=#3, id=#4, id=70 and id 7.5"),
        ("7 rows of P070 and H10, fit[id=B]", "7 rows of P070 and H10, fit[id=B]"),
    ],
)
def test_any_text_of_a_result_is_covered(tmp_path, text, shown):
    space = Workspace(tmp_path, SLEEP)
    space.cli("freeze")
    result = Study("study", tmp_path).result().model_copy(update={"withheld": text})
    ids = ["ann@example.org", "P07", "Ann Lee", "7", "H10", "B"]
    assert Numbering(["id"], ids, "H10: fit[id=B] > 0").hide(result).withheld == shown


@pytest.mark.parametrize(
    ("unit", "setting", "first"),
    [("patient", "", "#1"), ("patient", "  public_ids: patient\n", "p0"), ("item", "", "p0")],
)
def test_ids_that_are_not_peoples_are_shown(tmp_path, unit, setting, first):
    space = Workspace(tmp_path, SLEEP.replace("  n: 10\n", setting).replace("patient", unit))
    space.cli("freeze")
    space.add(sleep_rows().replace("patient", unit))
    assert space.result()["estimands"]["gain"]["unit_values"][first] == pytest.approx(1.2)
    assert space.answer("ids")["ids"].get("#1") == ("p0" if first == "#1" else None)


@pytest.mark.parametrize("template", ["generic-agent", "concept-injection"])
def test_an_experiments_tables_say_that_their_ids_are_public(template):
    contract = parse(template_text(template), "template.md", supply)
    assert private_columns(contract.model_copy(update={"run": None})) == []
    unsaid = {n: spec.model_copy(update={"public_ids": ()}) for n, spec in contract.tables.items()}
    frozen_earlier = contract.model_copy(update={"tables": unsaid})
    assert private_columns(frozen_earlier) == []
    assert private_columns(frozen_earlier.model_copy(update={"run": None}))


def test_a_report_that_printed_the_ids_still_verifies(tmp_path, monkeypatch):
    study = eventful(tmp_path, [f"P{n:02}" for n in range(14)])
    with monkeypatch.context() as earlier:
        earlier.setattr(Numbering, "hide", lambda self, result: result)
        study.report()
    assert "P13" in json.dumps(json.loads((tmp_path / "reports/study/result.json").read_bytes()))
    assert study.verify().problems == ()


def test_a_preview_of_a_sample_holds_none_of_its_ids(tmp_path):
    """A simulated study has units of its own, but keeps the sample's other ids."""
    space = Workspace(tmp_path, CONTRACT.replace("KIND", "text").replace("  unit: person\n", ""))
    sample = space.write("s.csv", visits([f"Zqx{n}" for n in range(14)]).to_csv(index=False))
    said = space.cli("preview", "--with", sample, "--draws", 2, status=None)
    shared = "".join([said.out, said.err, *shared_text(tmp_path / "reports")])
    assert "person=#" in shared
    assert not re.findall(r"Zqx\d+", shared)
