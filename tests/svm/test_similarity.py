import pytest
import torch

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
