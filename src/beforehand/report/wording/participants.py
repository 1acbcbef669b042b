"""Who took part, who was left out and why, and who was analysed, in a paper's sentences."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from beforehand.analysis.results import ArmAccount, Characteristic, Headcount, Participants
from beforehand.contract import Plan
from beforehand.contract.row_expressions import Cell
from beforehand.report.inline import Span, Text, italic, join
from beforehand.report.numbers import exact, number, percent
from beforehand.report.wording.conditions import relative_clause
from beforehand.report.wording.lexicon import Lexicon
from beforehand.result import Result
from beforehand.tables.table import Step
from beforehand.text import capital, words

_MOST_IN_TEXT = 4


def lexicon_of(result: Result, plan: Plan, table: str) -> Lexicon:
    found = result.participants.get(table)
    return Lexicon(plan, table, found.arms[0].levels if found and found.arms else ())


def share(part: int, whole: int) -> str:
    value = part / max(whole, 1)
    return percent(value) if 0 < value < 1 else f"{value:.0%}"


def mean_and_sd(found: Characteristic, overall: Characteristic) -> tuple[str, str]:
    """Round every arm alike."""
    width = overall.sd or 0
    return number(found.mean, width=width), number(found.sd, width=width)


class Loss(NamedTuple):
    step: Step
    place: int | None
    """Its place in `ArmAccount.lost`, or None if it came before anyone was counted by arm."""


class Cohort:
    """One table's people, from the files to the analysis."""

    def __init__(self, result: Result, plan: Plan, table: str) -> None:
        self.table, self.flow = table, result.flows[table]
        self._contract, self._plan = result.contract, plan.tables[table]
        self.words, self.unit = lexicon_of(result, plan, table), result.contract.unit_noun(table)
        self.noun = self.words.people.noun
        specs, unit = result.contract.tables, self._plan.spec.unit
        sharing = [name for name in result.flows if unit and specs[name].unit == unit]
        self.leads = table == max(sharing or [table], key=lambda name: bool(specs[name].describe))
        """Whether it is the table that speaks for its units, which others may share."""
        self.found = result.participants.get(table) or self._from_the_flow()
        first = len(self.flow.steps) - len(self.found.everyone.lost)
        self.losses = [
            Loss(step, at - first if at >= first else None)
            for at, step in enumerate(self.flow.steps)
        ]

    def _from_the_flow(self) -> Participants:
        """A result of an earlier release has only the flow, which counts units."""
        self.noun, flow = self.unit, self.flow

        def count(units: int, rows: int) -> Headcount:
            return Headcount(people=units, units=units, rows=rows)

        kept = count(flow.units, flow.rows)
        everyone = ArmAccount(
            levels={}, allocated=kept, lost=(), unusable=count(0, 0), analysed=kept, described=0
        )
        return Participants(everyone=everyone, of_people=())

    @property
    def has_attrition(self) -> bool:
        """Whether anyone left the study, or some occasion of it."""
        everyone = self.found.everyone
        lost = everyone.analysed.people < everyone.allocated.people
        return lost or bool(self.found.occasion) or self.flow.units < self.flow.units_read

    @property
    def is_as_planned(self) -> bool:
        """Whether the files held just the number of units that a study's only table registered."""
        return len(self._contract.tables) == 1 and self._plan.spec.n == self.flow.units_read

    @property
    def _is_repeated(self) -> bool:
        return self.found.everyone.allocated.rows > self.found.everyone.allocated.people

    def size(self, count: Headcount, *, allocated: bool = False) -> str:
        """Write "97 patients (280 visits)" or "340 pupils in 12 schools".

        The rows of those `allocated` are not counted if some may be visits that were missed.
        """
        units = f" in {self.unit.counted(count.units)}" * (self.noun != self.unit)
        rows = f" ({self.words.row.counted(count.rows)})" * self._is_repeated
        rows = "" if allocated and self.found.occasion else rows
        return self.noun.counted(count.people) + units + rows

    def read(self) -> str:
        """Count what the files held."""
        if all(loss.place is not None for loss in self.losses):
            return self.size(self.found.everyone.allocated, allocated=True)
        flow = self.flow
        rows = flow.rows_read - flow.dropped("select")[0]
        more = f" ({self.words.row.counted(rows)})" * (rows != flow.units_read)
        return self.unit.counted(flow.units_read) + more

    def takes_people(self, loss: Loss) -> bool:
        if loss.place is not None:
            return self.found.of_people[loss.place]
        return bool(loss.step.units) and loss.step.kind != "unregistered"

    def amount(self, loss: Loss, arm: ArmAccount) -> str:
        """Count a loss in people, or else in rows and any people who had no others."""
        noun, people, rows = self.unit, loss.step.units, loss.step.rows
        if loss.place is not None:
            noun, people, rows = self.noun, arm.lost[loss.place].people, arm.lost[loss.place].rows
        if self.takes_people(loss) or (rows and rows == people):
            return noun.counted(people)
        return self.words.row.counted(rows) + f", which were all of {noun.counted(people)}" * bool(
            people
        )

    def heading(self, step: Step) -> str:
        """Name a step in a few words, for a diagram."""
        headings = {
            "exclude": capital(words(step.name)),
            "empty_level": f"No {self.words.column(step.name)}",
            "unregistered": f"Unregistered {self.words.column(step.name)}",
        }
        return headings.get(step.kind) or step.label_for(self.unit)

    def paragraph(self, pointers: Mapping[str, Text]) -> Iterator[Text]:
        """`pointers` mention the "flow" diagram and the "described" table."""
        everyone = self.found.everyone
        changed = everyone.analysed != everyone.allocated or any(s.rows for s in self.flow.steps)
        early = any(loss.place is None and loss.step.kind != "select" for loss in self.losses)
        by_arm = not early and (not changed or bool(self._plan.spec.dropout))
        lead = "As planned, the" if self.is_as_planned else "The"
        yield f"{lead} data came from {self.read()}", self._by_arm("allocated") * by_arm, "."
        yield from self._exclusions()
        yield from self._missing()
        if changed:
            size = self._keyed(everyone.analysed)
            yield "The analysis included ", size, self._by_arm("analysed"), "."
        yield pointers.get("flow", "")
        yield from self._characteristics()
        yield pointers.get("described", "")

    def _keyed(self, count: Headcount) -> Text:
        return Span("number", self.size(count), f"table:{self.table}.analysed")

    def _by_arm(self, stage: str) -> tuple[Text, ...]:
        if not 1 < len(arms := self.found.arms) <= _MOST_IN_TEXT:
            return ()
        each = (f"{getattr(arm, stage).people:,} {self._in(arm.levels)}" for arm in arms)
        return ": ", join(each, ", ", " and ")

    def _in(self, levels: Mapping[str, str]) -> str:
        return " ".join(self.words.at(*pair) for pair in levels.items())

    def _exclusions(self) -> Iterator[Text]:
        """The steps keep their order, and up to two share a sentence."""
        losses = [loss for loss in self.losses if loss.step.kind != "select"]
        if self._plan.select is not None and (rows := self.flow.dropped("select")[0]):
            kept = relative_clause(self._plan.select, self.words, of_people=False)
            yield "As registered, we read only the rows ", kept, f", and not {rows:,} others."
        for place, (_, pair) in enumerate(groupby(enumerate(losses), lambda at: at[0] // 2)):
            said = join((self._exclusion(loss) for _, loss in pair), ", and then ")
            yield "We also excluded " if place else "We excluded ", said, "."

    def _exclusion(self, loss: Loss) -> Text:
        step, everyone, whole = loss.step, self.found.everyone, self.takes_people(loss)
        people = self.unit if loss.place is None else self.noun
        subject = people if whole or not self._is_repeated else self.words.row
        column = self.words.column(step.name)
        planned = "the planned sample"
        if (size := self._contract.sized_by(self.table)).usable and not size.upper_size:
            planned = "the planned number of usable ones"
        reasons: dict[str, Text] = {
            "pilot": "already seen in a pilot",
            "overrun": f"beyond {planned}",
            "unregistered": f"whose {column} was not among those registered",
            "other_table": f"excluded in the table “{step.name}”",
            "empty_level": f"whose {column} was missing",
            "surplus": "beyond the registered design",
            "incomplete": "with incomplete data",
        }
        reason = reasons.get(step.kind) or relative_clause(
            self._plan.exclude[step.name], self.words, of_people=subject == people
        )
        amount = self.amount(loss, everyone) if step.rows else "there were none"
        if loss.place is not None and step.rows:
            lost, of = everyone.lost[loss.place], everyone.allocated
            part = share(lost.people, of.people) if whole else share(lost.rows, of.rows)
            amount += f"{';' if lost.people and not whole else ','} {part}"
        return subject.many, " ", reason, f" ({amount})"

    def _missing(self) -> Iterator[Text]:
        flow, everyone, spec = self.flow, self.found.everyone, self._plan.spec
        if occasion := self.found.occasion:
            first, *rest = [(n, self.words.at(occasion, at)) for at, n in everyone.assessed.items()]
            counts = [f"{self.noun.counted(first[0])} {first[1]}", *(f"{n:,} {a}" for n, a in rest)]
            yield "Outcome data were available for ", join(counts, ", ", " and "), "."
        if flow.dropout:
            total = sum(arm.units for arm in flow.dropout)
            arms = [
                f"{a.incomplete:,} of {a.units:,} ({share(a.incomplete, a.units)}) "
                + self._in({c: _as_level(level) for c, level in a.levels.items()})
                for a in flow.dropout
                if a.levels
            ]
            most = f" of up to {exact(100 * (spec.dropout or 0))}%" * (spec.dropout != 1)
            yield (
                f"We had expected dropout{most}, and data were incomplete for "
                f"{flow.incomplete_units:,} of {self.unit.counted(total)} "
                f"({share(flow.incomplete_units, total)})",
                (": ", join(arms, ", ", " and ")) if arms else "",
                ".",
            )
        if (lacking := everyone.unusable).rows and not occasion:
            rows = self.words.row.counted(lacking.rows)
            whole = lacking.rows == lacking.people
            whom = f", including all those of {self.noun.counted(lacking.people)}"
            amount = (
                self.noun.counted(lacking.people) if whole else rows + whom * bool(lacking.people)
            )
            yield f"Missing values kept {amount} out of the main analysis."
        if flow.models_only_units not in (0, lacking.units):
            yield (
                "The models used all available data, and the other analyses left out "
                f"{self.unit.counted(flow.models_only_units)} with incomplete data."
            )

    def _characteristics(self) -> Iterator[Text]:
        """Papers give age and gender in their text, and the rest in a table."""
        everyone, said = self.found.everyone, list[Text]()
        for column, found in everyone.characteristics.items():
            name = self.words.column(column).lower()
            if name == "age" and found.sd is not None:
                mean, sd = mean_and_sd(found, found)
                ends = (exact(float(f"{end or 0:.4g}")) for end in (found.least, found.most))
                spread = italic("SD"), f" = {sd}, range ", " to ".join(ends)
                said.append(
                    (f"the mean age was {mean}{self.words.unit(Cell(column))} (", spread, ")")
                )
            elif name in ("sex", "gender") and found.counts:
                each = (
                    f"{n:,} ({share(n, found.known)}) were {self.words.level(column, level)}"
                    for level, n in found.counts.items()
                    if n
                )
                said.append(join(each, ", ", " and "))
        if any(said):
            among = f"Among the {self.noun.counted(everyone.described)}, "
            yield among, join(said, "; "), "."

    def arm_name(self, arm: ArmAccount) -> str:
        return capital(self.words.groups(arm.levels.items()))


def cohorts_of(result: Result, plan: Plan) -> list[Cohort]:
    return [Cohort(result, plan, table) for table in result.flows]


def _as_level(cell: str) -> str:
    """The flow writes a boolean as a cell, and a contract as a level."""
    return {"True": "true", "False": "false"}.get(cell, cell)
