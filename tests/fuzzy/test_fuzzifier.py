import copy

import pytest
import torch
from torch.testing import assert_close

from fuzzytorch.fuzzy import SHAPES, Categories, Fuzzifier, FuzzyProjection


def skewed(rows=300):
    return torch.stack(
        [torch.randn(rows), (3 * torch.randn(rows)).exp(), torch.rand(rows).round()], 1
    ).double()


@pytest.mark.parametrize("shape", SHAPES)
class TestEveryShape:
    def test_far_values_are_at_the_end_peaks(self, shape):
        layer = Fuzzifier.from_data(torch.randn(200, 1), 4, shape)
        grades = layer(torch.tensor([[-1e30], [1e30], [-torch.inf], [torch.inf]]))
        assert_close(grades[[0, 1, 2, 3], [0, -1, 0, -1]], torch.ones(4))

    def test_units_do_not_matter(self, shape):
        x = skewed()
        other = x * 1e6 + 1e9
        assert_close(
            Fuzzifier.from_data(other, shape=shape).float()(other),
            Fuzzifier.from_data(x, shape=shape)(x),
        )

    def test_any_step_leaves_sets_valid_and_in_order(self, shape):
        x = skewed()
        layer = Fuzzifier.from_data(x, shape=shape)
        optimiser = torch.optim.SGD(layer.parameters(), 1e6)
        for _ in range(3):
            (layer(x) * torch.randn(layer.out_features)).sum().backward()
            optimiser.step()
        assert ((layer(x) >= 0) & (layer(x) <= 1)).all()
        for column in layer.columns():
            edges = [edge for s in column.sets for edge in (s.left, s.right)]
            assert edges == sorted(edges)

    def test_shrunken_sets_still_cover_every_value(self, shape):
        layer = Fuzzifier(1, 5, shape)
        layer.stretches.data[:2] -= 50
        layer.shifts.data.normal_()
        assert layer(torch.linspace(-9, 9, 999)[:, None]).amax(1).min() > 0

    def test_learned_sets_can_be_read_back(self, shape):
        layer = Fuzzifier(1, 3, shape, span=(100, 300))
        for parameter in layer.parameters():
            parameter.data.normal_(std=0.2)
        sets = layer.columns()[0].sets
        x = torch.linspace(sets[0].left, sets[-1].right, 50)
        assert_close(torch.stack([s(x) for s in sets], 1), layer(x[:, None]))


def test_counts_and_shapes_differ_by_column():
    layer = Fuzzifier.from_data(torch.randn(50, 4), [2, 3, 2, 3], ["triangle", "bell", "s", "pi"])
    assert layer(torch.randn(6, 5, 4)).shape == (6, 5, 10)
    assert layer.set_names[:2] == [("low", "high"), ("low", "medium", "high")]


def test_missing_and_unknown_belong_to_no_set():
    layer = Fuzzifier(2, {1: Categories(("a", "b"))})
    grades = layer(torch.tensor([[torch.nan, 1], [0, 7], [0, -1], [0, 0.5], [0, torch.nan]]))
    assert grades[0].tolist() == [0, 0, 0, 0, 0, 0, 1]
    assert not grades[1:, 5:].any()


def test_awkward_columns_keep_their_rare_values_apart():
    x = torch.zeros(1000, 3)
    x[:, 1], x[:20, 2] = torch.nan, torch.arange(1.0, 21)
    grades = Fuzzifier.from_data(x)(x)
    assert grades.isfinite().all()
    assert (grades[9] - grades[-1]).abs().max() > 0.5 < (grades[9] - grades[19]).abs().max()


def test_your_own_shape_learns_on_the_plain_path():
    layer = Fuzzifier(1, 2, lambda z: 1 / (1 + z**4), span=(0, 1))
    layer(torch.tensor([[0.3]])).sum().backward()
    assert layer.shifts.grad.all()
    layer.backend = "numba"
    with pytest.raises(ValueError, match="your own shape"):
        layer(torch.zeros(1, 1))


@torch.no_grad()
def test_reused_tables_follow_every_kind_of_update():
    x = torch.randn(9, 3)
    model, other = (FuzzyProjection(Fuzzifier.from_data(x * k, 3), 2) for k in (1, 2))
    model(x)
    model.load_state_dict(other.state_dict())
    assert torch.equal(model(x), other(x))
    for parameter in model.parameters():
        before = model(x)
        parameter.data += 0.5
        assert not torch.equal(model(x), before)
    assert torch.equal(copy.deepcopy(model)(x), model(x))


@torch.no_grad()
def test_reused_tables_follow_swapped_buffers_and_are_never_handed_out():
    x = torch.rand(99, 2)
    model, other = (FuzzyProjection(Fuzzifier.from_data(x**k, 3), 2) for k in (1, 4))
    before = model(x)
    model.projection.weight().zero_()
    assert torch.equal(model(x), before)
    assert torch.equal(torch.func.functional_call(model, other.state_dict(), (x,)), other(x))
    assert torch.equal(model(x), before)


@torch.no_grad()
def test_reused_tables_outlive_a_move_to_shared_memory():
    x = torch.randn(9, 300)
    model = FuzzyProjection(Fuzzifier.from_data(x, 3), 2)
    before = model(x)
    model.share_memory()
    _in_freed_memory = [torch.zeros_like(part) for part in model.buffers() for _ in range(20)]
    assert torch.equal(model(x), before)


def test_a_frozen_model_passes_gradients_after_inference_mode_and_learns_when_thawed():
    model, x = FuzzyProjection(Fuzzifier(3), 2).requires_grad_(False), torch.randn(9, 3)
    with torch.inference_mode():
        model(x)
    (frozen,) = torch.autograd.grad(model(x.requires_grad_()).sum(), x)
    model.requires_grad_()(x).sum().backward()
    assert torch.allclose(x.grad, frozen)
    assert all(parameter.grad.any() for parameter in model.parameters())


def test_a_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"\(\.\.\., 3\), not \(2, 4\)"):
        Fuzzifier(3)(torch.zeros(2, 4))


@torch.no_grad()
def test_reused_tables_follow_buffers_written_in_place():
    layer, other = (Fuzzifier.from_data(torch.randn(30, 2) ** power) for power in (1, 3))
    layer(x := torch.randn(5, 2))
    for own, value in zip(layer.state_dict().values(), other.state_dict().values()):
        own.copy_(value)
    assert torch.equal(layer(x), other(x))


@pytest.mark.parametrize("shape", SHAPES)
def test_sets_a_rounding_error_apart_can_be_read_back(shape):
    peaks = [0.3, 0.1 + 0.2, 1, 2, 3]
    (column,) = Fuzzifier.from_data([[peak] for peak in peaks], shape=shape).columns()
    assert [s.centre for s in column.sets] == pytest.approx(peaks, abs=0.1)


def test_an_emptied_module_takes_a_state_dict():
    model, x = FuzzyProjection(Fuzzifier(13), 3), torch.randn(50, 13)
    with torch.device("meta"):
        other = FuzzyProjection(Fuzzifier(13), 3)
    other.to("meta").to_empty(device="cpu").load_state_dict(model.state_dict())
    assert_close(other(x), model(x))
