"""Forest plots: estimates with their intervals, against the bounds that rules set on them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from beforehand.analysis.results import Density, Estimate
from beforehand.contract.scales import RATIOS
from beforehand.report.drawing import Area, Colour, Drawing, Label, Mark, Marker, Polyline, Shape
from beforehand.report.numbers import exact, limits_of, number, rounded, times
from beforehand.report.plots.axes import (
    LETTER_WIDTH,
    LINE_HEIGHT,
    NARROWEST,
    AxisScale,
    finite,
    interval_bar,
    wrapped,
)
from beforehand.report.wording import Region

_NAME_LETTERS = 19
_AXIS_LETTERS = 30
_SAME_AXIS = 12  # estimates share an axis while the largest is at most this many times the least


@dataclass(frozen=True)
class PlotRow:
    name: str
    estimate: float | None
    low: float | None = None
    high: float | None = None
    text: str = ""
    regions: Sequence[Region] = ()
    """The (above, below) bounds that clauses set on the estimate."""
    blocked: bool = False
    units: Mapping[str, float] = field(default_factory=dict)
    density: Density | None = None
    scale: str = ""
    """What the estimate is measured in."""
    region_names: Mapping[Region, str] = field(default_factory=dict)
    marker: Marker = "circle"
    radius: float = 4
    colour: Colour = "series0"

    def limits(self) -> tuple[float, float] | None:
        """Return the interval, if there is one. An infinite limit is drawn to the axis's end."""
        low, high = self.low, self.high
        return (low, high) if low is not None and high is not None and low <= high else None

    def values(self) -> list[float]:
        """List every value that the axis must cover."""
        bounds = [bound for region in self.regions for bound in region]
        curve = (self.density.start, self.density.stop) if self.density else ()
        every = (self.estimate, self.low, self.high, *bounds, *self.units.values(), *curve)
        known = [value for value in every if finite(value)]
        if known and (limits := self.limits()):  # a side with no limit must not look short
            low, high = min(known), max(known)
            beyond = zip(limits, (2 * low - high, 2 * high - low), strict=True)
            known += (end for limit, end in beyond if not finite(limit) and finite(end))
        return known


def plot_row(name: str, found: Estimate, regions: Sequence[Region]) -> PlotRow:
    """Make a row of an estimate, rounded so that it stays on its side of every bound."""
    point, low, high = rounded(found, (bound for region in regions for bound in region))
    text = f"{point} [{low}, {high}]" if found.limits else point
    limits = limits_of(found.low, found.high)
    return PlotRow(name, found.estimate, *limits, text, regions, scale=found.scale)


def by_magnitude(rows: list[PlotRow]) -> list[list[PlotRow]]:
    """Group rows of one scale and of similar size, which can share an axis, in their order."""

    def size(row: PlotRow) -> float:
        return max(map(abs, replace(row, units={}).values()), default=0)

    group_of, ceiling = {}, math.inf
    for row in sorted(rows, key=size, reverse=True):
        if 0 < size(row) * _SAME_AXIS < ceiling:
            ceiling = size(row)
        group_of[row.name] = ceiling
    groups = defaultdict(list)
    for row in rows:
        groups[group_of[row.name], row.scale].append(row)
    return list(groups.values())


def forest(rows: Sequence[PlotRow], description: str, *, from_zero: bool = False) -> Drawing:
    """Draw a forest plot, with each row's bounds, and its units' values or its density."""
    values = [value for row in rows for value in row.values()]
    near_zero = values and min(map(abs, values)) < 2 * (max(values) - min(values))
    regions = [region for row in rows for region in row.regions]
    scale = AxisScale.over(
        [*_with_room(values, regions, 0.1), 0 if near_zero or from_zero else None]
    )
    names = [wrapped(row.name, _NAME_LETTERS) for row in rows]
    left = LETTER_WIDTH * max(len(line) for lines in names for line in ["", *lines]) + 16
    behind: list[Shape] = []
    shapes: list[Shape] = []
    top, labelled = 0.0, set[Region]()
    grid: list[tuple[float, float]] = []
    for row, lines in zip(rows, names, strict=True):
        if new := [region for region in _worth_a_label(row) if region not in labelled]:
            labels = _region_labels(row, new, scale, top, left)
            shapes += labels
            top = max(label.y for label in labels) + LINE_HEIGHT / 2 + 2
        labelled = set(_worth_a_label(row))
        height = max(40 if row.units or row.density else 30, LINE_HEIGHT * len(lines) + 8)
        middle = top + height / 2
        for index, line in enumerate(lines):
            y = middle + LINE_HEIGHT * (index - (len(lines) - 1) / 2)
            shapes.append(Label(0, y, line, "end", "text", dx=-10))
        for region in row.regions:
            if None not in region or len(row.regions) == 1:
                behind.append(Area.box(*_extent(region, scale), top, top + height, "band"))
        shapes += _bounds(row, scale, top, top + height)
        shapes += _distribution(row, scale, middle)
        shapes += _interval(row, scale, middle + 10 * bool(row.density))
        shapes.append(Label(1, middle, row.text, "start", dx=12, wide_only=True))
        grid.append((top if new or not grid else grid.pop()[0], top + height))  # not through labels
        top += height
    for tick in scale.ticks():
        x, colour = scale(tick), "grid" if tick else "quiet"
        behind += (Polyline([(x, start), (x, stop)], colour) for start, stop in grid)
        behind.append(Label(x, top + 13, exact(tick)))
    behind.append(Polyline([(0, top), (1, top)], "quiet"))
    scales = list(dict.fromkeys(row.scale for row in rows))
    axis = wrapped("; ".join(scales), _AXIS_LETTERS) if all(scales) else []
    if len(scales) == 1 and scales[0] in RATIOS:
        top += LINE_HEIGHT
        for tick in scale.ticks():
            ratio = number(times(tick), width=4 * (scale.high - scale.low) * times(tick))
            behind.append(Label(scale(tick), top + 13, f"×{ratio if tick else 1}"))
        axis = [scales[0], f"(× is the {RATIOS[scales[0]]})"]
    behind += (Label(0.5, top + 28 + LINE_HEIGHT * i, line) for i, line in enumerate(axis))
    right = LETTER_WIDTH * max(len(row.text) for row in rows) + 16
    bottom = top + 24 + LINE_HEIGHT * len(axis)
    return Drawing(description, bottom, [*behind, *shapes], left, right)


def _worth_a_label(row: PlotRow) -> list[Region]:
    """A band's label gives its edges, so a bound on one needs no other unless it has a name."""
    edges = {edge for region in row.regions if None not in region for edge in region}
    return [r for r in row.regions if None not in r or r in row.region_names or not edges & {*r}]


def _extent(region: Region, scale: AxisScale) -> tuple[float, float]:
    above, below = region
    return 0 if above is None else scale(above), 1 if below is None else scale(below)


def _with_room(values: Sequence[float], regions: Iterable[Region], share: float) -> list[float]:
    """A region with one bound needs room beyond it, to be seen."""
    room = (max(values, default=0) - min(values, default=0)) * share
    beyond = (
        a + room if a is not None else (b or 0) - room
        for a, b in regions
        if (a is None) != (b is None)
    )
    return [*values, *beyond]


def _region_labels(
    row: PlotRow, regions: Iterable[Region], scale: AxisScale, top: float, left: float
) -> list[Label]:
    """Name regions above their row, each on the first line where it fits even on a phone."""
    width = max(NARROWEST - left - 14, 60)
    lanes: list[list[tuple[float, float]]] = []
    labels = []
    for region in regions:
        (above, below), (start, stop) = region, _extent(region, scale)
        text = f"{name}: " if (name := row.region_names.get(region)) else ""
        if above is not None and below is not None:
            band = f"±{exact(below)}" if above == -below else f"{exact(above)} to {exact(below)}"
            label = Label((start + stop) / 2, 0, f"{text}within {band}")
        elif above is not None:
            label = Label(start, 0, f"{text}above {exact(above)} →", "start", dx=6)
        else:
            label = Label(stop, 0, f"← {text}below {exact(below or 0)}", "end", dx=-6)
        length = LETTER_WIDTH * len(label.text)
        shift = {"start": 0, "middle": 0.5, "end": 1}[label.anchor]
        begins = label.x * width + label.dx - shift * length
        if begins + length > width + 14:
            label, begins = replace(label, x=1, anchor="end", dx=0), width - length
        elif begins < -left:
            label, begins = replace(label, x=0, anchor="start", dx=-left), -left
        free = (all(b <= begins or begins + length <= a for a, b in lane) for lane in lanes)
        lane = next((index for index, fits in enumerate(free) if fits), len(lanes))
        lanes += [[]] * (lane == len(lanes))
        lanes[lane].append((begins, begins + length))
        labels.append(replace(label, y=top + 10 + LINE_HEIGHT * lane, colour="bound"))
    return labels


def interval_strip(row: PlotRow, description: str, span: Sequence[float | None] = ()) -> Drawing:
    """Draw one interval against its clause's region, on an axis that also covers `span`."""
    values = [value for value in (*row.values(), *span) if finite(value)]
    scale = AxisScale.over(_with_room(values, row.regions, 0.25))
    shapes: list[Shape] = []
    for above, below in row.regions:
        start, stop = _extent((above, below), scale)
        shapes.append(Area.box(start, stop, 0, 20, "band"))
        if above is not None and below is not None and stop - start < 0.25:
            text = f"{exact(above)} to {exact(below)}"
            shapes.append(Label(min(max((start + stop) / 2, 0.2), 0.8), 29, text))
        else:
            labels = (Label(scale(b), 29, exact(b)) for b in (above, below) if b is not None)
            shapes += [label for label in labels if label not in shapes]
    shapes += [Polyline([(0, 20), (1, 20)], "grid"), *_bounds(row, scale, 0, 20)]
    return Drawing(description, 36, [*shapes, *_interval(row, scale, 10)], 6, 6)


def _bounds(row: PlotRow, scale: AxisScale, top: float, bottom: float) -> Iterator[Shape]:
    for bound in dict.fromkeys(bound for region in row.regions for bound in region):
        if bound is not None:
            yield Polyline([(scale(bound), top), (scale(bound), bottom)], "bound", 1.2, dashed=True)


def _distribution(row: PlotRow, scale: AxisScale, middle: float) -> Iterator[Shape]:
    for index, (unit, value) in enumerate(row.units.items()):
        if finite(value):
            # The golden ratio spreads the dots evenly, and the same way every time.
            y = middle + 26 * ((index * 0.618034 + 0.25) % 1 - 0.5)
            tip = f"{unit}: {number(value)}"
            yield Mark(scale(value), y, "quiet", radius=2.2, faint=True, tip=tip)
    if (curve := row.density) and len(curve.y) > 1 and (peak := max(curve.y)) > 0:
        step = (curve.stop - curve.start) / (len(curve.y) - 1)
        outline = [
            (scale(curve.start + index * step), middle + 10 - 26 * y / peak)
            for index, y in enumerate(curve.y)
        ]
        yield Area([(outline[0][0], middle + 10), *outline, (outline[-1][0], middle + 10)], "wash")
        yield Polyline(outline, "series0", 0.8)


def _interval(row: PlotRow, scale: AxisScale, y: float) -> Iterator[Shape]:
    colour = "quiet" if row.blocked else row.colour
    if limits := row.limits():
        yield from interval_bar(limits, lambda limit: (scale(limit), y), colour, 2.4)
    if finite(row.estimate):
        yield Mark(
            scale(row.estimate), y, colour, row.marker, row.radius, row.blocked, tip=row.text
        )
