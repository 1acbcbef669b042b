"""Copies into the record what can safely be shared of the files that a job read."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pandas import DataFrame

from beforehand.contract import TableSpec
from beforehand.digests import digest_file
from beforehand.errors import Refusal
from beforehand.experiments import Input
from beforehand.ledger.events import JobDone
from beforehand.ledger.git import ignored_paths
from beforehand.ledger.setup import Setup
from beforehand.progress import note
from beforehand.study.setups import was_frozen
from beforehand.tables import importing, storage
from beforehand.tables.groups import labelled
from beforehand.tables.readers import formats
from beforehand.text import plural

_MOST_COPIED = 50_000_000


def copy_inputs(
    inputs: Sequence[Input],
    made: Sequence[tuple[DataFrame, TableSpec]],
    frozen: Setup | None,
    workspace: Path,
    folder: Path,
    earlier: Collection[JobDone],
) -> dict[str, str]:
    """Copy into `folder` what can be shared of each input. Returns their digests, by label.

    Code and declared files are copied whole. Of a table, only the registered columns are, for the
    units that the job `made`. Any other file, and any that git ignores, may be a key or a list of
    names, and is not copied whole.
    What an `earlier` job of the attempt has copied is not copied again.
    """
    known = {pair for job in earlier for pair in job.inputs.items()}
    copied = {digest for job in earlier for s, digest in job.files.items() if "/inputs/" in s}
    inputs = [file for file in inputs if not (file.declared and (file.path, file.digest) in known)]
    columns = list(dict.fromkeys(name for _, spec in made for name in (*spec.columns, *spec.keep)))
    texts, units = _recorded_texts(made) if inputs else {}, {spec.unit for _, spec in made}
    ignored = ignored_paths(workspace) if any(file.declared for file in inputs) else set()
    labels, room, whole = {}, _MOST_COPIED, 0
    for file in inputs:
        path, short = workspace / file.path, file.digest[:16]
        present = (
            path.is_file() and path.stat().st_size <= room and digest_file(path) == file.digest
        )
        cells = _table_cells(path, columns) if present else None
        is_table = cells is not None if present else formats.is_data_file(path)
        hidden = Path(file.path).is_absolute() or "/." in f"/{file.path}"
        if not (is_table or hidden) and (file.declared or (frozen and was_frozen(file, frozen))):
            label = file.path
        else:
            label = f"{'table' if is_table else 'file'} {short}"
        labels[label] = file.digest
        private = not ignored.isdisjoint((Path(file.path), *Path(file.path).parents))
        if cells is not None and not (cells := _as_recorded(cells, texts, units)).empty:
            folder.mkdir(parents=True, exist_ok=True)
            storage.write(cells, copy := folder / f"table-{short}.csv")
            if digest_file(copy) in copied:
                copy.unlink()
        elif present and file.declared and label == file.path and not private:
            (folder / label).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / label)
            whole += 1
        else:
            continue
        room -= path.stat().st_size
    if whole < len(labels) and not known >= labels.items():
        note(
            f"Recorded by digest, and not copied whole: {plural(len(labels) - whole, 'file')} that "
            "the script read. To share one that git does not ignore, list it under run.files; for "
            "a table, list its columns in keep."
        )
    return labels


def _recorded_texts(made: Sequence[tuple[DataFrame, TableSpec]]) -> dict[str, set[str]]:
    """Gather the ids and the free text in the job's own rows, by column."""
    texts: dict[str, set[str]] = {}
    for frame, spec in made:
        for name, column in spec.columns.items():
            if name in frame and (name == spec.unit or column.kind == "text"):
                texts.setdefault(name, set()).update(labelled(frame[name].dropna())[1])
    return texts


def _as_recorded(
    cells: DataFrame, texts: Mapping[str, set[str]], units: Collection[str | None]
) -> DataFrame:
    """Keep only the units, and the free text, that the job's own rows hold.

    The script may have masked ids or scrubbed comments, and `erase` could not find other units.
    """
    for name in texts.keys() & set(cells.columns):
        held = cells[name].isin(texts[name].intersection(cells[name].unique()))
        cells = cells[held] if name in units else cells.assign(**{name: cells[name].where(held)})
    return cells


def is_surely_a_table(path: Path) -> bool:
    """Judge by a file's name. JSON and plain text are also used for settings and prompts."""
    return formats.is_data_file(path) and path.suffix.lower() not in (".json", ".txt")


def _table_cells(path: Path, columns: Sequence[str]) -> DataFrame | None:
    """Read those of the columns that a table has, as text. None if the file is no table."""
    if not formats.is_data_file(path):
        return None
    ambiguous = not is_surely_a_table(path)
    try:
        cells = importing.raw_columns(path, columns)
        if ambiguous and cells.empty and min(importing.raw_columns(path).shape) < 2:
            return None
    except Refusal:
        return None if ambiguous else DataFrame()
    return cells


def describe_inputs(inputs: Sequence[Input], frozen: Setup | None) -> dict[str, str]:
    """Say, for the report, how many inputs the freeze cannot vouch for."""
    if not (inputs and frozen):
        return {}
    unfrozen = sum(not was_frozen(file, frozen) for file in inputs)
    return {"files read": f"{len(inputs):,}, of which {unfrozen:,} had no digest frozen"}
