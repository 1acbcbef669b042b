"""A paper's tables and those of its supplement, with their titles and notes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from beforehand.analysis.results import ClauseResult, ModelResult, VerdictResult
from beforehand.audit.results import Deviation
from beforehand.contract import Plan
from beforehand.contract.models.tested import model_terms_in
from beforehand.report import wording
from beforehand.report.document import TableBlock
from beforehand.report.exports import apa
from beforehand.report.exports.apa import PaperVoice
from beforehand.report.exports.figures import clauses_of, leading_families, prediction_names
from beforehand.report.exports.results_section import DEVIATIONS, named_quantity
from beforehand.report.inline import Span, Text, aside, code, italic, join, plain
from beforehand.report.numbers import level, utc_time
from beforehand.report.sections import models
from beforehand.report.sections.data import flow_table
from beforehand.report.sections.descriptives import HEADINGS, DescribedGroups
from beforehand.report.sections.deviations import software_table
from beforehand.report.sections.looks import looks_table
from beforehand.report.sections.participants import characteristics_note, characteristics_table
from beforehand.report.wording import methods
from beforehand.report.wording.participants import cohorts_of
from beforehand.result import Result
from beforehand.stats.models import PREDICTION
from beforehand.text import capital

MAIN_FILES = ("participants", "primary", "deviations", "corrections")
SUPPLEMENT_FILES = ("descriptives", "estimates", "models", "flow", "looks")
"""The LaTeX files, in order. One that has no table is a comment."""
_MOST_GROUPS, _MOST_CHANGES = 16, 8


class PaperTable(NamedTuple):
    file: str
    table: TableBlock
    title: str
    note: Text = ""
    subject: str = ""
    """What the text says that it gives."""
    follows: str = ""
    """The verdict or the table whose paragraph mentions it."""


class Tables:
    def __init__(self, result: Result, plan: Plan, groups: DescribedGroups) -> None:
        self._result, self._plan, self._groups = result, plan, groups
        self._voice = PaperVoice(result.contract.unit_noun())

    def main(self) -> list[PaperTable]:
        """A study with no verdicts has its estimates here."""
        found = list(self._participants())
        for verdicts in leading_families(self._result):
            table = self._of_model(verdicts) or self._of_groups(verdicts)
            if all(table.table.rows != other.table.rows for other in found):
                name = f"Primary {sum(each.file == 'primary' for each in found) + 1}"
                renamed = replace(table.table, name=name)
                found.append(table._replace(file="primary", table=renamed, follows=[*verdicts][-1]))
        found += [self._estimates()] * (not self._result.verdicts)
        found += [self._deviations(), *self._corrections()]
        return [each for each in found if each.table.rows]

    def supplement(self) -> list[PaperTable]:
        return [each for each in self._supplement() if each.table.rows]

    def _supplement(self) -> Iterator[PaperTable]:
        result, contract, every = self._result, self._result.contract, range(len(self._groups.all))
        table = TableBlock("Descriptives", HEADINGS, self._groups.rows(every), "numbers")
        yield PaperTable(
            "descriptives", table, "Descriptive statistics", self._groups.note(every, self._voice)
        )
        if result.verdicts:
            yield self._estimates()
        for name, model in wording.tested_models(result).items():
            yield from self._model_tables(name, model).values()
        for name, flow in result.flows.items():
            if flow.steps:
                title = "Data that were read, left out and analysed"
                table = flow_table(name, flow, contract.tables[name], contract.unit_noun(name))
                yield PaperTable("flow", table, title + f" ({name})" * (len(result.flows) > 1))
        if result.looks:
            yield PaperTable("looks", looks_table(result.looks), "Planned looks")

    def _corrections(self) -> Iterator[PaperTable]:
        for each in self._result.software_corrections:
            table = software_table(each, self._result.software)
            title = "Results that differ between releases of the software"
            yield PaperTable("corrections", table, title, "", "both releases' results")

    def _participants(self) -> Iterator[PaperTable]:
        for cohort in cohorts_of(self._result, self._plan):
            kind = "baseline " * bool(cohort.words.spec.dropout)
            subject = f"{kind}characteristics" + " by group" * bool(cohort.found.arms)
            title = f"{capital(kind + 'characteristics')} of the {cohort.noun.many}"
            table, note = characteristics_table(cohort), characteristics_note(cohort)
            yield PaperTable("participants", table, title, note, f"the {subject}", cohort.table)

    def _model_tables(self, name: str, model: ModelResult) -> dict[str, PaperTable]:
        voice, names, title = self._voice, dict[str, Text](), f"the model “{name}”"
        if planned := self._plan.models.get(name):
            words = self._groups.reader.words[model.table]
            for formula in planned.formulas:
                names |= words.term_names(formula)
            title = f"the model of {plain(words.variable(planned.formula.outcome))} (“{name}”)"
        blocked = "This model is not to be interpreted, since a check failed."
        unadjusted = "The ", voice.symbol("p"), " values are not adjusted for multiple tests."
        references = self._references(name)
        found = {}
        for kind, table in models.tables(name, model, voice).items():
            rows = [[_relabelled(first, names), *rest] for first, *rest in table.rows]  # type: ignore[arg-type]
            notes = [
                blocked * bool(model.blocked_by),
                references if kind == "coefficients" else "",
                unadjusted if "p" in table.headings else "",
                *model.cautions,
            ]
            table, subject = replace(table, rows=rows), f"the model's {kind}"
            found[kind] = PaperTable(
                "models", table, f"{capital(kind)} of {title}", join(notes), subject
            )
        return found

    def _references(self, name: str) -> Text:
        if not (model := self._plan.models.get(name)):
            return ""
        words = self._groups.reader.words[model.table]
        levels = [
            (words.level(words.column_of(v), v.reference), " for ", words.variable(v))
            for v in model.formula.predictors
            if v.reference
        ]
        lead = "The reference levels are " if levels[1:] else "The reference level is "
        return (lead, join(levels, ", ", " and "), ".") if levels else ""

    def _of_model(self, verdicts: Mapping[str, VerdictResult]) -> PaperTable | None:
        """Give a regression's own table, if the verdicts read its coefficients and no groups."""
        subjects = [clause.subject for clause in clauses_of(verdicts).values()]
        terms = model_terms_in(*(self._groups.quantities.get(each, 0.0) for each in subjects))
        grouped = len(self._groups.read_by(subjects)) > 1
        if grouped or len({t.model for t in terms}) != 1 or terms[0].estimator is PREDICTION:
            return None
        fit = self._result.models.get(name := terms[0].model.name)
        return self._model_tables(name, fit).get("coefficients") if fit else None

    def _of_groups(self, verdicts: Mapping[str, VerdictResult]) -> PaperTable:
        """Give the groups that some verdicts read, and beneath them the verdicts' estimates."""
        groups, voice = self._groups, self._voice
        distinct: dict[tuple[str, float], tuple[str, ClauseResult]] = {}
        for key, clause in clauses_of(verdicts).items():
            distinct.setdefault((clause.text, clause.interval.level), (key, clause))
        clauses = dict(distinct.values())
        places = groups.read_by(clause.subject for clause in clauses.values())
        places = places * (len(places) <= _MOST_GROUPS)
        measures = dict.fromkeys(map(groups.measure, places))
        rows: list[list[Text]] = [
            [
                join([measure if len(measures) > 1 or not name else "", name], ": "),
                *rest,
                "",
                "",
                "",
            ]
            for measure, name, *rest in self._groups.rows(places)
        ]
        levels = {level(clause.interval.level) for clause in clauses.values()}
        textbook: list[Text] = []
        for key, clause in clauses.items():
            found, bounds = clause.interval, wording.bounds_of(clause)
            name = named_quantity(clause.subject, self._result, groups, of_model=clause.of_model)
            if bounds != [0] or len(clauses) > 1:
                name = name, f" (predicted {wording.region(clause)})" * (not found.test)
            symbol = apa.symbol_of(groups.quantities.get(clause.subject))
            point, limits = apa.point_and_limits(found, bounds, key, symbol)
            if found.test:
                point, limits = voice.joint_test(found.test, key), ""
            elif len(levels) > 1:
                limits = f"{level(found.level)} ", limits
            blanks = [""] * (len(HEADINGS) - 2)
            rows.append(
                [wording.capitalised(name), *blanks, point, limits, apa.bare_p(clause, key)]
            )
            if not (standard := clause.standard):
                continue
            numbers = methods.standard_numbers(standard, found, bounds, key, voice)
            if plain(numbers[0]) != plain(point if found.test else limits):
                by = "As R prints it, ", voice.method(standard.method), " gives "
                textbook.append((by, join(numbers, ", "), "."))
        interval = f"{levels.pop()} CI" if len(levels) == 1 else "CI"
        headings = ["Group or estimate", *HEADINGS[2:], "Estimate", interval, "p"]
        alone = len(textbook) == len(clauses) == 1
        notes = [
            ("The measure is ", next(iter(measures)), _in(groups.unit(places[0])), ".")
            if len(measures) == 1
            else "",
            self._groups.note(places, voice),
            textbook[0] if alone else "",
        ]
        table, title = TableBlock("", headings, rows, "numbers"), prediction_names(verdicts)
        subject = "the descriptive statistics and the estimates" if places else "the estimates"
        return PaperTable("", table, f"Results for {title}", join(notes), subject)

    def _deviations(self) -> PaperTable:
        """It has the columns of Willroth and Atherton's (2024) template."""
        voice, deviations = self._voice, self._result.deviations
        rows: list[list[Text]] = [
            [
                (str(place), aside(each.id)),
                join((italic(f"{name}:"), " ", fact) for name, fact in _details(each).items()),
                _wording(each, "before") or capital(wording.stopped(each.registered)),
                join([each.summary, _wording(each, "after") or wording.sentence(each.actual)]),
                wording.deviation_effect(each, voice),
            ]
            for place, each in enumerate(deviations, 1)
        ]
        headings = ["No.", "Details", "Original wording", "Deviation description", "Reader impact"]
        table = TableBlock("Deviations", headings, rows, "wordy")
        title = "Deviations from the registration"
        note = "The software found these and their impact, and the reasons are the authors'."
        return PaperTable("deviations", table, title, note, "the details", DEVIATIONS)

    def _estimates(self) -> PaperTable:
        """The methods are named in the note. A level that every row shares is in a heading."""
        result, plan, voice = self._result, self._plan, self._voice
        shown = {name: found for name, found in result.estimands.items() if not found.skipped_stage}
        levels = {level(found.level) for found in shown.values()}
        used = dict.fromkeys(found.method for found in shown.values() if found.method)
        marks = {method: str(at) for at, method in enumerate(used, 1)} if len(used) > 1 else {}
        labels, bounds = result.contract.labels, wording.bounds_on(result)
        rows: list[list[Text]] = []
        for name, found in shown.items():
            notes = ["" if found.interpretable else "not interpretable", found.reason or ""]
            symbol = apa.symbol_of(
                plan.estimands[name].quantity if name in plan.estimands else None
            )
            rows.append(
                [
                    (name, aside(labels.get(name) or labels.get(found.family))),
                    *apa.point_and_limits(found, bounds[name], name, symbol),
                    Span("number", level(found.level), f"{name}.level") if len(levels) > 1 else "",
                    *methods.precision(found, name, voice),
                    Span("number", f"{found.units:,}", f"{name}.units"),
                    marks.get(found.method, ""),
                    join(notes, "; "),
                ]
            )
        interval = f"{levels.pop()} CI" if len(levels) == 1 else "CI"
        headings = ["Estimand", "Estimate", interval, "Level", "SE", "df", "n", "Method", "Note"]
        named = join(((f"{marks[m]} = " if marks else "", voice.method(m)) for m in used), "; ")
        note = "CI = confidence interval; ", voice.symbol("n"), f" counts {voice.unit.many}."
        return PaperTable(
            "estimates",
            TableBlock("Estimates", headings, rows),
            "Registered estimates",
            join([note, named and ("Method: ", named, ".")]),
            "the registered estimates",
        )


def _in(unit: str) -> str:
    return f", in{unit}" * bool(unit)


def _relabelled(cell: Text, names: Mapping[str, Text]) -> Text:
    return wording.capitalised(names[cell]) if isinstance(cell, str) and cell in names else cell


def _details(deviation: Deviation) -> dict[str, str]:
    time = utc_time(deviation.time) if deviation.time else "The time is not on record"
    return {
        "Type": f"{wording.deviation_title(deviation)}.",
        "Reason": " ".join(map(wording.sentence, deviation.reasons)) or "None was given.",
        "Timing": f"{time}, {wording.SEEN[deviation.results_seen]}.",
    }


def _wording(deviation: Deviation, side: str) -> Text:
    """Quote one side of each change, by its place."""
    changes = deviation.changes
    texts = ((wording.place_name(each.place), getattr(each, side)) for each in changes)
    said: list[Text] = [
        (f"{place}: ", "absent" if text is None else code(text), ".") for place, text in texts
    ]
    more = len(changes) - _MOST_CHANGES
    return join([*said[:_MOST_CHANGES], f"The report has {more:,} more." * (more > 0)])
