"""What the commands say, in a terminal or in a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from beforehand.calls import Blank, argument, call
from beforehand.text import aligned, plural, printable, words

if TYPE_CHECKING:
    from beforehand.audit.results import Deviation, Stamp
    from beforehand.planning.check.findings import Finding
    from beforehand.planning.preview.results import Preview
    from beforehand.prose.papers import PaperAudit
    from beforehand.scripts import Script
    from beforehand.study.collect.addition import Addition
    from beforehand.study.outcomes import (
        Correction,
        Erasure,
        Freezing,
        Labelling,
        Merge,
        Pilot,
        PlannedJob,
        Retraction,
        Verification,
    )


_MOST_LISTED = 20


def short_path(path: Path) -> str:
    """A path from the current folder, if it lies below it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def freezing(frozen: Freezing) -> str:
    lines = [f"Froze {frozen.study}, version {frozen.version}. SHA-256 {frozen.digest}"]
    if frozen.with_power:
        lines.append("The power simulation is frozen with it.")
    if frozen.with_calibration:
        lines.append("The error rates that `preview` measured are frozen with it.")
    if frozen.stamp:
        lines.append(stamp(frozen.stamp))
    if frozen.after_data:
        lines.append(f"Data came first, so this is a deviation: {call('audit', frozen.study)}")
    else:
        then = call("run", frozen.study) if frozen.runs else call("add", frozen.study, Blank.FILE)
        lines.append(f"Next: {then}")
    return "\n".join(lines)


def stamp(stamped: Stamp) -> str:
    return f"Timestamped at {stamped.time} by {stamped.authority}"


def addition(added: Addition, study: str) -> str:
    if added.pilot:
        return f"{added.text()}\n\n{pilot(added.pilot)}"
    hint = f"Once all the data are in: {call('report', study)}"
    if added.flow.unlabelled_rows:
        hint = f"Once all the data are in: {call('label', study)}"
    elif added.planned_looks:
        hint = f"To see whether to go on: {call('status', study)}"
    return f"{added.text()}\n{hint}" if added.rows else added.text()


def labelling(done: Labelling, study: str) -> str:
    of_pilot = {"pilot": True} if done.pilot else {}
    if done.sheet:
        sheet = short_path(done.sheet)
        return (
            f"Wrote {plural(done.unlabelled, 'row')} to {sheet}, shuffled and blind. Have the "
            f'column "{done.column}" filled in, then: {call("label", study, sheet, **of_pilot)}'
        )
    lines = [f"Recorded {plural(done.recorded, 'label')}."] * bool(done.recorded)
    if done.changed:
        lines.append(f"{done.changed:,} replaced another: a deviation, which your reason explains.")
    if done.unlabelled:
        lacking = f"{done.unlabelled:,} of the {done.drawn:,} drawn rows"
        again = call("label", study, **of_pilot)
        return "\n".join([*lines, f"Still unlabelled: {lacking}. Next: {again}"])
    after = call("power" if done.pilot else "report", study, **of_pilot)
    return "\n".join([*lines, f"Every drawn row has its label. Next: {after}"])


def findings(found: Sequence[Finding], path: Path) -> str:
    lines = [f"{short_path(path)}:{finding.line}: {finding.text()}" for finding in found]
    if problems := sum(finding.problem for finding in found):
        lines.append(
            f"Problems: {problems}. Mend each, or give its [kind] a reason under `accept`."
        )
    return "\n".join(lines if problems else [*lines, "No problems."])


def preview(shown: Preview) -> str:
    report, manuscript = map(short_path, (shown.report, shown.manuscript))
    return f"{shown.text()}\n\nReport: {report}\nManuscript: {manuscript}"


def allowed(scripts: Sequence[Script]) -> str:
    lines = (f"Allowed {each.name}, with the digest {each.digest[:16]}." for each in scripts)
    return "\n".join(map(printable, lines))


def drafted(path: Path) -> str:
    from beforehand.contract.markdown import open_questions

    lines = [f"Wrote {short_path(path)}. Read each block against its quotation."]
    if questions := open_questions(path.read_text("utf-8")):
        lines.append("It cannot be frozen until these are answered:")
    lines += (f"{short_path(path)}:{line}: {question}" for line, question in questions)
    return "\n".join([*lines, f"Then: {call('check', path.stem)}"])


def paper(audit: PaperAudit) -> str:
    lines = [
        f"The paper, model-read by {audit.model}. This changes no verdict. "
        f"Numbers compared: {audit.numbers_compared}. Findings: {len(audit.findings)}."
    ]
    for finding in audit.findings:
        lines += [f"{finding.kind}: {finding.message}", f"  “{finding.quotation}”"]
    lines += (f"not checked: {fault}" for fault in audit.unchecked)
    return "\n".join(map(printable, lines))


def pilot(found: Pilot) -> str:
    from beforehand.report.terminal import estimates_text

    return (
        f"{found.attempt} is on the record, and counts for no verdict.\n\n{estimates_text(found)}"
    )


def jobs(planned: Sequence[PlannedJob]) -> str:
    rows = [
        (
            job.name,
            ", ".join(job.tables),
            job.stage or "",
            "" if job.tokens is None else f"{job.tokens:,}",
            "" if job.memory_bytes is None else f"{job.memory_bytes / 1e9:.1f} GB",
            "" if job.seconds is None else _duration(job.seconds),
        )
        for job in planned
    ]
    table = aligned([("job", "tables", "stage", "tokens", "memory", "time"), *rows])
    if timed := [job.seconds for job in planned if job.seconds is not None]:
        which = "in all" if len(timed) == len(planned) else "for the jobs that have an estimate"
        return f"{table}\n\nAbout {_duration(sum(timed))} {which}, on this machine."
    return table


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def deviations(found: Sequence[Deviation], study: str) -> str:
    parts = ["\n".join(map(printable, _deviation(deviation))) for deviation in found]
    if unexplained := [deviation for deviation in found if not deviation.explained]:
        parts.append(
            f"{len(unexplained)} not explained. To give a reason: "
            + call("explain", study, unexplained[0].id, reason="…")
        )
    return "\n\n".join(parts) or "No deviations."


def _deviation(deviation: Deviation) -> Iterator[str]:
    from beforehand.report import wording as words  # only `audit` needs it
    from beforehand.report.terminal import wrapped

    yield f"{deviation.id}  {deviation.kind}  {'' if deviation.explained else 'not '}explained"
    yield f"  {deviation.summary}"
    yield f"  registered: {deviation.registered}"
    yield f"  actual:     {deviation.actual}"
    if deviation.time:
        yield f"  when:       {deviation.time}, {words.SEEN[deviation.results_seen]}"
    yield from (f"  reason:     {reason}" for reason in deviation.reasons)
    said = words.effect_sentences(deviation)
    lead = f" {words.reading_lead(deviation)}:" if said else ""
    yield from wrapped((deviation.consequence + lead).strip(), "  effect:     ")
    for each in said:
        yield from wrapped(each, " " * 14 + "- ")


def verification(found: Verification) -> str:
    lines = [f"{found.study} {'verifies' if found.sound else 'does NOT verify'}."]
    lines += (f"  {problem}" for problem in found.problems)
    lines.append(f"Checked {plural(found.events, 'event')} and {plural(found.files, 'file')}.")
    if found.absent_files:
        absent = plural(found.absent_files, "file")
        lines.append(f"This copy leaves out {absent} of model weights or posterior draws.")
    lines += found.notes
    if found.verdicts:
        lines.append(f"Verdicts, recomputed{' and compared with result.json' * found.compared}:")
        rows = [
            (f"  {printable(name)}", "not tested" if name in found.untested else words(status))
            for name, status in found.verdicts.items()
        ]
        lines += aligned(rows).splitlines()
    lines += (line for correction in found.software_corrections for line in correction.lines())
    lines.append(f"Evidence of time: {found.evidence.strongest}. {found.evidence.statement}")
    lines += (
        f"Deviation {d.id}{'' if d.explained else ', not explained'}: {d.summary}"
        + "".join(f" Reason: {reason}" for reason in d.reasons)
        for d in found.deviations
        if d.summary not in found.problems
    )
    return "\n".join(map(printable, lines))


def correction(done: Correction, study: str) -> str:
    if not done.rows:
        return f"{done.attempt} holds these rows already; nothing was corrected."
    cells, rows = plural(len(done.cells), "cell"), plural(done.rows, "row")
    lines = [f"Corrected {cells} in {rows} of {done.attempt}:", *_listed(done.cells)]
    return "\n".join([*lines, _consequence(done.after_look, study)])


def retraction(done: Retraction, study: str) -> str:
    said = (
        f"Retracted {plural(done.rows, 'row')} from {' and '.join(done.attempts)}. They stay stored"
    )
    if done.pilot:
        return f"{said}. If you add them as data, they count as seen, which is a deviation."
    cap = " An attempt that was superseded still limits its successor's verdicts." * done.superseded
    return f"{said}, and count for no verdict.{cap}\n{_consequence(done.after_look, study)}"


def erasure(done: Erasure, study: str) -> str:
    rows = " and ".join(f"{plural(n, 'row')} from {attempt}" for attempt, n in done.rows.items())
    lines = [
        f"Erased {rows}." if rows else "No stored table holds this unit any more.",
    ]
    if done.namesakes:
        option = "drop" if done.namesakes[0].startswith("attempt") else "add"
        lines.append(
            f"This id also occurs in {' and '.join(done.namesakes)}, where it was taken to be "
            f"someone else's. If it is the same person's, {option} {argument('pilot', True)} "
            "and erase it again."
        )
    if done.redacted_events:
        events = plural(done.redacted_events, "ledger event")
        lines.append(
            f"Redacted {events}. Wherever text named the unit, it now says {done.stand_in}."
        )
    for heading, files in (
        ("Rewrote:", done.rewritten),
        ("Deleted, since they were derived from its rows:", done.deleted),
        ("These could not safely be changed, and may still name the unit:", done.remaining),
        ("These are not the study's to change, and may hold the unit:", done.copies),
    ):
        lines += [heading, *(f"  {printable(file)}" for file in files)] if files else []
    history = (
        f"git history: {plural(done.commits, 'commit')} changed data/{study}. Rewrite the history "
        "(as with git filter-repo), and then every clone and remote"
        if done.commits
        else "any git commit or backup of this study; no commit here has its data"
    )
    places = [history, "bundles and reports that you sent", "your files outside the workspace"]
    lines += ["The unit may still be in:", *_listed(places)]
    return "\n".join(
        [*lines, _consequence(done.after_look, study)]
        if any(name.startswith("attempt") for name in done.rows)
        else lines
    )


def merge(done: Merge) -> str:
    lines = [
        f"Joined the ledgers of {done.study}, and kept all {plural(done.events, 'event')}."
        if done.joined
        else f"The ledger of {done.study} is whole, and needed no joining."
    ]
    if done.renamed:
        lines.append("Both clones had used these names, so the later use was renamed:")
        lines += _listed([f"{old} → {new}" for old, new in done.renamed.items()])
    lines.append("If git is waiting, `git add` this study's files and finish the merge or rebase.")
    return "\n".join([*lines, f"Next: {done.next}"])


def _consequence(after_look: bool, study: str) -> str:
    if after_look:
        return (
            "Results had been seen, so this is a deviation, which your reason explains. "
            f"Next: {call('report', study)}"
        )
    return "No results had been seen, so this is disclosed, and is no deviation."


def _listed(items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - _MOST_LISTED:,} more"] if len(items) > _MOST_LISTED else []
    return [f"  {printable(item)}" for item in (*items[:_MOST_LISTED], *more)]
