import re

import numpy as np
import pandas as pd
import pytest

from fuzzytorch.training.copies import copy_groups
from fuzzytorch.training.splits import assign_folds, confined_to_a_fold


def test_only_rows_that_chance_cannot_explain_are_copies():
    random = np.random.default_rng(0)
    X, y, rows = random.normal(size=(50, 4)), random.integers(2, size=50), np.arange(80) % 50
    X[0, 0] = np.nan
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
