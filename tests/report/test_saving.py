"""Reports and exports replace their own files, and nobody else's."""

import pytest

from beforehand.errors import Refusal
from beforehand.ledger.paths import StudyPaths
from beforehand.report import saving
from beforehand.report.exports import export
from beforehand.report.pages import render, render_index
from beforehand.study.mend.copies import remove_outputs
from tests.report.examples import frozen, full
from tests.workspace import SLEEP, Workspace, sleep_rows

# Enough of what release 0.1.0 wrote to be recognised.
OLD_HTML = "<meta content=\"default-src 'none'; img-src data:; script-src 'sha256-AAAA'\">"
OLD_MARKDOWN = "Made by beforehand 0.1.0. The figures are in report.html, and every number is in"
OLD_FORM = "Other\n-----\nThese answers come from version 1 of the registration practice, frozen"
OLD_RESULTS = "The analysis was preregistered (frozen 2030-01-02 03:04 UTC, SHA-256 ab"


def with_results():
    return frozen(attempts=full().attempts)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("name", ["report.html", "report.md", "result.json"])
def test_a_report_is_refused_whole_where_a_users_file_has_one_of_its_names(tmp_path, name):
    render(frozen(), tmp_path)
    (tmp_path / name).write_text("my own notes")
    before = contents(tmp_path)
    with pytest.raises(Refusal, match=f"{name} is not a file as Beforehand wrote it"):
        render(full(), tmp_path)
    assert contents(tmp_path) == before


def test_a_users_own_index_is_left_alone_with_a_note(tmp_path, capsys):
    (tmp_path / "index.html").write_text("<h1>Our lab</h1>")
    render_index([frozen()], tmp_path)
    assert (tmp_path / "index.html").read_text() == "<h1>Our lab</h1>"
    assert "was left alone" in capsys.readouterr().err


def test_pages_of_the_first_release_are_replaced(tmp_path):
    write(tmp_path, {"report.html": OLD_HTML, "index.html": OLD_HTML, "report.md": OLD_MARKDOWN})
    render(frozen(), tmp_path)
    render_index([frozen()], tmp_path)
    assert all(b"Does practice help?" in data for data in contents(tmp_path).values())


def test_a_page_that_the_first_release_made_from_a_users_template_is_replaced(tmp_path):
    write(tmp_path, {"out/report.md": "Lab: old", "out/result.json": '{"ledger_head": ""}'})
    write(tmp_path, {"own/report.md": "Lab: {{ result.study }}"})
    render(frozen(), tmp_path / "out", overrides=tmp_path / "own")
    assert (tmp_path / "out/report.md").read_text("utf-8").startswith("Lab: practice")


@pytest.mark.parametrize("command", [render, export])
def test_files_with_git_conflict_markers_are_replaced(tmp_path, command):
    command(frozen(), tmp_path)
    clean = contents(tmp_path)
    for path, data in clean.items():
        path.write_bytes(b"<<<<<<< HEAD\n%b=======\n%b>>>>>>> theirs\n" % (data, data))
    command(frozen(), tmp_path)
    assert contents(tmp_path) == clean


@pytest.mark.parametrize("earlier", [{}, {"osf.txt": OLD_FORM}])
def test_an_export_leaves_a_users_own_results_alone(tmp_path, earlier):
    write(tmp_path, earlier | {"results.tex": r"Sleep rose by \beforehand{practice}{gain.low}."})
    before = contents(tmp_path)
    with pytest.raises(Refusal, match=r"results\.tex is not a file.*another folder"):
        export(with_results(), tmp_path)
    assert contents(tmp_path) == before


def test_an_exported_file_that_was_edited_is_not_overwritten(tmp_path):
    export(with_results(), tmp_path)
    with (tmp_path / "results.tex").open("a") as file:
        file.write("A sentence of my own.")
    with pytest.raises(Refusal, match=r"results\.tex"):
        export(with_results(), tmp_path)


def test_an_export_replaces_the_previous_one_even_after_git_changed_its_line_ends(tmp_path):
    export(with_results(), tmp_path)
    for path, data in contents(tmp_path).items():
        path.write_bytes(data.replace(b"\n", b"\r\n"))
    (tmp_path / "paper.tex").write_text("mine")
    export(frozen("!"), tmp_path)
    assert "help?!" in (tmp_path / "osf.txt").read_text("utf-8")
    assert [path.name for path in tmp_path.glob("*.tex")] == ["paper.tex"]


def test_an_export_of_the_first_release_is_replaced_but_not_a_users_figure(tmp_path):
    figures = {"figures/old.pdf": "Matplotlib", "figures/mine.pdf": "Matplotlib /CreationDate"}
    write(tmp_path, figures | {"osf.txt": OLD_FORM, "results.tex": OLD_RESULTS})
    export(with_results(), tmp_path)
    assert "audit found no deviation" in (tmp_path / "results.tex").read_text("utf-8")
    assert [path.name for path in tmp_path.glob("figures/*")] == ["mine.pdf"]


def test_an_edit_to_an_export_of_the_first_release_outlasts_exporting_and_erasing(tmp_path):
    edited = OLD_RESULTS + "…). A paragraph of my own."
    write(tmp_path, {"osf.txt": OLD_FORM, "results.tex": edited})
    both = [tmp_path / "osf.txt", tmp_path / "results.tex"]
    assert saving.remove_export(tmp_path, "practice") == ([], both)
    for _ in range(2):
        export(with_results(), tmp_path)
    (copy,) = tmp_path.glob("export-0.1.0-*/results.tex")
    assert copy in saving.remove_export(tmp_path, "practice")[1]
    assert copy.read_text() == edited


def test_an_interrupted_export_can_be_repeated(tmp_path, monkeypatch):
    saving.save_export(tmp_path, {"a.txt": "1", "b.txt": "1"})
    write_whole = saving.write_whole

    def interrupted(path, data):
        if path.name == "b.txt":
            raise KeyboardInterrupt
        write_whole(path, data)

    monkeypatch.setattr(saving, "write_whole", interrupted)
    with pytest.raises(KeyboardInterrupt):
        saving.save_export(tmp_path, {"a.txt": "2", "b.txt": "2"})
    monkeypatch.undo()
    paths = saving.save_export(tmp_path, {"a.txt": "3", "b.txt": "3"})
    assert [path.read_text() for path in paths] == ["3", "3"]


def test_removing_a_studys_outputs_reaches_every_export_and_keeps_what_was_edited(tmp_path):
    study = Workspace(tmp_path.resolve(), SLEEP)
    study.cli("freeze")
    study.add(sleep_rows())
    study.cli("report")
    study.cli("export", "--to", study.root / "paper")
    edited, own = study.write("paper/results.tex", "edited"), study.write("paper/main.tex", "own")
    _, kept = remove_outputs(StudyPaths(study.root, "study"))
    assert kept == [edited]
    assert {path for path in contents(study.root / "paper") if path.name[0] != "."} == {edited, own}
    assert not list(study.reports.glob("[!.]*"))
    assert "soporifics" not in (study.root / "reports/index.html").read_text("utf-8")
