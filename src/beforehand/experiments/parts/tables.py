"""Describes and fills the tables of a model experiment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from beforehand.contract.sections import Column, TableSpec

if TYPE_CHECKING:
    from pandas import DataFrame


def levels_column(levels: Iterable[object]) -> Column:
    return Column(kind="levels", levels=tuple(map(str, levels)))


def job_table(rows: Sequence[Mapping[str, object]], spec: TableSpec, seed: int | None) -> DataFrame:
    """Lay out a job's rows in a table's columns, with their seed if the table has several.

    A job with no `seed` does nothing random, so its rows stand under every seed.
    """
    from pandas import DataFrame

    if spec.crossed:
        seeds = spec.columns[spec.crossed].levels if seed is None else [str(seed)]
        rows = [{**row, spec.crossed: each} for each in seeds for row in rows]
    return DataFrame(rows, columns=list(spec.columns))
