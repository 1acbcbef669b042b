"""`correct` and `retract`: replacing recorded rows, and taking them back."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np
from pandas import DataFrame

from beforehand.analysis.mended_rows import (
    HeldRows,
    changed_cells,
    differing_cells,
    load_parts,
    load_rows,
)
from beforehand.calls import Blank, argument, call
from beforehand.contract import Contract, TableSpec
from beforehand.digests import digest_file
from beforehand.errors import Refusal
from beforehand.ledger.erased_ids import ErasedIds
from beforehand.ledger.events import Corrected, Retracted
from beforehand.ledger.history import Attempt, SourceRows
from beforehand.ledger.writer import Writer
from beforehand.study.collect.addition import Submission
from beforehand.study.collect.batches import without_erased_units
from beforehand.study.outcomes import Correction, Retraction
from beforehand.study.review.result import open_study
from beforehand.study.setups import last_frozen, working_contract
from beforehand.tables import importing, storage, validation
from beforehand.tables.groups import describe
from beforehand.tables.matching import positions_in, respell_ids


def correct(writer: Writer, submission: Submission, reason: str) -> Correction:
    """Replace the held rows that have the same keys as the sources'."""
    writer.require_unchanged()
    contract = last_frozen(writer)[1].contract
    name, read = submission.read(contract)
    spec = contract.tables[name]
    attempt, loaded = _attempt_to_correct(writer, name, spec)
    held = loaded.frame
    new = respell_ids(without_erased_units(writer, read, spec, pilot=False).frame, held, spec)
    new = new.reset_index(drop=True)
    key = _key(writer, spec, held, new)
    positions = positions_in(held, new, key)
    if (positions < 0).any():
        raise Refusal(
            f"{attempt.name} has no row with {describe(new, int(positions.argmin()), key)}. "
            "`correct` only replaces rows: record new ones with `add`. For a wrong key, or an "
            "export that has both grown and changed, `retract` the earlier file and add this one"
        )
    old = held.iloc[positions].reset_index(drop=True)
    new = new.assign(**{column: old[column] for column in old.columns if column not in new})
    differ = differing_cells(old, new)
    after_look = writer.history.ever_seen
    if not differ:
        return Correction(attempt=attempt.name, table=name, rows=0, after_look=after_look)
    changed = np.any(list(differ.values()), axis=0)
    new, others = new[changed], held[~held.index.isin(positions[changed])]
    validation.validate(storage.combine([others, new]), spec, f"{attempt.name}, as corrected")
    numbers = np.unique(np.searchsorted(loaded.edges[1:], positions[changed], "right"))
    batches = [loaded.batches[number][1].path for number in numbers]
    if writer.history.merged:  # another clone's batch may have the same rows
        batches += (batch.path for _, batch in attempt.batches(name) if batch.path not in batches)
    stored = writer.unused(f"data/{attempt.name}/correction-{{}}.csv")
    storage.write(new, writer.stage(stored))
    event = Corrected(
        reason=reason,
        attempt=attempt.name,
        table=name,
        key=key,
        path=stored,
        rows=len(new),
        cells={column: int(rows.sum()) for column, rows in differ.items()},
        overridden=tuple(dict.fromkeys(c for file in read.files for c in file.overridden)),
        batches=tuple(batches),
    )
    writer.append(event)
    return Correction(
        attempt=attempt.name,
        table=name,
        rows=len(new),
        cells=tuple(changed_cells(writer, writer.history.events_of(Corrected)[-1], spec)),
        after_look=after_look,
    )


def _attempt_to_correct(writer: Writer, table: str, spec: TableSpec) -> tuple[Attempt, HeldRows]:
    """The attempt that the verdicts follow, and its rows."""
    attempt = open_study(writer).attempt
    if not (attempt and (held := load_rows(writer, attempt, table, spec)).batches):
        raise Refusal(f'the table "{table}" has no rows to correct; record them with `add`')
    if attempt.set_aside:
        raise Refusal(f"{attempt.name} is superseded, so it stays as it stood; `add` its successor")
    return attempt, held


def _key(writer: Writer, spec: TableSpec, *frames: DataFrame) -> tuple[str, ...]:
    """The columns that tell rows apart. The unit will do if each unit has one row."""
    if spec.key:
        return spec.key
    if spec.unit and all(frame[spec.unit].is_unique for frame in frames):
        return (spec.unit,)
    raise Refusal(
        "this table has no `key`, so nothing says which rows to replace; take the file back with "
        f"`{call('retract', writer.paths.name, Blank.FILE, reason='…')}`, "
        "and add the corrected one"
    )


def retract(
    writer: Writer, sources: Sequence[Path | DataFrame], reason: str, *, pilot: bool
) -> Retraction:
    """Take back the rows that came from some files, or all those of a stored table."""
    writer.require_unchanged()
    paths, history = writer.paths, writer.history
    contract = working_contract(paths) if pilot else last_frozen(writer)[1].contract
    added = [each for each in history.attempts_or_pilots(pilot=pilot) if each.start is None]
    held = [part for attempt in added for part in attempt.parts()]
    wanted: set[tuple[str, int]] = set()
    for source in sources:
        if not (
            parts := [p for p in _parts_from(writer, source, held, contract, pilot) if p.counted()]
        ):
            shown = [*{paths.shown(paths.path(part.path)): 0 for part in held if part.counted()}]
            name = source if isinstance(source, Path) else "this DataFrame"
            hint = "" if pilot else f"A pilot takes {argument('pilot', True)}. "
            raise Refusal(
                f"no rows that count were added {'as a pilot ' * pilot}from {name}. "
                f"{hint}A run is set aside with `supersede`. "
                "If the file has changed or is gone, name the stored table instead: "
                f"{', '.join(shown[-6:]) or 'there is none'}"
            )
        wanted.update((part.path, part.number) for part in parts)
    taken = [part for part in held if (part.path, part.number) in wanted]
    for path, own in groupby(taken, lambda part: part.path):
        parts = list(own)
        event = Retracted(
            reason=reason,
            attempt=parts[0].recorded.event.attempt,
            table=parts[0].table,
            path=path,
            sources=tuple(part.number for part in parts),
            rows=sum(part.source.rows for part in parts),
        )
        writer.append(event)
    attempts = tuple(dict.fromkeys(part.recorded.event.attempt for part in taken))
    return Retraction(
        rows=sum(part.source.rows for part in taken),
        attempts=attempts,
        after_look=history.ever_seen and not pilot,
        pilot=pilot,
        superseded=any(history.attempts[name].set_aside for name in attempts),
    )


def _parts_from(
    writer: Writer,
    source: Path | DataFrame,
    held: Sequence[SourceRows],
    contract: Contract,
    pilot: bool,
) -> list[SourceRows]:
    """The parts that a source gave: known by its stored path, its digest, or else its rows."""
    paths, found = writer.paths, []
    if isinstance(source, Path):
        places = {source.resolve(), paths.workspace / source}
        if any(place.is_relative_to(paths.data) for place in places):
            found = [part for part in held if paths.path(part.path) in places]
        files = source.rglob("*") if source.is_dir() else [source]
        digests = {digest_file(file) for file in files if file.is_file()}
        digests.update(list(map(ErasedIds(writer).keyed, digests)))
        if found := found or [part for part in held if part.source.digest in digests]:
            return found
    for table, spec in contract.tables.items():
        with suppress(Refusal, OSError):
            read = importing.read_sources([source], spec)
            given = without_erased_units(writer, read, spec, pilot=pilot).frame
            for _, own in groupby((p for p in held if p.table == table), lambda part: part.path):
                parts = list(own)
                if any(part.source.rows == len(given) for part in parts):
                    frame, origins = load_parts(writer, parts, spec)
                    unmatched = origins[positions_in(given, frame, list(spec.columns)) < 0]
                    whole = (part for part in parts if part.source.rows == len(given))
                    found += (part for part in whole if part.number not in unmatched)
    return found
