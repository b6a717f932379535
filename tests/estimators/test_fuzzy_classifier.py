import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from fuzzytorch import FuzzyProjectionClassifier as Classifier
from fuzzytorch import explain, fuzzy, load, save

X, y = load_wine(return_X_y=True)
HELD_OUT = {
    "check_sample_weight_equivalence_on_dense_data": "repeated rows change the held-out split"
}


@parametrize_with_checks(
    [Classifier(learn=False), Classifier()],
    expected_failed_checks=lambda model: HELD_OUT if model.learn else {},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_closed_form_is_projection_on_class_means():
    model = Classifier(learn=False).fit(X, y)
    vectors = model.transform(X).astype(float)
    means = np.stack([vectors[y == label].mean(0) for label in range(3)])
    assert_allclose(model.centroids_[:, 0], means, atol=1e-7)
    assert_allclose(model.project(X), vectors @ means.T / np.linalg.norm(means, axis=1), rtol=1e-5)


def test_batches_are_one_fit_and_a_weight_of_two_is_the_row_twice():
    sets = [
        [fuzzy.gaussian(c, column.std()) for c in np.quantile(column, [0.2, 0.8])] for column in X.T
    ]
    twice = np.r_[np.arange(len(y)), 0:40]
    whole = Classifier(sets, learn=False).fit(X[twice], y[twice])
    batches = (
        Classifier(sets, learn=False)
        .partial_fit(X[:40], y[:40], classes=[0, 1, 2])
        .partial_fit(X, y)
    )
    weighted = Classifier(sets, learn=False).fit(X, y, np.bincount(twice))
    for other in (batches, weighted):
        assert_allclose(other.centroids_, whole.centroids_, rtol=1e-6)


def test_learning_finds_what_one_prototype_cannot():
    random = np.random.default_rng(0)
    points = random.normal(size=(1600, 2))
    labels = points.prod(1) > 0
    model = Classifier(random_state=0).fit(points[:600], labels[:600])
    assert model.centroids_.shape[1] > 1 and model.module_.fuzzifier.shifts.any()
    assert model.score(points[600:], labels[600:]) > 0.95


@pytest.mark.parametrize("learn", [False, True])
def test_probabilities_are_calibrated_and_agree_with_predict(learn):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=4500)
    points = random.normal(size=(4500, 20)) + np.eye(3, 20)[labels] * 1.5
    model = Classifier(learn=learn, random_state=0).fit(points[:500], labels[:500])
    chances = model.predict_proba(points[500:])
    assert_array_equal(chances.argmax(1), model.predict(points[500:]))
    assert chances.max(1).mean() == pytest.approx(model.score(points[500:], labels[500:]), abs=0.05)


@pytest.mark.parametrize("learn", [False, True])
def test_units_and_reruns_change_no_prediction(learn):
    first, again, other = (
        Classifier(learn=learn, random_state=1).fit(data[::2], y[::2]).predict_proba(data)
        for data in (X, X, X * 1e6 + 1e9)
    )
    assert_array_equal(first, again)
    assert_allclose(first, other, atol=1e-3)


def test_groups_are_held_out_whole():
    random = np.random.default_rng(0)
    person = np.arange(400) // 10
    points, labels = random.normal(size=(40, 8))[person], random.integers(2, size=40)[person]
    points += random.normal(0, 0.01, points.shape)  # exact copies are held out together anyway
    assert Classifier(random_state=0).fit(points, labels).held_out_accuracy_ > 0.95
    assert Classifier(random_state=0).fit(points, labels, groups=person).held_out_accuracy_ < 0.75


def test_class_weights_move_the_boundary():
    random = np.random.default_rng(0)
    rare = random.random(1000) < 0.08
    points = random.normal(size=(1000, 1)) + rare[:, None]
    plain, balanced = (
        Classifier(class_weight=w, random_state=0).fit(points, rare) for w in (None, "balanced")
    )
    assert plain.predict(points)[rare].mean() < 0.3 < 0.55 < balanced.predict(points)[rare].mean()


@pytest.mark.parametrize("labels", [[-1, 1], ["a", "A"], ["-1", "+1"], [False, True]])
def test_labels_come_back_unchanged(labels):
    assert Classifier().fit([[0.0], [1.0]], labels).predict([[0.0], [1.0]]).tolist() == labels


def test_a_class_with_one_example_or_no_weight_keeps_its_column():
    labels = np.r_[y[:-1], 3]
    model = Classifier(random_state=0).fit(X, labels, sample_weight=labels != 1)
    assert model.predict_proba(X).shape == (len(X), 4)
    assert 1 not in model.predict(X) and (model.predict(X[y == 0]) == 0).all()


def test_columns_match_by_name_and_unseen_categories_are_missing(people):
    features = people[["pulse", "steps", "place"]]
    model = Classifier({"pulse": 3}, random_state=0).fit(features, people.label)
    assert_array_equal(model.predict_proba(people.iloc[:, ::-1]), model.predict_proba(features))
    assert_array_equal(
        model.project(features.assign(place="moon")), model.project(features.assign(place=None))
    )
    assert_array_equal(
        model.project(features.assign(place=features.place.str.upper())), model.project(features)
    )
    assert model.get_feature_names_out()[[2, -1]].tolist() == ["pulse is high", "place is work"]
    with pytest.raises(ValueError, match="no column named 'pulse'"):
        model.predict(features.rename(columns={"pulse": "heart"}))
    with pytest.raises(ValueError, match=r"'steps' has infinite values.* row 3"):
        model.predict(features.assign(steps=features.steps.mask(features.index == 3, np.inf)))


def test_any_kind_of_array_is_right():
    whole = (X * 4).clip(max=2000).round()
    model = Classifier(learn=False).fit(whole, y)
    frozen = whole.copy()
    frozen.flags.writeable = False
    for other in (
        frozen,
        whole.astype(int),
        whole.astype("f2"),
        whole.astype(">f8"),
        whole[::-1].copy()[::-1],
        whole.tolist(),
        torch.tensor(whole).half(),
    ):
        assert_allclose(model.project(other), model.project(whole), rtol=1e-5)
    assert isinstance(model.predict(torch.tensor(whole)), torch.Tensor)
    assert model.predict_proba(whole[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, (X, y * 0), "only one class"),
        ({}, (X[:0], y[:0]), "no rows"),
        ({}, (X, y[1:]), "each of the 178 rows"),
        ({}, (X, y, -np.ones(len(y))), "not negative"),
        ({"device": "cuda:99"}, (X, y), "CUDA devices"),
        ({"sets": {"colour": 3}}, (X, y), "colour"),
        ({"prototypes": 0}, (X, y), "prototypes"),
    ],
)
def test_bad_input_is_named(options, data, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**options).fit(*data)


def test_fit_works_where_gradients_are_off_and_leaves_torch_s_seed_alone():
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        assert Classifier(random_state=0).fit(X, y).score(X, y) > 0.95
    assert torch.equal(state, torch.get_rng_state())


def test_fit_imports_no_framework_and_writes_nothing(tmp_path):
    code = (
        "import sys, fuzzytorch as ft; assert 'torch' not in sys.modules;"
        "ft.FuzzyProjectionClassifier().fit([[0.], [1.], [2.], [3.]], [0, 0, 1, 1]);"
        "assert not {'lightning', 'hydra'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def test_isear_with_people_held_out(real_data):
    frame = pd.read_csv(real_data / "emotion/isear.csv").drop(columns="country")
    labels, person = frame.pop("label"), frame.pop("person")
    train, test = next(GroupKFold(5).split(frame, labels, person))
    model = Classifier(random_state=0).fit(frame.iloc[train], labels[train], groups=person[train])
    assert model.score(frame.iloc[test], labels[test]) > 0.55


@pytest.mark.parametrize(("fill", "sets"), [(0.0, "auto"), (np.nan, "auto"), (None, 1)])
def test_rows_that_are_all_alike_get_the_classes_shares(tmp_path, fill, sets):
    X = np.random.default_rng(0).normal(size=(100, 3)) if fill is None else np.full((100, 3), fill)
    y = np.repeat(["a", "b", "c", "d"], [20, 50, 10, 20])
    model = Classifier(sets).fit(X, y, sample_weight=y != "d")
    save(model, tmp_path / "model.safetensors")
    found = load(tmp_path / "model.safetensors").predict_proba(X)
    assert_allclose(found, [[2 / 8, 5 / 8, 1 / 8, 0]] * 100, atol=1e-6)
    assert all("of no use" in use for use in model.column_uses())
    assert explain(model, X).row(0).margin == pytest.approx(np.log(5 / 2))


@pytest.mark.parametrize("kind", ["timestamp[ns][pyarrow]", "duration[ns][pyarrow]"])
def test_arrows_nanoseconds_are_seconds(kind):
    X = pd.DataFrame({"when": [2 * 10**18, None, 10**18]}, dtype="int64[pyarrow]").astype(kind)
    model = Classifier(learn=False).fit(X, [0, 0, 1])
    np.testing.assert_array_equal(model.encode(X), [[2e9], [np.nan], [1e9]])


def test_sets_are_not_fixed_on_one_row_nor_named_after_other_columns():
    X, model = (
        pd.DataFrame({"a": [0, 1], "b": ["x", "y"]}),
        Classifier(learn=False),
    )
    with pytest.raises(ValueError, match="no column varies"):
        model.partial_fit(X[:1], [0], classes=[0, 1])
    with pytest.raises(ValueError, match="2 columns that were fitted"):
        model.partial_fit(X, [0, 1]).get_feature_names_out(["b", "a"])


def test_copies_of_rows_do_not_flatter_the_held_out_accuracy():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(150, 8)), random.integers(2, size=150)
    model = Classifier(random_state=0).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert model.held_out_accuracy_ < 0.65


def test_learning_leaves_vertical_edges_where_they_were_placed():
    sets = [fuzzy.triangle(0, 0, 5), fuzzy.triangle(0, 5, 10), fuzzy.triangle(5, 10, 10)]
    x = np.tile(np.arange(11.0), 50)[:, None]
    model = Classifier(sets, random_state=0).fit(x, x[:, 0] <= 3)
    low, medium, high = model.module_.fuzzifier.columns()[0].sets
    assert (low.left, high.right) == (0, 10) and medium.left != 5
    assert model.score(x, x[:, 0] <= 3) == 1


@pytest.mark.parametrize("class_weight", [None, {2: 0}])
def test_a_row_with_no_values_gets_the_classes_shares(tmp_path, class_weight):
    model = Classifier(class_weight=class_weight, random_state=0).fit(X, y)
    save(model, tmp_path / "m")
    rows = np.r_[X[:1], np.full((1, 13), np.nan)]
    shares = np.bincount(y) * [1, 1, class_weight is None]
    for copy in (model, load(tmp_path / "m")):
        assert_allclose(copy.predict_proba(rows)[1], shares / shares.sum(), atol=1e-6)
        assert copy.predict(rows).tolist() == [0, 1]
    reasons = explain(model, rows).row(1)
    assert reasons.margin == pytest.approx(np.log(71 / 59))


def test_the_closed_form_gives_a_class_without_weight_no_chance():
    assert not Classifier(learn=False).fit(X, y, y > 0).predict_proba(X)[:, 0].any()


def test_the_closed_form_is_calibrated_on_whole_groups():
    random, people = np.random.default_rng(0), np.arange(400) // 20
    rows = random.normal(size=(20, 30))[people] + random.normal(0, 0.3, (400, 30))
    strangers = random.normal(size=(200, 30))
    alone, grouped = (
        Classifier(learn=False).fit(rows, people % 2, groups=groups).predict_proba(strangers).max(1)
        for groups in (None, people)
    )
    assert grouped.mean() < 0.7 < 0.8 < alone.mean()


def test_one_row_at_a_time_keeps_the_calibration_and_the_ranges():
    order = np.random.default_rng(0).permutation(len(X))
    model = Classifier(learn=False).partial_fit(X[order[:60]], y[order[:60]])
    before = model.module_.projection.temperature.item()
    for row in order[60:]:
        model.partial_fit(X[[row]], y[[row]])
    assert model.module_.projection.temperature.item() == pytest.approx(before, rel=0.05)
    assert model.unfamiliar(X).mean() < 0.05
    odd = np.c_[[np.nan, 9999, 3], X[:3, 1:]]
    assert model.partial_fit(odd[:2], y[:2], sample_weight=[1, 0]).unfamiliar(odd[2:]).all()


@pytest.mark.parametrize(
    "class_weight", ["balnced", pd.Series([1, 2, 3]), dict.fromkeys(range(3), 0)]
)
def test_partial_fit_checks_the_class_weights(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        Classifier(learn=False, class_weight=class_weight).partial_fit(X, y)


def test_nullable_labels_stay_whole():
    labels = pd.Series(y + 2**53, dtype="Int64")
    assert Classifier(learn=False).fit(X, labels).classes_.tolist() == sorted(set(labels))


def test_a_tiny_first_batch_does_not_settle_the_calibration():
    order, sets = np.random.default_rng(0).permutation(len(X)), Classifier(learn=False).fit(X, y)
    model = Classifier(sets.module_.fuzzifier.placed, learn=False)
    for rows in (order[:8], order[8:]):
        model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert_allclose(model.predict_proba(X), sets.predict_proba(X), atol=0.03)


def test_a_class_not_yet_seen_can_be_explained():
    model = Classifier(learn=False).partial_fit(X[y == 0], y[y == 0], classes=[0, 1])
    assert np.isfinite(
        [bar.get_width() for bar in explain(model, X).row(0).plot().axes[0].patches]
    ).all()


def test_fits_alike_when_torchs_default_is_float64():
    expected = Classifier(random_state=0, prototypes=1).fit(X, y).predict_proba(X)
    torch.set_default_dtype(torch.float64)
    try:
        found = Classifier(random_state=0, prototypes=1).fit(X, y).predict_proba(X)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_allclose(found, expected, atol=1e-3)
