"""Short lists of strings take kernels of their own, which must agree with those for encoded ones."""

import copy
import pickle
import random

import pytest
import torch

from fuzzytorch import edit
from fuzzytorch.edit import Costs
from fuzzytorch.edit.kernels import cpu_small, small


def some_words(count, longest, letters="xyabé"):
    return ["".join(random.choices(letters, k=random.randint(0, longest))) for _ in range(count)]


def assert_same(function, a, b, *arguments, **options):
    found, expected = (
        function(*sides, *arguments, **options) for sides in ((a, b), map(edit.encode, (a, b)))
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "odd",
    [
        "",
        "\0",
        "a\0b",
        "é",
        "я",
        "x" * 63,
        "x" * 64,
        "x" * 65,
        "xy" * 256,
        "x" * 513,
        "xy" * 1024,
        "x" * 2049,
        ["x"],
        b"ab",
    ],
    ids=lambda odd: f"{odd!a:.9} {len(odd)}",
)
@pytest.mark.parametrize("others", [1, 9, small.MOST_STRINGS // 2 - 1, small.MOST_STRINGS // 2])
@pytest.mark.parametrize("costs", [None, (1, 2, 2)])
def test_on_both_sides_of_each_limit(odd, others, costs):
    random.seed(0)
    words = some_words(others, 40)
    for a, b in ([*words, odd], [odd, *words]), ([odd, *words], ["", *words]):
        assert_same(edit.paired, a, b, costs=costs)
        assert_same(edit.cdist, a[:30], b, costs=costs)
        assert_same(edit.topk, a[:30], b, 2, costs=costs)


@pytest.mark.parametrize(
    ("costs", "is_small"),
    [
        (None, True),
        ((0.1, 0.1, 0.1), True),
        ((3, 3, 7), True),
        ((0.3, 0.3, 0.7), True),
        (Costs(0.3, {"x": 0.07}, transpose=0.5), True),
        (Costs(transpose=1), True),
        (Costs({"a": 3}, {"é": 0}, {("x", "y"): 5, ("b", "b"): 1}, transpose=2), True),
        (Costs(0.3, {"x": 0.7}, {("a", "я"): 0.1, ("é", "a"): float("inf")}), True),
        (Costs(delete_after={("a", "a"): 0}), False),
        (Costs(1, 2**22 + 1, 3), False),
        (Costs(1, 2**45, 3), False),
    ],
)
@pytest.mark.parametrize("normalize", [False, True, "sum"])
def test_every_option(costs, is_small, normalize):
    random.seed(0)
    a, b = some_words(12, 14), some_words(12, 14)
    options = {"costs": costs, "normalize": normalize}
    assert (cpu_small.paired(a, b, None, options) is not None) == is_small
    for cutoff in (None, 0, 0.3, 0.6, 4, 6.5, 1e12, float("inf")):
        assert_same(edit.paired, a, b, cutoff=cutoff, **options)
        assert_same(edit.cdist, a, b, cutoff=cutoff, **options)
        assert_same(edit.topk, a, b, 3, cutoff=cutoff, **options)


@pytest.mark.parametrize("distinct", [2, 256, 257])
@pytest.mark.parametrize("costs", [None, (1, 2, 2), Costs({"\0": 5}, substitute={("é", "😀"): 0})])
def test_text_wider_than_latin_1(distinct, costs):
    letters = "é" + "".join(chr(ord("😀") + i) for i in range(distinct - 1))
    a = [letters[at : at + 50] for at in range(0, distinct, 50)]
    b = [word[1:] + letters[-1] for word in a]
    is_small = cpu_small.paired(a, b, None, {"costs": costs}) is not None
    assert is_small == (distinct <= 256 and not isinstance(costs, Costs))
    for function in (edit.paired, edit.cdist, edit.topk):
        assert_same(function, a, b, costs=costs)
    assert edit.align(a[0], b[0]) == edit.align(list(a[0]), list(b[0]))


def test_used_costs_copy_and_pickle_as_fresh_ones():
    costs = Costs(2, 1, {("a", "b"): 0.5})
    edit.paired(["a"], ["b"], costs=costs)
    assert len(pickle.dumps(costs)) < 10_000
    assert edit.paired(["a"], ["b"], costs=copy.deepcopy(costs)).item() == 0.5
