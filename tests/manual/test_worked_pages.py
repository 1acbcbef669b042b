"""Follow each worked page in an empty folder, as its reader would.

A block with a `title` is saved under that name, and an `sh` block is run unless it installs
something. Each line of a `text` block must be in what the commands before it printed. With
`--real-model`, the fine-tuning page runs on the model that it names.
"""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.lm.tiny import tiny_model

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the commands are for a shell")


def follow(text, folder, *, figures=True, **environment):
    """Return how many lines of output were compared."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    folder.mkdir()
    printed, compared = "", 0
    for block in MarkdownIt().parse(text):
        if title := re.search(r'title="(.+)"', block.info):
            (folder / title[1]).parent.mkdir(exist_ok=True)
            (folder / title[1]).write_text(block.content, "utf-8")
        elif block.info == "sh" and "pip install" not in block.content:
            done = subprocess.run(
                ["bash", "-ec", block.content],
                cwd=folder,
                env=os.environ | {"PATH": path} | environment,
                capture_output=True,
                encoding="utf-8",
            )
            assert done.returncode == 0, block.content + done.stdout + done.stderr
            assert "Warning" not in done.stderr
            printed = " ".join(done.stdout.split())
        elif block.info == "text" and figures:
            for line in filter(str.strip, block.content.splitlines()):
                assert " ".join(line.split()) in printed, done.stdout
                compared += 1
    return compared


def assert_the_files_that_it_names_exist(text, folder):
    named = set(re.findall(r"`((?:reports|data|prereg)/[^`]+)`", text))
    assert named
    assert [name for name in sorted(named) if not (folder / name).exists()] == []


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/logs-tutorial.md"])
def test_a_page_on_your_own_data_works_without_torch_and_prints_what_it_shows(tmp_path, page):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('torch')")
    text = (ROOT / page).read_text("utf-8")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    assert follow(text, tmp_path / "empty", PYTHONPATH=path)
    assert_the_files_that_it_names_exist(text, tmp_path / "empty")


def test_the_fine_tuning_page_runs_from_its_two_files_to_a_verified_bundle(tmp_path, request):
    pytest.importorskip("torch")
    text = (ROOT / "docs/model-tutorial.md").read_text("utf-8")
    real = request.config.getoption("--real-model")
    if not real:
        model = tiny_model(tmp_path / "model").as_posix()
        text = text.replace("HuggingFaceTB/SmolLM2-135M-Instruct", model)
        text = text.replace("epochs: 4", "epochs: 1")
    assert bool(follow(text, tmp_path / "empty", figures=real)) == real
    assert_the_files_that_it_names_exist(text, tmp_path / "empty")
