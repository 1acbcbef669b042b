"""Estimands: arithmetic on terms, numbers and each other."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence

from beforehand.contract.errors import ContractError, UnknownNameError, at
from beforehand.contract.families import (
    EntryName,
    combinations,
    member_name,
    named_levels,
)
from beforehand.contract.forks import gate_named
from beforehand.contract.idioms import advice, unknown_function
from beforehand.contract.joins import NeedsJoin
from beforehand.contract.limits import SizeGuard
from beforehand.contract.models.terms import ModelTermResolver
from beforehand.contract.plan import Estimand, Fork, Operation, Quantity
from beforehand.contract.syntax import FUNCTIONS, Node, lone_equals
from beforehand.contract.terms import TermResolver
from beforehand.errors import suggest
from beforehand.stats.estimators import ESTIMATORS
from beforehand.stats.models import PREDICTION
from beforehand.stats.operators import OPERATORS

Axes = Mapping[str, Sequence[str]]
Bound = Mapping[str, str]

_REDUCTIONS = ("mean", "min", "max")


class EstimandResolver:
    """Gives meaning to the arithmetic in one contract's estimands, gates and rules."""

    def __init__(
        self,
        written: Mapping[str, tuple[str, EntryName, Node]],
        terms: TermResolver,
        models: ModelTermResolver,
        gates: Mapping[str, EntryName],
        guard: SizeGuard,
    ) -> None:
        """`written` gives each estimand's place in the contract, its heading and its tree."""
        self._written, self._terms, self._guard = written, terms, guard
        self.models, self._gates = models, gates
        self.forks: dict[Fork, None] = {}
        self._families: dict[str, tuple[Axes, dict[str, Estimand]]] = {}

    def family(self, name: str) -> tuple[Axes, dict[str, Estimand]]:
        """An estimand's levels by column, and its members by name."""
        if name not in self._written:
            if self._terms.is_column(name):
                raise ContractError(
                    f'"{name}" is a column; summarise it in an estimand: mean({name})'
                )
            known = (*self._written, *self.models.models)
            raise UnknownNameError("estimand", name, known)
        if name not in self._families:
            place, heading, node = self._written[name]
            with at(place), self._guard.defining(name):
                axes, members = self.axes(heading, node), {}
                for levels in combinations(axes):
                    key, quantity = member_name(name, levels), self.single(node, dict(levels))
                    members[key] = Estimand(key, name, levels, node.source, quantity)
            self._families[name] = axes, members
        return self._families[name]

    def axes(self, heading: EntryName, node: Node, *, terms: bool = True) -> Axes:
        """For each column after `by`, the levels at which all of an expression has a value."""
        axes = {}
        for column in heading.by:
            if not self._terms.is_column(column):
                known = {c for scope in self._terms.scopes.values() for c in scope.spec.columns}
                raise ContractError(
                    f'"by {column}" needs a column; {suggest(column, sorted(known))} '
                    '(If "by" is only part of the name, reword it.)'
                )
            offers = list(self._levels_offered(node, column, terms))
            for scope in () if offers else self._terms.scopes.values():
                if column in scope.joinable and not scope.has(column):
                    raise NeedsJoin(scope.name, column)
            if not offers or column in axes:
                raise ContractError(f'nothing here varies by "{column}"; remove it from the name')
            others = [set(offer) for offer in offers[1:]]
            axes[column] = [level for level in offers[0] if all(level in o for o in others)]
            if not axes[column]:
                raise ContractError(f'the parts of this expression share no level of "{column}"')
        return axes

    def members(self, node: Node, bound: Bound) -> list[Estimand]:
        """The members that a name picks. A column that is neither named nor bound gives all."""
        if node.selectors and node.value not in self._written and self._terms.is_column(node.value):
            raise ContractError(
                f'"{node.value}" is a column, so "{node.source}" picks nothing; to pick its rows, '
                f'write mean({node.value} where group == "a")'
            )
        axes, members = self.family(node.value)
        picked = {c: [level] for c, level in bound.items()} | named_levels(node, axes)
        choices = {column: picked.get(column, levels) for column, levels in axes.items()}
        keys = [member_name(node.value, levels) for levels in combinations(choices)]
        if absent := [key for key in keys if key not in members]:
            raise ContractError(f"there is no {absent[0]}; {suggest(absent[0], members)}")
        return [members[key] for key in keys]

    def named(self, node: Node, bound: Bound, *, terms: bool) -> list[Estimand]:
        """The estimands that an expression names."""
        leaves = (leaf for leaf in self._leaves(node, terms) if self.is_estimand(leaf))
        return [member for leaf in leaves for member in self.members(leaf, bound)]

    def is_estimand(self, node: Node) -> bool:
        return node.kind == "name" and not self.models.reads_model(node)

    def single(self, node: Node, bound: Bound, *, terms: bool = True) -> Quantity:
        """The single quantity that an expression means. `terms`: may it summarise rows itself?"""
        first, *others = self._several(node, bound, terms)
        if others:
            raise ContractError(
                f'"{node.source}" is {1 + len(others)} values; pick one with [level], '
                "or reduce them with mean(), min() or max()"
            )
        return first

    def operation(self, name: str, operands: Sequence[Quantity]) -> Quantity:
        """An operation, worked out at once if it is on numbers alone."""
        if name in _REDUCTIONS and len(operands) == 1:
            return operands[0]
        if not all(isinstance(operand, float) for operand in operands):
            return self._guard.built(Operation(name, tuple(operands)), operands)
        with warnings.catch_warnings(action="ignore"):
            value = float(OPERATORS[name](*operands))
        if not math.isfinite(value):
            raise ContractError(f'"{name}" has no value on {", ".join(map(str, operands))}')
        return value

    def _several(self, node: Node, bound: Bound, terms: bool) -> list[Quantity]:
        if node.kind == "=":
            raise lone_equals(node.source)
        if node.kind == "number":
            return [float(node.value)]
        if node.kind == "if":
            condition, *sides = node.operands
            branches = [(self.single(side, bound, terms=terms), side.source) for side in sides]
            return [self._fork(condition, branches, bound)]
        if self.models.reads_model(node):
            return [self.models.term(node, bound)]
        if node.kind == "name" and node.table is None:
            return [member.quantity for member in self.members(node, bound)]
        if node.per is not None:
            raise ContractError(
                f'"{node.source}" is a value for each group; summarise it in an estimand: '
                f"mean({node.source})"
            )
        if self._is_term(node, terms):
            if not terms:
                raise ContractError(
                    f'a rule speaks of estimands only; make "{node.source}" an estimand'
                )
            return [self._terms.term(node, bound)]
        name = node.value if node.kind == "call" else node.kind
        if node.kind == "call" and name not in (*FUNCTIONS, *_REDUCTIONS):
            known = (*ESTIMATORS, *FUNCTIONS, *_REDUCTIONS, PREDICTION.name)
            raise ContractError(
                f'no function "{name}" is built in; {unknown_function(name, known)}'
                + "; any other statistic needs a model with a script"
                * (not advice("function", name))
            )
        if node.kind == "^":
            raise ContractError(f'an estimate takes no power, as in "{node.source}"; write X * X')
        if node.kind == "text":
            raise ContractError(f"{node.source} is text; write a name without quotes")
        if node.table in self.models.models:
            raise ContractError(f'write "{node.source}" as {node.table}[{node.value}]')
        if name not in OPERATORS or node.where or (name in FUNCTIONS and node.operands[1:]):
            raise ContractError(
                f'"{node.source}" is not a number; use arithmetic on terms and estimands'
            )
        parts = [self._several(operand, bound, terms) for operand in node.operands]
        if name in _REDUCTIONS:
            return [self.operation(name, [value for part in parts for value in part])]
        if sum(len(part) > 1 for part in parts) > 1:
            raise ContractError(
                f'both sides of "{node.source}" are several values; define it with "by"'
            )
        width = max(map(len, parts))
        return [self.operation(name, [part[i % len(part)] for part in parts]) for i in range(width)]

    def _fork(self, condition: Node, branches: list[tuple[Quantity, str]], bound: Bound) -> Fork:
        if condition.kind == "not":
            return self._fork(condition.operands[0], branches[::-1], bound)
        gate = gate_named(condition, self._gates, bound)
        operands, texts = zip(*branches, strict=True)
        if any(isinstance(operand, float) for operand in operands):
            raise ContractError(f'each branch of "if {condition.source}" needs a term in it')
        fork = self._guard.built(Fork("if", operands, gate=gate, texts=texts), operands)
        self.forks[fork] = None
        return fork

    def _is_term(self, node: Node, terms: bool) -> bool:
        """`mean` either summarises rows or reduces estimands; what it is given tells which."""
        if node.kind != "call" or node.value not in ESTIMATORS:
            return False
        if node.value != "mean" or node.where:
            return True
        inner = [part for operand in node.operands for part in operand.walk()]
        if any(part.selectors for part in inner) or any(map(_holds_term, node.operands)):
            return False
        if any(part.kind == "call" and self.models.reads_model(part) for part in inner):
            return False
        if any(part.per is not None for part in inner):
            return True
        calls = {part.value for part in inner if part.kind == "call"}
        names = [part.value for part in inner if part.kind == "name"]
        if all(name in self._written for name in names) and (not terms or calls - {*FUNCTIONS}):
            return False
        return any(self._terms.is_column(name) or name not in self._written for name in names)

    def _leaves(self, node: Node, terms: bool) -> Iterator[Node]:
        if node.kind == "name" or self.models.reads_model(node) or self._is_term(node, terms):
            yield node
        else:
            for operand in node.operands[node.kind == "if" :]:
                yield from self._leaves(operand, terms)

    def _levels_offered(self, node: Node, column: str, terms: bool) -> Iterator[Sequence[str]]:
        for leaf in self._leaves(node, terms):
            if self.models.reads_model(leaf):
                yield from self.models.levels_offered(leaf, column)
            elif leaf.kind == "name":
                axes, _ = self.family(leaf.value)
                if column in axes and column not in named_levels(leaf, axes):
                    yield axes[column]
            elif (scope := self._terms.scope_of(leaf)).has(column):
                yield scope.levels(column)


def _holds_term(node: Node) -> bool:
    """Whether an expression summarises rows other than with `per`. `mean(a, b)` does not."""
    if node.per is not None:
        return False
    summarises = node.kind == "call" and node.value in ESTIMATORS
    if summarises and (node.value != "mean" or len(node.operands) == 1):
        return True
    return any(map(_holds_term, node.operands))
