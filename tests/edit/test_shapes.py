import numpy as np
import pytest
from numpy.testing import assert_allclose

from fuzzytorch import edit


def test_angles_wrap():
    a, b = (edit.Attributed("-", [[1, angle]], (None, 360)) for angle in (179, -179))
    assert edit.paired([a], [b], costs=edit.segment_costs()).item() == pytest.approx(
        2 / 180, rel=1e-4
    )


def test_size_position_and_repeated_points_make_no_difference():
    stroke = np.array([[0, 0], [4, 1], [5, 7], [1, 3.0]])
    first, second = edit.segments_from_points([stroke, stroke.repeat(2, 0) * 50 + 1000])
    assert_allclose(first.attributes, second.attributes)
    assert first.attributes[:, 0].sum() == pytest.approx(1)


def test_a_dot_is_the_empty_string():
    dot, line = edit.segments_from_points(["3 4", "0 0;1 1"])
    assert_allclose(
        edit.cdist([dot], [dot, line], costs=edit.segment_costs(length=1)), [[0, 1]], atol=1e-6
    )
    assert edit.slope_symbols([dot])[0].symbols == ""


@pytest.mark.parametrize("count", [None, 12])
def test_a_closed_contour_may_start_anywhere(count):
    code = "000012234445666"
    first, *others = edit.segments_from_chain(
        [code[i:] + code[:i] for i in range(len(code))], count, closed=True
    )
    points = np.random.default_rng(0).normal(size=(9, 2))
    drawn, *redrawn = edit.segments_from_points(
        [np.roll(points, i, 0) for i in range(9)], count, closed=True
    )
    for a, b in [*((first, other) for other in others), *((drawn, other) for other in redrawn)]:
        assert_allclose(a.attributes, b.attributes, atol=1e-9)


def test_chain_codes_step_between_cells():
    (segments,) = edit.segments_from_chain(["0017"], None)
    assert_allclose(
        segments.attributes, np.c_[np.array([2, 2**0.5, 2**0.5]) / (2 + 8**0.5), [0, 45, -45]]
    )
    assert edit.slope_symbols([segments])[0].symbols == "hud"


@pytest.mark.parametrize("stroke", ["1 2;3", "1 2;x y", [[1, np.nan]], "", None])
def test_malformed_points_name_their_row(stroke):
    with pytest.raises(ValueError, match="row 1"):
        edit.segments_from_points(["0 0;1 1", stroke])
    with pytest.raises(ValueError, match="row 1"):
        edit.segments_from_chain(["01", stroke or "8"])


def test_a_closed_code_shows_which_digits_are_the_diagonals():
    (triangle,) = edit.segments_from_chain(["035"], None, closed=True)
    assert_allclose(np.sort(triangle.attributes[:, 0]) * (2 + 2**0.5), [1, 1, 2**0.5])


def test_two_single_points_are_no_distance_apart():
    dots, costs = edit.segments_from_points(["1 1"]), edit.segment_costs()
    assert edit.paired(dots, dots, costs=costs) == edit.cdist(dots, dots, costs=costs) == 0
    assert edit.align(*dots, *dots, costs=costs).distance == 0


def test_a_straight_edge_is_one_segment_wherever_the_outline_starts():
    (square,) = edit.segments_from_points(["0 0;2 0;2 2;0 2;0 1"], count=None, closed=True)
    assert square.attributes[:, 0].tolist() == [0.25] * 4


@pytest.mark.parametrize(
    ("others", "diagonals"), [("0246", "odd"), ("00355", "odd"), ("035", "even")]
)
def test_an_outline_that_closes_in_both_readings_is_read_as_the_others(others, diagonals):
    found, whole = (
        edit.segments_from_chain(codes, None, True, diagonals=given)[0].attributes
        for codes, given in ((["0123456", others], "auto"), (["01234567"], diagonals))
    )
    assert_allclose(found, whole)
    sides = found[found[:, 1].round() % 90 == 0, 0]
    assert (sides < 1 / 8).all() == (diagonals == "odd")
