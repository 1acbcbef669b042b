"""`label`: handing a gold subset out blind, and taking its labels into the record."""

from __future__ import annotations

import codecs
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from beforehand.analysis.gold_labels import ID, LABEL, GoldSubset
from beforehand.analysis.recorded_tables import RecordedTable
from beforehand.calls import Blank, argument, call
from beforehand.contract import Column, TableSpec, resolve
from beforehand.contract.sections import GoldSpec
from beforehand.errors import Refusal
from beforehand.files import replacing
from beforehand.ledger.events import Labelled
from beforehand.ledger.record import Record
from beforehand.ledger.writer import Writer
from beforehand.study.outcomes import Labelling
from beforehand.study.review.result import open_study
from beforehand.study.setups import gold_rubrics, last_frozen, working_contract
from beforehand.tables import importing, storage
from beforehand.text import plural, printable


class _Drawn(NamedTuple):
    table: str
    subset: GoldSubset
    rubrics: Mapping[str, str]

    @property
    def gold(self) -> GoldSpec:
        assert self.subset.spec.gold
        return self.subset.spec.gold

    @property
    def unlabelled(self) -> pd.DataFrame:
        return self.subset.rows[self.subset.values().isna()]


def hand_out(record: Record, table: str | None, *, pilot: bool) -> pd.DataFrame:
    """Give the rows that lack labels: an id, what a labeller sees, and an empty gold column."""
    return _sheet(_next(_subsets(record, table, pilot=pilot)))


def label(
    writer: Writer,
    sources: Sequence[Path | pd.DataFrame],
    *,
    to: Path | None,
    table: str | None,
    reason: str | None,
    pilot: bool,
) -> Labelling:
    """Record the labels in `sources`. With none, ask the registered judge, or write a sheet."""
    subsets = _subsets(writer, table, pilot=pilot)
    drawn, sheet, given = _next(subsets), None, pd.Series(dtype=float)
    if drawn.gold.judge and (sources or to):
        raise Refusal(
            f"the contract has {drawn.gold.judge.model} give the gold labels; "
            f"to ask it, run: {call('label', writer.paths.name)}"
        )
    if sources and to:
        raise Refusal(
            f"give either files of labels to record, or {argument('to')} for a sheet to fill in"
        )
    if sources:
        drawn, given = _read_labels(sources, subsets)
    elif len(drawn.unlabelled) and drawn.gold.judge:
        given = _ask_judge(writer, drawn)
    elif len(drawn.unlabelled):
        sheet = to or writer.paths.workspace / f"{writer.paths.name}.to-label.csv"
        _write_sheet(_sheet(drawn), sheet, writer)
    recorded, changed = _record(writer, drawn, given, reason)
    return Labelling(
        table=drawn.table,
        column=drawn.gold.column,
        drawn=len(drawn.subset.rows),
        recorded=recorded,
        changed=changed,
        unlabelled=len(drawn.unlabelled) - recorded + changed,
        sheet=sheet,
        pilot=pilot,
    )


def _subsets(record: Record, table: str | None, *, pilot: bool) -> list[_Drawn]:
    """Find a table's subset in each reading that the result shows, the headline's first."""
    if record.breaks or record.changed():
        raise Refusal(f"the record has been altered; see: {call('audit', record.paths.name)}")
    if pilot:
        contract = working_contract(record.paths)
        pilots = record.history.attempts_or_pilots(pilot=True)[-1:]
        rubrics = gold_rubrics(contract, record.paths.workspace)
        readings = [(resolve(contract), attempt, rubrics) for attempt in pilots]
    else:
        contract, study = last_frozen(record)[1].contract, open_study(record)
        both = (study.registration, study.registrations[-1]) if study.headline else ()
        versions = {each.number: each for each in both}.values()
        readings = [(v.plan, study.attempt, v.setup.rubrics) for v in versions if study.attempt]
        readings += (
            (each.reading.plan, each.reading.attempt, study.registration.setup.rubrics)
            for each in study.superseded.values()
        )
    contracts = [contract, *(plan.contract for plan, _, _ in readings)]
    names = list({name: None for c in contracts for name, spec in c.tables.items() if spec.gold})
    if not names:
        raise Refusal("the contract draws no gold subset; that takes gold: {column: NAME, n: 100}")
    if table not in names and (table or len(names) > 1):
        raise Refusal(f"say with {argument('table')} whose gold subset it is: {', '.join(names)}")
    name, subsets = table or names[0], []
    for plan, attempt, rubrics in readings:
        held = RecordedTable(record, attempt, plan.tables[name]) if name in plan.tables else None
        if held and held.batches and held.gold:
            subsets.append(_Drawn(name, held.gold, rubrics))
    if not subsets:
        raise Refusal(f'the table "{name}" has no rows to label yet; `run` or `add` comes first')
    return subsets


def _next(subsets: Sequence[_Drawn]) -> _Drawn:
    return next((each for each in subsets if len(each.unlabelled)), subsets[0])


def _sheet(drawn: _Drawn) -> pd.DataFrame:
    # Categories would tell the order of rows, and the texts of those that were not drawn.
    rows = drawn.unlabelled[list(drawn.gold.show)]
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), "str"))
    return rows.rename_axis(ID).reset_index().assign(**{drawn.gold.column: None})


def _write_sheet(sheet: pd.DataFrame, path: Path, record: Record) -> None:
    if path.exists():
        raise Refusal(
            f"{path} exists, and may hold labels; record them with "
            f"`{call('label', record.paths.name, Blank.FILE)}`, or name another sheet with "
            f"{argument('to')}"
        )
    if path.suffix.lower() != ".csv" or not path.parent.is_dir() or record.paths.contains(path):
        raise Refusal(
            f"{argument('to')} takes a .csv file in a folder that exists, outside the study's own"
        )
    with replacing(path) as draft:
        storage.write(sheet, draft)
        draft.write_bytes(codecs.BOM_UTF8 + draft.read_bytes())  # so that Excel reads UTF-8


def _read_labels(
    sources: Sequence[Path | pd.DataFrame], subsets: Sequence[_Drawn]
) -> tuple[_Drawn, pd.Series[float]]:
    """Read the filled cells of some sheets, and find the subset that they are for."""
    first = _next(subsets)
    name, spec = first.gold.column, first.subset.spec
    layout = TableSpec(
        columns={ID: Column(kind="text"), name: spec.columns[name]},
        key=(ID,),
        ranges={column: ends for column, ends in spec.ranges.items() if column == name},
    )
    # One at a time, since each labeller's copy may list the others' rows unfilled.
    read = pd.concat([importing.read(source, layout) for source in sources]).dropna(subset=name)
    read = read.astype({ID: "str", name: float}).drop_duplicates([ID, name])
    given = read.set_index(ID)[name]
    if given.empty:
        raise Refusal(f'no row has a label; fill in the column "{name}", and save the file')
    if given.index.has_duplicates:
        twice = printable(given.index[given.index.duplicated()][0])
        raise Refusal(f"the files give the row {twice} different labels; settle on one")
    drawn = max(subsets, key=lambda each: given.index.isin(each.subset.rows.index).sum())
    if len(others := given.index.difference(drawn.subset.rows.index)):
        raise Refusal(
            f'"{printable(others[0])}" is no row of the gold subset, so nothing was recorded '
            f"({plural(len(others), 'such row')}). Only drawn rows can be labelled. If rows were "
            "added, corrected or erased since the sheet was made, take those off it"
        )
    return drawn, given


def _ask_judge(writer: Writer, drawn: _Drawn) -> pd.Series[float]:
    from beforehand.experiments.parts.scorers.rubric import rubric_scores

    gold, rows = drawn.gold, drawn.unlabelled
    assert gold.judge
    ends = drawn.subset.spec.ranges.get(gold.column)
    scale = (int(ends[0]), int(ends[1])) if ends else None
    rubric, folder = drawn.rubrics[drawn.table], writer.paths.data / "grades"
    try:
        scores = rubric_scores(rows, rubric, scale, gold.judge, folder, gold.show)
    except Refusal as refusal:
        raise Refusal(f"{refusal}\nTo go on: {call('label', writer.paths.name)}") from None
    return pd.Series(scores, index=rows.index, dtype=float)


def _record(
    writer: Writer, drawn: _Drawn, given: pd.Series[float], reason: str | None
) -> tuple[int, int]:
    """Store the labels that are new. Returns their number, and how many replaced another."""
    held = drawn.subset.values().reindex(given.index)
    new, changed = given[given != held], given[held.notna() & (given != held)]
    if len(changed) and not reason:
        raise Refusal(
            f"{plural(len(changed), 'label')} would replace another, as in the row "
            f"{changed.index[0]}, so nothing was recorded. That is a deviation; to go on, give "
            f"{argument('reason', '…')}"
        )
    if len(new):
        stored = writer.unused("data/labels/{}.csv")
        rows = drawn.subset.rows.loc[new.index, list(drawn.subset.spec.key)]
        rows = rows.join(new.rename(LABEL)).sort_index().rename_axis(ID).reset_index()
        storage.write(rows, writer.stage(stored))
        judge = drawn.gold.judge and drawn.gold.judge.model
        writer.append(
            Labelled(table=drawn.table, path=stored, rows=len(new), judge=judge, reason=reason)
        )
    return len(new), len(changed)
