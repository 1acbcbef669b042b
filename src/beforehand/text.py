"""Small pieces of wording, and other people's text made safe to show in a terminal."""

import re
from collections.abc import Sequence

# Control characters could move the cursor, and direction marks could reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]+")
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Put text on one line, without characters that a terminal or an editor would act on."""
    return _UNPRINTABLE.sub(" ", text)


def for_xml(text: str) -> str:
    """Make text printable, and also blank the code points that XML forbids."""
    return _NOT_IN_XML.sub(" ", printable(text))


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def words(name: str) -> str:
    """Spell an identifier, such as a status, with spaces."""
    return name.replace("_", " ")


def plural(amount: int, noun: str, irregular: str | None = None) -> str:
    """Write an amount with its noun, as in "1 row" or "1,200 rows"."""
    return f"{amount:,} {noun if amount == 1 else irregular or noun + 's'}"


def capital(text: str) -> str:
    """Make the first letter a capital, and leave the others as they are."""
    return text[:1].upper() + text[1:]


def unstopped(label: str) -> str:
    """Fit an author's label into a sentence, without the full stop that it may have."""
    return label.rstrip(".")
