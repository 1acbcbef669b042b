"""The files that lm-evaluation-harness writes with --log_samples: one row for each document."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from beforehand.errors import Refusal
from beforehand.tables.readers.json_records import from_records, json_lines, parse_json, with_fields
from beforehand.tables.readers.sheet import Sheet, normalise

_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<date>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl(\.gz)?")
_NOT_METRICS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter"}
_LONGEST_LABEL = 80


def is_harness_sample(record: Any) -> bool:
    return isinstance(record, dict) and record.keys() >= {"doc_id", "doc", "filtered_resps"}


def read_harness_samples(path: Path, wanted: Collection[str]) -> Sheet:
    run, filters = _run(path)
    documents: dict[int, tuple[int, dict[str, Any], dict[tuple[str, str], Any]]] = {}
    passes: Counter[int] = Counter()
    for line, sample in json_lines(path):
        try:
            number = int(sample["doc_id"])
            _, _, metrics = documents.setdefault(number, (line, dict(sample["doc"]), {}))
            names = sample.get("metrics") or [
                name for name in sample if name not in _NOT_METRICS and not name.endswith("_hash")
            ]
            # Older releases do not name the filter, but log the documents once for each, in order.
            turn = passes[number]
            passes[number] += 1
            unnamed = filters[min(turn, len(filters) - 1)] if filters else f"filter {turn + 1}"
            kind = str(sample.get("filter", unnamed))
            scored = {(str(name), kind): sample[name] for name in names}
        except (KeyError, TypeError, ValueError, AttributeError):
            raise Refusal(f"{path}, line {line}: this is not a sample; remove it") from None
        if scored.keys() & metrics.keys():
            raise Refusal(
                f"{path}, line {line}: document {sample['doc_id']} is scored twice; "
                "add the file of one task and one run at a time"
            )
        metrics |= scored

    # A benchmark's text is not ours to republish: long fields are kept only if they are asked for.
    asked = {normalise(name).removeprefix("doc.") for name in wanted}
    long = {
        name
        for _, fields, _ in documents.values()
        for name, value in fields.items()
        if len(str(value)) > _LONGEST_LABEL and normalise(name) not in asked
    }
    measures = {key for _, _, metrics in documents.values() for key in metrics}
    several_filters = len({kind for _, kind in measures}) > 1
    rows, derived = [], {*run, "question", "doc_id"}
    for number, (line, fields, metrics) in sorted(documents.items()):
        question = f"{run['task']}/{number}" if "task" in run else number
        row = {**run, "question": question, "doc_id": number}
        for (name, kind), value in metrics.items():
            column = normalise(f"{name} {kind}") if several_filters else name
            if isinstance(value, list) and value and all(isinstance(v, bool) for v in value):
                row |= {f"{column}_sum": sum(value), f"{column}_count": len(value)}
                value = sum(value) / len(value)
            row[column] = value
            if len(measures) == 1:
                row["score"] = value
                derived |= {column, "score"}
        short = {name: value for name, value in fields.items() if name not in long}
        rows.append((line, with_fields(row, "doc", short)))
    return replace(from_records(str(path), rows, "line"), derived=derived)


def results_of(samples: Collection[Path]) -> list[Path]:
    """Find the files of totals that the harness wrote beside any of these files of samples.

    They are named results_DATE.json or, after --output_path out.json, out_DATE.json.
    """
    runs = {(path.parent, m["date"]) for path in samples if (m := _FILE_NAME.fullmatch(path.name))}
    return sorted(file for folder, date in runs for file in folder.glob(f"*_{date}.json"))


def _run(path: Path) -> tuple[dict[str, Any], list[str]]:
    """Find the task from the file's name, and the model and filters from the same run's results."""
    if not (name := _FILE_NAME.fullmatch(path.name)):
        return {}, []
    run, filters = {"task": name["task"]}, []
    for file in results_of([path]):
        results = parse_json(file.read_bytes(), file)
        with suppress(KeyError, TypeError):
            run["model"] = results["model_name"]
        with suppress(KeyError, TypeError):
            config = results["configs"][name["task"]]
            filters = [each["name"] for each in config.get("filter_list") or [{"name": "none"}]]
    return run, filters
