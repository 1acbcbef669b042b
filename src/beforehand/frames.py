"""The parts of a result as DataFrames, for `Result.frame`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Literal, TypeAlias

from beforehand.analysis.results import Analysis, Robustness, Standard
from beforehand.audit.results import Deviation
from beforehand.errors import Refusal, suggest

if TYPE_CHECKING:
    from pandas import DataFrame

Part: TypeAlias = Literal[
    "estimands",
    "verdicts",
    "gates",
    "coefficients",
    "descriptives",
    "deviations",
    "robustness",
    "fragility",
]

_COLUMNS: dict[Part, str] = {
    "estimands": "family estimate low high level method units interpretable blocked_by reason "
    "skipped_stage",
    "verdicts": "status rule probability interval_status posterior_status blocked_by cautions "
    "primary caveats bayes_factor skipped_stage",
    "gates": "passed family require reason control skipped_stage",
    "coefficients": "estimate standard_error df low high level p_value method scale interpretable "
    "blocked_by reason",
    "descriptives": "table measure name where units rows mean sd mean_of_rows categories subjects",
    "deviations": "kind summary registered actual time results_seen explained reasons reading",
    "robustness": "analysis registered verdict status reason repeats subject estimate low high "
    "level method scale units",
    "fragility": "status searched becomes left_out units table names blocked_by",
}
# These are floats even where every value is absent.
_NUMBERS = (
    "estimate standard_error df low high p_value probability bayes_factor mean sd mean_of_rows"
)


def frame_of(
    part: Part, analysis: Analysis, deviations: Sequence[Deviation], robustness: Robustness | None
) -> DataFrame:
    match part:
        case "estimands":
            estimands = analysis.estimands.values()
            table = _by_name(part, analysis.estimands, "estimand")
            table = _with_standard(table, (each.standard for each in estimands))
            return _with_levels(table, (each.levels for each in estimands))
        case "verdicts":
            return _by_name(part, analysis.verdicts, "verdict")
        case "gates":
            return _by_name(part, analysis.gates, "gate")
        case "coefficients":
            return _coefficients(analysis)
        case "descriptives":
            return _descriptives(analysis)
        case "deviations":
            return _by_name(part, {each.id: each for each in deviations}, "deviation")
        case "robustness":
            return _specifications(robustness)
        case "fragility":
            return _by_name(part, analysis.fragility, "verdict")
    raise Refusal(f'a result has no table "{part}"; {suggest(part, _COLUMNS)}')


def _table(values: Iterable[object], columns: Sequence[str]) -> DataFrame:
    """A row of each value's fields. Those of None are empty."""
    import pandas as pd

    rows = [[value and getattr(value, column) for column in columns] for value in values]
    numbers = set(columns).intersection(_NUMBERS.split())
    return pd.DataFrame(rows, columns=list(columns)).astype(dict.fromkeys(numbers, float))


def _by_name(part: Part, values: Mapping[str, object], noun: str) -> DataFrame:
    return _table(values.values(), _COLUMNS[part].split()).set_axis(list(values)).rename_axis(noun)


def _with_standard(table: DataFrame, standards: Iterable[Standard | None], *more: str) -> DataFrame:
    beside = _table(standards, ["method", *more, "low", "high", "p_value"])
    return table.join(beside.set_axis(table.index).add_prefix("standard_"))


def _with_levels(table: DataFrame, levels: Iterable[Mapping[str, str]]) -> DataFrame:
    """Add a column for each column that picks rows, so that a family can be pivoted or plotted."""
    import pandas as pd

    beside = pd.DataFrame(list(levels), index=table.index)
    return table.join(beside.rename(columns={name: f"{name}_level" for name in table}))


def _coefficients(analysis: Analysis) -> DataFrame:
    import pandas as pd

    fits = analysis.models
    listed = {(name, term): c for name, fit in fits.items() for term, c in fit.coefficients.items()}
    table = _table(listed.values(), _COLUMNS["coefficients"].split())
    table = table.set_axis(pd.MultiIndex.from_tuples(list(listed), names=["model", "term"]))
    table = _with_standard(table, (c.standard for c in listed.values()), "standard_error", "df")
    return _with_levels(table, (fits[name].levels for name, _ in listed))


def _descriptives(analysis: Analysis) -> DataFrame:
    import pandas as pd

    groups, quartiles = analysis.descriptives, ["lower_quartile", "median", "upper_quartile"]
    table = _table(groups, _COLUMNS["descriptives"].split())
    ranks = [dict(zip(quartiles, each.quartiles, strict=False)) for each in groups]
    table = table.join(pd.DataFrame(ranks, columns=quartiles, dtype=float))
    tallies = _table((each.tally for each in groups), ["successes", "trials"])
    return _with_levels(table.join(tallies.astype("Int64")), (each.levels for each in groups))


def _specifications(found: Robustness | None) -> DataFrame:
    import pandas as pd

    columns = _COLUMNS["robustness"].split()
    choices = {c: f"{c}_option" if c in columns else c for c in (found.choices if found else ())}
    rows = [
        (dict(estimate) if estimate else {})
        | {"analysis": place, "registered": not place, "verdict": name, "subject": clause.subject}
        | {"status": own.status, "reason": own.reason, "repeats": own.repeats}
        | {"scale": (estimate and estimate.scale) or clause.interval.scale}
        | {choices[choice]: option for choice, option in analysis.options.items()}
        for place, analysis in enumerate(found.analyses if found else ())
        for name, own in analysis.verdicts.items()
        for clause, estimate in zip_longest(
            found.verdicts[name].clauses if found else (), own.estimates
        )
    ]
    return pd.DataFrame(rows, columns=[*columns[:2], *choices.values(), *columns[2:]])
