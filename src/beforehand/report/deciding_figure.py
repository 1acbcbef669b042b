"""The first screen's figure: the estimates that decided the conclusion, against their bounds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from beforehand.analysis.results import ClauseResult, VerdictResult
from beforehand.report import wording
from beforehand.report.conclusion import leading_verdicts
from beforehand.report.document import Figure
from beforehand.report.inline import Text, code, join, plain
from beforehand.report.numbers import level
from beforehand.report.plots.forest import PlotRow, by_magnitude, forest, plot_row
from beforehand.report.sections.gates import check_row
from beforehand.report.sections.models import margin_figure
from beforehand.result import Result

_ROOM_FOR_EVERY_CLAUSE = 8
_MOST_ROWS = 16
_MOST_FAILED = 7  # rows of failed gates beside estimates, where each axis counts as one
_LONGEST_REGION_NAME = 20


@dataclass(frozen=True)
class DecidingFigure:
    panels: tuple[Figure, ...]
    """Each has an axis of its own."""
    note: str
    tests: tuple[Text, ...] = ()
    """Joint tests, which have no interval to draw."""
    failures: tuple[Figure, ...] = ()
    """The failed gates, which are what decided a verdict that they block."""


class _Deciding(NamedTuple):
    name: str
    verdict: VerdictResult
    clause: ClauseResult

    @property
    def family(self) -> str:
        return wording.family_name(self.name, self.verdict)


def deciding_figure(result: Result) -> DecidingFigure | None:
    verdicts = leading_verdicts(result)
    clauses = {name: found for name, v in verdicts.items() if (found := _clauses(v))}
    subjects = {clause.subject for own in clauses.values() for clause in own}
    thinned = len(subjects) > _ROOM_FOR_EVERY_CLAUSE and any(own[1:] for own in clauses.values())
    if thinned:
        clauses = _closest(clauses, verdicts)
    deciding = [_Deciding(n, verdicts[n], clause) for n, own in clauses.items() for clause in own]
    joint = [each.clause for each in deciding if each.clause.interval.test]
    lines = (
        (
            code(c.subject),
            ": ",
            join([wording.estimate_text(c.interval), wording.effect_size(c)], "; "),
        )
        for c in joint
    )
    tests: tuple[Text, ...] = tuple(dict.fromkeys(lines))[:_MOST_ROWS]
    deciding = [each for each in deciding if not each.clause.interval.test]
    wanted = list(dict.fromkeys(each.clause.subject for each in deciding))
    shown = [each for each in deciding if each.clause.subject in wanted[:_MOST_ROWS]]
    failures = tuple(_failures(verdicts, result, _MOST_FAILED if shown else _MOST_ROWS))
    if not shown:
        figure = _with_means(tests, [clause.subject for clause in joint], result)
        return replace(figure, failures=failures) if tests or failures else None
    levels = plain(wording.short_list([*{level(d.clause.interval.level): 0 for d in shown}], 2))
    notes = {
        f"Dots are estimates, and bars their {levels} intervals.": True,
        "Each verdict is drawn by one of the clauses that decided it.": thinned,
        f"These are the first {_MOST_ROWS} of {len(wanted):,} estimates.": wanted[_MOST_ROWS:],
    }
    return DecidingFigure(
        tuple(_panels(shown, result.contract.labels)),
        " ".join(text for text, due in notes.items() if due),
        tests,
        failures,
    )


def _failures(verdicts: Mapping[str, VerdictResult], result: Result, room: int) -> Iterator[Figure]:
    """Draw the checks that the blocking gates missed, for as many gates as there is room for."""
    blocked = (v for v in verdicts.values() if v.status == "not_interpretable" and v.tested)
    names = {name for verdict in blocked for name in verdict.blocked_by}
    for family, gates in wording.by_family(
        g for n, g in result.gates.items() if n in names
    ).items():
        missed: dict[str, list[PlotRow]] = defaultdict(list)
        for gate in gates:
            for check in wording.merged_checks(gate):
                if not check.held and check.value is not None:
                    row = replace(
                        check_row(check), name=", ".join(gate.levels.values()), colour="series5"
                    )
                    missed[check.text].append(row)
        if (rows := sum(map(len, missed.values())) + len(missed)) > room:
            continue
        room -= rows
        for text, own in missed.items():
            title = f"Failed: {family}" + f" ({text})" * (len(gates[0].checks) > 1)
            yield Figure(
                "failed", title, forest(own, f"{title}, against its bound", from_zero=True)
            )


def _with_means(tests: tuple[Text, ...], subjects: list[str], result: Result) -> DecidingFigure:
    """Joint tests do not say which way an effect goes, so the means are drawn beneath them."""
    for name in (wording.without_levels(subject) for subject in subjects):
        if (model := result.models.get(name)) and model.margins:
            figure = margin_figure(
                name, model, model.margins[0], wording.unit_of(model, result.contract), height=150
            )
            return DecidingFigure((replace(figure, title="", note=""),), figure.caption, tests)
    return DecidingFigure((), "", tests)


def _clauses(verdict: VerdictResult) -> list[ClauseResult]:
    """A blocked clause decides nothing, and neither does one of a verdict that was not judged."""
    clauses = wording.deciding_clauses(verdict) or verdict.clauses
    found = (c for c in clauses if wording.is_judged(verdict) and c.truth != "blocked")
    return [c for c in found if c.interval.estimate is not None or c.interval.limits]


def _closest(
    clauses: Mapping[str, list[ClauseResult]], verdicts: Mapping[str, VerdictResult]
) -> dict[str, list[ClauseResult]]:
    """Keep one clause of each verdict: the one that is most often the weakest in its family."""
    weakest = Counter(
        (verdicts[name].family, max(own, key=lambda clause: clause.p_value or 0).text)
        for name, own in clauses.items()
    )
    return {
        name: [max(own, key=lambda clause: weakest[verdicts[name].family, clause.text])]
        for name, own in clauses.items()
    }


def _panels(deciding: list[_Deciding], labels: wording.Labels) -> Iterator[Figure]:
    """A family's clause gets a panel, with a row for each member. Other rows share one by scale."""
    groups: dict[tuple[str, str], dict[str, list[_Deciding]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for each in deciding:
        title, name = "", _row_name(each.clause, labels)
        if each.clause.compared:
            name = _subject_in_words(each.clause, labels)
        if each.family != each.name:
            title, name = _subject_in_words(each.clause, labels), wording.levels_in(each.name)
        groups[title, each.clause.interval.scale][name].append(each)
    for (title, _), named in groups.items():
        rows = [row for name, own in named.items() for row in _rows(name, own)]
        bounds = list(dict.fromkeys(frozenset(row.regions) for row in rows))
        rows.sort(key=lambda row: bounds.index(frozenset(row.regions)))  # so they share a label
        for shared in [rows] if title else by_magnitude(rows):
            description = title or plain(wording.short_list([row.name for row in shared]))
            drawing = forest(shared, f"{description}, against the registered bounds")
            caption = plain(wording.capitalised(title)) if " " in title else title
            yield Figure("conclusion", caption, drawing)


def _row_name(clause: ClauseResult, labels: wording.Labels) -> str:
    parts = [part for side in clause.operands for part in side.difference]
    return _named(clause.subject, [] if clause.of_model else parts or [clause.subject], labels)


def _named(subject: str, parts: Sequence[str], labels: wording.Labels) -> str:
    """A member's levels come first, since a long name is cut short."""
    if parts and (label := _family_label(parts, labels)) and subject not in labels:
        return f"{' less '.join(map(wording.levels_in, parts))}: {label}"
    return wording.unstopped(labels.get(subject, subject))


def _family_label(names: Sequence[str], labels: wording.Labels) -> str:
    """Give the label of a family, if all of some names are its members."""
    family, *others = {wording.without_levels(name) for name in names}
    shared = not others and all(map(wording.is_member, names))
    return wording.unstopped(labels.get(family, "")) if shared else ""


def _rows(name: str, deciding: list[_Deciding]) -> Iterator[PlotRow]:
    """One row for each level at which a quantity was judged, with every bound set on it."""
    by_level: dict[tuple[str, float], list[_Deciding]] = defaultdict(list)
    for each in deciding:
        by_level[each.clause.subject, each.clause.interval.level].append(each)
    for (_, own_level), own in by_level.items():
        regions = list(dict.fromkeys(r for each in own for r in wording.regions(each.clause)))
        names = {
            region: each.family
            for each in own
            for region in wording.regions(each.clause)
            if each.verdict.rule == each.clause.text and len(each.family) <= _LONGEST_REGION_NAME
        }
        at = f" at {level(own_level)}" * (len(by_level) > 1)
        row = plot_row(name + at, own[0].clause.interval, regions)
        yield replace(row, region_names=names)


def _subject_in_words(clause: ClauseResult, labels: wording.Labels) -> str:
    """Name a clause's quantity as the rule has it, which is the same for a whole family."""
    sides = [side.text for side in clause.operands] or [clause.subject]
    if clause.compared and not clause.of_model and (label := _family_label(sides, labels)):
        return f"{label}: {' less '.join(map(wording.levels_in, sides))}"
    named = (wording.label_of(side, labels, whole=clause.of_model) or side for side in sides)
    return " less ".join(map(wording.unstopped, named))
