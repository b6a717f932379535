import numpy as np
import pandas as pd
import pytest

from fuzzytorch.analysis import significance


def test_known_values():
    assert significance.holm(np.array([0.04, 0.01, 0.03])).tolist() == pytest.approx(
        [0.06, 0.03, 0.06]
    )
    first = np.arange(10) < 9
    assert significance.mcnemar(np.where(first, 1, -1)) == pytest.approx(22 / 1024)
    assert significance.mcnemar(np.full(4, 0.5)) == pytest.approx(0.0455, abs=1e-4)  # z = 2
    # Mean 2 and variance 1 on 3 folds: t = 2 / sqrt(1/3 + 1/2), on 2 degrees of freedom.
    assert significance.corrected_t(np.array([1.0, 2, 3])) == pytest.approx(1 - (4.8 / 6.8) ** 0.5)


def test_over_data_sets():
    base = np.linspace(0.5, 0.9, 9)
    ranks, friedman, pairs = significance.over_data_sets(
        pd.DataFrame({"a": base, "twin": base, "best": base * 1.05})
    )
    assert ranks["mean rank"].tolist() == [1, 2.5, 2.5] and friedman < 0.001
    assert pairs["verdict"].tolist() == ["significant", "significant", "not significant"]


def test_a_lead_from_one_data_set_is_not_credited_with_the_others_significance():
    steady = np.linspace(0.6, 0.9, 12)
    lucky = steady - np.arange(12) * 0.002 + 0.3 * (np.arange(12) == 0)
    pair = significance.over_data_sets(pd.DataFrame({"a": lucky, "b": steady}))[2].iloc[0]
    assert (pair["model"], pair["verdict"]) == ("a", "significantly behind")


@pytest.mark.parametrize("models", [2, 3, 6])
def test_the_fewest_data_sets_that_can_show_a_lead(models):
    fewest = significance.fewest_data_sets(models)
    accuracy = pd.DataFrame(np.outer(np.linspace(0.5, 0.9, fewest), np.linspace(0.9, 1, models)))
    assert set(significance.over_data_sets(accuracy)[2]["verdict"]) == {"significant"}
    assert set(significance.over_data_sets(accuracy[1:])[2]["verdict"]) == {"not significant"}
