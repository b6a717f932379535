"""Every back end against the oracle, and against RapidFuzz."""

import random
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fuzzytorch import edit
from fuzzytorch.edit import Attributed, Costs, pricing
from fuzzytorch.edit.kernels import cpu, scorers
from fuzzytorch.edit.problem import Problem
from tests.edit import oracle
from tests.edit.families import prepared

symbol = st.sampled_from("abc")
strings = st.lists(st.text("abcé", max_size=19), min_size=1, max_size=7)
WIDTHS = [0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 96, 97, 128, 129, 160, 161, 256, 257]


def cost_models(value):
    singles = value | st.dictionaries(symbol, value)
    pairs = st.dictionaries(st.tuples(symbol, symbol), value)
    after = st.none() | st.dictionaries(st.tuples(symbol | st.none(), symbol), value)
    return st.builds(Costs, singles, singles, value | pairs, default=value) | st.builds(
        Costs,
        singles,
        singles,
        pairs,
        transpose=st.none() | value,
        insert_after=after,
        delete_after=after,
    )


COSTS = {
    "unit": st.sampled_from([Costs(), Costs(3, 3, 3), Costs(0.25, 0.25, 0.25)]),
    "small integers": cost_models(st.integers(0, 4) | st.sampled_from([127, 128])),
    "large integers": cost_models(st.sampled_from([1, 300, 2**24 + 1, 2**31])),
    "eighths": cost_models(st.integers(0, 24).map(lambda n: n / 8) | st.just(np.inf)),
    # Too fine to be made whole, and yet their sums do not round.
    "real": cost_models(st.integers(0, 24).map(lambda n: n * 129 / 1024) | st.just(np.inf)),
}


def text(length, alphabet="acgt"):
    return "".join(random.choices(alphabet, k=length))


@pytest.fixture(autouse=True)
def seeded_text():
    random.seed(0)


@pytest.fixture(scope="module")
def on(backend, device):
    return {"backend": backend, "device": device}


@pytest.fixture(scope="module")
def peer():
    if torch.cuda.is_available() and not find_spec("rapidfuzz"):  # the CPU kernels stand in for it
        return lambda a, b, weights=(1, 1, 1): edit.cdist(a, b, costs=weights, device="cpu").numpy()
    from rapidfuzz import process
    from rapidfuzz.distance import Levenshtein

    return lambda a, b, weights=(1, 1, 1): process.cdist(
        a, b, scorer=Levenshtein.distance, scorer_kwargs={"weights": weights}
    )


def examples(on):
    return settings(max_examples=4 if on == {"backend": "triton", "device": "cpu"} else 60)


@pytest.mark.parametrize("kind", COSTS)
def test_every_function_against_the_oracle(on, kind):
    @examples(on)
    @given(strings, strings, COSTS[kind], st.sampled_from([False, True, "sum"]), st.integers(1, 4))
    def check(a, b, costs, normalize, k):
        options = on | {"costs": costs, "normalize": normalize}
        lengths = np.meshgrid(*(list(map(len, side)) for side in (a, b)), indexing="ij")
        divisor = (
            (np.add if normalize == "sum" else np.maximum)(*lengths).clip(1) if normalize else 1
        )
        found = edit.cdist(a, b, **options).numpy()
        assert_array_equal(found, (oracle.matrix(a, b, costs) / divisor).astype(found.dtype))
        count = min(len(a), len(b))
        assert_array_equal(edit.paired(a[:count], b[:count], **options), found.diagonal())
        distances, indices = edit.topk(a, b, k, **options)
        assert_array_equal(indices, found.argsort(1, kind="stable")[:, :k])
        assert_array_equal(distances, np.sort(found)[:, :k])
        radius = found[0, -1].item()
        near = found <= radius
        assert_array_equal(edit.within(a, b, radius, **options), [*near.nonzero(), found[near]])
        assert_array_equal(edit.cdist(a, b, cutoff=radius, **options) <= radius, near)
        assert_array_equal(
            edit.topk(a, b, k, cutoff=radius, **options)[1],
            np.where(distances <= radius, indices, -1),
        )

    check()


@pytest.mark.parametrize("rule", ["always", "different"])
def test_attributed_strings_against_the_oracle(on, rule):
    values = np.random.default_rng(0)
    a, b = (
        [
            Attributed(text(n, "ab"), values.uniform(-400, 400, (n, 2)) * [0.01, 1], (None, 360))
            for n in lengths
        ]
        for lengths in ([0, 3, 9, 5], [1, 0, 18, 8])
    )
    costs = Costs(
        substitute=0.5,
        attribute_weights=[0.3, 2],
        size_weights=[0.1, 0],
        turn_weights=[0, 0.7],
        attribute_rule=rule,
    )
    expected = oracle.matrix(a, b, costs)
    assert_allclose(edit.cdist(a, b, costs=costs, **on), expected, rtol=1e-5)
    assert_allclose(edit.paired(a, b, costs=costs, **on), expected.diagonal(), rtol=1e-5)


@pytest.mark.parametrize("weights", [(1, 1, 1), (2, 3, 4), (200, 100, 250)])
def test_both_sides_of_every_word_width(on, peer, weights):
    slow = on == {"backend": "triton", "device": "cpu"}
    a, b = [text(n) for n in ([0, 2, 9] if slow else WIDTHS)], [text(n) for n in WIDTHS]
    assert_array_equal(edit.cdist(a, b, costs=weights, **on), peer(a, b, weights))
    assert_array_equal(
        edit.paired((a * 8)[: len(b)], b, costs=weights, **on), peer(a * 8, b, weights).diagonal()
    )


@pytest.mark.parametrize("count", [3, 4, 31, 33, 64, 65, 128, 129, 256, 257, 3000])
@pytest.mark.parametrize("weights", [(1, 1, 1), (2, 1, 2), (300, 1, 2)])
def test_both_sides_of_every_lane_count(either_route, threads, peer, count, weights):
    threads(3)
    a = [text(random.randint(0, 12)) for _ in range(200)]
    b = [text(random.choice([6, 7, 20])) for _ in range(count)]
    expected = peer(a, b, weights)
    assert_array_equal(edit.cdist(a, b, costs=weights), expected)
    assert_array_equal(
        edit.topk(a, b, 3, costs=weights).indices, expected.argsort(1, kind="stable")[:, :3]
    )
    among = np.triu(peer(b, b, weights) <= 3, 1)
    assert_array_equal(edit.within(b, None, 3, costs=weights)[:2], among.nonzero())


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 2, 2)])
@pytest.mark.parametrize("columns", [14, 90])
def test_a_few_long_strings_among_short_ones(monkeypatch, peer, weights, columns):
    monkeypatch.setattr(cpu, "SECONDS_TO_SPLIT", 0)
    parts, between = [], Problem.between
    monkeypatch.setattr(Problem, "between", lambda *sides: parts.append(1) or between(*sides))
    a, b = (
        [text(2500 // rank) for rank in random.sample(range(1, n + 1), n)] for n in (70, columns)
    )
    expected = peer(a, b, weights)
    assert_array_equal(edit.cdist(a, b, costs=weights), expected)
    assert len(parts) >= 4
    assert_array_equal(edit.cdist(a, b, costs=weights, cutoff=1200), expected.clip(max=1201))
    longer = np.maximum.outer(*(list(map(len, side)) for side in (a, b)))
    assert_allclose(edit.cdist(a, b, costs=weights, normalize=True), expected / longer, rtol=1e-6)


def test_one_encoding_serves_other_costs_and_either_side():
    a, b = [text(20) for _ in range(30)], [text(25) for _ in range(30)]
    kept = prepared(b)
    for costs in [Costs(1, 2, 2), Costs(3, 1, 2), Costs(insert_after={("a", "c"): 0})] * 2:
        assert_array_equal(edit.cdist(a, kept, costs=costs), edit.cdist(a, b, costs=costs))
        assert_array_equal(edit.cdist(kept, a, costs=costs), edit.cdist(b, a, costs=costs))


def test_few_queries_share_out_the_choices(threads, peer):
    threads(3)
    a, b = [text(700), text(650)], [text(random.randint(500, 800)) for _ in range(600)]
    expected = peer(a, b)
    assert_array_equal(edit.cdist(a, b), expected)
    assert_array_equal(edit.topk(a, b, 9).indices, expected.argsort(1, kind="stable")[:, :9])


@pytest.mark.parametrize("room", [20_000, 100])
def test_masks_that_do_not_fit_at_once(monkeypatch, peer, room):
    monkeypatch.setattr(scorers, "MOST_MASK_BYTES", room)
    a, b = ([text(random.randint(0, 90)) for _ in range(n)] for n in (70, 900))
    assert_array_equal(edit.cdist(a, b), peer(a, b))
    assert_array_equal(edit.topk(a, b, 2).distances, np.sort(peer(a, b))[:, :2])


def test_sparse_costs_need_no_dense_table(sorted_routes, on, monkeypatch):
    monkeypatch.setattr(pricing, "MOST_DENSE_PAIRS", 0)
    monkeypatch.setattr(scorers, "PROFILE_BYTES", 1024)
    monkeypatch.setattr(scorers, "MOST_PROFILE_BYTES", 1024)
    a, b = ([random.choices(range(30), k=n) for n in (5, 11, 2, 14)] for _ in range(2))
    costs = Costs(
        substitute={(i, j): (i + j) % 5 / 4 for i in range(0, 30, 2) for j in range(i)}
        | {(3, 3): 0.5}
    )
    assert_array_equal(edit.cdist(a, b, costs=costs, **on), oracle.matrix(a, b, costs))
    assert_array_equal(edit.paired(a, b, costs=costs, **on), oracle.matrix(a, b, costs).diagonal())


def test_a_hundred_thousand_tokens(peer):
    tokens = torch.randperm(100_000).view(-1, 20)
    queries = tokens[:5].roll(1, 1)
    assert_array_equal(edit.cdist(queries, tokens), peer(queries.tolist(), tokens.tolist()))
    costs = Costs(dict.fromkeys(range(100_000), 0.25))
    assert edit.topk(queries, tokens, costs=costs).distances.tolist() == [[1.25]] * 5


@pytest.mark.parametrize("length", [512, 513, 2047, 2048, 2049, 9000])
@pytest.mark.parametrize("kept", [1, 0.97, 0.5])
def test_long_pairs_on_both_sides_of_a_strip_and_a_band(peer, length, kept):
    a = text(length)
    b = "".join(c if random.random() < kept else text(random.randint(0, 2), "acgtn") for c in a)
    olds, news = [a, b, a, a[300:] + a[:300], a], [b, a, b[length // 3 :], a, text(600) + b]
    expected = peer(olds, news).diagonal()
    assert_array_equal(edit.paired(olds, news), expected)
    assert_array_equal(edit.paired(olds, news, cutoff=550), expected.clip(max=551))


def test_no_narrow_integer_wraps():
    assert edit.paired(["a" * 80_000], ["b" * 100_000], costs=(3, 3, 3)).item() == 300_000
    assert edit.cdist(["a" * 300], ["b" * 70_000] * 4, costs=(100, 100, 3)).tolist() == [
        [6_970_900] * 4
    ]


def test_back_ends_round_alike(on):
    a, b = ([text(n) for n in (9, 17, 12, 4)] for _ in range(2))
    costs = Costs(0.1, 0.7, {("a", "c"): 0.3, ("g", "g"): 0.01234}, default=0.9)
    assert torch.equal(
        edit.cdist(a, b, costs=costs, **on).diagonal(),
        edit.paired(a, b, costs=costs, backend="numba"),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("weights", "denominator"),
    [((1, 1, 1), 10), ((3, 3, 7), 10), ((7, 11, 13), 100), ((301, 7, 99), 1000), ((1, 2, 2), 3)],
)
def test_short_fractions_add_up_exactly(on, peer, weights, denominator, dtype):
    count = 5 if on == {"backend": "triton", "device": "cpu"} else 150
    a, b = ([text(random.randint(0, 14)) for _ in range(count)] for _ in range(2))
    options = on | {"costs": [weight / denominator for weight in weights], "dtype": dtype}
    whole = peer(a, b, weights)
    expected = torch.tensor(whole / denominator).to(dtype)
    assert torch.equal(edit.cdist(a, b, **options), expected)
    assert torch.equal(edit.paired(a, b, **options), expected.diagonal())
    nearest = edit.topk(a, b, 4, **options)
    assert_array_equal(nearest.indices, whole.argsort(1, kind="stable")[:, :4])
    assert torch.equal(nearest.distances, expected.sort().values[:, :4])
    middle = np.sort(whole, None)[whole.size // 3]
    found = edit.within(a, b, middle / denominator, **options)
    assert_array_equal(found[:2], (whole <= middle).nonzero())


@pytest.mark.parametrize(
    "costs",
    [
        Costs({"a": 0.1, "b": 0.6, "c": 0.7}, substitute=np.inf),
        Costs(torch.tensor([0.1, 0.6, 0.7]), alphabet="abc"),
        Costs({"a": 0.1, "b": 0.6, "c": 0.7}, substitute={("a", "d"): 0.2}).closed(),
    ],
    ids=["beside infinity", "float32", "closed"],
)
def test_equal_decimal_totals_tie(costs):
    assert len(edit.cdist([""], ["ab", "c"], costs=costs).unique()) == 1


@pytest.mark.parametrize("insert", [0.7, np.e / 3.1])
def test_a_distance_as_a_radius_finds_its_pair_among_long_strings(insert):
    costs = Costs(insert, 1, 1)
    radius = edit.paired(["a"], ["ab"], costs=costs).item()
    assert radius < insert
    assert edit.within(["a"], ["ab", "c" * 5000], radius, costs=costs).choice_index.tolist() == [0]


def test_a_radius_takes_in_no_larger_decimal_on_long_strings():
    a, b, costs = ["a" * 2000], ["b" * 2000], (1, 1, 0.9)
    assert [len(edit.within(a, b, r, costs=costs).distance) for r in (1799.9, 1800)] == [0, 1]


def test_known_answers(on):
    def distance(a, b, **costs):
        return edit.cdist([a], [b] * 4, costs=Costs(**costs), **on)[0, 0].item()

    assert [distance(*pair) for pair in [("duuh", "hdhuh"), ("é", "e"), ("😀", "")]] == [2, 1, 1]
    assert [distance(*pair, substitute={("a", "b"): 0.75}) for pair in ("ab", "ba")] == [0.75, 1]
    assert [distance("abc", "bad", **costs) for costs in ({"transpose": 1}, {"substitute": 2})] == [
        2,
        4,
    ]
    assert distance("S", "S", substitute={("S", "S"): 0.5}) == 0.5
    assert distance("", "C", insert={"C": 4}) == 4
    assert len(edit.within(["aaa"], [""] * 4, 0.3, costs=(1, 0.1, 1), **on).distance) == 4
    assert edit.topk(["aa"], ["ab", "ba", "cc"], 2, **on).indices.tolist() == [[0, 1]]
    assert [part.tolist() for part in edit.within(["ab", "x", "abc"], None, 1, **on)] == [
        [0],
        [2],
        [1],
    ]


@pytest.mark.parametrize("kind", ["small integers", "large integers", "eighths", "real"])
def test_many_pairs_take_a_lane_each(kind):
    a, b = ([text(random.choice([0, 5, 6, 7, 8, 8]), "abcé") for _ in range(70)] for _ in range(2))

    @settings(max_examples=15)
    @given(COSTS[kind])
    def check(costs):
        assert_array_equal(
            edit.paired(a, b, costs=costs), [oracle.distance(x, y, costs) for x, y in zip(a, b)]
        )

    check()


@pytest.mark.parametrize("radius", [0, 3, 31, 64, 130])
def test_a_band_loses_nothing_within_the_radius(peer, radius):
    whole = text(400)
    parts = [
        whole[random.randint(0, 70) : random.randint(330, 400)] + text(random.randint(0, 9))
        for _ in range(300)
    ]
    expected = peer(parts, parts)
    assert_array_equal(edit.cdist(parts, parts, cutoff=radius), expected.clip(max=radius + 1))
    assert_array_equal(
        edit.topk(parts, parts, radius + 1).distances, np.sort(expected)[:, : radius + 1]
    )
