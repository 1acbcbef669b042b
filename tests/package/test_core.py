"""The core alone, as a user meets it: in a new process, outside the checkout."""

import subprocess

import pytest

from tests.workspace import SCRIPTED, SLEEP, Workspace, sleep_rows, without

# The extras are barred, so this holds the same whether they are installed or not.
EXTRAS = ("torch", "transformers", "peft", "datasets", "anthropic", "pypdf", "ray")


def run(workspace, *commands):
    command = without(*EXTRAS, commands=commands)
    return subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)


def test_own_data_reach_a_posterior_and_a_paper_with_no_librarys_warning(tmp_path):
    workspace = Workspace(tmp_path, SLEEP.replace("bayes: false", ""))
    workspace.write("rows.csv", sleep_rows())
    steps = (["freeze"], ["add", "rows.csv"], ["report"], ["export"], ["verify"])
    done = run(workspace, *([verb, "study", *rest] for verb, *rest in steps))
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stderr.splitlines() if "posterior" not in line] == []
    assert (workspace.reports / "export" / "posterior.nc").is_file()
    assert workspace.result()["posterior"]["converged"]


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["demo"], "[lm]"),
        (["draft", "make.py"], "[claude]"),
        (["run", "study", "--pilot", "--ray", "unused"], "[ray]"),
    ],
)
def test_anything_else_names_the_extra_that_it_needs(tmp_path, arguments, extra):
    workspace = Workspace(tmp_path, SCRIPTED)
    workspace.write("make.py", "pass")
    before, done = workspace.snapshot(), run(workspace, arguments)
    assert (done.returncode, extra in done.stderr) == (2, True), done.stderr
    assert workspace.snapshot() == before
