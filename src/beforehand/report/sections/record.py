"""The sections that show the record: attempts, timeline, amendments and the frozen registration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import indent

from beforehand.audit.changes import flattened
from beforehand.audit.results import AttemptSummary, Deviation, Evidence, Version
from beforehand.report import wording
from beforehand.report.document import Block, Heading, Panel, Paragraph, Prose, TableBlock
from beforehand.report.inline import Span, Text, aside, badge, code, join, strong
from beforehand.report.numbers import utc_time
from beforehand.report.sections.deviations import changes_table, side_by_side
from beforehand.result import Result
from beforehand.text import plural

_ROLES = {
    "registered": "The verdicts rest on it",
    "pilot": "Disclosed, and kept out of the verdicts",
    "superseded": "A later attempt replaced it",
    "retracted": "Its files were taken back, and are kept out of the verdicts",
    "further": "It came after the registered one, and is kept out of the verdicts",
}


def attempts_section(result: Result) -> Iterator[Block]:
    if not result.attempts:
        return
    yield Paragraph("Every run and every file of data on the record, used or not.", "guide")
    rows = [
        [
            strong(attempt.name),
            (attempt.role.capitalize(), aside(_ROLES[attempt.role])),
            utc_time(attempt.time),
            (f"{attempt.rows:,}", aside("" if attempt.complete else "unfinished")),
            join(attempt.failed_gates, ", "),
        ]
        for attempt in result.attempts
    ]
    yield TableBlock(
        "Attempts", ["Attempt", "Role", "Begun", "Rows", "Failed gates"], rows, "wordy"
    )
    if others := {f"{a.name} ({a.role})": a.verdicts for a in result.attempts if a.verdicts}:
        yield Heading("What the other attempts gave")
        yield side_by_side(result, others, "none")
    for attempt in result.attempts:
        if any(attempt.provenance.values()):
            yield Panel(f"What really ran in {attempt.name}", [_provenance(attempt)])


def _provenance(attempt: AttemptSummary) -> TableBlock:
    """List each recorded fact once, under the jobs that it holds for."""
    jobs: dict[str, list[str]] = defaultdict(list)
    for job, found in attempt.provenance.items():
        for name, value in flattened(found).items():
            jobs[f"{name}: {value}"].append(job)
    facts: dict[str, list[str]] = defaultdict(list)
    for fact, own in jobs.items():
        facts["All jobs" if len(own) == len(attempt.provenance) else ", ".join(own)].append(fact)
    rows = [[which, "; ".join(own)] for which, own in facts.items()]
    return TableBlock(f"What ran in {attempt.name}", ["Jobs", "Facts"], rows, "wordy", (1, 2))


_MOST_OPEN = 16


def record_section(result: Result) -> Iterator[Block]:
    yield from _evidence(result.evidence)
    if result.timeline:
        yield Heading("Timeline")
        rows: list[list[Text]] = [
            [Span("number", utc_time(m.time, seconds=True)), m.text] for m in result.timeline
        ]
        table = TableBlock("Timeline", ["When", "What"], rows, "wordy", (1, 3))
        yield table if len(rows) <= _MOST_OPEN else Panel(plural(len(rows), "event"), [table])
    if result.versions[1:]:
        yield Heading("Amendments")
        yield from (_amendment(each, result.deviations) for each in result.versions[1:])
    yield Heading("To check this report")
    yield Paragraph(
        (
            "With the study's folder, ",
            code(f"beforehand verify {result.study}"),
            " rechecks every hash and recomputes every verdict. It runs none of the author's code.",
        )
    )
    hashes: list[list[Text]] = [
        [
            f"Version {v.number}" + " (the one analysed)" * (v.number == result.version),
            code(v.digest),
        ]
        for v in result.versions
    ]
    hashes.append(["Head of the ledger", code(result.ledger_head)])
    if result.evidence.commit:
        hashes.append(["Git commit", code(result.evidence.commit)])
    yield TableBlock("Hashes", ["Of", "Hash"], hashes, "wordy", (1, 3))


def _evidence(evidence: Evidence) -> Iterator[Block]:
    yield Paragraph((strong(f"Evidence of time: {evidence.strongest}."), " ", evidence.statement))
    if evidence.stamps:
        rows = [
            [
                stamp.authority,
                utc_time(stamp.time, seconds=True),
                f"the first {plural(stamp.events, 'event')}",
                "yes" if stamp.covers_registration else "no",
                badge("Valid", "yes") if stamp.valid else badge("Not valid", "no"),
            ]
            for stamp in evidence.stamps
        ]
        headings = ["Authority", "Stamped", "Covers", "Plan, before any data", "Token"]
        yield TableBlock("Timestamps", headings, rows, "wordy")


def _amendment(version: Version, deviations: Sequence[Deviation]) -> Panel:
    timing = badge("After data", "caution") if version.after_data else badge("Before data", "yes")
    frozen, content = f"Frozen {utc_time(version.time)}.", list[Block]()
    same = (
        d.id for d in deviations if d.kind == "amended_after_data" and d.changes == version.changes
    )
    if version.after_data and (deviation := next(same, None)):
        content.append(Paragraph((frozen, " It is the deviation ", code(deviation), ".")))
    else:
        content.append(
            Paragraph(f"{frozen} Reason: {wording.sentence(version.reason or 'none given')}")
        )
        table = changes_table(f"Changes in version {version.number}", version.changes)
        content += [Panel("Changes", [table])] * bool(version.changes)
    return Panel((strong(f"Version {version.number}"), " ", timing), content, "entry")


def registration_section(result: Result) -> Iterator[Block]:
    yield Paragraph(
        f"Version {result.version}, in the author's words, as it was frozen. The program "
        f"executed its contract blocks{', their scripts' * bool(result.contract.scripts)} and "
        "nothing else.",
        "guide",
    )
    yield Prose(result.registration)
    for name, source in result.contract.scripts.items():
        yield Panel(f"The script {name}, as frozen", [Prose(indent(source, "    "))])
    settings = result.contract.model_dump(
        mode="json", include={"interval", "bayes", "decide", "run"}
    )
    table = TableBlock("Settings", ["Setting", "Value"], list(flattened(settings).items()))
    yield Panel("Every setting as frozen, defaults included", [table])
