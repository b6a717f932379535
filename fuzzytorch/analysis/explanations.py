"""`explain`: the explanation that suits a model."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from fuzzytorch.analysis.explain_edit import EditExplanation
from fuzzytorch.analysis.explain_fuzzy import FuzzyExplanation
from fuzzytorch.analysis.explain_svm import SvmExplanation
from fuzzytorch.estimators.edit import EditNeighborsClassifier
from fuzzytorch.estimators.fuzzy import FuzzyProjectionClassifier
from fuzzytorch.estimators.svm import SupportVectorClassifier, SupportVectorRegressor

_KINDS: dict[type, Any] = {
    FuzzyProjectionClassifier: FuzzyExplanation,
    SupportVectorClassifier: SvmExplanation,
    SupportVectorRegressor: SvmExplanation,
    EditNeighborsClassifier: EditExplanation,
}


def explain(model: Any, X: Any = None) -> Any:
    """What a fitted model goes by, and why it decides as it does on the rows of X.

    Every explanation has `row(position)` for one prediction, and `report()` for an HTML page.
    """
    for kind, explanation in _KINDS.items():
        if isinstance(model, kind):
            check_is_fitted(model)
            return explanation(model, X)
    raise ValueError(f"explain takes a fuzzy, SVM or edit estimator, not a {type(model).__name__}")
