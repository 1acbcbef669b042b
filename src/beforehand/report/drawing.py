"""A figure as shapes, laid out for any width.

`x` is a fraction of the plot's width, and `y` is in pixels from the top. So a figure stretches to
fit a phone or a page while its text and marks keep their size.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Point: TypeAlias = tuple[float, float]
Colour: TypeAlias = str
"""A key of `COLOURS`."""
Marker: TypeAlias = Literal["circle", "square", "diamond", "triangle"]

COLOURS = {
    "text": ("#1d2329", "#e4e7ea"),
    "quiet": ("#59636e", "#a3adb8"),
    "grid": ("#e2e5e8", "#2f363e"),
    "paper": ("#ffffff", "#161a1f"),
    "band": ("#dcebe2", "#22392f"),
    "bound": ("#3d7f5d", "#6fbf95"),
    "wash": ("#dbe6f3", "#23344a"),
    "series0": ("#1f5fa8", "#7db4f0"),
    "series1": ("#b8560f", "#f0a565"),
    "series2": ("#57616c", "#b4bdc7"),
    "series3": ("#8a4a9c", "#d3a0e0"),
    "series4": ("#0d7d70", "#5fcfc0"),
    "series5": ("#b03055", "#f08fab"),
}
"""Each colour's value on a light page, and on a dark one."""


@dataclass(frozen=True)
class Polyline:
    points: Sequence[Point]
    colour: Colour
    width: float = 1
    dashed: bool = False


@dataclass(frozen=True)
class Area:
    points: Sequence[Point]
    colour: Colour

    @classmethod
    def box(cls, left: float, right: float, top: float, bottom: float, colour: Colour) -> Area:
        return cls([(left, top), (right, top), (right, bottom), (left, bottom)], colour)


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    colour: Colour
    marker: Marker = "circle"
    radius: float = 4
    hollow: bool = False
    faint: bool = False
    tip: str = ""


@dataclass(frozen=True)
class Label:
    """Text, centred on `y` and moved `dx` pixels from `x`."""

    x: float
    y: float
    text: str
    anchor: Literal["start", "middle", "end"] = "middle"
    colour: Colour = "quiet"
    dx: float = 0
    wide_only: bool = False
    """The label is in the right margin, which a narrow screen moves into the plot."""


Shape: TypeAlias = Polyline | Area | Mark | Label


@dataclass(frozen=True)
class Drawing:
    description: str
    height: float
    shapes: Sequence[Shape]
    left: float = 14
    right: float = 14
    """The margins, in pixels."""
    most_width: float | None = None
