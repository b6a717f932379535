import pytest
from torchmetrics import text

import fuzzytorch as ft

HEARD, SAID = ["the cat  sat", "", "on a mät today"], ["the cat sat down", "oh", "on the mat"]


@pytest.mark.parametrize("name", ["WordErrorRate", "CharErrorRate"])
def test_batches_add_up_to_the_corpus_rate(name):
    metric = getattr(ft, name)()
    metric.update(HEARD[0], SAID[0])
    metric.update(HEARD[1:], SAID[1:])
    assert metric.compute() == pytest.approx(getattr(text, name)()(HEARD, SAID))
