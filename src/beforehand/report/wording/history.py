"""Mends, withdrawals, planned looks and software corrections, each in a sentence."""

from beforehand.analysis.results import (
    Looks,
)
from beforehand.audit.results import MendSummary, SoftwareCorrection, Withdrawal
from beforehand.nouns import counted
from beforehand.report.inline import (
    plain,
)
from beforehand.report.wording.names import sentence, short_list
from beforehand.report.wording.statuses import STATUSES
from beforehand.result import Result
from beforehand.text import words


def as_they_stood(result: Result) -> str:
    """Give the verdicts that had been shown before a mend, by status."""
    stood, groups = result.verdicts_as_they_stood, []
    for status in STATUSES:
        if names := [name for name in stood if stood[name] == status]:
            verb = "were" if names[1:] else "was"
            groups.append(f"{plain(short_list(names, 8))} {verb} {words(status)}")
    return f"Before the data were mended, {'; '.join(groups)}." if groups else ""


def with_reason(event: MendSummary | Withdrawal) -> str:
    """Say what the author did, and why."""
    when = ""
    if isinstance(event, MendSummary):
        when = f" That was {'after' if event.after_look else 'before any'} results were seen."
    return f"{sentence(event.summary)}{when} The author's reason: {sentence(event.reason)}"


def disclosures(result: Result) -> list[str]:
    """List every mend and withdrawal, and the verdicts as they stood before."""
    said = [*map(with_reason, result.mends), as_they_stood(result)]
    return [text for text in (*said, *map(with_reason, result.withdrawals)) if text]


def current_look(looks: Looks) -> str:
    """Name the look that gives the headline, as in "look 2 of 3, at 100 units"."""
    if not looks.units:
        return "no look yet"
    place = sum(step.reached for step in looks.steps)
    of = f" of {len(looks.steps)}" * (len(looks.steps) > place)
    return f"look {place}{of}, at {counted(looks.units, looks.unit)}"


def corrected(correction: SoftwareCorrection) -> str:
    """Say what another release recorded, where this one computes something else."""
    changes = [
        f"{name} was {words(pair.recorded)} then, and comes out {words(pair.recomputed)}"
        for name, pair in correction.verdicts.items()
    ]
    listed = f"{plain(short_list(changes))}. " * bool(changes)
    lead = f"The result that {correction.software} recorded differs from this one."
    return f"{lead} {listed}{correction.consequence}"
