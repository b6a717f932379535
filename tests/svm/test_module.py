import pytest
import torch
from torch import nn

from fuzzytorch import fuzzy, svm
from fuzzytorch.svm.module import KernelSVM


def test_losses_agree_with_torch():
    scores, y = torch.randn(20, 3), torch.randint(3, (20,))
    signs = nn.functional.one_hot(y) * 2 - 1
    torch.testing.assert_close(
        svm.hinge_loss(scores, y, squared=True), (1 - signs * scores).relu().square().sum(1).mean()
    )
    two = svm.hinge_loss(scores[:, :2], y % 2, multiclass="crammer_singer")
    torch.testing.assert_close(two, 2 * nn.functional.multi_margin_loss(scores[:, :2], y % 2))
    torch.testing.assert_close(svm.hinge_loss(scores[:, 1] - scores[:, 0], y % 2), two)
    tied = torch.full((1, 2), 300.0).bfloat16()
    assert svm.hinge_loss(tied, y[:1] * 0, multiclass="crammer_singer") == 1
    with pytest.raises(ValueError, match="-1 and 1, or 0 and 1, not 2"):
        svm.hinge_loss(scores[:, 0], y)


def test_the_module_has_the_solvers_objective():
    x, y = torch.randn(50, 4, dtype=torch.float64), torch.arange(50) % 3
    found = svm.solve(x, y, 2.0)
    module = svm.LinearSVM.from_planes(found.weights, found.intercepts)
    assert module.objective(x, y, 2.0).item() == pytest.approx(found.objective.sum())


def test_it_trains_behind_a_fuzzifier():
    x = torch.randn(300, 2)
    y, model = x[:, 0].abs() < 0.7, nn.Sequential(fuzzy.Fuzzifier(2), svm.LinearSVM(10))
    optimiser = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(80):
        optimiser.zero_grad()
        svm.hinge_loss(model(x), y).backward()
        optimiser.step()
    assert ((model(x) > 0) == y).float().mean() > 0.95 and model[0].shifts.abs().max() > 0


@pytest.mark.parametrize(("classes", "multiclass"), [(1, "ovr"), (3, "ovr"), (3, "crammer_singer")])
def test_a_compiled_loss_refuses_a_bad_target(classes, multiclass):
    loss = torch.compile(svm.hinge_loss, backend="aot_eager", fullgraph=True)
    scores, targets = torch.randn(4, classes), torch.tensor([0, 1, 1, 0])
    expected = svm.hinge_loss(scores, targets, multiclass=multiclass)
    torch.testing.assert_close(loss(scores, targets, multiclass=multiclass), expected)
    with pytest.raises(RuntimeError, match="targets must be"):
        loss(scores, targets * 3, multiclass=multiclass)


def test_hinge_weights_are_checked():
    scores, targets = torch.tensor([0.5, -1.0, 0.0]), torch.ones(3)
    for weights in (torch.ones(3, 1), torch.tensor([1, -1, 1])):
        with pytest.raises(ValueError, match="sample_weight must"):
            svm.hinge_loss(scores, targets, sample_weight=weights)
    assert svm.hinge_loss(scores, targets, sample_weight=torch.tensor([1, 0, 3])) == 0.875
    assert svm.hinge_loss(scores, targets, sample_weight=torch.zeros(3)) == 0


def test_a_masked_class_is_no_rival():
    scores = torch.tensor([[1.0, -torch.inf, 0.5]])
    assert svm.hinge_loss(scores, torch.tensor([0]), multiclass="crammer_singer") == 0.5


def test_a_kernel_machine_passes_gradients_to_its_input():
    vectors, alphas, x = (torch.randn(n, 4).double() for n in (4, 1, 6))
    machine = KernelSVM(vectors + 1e3, alphas, alphas[:, 0], 0.3)
    torch.testing.assert_close(machine(x + 1e3), machine(x := (x + 1e3).requires_grad_()))
    assert torch.autograd.gradcheck(machine, x)


@pytest.mark.parametrize("features", [21, 2000])
@pytest.mark.parametrize("lines", [2, 3, 33])
def test_sparse_rows_score_as_dense_ones(features, lines):
    x = torch.randn(40, features) * (torch.rand(40, features) < 20 / features)
    weights, intercepts = torch.randn(lines, features).double(), torch.randn(lines).double()
    found = svm.LinearSVM.from_planes(weights, intercepts).infer(x.to_sparse())
    torch.testing.assert_close(found, x.double() @ weights.T + intercepts)
