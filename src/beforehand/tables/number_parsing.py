"""Numbers as people write them: with a point or a comma, and perhaps grouped in thousands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beforehand.calls import argument
from beforehand.errors import Refusal
from beforehand.tables.readers.sheet import Cells, Sheet, as_text, quoted

DecimalMark: TypeAlias = Literal[".", ","]

NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", "none")
"""How programs write an empty number or boolean. In a text column these are text."""

_THOUSANDS_SEPARATORS: dict[DecimalMark, str] = {".": r"[, '’]", ",": r"[. '’]"}


def read_numbers(
    sheet: Sheet, columns: Mapping[str, Cells], decimal: DecimalMark | None
) -> dict[str, NDArray[np.float64]]:
    """Parse columns as floats. One that does not show its decimal mark follows those that do."""
    values, written, plain = {}, {}, {}
    for name, cells in columns.items():
        if pa.types.is_integer(cells.type) or pa.types.is_float64(cells.type):
            values[name] = _floats(cells)
            continue
        text = as_text(cells)
        if decimal == "." or (decimal is None and sheet.separator != ";"):
            try:
                values[name] = _floats(pc.if_else(pc.equal(text, ""), None, text))
                plain[name] = text
                continue
            except pa.ArrowInvalid:
                pass
        written[name] = _cleaned(text)
    shown = {name: _mark_shown(text) for name, text in written.items()}
    if sheet.separator and decimal is None and "," in shown.values():
        # Beside a column with decimal commas, even 1.234 may be a thousand and more.
        written |= {name: _cleaned(text) for name, text in plain.items()}
        shown |= {name: _mark_shown(written[name]) for name in plain}
    marks = {mark for mark in shown.values() if mark}
    common = marks.pop() if len(marks) == 1 else None
    for name, text in written.items():
        mark = decimal or shown[name] or common
        _refuse_other_text(sheet, name, text, mark or ".")
        if decimal is None:
            _refuse_doubtful_marks(sheet, name, text, mark)
        text = pc.replace_substring_regex(text, _THOUSANDS_SEPARATORS[mark or "."], "")
        values[name] = _floats(pc.replace_substring(text, ",", "."))
    for name, column in values.items():
        if (infinite := np.isinf(column)).any():
            raise Refusal(
                f"{sheet.place(int(infinite.argmax()), name)}: the number is infinite; "
                "correct it, or leave the cell empty"
            )
    return values


def are_numbers(texts: Sequence[str]) -> bool:
    """Tell whether every text is a number, with either decimal mark."""
    text = _cleaned(pa.chunked_array([texts], pa.large_string()))
    return bool((_is_number(text, ".") | _is_number(text, ",")).all())


def _floats(cells: Cells) -> NDArray[np.float64]:
    return np.asarray(cells.cast(pa.float64(), safe=False), dtype=np.float64)


def _cleaned(text: Cells) -> Cells:
    text = pc.utf8_trim_whitespace(text)
    text = pc.replace_substring_regex(text, "[\u00a0\u202f\u2009]", " ")
    text = pc.replace_substring_regex(text, "[−–]", "-")
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(NO_VALUE, text.type)), None, text)


def _is_number(text: Cells, mark: DecimalMark) -> NDArray[np.bool_]:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_THOUSANDS_SEPARATORS[mark]}\d{{3}})+)"
    pattern = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(True))


def _mark_shown(text: Cells) -> DecimalMark | None:
    point, comma = _is_number(text, "."), _is_number(text, ",")
    for_point, for_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if not for_point and not for_comma:
        return None
    return "." if for_point >= for_comma else ","


def _refuse_other_text(sheet: Sheet, name: str, text: Cells, mark: DecimalMark) -> None:
    fits = _is_number(text, mark)
    if mark == "," and sheet.separator is None:
        # Here a point may be a true number's, among others that were typed as text.
        fits = fits & ~np.asarray(pc.match_substring_regex(text, r"\.\d*$").fill_null(False))
    if not fits.all():
        row = int(fits.argmin())
        cell = text[row].as_py()
        advice = (
            "write digits only. If it means no value, register it in `missing_codes`; "
            "if the row is no observation, leave it out with `select`"
        )
        if _is_number(text[row : row + 1], "." if mark == "," else ",").all():
            advice = f'the decimal mark here is "{mark}", so write it with that'
        elif cell.endswith("%"):
            advice = "write it without %, on the scale that the registration uses"
        raise Refusal(f"{sheet.place(row, name)}: {quoted(cell)} is not a number; {advice}")


def _refuse_doubtful_marks(sheet: Sheet, name: str, text: Cells, mark: DecimalMark | None) -> None:
    """Read 5.125 as thousands only in a column that has a number such as 1.234,5 or 1.234.567."""
    # Semicolons come from the locales in which 1.234 is a thousand and more.
    unknown = "[.,]" if sheet.separator == ";" else ","
    grouping = {".": ",", ",": r"\.", None: unknown}[mark]
    row = pc.index(pc.match_substring_regex(text, grouping), True).as_py()
    if row >= 0 and not pc.any(pc.match_substring_regex(text, f"{grouping}.*[.,]")).as_py():
        raise Refusal(
            f"{sheet.place(row, name)}: in {quoted(text[row].as_py())} the mark may be a decimal "
            "mark or may group thousands; correct the cell, or say which is the decimal mark with "
            f"{argument('decimal', '.')} or {argument('decimal', ',')}"
        )
