import numpy as np
import pytest
import torch
from sklearn import metrics

from fuzzytorch.training.calibration import fit_temperature
from fuzzytorch.training.metrics import classification_scores
from fuzzytorch.training.splits import folds_that_keep_every_class


@pytest.mark.parametrize("people", [3, 20, 300])
def test_groups_stay_whole_and_every_class_stays_in_training(people):
    groups, labels = np.arange(900) % people, np.r_[np.arange(899) // 7 % 4, 4]
    fold = folds_that_keep_every_class(labels, groups, 5, 0)
    assert all(len(set(fold[groups == g])) == 1 for g in range(people))
    assert fold.max() > 0 and all(set(labels[fold != k]) == set(labels) for k in range(5))


@pytest.mark.parametrize("temperature", [0.01, 1.0, 300.0])
def test_the_true_temperature_is_recovered(temperature):
    logits = 2 * torch.randn(20_000, 4)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.03)


def test_scores_match_scikit_learn():
    truth, predicted = np.random.default_rng(0).choice(list("abc"), (2, 50), p=[0.6, 0.3, 0.1])
    assert list(classification_scores(truth, predicted).values()) == pytest.approx(
        [
            metrics.accuracy_score(truth, predicted),
            metrics.balanced_accuracy_score(truth, predicted),
            metrics.f1_score(truth, predicted, average="macro"),
        ]
    )
