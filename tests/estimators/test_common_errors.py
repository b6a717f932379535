import pytest

import fuzzytorch as ft

X, Y = [[0], [1]], [0, 1]


@pytest.mark.parametrize(
    ("kind", "flag"),
    [
        (ft.FuzzyProjectionClassifier, "learn"),
        (ft.SupportVectorClassifier, "probability"),
        (ft.SupportVectorRegressor, "penalize_intercept"),
        (ft.EditNeighborsClassifier, "learn_costs"),
    ],
)
def test_every_method_gives_the_same_errors(kind, flag):
    with pytest.raises(ValueError, match=f"{flag} must be True or False, not 'no'"):
        kind(**{flag: "no"}).fit(X, Y)
    with pytest.raises(ValueError, match=f"This {kind.__name__} instance is not fitted"):
        kind().predict(X)
