"""Texts that name a table's cells, and keep those as fields so that an id can be withheld."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Annotated, NamedTuple, Self, TypeAlias

from pydantic import WrapValidator


class Quoted(NamedTuple):
    """One cell's value, as a phrase gives it."""

    column: str
    value: str


class Phrase(str):
    """Our own words around some cells. Formatting or storing it leaves the plain text."""

    parts: tuple[str | Quoted, ...]

    def __new__(cls, *parts: str | Quoted) -> Self:
        flat = tuple(chain(*(p.parts if isinstance(p, Phrase) else [p] for p in parts)))
        phrase = super().__new__(cls, _written(flat, lambda cell: cut_short(cell.value)))
        phrase.parts = flat
        return phrase

    def __getnewargs__(self) -> tuple[str | Quoted, ...]:  # type: ignore[override]
        return self.parts

    @classmethod
    def listing(cls, phrases: Iterable[str], separator: str = ", ") -> Self:
        return cls(*[part for phrase in phrases for part in (separator, phrase)][1:])

    def written(self, show: Callable[[Quoted], str]) -> str:
        """The same words, with each cell as `show` gives it."""
        return _written(self.parts, show)


def _written(parts: Iterable[str | Quoted], show: Callable[[Quoted], str]) -> str:
    return "".join(show(part) if isinstance(part, Quoted) else part for part in parts)


def cut_short(value: str) -> str:
    return value[:60]


Phrased: TypeAlias = Annotated[
    str, WrapValidator(lambda text, plain: text if isinstance(text, Phrase) else plain(text))
]
"""A field of a result in which a `Phrase` stays one."""
