"""Write a resolved row expression as text again, with the names that `define` gave its parts."""

from collections.abc import Mapping

from beforehand.contract.plan import Cell, GroupSummary, RowExpression, RowOperation
from beforehand.contract.syntax import COMPARISONS

_INFIX = ("+", "-", "*", "/", "^", "and", "or", *COMPARISONS)


def _is_comparison(row: RowExpression) -> bool:
    return isinstance(row, RowOperation) and row.operator in (*COMPARISONS, "in")


def row_text(row: RowExpression, names: Mapping[RowExpression, str]) -> str:
    """`names` is a table's `derived`."""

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
