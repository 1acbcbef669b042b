"""Curves: estimates against a number, and a posterior predictive check."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise, takewhile

from beforehand.analysis.results import PredictiveCheck
from beforehand.report.drawing import Area, Drawing, Label, Mark, Polyline, Shape
from beforehand.report.numbers import exact
from beforehand.report.plots.axes import (
    KEY_LINE,
    LETTER_WIDTH,
    MARKERS,
    MOST_SERIES,
    NARROWEST,
    Axes,
    AxisScale,
    finite,
    key_entry,
    tick_lines,
)
from beforehand.report.plots.forest import PlotRow

_DODGE = 0.012
_APART = 0.17
_LOG_FROM = 10  # an axis is logarithmic if its numbers span this ratio, and thin out as they grow
Series = Sequence[tuple[float, PlotRow]]


def curves(
    series: Mapping[str, Series],
    axes: tuple[str, str],
    description: str,
    lines: Sequence[float],
    span: Sequence[float],
    *,
    dodge: bool = True,
    named_levels: bool = False,
    line_name: str = "",
) -> Drawing:
    """Draw each series as a curve, with dashed `lines`; the vertical axis covers `span`.

    With `named_levels`, the horizontal axis is marked with the rows' names where they fit.
    """
    numbers = sorted({x for points in series.values() for x, _ in points})
    middle = numbers[(len(numbers) - 1) // 2]
    log = (
        len(numbers) > 2
        and numbers[0] > 0
        and numbers[-1] >= _LOG_FROM * numbers[0]
        and middle < numbers[0] + (numbers[-1] - numbers[0]) / 3
    )
    # A series' further level with the same number, such as a variant, stands off the scale.
    firsts: dict[tuple[str, float], str] = {}
    every = [(line, x, row.name) for line, points in series.items() for x, row in points]
    named = {name: x for _, x, name in every}
    further = {name for line, x, name in every if firsts.setdefault((line, x), name) != name}
    apart = [name for name in named if name in further]
    scale, share = AxisScale.over(numbers, log=log), max(1 - _APART * len(apart), 0.3)
    places = {name: share * scale(x) for name, x in named.items()}
    places |= {name: share + (1 - share) * (i + 0.5) / len(apart) for i, name in enumerate(apart)}
    roomy = all(share * (scale(b) - scale(a)) > 0.08 for a, b in pairwise(numbers))
    ticks = {share * scale(x): exact(x) for x in (numbers if roomy else scale.ticks(6))}
    prefix = _shared_prefix(named) if named_levels else ""
    title = axes[0] + f": {prefix.rstrip(' /_-')}" * bool(prefix)
    if named_levels and not all(re.fullmatch(r"[-+\d.e]+", name) for name in named):
        on_scale = {name: x for name, x in named.items() if name not in apart}
        by_name = _level_ticks(on_scale, places, prefix)
        ticks, title = by_name or ticks, title + ", by registered size" * (not by_name)
    for name in apart:  # there is little room, so the name is broken where it can be
        ticks[places[name]] = re.sub(r"(?<=[ /_-])", "\n", name.removeprefix(prefix), count=1)

    frame = Axes(AxisScale.over([*span, *lines]), 26 + KEY_LINE * sum(map(bool, series)), 200)
    shapes: list[Shape] = [Label(0, frame.top - 12, axes[1], "start")]
    for line in lines:
        shapes.append(Polyline([(0, frame.y(line)), (1, frame.y(line))], "bound", 1.2, dashed=True))
        if line_name:
            shapes.append(
                Label(0.5, frame.y(line) - 9, f"{line_name} {exact(line)}", colour="bound")
            )
    for index, (name, points) in enumerate(series.items()):
        colour, marker = f"series{index % MOST_SERIES}", MARKERS[index % len(MARKERS)]
        dashed = index >= len(MARKERS)
        # Series are set slightly apart, or those that coincide would hide each other.
        shift = dodge * _DODGE * (index - (len(series) - 1) / 2) * min(1, 10 / len(numbers))
        joined = []
        for _, row in points:
            if finite(row.estimate):
                x, y = places[row.name] + shift, frame.y(row.estimate)
                joined += [(x, y)] * (row.name not in apart)
                if limits := row.limits():
                    shapes += frame.bar(x, limits, colour, 1.2)
                tip = f"{row.name}: {row.text}"
                shapes.append(Mark(x, y, colour, marker, 3.5, hollow=row.blocked, tip=tip))
        shapes.insert(0, Polyline(sorted(joined), colour, 1.4, dashed))
        shapes += key_entry(name, index) if name else ()
    return frame.drawing(shapes, ticks, title + " (log scale)" * log, description)


def _shared_prefix(names: Iterable[str]) -> str:
    """The whole words that every name begins with, which the axis's title can give once."""
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    prefix = re.sub(r"[^ /_-]*$", "", "".join(letters[0] for letters in shared))
    return prefix if re.search(r"[^\W\d]", prefix) else ""


def _level_ticks(
    numbers: Mapping[str, float], places: Mapping[str, float], prefix: str
) -> dict[float, str]:
    """Mark an axis with its levels' names, or give nothing if they would not fit a phone."""
    ticks = {}
    for x, group in groupby(
        sorted(numbers, key=lambda n: (numbers[n], len(n))), numbers.__getitem__
    ):
        name, *others = group
        # Levels at one place share a name only if it begins them all, as 7B does 7B-base.
        own = name.removeprefix(prefix) * all(other.startswith(name) for other in others)
        ticks[places[name]] = own if re.search(r"\d", own) else f"{own}\n{exact(x)}".strip()
    letters = {x: max(map(len, tick_lines(text)), default=0) for x, text in ticks.items()}
    fit = all(
        (b - a) * (NARROWEST - 50) >= LETTER_WIDTH * (letters[a] + letters[b]) / 2
        for a, b in pairwise(sorted(ticks))
    )
    return ticks if fit else {}


def predictive(check: PredictiveCheck) -> Drawing:
    """Draw the observed quantiles over units on their posterior predictive band."""
    places = [(index + 0.5) / len(check.observed) for index in range(len(check.observed))]
    frame = Axes(AxisScale.over([*check.observed, *check.low, *check.high]), 6, 130)
    observed, low, median, high = (
        [(x, frame.y(value)) for x, value in zip(places, values, strict=True)]
        for values in (check.observed, check.low, check.median, check.high)
    )
    shapes: list[Shape] = [Area([*low, *reversed(high)], "wash"), Polyline(median, "series0", 1.2)]
    shapes += [Mark(x, y, "text", radius=2.2) for x, y in observed]
    description = f"Predictive check of {check.subject}"
    return frame.drawing(shapes, {}, check.axis or "units, from lowest to highest", description)
