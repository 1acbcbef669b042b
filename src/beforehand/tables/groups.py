"""Rows grouped by the values of some columns."""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from beforehand.tables.phrases import Phrase, Quoted, cut_short

Codes: TypeAlias = NDArray[np.intp]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


def group_codes(frame: pd.DataFrame, columns: Iterable[str]) -> Codes:
    """Each row's group, numbered from 0 in order of first appearance."""
    codes = np.zeros(len(frame), dtype=np.intp)
    for index, name in enumerate(columns):
        own, values = pd.factorize(frame[name], use_na_sentinel=False)
        codes = pd.factorize(codes * len(values) + own)[0] if index else own
    return codes


def row_hashes(frame: pd.DataFrame, columns: Iterable[str]) -> pd.Series[int]:
    """Hash each row's cells in these columns, so that rows of two frames can be compared."""
    if not (names := list(columns)):
        return pd.Series(0, frame.index)
    return pd.util.hash_pandas_object(frame[names], index=False)


def labelled(series: pd.Series) -> tuple[Codes, list[str]]:
    """Each row's code, and each code's label. The number 7 and the text "7" have one label."""
    codes, values = pd.factorize(series.array, use_na_sentinel=False)
    cells = np.asarray(values).tolist()
    return codes, [repr(v).removesuffix(".0") if isinstance(v, float) else str(v) for v in cells]


def has_label(series: pd.Series, labels: Set[str]) -> Mask:
    """The rows whose value has one of these labels."""
    codes, own = labelled(series)
    return np.array([label in labels for label in own], dtype=bool)[codes]


def unit_codes(frame: pd.DataFrame, unit: str | None) -> Codes:
    """Each row's unit, in order of first appearance. Without a unit column, each row is one."""
    return group_codes(frame, [unit]) if unit else np.arange(len(frame))


def first_rows(codes: Codes) -> Codes:
    """The first row of each group, for codes in order of first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def describe(frame: pd.DataFrame, row: int, columns: Iterable[str]) -> Phrase:
    """Some cells of a row, in words: `patient=p3, drug=first`."""
    return Phrase.listing(Phrase(f"{n}=", quoted(n, frame[n].iloc[row])) for n in columns)


def quoted(column: str, cell: object) -> Quoted:
    return Quoted(column, f"{cell:.15g}" if isinstance(cell, float) else str(cell))


def cell_text(cell: object) -> str:
    """A cell as a message shows it."""
    return cut_short(quoted("", cell).value)
