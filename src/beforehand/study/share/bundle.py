"""The bundle: one archive for a reviewer, which is unpacked without being trusted."""

import posixpath
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from beforehand.calls import argument
from beforehand.digests import digest_bytes, digest_file
from beforehand.errors import Refusal
from beforehand.files import replacing
from beforehand.ledger.paths import StudyPaths, setup_of, stays_inside
from beforehand.ledger.record import Record
from beforehand.report.saving import without_index_link
from beforehand.scripts import read_script
from beforehand.study.access import appending
from beforehand.study.review.report import publish
from beforehand.values import Value

MOST_FILES = 100_000
MOST_BYTES = 20 * 10**9
_MOST_COMPRESSION = 500
_MANIFEST = "manifest.json"
_LARGEST_MANIFEST = 10**8
_DAMAGE = (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, FileNotFoundError)
_REPORTS = ("report.html", "report.md", "result.json", "earlier-results.json")


class Manifest(Value):
    format: Literal[1] = 1
    study: str
    files: dict[str, str]


def write_bundle(paths: StudyPaths, path: str | Path | None, *, weights: bool) -> Path:
    """Render a fresh report, and pack it with the record."""
    target = Path(path) if path else paths.workspace / f"{paths.name}.bundle.zip"
    _check_target(target, paths.name)
    # An archive cannot carry all the evidence of a broken ledger, so it would hide some.
    with appending(paths) as writer:
        publish(writer)
        _pack(writer, target, weights=weights)
    return target


def _check_target(target: Path, study: str) -> None:
    """Refuse a name that is not a zip archive's, or that anything but this study's bundle has."""
    if target.suffix != ".zip":
        raise Refusal(f"a bundle is a zip archive; end the name {target} with .zip")
    if target.exists() and not (target.is_file() and is_bundle_of(target, study)):
        raise Refusal(
            f"{target} is not this study's bundle as Beforehand wrote it, so it is not "
            f"overwritten; move it, or name another file with {argument('path')}"
        )


def is_bundle_of(path: Path, study: str) -> bool:
    try:
        with ZipFile(path) as archive, archive.open(_MANIFEST) as file:
            manifest = Manifest.model_validate_json(file.read(_LARGEST_MANIFEST))
            return manifest.study == study and {*archive.namelist()} <= {*manifest.files, _MANIFEST}
    except (KeyError, *_DAMAGE):
        return False


def _pack(record: Record, target: Path, *, weights: bool) -> None:
    """Only what the ledger names goes in, with the registration, its scripts and the report."""
    paths = record.paths
    wanted = [paths.registration, paths.ledger, paths.head]
    wanted += (paths.reports / name for name in _REPORTS)
    wanted += (paths.path(s) for s in record.history.files if weights or ".safetensors" not in s)
    wanted += _script_files(record)
    files = {paths.shown(path): path for path in wanted if path.is_file()}
    page_name = paths.shown(page := paths.reports / "report.html")
    alone = without_index_link(page.read_text("utf-8")).encode() if page_name in files else b""
    digests = {
        n: digest_bytes(alone) if n == page_name else digest_file(p) for n, p in files.items()
    }
    manifest = Manifest(study=paths.name, files=digests)
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(target) as draft,
        ZipFile(draft, "w", ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
        for name, path in files.items():
            if name == page_name:
                archive.writestr(name, alone)
            else:
                archive.write(path, name)


def _script_files(record: Record) -> Iterator[Path]:
    """The setup holds each script's frozen text. Its file goes in too, to be read and audited."""
    setup = record.setup(setup_of(record.history.versions[-1].event.version))
    for name in setup.contract.scripts if setup else ():
        with suppress(Refusal):
            read_script(record.paths.workspace, name)
            if stays_inside(name := posixpath.normpath(name)):
                yield record.paths.workspace / name


@contextmanager
def opened(bundle: Path) -> Iterator[tuple[StudyPaths, list[str]]]:
    """Unpack a bundle into a temporary folder, and list the files unlike its manifest."""
    with TemporaryDirectory(prefix="beforehand-") as name:
        folder = Path(name).resolve()
        try:
            members = _unpack(bundle, folder)
            manifest = Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
        except _DAMAGE:
            raise Refusal(f"{bundle} is damaged, or is no bundle; ask for it again") from None
        held = {member: digest_file(folder / member) for member in members if member != _MANIFEST}
        yield (
            StudyPaths(folder, manifest.study),
            [
                f"{member} is not as the bundle's manifest lists it."
                for member in manifest.files | held
                if manifest.files.get(member) != held.get(member)
            ],
        )


def _unpack(bundle: Path, folder: Path) -> list[str]:
    """Every member becomes a plain file, so a link in the archive leads nowhere."""
    with ZipFile(bundle) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        allowed = min(MOST_BYTES, 10**8 + _MOST_COMPRESSION * bundle.stat().st_size)
        if len(members) > MOST_FILES or sum(member.file_size for member in members) > allowed:
            raise Refusal(
                f"{bundle} unpacks to more than a bundle may: {MOST_FILES:,} files, "
                f"{MOST_BYTES // 10**9} GB, and {_MOST_COMPRESSION} times its own size"
            )
        for member in members:
            if not stays_inside(member.filename):
                raise Refusal(f"{bundle} names a file outside itself, {member.filename!r}")
        for member in members:
            (folder / member.filename).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as packed, (folder / member.filename).open("xb") as file:
                shutil.copyfileobj(packed, file)
    return [member.filename for member in members]
