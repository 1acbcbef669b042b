"""How fragile the verdicts are: under the registered alternatives, and without a few units."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Literal

from beforehand.analysis.results import (
    ClauseResult,
    Estimate,
    Fragility,
    Robustness,
    Specification,
    SpecifiedVerdict,
    VerdictResult,
)
from beforehand.report import wording
from beforehand.report.document import Block, Bullets, Figure, Heading, Panel, Paragraph, TableBlock
from beforehand.report.inline import Span, Text, aside, badge, code, plain, strong
from beforehand.report.numbers import level
from beforehand.report.plots.forest import PlotRow, plot_row
from beforehand.report.plots.specification_curve import CurveColumn, GridRow, specification_curve
from beforehand.report.wording import robustness as sentences
from beforehand.result import Result
from beforehand.text import capital, plural

_COLOURS = {
    "confirmed": "series4",
    "inconclusive": "series1",
    "refuted": "series5",
    "not_interpretable": "series3",
    "not_judged": "series2",
    "not_computed": "series2",
}
_MOST_OPEN, _MOST_CURVES, _MOST_IN_ONE, _MOST_PRINTED, _MOST_NAMED = 6, 12, 4, 48, 10


def robustness_section(result: Result) -> Iterator[Block]:
    if found := result.robustness:
        yield Heading("Other ways to analyse the data")
        yield Paragraph(
            "The registration lists alternatives to its own analysis, and every combination was "
            "run on the same sample. They show how far a verdict depends on those choices, and "
            "they never change it. The analyses share their data, so their count is no test.",
            "guide",
        )
        choices = result.contract.robustness
        yield from _analyses(found, result, "registered")
        rows: list[list[Text]] = [
            [strong(choice), option, code(sentences.changes_of(each))]
            for choice, options in choices.items()
            for option, each in options.items()
            if each.settings
        ]
        table = TableBlock(
            "Alternatives", ["Choice", "Alternative", "Change"], rows, "wordy", (2, 2, 5)
        )
        yield Panel("What each alternative changes", [table])
    if result.fragility:
        yield from _fragility(result)
    if later := result.later_robustness:
        yield Heading("Alternatives that were added after data")
        yield Paragraph(
            f"Exploratory: these alternatives are those of version {later.version}, which was "
            "frozen after data existed, and they vary that version's analysis. They may have been "
            "chosen for what they show.",
            "caution",
        )
        yield from _analyses(later, result, f"version {later.version}")


@dataclass
class _Curve:
    """One estimate at one level, and the clause of each verdict that it decides."""

    clause: ClauseResult
    places: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def estimate(self, analysis: Specification) -> Estimate | None:
        name, (place, *_) = next(iter(self.places.items()))
        estimates = analysis.verdicts[name].estimates
        return estimates[place] if estimates else None


def _analyses(found: Robustness, result: Result, marked: str) -> Iterator[Block]:
    if found.on_intervals:
        yield Paragraph(
            "A posterior decides these verdicts, and none is drawn for the alternatives. So each "
            "analysis here, the first too, is judged on its intervals alone."
        )
    names = sorted(found.verdicts, key=lambda name: found.verdicts[name].status != "confirmed")
    tallies: list[Text] = [(strong(n), f" is {sentences.tally(found, n)}.") for n in names]
    yield Bullets(tallies[:_MOST_CURVES])
    if rest := tallies[_MOST_CURVES:]:
        yield Panel(plural(len(rest), "more verdict"), [Bullets(rest)])
    if any(own.repeats for each in found.analyses for own in each.verdicts.values()):
        yield Paragraph(
            f"There are {len(found.analyses):,} combinations. Those that differ only in a choice "
            "that does not bear on a verdict are counted once for it."
        )
    curves = _curves(found, names)
    for place, curve in enumerate(curves[:_MOST_CURVES]):
        label = wording.label_of(curve.clause.subject, result.contract.labels)
        subject = wording.unstopped(label or curve.clause.subject)
        analyses = [
            a for a in found.analyses if not all(a.verdicts[n].repeats for n in curve.places)
        ]
        table = _table(curve, analyses, found, result, marked)
        rescaled = any(own.scale for own in map(curve.estimate, analyses) if own)
        title = f"All {len(analyses):,} analyses of {curve.clause.subject if rescaled else subject}"
        blocks: list[Block] = [*_figures(curve, analyses, found, subject, marked)]
        blocks += _cautions(curve, analyses, found, marked)
        blocks.append(Panel(title, [table], "listing" if analyses[_MOST_PRINTED:] else "fold"))
        if analyses[1:]:
            yield from blocks if place < _MOST_OPEN else [Panel(subject, blocks)]
    if more := len(curves[_MOST_CURVES:]):
        yield Paragraph(f"The analyses of {plural(more, 'more estimate')} are in result.json.")


def _cautions(
    curve: _Curve, analyses: Sequence[Specification], found: Robustness, marked: str
) -> Iterator[Paragraph]:
    """Give each caution once, with the analyses that have it."""
    holders: dict[str, list[str]] = defaultdict(list)
    for analysis in analyses:
        for caution in own.cautions if (own := curve.estimate(analysis)) else ():
            holders[caution].append(f"“{_name(analysis, found, marked)}”")
    for caution, names in holders.items():
        which = "every analysis" if len(names) == len(analyses) else wording.short_list(names, 3)
        yield Paragraph(("In ", which, ": ", wording.sentence(caution)), "caution")


def _curves(found: Robustness, names: Sequence[str]) -> list[_Curve]:
    curves: dict[tuple[str, float, int], _Curve] = {}
    for name in names:
        verdict = found.verdicts[name]
        for clause in wording.deciding_clauses(verdict) or verdict.clauses:
            keys = ((clause.subject, clause.interval.level, copy) for copy in range(len(names)))
            shared = (curves.setdefault(key, _Curve(clause)) for key in keys)
            curve = next(c for c in shared if name in c.places or len(c.places) < _MOST_IN_ONE)
            curve.places[name].append(verdict.clauses.index(clause))
    return list(curves.values())


def _figures(
    curve: _Curve, analyses: Sequence[Specification], found: Robustness, label: str, marked: str
) -> Iterator[Figure]:
    """Estimates on another scale cannot share an axis, so each scale has a figure.

    The author's label describes the registered scale, so the others have the bare name.
    """
    by_scale: dict[str, list[Specification]] = defaultdict(list)
    for analysis in analyses:
        by_scale[own.scale if (own := curve.estimate(analysis)) else ""].append(analysis)
    varied = {c: own for c, own in sentences.options_in(analyses, found).items() if own[1:]}
    clauses = {n: [found.verdicts[n].clauses[p] for p in own] for n, own in curve.places.items()}
    for scale, own_analyses in by_scale.items():
        regions = [r for own in clauses.values() for clause in own for r in wording.regions(clause)]
        regions = [region for region in dict.fromkeys(regions) if not (scale and any(region))]
        rows = [
            plot_row(name, own, regions) if (own := curve.estimate(a)) else PlotRow(name, None)
            for a in own_analyses
            for name in [_name(a, found, marked)]
        ]
        pairs = zip(rows, own_analyses, strict=True)
        ordered = sorted(pairs, key=lambda p: inf if p[0].estimate is None else p[0].estimate)
        statuses = {name: [a.verdicts[name].status for _, a in ordered] for name in clauses}
        grid = [
            (
                _claim(name, found.verdicts[name], clauses[name]),
                [
                    GridRow(wording.words(status), colour, [each == status for each in own])
                    for status, colour in _COLOURS.items()
                    if status in own
                ],
            )
            for name, own in statuses.items()
        ]
        grid += (
            (
                choice,
                [GridRow(o, "text", [a.options[choice] == o for _, a in ordered]) for o in own],
            )
            for choice, own in sentences.options_in(own_analyses, found).items()
            if choice in varied
        )
        columns = [
            CurveColumn(row, _COLOURS[status], analysis is found.analyses[0])
            for (row, analysis), status in zip(ordered, next(iter(statuses.values())), strict=True)
        ]
        subject, unit = (
            (curve.clause.subject, scale) if scale else (label, curve.clause.interval.scale)
        )
        axis = subject + f" ({unit})" * bool(unit)
        share = f"{len(columns):,} of the " * (len(by_scale) > 1)
        title = (
            f"Specification curve: {subject} in {share}{len(analyses):,} analyses"
            + ", which put it on another scale" * bool(scale)
        )
        note = (
            f"Each column is one analysis, with its {level(curve.clause.interval.level)} "
            "interval. Its verdicts and its choices are marked beneath it."
        )
        drawing = specification_curve(columns, grid, regions, axis, marked)
        yield Figure(
            f"specification curve {marked} {curve.clause.subject} {scale}", title, drawing, note
        )


def _claim(name: str, verdict: VerdictResult, clauses: Sequence[ClauseResult]) -> str:
    alone = len(verdict.clauses) == 1 and verdict.rule == clauses[0].text
    return f"{name}: {wording.region(clauses[0])}" if alone else name


def _name(analysis: Specification, found: Robustness, marked: str) -> str:
    changed = (f"{c}: {o}" for c, o in analysis.options.items() if o != found.choices[c][0])
    return "; ".join(changed) or marked.capitalize()


def _table(
    curve: _Curve, analyses: Sequence[Specification], found: Robustness, result: Result, marked: str
) -> TableBlock:
    alone, rows = len(result.contract.tables) == 1, list[list[Text]]()
    bounds = wording.bounds_of(curve.clause)
    for analysis in analyses:
        own = curve.estimate(analysis)
        units = (
            f"{count:,}" + f" in {name}" * (not alone) for name, count in analysis.units.items()
        )
        notes = ["; ".join(filter(None, [own.scale, own.method])), *own.cautions] if own else []
        rows.append(
            [
                _name(analysis, found, marked),
                "; ".join(units),
                (wording.estimate_text(own, bounds), *map(aside, notes)) if own else "",
                *(_status(analysis.verdicts[name], own) for name in curve.places),
            ]
        )
    noun = result.contract.unit_noun().many if alone else "units"
    headings = ["Analysis", capital(noun), "Estimate", *curve.places]
    style: Literal["listing", "wordy"] = "listing" if analyses[_MOST_PRINTED:] else "wordy"
    widths = (3, 2.2, 4, *[2.4] * len(curve.places))
    return TableBlock(f"Analyses of {curve.clause.subject}", headings, rows, style, widths)


def _status(found: SpecifiedVerdict, beside: Estimate | None) -> Text:
    """Give a status with its reason, unless the estimate beside it gives the same."""
    said = beside is not None and beside.reason == found.reason
    shown: Span = (
        badge(wording.words(found.status).capitalize(), "plain")
        if found.status == "not_computed" or found.status == "not_judged"
        else wording.status_badge(found.status)
    )
    return shown, aside("" if said else wording.sentence(found.reason or ""))


def _fragility(result: Result) -> Iterator[Block]:
    searched = {name: found for name, found in result.fragility.items() if found.searched}
    tables = {found.table for found in searched.values()}
    units = result.contract.unit_noun(*(t for t in result.contract.tables if t in tables)).many
    yield Heading(f"How few {units} would change a verdict")
    rows: list[list[Text]] = [
        [
            (strong(name), " ", wording.verdict_badge(verdict)),
            (sentences.fragility_sentence(result, name), aside(_names(found))),
            _without(found, verdict),
        ]
        for name, found in searched.items()
        if (verdict := result.verdicts.get(name))
    ]
    if rows:
        yield Paragraph(
            f"The {units} were ranked by their influence on each verdict, as in Broderick, "
            "Giordano and Meager (2020), and the analysis was run again without the most "
            "influential. Each number is that of the smallest set found, so it is an upper bound "
            "on the fewest. "
            f"Most verdicts give way to enough {units} picked for the purpose, and that is "
            "no reason to leave them out.",
            "guide",
        )
        headings = ["Verdict", "What would change it", "Without them"]
        table = TableBlock("Fragility", headings, rows, "wordy", (2, 4, 3))
        yield Panel(plural(len(rows), "verdict"), [table]) if rows[_MOST_CURVES:] else table
    if rest := [name for name in result.fragility if name not in searched]:
        yield Paragraph(
            f"No search was made for {plain(wording.member_names(rest))}, since it would have been "
            "slow. Only the first six verdicts that are registered as primary are always searched."
        )


def _names(found: Fragility) -> str:
    shown = found.names[:_MOST_NAMED]
    more = f" and {found.left_out - len(shown):,} more" * (found.left_out > len(shown))
    return f"Left out: {'; '.join(shown)}{more}." if shown else ""


def _without(found: Fragility, verdict: VerdictResult) -> Text:
    pairs = zip(verdict.clauses, found.estimates, strict=False)
    lines: dict[object, Text] = {
        (clause.subject, own.level): (
            code(clause.subject),
            ": ",
            wording.estimate_text(own, wording.bounds_of(clause)),
        )
        for clause, own in pairs
    }
    return wording.short_list(list(lines.values()), 3) if lines else ""
