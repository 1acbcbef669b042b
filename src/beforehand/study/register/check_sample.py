"""`check --with`: trying the contract on a sample. It shows no estimate, and stores nothing."""

from __future__ import annotations

from collections.abc import Iterator

from beforehand.contract import MAIN_TABLE, Plan
from beforehand.nouns import counted
from beforehand.planning.check.findings import Remark
from beforehand.planning.check.weighting import remarks_on_sample
from beforehand.study.collect.add import reading_notes
from beforehand.study.collect.addition import dropped, listed, not_stored
from beforehand.tables import Table
from beforehand.tables.importing import Import
from beforehand.text import plural


def try_sample(plan: Plan, name: str, read: Import, table: Table) -> Iterator[Remark]:
    """Say which of the sample's columns, levels and rows the contract would keep, and why."""
    spec = plan.tables[name].spec
    unit = spec.unit or ""
    flow, section = table.flow, name if name == MAIN_TABLE else f"tables.{name}"

    def note(key: str, message: str) -> Remark:
        return Remark("sample", f"{section}.{key}".rstrip("."), message, problem=False)

    yield note(
        "",
        f"Of the sample's {plural(len(read.frame) + read.unselected, 'row')}, "
        f"{flow.rows:,} would be analysed"
        + (f", from {counted(flow.units, unit)}." if unit else "."),
    )
    yield from (note("", message) for message in reading_notes(read))
    if read.left_out:
        yield note("columns", not_stored(read.left_out))
    for column, registered in spec.columns.items():
        cells = read.frame[column]
        facts = [plural(empty, "empty cell")] if (empty := int(cells.isna().sum())) else []
        if unseen := [level for level in registered.levels if not (cells == level).any()]:
            facts.append(f"no row with {listed(unseen, 8)}")
        elif registered.levels:
            facts.append(f"every level ({listed(registered.levels, 8)})")
        if facts:
            yield note(f"columns.{column}", f'"{column}" has {" and ".join(facts)}.')
    if spec.select:
        yield note("select", f"Not selected as observations: {plural(read.unselected, 'row')}.")
    for step in flow.steps:
        key = {"exclude": f"exclude.{step.name}", "unregistered": f"columns.{step.name}"}
        yield note(key.get(step.kind, ""), dropped(step, flow, unit))
    if warning := flow.warning_for(unit):
        yield Remark("no_rows_left", section, warning)
    yield from remarks_on_sample(plan, {name: table})
