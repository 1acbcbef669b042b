"""The base of every value that is stored or passed between packages."""

from collections.abc import Iterable
from typing import Self, TypeVar

from pydantic import BaseModel, ConfigDict

T = TypeVar("T")


class Value(BaseModel):
    """Frozen, serialisable, and strict about unknown keys."""

    # Validators are built on first use, so that a command pays only for the values it touches.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Worded(tuple[T, ...]):
    """A tuple that a call returns, with what its command says of it, as "No problems." if empty."""

    _text: str

    def __new__(cls, items: Iterable[T], text: str = "") -> Self:
        made = super().__new__(cls, items)
        made._text = text
        return made

    def text(self) -> str:
        return self._text
