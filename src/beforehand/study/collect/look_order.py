"""A look takes the first units that were added, so a file must not be sorted by its outcome."""

import numpy as np
from pandas import DataFrame

from beforehand.analysis.recorded_tables import RecordedTable
from beforehand.contract import Plan
from beforehand.contract.looks import planned_n
from beforehand.contract.plan import columns_in, terms_in
from beforehand.errors import Refusal
from beforehand.ledger.history import Attempt
from beforehand.ledger.record import Record
from beforehand.tables.groups import unit_codes

# In a random order, the correlation of each unit's rank with the next one's is 0 ± 1/√n.
_SORTED = 0.9
_FEWEST_UNITS = 20


def refuse_sorted(
    record: Record, attempt: Attempt | None, plan: Plan, table: str, frame: DataFrame, files: str
) -> None:
    """Refuse new rows that a look would cut in two, if their order follows an outcome."""
    looks = plan.contract.looks
    if looks is None or table not in plan.contract.looked_tables:
        return
    spec = plan.tables[table].spec
    units, held = unit_codes(frame, spec.unit), 0
    if attempt and any(batch.rows for _, batch in attempt.batches(table)):
        flow = RecordedTable(record, attempt, plan.tables[table]).whole.flow
        held = flow.units if spec.usable else flow.units_held
    sizes = [planned_n(plan) or 0] if looks.at == "anytime" else looks.at
    count = int(units.max()) + 1
    if count < _FEWEST_UNITS or not (cuts := [n for n in sizes if held < n < held + count]):
        return
    terms = (term for clause in plan.verdict_clauses for term in terms_in(clause.quantity))
    measured = (term.arguments[0] for term in terms if term.table == table and term.arguments)
    outcomes = {column for row in measured for column in columns_in(row)}
    for column in sorted(outcomes):
        if spec.columns[column].kind in ("number", "integer", "boolean"):
            ranks = frame[column].astype(float).groupby(units).mean().rank().dropna()
            with np.errstate(all="ignore"):
                if len(ranks) >= _FEWEST_UNITS and ranks.autocorr() > _SORTED:
                    raise Refusal(
                        f'{files}: the units are sorted by "{column}", so the look at {cuts[0]:,} '
                        "units would see a biased sample. Put the rows in the order in which "
                        "they were collected, or add each look's units as a file of their own"
                    )
