"""Adding to a record, so that a crash at any moment loses nothing and looks like no tampering.

Files are written under `.pending`; the event that names them is appended and synced; they are
moved into place; the head file follows. The append is the moment of commitment: the next writer
discards whatever was pending before it, and finishes whatever was left after it.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from beforehand.calls import call
from beforehand.digests import digest_file
from beforehand.errors import Refusal
from beforehand.files import flush, flush_folder, write_whole
from beforehand.ledger.chain import Entry, Line, parse_chain, seal
from beforehand.ledger.events import AnyEvent, Erased, Merged
from beforehand.ledger.paths import PENDING, StudyPaths
from beforehand.ledger.record import Record, read_witnesses

PATIENCE_SECONDS = 60


class Writer(Record):
    """A record that this process has locked, and may append to."""

    def __init__(self, paths: StudyPaths) -> None:
        super().__init__(paths)
        self._staged: list[str] = []
        self._sound = not self.breaks

    def _read(self, ledger: bytes) -> None:
        super()._read(ledger)
        self.lines, self._length = list(self.chain.lines), self.chain.length

    def require_sound(self) -> None:
        if not self._sound:
            name = self.paths.name
            raise Refusal(
                f'the ledger of "{name}" is broken: {self.breaks[0]}. Restore '
                f"{self.paths.shown(self.paths.ledger)} from git or a backup, or register "
                f"under another name; `{call('audit', name)}` lists all the signs. If git has "
                f"joined two clones' work, run: {call('merge', name)}"
            )

    def require_unchanged(self) -> None:
        """Refuse to mend while a file is not as recorded, since the mend could hide the edit."""
        for stored in self.changed():
            raise self.altered(stored)

    def holds(self, stored: str) -> bool:
        """Whether a path is taken, by a recorded or erased file or one that is about to be."""
        return any(
            stored in held for held in (self.history.files, self.history.removed, self._staged)
        )

    def unused(self, pattern: str, start: int = 1) -> str:
        """Give the first path that is not taken, with a number for the `{}` in the pattern."""
        return next(path for path in map(pattern.format, count(start)) if not self.holds(path))

    def stage(self, stored: str, *, replace: bool = False) -> Path:
        """Where to write a file that the next event records. Only `erase` may `replace` one."""
        if self.paths.path(stored).exists() and not replace:
            shown = self.paths.shown(self.paths.path(stored))
            raise Refusal(f"{shown} is in the way, and no event records it; move it elsewhere")
        self._staged.append(stored)
        path = self.paths.pending(stored)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def append(self, event: AnyEvent, in_place: Iterable[str] = ()) -> None:
        """Record an event with the staged files, and any that already lie where they belong."""
        line = self._seal(event, in_place, self.entries[-1] if self.entries else None)
        text = line.to_bytes()
        with self.paths.ledger.open("a+b", buffering=0) as file:
            file.truncate(self._length)
            file.seek(max(self._length - 1, 0))
            text = text if file.read(1) in (b"", b"\n") else b"\n" + text
            try:
                if file.write(text) < len(text):
                    raise OSError(f"no room left to write {self.paths.ledger}")
                os.fsync(file.fileno())
                if not self._length:
                    flush_folder(self.paths.ledger.parent)
            except OSError:
                file.truncate(self._length)
                raise
        self._length += len(text)
        self.lines.append(line)
        self.entries.append(line.entry)
        self.history.add(line.entry)
        self.settle()

    def rewrite(self, lines: Sequence[Line], event: Erased | Merged) -> None:
        """Replace the whole ledger, in one step, by these lines and an event that explains them."""
        ledger = b"".join(x.to_bytes() for x in (*lines, self._seal(event, (), lines[-1].entry)))
        if breaks := parse_chain(ledger).breaks:
            raise Refusal(f"the ledger would be broken, so nothing was changed: {breaks[0]}")
        self._flush([path for path, _ in self._pending()])
        write_whole(self.paths.ledger, ledger)
        self._read(ledger)
        self._sound = True
        self.settle()
        self.reread()

    def reread(self) -> None:
        """Look at the witnesses again, after some have been rewritten or deleted."""
        self.witnesses = read_witnesses(self.paths)
        vars(self).pop("breaks", None)
        self._sound = not self.breaks

    def _seal(self, event: AnyEvent, in_place: Iterable[str], after: Entry | None) -> Line:
        files = {stored: self.paths.pending(stored) for stored in self._staged}
        files |= {stored: self.paths.path(stored) for stored in in_place}
        self._flush(files.values())
        digests = {stored: digest_file(path) for stored, path in files.items()}
        return seal(event.model_copy(update={"files": digests}), after)

    def settle(self) -> None:
        """Move recorded files into place, and delete those that are erased or only staged."""
        paths, self._staged = self.paths, []
        moved = []
        for pending, stored in self._pending():
            if self.path(stored) == pending:
                paths.path(stored).parent.mkdir(parents=True, exist_ok=True)
                moved.append(pending.replace(paths.path(stored)))
        self._flush_folders(moved)
        for stored in self.history.removed if self._sound else ():
            if paths.contains(paths.path(stored)):
                paths.path(stored).unlink(missing_ok=True)
        for root in (paths.frozen, paths.data):
            shutil.rmtree(root / PENDING, ignore_errors=True)
        # While the ledger is broken, the head stays as it is: it may be the only evidence.
        if self._sound and self.entries:
            head = f"{self.entries[-1].hash}\n".encode()
            if not paths.head.is_file() or paths.head.read_bytes().strip() != head.strip():
                paths.frozen.mkdir(exist_ok=True)
                write_whole(paths.head, head)

    def _pending(self) -> Iterator[tuple[Path, str]]:
        """Each staged file, with the stored path that it is for."""
        for root, name in ((self.paths.frozen, "frozen"), (self.paths.data, "data")):
            for path in filter(Path.is_file, sorted((root / PENDING).rglob("*"))):
                yield path, f"{name}/{path.relative_to(root / PENDING).as_posix()}"

    def _flush(self, files: Collection[Path]) -> None:
        for path in files:
            flush(path)
        self._flush_folders(files)

    def _flush_folders(self, files: Collection[Path]) -> None:
        """Sync each folder between the workspace and these files, since any may be new."""
        for folder in {folder for path in files for folder in path.parents}:
            if folder.is_relative_to(self.paths.workspace):
                flush_folder(folder)


def read_only(paths: StudyPaths) -> Path | None:
    """The first of a study's folders, or its ledger, that this process cannot write to."""
    data = next(each for each in (paths.data, *paths.data.parents) if each.exists())
    places = paths.ledger.parent, paths.ledger, paths.frozen, data
    return next((each for each in places if each.exists() and not os.access(each, os.W_OK)), None)


@contextmanager
def writing(paths: StudyPaths, *, patience: float = PATIENCE_SECONDS) -> Iterator[Writer]:
    """Hold a study's lock. Files that were staged and never recorded are deleted."""
    from filelock import FileLock, Timeout

    path = paths.registration.with_name(f".{paths.name}.lock")
    if folder := read_only(paths):
        raise Refusal(
            f"{folder} is read-only, and this command has to write to the study's record; "
            "make it writable, or work on a copy of the workspace"
        )
    try:
        lock = FileLock(path).acquire(timeout=patience)
    except Timeout:
        raise Refusal(f'another command is writing to "{paths.name}"; wait for it') from None
    absent = [p for p in (paths.frozen, paths.data, paths.data.parent) if not p.exists()]
    with lock:
        try:
            writer = Writer(paths)
            writer.settle()
            try:
                yield writer
            except Refusal:
                writer.settle()
                raise
        finally:
            for folder in absent:
                with suppress(OSError):
                    folder.rmdir()
            # Safe while it is held: filelock retries if the file that it locked is unlinked.
            with suppress(OSError):
                path.unlink()
