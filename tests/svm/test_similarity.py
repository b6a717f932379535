import pytest
import torch

from fuzzytorch.svm import KernelSVM
from fuzzytorch.svm.designs import Dense, to_csr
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


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("rows", "vectors"), [(0, 3), (1, 40), (8, 1), (9, 33), (70, 300), (250, 65)]
)
def test_the_module_on_few_and_many_rows(threads, sparse, rows, vectors):
    threads(3)
    x, v = (torch.randn(n, 90).double() * (torch.rand(n, 90) < 0.1) for n in (rows, vectors))
    x[2:3], alphas = 0, torch.randn(3, vectors).double()
    x[3:4, 5] = torch.nan
    form = to_csr if sparse else torch.clone
    model = KernelSVM(form(v), alphas, torch.ones(3).double(), 0.05)
    expected = (-0.05 * (x[:, None] - v).square().sum(2)).exp() @ alphas.T + 1
    for _ in range(2):  # the second finds the memory that the first left
        torch.testing.assert_close(model(form(x)), expected, equal_nan=True)
