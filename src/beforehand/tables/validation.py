"""Checking typed rows against the registered table, and saying where a fault lies."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from beforehand.calls import Blank, argument
from beforehand.contract import TableSpec
from beforehand.errors import Refusal
from beforehand.tables.column_types import convert_columns
from beforehand.tables.groups import describe, first_rows, group_codes
from beforehand.tables.matching import id_columns
from beforehand.tables.number_parsing import DecimalMark
from beforehand.tables.readers.sheet import MAX_ROW_BYTES, Cells, Sheet, as_text, normalise, quoted

Locate: TypeAlias = Callable[[int], tuple[Sheet, int]]
"""From a row of a frame to the sheet that it came from, and its row there."""

_MEANS = {"mean", "average"}
_SUMMARIES = {"total", "totals", "grand_total", "sum", "sd", "std", "stdev", "end_of_file", *_MEANS}
_UNDER_SUMMARIES = {"n", "count", "min", "max", "median", "se", "sem", "variance"}


def validate(frame: pd.DataFrame, spec: TableSpec, source: str) -> None:
    """Refuse a typed frame, such as several files combined, that breaks the table's rules."""
    sheet = Sheet(source, (), (), np.arange(1, len(frame) + 1))
    refuse_bad_cells(frame, spec, sheet)
    refuse_conflicts(frame, spec, lambda row: (sheet, row))


def refuse_bad_cells(frame: pd.DataFrame, spec: TableSpec, sheet: Sheet) -> None:
    """Refuse an id that is empty, and a value out of range."""
    roles: dict[str | None, str] = dict.fromkeys(spec.key, "part of the key")
    roles[spec.crossed] = "the crossed unit"
    roles.update(dict.fromkeys(spec.strata_columns, "the stratum"))
    for name, role in (roles | {spec.unit: "the unit"}).items():
        if name is not None and (empty := frame[name].isna().to_numpy()).any():
            raise Refusal(
                f"{sheet.place(int(empty.argmax()), name)}: the cell is empty, but it is {role}; "
                "fill it in or, if the row is no observation, leave it out with `select`"
            )
    for name, (low, high) in spec.ranges.items():
        if name in frame and (outside := (frame[name] < low) | (frame[name] > high)).any():
            row = int(outside.argmax())
            raise Refusal(
                f"{sheet.place(row, name)}: {frame[name].iloc[row]:.15g} is outside the registered "
                f"range, {low:.15g} to {high:.15g}; correct it or, if it means no value, register "
                "it in `missing_codes`"
            )


def refuse_conflicts(frame: pd.DataFrame, spec: TableSpec, locate: Locate) -> None:
    """Refuse a key that repeats, and a unit in two strata."""

    def places(row: int, earlier: int, column: str | None = None) -> tuple[str, str]:
        (sheet, here), (other, there) = locate(row), locate(earlier)
        before = other.row_name(there) if other.source == sheet.source else other.place(there)
        return sheet.place(here, column), before

    if spec.key:
        keys = group_codes(frame, spec.key)
        first = first_rows(keys)[keys]
        if (repeats := first != np.arange(len(frame))).any():
            row = int(repeats.argmax())
            here, before = places(row, int(first[row]))
            raise Refusal(
                f"{here}: the key ({describe(frame, row, spec.key)}) repeats {before}; remove one, "
                "or register in `key` the column that tells them apart"
            )
    if spec.unit and spec.strata:
        units = group_codes(frame, [spec.unit])
        first = first_rows(units)[units]
        for name in spec.strata_columns:
            strata = group_codes(frame, [name])
            if (varies := strata != strata[first]).any():
                row = int(varies.argmax())
                here, before = places(row, int(first[row]), name)
                raise Refusal(
                    f"{here}: {describe(frame, row, [spec.unit])} has "
                    f"{describe(frame, row, [name])} here, but "
                    f"{describe(frame, int(first[row]), [name])} in {before}; a unit belongs to "
                    "one stratum, so correct the cell or give different units different ids"
                )


def refuse_long_rows(sheet: Sheet) -> None:
    """Refuse a row that would be too long to load again once it is stored."""
    sizes = np.zeros(len(sheet.numbers), dtype=np.int64)
    for cells in sheet.columns:
        if not pa.types.is_primitive(cells.type):
            sizes += np.asarray(pc.binary_length(as_text(cells)).fill_null(0))
    if sizes.max(initial=0) > MAX_ROW_BYTES:
        raise Refusal(
            f"{sheet.place(int(sizes.argmax()))} holds more than {MAX_ROW_BYTES >> 20} MB; "
            "leave out the columns with such long text"
        )


def refuse_summaries(
    raw: Sheet, sheet: Sheet, spec: TableSpec, decimal: DecimalMark | None
) -> None:
    """Refuse a row of totals under a table, which would count as one more unit.

    Its label is its id or its first cell. `sheet` holds the selected rows of `raw`.
    """
    named = dict(zip(sheet.headers, sheet.columns, strict=True))
    ids = [named[name] for name in id_columns(spec) if name in named]
    levels = {normalise(level) for column in spec.columns.values() for level in column.levels}
    for row in reversed(range(len(sheet.numbers))[-20:]):
        raw_row = int((raw.numbers == sheet.numbers[row]).argmax())
        first = [cells for cells in raw.columns if _cell(cells, raw_row)][:1]
        goes_on = False
        for owner, at, cells in [
            *((sheet, row, c) for c in ids),
            *((raw, raw_row, c) for c in first),
        ]:
            word = normalise(text := _cell(cells, at)).rstrip(":")
            if word not in (_SUMMARIES | _UNDER_SUMMARIES) - levels:
                continue
            alike = np.asarray(pc.equal(as_text(cells), text).fill_null(False))
            if (owner.numbers[alike] != owner.numbers[at]).any():
                continue
            goes_on = True
            # "Average" is an answer to many a question, so outside the ids it needs a mean too.
            doubtful = word in _MEANS and owner is raw and all(_cell(c, row) for c in ids)
            if word in _SUMMARIES and (
                not doubtful or _holds_a_mean(convert_columns(sheet, spec, decimal), row)
            ):
                raise Refusal(
                    f"{sheet.place(row)}: {quoted(text)} marks a summary or a footer, not an "
                    "observation; remove the row, or leave it out with `select`"
                )
        if not goes_on:
            return


def _cell(cells: Cells, row: int) -> str:
    return as_text(cells[row : row + 1])[0].as_py() or ""


def _holds_a_mean(frame: pd.DataFrame, row: int) -> bool:
    numbers = frame.select_dtypes("float64")
    return bool(np.isclose(numbers.iloc[row], numbers.iloc[:row].mean(), rtol=0.02).any())


def refuse_if_nothing_counts(frame: pd.DataFrame, spec: TableSpec, locate: Locate) -> None:
    """Refuse rows among which none has a registered level."""
    for name, column in spec.columns.items():
        if not column.levels or frame[name].isin(column.levels).any():
            continue
        if (filled := frame[name].notna().to_numpy()).any():
            sheet, there = locate(row := int(filled.argmax()))
            raise Refusal(
                f"{sheet.place(there, name)}: {quoted(frame[name].iloc[row])} is not among the "
                f"registered levels ({', '.join(column.levels[:12])}), nor is any other row's; "
                "correct the file, or say which level it holds with "
                f"{argument('constants', {name: Blank.LEVEL})}"
            )
