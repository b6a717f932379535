"""Rows that are copies of each other, as joins and oversampling make, and so must be held out together."""

from typing import Any

import numpy as np
import pandas as pd

LEAST_SHARE = 0.25  # of the rows; real tables often have fewer, and then so do their new rows
MOST_BY_CHANCE = 0.01  # rows expected to equal one, were its columns independent
MOST_DISAGREEING = 0.05  # equal rows with different labels are separate cases
FEWEST_COPIED = 10  # different rows
MOST_REPEATS = 10  # on average, and over the usual for a copied row


def copy_groups(X: Any, labels: np.ndarray) -> np.ndarray | None:
    """A number for each row, which its copies share; None if there are few, or X is sparse.

    Some rows repeat by nature: those of a few categories, a common one such as all zeros, and a short
    list of items. New rows would too, so those are not copies.
    """
    if not isinstance(X, pd.DataFrame | np.ndarray) or X.shape[1] < 2:
        return None
    frame, labels = pd.DataFrame(X, copy=False), pd.factorize(labels)[0]
    groups = pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]
    _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
    if not len(groups) / MOST_REPEATS <= len(firsts) <= (1 - LEAST_SHARE) * len(groups):
        return None
    by_chance = np.full(len(firsts), float(len(firsts)))
    for _, column in frame.iloc[firsts].items():
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        by_chance *= np.bincount(codes)[codes] / len(codes)
    copied = (counts > 1) & (by_chance < MOST_BY_CHANCE)
    if copied.sum() < FEWEST_COPIED:
        return None
    copied &= counts <= MOST_REPEATS * np.median(counts[copied])
    disagreeing = (np.bincount(groups, labels != labels[firsts][groups]) > 0)[copied]
    share = (counts - 1)[copied].sum() / len(groups)
    if share < LEAST_SHARE or disagreeing.mean() > MOST_DISAGREEING:
        return None
    return np.where(copied[groups], firsts[groups], np.arange(len(groups)))
