"""The first screen: the conclusion, what was studied, and what should temper the conclusion."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from beforehand.analysis.results import VerdictResult
from beforehand.contract.families import read_family_name
from beforehand.contract.rules import tree_of
from beforehand.report import trust, wording
from beforehand.report.conclusion import Conclusion, conclusion, leading_verdicts
from beforehand.report.deciding_figure import DecidingFigure, deciding_figure
from beforehand.report.inline import Text, code, plain
from beforehand.report.numbers import chance
from beforehand.report.predictions import Prediction, predictions
from beforehand.report.trust import TrustNote
from beforehand.result import Result

_MOST_NAMES = 20
_MOST_MODELS = 6
_MOST_RIVALS = 6


@dataclass(frozen=True)
class Rival:
    """One of several verdicts that exclude each other, as each analysis judges it."""

    name: str
    id: str
    judged: dict[str, Text]


@dataclass(frozen=True)
class Overview:
    title: str
    conclusion: Conclusion
    rivals: tuple[Rival, ...]
    figure: DecidingFigure | None
    studied: str
    alerts: tuple[TrustNote, ...]
    """What should temper the conclusion."""
    headline: str
    """How many verdicts have each status."""
    predictions: tuple[Prediction, ...]
    """The primary ones come first."""
    statuses: dict[str, str]
    """What each status that occurs means."""
    glossary: dict[str, Text]
    assurances: tuple[TrustNote, ...]
    """The rest of what the record shows."""


def overview(result: Result) -> Overview:
    given = {verdict.status for verdict in result.verdicts.values() if verdict.tested}
    by_factor = wording.BY_FACTOR if result.contract.decide == "factor" else {}
    return Overview(
        title=result.contract.title,
        conclusion=conclusion(result),
        rivals=_rivals(result),
        figure=deciding_figure(result),
        studied=studied(result),
        alerts=tuple(trust.alerts(result)),
        headline=wording.headline(result),
        predictions=predictions(result),
        statuses={
            wording.status_badge(status).text: by_factor.get(status, meaning)
            for status, meaning in wording.STATUSES.items()
            if status in given
        },
        glossary=_glossary(result),
        assurances=tuple(trust.assurances(result)),
    )


def _rivals(result: Result) -> tuple[Rival, ...]:
    """Set the analyses side by side, where the conclusion is a choice among a few verdicts."""
    leading = leading_verdicts(result)
    if len(leading) > _MOST_RIVALS or not any(
        leading.keys() <= set(names) for names in result.contract.exclusive
    ):
        return ()
    if any(v.withdrawn_from for v in leading.values()):
        return ()
    if all(v.status == "not_interpretable" for v in leading.values()):
        return ()
    places = {name: place for place, name in enumerate(result.verdicts, 1)}
    judged = {name: _judgements(verdict) for name, verdict in leading.items()}
    analyses = dict.fromkeys(analysis for own in judged.values() for analysis in own)
    return tuple(
        Rival(name, f"verdict-{places[name]}", {each: own.get(each, "") for each in analyses})
        for name, own in judged.items()
        if len(analyses) > 1
    )


def _judgements(verdict: VerdictResult) -> dict[str, Text]:
    if verdict.status == "not_interpretable":
        return {"Intervals": wording.verdict_badge(verdict)}
    judged: dict[str, Text] = {"Intervals": wording.status_badge(verdict.interval_status)}
    if verdict.bootstrap_status:
        judged["Bootstrap"] = wording.status_badge(verdict.bootstrap_status)
    if verdict.posterior_status and verdict.probability is not None:
        status = wording.status_badge(verdict.posterior_status)
        judged["Posterior, and its probability"] = status, " ", chance(verdict.probability)
    return judged


def _glossary(result: Result) -> dict[str, Text]:
    """Explain the estimands and the models that rules name, by label or formula."""
    contract = result.contract
    named = {
        node.value
        for rule in contract.verdicts.values()
        for node in tree_of(rule).walk()
        if node.kind == "name"
    }
    defined = {read_family_name(key).name: text for key, text in contract.estimands.items()}
    entries: dict[str, Text] = {
        name: contract.labels.get(name) or code(text)
        for name, text in defined.items()
        if name in named
    }
    for name, spec in contract.models.items():
        fit = result.models.get(name)
        entries[name] = code((fit and fit.formula) or spec.formula or spec.script)
    return dict(list(entries.items())[:_MOST_NAMES])


def studied(result: Result) -> str:
    """Give the models and the sample, as in "SmolLM2-360M; 40 items × 3 seeds, as planned"."""
    run, models = result.contract.run, dict[str, str]()
    unused = result.contract.tables.keys() - result.flows.keys() if result.flows else set()
    for name, role in _models(run.settings if run else {}):
        if role not in unused:  # such as the model of a stage that was not run
            models.setdefault(name.rstrip("/").rpartition("/")[2], role)
    named = [name + f" ({role})" * bool(role) for name, role in models.items()]
    parts = (plain(wording.short_list(named, _MOST_MODELS)), _sample(result))
    return "; ".join(filter(None, parts))


def _planned_units(result: Result, table: str) -> int | None:
    """A table's planned size. One with planned looks may rightly stop short of its last."""
    contract = result.contract
    spec = contract.sized_by(table)
    if table in contract.looked_tables or not spec.size_range:
        return None
    return spec.planned_size(result.flows[table].units_held if table in result.flows else 0)


def _sample(result: Result) -> str:
    contract, as_planned = result.contract, bool(result.flows)
    sizes: dict[tuple[str, int], str] = {}
    for name in result.flows or contract.tables:
        spec, planned = contract.tables[name], _planned_units(result, name)
        units = result.flows[name].units if result.flows else contract.planned_units(name)
        if units is not None:
            flow, notes = result.flows.get(name), [name] * bool(sizes)
            size = (noun := contract.unit_noun(name)).counted(units)
            if flow and planned:
                later = flow.dropped("overrun")[1]
                gone = flow.units_read - later - units
                if gone and planned == units:  # others took their place
                    size = f"{units:,} usable {noun.agreeing(units)}"
                elif gone:
                    notes.append(f"{gone:,} left out")
                if later:
                    size = "the first " * (planned == units and not spec.quota) + size
                    as_planned = False
                if later or (gone and planned == units):
                    notes.append(f"{flow.units_read:,} collected")
            if (
                flow
                and flow.dropout
                and (kept := flow.incomplete_units - flow.dropped("incomplete")[1])
            ):
                notes.append(f"{kept:,} incomplete")
            size += " planned" * (not flow and bool(result.verdicts))  # its rows are not shown
            size += f" of {planned:,} planned" if planned and planned != units else ""
            crossed = spec.columns.get(spec.crossed or "")
            fits = (model for model in result.models.values() if model.table == name)
            held = (e.groups for fit in fits for e in fit.random_effects if e.group == spec.crossed)
            if spec.crossed and crossed and (levels := len(crossed.levels) or max(held, default=0)):
                size += f" × {contract.noun(spec.crossed).counted(levels)}"
            sizes.setdefault(
                (spec.unit or name, units), size + f" ({'; '.join(notes)})" * bool(notes)
            )
        as_planned &= planned == units
    return plain(wording.short_list(list(sizes.values()), 2)) + ", as planned" * as_planned


def _models(settings: Mapping[str, JsonValue], role: str = "") -> Iterator[tuple[str, str]]:
    """Find each `model` and `models` in a run's settings, with the name that it stands under."""
    for key, value in settings.items():
        if key == "model" and isinstance(value, str):
            yield value, role
        elif key == "models" and isinstance(value, dict):
            for model in value.values():
                name = model.get("name") if isinstance(model, dict) else model
                yield from [(name, "")] if isinstance(name, str) else ()
        elif isinstance(value, dict) and key != "judge":  # a judge measures, and is not studied
            yield from _models(value, key)
