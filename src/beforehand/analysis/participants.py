"""How many people each arm had, lost and kept, and what they were like."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from math import prod

import numpy as np
import pandas as pd

from beforehand.analysis.estimation import Estimation
from beforehand.analysis.people import people_of
from beforehand.analysis.results import ArmAccount, Characteristic, Headcount, Participants
from beforehand.contract.models.tested import columns_varying
from beforehand.contract.plan import ModelTerm, Term, clauses_in, terms_in
from beforehand.stats.statistic import NoInterval
from beforehand.tables.groups import Codes, Mask, cell_text, first_rows, group_codes, unit_codes
from beforehand.tables.table import Screened, Step, Table

_MOST_ARMS, _MOST_OCCASIONS = 8, 12


def participants(estimation: Estimation, tables: Mapping[str, Table]) -> dict[str, Participants]:
    held = {n: table for n, table in tables.items() if n in estimation.plan.tables}
    screened = {n: table.screened or Screened(table.rows, ()) for n, table in held.items()}
    return {
        name: _Census(estimation, name, table, screened[name]).account()
        for name, table in held.items()
        if len(screened[name].rows)
    }


def _usable(estimation: Estimation, name: str, table: Table) -> Mask:
    """The rows with the values that the leading prediction needs, whichever groups it compares."""
    plan = estimation.plan
    verdicts = sorted(plan.verdicts.values(), key=lambda verdict: not verdict.primary)
    quantities = [clause.quantity for verdict in verdicts for clause in clauses_in(verdict.rule)]
    for quantity in (*quantities, *(estimand.quantity for estimand in plan.estimands.values())):
        if terms := [term for term in terms_in(quantity) if term.table == name and term.arguments]:
            with suppress(NoInterval):
                masks = [_has_values(term, estimation, table) for term in dict.fromkeys(terms)]
                return np.asarray(np.any(masks, axis=0))
            break
    return np.ones(len(table.rows), dtype=bool)


def _has_values(term: Term, estimation: Estimation, table: Table) -> Mask:
    columns, usable = estimation.terms.columns(term.table), np.ones(len(table.rows), dtype=bool)
    if isinstance(term, ModelTerm):
        if fitted := estimation.terms.fitted(term.model).used:
            usable[columns.select(term.model.levels, term.model.where)] = False
            usable[fitted.frame.chosen] = True
        return usable
    if term.kind != "ppi":  # most of its rows are meant to have no label
        for argument in term.arguments:
            usable &= columns.series(argument).notna().to_numpy()
    return usable if table.models_only is None else usable & ~table.models_only


class _Census:
    """Counts are arrays with a row for each arm, and then one for everyone."""

    def __init__(self, estimation: Estimation, name: str, table: Table, screened: Screened) -> None:
        self._plan, self._flow, self._rows = estimation.plan.tables[name], table.flow, screened.rows
        self._spec, rows = self._plan.spec, screened.rows
        naming = people_of(estimation.plan.contract, name).columns
        self._person = group_codes(rows, naming) if naming else np.arange(len(rows))
        self._unit = unit_codes(rows, self._spec.unit)
        self._left = [np.ones(len(rows), dtype=bool), *screened.left]
        self._analysed = self._left[-1].copy()
        self._analysed[self._left[-1]] = _usable(estimation, name, table)
        self._levels, self._arm = self._arms()
        """Each person's arm is -1 if it is not known."""
        self._cell = pd.factorize(self._unit * (len(self._levels) + 1) + self._arm[self._person])[0]

    def account(self) -> Participants:
        left, steps = self._left, self._flow.steps[len(self._flow.steps) + 1 - len(self._left) :]
        counts = [self._count(rows) for rows in (*left, self._analysed)]
        *lost, unusable = (before - after for before, after in pairwise(counts))
        excluding = (at for at, s in enumerate(steps, 1) if s.kind in ("exclude", "other_table"))
        enrolled = left[max(excluding, default=0)]
        described = self._having(enrolled if self._spec.dropout else self._analysed)
        values = {name: self._of_each_person(name) for name in self._spec.describe}
        occasion, assessed = self._occasions()

        def arm(at: int, levels: dict[str, str]) -> ArmAccount:
            own = described & (self._arm == at) if levels else described
            return ArmAccount(
                levels=levels,
                allocated=_headcount(counts[0][at]),
                lost=tuple(_headcount(each[at]) for each in lost),
                unusable=_headcount(unusable[at]),
                analysed=_headcount(counts[-1][at]),
                assessed={level: each[at, 0] for level, each in assessed.items()},
                described=int(own.sum()),
                characteristics={name: _summary(each[own]) for name, each in values.items()},
            )

        return Participants(
            everyone=arm(-1, {}),
            arms=tuple(arm(at, levels) for at, levels in enumerate(self._levels)),
            of_people=tuple(map(self._takes_people, steps, left, left[1:])),
            occasion=occasion,
        )

    def _arms(self) -> tuple[list[dict[str, str]], Codes]:
        """The arms are the compared levels that whole people have or, with none, the strata."""
        spec, unknown = self._spec, np.full(self._person.max() + 1, -1)
        listed = [name for name in spec.columns if spec.columns[name].level_count]
        compared = [n for n in listed if n in self._plan.compared and self._is_constant([n])]
        strata = [name for name in listed if name in spec.strata_columns]
        names = [name for name in compared if name in strata] or compared or strata
        while prod(spec.columns[name].level_count for name in names) > _MOST_ARMS:
            names.pop()
        if not names:
            return [], unknown
        each = self._rows[names].groupby(self._person).first().dropna()
        each = each.sort_values(names, kind="stable")
        unknown[each.index] = codes = group_codes(each, names)
        firsts = each.iloc[first_rows(codes)].itertuples(index=False)
        return [dict(zip(names, map(_level, row), strict=True)) for row in firsts], unknown

    def _is_constant(self, columns: Iterable[str]) -> bool:
        return bool((self._rows[[*columns]].groupby(self._person).nunique() <= 1).all(axis=None))

    def _having(self, rows: Mask) -> Mask:
        """The people who have any of some rows."""
        return np.bincount(self._person[rows], minlength=len(self._arm)) > 0

    def _count(self, rows: Mask) -> Codes:
        """The people, the units and the rows."""
        arm, size = self._arm[self._person[rows]], len(self._levels) + 1
        of_cells = np.full(self._cell.max() + 1, -1)
        of_cells[self._cell[rows]] = arm
        people = self._arm[self._having(rows)]
        by_arm = [np.bincount(each + 1, minlength=size)[1:] for each in (people, of_cells, arm)]
        whole = len(people), np.count_nonzero(np.bincount(self._unit[rows])), len(arm)
        return np.vstack([np.transpose(by_arm), np.array(whole)])

    def _takes_people(self, step: Step, before: Mask, after: Mask) -> bool:
        if not step.rows:
            return self._is_constant(columns_varying(self._plan.exclude[step.name]))
        return not (self._having(before & ~after) & self._having(after)).any()

    def _occasions(self) -> tuple[str, dict[str, Codes]]:
        """Where data are missing, find the column at whose values a person has one row each."""
        spec, rows = self._spec, self._rows
        repeated = len(self._arm) < len(rows) and (spec.dropout or self._flow.incomplete_units)
        for name in (*(each.by for each in spec.stack), *spec.key, *self._plan.compared) * bool(
            repeated
        ):
            if spec.columns[name].kind == "text" or name in (spec.unit, spec.crossed):
                continue
            codes, values = pd.factorize(rows[name], sort=True)
            pairs = pd.Index((self._person * len(values) + codes)[codes >= 0])
            if 1 < len(values) <= _MOST_OCCASIONS and pairs.is_unique:
                at = (self._count(self._analysed & (codes == code)) for code in range(len(values)))
                return name, dict(zip(map(_level, values), at, strict=True))
        return "", {}

    def _of_each_person(self, name: str) -> pd.Series:
        """A person's mean of a number, or their first level of a category."""
        by_person = self._rows[name].groupby(self._person)
        return by_person.first() if self._spec.columns[name].level_count else by_person.mean()


def _level(cell: object) -> str:
    return str(cell).lower() if isinstance(cell, bool | np.bool_) else cell_text(cell)


def _headcount(counts: Sequence[int]) -> Headcount:
    people, units, rows = map(int, counts)
    return Headcount(people=people, units=units, rows=rows)


def _summary(values: pd.Series) -> Characteristic:
    values = values.dropna()
    if not pd.api.types.is_float_dtype(values):
        counts = values.value_counts(sort=False)
        if pd.api.types.is_bool_dtype(values):
            counts = counts.reindex([False, True], fill_value=0)
        return Characteristic(known=len(values), counts={_level(k): n for k, n in counts.items()})
    found = {"mean": values.mean(), "sd": values.std(), "least": values.min(), "most": values.max()}
    finite = {name: value for name, value in found.items() if np.isfinite(value)}
    return Characteristic.model_validate({"known": len(values), **finite})
