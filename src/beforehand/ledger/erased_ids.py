"""Finding a unit's id in text, and recognising an erased one, of which only a digest is kept."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal
from hashlib import sha256
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any

from beforehand.ledger.events import LONGEST_ID, Erased
from beforehand.ledger.history import History

_NUMBER = re.compile(r"[0-9]{1,24}(\.[0-9]+)?(e\+[0-9]{1,2})?")
_WORD = re.compile(r"[^\W_]+")
_START, _END = r"(?<![^\W_])", r"(?![^\W_]|\.\d)"
_LABELS = "id|unit|participant|patient|subject|sub|person|respondent|item"


def canonical(unit: str) -> str:
    """One spelling for the ways in which people and spreadsheets write an id: 007, 7 and 7.0."""
    text = unicodedata.normalize("NFC", unit.strip()).casefold()
    return format(Decimal(text).normalize(), "f") if _NUMBER.fullmatch(text) else text


def id_digest(unit: str, salt: str, *, exact: bool = False) -> str:
    """The digest of any spelling of an id or, where 007 and 7 are two units, of the `exact` one."""
    spelt = _quoted(unit if exact else canonical(unit))
    # This is `digest_json([salt, id, exact])`, written out since it is taken of every id in a file.
    return sha256(f"[{_quoted(salt)},{spelt},{'true' if exact else 'false'}]".encode()).hexdigest()


def count_words(unit: str) -> int:
    return min(len(_WORD.findall(canonical(unit))) or 1, LONGEST_ID)


def erased_among(
    history: History, ids: Iterable[str], column: str | None = None
) -> dict[str, Erased]:
    """Those of some ids that were erased, each with the first event that erased it."""
    erasures = {e.unit: e for e in reversed(history.erasures) if column in (None, e.column)}
    salts = {erased.salt for erased in erasures.values()}
    return {
        unit: erased
        for unit in (ids if salts else ())
        for salt in salts
        for exact in (False, True)
        if (erased := erasures.get(id_digest(unit, salt, exact=exact)))
    }


class Mentions:
    """Where a text names one unit, and what is put there in its place.

    An id such as 7 could mean anything, so it counts only after a word such as "participant".
    """

    def __init__(
        self, history: History, unit: str, column: str, others: Iterable[str] = ()
    ) -> None:
        plain = canonical(unit)
        if _NUMBER.fullmatch(plain):
            self.distinctive = len(plain) >= 6
            pattern = f"0*{re.escape(plain)}"
            padded = rf"|(?<![.,]){re.escape(unit)}" if len(unit) > len(plain) else ""
        else:
            self.distinctive = len(plain) >= 3 or any(map(str.isdigit, plain))
            pattern, padded = re.escape(unit.strip()), ""
        label = "" if self.distinctive else rf"(?:{re.escape(column)}|{_LABELS})[\W_]{{1,8}}?"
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
        digests = list(dict.fromkeys(erased.unit for erased in history.erasures))
        earlier = erased_among(history, [unit], column).get(unit)
        self.stand_in = f"erased_{(digests.index(earlier.unit) if earlier else len(digests)) + 1}"

    def found_in(self, text: str) -> bool:
        return any(not match["other"] for match in self._pattern.finditer(text))

    def removed_from(self, value: Any) -> Any:
        """A text, or JSON with texts in it, with the stand-in wherever the unit was named."""
        if isinstance(value, dict):
            return {self.removed_from(k): self.removed_from(v) for k, v in value.items()}
        if isinstance(value, list):
            return [self.removed_from(each) for each in value]
        if not isinstance(value, str):
            return value
        return self._pattern.sub(lambda m: m["other"] or (m["label"] or "") + self.stand_in, value)


def erased_in(history: History, texts: Collection[str]) -> dict[str, Erased]:
    """The erased ids that may be named in some texts. `Mentions` says whether they are."""
    phrases: set[str] = set()
    for words in {erased.words for erased in history.erasures}:
        phrase = re.compile(rf"{_START}(?=([^\W_]++(?:[\W_]++[^\W_]++){{{words - 1}}}))")
        for text in texts:
            phrases.update(phrase.findall(text))
    return erased_among(history, sorted(phrases))


def without_erased_ids(history: History, text: str) -> str:
    """A text that is about to be recorded, such as a reason, with no erased unit named in it."""
    for unit, erased in erased_in(history, [text]).items():
        text = Mentions(history, unit, erased.column).removed_from(text)
    return text
