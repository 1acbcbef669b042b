"""Count things in the user's own word for them, which is the name of a column."""

import re
from collections.abc import Collection
from typing import Protocol

from beforehand.text import plural

_IDENTIFIERS = {"id", "ids", "no", "nr", "num", "number", "code", "name", "index"}
_IRREGULAR = {"person": "people", "child": "children", "mouse": "mice", "stimulus": "stimuli"}


def counted(amount: int, column: str, otherwise: str = "unit") -> str:
    """Write "40 items" for the column `item`, and "9 responses" for `ResponseId`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.]", " ", column)
    words = [word if word.isupper() and len(word) < 4 else word.lower() for word in spaced.split()]
    while words and words[-1].lower() in _IDENTIFIERS:
        words.pop()
    if not words or re.fullmatch(r".|[psu]id|.*[\W\d]", words[-1], re.IGNORECASE):
        return plural(amount, otherwise)
    return plural(amount, " ".join(words), " ".join([*words[:-1], _plural_of(words[-1])]))


def plural_noun(column: str) -> str:
    """Write "items" for the column `item`."""
    return counted(2, column).removeprefix("2 ")


def singular_noun(column: str) -> str:
    """Write "subject" for the column `subject_id`."""
    return counted(1, column).removeprefix("1 ")


class _Table(Protocol):
    @property
    def unit(self) -> str | None: ...
    @property
    def key(self) -> tuple[str, ...]: ...


def unit_column(table: _Table) -> str:
    """The column that names a table's units: its `unit`, or its one key, if it has either."""
    return table.unit or (table.key[0] if len(table.key) == 1 else "observation")


def own_word(text: str, *columns: str) -> str:
    """Put the user's word in place of "unit" in one of Beforehand's own sentences.

    Whatever is in quotation marks is the user's, and is left as it is.
    """
    one = " or ".join(dict.fromkeys(map(singular_noun, columns)))
    many = " or ".join(dict.fromkeys(map(plural_noun, columns)))
    article = "an" if re.match("[aeio]|u(?!ni|s[ae])|hour", one, re.IGNORECASE) else "a"

    def replaced(found: re.Match[str]) -> str:
        if not found["noun"]:
            return found[0]
        words = many if found["noun"].endswith("s") else one
        words = f"{article} {words}" if found["article"] else words
        words += found["owns"] and ("'" if words.endswith("s") else "'s")
        return words[0].upper() + words[1:] if found[0][0].isupper() else words

    quoted = r'"[^"]*"|“[^”]*”'
    return re.sub(
        quoted + r"|\b(?P<article>[Aa] )?(?<!per )(?P<noun>[Uu]nits?)\b(?P<owns>(?:(?<=s)')?)",
        replaced,
        text,
    )


def counted_members(amount: int, columns: Collection[str]) -> str:
    """Count a family's members by the column after its `by`, as in "6 probes"."""
    return counted(amount, next(iter(columns)) if len(columns) == 1 else "", "member")


def _plural_of(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if re.search(r"[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    if re.search(r"(ss|us|x|z|ch|sh)$", word):
        return f"{word}es"
    return word if word.endswith("s") else f"{word}s"
