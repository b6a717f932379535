"""Fitting and testing any estimator on folds."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from fuzzytorch.training.copies import copy_groups, row_numbers
from fuzzytorch.training.loop import Loop
from fuzzytorch.training.splits import assign_folds, confined_to_a_fold

FEW_REPEATS = 0.05  # of the rows


class Folds(NamedTuple):
    splits: list[tuple[np.ndarray, np.ndarray]]  # training rows and test rows
    keep_copies_together: bool
    repeats: np.ndarray  # which rows equal one that their fold trains on


def held_out_folds(
    X: Any, y: np.ndarray, groups: Any, strings: bool, count: int, seed: int
) -> Folds:
    """Stratified, or by whole groups, or with each row's copies. No splits if no class is in two folds.

    A class that training lacks counts as errors. A fold that would leave only one class is not made.
    """
    numbers = row_numbers(X, strings)
    copies = copy_groups(X, y, strings, numbers) if groups is None else None
    groups = copies if groups is None else groups
    labels = pd.factorize(y)[0]
    fold = assign_folds(labels, None if groups is None else pd.factorize(groups)[0], count, seed)
    repeats = ~confined_to_a_fold(numbers, fold)
    if confined_to_a_fold(labels, fold).all():
        return Folds([], False, repeats)
    splits = ((np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold))
    return Folds(
        [split for split in splits if np.ptp(labels[split[0]])], copies is not None, repeats
    )


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame | pd.Series) else X[rows]


def fit_rows(
    model: Any,
    X: Any,
    y: np.ndarray,
    groups: Any,
    rows: np.ndarray | None = None,
    loop: Loop | None = None,
) -> Any:
    """Fit on `rows`, or on all, passing the groups and the loop to a model that can use them."""
    if rows is not None:
        X, y, groups = take_rows(X, rows), y[rows], None if groups is None else groups[rows]
    extra = {"groups": groups} if has_fit_parameter(model, "groups") else {}
    if loop is not None and hasattr(model, "fit_in"):
        return model.fit_in(loop, X, y, **extra)
    return model.fit(X, y, **extra)
