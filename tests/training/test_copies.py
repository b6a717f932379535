import numpy as np

from fuzzytorch.training.copies import copy_groups


def test_only_rows_that_chance_cannot_explain_are_copies():
    random = np.random.default_rng(0)
    X, y, rows = random.normal(size=(50, 4)), random.integers(2, size=50), np.arange(80) % 50
    X[0, 0] = np.nan
    assert copy_groups(X[rows], y[rows]).tolist() == rows.tolist()
    assert copy_groups(X[rows[:55]], y[rows[:55]]) is None
    assert copy_groups(X[rows], random.integers(2, size=80)) is None
    bits = random.integers(2, size=(500, 6))
    assert copy_groups(bits, bits.sum(1) % 2) is None
