"""Why a verdict came out as it did, and the warnings that stand beside it."""

import re
from collections.abc import Sequence

from beforehand.analysis.results import (
    ClauseResult,
    Status,
    Truth,
    VerdictResult,
)
from beforehand.report.inline import (
    Span,
    Text,
    code,
    join,
    plain,
)
from beforehand.report.numbers import (
    chance,
    exact,
    odds,
)
from beforehand.report.wording.estimates import bounds_of, compared_sides, estimate_text, region
from beforehand.report.wording.names import (
    Labels,
    capitalised,
    label_of,
    member_names,
    sentence,
    short_list,
    short_name,
    without_levels,
)
from beforehand.report.wording.statuses import stage_not_run
from beforehand.text import plural, words

_MOST_CLAUSES = 3
_DECIDING: dict[Status, Truth] = {
    "confirmed": "true",
    "refuted": "false",
    "inconclusive": "unknown",
    "not_interpretable": "blocked",
}


def finding(clause: ClauseResult, labels: Labels, key: str, detail: Text) -> Text:
    """Say whether a clause holds, with its estimate and then any `detail`."""

    def named(name: str) -> Text:
        # A member of a family has a level for each column. A model's coefficient is left whole.
        short = name if clause.reads_model else short_name(name)
        return (label_of(name, labels) or "").rstrip(".") or code(short)

    verb = {"true": "is", "false": "is not"}.get(clause.truth, "may or may not be")
    claim = f" {verb} {region(clause)}"
    claim = claim.replace("not at least", "below").replace("not at most", "above")
    found = join([estimate_text(clause.interval, bounds_of(clause), key), detail], "; ")
    if clause.interval.test:
        claim = " has an effect" if clause.truth == "true" else " may or may not have an effect"
    if sides := compared_sides(clause):
        left, right = map(named, sides)
        return left, claim.removesuffix("0"), right, " (difference ", found, ")"
    return named(clause.subject), f"{claim} (", found, ")"


def deciding_clauses(verdict: VerdictResult) -> list[ClauseResult]:
    """List the clauses that give a verdict its status."""
    wanted = {_DECIDING[verdict.status]}
    if wanted <= {"true", "false"} and re.search(r"\bnot\b", verdict.rule):
        wanted = {"true", "false"}
    return [clause for clause in verdict.clauses if clause.truth in wanted]


def verdict_reason(
    verdict: VerdictResult,
    labels: Labels,
    decide: str,
    *,
    key: str = "",
    details: Sequence[Text] = (),
) -> Text:
    """Explain a verdict's status by the clauses or gates that decided it.

    With `details`, one for each clause, every clause is reported with its own.
    """
    if verdict.skipped_stage:
        return stage_not_run(verdict.skipped_stage)
    reason: Text = sentence(verdict.reason or "")
    if verdict.status == "not_interpretable":
        return join([_blocked_by(verdict), reason])
    if verdict.factor and verdict.bayes_factor:
        needed = verdict.factor.threshold or 1
        factor = Span("number", odds(verdict.bayes_factor, needed), key and f"{key}.factor")
        bounds = f"; {exact(needed)} confirms it, and 1/{exact(needed)} refutes it"
        reason = join(
            [reason, ("Its Bayes factor is ", factor, bounds * (decide == "factor"), ".")]
        )
    if decide in ("posterior", "both") and verdict.probability is not None:
        probability = Span("number", chance(verdict.probability), key and f"{key}.probability")
        reason = join([reason, ("The rule's posterior probability is ", probability, ".")])
    deciding = deciding_clauses(verdict)
    findings = [
        finding(clause, labels, key and f"{key}.{place}", details[place - 1] if details else "")
        for place, clause in enumerate(verdict.clauses, 1)
        if clause in deciding or (details and clause.truth != "blocked")
    ]
    listed = join(findings, "; ") if details else first_findings(findings)
    return join([reason, (capitalised(listed), ".") if findings else ""])


def first_findings(findings: Sequence[Text]) -> Text:
    more = len(findings) - _MOST_CLAUSES
    return join(
        [*findings[:_MOST_CLAUSES], f"and {plural(more, 'more clause')}" * (more > 0)], "; "
    )


def _blocked_by(verdict: VerdictResult) -> Text:
    controls = [name for name in verdict.blocked_by if name in verdict.controls]
    gates = [name for name in verdict.blocked_by if name not in controls]
    named = [
        (f"the failed {noun}{'s' * (len(names) > 1)} ", member_names(names, 2))
        for noun, names in (("gate", gates), ("positive control", controls))
        if names
    ]
    return ("It relies on ", join(named, " and "), ".") if named else ""


def blockers(gates: Sequence[str]) -> str:
    """Say in a table's cell which gates block an estimate, without their members."""
    families = [*dict.fromkeys(map(without_levels, gates))] if gates[1:] else gates
    return f"by {plain(short_list(families))}" if gates else ""


def without_figures(caution: str) -> tuple[str, str]:
    """Split a warning into its words, which estimates may share, and its figures in brackets."""
    figures = r" \([^()]*\d[^()]*\)"
    return re.sub(figures, "", caution), "".join(re.findall(figures, caution))


def caveats(verdict: VerdictResult) -> list[str]:
    """List the author's caveats, each as a sentence on one line."""
    return [sentence(" ".join(caveat.split())) for caveat in verdict.caveats]


def disagreement(verdict: VerdictResult) -> str | None:
    """Say so if the intervals and the posterior give a verdict different statuses."""
    if verdict.probability is None or verdict.posterior_status in (None, verdict.interval_status):
        return None
    return (
        f"The two analyses disagree: {words(verdict.interval_status)} by intervals, "
        f"{words(verdict.posterior_status or '')} by the posterior "
        f"(probability {chance(verdict.probability)})."
    )


def cautions(verdict: VerdictResult) -> list[str]:
    """List the warnings that are printed beside a verdict."""
    if verdict.skipped_stage or verdict.status == "not_interpretable":
        return []
    said = [sentence(caution) for caution in verdict.cautions]
    if split := disagreement(verdict):
        said.append(split)
    said += [
        f"Under a {prior} prior the posterior makes it {words(status)}."
        for prior, status in verdict.prior_sensitivity.items()
        if status not in (verdict.status, verdict.posterior_status)
    ]
    return list(dict.fromkeys(said))


def interval_cautions(verdict: VerdictResult) -> list[str]:
    """Pick out the warnings about one of its intervals, which other verdicts may share."""
    subjects = tuple(f"{clause.subject}: " for clause in verdict.clauses)
    return [caution for caution in cautions(verdict) if caution.startswith(subjects)]
