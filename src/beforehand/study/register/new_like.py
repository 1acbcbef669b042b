"""`new --like`: drafting a registration's `data` section from a sample export.

The draft holds the file's structure only: headers, types, and levels that many rows share.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from beforehand.contract.syntax import KEYWORDS
from beforehand.errors import Refusal
from beforehand.tables.column_types import BOOLEANS
from beforehand.tables.importing import raw_columns
from beforehand.tables.number_parsing import NO_VALUE, are_numbers
from beforehand.tables.readers.formats import Source, open_folders
from beforehand.tables.readers.sheet import normalise
from beforehand.text import printable

_MOST_LEVELS = 8
_LONGEST_LEVEL = 30
_UNITS = (
    r"(participant|subject|subj|sub|person|patient|respondent|pp|ppt)[_.]?(id|nr|no|number|code)?",
    r"id|pid|prolific_pid|worker_?id|run_id",
    r"question|problem|item",
)
_PERSONAL = re.compile(
    r"e_?mail|(^|[_.])ip(_?address)?$|latitude|longitude|phone|address|birth|^dob$|post_?code|zip"
    r"|(^|first|last|sur|full|user|given|family)_?name$|prolific|worker_?id|student_?(id|number)"
)
_OUTCOMES = re.compile(r"(.*[_.])?(rt|reaction_time|score|acc)")
_MARKERS: tuple[str, ...] = ("CONSENT_REVOKED", "DATA_EXPIRED")


@dataclass(frozen=True)
class _Tool:
    """How one tool lays out its exports. Headers are patterns, matched once normalised."""

    name: str
    signs: tuple[str, ...] = ()
    """Headers that no other tool writes together."""
    unit: str = ""
    select: tuple[tuple[str, str], ...] = ()
    """Headers, each with a pattern for its cells: "" for any value, and "!x" for any but x.
    The first that the file has picks the observations."""
    bookkeeping: str = ""
    finished: str = ""
    file_a_person: bool = False


_TOOLS = (
    _Tool(
        "Qualtrics",
        signs=("responseid",),
        unit="responseid",
        select=(("distributionchannel", "!preview|test"),),
        finished="finished",
        bookkeeping=r".*date|status|progress|recipient.*|external.*|userlanguage|duration.*",
    ),
    _Tool(
        "Prolific",
        signs=("submission_id",),
        unit="participant_id",
        select=(("status", "APPROVED|AWAITING REVIEW"),),
        bookkeeping=r".*_at|submission_id|completion_code|total_approvals",
    ),
    _Tool(
        "Gorilla",
        signs=("participant_private_id",),
        unit="participant_private_id",
        select=(("response_type", "response"), ("zone_type", "response_.*")),
        bookkeeping=r"event_index|(utc|local|experiment|participant|task|screen|zone|x|y)_.*"
        r"|tree_node_key|repeat_key|schedule_id|checkpoint|spreadsheet(_name|_row)?|randomise.*",
    ),
    _Tool(
        "jsPsych",
        signs=("trial_type", "trial_index|time_elapsed"),
        file_a_person=True,
        select=(("correct", ""), ("rt", "")),
        bookkeeping="trial_type|trial_index|time_elapsed|internal_node_id|plugin_version|stimulus",
    ),
    _Tool(
        "PsychoPy",
        signs=(r"psychopyversion|expname|.*\.thisn",),
        file_a_person=True,
        select=((r".*\.corr", ""), (r".*\.thisn", "")),
        bookkeeping=r".*\.(this.*|started|stopped|duration|ran|order)|this.*|date|exp.*|session"
        r"|psychopyversion|framerate|notes|os",
    ),
)


def draft_like(sources: Sequence[Source]) -> str:
    """Write a registration whose `data` section reads these files."""
    sources, _ = open_folders(sources)
    written = pd.concat(map(raw_columns, sources), ignore_index=True)
    if written.empty:
        raise Refusal("the sample has no rows of data; give an export with at least one person's")
    written = written.apply(lambda cells: cells.str.strip().replace("", None))
    rows = written.apply(lambda cells: cells.mask(cells.str.lower().isin(NO_VALUE)))
    tool = next((t for t in _TOOLS if all(_named(s, rows.columns) for s in t.signs)), _Tool(""))
    unit = next((n for p in (tool.unit, *_UNITS) for n in _named(p, rows.columns)), None)
    select, selector, rows = _selection(tool, rows, unit)
    codes = _MARKERS if tool.name == "Prolific" or rows.isin(_MARKERS).any(axis=None) else ()
    if tool.name == "Qualtrics" and rows.isin(["-99"]).any(axis=None):
        codes += ("-99",)  # its code for a question that was seen and not answered
    if unit:  # NA is nobody's id
        codes += tuple(text for text in written[unit].dropna().unique() if text.lower() in NO_VALUE)
    rows = rows.mask(rows.isin(codes))

    lines, kinds = ["data:", "  columns:"], {}
    for name in rows.columns:
        kind = "text" if name == unit else _kind(name, rows[name].dropna())
        if kind == "text" and name not in (unit, selector):
            # Among words, None and null are words too, and a row is lost unless they are levels.
            cells = written[name].loc[rows.index].dropna()
            kind = _levels(name, cells[~cells.isin(codes)], rows.get(unit)) or kind
        if name not in (unit, selector) and (reason := _why_left_out(name, kind, rows[name], tool)):
            lines.append(f"    # {_quoted(name)}: {kind}   # {reason}")
        else:
            lines.append(f"    {_quoted(name)}: {kind}")
            kinds[name] = kind
    if unit is None and (len(sources) > 1 or tool.file_a_person):
        unit = "participant"
        lines.append(
            f'    {unit}: text   # not in the files: add them with --set "{unit}={{file}}"'
        )
    lines += _settings(rows, kinds, unit, select, codes)
    for name in _named(tool.finished, kinds):
        lines += ["  exclude:", f"    unfinished: {_quoted(f'not {_name(name)}')}"]
    measures = [n for n, kind in kinds.items() if kind in ("number", "boolean") and "`" not in n]
    measures.sort(key=lambda n: (not _OUTCOMES.fullmatch(normalise(n)), kinds[n] != "number"))
    return _DRAFT.format(
        export=f"{tool.name} export" if tool.name else "file",
        data="\n".join(lines),
        outcome=_quoted(f"mean({_name(measures[0]) if measures else 'SCORE'})"),
        exclusions=" We exclude responses that were not finished."
        * bool(_named(tool.finished, kinds)),
    )


def _named(pattern: str, headers: Collection[str]) -> list[str]:
    return [name for name in headers if pattern and re.fullmatch(pattern, normalise(name))]


def _selection(
    tool: _Tool, rows: pd.DataFrame, unit: str | None
) -> tuple[str | None, str | None, pd.DataFrame]:
    """Return a condition that picks the observations, its column, and the rows that it picks."""
    for header, pattern in tool.select:
        # Of a practice loop and the main one, the main one has more rows.
        for name in sorted(_named(header, rows.columns), key=lambda n: -rows[n].count()):
            cells = rows[name]
            if pattern.startswith("!"):  # a sample is often nothing but previews
                real = ~cells.isin(others := pattern[1:].split("|"))
                condition = f"{_name(name)} not in {json.dumps(others)}"
                return condition, name, rows[real] if real.any() else rows
            if (picked := cells.str.fullmatch(pattern or ".+")).any():
                levels = json.dumps(sorted({*cells[picked], *re.findall("[A-Z ]{2,}", pattern)}))
                condition = f"{_name(name)} in {levels}" if pattern else f"not empty({_name(name)})"
                return condition, name, rows[picked]
    if unit and rows[unit].isna().any():
        return f"not empty({_name(unit)})", unit, rows[rows[unit].notna()]
    return None, None, rows


def _kind(name: str, cells: pd.Series) -> str:
    values = sorted(cells.unique())
    truths = {BOOLEANS.get(value.lower()) for value in values}
    keys = any(len(value) == 1 and value.isalpha() for value in values)  # F, or the key n
    if truths and None not in truths and not keys:
        two_valued = len(truths) == 2 or re.search("corr|finished", normalise(name))
        if two_valued or not are_numbers(values):
            return "boolean"
    return "number" if values and are_numbers(values) else "text"


def _levels(name: str, cells: pd.Series, units: pd.Series | None) -> str | None:
    """List a column's values as levels, if they are few and cannot point to a person."""
    # `add` reads "Control." as the level control, so only the commonest spelling is listed.
    rarest_first = cells.value_counts().index[::-1]
    values = sorted(
        {normalise(v).removesuffix(".") if v[1:] else v: v for v in rarest_first}.values()
    )
    few = 1 < len(values) <= min(_MOST_LEVELS, len(cells) // 2)
    if not few or max(map(len, values)) > _LONGEST_LEVEL or _PERSONAL.search(normalise(name)):
        return None
    each = (
        units is not None
        and units.nunique() > 1
        and cells.groupby(units).nunique().sum() == cells.nunique()
    )
    if each or any("@" in value for value in values):  # no two people share a value
        return None
    return f"[{', '.join(map(_quoted, values))}]"


def _why_left_out(name: str, kind: str, cells: pd.Series, tool: _Tool) -> str:
    if _PERSONAL.search(normalise(name)):
        return "may identify people"
    if _named(tool.bookkeeping, [name]):
        return f"{tool.name}'s own record"
    if re.fullmatch(r"row names|.*\(column \d+\)", name):
        return "no header of its own"
    if cells.isna().all():
        return "empty in the sample"
    return "free text, or too few rows to show its levels" if kind == "text" else ""


def _settings(
    rows: pd.DataFrame,
    columns: Collection[str],
    unit: str | None,
    select: str | None,
    codes: Sequence[str],
) -> Iterator[str]:
    if unit:
        yield f"  unit: {_quoted(unit)}"
    else:
        yield "  # unit: COLUMN   # what was sampled independently; left out, each row is a unit"
    if unit and unit in rows.columns and rows[unit].is_unique and len(rows) > 1:
        yield f"  key: [{_quoted(unit)}]   # one row for each"
    if select:
        yield f"  select: {_quoted(select)}   # the rows that are observations"
    if codes:
        yield f"  missing_codes: [{', '.join(map(_quoted, codes))}]"
    else:
        yield "  # missing_codes: [-99]   # cells that mean no value"
    if gaps := [name for name in columns if rows[name].isna().any()]:
        yield f"  optional: [{', '.join(map(_quoted, gaps))}]   # some of their cells are empty"
    yield "  # n: 100   # how many units; `power` helps to choose"


def _quoted(text: str) -> str:
    """Write text so that YAML reads it as that text, whatever it holds."""
    if re.fullmatch(r"[A-Za-z_][\w .()]*[\w)]|[A-Za-z]", text) and not re.fullmatch(
        "(?i)true|false|null", text
    ):
        return text
    if printable(text) != text:
        return json.dumps(text)
    return "'" + text.replace("'", "''") + "'"


def _name(column: str) -> str:
    """Write a column's name as an expression needs it."""
    reserved = column.lower() in KEYWORDS
    return column if column.isidentifier() and not reserved else f"`{column}`"


_DRAFT = """\
# Your question

This file is the registration. People read the prose, and the program executes the `yaml contract`
blocks. Edit both, try them with `check --with` on an export, and `freeze` before you collect data.

## Design

Say who takes part, what they do, and when you will stop.{exclusions}

The block below was drafted from a sample {export}. Only the columns that it registers are stored,
so delete those that you do not need, and take the `#` from any other that you do. Add any level
that the sample lacks.

```yaml contract
{data}
```

## What we estimate

Replace this mean with the quantity that answers your question.

```yaml contract
estimands:
  overall: {outcome}
```

## What we will conclude

State each conclusion, and write its rule under `verdicts`.

```yaml contract
# verdicts:
#   Positive: overall > 0
bayes: false   # delete this line to add a Bayesian estimate beside each interval
```
"""
