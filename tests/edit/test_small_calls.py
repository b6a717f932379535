"""Short lists of strings take kernels of their own, which must agree with those for encoded ones."""

import copy
import pickle
import random
from collections import UserList

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_array_equal
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from fuzzytorch import edit
from fuzzytorch.edit import Costs, distances
from fuzzytorch.edit.kernels import blind, cpu_small
from fuzzytorch.edit.kernels.small_work import LONGEST, LONGEST_PRICED, MOST_STRINGS
from tests.edit.families import LATIN, family, prepared


def some_words(count, longest, letters="xyabé"):
    return ["".join(random.choices(letters, k=random.randint(0, longest))) for _ in range(count)]


def assert_same(function, a, b, *arguments, **options):
    found, expected = (
        function(*sides, *arguments, **options) for sides in ((a, b), map(prepared, (a, b)))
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
@pytest.mark.parametrize("others", [1, 9, MOST_STRINGS // 2 - 1, MOST_STRINGS // 2])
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
        if cutoff is not None:
            assert_same(edit.within, a, b, cutoff, **options)
            alone = (edit.within(side, None, cutoff, **options) for side in (a, prepared(a)))
            torch.testing.assert_close(*alone, rtol=0, atol=0)


@pytest.mark.parametrize("distinct", [2, 255, 256, 600])
@pytest.mark.parametrize("costs", [None, (1, 2, 2), Costs({"\1": 5}, substitute={("é", "😀"): 0})])
@pytest.mark.parametrize("shape", ["text", "tokens", "one long text"])
def test_symbols_that_are_not_latin_1(either_route, distinct, costs, shape):
    letters = "é" + "".join(chr(ord("😀") + i) for i in range(distinct - 1))
    step = distinct if shape == "one long text" else 50
    a = [letters[at : at + step] for at in range(0, distinct, step)]
    b = [word[1:] + "\0\1" + letters[-1] for word in a]
    if shape == "tokens":
        a, b = ([[ord(c) if ord(c) % 2 else c * 2 for c in s] for s in side] for side in (a, b))
    for function in (edit.paired, edit.cdist, edit.topk):
        assert_same(function, a, b, costs=costs)
        assert_same(function, b, a, costs=costs)
    assert_same(edit.cdist, a[:1], b, costs=costs)
    assert_same(edit.counts, a, b, costs=costs)
    steps = edit.align(a[0], b[0], **({"costs": costs} if costs else {}))
    assert [step.new for step in steps if step.new is not None] == list(b[0])
    assert steps.distance == edit.paired(a, b, costs=costs)[0]


@pytest.mark.parametrize(
    ("shared", "own"), [(0, 300), (253, 3), (254, 50), (255, 1), (700, 40), (9, 8183), (9, 8184)]
)
@pytest.mark.parametrize("as_given", [str, list])
@pytest.mark.parametrize("step", [40, 400])
def test_sides_with_many_symbols_that_share_few(either_route, shared, own, as_given, step):
    random.seed(0)
    both, sides = [chr(0x400 + i) for i in range(shared)], []
    for first in (0x1000, 0x4000):
        symbols = [chr(first + i) for i in range(own)]
        for at, symbol in enumerate(both):
            symbols.insert(2 * at + random.randrange(3), symbol)
        text = "".join(symbols)
        sides.append([as_given(text[at : at + step]) for at in range(0, len(text), step)])
    expected = process.cdist(*sides, scorer=Levenshtein.distance)
    assert_array_equal(edit.cdist(*sides), expected)
    assert_array_equal(edit.paired(*sides), expected.diagonal())


def test_wide_text_and_tokens_are_small_calls_while_one_side_has_few_enough_symbols():
    words = [[f"w{i}", f"v{i}"] for i in range(300)]
    for many in (words, [chr(0x4E00 + i) for i in range(300)]):
        assert cpu_small.paired(many, many[::-1], None, {}) is not None
        assert cpu_small.matrix(many[:9], many, None, {}) is not None
        assert cpu_small.matrix(many[:280], many[200:], None, {}) is not None
        assert cpu_small.matrix(many, many, None, {}) is not None
        assert cpu_small.matrix(many, many, None, {"costs": (1, 2, 2)}) is None
    most = "".join(chr(0x4E00 + i) for i in range(blind.MOST_KNOWN))
    assert cpu_small.paired([most], [most[1:] + "ab"], 5, {}).item() == 3
    assert cpu_small.paired([most + "c"], [most[1:] + "ab"], 5, {}) is None


@pytest.mark.parametrize("last", ["\uffff", "\U00010061"])
@pytest.mark.parametrize("length", [3, 128, 129])
def test_short_wide_pairs_tell_every_code_point_apart(last, length):
    a, b = ["я" * length + "\uffff", "яa"], ["ю" * (length - 1) + last, "я" + last]
    assert edit.paired(a, b).tolist() == list(map(Levenshtein.distance, a, b))
    assert edit.paired(a[:1], b[:1]).item() == Levenshtein.distance(a[0], b[0])


@pytest.mark.parametrize("column", [np.array, pd.Series, pd.Index, pa.array])
def test_short_columns_are_small_calls(monkeypatch, column):
    words = ["colour", "color", "collar"]
    expected = edit.topk(prepared(words), prepared(words), 5)
    edit.topk(words, words)
    monkeypatch.setattr(distances, "Problem", None)
    assert all(map(torch.equal, edit.topk(column(words), column(words), 5), expected))


@pytest.mark.parametrize("wide", ["", "я"])
def test_bytes_and_tuples_are_read_where_they_lie(either_route, wide):
    random.seed(0)
    a, b = some_words(20, 80, "ab\0é"), [*some_words(19, 80, "ab\0é"), wide]
    as_bytes = [word.encode("latin-1") for word in a]
    as_tuples = [tuple(word) for word in a], tuple(tuple(word) for word in b)
    for function in (edit.paired, edit.cdist):
        for sides in ((as_bytes, b), as_tuples, (tuple(as_bytes), [list(word) for word in b])):
            assert torch.equal(function(*sides), function(a, b))
    assert torch.equal(edit.paired([*as_bytes, wide], [*b, wide])[:-1], edit.paired(a, b))
    assert edit.align(b"ab", b"b").edits == edit.align("ab", "b").edits


def test_a_small_encoding_is_a_small_call_and_keeps_what_it_was_given():
    words = ["colour", "color", "collar"]
    encoded = edit.encode(words)
    words[1] = "changed"
    assert cpu_small.nearest(["colr"], encoded, 1, None, {})[1].tolist() == [[1]]
    assert cpu_small.nearest(["colr"], prepared(words), 1, None, {}) is None


@pytest.mark.parametrize(("costs", "most"), [(None, LONGEST), ((0.3, 0.3, 0.7), LONGEST_PRICED)])
def test_the_longest_strings_of_a_small_call(costs, most):
    for length in (most, most + 1):
        long = ["ab" * (most // 2) + "c" * (length - most)]
        for a, b in ((long, [long[0][2:]]), ([long[0][2:]], long)):
            assert (cpu_small.paired(a, b, 3, {"costs": costs}) is None) == (length > most)
            assert_same(edit.paired, a, b, costs=costs, cutoff=3)


def test_a_call_made_while_another_reads_leaves_its_text_alone(sorted_routes):
    def choices():
        edit.cdist(["xxxxxx"], ["yyyyyy"])
        yield "colour"

    class Lazy(UserList):
        def __iter__(self):
            return iter(next(choices()))

    assert edit.cdist(["color"], choices()).item() == 1
    assert edit.cdist(["color"], [Lazy("colour")]).item() == 1


def test_used_costs_copy_and_pickle_as_fresh_ones():
    costs = Costs(2, 1, {("a", "b"): 0.5})
    edit.paired(["a"], ["b"], costs=costs)
    assert len(pickle.dumps(costs)) < 10_000
    assert edit.paired(["a"], ["b"], costs=copy.deepcopy(costs)).item() == 0.5


@pytest.mark.parametrize(("rows", "costs"), [(30, None), (2, (1, 2, 2))])
def test_an_encoded_list_is_swept_once_the_job_is_large(rows, costs):
    random.seed(0)
    choices = family(800, 40, 60, LATIN)
    encoded, queries, options = edit.encode(choices), choices[:rows], {"costs": costs}
    assert cpu_small.nearest(queries[:1], encoded, 3, None, {}) is not None
    assert cpu_small.nearest(queries, encoded, 3, None, options) is None
    found, expected = (edit.topk(queries, side, 3, **options) for side in (encoded, choices))
    assert all(map(torch.equal, found, expected))
