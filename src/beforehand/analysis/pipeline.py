"""The order of an analysis."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from beforehand.analysis.bayes.fit import posterior_of
from beforehand.analysis.bayes.storage import PosteriorStore
from beforehand.analysis.descriptives import descriptives
from beforehand.analysis.effect_sizes import effect_sizes
from beforehand.analysis.estimands import detail_of, estimand_result
from beforehand.analysis.estimation import Estimation
from beforehand.analysis.fragility.search import fragility_of
from beforehand.analysis.gates import Gates
from beforehand.analysis.model_results import model_results
from beforehand.analysis.participants import participants
from beforehand.analysis.results import Analysis
from beforehand.analysis.terms import TermFormulas
from beforehand.analysis.unsettled import allowing_for_unsettled
from beforehand.analysis.verdicts import VerdictRules
from beforehand.contract.plan import Plan
from beforehand.tables.table import Table


@np.errstate(all="ignore")  # whatever is not finite is found and given a reason
def analyse(
    plan: Plan,
    tables: Mapping[str, Table],
    *,
    store: PosteriorStore | None = None,
    sample: bool = True,
    details: bool = True,
    look: int | None = None,
    fragility: bool = False,
    terms: TermFormulas | None = None,
    as_scored: bool = False,
) -> Analysis:
    """Execute a plan. A table absent from the mapping has no data.

    Without `sample`, only a stored posterior is used. Without `details`, whatever cannot change a
    status is left out: an estimand has an interval only if a clause needs it. `look` is the
    number of units at a planned look, whose nominal level every interval then has. With
    `fragility`, it also seeks how few units would have to go to change each verdict. Plans that
    read the same tables may share their `terms`, and so their fitted models. With `as_scored`,
    unsettled cells are taken at their word.
    """
    estimation = Estimation(plan, terms or TermFormulas(plan, tables), look)
    plan = estimation.plan
    extras = {n: detail_of(e, estimation) for n, e in plan.estimands.items()} if details else {}
    gates = Gates(estimation)
    diagnostics, posterior = None, None
    if details or plan.contract.posterior_decides:
        diagnostics, posterior = posterior_of(estimation, store, sample=sample)
    found = Analysis(
        estimands={
            name: estimand_result(estimand, extras.get(name), estimation, gates, posterior)
            for name, estimand in plan.estimands.items()
        },
        gates=gates.results,
        verdicts=VerdictRules(estimation, gates, posterior, details).verdicts(),
        posterior=diagnostics,
        models=model_results(estimation, gates) if details else {},
        descriptives=descriptives(estimation) if details else (),
        participants=participants(estimation, tables) if details else {},
        effect_sizes=effect_sizes(estimation) if details else {},
    )

    def again(other: Plan, rows: Mapping[str, Table]) -> Analysis:
        own = TermFormulas(other, rows, estimation.terms.outputs)
        return analyse(
            other, rows, sample=False, details=False, look=look, terms=own, as_scored=True
        )

    if fragility:
        fragile = fragility_of(found, estimation, tables, again)
        found = found.model_copy(update={"fragility": fragile})
    return found if as_scored else allowing_for_unsettled(found, estimation, tables, again)
