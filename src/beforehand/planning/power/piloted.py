"""A population that is made of copies of real rows: those of a pilot, or of a sample."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from beforehand.calls import argument
from beforehand.contract.plan import Plan
from beforehand.errors import Refusal
from beforehand.planning.power.population import (
    ROWS,
    Population,
    PopulationTable,
    ScoredColumn,
    sampling_unit,
)
from beforehand.tables import Table
from beforehand.tables.groups import Codes, first_rows, group_codes


def from_pilot(plan: Plan, pilot: Mapping[str, Table], seed: int, fewest: int = 2) -> Population:
    """Each stratum must have the `fewest` units."""
    rng = np.random.default_rng(seed)
    tables, strata, sizes = {}, {}, {}
    sampled = {name: sampling_unit(name, table.spec) for name, table in plan.tables.items()}
    for name in plan.tables:
        if name not in pilot or pilot[name].rows.empty:
            raise Refusal(
                f'the pilot has no rows that count in the table "{name}"; record some with '
                f"`add` and {argument('pilot', True)}, or state effects instead"
            )
    for kind in dict.fromkeys(sampled.values()):
        frames = {name: pilot[name].rows for name in sampled if sampled[name] == kind}
        specs = [plan.tables[name].spec for name in frames]
        naming = [name for name in (specs[0].unit, *specs[0].strata_columns) if name]
        together = pd.concat([frame[naming] for frame in frames.values()], ignore_index=True)
        units = group_codes(together, naming) if specs[0].unit else np.arange(len(together))
        stratum = group_codes(together, specs[0].strata_columns)[first_rows(units)]
        if np.bincount(stratum).min() < fewest:
            raise Refusal(f"the pilot needs two units or more ({kind}) in each stratum; add some")
        copies = max(1, ROWS // len(together))
        strata[kind] = np.tile(stratum, copies)
        sizes[kind] = next((n for spec in specs if (n := spec.planned_units)), len(stratum))
        ends = np.cumsum([len(frame) for frame in frames.values()])
        for (name, frame), own in zip(frames.items(), np.split(units, ends[:-1]), strict=True):
            tables[name] = _copies(plan, name, frame, own, len(stratum), copies, rng)
    return Population(tables, strata, sizes)


def _copies(
    plan: Plan,
    name: str,
    frame: pd.DataFrame,
    units: Codes,
    count: int,
    copies: int,
    rng: np.random.Generator,
) -> PopulationTable:
    spec = plan.tables[name].spec
    crossed = group_codes(frame, filter(None, [spec.crossed]))
    order = np.tile(np.lexsort((crossed, units)), copies)
    rows = frame.take(order).reset_index(drop=True)
    outcomes = {
        column: _piloted_column(rows[column], spec.ranges.get(column), rng)
        for column, kind in spec.columns.items()
        if kind.kind in ("number", "integer", "boolean")
        and column not in (*spec.key, spec.unit, *spec.strata_columns, spec.crossed)
        and rows[column].notna().any()
    }
    copy = np.repeat(np.arange(copies), len(frame))
    levels = int(crossed.max()) + 1
    return PopulationTable(
        spec=spec,
        sampled=sampling_unit(name, spec),
        rows=rows,
        outcomes=outcomes,
        units=units[order] + copy * count,
        unit_count=count * copies,
        crossed=crossed[order],
        crossed_count=levels,
        crossed_drawn=levels,
    )


def _piloted_column(
    series: pd.Series, ends: tuple[float, float] | None, rng: np.random.Generator
) -> ScoredColumn:
    values = series.to_numpy(dtype=float, na_value=np.nan)
    centre, spread = float(np.nanmean(values)), float(np.nanstd(values)) or 1.0
    if series.dtype != "boolean":
        return ScoredColumn.linear((values - centre) / spread, centre, spread, ends)
    # Each boolean gets a latent normal score, so that a shift changes the share that is true.
    share = float(np.clip(centre, 1e-3, 1 - 1e-3))
    within = rng.uniform(1e-9, 1 - 1e-9, len(values))
    scores = ndtri(np.where(values == 1, 1 - share * within, (1 - share) * within))
    threshold, empty = ndtri(1 - share), np.isnan(values)
    return ScoredColumn(
        scores, lambda z: pd.arrays.BooleanArray(z > threshold, empty), bounded=True
    )
