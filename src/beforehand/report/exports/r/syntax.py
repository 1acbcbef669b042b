"""Pieces of R code. A user's text enters only as a string, a comment or a name made of letters."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from beforehand.contract.syntax import COMPARISONS
from beforehand.text import printable

_RESERVED = (
    *("if", "else", "repeat", "while", "function", "for", "in", "next", "break"),
    *("TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"),
)
_LONGEST_NAME = 40
_SIGNS = {"or": "|", "and": "&", "not": "!", "neg": "-", "in": "%in%"}
_BINDING = {"or": 1, "and": 2, "not": 3, "+": 5, "-": 5, "*": 6, "/": 6, "in": 7, "neg": 8, "^": 9}
_BINDING |= dict.fromkeys(COMPARISONS, 4)
_FUNCTIONS = {
    "sigmoid": "plogis",
    "logit": "qlogis",
    "min": "pmin",
    "max": "pmax",
    "empty": "is.na",
    "if": "ifelse",
}


class NoCall(Exception):  # noqa: N818 - it is an answer, and no error
    """R has no call for something. The message says why, and follows "since"."""


@dataclass(frozen=True)
class RCall:
    """A call that returns an `estimate` and a `conf.int` at its `conf.level`, as `t.test` does."""

    function: str
    arguments: tuple[str, ...]
    takes_mu: bool = False
    """Whether it takes `mu` and `alternative`, and so gives a p value against any value."""
    null: float | None = None
    """Otherwise, the one value that its p value is against, if it has one."""
    estimate: str = ""
    """The estimate, if the call's own is another."""
    range: tuple[float, ...] = ()
    """The least and greatest value, if Beforehand's limits stop there and the call's do not."""
    omits: tuple[str, ...] = ()
    """The figures that it does not give as Beforehand does…"""
    remark: str = ""
    """…and a sentence that says why, or why it needs a wider `tolerance`."""
    tolerance: float | None = None

    def written(self, *more: str) -> str:
        return call(self.function, *self.arguments, *more)


class Infix(str):
    """Code that may need brackets around it."""

    binding: int


def call(function: str, *arguments: str) -> str:
    """A call, without the arguments that are empty."""
    return f"{function}({', '.join(filter(None, arguments))})"


def literal(value: float | str | bool) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):  # in ASCII, which every locale reads alike
        escaped = re.sub(r'["\\]', r"\\\g<0>", value)
        return '"' + re.sub(r"[^ -~]", lambda sign: f"\\U{{{ord(sign[0]):04x}}}", escaped) + '"'
    digits = repr(abs(float(value))).removesuffix(".0").replace("inf", "Inf")
    return applied("neg", [digits]) if value < 0 else digits


def vector(values: Iterable[float | str | bool]) -> str:
    return call("c", *map(literal, values))


def comment(text: str) -> str:
    return f"# {printable(text)}"


def applied(operator: str, operands: Sequence[str]) -> str:
    """One of a contract's operators, on operands that are R code."""
    if operator == "mean":
        return call("mean", call("c", *operands))
    if operator == "average":
        return call("rowMeans", call("cbind", *operands), "na.rm = TRUE")
    if operator not in _BINDING:
        return call(_FUNCTIONS.get(operator, operator), *operands)
    binding, sign = _BINDING[operator], _SIGNS.get(operator, operator)
    from_the_left = operator in ("+", "-", "*", "/", "and", "or")
    parts = [
        f"({each})"
        if isinstance(each, Infix) and each.binding + (from_the_left and not place) <= binding
        else each
        for place, each in enumerate(operands)
    ]
    code = Infix(sign + parts[0] if operator in ("not", "neg") else f" {sign} ".join(parts))
    code.binding = binding
    return code


def weighted_sum(parts: Iterable[tuple[float, str]], constant: float = 0.0) -> str:
    """A sum of multiples, as a person would write it."""
    total = ""
    for weight, code in parts:
        size = weight if not total else abs(weight)
        multiple = code if abs(size) == 1 else applied("*", [literal(size), code])
        multiple = applied("neg", [multiple]) if size == -1 else multiple
        total = applied("-" if weight < 0 else "+", [total, multiple]) if total else multiple
    if constant:
        return applied("-" if constant < 0 else "+", [total, literal(abs(constant))])
    return total


class RNames:
    """Gives each thing a name of its own, which R takes without backticks."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {*_RESERVED, *reserved}

    def add(self, text: str, otherwise: str) -> str:
        plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", plain))[:_LONGEST_NAME].rstrip("_")
        if not stem[:1].isalpha() or stem.startswith("NA_"):
            stem = f"{otherwise}_{stem}".rstrip("_")
        names = (stem if copy == 1 else f"{stem}_{copy}" for copy in count(1))
        self._taken.add(name := next(each for each in names if each not in self._taken))
        return name
