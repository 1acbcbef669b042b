"""What a gate checks, and why it failed."""

import re

from beforehand.analysis.results import (
    Analysis,
    GateCheck,
    GateResult,
)
from beforehand.report.inline import (
    Text,
    code,
    join,
)
from beforehand.report.numbers import (
    number,
)
from beforehand.report.wording.estimates import region


def failed_gates(analysis: Analysis) -> dict[str, GateResult]:
    return {
        name: gate
        for name, gate in analysis.gates.items()
        if not gate.passed and not gate.skipped_stage
    }


def connectives(gate: GateResult) -> set[str]:
    """Find which of `and`, `or` and `not` join a gate's checks."""
    return set(re.findall(r"\b(and|or|not)\b", re.sub(r"\bwhere\b[^()]*", "", gate.require)))


def has_logic(gate: GateResult) -> bool:
    """Whether a gate has an `or` or a `not`, so that it does not simply need every check."""
    return bool(connectives(gate) - {"and"})


def merged_checks(gate: GateResult) -> list[GateCheck]:
    """List a gate's checks, joining the two ends of a range such as `0.05 <= x <= 0.95`."""
    if has_logic(gate):
        return list(gate.checks)
    merged: dict[str, GateCheck] = {}
    for check in gate.checks:
        both = (merged.get(check.subject, check), check)
        merged[check.subject] = check.model_copy(
            update={
                "above": max((c.above for c in both if c.above is not None), default=None),
                "below": min((c.below for c in both if c.below is not None), default=None),
                "held": all(c.held for c in both),
            }
        )
    return list(merged.values())


def gate_finding(gate: GateResult) -> Text:
    """Give the values that a gate found or, if it failed, those that missed their bounds."""
    missed = [check for check in gate.checks if not check.held] or merged_checks(gate)
    checks = merged_checks(gate) if gate.passed else missed
    return join([*(_missed(check) for check in checks), gate.reason or ""], "; ")


def _missed(check: GateCheck) -> Text:
    if check.value is None:
        return code(check.subject), " cannot be computed"
    value = number(check.value, (check.above, check.below))
    need = "" if check.held else f", and needs to be {region(check)}"
    return code(check.subject), f" is {value}{need}"
