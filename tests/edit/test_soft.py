import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from fuzzytorch import edit
from fuzzytorch.edit import Attributed, Costs, CostTensors, SoftEditDistance
from fuzzytorch.edit.kernels import cpu_pair_lanes
from tests.edit import oracle

OLDS, NEWS = ["", "abca", "b", "zab", "", "ccz"], ["ab", "bcb", "", "azzb", "", "y"]
COSTS = Costs(
    {"a": 0.5},
    0.8,
    {("a", "b"): 0.3, ("c", "c"): 0.2},
    delete_after={("c", "c"): 0.1, (None, "b"): 2},
)


def softly(a, b, costs, temperature):
    def reduce(ways):
        return -temperature * logsumexp(-np.array(ways) / temperature)

    return [oracle.distance(x, y, costs, reduce) for x, y in zip(a, b)]


def attributed(strings, seed):
    random = np.random.default_rng(seed)
    return [
        Attributed(s, random.uniform(-1, 1, (len(s), 2)) * [1, 400], (None, 360)) for s in strings
    ]


@pytest.mark.parametrize("temperature", [1.0, 0.05])
def test_it_sums_over_every_alignment(backend, device, temperature):
    soft = SoftEditDistance(COSTS, temperature=temperature, backend=backend).to(device)
    assert_allclose(soft(OLDS, NEWS).tolist(), softly(OLDS, NEWS, COSTS, temperature), atol=1e-5)


@pytest.mark.parametrize("rule", ["always", "different"])
def test_with_attributes(backend, device, rule):
    costs = Costs(
        attribute_weights=[0.5, 2],
        size_weights=[0.1, 0.2],
        turn_weights=[0.3, 0.4],
        attribute_rule=rule,
    )
    a, b = attributed(OLDS, 0), attributed(NEWS, 1)
    soft = SoftEditDistance(costs, periods=(None, 360), temperature=0.5, backend=backend).to(device)
    assert_allclose(soft(a, b).tolist(), softly(a, b, costs, 0.5), atol=1e-5)


def test_cold_learned_costs_are_the_hard_distance(threads):
    threads(3)
    random = np.random.default_rng(0)
    a, b = (
        ["".join(random.choice(list("abc"), random.integers(40))) for _ in range(700)]
        for _ in range(2)
    )
    soft = SoftEditDistance(alphabet="abc", context=True, temperature=1e-5, normalize="sum")
    for parameter in soft.parameters():
        parameter.data.normal_(0, 0.5)
    assert_allclose(
        soft(a, b).detach(), edit.paired(a, b, costs=soft.costs(), normalize="sum"), atol=1e-4
    )


@pytest.mark.parametrize("rule", ["always", "different"])
def test_gradients_of_costs_weights_and_attributes(backend, device, rule):
    shapes = (4,), (5, 4), (4, 4), (3, 2), (6, 4, 2), (6, 4, 2)
    inputs = [
        (torch.rand(shape, dtype=torch.float64, device=device) + 0.1).requires_grad_()
        for shape in shapes
    ]

    def distances(*tensors, backend=backend):
        *costs, x, y = tensors
        options = {"a_attributes": x, "b_attributes": y, "periods": (None, 0.7), "backend": backend}
        return edit.soft_paired(
            OLDS, NEWS, CostTensors("abc", *costs, rule), temperature=0.5, **options
        )

    if backend == "numba":
        assert torch.autograd.gradcheck(distances, inputs)
    weights = torch.randn(6, dtype=torch.float64)
    found = torch.autograd.grad(distances(*inputs).cpu() @ weights, inputs)
    expected = torch.autograd.grad(
        distances(*(t.cpu() for t in inputs), backend="numba") @ weights, inputs
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("backend", ["triton"], indirect=True)
def test_a_warp_on_both_sides_of_a_strip(backend, device, monkeypatch):
    monkeypatch.setattr("fuzzytorch.edit.kernels.cuda_soft.MOST_PROGRAMS", 2)
    olds, news = [31, 32, 65, 2], [2, 3, 1, 34]
    if device == "cuda":
        olds, news = (olds + torch.randint(300, (60,)).tolist() for olds in (olds, news))
    a, b = (attributed([("abca" * n)[:n] for n in side], 0) for side in (olds, news))
    soft, found = SoftEditDistance(alphabet="ab", periods=(None, 360), temperature=1).double(), []
    for soft.backend, place in [("numba", "cpu"), (backend, device)]:
        distances = soft.to(place)(a, b)
        found += [(distances, torch.autograd.grad(distances.square().sum(), [*soft.parameters()]))]
    torch.testing.assert_close(*found, check_device=False)


def test_padding_and_batching_change_no_value_or_gradient(threads):
    threads(3)
    tokens, lengths = torch.randint(5, (2, 300, 30)), torch.randint(31, (2, 300))
    values = torch.randn(2, 300, 30, 1).masked_fill_(
        (torch.arange(30) >= lengths[..., None])[..., None], torch.nan
    )
    soft = SoftEditDistance(alphabet=4, periods=[None]).double()
    inputs = [values.requires_grad_(), *soft.parameters()]
    whole = soft(*tokens, *lengths, *values)
    a, b = (
        [Attributed(t[:n].tolist(), v[:n]) for t, n, v in zip(*side)]
        for side in zip(tokens, lengths, values)
    )
    parts = torch.cat([soft(a[i : i + 10], b[i : i + 10]) for i in range(0, 300, 10)])
    torch.testing.assert_close(whole, parts, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(
        *(torch.autograd.grad(d.square().sum(), inputs) for d in (whole, parts)),
        atol=1e-3,
        rtol=1e-4,
    )


def test_saved_tables_give_the_gradient_that_remade_ones_do(monkeypatch, threads):
    threads(3)
    tokens, lengths = torch.randint(5, (2, 300, 30)), torch.randint(31, (2, 300))
    soft, found = SoftEditDistance(alphabet=4), []
    for room in (0, 1 << 30):
        monkeypatch.setattr(cpu_pair_lanes, "MOST_SHARE_BYTES_SAVED", room)
        loss = soft(*tokens, *lengths).square().sum()
        found += [
            torch.autograd.grad(loss, list(soft.parameters()), retain_graph=True) for _ in "12"
        ]
    torch.testing.assert_close(found[1:], found[:1] * 3, rtol=0, atol=0)


def test_bad_input():
    with pytest.raises(ValueError, match="temperature"):
        SoftEditDistance(temperature=0)(["a"], ["b"])
    with pytest.raises(ValueError, match="transpositions"):
        SoftEditDistance(Costs(transpose=1))
    with pytest.raises(ValueError, match="0 attributes"):
        SoftEditDistance()(attributed(["a"], 0), attributed(["a"], 0))
    with pytest.raises(MemoryError, match="sequences this long"):
        SoftEditDistance()(["a" * 500_000], ["b" * 500_000])


def test_any_kind_of_alphabet():
    assert SoftEditDistance(alphabet=torch.arange(2)).alphabet == (0, 1)
    assert (
        edit.paired(
            [b"a"], [b"b"], costs=Costs(substitute=torch.eye(2).flip(0) / 4, alphabet=b"ab")
        )
        == 0.25
    )


def test_a_second_derivative_is_refused():
    soft = edit.SoftEditDistance(alphabet="ab", temperature=1)
    distance, costs = soft(["ab"], ["ba"]).sum(), soft.stretches["insert"]
    (slope,) = torch.autograd.grad(distance, costs, create_graph=True)
    assert torch.equal(slope, torch.autograd.grad(distance, costs, retain_graph=True)[0])
    with pytest.raises(RuntimeError, match="no second derivative"):
        slope.square().sum().backward()
