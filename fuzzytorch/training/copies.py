"""Rows that are copies of each other, as joins and oversampling make, and so must be held out together."""

from functools import reduce
from operator import mul
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

LEAST_SHARE = 0.25  # of the rows; real tables often have fewer, and then so do their new rows
MOST_BY_CHANCE = 0.01  # rows expected to equal one, were its columns independent
MOST_DISAGREEING = 0.05  # equal rows with different labels are separate cases
FEWEST_COPIED = 10  # different rows
MOST_REPEATS = 10  # on average, and over the usual for a copied row


def row_numbers(X: Any, strings: bool = False) -> np.ndarray:
    """A number for each row of a table or a SciPy matrix, the same for equal ones."""
    if sparse.issparse(X):
        X = X @ np.random.default_rng(0).normal(size=(X.shape[1], 2))
    frame = pd.DataFrame(X, copy=False)
    return pd.factorize(
        pd.util.hash_pandas_object(frame.astype(str) if strings else frame, index=False)
    )[0]


def _shares(values: Any) -> np.ndarray:
    """For each value, the share of all that equal it."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    return np.bincount(codes)[codes] / len(codes)


def _chances(X: Any, rows: np.ndarray) -> np.ndarray:
    """Of each of those rows, were its cells drawn from theirs one by one."""
    if not sparse.issparse(X):
        return reduce(mul, (_shares(column) for _, column in pd.DataFrame(X).iloc[rows].items()))
    cells = sparse.csr_array(X)[rows].tocoo()
    empty = 1 - np.bincount(cells.col, minlength=X.shape[1]) / len(rows)
    empty = np.log(np.where(empty > 0, empty, 1))
    filled = np.log(_shares(cells.col + 1j * cells.data) * cells.nnz / len(rows))
    return np.exp(empty.sum() + np.bincount(cells.row, filled - empty[cells.col], len(rows)))


def copy_groups(
    X: Any, labels: np.ndarray, strings: bool = False, numbers: np.ndarray | None = None
) -> np.ndarray | None:
    """A number for each row, which its copies share; None if there are few.

    Some rows repeat by nature: those of a few categories, a common one such as all zeros, and a short
    list of items. New rows would too, so those are not copies. With `strings`, X is one column of them.
    `numbers` are its `row_numbers`, where those are at hand.
    """
    if X.shape[1] < 2 and not strings:
        return None
    groups = row_numbers(X, strings) if numbers is None else numbers
    labels = pd.factorize(labels)[0]
    _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
    if not len(groups) / MOST_REPEATS <= len(firsts) <= (1 - LEAST_SHARE) * len(groups):
        return None
    by_chance = 0 if strings else len(firsts) * _chances(X, firsts)
    copied = (counts > 1) & (by_chance < MOST_BY_CHANCE)
    if copied.sum() < FEWEST_COPIED:
        return None
    copied &= counts <= MOST_REPEATS * np.median(counts[copied])
    disagreeing = (np.bincount(groups, labels != labels[firsts][groups]) > 0)[copied]
    share = (counts - 1)[copied].sum() / len(groups)
    if share < LEAST_SHARE or disagreeing.mean() > MOST_DISAGREEING:
        return None
    return np.where(copied[groups], firsts[groups], np.arange(len(groups)))
