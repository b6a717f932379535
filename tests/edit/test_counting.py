"""The CPU's bit kernels against RapidFuzz, by each route that the sizes and the input can choose."""

import itertools
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fuzzytorch import edit
from fuzzytorch.edit import Costs
from fuzzytorch.edit.kernels import (
    bit_front,
    bit_routes,
    bit_strips,
    cpu,
    cpu_counts,
    cpu_rows,
    diagonals,
)
from fuzzytorch.edit.problem import Problem
from tests.edit.families import CHINESE, CYRILLIC, LATIN, family, prepared, rotations, unlisted

process = pytest.importorskip("rapidfuzz.process")
scorers = pytest.importorskip("rapidfuzz.distance")

KINDS = {
    "plain": (None, scorers.Levenshtein, 1),
    "no substitutions": (Costs(3, 3, {("a", "b"): 9}, default=6), scorers.Indel, 3),
    "swaps": (Costs(transpose=1), scorers.OSA, 1),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("rows", "columns", "shortest", "longest", "alphabet"),
    [
        (1, 300, 0, 9, LATIN),
        (5, 300, 0, 64, CYRILLIC),
        (300, 2, 30, 64, LATIN),
        (900, 700, 5, 20, LATIN),
        (3, 70, 0, 200, LATIN),
        (70, 3, 120, 135, CHINESE),
        (40, 90, 60, 70, LATIN),
        (70, 40, 250, 260, CYRILLIC),
        (20, 70, 0, 700, LATIN),
        (14, 14, 65, 2500, LATIN),
        (5, 12, 1400, 1500, CHINESE),
    ],
    ids=lambda value: str(value)[:4] if isinstance(value, int) else "",
)
def test_every_route(monkeypatch, threads, kind, rows, columns, shortest, longest, alphabet):
    monkeypatch.setattr(cpu_rows, "PAIRS_A_BLOCK", 500)
    monkeypatch.setattr(cpu_rows, "RESULTS_AT_ONCE", 500)
    threads(3)
    random.seed(rows * columns)
    (costs, scorer, each), both = KINDS[kind], family(rows + columns, shortest, longest, alphabet)
    a, b = both[:rows], both[rows:]
    expected = process.cdist(a, b, scorer=scorer.distance).astype(int) * each
    lengths = list(map(len, a)), list(map(len, b))
    shares = (expected / np.maximum.outer(*lengths).clip(1)).astype(np.float32)
    for choices in (b, prepared(b)):
        assert_array_equal(edit.cdist(a, choices, costs=costs), expected)
        for cutoff in (0, 3, 20, longest // 2):
            found = edit.cdist(a, choices, costs=costs, cutoff=cutoff)
            assert_array_equal(found, expected.clip(max=cutoff + 1))
        found = edit.cdist(a, choices, costs=costs, normalize=True, cutoff=0.25)
        assert_array_equal(found, np.where(shares <= 0.25, shares, np.inf))
        of_both = (expected / np.add.outer(*lengths).clip(1)).astype(np.float32)
        found = edit.cdist(a, choices, costs=costs, normalize="sum", cutoff=0.125)
        assert_array_equal(found, np.where(of_both <= 0.125, of_both, np.inf))
        nearest = edit.topk(a, choices, 2, costs=costs, normalize=True).indices
        assert_array_equal(nearest, shares.argsort(1, kind="stable")[:, :2])
        assert_array_equal(edit.within(a, choices, 6, costs=costs)[:2], (expected <= 6).nonzero())
    i, j = np.random.default_rng(0).integers([rows, columns], size=(500, 2)).T
    olds, news = [a[k] for k in i], [b[k] for k in j]
    for cutoff in (None, 0, 3, 20, 70):
        found = edit.paired(olds, news, costs=costs, cutoff=cutoff)
        assert_array_equal(found, expected[i, j].clip(max=None if cutoff is None else cutoff + 1))
    found = edit.paired(olds, news, costs=costs, normalize=True, cutoff=0.25)
    assert_array_equal(found, np.where(shares <= 0.25, shares, np.inf)[i, j])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("strips", [0.6, 1.001, 2.001, 4.5])
def test_one_long_pair_takes_a_wavefront(kind, strips):
    random.seed(0)
    (costs, scorer, each), length = KINDS[kind], int(max(strips * bit_front.STRIP, 1100))
    both = family(9, length - 700 * (length > 2000), length, LATIN)
    swapped = "".join(b + a for a, b in zip(both[0][1::2], both[0][2::2]))
    for a, b in [
        *itertools.pairwise(both),
        (both[0], "c" + swapped),
        (both[1], both[1][400:] + both[1][:400]),
    ]:
        expected = scorer.distance(a, b) * each
        for cutoff in (None, expected, expected // 2):
            found = edit.paired([a], [b], costs=costs, cutoff=cutoff).item()
            assert found == (expected if cutoff is None else min(expected, cutoff + 1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("strip", [bit_front.LOW_STRIP, bit_front.STRIP, 3 * bit_front.STRIP])
@pytest.mark.parametrize("symbols", [200, 5000])
def test_a_wavefront_keeps_the_ways_along_the_edge_of_its_band(kind, strip, symbols):
    random.seed(0)
    costs, scorer, each = KINDS[kind]
    for length in (strip - 1, strip, strip + 1):
        a = "".join(chr(random.randrange(symbols)) for _ in range(length))
        for b in (a[90:] + a[:90], a[-90:] + a[:-90], "\0" * 70 + a[:-120], a[::-1]):
            expected = scorer.distance(a, b) * each
            for cutoff in (expected, expected - 1, expected // 3):
                found = edit.paired([a], [b], costs=costs, cutoff=cutoff).item()
                assert found == min(expected, cutoff + 1)


@pytest.fixture(
    params=itertools.product([bit_routes.STRIPS, bit_routes.BLOCKS], [False, True]), ids=str
)
def in_lanes(request, monkeypatch):
    monkeypatch.setattr(cpu_counts.Counter, "_quickest", lambda *_: (1e6, *request.param))
    monkeypatch.setattr(bit_routes, "for_a_pair", lambda *_: bit_routes.NEVER)
    monkeypatch.setattr(cpu_counts.Counter, "beats_sorting", lambda *_: True)
    monkeypatch.setattr(cpu, "SECONDS_TO_SPLIT", np.inf)


@pytest.mark.parametrize("kind", KINDS)
def test_lanes_keep_a_far_longer_choice_past_a_normalised_cutoff(in_lanes, kind):
    random.seed(0)
    (costs, scorer, each), lengths = KINDS[kind], [5, 30, 60, 70, 200, 900, 3000]
    a, b = (["".join(random.choices("abcdefgh", k=n)) for n in lengths] for _ in range(2))
    b[4] = a[4][9:]
    shares = process.cdist(a, b, scorer=scorer.distance) * each / np.maximum.outer(lengths, lengths)
    found = edit.cdist(unlisted(a), b, costs=costs, normalize=True, cutoff=0.25)
    assert_array_equal(found.isfinite(), shares <= 0.25)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, bit_strips.LANES + 1, bit_strips.WINDOW + 1])
def test_lanes_on_both_sides_of_each_size(in_lanes, threads, kind, count):
    threads(3)
    random.seed(count)
    lengths, letters = [0, 1, 7, 8, 9, 15, 16, 17, 33, 112, 113, 300], "\0\1\x10\x11aqá\xff"
    a = ["".join(random.choices(letters, k=length)) for length in lengths]
    b = [random.choice(a)[random.randint(0, 1) :] for _ in range(count)]
    costs, scorer, each = KINDS[kind]
    expected = process.cdist(a, b, scorer=scorer.distance).astype(int) * each
    assert_array_equal(edit.cdist(unlisted(a), b, costs=costs), expected)
    found = edit.cdist(unlisted(a), b, costs=costs, cutoff=90)
    assert_array_equal(found, expected.clip(max=91))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cutoff", [None, 19, 20, 39, 40])
def test_lanes_widen_a_band_that_earlier_queries_kept_narrow(in_lanes, kind, cutoff):
    text = "".join(random.Random(0).choices("abcdefgh", k=200))
    a = rotations(text, 25)
    b, (costs, scorer, each) = [text, text[1:], "z" + text, text[:-2]], KINDS[kind]
    expected = process.cdist(a, b, scorer=scorer.distance).astype(int) * each
    found = edit.cdist(unlisted(a), b, costs=costs, cutoff=cutoff and cutoff * each)
    assert_array_equal(found, expected.clip(max=cutoff and cutoff * each + 1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("head", "tail"), [(0, 70), (70, 0), (31, 33), (100, 100)])
def test_ends_that_all_strings_share(kind, head, tail):
    random.seed(head)
    costs, scorer, each = KINDS[kind]
    both = [("ab" * 50)[:head] + core + ("ba" * 50)[:tail] for core in family(300, 0, 20, "ab")]
    for a in (both[:1], both[:3], [both[0][:head]], ["ab" * 20]):
        expected = process.cdist(a, both, scorer=scorer.distance).astype(int) * each
        assert_array_equal(edit.cdist(a, both, costs=costs), expected)
        assert_array_equal(edit.cdist(both, a, costs=costs), expected.T)
        assert_array_equal(edit.paired(a[:1] * 300, both, costs=costs), expected[0])


def test_a_sieve_that_leaves_most_pairs_gives_way_to_a_sweep(monkeypatch):
    random.seed(0)
    b = ["".join(random.choices("01", k=100)) for _ in range(2000)]
    a = [""] * 8 + b[:100]
    monkeypatch.setattr(cpu_counts.cpu_pairs, "count_edits", None)
    monkeypatch.setattr(
        cpu_counts.Counter, "_quickest", lambda *_: (bit_routes.NEVER, bit_routes.STRIPS, False)
    )
    expected = process.cdist(a, b, scorer=scorers.Levenshtein.distance, score_cutoff=10)
    assert_array_equal(edit.cdist(a, b, cutoff=10), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_every_way_that_two_strings_can_differ_a_little(kind):
    costs, scorer, each = KINDS[kind]
    cores = ["".join(core) for size in range(6) for core in itertools.product("ab", repeat=size)]
    for before, after in [("", ""), ("", "cdefghijklmnop"), ("xyz" * 11, "q" * 40)]:
        a, b = zip(*itertools.product([before + core + after for core in cores], repeat=2))
        expected = process.cpdist(a, b, scorer=scorer.distance).astype(int) * each
        for cutoff in range(0, 6 * each, each):
            found = edit.paired(a, b, costs=costs, cutoff=cutoff)
            assert_array_equal(found, expected.clip(max=cutoff + 1))


@pytest.mark.parametrize("kind", KINDS)
def test_long_pairs_on_both_sides_of_the_most_edits_that_diagonals_take(kind):
    random.seed(0)
    (costs, _, each), old = KINDS[kind], "".join(random.choices(LATIN, k=70_000))
    for edits in (diagonals.MOST_EDITS, diagonals.MOST_EDITS + 1):
        new = "".join(old[at + (at < 64 * edits) : at + 64] for at in range(0, len(old), 64))
        assert edit.paired([old, new], [new, old], costs=costs).tolist() == [edits * each] * 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("count", "longest"), [(400, 64), (150, 200)])
def test_a_collection_against_itself(either_route, threads, kind, count, longest):
    threads(3)
    random.seed(0)
    (costs, scorer, each), both = KINDS[kind], family(count, 10, longest, LATIN)
    expected = process.cdist(both, both, scorer=scorer.distance).astype(int) * each
    for side in (both, prepared(both)):
        assert_array_equal(edit.cdist(side, side, costs=costs), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_short_pairs_beside_a_long_one(kind):
    costs, scorer, each = KINDS[kind]
    a, b = ["", "a" * 3000, "ab", "", "c"], ["x", "b" * 3000, "", "", "c"]
    expected = [scorer.distance(*pair) * each for pair in zip(a, b)]
    assert edit.paired(a, b, costs=costs).tolist() == expected


@pytest.mark.parametrize(
    "costs",
    [
        Costs(1, 2, 9),
        Costs(1, 1, {("a", "b"): 1}, default=2),
        Costs(1, 1, {("a", "a"): 1}, default=2),
        Costs(1, 1, 2, transpose=1),
        Costs(2, 2, 2, transpose=1),
        Costs(1, 1, 2, insert_after={("a", "b"): 3}),
        Costs(0.1, 0.1, 0.2),
    ],
)
def test_costs_that_only_look_like_counts(costs):
    assert costs.counting is None


@pytest.mark.parametrize("longest", [0, 5, 64, 65, 130, 700])
@pytest.mark.parametrize("alphabet", [LATIN, CHINESE], ids=["few", "many"])
def test_scripts_by_bits_are_those_of_the_table(longest, alphabet):
    random.seed(longest)
    a = family(60, 0, longest, alphabet) + family(60, longest, longest, alphabet)
    b = a[1:] + a[:1]
    as_table = Costs(insert={"never seen": 2})
    assert_array_equal(edit.counts(a, b), edit.counts(a, b, costs=as_table))
    assert_array_equal(edit.counts(a, b, cutoff=1), edit.counts(a, b))
    for old, new in zip(a[::6], b[::6]):
        found, expected = edit.align(old, new), edit.align(old, new, costs=as_table)
        assert (found, found.distance) == (expected, expected.distance)


@pytest.mark.parametrize("kind", KINDS)
def test_a_few_long_choices_among_short_ones_turn_the_matrix(kind):
    random.seed(0)
    costs, scorer, each = KINDS[kind]
    a = family(300, 5, 30, LATIN)
    b = family(100, 5, 30, LATIN) + family(2, 3000, 4000, LATIN)
    assert cpu._pads_less_backwards(Problem(a, b, costs=costs))
    expected = process.cdist(a, b, scorer=scorer.distance).astype(int) * each
    assert_array_equal(edit.cdist(a, b, costs=costs), expected)
