from copy import deepcopy

import pytest
import torch

from fuzzytorch.fuzzy import Categories, Fuzzifier
from fuzzytorch.training import projection_objective
from fuzzytorch.training.kernels.steps import Steps
from fuzzytorch.training.loop import Objective
from fuzzytorch.training.projection_objective import ProjectionObjective
from fuzzytorch.training.projection_prior import Freedom
from fuzzytorch.training.rows import Rows


@pytest.mark.parametrize("sets_learn", [False, True])
def test_stored_vectors_give_the_fused_loss_and_gradients(monkeypatch, sets_learn):
    rows = Rows(torch.randn(50, 3), torch.randint(20, (50,)), torch.rand(50).double())
    rows.x[::7, 1] = torch.nan
    fuzzifier, centroids = Fuzzifier(3).requires_grad_(sets_learn), torch.rand(4, 20, 1, 15)

    def results():
        objective = ProjectionObjective(fuzzifier, centroids, rows, [Freedom(1.0, 1.0)])
        loss = objective(torch.arange(49, 9, -1), 0.5)
        learning = [p for p in objective.parameters() if p.requires_grad]
        return loss, *torch.autograd.grad(loss, learning)

    with monkeypatch.context() as patch:
        patch.setattr(Fuzzifier, "linear", _only_vectors(Fuzzifier.linear))
        stored = results()
    monkeypatch.setattr(projection_objective, "MOST_STORED_GRADES", 0)
    torch.testing.assert_close(stored, results())


@pytest.mark.parametrize("sets_learn", [False, True])
@pytest.mark.parametrize("categories", [3, 40])
@pytest.mark.parametrize(
    ("prototypes", "classes", "heads", "batch"), [(1, 2, 1, 1), (1, 7, 3, 64), (4, 7, 3, 600)]
)
def test_the_cpu_kernels_take_torchs_steps(
    threads, prototypes, classes, heads, batch, categories, sets_learn
):
    threads(2)
    rows = Rows(torch.randn(700, 3), torch.randint(classes, (700,)), torch.rand(700).double())
    rows.x[::9, 1], rows.x[:, 2] = torch.nan, torch.randint(categories, (700,))
    columns = [*Fuzzifier(2, [1, 6]).placed, Categories(tuple(map(str, range(categories))))]
    centroids = torch.randn(prototypes, classes, heads, 7 + categories)
    ours = ProjectionObjective(
        Fuzzifier(columns).requires_grad_(sets_learn),
        centroids * torch.rand(classes, heads, 1) * 10,
        rows,
        [Freedom(0.1 + head, 0.05 * (1 + head)) for head in range(heads)],
        torch.rand(heads, 700) > 0.2,
    )
    torchs = deepcopy(ours)
    steps, learning = Steps(ours), [p for p in torchs.parameters() if p.requires_grad]
    torch.testing.assert_close(
        [torch.from_numpy(g) for g in steps.gradients(torch.arange(batch), 0.4)],
        list(torch.autograd.grad(torchs(torch.arange(batch), 0.4), learning)),
        rtol=1e-4,
        atol=2e-6,
    )
    for take in (steps.take, Objective.stepper(torchs)):
        for step in range(4):
            take(torch.arange(step, step + batch + step % 2), step / 4, 0.1 + step / 4)
    torch.testing.assert_close(ours.state_dict(), torchs.state_dict(), rtol=0, atol=2e-3)


def _only_vectors(linear):
    def checked(self, x, weight):
        assert weight is None
        return linear(self, x, weight)

    return checked
