import pytest
import torch

from fuzzytorch.estimators.winners import winners_of


@pytest.mark.parametrize("classes", [2, 8, 9, 32, 33, 100])
@pytest.mark.parametrize("by_class", [False, True])
def test_the_first_best_class_wins(threads, classes, by_class):
    threads(3)
    scores = torch.randint(4, (40_001, classes)).log()  # many ties, some of them at -inf
    scores = scores.T.contiguous().T if by_class else scores
    for given in (scores, scores.double(), scores.half(), scores[1:], scores[:, 1:]):
        assert (winners_of(given) == given.numpy().argmax(1)).all()
