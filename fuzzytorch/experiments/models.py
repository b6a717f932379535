"""From a model's config to its estimator, and to the companion that it is shown beside."""

import math
from dataclasses import asdict
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler
from sklearn.svm import SVC

from fuzzytorch.estimators.edit import EditNeighborsClassifier
from fuzzytorch.estimators.end_to_end import EndToEndClassifier
from fuzzytorch.estimators.fuzzy import FuzzyProjectionClassifier
from fuzzytorch.estimators.svm import SupportVectorClassifier

BASELINES = {
    "logistic": (StandardScaler, LogisticRegression),
    "splines": (SplineTransformer, LogisticRegression),
    "rbf_svm": (StandardScaler, SVC),
    "boosted_trees": (None, HistGradientBoostingClassifier),
    "forest": (None, RandomForestClassifier),
}


class Contender(NamedTuple):
    label: str
    estimator: Any


def baseline(estimator: str, options: dict[str, Any], seed: int) -> Any:
    """A scikit-learn pipeline whose imputing, scaling and encoding are fitted inside the fold."""
    if estimator not in BASELINES:
        raise ValueError(f"model.estimator must be one of {list(BASELINES)}, not {estimator!r}")
    scaler, classifier = BASELINES[estimator]
    imputer = SimpleImputer(keep_empty_features=True)
    columns = make_column_transformer(
        (
            make_pipeline(imputer, scaler()) if scaler else "passthrough",
            make_column_selector(dtype_include="number"),
        ),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    return make_pipeline(columns, classifier(random_state=seed).set_params(**options))


def contenders(config: Any, seed: int, device: str) -> list[Contender]:
    """The run's own model comes last."""
    settings = asdict(config)
    name, kind = settings.pop("name"), settings.pop("kind")
    if kind == "baseline":
        return [Contender(name, baseline(**settings, seed=seed))]
    shared: dict[str, Any] = {"device": device, "random_state": seed}
    if kind == "encoder":
        return [Contender(name, EndToEndClassifier(**settings, **shared))]
    if kind == "svm":
        descended = EndToEndClassifier(
            (), "svm", preprocess=config.preprocess, C=config.C, **shared
        )
        comparable = (
            config.kernel == "linear" and config.class_weight is None and math.inf > config.C
        )
        exact = Contender("exact solver", SupportVectorClassifier(**settings, **shared))
        return [Contender("gradient descent", descended)] * comparable + [exact]
    if kind == "edit":
        neighbours = EditNeighborsClassifier(**settings, **shared)
        fixed = Contender("fixed costs", clone(neighbours).set_params(learn_costs=False))
        return [fixed] + [Contender("learned costs", neighbours)] * config.learn_costs
    model = FuzzyProjectionClassifier(**settings, **shared)
    closed_form = Contender("closed form", clone(model).set_params(learn=False, prototypes="auto"))
    return [closed_form, Contender("learned", model)] if model.learn else [closed_form]
