"""Runs every specification that the `robustness` section registers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, nan
from typing import NamedTuple

from beforehand.analysis.narrowing import narrowed
from beforehand.analysis.pipeline import analyse
from beforehand.analysis.pool import Pool
from beforehand.analysis.readings import Reader, Reading
from beforehand.analysis.results import (
    Robustness,
    Specification,
    SpecifiedVerdict,
    VerdictResult,
)
from beforehand.analysis.script_outputs import Outputs
from beforehand.analysis.terms import TermFormulas
from beforehand.contract.errors import ContractError
from beforehand.contract.models.tested import model_terms_in
from beforehand.contract.plan import Clause, Plan, Rule, clauses_in, with_clauses
from beforehand.contract.robustness import (
    choices_of,
    clause_pairs,
    plan_under,
    specifications,
    table_rules,
)
from beforehand.contract.scales import bound_carries_over, other_scale, scale_of
from beforehand.progress import progress
from beforehand.tables import Table

_PLANS_A_TASK = 8
_MOST_ROWS = 20_000_000
"""In all the processes together, since each holds a copy."""
_QUIET_SECONDS = 3


def run_specifications(
    reader: Reader, reading: Reading, names: Sequence[str], version: int
) -> Robustness:
    """Judge some verdicts under every specification, on the reading's own sample and look."""
    counted, recount = reader.count(reading), reader.recounter(reading)
    look = counted.looks.units if counted.looks else None
    plan, outputs = reading.plan, reader.outputs
    return under_specifications(plan, counted.tables, look, recount, names, version, outputs)


def under_specifications(
    plan: Plan,
    counted: Mapping[str, Table],
    look: int | None,
    recount: Callable[[Plan], Mapping[str, Table]],
    names: Sequence[str],
    version: int,
    outputs: Outputs | None = None,
) -> Robustness:
    """`recount` gives the rows that count under another plan's exclusions."""
    options = list(specifications(plan))
    found: dict[int, Specification] = {}
    plans: dict[int, Plan] = {}
    for place, chosen in enumerate(options):
        try:
            plans[place] = plan_under(plan, chosen) if place else plan
        except ContractError as fault:
            lack = SpecifiedVerdict(status="not_computed", reason=str(fault))
            found[place] = Specification(options=chosen, verdicts=dict.fromkeys(names, lack))
    # A script's output goes into the record, which only this process keeps.
    scripted = any(other.scripts for other in plans.values())
    rows = sum(table.flow.rows_held for table in counted.values())
    analyst = _Analyst(plan, names, look, recount, outputs if scripted else None, {0: counted})
    analyses = Pool().map(
        analyst.analyse,
        list(_tasks(plans)),
        most_processes=1 if scripted else max(_MOST_ROWS // max(rows, 1), 1),
    )
    registered: dict[str, VerdictResult] = {}
    seen: set[object] = set()
    with progress("Robustness analyses", len(plans), delay=_QUIET_SECONDS) as advance:
        for place, units, judged in (each for task in analyses for each in task):
            verdicts, rules = {}, table_rules(plans[place])
            for name in names:
                verdict, pairs = judged[name], clause_pairs(plan, plans[place], name)
                if not place:
                    registered[name] = _with_scales(verdict, plan, name)
                specified = _specified(verdict, pairs, plan, registered=not place)
                numbers = ((e.estimate, e.limits, e.method) for e in specified.estimates)
                identity = rules, name, specified.status, *numbers, *(c.quantity for _, c in pairs)
                verdicts[name] = specified.model_copy(update={"repeats": identity in seen})
                seen.add(identity)
            found[place] = Specification(options=options[place], units=units, verdicts=verdicts)
            advance(1)
    return Robustness(
        version=version,
        choices=choices_of(plan.contract),
        verdicts=registered,
        analyses=tuple(found[place] for place in sorted(found)),
        on_intervals=plan.contract.posterior_decides,
    )


class _Task(NamedTuple):
    """Plans that count the same rows and have the same models, and so share their fits."""

    rows: int
    """The place of `counting`."""
    counting: Plan
    fitting: Plan
    """Of all the plans, these are the first with those rows, and with those models too."""
    plans: Mapping[int, Plan]


def _tasks(plans: Mapping[int, Plan]) -> Iterator[_Task]:
    """Those on the same rows are neighbours. Plans that have no fit to share go a few at a time."""
    alike: dict[object, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, plan in plans.items():
        models = *plan.models.values(), plan.contract.interval.seed if plan.scripts else 0
        alike[table_rules(plan)][models].append(place)
    for by_models in alike.values():
        rows = min(places[0] for places in by_models.values())
        for places in by_models.values():
            first = plans[places[0]]
            size = len(places) if first.models or first.scripts else _PLANS_A_TASK
            for start in range(0, len(places), size):
                own = {place: plans[place] for place in places[start : start + size]}
                yield _Task(rows, plans[rows], first, own)


@dataclass
class _Analyst:
    """Does tasks in any process. It holds one set of rows at a time, and one task's fits."""

    registered: Plan
    names: Sequence[str]
    look: int | None
    recount: Callable[[Plan], Mapping[str, Table]]
    outputs: Outputs | None
    counted: dict[int, Mapping[str, Table]]
    """The last task's tables, by its `rows`."""

    def analyse(self, task: _Task) -> list[tuple[int, dict[str, int], dict[str, VerdictResult]]]:
        """Each plan's place, the units in its tables, and its verdicts."""
        if task.rows not in self.counted:
            self.counted.clear()
            self.counted[task.rows] = self.recount(task.counting)
        tables = self.counted[task.rows]
        units = {name: table.flow.units for name, table in tables.items()}
        terms = TermFormulas(task.fitting, tables, self.outputs)

        def verdicts(plan: Plan) -> dict[str, VerdictResult]:
            own = _comparable(self.registered, narrowed(plan, self.names))
            judged = analyse(own, tables, sample=False, details=False, look=self.look, terms=terms)
            return {n: _with_fallbacks(v, own, n, terms) for n, v in judged.verdicts.items()}

        return [(place, units, verdicts(plan)) for place, plan in task.plans.items()]


def _with_fallbacks(
    verdict: VerdictResult, plan: Plan, name: str, terms: TermFormulas
) -> VerdictResult:
    """Caution each interval that rests on a fallback, since no alternative's fit is reported."""
    clauses = []
    for each, clause in zip(verdict.clauses, clauses_in(plan.verdicts[name].rule), strict=True):
        read = model_terms_in(clause.quantity) if each.interval.limits else ()
        fits = {term.model: terms.fitted(term.model) for term in read}
        said = (
            f"The fallback {fit.used.frame.formula.text} was used, since for the first formula "
            f"{fit.passed_over[0][1]}."
            for model, fit in fits.items()
            if fit.used and fit.used.frame.formula != model.formula
        )
        interval = each.interval.model_copy(update={"cautions": (*said, *each.interval.cautions)})
        clauses.append(each.model_copy(update={"interval": interval}))
    return verdict.model_copy(update={"clauses": tuple(clauses)})


def _comparable(registered: Plan, plan: Plan) -> Plan:
    """Make unknown each clause whose bound has lost its meaning, so that it confirms nothing."""

    def rebuilt(name: str) -> Rule:
        originals = clauses_in(registered.verdicts[name].rule)

        def comparable(clause: Clause) -> Clause:
            if bound_carries_over(next(originals), clause, plan):
                return clause
            return replace(clause, low=-inf, high=inf, excludes=nan)  # no interval leaves NaN out

        return with_clauses(plan.verdicts[name].rule, comparable)

    verdicts = {name: replace(each, rule=rebuilt(name)) for name, each in plan.verdicts.items()}
    return replace(plan, verdicts=verdicts)


def _with_scales(verdict: VerdictResult, plan: Plan, name: str) -> VerdictResult:
    scales = (scale_of(clause.quantity, plan) for clause in clauses_in(plan.verdicts[name].rule))
    clauses = tuple(
        each.model_copy(update={"interval": each.interval.model_copy(update={"scale": scale})})
        for each, scale in zip(verdict.clauses, scales, strict=True)
    )
    return verdict.model_copy(update={"clauses": clauses})


def _specified(
    verdict: VerdictResult, pairs: Sequence[tuple[Clause, Clause]], plan: Plan, *, registered: bool
) -> SpecifiedVerdict:
    estimates = tuple(
        clause.interval.model_copy(update={"scale": other_scale(*pair, plan)})
        for clause, pair in zip(verdict.clauses, pairs, strict=True)
    )
    found: Mapping[str, object] = {"status": verdict.status}
    lacking = [each.reason for each in estimates if not each.limits]
    moved = [own.text for own, other in pairs if not bound_carries_over(own, other, plan)]
    if verdict.status == "not_interpretable" and verdict.blocked_by:
        found = {**found, "reason": f'"{verdict.blocked_by[0]}" fails'}
    elif verdict.status == "not_interpretable":
        status = verdict.status if registered else "not_computed"
        found = {"status": status, "reason": verdict.not_computed}
    elif verdict.waits_for:
        found = {**found, "reason": f'"{verdict.waits_for}", which comes first, is not confirmed'}
    elif verdict.status == "inconclusive" and moved:
        reason = f'the estimate is on another scale than the bound in "{moved[0]}"'
        found = {"status": "not_judged", "reason": reason}
    elif verdict.status == "inconclusive" and lacking and not registered:
        found = {"status": "not_computed", "reason": lacking[0]}
    return SpecifiedVerdict.model_validate({**found, "estimates": estimates})
