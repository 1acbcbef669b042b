"""Standardised sizes of the differences of means that verdicts judge, over people's own means."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from beforehand.analysis.descriptives import person_codes, unit_means
from beforehand.analysis.estimation import Estimation
from beforehand.analysis.results import EffectSize
from beforehand.contract.plan import Operation, Quantity, Term
from beforehand.contract.row_expressions import RowOperation
from beforehand.stats.design import Codes, Floats
from beforehand.stats.estimators.hedges_g import bias_correction
from beforehand.stats.statistic import NoInterval


def effect_sizes(estimation: Estimation) -> dict[str, EffectSize]:
    found = {}
    for subject, quantity in {
        c.subject: c.quantity for c in estimation.plan.verdict_clauses
    }.items():
        with suppress(NoInterval):
            size = _effect_size(quantity, estimation)
            # Where units of unequal size make the two disagree in sign, it would only mislead.
            if size and 0 < size.value * (estimation.point(quantity).estimate or 0) < np.inf:
                found[subject] = size
    return found


def _effect_size(quantity: Quantity, estimation: Estimation) -> EffectSize | None:
    match quantity:
        case Term("mean", arguments=(RowOperation("-", sides),)):
            columns = estimation.terms.columns(quantity.table)
            if not any(isinstance(side, float) or columns.is_truth(side) for side in sides):
                return _paired(_unit_means(quantity, estimation)[1])
        case Operation("-", (Term("mean", is_rate=False) as a, Term("mean", is_rate=False) as b)):
            (first, x), (second, y) = _unit_means(a, estimation), _unit_means(b, estimation)
            if np.array_equal(first, second):
                return _paired(x - y)
            if min(len(x), len(y)) > 1 and not np.isin(first, second).any():
                df = len(x) + len(y) - 2
                sd = np.sqrt((len(x) * x.var() + len(y) * y.var()) / df)
                return EffectSize(kind="g", value=bias_correction(df) * (x.mean() - y.mean()) / sd)
    return None


def _paired(differences: Floats) -> EffectSize | None:
    if len(differences) < 2 or (sd := differences.std(ddof=1)) <= 1e-9 * np.abs(differences).max():
        return None
    return EffectSize(kind="d_z", value=differences.mean() / sd)


def _unit_means(term: Term, estimation: Estimation) -> tuple[Codes, Floats]:
    """The people whom a mean reads, and each one's own mean."""
    terms, chosen = estimation.terms, estimation.terms.positions(term)
    values = terms.columns(term.table).values(term.arguments[0])
    return unit_means(person_codes(estimation, term.table)[chosen], values[chosen])
