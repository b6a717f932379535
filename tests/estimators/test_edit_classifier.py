import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import fuzzytorch as ft
from fuzzytorch import edit
from fuzzytorch.persistence import container


def noisy(count, seed):
    """The class is the order of a few letters, among any number of x and y that mean nothing."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 3
    return [
        "".join(
            c + "".join(random.choice(["x", "y"], random.integers(5)))
            for c in ("abc", "bca", "cab")[k]
        )
        for k in labels
    ], labels


def test_neighbours_votes_and_ties():
    model = ft.EditNeighborsClassifier(2, weights="uniform").fit(
        ["cc", "ab", "ba"], ["c", "z", "a"]
    )
    assert [part.tolist() for part in model.kneighbors(["aa"])] == [[[1, 1]], [[1, 2]]]
    assert model.predict(["aa", "new"]).tolist() == ["z", "c"]
    assert model.predict_proba(["aa"])[0].argmax() == 2
    weighted = ft.EditNeighborsClassifier(3).fit(["a", "aa", "aaaaa"], [0, 1, 1])
    assert weighted.predict_proba(["", "a"])[:, 0].tolist() == pytest.approx([4 / 7, 1])


def test_learned_costs_ignore_the_noise():
    (strings, labels), test = noisy(60, 0), noisy(200, 1)
    model = ft.EditNeighborsClassifier(learn_costs=True, random_state=0).fit(strings, labels)
    assert (
        model.score(*test)
        > 0.99
        > 0.96
        > ft.EditNeighborsClassifier().fit(strings, labels).score(*test)
    )
    assert model.costs_.deletion("x") < model.costs_.deletion("a")
    assert clone(model).fit(strings, labels).costs_ == model.costs_


def test_costs_learned_from_pairs():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abco"), 4)) for _ in range(400)]
    wrong = [word.replace("o", "0") for word in words]
    costs = ft.learn_costs(wrong[:200], words[:200], words)
    assert costs.substitution("0", "o") < costs.substitution("0", "a")
    assert [words[i] for i in edit.topk(wrong[200:], words, costs=costs).indices[:, 0]] == words[
        200:
    ]


@pytest.mark.parametrize("learn", [False, True])
def test_pen_points_become_segments(learn):
    random = np.random.default_rng(0)
    shapes = np.array([[[0, 0], [1, 2], [2, 0]], [[0, 2], [1, 0], [2, 2]]])
    strokes = [shapes[i % 2] * (i + 1) + random.normal(0, 0.1, (3, 2)) for i in range(8)]
    model = ft.EditNeighborsClassifier(3, learn_costs=learn).fit(
        [*strokes, np.ones((1, 2))], ["up", "down"] * 4 + ["dot"]
    )
    assert model.predict(["5 5;6 9;6 9;7 5", "0 0;4 -9;9 0", "3 3"]).tolist() == [
        "up",
        "down",
        "dot",
    ]
    with pytest.raises(ValueError, match="row 7"):
        model.predict(pd.Series(["1 1;2"], [7]))


@pytest.mark.parametrize("held_in", [pd.array, pd.Index, tuple, pa.array])
def test_any_kind_of_column_is_read_as_a_list_is(held_in):
    strokes = ["0 0;1 2;2 0", "0 2;1 0;2 2"]
    assert ft.EditNeighborsClassifier(1).fit(held_in(strokes), [0, 1]).reading_ == "points"
    model = ft.EditNeighborsClassifier(1, read_as="words").fit(held_in(["a b", "c d"]), [0, 1])
    assert model.predict(held_in(["c e"])).tolist() == [1]


def test_tokens_and_scikit_learn_tools():
    strings, labels = noisy(30, 0)
    scores = cross_val_score(ft.EditNeighborsClassifier(1), strings, labels, cv=3)
    assert_array_equal(
        cross_val_score(
            ft.EditNeighborsClassifier(1), [list(map(ord, s)) for s in strings], labels, cv=3
        ),
        scores,
    )
    assert_array_equal(
        cross_val_score(
            ft.EditNeighborsClassifier(1, read_as="words"),
            pd.DataFrame({"s": map(" ".join, strings)}),
            labels,
            cv=3,
        ),
        scores,
    )


def test_too_many_neighbours():
    with pytest.raises(ValueError, match="2 training rows, not 3"):
        ft.EditNeighborsClassifier(3).fit(["a", "b"], [0, 1])


def test_gestures_by_people_never_seen(real_data):
    frame = pd.read_csv(real_data / "strings" / "unistroke_gestures.csv.gz")[::7]
    known = frame["person"] > 3
    model = ft.EditNeighborsClassifier().fit(frame["points"][known], frame["label"][known])
    assert model.score(frame["points"][~known], frame["label"][~known]) > 0.98


def test_input_that_could_never_match():
    model = ft.EditNeighborsClassifier().fit(
        [[(0, 0), (9, 0), (9, 9)], [(0, 0), (0, 9), (9, 9)]], ["right", "up"]
    )
    assert model.predict([[(1, 1), (1, 8), (8, 8)]]) == "up"
    with pytest.raises(ValueError, match="symbols are like 1"):
        model.fit([[1, 2], [3]], [0, 1]).predict(["1 2"])
    with pytest.raises(ValueError, match="measurements"):
        model.fit(np.eye(2) / 3, [0, 1])


def test_local_scaling_discounts_a_crowded_example():
    strings, labels = ["a" * n for n in [*range(12), *range(30, 250, 20)]], [0] * 12 + [1] * 11
    plain, scaled = (
        ft.EditNeighborsClassifier(1, local_scaling=on).fit(strings, labels) for on in (False, True)
    )
    assert plain.predict(["a" * 20]) == 0 and scaled.predict(["a" * 20]) == 1
    assert scaled.kneighbors(["a" * 20])[0] == 10


def test_rounding_takes_no_probability_past_1():
    strings, labels = noisy(400, 0)
    model = ft.EditNeighborsClassifier().fit(strings[:200], labels[:200])
    assert model.predict_proba(strings[200:]).max() == 1


def test_chain_codes_are_read_as_in_training_even_alone(tmp_path):
    model = ft.EditNeighborsClassifier(1, read_as="chain", closed=True)
    ft.save(model.fit(["035", "257", "01234567"], [0, 0, 1]), tmp_path / "new")
    assert ft.load(tmp_path / "new").kneighbors(["0123456"])[0].item() < 1e-5
    description, tensors = container.read(tmp_path / "new")
    del description["diagonals"]
    container.write(tmp_path / "old", description, tensors)
    assert ft.load(tmp_path / "old").kneighbors(["035", "257"])[0].max() < 1e-5


def test_text_and_lists_of_words_are_not_taken_for_each_other():
    texts = ["the cat sat", "a dog ran"]
    lists = [text.split() for text in texts]
    by_words, by_letters = (ft.EditNeighborsClassifier().fit(X, [0, 1]) for X in (lists, texts))
    with pytest.raises(ValueError, match="split them first"):
        by_words.predict(texts)
    with pytest.raises(ValueError, match="symbols are characters"):
        by_letters.predict(lists)
    assert by_words.kneighbors([["a"]])[1][0, 0] == by_letters.predict([list("a dog")]) == 1
