"""What a quantity compares, read from its terms, so that a paper can say which way it went."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from beforehand.contract import Plan
from beforehand.contract.linear_forms import linear
from beforehand.contract.plan import ModelFormula, ModelTerm, Quantity, Term, Variable
from beforehand.contract.row_expressions import (
    Cell,
    GroupSummary,
    RowExpression,
    RowOperation,
    conjuncts,
    is_boolean,
)
from beforehand.report.inline import Text, join
from beforehand.report.wording.conditions import relative_clause
from beforehand.report.wording.lexicon import Lexicon
from beforehand.report.wording.participants import lexicon_of
from beforehand.result import Result
from beforehand.stats.models import COEFFICIENT, JOINT_TEST, PREDICTION
from beforehand.text import unstopped

_LOCATIONS = ("mean", "median", "rate", PREDICTION.name)
_CORRELATIONS = ("corr", "spearman")


@dataclass(frozen=True)
class QuantityWords:
    name: Text
    noun: str = ""
    """What kind of quantity it is, such as "difference"."""
    ways: tuple[Text, ...] = ()
    """What to say if it is below its null, if that is not ruled out, and if it is above."""
    null: float = 0.0
    unit: str = ""


class Setting(NamedTuple):
    """One of the conditions that choose a term's rows. A level has its `column`."""

    column: str
    value: RowExpression


class QuantityReader:
    """`beside` gives what follows a group's name in a sentence, such as its mean and SD."""

    def __init__(
        self, result: Result, plan: Plan, beside: Callable[[Term], Text] = lambda _: ""
    ) -> None:
        self._result, self._beside = result, beside
        self._labels: dict[tuple[str, RowExpression], str] = {}
        """The label of an estimand that is a measure's mean or median in every group."""
        for estimand in plan.estimands.values():
            term, label = estimand.quantity, plan.contract.labels.get(estimand.family)
            if not (label and isinstance(term, Term) and term.kind in ("mean", "median")):
                continue
            if term.where is None and set(term.levels) <= set(estimand.levels):
                self._labels.setdefault((term.kind, term.arguments[0]), unstopped(label))
        self.words = {name: lexicon_of(result, plan, name) for name in plan.tables}

    def read(self, quantity: Quantity | None) -> QuantityWords | None:
        """Give nothing for a quantity that is not one term, or the difference of two alike."""
        form = {term: weight for term, weight in linear(quantity or 0.0).items() if weight}
        match sorted(form.items(), key=lambda pair: -pair[1]):
            case [(ModelTerm() as term, 1)] if term.estimator is COEFFICIENT:
                return self._coefficient(term)
            case [(ModelTerm() as term, 1)] if term.estimator is JOINT_TEST:
                return self._whole_term(term)
            case [(Term() as term, 1)]:
                return self._single(term)
            case [(Term() as first, 1), (Term() as second, -1)] if (
                first.kind == second.kind in _LOCATIONS and first.table == second.table
            ):
                return self._difference(first, second)
        return None

    def _single(self, term: Term) -> QuantityWords | None:
        words = self.words[term.table]
        if term.kind in ("d", "shift", "odds_ratio", "superiority"):
            return self._of_groups(term)
        if term.kind in (*_CORRELATIONS, "slope") and not term.per:
            first, second = map(words.measure, term.arguments)
            where = self.placed(term, settings_of(term))
            if term.kind == "slope":
                return _association(second, first, where)
            pair = first, " and ", second
            ways = ("negatively", "not significantly", "positively")
            name = join([("correlation of ", pair), where])
            said = (join([pair, f"were {way} correlated", where]) for way in ways)
            return QuantityWords(("the ", name), "correlation", tuple(said))
        if term.kind not in _LOCATIONS:
            return (
                None
                if term.is_modelled or term.constants or term.kind == "ppi"
                else self._by_title(term)
            )
        name = join([self._summary(term), self.placed(term, settings_of(term))])
        return QuantityWords(name, unit=self._unit(term))

    def _by_title(self, term: Term) -> QuantityWords:
        """Write "the standard deviation of pain", or "Cramér's V of choice and arm"."""
        title, where = term.estimator.title, self.placed(term, settings_of(term))
        listed = join(map(self.words[term.table].measure, term.arguments), ", ", " and ")
        name = join(["the" * title[0].islower(), title, "of", listed, where])
        if term.kind != "association":
            return QuantityWords(name)
        ways = ("not significantly associated", "associated")
        return QuantityWords(
            name, "association", ("", *(join([listed, "were", w, where]) for w in ways))
        )

    def _of_groups(self, term: Term) -> QuantityWords | None:
        first, second = term.groups
        if first.arguments != second.arguments:
            return None
        measure, odds = (
            self.words[term.table].measure(first.arguments[0]),
            term.kind == "odds_ratio",
        )
        subject = ("the odds of ", measure) if odds else measure
        found = self._compared(subject, first, second, "were" if odds else "was")
        unit = self._unit(first) * (term.kind == "shift")
        null, title = term.estimator.null or 0.0, term.estimator.title
        return found and QuantityWords(
            (f"{title}: ", found.name), "estimate", found.ways, null, unit
        )

    def _difference(self, first: Term, second: Term) -> QuantityWords | None:
        if getattr(first, "model", None) != getattr(second, "model", None):
            return None
        left, right = self._summary(first), self._summary(second)
        if _measured(first) == _measured(second):
            return self._compared(left, first, second)
        if (shared := settings_of(first)) != settings_of(second):
            return None
        where, a, b = self.placed(first, shared), self._beside(first), self._beside(second)
        verbs = ("was lower than", "did not differ significantly from", "was higher than")
        ways = (join([where, (left, a, f" {verb} ", right, b)], ", ") for verb in verbs)
        unit = self._unit(first) * (self._unit(first) == self._unit(second))
        name = join([(left, " minus ", right), where])
        return QuantityWords(name, "difference", tuple(ways), unit=unit)

    def _compared(
        self, subject: Text, first: Term, second: Term, verb: str = "was"
    ) -> QuantityWords | None:
        ours, theirs = settings_of(first), settings_of(second)
        shared = [each for each in ours if each in theirs]
        own = [[each for each in side if each not in shared] for side in (ours, theirs)]
        if not all(own):
            return None
        sides = [
            (self.placed(t, s), self._beside(t)) for t, s in zip((first, second), own, strict=True)
        ]
        where = self.placed(first, shared)
        name = join([subject, where]), ", ", join((self._named(first, s) for s in own), " vs. ")
        ways = _comparison(where, subject, verb, *sides)
        return QuantityWords(name, "difference", ways, unit=self._unit(first))

    def formula(self, term: ModelTerm) -> ModelFormula:
        """The formula that was fitted, which may be a fallback."""
        fit, formulas = self._result.models.get(term.model.name), term.model.formulas
        return next((each for each in formulas if fit and each.text == fit.formula), formulas[0])

    def outcome(self, term: ModelTerm) -> tuple[Text, str]:
        """Name what a model's coefficients move, and give the verb that agrees with that."""
        words, formula, kind = self.words[term.table], term.model.formula, term.model.family.outcome
        name = words.variable(formula.outcome)
        if kind.is_time:
            event = formula.event is not None and words.name_of(formula.event)
            return f"the hazard of {words.column(event) if event else 'the event'}", "was"
        if kind.is_successes:
            return ("the odds of ", words.measure(formula.outcome.row)), "were"
        return (name if formula.offset is None else ("the rate of ", name)), "was"

    def _whole_term(self, term: ModelTerm) -> QuantityWords:
        words, variables = (
            self.words[term.table],
            {v.name: v for v in self.formula(term).predictors},
        )
        names = [words.variable(variables[n]) if n in variables else n for n, _ in term.key]
        name = (join(names, " × "), " interaction") if names[1:] else ("effect of ", *names)
        on = " in " if names[1:] else " on "
        whole = join([(name, on, self.outcome(term)[0]), self.placed(term, settings_of(term))])
        return QuantityWords(whole)

    def _coefficient(self, term: ModelTerm) -> QuantityWords | None:
        """A coefficient holds where whatever it interacts with is at its reference, or at 0."""
        words, formula, key = self.words[term.table], self.formula(term), dict(term.key)
        holding = [t for t in formula.fixed if key.keys() <= {v.name for v in t.variables}]
        own = next((t for t in holding if len(t.variables) == len(key)), None)
        others = dict.fromkeys(v for t in holding for v in t.variables if v.name not in key)
        unlisted = any(v.is_factor and not v.reference for t in holding for v in t.variables)
        if not key or not own or unlisted or any(any(t.whole) for t in holding):
            return None
        where = self.placed(term, [*settings_of(term), *(_at_reference(v, words) for v in others)])
        outcome, verb = self.outcome(term)
        first, *rest = own.variables
        if rest:
            parts = ((words.variable(v), _against(v, key[v.name], words)) for v in own.variables)
            name = join([("interaction of ", join(parts, ", ", " and "), " in ", outcome), where])
            ways = (
                ("the ", name, f" was {way}") for way in ("negative", "not significant", "positive")
            )
            return QuantityWords(name, "coefficient", tuple(ways))
        if not first.is_factor:
            return _association(words.variable(first), outcome, where)
        column, levels = words.column_of(first), (key[first.name], str(first.reference))
        if len(formula.predictors) > len(others) + 1:
            where = join(["after adjustment", where], ", ")
        plain = not term.model.family.link
        return QuantityWords(
            (outcome, ", ", " vs. ".join(words.group(column, level) for level in levels)),
            "difference",
            _comparison(where, outcome, verb, *(words.at(column, level) for level in levels)),
            unit=words.unit(formula.outcome.row) * plain,
        )

    def _summary(self, term: Term) -> Text:
        words, row = self.words[term.table], _measured(term)[0]
        if isinstance(term, ModelTerm):
            name = words.variable(term.model.formula.outcome)
            chance = term.model.family.outcome.is_successes
            return "the predicted probability of " if chance else "the estimated mean ", name
        inner = row.arguments[0] if isinstance(row, GroupSummary) else row
        if (label := self._labels.get((term.kind, row))) and not words.label(words.name_of(inner)):
            return label
        if isinstance(row, GroupSummary) and words.is_own(row) and not words.name_of(row):
            if row.function == term.kind or is_boolean(row.arguments[0], words.spec):
                return f"{term.kind} " * (row.function != term.kind), words.summary(row)
            return f"the {term.kind} of {words.people.noun.possessive} ", words.summary(row)
        return "the rate of " if term.is_rate else f"{term.kind} ", words.measure(row)

    def _unit(self, term: Term) -> str:
        return self.words[term.table].unit(term.arguments[0]) * (not term.is_rate)

    def placed(self, term: Term, settings: Sequence[Setting]) -> Text:
        """Write "at week 6 in the placebo arm"."""
        words = self.words[term.table]
        rows = (
            words.row if words.people.columns and words.spec.key != words.people.columns else None
        )
        places: list[Text] = [words.at(column, str(value)) for column, value in settings if column]
        if conditions := tuple(value for column, value in settings if not column):
            if name := words.name_of_all(conditions):
                which: Text = f"marked “{words.column(name)}”"
            else:
                whole = RowOperation("and", conditions) if conditions[1:] else conditions[0]
                which = relative_clause(whole, words, of_people=not rows)
            places.append((f"among {(rows or words.people.noun).many} ", which))
        return join(places)

    def _named(self, term: Term, settings: Sequence[Setting]) -> Text:
        words = self.words[term.table]
        names: list[Text] = [words.group(c, str(value)) for c, value in settings if c]
        conditions = [value for column, value in settings if not column]
        name = words.name_of_all(conditions)
        return join(
            [*names, *([words.column(name)] if name else map(words.code, conditions))], ", "
        )


def settings_of(term: Term) -> list[Setting]:
    """What chooses a term's rows, and what a prediction sets."""
    inner = term.arguments[0] if term.arguments else None
    conditions = [term.where, inner.where if isinstance(inner, GroupSummary) else None]
    if isinstance(term, ModelTerm):
        levels = {
            row.column for row, _ in term.settings if isinstance(row, Cell) and not row.as_number
        }
        numbers = {Cell(column, as_number=True) for column in levels}  # those that the levels carry
        set_ = (RowOperation("==", pair) for pair in term.settings if pair[0] not in numbers)
        conditions = [term.where, term.over, *set_]
    found = [Setting(*pair) for pair in term.levels]
    found += (each for condition in conditions for each in _settings(condition))
    return list(dict.fromkeys(found))


def _settings(condition: RowExpression | None) -> Iterator[Setting]:
    for part in conjuncts(condition):
        match part:
            case Cell(column):
                yield Setting(column, "true")
            case RowOperation("not", (Cell(column),)):
                yield Setting(column, "false")
            case RowOperation("==", (Cell(column, True), float())):
                yield Setting("", part)
            case RowOperation("==", (Cell(column), bool() as truth)):
                yield Setting(column, str(truth).lower())
            case RowOperation("==", (Cell(column), str() | float() as level)):
                yield Setting(column, level if isinstance(level, str) else f"{level:.15g}")
            case _:
                yield Setting("", part)


def _measured(term: Term) -> tuple[RowExpression, ...]:
    """A term's arguments, without the condition that `settings_of` takes from a summary."""
    first, *rest = term.arguments
    if isinstance(first, GroupSummary) and not isinstance(term, ModelTerm):
        first = GroupSummary(first.function, first.arguments, first.groups, None, first.parameter)
    return first, *rest


def _at_reference(variable: Variable, words: Lexicon) -> Setting:
    if variable.is_factor:
        return Setting(words.column_of(variable), str(variable.reference))
    return Setting("", RowOperation("==", (variable.row, 0.0)))


def _against(variable: Variable, level: str, words: Lexicon) -> str:
    levels = (words.level(words.column_of(variable), str(e)) for e in (level, variable.reference))
    return f" ({' vs. '.join(levels)})" * variable.is_factor


def _comparison(where: Text, subject: Text, verb: str, a: Text, b: Text) -> tuple[Text, ...]:
    ways = (
        (subject, f" {verb} lower ", a, " than ", b),
        (subject, " ", a, " did not differ significantly from that ", b),
        (subject, f" {verb} higher ", a, " than ", b),
    )
    return tuple(join([where, way], ", ") for way in ways)


def _association(cause: Text, outcome: Text, where: Text) -> QuantityWords:
    ways = (
        join([where, (cause, f" was {way} associated with ", outcome)], ", ")
        for way in ("negatively", "not significantly", "positively")
    )
    return QuantityWords(join([("slope of ", outcome, " on ", cause), where]), "slope", tuple(ways))
