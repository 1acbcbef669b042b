"""Inspect's eval logs, as `.eval` or `.json`: one row for each sample and epoch."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from beforehand.errors import Refusal
from beforehand.tables.readers.json_records import from_records, parse_json, with_fields
from beforehand.tables.readers.sheet import Sheet, refuse_if_too_long, run_together

# As inspect_ai.scorer.value_to_float reads correct, incorrect, partial and no answer.
_GRADES = {"C": 1, "I": 0, "P": 0.5, "N": 0}
_WORDS = {"yes": 1, "true": 1, "no": 0, "false": 0}
# How inspect_ai.log's thin_metadata ends a value of over 1,024 characters in a sample's summary.
_CUT_SHORT = ("...", "Key removed from summary (> 1k)")
_DERIVED = ("model", "task", "question", "id", "epoch", "error", "score")


def read_inspect_archive(path: Path, wanted: Collection[str]) -> Sheet:
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    try:
        with zipfile.ZipFile(path) as archive:

            def member(name: str) -> Any:
                refuse_if_too_long(path, archive.getinfo(name).file_size)
                return parse_json(archive.read(name), f"{path}: {name}")

            # The summaries hold every score, and spare us the transcripts.
            log, samples = member("header.json"), member("summaries.json")
            if _needs_whole_samples(log, samples, wanted):
                names = dict.fromkeys(archive.namelist())
                samples = (member(name) for name in names if name.startswith("samples/"))
            return from_inspect_log(path, log, samples)
    except KeyError:
        raise Refusal(f"{path} is not a finished Inspect log; let the eval end first") from None
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError) as error:
        raise Refusal(f"{path} is not a whole Inspect log ({error}); copy it again") from None


def _needs_whole_samples(log: Any, summaries: Any, wanted: Collection[str]) -> bool:
    """Whether the summaries hide which samples were invalidated, or cut a wanted field short."""
    try:
        cut = {
            run_together(name)
            for summary in summaries
            for name, value in (summary.get("metadata") or {}).items()
            if isinstance(value, str) and value.endswith(_CUT_SHORT)
        }
        fields = (run_together(name.removeprefix("metadata.")) for name in wanted)
        return bool(log.get("invalidated")) or any(f.startswith(tuple(cut)) for f in fields)
    except (TypeError, AttributeError):
        return False  # `from_inspect_log` says what is wrong


def from_inspect_log(path: Path, log: Any, samples: Iterable[Any]) -> Sheet:
    try:
        if log["status"] != "success":
            raise Refusal(
                f'{path}: the eval ended with status "{log["status"]}", so samples are missing; '
                "finish it with `inspect eval-retry`, and add the new log"
            )
        # A sample that was run again replaces its earlier record, as it does in Inspect.
        latest = {(sample["id"], sample["epoch"]): _row(log["eval"], sample) for sample in samples}
        # Samples are logged as they finish, and the first n must not be the quickest n.
        listed = (log["eval"].get("dataset") or {}).get("sample_ids") or ()
        position = {name: index for index, name in enumerate(listed)}
        order = sorted(latest, key=lambda key: (position.get(key[0], 0), str(key[0]), key[1]))
        notes = list(_reducer_notes(log["eval"].get("config") or {}))
        scorers = [each["name"] for each in log["eval"].get("scorers") or ()]
    except (KeyError, TypeError, AttributeError):
        raise Refusal(f"{path} is not laid out as an Inspect log; add the log unedited") from None
    sheet = from_records(str(path), enumerate((latest[key] for key in order), 1), "sample")
    return replace(sheet, notes=notes, derived=(*_DERIVED, *(scorers if len(scorers) == 1 else ())))


def _reducer_notes(config: Mapping[str, Any]) -> Iterator[str]:
    """Say where Inspect's own figure is not the mean over epochs, and how to register it."""
    for reducer in config.get("epochs_reducer") or () if (config.get("epochs") or 1) > 1 else ():
        name, _, count = reducer.rpartition("_")
        summary = {
            "pass_at": f"pass_at({count}, score per question)",
            "at_least": f"sum(score per question) >= {count}",
        }.get(name, reducer in ("max", "min", "median") and f"{reducer}(score per question)")
        if reducer != "mean":
            yield (
                f'Inspect reduced the epochs by "{reducer}". Here each epoch is a row, and the '
                "contract says how they are summarised"
                + (f": mean({summary}) is Inspect's figure for one model." if summary else ".")
            )


def _row(run: Mapping[str, Any], sample: Mapping[str, Any]) -> dict[str, Any]:
    scores = {name: _number(score["value"]) for name, score in (sample.get("scores") or {}).items()}
    error = "invalidated" if sample.get("invalidation") else sample.get("error")
    if error:  # under score_on_error, a sample that failed is scored all the same
        scores = {name: _emptied(value) for name, value in scores.items()}
    row = {
        "model": run["model"],
        "task": run["task"],
        "question": f"{run['task']}/{sample['id']}",
        "id": sample["id"],
        "epoch": sample["epoch"],
        "error": error["message"] if isinstance(error, dict) else error,
    }
    if len(run.get("scorers") or scores) == 1:
        row["score"] = next(iter(scores.values()), None)
    return with_fields(with_fields(row, "scores", scores), "metadata", sample.get("metadata") or {})


def _emptied(value: Any) -> Any:
    return dict.fromkeys(value) if isinstance(value, dict) else None


def _number(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _number(part) for name, part in value.items()}
    if isinstance(value, str):
        return _GRADES.get(value, _WORDS.get(value.lower(), value))
    return int(value) if isinstance(value, bool) else value
