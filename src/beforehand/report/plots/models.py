"""A model's marginal means, residuals and survival curves, each laid out as a `Drawing`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import NormalDist

from beforehand.analysis.results import Margin, MarginalMean, ResidualBin, SurvivalCurve
from beforehand.report.drawing import Drawing, Label, Mark, Polyline, Shape
from beforehand.report.numbers import exact, limits_of, number
from beforehand.report.plots.axes import (
    KEY_LINE,
    LETTER_WIDTH,
    LINE_HEIGHT,
    MARKERS,
    MOST_SERIES,
    Axes,
    AxisScale,
    finite,
    key_entry,
)

_WIDTH = 620
_TIMES = 5
_MOST_NAMED = 8


def _ticks(scale: AxisScale) -> dict[float, str]:
    return {scale(tick): exact(tick) for tick in scale.ticks()}


def _titled(frame: Axes, title: str) -> Label:
    return Label(0, frame.top - 12, title, "start")


def marginal_means(
    margin: Margin, scale: str, description: str, *, hollow: bool = False, height: float = 220
) -> Drawing:
    """Draw each mean with its interval, beside the observed mean and the units' own values."""
    series: dict[str, list[MarginalMean]] = {}
    for mean in margin.means:
        levels = zip(margin.columns[1:], mean.at[1:], strict=True)
        series.setdefault(", ".join(f"{name}={level}" for name, level in levels), []).append(mean)
    along = list(dict.fromkeys(mean.at[0] for mean in margin.means))
    if numbers := [value for value in along if isinstance(value, float)]:
        across = AxisScale.over(numbers)
        places, ticks = dict(zip(along, map(across, numbers), strict=True)), _ticks(across)
        room = 0.016
    else:
        places = {level: (at + 0.5) / len(along) for at, level in enumerate(along)}
        named = along[:: -(-len(along) // _MOST_NAMED)]
        ticks, room = (
            {places[level]: str(level) for level in named},
            0.55 / len(along) / len(series),
        )
    values = [
        v for m in margin.means for v in (m.low, m.high, m.estimate, m.observed, *m.quantiles)
    ]
    frame = Axes(AxisScale.over(values), 26 + KEY_LINE * sum(map(bool, series)), height)
    shapes: list[Shape] = [_titled(frame, scale)]
    for index, (name, means) in enumerate(series.items()):
        shift = room * (index - (len(series) - 1) / 2)
        points = [(places[mean.at[0]] + shift, mean) for mean in means]
        joined = bool(numbers) or len(series) > 1
        shapes += _series(points, frame, index, min(room / 4, 0.035), joined=joined, hollow=hollow)
        shapes += key_entry(name, index) if name else ()
    return replace(frame.drawing(shapes, ticks, margin.columns[0], description), most_width=_WIDTH)


def _series(
    points: Sequence[tuple[float, MarginalMean]],
    frame: Axes,
    index: int,
    aside: float,
    *,
    joined: bool,
    hollow: bool,
) -> Iterator[Shape]:
    colour, marker = f"series{index % MOST_SERIES}", MARKERS[index % len(MARKERS)]
    for x, mean in points:
        for rank, value in enumerate(mean.quantiles):
            jitter = aside * ((rank * 0.618034) % 1 - 0.5)  # the golden ratio spreads them evenly
            yield Mark(x + aside + jitter, frame.y(value), colour, radius=1.8, faint=True)
        if finite(mean.observed):
            y = frame.y(mean.observed)
            yield Polyline(
                [(x + aside - max(aside / 2, 0.008), y), (x + 1.5 * aside + 0.004, y)], "text", 1.6
            )
    known = [(x, frame.y(mean.estimate)) for x, mean in points if finite(mean.estimate)]
    if joined:
        yield Polyline(known, colour, 1.4, dashed=index >= len(MARKERS))
    for x, mean in points:
        low, high = limits_of(mean.low, mean.high)
        if low is not None and high is not None:
            yield from frame.bar(x, (low, high), colour, 2.2)
    for x, mean in points:
        if finite(mean.estimate):
            tip = number(mean.estimate)
            yield Mark(x, frame.y(mean.estimate), colour, marker, hollow=hollow, tip=tip)


def binned_residuals(
    bins: Sequence[ResidualBin], axes: tuple[str, str], description: str
) -> Drawing:
    across = AxisScale.over(each.at for each in bins)
    frame = Axes(
        AxisScale.over([0, *(end for each in bins for end in (each.low, each.high))]), 26, 150
    )
    shapes: list[Shape] = [
        _titled(frame, axes[1]),
        Polyline([(0, frame.y(0)), (1, frame.y(0))], "quiet"),
    ]
    for each in bins:
        ends = [(across(each.at), frame.y(end)) for end in (each.low, each.high)]
        shapes.append(Polyline(ends, "series0", 1.2))
    shapes += (Mark(across(each.at), frame.y(each.mean), "series0", radius=3) for each in bins)
    return frame.drawing(shapes, _ticks(across), axes[0], description)


def normal_quantiles(quantiles: Sequence[float], description: str) -> Drawing:
    """Draw standardised residuals against the quantiles of a normal distribution."""
    expected = [NormalDist().inv_cdf((at + 0.5) / len(quantiles)) for at in range(len(quantiles))]
    across, frame = AxisScale.over(expected), Axes(AxisScale.over([*quantiles, *expected]), 26, 150)
    diagonal = [(across(end), frame.y(end)) for end in (expected[0], expected[-1])]
    shapes: list[Shape] = [_titled(frame, "standardised residual"), Polyline(diagonal, "quiet")]
    pairs = zip(expected, quantiles, strict=True)
    shapes += (Mark(across(x), frame.y(y), "series0", radius=2.2) for x, y in pairs)
    return frame.drawing(shapes, _ticks(across), "normal quantile", description)


def kaplan_meier(curves: Sequence[SurvivalCurve], time: str, description: str) -> Drawing:
    """Draw each group's survival as steps, above its number at risk."""
    step, last = curves[0].step, max(max(len(curve.survival) for curve in curves) - 1, 1)
    stride = next(k for k in (1, 2, 5, 10, 20, 25, 50) if k * _TIMES >= last)
    marked = range(0, last + 1, stride)
    frame = Axes(AxisScale(0, 1), 26 + KEY_LINE * sum(bool(curve.group) for curve in curves), 200)
    shapes: list[Shape] = [_titled(frame, "share without the event")]
    top = frame.top + frame.height + 52
    shapes.append(Label(0, top - LINE_HEIGHT - 2, "at risk", "start", dx=-24))
    for index, curve in enumerate(curves):
        colour, corners = f"series{index}", [(0.0, frame.y(1))]
        for at, share in enumerate(curve.survival):
            corners += [(at / last, corners[-1][1]), (at / last, frame.y(share))]
        shapes.append(Polyline(corners, colour, 1.8, dashed=index % 2 == 1))
        y = 8 + KEY_LINE * index
        if curve.group:
            shapes.append(Polyline([(0, y), (0.06, y)], colour, 1.8, dashed=index % 2 == 1))
            shapes.append(Label(0.06, y, curve.group, "start", "text", dx=6))
        counts = (curve.at_risk[at] if at < len(curve.at_risk) else 0 for at in marked)
        shapes += (
            Label(at / last, top + LINE_HEIGHT * index, f"{count:,}", colour=colour)
            for at, count in zip(marked, counts, strict=True)
        )
    drawing = frame.drawing(
        shapes, {at / last: exact(at * step) for at in marked}, time, description
    )
    height = top + LINE_HEIGHT * len(curves)
    return replace(drawing, height=height, left=4 * LETTER_WIDTH + 10, most_width=_WIDTH)
