"""Divides a run at its planned looks, with the units in a random order that freezing fixes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from pandas import DataFrame, Series
from pandas.api.types import is_float_dtype

from beforehand.contract import Plan
from beforehand.contract.looks import planned_n, schedule
from beforehand.digests import digest_json
from beforehand.errors import Refusal
from beforehand.experiments import Job


def random_order(units: Sequence[str] | None, plan: Plan) -> list[str]:
    """Sort an experiment's units by the SHA-256 of their ids. Empty unless looks count them."""
    looked = plan.contract.looked_tables
    if not (units and looked and plan.tables[looked[0]].spec.unit):
        return []
    return sorted(units, key=digest_json)


def rounds(jobs: Sequence[Job], order: Sequence[str], plan: Plan) -> Iterator[list[Job]]:
    """Yield the jobs to do before each look, or all of them at once if they cannot be divided."""
    looked, needed = set(plan.contract.looked_tables), {name for job in jobs for name in job.needs}
    growing = [job for job in jobs if not looked.isdisjoint(job.tables)]
    if not (order and growing) or not all(
        job.divisible and job.name not in needed and looked.issuperset(job.tables)
        for job in growing
    ):
        yield list(jobs)
        return
    planned = planned_n(plan) or len(order)
    # Units beyond the planned number stand in for any that were excluded.
    sizes = {min(size, len(order)) for size in (0, *schedule(plan, planned), len(order))}
    for look, (start, end) in enumerate(pairwise(sorted(sizes)), start=1):
        parts = [replace(job, units=tuple(order[start:end]), look=look) for job in growing]
        yield [job for job in jobs if job not in growing and look == 1] + parts


def in_order(frame: DataFrame, unit: str, order: Sequence[str]) -> DataFrame:
    """Sort rows into the units' order, since a look takes the first units that were recorded."""
    places = unit_ids(frame, unit).map({name: place for place, name in enumerate(order)})
    return frame.loc[places.sort_values(kind="stable").index].reset_index(drop=True)


def refuse_other_units(frame: DataFrame, unit: str, job: Job) -> None:
    ids = unit_ids(frame, unit)
    if job.units and len(others := ids[~ids.isin(job.units)]):
        raise Refusal(
            f'the job {job.label} wrote rows for the {unit} "{others.iloc[0]}", which it was not '
            "asked for; it must make only the units that it is given, under the same ids"
        )


def unit_ids(frame: DataFrame, unit: str) -> "Series[str]":
    """Give each row's unit as text, with whole numbers written as integers."""
    ids = frame[unit].astype(str)
    return ids.str.removesuffix(".0") if is_float_dtype(frame[unit]) else ids
