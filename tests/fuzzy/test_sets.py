import math

import numpy as np
import pandas as pd
import pytest
import torch

from fuzzytorch import fuzzy


def s_curve(x, a, b):
    t = np.clip((x - a) / (b - a), 0, 1)
    return np.where(t < 0.5, 2 * t**2, 1 - 2 * (1 - t) ** 2)


TEXTBOOK = [
    (fuzzy.gaussian(1, 2), lambda x: np.exp(-((x - 1) ** 2) / 8)),
    (
        fuzzy.gaussian2(0, 1, 2, 3),
        lambda x: np.exp(-(np.minimum(x, 0) ** 2) / 2 - np.maximum(x - 2, 0) ** 2 / 18),
    ),
    (fuzzy.triangle(-1, 0, 3), lambda x: np.interp(x, [-1, 0, 3], [0, 1, 0])),
    (fuzzy.triangle(0, 0, 1), lambda x: np.where(x < 0, 0, np.maximum(1 - x, 0))),
    (fuzzy.trapezoid(-2, 0, 1, 4), lambda x: np.interp(x, [-2, 0, 1, 4], [0, 1, 1, 0])),
    (fuzzy.trapezoid(-3, -3, 3, 3), lambda x: 1.0 * (abs(x) <= 3)),
    (fuzzy.bell(1, 2, 0.3), lambda x: 1 / (1 + abs((x - 1) / 2) ** 0.6)),
    (fuzzy.sigmoid(1, -2), lambda x: 1 / (1 + np.exp(2 * (x - 1)))),
    (fuzzy.s_shape(-1, 3), lambda x: s_curve(x, -1, 3)),
    (fuzzy.z_shape(-1, 3), lambda x: 1 - s_curve(x, -1, 3)),
    (fuzzy.pi_shape(-3, 0, 1, 2), lambda x: s_curve(x, -3, 0) * (1 - s_curve(x, 1, 2))),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_shapes_match_their_textbook_formulas(backend, device, dtype):
    x = np.arange(-48, 49) / 8  # every corner is among these
    expected = torch.tensor(np.stack([formula(x) for _, formula in TEXTBOOK], 1), dtype=dtype)
    sets, values = [s for s, _ in TEXTBOOK], torch.tensor(x, dtype=dtype)
    tolerance = {"atol": 8 * torch.finfo(dtype).eps, "rtol": 0}
    torch.testing.assert_close(torch.stack([s(values) for s in sets], 1), expected, **tolerance)
    for name in (backend, "torch"):
        layer = fuzzy.Fuzzifier([sets], backend=name).to(device, dtype)
        rows = values[:, None].to(device).requires_grad_()
        grades = layer(rows)
        torch.testing.assert_close(grades.cpu(), expected, **tolerance)
        gradients = torch.autograd.grad(grades.sum(), [rows, *layer.parameters()])
        assert all(gradient.isfinite().all() for gradient in gradients)


def test_gaussian_one_width_from_its_centre():
    assert fuzzy.gaussian(3, 2)(5).item() == pytest.approx(math.exp(-0.5))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("edge", [0.1, 0.7, 36.6, 1999.9, -273.15])
def test_a_value_on_a_vertical_edge_is_inside(edge, dtype):
    sets = [fuzzy.triangle(edge, edge, edge + 0.3), fuzzy.triangle(edge - 0.7, edge, edge)]
    x = torch.tensor([[edge]], dtype=dtype)
    assert [s(x).item() for s in sets] == [1, 1]
    assert fuzzy.Fuzzifier([sets])(x).tolist() == [[1, 1]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: fuzzy.triangle(2, 1, 3),
        lambda: fuzzy.gaussian(0, -1),
        lambda: fuzzy.gaussian(math.nan, 1),
        lambda: fuzzy.bell(0, 1, 0),
        lambda: fuzzy.sigmoid(0, 0),
        lambda: fuzzy.Fuzzifier([[]]),
        lambda: fuzzy.Fuzzifier(2, shape="square"),
        lambda: fuzzy.Fuzzifier(2, sets=[3, 3, 3]),
        lambda: fuzzy.Fuzzifier(2, sets=0),
    ],
)
def test_invalid_sets_are_refused(make):
    with pytest.raises(ValueError):
        make()


def test_corners_may_be_tensors_and_values_any_array():
    own = fuzzy.triangle(*torch.tensor([0.0, 2, 4]))
    assert own(pd.Series([0, 1, 0, 2])[1::2]).tolist() == [0.5, 1]
    assert fuzzy.Fuzzifier([[own]])(torch.ones(1, 1)).item() == 0.5
