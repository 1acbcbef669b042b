"""A table's columns, levels and expressions in the author's words, written from their trees.

Whatever has no plain reading is given as code, so that nothing is misdescribed.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import product

from beforehand.analysis.people import people_of, row_noun
from beforehand.contract import Plan
from beforehand.contract.joins import is_per_unit
from beforehand.contract.plan import ModelFormula, Variable
from beforehand.contract.row_expressions import (
    Cell,
    GroupSummary,
    RowExpression,
    RowOperation,
    conjuncts,
    is_boolean,
    row_text,
)
from beforehand.report.inline import Text, code, join, plain
from beforehand.report.numbers import exact
from beforehand.stats.models import key_name
from beforehand.text import unstopped

_WORDS = re.compile(r"[^\W\d_]{3,}([ -][^\W\d_]+)*")
_TIMES = {"time", "week", "month", "day", "year", "visit", "wave", "step", "dose", "timepoint"}
_PLACES = {"arm", "group", "condition", "block", "phase", "session", "cohort", "task"}
_TRUTHS = {"true": "with", "yes": "with", "false": "without", "no": "without"}
_SUMMARIES = {
    "mean": "mean",
    "median": "median",
    "sd": "standard deviation of",
    "min": "lowest",
    "max": "highest",
    "sum": "total",
    "count": "number of values of",
}
_OPERATORS = {"+": "plus", "-": "minus", "*": "times", "/": "divided by"}
_MOST_LISTED, _MOST_NAMED = 8, 200


class Lexicon:
    def __init__(self, plan: Plan, table: str, arms: Iterable[str] = ()) -> None:
        """`arms` are columns whose levels are known to be those of whole people."""
        self._contract, self._derived = plan.contract, plan.tables[table].derived
        self.spec = plan.tables[table].spec
        self.people, self.row = people_of(plan.contract, table), row_noun(plan.contract, table)
        kinds = plan.estimands, plan.gates, plan.verdicts
        families = {each.family for kind in kinds for each in kind.values()}
        self._taken = families - plan.contract.measured_in.keys()
        """A label of one of these names is not that of a column with the same name."""
        self._between = {*arms, *self.spec.strata_columns}

    def label(self, name: str) -> str:
        return "" if name in self._taken else unstopped(self._contract.labels.get(name, ""))

    def column(self, name: str) -> str:
        if name in (self.spec.unit, self.spec.crossed):
            return self._contract.noun(name).one
        return self.label(name) or name.replace("_", " ")

    def level(self, column: str, level: str) -> str:
        return self.label(f"{column}={level}") or level

    def group(self, column: str, level: str) -> str:
        """Name a level where nothing else names its column: "placebo", "week 6", "with pain"."""
        if label := self.label(f"{column}={level}"):
            return label
        if level.lower() in _TRUTHS:
            return f"{_TRUTHS[level.lower()]} {self.column(column)}"
        return level if _WORDS.fullmatch(level) else f"{self.column(column)} {level}"

    def groups(self, levels: Iterable[tuple[str, str]]) -> str:
        return ", ".join(self.group(*pair) for pair in levels)

    def at(self, column: str, level: str) -> str:
        """Place something at a level: "in the placebo arm", "at week 6", "for the second drug"."""
        name, label = self.column(column), self.label(f"{column}={level}")
        if not label and level.lower() in _TRUTHS:
            return self.group(column, level)
        if name.lower() in _TIMES:
            return f"at {self.group(column, level)}"
        place = name.lower() in _PLACES
        if not (label or _WORDS.fullmatch(level)):
            return f"{'in' if place else 'for'} {name} {level}"
        if not (place or label):
            return f"for the {level} {name}"
        whole = column in self._between or not self.people.columns or is_per_unit(self.spec)
        return f"in the {label or level} {name if place else 'group' if whole else 'condition'}"

    def name_of(self, row: RowExpression) -> str:
        """The column or the definition that an expression is, if it is one."""
        return row.column if isinstance(row, Cell) else self._derived.get(row, "")

    def name_of_all(self, conditions: Iterable[RowExpression]) -> str:
        """The definition that holds where just these conditions all do, if there is one."""
        wanted = set(conditions)
        return next((n for row, n in self._derived.items() if set(conjuncts(row)) == wanted), "")

    def unit(self, row: RowExpression) -> str:
        """What an expression is measured in, with a space before it. It is empty if not known."""
        if unit := self._contract.measured_in.get(self.name_of(row)):
            return f" {unit}"
        match row:
            case GroupSummary("mean" | "median" | "min" | "max" | "sd", (inner,)):
                return self.unit(inner)
            case RowOperation("-", (left, right)) if self.unit(left) == self.unit(right):
                return self.unit(left)
        return ""

    def amount(self, value: float, row: RowExpression) -> str:
        return exact(value) + self.unit(row)

    def code(self, row: RowExpression) -> Text:
        return code(row_text(row, self._derived))

    def measure(self, row: RowExpression) -> Text:
        """Name an expression: "response time", "the log of income", "post minus pre"."""
        name = self.name_of(row)
        return self.column(name) if name else self.definition(row)

    def definition(self, row: RowExpression) -> Text:
        """Spell an expression out, though it may have a name."""
        match row:
            case Cell(column):
                return self.column(column)
            case float():
                return exact(row)
            case RowOperation("log", (RowOperation("+", (inner, 1.0) | (1.0, inner)),)):
                return "the log of one plus ", self.measure(inner)
            case RowOperation("log", (inner,)) if self._is_simple(inner):
                return "the log of ", self.measure(inner)
            case RowOperation("-", (inner, GroupSummary("mean", (same,), (), None))) if (
                inner == same
            ):
                return "centred ", self.measure(inner)
            case RowOperation(sign, (left, right)) if (
                sign in _OPERATORS
                and self._is_simple(left)
                and (self._is_simple(right) or isinstance(right, GroupSummary))
            ):
                return self.measure(left), f" {_OPERATORS[sign]} ", self.measure(right)
            case RowOperation("average", parts) if all(map(self._is_simple, parts)):
                if len(parts) <= _MOST_LISTED and all(self.label(self.name_of(p)) for p in parts):
                    return "the mean of ", join(map(self.measure, parts), ", ", " and ")
                return f"the mean of {len(parts)} items (", join(map(self.code, parts), ", "), ")"
            case GroupSummary(function, _, groups, None) if groups and function in _SUMMARIES:
                return self.owner(groups), " ", self.summary(row)
        return code(row_text(row, {k: v for k, v in self._derived.items() if k != row}))

    def _is_simple(self, row: RowExpression) -> bool:
        return isinstance(row, float) or bool(self.name_of(row))

    def is_own(self, row: RowExpression) -> bool:
        """Whether it is a summary of each person's rows, which `summary` can name."""
        return (
            isinstance(row, GroupSummary)
            and row.function in _SUMMARIES
            and Cell(self.spec.unit or "") in row.groups
        )

    def summary(self, row: GroupSummary) -> Text:
        """Name a summary without its groups: "mean response time", "proportion correct"."""
        function, inner = _SUMMARIES[row.function], row.arguments[0]
        if is_boolean(inner, self.spec) and row.function in ("mean", "sum"):
            function = "proportion" if row.function == "mean" else "number"
        return f"{function} ", self.measure(inner)

    def owner(self, groups: Iterable[RowExpression]) -> str:
        """Say whose a summary is: "the participant's", or "the overall"."""
        names = [plain(self.measure(each)) for each in groups]
        if len(names) > 1:
            names.sort(key=lambda name: name != self.people.noun.one)
            return f"the {'-by-'.join(names)}"
        return f"the {names[0]}'s" if names else "the overall"

    def variable(self, variable: Variable) -> Text:
        if variable.name in self.spec.columns or self.label(variable.name):
            return self.column(variable.name)
        return self.measure(variable.row)

    def column_of(self, variable: Variable) -> str:
        """The name under which a variable's levels have their labels."""
        return self.name_of(variable.row) or variable.name

    def term_names(self, formula: ModelFormula) -> dict[str, Text]:
        """Give words for the names that a model's tables have for its terms and coefficients."""
        return {"intercept": "intercept"} | dict(self._term_names(formula))

    def _term_names(self, formula: ModelFormula) -> Iterator[tuple[str, Text]]:
        for term in (term for term in formula.fixed if term.variables):
            names = [variable.name for variable in term.variables]
            yield " × ".join(names), join(map(self.variable, term.variables), " × ")
            options = (v.coded_levels(whole) if v.is_factor else [""] for v, whole in term.coding)
            for _, levels in zip(range(_MOST_NAMED), product(*options), strict=False):
                parts = (
                    (self.variable(v), level and f" ({self.level(self.column_of(v), level)})")
                    for v, level in zip(term.variables, levels, strict=True)
                )
                yield key_name(tuple(zip(names, levels, strict=True))), join(parts, " × ")
