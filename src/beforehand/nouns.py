"""The user's own word for the things that a column names, such as patients or items."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

from inflection import pluralize

from beforehand.text import plural

_IDENTIFIERS = {"id", "ids", "no", "nr", "num", "number", "code", "name", "index", "private"}
# One letter, a code such as `x1`, or an abbreviation such as `pid` or `USUBJID`.
_NO_WORD = re.compile(r".|.*[\W\d]|(?:[psu]|u?subj?|pt|pat|case|study)id", re.IGNORECASE)
_AFTER_AN = re.compile(r"[aeio]|u(?!ni|s[ae])|hour", re.IGNORECASE)
# The library was written for the names of database tables, and lacks these of the laboratory.
_PLURALS = {
    "criterion": "criteria",
    "larva": "larvae",
    "leaf": "leaves",
    "locus": "loci",
    "specimen": "specimens",
    "stimulus": "stimuli",
    "virus": "viruses",
}
_PEOPLE = re.compile(
    r"(.* )?(participant|patient|subject|respondent|person|individual|volunteer|adult|child|infant"
    r"|woman|man|mother|parent|pupil|student|teacher|worker|user|customer|voter|employee)"
)
_CLUSTERS = re.compile(
    r"(.* )?(cluster|site|centre|center|clinic|hospital|ward|practice|school|class|classroom|lab"
    r"|village|community|district|region|household|family|team|firm|block)"
)


@dataclass(frozen=True)
class Noun:
    """A word in both numbers. Whatever writes a sentence about units takes one of these."""

    one: str
    many: str

    def agreeing(self, amount: int) -> str:
        """The form that follows an amount."""
        return self.one if amount == 1 else self.many

    def counted(self, amount: int) -> str:
        """Write "1 woman" or "1,200 women"."""
        return plural(amount, self.one, self.many)

    @property
    def indefinite(self) -> str:
        """Write "a patient" or "an item"."""
        return f"{'an' if _AFTER_AN.match(self.one) else 'a'} {self.one}"

    @property
    def possessive(self) -> str:
        """Write "patients'" or "women's"."""
        return self.many + ("'" if self.many.endswith("s") else "'s")


UNIT = Noun("unit", "units")
ROW = "observation"
"""What `labels` calls a table's row."""


def with_plural(singular: str) -> Noun:
    """Find the plural of a word, or of a phrase that ends in its noun."""
    first, space, last = singular.rpartition(" ")
    return Noun(singular, first + space + (_PLURALS.get(last) or pluralize(last)))


def noun_of(column: str, otherwise: str = UNIT.one) -> Noun:
    """Give "item" for the column `item`, and "response" for `ResponseId`.

    A contract's `noun` gives the same, unless the author has labelled the column.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.]", " ", column)
    words = [word if word.isupper() and len(word) < 4 else word.lower() for word in spaced.split()]
    while words and words[-1].lower() in _IDENTIFIERS:
        words.pop()
    return with_plural(
        " ".join(words) if words and not _NO_WORD.fullmatch(words[-1]) else otherwise
    )


def is_person(noun: Noun) -> bool:
    return bool(_PEOPLE.fullmatch(noun.one))


def is_cluster(noun: Noun) -> bool:
    """Whether it is a usual word for a group of people who are sampled together."""
    return bool(_CLUSTERS.fullmatch(noun.one))


def either(nouns: Iterable[Noun]) -> Noun:
    """Give "item or patient" for a sentence about the units of two tables, and "unit" for more."""
    distinct = list(dict.fromkeys(nouns))
    if len(distinct) not in (1, 2):
        return UNIT
    return Noun(" or ".join(n.one for n in distinct), " or ".join(n.many for n in distinct))


def counted_members(amount: int, columns: Collection[str]) -> str:
    """Count a family's members by the column after its `by`, as in "6 probes"."""
    return noun_of(next(iter(columns)) if len(columns) == 1 else "", "member").counted(amount)


class _Table(Protocol):
    @property
    def unit(self) -> str | None: ...
    @property
    def key(self) -> tuple[str, ...]: ...


def unit_column(table: _Table) -> str:
    """The column that names a table's units: its `unit`, or its one key, if it has either."""
    return table.unit or (table.key[0] if len(table.key) == 1 else ROW)
