import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import fuzzytorch as ft
from fuzzytorch.estimators import columns
from tests.svm.test_solver import problem

TO_A_TOLERANCE = {
    f"check_sample_weight_equivalence_on_{kind}_data": "equal to the solver's tolerance"
    for kind in ("dense", "sparse")
}


NOT_KERNELS = {
    "check_estimators_nan_inf": "its rows are also too short, which is reported first",
    "check_estimators_dtypes": "rounding to integers makes its matrix indefinite",
    "check_positive_only_tag_during_fit": "subtracting the mean makes its matrix indefinite",
}


@parametrize_with_checks(
    [
        ft.SupportVectorClassifier(),
        ft.SupportVectorClassifier(kernel="rbf", probability=True),
        ft.SupportVectorClassifier(kernel="precomputed"),
        ft.SupportVectorRegressor(),
    ],
    expected_failed_checks=lambda model: (
        TO_A_TOLERANCE | (NOT_KERNELS if model.kernel == "precomputed" else {})
    ),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options", [{}, {"class_weight": "balanced"}, {"kernel": "rbf"}, {"preprocess": "standard"}]
)
def test_whole_weights_are_repeated_rows(options):
    (x, y), counts = problem(classes=3), np.arange(150) % 4
    weighted, repeated = (ft.SupportVectorClassifier(tol=1e-10, **options) for _ in range(2))
    weighted.fit(x, y, counts)
    assert_allclose(
        weighted.decision_function(x),
        repeated.fit(x.repeat(counts, 0), y.repeat(counts)).decision_function(x),
        atol=1e-4,
    )
    assert counts[weighted.support_].all()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_dense_sparse_and_scikit_learn_agree(kernel):
    x, y = problem()
    wide = sparse.csr_array(x)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    peer = SVC(kernel=kernel, tol=1e-8).fit(x, y)
    for data in (x, wide):
        model = ft.SupportVectorClassifier(kernel=kernel, tol=1e-9).fit(data, y)
        assert_array_equal(model.support_, np.sort(peer.support_))
        assert_allclose(model.dual_coef_, peer.dual_coef_[:, peer.support_.argsort()], atol=1e-3)
        for rows in (x, wide):
            assert_allclose(model.decision_function(rows), peer.decision_function(x), atol=1e-3)


def test_probabilities_are_calibrated_and_agree_with_predict():
    x, y = problem(4000, classes=3)
    model = ft.SupportVectorClassifier(probability=True, random_state=0).fit(x[:2000], y[:2000])
    chances = model.predict_proba(x[2000:])
    assert_array_equal(chances.argmax(1), model.predict(x[2000:]))
    assert chances.max(1).mean() == pytest.approx(model.score(x[2000:], y[2000:]), abs=0.03)


@pytest.mark.parametrize("most_dense", [0, 256])
def test_tables_are_scaled_and_encoded(people, monkeypatch, most_dense):
    monkeypatch.setattr(columns, "MOST_DENSE_CATEGORIES", most_dense)
    X, y = people[["pulse", "steps", "place"]], people["label"]
    numbers = X[["pulse", "steps"]]
    by_hand = pd.concat(
        [
            ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0),
            pd.get_dummies(X["place"], dtype=float),
        ],
        axis=1,
    )
    model = ft.SupportVectorClassifier(preprocess="standard", tol=1e-9).fit(X, y)
    assert_allclose(
        model.coef_, ft.SupportVectorClassifier(tol=1e-9).fit(by_hand, y).coef_, atol=1e-4
    )
    assert model.feature_names()[1:3] == ["steps", "place is café"]
    with pytest.raises(ValueError, match=r"'steps' has NaN.*row 5"):
        ft.SupportVectorClassifier().fit(X, y)


@pytest.mark.parametrize("preprocess", [None, "standard", "fuzzy"])
def test_a_long_table_gives_the_model_and_the_scores_of_its_features(preprocess):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"code": random.choice(list("abcdefghijklmnopqrst"), 110_000)})
    X["year"] = random.normal(2000, 10, len(X))
    y = np.digitize((X["code"] < "h") + X["year"] / 10 + random.normal(size=len(X)), [200, 201])
    model = ft.SupportVectorClassifier(0.01, preprocess=preprocess).fit(X, y)
    features = model.module_[0](model.encode(X)).numpy(force=True)
    assert_allclose(
        model.decision_function(X), features @ model.coef_.T + model.intercept_, atol=1e-9
    )
    assert_allclose(
        model.objective_, ft.SupportVectorClassifier(0.01).fit(features, y).objective_, 2e-4
    )


def test_regression_far_from_the_origin():
    x = problem()[0]
    model = ft.SupportVectorRegressor(C=100, epsilon=0.01).fit(x + 1e6, 3 * x[:, 0] + 1e9)
    assert_allclose(model.predict(x + 1e6) - 1e9, 3 * x[:, 0], atol=0.02)


LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "every other": lambda X: X.repeat(2, 1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "frame": pd.DataFrame,
}


@pytest.mark.parametrize("classes", [2, 5, 40])
@pytest.mark.parametrize("rows", [100, 60_001])
def test_prediction_from_any_layout(threads, classes, rows):
    threads(2)
    X = np.random.default_rng(0).integers(9, size=(rows, 40))
    model = ft.SupportVectorClassifier(0.01).fit(X[:100], np.arange(100) % classes)
    scores = X @ model.coef_.T + model.intercept_
    winners = scores.argmax(1) if classes > 2 else scores[:, 0] > 0
    for given in (X, X.astype(np.uint8), *(make(X * 1.0) for make in LAYOUTS.values())):
        assert_allclose(model.decision_function(given), scores.squeeze(), atol=1e-9)
        assert_array_equal(model.predict(given), winners)
    assert model.decision_function(X).flags.c_contiguous


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("unused", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_prediction_refuses_a_bad_cell_even_where_it_has_no_weight(layout, unused, bad):
    X = np.random.default_rng(0).normal(size=(60_000, 40))
    X[:, 7] *= not unused
    for classes in (2, 3):
        model = ft.SupportVectorClassifier(0.01).fit(X[:50], np.arange(50) % classes)
        X[59_000, 7] = bad
        with pytest.raises(ValueError, match=r"x7.*59,?000"):
            model.predict(LAYOUTS[layout](X))


def test_a_few_rows_meet_the_kernel_as_many_do():
    X = np.random.default_rng(0).normal(1e6, 1, (2000, 5))
    model = ft.SupportVectorClassifier(kernel="rbf").fit(X[:300], np.arange(300) % 3)
    assert_allclose(model.decision_function(X[:2]), model.decision_function(X)[:2], atol=1e-8)
    spread = (X[:300] - 1e6) * 200
    half = model.fit(spread, np.arange(300) % 3).module_.half()
    x = model.encode(spread).half()
    torch.testing.assert_close(half(x[:2]), half(x)[:2], atol=0.01, rtol=0)


@pytest.mark.parametrize("labels", ["aab", "abc"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_sparse_value_is_named_though_its_weight_is_0(bad, labels):
    rows = sparse.csr_array([[1.0, 0], [0, 0], [-1, 0]])
    model = ft.SupportVectorClassifier().fit(rows, list(labels))
    with pytest.raises(ValueError, match="infinite value in row 1"):
        model.predict(sparse.csr_array([[1.0, 0], [1, bad]]))


def test_a_far_column_of_sparse_rows_costs_the_rbf_kernel_no_precision():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y, far = X[:, 0] * X[:, 1] > 0, sparse.csr_array(X + np.array([0, 0, 1.7e9]))
    model = ft.SupportVectorClassifier(kernel="rbf", gamma=0.5, tol=1e-8)
    found = model.fit(far, y).decision_function(far)
    assert_allclose(found, model.fit(X, y).decision_function(X), atol=1e-3)


def test_class_weights_leave_the_scale_of_gamma_alone():
    X = np.random.default_rng(0).normal(size=(200, 3))
    options, y = {"kernel": "rbf", "class_weight": "balanced", "tol": 1e-8}, X[:, 0] > 1.2
    found, expected = (
        kind(**options).fit(X, y).decision_function(X) for kind in (ft.SupportVectorClassifier, SVC)
    )
    assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("dtype", ["timestamp[ns][pyarrow]", "datetime64[s]", "str", object])
def test_categories_of_any_type_are_found_again(dtype):
    days = pd.Series(pd.to_datetime(["2020-01-01", "2021-01-01"] * 5))
    X, y = days.astype(dtype).astype("category").to_frame("day"), [0, 1] * 5
    assert ft.SupportVectorClassifier().fit(X, y).score(X, y) == 1


def test_wide_sparse_classes_predict_alike_after_saving(tmp_path):
    X, y = sparse.random(90, 10_001, 0.01, "csr", random_state=0), np.arange(90) % 3
    ft.save(model := ft.SupportVectorClassifier().fit(X, y), tmp_path / "m")
    for each in (model, ft.load(tmp_path / "m")):
        assert each.coef_.flags.f_contiguous
        np.testing.assert_allclose(each.decision_function(X), X @ model.coef_.T + model.intercept_)
