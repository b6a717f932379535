import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fuzzytorch as ft
from fuzzytorch.training import copies
from fuzzytorch.training.splits import assign_folds, confined_to_a_fold


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
def test_only_rows_that_chance_cannot_explain_are_copies(held):
    def copy_groups(X, y):
        return copies.copy_groups(held(X), y)

    random = np.random.default_rng(0)
    X, y, rows = random.normal(size=(50, 4)), random.integers(2, size=50), np.arange(80) % 50
    X[0, 0] = np.nan if held is np.asarray else 0
    assert copy_groups(X[rows], y[rows]).tolist() == rows.tolist()
    assert copy_groups(X[rows[:55]], y[rows[:55]]) is None
    assert copy_groups(X[rows], random.integers(2, size=80)) is None
    idle = np.r_[np.arange(50), np.ones(40, int)]
    assert copy_groups(X[idle], y[idle]) is None
    assert copy_groups(X[np.arange(600) % 50], y[np.arange(600) % 50]) is None
    bits = random.integers(2, size=(500, 6))
    assert copy_groups(bits, bits.sum(1) % 2) is None


def test_copies_leave_every_class_in_several_folds():
    groups = np.arange(480) % 240
    assert not confined_to_a_fold(groups // 2, assign_folds(groups // 2, groups, 5, 0)).any()


@pytest.mark.parametrize(
    "words",
    [
        "fit t.csv --label label --out m --model svm --kernel rbf -C 100",
        "run data.path=t.csv model=forest",
    ],
)
def test_the_commands_do_not_test_on_copies(command, words):
    random = np.random.default_rng(0)
    frame = (
        pd.DataFrame(random.normal(size=(100, 8))).add_prefix("x").assign(label=np.arange(100) % 2)
    )
    pd.concat([frame] * 3).to_csv("t.csv", index=False)
    said = command(*words.split()).out
    assert "its copies" in said and float(re.search(r"Held-out accuracy.*?([\d.]+)%", said)[1]) < 70


def random_words(count):
    return ["".join(word) for word in np.random.default_rng(0).choice([*"abcdefgh"], (count, 8))]


@pytest.mark.parametrize(
    "words",
    [
        "fit t.csv --label label --out m --model edit",
        "run data.path=t.csv model=edit model.learn_costs=false",
    ],
)
def test_the_commands_do_not_test_on_copies_of_strings(command, words):
    frame = pd.DataFrame({"word": random_words(100), "label": np.arange(100) % 2})
    pd.concat([frame] * 2).to_csv("t.csv", index=False)
    said = command(*words.split()).out
    assert "its copies" in said and float(re.search(r"Held-out accuracy.*?([\d.]+)%", said)[1]) < 70


def test_fit_gives_the_accuracy_on_new_rows_too_where_some_repeat(command):
    frame = pd.DataFrame({"word": random_words(300), "label": np.arange(300) % 3})
    pd.concat([frame, frame[:80]]).to_csv("t.csv", index=False)
    said = command(*["fit", "t.csv", "--label", "label", "--out", "m", "--model", "edit"]).out
    on_all, on_new = re.search(r"accuracy: ([\d.]+)%.*\n.*it is ([\d.]+)%", said).groups()
    assert float(on_new) < 42 < float(on_all)


def test_costs_are_learned_from_doubled_strings_as_from_single_ones():
    """Only the first letter tells the class, so the rest should grow cheap."""
    words = [start + rest for start, rest in zip("xy" * 30, random_words(60))]

    def contrast(times):
        model = ft.EditNeighborsClassifier(learn_costs=True, random_state=0)
        costs = model.fit(words * times, [0, 1] * 30 * times).costs_
        telling, idle = ft.edit.paired(["x", "a"], ["y", "b"], costs=costs)
        return telling / idle

    assert contrast(2) == contrast(1) > 2
