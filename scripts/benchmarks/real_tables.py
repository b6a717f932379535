"""The real tables, the folds that every model is scored on, and the peer models."""

import os
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

DATA = Path(os.environ.get("FUZZYTORCH_DATA", Path(__file__).parents[3] / "shared" / "data"))
GROUP_COLUMNS = ("speaker", "person", "clip")
ALL_FOLDS_BELOW = 2500


def table_paths():
    return {path.name.split(".")[0]: path for path in sorted((DATA / "tabular").iterdir())}


def read(path):
    """Features, labels and groups (or None) of one table."""
    X = pd.read_csv(path).drop(columns=["country", "culture"], errors="ignore")
    y = X.pop("label").to_numpy()
    groups = next((X.pop(name).to_numpy() for name in GROUP_COLUMNS if name in X), None)
    text = X.select_dtypes(exclude="number").columns
    return X.astype(dict.fromkeys(text, "category")), y, groups


def read_strings(name):
    return pd.read_csv(DATA / "strings" / name, dtype=str, keep_default_na=False)


def folds(X, y, groups):
    """Five folds of a small or grouped table; the first of them for a large one."""
    if groups is not None:
        return list(GroupKFold(5).split(X, y, groups))
    splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    return splits if len(X) < ALL_FOLDS_BELOW else splits[:1]


def splines():
    numeric = make_pipeline(SimpleImputer(keep_empty_features=True), SplineTransformer())
    columns = make_column_transformer(
        (numeric, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=2000))


def boosted_trees():
    return HistGradientBoostingClassifier(random_state=0)


def ebm(**options):
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(random_state=0, **options)
