"""What only a real GPU can show."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.testing import assert_close

import fuzzytorch as ft
from fuzzytorch import edit
from fuzzytorch.estimators import base
from fuzzytorch.fuzzy import Fuzzifier, FuzzyProjection
from tests.fuzzy.test_kernels import assert_as_plain, mixed, results

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_many_rows(dtype):
    assert_as_plain(*mixed(50_001, 12, 8, 1, dtype, "cuda"), "triton")


@torch.no_grad()
def test_offsets_past_32_bits():
    if torch.cuda.mem_get_info()[0] < 20e9:
        pytest.skip("it needs 20 GB on the GPU")
    model = FuzzyProjection(Fuzzifier(32), 32).cuda()
    x = torch.randn(70_000_000, 32, device="cuda")
    assert_close(model(x)[-9:], model(x[-9:]))


def test_under_the_compiler_and_autocast():
    model, x = mixed(300, 4, 40, device="cuda")
    expected = results(model, x)
    assert_close(results(torch.compile(model, fullgraph=True), x), expected, rtol=1e-3, atol=1e-3)
    with torch.autocast("cuda"):
        assert_close(results(model, x), expected, rtol=1e-3, atol=1e-3)


@torch.no_grad()
def test_in_a_cuda_graph():
    model, x = mixed(300, 4, device="cuda")
    model(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = model(x)
    x.normal_()
    graph.replay()
    assert torch.equal(out, model(x))


@pytest.mark.parametrize("costs", [None, (2, 1, 3), edit.Costs(0.7, 0.9, 0.41421, transpose=0.5)])
@pytest.mark.parametrize(("rows", "width"), [(1500, 20), (300, 700)])
def test_many_uneven_pairs(costs, rows, width):
    a = torch.randint(5, (rows, width)).cuda(), torch.randint(width + 1, (rows,)).cuda()
    b = a[0].flip(0), a[1].roll(1)
    for call, more in [(edit.cdist, ()), (edit.paired, ()), (edit.topk, (3,)), (edit.within, (4,))]:
        found, expected = (call(a, b, *more, costs=costs, device=d) for d in ("cuda", "cpu"))
        assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "model",
    [
        ft.FuzzyProjectionClassifier(random_state=0),
        ft.FuzzyProjectionClassifier(learn=False),
        ft.SupportVectorClassifier(preprocess="standard", probability=True),
        ft.SupportVectorClassifier(preprocess="fuzzy", kernel="rbf", probability=True),
    ],
)
def test_an_estimator_predicts_alike_on_either_device(model, people, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "TRANSFER_CELLS", 50)
    X, y = people[["pulse", "steps", "place"]], people["label"]
    assert model.set_params(device="cuda").fit(X, y).score(X, y) > 0.85
    ft.save(model, tmp_path / "model.safetensors")
    on_cpu = ft.load(tmp_path / "model.safetensors", "cpu")
    assert_allclose(model.predict_proba(X), on_cpu.predict_proba(X), atol=1e-4)
    assert_array_equal(model.predict(X), on_cpu.predict(X))
    assert model.module_(model.encode(X)).is_cuda


@pytest.mark.parametrize(("device", "accelerator"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_trainer_may_be_on_another_device(people, device, accelerator):
    lightning = pytest.importorskip("lightning")
    from fuzzytorch.experiments.lightning_loop import loop_for

    trainer = lightning.Trainer(accelerator=accelerator, devices=1, barebones=True)
    model, X = ft.FuzzyProjectionClassifier(3, prototypes=1, device=device), people[["pulse"]]
    assert model.fit_in(loop_for(trainer), X, people["label"]).score(X, people["label"]) > 0.85


@pytest.mark.parametrize("kind", [ft.FuzzyProjectionClassifier, ft.SupportVectorClassifier])
def test_results_are_beside_the_input(kind):
    x = torch.randn(200, 3, device="cuda")
    model = kind().fit(x, x[:, 0] > 0)
    found = model.predict(x)
    assert found.is_cuda
    assert (found == (x[:, 0] > 0)).float().mean() > 0.9
    assert model.score(x, x[:, 0] > 0, x[:, 1].abs()) > 0.9
    assert isinstance(model.predict(x.cpu().numpy()), np.ndarray)
    assert torch.equal(model.predict(x.cpu()), found.cpu())


def test_a_regressor_scores_beside_the_input():
    x = torch.randn(50, 3, device="cuda")
    assert ft.SupportVectorRegressor().fit(x, x[:, 0]).score(x, x[:, 0]) > 0.9


@pytest.mark.parametrize("options", [{}, {"costs": (0.5, 0.25, 1), "normalize": "sum"}])
@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_distances_from_triton_are_beside_the_input(options, home):
    a = torch.randint(3, (3, 4)).to(home), torch.tensor([4, 0, 2]).to(home)
    b = a[0].flip(0), [1, 4, 3]
    for call, more in [(edit.cdist, ()), (edit.paired, ()), (edit.topk, (2,)), (edit.within, (2,))]:
        found, expected = (call(a, b, *more, **options, device=d) for d in ("cuda", "cpu"))
        assert_close(found, expected, rtol=0, atol=0)
        assert found[0].device.type == home


def test_a_misplaced_tensor_is_an_error():
    """Also on the simulated GPU, whose other tests would otherwise show nothing."""
    x = torch.ones(3).cuda() * 2
    for misuse in (x.numpy, lambda: x + torch.ones(3), lambda: torch.ones(3)[x.long()]):
        with pytest.raises((RuntimeError, TypeError)):
            misuse()
