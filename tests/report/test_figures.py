from math import inf
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beforehand.analysis.results import LookClause, Looks, LookStep
from beforehand.report.document import figures_in
from beforehand.report.drawing import Area, Label, Mark, Polyline
from beforehand.report.formats.svg import inline_svg
from beforehand.report.plots.axes import wrapped
from beforehand.report.plots.forest import PlotRow, by_magnitude, forest
from beforehand.report.sections import estimates, gates, looks
from tests.report.examples import SIZES, estimand, frozen, full


def drawn(result):
    return {
        figure.name: figure.drawing for figure in figures_in(estimates.estimates_section(result))
    }


def shapes(drawing, kind):
    return [shape for shape in drawing.shapes if isinstance(shape, kind)]


def ticks(drawing):
    return {label.text: label.x for label in shapes(drawing, Label)}


def test_an_interval_and_its_band_lie_where_the_axis_says():
    drawing = forest([PlotRow("a", 1, 0, 2, regions=[(-1, 1)])], "")
    at = ticks(drawing)
    (band,) = shapes(drawing, Area)
    (bar,) = (line for line in shapes(drawing, Polyline) if line.colour == "series0")
    assert [x for x, _ in band.points[:2]] == [at["−1"], at["1"]]
    assert [x for x, _ in bar.points] == [at["0"], at["2"]]
    assert shapes(drawing, Mark)[0].x == at["1"]


@pytest.mark.parametrize(("low", "high", "end"), [(1.9, inf, 1), (-inf, 2.1, 0)])
def test_a_side_with_no_limit_is_a_long_arrow_to_the_end_of_the_axis(low, high, end):
    drawing = forest([PlotRow("a", 2, low, high, regions=[(1, None)])], "")
    bar, head = (line for line in shapes(drawing, Polyline) if line.colour == "series0")
    assert bar.points[end][0] == head.points[1][0] == end
    assert abs(end - shapes(drawing, Mark)[0].x) > 0.3


def test_a_family_shows_its_units_and_marks_a_blocked_member_by_shape():
    marks = shapes(drawn(full())["delta"], Mark)
    assert sum(mark.faint for mark in marks) == 40
    assert [mark.hollow for mark in marks if not mark.faint] == [False, True]


def test_units_far_wider_than_the_interval_get_a_figure_of_their_own():
    wide = estimand("gain", 0.1, 0.2, unit_values={"a": -20, "b": 20})
    figures = drawn(frozen(estimands={"gain": wide}))
    assert [len(shapes(drawing, Mark)) for drawing in figures.values()] == [1, 3]


def test_estimates_of_very_different_sizes_do_not_share_an_axis():
    rows = [PlotRow("ms", 400), PlotRow("rate", 0.1), PlotRow("more", 300)]
    assert [[r.name for r in group] for group in by_magnitude(rows)] == [
        ["ms", "more"],
        ["rate"],
    ]


def test_levels_that_carry_sizes_make_a_ladder_on_a_log_axis():
    drawing = drawn(full())["rate"]
    at = ticks(drawing)
    assert {"model (log scale)", "self", "other"} <= set(at)
    assert (at["1.5"] - at["0.5"]) / (at["32"] - at["0.5"]) == pytest.approx(0.26416, abs=1e-5)


def test_a_second_level_of_the_same_size_is_labelled_and_left_off_the_line():
    drawing = drawn(full())["rate"]
    assert "variant" in ticks(drawing)
    assert max(len(line.points) for line in shapes(drawing, Polyline)) == len(SIZES) - 1


def test_a_boundary_far_off_the_scale_does_not_flatten_the_looks_figure():
    def step(units, low):
        clause = LookClause(subject="d", above=0, below=None, estimate=1, low=low, high=2)
        return LookStep(units=units, level=0.99, reached=True, clauses={"d > 0": clause})

    found = Looks.model_construct(steps=(step(10, -6e10), step(20, 0.2)), unit="item")
    (figure,) = looks._boundary_figures(found)
    assert "1" in ticks(figure.drawing)


def test_a_long_name_breaks_at_its_joints_and_is_cut_after_four_lines():
    assert wrapped("Lab/Model2.5-Coder-32B", 10) == ["Lab/", "Model2.5-", "Coder-32B"]
    assert wrapped("x" * 50, 10) == ["x" * 10] * 3 + ["x" * 9 + "…"]


def test_a_gate_that_nearly_passed_is_drawn_near_its_bound():
    _, entry = gates.failed_gates_section(full())
    strip = entry.blocks[-1].blocks[-1].rows[0][2]
    assert shapes(strip, Mark)[0].x == pytest.approx(ticks(strip)["0.5"], abs=0.001)


values = st.none() | st.floats()


@settings(derandomize=True, max_examples=200)
@given(
    st.lists(st.builds(PlotRow, st.text("a<& "), values, values, values), min_size=1, max_size=3)
)
def test_any_numbers_give_well_formed_svg(rows):
    svg = inline_svg(forest(rows, "<"))
    assert ElementTree.fromstring(svg).find("svg").get("aria-label") == "<"
    assert "nan" not in svg
