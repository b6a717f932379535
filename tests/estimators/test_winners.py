import pytest
import torch

from fuzzytorch.estimators.winners import winners_of


@pytest.mark.parametrize("classes", [2, 31, 32, 100])
@pytest.mark.parametrize("by_class", [False, True])
def test_the_first_best_class_wins(threads, classes, by_class):
    threads(3)
    scores = torch.randint(4, (40_001, classes)).log()  # many ties, some of them at -inf
    scores = scores.T.contiguous().T if by_class else scores
    assert (winners_of(scores) == scores.numpy().argmax(1)).all()
    assert (winners_of(scores.half()) == scores.numpy().argmax(1)).all()
