"""Resolves a formula's variables, which are written as in R, and codes each factor."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from math import log, prod

from beforehand.contract.errors import ContractError
from beforehand.contract.idioms import QUOTED
from beforehand.contract.models.grammar import DOTTED_NAME, WrittenFormula, WrittenRandom
from beforehand.contract.plan import FormulaTerm, ModelFormula, RandomTerm, Variable
from beforehand.contract.row_expressions import RowExpression, RowOperation
from beforehand.contract.rows import RowScope
from beforehand.contract.syntax import Node, parse_expression
from beforehand.stats.models import MOST_COEFFICIENTS, MOST_VARIANCES
from beforehand.stats.models.family import Family
from beforehand.stats.models.registry import names_of

_FACTORS = ("factor", "as.factor", "c")
_NUMBERS = ("as.numeric", "as.integer")
_SYNONYMS = {
    "i": "X",
    **dict.fromkeys(_NUMBERS, "X + 0"),
    "center": "X - mean(X per all)",
    "scale": "(X - mean(X per all)) / sd(X per all)",
    "log1p": "log(1 + X)",
    "log2": f"log(X) / {log(2)!r}",
    "log10": f"log(X) / {log(10)!r}",
}
_NO_SMOOTHS = "write its columns out, as in x + I(x^2), or x + I(max(x - 10, 0)) for a knot"
_FIXES = {
    **dict.fromkeys(("poly", "ns", "bs", "s", "rcs", "pspline"), _NO_SMOOTHS),
    **dict.fromkeys(("cluster", "frailty"), "register that column as the table's unit"),
    **dict.fromkeys(("ordered", "cut"), "list the column's levels, or make them under define"),
    "error": "write the repeated measures as a random term, such as (1 | participant)",
    "ifelse": "write I(if C then A else B)",
    "interaction": "write a:b",
    **dict.fromkeys(("p", "prop", "proportion"), "write cbind(SUCCESSES, FAILURES)"),
    **dict.fromkeys(("offset", "strata"), "add it to the formula as a term of its own"),
    **dict.fromkeys(("cbind", "surv"), "it can only be the whole outcome"),
}


def trees_in(written: WrittenFormula, tables: Container[str]) -> dict[str, Node]:
    """The tree of the outcome and of each variable, by its text."""
    products = [*written.terms, *(t for each in written.random for t in (*each.terms, each.groups))]
    texts = dict.fromkeys([written.outcome, *(text for product in products for text in product)])
    return {text: _tree_of(text, tables) for text in texts}


class FormulaResolver:
    """Gives meaning to the formulas of one model."""

    def __init__(
        self, scope: RowScope, tables: Container[str], family: Family, event: str | None
    ) -> None:
        self._scope, self._tables, self._family, self._event = scope, tables, family, event

    def formula(self, text: str, written: WrittenFormula) -> ModelFormula:
        trees, family = trees_in(written, self._tables), self._family
        offsets: list[RowExpression] = []
        strata: list[Variable] = []
        products = []
        for product in written.terms:
            match [trees[text] for text in product]:
                case [Node("call", operands=(exposure,), value="offset")]:
                    offsets.append(self._number(exposure))
                case [Node("call", operands=columns, value="strata")]:
                    strata += map(self._factor, columns)
                case nodes:
                    products.append([_variable_of(node, self._scope) for node in nodes])
        if strata and not family.outcome.is_time:
            raise ContractError(
                f"strata() is for family: {_timed()}; add the column as a plain term"
            )
        if written.random and not family.mixed:
            others = names_of(lambda other: other.mixed and other.outcome == family.outcome)
            raise ContractError(
                f"the {family.name} family takes no random effects; remove them, since its robust "
                "errors allow for the rows that a unit shares"
                + f", or use family: {others}"
                * bool(others)
            )
        fixed = _coded(products)
        if not family.has_intercept:
            if [] not in products:
                raise ContractError(
                    f'the {family.name} family has no intercept to remove in "{text}"'
                )
            fixed = fixed[1:]
        if not fixed:
            raise ContractError(f'"{text}" has no coefficient to estimate; add a predictor')
        outcome, trials, event = self._outcome(trees[written.outcome])
        formula = ModelFormula(
            text=" ".join(text.split()),
            outcome=outcome,
            fixed=fixed,
            random=tuple(term for each in written.random for term in self._random(each, trees)),
            offset=RowOperation("+", (0.0, *offsets)) if offsets else None,
            strata=tuple(strata),
            trials=trials,
            event=event,
        )
        _check(formula)
        return formula

    def _number(self, node: Node) -> RowExpression:
        return self._scope.number(_translated(node)).row

    def _factor(self, node: Node) -> Variable:
        return replace(_variable_of(node, self._scope), is_factor=True)

    def _outcome(self, node: Node) -> tuple[Variable, RowExpression | None, RowExpression | None]:
        """The outcome, and the trials or the event that go with it."""
        family, function = self._family, node.value if node.kind == "call" else None
        kind = family.outcome
        trials, event = None, None if self._event is None else parse_expression(self._event)
        if function in ("cbind", "surv"):
            allowed, needs, usage = {
                "cbind": (kind.is_successes, _of_successes(), "cbind(SUCCESSES, FAILURES)"),
                "surv": (kind.is_time, _timed(), "Surv(TIME, EVENT), with no event key beside it"),
            }[function]
            if not allowed or len(node.operands) != 2 or event:
                raise ContractError(f'"{node.source}" needs family: {needs}, and the form {usage}')
            node, second = node.operands
            if function == "cbind":
                trials = RowOperation("+", (self._number(node), self._number(second)))
            else:
                event = second
        if kind.is_time != bool(event):
            raise ContractError(
                f"family: {_timed()} goes with event: COLUMN, which is true where the event was "
                "seen and false where the time is censored"
            )
        outcome = _variable_of(node, self._scope)
        if kind.is_ordered:
            if outcome.is_factor and not outcome.levels:
                raise ContractError(f'list the levels of "{outcome.name}", from lowest to highest')
            return replace(outcome, is_factor=True), None, None
        if kind.is_successes and not trials and len(outcome.levels) == 2:
            (success,) = set(outcome.levels) - {outcome.reference}
            row = self._scope.is_at(outcome.row, success)
        elif outcome.levels and not self._scope.carries_numbers(outcome.row):
            ordered = names_of(lambda other: other.outcome.is_ordered)
            raise ContractError(
                f'the outcome "{outcome.name}" has levels, where the {family.name} family needs '
                f"numbers; use family: {_of_successes()} for two levels, or {ordered} for ordered "
                "ones"
            )
        else:
            row = self._number(node)
        return Variable(outcome.name, row), trials, event and self._number(event)

    def _random(self, written: WrittenRandom, trees: dict[str, Node]) -> Iterator[RandomTerm]:
        groups = tuple(self._factor(trees[text]) for text in written.groups)
        terms = _coded([[_variable_of(trees[t], self._scope) for t in p] for p in written.terms])
        if written.correlated:
            yield RandomTerm(terms, groups)
            return
        if factor := next((v.name for term in terms for v in term.variables if v.is_factor), None):
            group = ":".join(written.groups)
            raise ContractError(
                f'in lme4, || leaves the levels of the factor "{factor}" correlated; write | for '
                f"that. For no correlation, write (1 | {group}) + (1 | {group}:{factor}), or code "
                f"{factor} as −0.5 and 0.5 under define"
            )
        yield from (RandomTerm((term,), groups) for term in terms)


def _timed() -> str:
    return names_of(lambda family: family.outcome.is_time)


def _of_successes() -> str:
    return names_of(lambda family: family.outcome.is_successes)


def _coded(products: Sequence[Sequence[Variable]]) -> tuple[FormulaTerm, ...]:
    """A factor loses its reference level wherever earlier terms hold the term without it."""
    earlier: list[set[Variable]] = []

    def is_held(margin: set[Variable]) -> bool:
        return any(margin <= term and all(v.is_factor for v in term - margin) for term in earlier)

    terms = []
    for variables in products:
        whole = tuple(v.is_factor and not is_held(set(variables) - {v}) for v in variables)
        if variables and all(whole) and is_held(set()):
            names = [variable.name for variable in variables]
            raise ContractError(
                f"{':'.join(names)} without its main effects has one coefficient too many; write "
                f"{' * '.join(names)}, or 0 + {':'.join(names)} for the mean of each cell"
            )
        terms.append(FormulaTerm(tuple(variables), whole))
        earlier.append(set(variables))
    return tuple(terms)


def least_width(terms: Sequence[FormulaTerm]) -> int:
    """The least number of coefficients that some terms can have."""
    return sum(
        prod(max(len(v.levels) - (not whole), 1) for v, whole in term.coding) for term in terms
    )


def _check(formula: ModelFormula) -> None:
    by_name: dict[str, Variable] = {}
    for variable in formula.predictors:
        if variable.row == formula.outcome.row:
            raise ContractError(f'"{variable.name}" is on both sides of the ~; remove one')
        if variable.name == "intercept":
            raise ContractError('"intercept" is the name of a coefficient; rename it under define')
        if len(variable.levels) == 1:
            raise ContractError(f'"{variable.name}" has one level, so it can explain nothing')
        if by_name.setdefault(variable.name, variable) != variable:
            raise ContractError(
                f'"{variable.name}" is coded in two ways in "{formula.text}"; write it alike '
                "throughout"
            )
    if len(set(formula.random)) < len(formula.random):
        raise ContractError(f'"{formula.text}" has the same random term twice; remove one')
    if least_width(formula.fixed) > MOST_COEFFICIENTS:
        raise ContractError(f"a model may have {MOST_COEFFICIENTS:,} coefficients; use fewer")
    widths = [least_width(term.terms) for term in formula.random]
    if sum(width * (width + 1) // 2 for width in widths) > MOST_VARIANCES:
        raise ContractError(
            f"random effects may have {MOST_VARIANCES} variances and covariances; use fewer slopes"
        )


def _tree_of(text: str, tables: Container[str]) -> Node:
    """Parse a variable. A dot is part of a name, as in R, unless it follows a table's name."""

    def quoted(name: re.Match[str]) -> str:
        table, dot, column = (name[1] or "").partition(".")
        return name[0] if not dot else f"{table}.`{column}`" if table in tables else f"`{name[1]}`"

    names = rf"{QUOTED}|`[^`]*`|[0-9][\w.]*|({DOTTED_NAME})"
    return parse_expression(re.sub(names, quoted, text))


def _translated(node: Node) -> Node:
    """The tree with R's functions on columns written in ours."""
    node = node._replace(operands=tuple(map(_translated, node.operands)))
    if node.kind != "call":
        return node
    if node.value in _FIXES or node.value in (*_FACTORS, "relevel"):
        fix = _FIXES.get(node.value, "use it only as a whole variable")
        raise ContractError(f'a formula cannot hold "{node.source}" there; {fix}')
    if node.value not in _SYNONYMS:
        return node
    if node.operands[1:] or node.where or node.per is not None:
        fix = "; to centre alone, write center(X)" if node.value == "scale" else ""
        raise ContractError(f'"{node.source}" takes one argument{fix}')
    return _filled(parse_expression(_SYNONYMS[node.value]), node.operands[0])


def _filled(pattern: Node, argument: Node) -> Node:
    if pattern.kind == "name":
        return argument
    return pattern._replace(operands=tuple(_filled(each, argument) for each in pattern.operands))


def _variable_of(node: Node, scope: RowScope) -> Variable:
    """A text, a boolean and a column with listed levels are factors. All else is a number."""
    if node.kind == "text":
        raise ContractError(f"put a column's name in `backticks`, not in quotes: {node.source}")
    function = node.value if node.kind == "call" else None
    if function in _FACTORS:
        if node.operands[1:]:
            raise ContractError(
                f'"{node.source}" takes one argument; list the levels under columns, with the '
                'reference first, or write relevel(X, ref = "LEVEL")'
            )
        return replace(_variable_of(node.operands[0], scope), is_factor=True)
    if function == "relevel":
        return _relevelled(node, scope)
    tree, name = _translated(node), node.value if node.kind == "name" else node.source
    # `I(dose)` is the number that each level carries, where `dose` is the factor.
    row, kind = scope.typed(tree)
    if function == "i" and tree.kind == "name":
        row, kind = scope.number(tree).row, "number"
    levels = () if kind == "number" else scope.levels_of(row)
    return Variable(name.replace("`", ""), row, kind != "number", levels, next(iter(levels), None))


def _relevelled(call: Node, scope: RowScope) -> Variable:
    factor, *rest = call.operands
    level = rest[0].operands[0] if rest and rest[0].kind == "=" and rest[0].value == "ref" else None
    level = level or next(iter(rest), call)
    if len(rest) != 1 or level.kind not in ("text", "number", "boolean"):
        raise ContractError(f'write "{call.source}" as relevel(X, ref = "LEVEL")')
    variable = _variable_of(factor, scope)
    variable.require_level(level.value)
    return replace(variable, is_factor=True, reference=level.value)
