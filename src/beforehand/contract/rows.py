"""Resolves the names in row expressions, and checks their types and levels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from beforehand.contract.errors import ContractError, UnknownNameError, at
from beforehand.contract.idioms import unknown_function
from beforehand.contract.joins import Joined, NeedsJoin
from beforehand.contract.limits import SizeGuard
from beforehand.contract.row_expressions import (
    Cell,
    GroupSummary,
    RowExpression,
    RowOperation,
    is_boolean,
)
from beforehand.contract.sections import TableSpec
from beforehand.contract.syntax import COMPARISONS, FUNCTIONS, Node, lone_equals, parse_expression
from beforehand.errors import suggest

BOOLEAN_LEVELS = ("false", "true")
ROW_FUNCTIONS = {
    **dict.fromkeys((*FUNCTIONS, "empty"), "X"),
    **dict.fromkeys(("min", "max", "average"), "A, B, …"),
}
"""The functions on the cells of one row, with their arguments."""
GROUP_SUMMARIES = {
    **dict.fromkeys(("mean", "sd", "median", "mad", "min", "max", "sum", "count"), ("X",)),
    "quantile": ("X", "Q"),
    "last": ("X", "ORDER"),
    "pass_at": ("K", "X"),
}
"""The functions that `per` takes, with their arguments."""


class Typed(NamedTuple):
    row: RowExpression
    type: Literal["number", "boolean", "text"]


def selection(spec: TableSpec) -> RowExpression | None:
    """A table's `select` condition, which is judged on each row of a file as it is read."""
    if spec.select is None:
        return None
    return RowScope("", spec, {}, SizeGuard()).condition(parse_expression(spec.select))


class RowScope:
    """The columns of one table, and those that `define` derives from them."""

    def __init__(
        self,
        name: str,
        spec: TableSpec,
        define: Mapping[str, Node],
        guard: SizeGuard,
        joinable: Joined | None = None,
    ) -> None:
        self.name, self.spec, self.joinable = name, spec, joinable or {}
        strata = spec.columns.keys() - spec.given_columns.keys()  # these are columns by now
        self._define = {name: node for name, node in define.items() if name not in strata}
        self._guard = guard
        self._derived: dict[str, Typed] = {}
        self._has: dict[str, bool] = {}

    @property
    def derived(self) -> dict[RowExpression, str]:
        """Each derived column that has been resolved, with its name."""
        return {typed.row: name for name, typed in reversed(self._derived.items())}

    def has(self, name: str) -> bool:
        """Whether this table has the column, or all that it is derived from."""
        if name not in self._define:
            return name in self.spec.columns
        if name not in self._has:
            with at(f"define.{name}"), self._guard.defining(name):
                used = [node for node in self._define[name].walk() if node.kind == "name"]
                self._has[name] = all(self.offers(node) for node in used)
        return self._has[name]

    def offers(self, node: Node) -> bool:
        """Whether a name in an expression can be one of this table's."""
        return self._may_hold(node) and self.has(node.value)

    def _may_hold(self, node: Node) -> bool:
        return node.table in (None, self.name, self.joinable.get(node.value))

    def levels(self, name: str) -> tuple[str, ...]:
        """The levels that `by` goes through."""
        if levels := self.levels_of(self.column(name).row):
            return levels
        raise ContractError(f'"{name}" has no registered levels; list them, as in {name}: [a, b]')

    def at_level(self, name: str, level: str) -> RowExpression:
        """The condition that a column is at a level."""
        return self.is_at(self.column(name).row, level)

    def levels_of(self, row: RowExpression) -> tuple[str, ...]:
        """Every level that an expression can have, or none if they are not all listed."""
        return BOOLEAN_LEVELS if is_boolean(row, self.spec) else self._texts(row)

    def carries_numbers(self, row: RowExpression) -> bool:
        """Whether an expression's levels stand for numbers, as a boolean's do."""
        numbered = isinstance(row, Cell) and self.spec.columns[row.column].numbers
        return bool(numbered) or is_boolean(row, self.spec)

    def is_at(self, row: RowExpression, level: str) -> RowExpression:
        if is_boolean(row, self.spec):
            return row if level == "true" else RowOperation("not", (row,))
        return RowOperation("==", (row, level))

    def column(self, name: str) -> Typed:
        if name in self._define:
            if name not in self._derived:
                with at(f"define.{name}"), self._guard.defining(name):
                    self._derived[name] = self.typed(self._define[name])
            return self._derived[name]
        if name not in self.spec.columns:
            if name in self.joinable:
                raise NeedsJoin(self.name, name)
            if any(name in column.levels for column in self.spec.columns.values()):
                raise ContractError(f'no column {name}; to mean the level, quote it: "{name}"')
            known = [*self.spec.columns, *self._define]
            raise UnknownNameError("column", name, known)
        kind = self.spec.columns[name].kind
        if kind in ("number", "integer"):
            return Typed(Cell(name), "number")
        return Typed(Cell(name), "boolean" if kind == "boolean" else "text")

    def condition(self, node: Node) -> RowExpression:
        row, kind = self.typed(node)
        if kind != "boolean":
            raise ContractError(f'"{node.source}" is not a condition; compare it with something')
        return row

    def number(self, node: Node) -> Typed:
        """A number, a boolean, or the number that a level carries."""
        return self._as_number(node, self.typed(node))

    def _as_number(self, node: Node, typed: Typed) -> Typed:
        if typed.type != "text":
            return typed
        if isinstance(typed.row, Cell) and self.spec.columns[typed.row.column].numbers:
            return Typed(Cell(typed.row.column, as_number=True), "number")
        raise ContractError(
            f"{node.source} is text, where a number is needed; compare it with a "
            '"quoted level", or give its levels numbers, as in {small: 1, large: 7}'
        )

    def typed(self, node: Node) -> Typed:
        match node.kind:
            case "number":
                return Typed(float(node.value), "number")
            case "text":
                return Typed(node.value, "text")
            case "boolean":
                return Typed(node.value == "true", "boolean")
            case "name" if not node.selectors:
                if not self._may_hold(node):
                    raise ContractError(f'"{node.source}" is not in the table "{self.name}"')
                return self.column(node.value)
            case "and" | "or" | "not":
                parts = [self.condition(operand) for operand in node.operands]
                return Typed(self._operation(node.kind, parts), "boolean")
            case "neg" if node.operands[0].kind == "number":
                return Typed(-float(node.operands[0].value), "number")
            case "+" | "-" | "*" | "/" | "^" | "neg":
                parts = [self.number(operand).row for operand in node.operands]
                return Typed(self._operation(node.kind, parts), "number")
            case "=":
                raise lone_equals(node.source)
            case "if":
                return self._conditional(node)
            case "call":
                return self._function(node) if node.per is None else self._summary(node)
            case kind if kind in (*COMPARISONS, "in"):
                return Typed(self._comparison(node), "boolean")
        raise ContractError(
            f'"{node.source}" has no value in a single row; use columns, arithmetic, '
            f"comparisons, and the functions {', '.join(ROW_FUNCTIONS)}"
        )

    def _conditional(self, node: Node) -> Typed:
        condition, *branches = node.operands
        typed = [self.typed(branch) for branch in branches]
        if typed[0].type != typed[1].type:
            typed = [
                Typed(self._as_number(*p).row, "number") for p in zip(branches, typed, strict=True)
            ]
        operands = [self.condition(condition), *(branch.row for branch in typed)]
        return Typed(self._operation("if", operands), typed[0].type)

    def _function(self, call: Node) -> Typed:
        name, count = call.value, len(call.operands)
        if name == "mean" and count > 1:
            raise ContractError(f"for the mean of a row's cells, write average{call.source[4:]}")
        if name in GROUP_SUMMARIES and count == len(GROUP_SUMMARIES[name]):
            raise ContractError(
                f'"{call.source}" needs a group to have a value in a row; write '
                f"{call.source[:-1]} per {self.spec.unit or 'COLUMN'}), or per all"
            )
        if name not in ROW_FUNCTIONS:
            known = [*ROW_FUNCTIONS, *GROUP_SUMMARIES]
            if name in GROUP_SUMMARIES:
                raise _misused(call)
            raise ContractError(
                f'no function "{name}" works on rows; {unknown_function(name, known)}'
            )
        if call.where or (count == 1) != (ROW_FUNCTIONS[name] == "X"):
            raise ContractError(f'write "{call.source}" as {name}({ROW_FUNCTIONS[name]})')
        if name == "empty":
            return Typed(self._operation(name, [self.typed(call.operands[0]).row]), "boolean")
        return Typed(self._operation(name, [self.number(o).row for o in call.operands]), "number")

    def _summary(self, call: Node) -> Typed:
        if (form := GROUP_SUMMARIES.get(call.value)) is None:
            raise ContractError(
                f'"per" takes no function "{call.value}"; {suggest(call.value, GROUP_SUMMARIES)}'
            )
        if len(call.operands) != len(form):
            raise _misused(call)
        written = dict(zip(form, call.operands, strict=True))
        parameter = _parameter(call, written)
        read = {"count": lambda x: self.typed(x).row, "pass_at": self.condition}.get(call.value)
        arguments = [
            read(written[role]) if read else self.number(written[role]).row
            for role in ("X", "ORDER")
            if role in written
        ]
        groups = sorted({self.typed(column).row for column in call.per or ()}, key=repr)
        where = self.condition(call.where) if call.where else None
        summary = GroupSummary(call.value, tuple(arguments), tuple(groups), where, parameter)
        self._guard.built(summary, [*arguments, *groups, where])
        return Typed(summary, "boolean" if is_boolean(summary, self.spec) else "number")

    def _comparison(self, node: Node) -> RowExpression:
        sides = [self.typed(operand) for operand in node.operands]
        rows = [side.row for side in sides]
        equality = node.kind in ("==", "!=", "in")
        if node.kind == "in" and not all(map(_is_constant, rows[1:])):
            raise ContractError(
                f'the choices in "{node.source}" must be numbers or "quoted levels"'
            )
        if "" in rows and not all(self._may_be_blank(side) for side in sides):
            other = next(o for o, row in zip(node.operands, rows, strict=True) if row != "")
            raise ContractError(f'only a text column can equal ""; write empty({other.source})')
        if not equality or any(side.type != "text" for side in sides):
            rows = [self._as_number(*pair).row for pair in zip(node.operands, sides, strict=True)]
        else:
            self._check_levels(rows)
        if node.kind == "in":
            rows[1:] = sorted(set(rows[1:]), key=repr)
        elif equality:
            rows.sort(key=lambda row: (_is_constant(row), repr(row)))
        return self._operation("==" if node.kind == "in" and len(rows) == 2 else node.kind, rows)

    def _check_levels(self, rows: list[RowExpression]) -> None:
        for side in rows:
            if not isinstance(side, str) and (levels := self._texts(side)):
                name = f'"{side.column}"' if isinstance(side, Cell) else "the derived column"
                for row in rows:
                    if isinstance(row, str) and row not in levels:
                        raise ContractError(f'{name} has no level "{row}"; {suggest(row, levels)}')

    def _may_be_blank(self, side: Typed) -> bool:
        listed = isinstance(side.row, Cell) and self.spec.columns[side.row.column].levels
        return side.type == "text" and not listed

    def _texts(self, row: RowExpression) -> tuple[str, ...]:
        """Every text that an expression can give, or none if they are not all listed."""
        match row:
            case Cell(column, as_number=False):
                return self.spec.columns[column].levels
            case RowOperation("if", (_, *branches)):
                first, second = map(self._texts, branches)
                return tuple(dict.fromkeys(first + second)) if first and second else ()
        return (row,) if isinstance(row, str) else ()

    def _operation(self, operator: str, operands: list[RowExpression]) -> RowExpression:
        return self._guard.built(RowOperation(operator, tuple(operands)), operands)


def _is_constant(row: RowExpression) -> bool:
    return isinstance(row, float | str | bool)


def _misused(call: Node) -> ContractError:
    arguments = ", ".join(GROUP_SUMMARIES[call.value])
    return ContractError(f'write "{call.source}" as {call.value}({arguments} per COLUMN)')


def _parameter(call: Node, written: Mapping[str, Node]) -> float:
    """The Q of `quantile` or the K of `pass_at`, which must be written as a number."""
    if (node := written.get("Q") or written.get("K")) is None:
        return 0.0
    value = float(node.value) if node.kind == "number" else -1.0
    if "Q" in written and not 0 <= value <= 1:
        raise ContractError(f'Q in "{call.source}" must be a number from 0 to 1, such as 0.9')
    if "K" in written and (value < 1 or value % 1):
        raise ContractError(f'K in "{call.source}" must come first, and be a whole number from 1')
    return value
