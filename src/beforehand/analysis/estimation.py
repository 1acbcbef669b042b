"""Each quantity's estimate and interval, worked out once, and the gates that those pass."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from beforehand.analysis.logic import TRUE, UNKNOWN, clause_shares, combine, shared_level, truth_of
from beforehand.analysis.looks import nominal_level
from beforehand.analysis.results import Estimate, GateCheck, GateResult, JointTest, Statement
from beforehand.analysis.terms import TermFormulas
from beforehand.contract.forks import settled
from beforehand.contract.methods import is_models_own
from beforehand.contract.plan import (
    Branch,
    Clause,
    Estimand,
    Gate,
    Plan,
    Quantity,
    clauses_in,
    terms_in,
)
from beforehand.contract.sections import OwnMethod
from beforehand.stats.formula import Formula, estimate_of, gradient, rounding_of, statistics_in
from beforehand.stats.intervals import AUTO, BCA, METHODS
from beforehand.stats.intervals.expressions import Intervals
from beforehand.stats.intervals.interval import Interval
from beforehand.stats.statistic import NoInterval, NotComputed
from beforehand.tables.table import Table

_CHECK_BUDGET = 20_000_000  # resamples times units, or times rows where a term is refitted
_FEWEST_RESAMPLES, _MOST_CHECKS = 1000, 500


@dataclass(frozen=True)
class Measurement:
    estimate: float | None = None
    rounding: float = 0.0
    """A value this near a bound is on it."""
    units: int = 0
    interval: Interval | None = None
    reason: str | None = None
    not_computed: bool = False
    branches: tuple[Branch, ...] = ()

    def lacking(self, lack: NoInterval) -> Measurement:
        """The same without an interval. A reason that it already has is the deeper one."""
        failed = isinstance(lack, NotComputed)
        return replace(self, interval=None, reason=self.reason or str(lack), not_computed=failed)

    def at(self, level: float, blocked_by: tuple[str, ...] = ()) -> Estimate:
        fields: dict[str, Any] = {"low": None, "high": None, "method": "", "reason": self.reason}
        if interval := self.interval:
            try:
                low, high = (_finite(limit) for limit in _limits(interval, level))
                side = "below" if low is None else "above" if high is None else None
                fields = {
                    "low": low,
                    "high": high,
                    "method": interval.method,
                    "title": interval.title,
                    "guards": interval.guards,
                    "unwidened": interval.unwidened,
                    "skewness": interval.skewness,
                    "references": interval.references,
                    "standard_error": _finite(interval.standard_error()),
                    "df": interval.df,
                    "cautions": interval.cautions,
                    "test": interval.test and JointTest.of(interval.test),
                    "reason": side and f"the data do not bound it from {side}",
                }
            except NoInterval as lack:
                return self.lacking(lack).at(level, blocked_by)
        return Estimate(
            estimate=self.estimate,
            level=level,
            units=self.units,
            blocked_by=blocked_by,
            not_computed=self.not_computed,
            interpretable=not blocked_by,
            branches=self.branches,
            **fields,
        )


def _limits(interval: Interval, level: float) -> tuple[float, float]:
    low, high = interval.limits((1 - level) / 2)
    if np.isnan([low, high]).any():
        raise NotComputed("its arithmetic failed, and gave limits that are not numbers")
    if not (low <= high and np.isfinite([low, high]).any()):
        raise NoInterval("its limits are not finite")
    return low, high


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None


def _truth(clause: Clause, point: Measurement, interval: Estimate | None) -> float:
    value, rounding = point.estimate, point.rounding
    holds = value is not None and truth_of(clause, value, value, rounding) == TRUE
    if interval is None:  # a point estimate settles every comparison, even `!=`
        return UNKNOWN if value is None else float(holds)
    if holds and clause.low == clause.high:  # no interval could show `==`, and noise never does
        return TRUE
    return float(truth_of(clause, *interval.limits, rounding)) if interval.limits else UNKNOWN


class Estimation:
    def __init__(self, plan: Plan, terms: TermFormulas, look: int | None = None) -> None:
        self.registered, self.terms, self.look = plan, terms, look
        self._spec = plan.contract.interval
        self._intervals: dict[OwnMethod | None, Intervals] = {}
        held = self.terms.flows
        self._skipped = {n: t.stage for n, t in plan.tables.items() if t.stage and n not in held}
        self._measured: dict[tuple[Quantity, OwnMethod | None], Measurement] = {}
        self._standards: dict[Quantity, Measurement] = {}

    @classmethod
    def on_tables(cls, plan: Plan, tables: Mapping[str, Table]) -> Estimation:
        return cls(plan, TermFormulas(plan, tables))

    @cached_property
    def plan(self) -> Plan:
        """The registered plan, with the branch of each `if` that its gate chose on these data."""
        gates = self.registered.gates
        return settled(self.registered, cache(lambda name: self.judge(gates[name]).passed))

    def point(self, quantity: Quantity) -> Measurement:
        """The estimate, perhaps without an interval."""
        return self._measured.get((quantity, None)) or self._point(quantity)[0]

    def measure(self, quantity: Quantity, method: OwnMethod | None = None) -> Measurement:
        """Measure everything before reading any limit, so that resamples are drawn once."""
        if (key := (quantity, method)) not in self._measured:
            self._measured[key] = self._with_interval(quantity, self._by(method))
        return self._measured[key]

    def measure_of(self, entry: Estimand | Clause) -> Measurement:
        """By the method that is registered for it. If another made its interval, it says so."""
        measured = self.measure(entry.quantity, entry.method)
        method, interval = self._by(entry.method).method, measured.interval
        if interval and interval.by_default and not is_models_own(method, entry.quantity):
            caution = (
                f"The registered method, {method.name}, does not apply to it, so it has "
                "the default interval."
            )
            cautioned = replace(interval, cautions=(caution, *interval.cautions))
            measured = replace(measured, interval=cautioned)
        return replace(measured, branches=entry.branches) if entry.branches else measured

    def _by(self, method: OwnMethod | None) -> Intervals:
        if method not in self._intervals:
            spec, own = self._spec, method or self._spec
            self._intervals[method] = Intervals(
                self.terms.index.design,
                METHODS[own.method],
                own.resamples or spec.resamples,
                spec.seed,
            )
        return self._intervals[method]

    def judge(self, gate: Gate) -> GateResult:
        """On an interval, the branches of an `or` share the error, and so do planned looks."""
        clauses = list(clauses_in(gate.require))
        checks, truths, reasons = [], [], []
        for clause, share in zip(clauses, clause_shares(gate.require, self._spec), strict=True):
            interval = None
            if gate.on_interval:
                level = shared_level(clause.level or self._spec.level, share)
                interval = self.estimate(self.measure_of(clause), level, ())
            point = self.point(clause.quantity)
            if point.estimate is None and not (interval and interval.limits):
                reasons.append(point.reason)
            truths.append(truth := _truth(clause, point, interval))
            found = {"value": point.estimate, "held": truth == TRUE, "interval": interval}
            checks.append(GateCheck(**Statement.fields_of(clause) | found))
        stage = self.skipped_stage(*(clause.quantity for clause in clauses))
        passed = bool(combine(gate.require, truths) == TRUE) and not stage
        return GateResult(
            passed=passed,
            family=gate.family,
            levels=dict(gate.levels),
            require=gate.text,
            checks=tuple(checks),
            reason=f"it cannot be computed: {reasons[0]}" if reasons and not passed else None,
            skipped_stage=stage,
            control=gate.control,
            only_chooses=gate.chooses and not gate.guards,
        )

    def estimate(
        self, measured: Measurement, level: float, blocked_by: tuple[str, ...]
    ) -> Estimate:
        """A measurement's result at a level or, at a planned look, at that look's share of it."""
        if (level := nominal_level(self.registered, self.look, level)) == 1:
            reason = measured.reason or "this look is too early to spend any of the error"
            measured = replace(measured, interval=None, reason=reason)
        return measured.at(level, blocked_by)

    def standard(self, quantity: Quantity) -> Measurement:
        """The estimate with the textbook's interval, which is made only when it is asked for."""
        if quantity not in self._standards:
            design = self.terms.index.design
            intervals = Intervals(design, AUTO, 0, self._spec.seed, standard=True)
            self._standards[quantity] = self._with_interval(quantity, intervals)
        return self._standards[quantity]

    def bootstrapped(self, clauses: Iterable[Clause]) -> dict[Quantity, Measurement]:
        """The BCa bootstrap of whole expressions, rates and quantiles too, as a check on them.

        Large studies get fewer resamples, and very large ones no check. Nor do models, since
        each resample would be a fit of its own, or the classical tests.
        """
        spec, design = self._spec, self.terms.index.design
        wanted = {
            each.quantity: each.method
            for each in clauses
            if self.measure_of(each).interval
            and not any(t.is_modelled or t.estimator.test for t in terms_in(each.quantity))
        }
        resamples = min(spec.resamples, _CHECK_BUDGET // max(design.units.count, 1))
        if resamples < min(spec.resamples, _FEWEST_RESAMPLES) or len(wanted) > _MOST_CHECKS:
            return {}
        check = Intervals(design, BCA, resamples, spec.seed, check_budget=_CHECK_BUDGET)
        return {
            each: self.measure(each, method)
            if self._by(method).method is BCA and check.resamples_anyway(*self.terms.formulas(each))
            else self._with_interval(each, check)
            for each, method in wanted.items()
        }

    def _with_interval(self, quantity: Quantity, intervals: Intervals) -> Measurement:
        point, formula = self._point(quantity)
        if np.isnan(estimate_of(formula)):
            return point
        try:  # a ratio over a rate of zero has no estimate, and yet has a lower limit
            return replace(point, interval=intervals.of(formula), reason=None)
        except NoInterval as lack:
            return point.lacking(lack)

    def skipped_stage(self, *quantities: Quantity) -> str | None:
        """The stage, if any, that was not run and that these quantities read."""
        tables = (t.table for q in quantities for t in terms_in(q)) if self._skipped else ()
        return next((self._skipped[table] for table in tables if table in self._skipped), None)

    def _point(self, quantity: Quantity) -> tuple[Measurement, Formula]:
        if stage := self.skipped_stage(quantity):
            return Measurement(reason=f'the stage "{stage}" was not run'), np.nan
        try:
            (formula,) = self.terms.formulas(quantity)
        except NoInterval as lack:
            return Measurement().lacking(lack), np.nan
        statistics = statistics_in(formula)
        units = int(np.count_nonzero(sum(statistic.by_unit.sizes for statistic in statistics)))
        if not np.isfinite(estimate := estimate_of(formula)):
            undefined = next((s.name for s in statistics if np.isnan(s.estimate)), None)
            reason = f"{undefined} needs values that vary" if undefined else "it is not finite"
            return Measurement(units=units, reason=reason), formula
        return Measurement(estimate, rounding_of(gradient(formula)), units), formula
