"""Choosing rows to hold out."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

# Above this many groups, random ones balance the classes well enough, and far sooner.
MOST_GROUPS_TO_BALANCE = 100


def assign_folds(
    labels: np.ndarray, groups: np.ndarray | None, folds: int, seed: int
) -> np.ndarray:
    """Each row's fold, by class or by whole groups; -1 for rows that are never held out.

    Those are the rows whose fold would take with it every example of some class.
    """
    random = np.random.default_rng(seed)
    fold = np.empty(len(labels), np.int64)
    groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
    if groups is None:
        shuffled = random.permutation(len(labels))
        fold[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % folds
    elif (
        not folds < (count := groups.max() + 1) <= MOST_GROUPS_TO_BALANCE
        or np.bincount(labels).max() < folds
    ):
        fold = (random.permutation(count) % folds)[groups]
    else:
        from sklearn.model_selection import StratifiedGroupKFold

        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # rare classes
            for index, (_, rows) in enumerate(splitter.split(labels, labels, groups)):
                fold[rows] = index
    folds_with_class = np.bincount(np.unique(labels * folds + fold) // folds)
    needed = folds_with_class[labels] == 1
    fold[needed if groups is None else np.isin(groups, groups[needed])] = -1
    return fold


def seed_from(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))
