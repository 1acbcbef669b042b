"""What every plot shares: its scales, its axes, its key and the room that text takes."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeGuard, get_args

from beforehand.report.drawing import Colour, Drawing, Label, Mark, Marker, Point, Polyline, Shape
from beforehand.report.numbers import exact

MOST_SERIES = 6
MARKERS: tuple[Marker, ...] = get_args(Marker)
KEY_LINE = 17
_TICK_LETTERS = 10
LINE_HEIGHT = 14
LETTER_WIDTH = 6.8  # pixels; generous for most sans-serif faces at the figures' font size
_PADDING = 0.06
NARROWEST = 320  # pixels; labels are placed so that they fit a drawing of this width
_HUGE = 1e300  # beyond this, the width of an axis overflows


def wrapped(name: str, letters: int) -> list[str]:
    """Wrap a name to at most four lines, breaking at spaces, hyphens and slashes."""
    parts = re.findall(rf".{{1,{letters}}}(?:$|(?<=[ /_-]))|.{{{letters}}}", " ".join(name.split()))
    lines = [part.strip() for part in parts]
    return [*lines[:3], lines[3][: letters - 1] + "…"] if lines[4:] else lines


def finite(value: float | None) -> TypeGuard[float]:
    return value is not None and abs(value) < _HUGE


def interval_bar(
    limits: tuple[float, float], place: Callable[[float], Point], colour: Colour, width: float
) -> Iterator[Polyline]:
    """Draw an interval. A side that has no limit runs to the end of the axis, as an arrow."""
    ends = [place(limit) for limit in limits]
    yield Polyline(ends, colour, width)
    for limit, (x, y), (other_x, other_y) in zip(limits, ends, ends[::-1], strict=True):
        if finite(limit) or ends[0] == ends[1]:
            continue
        if y == other_y:
            back = x + math.copysign(0.025, other_x - x)
            yield Polyline([(back, y - 5), (x, y), (back, y + 5)], colour, width)
        else:
            back = y + math.copysign(7, other_y - y)
            yield Polyline([(x - 0.008, back), (x, y), (x + 0.008, back)], colour, width)


@dataclass(frozen=True)
class AxisScale:
    low: float
    high: float
    log: bool = False

    @classmethod
    def over(cls, values: Iterable[float | None], *, log: bool = False) -> Self:
        """Make an axis that covers the values, with a small margin."""
        known = [math.log10(v) if log else v for v in values if finite(v)] or [0]
        low, high = min(known), max(known)
        spread = high - low > max(1e-9 * abs(high), 1 / _HUGE)
        room = (high - low) * _PADDING if spread else max(abs(high) / 10, 1 / _HUGE) if high else 1
        return cls(low - room, high + room, log)

    def __call__(self, value: float) -> float:
        """Return a value's position along the axis, clipped to between 0 and 1."""
        along = ((math.log10(value) if self.log else value) - self.low) / (self.high - self.low)
        return min(max(along, 0), 1)

    def ticks(self, most: int = 5) -> list[float]:
        if self.log:
            stride = math.ceil((self.high - self.low) / most)
            powers = range(math.floor(self.low), math.ceil(self.high) + 1, stride)
            digits = (1, 3) if self.high - self.low < most / 2 else (1,)
            marks = [digit * 10.0**power for power in powers for digit in digits]
            return [mark for mark in marks if self.low <= math.log10(mark) <= self.high]
        rough = (self.high - self.low) / most
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * digit for digit in (1, 2, 2.5, 5, 10, 20) if unit * digit >= rough)
        return [
            index * step
            for index in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


@dataclass(frozen=True)
class Axes:
    up: AxisScale
    top: float
    height: float

    def y(self, value: float) -> float:
        return self.top + self.height * (1 - self.up(value))

    def bar(
        self, x: float, limits: tuple[float, float], colour: Colour, width: float
    ) -> Iterator[Polyline]:
        return interval_bar(limits, lambda limit: (x, self.y(limit)), colour, width)

    def drawing(
        self, shapes: Sequence[Shape], ticks: Mapping[float, str], name: str, description: str
    ) -> Drawing:
        bottom = self.top + self.height
        axes: list[Shape] = [Polyline([(0, bottom), (1, bottom)], "quiet")]
        marks = {tick: exact(tick) for tick in self.up.ticks()}
        for tick, text in marks.items():
            axes.append(Polyline([(0, self.y(tick)), (1, self.y(tick))], "grid"))
            axes.append(Label(0, self.y(tick), text, "end", dx=-6))
        below = bottom + 15
        for x, text in ticks.items():
            axes.append(Polyline([(x, bottom), (x, bottom + 4)], "quiet"))
            for index, line in enumerate(tick_lines(text)):
                y = bottom + 15 + LINE_HEIGHT * index
                axes.append(Label(x, y, line))
                below = max(below, y + 18)
        axes.append(Label(0.5, below, name))
        left = LETTER_WIDTH * max(map(len, marks.values()), default=0) + 10
        return Drawing(description, below + 9, [*axes, *shapes], left)


def key_entry(name: str, index: int) -> list[Shape]:
    """Name a series above its plot."""
    colour, y = f"series{index % MOST_SERIES}", 8 + KEY_LINE * index
    return [
        Polyline([(0, y), (0.06, y)], colour, 1.4, dashed=index >= len(MARKERS)),
        Mark(0.03, y, colour, MARKERS[index % len(MARKERS)]),
        Label(0.06, y, name, "start", "text", dx=6),
    ]


def tick_lines(text: str) -> list[str]:
    return [line for part in text.split("\n")[:2] for line in wrapped(part, _TICK_LETTERS)]
