import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fuzzytorch as ft
from fuzzytorch.analysis import individuals, vectors

QUICK = {"bootstrap": 0, "permutations": 0}


def study(seed, signal=1.0, culture=0.0, groups=3, people=12, classes=3):
    """Each person has a style of their own for each class, and gives it twice: rows are not independent."""
    truth, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    group, person, label, _ = np.indices((groups, people, classes, 2)).reshape(4, -1)
    effects = signal * truth.normal(size=(classes, 4)) + culture * truth.normal(
        size=(groups, classes, 4)
    )
    x = (
        effects[group, label]
        + random.normal(size=(groups, people, classes, 4))[group, person, label]
        + random.normal(0, 0.2, (len(group), 4))
    )
    return pd.DataFrame(np.digitize(x, [-0.7, 0.7]), columns=list("abcd")).assign(
        y=label, by=group, who=group * people + person
    )


def match(frame, **options):
    return ft.match_groups(frame, "y", "by", "who", **options)


def test_against_one_hot_centroids_with_a_class_missing():
    frame = study(0, classes=4).query("by != 1 or y != 2")
    result = match(frame)
    means = (
        pd.get_dummies(frame[list("abcd")].astype(str)).groupby([frame["by"], frame["y"]]).mean()
    )
    centred = [means.loc[g] - means.loc[g].drop(2, errors="ignore").mean() for g in (0, 1)]
    for found, sides in (
        (result.similarity, centred),
        (result.raw_similarity, (means.loc[0], means.loc[1])),
    ):
        a, b = (side.to_numpy() / np.linalg.norm(side, axis=1, keepdims=True) for side in sides)
        assert_allclose(found[0, :, 1][:, [0, 1, 3]], a @ b.T, atol=1e-5)
    assert (
        np.isnan(result.similarity[1, 2]).all() and np.isnan(result.similarity).sum() == 2 * 12 - 1
    )
    table = result.table().dropna(subset="similarity")
    assert len(table) == 20 and result.accuracy == pytest.approx(
        (table["class"] == table["nearest"]).mean()
    )
    assert result.differences(0, 3, 1)["share"].sum() == pytest.approx(
        1 - result.nearest(0, 3, 1)[3], abs=1e-5
    )
    assert "2 in 1" in repr(result) and "nan" not in repr(result)


def test_the_mix_of_classes_makes_no_difference():
    one = study(0, groups=1)
    other = pd.concat([one, *[one.query("y == 0")] * 5]).assign(by=1, who=lambda f: f["who"] + 100)
    assert match(pd.concat([one, other]), **QUICK).same == pytest.approx(1)


def test_two_classes_and_a_lone_subject():
    frame = study(0, classes=2).query("by != 2 or who == 24")
    result = match(frame)
    assert result.different == pytest.approx(-result.same) and result.chance == 0.5
    assert (
        np.isnan(result.similarity[2]).all()
        and np.isfinite([*result.interval(), result.ceiling_same]).all()
    )
    assert "exact opposites" in repr(result) and "only one subject: '2'" in repr(result)
    assert result.left_out_accuracy.isna().tolist() == [False, False, True]
    assert "0% of 2" not in repr(result)
    with pytest.raises(ValueError, match="only one group"):
        match(frame.query("by == 0"))


def test_tests_and_intervals_hold_their_level():
    rounds, trials = {"bootstrap": 0, "permutations": 39}, range(120)
    assert np.mean(
        [match(study(s, signal=0), **rounds, random_state=s).p_value <= 0.1 for s in trials]
    ) == pytest.approx(0.1, abs=0.07)
    results = [match(study(s), bootstrap=60, permutations=39, random_state=s) for s in trials]
    assert np.mean([r.difference_p_value <= 0.1 for r in results]) == pytest.approx(0.1, abs=0.07)
    mean = np.mean([r.same for r in results])
    assert (
        np.mean([low <= mean <= high for low, high in (r.interval("same") for r in results)]) >= 0.9
    )
    strong = match(study(0, signal=1.5, culture=0.7))
    assert (
        max(strong.p_value, strong.difference_p_value) < 0.01 and strong.same < strong.ceiling_same
    )


def test_leaving_a_group_out_is_the_closed_form():
    frame = study(0)
    X, known = frame[list("abcd")], frame["by"] != 1
    model = ft.FuzzyProjectionClassifier(shape="triangle", learn=False).fit(
        X[known], frame["y"][known]
    )
    assert match(frame, **QUICK).left_out_accuracy[1] == pytest.approx(
        model.score(X[~known], frame["y"][~known])
    )


def test_a_group_is_not_classified_by_its_own_subjects_elsewhere():
    random, (visit, person) = np.random.default_rng(0), np.indices((2, 12)).reshape(2, -1)
    X = random.normal(size=(12, 30))[person] + random.normal(0, 0.1, (24, 30))
    assert ft.match_groups(X, person % 3, visit, person, **QUICK).left_out_accuracy.max() < 0.6
    X += 2 * (person[:, None] % 3 == np.arange(30) % 3)
    assert ft.match_groups(X, person % 3, visit, person, **QUICK).left_out_accuracy.min() == 1


def test_individuals_in_any_chunks(monkeypatch):
    X = np.random.default_rng(0).normal(size=(90, 4))
    grades = (
        ft.FuzzyProjectionClassifier(shape="triangle", learn=False)
        .fit(X, np.arange(90) % 2)
        .transform(X)
    )
    unit = (grades - grades.mean(0)) / np.linalg.norm(
        grades - grades.mean(0), axis=1, keepdims=True
    )
    monkeypatch.setattr(vectors, "CHUNK_CELLS", 800)
    monkeypatch.setattr(individuals, "QUERIES_AT_ONCE", 16)
    monkeypatch.setattr(individuals, "COSINES_AT_ONCE", {"cpu": 100, "cuda": 100})
    order = (-unit @ unit.T).argsort(1)
    assert_array_equal(ft.match_individuals(X, 9).matches, order[:, 1:10])
    assert_array_equal(ft.match_individuals(X, 2, queries=X[:5]).matches, order[:5, :2])
    people = ft.match_individuals(np.r_[X, X[:30]], 1, np.repeat(list("abcd"), 30))
    assert people.matches[[0, 3], 0].tolist() == ["d", "a"]


def test_isear_by_country(real_data):
    result = ft.match_groups(
        pd.read_csv(real_data / "emotion" / "isear.csv"), "label", "country", "person", **QUICK
    )
    assert result.accuracy >= 0.92 and (result.raw_same, result.same) == pytest.approx(
        (0.94, 0.70), abs=0.01
    )


def rejected(frames, name):
    results = (
        match(frame, bootstrap=0, permutations=39, random_state=s) for s, frame in enumerate(frames)
    )
    return np.mean([getattr(result, name) <= 0.1 for result in results])


@pytest.mark.parametrize("one_class_each", [False, True])
def test_subjects_who_are_in_every_group_are_no_evidence(one_class_each):
    def visits(seed):
        frame = study(seed, signal=0, groups=1).assign(by=lambda f: f.index % 2)
        return frame.query("y == who % 3") if one_class_each else frame

    assert rejected(map(visits, range(60)), "p_value") < 0.25
    assert match(study(0, signal=1.5).assign(who=lambda f: f["who"] % 12)).p_value < 0.01
    assert "some subjects are in several" in repr(match(visits(0)))


def test_groups_do_not_differ_by_how_many_rows_their_subjects_gave():
    def uneven(seed):
        frame = study(seed, groups=2, people=120)[::2]
        return frame.query("by == 0 or who < 132").assign(
            who=lambda f: f["who"].where(f["by"] == 1, f["who"] % 12)
        )

    assert rejected(map(uneven, range(60)), "difference_p_value") < 0.25


def test_groups_can_differ_though_one_lacks_a_class():
    frame = study(0, signal=1.5, culture=1, groups=2, classes=4)
    assert match(frame.query("by == 0 or y != 2")).difference_p_value < 0.01
    unlike = match(frame.query("by == 0 or y != who % 4"))
    assert unlike.difference_p_value is None and "not tested" in repr(unlike)


def test_a_small_odd_group_is_left_out_of_the_difference_and_named():
    frame = study(0, signal=1.5, culture=1, groups=3, classes=5)
    result = match(frame.query("by < 2 or (who < 26 and y < 2)"))
    assert result.difference_rows.tolist() == [1, 1, 0] and "only 0% of 2" in repr(result)


def test_intervals_cover_where_there_is_no_signal():
    results = (
        match(study(s, signal=0, groups=2), bootstrap=100, permutations=0) for s in range(100)
    )
    same, widths = np.transpose([(r.same, r.widths["same"]) for r in results])
    assert widths.mean() > 1.96 * same.std()


def test_a_shifted_group_differs_until_it_is_standardised():
    frame = study(0, signal=1.5, groups=2, people=60)
    X = frame[list("abcd")].add(frame["by"], axis=0)
    assert "general level or spread" in repr(match(frame.assign(**X), bootstrap=0))
    own = X.groupby(frame["by"])
    standard = frame.assign(**(X - own.transform("mean")) / own.transform("std"))
    assert match(standard, sets=2, bootstrap=0).difference_p_value > 0.05
