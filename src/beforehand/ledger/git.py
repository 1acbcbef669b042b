"""A ledger's history in git. Only plumbing is called, which runs no hook, filter or pager."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from beforehand.ledger.chain import Entry, parse_chain, read_line
from beforehand.ledger.paths import StudyPaths

# A repository that someone else sent may name programs in its configuration.
_GIT = (
    "git",
    "-c",
    "core.quotePath=false",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "log.showSignature=false",
)
_SETTINGS = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_LITERAL_PATHSPECS": "1"}
_BLOBS_AT_ONCE = 32
_ADDED_LINES = ("--root", "-r", "-p", "--text", "--no-ext-diff", "--no-textconv", "-U0")
_LEDGER_HEADING = re.compile(
    r'\+\+\+ "?b/(?P<folder>(?:.*/)?)prereg/(?P<study>[\w.-]+)\.ledger\.jsonl"?\t?'
)


class CommittedEntry(NamedTuple):
    """An event that a commit added to a study's ledger."""

    commit: str
    study: str
    """Its name or, in another workspace, that workspace's folder in the repository and its name."""
    here: bool
    """Whether it is a study of this workspace."""
    entry: Entry


@dataclass(frozen=True)
class Commit:
    id: str
    added: tuple[str, ...]
    """The hashes of the events that it added to the ledger."""


def current_commit(workspace: Path) -> str | None:
    return git(workspace, "rev-parse", "--verify", "--quiet", "HEAD").decode().strip() or None


def ignored_paths(workspace: Path) -> set[Path]:
    """The files and whole folders inside the workspace that git ignores, by relative path."""
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = git(workspace, "ls-files", *options).split(b"\0")
    return {Path(os.fsdecode(name)) for name in names} - {Path()}


def commits_of(paths: StudyPaths) -> list[Commit]:
    """The commits behind HEAD that added to the ledger, oldest first."""
    path = paths.shown(paths.ledger)
    order = ("--full-history", "--topo-order", "--reverse")
    ids = git(paths.workspace, "rev-list", *order, "HEAD", "--", path).split()
    added = defaultdict(list)
    for commit, _, line in _added_lines(paths.workspace, ids, "--", path):
        if (read := read_line(line)) and read.intact:
            added[commit].append(read.entry.hash)
    return [Commit(commit, tuple(hashes)) for commit, hashes in added.items()]


def stashed_entries(paths: StudyPaths) -> list[tuple[str, Entry]]:
    """Each event that a stash added to the ledger, with the stash's commit."""
    stashes = git(paths.workspace, "rev-list", "--walk-reflogs", "refs/stash", "--").split()
    path, stashed = paths.shown(paths.ledger), list[tuple[str, Entry]]()
    for stash in map(bytes.decode, stashes):
        # A stash's first parent is what it was made on, and its third holds untracked files.
        names = (f"{stash}{parent}:./{path}" for parent in ("^1", "", "^3"))
        base, *ledgers = (parse_chain(text).entries for text in blobs(paths.workspace, names))
        held = {entry.hash for entry in base}
        stashed += ((stash, e) for entries in ledgers for e in entries if e.hash not in held)
    return stashed


def committed_entries(workspace: Path, known: Container[str]) -> list[CommittedEntry]:
    """Each event that any commit added to any ledger, but for those whose hashes are `known`.

    That takes in every branch and stash, and the commits that were dropped and not yet pruned.
    """
    listing = ("--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)")
    ids = re.findall(rb"(?m)^commit (\w+)$", git(workspace, "cat-file", *listing))
    folder = git(workspace, "rev-parse", "--show-prefix").decode(errors="replace").rstrip("\n")
    parsed, found = cache(read_line), []
    for commit, ledger, line in _added_lines(workspace, ids, "-m", "--", ":(top)*.ledger.jsonl"):
        if line[-66:-2].decode("latin-1") not in known and (read := parsed(line)):  # its hash
            here = ledger["folder"] == folder
            study = ledger["study"] if here else ledger["folder"] + ledger["study"]
            found.append(CommittedEntry(commit, study, here, read.entry))
    new = (each for each in found if each.entry.hash not in known)
    return sorted(new, key=lambda each: (each.entry.time, each.entry.number))


def _added_lines(
    workspace: Path, ids: Sequence[bytes], *options: str
) -> Iterator[tuple[str, re.Match[str], bytes]]:
    """Each line that some commits added to a ledger, with the commit and the ledger's path."""
    compare = ("--no-literal-pathspecs", "diff-tree", "--stdin", *_ADDED_LINES, *options)
    commits, commit, ledger = set(ids), "", None
    for line in git(workspace, *compare, given=b"\n".join([*ids, b""])).splitlines() if ids else ():
        if line in commits:
            commit = line.decode()
        elif line.startswith(b"+++ "):
            ledger = _LEDGER_HEADING.fullmatch(line.decode(errors="replace"))
        elif ledger and line.startswith(b"+"):
            yield commit, ledger, line[1:]


def commits_made_here(workspace: Path) -> set[str]:
    """The commits and stashes that were made in this clone, as far back as its reflog goes."""
    logged = ("rev-list", "--walk-reflogs")
    commits = git(workspace, *logged, "--all", "--grep-reflog=^commit")
    return set((commits + git(workspace, *logged, "refs/stash", "--")).decode().split())


def came_by_git(workspace: Path, files: Iterable[str]) -> bool:
    """Whether any of some files was last changed by a commit that was not made in this clone."""
    last = (git(workspace, "rev-list", "-1", "HEAD", "--", file).decode() for file in files)
    return not set("".join(last).split()) <= commits_made_here(workspace)


def files_in(workspace: Path, commit: str) -> Iterator[tuple[str, str]]:
    """The path and the blob id of each file that a commit holds, in the whole repository."""
    for line in git(workspace, "ls-tree", "-r", "-z", "--full-tree", commit).split(b"\0")[:-1]:
        details, _, path = line.decode(errors="replace").partition("\t")
        _, kind, blob = details.split()
        if kind == "blob":
            yield path, blob


def blobs(workspace: Path, names: Iterable[str]) -> Iterator[bytes]:
    """The content of each object, named by its id or as COMMIT:PATH. An absent one is empty."""
    wanted = list(names)
    for start in range(0, len(wanted), _BLOBS_AT_ONCE):
        some = wanted[start : start + _BLOBS_AT_ONCE]
        given = "".join(f"{name}\n" for name in some).encode()
        output = BytesIO(git(workspace, "cat-file", "--batch=%(objectsize)", given=given))
        for _ in some:
            size = output.readline().strip()
            yield output.read(int(size) + 1)[:-1] if size.isdigit() else b""


def git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    """Git's output; nothing where there is no git, no repository or no commit."""
    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return b""
    # A hook sets GIT_DIR and its like for the repository's top, which the workspace may not be.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")} | _SETTINGS
    try:
        done = subprocess.run(
            [*_GIT, *arguments], cwd=folder, input=given, env=environment, capture_output=True
        )
    except OSError:
        return b""
    return done.stdout
