"""Conditions on rows, such as exclusions, in words. They are written from the resolved tree."""

from beforehand.contract.row_expressions import (
    GroupSummary,
    RowExpression,
    RowOperation,
    conjuncts,
    is_boolean,
)
from beforehand.nouns import is_person
from beforehand.report.inline import Span, Text, italic, join, pieces
from beforehand.report.numbers import exact
from beforehand.report.wording.lexicon import Lexicon

_RELATIONS = {">": "above", ">=": "at least", "<": "below", "<=": "at most", "==": "", "!=": "not"}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">=", "==": "==", "!=": "!="}
_NEGATED = {">": "<=", ">=": "<", "<": ">=", "<=": ">", "==": "!=", "!=": "=="}
_SPREADS = {"sd": "SD", "mad": "MAD"}
_CENTRES = ("mean", "median")


def relative_clause(condition: RowExpression, words: Lexicon, *, of_people: bool) -> Text:
    """Write what follows "trials" or "patients", as in "whose age was below 18 years"."""
    said = _Writer(words, of_people).clause(condition)
    if said and not any(isinstance(each, Span) and each.role == "code" for each in pieces(said)):
        return said
    return "for which ", words.code(condition)


class _Writer:
    """Each method gives nothing for what it cannot put plainly."""

    def __init__(self, words: Lexicon, of_people: bool) -> None:
        self._words, self._of_people = words, of_people

    def clause(self, row: RowExpression) -> Text:
        connective = "or" if isinstance(row, RowOperation) and row.operator == "or" else "and"
        said: list[Text] = []
        last: Text = ""
        for part in conjuncts(row, connective):
            if not (found := self._claim(part, holds=True)):
                return ""
            subject, predicate = found
            said.append(predicate if subject == last else (subject, " ", predicate))
            last = subject
        return join(said, ", ", f" {connective} ")

    def _claim(self, row: RowExpression, *, holds: bool) -> tuple[Text, Text] | None:
        """Give "whose age was" and "below 18", so that a second claim can share the subject."""
        words, no = self._words, "" if holds else "not "
        match row:
            case RowOperation("not", (inner,)):
                return self._claim(inner, holds=not holds)
            case RowOperation("empty", (inner,)):
                return self._whose(inner), f"{no}missing"
            case RowOperation("in", (inner, *choices)):
                listed = join((self._value(each, inner) for each in choices), ", ", " or ")
                return self._whose(inner), (no, listed)
            case RowOperation(relation, (left, right)) if relation in _RELATIONS:
                relation = relation if holds else _NEGATED[relation]
                if isinstance(left, float | str | bool):
                    relation, left, right = _MIRRORED[relation], right, left
                if isinstance(right, bool) and relation in ("==", "!="):
                    return self._claim(left, holds=right == (relation == "=="))
                equal = "equal to" * (
                    relation in ("==", "!=") and not isinstance(right, float | str)
                )
                outlier = self._outlier(relation, left, right)
                return (
                    outlier
                    or self._outlier(_MIRRORED[relation], right, left)
                    or (
                        self._whose(left),
                        join([_RELATIONS[relation], equal, self._value(right, left)]),
                    )
                )
            case _ if (name := words.name_of(row)) and is_boolean(row, words.spec):
                who = "who" if self._of_people and is_person(words.people.noun) else "that"
                label = words.label(f"{name}={str(holds).lower()}")
                return f"{who} were", label or f"{no}marked “{words.column(name)}”"
        return None

    def _whose(self, row: RowExpression) -> Text:
        words = self._words
        if isinstance(row, GroupSummary) and words.is_own(row) and not words.name_of(row):
            alone = len(row.groups) == 1 and row.where is None
            if alone and self._of_people and words.people.are_units:
                return "whose ", words.summary(row), " was"
            return "for which ", words.measure(row), " was"
        lead = "whose " if words.name_of(row) else "for which "
        return lead, words.measure(row), " was"

    def _value(self, value: RowExpression, of: RowExpression) -> Text:
        words = self._words
        if not isinstance(value, float | str):
            return words.measure(value)
        written = value if isinstance(value, str) else f"{value:.15g}"
        if label := words.label(f"{words.name_of(of)}={written}"):
            return label
        return f"“{value}”" if isinstance(value, str) else words.amount(value, of)

    def _outlier(
        self, relation: str, left: RowExpression, right: RowExpression
    ) -> tuple[Text, Text] | None:
        """Recognise a distance from a group's centre, in its spreads, however it is arranged."""
        if relation in ("==", "!="):
            return None
        above, way = relation[0] == ">", "from"
        match left, right:
            case RowOperation("abs", (RowOperation("-", (x, centre)),)), bound if above:
                pass
            case (
                RowOperation("/", (RowOperation("abs", (RowOperation("-", (x, centre)),)), spread))
                | RowOperation(
                    "abs", (RowOperation("/", (RowOperation("-", (x, centre)), spread)),)
                ),
                float(),
            ) if above:
                bound = RowOperation("*", (right, spread))
            case x, RowOperation(sign, (centre, bound)) if sign == ("+" if above else "-"):
                way = "above" if above else "below"
            case _:
                return None
        match bound:
            case RowOperation(
                "*",
                (float() as times, GroupSummary() as unit)
                | (GroupSummary() as unit, float() as times),
            ) if (
                isinstance(centre, GroupSummary)
                and centre.function in _CENTRES
                and unit.function in _SPREADS
                and (centre.arguments, centre.where) == (unit.arguments, unit.where) == ((x,), None)
                and centre.groups == unit.groups
            ):
                extent = "at least" if relation.endswith("=") else "more than"
                spreads = f"{extent} {exact(times)} ", italic(_SPREADS[unit.function])
                middle = f"{self._words.owner(centre.groups)} {centre.function}"
                return self._whose(x), (spreads, f" {way} {middle}")
        return None
