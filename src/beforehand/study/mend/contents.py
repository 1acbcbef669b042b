"""Everything that a study stores, as text in which `erase` can look for a unit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, partial

from pandas import DataFrame, Series, concat

from beforehand.analysis.held_rows import are_registered, rows_of
from beforehand.analysis.pilot_overlap import reused_rows
from beforehand.calls import argument
from beforehand.contract import Contract, TableSpec
from beforehand.errors import Refusal
from beforehand.ledger.erased_ids import ErasedIds, canonical
from beforehand.ledger.events import Corrected, Interrupted, JobDone, Labelled
from beforehand.ledger.history import Attempt
from beforehand.ledger.setup import Setup
from beforehand.ledger.writer import Writer
from beforehand.study.collect.batches import SETUP, analysed_columns, contracts_of
from beforehand.tables.matching import id_columns
from beforehand.tables.storage import load_as_text

FIELDS_WITH_TEXT = ("reason", "source", "differences", "provenance", "inputs")
"""Those of a ledger's events."""
FROZEN_TEXT = re.compile(r"frozen/v\d+\.md")
INPUT_TABLE = re.compile(r"data/[^/]+/jobs/[^/]+/inputs/table-[0-9a-f]+\.csv")


class Contents:
    """What a study stores, read as plain text so that tables of any version can be searched."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.history = writer, writer.history
        self.changed = writer.changed()
        self.files = dict.fromkeys(s for s in writer.history.files if s not in self.changed)
        """The recorded files but for edited ones, since rewriting those would hide the edit."""
        self.erased = ErasedIds(writer)
        self._frames: dict[str, DataFrame] = {}

    @cached_property
    def tables(self) -> list[str]:
        """The stored tables, with those of gold labels last."""
        stored = [*{p.path: 0 for a in self.history.attempts.values() for p in a.parts()}]
        for event in (dated.event for dated in self.history.events):
            if isinstance(event, JobDone | Interrupted):
                stored += event.tables.values()
            elif isinstance(event, Corrected | Labelled):
                stored.append(event.path)
        stored += filter(INPUT_TABLE.fullmatch, self.files)
        return sorted(
            (each for each in stored if each in self.files), key=lambda each: "/labels/" in each
        )

    @cached_property
    def setups(self) -> dict[str, Setup]:
        return {s: self.writer.sound_setup(s) for s in self.files if SETUP.fullmatch(s)}

    @cached_property
    def contracts(self) -> list[Contract]:
        return contracts_of(self.writer)

    @cached_property
    def analysed(self) -> set[str]:
        return analysed_columns(self.contracts)

    def frame(self, stored: str) -> DataFrame:
        if stored not in self._frames:
            self._frames[stored] = load_as_text(self.writer.path(stored))
        return self._frames[stored]

    def ids(self, column: str) -> set[str]:
        frames = (frame for frame in map(self.frame, self.tables) if column in frame)
        return {each for frame in frames for each in frame[column].dropna().unique().tolist()}

    def holders(self, unit: str, column: str) -> list[Attempt]:
        """The attempts and pilots that have a unit with this id."""
        frames = ((each, self.frame(each)) for each in self.tables)
        names = {
            each.split("/")[1] for each, f in frames if column in f and spellings(unit, f[column])
        }
        return [attempt for name, attempt in self.history.attempts.items() if name in names]

    def namesakes(self, unit: str, column: str, *, pilot: bool) -> list[str]:
        """Those on the other side from a `pilot`, or the study, where the id is someone else's.

        It is the same person's where a pilot repeats registered rows.
        """

        def repeats(each: Attempt) -> bool:
            theirs = partial(rows_of, self.writer, each, list(each.parts()))
            return any(
                are_registered(self.writer, c.tables, theirs, reused_rows) for c in self.contracts
            )

        holders = self.holders(unit, column)
        pilots = {each.name: repeats(each) for each in holders if each.pilot}
        if pilot:
            return [each.name for each in holders if not (each.pilot or any(pilots.values()))]
        return [name for name, repeated in pilots.items() if not repeated]

    def has_lookalikes(self, unit: str, column: str) -> bool:
        """Whether one table has two ids, such as 007 and 7, that could both be this one."""
        frames = (frame for frame in map(self.frame, self.tables) if column in frame)
        return any(len(spellings(unit, frame[column])) > 1 for frame in frames)

    def texts(self) -> Iterator[str]:
        """The ledger's free text, and every version of the registration."""
        for line in self.writer.lines:
            event = line.fields["event"]
            yield from (str(event[name]) for name in FIELDS_WITH_TEXT if event.get(name))
        yield from (self.writer.text(s) or "" for s in self.files if FROZEN_TEXT.fullmatch(s))
        if self.writer.paths.registration.is_file():
            yield self.writer.paths.registration.read_text("utf-8", errors="replace")


def find_unit(contents: Contents, unit: str, table: str | None) -> tuple[str, str]:
    """The column that holds a unit's id, and the id as it is spelt there."""
    specs = [s for c in contents.contracts for name, s in c.tables.items() if table in (None, name)]
    if not specs:
        raise Refusal(f'the contract has no table "{table}"')
    # Without a unit, each row is one, and a key of one column names it.
    named = (spec.unit or (spec.key[0] if len(spec.key) == 1 else None) for spec in specs)
    columns = {column for column in named if column}
    if not columns:
        raise Refusal("the contract names no `unit`, so no row can be known as this unit's")
    plain = canonical(unit)

    def among(names: Iterable[str]) -> dict[str, str]:
        return {c: each for c in names for each in contents.ids(c) if canonical(each) == plain}

    spelt_in = among(sorted(columns)) or among(_other_id_columns(contents, specs))
    spelt_in |= {column: unit for column in spelt_in if unit in contents.ids(column)}
    if len(spelt_in) > 1:
        raise Refusal(
            f'"{unit}" is an id in more than one column ({", ".join(spelt_in)}); '
            f"say with {argument('table')} whose unit it is"
        )
    if not spelt_in and (earlier := contents.erased.among([unit])):
        return earlier[unit].column, unit
    if not spelt_in:
        contents.writer.require_unchanged()
        raise Refusal(f'no stored row has "{unit}" as its {" or ".join(sorted(columns))}')
    column, spelt = next(iter(spelt_in.items()))
    if spelt != unit and contents.has_lookalikes(unit, column):
        raise Refusal(f'several units have an id like "{unit}"; write it exactly as it is stored')
    return column, spelt


def _other_id_columns(contents: Contents, specs: Iterable[TableSpec]) -> Iterator[str]:
    """The crossed columns, and the key's ids that lie inside one unit, as a pupil does in a class.

    An id that recurs in other units, such as a trial's, names nobody.
    """
    for spec in specs:
        yield from filter(None, [spec.crossed])
        for name in set(id_columns(spec)) - {spec.unit, spec.crossed} if spec.unit else ():
            pair = [name, str(spec.unit)]
            frames = [f[pair] for f in map(contents.frame, contents.tables) if {*pair} <= {*f}]
            if frames and concat(frames).drop_duplicates()[name].is_unique:
                yield name


def spellings(unit: str, cells: Series[str]) -> list[str]:
    """The distinct cells that spell a unit's id in some way."""
    plain = canonical(unit)
    return [cell for cell in cells.dropna().unique().tolist() if canonical(cell) == plain]
