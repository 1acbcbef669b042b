"""The groups of a result's descriptives, named by the author's labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import sqrt

from beforehand.analysis.results import Descriptive
from beforehand.contract import Plan, resolve
from beforehand.contract.plan import ModelTerm, Quantity, Term, terms_in
from beforehand.contract.row_expressions import GroupSummary, RowExpression, parts_of, row_text
from beforehand.nouns import either
from beforehand.report.document import Block, Panel, Paragraph, TableBlock
from beforehand.report.drawing import Drawing
from beforehand.report.inline import Span, Text, code, italic, join, plain
from beforehand.report.numbers import number, percent, printed_width
from beforehand.report.sections.participants import characteristics_note, characteristics_table
from beforehand.report.wording.contrasts import QuantityReader, settings_of
from beforehand.report.wording.names import capitalised
from beforehand.report.wording.participants import cohorts_of
from beforehand.report.wording.voice import REPORT, Voice
from beforehand.result import Result
from beforehand.text import capital, plural

HEADINGS = ["Measure", "Group", "n", "M", "SD", "Mean of rows", "Mdn", "Quartiles", "Count"]
_MOST_OPEN = 12


def descriptives_section(result: Result) -> Iterator[Block]:
    described = any(each.everyone.characteristics for each in result.participants.values())
    if not (result.descriptives or described):
        return
    plan = resolve(result.contract)
    for cohort in cohorts_of(result, plan):
        if (table := characteristics_table(cohort)).rows:
            yield from (Paragraph(characteristics_note(cohort), "guide"), table)
    if every := range(len(result.descriptives)):
        groups = DescribedGroups(result, plan)
        table = TableBlock("Descriptives", HEADINGS, groups.rows(every), "wordy")
        yield Paragraph(groups.note(every), "guide")
        yield from _by_measure(table) if len(every) > _MOST_OPEN else [table]


def _by_measure(table: TableBlock) -> Iterator[Panel]:
    """Fold a long table away, with each measure's name above its groups and not in every row."""
    measures: dict[Text, list[Sequence[Text | Drawing]]] = defaultdict(list)
    for measure, *cells in table.rows:
        assert not isinstance(measure, Drawing)
        measures[measure].append(cells)
    for measure, rows in measures.items():
        own = TableBlock(f"Descriptives of {plain(measure)}", table.headings[1:], rows, "wordy")
        yield Panel((measure, f": {plural(len(rows), 'group')}"), [own])


class DescribedGroups:
    """A group is known by its place in `result.descriptives`."""

    def __init__(self, result: Result, plan: Plan) -> None:
        self.all, self._plan = result.descriptives, plan
        self.numbers, self.reader = group_numbers(self.all), QuantityReader(result, plan)
        self.quantities: dict[str, Quantity] = {c.subject: c.quantity for c in plan.verdict_clauses}
        self.quantities |= {name: each.quantity for name, each in plan.estimands.items()}
        self._read: dict[str, list[int]] = defaultdict(list)
        self._places: dict[object, int] = {}
        for place, group in enumerate(self.all):
            self._places[
                group.table, group.measure, frozenset(group.levels.items()), group.where
            ] = place
            for subject in group.subjects:
                self._read[subject].append(place)
        terms = dict.fromkeys(
            t for quantity in self.quantities.values() for t in terms_in(quantity)
        )
        arguments = dict.fromkeys((term.table, row) for term in terms for row in term.arguments)
        self._rows: dict[tuple[str, str], RowExpression] = {
            (table, self._text(table, part)): part
            for table, row in arguments
            for part in parts_of(row)
        }

    def _text(self, table: str, row: RowExpression | None) -> str:
        return "" if row is None else row_text(row, self._plan.tables[table].derived)

    def of_term(self, term: Term) -> int | None:
        """The group that a summary of rows reads. A model's terms adjust, so they have none."""
        if isinstance(term, ModelTerm):
            return None
        measure, where = (self._text(term.table, row) for row in (term.arguments[0], term.where))
        return self._places.get((term.table, measure, frozenset(term.levels), where))

    def read_by(self, subjects: Iterable[str]) -> list[int]:
        return sorted({place for subject in subjects for place in self._read[subject]})

    def compared_by(self, subject: str) -> list[int]:
        """The groups that a subject reads, less any at levels that none of its terms sets."""
        terms = list(terms_in(self.quantities.get(subject, 0.0)))
        set_ = [dict(settings_of(t)) for t in terms if isinstance(t, ModelTerm) and t.settings]

        def is_set(group: Descriptive) -> bool:
            return any(all(own.get(c, v) == v for c, v in group.levels.items()) for own in set_)

        return [p for p in self._read[subject] if len(set_) < len(terms) or is_set(self.all[p])]

    def measure(self, place: int) -> Text:
        group = self.all[place]
        row, words = self._rows.get((group.table, group.measure)), self.reader.words[group.table]
        named = (words.name_of(part) for part in parts_of(row))
        if row is not None and any(map(words.label, named)):
            if isinstance(row, GroupSummary) and words.is_own(row) and not words.name_of(row):
                return f"each {words.people.noun.one}'s ", words.summary(row)
            return words.measure(row)
        return group.name or (code(group.measure) if row is None else words.measure(row))

    def unit(self, place: int) -> str:
        group = self.all[place]
        row = self._rows.get((group.table, group.measure))
        return "" if row is None else self.reader.words[group.table].unit(row)

    def name(self, place: int) -> Text:
        """Name a group for a table."""
        group = self.all[place]
        levels = capital(self.reader.words[group.table].groups(group.levels.items()))
        return join([levels, group.where and ("where ", code(group.where))])

    def placed(self, place: int) -> Text:
        """Name a group for a sentence, as in "in the placebo arm"."""
        group = self.all[place]
        levels = (self.reader.words[group.table].at(*pair) for pair in group.levels.items())
        return join([*levels, group.where and ("where ", code(group.where))])

    def categories(self, place: int) -> str:
        group = self.all[place]
        words = self.reader.words[group.table]
        counts = group.categories.items()
        return ", ".join(f"{n:,} “{words.level(group.measure, level)}”" for level, n in counts)

    def statistics(self, place: int, *, bare: bool = False, but_centre: bool = False) -> Text:
        """Give " (M = 2.33, SD = 2.00)", with a median or a count where the term is one.

        The `bare` form is "2.33 (SD = 2.00)". Beside its own estimate, a group needs no centre.
        """
        group, own, unit = self.all[place], self.numbers[place], self.unit(place)
        symbol, centre, spread = "M", own["mean"], own["sd"] and (italic("SD"), " = ", own["sd"])
        if group.quartiles:
            symbol, centre = "Mdn", own["median"]
            spread = "quartiles ", own["q1"], " and ", own["q3"]
        elif group.tally or group.categories:
            counts = self.categories(place) or (own["count"], " of ", own["total"])
            if bare:
                return (own["percent"], " (", counts, ")") if group.tally else counts
            return " (", join([counts, own["percent"]], ", or "), ")"
        rows = self.reader.words[group.table].row.many
        pooled = own["mean_of_rows"] and (f"mean of all {rows} ", own["mean_of_rows"])
        if bare:
            details = join([spread, pooled], "; ")
            return centre, unit, details and (" (", details, ")")
        stated = (
            centre and not (but_centre and not pooled) and (italic(symbol), " = ", centre, unit)
        )
        details = join([join([stated or "", spread], ", "), pooled], "; ")
        return details and (" (", details, ")")

    def rows(self, places: Iterable[int]) -> list[list[Text]]:
        """Give some groups' cells, under `HEADINGS`."""
        rows: list[list[Text]] = []
        several = len({each.table for each in self.all}) > 1
        for place in places:
            each, own = self.all[place], self.numbers[place]
            counts: Text = (own["count"], " of ", own["total"], " (", own["percent"], ")")
            rows.append(
                [
                    (capitalised(self.measure(place)), f" ({each.table})" * several),
                    self.name(place),
                    *(own[part] for part in ("n", "mean", "sd", "mean_of_rows", "median")),
                    (own["q1"], " to ", own["q3"]) if each.quartiles else "",
                    counts if each.tally else self.categories(place),
                ]
            )
        return rows

    def note(self, places: Sequence[int], voice: Voice = REPORT) -> Text:
        """Say what the numbers are taken over."""
        found = [self.all[place] for place in places]
        people = either(self.reader.words[each.table].people.noun for each in found)
        repeated = [each for each in found if each.rows > each.units]
        n, mean, sd = map(voice.symbol, ("n", "M", "SD"))
        notes: dict[Text, object] = {
            ("In each group, ", n, f" counts {people.many}."): found,
            (mean, " and ", sd, f" are those of the {people.possessive} own means."): any(
                each.sd for each in repeated
            ),
            "The estimates use the mean of all rows.": any(
                self.numbers[place]["mean_of_rows"] for place in places
            ),
            "Medians and quartiles are those of all rows.": any(d.quartiles for d in repeated),
        }
        return join(note for note, applies in notes.items() if applies)


def group_numbers(groups: Sequence[Descriptive]) -> list[dict[str, Text]]:
    """Format each group's numbers with their macros' keys. One that a group lacks is empty.

    The groups of one measure are rounded alike, as the widest interval of a mean warrants.
    """
    widths: dict[tuple[str, str], float] = defaultdict(float)
    for each in groups:
        own = printed_width(4 * (each.sd or 0) / sqrt(each.units))
        widths[each.table, each.measure] = max(widths[each.table, each.measure], own)
    return [_values(each, widths[each.table, each.measure]) for each in groups]


def _values(found: Descriptive, width: float) -> dict[str, Text]:
    texts = dict.fromkeys(("mean", "sd", "mean_of_rows", "q1", "median", "q3"), "")
    texts |= {"n": f"{found.units:,}", "count": "", "total": "", "percent": ""}
    if tally := found.tally:
        texts |= {"count": f"{tally.successes:,}", "total": f"{tally.trials:,}"}
        share = tally.successes / tally.trials
        texts["percent"] = percent(share) if 0 < share < 1 else f"{share:.0%}"
    if not tally or tally.trials > found.units:  # one trial each has no spread but its rate's
        measured = {"mean": found.mean, "sd": found.sd}
        measured["mean_of_rows"] = None if tally else found.mean_of_rows
        measured |= dict(zip(("q1", "median", "q3"), found.quartiles, strict=False))
        texts |= {part: number(v, width=width) for part, v in measured.items() if v is not None}
    if texts["mean_of_rows"] == texts["mean"]:
        texts["mean_of_rows"] = ""
    conditions = [f"{column}={level}" for column, level in found.levels.items()]
    group = ", ".join(filter(None, [*conditions, found.where]))
    key = f"group:{found.table}.{found.measure}" + f"[{group}]" * bool(group)
    return {part: text and Span("number", text, f"{key}.{part}") for part, text in texts.items()}
