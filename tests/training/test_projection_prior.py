import numpy as np
import pytest
import torch

import fuzzytorch as ft
from fuzzytorch.fuzzy import Categories, Fuzzifier
from fuzzytorch.training.projection_prior import Freedom, Prior

RISE, ZIGZAG, FLAT = [-2, -1, 0, 1, 2], [-1, 2, 0, -2, 1], [0] * 5


def slope(columns, effect):
    """Of the penalty, for two classes that differ by that effect."""
    weight = torch.tensor([effect, [-e for e in effect]]).float()[None, :, None].requires_grad_()
    penalty = Prior(columns, [Freedom(1.0, 1.0)]).float()(weight)
    return torch.autograd.grad(penalty, weight)[0][0, 0, 0]


def test_a_trend_is_held_less_firmly_than_a_bend_but_only_across_ordered_sets():
    ordered, unordered = Fuzzifier(1).placed, [Categories(tuple("abcde"))]
    assert slope(ordered, ZIGZAG).norm() == pytest.approx(5 * slope(ordered, RISE).norm())
    assert slope(unordered, ZIGZAG).norm() == pytest.approx(slope(unordered, RISE).norm())


def test_a_faint_column_is_held_more_firmly_for_its_size():
    strong, faint = slope(Fuzzifier(2).placed, ZIGZAG + [z / 10 for z in ZIGZAG]).split(5)
    assert 10 * faint.norm() > 3 * strong.norm()


def test_equal_classes_feel_no_pull():
    assert not slope(Fuzzifier(1).placed, FLAT).any()


def test_idle_columns_hardly_spoil_a_fit_to_few_rows():
    X = np.random.default_rng(0).normal(size=(2200, 42))
    y = X[:, 0] + X[:, 1] > 0
    model = ft.FuzzyProjectionClassifier(random_state=0).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.92
