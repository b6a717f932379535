"""With any costs, each of the CPU's routes gives the distances of a plain table, whatever it skips."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fuzzytorch import edit
from fuzzytorch.edit import Attributed, Costs
from fuzzytorch.edit.kernels import cpu_pair_lanes, cpu_pairs
from tests.edit.families import CHINESE, CYRILLIC, LATIN, family, prepared, rotations, unlisted

COSTS = {
    "bytes": Costs(1, 2, 2),
    "a free deletion": Costs(2, {"a": 0}, 3, default=2),
    "real": Costs(0.7 / np.pi, {"b": 0.1}, {("a", "b"): 0.2, ("c", "c"): 0.01}),
    "forbidden": Costs(0.5, 1.5, {("a", "b"): 0.5}, default=np.inf),
    "swaps": Costs(3, 3, 4, transpose=0),
    "context": Costs(2, 2, 3, delete_after={("a", "a"): 0.25}, insert_after={(None, "b"): 0}),
}


def row_by_row(a, b, costs):
    return [edit.align(old, new, costs=costs).distance for old, new in zip(a, b)]


def assert_limits_lose_nothing(a, b, costs):
    for normalize in (False, True):
        options = {"costs": costs, "normalize": normalize}
        whole = edit.cdist(a, b, **options).numpy()
        assert_array_equal(edit.topk(a, b, 2, **options)[1], whole.argsort(1, kind="stable")[:, :2])
        i, j = np.random.default_rng(0).integers(whole.shape, size=(1500, 2)).T
        for limit in np.quantile(whole, [0, 0.03, 0.3], method="lower").tolist():
            near = whole <= limit
            for found, expected in [
                (edit.cdist(a, b, cutoff=limit, **options), whole),
                (
                    edit.paired([a[k] for k in i], [b[k] for k in j], cutoff=limit, **options),
                    whole[i, j],
                ),
            ]:
                assert_array_equal(found[expected <= limit], expected[expected <= limit])
                assert (found[expected > limit * 1.0001] > limit).all()
            found = edit.within(a, b, limit, **options)
            assert set(zip(*near.nonzero())) <= set(zip(*(part.tolist() for part in found[:2])))
            assert_array_equal(found.distance, whole[found.query_index, found.choice_index])


@pytest.mark.parametrize("kind", COSTS)
@pytest.mark.parametrize(
    ("rows", "columns", "shortest", "longest", "alphabet"),
    [
        (4, 5, 0, 50, LATIN),
        (3, 3, 500, 600, LATIN),
        (40, 150, 28, 34, LATIN),
        (60, 20, 0, 90, "ab" + CYRILLIC),
    ],
    ids=["small", "few and long", "alike", "uneven"],
)
def test_limits_lose_nothing(
    either_route, threads, kind, rows, columns, shortest, longest, alphabet
):
    threads(3)
    random.seed(rows)
    both, costs = family(rows + columns, shortest, longest, alphabet), COSTS[kind]
    a, b = both[:rows], both[rows:]
    assert_array_equal(edit.cdist(a, b, costs=costs).diagonal(), row_by_row(a, b, costs))
    assert_limits_lose_nothing(a, b, costs)


@pytest.mark.parametrize("kind", COSTS)
def test_a_band_holds_the_ways_that_run_along_its_edge(sorted_routes, kind):
    text, costs = "".join(random.Random(0).choices("bcdefgh", k=90)), COSTS[kind]
    swapped = "".join(b + a for a, b in zip(text[::2], text[1::2]))
    a, b = rotations(text, 14), [text, text[1:], "b" + text, text[:-2], swapped, swapped[1:]]
    whole = np.array([row_by_row([old] * len(b), b, costs) for old in a], np.float32)
    assert_array_equal(edit.cdist(a, b, costs=costs), whole)
    for limit in np.unique(whole).tolist()[:60:3]:
        found = edit.cdist(a, b, costs=costs, cutoff=limit).numpy()
        assert_array_equal(np.where(found > limit, -1, found), np.where(whole > limit, -1, whole))


@pytest.mark.parametrize(
    "costs",
    [
        Costs(2, 2, 3),
        Costs(
            {"a": 0.3}, {"a": 0.3}, {("a", "b"): 1 / np.e, ("b", "a"): 1 / np.e, ("c", "c"): 0.1}
        ),
        Costs(3, 3, 4, transpose=1),
        Costs(2, 2, {("a", "b"): 1}, default=3),
        Costs(2, 2, 3, delete_after={("a", "a"): 1}, insert_after={("a", "a"): 1}),
        COSTS["bytes"],
    ],
)
def test_a_collection_against_itself_is_as_against_a_copy(sorted_routes, threads, costs):
    threads(3)
    random.seed(0)
    strings = family(300, 0, 30, LATIN)
    whole = edit.cdist(strings, list(strings), costs=costs).numpy()
    assert_array_equal(edit.cdist(strings, strings, costs=costs), whole)
    near = np.triu(whole <= 7.77, 1)
    assert_array_equal(
        edit.within(strings, None, 7.77, costs=costs), [*near.nonzero(), whole[near]]
    )


def test_limits_lose_nothing_with_attributes():
    random.seed(0)
    both = [Attributed(s, [ord(c) % 7 / 8 for c in s]) for s in family(60, 20, 25, LATIN)]
    assert_limits_lose_nothing(both[:20], both[20:], Costs(0, 0, 1, size_weights=[2]))


@pytest.mark.parametrize("kind", ["bytes", "real", "forbidden", "context"])
def test_a_wavefront_on_both_sides_of_a_strip(kind):
    random.seed(0)
    for rows in (2, 3, 15, 16, 17, 32, 33):
        for columns in (1, 13, 14, 16, 17, 70):
            a, b = (["".join(random.choices(LATIN, k=n))] for n in (rows, columns))
            expected = row_by_row(a, b, COSTS[kind])
            assert edit.paired(a, b, costs=COSTS[kind]).tolist() == expected
            assert edit.paired(prepared(a), b, costs=COSTS[kind]).tolist() == expected


def test_pairs_are_sorted_a_window_at_a_time(sorted_routes, monkeypatch):
    monkeypatch.setattr(cpu_pair_lanes, "CACHED_PAIRS", 300)
    random.seed(0)
    a, b = family(2000, 0, 12, LATIN), family(2000, 0, 12, LATIN)
    expected = edit.cdist(a, b, costs=COSTS["real"]).diagonal()
    assert_array_equal(edit.paired(a, b, costs=COSTS["real"]), expected)


@pytest.mark.parametrize("kind", [kind for kind in COSTS if kind != "context"])
@pytest.mark.parametrize("letters", ["", CYRILLIC, CHINESE[:251], CHINESE[:252]], ids=len)
@pytest.mark.parametrize("count", [4, 15, 16, 17, 400])
def test_streamed_pairs_on_both_sides_of_each_limit(threads, kind, letters, count):
    threads(3)
    random.seed(count)
    lengths = [0, 1, 2, 15, 16, 17, 33, 63, 64, 65, 90]
    a, b = zip(*(family(2, 0, random.choice(lengths), LATIN) for _ in range(count)))
    a, b = [*a[1:], "".join(letters[::2])], [*b[1:], LATIN + "".join(letters[1::2])]
    costs = COSTS[kind]
    expected = np.array(row_by_row(a, b, costs))
    for sides in ((a, b), (unlisted(a), prepared(b)), (unlisted(a), unlisted(b))):
        assert_array_equal(edit.paired(*sides, costs=costs), expected)
        found = edit.paired(*sides, costs=costs, cutoff=6.25).numpy()
        assert_array_equal(found.clip(max=6.25), expected.clip(max=6.25))
        assert_array_equal(
            edit.cdist(sides[0][1:2], sides[1], costs=costs)[0],
            row_by_row([a[1]] * count, b, costs),
        )


@pytest.mark.parametrize("kind", ["bytes", "forbidden", "swaps"])
@pytest.mark.parametrize("related", [3, 60])
@pytest.mark.parametrize("cutoff", [0, 3, 12, 19.5, 39, 41])
def test_long_pairs_on_trial_under_a_low_cutoff(kind, related, cutoff):
    random.seed(related)
    b = [*family(related, 60, 70, LATIN), *(family(1, 20, 70, LATIN)[0] for _ in range(60))]
    a, costs = random.choices(b[:related], k=len(b)), COSTS[kind]
    for olds, function in ((a, edit.paired), (a[:1], edit.cdist)):
        expected = np.array(row_by_row(olds * len(b), b, costs))
        for news in (b, unlisted(b)):
            found = function(olds, news, costs=costs, cutoff=cutoff).numpy().ravel()
            assert_array_equal(found.clip(max=cutoff + 0.125), expected.clip(max=cutoff + 0.125))


@pytest.mark.parametrize("costs", [*COSTS.values(), Costs(3, 1, 7), Costs(1, 1, {("a", "a"): 1})])
@pytest.mark.parametrize(("head", "tail"), [(0, 40), (17, 0), (50, 50)])
def test_streamed_pairs_with_common_ends(costs, head, tail):
    random.seed(head)
    both = [("ab" * 25)[:head] + core + ("ba" * 25)[:tail] for core in family(80, 0, 8, "ab")]
    a, b = both[:40], both[40:]
    expected = np.array(row_by_row(a, b, costs))
    assert_array_equal(edit.paired(a, b, costs=costs), expected)
    found = edit.paired(a, b, costs=costs, cutoff=4.3).numpy()
    assert_array_equal(found.clip(max=4.3), expected.astype(found.dtype).clip(max=4.3))


@pytest.mark.parametrize("shortest", [60, 100], ids=["short once trimmed", "still long"])
def test_long_strings_that_start_alike_go_on_to_a_sweep(monkeypatch, shortest):
    random.seed(0)
    strings = ["a" * 40 + tail for tail in family(300, shortest, shortest + 4, LATIN)]
    whole = edit.cdist(strings[:4], strings, costs=COSTS["bytes"])
    monkeypatch.setattr(cpu_pairs, "_singly", None)
    options = {"costs": COSTS["bytes"], "cutoff": 5}
    assert_array_equal(edit.cdist(strings[:4], strings, **options), whole.clamp(max=6))
    assert_array_equal(edit.topk(strings[:4], strings, **options)[1][:, 0], whole.argmin(1))
