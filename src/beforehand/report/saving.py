"""Write and remove reports and exports, without touching a file that Beforehand did not write.

A report's files are recognised by their content, so that they can be replaced after a git
conflict. People edit exports, so those are recognised by a list of their digests.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from beforehand.calls import argument
from beforehand.errors import Refusal
from beforehand.files import write_whole
from beforehand.progress import note

MARK = "Written by Beforehand, layout"
"""Every page ends with these words in a comment, whatever template made it."""
PAGES = ("report.html", "report.md")
_DIGESTS = ".beforehand-files"
_KEPT = "export-0.1.0-"
_FOLDERS = ".export-folders"
_DIGEST_LINE = re.compile(r"^([0-9a-f]{64})  ((?:figures/)?\w[\w.-]*)$", re.MULTILINE)

# Release 0.1.0 left no mark and no list, so its files are known by what only it wrote.
_FIRST_PAGES = "img-src data:; script-src 'sha256-|The figures are in report.html, and every number"
_FIRST_FORMS = r"(?s).*\nThese answers come from version \d+ of the registration "
_FIRST_TABLES = r"% There are none\.\n\Z|\{\\small\n\\begin\{longtable\}\{p\{\\dimexpr"
_FIRST_EXPORTS = {
    "osf.txt": _FIRST_FORMS,
    "aspredicted.txt": _FIRST_FORMS,
    "results.md": r"## Results\n\nThe analysis was preregistered \(frozen ",
    "results.tex": r"The analysis was preregistered \(frozen ",
    "numbers.tex": r"% \\beforehand\{STUDY\}\{KEY\} is one of",
    "estimates.tex": _FIRST_TABLES,
    "deviations.tex": _FIRST_TABLES,
    "example.tex": "% Compile this to see the pieces",
    "posterior.nc": "",
}
_FIRST_FIGURES = "(?s)(?=.*Matplotlib)(?!.*(dc:date|CreationDate))"


def without_index_link(page: str) -> str:
    """Give a report's page as a bundle holds it, with no index beside it to link to."""
    return re.sub(
        r'<span id="index" [^<>]*> · <a href="\.\./index\.html">All studies</a></span>', "", page
    )


def save_report(folder: Path, files: Mapping[str, str], templated: Collection[str]) -> None:
    """Write a report's files. `templated` names the pages that the user's templates make."""
    ours = _report_files(folder)
    if "result.json" in ours and not any(MARK in _text(folder / name) for name in PAGES):
        ours += templated  # release 0.1.0 may have made these with none of its own words
    _refuse_others(folder, files, ours, "move it, and run the command again")
    _write(folder, files)


def save_index(folder: Path, page: str) -> None:
    """Write index.html, unless the user keeps a page of their own under that name."""
    path = folder / "index.html"
    if _is_taken(path) and not _is_our_page(path):
        note(f"{path} is not Beforehand's, and was left alone; move it to get an index of studies")
    else:
        _write(folder, {path.name: page})


def save_export(
    folder: Path,
    files: Mapping[str, str | bytes],
    fix: str | None = None,
) -> tuple[Path, ...]:
    """Write an export, and remove what is left of the previous one. An edited file is refused."""
    digests = {name: _digest(_bytes(content)) for name, content in files.items()}
    unlisted = _first_export(folder)
    previous = unlisted | _export_files(folder, digests)
    fix = fix or f"move it, or export to another folder with {argument('folder')}"
    _refuse_others(folder, files, previous, fix)
    if unlisted:
        kept = folder / f"{_KEPT}{_digest(_listed(unlisted.items()).encode())[:8]}"
        _write(kept, {name: (folder / name).read_bytes() for name in unlisted})
        note(f"The export of release 0.1.0 was copied to {kept}, in case you had edited it")
    # Both sets are listed while the files change, so that an interrupted export can be repeated.
    _write(folder, {_DIGESTS: _listed([*previous.items(), *digests.items()]), **files})
    for name in previous.keys() - files.keys():
        (folder / name).unlink()
    _write(folder, {_DIGESTS: _listed(digests.items())})
    return tuple(folder / name for name in files)


def remove_report(folder: Path) -> list[Path]:
    """Delete the report in a study's folder, and return the paths that were deleted."""
    return _remove(folder, _report_files(folder))


def remove_export(folder: Path, study: str) -> tuple[list[Path], list[Path]]:
    """Delete a study's export from a folder. Return the deleted files, and those that were
    kept because they have been edited, or may have been.
    """
    if re.search(rf"of the registration (?!{re.escape(study)}, )\S+, ", _text(folder / "osf.txt")):
        return [], []  # another study has been exported here since
    unlisted = _first_export(folder)
    removed = _remove(folder, _export_files(folder, {}))
    listed = sorted({folder / name for _, name in _DIGEST_LINE.findall(_text(folder / _DIGESTS))})
    if not (edited := [path for path in listed if path.is_file()]):
        (folder / _DIGESTS).unlink(missing_ok=True)
    kept = [path for path in sorted(folder.glob(f"{_KEPT}*/**/*")) if path.is_file()]
    return removed, [*edited, *(folder / name for name in sorted(unlisted)), *kept]


def export_folders(reports: Path) -> list[Path]:
    """List the folders that the study whose report is in `reports` has been exported to."""
    return [Path(os.path.normpath(reports / line)) for line in ["export", *_remembered(reports)]]


def remember_export(reports: Path, folder: Path) -> None:
    """Add a folder to that list, so that `erase` can find what was exported."""
    folder, reports = folder.resolve(), reports.resolve()
    # A relative path means the same in another clone, and names no home folder.
    path = Path(os.path.relpath(folder, reports) if folder.drive == reports.drive else folder)
    if lines := sorted({*_remembered(reports), path.as_posix()} - {"export"}):
        _write(reports, {_FOLDERS: "".join(f"{line}\n" for line in lines)})


def _remembered(reports: Path) -> list[str]:
    """Read the list of export folders, without the marker lines of any git conflict."""
    return re.findall(r"(?m)^(?![<=|>]{7}).+", _text(reports / _FOLDERS))


def _report_files(folder: Path) -> list[str]:
    pages = [name for name in PAGES if _is_our_page(folder / name)]
    return [*pages, "result.json"] if '"ledger_head"' in _text(folder / "result.json") else pages


def _is_our_page(path: Path) -> bool:
    text = _text(path)
    return MARK in text or bool(re.search(_FIRST_PAGES, text))


def _export_files(folder: Path, wanted: Mapping[str, str]) -> dict[str, str]:
    """Map the files that are as an export left them, or as `wanted` already, to their digests."""
    listed = {(name, digest) for digest, name in _DIGEST_LINE.findall(_text(folder / _DIGESTS))}
    known, names, found = listed | wanted.items(), dict(listed), {}
    for name in (name for name in {*names, *wanted} if (folder / name).is_file()):
        data = (folder / name).read_bytes()
        # Both sides of a conflict are in git, so nothing is lost with it.
        if (name, _digest(data)) in known or (name in names and re.search(rb"(?m)^>{7} ", data)):
            found[name] = _digest(data)
    return found


def _first_export(folder: Path) -> dict[str, str]:
    """The same for an export of release 0.1.0, in which an edit cannot be noticed."""
    if (folder / _DIGESTS).exists() or not re.match(_FIRST_FORMS, _text(folder / "osf.txt")):
        return {}
    figures = {f"figures/{path.name}": _FIRST_FIGURES for path in folder.glob("figures/*")}
    return {
        name: _digest((folder / name).read_bytes())
        for name, pattern in (_FIRST_EXPORTS | figures).items()
        if (folder / name).is_file() and re.match(pattern, _text(folder / name))
    }


def _refuse_others(folder: Path, names: Iterable[str], ours: Collection[str], fix: str) -> None:
    if others := [name for name in names if name not in ours and _is_taken(folder / name)]:
        more = f" (nor are {', '.join(others[1:])})" if others[1:] else ""
        raise Refusal(
            f"{folder / others[0]} is not a file as Beforehand wrote it{more}, "
            f"so nothing was written; {fix}"
        )


def _is_taken(path: Path) -> bool:
    return path.exists() and (path.is_dir() or path.stat().st_size > 0)


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _digest(data: bytes) -> str:
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()  # git may convert line ends


def _listed(digests: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(set(digests)))


def _write(folder: Path, files: Mapping[str, str | bytes]) -> None:
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_whole(folder / name, _bytes(content))
    except OSError as error:
        raise Refusal(
            f"cannot write in {folder}: {error.strerror}; make it a writable folder with room"
        ) from error


def _remove(folder: Path, names: Iterable[str]) -> list[Path]:
    paths = [folder / name for name in sorted(names)]
    for path in paths:
        path.unlink()
    return paths
