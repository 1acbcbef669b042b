import re
from pathlib import Path

import pytest

from beforehand import lm
from beforehand.experiments import Experiment
from beforehand.experiments.catalogue import find
from beforehand.experiments.command import Command
from beforehand.experiments.imports import with_imports
from beforehand.study.setups import code_label
from tests.workspace import SCRIPTED, Workspace, script_writing, sleep_rows


@pytest.mark.parametrize(
    ("name", "other"),
    [("implant", "injection"), ("injection", "evaluate"), ("evaluate", "implant")],
)
def test_every_engine_module_that_an_experiment_imports_is_hashed(name, other):
    files = Experiment.code(find(name), None, Path())
    labels = {code_label(file, Path("/elsewhere")).removesuffix(".py") for file in files}
    modules = {label.removesuffix("/__init__").replace("/", ".") for label in labels}
    text = "".join(file.read_text("utf-8") for file in files)
    imported = set(re.findall(r"from (beforehand\.(?:lm|claude|experiments)[\w.]*) import", text))
    assert {"beforehand.lm.objectives.sft", "beforehand.experiments.parts.protocols"} <= imported
    assert imported - modules == {
        "beforehand.experiments.experiment",  # the interface, which makes no rows
        "beforehand.experiments.account",  # words for a paper
        *["beforehand.experiments.imports"] * (name == "evaluate"),
    }
    assert not any(f".{other}" in module for module in modules)


def test_a_module_that_is_imported_lazily_and_indirectly_is_found(tmp_path):
    sources = {"a": "import b", "b": "def f():\n  from c import g", "c": "import a", "d": ""}
    for name, text in sources.items():
        (tmp_path / f"{name}.py").write_text(text)
    found = with_imports([tmp_path / "a.py"], tmp_path, [tmp_path])
    assert [file.stem for file in found] == ["a", "b", "c"]


@pytest.fixture
def upgraded(tmp_path, monkeypatch):
    """A study frozen with one set of Beforehand's files, and the means to change to another."""
    code = Command.code

    def install(*names):
        engine = [Path(lm.__file__).with_name(f"{name}.py") for name in names]
        monkeypatch.setattr(Command, "code", lambda *given: [*code(*given), *engine])

    study = Workspace(tmp_path, SCRIPTED)
    study.write("make.py", script_writing(sleep_rows(), "assert not os.path.exists('fail')"))
    install("chat", "source")
    study.cli("freeze")
    return study, lambda: install("engine", "linear", "packing")


def test_a_run_after_an_upgrade_warns_and_is_one_deviation(upgraded):
    study, upgrade = upgraded
    upgrade()
    assert "beforehand amend study" in study.cli("run").err
    assert study.deviation("setting_changed")["touches"] == ["code.beforehand"]


def test_an_amendment_after_an_upgrade_and_before_the_run_is_no_deviation(upgraded):
    study, upgrade = upgraded
    upgrade()
    study.cli("amend", "--reason", "Upgraded Beforehand")
    assert "Another release" not in study.cli("run").err
    assert study.kinds() == []


def test_a_half_done_run_is_told_that_only_the_release_that_froze_it_avoids_a_deviation(upgraded):
    study, upgrade = upgraded
    study.write("fail", "")
    study.cli("run", status=2)
    (study.root / "fail").unlink()
    upgrade()
    assert "only the release" in study.cli("run").err
    assert study.kinds() == ["setting_changed"]
