import pytest
import torch

from fuzzytorch.svm import KernelSVM
from fuzzytorch.svm.designs import Dense
from fuzzytorch.svm.kernels import gaussians
from fuzzytorch.svm.similarity import rbf


@pytest.mark.parametrize("features", [1, 9, gaussians.MOST_FEATURES, gaussians.MOST_FEATURES + 1])
@pytest.mark.parametrize(("rows", "columns"), [(0, 3), (1, 1), (5, 31), (17, 33), (300, 700)])
def test_the_rbf_kernel_on_both_sides_of_each_tile(threads, features, rows, columns):
    threads(3)
    x, y = (torch.randn(n, features, dtype=torch.float64) + 1e6 for n in (rows, columns))
    design, gamma = Dense(y, centred=True), 0.7 / features
    apart = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")
    found = rbf(x - design.centre, design, gamma)
    torch.testing.assert_close(found, (-gamma * apart**2).exp(), rtol=1e-12, atol=0)


def test_the_module_passes_on_nan_and_can_be_recorded():
    model = KernelSVM(torch.randn(5, 4), torch.randn(1, 5).double(), torch.ones(1).double(), 0.3)
    x = torch.randn(3, 4, dtype=torch.float64)
    torch.testing.assert_close(torch.export.export(model, (x,)).module()(x + 1), model(x + 1))
    x[0, 0], x[1] = torch.nan, 1e308
    assert model(x).isnan().tolist() == [True, False, False] and model(x)[1] == 1
