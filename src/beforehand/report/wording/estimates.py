"""Estimates, and the bounds that clauses set on them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from beforehand.analysis.results import (
    Analysis,
    ClauseResult,
    Estimate,
    LookClause,
    Statement,
)
from beforehand.report.inline import (
    Span,
    Text,
    code,
    join,
)
from beforehand.report.numbers import (
    ABSENT,
    as_ratio,
    exact,
    level,
)
from beforehand.report.wording.names import sentence
from beforehand.report.wording.voice import REPORT, Voice

Region: TypeAlias = tuple[float | None, float | None]


def _relation(statement: Statement) -> tuple[str, str]:
    """Give a statement's operator and its bound in words, as "at least" and "0.5"."""
    above, below, closed = statement.above, statement.below, statement.closed
    if above is None and below is None:
        return "different from", exact(statement.excludes or 0)
    if above is None:
        return "at most" if closed else "below", exact(below or 0)
    if below is None:
        return "at least" if closed else "above", exact(above)
    if above == below:
        return "equal to", exact(above)
    if above == -below:
        return "within", f"±{exact(below)}"
    return "between", f"{exact(above)} and {exact(below)}"


def region(statement: Statement) -> str:
    """Describe the values that satisfy a clause or check, as in "above 0"."""
    return " ".join(_relation(statement))


def asked(clause: ClauseResult, other: Text) -> Text:
    """Say what a clause asks, as in "is above 0". `other` stands in place of its bound."""
    operator, bound = _relation(clause)
    return f"is {operator} ", other or bound


def predicate(clause: ClauseResult, other: Text, voice: Voice) -> Text:
    """Say whether a clause holds, as in "is not above 0". `other` stands in place of its bound."""
    (operator, bound), verb = _relation(clause), voice.is_
    if (
        clause.truth == "false"
        and clause.closed
        and (clause.above is None) != (clause.below is None)
    ):
        operator = "above" if clause.above is None else "below"
    elif clause.truth == "false":
        verb += " not"
    elif clause.truth != "true":
        verb = voice.tensed("may or may not be", "could not be shown to be")
    return f"{verb} {operator} ", other or bound


def regions(clause: Statement | LookClause) -> list[Region]:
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
    found: Estimate, bounds: Iterable[float | None] = (), key: str = "", voice: Voice = REPORT
) -> tuple[Text, Text]:
    """Format an estimate and its interval apart. `key` prefixes their LaTeX macros."""
    point, low, high = (
        Span("number", text, key and f"{key}.{part}")
        for part, text in voice.rounded(found, bounds)._asdict().items()
    )
    return point, voice.limits(low, high) if found.limits else ABSENT


def estimate_text(
    found: Estimate, bounds: Iterable[float | None] = (), key: str = "", voice: Voice = REPORT
) -> Text:
    """Format an estimate with its interval, or with the reason that it has none.

    The logarithm of a ratio is followed by that ratio. A joint test is given by its statistic.
    """
    if test := found.test:
        alpha = 1 - found.level
        p = voice.p(test.p_value, alpha, key and f"{key}.p")
        return voice.joint_test(test, key), ", ", p, f" at {voice.alpha(alpha)}"
    point, interval = point_and_interval(found, bounds, key, voice)
    why = f": {found.reason}" if found.reason else ""
    if not found.limits:
        return f"no estimate{why}" if found.estimate is None else (point, f", no interval{why}")
    if found.estimate is None:
        point = "no finite estimate"
    text = point, ", ", Span("number", level(found.level), key and f"{key}.level"), " CI ", interval
    if ratio := as_ratio(found):
        times, limits = point_and_interval(ratio, [1], key and f"{key}.ratio", voice)
        return text, f"; {ratio.scale} ", times, ", ", limits
    return text


def skewness_of(found: Estimate) -> str:
    """Give the skewness that an interval cautions about, if it does."""
    return "" if found.skewness is None else f"{found.skewness:.1f}".replace("-", "−")


def cautions_about(found: Estimate, voice: Voice = REPORT) -> str:
    """Give an interval's cautions, and then the figure behind them."""
    skewness = skewness_of(found)
    figure = [f"The skewness {voice.is_} {skewness}."] * bool(skewness)
    return " ".join([*map(sentence, found.cautions), *figure])


def branches_taken(*estimates: Estimate) -> Text:
    """Say which way each `if` in some estimates went."""
    return join(
        (
            f"The gate “{branch.gate}” {'passed' if branch.passed else 'did not pass'}, so as ",
            ("registered the estimate is of ", code(branch.expression), "."),
        )
        for branch in dict.fromkeys(branch for each in estimates for branch in each.branches)
    )
