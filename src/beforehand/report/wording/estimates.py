"""Estimates, and the bounds that clauses set on them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from beforehand.analysis.results import (
    Analysis,
    ClauseResult,
    Estimate,
    GateCheck,
    LookClause,
)
from beforehand.report.inline import (
    Span,
    Text,
)
from beforehand.report.numbers import (
    ABSENT,
    as_ratio,
    exact,
    joint_statistic,
    level,
    p_value,
    rounded,
)

Region: TypeAlias = tuple[float | None, float | None]


def region(claim: ClauseResult | GateCheck) -> str:
    """Describe the values that satisfy a clause or check, as in "above 0"."""
    above, below = claim.above, claim.below
    if isinstance(claim, ClauseResult) and claim.excludes is not None:
        return f"different from {exact(claim.excludes)}"
    if above == below:  # a gate's `!=`
        value = re.search(r"(?:!=|≠)\s*(-?[\d.]+)$|^(-?[\d.]+)\s*(?:!=|≠)", claim.text)
        return f"different from {value[1] or value[2] if value else 0}"
    closed = re.search("[<>]=|[≤≥]", claim.text.replace(claim.subject, ""))
    if above is None:
        return f"{'at most' if closed else 'below'} {exact(below or 0)}"
    if below is None:
        return f"{'at least' if closed else 'above'} {exact(above)}"
    if above == -below:
        return f"within ±{exact(below)}"
    return f"between {exact(above)} and {exact(below)}"


def regions(clause: ClauseResult | LookClause) -> list[Region]:
    """List the (above, below) bounds of the values that satisfy a clause. `!=` has two."""
    if clause.excludes is None:
        return [(clause.above, clause.below)]
    return [(None, clause.excludes), (clause.excludes, None)]


def bounds_of(clause: ClauseResult | LookClause) -> list[float]:
    return [bound for bound in (clause.above, clause.below, clause.excludes) if bound is not None]


def regions_of(analysis: Analysis) -> Mapping[str, Iterable[Region]]:
    """Map each clause's subject to the (above, below) bounds that verdicts set on it."""
    found: dict[str, dict[Region, None]] = defaultdict(dict)
    for verdict in analysis.verdicts.values():
        for clause in verdict.clauses:
            found[clause.subject] |= dict.fromkeys(regions(clause))
    return found


def bounds_on(analysis: Analysis) -> dict[str, list[float | None]]:
    """Map each estimand to the bounds that rounding must not reach or cross."""
    found = regions_of(analysis)
    return {name: [b for region in found[name] for b in region] for name in analysis.estimands}


def point_and_interval(
    found: Estimate, bounds: Iterable[float | None] = (), key: str = ""
) -> tuple[Text, Text]:
    """Format an estimate and its interval apart. `key` prefixes their LaTeX macros."""
    point, low, high = (
        Span("number", text, key and f"{key}.{part}")
        for part, text in rounded(found, bounds)._asdict().items()
    )
    return point, (low, " to ", high) if found.limits else ABSENT


def estimate_text(found: Estimate, bounds: Iterable[float | None] = (), key: str = "") -> Text:
    """Format an estimate with its interval, or with the reason that it has none.

    The logarithm of a ratio is followed by that ratio. A joint test is given by its statistic.
    """
    if test := found.test:
        p = Span("number", p_value(test.p_value, 1 - found.level), key and f"{key}.p")
        statistic = Span("number", joint_statistic(test), key and f"{key}.test")
        return statistic, ", p ", p, f" at α = {1 - found.level:.3g}"
    point, interval = point_and_interval(found, bounds, key)
    why = f": {found.reason.rstrip('.')}" if found.reason else ""
    if not found.limits:
        return f"no estimate{why}" if found.estimate is None else (point, f", no interval{why}")
    if found.estimate is None:
        point = "no finite estimate"
    text = point, ", ", Span("number", level(found.level), key and f"{key}.level"), " CI ", interval
    if ratio := as_ratio(found):
        times, limits = point_and_interval(ratio, [1], key and f"{key}.ratio")
        return text, f"; {ratio.scale} ", times, ", ", limits
    return text


def compared_sides(clause: ClauseResult) -> tuple[str, str] | None:
    """Return both sides of a clause that compares two quantities, or else None."""
    sides = re.split("[<>]=?|!=|[≤≥≠]", clause.text)
    if len(sides) != 2 or 0 not in bounds_of(clause):
        return None
    # A side that is only a number, such as 0 or 1e-3, is a bound.
    named = all(re.search(r"(?<![\w.])[^\W\d]", side) for side in sides)
    return (sides[0].strip(), sides[1].strip()) if named and " - " in clause.subject else None
