"""A script that runs once for each cell of a grid, on pinned models."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beforehand.experiments.grid import cell_name, cells, level_text
from tests.workspace import Workspace, with_block

CONTRACT = """\
run:
  experiment: command
  command: python make.py {output} {dose} {model}
  grid: {dose: [1, 2.5], model: [small, large]}
  models: {small: weights/a, large: weights/b}
data:
  unit: item
  key: [item, dose, model]
  columns: {item: text, score: number}
estimands:
  by dose: slope(score, dose)
  by size: mean(score where model == "large") - mean(score where model == "small")
bayes: false
"""
SCRIPT = """\
import json, os, random, sys
output, dose, model = sys.argv[1:]
size = json.load(open(model + "/config.json"))["size"]
noise = random.random() if os.getenv("UNSEEDED") else 0
with open(output, "w") as file:
    print("item,model,score", file=file)
    for item in range(4):
        print(f"q{item},{model},{3 * float(dose) + size + item + noise}", file=file)
print(dose, size, file=open(".started", "a"))
sys.exit(dose == os.getenv("FAIL_AT"))
"""


@pytest.fixture
def swept(tmp_path):
    workspace = Workspace(tmp_path, with_block("", CONTRACT))
    workspace.write("make.py", SCRIPT)
    for folder, size in [("a", 10), ("b", 17)]:
        workspace.write(f"weights/{folder}/config.json", json.dumps({"size": size}))
        workspace.write(f"weights/{folder}/model.safetensors", "weights")
    return workspace


def failing_once(workspace, monkeypatch):
    workspace.cli("freeze")
    with monkeypatch.context() as patch:
        patch.setenv("FAIL_AT", "2.5")
        workspace.cli("run", status=2)
    return json.loads(workspace.cli("run", "--json").out)


def test_each_cell_is_a_job_that_is_done_once_and_labels_its_rows(swept, monkeypatch):
    result = failing_once(swept, monkeypatch)
    started = (swept.root / ".started").read_text().splitlines()
    assert started == ["1 10", "1 17", "2.5 10", "2.5 10", "2.5 17"]
    found = {name: each["estimate"] for name, each in result["estimands"].items()}
    assert (found, result["deviations"]) == ({"by dose": pytest.approx(3), "by size": 7}, [])
    assert not any(str(swept.root) in path.read_text() for path in swept.data.rglob("*.csv"))


def test_a_cell_that_fails_and_then_makes_other_rows_is_a_repeated_run(swept, monkeypatch):
    monkeypatch.setenv("UNSEEDED", "1")
    assert [d["kind"] for d in failing_once(swept, monkeypatch)["deviations"]] == ["repeated_run"]


def test_a_model_that_changed_after_freezing_is_a_deviation(swept):
    swept.cli("freeze")
    swept.write("weights/b/model.safetensors", "retrained")
    (deviation,) = json.loads(swept.cli("run", "--json").out)["deviations"]
    assert deviation["touches"] == ["pinned.revision of large"]


def test_a_hub_model_is_fetched_at_its_frozen_commit(swept, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    heads, fetched = {"v2": "a" * 40}, set()

    def resolve(name, revision):
        return type("Revision", (), {"resolved": heads.get(revision, revision)})

    def download(name, revision, **_):
        fetched.add((name, revision))
        return str(swept.root / "weights/b")

    monkeypatch.setattr(hub, "resolve_revision", resolve)
    monkeypatch.setattr(hub, "snapshot_download", download)
    swept.edit("weights/b", "lab/model@v2")
    swept.edit("[1, 2.5]", "[1]")
    swept.cli("freeze")
    assert not fetched
    heads["v2"] = "b" * 40
    assert json.loads(swept.cli("run", "--json").out)["deviations"] == []
    assert fetched == {("lab/model", "a" * 40)}


def test_a_key_that_cells_share_is_refused_early_and_can_be_amended(swept):
    swept.edit("[item, dose, model]", "[item, dose]")
    swept.cli("freeze")
    assert "register in `key`" in swept.cli("run", status=2).err
    assert len((swept.root / ".started").read_text().splitlines()) == 2
    swept.edit("[item, dose]", "[item, dose, model]")
    swept.cli("amend", "--reason", "The key lacked the model.")
    assert json.loads(swept.cli("run", "--json").out)["estimands"]["by size"]["estimate"] == 7


def test_rows_that_a_script_labels_as_another_cells_are_refused(swept):
    swept.edit("{model},", "large,", "make.py")
    assert '"model" is not the one' in swept.cli("run", "--pilot", status=2).err


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (" {dose} ", " ", "no command has {dose}"),
        (" {model}", " {model.name}", 'given the model "small" as pinned'),
        ("[1, 2.5]", "[1, 1.0]", "lists a level twice"),
        ("[1, 2.5]", str(list(range(501))), "1,002 cells"),
        ("  grid:", "  parameters: {dose: 1}\n  grid:", "two meanings"),
        ("weights/b", "./absent", "there is no folder"),
    ],
)
def test_a_grid_or_model_that_could_not_run_is_refused_at_freezing(swept, old, new, words):
    swept.edit(old, new)
    assert words in swept.cli("freeze", status=2).err


LEVELS = st.text(max_size=4) | st.integers() | st.floats(allow_nan=False) | st.booleans()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.lists(LEVELS, min_size=1, max_size=4, unique_by=level_text), max_size=3))
def test_cells_have_names_that_no_file_system_confuses(levels):
    names = [cell_name(cell) for cell in cells(dict(zip("abc", levels, strict=False)))]
    assert len({name.casefold() for name in names}) == len(names)
    assert all(name.isascii() and not set(name) & set('/\\ :*?"<>|') for name in names)


def test_a_file_that_every_cell_reads_is_stored_once(swept):
    swept.cli("freeze")
    swept.cli("run")
    assert len(list(swept.data.glob("attempt-1/jobs/*/inputs/make.py"))) == 1
