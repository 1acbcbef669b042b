"""A table's analysed rows as R reads them, and its row expressions as R code.

Only the columns that the script reads are written. No id of a person and no free text is among
them: such a column is numbered, and a condition on it is written as a column of its own.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from beforehand.analysis.columns import Columns
from beforehand.contract.plan import Levels, TablePlan
from beforehand.contract.row_expressions import (
    Cell,
    GroupSummary,
    RowExpression,
    RowOperation,
    conjuncts,
    is_boolean,
    row_text,
)
from beforehand.report.exports.r.syntax import (
    NoCall,
    RNames,
    applied,
    call,
    comment,
    literal,
    vector,
)
from beforehand.stats.design import Codes
from beforehand.tables import storage
from beforehand.tables.groups import cell_text
from beforehand.tables.table import Table

_PER_IN_R = ("mean", "sd", "median", "mad", "min", "max", "quantile", "sum")


class HiddenIds(NamedTuple):
    """The columns that hold people's ids, and the number that stands for each id."""

    columns: Collection[str]
    numbers: Mapping[str, str]


class RTable:
    """Notes each column that code is asked for, so `csv` and `reading` come last."""

    def __init__(
        self, name: str, plan: TablePlan, table: Table, columns: Columns, ids: HiddenIds
    ) -> None:
        self.name, self.spec, self.columns, self.ids = name, plan.spec, columns, ids
        self._plan, self._table, self._names = plan, table, RNames()
        self._own = {each: self._names.add(each, "column") for each in self.spec.columns}
        self._stored: dict[str, pd.Series] = {}
        self._computed: dict[RowExpression, str] = {}
        self._derived: dict[str, str] = {}
        self._codes: dict[str, str] = {}
        self._row, self._complete = (self._names.add(each, "") for each in ("row", "complete"))
        self.unit = self._cell(self.spec.unit) if self.spec.unit else self._row
        """The column that tells the units apart."""
        if not self.spec.unit:
            self._stored[self._row] = pd.Series(np.arange(1.0, len(table.rows) + 1))

    def code(self, row: RowExpression) -> str:
        """An expression, for a place where R finds the table's columns by name."""
        if self._tells(row):
            raise NoCall("it computes with ids or free text, which are not exported")
        if isinstance(row, GroupSummary) or (
            isinstance(row, RowOperation) and row in self._plan.derived
        ):
            return self.column(row)
        return self._derived.get(code := self._written_out(row), code)

    def number(self, row: RowExpression) -> str:
        code = self.code(row)
        return call("as.numeric", code) if is_boolean(row, self.spec) else code

    def category(self, row: RowExpression) -> str:
        """The name of a column that is read only for which rows are alike in it."""
        return (
            self._cell(row.column)
            if self.is_numbered(row) and isinstance(row, Cell)
            else (self.column(row))
        )

    def column(self, row: RowExpression, name: str = "") -> str:
        """The name of a column that holds an expression. A new one is named after `name`."""
        if self._tells(row):
            return self.code(row)
        code = self._written_out(row)
        if code in self._stored or code in self._derived.values():
            return code
        return self.derive(name or row_text(row, self._plan.derived), code)

    def derive(self, name: str, code: str) -> str:
        """Have the script add a column, and give the name that it gets."""
        if code not in self._derived:
            self._derived[code] = self._names.add(name, "column")
        return self._derived[code]

    def is_numbered(self, row: RowExpression) -> bool:
        """Whether it is a column of ids or of text, whose cells may not be shown as they are."""
        return isinstance(row, Cell) and (
            row.column in self.ids.columns or self.spec.columns[row.column].kind == "text"
        )

    def label(self, column: str, cell: str) -> str:
        """What is written in place of a cell of such a column."""
        if column in self.ids.columns and cell in self.ids.numbers:
            return self.ids.numbers[cell]
        public = (self.spec.unit, self.spec.crossed, *self.spec.public_ids)
        if column in public and column not in self.ids.columns:
            return cell
        return self._codes.setdefault(cell, str(len(self._codes) + 1))

    def conditions(self, levels: Levels, where: RowExpression | None) -> list[str]:
        """What a row must meet to be at some levels, and to pass a `where`."""
        picked: list[RowExpression] = []
        for name, level in levels:
            if self.spec.columns[name].kind != "boolean":
                picked.append(RowOperation("==", (Cell(name), level)))
            else:
                picked.append(Cell(name) if level == "true" else RowOperation("not", (Cell(name),)))
        return [self.code(each) for each in (*picked, *conjuncts(where))]

    def present(self, rows: Iterable[RowExpression], among: Codes) -> list[str]:
        """That some expressions have a value, for those that lack one in any of these rows."""
        lacking = (row for row in rows if self.columns.series(row).isna().to_numpy()[among].any())
        codes = (self.category(r) if self.is_numbered(r) else self.code(r) for r in lacking)
        return [applied("not", [call("is.na", code)]) for code in dict.fromkeys(codes)]

    def complete(self, among: Codes) -> list[str]:
        """That a row is not one that only models use, if any of these is."""
        if (models_only := self._table.models_only) is None or not models_only[among].any():
            return []
        self._stored[self._complete] = pd.Series(~models_only)
        return [self._complete]

    def subset(self, conditions: Collection[str]) -> str:
        return call("subset", self.name, applied("and", [*conditions])) if conditions else self.name

    def csv(self) -> bytes:
        with TemporaryDirectory(prefix="beforehand-") as scratch:
            storage.write(pd.DataFrame(self._stored), path := Path(scratch, "rows.csv"))
            return path.read_bytes()

    def reading(self) -> list[str]:
        """The lines that read the file, and add the derived columns."""
        kinds = [_class_of(series) for series in self._stored.values()]
        options = f"colClasses = {vector(kinds)}", 'na.strings = ""', 'encoding = "UTF-8"'
        lines = [f"{self.name} <- {call('read.csv', literal(f'{self.name}.csv'), *options)}"]
        for column, name in self._own.items():
            if name in self._stored:
                lines += self._restoring(column, name)
        for row, name in self._computed.items():
            lines.append(comment(f"Beforehand computed {name}, as {row_text(row, {})}."))
        if self._complete in self._stored:
            lines.append(comment(f"Only models use the rows that are not {self._complete}."))
        return lines + [
            f"{self.name}${name} <- {call('with', self.name, code)}"
            for code, name in self._derived.items()
        ]

    def _restoring(self, column: str, name: str) -> list[str]:
        series, place = self._stored[name], f"{self.name}${name}"
        lines = [comment(f'{name} is the column "{column}".')] * (name != column)
        if _class_of(series) != "character":
            return lines
        # `storage` puts an apostrophe before a cell that a spreadsheet would run.
        escaped = series.astype("str").str.match(r"[^\w#]").any()
        values = call("sub", '"^\'"', '""', place) if escaped else place
        levels = self.spec.columns[column].levels
        return [*lines, f"{place} <- {call('factor', values, vector(levels) if levels else '')}"]

    def _cell(self, column: str) -> str:
        if (name := self._own[column]) not in self._stored:
            series = self._table.rows[column]
            if self.is_numbered(Cell(column)):
                codes, cells = pd.factorize(series)
                texts = (each if isinstance(each, str) else cell_text(each) for each in cells)
                labels = np.array([*(self.label(column, each) for each in texts), None])
                series = pd.Series(labels[codes], dtype="str")
            self._stored[name] = series
        return name

    def _tells(self, row: RowExpression) -> bool:
        """Whether its values would give away the cells of a column that is numbered."""
        match row:
            case RowOperation(_, operands) if not is_boolean(row, self.spec):
                return any(map(self._tells, operands))
            case GroupSummary(function, (summarised, *_)):
                return function != "count" and self._tells(summarised)
        return self.is_numbered(row)

    def _written_out(self, row: RowExpression) -> str:
        match row:
            case Cell(column, as_number):
                name = self._cell(column)
                return f"{vector(self.spec.columns[column].numbers)}[{name}]" if as_number else name
            case RowOperation(_, operands) if any(map(self._tells, operands)):
                return self._given(row)
            case RowOperation("in", (value, *choices)):
                left = self.code(value)
                if self.columns.series(value).isna().any():  # there %in% would not give NA
                    return applied("or", [applied("==", [left, self.code(c)]) for c in choices])
                return applied("in", [left, call("c", *map(self.code, choices))])
            case RowOperation(operator, operands):
                # R compares a factor only with a text, and `ifelse` would give its codes.
                as_text = operator == "if" or not any(isinstance(o, str) for o in operands)
                codes = [
                    call("as.character", self.code(each))
                    if as_text and operator != "empty" and self._is_factor(each)
                    else self.code(each)
                    for each in operands
                ]
                return applied(operator, codes)
            case GroupSummary():
                return self._per(row)
        return literal(row)

    def _is_factor(self, row: RowExpression) -> bool:
        return (
            isinstance(row, Cell)
            and not row.as_number
            and bool(self.spec.columns[row.column].levels)
        )

    def _per(self, summary: GroupSummary) -> str:
        function, values, where = summary.function, summary.arguments[0], summary.where
        if function == "count":
            counted = RowOperation("not", (RowOperation("empty", (values,)),))
            function, values = "sum", counted
            if where is not None:  # a row whose condition is unknown does not count
                known = applied("in", [self.code(where), "TRUE"])
                return self._grouped(summary, "sum", applied("and", [self.code(values), known]))
        if function not in _PER_IN_R or (function == "sum" and where is not None):
            return self._given(summary)
        code = self.code(values)
        if where is not None:
            code = call("ifelse", self.code(where), code, "NA")
        return self._grouped(summary, function, code)

    def _grouped(self, summary: GroupSummary, function: str, values: str) -> str:
        groups = call("list", *map(self.category, summary.groups)) if summary.groups else ""
        share = f"probs = {literal(summary.parameter)}" if function == "quantile" else ""
        code = call("per_group", literal(function), values, groups, share)
        return call("as.logical", code) if is_boolean(summary, self.spec) else code

    def _given(self, row: RowExpression) -> str:
        """Write an expression's values in the file, where R cannot compute them from it."""
        if row not in self._computed:
            name = self._names.add(row_text(row, self._plan.derived), "column")
            self._computed[row], self._stored[name] = name, self.columns.series(row)
        return self._computed[row]


def _class_of(series: pd.Series) -> str:
    if pd.api.types.is_bool_dtype(series):
        return "logical"
    return "numeric" if pd.api.types.is_float_dtype(series) else "character"
