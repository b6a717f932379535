"""Scores of predicted labels."""

import numpy as np
import pandas as pd


def confusion(truth: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and how often each true one (row) was predicted as each (column)."""
    codes, labels = pd.factorize(np.concatenate([truth, predicted]), sort=True)
    size = len(labels)
    pairs = codes[: len(truth)] * size + codes[len(truth) :]
    return labels, np.bincount(pairs, minlength=size * size).reshape(size, size)


def classification_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    _, counts = confusion(truth, predicted)
    right, actual, claimed = counts.diagonal(), counts.sum(1), counts.sum(0)
    return {
        "accuracy": float(right.sum() / actual.sum()),
        "balanced_accuracy": float((right[actual > 0] / actual[actual > 0]).mean()),
        "macro_f1": float((2 * right / (actual + claimed)).mean()),
    }
