import json
import sys
from zipfile import ZipFile

import pytest

from beforehand.digests import digest_file
from tests.workspace import SCRIPTED, SLEEP, Workspace, script_writing, sleep_rows, with_block

CONVERT = """\
import glob, os, shutil
open("shift.txt").read()
shutil.copyfile(glob.glob("raw/*")[0], os.environ["BEFOREHAND_OUTPUT"])
"""
HEADER, *LINES = sleep_rows().splitlines()
RAW = "\n".join([f"{HEADER},email", *(f"{line},ann@example.org" for line in LINES)]) + "\n"


def study_with(root, script, run="command: python make.py", **files):
    study = Workspace(root, with_block(SLEEP, f"run:\n  experiment: command\n  {run}"))
    for name, text in {"make.py": script, "shift.txt": "0", **files}.items():
        study.write(name, text)
    study.cli("freeze")
    return study


def job(study):
    events = (json.loads(line)["event"] for line in study.ledger.read_text().splitlines())
    return next(event for event in events if event["type"] == "job")


@pytest.mark.parametrize(
    "read",
    [
        "open('shift.txt')",
        "import pathlib; pathlib.Path('shift.txt').read_text(); open('shift.txt', 'w').write('5')",
        "import subprocess, sys; subprocess.run([sys.executable, '-c', 'open(\"shift.txt\")'])",
    ],
)
def test_an_edit_after_freezing_to_a_file_that_the_script_opens_is_a_deviation(tmp_path, read):
    study = study_with(tmp_path, script_writing(sleep_rows(), read))
    study.write("shift.txt", "5")
    study.cli("run")
    study.write("shift.txt", "0")
    assert study.deviation("setting_changed")["touches"] == ["input.shift.txt"]


def test_a_module_imported_by_a_computed_name_is_watched_through_its_cache(tmp_path):
    script = script_writing(sleep_rows(), "__import__('ru' + 'le')")
    study = study_with(tmp_path, script, **{"rule.py": "x = 1"})
    study.write("rule.py", "x = 2")
    study.cli("run")
    assert study.deviation("setting_changed")["touches"] == ["input.rule.py"]


def test_unread_files_and_the_runs_own_products_are_no_deviation(tmp_path):
    then = "open('state', 'w').write('2'); open('state').read(); open('log', 'a').write('x')"
    study = study_with(tmp_path, script_writing(sleep_rows(), then), state="1", log="")
    for name in ("shift.txt", "state", "log"):
        study.write(name, "edited")
    study.cli("run")
    assert (study.kinds(), [*job(study)["inputs"]]) == ([], ["make.py"])


def test_an_amendment_before_the_run_freezes_the_edited_input(tmp_path):
    study = study_with(tmp_path, script_writing(sleep_rows(), "open('shift.txt')"))
    study.write("shift.txt", "5")
    study.cli("amend", "--reason", "a better shift")
    study.cli("run")
    assert study.kinds() == []


def test_what_was_read_is_recorded_and_bundled_without_unregistered_columns(tmp_path):
    run = "command: python make.py\n  files: [config.toml]"
    study = study_with(tmp_path, CONVERT, run, **{"config.toml": "a = 1", "shift.txt": "a secret"})
    raw = study.write("raw/Ann Lee.csv", RAW)
    assert "email" in study.cli("run").err
    assert study.kinds() == []
    inputs = job(study)["inputs"]
    assert digest_file(raw) in inputs.values()
    assert inputs["shift.txt"] == digest_file(tmp_path / "shift.txt")

    study.cli("bundle", "--to", tmp_path / "bundle.zip")
    with ZipFile(tmp_path / "bundle.zip") as bundle:
        held = {name: bundle.read(name).decode() for name in bundle.namelist()}
    copies = {
        name.partition("inputs/")[2]: text for name, text in held.items() if "inputs/" in name
    }
    assert (copies.pop("make.py"), copies.pop("config.toml")) == (CONVERT, "a = 1")
    assert [text.replace('"', "") for text in copies.values()] == [sleep_rows()]
    study.commit()
    tracked = [
        name for name in study.git("ls-files").splitlines() if name.startswith(("data", "."))
    ]
    everything = "".join([*held, *held.values(), *((tmp_path / n).read_text() for n in tracked)])
    assert not any(text in everything for text in ("ann@example", "Ann Lee", "a secret"))
    assert next(tmp_path.glob(".beforehand/**/rows.csv")).read_text() == RAW


@pytest.mark.parametrize("pattern", ["keys.py", "lab/"])
def test_code_that_git_ignores_is_recorded_only_by_its_digest(tmp_path, pattern):
    files = {"lab/keys.py": "KEY = 'made up'", "lab/notes.txt": "", ".gitignore": pattern}
    study = study_with(tmp_path, script_writing(sleep_rows(), "import lab.keys"), **files)
    study.git("init", "-q")
    study.cli("run")
    assert [path.name for path in study.data.rglob("*.py")] == ["make.py"]
    assert digest_file(tmp_path / "lab/keys.py") in job(study)["inputs"].values()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_the_record_says_so_when_a_program_could_not_be_watched(tmp_path):
    files = {"make.sh": 'cp rows.csv "$BEFOREHAND_OUTPUT"', "rows.csv": sleep_rows()}
    study = study_with(tmp_path, "", "command: sh make.sh", **files)
    assert "under run.files" in study.cli("run", "--pilot", "--dry-run").err
    study.cli("run")
    assert "not seen" in job(study)["provenance"]["files opened by name"]
    assert "no Python process" in (study.reports / "report.html").read_text()


def test_the_users_own_sitecustomize_still_runs(tmp_path, monkeypatch):
    study = Workspace(tmp_path, SCRIPTED)
    study.write("site/sitecustomize.py", "import sys; sys.customised = True")
    study.write("make.py", script_writing(sleep_rows(), "import sys; assert sys.customised"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    study.cli("run", "--pilot")


@pytest.mark.parametrize("litter", [".DS_Store", "Thumbs.db", "._a.txt", "~$a.xlsx", ".a.txt.swp"])
def test_what_a_system_leaves_in_a_listed_folder_is_not_code(tmp_path, litter):
    files = {"stimuli/a.txt": "a", f"stimuli/{litter}": "1"}
    run = "command: python make.py\n  files: [stimuli]"
    study = study_with(tmp_path, script_writing(sleep_rows()), run, **files)
    assert litter not in (study.frozen / "v1.json").read_text()


@pytest.mark.parametrize(
    "line",
    [r"python scripts\run.py", r"python .\scripts\run.py", r"[python, scripts\run.py]"],
)
def test_a_path_may_be_written_with_backslashes(tmp_path, line):
    run = f"command: {line}\n  files: ['scripts\\*.py']"
    study = study_with(tmp_path, "", run, **{"scripts/run.py": script_writing(sleep_rows())})
    study.cli("run")
    assert [*job(study)["inputs"]] == ["scripts/run.py"]


def test_a_backslash_that_is_no_path_reaches_the_script(tmp_path):
    check = r"import sys; assert sys.argv[1:] == ['a b', r'\d+', r'x\y'], sys.argv"
    run = r"command: python make.py a\ b '\d+' x\\y"
    study_with(tmp_path, script_writing(sleep_rows(), check), run).cli("run")


def test_the_copy_of_a_raw_table_has_no_id_that_the_script_masked(tmp_path):
    study = study_with(tmp_path, script_writing(sleep_rows(), "open('raw.csv')"))
    study.write("raw.csv", RAW.replace("p3,", "Ann Lee,"))
    study.cli("run")
    (copy,) = study.data.glob("*/jobs/*/inputs/*.csv")
    assert ("p2" in copy.read_text(), "Ann" in copy.read_text()) == (True, False)


def test_a_further_table_beside_the_output_stays_private(tmp_path):
    beside = (
        "folder = pathlib.Path(os.environ['BEFOREHAND_OUTPUT']).parent\n"
        "(folder / 'people.csv').write_text('email\\nsomeone@example.org')\n"
        "(folder / 'figure.svg').write_text('<svg/>')"
    )
    study = Workspace(tmp_path, SCRIPTED)
    study.write("make.py", script_writing(sleep_rows(), beside))
    study.cli("freeze")
    assert "people.csv" in study.cli("run").err
    stored = {path.name for path in study.data.rglob("*")}
    assert ("figure.svg" in stored, "people.csv" in stored) == (True, False)
    assert list(tmp_path.glob(".beforehand/**/people.csv"))
