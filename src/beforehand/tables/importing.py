"""From a user's files to the rows that are stored: renamed, stacked, selected, typed, checked."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from beforehand.calls import Blank, argument
from beforehand.contract import TableSpec
from beforehand.contract.row_expressions import columns_in, conjuncts
from beforehand.contract.rows import selection
from beforehand.digests import digest_file
from beforehand.errors import Refusal, suggest
from beforehand.tables import matching, validation
from beforehand.tables.column_types import (
    column_positions,
    convert_columns,
    layout,
    level_finder,
    spelt_as_registered,
    with_derived_cells,
    with_labels,
)
from beforehand.tables.content import content_digest
from beforehand.tables.expressions import known_to_be
from beforehand.tables.groups import Codes, Mask, describe
from beforehand.tables.number_parsing import DecimalMark
from beforehand.tables.readers.formats import Source, open_folders, open_sheet
from beforehand.tables.readers.sheet import (
    Cells,
    Sheet,
    as_text,
    is_blank,
    joined,
    quoted,
    refuse_if_too_large,
)
from beforehand.tables.storage import IN_THE_SOURCE, combine

FILE_NAME = "{file}"
"""In a value given to --set, this stands for each file's name up to its first dot."""
_TEXTS = ("text", "levels")
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class ImportedFile:
    name: str
    """For messages only. It is never stored."""
    digest: str | None
    content: str
    unselected: int
    """The rows that `select` dropped."""
    overridden: tuple[str, ...]
    """The registered columns whose own values --set or --column replaced."""
    left_out: tuple[str, ...]
    """The columns that are neither registered nor kept."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Import:
    """The rows of one or more files, as one table."""

    frame: pd.DataFrame
    """The registered columns, typed as in `Table`, and then those in `keep`, as text."""
    origins: Codes
    """Each row's position in `files`."""
    files: tuple[ImportedFile, ...]
    skipped: tuple[str, ...] = ()
    """What a folder held that is no data file."""

    @property
    def name(self) -> str:
        """What a message calls the files."""
        return self.files[0].name if len(self.files) == 1 else f"the {len(self.files):,} files"

    @property
    def sizes(self) -> list[int]:
        """How many rows come from each file."""
        return [int(size) for size in np.bincount(self.origins, minlength=len(self.files))]

    @property
    def unselected(self) -> int:
        return sum(file.unselected for file in self.files)

    @property
    def left_out(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for file in self.files for name in file.left_out))

    def only(self, kept: Mask) -> Import:
        if kept.all():
            return self
        frame = self.frame[kept].reset_index(drop=True)
        return replace(self, frame=frame, origins=self.origins[kept])


def read(source: Source, spec: TableSpec, **options: Any) -> pd.DataFrame:
    """Read the rows of one source, with the options of `read_sources`."""
    return read_sources([source], spec, **options).frame


def read_sources(
    sources: Iterable[Source],
    spec: TableSpec,
    *,
    constants: Mapping[str, str] | None = None,
    rename: Mapping[str, str] | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
) -> Import:
    """Read files, folders and DataFrames as one table. Rows that two of them share count once.

    `constants` gives a registered column one value in every row. `rename` gives, for a registered
    column, the source's own name for it. `decimal` settles numbers such as 1,234, and
    `encoding` is that of text which is not UTF-8.
    """
    reader = _FileReader(spec, constants or {}, rename or {}, decimal, encoding)
    sources, skipped = open_folders(sources)
    frames, sheets, files, rows = [], list[Sheet](), list[ImportedFile](), 0
    try:
        for alike in _alike(map(reader.open, sources), spec, alone=len(sources) == 1):
            frame, read = reader.convert(alike)
            frames.append(frame)
            sheets += (sheet for sheet, _ in read)
            files += (file for _, file in read)
            refuse_if_too_large(f"with {files[-1].name}, the table", rows := rows + len(frame), 0)
    except MemoryError:
        raise Refusal(
            f"there is not enough memory to read {sources[len(files)]!s:.200}; "
            "use a machine with more, or a Parquet file with only the registered columns"
        ) from None
    if not rows:
        why = f"meets `select: {spec.select}`" if any(f.unselected for f in files) else ""
        where = files[0].name + " and the other files" * (len(files) > 1)
        raise Refusal(f"no row of {where} {why}" if why else f"{where} has no rows of data")
    sizes = [len(sheet.numbers) for sheet in sheets]
    origins, starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes])
    whole = Import(combine(frames), origins, tuple(files), tuple(skipped))
    kept = ~_repeats_across_files(whole, spec)
    unique, positions = whole.only(kept), np.flatnonzero(kept)

    def locate(row: int) -> tuple[Sheet, int]:
        origin = unique.origins[row]
        return sheets[origin], int(positions[row] - starts[origin])

    if any(file.digest for file in files):
        validation.refuse_if_nothing_counts(unique.frame, spec, locate)
    validation.refuse_conflicts(unique.frame, spec, locate)
    return unique


def raw_columns(source: Source, names: Collection[str] = ()) -> pd.DataFrame:
    """Read as text those of the named columns that a source has, or all if none is named."""
    return as_frame(open_sheet(source, names), names)


def as_frame(sheet: Sheet, names: Collection[str] = ()) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.array(as_text(sheet.columns[position]), dtype="str")
            for name, position in column_positions(sheet, names).items()
            if name in names or not names
        }
    )


def _repeats_across_files(whole: Import, spec: TableSpec) -> Mask:
    """Find the rows that an earlier file has too, and refuse two files that disagree."""
    frame, origins = whole.frame, whole.origins
    repeats, identity = np.zeros(len(frame), dtype=bool), matching.identity_columns(spec)
    if len(whole.files) == 1:
        return repeats
    if not identity:
        first: dict[str, str] = {}
        for file in whole.files:
            if file.digest in first:
                raise Refusal(
                    f"{file.name} is a copy of {first[file.digest]}; leave one out or, if they are "
                    "of different units, register a unit and give it by "
                    f"{argument('constants', {'UNIT': FILE_NAME})}"
                )
            first |= {file.digest: file.name} if file.digest else {}
        return repeats
    if not spec.key:  # a unit may have a file for each condition
        identity += [name for name, column in spec.columns.items() if column.levels]
    edges = np.cumsum([0, *whole.sizes])
    for index, others in matching.overlapping_files(frame, origins, spec, identity).items():
        name, own = whole.files[index].name, slice(edges[index], edges[index + 1])
        rows = np.concatenate([np.arange(edges[other], edges[other + 1]) for other in others])
        ours, earlier = (frame.iloc[part] for part in (own, rows[~repeats[rows]]))
        if (repeated := matching.repeated_rows(ours, earlier, spec, identity, name)) is None:
            twins = matching.positions_in(earlier, ours, identity)
            row = int((twins >= 0).argmax())
            raise Refusal(
                f"{name} and {whole.files[origins[earlier.index[twins[row]]]].name} both have rows "
                f"for {describe(ours, row, identity)}, and what they share differs; leave one file "
                "out, or register in `key` the columns that tell their rows apart"
            )
        repeats[own] = repeated[0]
    return repeats


class _OpenFile(NamedTuple):
    source: Source
    raw: Sheet
    positions: Mapping[str, int]
    """Where each column is in `raw`."""
    sheet: Sheet
    """The columns that are stored, renamed and stacked, with every row."""
    overridden: tuple[str, ...]


def _alike(
    files: Iterable[_OpenFile], spec: TableSpec, *, alone: bool
) -> Iterator[list[_OpenFile]]:
    """Gather consecutive files that can be converted together, in groups of a bounded size."""
    for _, run in groupby(files, lambda file: alone or layout(file.sheet, spec)):
        group, cells = [], 0
        for file in run:
            group.append(file)
            cells += len(file.raw.numbers) * len(file.raw.headers)
            if cells > _CELLS_AT_ONCE:
                yield group
                group, cells = [], 0
        if group:
            yield group


@dataclass(frozen=True)
class _FileReader:
    spec: TableSpec
    constants: Mapping[str, str]
    rename: Mapping[str, str]
    decimal: DecimalMark | None
    encoding: str | None

    def __post_init__(self) -> None:
        known = [*self.spec.given_columns, *self._wide_columns]
        for name in (*self.constants, *self.rename):
            if name not in known:
                raise Refusal(f'no column "{name}" is registered; {suggest(name, known)}')

    @property
    def _wide_columns(self) -> dict[str, str]:
        """Map each column that `stack` takes from the source to the column that it goes into."""
        return {wide: stack.into for stack in self.spec.stack for wide in stack.sources.values()}

    def open(self, source: Source) -> _OpenFile:
        spec, needed = self.spec, [*self.spec.given_columns, *self._wide_columns]
        wanted = [self.rename.get(name, name) for name in needed if name not in self.constants]
        raw = open_sheet(source, [*wanted, *spec.keep], self.encoding)
        positions = column_positions(raw, [*needed, *spec.keep])
        columns, overridden = self._columns(raw, positions, source)
        if spec.gold:
            columns[spec.gold.column] = _no_labels(raw, columns.get(spec.gold.column), spec)
        named = replace(raw, headers=list(columns), columns=list(columns.values()))
        return _OpenFile(source, raw, positions, self._stacked(named, positions), overridden)

    def convert(
        self, files: Sequence[_OpenFile]
    ) -> tuple[pd.DataFrame, list[tuple[Sheet, ImportedFile]]]:
        """Type the files' rows. Each file also gets a description, and a sheet of row numbers."""
        spec = self.spec
        whole = self._selected(joined([file.sheet for file in files]), files[0].positions)
        described = []
        for file, span in zip(files, whole.spans, strict=True):
            columns = [cells[span] for cells in whole.columns]
            selected = replace(file.sheet, columns=columns, numbers=whole.numbers[span])
            described.append(self._checked(file, selected))
        validation.refuse_long_rows(whole)
        frame = spelt_as_registered(convert_columns(whole, spec, self.decimal), spec)
        validation.refuse_bad_cells(with_derived_cells(frame, spec), spec, whole)
        matching.refuse_damaged_ids(frame, spec, whole)
        return frame, described

    def _checked(self, file: _OpenFile, selected: Sheet) -> tuple[Sheet, ImportedFile]:
        spec, (source, raw, positions, sheet, overridden) = self.spec, file
        if len(selected.numbers) or (raw.headers and not len(sheet.numbers)):
            self._refuse_absent(selected, spec.given_columns, positions)
        if raw.row_word == "row" and isinstance(source, Path):
            validation.refuse_summaries(raw, selected, spec, self.decimal)
        selected.refuse_short_rows()
        used = {*spec.columns, *self._wide_columns, *spec.keep, *self.rename.values(), *raw.derived}
        lacking = (f'No column "{n}" was found to keep.' for n in spec.keep if n not in positions)
        return replace(selected, headers=(), columns=()), ImportedFile(
            name=raw.source,
            digest=digest_file(source) if isinstance(source, Path) else None,
            content=content_digest(raw),
            unselected=len(sheet.numbers) - len(selected.numbers),
            overridden=overridden,
            left_out=tuple(name for name in positions if name not in used),
            notes=(*raw.notes, *lacking),
        )

    def _columns(
        self, raw: Sheet, positions: Mapping[str, int], source: Source
    ) -> tuple[dict[str, Cells], tuple[str, ...]]:
        """Gather the columns that are stored, and name those that the options overrode."""
        spec = self.spec
        kinds = spec.given_columns | {
            wide: spec.columns[into] for wide, into in self._wide_columns.items()
        }
        columns = {name: raw.columns[positions[name]] for name in spec.keep if name in positions}
        columns |= {n: with_labels(raw, positions[n], kinds[n]) for n in kinds if n in positions}
        given, overridden = {}, []
        for name, value in self.constants.items():
            if isinstance(source, Path):
                value = value.replace(FILE_NAME, source.name.partition(".")[0])
            given[name] = pa.chunked_array([pa.repeat(value, len(raw.numbers))])
        for name, theirs in self.rename.items():
            named = column_positions(raw, [theirs]) if theirs not in positions else positions
            if theirs not in named:
                raise Refusal(f'{raw.source} has no column "{theirs}"; {suggest(theirs, named)}')
            given[name] = with_labels(raw, named[theirs], kinds[name])
        for name, cells in given.items():
            own, columns[name] = columns.get(name), cells
            if own is None or not (filled := ~is_blank(own)).any():
                continue
            texts = [as_text(each).filter(pa.array(filled)) for each in (own, cells)]
            values = pc.unique(texts[0]).to_pylist()
            if pc.all(pc.equal(*texts).fill_null(False)).as_py():
                continue
            # A reviewer can compare what the source said, unless it is text, which may be a name.
            if kinds[name].kind != "text":
                columns[IN_THE_SOURCE.format(name)] = own
            find = level_finder(kinds[name].levels)
            if kinds[name].levels and name in self.constants and len(values) == 1:
                # To name the level of a log whose model has another name overrides nothing.
                level = find(values[0])
                if level not in kinds[name].levels or level == find(texts[1][0].as_py()):
                    continue
            overridden.append(name)
        return columns, tuple(overridden)

    def _stacked(self, sheet: Sheet, headers: Iterable[str]) -> Sheet:
        """Turn each row into one for each level of `stack`, unless the source is long already."""
        spec, wide = self.spec, self._wide_columns
        if not (wide.keys() - spec.columns.keys()) & {*sheet.headers} and all(
            stack.by in sheet.headers for stack in spec.stack
        ):
            return sheet
        self._refuse_absent(sheet, wide, headers)
        columns = dict(zip(sheet.headers, sheet.columns, strict=True))
        count, levels = len(sheet.numbers), list(spec.stack[0].sources)
        refuse_if_too_large(f"{sheet.source}, stacked,", count * len(levels), 0)
        row, level = np.divmod(np.arange(count * len(levels)), len(levels))
        stays = [n for n in columns if n not in wide or n in (*spec.columns, *spec.keep)]
        long = {name: columns[name].take(row) for name in stays}
        for stack in spec.stack:
            values = [c for each in levels for c in as_text(columns[stack.sources[each]]).chunks]
            long[stack.by] = pa.chunked_array([levels]).take(level)
            long[stack.into] = pa.chunked_array(values, pa.large_string()).take(level * count + row)
        return replace(
            sheet, headers=list(long), columns=list(long.values()), numbers=sheet.numbers[row]
        )

    def _selected(self, sheet: Sheet, headers: Iterable[str]) -> Sheet:
        """Keep the rows that meet `select`.

        Conditions that are joined by `and` are judged one at a time, those on text first, so that
        a number is needed only in the rows that the others leave.
        """
        spec = self.spec
        conditions = [(each, sorted(columns_in(each))) for each in conjuncts(selection(spec))]
        conditions.sort(key=lambda c: any(spec.columns[n].kind not in _TEXTS for n in c[1]))
        for condition, names in conditions:
            if len(sheet.numbers):
                self._refuse_absent(sheet, names, headers)
                columns = [sheet.columns[sheet.headers.index(name)] for name in names]
                narrow = spec.model_copy(update={"columns": {n: spec.columns[n] for n in names}})
                part = replace(sheet, headers=names, columns=columns)
                frame = spelt_as_registered(convert_columns(part, narrow, self.decimal), narrow)
                sheet = sheet.only(known_to_be(True, condition, frame, spec))
        return sheet

    def _refuse_absent(self, sheet: Sheet, needed: Iterable[str], headers: Iterable[str]) -> None:
        if missing := [name for name in needed if name not in sheet.headers]:
            held = list(headers)
            others = [name for name in held if name not in self.spec.columns]
            value = FILE_NAME if missing[0] == self.spec.unit else Blank.VALUE
            renamed = argument("rename", {missing[0]: Blank.HEADER})
            raise Refusal(
                f"{sheet.source} has no column {', '.join(map(quoted, missing))}; its columns are "
                f"{', '.join(map(quoted, held[:40]))}. "
                + (f"Name yours with {renamed}, or give" if others else "Give")
                + " every row of a file one value with "
                + argument("constants", {missing[0]: value})
            )


def _no_labels(raw: Sheet, own: Cells | None, spec: TableSpec) -> Cells:
    """Give an empty gold column, and refuse a source that fills it."""
    if spec.gold and own is not None and not is_blank(own).all():
        raise Refusal(
            f'{raw.source} has values of "{spec.gold.column}", the gold column. Only the rows that '
            "are drawn get labels, through `label`; remove the column"
        )
    return pa.chunked_array([pa.nulls(len(raw.numbers), pa.large_string())])
