"""Each gate against its bounds, and the stages that wait on a gate or a verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from beforehand.analysis.results import Analysis, GateCheck, GateResult
from beforehand.contract import Contract
from beforehand.contract.families import read_family_name
from beforehand.report import wording
from beforehand.report.conclusion import leading_verdicts
from beforehand.report.document import Block, Heading, Panel, Paragraph, TableBlock
from beforehand.report.drawing import Drawing
from beforehand.report.inline import Span, Text, aside, badge, code, join, strong
from beforehand.report.numbers import number
from beforehand.report.plots.forest import PlotRow, interval_strip, plot_row
from beforehand.result import Result
from beforehand.text import plural

AxisValues: TypeAlias = dict[tuple[float | None, float | None], list[float | None]]

_MOST_OPEN = 24  # rows, in all of a section's gates
_MOST_DRAWN = 100
_GATES = (
    "A gate is a registered check that the study worked. Its estimate must lie in the shaded "
    "region, and so must the whole of its interval where one is drawn."
)
_BLOCKS = {
    False: " A failed gate blocks every clause that relies on what it guards.",
    True: " A positive control shows that a measure can move. One that fails blocks only claims "
    "that an effect is absent or small: an effect that was seen stands.",
}
_STAGES: dict[str, tuple[Span, str]] = {
    "run": (badge("Run", "yes"), "Its condition was met."),
    "skipped": (badge("Rightly skipped", "plain"), "Its condition was not met."),
    "run regardless": (
        badge("Run regardless", "caution"),
        "Its condition was not met: a deviation.",
    ),
    "owed": (badge("Owed", "caution"), "Its condition was met, but it has not been run."),
    "undecided": (badge("Undecided", "open"), "Its condition cannot be judged yet."),
}


def failed_gates_section(result: Result) -> Iterator[Block]:
    """Those that block a leading verdict come first."""
    if failed := wording.failed_gates(result):
        kinds = sorted({gate.control for gate in failed.values()})
        yield Paragraph(_GATES + "".join(_BLOCKS[kind] for kind in kinds), "guide")
        blocking = {name for v in leading_verdicts(result).values() for name in v.blocked_by}
        ranked = sorted(failed, key=lambda name: name not in blocking)
        yield from entries(result, map(failed.__getitem__, ranked), result.contract)


def gates_section(result: Result) -> Iterator[Block]:
    if others := [gate for gate in result.gates.values() if not gate.at_fault]:
        yield Paragraph(_GATES * (len(others) == len(result.gates)), "guide")
        yield from entries(result, others, result.contract)
    if result.stages:
        yield Heading("Conditional stages")
        rows: list[list[Text]] = [
            [strong(name), code(stage.when), *_STAGES[stage.outcome]]
            for name, stage in result.stages.items()
        ]
        yield TableBlock(
            "Stages", ["Stage", "Runs only if this holds", "Outcome", "Why"], rows, "wordy"
        )


def entries(analysis: Analysis, gates: Iterable[GateResult], contract: Contract) -> Iterator[Panel]:
    """Give some of an analysis's gates, by family. The first have their checks unfolded."""
    sizes, room = Counter(gate.family for gate in analysis.gates.values()), _MOST_OPEN
    guards = {read_family_name(key).name: spec.guards for key, spec in contract.gates.items()}
    for family, members in wording.by_family(gates).items():
        failed = [gate for gate in members if gate.at_fault]
        state = wording.gate_badge((failed or members)[0])
        if sizes[family] > 1 and not members[0].skipped_stage:
            amount = len(failed) or sum(gate.passed for gate in members)
            state = replace(
                state, text=f"{amount} of {sizes[family]} {'failed' if failed else 'passed'}"
            )
        guarded: Text = ""
        if family in guards:
            names = guards[family]
            what = "every estimand" if names is None else wording.short_list([*map(code, names)], 8)
            guarded = ("; guards ", what or "nothing")
        rule = Paragraph(("Requires ", code(members[0].require), guarded, "."), "guide")
        table = _table(family, members)
        room -= len(table.rows) * (is_open := len(table.rows) <= room)
        label = wording.sentence(contract.labels.get(family, ""))
        notes = [
            "A positive control." * members[0].control,
            _blocked(family, analysis) if failed else "",
            (wording.gate_values(failed), ".") if failed and not is_open else "",
        ]
        checks = Panel("Checks", [rule, table], is_open=is_open)
        blocks: list[Block] = [Paragraph(label), Paragraph(join(notes), "guide"), checks]
        yield Panel((strong(family), " ", state), blocks, "entry")


def _blocked(family: str, analysis: Analysis) -> str:
    members = {name for name, gate in analysis.gates.items() if gate.family == family}
    blocked = [v for v in analysis.verdicts.values() if members.intersection(v.blocked_by)]
    if not blocked:
        return "It blocks no verdict."
    primary = sum(verdict.primary for verdict in blocked)
    ranked = any(verdict.primary for verdict in analysis.verdicts.values())
    share = f", of which {primary or 'none'} {'are' if primary > 1 else 'is'} primary" * ranked
    return f"It blocks a clause of {plural(len(blocked), 'verdict')}{share}."


def _table(family: str, gates: Sequence[GateResult]) -> TableBlock:
    # Checks against the same bound share an axis from 0, so that a near miss looks near.
    spans: AxisValues = defaultdict(lambda: [0])
    for check in (check for gate in gates for check in wording.merged_checks(gate)):
        spans[check.above, check.below] += check_row(check).values()
    rows = [r for gate in gates for r in _rows(gate, spans if len(gates) <= _MOST_DRAWN else None)]
    headings = ["Quantity", "Found", "Against the bound", "Outcome"]
    return TableBlock(family, headings, rows, "wordy", (27, 35, 24, 14))


def check_row(check: GateCheck) -> PlotRow:
    if check.interval:
        return plot_row("", check.interval, wording.regions(check))
    bounds = (check.above, check.below)
    return PlotRow("", check.value, text=number(check.value, bounds), regions=[bounds])


def _rows(gate: GateResult, spans: AxisValues | None) -> Iterator[list[Text | Drawing]]:
    member = ", ".join(gate.levels.values())
    if gate.skipped_stage:
        why = wording.stage_not_run(gate.skipped_stage)
        yield [member or gate.family, why, "", wording.gate_badge(gate)]
        return
    checks = wording.merged_checks(gate)
    for check in checks:
        bounds = (check.above, check.below)
        value, needed = wording.check_value(check), wording.needed(check)
        shown = bool(checks[1:]) or not member
        subject = wording.subject_name(check, {}) if shown else ""
        named = shown and set(gate.levels.values()) <= set(wording.levels_of(check.subject))
        row = check_row(check)
        yield [
            join(["" if named else member, subject], ": "),
            (
                value if check.interval else Span("number", row.text),
                aside(f"needs to be {needed}"),
                aside(gate.reason),
            ),
            interval_strip(row, f"{row.text}; needs to be {needed}", spans[bounds])
            if spans
            else "",
            badge("Met", "yes") if check.held else badge("Not met", "no"),
        ]
