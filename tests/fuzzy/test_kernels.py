"""The fused kernels against the plain torch path."""

import pytest
import torch
from torch.func import functional_call
from torch.nn.utils import prune
from torch.testing import assert_close

from fuzzytorch.fuzzy import SHAPES, Categories, Fuzzifier, FuzzyProjection
from fuzzytorch.fuzzy.geometry import set_table
from fuzzytorch.fuzzy.kernels.fused import learning_table


def mixed(
    rows, columns, classes=3, prototypes=2, dtype=torch.float32, device="cpu", backend="auto"
):
    x = torch.randn(rows, columns, dtype=dtype)
    x[::5, 0], x[:, 1], x[:, -1] = (
        torch.nan,
        torch.randint(-1, 4, (rows,)),
        torch.randint(42, (rows,)),
    )
    sets = {0: 2, 1: Categories(tuple("abc")), columns - 1: Categories(tuple(map(str, range(40))))}
    layer = Fuzzifier(
        columns, sets, (list(SHAPES) * columns)[:columns], span=(-1, 1), backend=backend
    )
    model = FuzzyProjection(layer, classes, prototypes).to(device, dtype)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model, x.to(device)


def results(module, x):
    x = x.detach().requires_grad_()
    out = module(x)
    with torch.no_grad():
        assert_close(module(x), out)
    return out, *torch.autograd.grad(out.sin().sum(), [x, *module.parameters()])


def assert_as_plain(model, x, backend):
    for module in (model, model.fuzzifier):
        model.fuzzifier.backend = backend
        found = results(module, x)
        model.fuzzifier.backend = "torch"
        for ours, plain in zip(found, results(module, x)):
            scale = 1 + plain.abs().max().item() if plain.numel() else 0
            assert_close(ours, plain, rtol=0, atol=300 * torch.finfo(found[0].dtype).eps * scale)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("size", [(0, 3), (1, 12), (17, 17, 5, 1), (5, 4, 35)])
def test_values_and_gradients(backend, device, size, dtype):
    assert_as_plain(*mixed(*size, dtype=dtype, device=device), backend)


@pytest.mark.parametrize(("classes", "prototypes"), [(2, 1), (9, 1), (35, 2)])
@pytest.mark.parametrize("backend", ["triton"], indirect=True)
def test_the_gpu_paths_for_large_jobs(backend, device, classes, prototypes, monkeypatch):
    from fuzzytorch.fuzzy.kernels import cuda

    monkeypatch.setattr(cuda, "FEW_ROWS", 0)
    monkeypatch.setattr(cuda, "CELLS_AT_ONCE", 200 if device == "cpu" else 20_000)
    rows = 3 if device == "cpu" else 3001
    assert_as_plain(*mixed(rows, 4, classes, prototypes, device=device), backend)


@pytest.mark.parametrize("rows", [15, 16, 63, 64, 255, 257, 3000])
@pytest.mark.parametrize("columns", [3, 16, 33])
def test_both_sides_of_every_block_size(threads, rows, columns):
    threads(2)
    assert_as_plain(*mixed(rows, columns), "numba")


@pytest.mark.parametrize("size", [0.0, 1.0, 5.0])
def test_the_table_of_sets_that_cross_or_reach_their_limits(size):
    layer = mixed(1, 12, dtype=torch.float64)[0].fuzzifier
    moves = [(size * torch.randn_like(p)).requires_grad_() for p in layer.parameters()]
    tables = [make(layer._geometry(), *moves) for make in (learning_table, set_table)]
    upstream = torch.randn_like(tables[0])
    assert_close(*[(table, *torch.autograd.grad(table, moves, upstream)) for table in tables])


def test_a_damaged_state_is_refused():
    model, x = mixed(5, 4)
    model.fuzzifier.picks[0, 0] = 10**9
    with pytest.raises(ValueError, match="damaged"):
        model(x)


@pytest.mark.parametrize("classes", [79, 80])
def test_both_ways_to_train_many_outputs(classes):
    assert_as_plain(*mixed(70, 12, classes), "numba")


def test_long_work_on_the_pool(threads):
    threads(2)
    model, x = mixed(50_000, 12, 159, 1, torch.float64)
    found = results(model, x)
    threads(1)
    assert_close(found, results(model, x))


@torch.no_grad()
def test_any_layout_or_type_of_input(backend, device):
    rows = 9 if (backend, device) == ("triton", "cpu") else 70
    model, x = mixed(rows, 4, device=device, backend=backend)
    x = (4 * x).nan_to_num().round()
    layouts = [x.T.contiguous().T, x.repeat(1, 2)[:, :4], x.repeat_interleave(2, 1)[:, ::2]]
    expected = model(x)
    for other in (*layouts, x.long(), x.half(), x.bfloat16(), x.double()):
        assert_close(model(other), expected)
    assert_close(model(x[:1].expand(rows, 4)), expected[:1].expand(rows, 3))


@torch.no_grad()
def test_a_row_alone_and_in_a_batch():
    model, x = mixed(100, 12)
    assert torch.equal(torch.cat([model(row[None]) for row in x]), model(x))


def test_gradcheck_for_inputs_and_parameters():
    model = FuzzyProjection(Fuzzifier(9, 2, list(SHAPES)), 2, 2).double()
    names = [name for name, _ in model.named_parameters()]
    values = [(p + 0.1 * torch.randn_like(p)).detach().requires_grad_() for p in model.parameters()]
    inputs = (2 * torch.randn(3, 9, dtype=torch.float64)).requires_grad_(), *values

    def call(x, *parameters):
        return functional_call(model, dict(zip(names, parameters)), x)

    assert torch.autograd.gradcheck(call, inputs)
    assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)


def test_function_transforms_see_real_derivatives():
    model, x = FuzzyProjection(Fuzzifier(3), 2).double(), torch.randn(4, 3, dtype=torch.float64)
    _, tangent = torch.func.jvp(model, (x,), (torch.ones_like(x),))
    assert_close(tangent, (model(x + 1e-6) - model(x - 1e-6)) / 2e-6)
    assert_close(torch.vmap(model)(x), model(x))
    jacobian = torch.autograd.functional.jacobian
    assert_close(jacobian(model, x, vectorize=True), jacobian(model, x))


def test_hooks_on_its_parts_run():
    model, x, seen = FuzzyProjection(Fuzzifier(3), 2), torch.randn(4, 3), []
    fused = model(x)
    hook = model.fuzzifier.register_forward_hook(lambda *call: seen.append(call[2]))
    assert_close(model(x), fused)
    hook.remove()
    assert_close(seen, [model.fuzzifier(x)])
    prune.l1_unstructured(model.projection, "centroids", 0.5)
    with torch.no_grad():
        model.projection.centroids_orig.neg_()
    assert_close(model(x), model.projection(model.fuzzifier(x)))


def test_compiles_as_one_graph():
    model, x = mixed(30, 4)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_close(results(compiled, x), results(model, x))


def test_trains_behind_an_encoder_under_autocast():
    model = torch.nn.Sequential(torch.nn.Linear(2, 6), FuzzyProjection(Fuzzifier(6), 2, 2))
    x = torch.randn(300, 2)
    y = (x.prod(1) > 0).long()
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(150):
        with torch.autocast("cpu"):
            loss = torch.nn.functional.cross_entropy(model(x), y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert (model(x).argmax(1) == y).float().mean() > 0.95


def test_training_keeps_no_fuzzy_vectors():
    model, x = FuzzyProjection(Fuzzifier(8), 2), torch.randn(5000, 8)
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()) or t, lambda t: t
    ):
        model(x)
    assert max(sizes) == x.numel()
