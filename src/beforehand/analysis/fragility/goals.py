"""The ways in which a rule can come to have another truth: which limits must pass which bounds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import inf, isfinite
from typing import NamedTuple, TypeAlias

from beforehand.contract.plan import Clause, Quantity, Rule

_MOST_WAYS = 8


class Limits(NamedTuple):
    """A clause's estimate, and the limits that judge it. A gate's are both the estimate."""

    estimate: float
    low: float
    high: float
    standard_error: float | None = None
    df: float | None = None
    level: float = 0.95


class Goal(NamedTuple):
    """One limit of a quantity must rise above a bound, or else fall below it."""

    quantity: Quantity
    limits: Limits
    upper: bool
    rise: bool
    bound: float

    @property
    def limit(self) -> float:
        return self.limits.high if self.upper else self.limits.low

    @property
    def gap(self) -> float:
        """How far the limit has still to go. It is negative where the goal is met."""
        return self.bound - self.limit if self.rise else self.limit - self.bound

    @property
    def scale(self) -> float:
        """What its gap is measured against, so that goals on different quantities compare."""
        return abs(self.limit - self.limits.estimate) or abs(self.gap) or 1.0


Way: TypeAlias = tuple[Goal, ...]
"""Goals that must all be met."""


def ways_to(rule: Rule, limits: Iterable[Limits | None], whole: bool, hold: bool) -> list[Way]:
    """The nearest ways to make a rule `hold`, or fail, of the `whole` of its intervals or of some.

    A rule is true when it holds of the whole, and false when it does not hold even of some. A
    clause with no limits stays unknown.
    """
    return [way for way in _ways(rule, iter(limits), whole, hold) if way]


def _ways(rule: Rule, limits: Iterator[Limits | None], whole: bool, hold: bool) -> list[Way]:
    if isinstance(rule, Clause):
        return _of_clause(rule, next(limits), whole, hold)
    if rule.operator == "not":
        return _ways(rule.operands[0], limits, not whole, not hold)
    parts = [_ways(operand, limits, whole, hold) for operand in rule.operands]
    return _joined(parts, every=(rule.operator == "and") == hold)


def _of_clause(clause: Clause, limits: Limits | None, whole: bool, hold: bool) -> list[Way]:
    if limits is None or (clause.excludes is not None and not whole):
        return [()] if hold != whole else []
    if (value := clause.excludes) is not None:
        sides, every = [(False, hold, value), (True, not hold, value)], not hold
    else:
        sides, every = [(not whole, hold, clause.low), (whole, not hold, clause.high)], hold
    goals = (Goal(clause.quantity, limits, *side) for side in sides if isfinite(side[2]))
    return _joined([_alone(goal) for goal in goals], every=every)


def _alone(goal: Goal) -> list[Way]:
    """A limit that is infinite has met its goal for good, or never will."""
    return [] if goal.gap == inf else [()] if goal.gap == -inf else [(goal,)]


def _joined(parts: Sequence[list[Way]], *, every: bool) -> list[Way]:
    if not every:
        return _nearest(way for part in parts for way in part)
    joined: list[Way] = [()]
    for part in parts:
        joined = _nearest(first + second for first in joined for second in part)
    return joined


def _nearest(ways: Iterable[Way]) -> list[Way]:
    return sorted(ways, key=lambda way: sum(max(g.gap, 0) / g.scale for g in way))[:_MOST_WAYS]
