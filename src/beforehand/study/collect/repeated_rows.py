"""Comparing rows that are being added with those that are held, so that none counts twice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from beforehand.analysis.mended_rows import HeldRows, load_rows
from beforehand.analysis.pilot_overlap import reused_rows
from beforehand.calls import argument
from beforehand.contract import Contract, TableSpec
from beforehand.errors import Refusal
from beforehand.ledger.erased_ids import canonical
from beforehand.ledger.history import Attempt
from beforehand.ledger.writer import Writer
from beforehand.study.collect.addition import listed
from beforehand.tables import matching, storage, validation
from beforehand.tables.groups import Mask, describe, labelled, row_hashes
from beforehand.tables.importing import Import
from beforehand.tables.matching import positions_in
from beforehand.text import plural


def find_attempt(
    writer: Writer,
    attempts: Sequence[Attempt],
    table: str,
    spec: TableSpec,
    read: Import,
    identity: Sequence[str],
) -> tuple[Attempt, Import] | None:
    """Find the attempt that the rows join, and the rows that it lacks; None if they join none."""
    joinable = []
    for attempt in attempts:
        stored = [batch.path for _, batch in attempt.batches(table)]
        if not (attempt.complete and all(map(writer.intact, stored))):
            continue
        try:
            held = load_rows(writer, attempt, table, spec)
        except Refusal:  # a pilot may date from when the columns were others
            continue
        frame, key = read.frame, spec.key or [spec.unit or ""]
        if held.corrected is not None and {*key} <= {*frame.columns}:
            # An export that has grown still has the mistakes that were corrected here.
            found = positions_in(held.corrected, frame, key)
            order = np.where(found >= 0, len(frame) + found, np.arange(len(frame)))
            frame = storage.combine([frame, held.corrected]).iloc[order].reset_index(drop=True)
        if (new := _new_rows(replace(read, frame=frame), held, spec, identity)) is not None:
            if not new.any():
                return attempt, read.only(new)
            joinable.append((attempt, held, new))
    if not joinable:
        return None
    attempt, held, new = joinable[0]
    rows = read.only(new)
    if held.batches:
        if not _some_file_has_both(read, new):
            _refuse_renamed(rows.frame, held.frame, spec, read.name, "a unit that is held")
        where = f"{attempt.name} with {read.name}"
        validation.validate(storage.combine([held.frame, rows.frame]), spec, where)
    return attempt, rows


def _new_rows(
    read: Import, held: HeldRows, spec: TableSpec, identity: Sequence[str]
) -> Mask | None:
    """Find the rows that extend those held, or None if they change or replace them."""
    frame, count = read.frame, len(held.frame)
    if not count:
        return np.ones(len(frame), dtype=bool)
    if not identity:  # rows without ids are known only as a whole batch, or by their order
        batches = (held.frame[start:end] for start, end in (*pairwise(held.edges), (0, count)))
        if any(matching.same_rows(frame, each, spec) for each in batches):
            return np.zeros(len(frame), dtype=bool)
        grown = matching.same_rows(frame[:count], held.frame, spec)
        return np.arange(len(frame)) >= count if grown else None
    if (overlap := matching.repeated_rows(frame, held.frame, spec, identity, read.name)) is None:
        _refuse_later_columns(read, held, spec, identity)
        return None
    repeats, repeated = overlap
    # A file that has grown has every row of its batch. If it lacks some, an id was changed.
    parts = np.split(repeated, held.edges)
    if _some_file_has_both(read, repeats) and any(p.any() and not p.all() for p in parts):
        return None
    return ~repeats


def _some_file_has_both(read: Import, marked: Mask) -> bool:
    """Whether one of the files has rows that are marked, and rows that are not."""
    return bool(np.isin(np.unique(read.origins[marked]), read.origins[~marked]).any())


def _refuse_later_columns(
    read: Import, held: HeldRows, spec: TableSpec, identity: Sequence[str]
) -> None:
    """Refuse held rows that come again only to fill a column, such as one registered since."""
    later = list(filter(held.empty_in_some_batch, spec.columns))
    if not later or {*later} & {*identity, *matching.id_columns(spec)}:
        return
    others = {name: column for name, column in spec.columns.items() if name not in later}
    rest = spec.model_copy(update={"columns": others})
    if matching.repeated_rows(read.frame, held.frame, rest, identity, read.name):
        raise Refusal(
            f"{read.name}: these rows are held, but without {listed(later)}; "
            "fill that in with `correct`"
        )


def refuse_copied_files(read: Import, spec: TableSpec) -> None:
    """Refuse a file that has another's values under other ids."""
    values = [name for name in spec.columns if name not in matching.id_columns(spec)]
    if len(read.files) > 1 and values:
        prints = row_hashes(read.frame.round(1), values).groupby(read.origins).sum()
        copied = np.isin(
            read.origins, prints.index[prints.duplicated(False) & ~prints.duplicated()]
        )
        if copied.any():
            ours, theirs = read.only(~copied).frame, read.only(copied).frame
            _refuse_renamed(ours, theirs, spec, read.name, "a unit in another of them")


def under_other_ids(frame: pd.DataFrame, held: pd.DataFrame, spec: TableSpec) -> Mask:
    """Find the rows of units whose values are those of held units with other ids."""
    none = np.zeros(len(frame), dtype=bool)
    if not (names := [spec.unit] if spec.unit else list(spec.key)):
        return reused_rows(frame, held, spec)
    ids, held_ids = row_hashes(frame, names), row_hashes(held, names)
    # Values that the design fixes are alike in everyone, which only several units can show.
    if max(ids.nunique(), held_ids.nunique()) < 3:
        return none
    again = reused_rows(frame, held, spec) & ~ids.isin(held_ids).to_numpy()
    return again if again.any() and reused_rows(held, frame, spec).any() else none


def disagree(first: pd.DataFrame, second: pd.DataFrame, spec: TableSpec) -> bool:
    """Whether two clones' rows differ for one key or unit, or have a unit under two ids."""
    if not (identity := spec.key or ([spec.unit] if spec.unit else [])):
        return not matching.same_rows(first, second, spec)  # as for `add`, it is another attempt
    own = []
    for ours, theirs in (first, second), (second, first):
        shared = positions_in(theirs, ours, identity) >= 0
        if (positions_in(theirs, ours[shared], list(spec.columns)) < 0).any():
            return True
        own.append(ours[~shared])
    if not all(map(len, own)):
        return False
    respelt = matching.respell_ids(own[0], own[1], spec) is not own[0]
    return respelt or bool(under_other_ids(own[0], own[1], spec).any())


def _refuse_renamed(
    frame: pd.DataFrame, held: pd.DataFrame, spec: TableSpec, ours: str, theirs: str
) -> None:
    if (again := under_other_ids(frame, held, spec)).any():
        if not (names := [spec.unit] if spec.unit else spec.key):
            raise Refusal(
                f"{ours}: {plural(again.sum(), 'row')} repeat those of another file more closely "
                "than chance allows. Each counts once, so leave the copy out; if they really are "
                "different observations, add one file that has them all"
            )
        raise Refusal(
            f"{ours}: {describe(frame, int(again.argmax()), names)} has, under another id, the "
            f"same values as {theirs}, and {plural(again.sum(), 'row')} in all match more "
            "closely than chance allows. Each unit counts once, so give them their first ids; "
            "if they really are different units, add one file that has them all"
        )


def refuse_relabelled(attempt: Attempt, table: str, read: Import, new: Import) -> None:
    """Refuse a file that is held, and whose rows are all new only because of --set."""
    held = {source.digest for _, batch in attempt.batches(table) for source in batch.sources}
    for file, rows, new_rows in zip(read.files, read.sizes, new.sizes, strict=True):
        if file.digest is not None and file.digest in held and 0 < new_rows == rows:
            raise Refusal(
                f"{file.name} was added already, with another value in {argument('constants')}; "
                "add the file that you "
                "meant, or `retract` this one first if it had the wrong value"
            )


def link_units(
    writer: Writer, attempt: Attempt, contract: Contract, table: str, new: Import
) -> Iterator[str]:
    """Compare new units with those of the other tables that share them.

    7 is refused where another table has 007, since exclusions would not link them. Yields a note
    for each table with rules that lacks some of the units.
    """
    unit = contract.tables[table].unit
    for name, spec in contract.tables.items():
        if name == table or not unit or spec.unit != unit:
            continue
        ours = set(labelled(new.frame[unit])[1])
        theirs = set(labelled(load_rows(writer, attempt, name, spec).frame[unit])[1])
        spellings = {canonical(label): label for label in theirs - ours}
        for label in (lacking := sorted(ours - theirs)):
            if canonical(label) in spellings:
                refusal = matching.two_spellings(new.name, unit, label, spellings[canonical(label)])
                same = spec.columns[unit].kind == contract.tables[table].columns[unit].kind
                raise (
                    refusal
                    if same
                    else Refusal(f"{refusal}; or register it as text in both tables")
                )
        if lacking and theirs and (spec.exclude or spec.select):
            yield (
                f'The table "{name}" has no row so far for {listed(lacking, 5)}, '
                f"so its exclusions cannot drop them{', nor does its select' * bool(spec.select)}."
            )
