import pytest
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics import text

import fuzzytorch as ft

HEARD, SAID = ["the cat  sat", "", "on a mät today"], ["the cat sat down", "oh", "on the mat"]


@pytest.mark.parametrize("name", ["WordErrorRate", "CharErrorRate"])
def test_batches_add_up_to_the_corpus_rate(name):
    metric = getattr(ft, name)()
    metric.update(HEARD[0], SAID[0])
    metric.update(HEARD[1:], SAID[1:])
    assert metric.compute() == pytest.approx(getattr(text, name)()(HEARD, SAID))


@given(st.lists(st.tuples(*[st.text("ab я \t\n\xa0\u2003\0", max_size=30)] * 2), min_size=1))
def test_strings_count_as_the_lists_that_python_splits_them_into(pairs):
    said, heard = map(list, zip(*pairs))
    expected = ft.WordErrorRate()(*([line.split() for line in side] for side in (heard, said)))
    assert ft.WordErrorRate()(heard, said) == expected
