"""What each status means, its badge, and how many verdicts have it."""

from collections import Counter

from beforehand.analysis.results import (
    Analysis,
    GateResult,
    Status,
    VerdictResult,
)
from beforehand.report.inline import (
    Span,
    Tone,
    badge,
    plain,
)
from beforehand.report.wording.names import sentence, short_list
from beforehand.result import Result
from beforehand.text import plural, words

STATUSES: dict[Status, tuple[Tone, str]] = {
    "confirmed": ("yes", "the data support the rule across their whole range of uncertainty"),
    "refuted": ("no", "the data contradict the rule across their whole range of uncertainty"),
    "inconclusive": ("open", "the data leave the rule open, which is no evidence against it"),
    "not_interpretable": (
        "blocked",
        "a check failed or it was withdrawn, so it says nothing either way",
    ),
}
BY_FACTOR: dict[Status, str] = {
    "confirmed": "the Bayes factor for the rule reaches the registered threshold",
    "refuted": "the Bayes factor against the rule reaches the registered threshold",
}


def stage_not_run(stage: str) -> str:
    return f"Its stage, {stage}, was not run or does not count."


def status_badge(status: Status) -> Span:
    return badge(words(status).capitalize(), STATUSES[status][0])


def verdict_badge(verdict: VerdictResult) -> Span:
    return badge("Not tested", "plain") if verdict.skipped_stage else status_badge(verdict.status)


def gate_badge(gate: GateResult) -> Span:
    if gate.skipped_stage:
        return badge("Not tested", "plain")
    return badge("Passed", "yes") if gate.passed else badge("Failed", "no")


def status_counts(analysis: Analysis) -> str:
    """Say how many verdicts have each status."""
    counts = Counter(verdict_badge(verdict).text.lower() for verdict in analysis.verdicts.values())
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
