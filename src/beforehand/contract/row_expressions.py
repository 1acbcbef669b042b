"""Resolved expressions on a table's rows: their parts, their ranges, and their text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

from beforehand.contract.sections import TableSpec
from beforehand.contract.syntax import COMPARISONS
from beforehand.stats.operators import OPERATORS

_INFIX = ("+", "-", "*", "/", "^", "and", "or", *COMPARISONS)


@dataclass(frozen=True)
class Cell:
    """A row's value in a registered column."""

    column: str
    as_number: bool = False
    """Read the number that the level carries, not the level."""


@dataclass(frozen=True)
class RowOperation:
    """An operation on a row's values, already checked for types. Booleans count as 0 and 1.

    Operators: `+ - * / ^` and `== != < <= > >=` on two operands; `and or min max average` on two
    or more; `in`, on a value and then its choices; `if`, on a condition and its two branches; and
    on one, `neg not empty sigmoid logit log exp abs sqrt`.
    """

    operator: str
    operands: tuple[RowExpression, ...]


@dataclass(frozen=True)
class GroupSummary:
    """A summary of the group that a row belongs to, such as `mean(rt per participant)`."""

    function: str
    arguments: tuple[RowExpression, ...]
    """What is summarised and then, for `last`, what orders the rows."""
    groups: tuple[RowExpression, ...]
    """The columns after `per`. With none, all the rows are one group."""
    where: RowExpression | None = None
    parameter: float = 0.0
    """The Q of `quantile`, or the K of `pass_at`."""


RowExpression: TypeAlias = Cell | RowOperation | GroupSummary | float | str | bool
"""A row expression, with derived columns written out."""


def parts_of(
    row: RowExpression | None, *, within_summaries: bool = True
) -> Iterator[RowExpression]:
    """A row expression and everything in it, with repeats."""
    pending = [row]
    while pending:
        if (part := pending.pop()) is not None:
            yield part
        if isinstance(part, RowOperation):
            pending += reversed(part.operands)
        elif isinstance(part, GroupSummary) and within_summaries:
            pending += (*part.groups, part.where, *part.arguments)


def columns_in(*rows: RowExpression | None) -> set[str]:
    """The columns that some row expressions read."""
    return {part.column for row in rows for part in parts_of(row) if isinstance(part, Cell)}


def substituted(row: RowExpression, values: Mapping[RowExpression, RowExpression]) -> RowExpression:
    """An expression with some parts replaced. A `per` summary still sees the rows as they are."""
    if row not in values and isinstance(row, RowOperation):
        return RowOperation(row.operator, tuple(substituted(each, values) for each in row.operands))
    return values.get(row, row)


def conjuncts(row: RowExpression | None, conjunction: str = "and") -> list[RowExpression]:
    """The conditions that `and`, or else `or`, joins in an expression."""
    if isinstance(row, RowOperation) and row.operator == conjunction:
        return [part for operand in row.operands for part in conjuncts(operand, conjunction)]
    return [] if row is None else [row]


def summaries_in(*rows: RowExpression | None) -> list[GroupSummary]:
    """The `per` summaries in some row expressions, each once."""
    parts = (part for row in rows for part in parts_of(row))
    return list(dict.fromkeys(part for part in parts if isinstance(part, GroupSummary)))


def is_boolean(row: RowExpression, spec: TableSpec) -> bool:
    """Whether a row expression is true or false, and not a number or a text."""
    match row:
        case Cell(column):
            return spec.columns[column].kind == "boolean"
        case RowOperation("if", (_, *branches)):
            return all(is_boolean(branch, spec) for branch in branches)
        case RowOperation(operator):
            return operator in (*COMPARISONS, "and", "or", "not", "in", "empty")
        case GroupSummary("min" | "max" | "last", (summarised, *_)):
            return is_boolean(summarised, spec)
    return isinstance(row, bool)


def row_range(row: RowExpression, spec: TableSpec) -> tuple[float, float] | None:
    """The bounds of a score that is made from booleans and columns with registered ranges.

    A difference of two such columns gets none, so that it is treated as a contrast of their means.
    """
    if is_boolean(row, spec):
        return 0.0, 1.0
    match row:
        case float():
            return row, row
        case Cell(column):
            return spec.ranges.get(column)
        case GroupSummary("pass_at"):
            return 0.0, 1.0
        case GroupSummary("mean" | "median" | "min" | "max" | "quantile" | "last", (inner, *_)):
            return row_range(inner, spec)
        case RowOperation(operator, operands):
            operands = operands[operator == "if" :]
            ranges = [each for operand in operands if (each := row_range(operand, spec))]
            constants = [isinstance(operand, float) for operand in operands]
            if len(ranges) < len(operands):
                return None
            if operator in ("average", "min", "max", "if"):
                ends = [end for each in ranges for end in each]
            elif (
                operator in ("+", "neg")
                or (operator in ("-", "*") and any(constants))
                or (operator == "/" and constants[1])
            ):
                ends = [float(OPERATORS[operator](*corner)) for corner in product(*ranges)]
            else:
                return None
            return min(ends), max(ends)
    return None


def _is_comparison(row: RowExpression) -> bool:
    return isinstance(row, RowOperation) and row.operator in (*COMPARISONS, "in")


def row_text(row: RowExpression, names: Mapping[RowExpression, str]) -> str:
    """Write an expression as text again, with the `names` that `define` gave to its parts."""

    def text(part: RowExpression) -> str:
        return row_text(part, names)

    def operand(part: RowExpression) -> str:
        loose = isinstance(part, RowOperation) and part.operator in (*_INFIX, "if", "in")
        return f"({text(part)})" if loose and part not in names else text(part)

    match row:
        case Cell(column):
            return column
        case RowOperation() | GroupSummary() if row in names:
            return names[row]
        case RowOperation("and" | "or" as operator, parts):
            for other, name in names.items():  # a term's conditions are put in a standard order
                if isinstance(other, RowOperation) and (
                    other.operator == operator and set(other.operands) == set(parts)
                ):
                    return name
            return f" {operator} ".join(text(p) if _is_comparison(p) else operand(p) for p in parts)
        case GroupSummary(function, arguments, groups, where, parameter):
            listed = [*map(text, arguments), *[f"{parameter:g}"] * bool(parameter)]
            inside = ", ".join(listed[::-1] if function == "pass_at" else listed)
            condition = "" if where is None else f" where {text(where)}"
            return f"{function}({inside}{condition} per {', '.join(map(text, groups)) or 'all'})"
        case RowOperation("not" | "neg" as operator, (inner,)):
            return ("not " if operator == "not" else "-") + operand(inner)
        case RowOperation("if", parts):
            return "if {} then {} else {}".format(*map(operand, parts))
        case RowOperation("in", (value, *choices)):
            return f"{operand(value)} in [{', '.join(map(text, choices))}]"
        case RowOperation(operator, parts) if operator in _INFIX:
            return f" {operator} ".join(map(operand, parts))
        case RowOperation(function, parts):
            return f"{function}({', '.join(map(text, parts))})"
        case bool():
            return str(row).lower()
    return f'"{row}"' if isinstance(row, str) else f"{row:.12g}"
