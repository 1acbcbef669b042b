"""Digests the workspace at freezing, to tell later whether a file that a script read was edited."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from beforehand.contract import Contract
from beforehand.digests import digest_file, digest_json
from beforehand.experiments import Input
from beforehand.experiments.imports import is_litter
from beforehand.ledger.events import Difference
from beforehand.ledger.paths import StudyPaths, study_names
from beforehand.ledger.setup import Setup
from beforehand.progress import note

_MOST_FILES = 20_000
_LARGEST_HASHED = 100_000_000
_SHORT = 16


def workspace_digests(contract: Contract, paths: StudyPaths) -> dict[str, str]:
    """Digest the workspace's files at freezing, since nobody yet knows which a script will open.

    A file is listed by the digest of its name, because a name may identify a person.
    """
    if not (contract.run and contract.run.experiment == "command"):
        return {}
    found = list(islice(_files(paths), _MOST_FILES + 1))
    if len(found) > _MOST_FILES:
        note(
            f"The workspace has over {_MOST_FILES:,} files, so later edits to the deepest will go "
            "unnoticed. List under run.files any that the script reads."
        )
    digests = {}
    for path in found[:_MOST_FILES]:
        with suppress(OSError):  # the script could not read it either
            digests[_key(paths.shown(path))] = _size_if_large(path) or digest_file(path)[:_SHORT]
    return digests


def edited_inputs(inputs: Sequence[Input], frozen: Setup, workspace: Path) -> dict[str, Difference]:
    """Find the files that were there at freezing, and were different when the job read them."""
    differences = {}
    for file in inputs:
        before = frozen.workspace.get(_key(file.path))
        now = _size_if_large(workspace / file.path) or file.digest[:_SHORT]
        if before not in (None, now) and f"./{file.path}" not in frozen.code:
            differences[f"input.{file.path}"] = Difference(registered=before, actual=now)
    return differences


def was_frozen(file: Input, frozen: Setup) -> bool:
    return _key(file.path) in frozen.workspace or f"./{file.path}" in frozen.code


def describe_inputs(inputs: Sequence[Input], frozen: Setup | None) -> dict[str, str]:
    """Say, for the report, how many inputs the freeze cannot vouch for."""
    if not (inputs and frozen):
        return {}
    unfrozen = sum(not was_frozen(file, frozen) for file in inputs)
    return {"files read": f"{len(inputs):,}, of which {unfrozen:,} had no digest frozen"}


def _files(paths: StudyPaths) -> Iterator[Path]:
    """Yield the user's own files, the shallowest first."""
    workspace = paths.workspace
    ours = {StudyPaths(workspace, name).data for name in study_names(workspace)}
    ours |= {paths.registration.parent, paths.reports.parent}
    folders = deque([workspace])
    while folders:
        with suppress(OSError):
            for path in sorted(folders.popleft().iterdir()):
                if path.name.startswith(".") or is_litter(path.name) or path in ours:
                    continue
                if path.is_file():
                    yield path
                elif path.is_dir() and not _is_environment(path):
                    folders.append(path)


def _is_environment(folder: Path) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    return folder.name == "node_modules" or any((folder / mark).exists() for mark in marks)


def _key(name: str) -> str:
    return digest_json(name)[:_SHORT]


def _size_if_large(path: Path) -> str | None:
    size = path.stat().st_size if path.is_file() else 0
    return f"{size:,} bytes" if size > _LARGEST_HASHED else None
