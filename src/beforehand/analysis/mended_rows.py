"""The rows that a study holds, with its corrections, retractions and merges applied.

A stored file changes only when a unit is erased. Every other mend is applied here, on loading.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from beforehand import tables
from beforehand.contract import TableSpec
from beforehand.ledger.erased_ids import erased_among
from beforehand.ledger.events import Batch, Corrected, Recorded
from beforehand.ledger.history import Attempt, Dated, History
from beforehand.ledger.record import Record
from beforehand.tables.column_types import convert_columns
from beforehand.tables.groups import Codes, Mask, describe, group_codes, labelled
from beforehand.tables.readers.sheet import Sheet


class LoadedBatch(NamedTuple):
    recorded: Dated[Recorded]
    batch: Batch
    frame: pd.DataFrame


def load_batches(
    record: Record,
    attempt: Attempt,
    table: str,
    spec: TableSpec,
    before: int | None = None,
    *,
    original: str | None = None,
) -> list[LoadedBatch]:
    """A table's batches that have rows, as mended or as they stood `before` a ledger place."""
    loaded: list[LoadedBatch] = []
    for recorded, batch in attempt.batches(table, before):
        frame = tables.load(record.path(batch.path), spec, original=original)
        stored = recorded.event.tables[table]
        if retracted := attempt.retracted(stored, before):
            rows = attempt.stored_rows(stored)
            kept = np.repeat([number not in retracted for number in range(len(rows))], rows)
            frame = _rows(frame, np.resize(kept, len(frame)))  # an edited file may be any length
        # Two clones may each have added the same rows, which count once.
        known = set(record.history.known_at(recorded.place))
        if apart := [other.frame for other in loaded if other.recorded.place not in known]:
            frame = _rows(frame, positions_in(tables.combine(apart), frame, list(spec.columns)) < 0)
        loaded.append(LoadedBatch(recorded, batch, frame))
    if loaded and (corrections := attempt.corrections(table, before)):
        whole = tables.combine([each.frame for each in loaded])
        for correction in corrections:
            patch = tables.load(record.path(correction.event.path), spec, original=original)
            earlier = sum(len(b.frame) for b in loaded if b.recorded.place < correction.place)
            whole = corrected(whole, earlier, patch, correction.event.key)
        edges = pairwise(accumulate((len(each.frame) for each in loaded), initial=0))
        loaded = [
            each._replace(frame=whole[start:end].reset_index(drop=True))
            for each, (start, end) in zip(loaded, edges, strict=True)
        ]
    return [
        LoadedBatch(recorded, batch.model_copy(update={"rows": len(frame)}), frame)
        for recorded, batch, frame in loaded
        if len(frame)
    ]


def no_rows(spec: TableSpec) -> pd.DataFrame:
    """A table with its registered columns, whose rows were all erased or retracted."""
    return convert_columns(Sheet("", [], [], np.arange(0)), spec)


def rows_digest(
    record: Record, attempt: Attempt, table: str, before: int | None = None
) -> list[object]:
    """JSON that differs whenever `load_batches` would give other rows."""
    files = record.history.files
    found: list[object] = []
    for recorded, batch in attempt.batches(table, before):
        found.append(files.get(batch.path))
        found += sorted(attempt.retracted(recorded.event.tables[table], before))
    return found + [files.get(each.event.path) for each in attempt.corrections(table, before)]


def changed_cells(record: Record, correction: Dated[Corrected], spec: TableSpec) -> list[str]:
    """Each cell that a correction changed, as in "id=007, score: 482 → 4.82"."""
    event = correction.event
    attempt = record.history.attempts[event.attempt]
    if not (batches := load_batches(record, attempt, event.table, spec, correction.place)):
        return []
    held = tables.combine([each.frame for each in batches])
    new = tables.load(record.path(event.path), spec)
    positions = positions_in(held, new, event.key)
    old, new = held.iloc[positions[positions >= 0]], new[positions >= 0]
    differ = differing_cells(old, new)
    return [
        f"{describe(new, row, event.key)}, {name}: "
        f"{_cell(old, row, name)} → {_cell(new, row, name)}"
        for row, name in sorted((int(r), n) for n in differ for r in np.flatnonzero(differ[n]))
    ]


def positions_in(held: pd.DataFrame, rows: pd.DataFrame, columns: Sequence[str]) -> Codes:
    """For each of `rows`, the position of a row of `held` that agrees in these columns, or -1."""
    names = list(columns)
    codes = group_codes(tables.combine([held[names], rows[names]]), names)
    positions = np.full(len(codes), -1)
    positions[codes[: len(held)]] = np.arange(len(held))
    return positions[codes[len(held) :]]


def differing_cells(old: pd.DataFrame, new: pd.DataFrame) -> dict[str, Mask]:
    """For each column of `new` that differs from `old`, row for row, the rows in which it does."""
    both = tables.combine([old, new])
    codes = {name: group_codes(both, [name]) for name in new.columns}
    differ = {name: each[: len(old)] != each[len(old) :] for name, each in codes.items()}
    return {name: rows for name, rows in differ.items() if rows.any()}


def erased_rows(history: History, frame: pd.DataFrame, spec: TableSpec) -> Mask:
    """Which of some rows, about to be stored, belong to a unit that was erased."""
    found = np.zeros(len(frame), dtype=bool)
    for column in {erased.column for erased in history.erasures} & spec.columns.keys():
        codes, ids = labelled(frame[column])
        erased = erased_among(history, ids, column)
        found |= np.array([each in erased for each in ids], dtype=bool)[codes]
    return found


def corrected(
    frame: pd.DataFrame, rows: int, patch: pd.DataFrame, key: Sequence[str]
) -> pd.DataFrame:
    """A frame in which any of the first so many `rows` is replaced by the patch's of that key."""
    if not set(key) <= set(frame.columns) & set(patch.columns):
        return frame
    positions = positions_in(patch, frame, key)
    positions[rows:] = -1
    order = np.where(positions < 0, np.arange(len(frame)), len(frame) + positions)
    return tables.combine([frame, patch]).iloc[order].reset_index(drop=True)


def _rows(frame: pd.DataFrame, kept: Mask) -> pd.DataFrame:
    return frame if kept.all() else frame[kept].reset_index(drop=True)


def _cell(frame: pd.DataFrame, row: int, name: str) -> str:
    if name not in frame or pd.isna(frame[name].iloc[row]):
        return "(empty)"
    return describe(frame, row, [name]).removeprefix(f"{name}=")
