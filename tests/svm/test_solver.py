"""Every route through the solver, against objectives worked out here from its answer."""

import math

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR

from fuzzytorch import svm
from fuzzytorch.svm import decomposition, descent, designs, fitting, matrices, systems
from fuzzytorch.svm.kernels import rows

BOOK = torch.tensor([[1, 1], [2, 1], [1, -1], [2, -1], [4, 0], [5, 1], [5, -1], [6, 0.0]])
SIDES = torch.tensor([-1] * 4 + [1] * 4)


@pytest.fixture(params=["fused", "plain torch", "cuda"])
def where(request, monkeypatch):
    """The plain torch route is the one that a GPU takes."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    if request.param == "plain torch":
        monkeypatch.setattr(rows, "fused", lambda tensor: False)
        monkeypatch.setattr(systems, "fused", lambda tensor: False)
    return "cuda" if request.param == "cuda" else "cpu"


def problem(count=150, width=6, classes=2, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, width)) * (random.random((count, width)) < 0.6)
    y = (x @ random.normal(size=(width, classes)) + random.normal(size=(count, classes))).argmax(1)
    y[:classes] = range(classes)
    return x, y


def check_optimal(found, x, y, C, weights=1.0, epsilon=None, penalised=False, gram=None, tol=1e-4):
    """Weak duality: feasible multipliers whose objective is this close prove the answer."""
    a, b = found.alphas.numpy(force=True), found.intercepts.numpy(force=True)
    if gram is None:
        w, centre = found.weights.numpy(force=True), x.mean(0) * (not penalised)
        scores = w @ x.T + b[:, None]
        square = (w**2).sum(1)
        dual_square = ((a @ (x - centre)) ** 2).sum(1)
    else:
        scores, square = a @ gram + b[:, None], (a @ gram * a).sum(1)
        dual_square = square
    if epsilon is None:
        y = 2.0 * (y == np.unique(y)[-len(a) :, None]) - 1
        losses = np.maximum(0, 1 - y * scores)
        assert (a * y >= 0).all()
    else:
        losses = np.maximum(0, abs(y - scores) - epsilon)
    assert (abs(a) <= C * weights * (1 + 1e-12)).all()
    assert penalised or (abs(a.sum(1)) <= 1e-9 * abs(a).sum(1)).all()
    primal = (square + penalised * b**2) / 2 + C * (weights * losses).sum(1)
    dual = (
        (a * y).sum(1)
        - (epsilon or 0) * abs(a).sum(1)
        - (dual_square + penalised * a.sum(1) ** 2) / 2
    )
    assert_allclose(found.objective, primal, 1e-6, 1e-12)
    assert (primal - dual <= tol * 1.01 * primal + 1e-12).all() and (found.gap <= tol).all()


@pytest.mark.parametrize(
    ("penalised", "alphas"), [(True, [-3.25, -3.25, 3.5]), (False, [-0.25, -0.25, 0.5])]
)
def test_the_textbook_example(where, penalised, alphas):
    found = svm.solve(BOOK.to(where), SIDES, math.inf, penalize_intercept=penalised)
    assert found.alphas[0].nonzero()[:, 0].tolist() == [1, 3, 4]
    assert_allclose(found.alphas[0, [1, 3, 4]].cpu(), alphas, 1e-6)
    assert_allclose(
        [*found.weights[0].tolist(), found.intercepts.item(), *found.margin],
        [1, 0, -3, 1],
        atol=1e-6,
    )


def test_the_textbook_route():
    w, b, alphas = svm.plane_from_support_vectors(BOOK[[1, 3, 4]], SIDES[[1, 3, 4]])
    assert_allclose([*w, b, *alphas], [1, 0, -3, -3.25, -3.25, 3.5], atol=1e-12)
    with pytest.raises(ValueError, match="not its support vectors"):
        svm.plane_from_support_vectors(BOOK, SIDES)


def test_unscaled_breast_cancer(where):
    x, y = (torch.tensor(part, device=where) for part in load_breast_cancer(return_X_y=True))
    assert svm.solve(x, y).objective == pytest.approx(48.8757257, rel=1e-4)
    assert svm.solve(x + 1e6, y, tol=1e-8).objective == pytest.approx(48.8757257, rel=1e-7)


@pytest.mark.filterwarnings("error::fuzzytorch.svm.NotConvergedWarning")
def test_any_small_problem_is_solved(where):
    @settings(max_examples=60)
    @given(
        st.integers(4, 120),
        st.sampled_from([1, 3, 20, 200]),
        st.integers(2, 4),
        st.sampled_from([1e-4, 0.05, 1, 1e3]),
        st.booleans(),
        st.booleans(),
        st.sampled_from([None, None, 0.0, 0.3]),
        st.integers(0, 2),
    )
    def check(count, width, classes, C, penalised, sparse, epsilon, decades):
        x, y = problem(count, width, classes, count)
        x = x * np.logspace(-decades, decades, width)
        weights = np.arange(count) % 3 + (np.arange(count) < 4) * 0.5
        data = torch.tensor(x, device=where)
        options = {"sample_weight": weights, "epsilon": epsilon, "penalize_intercept": penalised}
        found = svm.solve(data.to_sparse() if sparse else data, y, C, **options)
        check_optimal(found, x, y, C, weights, epsilon, penalised)

    check()


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("room", [0, 1 << 24])
def test_the_routes_for_large_data(where, monkeypatch, threads, sparse, dtype, room):
    threads(2 if rows.fused(torch.empty(0)) else 1)  # only our kernels share work themselves
    monkeypatch.setattr(designs, "SMALL_CELLS", 500)
    monkeypatch.setattr(fitting, "BATCH_BYTES", {where: room})
    monkeypatch.setattr(systems, "fits_square", lambda *_: bool(room))
    x, y = problem(900, 150, 3)
    x = torch.tensor(x + 1000 * (not sparse), dtype=dtype, device=where)
    check_optimal(svm.solve(x.to_sparse() if sparse else x, y, 3), x.double().cpu().numpy(), y, 3)


@pytest.mark.parametrize(
    ("whole", "remade", "cache"), [(0, 0, 50_000), (0, 0, 1 << 20), (0, 64, 0), (1000, 64, 0)]
)
@pytest.mark.parametrize("kernel", ["rbf", "sparse rbf", "precomputed"])
@pytest.mark.parametrize(("epsilon", "penalised"), [(None, False), (None, True), (0.2, False)])
def test_kernels(where, monkeypatch, whole, remade, cache, kernel, epsilon, penalised):
    monkeypatch.setattr(fitting, "WHOLE_KERNEL_ROWS", {where: whole})
    monkeypatch.setattr(decomposition, "NEW_ROWS", {where: 40})
    monkeypatch.setattr(matrices, "CACHE_BYTES", cache)
    monkeypatch.setattr(matrices, "MOST_ENTRIES_REMADE", remade)
    x, y = problem()
    gram = rbf_kernel(x, gamma=0.2)
    data = torch.tensor(gram if kernel == "precomputed" else x, device=where)
    data, kernel = (data.to_sparse(), "rbf") if kernel == "sparse rbf" else (data, kernel)
    found = svm.solve(
        data, y, 5, kernel=kernel, gamma=0.2, epsilon=epsilon, penalize_intercept=penalised
    )
    check_optimal(found, x, y, 5, epsilon=epsilon, penalised=penalised, gram=gram)
    alphas = found.alphas[0].cpu().numpy()
    assert found.margin[0] == pytest.approx((alphas @ gram @ alphas) ** -0.5)
    if not penalised:
        peer = (
            SVC(C=5, gamma=0.2) if epsilon is None else SVR(C=5, gamma=0.2, epsilon=epsilon)
        ).fit(x, y)
        assert found.intercepts.item() == pytest.approx(peer.intercept_[0], abs=0.02)


@pytest.mark.filterwarnings("error::fuzzytorch.svm.NotConvergedWarning")
def test_any_kernel_problem_is_solved_in_blocks(monkeypatch):
    monkeypatch.setattr(fitting, "WHOLE_KERNEL_ROWS", {"cpu": 0})
    monkeypatch.setattr(decomposition, "NEW_ROWS", {"cpu": 64})

    @settings(max_examples=40)
    @given(
        st.integers(4, 200),
        st.integers(2, 4),
        st.sampled_from([1e-4, 0.05, 1, 1e3]),
        st.sampled_from([1e-3, 0.3, 100]),
        st.booleans(),
        st.sampled_from([None, None, 0.0, 0.3]),
    )
    def check(count, classes, C, gamma, penalised, epsilon):
        x, y = problem(count, 3, classes, count)
        weights = np.arange(count) % 3 + (np.arange(count) < 4) * 0.5
        options = {"sample_weight": weights, "epsilon": epsilon, "penalize_intercept": penalised}
        Cs, gram = [C, 3 * C], rbf_kernel(x, gamma=gamma)
        for C, found in zip(
            Cs, svm.path(torch.tensor(x), y, Cs, kernel="rbf", gamma=gamma, **options)
        ):
            check_optimal(found, x, y, C, weights, epsilon, penalised, gram)

    check()


@pytest.mark.parametrize("penalised", [False, True])
def test_newton_takes_over_a_working_set_from_descent(monkeypatch, penalised):
    monkeypatch.setattr(fitting, "WHOLE_KERNEL_ROWS", {"cpu": 0})
    monkeypatch.setattr(descent, "visits_to_beat", lambda *_: 20)
    x, y = problem()
    found = svm.solve(torch.tensor(x), y, 50, kernel="rbf", gamma=0.2, penalize_intercept=penalised)
    check_optimal(found, x, y, 50, penalised=penalised, gram=rbf_kernel(x, gamma=0.2))


def test_a_gap_that_many_equal_rows_share_is_closed(monkeypatch):
    monkeypatch.setattr(decomposition, "NEW_ROWS", {"cpu": 64})
    x, y = problem(1500, 1, 4)
    found = svm.solve(torch.tensor(x.round()), y, 30, kernel="rbf", gamma=0.03)
    check_optimal(found, x, y, 30, gram=rbf_kernel(x.round(), gamma=0.03))


def test_a_path_gives_each_answer(where):
    x, y = problem(classes=3)
    for C, found in zip(
        [0.01, 1, 100, 0.1], svm.path(torch.tensor(x, device=where), y, [0.01, 1, 100, 0.1])
    ):
        check_optimal(found, x, y, C)


def test_hard_margins(where):
    x, y = (torch.tensor(part, device=where) for part in problem(400))
    with pytest.raises(ValueError, match="overlap"):
        svm.solve(x, y, math.inf)
    signs = (x[:, 0] + x[:, 1] > 0.3) * 2 - 1
    found = svm.solve(x, signs, math.inf)
    assert ((x @ found.weights[0] + found.intercepts) * signs).min().item() == pytest.approx(
        1, abs=1e-9
    )
    assert svm.solve(x[:60], y[:60] + x[:60, 0].sign(), math.inf, kernel="rbf").gap.max() <= 1e-4


def test_an_iteration_limit_is_reported_with_the_gap(where):
    x, y = problem()
    with pytest.warns(svm.NotConvergedWarning, match=r"gap of [\d.]+.*max_iter"):
        assert svm.solve(torch.tensor(x, device=where), y, 100, max_iter=2).gap > 1e-4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"C": 0}, "C must"),
        ({"C": math.nan}, "C must"),
        ({"y": SIDES * 0}, "one class"),
        ({"sample_weight": -torch.ones(8)}, "negative"),
        ({"x": BOOK.where(BOOK != 6, torch.nan)}, "NaN.* row 7"),
        ({"x": torch.zeros(100_001, 1), "kernel": "rbf"}, "up to 100,000 rows"),
        ({"kernel": "precomputed"}, "square"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        svm.solve(**{"x": BOOK, "y": SIDES} | change)


def test_distances_are_not_a_kernel():
    x, y = map(torch.tensor, problem())
    with pytest.raises(ValueError, match="not distances"):
        svm.solve(torch.cdist(x, x), y, kernel="precomputed")


@pytest.mark.filterwarnings("error::fuzzytorch.svm.NotConvergedWarning")
@pytest.mark.parametrize("sparse", [False, True])
def test_timestamps_and_other_huge_columns(where, sparse):
    x, y = (torch.tensor(part, device=where) for part in problem())
    form = torch.Tensor.to_sparse_csr if sparse else torch.clone
    stamps = 1.7e9 + 1e8 * torch.rand_like(x[:, :1])
    assert svm.solve(form(x + 1e5), y).objective == pytest.approx(
        svm.solve(x, y).objective, rel=2e-4
    )
    assert svm.solve(form(x + 1e3), x[:, 0] > 0.1, math.inf).gap <= 1e-4
    for data in (torch.cat([x, stamps], 1), x * 1e9):
        assert svm.solve(form(data), y).objective <= svm.solve(x, y).objective * (1 + 2e-4)


@pytest.mark.filterwarnings("error::fuzzytorch.svm.NotConvergedWarning")
@pytest.mark.parametrize("scale", [0.1, 1e-2, 1e-3, 1e-4])
@pytest.mark.parametrize("epsilon", [None, 0.1])
def test_a_penalised_intercept_that_outweighs_the_rows(scale, epsilon):
    random = np.random.default_rng(0)
    x = scipy.sparse.random(5000, 8000, 0.002, "csr", random_state=random) * scale
    x = designs.csr(*map(torch.from_numpy, (x.indptr, x.indices, x.data)), x.shape)
    y = torch.from_numpy(5 + random.normal(size=5000))
    for C in (0.1, 1):
        options = {"epsilon": epsilon, "penalize_intercept": True, "max_iter": 60}
        assert svm.solve(x, y if epsilon else y > 5.7, C, **options).gap <= 1e-4


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint64, torch.bfloat16, torch.bool])
def test_many_labels_of_any_type(dtype):
    x = torch.linspace(-1, 1, 40_000)[:, None]
    assert svm.solve(x, (x[:, 0] > 0).to(dtype)).weights.item() > 1
