"""The planned sample: the first so many units, in all or in each stratum.

They are counted before the exclusions, or with `usable` after them.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from beforehand.contract.plan import TablePlan
from beforehand.contract.row_expressions import Cell, summaries_in
from beforehand.tables.exclusions import observations, screen
from beforehand.tables.groups import Codes, Mask, group_codes, has_label, labelled, unit_codes


class Enrolment:
    """The units of tables that share them, in the order in which the `leading` table got them.

    Only the `eligible` rows of each frame take part.
    """

    def __init__(
        self,
        frames: Mapping[str, pd.DataFrame],
        plans: Mapping[str, TablePlan],
        eligible: Mapping[str, Mask],
        leading: str,
    ) -> None:
        self._frames, self._plans, self._eligible, self._leading = frames, plans, eligible, leading
        frame, plan = frames[leading], plans[leading]
        self._units = unit_codes(frame, plan.spec.unit)
        observed = eligible[leading] & observations(frame, plan)
        self._spec = plan.spec
        self._enrolled, firsts = np.unique(self._units[observed], return_index=True)
        self._first_rows = np.flatnonzero(observed)[firsts]

    def size(self) -> int:
        """How many units there are. With `usable`, only those that survive the exclusions count.

        Nor do those that came to a full stratum while another was still open.
        """
        if not (quota := self._spec.quota):
            return len(self._counted(self._eligible))
        taken = self._within_quota(quota)
        strata = self._strata[np.isin(self._enrolled, self._counted(self._rows_of(taken)))]
        size = int(np.minimum(np.bincount(strata[strata >= 0]), quota).sum())
        if size == self._spec.planned_units:
            size += int(np.sum(self._counted(self._eligible) > np.flatnonzero(taken)[-1]))
        return size

    def planned(self, seen: Mapping[str, Mask]) -> dict[str, Mask]:
        """Each table's rows of the registered sample.

        Within a range, its size is that of the rows which were `seen` at the first look. So no
        result can have a say in it.
        """
        assert self._spec.size_range
        fewest, most = self._spec.size_range
        held = len(self._counted(seen)) if fewest < most else fewest
        return self.first(self._spec.planned_size(held))

    def first(self, count: int) -> dict[str, Mask]:
        """Each table's rows of the first so many units. With fewer units, all its rows."""
        if not (quota := self._spec.quota):
            return self._first(count)
        rows = self._rows_of(self._within_quota(quota))
        if count == self._spec.planned_units:
            return rows
        return Enrolment(self._frames, self._plans, rows, self._leading)._first(count)

    def _first(self, count: int) -> dict[str, Mask]:
        taken: int | None = count if count <= len(self._enrolled) else None
        if self._spec.usable:
            taken = self._enrolled_until_usable(count)
        return dict(self._eligible) if taken is None else self._rows_of_first(taken)

    @cached_property
    def _strata(self) -> Codes:
        """The stratum of each enrolled unit, or -1 if it has none."""
        columns = list(self._spec.strata_columns)
        rows = self._frames[self._leading][columns].iloc[self._first_rows]
        return np.where(rows.isna().any(axis=1), -1, group_codes(rows, columns))

    def _within_quota(self, quota: int) -> Mask:
        """For each unit, whether it came before its stratum was full."""
        strata = self._strata
        places = pd.Series(strata).groupby(strata).cumcount().to_numpy()
        sizes = np.bincount(strata + 1, minlength=1)
        ends = np.array([sizes[0], *[quota] * len(sizes[1:])])
        taken = np.ones(self._units.max(initial=-1) + 1, dtype=bool)
        while True:
            taken[self._enrolled] = places < ends[strata + 1]
            counted = np.isin(self._enrolled, self._counted(self._rows_of(taken)))
            lacking = quota - np.bincount(strata[counted] + 1, minlength=len(sizes))
            if not (short := (lacking > 0) & (ends < sizes)).any():
                return taken
            ends[short] += lacking[short]

    def _enrolled_until_usable(self, count: int) -> int | None:
        """The fewest units, from the first on, of which `count` survive, or None if too few do.

        A rule such as `sd(x per all)` depends on the other units, so it must not see those that
        came after the sample was full. Such rules are applied again after each replacement.
        """
        spanning = self._rules_span_units()
        taken = count if spanning else len(self._enrolled)
        while True:
            survivors = self._survivors(self._rows_of_first(taken))
            if len(survivors) >= count:
                last = survivors[count - 1]
                return taken if spanning else int(np.searchsorted(self._enrolled, last)) + 1
            if taken >= len(self._enrolled):
                return None
            taken += count - len(survivors)

    def _rules_span_units(self) -> bool:
        return any(
            Cell(plan.spec.unit or "") not in summary.groups
            for plan in self._plans.values()
            for summary in summaries_in(*plan.exclude.values())
        )

    def _rows_of_first(self, count: int) -> dict[str, Mask]:
        end = self._enrolled[count] if count < len(self._enrolled) else len(self._units)
        return self._rows_of(np.arange(len(self._units)) < end)

    def _rows_of(self, taken: Mask) -> dict[str, Mask]:
        """Each table's rows of some of the leading table's units."""
        rows = {self._leading: taken[self._units]}
        if (unit := self._spec.unit) and len(self._frames) > 1:
            _, labels = labelled(self._frames[self._leading][unit])
            names = {labels[code] for code in self._enrolled[taken[self._enrolled]]}
            for name in self._frames.keys() - {self._leading}:
                rows[name] = has_label(self._frames[name][unit], names)
        return {name: rows[name] & self._eligible[name] for name in self._frames}

    def _counted(self, rows: Mapping[str, Mask]) -> Codes:
        """The units that count towards the planned size, if only these rows are held."""
        if self._spec.usable:
            return self._survivors(rows)
        return self._enrolled[rows[self._leading][self._first_rows]]

    def _survivors(self, rows: Mapping[str, Mask]) -> Codes:
        """The leading table's units that have rows left, if only these rows are held."""
        frames = {name: frame[rows[name]] for name, frame in self._frames.items()}
        leading = screen(frames, self._plans)[self._leading]
        units = self._units[rows[self._leading]][leading.rows.index[leading.tally.kept]]
        return np.flatnonzero(np.bincount(units))
