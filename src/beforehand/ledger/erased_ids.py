"""Finding a unit's id in text, and recognising an erased one.

The record holds nothing by which a guess at an erased id could be confirmed. What recognises the
id again is kept by each clone for itself, where neither git nor a bundle takes it.
"""

import csv
import re
import secrets
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from hashlib import sha256
from io import StringIO
from itertools import cycle
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pydantic import Field

from beforehand.digests import digest_bytes
from beforehand.files import write_whole
from beforehand.ledger.events import LONGEST_ID, Erased, Recorded
from beforehand.ledger.git import blobs, committed_entries
from beforehand.ledger.record import Record
from beforehand.progress import note
from beforehand.values import Value

_NUMBER = re.compile(r"[0-9]{1,24}(\.[0-9]+)?(e\+[0-9]{1,2})?")
_WORD = re.compile(r"[^\W_]+")
_WORDS = re.compile(r"[^\W\d_]+(?:[ -][^\W\d_]+)*")
_START, _END = r"(?<![^\W_])", r"(?![^\W_]|[\u0300-\u036f]|\.\d)"
_KEYED = "-keyed"
_SEARCHED: WeakKeyDictionary[Record, int] = WeakKeyDictionary()
"""Each record's length when git was last searched for its erased ids. What was found is on disk."""
_LABELS = "id|unit|participant|patient|subject|sub|person|respondent|item"


def canonical(unit: str) -> str:
    """One spelling for the ways in which people and spreadsheets write an id: 007, 7 and 7.0."""
    text = unicodedata.normalize("NFC", unit.strip()).casefold()
    return format(Decimal(text).normalize(), "f") if _NUMBER.fullmatch(text) else text


def _id_digest(unit: str, salt: str, *, exact: bool = False) -> str:
    """The digest of any spelling of an id or, where 007 and 7 are two units, of the `exact` one."""
    spelt = _quoted(unit if exact else canonical(unit))
    # This is `digest_json([salt, id, exact])`, written out since it is taken of every id in a file.
    return sha256(f"[{_quoted(salt)},{spelt},{'true' if exact else 'false'}]".encode()).hexdigest()


def is_word(unit: str) -> bool:
    """Whether an id is spelt as ordinary words are, such as test, and unlike a name or a code."""
    return bool(_WORDS.fullmatch(unit)) and (len(unit) < 3 or (unit.islower() and unit.isascii()))


class Mentions:
    """Where a text names one unit, and what is put there in its place.

    An id such as 7 could mean anything, so it counts only after a word such as "participant". An
    `ordinary` word must be quoted there too, and a name counts only with its own capitals.
    """

    def __init__(
        self, unit: str, column: str, stand_in: str, others: Iterable[str] = (), *, ordinary: bool
    ) -> None:
        plain, label = canonical(unit), rf"(?:{re.escape(column)}|{_LABELS})"
        self.stand_in, self.distinctive, padded = stand_in, not ordinary, ""
        forms = {unicodedata.normalize(form, unit.strip()) for form in ("NFC", "NFD")}
        self.core = f"(?:{'|'.join(map(re.escape, forms))})"
        """A pattern that every mention holds, in some letter case."""
        if _NUMBER.fullmatch(plain):
            self.distinctive, self.core = len(plain) >= 6, re.escape(plain)
            pattern, label = f"0*{self.core}", rf"{label}[\W_]{{1,8}}?"
            padded = rf"|(?<![.,]){re.escape(unit)}" if len(unit) > len(plain) else ""
        else:
            pattern = f"(?-i:{self.core})" if plain.isalpha() and unit.istitle() else self.core
            label += r"""(?:=|[\W_]{0,7}?["'`“])"""
        label = "" if self.distinctive else label
        own = rf"{_START}(?:(?P<label>{label}){pattern}{padded}){_END}"
        # Another unit's id may begin or end with this one, as p7-2 does with p7.
        inside = re.compile(own, re.IGNORECASE).search
        longer = [
            re.escape(other) for other in others if inside(other) or canonical(other) == plain
        ]
        spared = "|".join(sorted(longer, key=len, reverse=True)) or "(?!)"
        self._pattern = re.compile(
            rf"(?P<other>{_START}(?:(?:{label})?(?-i:{spared})){_END})|{own}", re.IGNORECASE
        )
        self._near = re.compile(self.core, re.IGNORECASE).search

    def found_in(self, text: str) -> bool:
        return bool(self._near(text)) and not all(m["other"] for m in self._pattern.finditer(text))

    def removed_from(self, value: Any) -> Any:
        """A text, or JSON with texts in it, with the stand-in wherever the unit was named."""
        if isinstance(value, dict):
            return {self.removed_from(k): self.removed_from(v) for k, v in value.items()}
        if isinstance(value, list):
            return [self.removed_from(each) for each in value]
        if not isinstance(value, str):
            return value
        return self._pattern.sub(lambda m: m["other"] or (m["label"] or "") + self.stand_in, value)


class _Known(NamedTuple):
    """What recognises one erased id."""

    salt: str
    digest: str
    label: str
    """The `unit` of its event."""
    words: int
    ordinary: bool


class _Private(Value):
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    units: list[_Known] = []


class ErasedIds:
    """The ids that a study has erased, as far as this clone can tell them."""

    def __init__(self, record: Record) -> None:
        self._record, self._path = record, record.paths.erased_ids
        self._first = {each.unit: each for each in reversed(record.history.erasures)}
        self._private = _Private()
        with suppress(FileNotFoundError, ValueError):
            self._private = _Private.model_validate_json(self._path.read_bytes())
        if self._unknown() and _SEARCHED.get(record) != len(record.entries):
            self._learn_from_git()
            _SEARCHED[record] = len(record.entries)

    def _known(self) -> list[_Known]:
        public = (
            _Known(e.salt, e.unit, e.unit, e.words, False) for e in self._first.values() if e.salt
        )
        return [each for each in (*self._private.units, *public) if each.label in self._first]

    def _unknown(self) -> list[Erased]:
        labels = {each.label for each in self._known()}
        return [event for label, event in self._first.items() if label not in labels]

    def among(
        self, ids: Iterable[str], column: str | None = None, *, pilot: bool | None = None
    ) -> dict[str, Erased]:
        """Those of some ids that were erased: from a `pilot`, from the study, or from either."""
        other = {True: "study", False: "pilot", None: ""}[pilot]
        known = [(each, self._first[each.label]) for each in self._known()]
        events = {k.digest: e for k, e in known if column in (None, e.column) and e.scope != other}
        salts = {each.salt for each, _ in known}
        return {
            unit: event
            for unit in (ids if events else ())
            for salt in salts
            for exact in (False, True)
            if (event := events.get(_id_digest(unit, salt, exact=exact)))
        }

    def is_exact(self, unit: str) -> bool:
        """Whether an id was erased in this spelling alone, since another was someone else's."""
        return any(k.digest == _id_digest(unit, k.salt, exact=True) for k in self._known())

    def stand_in(self, label: str) -> str:
        labels = [*dict.fromkeys([*(each.unit for each in self._record.history.erasures), label])]
        return f"erased_{labels.index(label) + 1}"

    def named_in(self, texts: Collection[str], others: Iterable[str] = ()) -> dict[str, Mentions]:
        """The ids that were erased from the study and that some texts name, as they spell them."""
        phrases: set[str] = set()
        for words in {each.words for each in self._known()}:
            phrase = re.compile(rf"{_START}(?=([^\W_]++(?:[\W_]++[^\W_]++){{{words - 1}}}))")
            for text in texts:
                phrases.update(phrase.findall(unicodedata.normalize("NFC", text)))
        ordinary, found = {each.label for each in self._known() if each.ordinary}, {}
        for unit, event in self.among(sorted(phrases), pilot=False).items():
            plain = event.unit in ordinary or is_word(unit)
            found[unit] = Mentions(
                unit, event.column, self.stand_in(event.unit), others, ordinary=plain
            )
        return {unit: each for unit, each in found.items() if any(map(each.found_in, texts))}

    def removed_from(self, text: str) -> str:
        """A text that is about to be recorded, such as a reason, with no erased unit named."""
        for mentions in self.named_in([text]).values():
            text = mentions.removed_from(text)
        return text

    def keyed(self, digest: str) -> str:
        """What the ledger holds in place of the digest of a source that had an erased unit."""
        return (
            digest if digest.endswith(_KEYED) else _id_digest(digest, self._private.salt) + _KEYED
        )

    def remember(self, unit: str, label: str, *, exact: bool, ordinary: bool) -> None:
        salt, words = self._private.salt, len(_WORD.findall(canonical(unit))) or 1
        digest = _id_digest(unit, salt, exact=exact)
        self._private.units.append(_Known(salt, digest, label, min(words, LONGEST_ID), ordinary))
        self._path.parent.mkdir(exist_ok=True)
        (self._path.parent / ".gitignore").write_text("*\n")
        write_whole(self._path, self._private.model_dump_json().encode())

    def warn_of_unknown(self) -> None:
        if names := ", ".join(sorted(self.stand_in(each.unit) for each in self._unknown())):
            note(
                f"This clone cannot tell the id of {names}, which another erased. If that unit's "
                "rows have come back, `erase` it here too, or copy that clone's "
                f"{self._record.paths.shown(self._path)} here and run `merge`."
            )

    def _learn_from_git(self) -> None:
        """An id that only some versions of a stored table have was erased from it."""
        events = defaultdict(list)
        for event in self._unknown():
            for stored in event.rows:
                events[stored, event.column].append(event)
        versions = list(self._versions({stored for stored, _ in events}))
        for (stored, column), own in events.items():
            tables = (csv.DictReader(StringIO(text)) for path, text in versions if path == stored)
            held = [{(row.get(column) or "").removeprefix("'") for row in rows} for rows in tables]
            left = set.intersection(*held) if held else set()
            gone = set().union(*held) - left - {""}
            gone -= self.among(gone, column, pilot="/pilot-" in stored).keys()
            plain = set(map(canonical, left))
            for unit, event in zip(sorted(gone), cycle(own), strict=False):
                self.remember(
                    unit, event.unit, exact=canonical(unit) in plain, ordinary=is_word(unit)
                )

    def _versions(self, wanted: Collection[str]) -> Iterator[tuple[str, str]]:
        """Each text that some stored tables have had, as far as a digest vouches for it."""
        record, paths, named = self._record, self._record.paths, {}
        yield from ((each, record.text(each) or "") for each in wanted if record.intact(each))
        for commit, study, here, entry in committed_entries(paths.workspace, ()):
            place = record.history.places.get(entry.hash)
            if (
                here
                and study == paths.name
                and place is not None
                and isinstance(entry.event, Recorded | Erased)
            ):
                now = record.entries[place].event.files  # a merge may have renamed them
                for (written, digest), stored in zip(entry.event.files.items(), now, strict=False):
                    if stored in wanted:
                        named[f"{commit}:./{paths.shown(paths.path(written))}"] = stored, digest
        for (stored, digest), content in zip(
            named.values(), blobs(paths.workspace, named), strict=True
        ):
            if digest_bytes(content) == digest:
                yield stored, content.decode()


def unfinished_rewording(record: Record, frozen_text: str) -> bytes | None:
    """The registration as `erase` was about to write it, if it was cut off just before."""
    if record.history.erasures and (path := record.paths.registration).is_file():
        text = path.read_bytes().decode(errors="surrogateescape")
        reworded = ErasedIds(record).removed_from(text)
        plain = reworded.removeprefix("\ufeff").replace("\r\n", "\n")
        if reworded != text and plain.rstrip() == frozen_text.rstrip():
            return reworded.encode(errors="surrogateescape")
    return None
