"""A flow diagram of the rows and units that were read, dropped at each step, and analysed."""

from collections.abc import Sequence

from beforehand.report.drawing import Area, Drawing, Label, Polyline, Shape
from beforehand.report.plots.axes import LINE_HEIGHT, wrapped

_LETTERS = 38  # as many as fit in a side box on a phone
_MOST_WIDTH = 440
_PAGE_LETTERS, _PAGE_WIDTH = 92, 620
_SPINE = 0.07
_SIDE = 0.17
_GAP = 12


def flow_diagram(read: str, steps: Sequence[tuple[str, str]], analysed: str) -> Drawing:
    """Draw a box for what was read, one to the side for each (step, loss), and one for the rest."""
    shapes, top = _box(0, 1, "Read", read)
    start = top
    for step, loss in steps:
        box, bottom = _box(_SIDE, top + _GAP, step, loss)
        y = (top + _GAP + bottom) / 2
        arrowhead = Area([(_SIDE, y), (_SIDE - 0.018, y - 4), (_SIDE - 0.018, y + 4)], "quiet")
        shapes += [*box, Polyline([(_SPINE, y), (_SIDE, y)], "quiet"), arrowhead]
        top = bottom
    top += 2 * _GAP
    arrowhead = Area([(_SPINE, top), (_SPINE - 0.01, top - 7), (_SPINE + 0.01, top - 7)], "quiet")
    box, bottom = _box(0, top, "Analysed", analysed)
    shapes += [Polyline([(_SPINE, start), (_SPINE, top)], "quiet"), arrowhead, *box]
    said = [f"Read: {read}", *(f"{step}: {loss}" for step, loss in steps), f"Analysed: {analysed}"]
    return Drawing(". ".join(said), bottom + 1, shapes, 1, 1, _MOST_WIDTH)


def _box(left: float, top: float, title: str, counts: str) -> tuple[list[Shape], float]:
    """Draw a box that reaches the right edge, and return its shapes and its bottom."""
    lines = [*wrapped(title, _LETTERS), counts]
    bottom = top + (LINE_HEIGHT + 2) * len(lines) + 12
    box = Area.box(left, 1, top, bottom, "paper" if left else "wash")
    shapes: list[Shape] = [box, Polyline([*box.points, box.points[0]], "quiet")]
    for index, line in enumerate(lines):
        y = top + 14 + (LINE_HEIGHT + 2) * index
        shapes.append(Label(left, y, line, "start", "text", dx=10))
    return shapes, bottom


def arms_diagram(
    read: Sequence[str],
    left_out: Sequence[str],
    columns: Sequence[Sequence[Sequence[str]]],
) -> Drawing:
    """Draw CONSORT's layout: what was read, any loss to the side, and a column of boxes an arm.

    A box is its title and then its lines. The columns have equally many boxes.
    """

    def row(boxes: Sequence[tuple[float, float, Sequence[str]]], top: float) -> float:
        wraps = [
            [(part, bool(at)) for at, line in enumerate(lines) for part in wrapped(line, room)]
            for left, right, lines in boxes
            for room in [int(_PAGE_LETTERS * (right - left)) - 2]
        ]
        bottom = top + (LINE_HEIGHT + 2) * max(map(len, wraps)) + 12
        for (left, right, _), lines in zip(boxes, wraps, strict=True):
            box = Area.box(left, right, top, bottom, "paper")
            shapes.extend([box, Polyline([*box.points, box.points[0]], "quiet")])
            for at, (line, detail) in enumerate(lines):
                y, colour = top + 14 + (LINE_HEIGHT + 2) * at, "quiet" if detail else "text"
                shapes.append(Label((left + right) / 2, y, line, "middle", colour))
        return bottom

    def arrow(x: float, start: float, end: float) -> None:
        head = Area([(x, end), (x - 0.007, end - 7), (x + 0.007, end - 7)], "quiet")
        shapes.extend([Polyline([(x, start), (x, end)], "quiet"), head])

    shapes: list[Shape] = []
    start = top = row([(0.18, 0.82, read)], 1)
    if left_out:
        bottom = row([(0.55, 1, ["Not included", *left_out])], top + _GAP)
        y, top = (top + _GAP + bottom) / 2, bottom
        shapes.append(Polyline([(0.5, y), (0.55, y)], "quiet"))
    count, top = len(columns), top + _GAP
    centres, half = [(at + 0.5) / count for at in range(count)], min(0.48 / count, 0.32)
    shapes.append(Polyline([(0.5, start), (0.5, top)], "quiet"))
    shapes.append(Polyline([(centres[0], top), (centres[-1], top)], "quiet"))
    for boxes in zip(*columns, strict=True):
        for x in centres:
            arrow(x, top, top + 20)
        placed = [(x - half, x + half, box) for x, box in zip(centres, boxes, strict=True)]
        top = row(placed, top + 20)
    said = [read, left_out, *(box for column in columns for box in column)]
    return Drawing(
        ". ".join("; ".join(box) for box in said if box), top + 1, shapes, 1, 1, _PAGE_WIDTH
    )
