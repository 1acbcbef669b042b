"""The figures of a paper: the flow of its participants, and one for each primary prediction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from beforehand.analysis.results import ClauseResult, Margin, VerdictResult
from beforehand.contract import Plan
from beforehand.contract.models.tested import columns_of, model_terms_in, tested_terms
from beforehand.contract.plan import ModelTerm
from beforehand.report import wording
from beforehand.report.drawing import Drawing
from beforehand.report.exports.results_section import families_of, named_quantity
from beforehand.report.inline import plain
from beforehand.report.numbers import level
from beforehand.report.plots import models as model_plots
from beforehand.report.plots.forest import by_magnitude, forest, plot_row
from beforehand.report.sections.descriptives import DescribedGroups
from beforehand.report.sections.participants import flow_figure
from beforehand.report.wording.lexicon import Lexicon
from beforehand.report.wording.participants import cohorts_of
from beforehand.result import Result
from beforehand.text import capital

_MOST_ROWS = 16


class PaperFigure(NamedTuple):
    name: str
    """The stem of its files."""
    title: str
    note: str
    drawings: Sequence[Drawing]
    subject: str = ""
    """What the text says that it shows."""
    follows: str = ""
    """The verdict or the table whose paragraph mentions it, or the report's section that has it."""


def leading_families(result: Result) -> list[dict[str, VerdictResult]]:
    """The verdicts that get a table and a figure: each primary family, or else all together."""
    families = families_of(result)
    leading = [own for own in families if any(verdict.primary for verdict in own.values())]
    every = {name: verdict for own in families for name, verdict in own.items()}
    judged = ({n: v for n, v in own.items() if wording.is_judged(v)} for own in leading or [every])
    return [own for own in judged if own]


def prediction_names(verdicts: Mapping[str, VerdictResult]) -> str:
    names = dict.fromkeys(wording.family_name(name, verdict) for name, verdict in verdicts.items())
    return "the predictions" if len(names) > 1 else f"the prediction {next(iter(names))}"


def clauses_of(verdicts: Mapping[str, VerdictResult]) -> dict[str, ClauseResult]:
    """The clauses that could be judged, by the keys of their macros."""
    return {
        f"{name}.{place}": clause
        for name, verdict in verdicts.items()
        for place, clause in enumerate(verdict.clauses, 1)
        if clause.truth != "blocked"
    }


def paper_figures(result: Result, plan: Plan, groups: DescribedGroups) -> list[PaperFigure]:
    found = list(_flows(result, plan))
    for place, verdicts in enumerate(leading_families(result), 1):
        figure = _of_model(verdicts, result, groups) or _of_estimates(verdicts, result, groups)
        if figure and all(figure.drawings != other.drawings for other in found):
            found.append(figure._replace(name=f"primary-{place}", follows=[*verdicts][-1]))
    return found


def _flows(result: Result, plan: Plan) -> Iterator[PaperFigure]:
    for cohort in cohorts_of(result, plan):
        if cohort.has_attrition and cohort.leads:
            figure, several = flow_figure(cohort), len(result.flows) > 1
            name = "participants" + f"-{cohort.table}" * several
            subject = f"the flow of {cohort.noun.many}"
            yield PaperFigure(name, figure.title, "", [figure.drawing], subject, cohort.table)


def _of_model(
    verdicts: Mapping[str, VerdictResult], result: Result, groups: DescribedGroups
) -> PaperFigure | None:
    """Draw the means or the survival of the one model that some verdicts read."""
    quantities = [groups.quantities.get(c.subject, 0.0) for c in clauses_of(verdicts).values()]
    terms = model_terms_in(*quantities)
    if len({term.model for term in terms}) != 1:
        return None
    term, words = terms[0], groups.reader.words[terms[0].table]
    if not (fit := result.models.get(term.model.name)):
        return None
    if fit.survival:
        axis, title = words.column(fit.outcome), "Kaplan–Meier curves"
        drawing = model_plots.kaplan_meier(fit.survival, axis, title)
        return PaperFigure("", title, "They adjust for nothing.", [drawing], "survival over time")
    tested = columns_of(
        v for _, own in tested_terms(term.model, *quantities) for v in own.variables
    )
    names = {v.name for _, own in tested_terms(term.model, *quantities) for v in own.variables}
    margins = (m for m in fit.margins if tested <= set(m.columns) or names <= set(m.columns))
    margin = next(margins, None) if tested else None
    return _means(margin, term, words) if margin else None


def _means(margin: Margin, term: ModelTerm, words: Lexicon) -> PaperFigure:
    def at(levels: Sequence[str | float]) -> tuple[str | float, ...]:
        pairs = zip(margin.columns, levels, strict=True)
        return tuple(words.level(c, v) if isinstance(v, str) else v for c, v in pairs)

    outcome, chance = term.model.formula.outcome, term.model.family.outcome.is_successes
    name = f"{'probability of' if chance else 'mean'} {plain(words.variable(outcome))}"
    columns = tuple(map(words.column, margin.columns))
    means = tuple(mean.model_copy(update={"at": at(mean.at)}) for mean in margin.means)
    title, unit = f"Estimated {name} by {' and '.join(columns)}", words.unit(outcome.row).strip()
    axis = capital(name) + f" ({unit})" * bool(unit)
    drawing = model_plots.marginal_means(Margin(columns=columns, means=means), axis, title)
    note = (
        f"Bars are {level(means[0].level)} confidence intervals, and a dash is the observed mean."
    )
    if any(mean.quantiles for mean in means):
        note += " Small dots are evenly spaced quantiles of the data."
    return PaperFigure("", title, note, [drawing], "the model's estimates")


def _of_estimates(
    verdicts: Mapping[str, VerdictResult], result: Result, groups: DescribedGroups
) -> PaperFigure | None:
    clauses = [
        c for c in clauses_of(verdicts).values() if c.interval.limits and not c.interval.test
    ]
    rows = {}
    for subject in list(dict.fromkeys(clause.subject for clause in clauses))[:_MOST_ROWS]:
        own = [clause for clause in clauses if clause.subject == subject]
        name = plain(
            wording.capitalised(named_quantity(subject, result, groups, of_model=own[0].of_model))
        )
        regions = list(
            dict.fromkeys(region for clause in own for region in wording.regions(clause))
        )
        row, estimand = plot_row(name, own[0].interval, regions), result.estimands.get(subject)
        reading = groups.reader.read(groups.quantities.get(subject))
        scale = reading.unit.strip() if reading and reading.unit else row.scale
        rows[subject] = replace(row, units=estimand.unit_values if estimand else {}, scale=scale)
    if not rows:
        return None
    title = f"Estimates for {prediction_names(verdicts)}"
    levels = " and ".join(dict.fromkeys(level(clause.interval.level) for clause in clauses))
    note = f"Bars are {levels} confidence intervals, and shading marks what was predicted."
    if any(row.units for row in rows.values()):
        note += f" Small dots are single {result.contract.unit_noun().many}."
    if len({clause.subject for clause in clauses}) > _MOST_ROWS:
        note += f" These are the first {_MOST_ROWS} estimates."
    drawings = [forest(alike, title) for alike in by_magnitude(list(rows.values()))]
    return PaperFigure("", title, note, drawings, "the estimates against the registered bounds")
