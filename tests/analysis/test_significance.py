import numpy as np
import pandas as pd
import pytest

from fuzzytorch.analysis import significance


def test_known_values():
    assert significance.holm(np.array([0.04, 0.01, 0.03])).tolist() == pytest.approx(
        [0.06, 0.03, 0.06]
    )
    first = np.arange(10) < 9
    assert significance.mcnemar(first, ~first) == pytest.approx(22 / 1024)
    # Mean 2 and variance 1 on 3 folds: t = 2 / sqrt(1/3 + 1/2), on 2 degrees of freedom.
    assert significance.corrected_t(np.array([1.0, 2, 3])) == pytest.approx(1 - (4.8 / 6.8) ** 0.5)


def test_over_data_sets():
    base = np.linspace(0.5, 0.9, 9)
    ranks, friedman, pairs = significance.over_data_sets(
        pd.DataFrame({"a": base, "twin": base, "best": base * 1.05})
    )
    assert ranks["mean rank"].tolist() == [1, 2.5, 2.5] and friedman < 0.001
    assert pairs["verdict"].tolist() == ["significant", "significant", "not significant"]
