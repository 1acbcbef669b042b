"""The copies of a study's rows that lie outside its record, anywhere in the workspace."""

import csv
import os
import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from io import StringIO
from pathlib import Path

from beforehand.analysis.gold_labels import ID
from beforehand.digests import digest_file
from beforehand.files import write_whole
from beforehand.ledger.erased_ids import Mentions
from beforehand.ledger.paths import StudyPaths
from beforehand.report import saving
from beforehand.study.review.report import remove_report
from beforehand.study.share.bundle import is_bundle_of
from beforehand.tables.readers import formats

_SHEET = re.compile(rf'\ufeff?"?{ID}"?([,;\t])')
_DOCUMENTS = (".md", ".tex", ".html", ".ipynb", ".log", ".py", ".r", ".rmd", ".qmd")
_CHUNK = 1 << 22


def workspace_files(workspace: Path, *, nested: bool) -> Iterator[Path]:
    """Its files, less hidden folders, installed packages and, unless `nested`, workspaces."""
    for folder, folders, files in os.walk(workspace):
        other = "prereg" in folders and Path(folder) != workspace and not nested
        if other or "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = sorted(n for n in folders if not n.startswith((".", "node_modules")))
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(files)))


def remove_outputs(paths: StudyPaths) -> tuple[list[Path], list[Path]]:
    """Delete a study's report, exports and bundles. Give those files, and the edited ones kept."""
    removed, edited = remove_report(paths), list[Path]()
    files = list(workspace_files(paths.workspace, nested=False))
    moved = (f.parent for f in files if f.name == "osf.txt" or f.is_relative_to(paths.reports))
    known = (*saving.export_folders(paths.reports.resolve()), paths.reproduction)
    for folder in dict.fromkeys([*known, *moved]):
        deleted, kept = saving.remove_export(folder, paths.name)
        removed, edited = removed + deleted, edited + kept
    if [path.name for path in paths.reproduction.glob("*")] == [".gitignore"]:
        (paths.reproduction / ".gitignore").unlink()  # it stays while an edited file needs it
        paths.reproduction.rmdir()
    bundles = (f for f in files if f.suffix == ".zip" and is_bundle_of(f, paths.name))
    for path in filter(Path.is_file, (paths.earlier_results, *bundles)):
        path.unlink()
        removed.append(path)
    return removed, list(dict.fromkeys(edited))


def rewrite_sheets(
    workspace: Path, gone: Container[str], reword: Callable[[list[list[str]]], list[list[str]]]
) -> Iterator[Path]:
    """Take the rows whose ids are `gone` off each sheet that `label` wrote, and keep the labels."""
    for path in (f for f in workspace_files(workspace, nested=False) if f.suffix.lower() == ".csv"):
        with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            if not (header := _SHEET.match(start := file.readline(100))):
                continue
            text = (start + file.read()).removeprefix("\ufeff")
        rows = list(csv.reader(StringIO(text, newline=""), delimiter=header[1]))
        if (left := reword([row for row in rows if not (row and row[0] in gone)])) != rows:
            csv.writer(sheet := StringIO(), delimiter=header[1]).writerows(left)
            mark = "\ufeff" * start.startswith("\ufeff")
            write_whole(path, (mark + sheet.getvalue()).encode(errors="surrogateescape"))
            yield path


def names_unit(path: Path, mentions: Mentions) -> bool:
    """Whether a file's name or its text mentions a unit."""
    if mentions.found_in(path.name) or not path.is_file():
        return mentions.found_in(path.name)
    with path.open(encoding="utf-8", errors="replace") as file:
        chunks = iter(lambda: file.read(_CHUNK) + file.readline(_CHUNK), "")
        return any(map(mentions.found_in, chunks))


def other_copies(
    paths: StudyPaths, mentions: Mentions, was_source: Callable[[str], bool]
) -> Iterator[Path]:
    """The files that are not the study's, and name a unit or have the digest of its source."""
    for path in workspace_files(paths.workspace, nested=True):
        ours = path in (paths.registration, paths.ledger) or paths.contains(path)
        if not ours and (formats.is_data_file(path) or path.suffix.lower() in _DOCUMENTS):
            with suppress(OSError):
                if was_source(digest_file(path)) or names_unit(path, mentions):
                    yield path
