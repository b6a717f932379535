import pytest
import torch

from fuzzytorch.fuzzy import Fuzzifier
from fuzzytorch.training import projection_objective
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


def _only_vectors(linear):
    def checked(self, x, weight):
        assert weight is None
        return linear(self, x, weight)

    return checked
