"""Choosing rows to hold out."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

FOLDS = 5
# Above this many groups, random ones of mixed classes balance the classes well enough, and far sooner.
MOST_GROUPS_TO_BALANCE = 100


def _classes_of_many_groups(labels: np.ndarray, groups: np.ndarray) -> np.ndarray | None:
    """Each group's class, if nearly all have only one; random folds would then be uneven."""
    owners = labels[np.unique(groups, return_index=True)[1]]
    pure = len(owners) > MOST_GROUPS_TO_BALANCE and (owners[groups] == labels).mean() > 0.9
    return owners if pure else None


def assign_folds(
    labels: np.ndarray, groups: np.ndarray | None, folds: int, seed: int
) -> np.ndarray:
    """Each row's fold, by class or by whole groups."""
    random = np.random.default_rng(seed)
    fold = np.empty(len(labels), np.int64)
    groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
    if groups is None:
        shuffled = random.permutation(len(labels))
        fold[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % folds
    elif (owners := _classes_of_many_groups(labels, groups)) is not None:
        fold = assign_folds(owners, None, folds, seed)[groups]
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
    return fold


def confined_to_a_fold(labels: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Which rows' fold takes with it every example of their class."""
    folds = fold.max() + 1
    return np.bincount(np.unique(labels * folds + fold) // folds)[labels] == 1


def folds_that_keep_every_class(
    labels: np.ndarray, groups: np.ndarray | None, folds: int, seed: int
) -> np.ndarray:
    """As `assign_folds`, with -1 for the rows or groups that training cannot spare."""
    fold = assign_folds(labels, groups, folds, seed)
    needed = confined_to_a_fold(labels, fold)
    return np.where(needed if groups is None else np.isin(groups, groups[needed]), -1, fold)


def seed_from(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))
