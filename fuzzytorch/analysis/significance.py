"""Tests of whether models differ, with p-values corrected for the number of pairs."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05
AHEAD, BEHIND = "significant", "significantly behind"


def holm(p_values: np.ndarray) -> np.ndarray:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(
        max=1
    )
    return adjusted


def mcnemar(leads: np.ndarray) -> float:
    """On the rows that one of two models gets right more often: exact, or for means over seeds normal."""
    if not len(leads := leads[leads != 0]):
        return 1.0
    if (abs(leads) == 1).all():
        return float(stats.binomtest(int((leads > 0).sum()), len(leads)).pvalue)
    return float(2 * stats.norm.sf(abs(leads.sum()) / np.linalg.norm(leads)))


def corrected_t(differences: np.ndarray) -> float:
    """Nadeau and Bengio's test on k folds, whose variance allows for their shared training rows."""
    folds = len(differences)
    if folds < 2 or not differences.any():
        return 1.0
    error = np.sqrt(differences.var(ddof=1) * (1 / folds + 1 / (folds - 1)))
    return float(2 * stats.t.sf(abs(differences.mean()) / error, folds - 1)) if error else 0.0


def wilcoxon(leads: np.ndarray) -> float:
    return float(stats.wilcoxon(leads).pvalue) if leads.any() else 1.0


def _signed_ranks(leads: np.ndarray) -> float:
    leads = leads[leads != 0]
    return np.sign(leads) @ stats.rankdata(abs(leads))


class Test(NamedTuple):
    scores: pd.DataFrame  # a column for each model
    p_value: Callable[[np.ndarray], float]  # of the differences between two columns
    direction: Callable[[np.ndarray], float] = np.sum


def _pairs(means: pd.Series, **tests: Test) -> pd.DataFrame:
    """A difference counts as significant only if every test says so, and in the same direction."""
    means = means.round(10)
    pairs = list(combinations(means.sort_values(ascending=False, kind="stable").index, 2))
    frame = pd.DataFrame(pairs, columns=["model", "against"]).assign(
        lead=[means[a] - means[b] for a, b in pairs]
    )
    signs = []
    for name, (scores, p_value, direction) in tests.items():
        leads = [(scores[a] - scores[b]).round(10).to_numpy() for a, b in pairs]
        frame[f"p, {name}"] = adjusted = holm(np.array([*map(p_value, leads)]))
        signs.append(np.sign([*map(direction, leads)]) * (adjusted <= LEVEL))
    agreed = np.mean(signs, 0)
    return frame.assign(
        verdict=np.select([agreed == 1, agreed == -1], [AHEAD, BEHIND], "not significant")
    )


def on_one_data_set(right: pd.DataFrame, folds: np.ndarray) -> pd.DataFrame:
    """`right` says, for each test row and each model, in what share of its runs it was."""
    by_fold = right.groupby(folds).mean()
    tests = {"McNemar": Test(right, mcnemar), "corrected t": Test(by_fold, corrected_t)}
    return _pairs(by_fold.mean(), **tests)


def fewest_data_sets(models: int) -> int:
    """With which Wilcoxon's test can reach significance, once it is corrected."""
    return math.ceil(math.log2(models * (models - 1) / LEVEL))


def over_data_sets(accuracy: pd.DataFrame) -> tuple[pd.DataFrame, float | None, pd.DataFrame]:
    """From (data sets, models): mean ranks, Friedman's p for three or more models, and Wilcoxon's tests."""
    accuracy = accuracy.round(10)
    ranks = accuracy.rank(axis=1, ascending=False)
    friedman = None
    if accuracy.shape[1] > 2:
        friedman = (
            float(stats.friedmanchisquare(*accuracy.to_numpy().T).pvalue)
            if ranks.std(axis=1).any()
            else 1.0
        )

    means = pd.DataFrame({"mean rank": ranks.mean(), "mean accuracy": accuracy.mean()}).sort_values(
        "mean rank"
    )
    return (
        means.rename_axis("model").reset_index(),
        friedman,
        _pairs(accuracy.mean(), Wilcoxon=Test(accuracy, wilcoxon, _signed_ranks)),
    )
