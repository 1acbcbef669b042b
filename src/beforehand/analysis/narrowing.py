"""A plan cut down to what decides some verdicts, for analyses that are run many times."""

from collections.abc import Iterable
from dataclasses import replace

from beforehand.analysis.results import Status, VerdictResult
from beforehand.contract.plan import Plan, clauses_in, terms_in


def followed_verdicts(plan: Plan) -> list[str]:
    """The verdicts that the conclusion follows: the primary ones, or else all."""
    return [name for name, v in plan.verdicts.items() if v.primary] or list(plan.verdicts)


def narrowed(plan: Plan, names: Iterable[str]) -> Plan:
    """Keep these verdicts, any that share their error, and the gates that guard them.

    A posterior would have to be sampled for each analysis, so the intervals decide in its place.
    """
    contract = plan.contract
    shared = contract.interval.adjusts_verdicts
    verdicts = plan.verdicts if shared else {name: plan.verdicts[name] for name in names}
    terms = {t for v in verdicts.values() for c in clauses_in(v.rule) for t in terms_in(c.quantity)}
    gates = {name: gate for name, gate in plan.gates.items() if not terms.isdisjoint(gate.guards)}
    if contract.posterior_decides:
        contract = contract.model_copy(update={"decide": "interval"})
    return replace(plan, contract=contract, estimands={}, gates=gates, verdicts=verdicts)


def narrowed_status(verdict: VerdictResult, plan: Plan) -> Status:
    """The status that a verdict of the whole plan has in the narrowed one."""
    return verdict.interval_status if plan.contract.posterior_decides else verdict.status
