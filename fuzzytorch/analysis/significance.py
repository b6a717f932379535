"""Tests of whether models differ, with p-values corrected for the number of pairs."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05


def holm(p_values: np.ndarray) -> np.ndarray:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(
        max=1
    )
    return adjusted


def mcnemar(first_right: np.ndarray, second_right: np.ndarray) -> float:
    """The exact test, on the rows that only one of two models gets right."""
    wins = int((first_right & ~second_right).sum())
    losses = int((second_right & ~first_right).sum())
    return float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def corrected_t(differences: np.ndarray) -> float:
    """Nadeau and Bengio's test on k folds, whose variance allows for their shared training rows."""
    folds = len(differences)
    if folds < 2 or not differences.any():
        return 1.0
    error = np.sqrt(differences.var(ddof=1) * (1 / folds + 1 / (folds - 1)))
    return float(2 * stats.t.sf(abs(differences.mean()) / error, folds - 1)) if error else 0.0


def _pairs(means: pd.Series, **tests: Callable[[str, str], float]) -> pd.DataFrame:
    """A difference counts as significant only if every test says so."""
    pairs = list(combinations(means.sort_values(ascending=False, kind="stable").index, 2))
    frame = pd.DataFrame(pairs, columns=["model", "against"]).assign(
        lead=[means[a] - means[b] for a, b in pairs]
    )
    p_values = {
        f"p, {name}": holm(np.array([test(a, b) for a, b in pairs])) for name, test in tests.items()
    }
    significant = np.max(list(p_values.values()), 0) <= LEVEL
    return frame.assign(**p_values, verdict=np.where(significant, "significant", "not significant"))


def on_one_data_set(right: pd.DataFrame, folds: np.ndarray) -> pd.DataFrame:
    """`right` says, for each test row and each model, whether its prediction was."""
    by_fold = right.groupby(folds).mean()
    tests = {
        "McNemar": lambda a, b: mcnemar(right[a].to_numpy(), right[b].to_numpy()),
        "corrected t": lambda a, b: corrected_t((by_fold[a] - by_fold[b]).to_numpy()),
    }
    return _pairs(by_fold.mean(), **tests)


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

    def wilcoxon(a: str, b: str) -> float:
        leads = (accuracy[a] - accuracy[b]).round(10)
        return float(stats.wilcoxon(leads).pvalue) if leads.any() else 1.0

    means = pd.DataFrame({"mean rank": ranks.mean(), "mean accuracy": accuracy.mean()}).sort_values(
        "mean rank"
    )
    return (
        means.rename_axis("model").reset_index(),
        friedman,
        _pairs(accuracy.mean(), Wilcoxon=wilcoxon),
    )
