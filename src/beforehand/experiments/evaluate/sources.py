"""Reads items, training sets and contrast pairs, and pins each to a digest or a hub commit."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from beforehand.digests import digest_file, digest_json
from beforehand.errors import Refusal, Unavailable, missing_extra
from beforehand.experiments.evaluate.settings import DataSource
from beforehand.experiments.imports import is_litter

_JSON_LINES = (".jsonl", ".ndjson")
_DELIMITED = (".csv", ".tsv", ".xlsx")
_BY_DATASETS = (".parquet", ".arrow")
_SUFFIXES = (*_JSON_LINES, ".json", *_DELIMITED, *_BY_DATASETS, ".txt")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_DIGEST = "sha256:"


class SourceRow(NamedTuple):
    place: str
    """Such as `items.jsonl, line 3`, for messages."""
    fields: dict[str, Any]


def files_of(source: DataSource, workspace: Path) -> list[Path]:
    """List the files that a source names. A hub set has none."""
    path = workspace / Path(source.path).expanduser()
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and not _is_hidden(file, path)]


def _is_hidden(file: Path, top: Path) -> bool:
    inner = "" if file == top else file.relative_to(top).as_posix()
    return is_litter(inner) or "/." in f"/{inner}"


def version_of(source: DataSource, workspace: Path, frozen: str | None) -> str:
    """Digest a source's files as they are now. A hub set keeps its `frozen` commit, if any."""
    path = workspace / Path(source.path).expanduser()
    if path.is_file():
        return _DIGEST + digest_file(path)
    if files := files_of(source, workspace):
        return _DIGEST + digest_json(
            {f.relative_to(path).as_posix(): digest_file(f) for f in files}
        )
    looks_local = source.path.startswith((".", "/", "~")) or _suffix(path) in (*_SUFFIXES, ".md")
    if looks_local or path.exists() or is_digest(frozen):
        beside = {each.name.casefold(): each.name for each in path.parent.glob("[!.]*.*")}
        near = get_close_matches(path.name.casefold(), beside, n=1)
        raise Refusal(
            f'there is no file "{source.path}" in {workspace}, the folder that holds prereg/; '
            + (f'did you mean "{beside[near[0]]}"?' if near else "put it there")
        )
    if frozen:
        return frozen
    with _loading(source, on_the_hub=True):
        from huggingface_hub import resolve_revision

        return resolve_revision(source.path, repo_type="dataset", revision=source.revision).resolved


def is_digest(version: str | None) -> bool:
    return (version or "").startswith(_DIGEST)


def require_as_frozen(source: DataSource, workspace: Path, versions: Mapping[str, str]) -> str:
    """Give a source's version, and refuse one that is not the pinned one."""
    frozen = versions.get(source.label)
    if (version := version_of(source, workspace, frozen)) != (frozen or version):
        raise Refusal(
            f'"{source.path}" has changed since it was frozen; restore it, or register the new '
            "one with `amend`"
        )
    return version


def read_rows(source: DataSource, workspace: Path, version: str) -> list[SourceRow]:
    path = workspace / Path(source.path).expanduser()
    if path.is_file() and (source.config or source.split or source.revision):
        raise Refusal(f'"{source.path}" is one file, so it has no config, split or revision')
    try:
        noun, rows = _rows(source, path, version)
        records = [SourceRow(f"{source.path}, {noun} {number}", row) for number, row in rows]
    except UnicodeDecodeError:
        raise _not_utf8(path) from None
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(f"cannot read {source.path}: {error}") from None
    if not records:
        raise Refusal(f'"{source.path}" has no rows')
    for place, fields in records:
        if not isinstance(fields, dict):
            raise Refusal(f'{place}: a row must be an object, as in {{"question": "…"}}')
        if _HALF_A_CHARACTER.search(json.dumps(fields, ensure_ascii=False, default=repr)):
            raise Refusal(f"{place}: a text holds half of a character, such as \\ud83d; remove it")
    return records


def read_text(source: DataSource, workspace: Path) -> str:
    path = workspace / Path(source.path).expanduser()
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise _not_utf8(path) from None
    except OSError as error:
        raise Refusal(f"cannot read {source.path}: {error.strerror}") from None


def _not_utf8(path: Path) -> Refusal:
    from beforehand.tables.readers.sheet import not_utf8

    return not_utf8(path)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _rows(source: DataSource, path: Path, version: str) -> tuple[str, Iterator[tuple[int, Any]]]:
    """Number the rows, and say what they are called.

    `datasets` guesses the types in a text file, and so would turn the date "2020-01-01" into a
    timestamp, 007 into 7 and "None" into nothing. Such files keep their spelling by our readers.
    """
    from beforehand.tables.readers.json_records import json_lines, parse_json
    from beforehand.tables.readers.sheet import open_file

    suffix = _suffix(path) if path.is_file() else None
    if suffix is None or suffix in _BY_DATASETS:
        return "row", enumerate(_from_datasets(source, path, version), 1)
    if suffix in _DELIMITED:
        from beforehand.tables.importing import raw_columns  # it loads pandas

        rows = raw_columns(path).fillna("").to_dict("records")
        cells = ({name: text.strip() or None for name, text in row.items()} for row in rows)
        return "row", enumerate(cells, 1)
    if suffix not in _SUFFIXES:
        raise Refusal(f'"{source.path}": save it as one of {", ".join(_SUFFIXES)}')
    if suffix in _JSON_LINES:
        return "line", json_lines(path)
    with open_file(path, "rt", encoding="utf-8-sig") as file:
        text = file.read()
    if suffix == ".txt":
        lines = enumerate(text.split("\n"), 1)
        return "line", ((number, {"text": line}) for number, line in lines if line.strip())
    if text.lstrip().startswith("["):
        return "record", enumerate(parse_json(text, source.path), 1)
    return "line", json_lines(path)  # as Dataset.to_json writes it


def _from_datasets(source: DataSource, path: Path, version: str) -> list[Any]:
    local = is_digest(version)
    # A fresh cache, since the library knows a local file by its name and its time alone.
    with _loading(source, on_the_hub=not local), TemporaryDirectory() as cache:
        import datasets

        quiet = datasets.are_progress_bars_disabled()
        datasets.disable_progress_bars()
        try:
            if not local:
                found = datasets.load_dataset(
                    source.path, source.config, split=source.split, revision=version
                )
            elif _suffix(path) == ".arrow":
                found = datasets.Dataset.from_file(str(path), in_memory=True)
            elif path.is_file():
                found = datasets.Dataset.from_parquet(str(path), cache_dir=cache)
            elif any((path / name).is_file() for name in ("state.json", "dataset_dict.json")):
                found = datasets.load_from_disk(str(path))
            else:
                found = datasets.load_dataset(
                    str(path), source.config, split=source.split, cache_dir=cache
                )
        finally:
            if not quiet:
                datasets.enable_progress_bars()
        if isinstance(found, Mapping):
            if (source.split or len(found) > 1) and source.split not in found:
                raise Refusal(
                    f'"{source.path}" has the splits {", ".join(found)}; name one, as in '
                    f"{{path: {source.path}, split: {list(found)[-1]}}}"
                )
            found = found[source.split or next(iter(found))]
        rows: list[Any] = found.to_list()
        return rows


@contextmanager
def _loading(source: DataSource, *, on_the_hub: bool) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except ImportError:
        raise missing_extra("lm", f'Reading "{source.path}"') from None
    # The hub, `datasets` and Arrow share no base class for a bad or absent file.
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())[:400] or type(error).__name__
        if not on_the_hub:
            raise Refusal(f"cannot read {source.path}: {cause}") from error
        raise Unavailable(
            f'"{source.path}" is no file here, and cannot be had from the hub: {cause}\n'
            "Check its name and your connection, or run `hf auth login` if it is gated."
        ) from error
