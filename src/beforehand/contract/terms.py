"""Terms: which table a summary reads, and one spelling for each that it can mean."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import product

from beforehand.contract.errors import ContractError, UnknownNameError
from beforehand.contract.joins import is_per_unit, joinable, with_columns
from beforehand.contract.limits import SizeGuard
from beforehand.contract.plan import Levels, Plan, Term, terms_in
from beforehand.contract.row_expressions import (
    Cell,
    GroupSummary,
    RowExpression,
    RowOperation,
    columns_in,
    conjuncts,
    parts_of,
    summaries_in,
)
from beforehand.contract.rows import RowScope
from beforehand.contract.sections import Contract, TableSpec
from beforehand.contract.syntax import Node
from beforehand.stats.estimators import ESTIMATORS, MEAN


class TermResolver:
    """Makes the terms of one contract."""

    def __init__(
        self,
        contract: Contract,
        define: Mapping[str, Node],
        guard: SizeGuard,
        joined: Mapping[str, Collection[str]],
    ) -> None:
        """`joined` gives, by table, the columns that it has from others."""
        offered = {name: joinable(contract, name) for name in contract.tables}

        def scopes(columns: Mapping[str, Collection[str]]) -> dict[str, RowScope]:
            return {
                n: RowScope(n, with_columns(contract, n, columns.get(n, ())), define, guard, own)
                for n, own in offered.items()
            }

        self.scopes, self._own, self._widest = scopes(joined), scopes({}), scopes(offered)
        self._staged = {table for stage in contract.stages.values() for table in stage.tables}
        self._guard = guard

    def is_column(self, name: str) -> bool:
        return any(scope.has(name) for scope in self.scopes.values())

    def scopes_for(self, node: Node) -> list[RowScope]:
        """The tables that have every column an expression names, or else those that can join the
        rest, or else the nearest table.
        """
        names = [part for part in node.walk() if part.kind == "name"]
        for table in (name.table for name in names):
            if table is not None and table not in self.scopes:
                raise UnknownNameError("table", table, self.scopes)
        own, joining = (
            [self.scopes[name] for name, scope in scopes.items() if all(map(scope.offers, names))]
            for scopes in (self._own, self._widest)
        )
        if own:
            return own
        joining = [scope for scope in joining if is_per_unit(scope.spec)][:1] or joining
        for scope, name in product(joining, names):
            scope.column(name.value)
        nearest = max(self._widest.values(), key=lambda scope: sum(map(scope.offers, names)))
        return joining or [self.scopes[nearest.name]]

    def scope_of(self, call: Node) -> RowScope:
        """The one table that a term reads."""
        scopes = self.scopes_for(call)
        scopes = [scope for scope in scopes if scope.name not in self._staged] or scopes
        if len(scopes) > 1:
            tables = " or ".join(scope.name for scope in scopes)
            raise ContractError(
                f'"{call.source}" could read {tables}; put the table before one of its columns, '
                f"as in {scopes[0].name}.COLUMN"
            )
        return scopes[0]

    def term(self, call: Node, bound: Mapping[str, str]) -> Term:
        """The term that a call means, at the levels that the enclosing `by` has bound."""
        estimator = ESTIMATORS[call.value]
        own_rows = any(operand.kind == "where" for operand in call.operands)
        if not estimator.takes(len(call.operands)) or own_rows != bool(
            estimator.compares_groups and call.where
        ):
            of_cells = estimator is MEAN and call.operands[1:] and not own_rows
            other = ", or as mean(average(A, B, …)) for the mean of a row's cells" * bool(of_cells)
            raise ContractError(f'write "{call.source}" as {estimator.usage}{other}')
        scope = self.scope_of(call)
        make = self._comparison if estimator.compares_groups else self._summary
        term = make(call, bound, scope)
        if estimator.test:
            _require_one_row_each(term, scope.spec)
        return term

    def _comparison(self, call: Node, bound: Mapping[str, str], scope: RowScope) -> Term:
        first, second = call.operands
        sides = (first.operands[0] if call.where else first, first.where), (second, call.where)
        groups = []
        for values, where in sides:
            source = f"{values.source} where {where.source}" if where else values.source
            groups.append(
                self._summary(Node("call", source, (values,), "mean", where=where), bound, scope)
            )
        if groups[0] == groups[1]:
            raise ContractError(f'"{call.source}" compares a group with itself')
        shared = tuple(level for level in groups[0].levels if level in groups[1].levels)
        term = Term(
            call.value, scope.name, (), shared, None, False, call.source, groups=tuple(groups)
        )
        return self._guard.built(term, groups)

    def _summary(self, call: Node, bound: Mapping[str, str], scope: RowScope) -> Term:
        estimator = ESTIMATORS[call.value]
        read = scope.typed if estimator.categorical else scope.number
        arguments, constants = [read(operand) for operand in call.operands], []
        for (low, high), name in zip(
            estimator.constants[::-1], estimator.arguments[::-1], strict=False
        ):
            if not (isinstance(value := arguments.pop().row, float) and low < value < high):
                raise ContractError(
                    f'in "{call.source}", {name} must be a number between {low:g} and {high:g}'
                )
            constants.append(value)
        here = {column: level for column, level in bound.items() if scope.has(column)}
        conditions = [scope.at_level(column, level) for column, level in here.items()]
        if call.where:
            conditions.append(scope.condition(call.where))

        _refuse_hidden_estimates(call, [argument.row for argument in arguments], scope)
        levels, where = rows_meeting(conditions, scope, call.source)
        named = ", ".join(f"{column}={level}" for column, level in here.items())
        term = Term(
            kind=call.value,
            table=scope.name,
            arguments=tuple(argument.row for argument in arguments),
            levels=levels,
            where=where,
            is_rate=estimator.measures == "rate"
            or (estimator is MEAN and arguments[0].type == "boolean"),
            text=f"{call.source} at {named}" if named else call.source,
            per=_groups_counted(call, [argument.row for argument in arguments], scope),
            constants=tuple(constants[::-1]),
        )
        return self._guard.built(term, (*term.arguments, *conjuncts(where)))


def rows_meeting(
    conditions: Iterable[RowExpression], scope: RowScope, source: str
) -> tuple[Levels, RowExpression | None]:
    """Conditions in one spelling: the levels that they pick, and whatever else they ask."""
    levels: dict[str, str] = {}
    rest: set[RowExpression] = set()
    for part in (part for condition in conditions for part in conjuncts(condition)):
        if not (pair := _as_level(part, scope)):
            rest.add(part)
        elif levels.setdefault(*pair) != pair[1]:
            raise ContractError(
                f'no row can count in "{source}": it needs {pair[0]} to be both '
                f'"{levels[pair[0]]}" and "{pair[1]}"; to compare the members of a family '
                "with one of them, write FAMILY - FAMILY[level]"
            )
    others = tuple(sorted(rest, key=repr))
    where = RowOperation("and", others) if len(others) > 1 else next(iter(others), None)
    return tuple(sorted(levels.items())), where


def _require_one_row_each(term: Term, spec: TableSpec) -> None:
    """Refuse a classical test of rows that the design shows not to be independent."""
    within = {*spec.key, spec.crossed} - {spec.unit, *spec.strata_columns, None}
    if not spec.unit or spec.expect or spec.select:
        return
    groups = term.groups or (term,)
    for name in sorted(filter(None, within)):
        chosen = {
            (dict(each.levels).get(name), each.where if name in columns_in(each.where) else None)
            for each in groups
        }
        varies = any(not each.per or Cell(name) in each.per for each in groups)
        if len(chosen) > 1 or (varies and chosen == {(None, None)}):
            raise ContractError(
                f'{term.estimator.test} needs one row for each {spec.unit}, and "{term.text}" has '
                f"one for each {name} too; summarise them first, as in pseudomedian(mean(x where "
                f"after per {spec.unit}) - mean(x where not after per {spec.unit})), or use a model"
            )


def _refuse_hidden_estimates(call: Node, arguments: list[RowExpression], scope: RowScope) -> None:
    """Refuse a summary across units that does more than centre or scale the term's own values.

    The interval would take it as known exactly, and so leave out a control group's uncertainty.
    """
    across = _summaries_across_units(arguments, scope.spec)
    everywhere, inside = (
        Counter(part.column for row in rows for part in parts_of(row) if isinstance(part, Cell))
        for rows in (arguments, [p for row in arguments for p in parts_of(row) if p in across])
    )
    own = set(everywhere - inside)
    if own and any(s.where is not None or columns_in(*s.arguments) - own for s in across):
        raise ContractError(
            f'"{call.source}" has a `per` summary of other rows or columns, whose uncertainty its '
            "interval would leave out; make that summary a term of its own, as in "
            'mean(x where group == "a") - mean(x where group == "b")'
        )


def _summaries_across_units(rows: Iterable[RowExpression], spec: TableSpec) -> list[GroupSummary]:
    def spans_units(summary: GroupSummary) -> bool:
        names = columns_in(*summary.groups)
        return spec.unit not in names and all(spec.columns[name].level_count for name in names)

    return list(filter(spans_units, summaries_in(*rows)))


def check_standardised_means(plan: Plan) -> None:
    """Refuse a mean of values that are scaled by their spread across units, and not centred.

    Its interval would take that spread as known, and so be too narrow by the factor
    sqrt(1 + d² / 2) at a standardised mean of d. This is no part of `resolve`, since earlier
    releases froze such contracts.
    """
    quantities = [estimand.quantity for estimand in plan.estimands.values()]
    quantities += (clause.quantity for clause in plan.verdict_clauses)
    for term in (term for quantity in quantities for term in terms_in(quantity)):
        if isinstance(term, Term) and term.estimator is MEAN and not term.is_rate:
            across = _summaries_across_units(term.arguments, plan.tables[term.table].spec)
            if across and all(summary.function in ("sd", "mad") for summary in across):
                raise ContractError(
                    f'"{term.text}" is scaled by a spread whose uncertainty its interval would '
                    "leave out; make that spread a term of its own, as in mean(x) / sd(x), or "
                    "compare two groups with d(…)",
                    "estimands",
                )


def _groups_counted(
    call: Node, arguments: list[RowExpression], scope: RowScope
) -> tuple[RowExpression, ...]:
    """The groups that count once each, if a term's arguments are made only of `per` summaries."""
    parts = [part for row in arguments for part in parts_of(row, within_summaries=False)]
    summaries = [part for part in parts if isinstance(part, GroupSummary)]
    if not summaries or any(isinstance(part, Cell) for part in parts):
        return ()
    groups = {group for summary in summaries for group in summary.groups}
    if not groups:
        raise ContractError(f'"{call.source}" summarises a single value; remove "per all"')
    if scope.spec.unit is None:
        raise ContractError(
            f'"{call.source}" counts each group once, so its rows are not the units; '
            "name the column of independent units with unit:"
        )
    if (crossed := scope.spec.crossed) and Cell(crossed) not in groups:
        raise ContractError(
            f'"{call.source}" would hide how much "{crossed}" varies; add {crossed} after per'
        )
    return tuple(sorted(groups, key=repr))


def _as_level(row: RowExpression, scope: RowScope) -> tuple[str, str] | None:
    """The column and level that a condition picks, if that is all it does."""
    columns = scope.spec.columns
    match row:
        case Cell(column):
            return column, "true"
        case RowOperation("not", (Cell(column),)):
            return column, "false"
        case RowOperation("==", (Cell(column), str(level))) if columns[column].levels:
            return column, level
        case RowOperation("==", (Cell(column), bool(truth))) if columns[column].kind == "boolean":
            return column, "true" if truth else "false"
        case RowOperation("==", (Cell(column), float(x))) if columns[column].numbers.count(x) == 1:
            return column, columns[column].levels[columns[column].numbers.index(x)]
    return None
