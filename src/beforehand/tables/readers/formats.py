"""Choosing the reader for a file, by the end of its name or how its text begins."""

from __future__ import annotations

import re
import warnings
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from beforehand.calls import argument
from beforehand.errors import Refusal
from beforehand.tables.readers.delimited import read_delimited
from beforehand.tables.readers.eval_logs import (
    from_harness_samples,
    from_inspect_log,
    from_promptfoo,
    is_harness_sample,
    read_inspect_archive,
    results_of,
)
from beforehand.tables.readers.headers import choose_table, count_named
from beforehand.tables.readers.json_records import from_records, json_lines
from beforehand.tables.readers.lab_logs import E_PRIME, IBEX, e_prime_rows, ibex_rows
from beforehand.tables.readers.sheet import (
    Sheet,
    as_text,
    count_lines,
    from_frame,
    open_text,
    refuse_if_too_large,
)
from beforehand.tables.readers.workbook import read_workbook

Source: TypeAlias = Path | pd.DataFrame

# Beside the data lie notes, lm-evaluation-harness's totals, Inspect's listings, and Excel's locks.
_NOT_DATA = re.compile(
    r"(?i)(readme|~\$).*|results_\d{4}-\d\d-\d\dT.*\.json|(logs|listing|eval-set)\.json"
)

_READSTAT_FUNCTIONS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def open_folders(sources: Iterable[Source]) -> tuple[list[Source], list[str]]:
    """Replace each folder by its data files in natural order, and name its other entries."""
    opened, skipped = [], []
    for source in sources:
        if isinstance(source, pd.DataFrame) or not source.is_dir():
            opened.append(source)
            continue
        entries = sorted(source.glob("[!.]*"), key=_natural_order)
        totals = results_of(entries)  # these are read with their samples
        entries = [path for path in entries if path not in totals]
        files = [path for path in entries if path.is_file() and is_data_file(path)]
        if not files:
            raise Refusal(f"the folder {source} has no data file in it; name the folder that has")
        opened += files
        skipped += sorted(map(str, set(entries) - set(files)))
    if not opened:
        raise Refusal("name at least one file")
    return opened, skipped


def is_data_file(path: Path) -> bool:
    """Tell by its name whether a file holds a table."""
    return _suffix(path) in (*_READERS, ".numbers") and not _NOT_DATA.fullmatch(path.name)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """Sort s2 before s10, and alike on every system."""
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_sheet(source: Source, wanted: Collection[str], encoding: str | None = None) -> Sheet:
    """Read a file or DataFrame as cells. The `wanted` columns are used to find the header."""
    sheet = _read(source, wanted, encoding) if isinstance(source, Path) else _from_frame(source)
    refuse_if_too_large(sheet.source, len(sheet.numbers), len(sheet.headers))
    return _without_further_headers(sheet)


def _read(path: Path, wanted: Collection[str], encoding: str | None) -> Sheet:
    suffix = _suffix(path)
    reader = _READERS.get(suffix, _read_text)
    if suffix in _ARCHIVES or (path.suffix.lower() == ".gz" and reader is not _read_text):
        raise Refusal(f"{path} is an archive; unpack it, and add the files or their folder")
    if suffix in _UNREAD:
        raise Refusal(f"{path}: {suffix} files are not read; save it as CSV or xlsx")
    try:
        "x".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise Refusal(f'no encoding is called "{encoding}"; {_name_an_encoding()}') from None
    try:
        return reader(path, wanted, encoding)
    except UnicodeError:
        raise _undecodable(path, encoding) from None
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _undecodable(path: Path, encoding: str | None) -> Refusal:
    place = str(path)
    if _READERS.get(_suffix(path), _read_text) is _read_text:
        with open_text(path, encoding, errors="replace") as file, suppress(UnicodeError):
            place += next((f", line {n}" for n, line in enumerate(file, 1) if "\ufffd" in line), "")
    return Refusal(f"{place}: this is not {encoding or 'UTF-8'} text; {_name_an_encoding()}")


def _name_an_encoding() -> str:
    windows, wide = (argument("encoding", name) for name in ("cp1252", "utf-16"))
    return f"name the file's own, such as {windows} (Windows) or {wide}"


def _read_text(path: Path, wanted: Collection[str], encoding: str | None) -> Sheet:
    with open_text(path, encoding) as file:
        start = file.read(4096).removeprefix("\ufeff")
        if "\0" in start[:4]:
            raise UnicodeError
        for sign, rows in (IBEX, ibex_rows), (E_PRIME, e_prime_rows):
            if sign.match(start):
                count_lines(path)
                lines = chain((start + file.readline()).removesuffix("\n").split("\n"), file)
                return from_records(str(path), rows(str(path), lines), "line")
    if _JSON.match(start) or _suffix(path) in _JSON_SUFFIXES:
        return _read_json(path, wanted, encoding)
    return read_delimited(path, wanted, encoding)


def _without_further_headers(sheet: Sheet) -> Sheet:
    """Drop Qualtrics' rows of question texts and import ids, and any repeat of the header."""
    headings, titles = np.zeros(len(sheet.numbers), dtype=bool), []
    for header, cells in zip(sheet.headers, sheet.columns, strict=True):
        first, second, *_ = [*(text or "" for text in as_text(cells[:2]).to_pylist()), "", ""]
        titles.append(first)
        if second.startswith(_IMPORT_ID):
            headings[:2] = True
        elif (
            first.startswith(_IMPORT_ID)
            # Its workbooks and its older exports have the texts but no import ids.
            or (header.lower() in _QUALTRICS and first.replace(" ", "").lower() == header.lower())
            or (header.lower() == "responseid" and second[:2] == "R_" and first[:2] != "R_")
            or (header, first) == ("V1", "ResponseID")
        ):
            headings[:1] = True
    if headings.any() and not titles[0].startswith(_IMPORT_ID):
        sheet = replace(sheet, titles=titles)
    if sheet.separator and len(sheet.headers) > 1:  # files that were joined end to end
        repeats = np.ones_like(headings)
        for header, cells in reversed(list(zip(sheet.headers, sheet.columns, strict=True))):
            same = pc.is_in(cells, pa.array([header, f" {header}", f"\ufeff{header}"], cells.type))
            if not (repeats := repeats & np.asarray(same)).any():
                break
        headings |= repeats
    return sheet.only(~headings)


def _read_parquet(path: Path, wanted: Collection[str], encoding: str | None) -> Sheet:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            refuse_if_too_large(str(path), file.metadata.num_rows, file.metadata.num_columns)
            table = file.read()
    except pa.ArrowException as error:
        raise Refusal(f"{path} is not a whole Parquet file ({error}); write it again") from None
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return Sheet(str(path), table.column_names, table.columns, np.arange(1, table.num_rows + 1))


def _read_json(path: Path, wanted: Collection[str], encoding: str | None) -> Sheet:
    """Read objects, lists of objects, or an evaluation's log, on one line or on many."""
    count_lines(path)
    values = json_lines(path, encoding)
    head = list(islice(values, 2))
    match [value for _, value in head]:
        case [{"eval": dict(), "status": _} as log]:
            return from_inspect_log(path, log, log.get("samples") or ())
        case [{"results": {"results": list(results)}} | {"results": list(results), "stats": _}]:
            return from_promptfoo(path, results)
        case [{"results": _, "configs": _}]:
            raise Refusal(
                f"{path} holds lm-evaluation-harness's totals; add the samples_*.jsonl files "
                "that --log_samples writes beside it"
            )
        case [dict()] if _suffix(path) == ".json":  # such as settings, which lie beside the data
            raise Refusal(f"{path} is neither a list of rows nor a log; make it a list of objects")
    rows: Iterator[tuple[int, Any]] = chain(head, values)
    if listed := any(isinstance(value, list) for _, value in head):
        rows = enumerate((row for _, v in rows for row in (v if isinstance(v, list) else [v])), 1)
    first = list(islice(rows, 1))
    if first and is_harness_sample(first[0][1]):
        return from_harness_samples(path, chain(first, rows), wanted)
    return from_records(str(path), chain(first, rows), "record" if listed else "line")


def _read_r(path: Path, wanted: Collection[str], encoding: str | None) -> Sheet:
    """Read the data frame that R saved or, of several, the one with the wanted columns."""
    import rdata

    def times(values: Any, unit: Literal["D", "s"]) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(pd.to_datetime(np.ma.filled(values * 1.0, np.nan), unit=unit))

    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: times(days, "D").strftime("%Y-%m-%d"),
        "POSIXct": lambda seconds, _: times(seconds, "s").astype("str"),
    }
    content = BytesIO(path.read_bytes())
    with warnings.catch_warnings(action="ignore"):  # of each class that it reads as the plain one
        warnings.filterwarnings("error", "Exception while decoding", UserWarning)
        try:
            saved = rdata.read_rda(
                content, constructor_dict=classes, default_encoding=encoding or "utf-8"
            )
        except UserWarning:
            raise UnicodeError from None
        except Exception as error:  # it has no error of its own
            raise Refusal(
                f"cannot read {path} as R's data ({error!r:.200}); save it as CSV"
            ) from None
    ranked = [
        ((count_named(map(str, frame), wanted),), str(name), frame)
        for name, frame in (saved if isinstance(saved, dict) else {"": saved}).items()
        if isinstance(frame, pd.DataFrame)
    ]
    if not ranked:
        raise Refusal(f"{path} holds no data frame; save one with saveRDS")
    name, frame = choose_table(path, ranked)
    if not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(names="row names")
    return from_frame(f'{path}, "{name}"' if len(ranked) > 1 else str(path), frame)


def _read_with_readstat(path: Path, wanted: Collection[str], encoding: str | None) -> Sheet:
    """Read the codes and labels of SPSS, Stata or SAS. Declared missing values are empty cells."""
    import pyreadstat

    read = getattr(pyreadstat, _READSTAT_FUNCTIONS[path.suffix.lower()])
    options = {"encoding": encoding} if encoding and read is not pyreadstat.read_por else {}
    try:
        _, about = read(path, metadataonly=True, **options)
        refuse_if_too_large(str(path), about.number_rows or 0, about.number_columns)
        frame, about = read(path, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise Refusal(f"cannot read {path}: {error}. Save it again, or as CSV") from None
    # Stata's default type is single precision, in which 4.82 would come out as 4.8200002.
    single = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
    sheet = from_frame(str(path), frame.astype(dict.fromkeys(single, "float32")))
    return replace(sheet, value_labels=about.variable_value_labels)


_JSON = re.compile(r'\s*(\[\s*[{\]]|\{\s*["}])')
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_READERS: dict[str, Callable[[Path, Collection[str], str | None], Sheet]] = {
    ".eval": read_inspect_archive,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat", *_JSON_SUFFIXES), _read_text),
    **dict.fromkeys(_READSTAT_FUNCTIONS, _read_with_readstat),
    **dict.fromkeys((".rds", ".rda", ".rdata"), _read_r),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
}
_UNREAD = (".numbers", ".mat", ".pkl", ".psydat", ".edat", ".edat2", ".edat3")
_IMPORT_ID = ('{"ImportId"', "{'ImportId'")
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst")
_QUALTRICS = ("startdate", "enddate", "recordeddate", "responseid", "finished", "progress")


def _from_frame(frame: pd.DataFrame) -> Sheet:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    return from_frame("the DataFrame", frame)
