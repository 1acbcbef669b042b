"""The ledger's lines: one event each, and each holding the hash of the one before.

Two verbs go back over earlier lines, and neither changes a hash. `merge` interleaves two chains,
and its event fixes their order. `erase` redacts lines, and its event vouches for what they now say.
"""

import json
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from beforehand.digests import digest_json
from beforehand.errors import Refusal
from beforehand.ledger.events import AnyEvent, Erased, Event, Merged, is_pilot
from beforehand.values import Value

FORMAT = 3
LARGEST_LEDGER = 256_000_000
CONFLICT_MARKER = re.compile(rb"([<=>|])\1{6,}( .*)?\s*")

EventT = TypeVar("EventT", bound=Event)

_NAME = re.compile(r"(attempt|pilot)-\d+|(data|frozen)/.+")
_FIELDS_WITH_NAMES = (
    *("attempt", "attempts", "regrades", "repeats"),
    *("files", "path", "tables", "token", "root", "rows", "removed", "batches"),
)


class Entry(Value):
    format: int
    number: int
    time: str
    event: AnyEvent
    previous: str | None
    salt: str | None = None
    """Replaced on redaction, so that the hash cannot confirm a guess at what was redacted."""
    redacted: bool = False
    hash: str


class Line(NamedTuple):
    entry: Entry
    """As it was written, before any renaming by `merge`."""
    intact: bool
    """Whether its hash is its own."""
    fields: dict[str, Any]

    def to_bytes(self) -> bytes:
        return json.dumps(self.fields).encode() + b"\n"


@dataclass(frozen=True)
class Chain:
    lines: tuple[Line, ...] = ()
    entries: tuple[Entry, ...] = ()
    """The lines' entries, under the names that the last `merge` gave."""
    breaks: tuple[str, ...] = ()
    """What is wrong with the lines themselves, in words."""
    length: int = 0
    """The bytes that count. Any after them are the torn end of a write that never finished."""
    conflicted: bool = False
    """Whether git has left conflict markers in it."""


def seal(event: AnyEvent, after: Entry | None) -> Line:
    """Make the line that follows `after` in the chain."""
    fields = {
        "format": FORMAT,
        "number": after.number + 1 if after else 1,
        "time": datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z"),
        "event": {"type": event.type} | event.model_dump(mode="json"),
        "previous": after.hash if after else None,
        "salt": secrets.token_hex(16),
    }
    fields["hash"] = digest_json(fields)
    return Line(Entry.model_validate(fields), True, fields)


def redact(line: Line, event: dict[str, Any]) -> Line:
    """A line with its event reworded. It keeps its hash, so later lines and timestamps hold."""
    fields = line.fields | {"event": event, "redacted": True, "salt": secrets.token_hex(16)}
    return Line(Entry.model_validate(fields), False, fields)


def read_line(text: bytes) -> Line | None:
    """Parse a line of a ledger. None if it is not an entry."""
    try:
        fields = json.loads(text)
        own = digest_json({key: value for key, value in fields.items() if key != "hash"})
        if fields["hash"] == own and fields["format"] > FORMAT:
            raise Refusal("this study was stored by a later Beforehand; upgrade to open it")
        return Line(Entry.model_validate(fields), fields["hash"] == own, fields)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def read_ledger(path: Path) -> bytes:
    if not path.is_file():
        return b""
    if path.stat().st_size > LARGEST_LEDGER:
        raise Refusal(f"{path} is over {LARGEST_LEDGER // 10**6} MB, the limit for a ledger")
    return path.read_bytes()


def parse_chain(content: bytes) -> Chain:
    lines: dict[int, Line] = {}
    faults, length, conflicted = [], 0, False
    for number, text in enumerate(content.splitlines(keepends=True), start=1):
        line = read_line(text)
        if line is None and not text.endswith(b"\n"):
            break
        length += len(text)
        if line:
            lines[number] = line
        elif CONFLICT_MARKER.fullmatch(text):
            faults.append((number, "marks a git conflict, which `merge` resolves"))
            conflicted = True
        elif text.strip():
            faults.append((number, "is not an event"))
    faults += _faults(lines)
    held = tuple(lines.values())
    try:
        entries = renamed_entries(held)
    except ValueError:
        entries = tuple(line.entry for line in held)
        faults.append((max(lines), "ends a ledger in which a merge gives impossible names"))
    breaks = tuple(f"line {number} {fault}" for number, fault in sorted(faults))
    return Chain(held, entries, breaks, length, conflicted)


def renamed_entries(lines: Sequence[Line]) -> tuple[Entry, ...]:
    """The lines' entries under the names that the last merge gave."""
    merges = [line.entry.event for line in lines if isinstance(line.entry.event, Merged)]
    entries = []
    for entry in (line.entry for line in lines):
        if renamed := merges[-1].renamed.get(entry.hash) if merges else None:
            if any(is_pilot(old) != is_pilot(new) for old, new in renamed.items()):
                raise ValueError("a merge cannot turn data into a pilot, or a pilot into data")
            event = rename(entry.event, partial(new_name, renamed=renamed))
            entries.append(entry.model_copy(update={"event": event}))
        else:
            entries.append(entry)
    return tuple(entries)


def _faults(lines: dict[int, Line]) -> Iterator[tuple[int, str]]:
    edited, vouched = set(), set[str]()
    for number, line in reversed(lines.items()):
        if not (line.intact or (line.entry.redacted and digest_json(line.fields) in vouched)):
            edited.add(number)
            yield number, "was edited"
        elif isinstance(line.entry.event, Erased):
            vouched.update(line.entry.event.lines)
    last_merge = max((n for n, x in lines.items() if isinstance(x.entry.event, Merged)), default=0)
    earlier: dict[str | None, None] = {}
    for number, (entry, _, _) in lines.items():
        if number < last_merge:
            follows = entry.previous is None or entry.previous in earlier
        else:
            follows = entry.previous == next(reversed(earlier), None)
        if isinstance(entry.event, Merged):
            order = entry.event.order
            last = number == last_merge
            follows &= order == tuple(earlier) if last else earlier.keys() >= set(order)
        if (not follows or entry.hash in earlier) and number not in edited:
            yield number, "does not follow the line before it"
        earlier[entry.hash] = None


def new_name(name: str, renamed: Mapping[str, str]) -> str:
    """A name's replacement. Unless it is listed itself, a file moves with its attempt."""
    if name in renamed or not name.startswith("data/"):
        return renamed.get(name, name)
    root, folder, *rest = name.split("/")
    return "/".join([root, renamed.get(folder, folder), *rest])


def rename(event: EventT, replace: Callable[[str], str]) -> EventT:
    """Replace each stored path, attempt and version (as `v2`) that an event names."""

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            return {walk(key): walk(inner) for key, inner in value.items()}
        if isinstance(value, tuple):
            return tuple(map(walk, value))
        return replace(value) if isinstance(value, str) and _NAME.fullmatch(value) else value

    fields = event.model_dump()
    fields |= {name: walk(fields[name]) for name in _FIELDS_WITH_NAMES if name in fields}
    if fields.get("version"):
        fields["version"] = int(replace(f"v{fields['version']}").removeprefix("v"))
    return event.model_validate(fields)


def names_in(event: Event) -> list[str]:
    """The names that `rename` replaces, always in the same order."""
    names: list[str] = []

    def note(name: str) -> str:
        names.append(name)
        return name

    rename(event, note)
    return names
