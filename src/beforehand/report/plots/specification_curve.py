"""A specification curve: sorted estimates above, and what each analysis chose and found beneath."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from beforehand.report.drawing import Area, Colour, Drawing, Label, Mark, Polyline, Shape
from beforehand.report.numbers import exact
from beforehand.report.plots.axes import LETTER_WIDTH, LINE_HEIGHT, Axes, AxisScale, finite, wrapped
from beforehand.report.plots.forest import PlotRow
from beforehand.report.wording import Region

_PLOT_HEIGHT = 190
_NAME_LETTERS, _HEADING_LETTERS = 18, 44
_MOST_DOTS = 24  # with more analyses, dots would touch on a phone, so the grid is drawn in strips
_COLUMN = 80  # pixels; the most that one analysis is given


@dataclass(frozen=True)
class CurveColumn:
    """One analysis."""

    estimate: PlotRow
    colour: Colour
    registered: bool


@dataclass(frozen=True)
class GridRow:
    name: str
    colour: Colour
    marked: Sequence[bool]
    """Whether each analysis has this status or option."""


def specification_curve(
    columns: Sequence[CurveColumn],
    grid: Sequence[tuple[str, Sequence[GridRow]]],
    regions: Sequence[Region],
    axis: str,
    marked: str,
) -> Drawing:
    """Draw analyses in the order given. `grid` has rows under headings, and `marked` is the word
    above the registered analysis.
    """
    bounds = sorted({bound for region in regions for bound in region if finite(bound)})
    scale = AxisScale.over(
        [*bounds, *(value for each in columns for value in each.estimate.values())]
    )
    titles = wrapped(axis, _HEADING_LETTERS)
    axes = Axes(scale, LINE_HEIGHT * (len(titles) + 1) + 8, _PLOT_HEIGHT)
    margin = _margin(axes, bounds)
    names = [line for _, rows in grid for row in rows for line in wrapped(row.name, _NAME_LETTERS)]
    left = LETTER_WIDTH * max(map(len, [*names, *(label.text for label in margin)]), default=0) + 12
    behind: list[Shape] = [
        Area.box(0, 1, axes.y(above), axes.y(below), "band")
        for above, below in regions
        if finite(above) and finite(below)
    ]
    rules = [*map(axes.y, scale.ticks())]
    shapes: list[Shape] = [
        Polyline([(0, y), (1, y)], "bound", 1.2, dashed=True) for y in map(axes.y, bounds)
    ]
    shapes += [*margin, *_heading(titles, 0, left), *_estimates(columns, axes)]
    top = axes.top + axes.height
    shapes.append(Polyline([(0, top), (1, top)], "quiet"))
    spans = [(axes.top, top)]
    for heading, rows in grid:
        lines = wrapped(heading, _HEADING_LETTERS)
        shapes += _heading(lines, top + 8, left)
        start = top = top + 10 + LINE_HEIGHT * len(lines)
        for row in rows:
            lines = wrapped(row.name, _NAME_LETTERS)
            rules.append(top + LINE_HEIGHT * len(lines) / 2 + 1)
            shapes += _grid_row(row, lines, top, rules[-1])
            top += LINE_HEIGHT * len(lines) + 2
        spans.append((start, top))
    for place in (place for place, each in enumerate(columns) if each.registered):
        x, half = (place + 0.5) / len(columns), max(0.3 / len(columns), 0.006)
        behind += (Area.box(x - half, x + half, *span, "wash") for span in spans)
        shapes.append(_pointer(x, axes.top - 9, marked))
    behind += (Polyline([(0, y), (1, y)], "grid") for y in rules)
    width = max(left + _COLUMN * len(columns), 420) if len(columns) < 9 else None
    description = f"Specification curve of {axis}, over {len(columns):,} analyses"
    return Drawing(description, top + 4, [*behind, *shapes], left, most_width=width)


def _pointer(x: float, y: float, text: str) -> Label:
    if x > 0.5:
        return Label(x, y, f"{text} ▾", "end", "text", dx=3)
    return Label(x, y, f"▾ {text}", "start", "text", dx=-3)


def _heading(lines: Sequence[str], top: float, left: float) -> Iterator[Label]:
    for place, line in enumerate(lines):
        yield Label(0, top + LINE_HEIGHT * (place + 0.5), line, "start", "text", dx=-left)


def _margin(axes: Axes, bounds: Sequence[float]) -> list[Label]:
    """Label the bounds, together where they are too near to be told apart, and then the ticks."""
    groups: list[list[float]] = []
    for bound in bounds:
        if groups and axes.y(groups[-1][-1]) - axes.y(bound) < LINE_HEIGHT:
            groups[-1].append(bound)
        else:
            groups.append([bound])
    labels = []
    for first, *_, last in ([group[0], *group] for group in groups):
        text = (
            f"bound {exact(first)}" if first == last else f"bounds {exact(first)} to {exact(last)}"
        )
        labels.append(Label(0, axes.y((first + last) / 2), text, "end", "bound", dx=-6))
    ticks: Mapping[float, float] = {tick: axes.y(tick) for tick in axes.up.ticks()}
    free = (t for t, y in ticks.items() if all(abs(y - each.y) >= LINE_HEIGHT for each in labels))
    return labels + [Label(0, ticks[tick], exact(tick), "end", dx=-6) for tick in free]


def _estimates(columns: Sequence[CurveColumn], axes: Axes) -> Iterator[Shape]:
    dense = len(columns) > _MOST_DOTS
    marks = []
    for place, column in enumerate(columns):
        x, row, colour = (place + 0.5) / len(columns), column.estimate, column.colour
        if limits := row.limits():
            yield from axes.bar(x, limits, colour, 0.6 if dense else 2)
        if finite(row.estimate):
            y, tip = axes.y(row.estimate), f"{row.name}: {row.text}"
            if column.registered:
                marks.append(Mark(x, y, "text", "diamond", 4, tip=tip))
            else:
                marks.insert(0, Mark(x, y, colour, radius=1.8 if dense else 3.5, tip=tip))
    yield from marks


def _grid_row(row: GridRow, lines: Sequence[str], top: float, y: float) -> Iterator[Shape]:
    count = len(row.marked)
    for place, line in enumerate(lines):
        yield Label(0, top + LINE_HEIGHT * (place + 0.5) + 1, line, "end", dx=-6)
    start = 0
    for marked, run in groupby(row.marked):
        stop = start + len(list(run))
        if marked and count > _MOST_DOTS:
            yield Area.box(start / count, stop / count, y - 4, y + 4, row.colour)
        elif marked:
            yield from (
                Mark((at + 0.5) / count, y, row.colour, radius=3) for at in range(start, stop)
            )
        start = stop
