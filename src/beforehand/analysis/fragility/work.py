"""How much work the search may do, counted in passes over a row, so that no clock decides it."""

from collections.abc import Mapping, Sequence
from math import comb

from beforehand.contract.plan import ModelTerm, Plan, terms_in
from beforehand.stats.intervals import AUTO, T
from beforehand.stats.statistic import Statistic
from beforehand.tables.table import Table

BUDGET = 3_000_000
"""Some tenths of a second."""
_CALL = 12_000
"""What it takes to start on anything, however few its rows."""


def of_analysis(plan: Plan, tables: Mapping[str, Table]) -> int:
    rows = {name: len(table.rows) for name, table in tables.items()}
    judged = {clause.quantity for clause in plan.verdict_clauses}
    quantities = judged | {clause.quantity for clause in plan.gate_clauses}
    terms = {term for quantity in quantities for term in terms_in(quantity)}
    total = sum(_CALL + 2 * count for count in rows.values()) + _CALL * len(plan.verdict_clauses)
    total += sum(_CALL + rows.get(term.table, 0) for term in terms)
    for model in {term.model for term in terms if isinstance(term, ModelTerm)}:
        variances = sum(comb(len(term.terms) + 1, 2) for term in model.formula.random)
        passes = 15 * (variances + 2) ** 2 if variances else 2 * len(model.formula.fixed)
        total += (passes * rows.get(model.table, 0) + _CALL) * (
            1 if model.family == "normal" else 5
        )
    if plan.contract.decide == "factor":
        total += 15 * _CALL * len(plan.verdicts)
    if (interval := plan.contract.interval).method not in (AUTO.name, T.name):
        units = sum(table.flow.units for table in tables.values())
        total += len(judged) * interval.resamples * units // 4
    return total


def of_narrowing(plan: Plan) -> int:
    return _CALL // 10 * (len(plan.verdicts) + len(plan.gates))


def of_ranking(steps: int, statistics: Sequence[Statistic]) -> int:
    return steps * sum(_CALL // 8 + each.by_unit.sums.size // 4 for each in statistics)
