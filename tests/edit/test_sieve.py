"""Tallies of symbols rule out most unrelated pairs, and never one that is within the limit."""

import random
import string

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fuzzytorch import edit
from fuzzytorch.edit import Costs
from fuzzytorch.edit.encoding import comparable
from fuzzytorch.edit.kernels import sieve
from fuzzytorch.edit.kernels.bit_columns import LEVENSHTEIN, WAITING
from tests.edit.families import CHINESE, family, prepared, unlisted


def families(count, longest, alphabet):
    found = [s for _ in range(count // 5) for s in family(5, longest - 3, longest, alphabet)]
    return random.sample(found, len(found))


@pytest.mark.parametrize(
    "costs",
    [
        None,
        (1, 1, 2),
        Costs(transpose=1),
        (0.5, 0.5, 0.5),
        (1, 2, 2),
        Costs(1, 1, {("a", "b"): 0.25}),
        Costs(1, {"a": 0}, 1),
        Costs(2, 2, 2, delete_after={("a", "a"): 0.5}),
    ],
)
@pytest.mark.parametrize(
    ("count", "longest", "alphabet"),
    [(330, 30, string.ascii_letters), (330, 40, CHINESE), (40, 515, "ab")],
    ids=["letters", "wide", "counts that wrap"],
)
def test_nothing_within_a_limit_is_lost(threads, costs, count, longest, alphabet):
    threads(3)
    random.seed(count)
    b = families(count, longest, alphabet)
    a, whole = b[:40], edit.cdist(b[:40], b, costs=costs).numpy()
    for choices in (b, unlisted(b), prepared(b)):
        assert_array_equal(edit.topk(a, choices, 2, costs=costs)[0], np.sort(whole)[:, :2])
        for limit in (0, 1, 2, 5):
            found = edit.cdist(a, choices, costs=costs, cutoff=limit).numpy()
            assert_array_equal(found.clip(max=limit + 0.1), whole.clip(max=limit + 0.1))
            near = edit.within(a, choices, limit, costs=costs)
            assert_array_equal(near[:2], (whole <= limit).nonzero())


def test_few_unrelated_pairs_are_left():
    random.seed(0)
    strings = families(300, 30, string.ascii_lowercase)
    a, out = edit.encode(strings), np.empty(300 * 300, np.int32)
    work = np.empty(sieve.workspace_size(300), np.uint8)
    left = sieve.mark(
        LEVENSHTEIN, tuple(comparable(a, a)), (0, 300), (3, np.inf), (0, 0), work, out
    )
    assert left == (out == WAITING).sum()
    assert (edit.cdist(strings, strings) <= 3).sum() <= left <= 5 * 300


def test_lengths_that_differ_by_what_a_tally_cannot_hold():
    short = "ab" * 20
    sides = edit.encode([short] * 4), edit.encode([short + "a" * 256 * k for k in range(4)])
    for a, b in (sides, sides[::-1]):
        out, work = np.empty(16, np.int32), np.empty(sieve.workspace_size(4), np.uint8)
        assert (
            sieve.mark(
                LEVENSHTEIN, tuple(comparable(a, b)), (0, 4), (3, np.inf), (0, 16), work, out
            )
            == 4
        )
