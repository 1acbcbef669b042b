"""The rows that a study holds, with its corrections, retractions and merges applied.

A stored file changes only when a unit is erased. Every other mend is applied here, on loading.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from beforehand.contract import TableSpec
from beforehand.ledger.events import Batch, Corrected, Recorded, Source
from beforehand.ledger.history import Attempt, Dated, History, SourceRows
from beforehand.ledger.record import Record
from beforehand.tables import storage
from beforehand.tables.groups import Codes, Mask, group_codes, quoted
from beforehand.tables.matching import positions_in
from beforehand.tables.phrases import Phrase, Quoted

_MOST_LOADED = 4
_LOADED: WeakKeyDictionary[Record, list[_LoadedFiles]] = WeakKeyDictionary()
"""The tables that each open record has loaded, since one command reads them several times."""


class _LoadedFiles(NamedTuple):
    typed_by: tuple[str, str | None]
    frame: pd.DataFrame
    spans: dict[tuple[str, str | None], range]
    """The rows of each file, by its name and its digest."""


class HeldRows(NamedTuple):
    """A table's rows, with the sources and the batches that have any of them left."""

    frame: pd.DataFrame
    origins: Codes
    """Each row's position in `sources`."""
    sources: Sequence[Source]
    batches: Sequence[tuple[Dated[Recorded], Batch]] = ()
    corrected: pd.DataFrame | None = None
    """Those of the rows that a correction replaced."""

    @property
    def edges(self) -> list[int]:
        """The row at which each batch begins, and then the number of rows."""
        return list(accumulate((batch.rows for _, batch in self.batches), initial=0))

    def empty_in_some_batch(self, column: str) -> bool:
        """Whether a batch has no value in a column, as when that was registered later."""
        filled = self.frame[column].notna().to_numpy()
        return any(not filled[start:end].any() for start, end in pairwise(self.edges))


def load_rows(
    record: Record,
    attempt: Attempt,
    table: str,
    spec: TableSpec,
    before: int | None = None,
    *,
    original: str | None = None,
) -> HeldRows:
    """A table's rows as mended, or as they stood `before` a place in the ledger."""
    history, batches = record.history, list(attempt.batches(table, before))
    paths = {batch.path for _, batch in batches}
    parts = [part for part in attempt.parts(table) if part.path in paths]
    frame, origins = load_parts(record, parts, spec, original)
    places = np.array([part.recorded.place for part in parts], dtype=np.intp)[origins]
    kept = np.array([part.counted(before) for part in parts], dtype=bool)[origins]
    codes = group_codes(frame, spec.columns) if history.merged else origins
    for recorded, _ in batches if history.merged else ():
        # Two clones may each have added the same rows, which count once.
        apart = (
            kept & (places < recorded.place) & ~np.isin(places, history.known_at(recorded.place))
        )
        own = places == recorded.place
        kept[own] &= ~np.isin(codes[own], codes[apart])

    def mended_by(correction: Dated[Corrected], rows: Codes) -> Mask:
        own, copies = _corrected_parts(history, attempt, correction, parts)
        found = np.isin(origins[rows], own)
        if copies:
            found |= np.isin(origins[rows], copies) & np.isin(codes[rows], codes[rows][found])
        return found

    order, patches = np.arange(len(frame)), [frame]
    for key, group in groupby(attempt.corrections(table, before), lambda each: each.event.key):
        same_key, start = list(group), sum(map(len, patches))
        patch, sizes = _load(record, [each.event.path for each in same_key], spec, original)
        if len(frame) and len(patch) and set(key) <= set(frame.columns) & set(patch.columns):
            ours, theirs = positions_in(patch, frame, key), positions_in(patch, patch, key)
            touched, spans = np.flatnonzero(ours >= 0), pairwise(accumulate(sizes, initial=0))
            for correction, (first, last) in zip(same_key, spans, strict=True):
                latest = np.full(len(patch), -1)
                latest[theirs[first:last]] = np.arange(start + first, start + last)
                rows = touched[latest[ours[touched]] >= 0]
                rows = rows[mended_by(correction, rows)]
                order[rows] = latest[ours[rows]]
            patches.append(patch)
    replaced = order[kept] >= len(frame)
    if patches[1:] or not kept.all():
        frame = storage.combine(patches).iloc[order[kept]].reset_index(drop=True)
    left = np.bincount(places[kept], minlength=len(history.events))
    return HeldRows(
        frame,
        origins[kept],
        [part.source for part in parts],
        [
            (r, b.model_copy(update={"rows": int(left[r.place])}))
            for r, b in batches
            if left[r.place]
        ],
        frame[replaced] if replaced.any() else None,
    )


def _corrected_parts(
    history: History, attempt: Attempt, correction: Dated[Corrected], parts: Sequence[SourceRows]
) -> tuple[list[int], list[int]]:
    """The parts that a correction belongs to, and those that other clones added meanwhile.

    It belongs to the batches that it names, and to the same file if another clone added that.
    """
    known, named = history.known_at(correction.place), correction.event.batches

    def is_named(part: SourceRows) -> bool:
        return part.path in named if named else part.recorded.place in known

    own = [number for number, part in enumerate(parts) if is_named(part)]
    if not history.merged:
        return own, []
    files = {digest for p in attempt.parts() if is_named(p) for digest in p.source.digests}
    places = {part.recorded.place for part in parts}.difference(known)
    places = {place for place in places if correction.place not in history.known_at(place)}
    apart = [number for number, part in enumerate(parts) if part.recorded.place in places]
    return own + [number for number in apart if files & parts[number].source.digests], apart


def load_parts(
    record: Record, parts: Sequence[SourceRows], spec: TableSpec, original: str | None = None
) -> tuple[pd.DataFrame, Codes]:
    """The stored rows of some whole batches, and each row's position in `parts`."""
    batches = [list(own) for _, own in groupby(range(len(parts)), lambda n: parts[n].path)]
    frame, sizes = _load(record, [parts[own[0]].path for own in batches], spec, original)
    origins = [np.arange(0)]
    for own, size in zip(batches, sizes, strict=True):  # an edited file may be any length
        ends = np.cumsum([parts[number].source.rows for number in own[:-1]])
        origins.append(own[0] + np.searchsorted(ends, np.arange(size), "right"))
    return frame, np.concatenate(origins)


def _load(
    record: Record, stored: Sequence[str], spec: TableSpec, original: str | None = None
) -> tuple[pd.DataFrame, list[int]]:
    """The rows of some files. The data before each mend are a part of those loaded already."""
    loaded, typed_by = _LOADED.setdefault(record, []), (repr(spec), original)
    files = [(each, record.history.files.get(each)) for each in stored]
    wider = (each for each in loaded if each.typed_by == typed_by and each.spans.keys() >= {*files})
    if not (files and (found := next(wider, None))):
        paths = [record.path(each) for each in stored]
        frame, sizes = storage.load_together(paths, spec, original=original)
        spans = (range(*edges) for edges in pairwise(accumulate(sizes, initial=0)))
        found = _LoadedFiles(typed_by, frame, dict(zip(files, spans, strict=True)))
    loaded[:] = [found, *(each for each in loaded if each is not found)][:_MOST_LOADED]
    own = [found.spans[each] for each in files]
    if files == [*found.spans]:
        return found.frame.copy(deep=False), list(map(len, own))
    rows = np.concatenate([np.arange(span.start, span.stop) for span in own])
    return found.frame.iloc[rows].reset_index(drop=True), list(map(len, own))


def rows_digest(
    record: Record, attempt: Attempt, table: str, before: int | None = None
) -> list[object]:
    """JSON that differs whenever `load_rows` would give other rows."""
    files = record.history.files
    found: list[object] = []
    retracted = [part for part in attempt.parts(table) if not part.counted(before)]
    for _, batch in attempt.batches(table, before):
        found += [files.get(batch.path), *(p.number for p in retracted if p.path == batch.path)]
    return found + [files.get(each.event.path) for each in attempt.corrections(table, before)]


def changed_cells(record: Record, correction: Dated[Corrected], spec: TableSpec) -> list[str]:
    """Each cell that a correction changed, as in "id=007, score: 482 → 4.82"."""
    event = correction.event
    attempt = record.history.attempts[event.attempt]
    loaded = load_rows(record, attempt, event.table, spec, correction.place)
    named = [batch.path in (event.batches or [batch.path]) for _, batch in loaded.batches]
    held = loaded.frame[np.repeat(np.array(named, dtype=bool), np.diff(loaded.edges))]
    if held.empty:
        return []
    new = storage.load(record.path(event.path), spec)
    positions = positions_in(held, new, event.key)
    old, new = held.iloc[positions[positions >= 0]], new[positions >= 0]
    differ = differing_cells(old, new)
    keys = [[Phrase(f"{name}=", cell) for cell in _quoted(new, name)] for name in event.key]
    rows = [Phrase.listing(key) for key in zip(*keys, strict=True)]
    was, now = ({name: _quoted(frame, name) for name in differ} for frame in (old, new))
    return [
        Phrase(rows[row], f", {name}: ", was[name][row], " → ", now[name][row])
        for row, name in sorted((int(r), n) for n in differ for r in np.flatnonzero(differ[n]))
    ]


def differing_cells(old: pd.DataFrame, new: pd.DataFrame) -> dict[str, Mask]:
    """For each column of `new` that differs from `old`, row for row, the rows in which it does."""
    both = storage.combine([old, new])
    codes = {name: group_codes(both, [name]) for name in new.columns}
    differ = {name: each[: len(old)] != each[len(old) :] for name, each in codes.items()}
    return {name: rows for name, rows in differ.items() if rows.any()}


def _quoted(frame: pd.DataFrame, name: str) -> list[str | Quoted]:
    cells = frame[name].tolist() if name in frame else [None] * len(frame)
    return ["(empty)" if pd.isna(cell) else quoted(name, cell) for cell in cells]
