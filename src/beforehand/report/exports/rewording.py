"""Reword the report's own sentences for a paper: the user's word for a unit, and the past tense."""

import re

from beforehand.contract import Contract
from beforehand.nouns import own_word, unit_column
from beforehand.report.inline import Span, Text, pieces, replaced

_PAST = {
    "is": "was",
    "are": "were",
    "has": "had",
    "do": "did",
    "must": "had to",
    "needs": "needed",
    "share": "shared",
    "decides": "decided",
    "disagrees": "disagreed",
    "leaves": "left",
    "stops": "was to stop",
    "holds": "held",
    "verdict": "prediction",
    "verdicts": "predictions",
    "Verdicts": "Predictions",
}
_PRESENT = re.compile(rf"“[^”]*”|\b(?:{'|'.join(_PAST)})\b")


def unit_columns(contract: Contract) -> list[str]:
    """The columns that name the tables' units."""
    return list(dict.fromkeys(map(unit_column, contract.tables.values())))


def in_own_word(text: Text, *columns: str) -> Text:
    """Reword Beforehand's own text. Code is the user's, and is left as it is."""

    def reworded(piece: str | Span) -> str | Span:
        if isinstance(piece, str):
            return own_word(piece, *columns)
        return Span("aside", own_word(piece.text, *columns)) if piece.role == "aside" else piece

    return tuple(map(reworded, pieces(text)))


def in_past(text: Text) -> Text:
    """For sentences in which whatever the user wrote is code, or is in quotation marks."""
    return replaced(text, _PRESENT, lambda found: _PAST.get(found[0], found[0]))
