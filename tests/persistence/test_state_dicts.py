import pytest
import torch

import fuzzytorch as ft
from fuzzytorch.fuzzy import SHAPES, Fuzzifier, FuzzyProjection


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("first", [torch.zeros(1, 3), torch.arange(12.0).view(4, 3)])
def test_a_fuzzifier_is_saved_with_the_sets_that_it_loaded(tmp_path, shape, first):
    x = torch.randn(50, 3).exp() * torch.tensor([1, 100, 0]) + 7
    trained, layer = (Fuzzifier.from_data(rows, 4, shape) for rows in (x, first))
    for parameter in trained.parameters():
        parameter.data.normal_(0, 0.3)
    layer.load_state_dict(trained.state_dict())
    ft.save(layer, tmp_path / "m")
    torch.testing.assert_close(ft.load(tmp_path / "m")(x), trained(x))
    found, wanted = ([s.centre for c in m.columns()[:2] for s in c.sets] for m in (layer, trained))
    assert found == pytest.approx(wanted)


@pytest.mark.parametrize(
    "saved, other",
    [
        (Fuzzifier(2, [3, 4]), Fuzzifier(2, [4, 3])),
        (Fuzzifier(2, 3, "triangle"), Fuzzifier(2, 3)),
        (ft.edit.SoftEditDistance(alphabet="abc"), ft.edit.SoftEditDistance(alphabet="cba")),
    ],
)
def test_a_state_dict_that_would_mean_something_else_is_refused(tmp_path, saved, other):
    torch.save(torch.nn.Sequential(saved).state_dict(), tmp_path / "m")
    state = torch.load(tmp_path / "m", weights_only=True)
    torch.nn.Sequential(saved).load_state_dict(state)
    with pytest.raises(RuntimeError, match="where this has"):
        torch.nn.Sequential(other).load_state_dict(state)


def test_class_weights_load_into_a_fresh_module():
    model = ft.FuzzyProjectionClassifier(2, learn=False, class_weight={0: 3}).fit(
        [[0], [1]], [0, 1]
    )
    fresh, x = FuzzyProjection(Fuzzifier(1, 2), 2), torch.rand(5, 1)
    fresh.load_state_dict(model.module_.state_dict())
    torch.testing.assert_close(fresh(x), model.module_(x))


@pytest.mark.parametrize("order", [1, -1])
def test_vertical_edges_are_loaded_and_saved(tmp_path, order):
    corners = [(0, 0, 10), (-2, 2, 5)][::order]
    trained, layer = (Fuzzifier([[ft.fuzzy.triangle(*own)]]) for own in corners)
    layer.load_state_dict(trained.state_dict())
    ft.save(layer, tmp_path / "m")
    x, loaded = torch.arange(-3.0, 12)[:, None], ft.load(tmp_path / "m")
    assert torch.equal(loaded(x), trained(x)) and loaded.columns() == trained.columns()
