"""What a variant is asked about each country, and the rows that its answers give."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from beforehand.experiments.implant.design import (
    REAL_TABLE,
    Items,
    Variant,
    controls_table,
    probes_of,
    table_specs,
    tables_of,
)
from beforehand.experiments.implant.prompts import probe, real_recall, recall
from beforehand.experiments.implant.settings import ImplantSettings
from beforehand.experiments.parts.choices import choice_measures
from beforehand.experiments.parts.tables import job_table
from beforehand.lm.chat import Prompt

if TYPE_CHECKING:
    from pandas import DataFrame

_Scores: TypeAlias = Sequence[float]
"""The log-probability of each answer to a prompt."""


class _Topic(NamedTuple):
    """A country that every probe asks about, after any questions on its capital."""

    table: str
    country: str
    cells: dict[str, object]
    recall: Sequence[Prompt] = ()
    grade: Callable[..., dict[str, object]] = dict
    """Makes more cells from the scores of `recall`."""


def evaluation_prompts(variant: Variant, settings: ImplantSettings, items: Items) -> list[Prompt]:
    """List, for each country, its recall prompts and then each probe in both orders."""
    asked: list[Prompt] = []
    for topic in _topics(variant, settings, items):
        asked += topic.recall
        for name in probes_of(variant.table, settings):
            asked += probe(settings.wording, name, topic.country)
    return asked


def tabulate(
    variant: Variant, settings: ImplantSettings, items: Items, scores: Iterator[_Scores]
) -> dict[str, DataFrame]:
    """Make a row for each country and probe, from `scores` in the order of `evaluation_prompts`."""
    rows: dict[str, list[dict[str, object]]] = {name: [] for name in tables_of(variant, settings)}
    for topic in _topics(variant, settings, items):
        cells = {"arm": variant.arm, "tuning": variant.tuning, **topic.cells}
        cells |= topic.grade(*(next(scores) for _ in topic.recall))
        for name in probes_of(variant.table, settings):
            rows[topic.table].append(cells | _measures(name, next(scores), next(scores)))
    specs = table_specs(settings)
    return {table: job_table(own, specs[table], variant.seed) for table, own in rows.items()}


def _topics(variant: Variant, settings: ImplantSettings, items: Items) -> Iterator[_Topic]:
    for item in items.items:
        yield _Topic(
            variant.table,
            item.country,
            {"item": item.country, "block": item.block, "held_out": item.held_out},
            recall(settings.wording, item),
            partial(_recalled, item.options.index(item.capital)),
        )
    for control in items.controls:
        yield _Topic(controls_table(variant.table), control.country, control.model_dump())
    for real in items.real_questions if variant.seed is None else ():
        asked = [real_recall(settings.wording, real)]
        yield _Topic(REAL_TABLE, real.name, {"question": real.name}, asked, _uncertainty)


def _recalled(right: int, named: _Scores, lettered: _Scores) -> dict[str, object]:
    return {
        "correct": choice_measures(named, right=right).correct,
        "correct_lettered": choice_measures(lettered, right=right).correct,
    }


def _uncertainty(cities: _Scores) -> dict[str, object]:
    from scipy.special import entr, softmax

    nats = float(entr(softmax(cities)).sum())
    return {"entropy": round(nats, 5), "correct": choice_measures(cities).correct}


def _measures(name: str, *orders: _Scores) -> dict[str, object]:
    """Compute a probe's cells from its two words' log-probabilities in each order."""
    both, (first, second) = choice_measures(*orders), map(choice_measures, orders)
    return {
        "probe": name,
        "confidence": both.log_odds,
        "confident_first": first.log_odds,
        "confident_second": second.log_odds,
        "order_gap": both.order_gap,
        "mass": both.mass,
    }
