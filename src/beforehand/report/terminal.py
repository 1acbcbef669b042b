"""Results as text for a terminal."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import TYPE_CHECKING

from beforehand.analysis.results import Analysis, GateResult
from beforehand.audit.results import SoftwareCorrection
from beforehand.contract import Contract
from beforehand.report import trust, wording
from beforehand.report.conclusion import Conclusion, conclusion
from beforehand.report.document import TableBlock
from beforehand.report.drawing import Drawing
from beforehand.report.inline import Text, join, plain
from beforehand.report.numbers import exact, level
from beforehand.report.overview import studied
from beforehand.report.predictions import Prediction, predictions
from beforehand.report.sections import models
from beforehand.report.wording import beside_verdict
from beforehand.report.wording.robustness import robustness_summary, robustness_warning
from beforehand.result import Result
from beforehand.text import capital, plural, printable

if TYPE_CHECKING:
    from beforehand.analysis.quality import DataQuality, TableQuality

_WIDTH = 100
_MOST_LISTED = 12
_GIVEN_IN_FULL = ("deviations", "corrections", "looks", "robustness")
_MOST_MODELS = 3


def summary(result: Result) -> str:
    """Give the first screen as text: the conclusion, its estimates, and what should temper it."""
    # The failed gates and the deviations are each given once, further down.
    listed = [each for each in predictions(result, with_causes=False) if each.standing]
    found = conclusion(result)
    said = found.caveats
    secondary = [each for each in listed if not each.primary and listed[0].primary]
    parts = [wrapped(result.contract.title), list(_conclusion(found, listed))]
    if len(listed) == 1:
        parts[-1] += _predictions(listed, said)
    elif listed:
        leading = listed[: len(listed) - len(secondary)]
        parts.append(["Primary verdicts:"] * bool(secondary) + [*_predictions(leading, said)])
    else:
        parts.append(list(_estimates(result)))
    grounds = wrapped(f"Studied: {studied(result)}.") if result.flows else []
    if fragile := robustness_summary(result):
        grounds += wrapped(f"Robustness: {fragile}", "! " * bool(robustness_warning(result)))
    if (looks := result.looks) and looks.level:
        nominal = f"This is {wording.current_look(looks)}, with intervals at {level(looks.level)}."
        grounds += wrapped(f"{nominal} {looks.advice}")
    parts.append([*grounds, *_alerts(result), *_deviations(result)])
    disclosed = [*map(wording.with_reason, result.mends), wording.as_they_stood(result)]
    disclosed += (f"{note.title} {note.text}" for note in trust.withdrawals(result))
    parts.append([line for text in disclosed for line in wrapped(text)])
    parts += map(_software_correction, result.software_corrections)
    if secondary:
        parts.append(["Secondary verdicts:", *_predictions(secondary)])
    parts += _models(result, result.contract) if result.flows else ()
    if (added := result.exploratory) and added.verdicts:
        parts.append(
            ["Exploratory, added after data:", *_exploratory(added, result.contract.decide)]
        )
    return _paragraphs(parts)


def estimates_text(analysis: Analysis) -> str:
    """List every estimate and every gate, as is done for a pilot."""
    return _paragraphs(
        [list(_estimates(analysis)), *_models(analysis, None), list(_gates(analysis))]
    )


def quality_text(quality: DataQuality) -> str:
    """Describe each table's rows, exclusions, empty cells and ranges, for `report --blind`."""
    parts = [
        [f"Data quality of {printable(quality.study)}. It shows no estimate, so is not a look."]
    ]
    parts += (list(_quality(name, table)) for name, table in quality.tables.items())
    return _paragraphs(parts if quality.tables else [*parts, ["There are no data yet."]])


def _quality(name: str, table: TableQuality) -> Iterator[str]:
    flow, planned, most = table.flow, table.planned_units, table.most_units
    yield printable(f"Table {name}") + (
        f", planned for {f'{planned:,} to ' * bool(most)}{table.noun.counted(most or planned)}"
        if planned
        else ""
    )
    steps = [(step.label_for(table.noun), step.rows, step.units) for step in flow.steps]
    counts = [("Read", flow.rows_read, flow.units_read), *steps, ("Left", flow.rows, flow.units)]
    units = capital(table.noun.many)
    yield from _aligned(
        [("Step", "Rows", units), *((step, f"{r:,}", f"{u:,}") for step, r, u in counts)]
    )
    yield ""
    columns = [
        (name, c.kind, f"{c.empty:,}", *("" if x is None else exact(x) for x in (c.low, c.high)))
        for name, c in table.columns.items()
    ]
    yield from _aligned([("Column", "Type", "Empty", "Lowest", "Highest"), *columns])
    if flow.examples:
        yield from ("", "  Absent or empty:")
    for example in flow.examples:
        yield from wrapped(example, "  - ")
    yield from wrapped(flow.warning_for(table.noun) or "", "  ! ")


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Lay out a table, with its first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        yield printable("  " + "  ".join(cells)).rstrip()


def _paragraphs(parts: Iterable[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def wrapped(text: Text, lead: str = "") -> list[str]:
    return textwrap.wrap(
        printable(plain(text)),
        max(_WIDTH, len(lead) + 50),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _conclusion(found: Conclusion, listed: Sequence[Prediction]) -> Iterator[str]:
    yield from wrapped(found.lead)
    for statement in found.statements:
        first, *others = (
            join([join([wording.words(each.standing), each.scope]), each.qualifier], ", ")
            for each in statement.outcomes
        )
        claim = "" if statement.is_finding else statement.claim  # the list gives it
        lines: list[Text] = [(statement.name, ": ", first, "."), claim]
        outcome = statement.outcomes[0]
        unqualified = statement.confirmed and not (outcome.scope or outcome.qualifier)
        if len(listed) == 1 and unqualified:  # its line in the list follows at once
            lines = [claim, ""]
        elif claim and statement.confirmed and not found.statements[1:]:  # it is the conclusion
            lines.reverse()
        elif claim and not statement.confirmed:  # it is quoted, so it can follow its status
            lines = [join(lines), ""]
        yield from (*wrapped(lines[0]), *wrapped(lines[1], "  "))
        for other in others:
            yield from wrapped((wording.capitalised(other), "."), "  ")
        for caveat in statement.caveats:
            yield from wrapped(f"Caveat: {caveat}", "  ")
    yield from wrapped(found.evidence)


def _predictions(listed: Sequence[Prediction], said: Collection[str] = ()) -> Iterator[str]:
    """List verdicts. What several share is given once, and a caveat not at all if it was `said`."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    notes: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for each in listed:
        alike[wording.words(each.standing or ""), plain(each.outcome)].append(each.name)
        for caveat in each.caveats:
            if caveat not in said:
                notes[True, caveat].append(each.name)
        for caution in each.cautions:
            notes[False, caution].append(each.name)
    width = max((len(status) for status, _ in alike), default=0) + 4
    for (status, outcome), names in alike.items():
        yield from wrapped((", ".join(names), ": ", outcome), f"  {status}".ljust(width))
        for is_caveat, text in [note for note, holders in notes.items() if holders == names]:
            del notes[is_caveat, text]
            yield from wrapped("Caveat: " * is_caveat + text, " " * width + "! " * (not is_caveat))
    for (is_caveat, text), names in notes.items():
        which = wording.member_names(names) if len(names) < len(listed) else "all"
        opening, lead = ("Caveat for ", "  ") if is_caveat else ("For ", "  ! ")
        yield from wrapped((opening, which, ": ", text), lead)


def _partial_blocks(result: Result) -> Iterator[str]:
    """Say which verdicts a failed gate blocks, unless it blocks all that are blocked."""
    blocked = {
        name: verdict
        for name, verdict in result.verdicts.items()
        if verdict.status == "not_interpretable" and verdict.blocked_by
    }
    verdicts: dict[str, dict[str, None]] = defaultdict(dict)
    for name, verdict in blocked.items():
        for gate in verdict.blocked_by:
            verdicts[result.gates[gate].family if gate in result.gates else gate][name] = None
    gates: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for gate, own in verdicts.items():
        gates[tuple(own)].append(f"“{gate}”")
    for names, failed in gates.items():
        if len(names) < len(blocked):
            said = "The failure of ", wording.short_list(failed), " blocks "
            yield from wrapped((*said, wording.member_names(names), "."))


def _exploratory(analysis: Analysis, decide: str) -> Iterator[str]:
    listed = [
        Prediction(
            name,
            None,
            verdict.rule,
            wording.standing_of(verdict),
            join([wording.verdict_reason(verdict, {}, decide), beside_verdict(verdict, analysis)]),
            tuple(wording.cautions(verdict)),
            caveats=tuple(wording.caveats(verdict)),
        )
        for name, verdict in analysis.verdicts.items()
    ]
    return _predictions(listed)


def _estimates(analysis: Analysis) -> Iterator[str]:
    shown = {name: found for name, found in analysis.estimands.items() if not found.skipped_stage}
    if shown:
        yield "Estimates:"
    bounds = wording.bounds_on(analysis)
    width = min(max(map(len, shown), default=0), 48)
    for name, found in shown.items():
        blocked = "" if found.interpretable else " (blocked)"
        lead = f"  {printable(name):{width}}  "
        yield from wrapped((wording.estimate_text(found, bounds[name]), blocked), lead)


def _models(analysis: Analysis, contract: Contract | None) -> Iterator[list[str]]:
    """Say what was fitted. The first few fits get their tables too."""
    fits = wording.tested_models(analysis)
    for place, (name, model) in enumerate(islice(fits.items(), _MOST_LISTED)):
        said = [wording.fitted(name, model, contract), *wording.passed_over(model)]
        if model.blocked_by:
            said.append(("It is blocked by ", wording.member_names(model.blocked_by), "."))
        lines = wrapped(join([*said, models.further_statistics(name, model)]))
        for table in models.tables(name, model).values() if place < _MOST_MODELS else ():
            lines += ["", *_table(table.trimmed(drawings=False)), *_rest(table.rows)]
        yield lines
    yield _rest(fits)


def _table(table: TableBlock) -> list[str]:
    """Lay out a table's first rows, without its errors and degrees of freedom if it is too wide."""
    cells = ([plain(c) for c in row if not isinstance(c, Drawing)] for row in table.rows)
    rows = [table.headings, *islice(cells, _MOST_LISTED)]
    if max(map(len, lines := list(_aligned(rows)))) <= _WIDTH:
        return lines
    kept = [at for at, heading in enumerate(table.headings) if heading not in ("SE", "df")]
    return list(_aligned([[row[at] for at in kept] for row in rows]))


def _gates(analysis: Analysis) -> Iterator[str]:
    shown = {name: gate for name, gate in analysis.gates.items() if not gate.skipped_stage}
    if shown:
        yield "Gates:"
    for name, gate in shown.items():
        yield from wrapped((name, ": ", wording.gate_finding(gate)), f"  {_outcome(gate):9}")


def _outcome(gate: GateResult) -> str:
    """A pilot may leave out some arms, and a gate that lacks their values has not failed."""
    if gate.passed:
        return "passed"
    if all(check.value is None for check in gate.checks if not check.held) and gate.reason:
        return "no value"
    return "FAILED" if gate.at_fault else "not met"


def _alerts(result: Result) -> Iterator[str]:
    for alert in trust.alerts(result):
        if alert.section not in _GIVEN_IN_FULL:
            yield from wrapped(f"{alert.title} {alert.text}", "! ")
    yield from _partial_blocks(result)
    yield from (f"{note.title}." for note in trust.passed_gates(result))


def _deviations(result: Result) -> Iterator[str]:
    if not result.deviations:
        yield "No deviations from the registration."
        return
    yield f"{plural(len(result.deviations), 'deviation')} from the registration:"
    for deviation in result.deviations:
        state = "explained" if deviation.explained else "not explained"
        yield from wrapped(f"{deviation.id} {deviation.kind} ({state}): {deviation.summary}", "  ")
        yield from wrapped(wording.deviation_effect(deviation), "    ")


def _software_correction(correction: SoftwareCorrection) -> list[str]:
    summary, *differences = correction.lines()
    lines = [*wrapped(summary), *map(printable, differences[:_MOST_LISTED])]
    return lines + _rest(differences)


def _rest(items: Sized) -> list[str]:
    more = len(items) - _MOST_LISTED
    return [f"  and {more:,} more, listed in the report"] if more > 0 else []
