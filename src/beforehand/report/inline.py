"""Text within a line: plain strings, code, emphasis, status badges and numbers."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

Tone: TypeAlias = Literal["yes", "no", "open", "blocked", "caution", "plain"]

SIGNS = {"yes": "✓", "no": "✕", "open": "?", "blocked": "⊘", "caution": "!", "plain": "·"}
"""The symbol of each tone, so that no status is shown by colour alone."""


@dataclass(frozen=True)
class Span:
    """Text with a role.

    `key` is a badge's tone, the name of a number's LaTeX macro, the works that a citation names,
    or the table that a pointer, such as "Table 2 gives the estimates.", is about.
    """

    role: Literal[
        "code",
        "strong",
        "italic",
        "subscript",
        "aside",
        "badge",
        "number",
        "citation",
        "pointer",
        "link",
    ]
    text: str
    key: str = ""


Text: TypeAlias = str | Span | tuple["Text", ...]


def code(text: str) -> Span:
    return Span("code", text)


def strong(text: str) -> Span:
    return Span("strong", text)


def italic(text: str) -> Span:
    return Span("italic", text)


def aside(text: str | None) -> Text:
    """Make a secondary note, shown on a line of its own. Empty text gives nothing."""
    return Span("aside", text) if text else ""


def badge(text: str, tone: Tone) -> Span:
    return Span("badge", text, tone)


def join(parts: Iterable[Text], between: str = " ", last: str | None = None) -> Text:
    """Join the parts that are not empty; `last` is the separator before the final one."""
    kept = [part for part in parts if part]
    joined: list[Text] = []
    for index, part in enumerate(kept):
        if index:
            joined.append(last if last and index == len(kept) - 1 else between)
        joined.append(part)
    return tuple(joined)


def pieces(text: Text) -> Iterator[str | Span]:
    if isinstance(text, tuple):
        for part in text:
            yield from pieces(part)
    elif text:
        yield text


def replaced(text: Text, pattern: re.Pattern[str], by: Callable[[re.Match[str]], Text]) -> Text:
    """Replace each match of a pattern in the unmarked parts of some text."""
    parts: list[Text] = []
    for piece in pieces(text):
        end = 0
        for found in pattern.finditer(piece) if isinstance(piece, str) else ():
            parts += [found.string[end : found.start()], by(found)]
            end = found.end()
        parts.append(piece[end:] if isinstance(piece, str) else piece)
    return tuple(pieces(tuple(parts)))


def plain(text: Text) -> str:
    """Return the text without its markup."""
    return "".join(
        piece if isinstance(piece, str) else " " * (piece.role == "aside") + piece.text
        for piece in pieces(text)
    )
