"""The one kind of error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_CHOICES = 30


class Refusal(Exception):  # noqa: N818 - the domain's word
    """The input or the call was refused. The message says what is wrong, where, and what to do."""

    def __reduce__(self) -> tuple[object, ...]:
        """Cross between processes without `__init__`, whose arguments a subclass may change."""
        return type(self).__new__, (type(self), *self.args), self.__dict__

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the frames, since the mistake is in none of them."""
        return [f"Refusal: {self}"]


class Unavailable(Refusal):
    """This machine lacks a library or cannot reach a service, which another machine may."""


def missing_extra(extra: str, purpose: str) -> Refusal:
    """The refusal for a feature whose optional libraries are not installed."""
    return Unavailable(
        f"{purpose} needs the [{extra}] extra; in Beforehand's folder, "
        f'run: pip install ".[{extra}]"'
    )


def suggest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message about an unknown name: the nearest known one, or the choices."""
    by_folded = {name.casefold(): name for name in known}
    if near := get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff):
        return f'did you mean "{by_folded[near[0]]}"?'
    names = list(by_folded.values())
    if not names:
        return "none is registered"
    return "choose from " + ", ".join(names[:_MOST_CHOICES]) + ", …" * (len(names) > _MOST_CHOICES)
