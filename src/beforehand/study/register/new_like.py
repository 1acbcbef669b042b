"""`new --like`: drafting a registration's `data` section from a sample export.

The draft holds the file's structure only: headers, types, and levels that many rows share. It is
offered only once it has read the sample.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from beforehand.calls import argument
from beforehand.contract import MAIN_TABLE, parse, resolve
from beforehand.contract.syntax import KEYWORDS
from beforehand.errors import Refusal
from beforehand.study.register.export_layouts import LAYOUTS, ExportLayout
from beforehand.tables import exclusions
from beforehand.tables.column_types import BOOLEANS
from beforehand.tables.importing import FILE_NAME, as_frame, read_sources
from beforehand.tables.number_parsing import NO_VALUE, DecimalMark, are_numbers
from beforehand.tables.readers.formats import Source, open_folders, open_sheet
from beforehand.tables.readers.sheet import PLACED_HEADER, normalise
from beforehand.text import plural, printable

_MOST_LEVELS = 8
_LONGEST_LEVEL = 30
_PEOPLE = (
    r"usubjid",
    r"(participant|subject|subj|sub|person|patient|respondent|pp|ppt)[_.]?(id|nr|no|number|code)?",
    r"id|id\. .*|pid|prolific_pid|worker_?id|run_id|response_id",
)
_PERSONAL = re.compile(
    r"e_?mail|(^|[_.])ip(_?addr.*)?$|latitude|longitude|phone|address|birth|^dob$|post_?code|zip"
    r"|(^|first|last|sur|full|user|given|family)_?name$|your_name|initials|prolific|worker_?id"
    r"|(student|participant)_?(id|number)|^(rater|annotator|coder|experimenter|interviewer|user)$"
)
_ID = re.compile(r".*@.*|(?=.*\d.*\d)[^\W_]{10,}|R_\w+|\d+(\.\d+){3}")
"""An email address, the codes of MTurk, Prolific or Qualtrics, or an IP address."""
_OUTCOMES = re.compile(r"(.*[_.])?(rt|reaction_time|score|acc|value|aval|..stresn)")
_MARKERS = ("CONSENT_REVOKED", "DATA_EXPIRED")


def draft_like(
    sources: Sequence[Source], *, decimal: DecimalMark | None = None, encoding: str | None = None
) -> str:
    """Write a registration whose `data` section reads these files."""
    sources, _ = open_folders(sources)
    draft = _Draft(sources, encoding)
    if not draft.columns:
        raise Refusal(
            "the sample has no column of numbers or levels; start from a template instead"
        )
    # A sample is often nothing but previews, which `select` is there to leave out.
    tried = draft.text(select=not draft.all_unselected, trial="")
    try:
        plan = resolve(parse(tried, "the draft")).tables[MAIN_TABLE]
        constants = {draft.unit: FILE_NAME} if draft.unit and draft.unit_is_file else {}
        read = read_sources(
            sources, plan.spec, constants=constants, decimal=decimal, encoding=encoding
        )
        flow = exclusions.prepare(read.frame, plan).flow
        if lost := [step for step in flow.steps if step.rows and step.kind != "exclude"]:
            raise Refusal(f"{lost[0].label}: {plural(lost[0].rows, 'row')} would be left out")
    except Refusal as refusal:
        raise Refusal(
            f"no draft was written, since it could not read the sample: {refusal}"
        ) from None
    kept = "none, as all are previews or tests" if draft.all_unselected else f"{flow.rows:,}"
    total = plural(len(read.frame) + read.unselected, "row")
    return draft.text(select=True, trial=f"Of the sample's {total}, it would analyse {kept}.")


class _Draft:
    """What a sample shows of its table."""

    written: pd.DataFrame
    """Every cell as text, indexed by its file and its row."""
    rows: pd.DataFrame
    """The rows that are observations, without the cells that mean no value."""

    def __init__(self, sources: Sequence[Source], encoding: str | None) -> None:
        self._read(sources, encoding)
        self.layout = layout = next(
            (each for each in LAYOUTS if all(map(self._named, each.signs))), ExportLayout("")
        )
        units = (layout.unit, *_PEOPLE, "question|problem|item")
        self.unit = next((n for p in units for n in self._named(p) if self.rows[n].count()), None)
        self.conditions: dict[str, str] = {}
        """What `select` asks of each column."""
        self.all_unselected = False
        self._select()
        self._refuse_second_header()
        codes = (*_MARKERS, ".", *layout.missing_codes)
        self.codes = [code for code in codes if (self.rows == code).any(axis=None)]
        self.codes += _MARKERS if layout.name == "Prolific" else ()
        self.rows = self.rows.mask(self.rows.isin(self.codes))
        self.key = self._key()
        self.finished = self._named(layout.finished)[:1]
        self.kinds = {name: self._kind(name) for name in self.rows.columns}
        self.left_out = {
            name: why for name in self.rows.columns if (why := self._why_left_out(name))
        }
        self.columns = {n: kind for n, kind in self.kinds.items() if n not in self.left_out}
        for name, kind in self.columns.items():  # among words, NA is empty only if it is registered
            cells = self.written[name].dropna()
            blanks = {*cells[cells.str.lower().isin(NO_VALUE)]} - {*self.rows[name].dropna()}
            self.codes += sorted(blanks) if kind not in ("number", "boolean") else ()
        self.unit_is_file = self.unit is None and (len(sources) > 1 or layout.file_a_person)
        if self.unit_is_file:
            self.unit = "participant"

    def _read(self, sources: Sequence[Source], encoding: str | None) -> None:
        frames, self.titles = [], dict[str, str]()
        for source in sources:
            if not (sheet := open_sheet(source, (), encoding)).headed and len(sheet.numbers):
                raise Refusal(
                    f"{sheet.source}: no row at its top looks like a header, with a name for each "
                    f"column. Add such a row, or start from a template with {argument('template')}"
                )
            frames.append(frame := as_frame(sheet))
            titles = dict(zip(sheet.headers, sheet.titles, strict=False))
            self.titles |= {name: titles[name] for name in frame.columns if titles.get(name)}
        self.headers = [set(frame.columns) for frame in frames]
        written = pd.concat(frames, keys=range(len(frames)))
        if written.empty:
            raise Refusal(
                "the sample has no rows of data; give an export with at least one person's"
            )
        self.written = written.apply(lambda cells: cells.str.strip().replace("", None))
        self.rows = self.written.apply(lambda cells: cells.mask(cells.str.lower().isin(NO_VALUE)))

    def _meaning(self, name: str) -> str:
        """A header, normalised. Qualtrics' older exports say only below it what V1 to V10 are."""
        return normalise(self.titles.get(name, name) if re.fullmatch(r"V\d+", name) else name)

    def _named(self, pattern: str) -> list[str]:
        return [n for n in self.rows.columns if pattern and re.fullmatch(pattern, self._meaning(n))]

    def _select(self) -> None:
        """Find the conditions that pick the observations, and keep the rows that they pick."""

        def keep(name: str, condition: str, picked: pd.Series[bool]) -> None:
            self.conditions[name] = condition.replace("{}", _name(name), 1)
            self.all_unselected |= not picked.any()
            self.rows = self.rows[picked] if picked.any() else self.rows

        for name, pattern in (
            (name, pattern)
            for header, pattern in self.layout.select
            # Of a practice loop and the main one, the main one has more rows.
            for name in sorted(self._named(header), key=lambda n: -self.rows[n].count())
        ):
            cells = self.rows[name]
            if pattern.startswith("!") and cells.notna().all():
                others = pattern[1:].split("|")
                keep(name, f"{{}} not in {json.dumps(others)}", ~cells.isin(others))
            elif (picked := cells.str.fullmatch(pattern or ".+")).any():
                levels = json.dumps(sorted({*cells[picked], *re.findall("[A-Z ]{4,}", pattern)}))
                keep(name, f"{{}} in {levels}" if pattern else "not empty({})", picked)
            if self.conditions:
                break
        for name in self._named(self.layout.measure)[:1]:
            if (cells := self.rows[name]).nunique() > 1:
                commonest = cells.mode().iloc[0]
                keep(
                    name, f"{{}} == {json.dumps(commonest, ensure_ascii=False)}", cells == commonest
                )
        if self.unit and self.rows[self.unit].isna().any():
            keep(self.unit, "not empty({})", self.rows[self.unit].notna())

    def _refuse_second_header(self) -> None:
        """Refuse a first row that asks questions, or has words wherever the others have numbers."""
        firsts = [
            cells.iloc[0]
            for _, cells in self.rows.items()
            if pd.notna(cells.iloc[0])
            and (others := list({*cells.dropna()} - {cells.iloc[0]}))
            and are_numbers(others)
        ]
        asks = [
            n
            for n, cells in self.rows.items()
            if cells.dropna().str.endswith("?").mean() < 0.6 and str(cells.iloc[0]).endswith("?")
        ]
        if len(asks) > 2 or (len(firsts) > 1 and not any(are_numbers([first]) for first in firsts)):
            raise Refusal(
                "the row under the sample's header looks like a second header, with questions or "
                f"units in place of values; delete it, or start from a template with "
                f"{argument('template')}"
            )

    def _key(self) -> list[str]:
        key = [self.unit, *self._named(self.layout.key)] if self.unit else []
        cells = self.rows[key]
        whole = key and len(cells) > 1 and cells.notna().all(axis=None)
        return key if whole and not cells.duplicated().any() else []

    def _kind(self, name: str) -> str:
        cells = self.rows[name].dropna()
        values = list(cells.unique())
        truths = {BOOLEANS.get(value.lower()) for value in values}
        if name == self.unit or '"' in self.conditions.get(name, ""):
            return "text"
        if name in self.key:
            if name == "model":
                return _list(sorted(values))
            return "integer" if cells.str.fullmatch(r"\d{1,9}").all() else "text"
        keys = any(len(value) == 1 and value.isalpha() for value in values)  # F, or the key n
        if truths and None not in truths and not keys:
            two_valued = len(truths) == 2 or re.search("corr|finished", self._meaning(name))
            if two_valued or not are_numbers(values):
                return "boolean"
        # Qualtrics writes the choices 1 and 3 as "1,3".
        choices = self.layout.name == "Qualtrics" and any("," in value for value in values)
        if values and are_numbers(values) and not choices:
            return "number"
        return (
            "text" if name in (*self.conditions, *self.finished) else self._levels(name) or "text"
        )

    def _levels(self, name: str) -> str | None:
        """List a column's values as levels, if they are few and cannot point to a person."""
        written = self.written[name].loc[self.rows.index]
        cells = self.rows[name].fillna(written[written.str.lower() == "none"]).dropna()
        # `add` reads "Control." as the level control, so only the commonest spelling is listed.
        rarest_first = cells.value_counts().index[::-1]
        values = sorted(
            {normalise(v).removesuffix(".") if v[1:] else v: v for v in rarest_first}.values()
        )
        few = 1 < len(values) <= min(_MOST_LEVELS, len(cells) // 2)
        if not few or max(map(len, values)) > _LONGEST_LEVEL:
            return None
        if self._is_personal(name) or name.endswith("_TEXT") or any(map(_ID.fullmatch, values)):
            return None
        people = cells.groupby(self.rows[self.unit]).nunique() if self.unit else ()
        if len(people) > 1 and sum(people) == cells.nunique():  # no two of them share a value
            return None
        self.rows[name] = cells  # among words, None is a word too
        return _list(values)

    def _is_personal(self, name: str) -> bool:
        said = (
            normalise(PLACED_HEADER.sub("", text)) for text in (name, self.titles.get(name, ""))
        )
        return any(_PERSONAL.search(text) or re.fullmatch("|".join(_PEOPLE), text) for text in said)

    def _why_left_out(self, name: str) -> str:
        if name in (self.unit, *self.key, *self.conditions, *self.finished):
            return ""
        if self._is_personal(name):
            return "may identify people"
        if self.layout.bookkeeping and re.fullmatch(self.layout.bookkeeping, self._meaning(name)):
            return "bookkeeping"
        if name == "row names" or not PLACED_HEADER.sub("", name):
            return "no header of its own"
        if self.rows[name].isna().all():
            return "empty in the sample"
        if any(name not in self.headers[file] for file in self.rows.index.unique(0)):
            return "not in every file"
        if self.kinds[name] != "text":
            return ""
        if self.rows[name].dropna().str.fullmatch(r"-?[\d.,]+").mean() > 0.5:
            return "numbers, but not in every cell"
        return "free text, or too few rows to show its levels"

    def text(self, *, select: bool, trial: str) -> str:
        measures = [name for name in self.columns if self.kinds[name] in ("number", "boolean")]
        measures = [n for n in measures if "`" not in n and n not in self.finished]
        measures.sort(
            key=lambda name: (
                not _OUTCOMES.fullmatch(normalise(name)),
                self.kinds[name] != "number",
                self.rows[name].nunique() < 2,
            )
        )
        # With no number to average, the draft asks how often the first column is filled in.
        outcome = _name(measures[0]) if measures else f"not empty({_name(min(self.columns))})"
        return _DRAFT.format(
            export=f"{self.layout.name} export" if self.layout.name else "file",
            data="\n".join(self._data(select=select)),
            outcome=_quoted(f"mean({outcome})"),
            exclusions=" We exclude responses that were not finished." * bool(self.finished),
            trial=trial,
        )

    def _data(self, *, select: bool) -> Iterator[str]:
        yield "data:\n  columns:"
        for name, kind in self.kinds.items():
            title = printable(self.titles.get(name, ""))[:60]
            note = self.left_out.get(name) or title * (normalise(title) != normalise(name))
            line = f"{'# ' * (name in self.left_out)}{_quoted(name)}: {kind}"
            yield f"    {line}   # {note}" if note else f"    {line}"
        if self.unit_is_file:
            given = argument("constants", {str(self.unit): FILE_NAME})
            yield f"    {self.unit}: text   # not in the files: add them with {given}"
        if self.unit:
            yield f"  unit: {_quoted(self.unit)}"
        else:
            yield "  # unit: COLUMN   # what was sampled independently; by default, each row"
        if self.key:
            yield f"  key: {_list(self.key)}   # one row for each"
        if self.conditions and select:
            condition = _quoted(" and ".join(self.conditions.values()))
            yield f"  select: {condition}   # the rows that are observations"
        if self.codes:
            yield f"  missing_codes: {_list(self.codes)}"
        else:
            yield "  # missing_codes: [-99]   # cells that mean no value"
        if gaps := [name for name in self.columns if self.rows[name].isna().any()]:
            yield f"  optional: {_list(gaps)}   # some of their cells are empty"
        yield "  # n: 100   # how many units; `power` helps to choose"
        for name in self.finished:
            rule = (
                f"not {_name(name)}" if self.kinds[name] == "boolean" else f"empty({_name(name)})"
            )
            yield f"  exclude:\n    unfinished: {_quoted(rule)}"


def _list(texts: Collection[str]) -> str:
    return f"[{', '.join(map(_quoted, dict.fromkeys(texts)))}]"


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
blocks. Edit both, try them with `check` on a sample export, and `freeze` before you collect data.

## Design

Say who takes part, what they do, and when you will stop.{exclusions}

The block below was drafted from a sample {export}.
{trial}
Only the columns that it registers are stored, so delete those that you do not need, and take the
`#` from any other that you do. Add any level that the sample lacks.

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
