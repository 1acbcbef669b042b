"""Each difference from the registration, and each mend, withdrawal and software correction."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from beforehand.audit.results import Change, Deviation, OtherVerdict, SoftwareCorrection
from beforehand.report import wording
from beforehand.report.document import Block, Bullets, Heading, Panel, Paragraph, TableBlock
from beforehand.report.inline import Text, aside, badge, code, join, strong
from beforehand.report.numbers import side_by_side_estimates, utc_time
from beforehand.result import Result
from beforehand.text import plural

_MOST_OPEN, _MOST_CARDS, _MOST_CHANGES = 6, 5, 8
_MOST_DIFFERENCES = 12
_GATE_BADGES = {True: badge("Passed", "yes"), False: badge("Failed", "no")}


def deviations_section(result: Result) -> Iterator[Block]:
    """The gravest come first, and are given in full. The others have their details folded."""
    if not result.deviations:
        return
    yield Paragraph(
        "The program finds these by comparing the frozen registration with the record and the "
        "data. The author can give a reason for one, but cannot remove it."
        + " Where one allows another analysis, that is compared with the verdicts as reported."
        * any(deviation.reading for deviation in result.deviations),
        "guide",
    )
    for place, deviation in enumerate(result.deviations):
        mark = "" if deviation.explained else badge("Not explained", "caution")
        title = join([strong(wording.deviation_title(deviation)), code(deviation.id), mark])
        summary, details = Paragraph(deviation.summary), list(_card(deviation))
        if place < _MOST_CARDS:
            yield Panel(title, [summary, *details], "card", deviation.id)
        else:
            fold = Panel("Details", details, is_open=deviation.changes_a_verdict)
            yield Panel(title, [summary, fold], "entry", deviation.id)


def changes_table(name: str, changes: Sequence[Change]) -> TableBlock:
    """Set what was registered beside what replaced it."""
    widths = (2, 4, 4) if any(change.before for change in changes) else (2, 1, 7)
    rows = list(map(_change, changes))
    return TableBlock(name, ["Where", "Before", "After"], rows, "changes", widths)


def _change(change: Change) -> list[Text]:
    place, before, after = wording.place_name(change.place), change.before, change.after
    if change.place != "prose":
        return [place, *(aside("absent") if side is None else side for side in (before, after))]
    # Its lines were wrapped for a wider page, and the words that differ are easily missed.
    old, new = (re.sub(r"(?<=\S)\n(?=\w)", " ", side or "").split(" ") for side in (before, after))
    sides: tuple[list[Text], list[Text]] = [], []
    for action, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
        for side, words in zip(sides, (" ".join(old[i:j]), " ".join(new[k:m])), strict=True):
            side.append(
                strong(words) if words and action != "equal" and before and after else words
            )
    return [place, *(join(side) or aside("absent") for side in sides)]


def _card(deviation: Deviation) -> Iterator[Block]:
    facts = facts_of(deviation)
    if deviation.changes:
        del facts["Registered"], facts["What happened"]
        name, changes = f"Changes in {deviation.id}", deviation.changes
        yield changes_table(name, changes[:_MOST_CHANGES])
        if others := changes[_MOST_CHANGES:]:
            yield Panel(plural(len(others), "more change"), [changes_table(name, others)])
    yield Bullets([(strong(f"{heading}:"), " ", fact) for heading, fact in facts.items()])
    said = wording.effect_sentences(deviation)
    lead = f"{wording.reading_lead(deviation)}:" if said else ""
    yield Paragraph(join([strong("Effect on the verdicts."), deviation.consequence, lead]))
    if said:
        shown = max(_MOST_OPEN, sum(effect.change != "numbers" for effect in deviation.effects))
        yield Bullets(said[:shown])
        if rest := said[shown:]:
            yield Panel("The rest", [Bullets(rest)])
    if len(deviation.touches) > 1 and not deviation.changes:
        yield Panel("The rows, settings and files concerned", [Bullets(deviation.touches)])


def facts_of(deviation: Deviation) -> dict[str, str]:
    """Give what journals ask of a deviation, under their headings."""
    time = utc_time(deviation.time) if deviation.time else "The time is not on record"
    return {
        "Registered": deviation.registered,
        "What happened": deviation.actual,
        "When": f"{time}, {wording.SEEN[deviation.results_seen]}.",
        "Author's reason": " ".join(map(wording.sentence, deviation.reasons)) or "None was given.",
    }


def side_by_side(
    result: Result, others: Mapping[str, Mapping[str, OtherVerdict]], omitted: str
) -> TableBlock:
    """Tabulate the verdicts beside other readings; `omitted` fills a cell with no status."""
    names = dict.fromkeys(
        [*result.verdicts, *(name for other in others.values() for name in other)]
    )
    rows = [
        [
            strong(name),
            wording.verdict_badge(result.verdicts[name]) if name in result.verdicts else "none",
            *(
                wording.status_badge(other[name].status) if name in other else omitted
                for other in others.values()
            ),
        ]
        for name in names
        if any(name in other for other in others.values())
    ]
    return TableBlock("Verdicts side by side", ["Verdict", "As reported", *others], rows, "wordy")


def corrections_section(result: Result) -> Iterator[Block]:
    if result.mends:
        yield Heading("Mended data")
        yield Paragraph(
            "The verdicts rest on the mended data. A mend is no deviation if it came before any "
            "results were seen.",
            "guide",
        )
        yield _mends_table(result)
    if stood := result.verdicts_as_they_stood:
        before = {name: OtherVerdict(status=status) for name, status in stood.items()}
        yield side_by_side(result, {"As it stood before": before}, "none")
    for place, mend in enumerate(result.mends, 1):
        if mend.cells:
            yield Panel(f"The cells that mend {place} changed", [Bullets(mend.cells)])
    if result.withdrawals:
        yield Heading("Withdrawn by the author")
        reasons: dict[str, list[str]] = defaultdict(list)
        for each in result.withdrawals:
            reasons[each.reason].append(f"{utc_time(each.time)}: {each.summary}")
        for reason, acts in reasons.items():
            yield Bullets(acts)
            yield Paragraph(f"The author's reason: {wording.sentence(reason)}")
    for correction in result.software_corrections:
        yield Heading(f"Software correction since {correction.software}")
        yield Paragraph(
            "The data and the registration are the same, so this is no deviation. A later release "
            "can withdraw a verdict, but never award one. The table lists all that differs.",
            "guide",
        )
        table = software_table(correction, result.software)
        shown = len(correction.verdicts) if table.rows[_MOST_DIFFERENCES:] else len(table.rows)
        if shown:
            yield replace(table, rows=table.rows[:shown])
        if rest := table.rows[shown:]:
            title = plural(len(rest), "more difference" if shown else "difference")
            yield Panel(title, [replace(table, rows=rest)])


def _mends_table(result: Result) -> TableBlock:
    """Tabulate what was mended, when and why."""
    rows: list[list[Text]] = [
        [
            (strong(f"{place}. {mend.kind.capitalize()}"), aside(wording.sentence(mend.summary))),
            (utc_time(mend.time), aside(wording.SEEN[mend.after_look])),
            wording.sentence(mend.reason),
        ]
        for place, mend in enumerate(result.mends, 1)
    ]
    return TableBlock("Mends", ["Mend", "When", "Author's reason"], rows, "wordy", (4, 2, 3))


def software_table(correction: SoftwareCorrection, software: str) -> TableBlock:
    """Tabulate what another release recorded beside what this one computes."""
    rows: list[list[Text]] = [
        [strong(name), *map(wording.status_badge, (pair.recorded, pair.recomputed))]
        for name, pair in correction.verdicts.items()
    ]
    for name, gate in correction.gates.items():
        rows.append([f"Gate {name}", _GATE_BADGES[gate.recorded], _GATE_BADGES[gate.recomputed]])
    for name, pair in correction.estimands.items():
        rows.append([name, *side_by_side_estimates(pair.recorded, pair.recomputed)])
    headings = ["Of", f"Recorded by {correction.software}", f"Computed by {software}"]
    return TableBlock("Software correction", headings, rows, "wordy", (1, 1, 1))
