"""Each verdict's status, why it came out as it did, and the warnings that stand beside it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, TypeAlias

from beforehand.analysis.results import (
    Analysis,
    ClauseResult,
    GateResult,
    Status,
    Truth,
    VerdictResult,
)
from beforehand.contract.plan import Side
from beforehand.contract.rules import tree_of
from beforehand.report.inline import (
    Span,
    Text,
    Tone,
    badge,
    code,
    join,
    plain,
)
from beforehand.report.numbers import (
    chance,
    exact,
    odds,
)
from beforehand.report.wording.estimates import (
    asked,
    bounds_of,
    branches_taken,
    cautions_about,
    estimate_text,
    predicate,
)
from beforehand.report.wording.joint_tests import direction, effect_size, term_claim
from beforehand.report.wording.names import (
    Labels,
    capitalised,
    member_names,
    sentence,
    short_list,
    side_name,
    subject_name,
    without_levels,
)
from beforehand.report.wording.voice import REPORT, Voice
from beforehand.result import Result
from beforehand.text import capital, plural, words

_MOST_CLAUSES = 3
_DECIDING: dict[Status, Truth] = {
    "confirmed": "true",
    "refuted": "false",
    "inconclusive": "unknown",
    "not_interpretable": "blocked",
}
Standing: TypeAlias = Status | Literal["withdrawn", "not_tested"]
"""What a reader is told of a verdict, which may be why it has no status."""

STATUSES: dict[Status, str] = {
    "confirmed": "the data support the rule across their whole range of uncertainty",
    "refuted": "the data contradict the rule across their whole range of uncertainty",
    "inconclusive": "the data leave the rule open, which is no evidence against it",
    "not_interpretable": "a check or fit failed or it was withdrawn, so it says nothing either way",
}
_TONES: dict[Standing, Tone] = {
    "confirmed": "yes",
    "refuted": "no",
    "inconclusive": "open",
    "not_interpretable": "blocked",
    "withdrawn": "blocked",
    "not_tested": "plain",
}
BY_FACTOR: dict[Status, str] = {
    "confirmed": "the Bayes factor for the rule reaches the registered threshold",
    "refuted": "the Bayes factor against the rule reaches the registered threshold",
}


def stage_not_run(stage: str) -> str:
    return f"{capital(_stage_not_run(stage))}."


def _stage_not_run(stage: str) -> str:
    return f"its stage, {stage}, was not run or does not count"


def standing_of(verdict: VerdictResult) -> Standing:
    """A verdict's status. One whose stage was not run, or whose turn did not come, has none."""
    return verdict.status if verdict.tested else "not_tested"


def why_untested(verdict: VerdictResult) -> str:
    if verdict.skipped_stage:
        return _stage_not_run(verdict.skipped_stage)
    return f"the registered sequence stops at {verdict.waits_for}, which is not confirmed"


def status_words(verdict: VerdictResult) -> str:
    return words(standing_of(verdict))


def status_badge(standing: Standing) -> Span:
    return badge(capital(words(standing)), _TONES[standing])


def verdict_badge(verdict: VerdictResult) -> Span:
    return status_badge(standing_of(verdict))


def gate_badge(gate: GateResult) -> Span:
    if gate.skipped_stage:
        return status_badge("not_tested")
    if gate.only_chooses:
        return badge("Passed" if gate.passed else "Not passed", "plain")
    return badge("Passed", "yes") if gate.passed else badge("Failed", "no")


def status_counts(analysis: Analysis) -> str:
    """Say how many verdicts have each status."""
    counts = Counter(map(status_words, analysis.verdicts.values()))
    order = [*map(words, STATUSES), "not tested"]
    total = plural(len(analysis.verdicts), "registered prediction")
    if len(counts) == 1:
        return f"{total}: {'all ' * (len(analysis.verdicts) > 1)}{next(iter(counts))}."
    parts = [f"{counts[status]:,} {status}" for status in order if counts[status]]
    confirmed = [name for name, v in analysis.verdicts.items() if v.status == "confirmed"]
    if 0 < len(confirmed) <= 2:
        parts[0] += f" ({', '.join(confirmed)})"
    return f"{total}: {plain(short_list(parts))}."


def headline(result: Result) -> str:
    """Count the verdicts by status, or say why there are none."""
    if not result.verdicts:
        return no_verdicts(result)
    return f"{status_counts(result)} {sentence(result.withheld or '')}".strip()


def no_verdicts(result: Result) -> str:
    if result.estimands and not result.withheld:
        return f"{plural(len(result.estimands), 'estimate')}; no verdict was registered."
    return f"No verdicts. {sentence(result.withheld or '')}".strip()


def finding(clause: ClauseResult, labels: Labels, detail: Text, voice: Voice) -> Text:
    """Say whether a clause holds, with its estimate and then any `detail`."""
    found = estimate_text(clause.interval, bounds_of(clause), "", voice)
    found = join([found, effect_size(clause), detail], "; ")
    if sides := clause.compared:
        left, right = (side_name(side, labels) for side in sides)
        return left, " ", predicate(clause, right, voice), " (difference ", found, ")"
    claim = predicate(clause, "", voice)
    if clause.interval.test:
        unsure = voice.tensed("may or may not have", "could not be shown to have")
        claim = f"{voice.tensed('has', 'had') if clause.truth == 'true' else unsure} an effect"
    return subject_name(clause, labels), " ", claim, " (", found, ")"


def rule_in_words(verdict: VerdictResult, analysis: Analysis, labels: Labels) -> Text:
    """Say what a verdict with no label predicts. A rule whose logic is nested stays as written."""
    word, *others = verdict.connectives or ("and",)
    chained = word == "or" and len(tree_of(verdict.rule).operands) != len(verdict.clauses)
    if others or chained or word == "not" or not verdict.clauses:
        return code(verdict.rule)
    said: list[Text] = []
    for clause in verdict.clauses:
        sides = clause.operands or (Side(clause.subject),)
        left, right, *_ = [*(side_name(side, labels) for side in sides), ""]
        said.append(term_claim(clause, analysis, labels) or (left, " ", asked(clause, right)))
    return capitalised(join(said, ", ", f", {word} ")), "."


def directions(verdict: VerdictResult, analysis: Analysis, labels: Labels) -> Text:
    """Say which way each effect goes that a verdict's joint tests showed."""
    clauses = deciding_clauses(verdict) if is_judged(verdict) else ()
    found = (direction(clause, analysis, labels) for clause in clauses)
    return join((capitalised(each), ".") for each in found if each)


def deciding_clauses(verdict: VerdictResult) -> list[ClauseResult]:
    """List the clauses that give a verdict its status."""
    wanted = {_DECIDING[verdict.status]}
    if wanted <= {"true", "false"} and "not" in verdict.connectives:
        wanted = {"true", "false"}
    return [clause for clause in verdict.clauses if clause.truth in wanted]


def verdict_reason(
    verdict: VerdictResult, labels: Labels, decide: str, voice: Voice = REPORT, *, lead: Text = ""
) -> Text:
    """Explain a verdict's status by the clauses or gates that decided it.

    A `lead`, such as "It is refuted", is joined to the explanation, or else ended with a stop.
    """
    after: Text
    before, after = "", sentence(verdict.reason or "")
    if not verdict.tested:
        clauses: list[Text] = [why_untested(verdict)]
        after = ""
    elif verdict.status == "not_interpretable":
        clauses = [_blocked_by(verdict), verdict.not_computed]
    else:
        findings = [finding(clause, labels, "", voice) for clause in deciding_clauses(verdict)]
        clauses = [*_bayesian_grounds(verdict, decide, voice), first_findings(findings)]
        before, after = after, branches_taken(*(c.interval for c in verdict.clauses))
    clauses = list(filter(None, clauses))
    if lead and clauses and not before:
        lead = lead, ": ", clauses.pop(0)
    return join([lead and (lead, "."), before, *((capitalised(c), ".") for c in clauses), after])


def _bayesian_grounds(verdict: VerdictResult, decide: str, voice: Voice) -> Iterator[Text]:
    if verdict.factor and verdict.bayes_factor:
        needed = verdict.factor.threshold or 1
        bounds = f"; {exact(needed)} confirms it, and 1/{exact(needed)} refutes it"
        factor = Span("number", odds(verdict.bayes_factor, needed))
        yield f"its Bayes factor {voice.is_} ", factor, bounds * (decide == "factor")
    if decide in ("posterior", "both") and verdict.probability is not None:
        probability = Span("number", chance(verdict.probability))
        yield f"the rule's posterior probability {voice.is_} ", probability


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
    return ("it relies on ", join(named, " and ")) if named else ""


def blockers(gates: Sequence[str]) -> str:
    """Say in a table's cell which gates block an estimate, without their members."""
    families = [*dict.fromkeys(map(without_levels, gates))] if gates[1:] else gates
    return f"by {plain(short_list(families))}" if gates else ""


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


def cautioned(verdict: VerdictResult) -> dict[str, ClauseResult]:
    """Find, by their subjects, the clauses whose intervals have cautions."""
    clauses = verdict.clauses if is_judged(verdict) else ()
    return {clause.subject: clause for clause in clauses if clause.interval.cautions}


def own_cautions(verdict: VerdictResult) -> list[str]:
    """List the warnings that are about a verdict as a whole."""
    if not is_judged(verdict):
        return []
    said = [sentence(caution) for caution in verdict.own_cautions]
    if split := disagreement(verdict):
        said.append(split)
    return said + [
        f"Under a {prior} prior the posterior makes it {words(status)}."
        for prior, status in verdict.prior_sensitivity.items()
        if status not in (verdict.status, verdict.posterior_status)
    ]


def cautions(verdict: VerdictResult, *, but: Collection[str] = ()) -> list[str]:
    """List the warnings that are printed beside a verdict, `but` for those on some subjects."""
    return [
        f"{subject}: {cautions_about(clause.interval)}"
        for subject, clause in cautioned(verdict).items()
        if subject not in but
    ] + own_cautions(verdict)


def is_judged(verdict: VerdictResult) -> bool:
    return verdict.tested and verdict.status != "not_interpretable"
