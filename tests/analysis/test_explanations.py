from html.parser import HTMLParser
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

import fuzzytorch as ft
from fuzzytorch.analysis import plots

HOSTILE = '<script>alert(1)</script> $\\frac$ & "'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def check_page(html):
    page = Page(html)
    assert "script" not in page.tags and HOSTILE in page.text
    assert page.sources and all(source.startswith("data:") for source in page.sources)


@pytest.fixture
def table(people):
    return people[["pulse", "steps", "place"]].rename(columns={"pulse": HOSTILE}), people[
        "label"
    ].replace("calm", HOSTILE)


@pytest.mark.parametrize(
    "options", [{"prototypes": 3}, {"learn": False, "class_weight": {"glad": 3}}]
)
def test_fuzzy_contributions_sum_to_the_log_odds(table, options):
    model = ft.FuzzyProjectionClassifier(**options, random_state=0).fit(*table)
    explanation = ft.explain(model, table[0])
    chances = pd.DataFrame(model.predict_proba(table[0]), columns=model.classes_)
    for row, against in [(0, None), (5, "glad"), (9, "angry")]:
        why = explanation.row(row, against)
        odds = np.log(chances[why.prediction][row] / chances[why.against][row])
        assert (
            why.contributions["contribution"].sum()
            == pytest.approx(why.margin)
            == pytest.approx(odds, abs=1e-3)
        )
        assert why.prediction == chances.loc[row].idxmax()
    assert explanation.importance().index.tolist() == [HOSTILE, "place", "steps"]
    assert "place is work" in explanation.profiles()["angry"]
    check_page(explanation.report().html())
    check_page(ft.explain(model).report().html())


def test_rows_that_resemble_no_class_are_flagged():
    random, y = np.random.default_rng(0), np.arange(1200) % 2
    X = random.normal(size=(1200, 6)) + 5 * y[:, None]
    model = ft.FuzzyProjectionClassifier(random_state=0).fit(X[:600], y[:600])
    assert model.unfamiliar(X[600:]).mean() < 0.04
    assert model.unfamiliar([[-2, 7, -2, 7, -2, 7], [5, 5, 5, 5, 5, 500], [np.nan] * 6]).all()


@pytest.mark.parametrize(
    "options",
    [
        {"preprocess": "standard"},
        {"preprocess": "fuzzy"},
        {"preprocess": "standard", "kernel": "rbf"},
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_svm_contributions_sum_to_the_lead(table, options, classes):
    X, y = table[0], table[1].replace("glad", "angry") if classes == 2 else table[1]
    model = ft.SupportVectorClassifier(**options).fit(X, y)
    scores, why = model.decision_function(X)[5], ft.explain(model, X).row(5)
    assert why.margin == pytest.approx(
        abs(scores) if classes == 2 else np.diff(np.sort(scores))[-1], abs=1e-5
    )
    assert why.prediction == model.predict(X)[5]
    if classes == 3 and "kernel" not in options:
        check_page(ft.explain(model, X).report().html())


def test_an_edit_model_shows_neighbours_and_alignments():
    model = ft.EditNeighborsClassifier(2, ft.edit.Costs(substitute={("<", "$"): 0.5})).fit(
        ["$script>", "other"], [HOSTILE, "b"]
    )
    explanation = ft.explain(model, ["<script>"])
    nearest = explanation.row(0).iloc[0]
    assert (
        nearest["distance"] == nearest["alignment"].distance == 0.5
        and explanation.costs()["edit"][0] == "'<' to '$'"
    )
    check_page(explanation.report().html())


def test_the_matching_report(table, people):
    check_page(
        ft.match_groups(
            *table, np.where(people.index < 60, HOSTILE, "b"), people["person"], bootstrap=20
        )
        .report()
        .html()
    )


def test_a_common_class_is_credited_to_the_baseline_and_not_to_idle_columns():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"signal": random.normal(size=900), "coin": random.choice(["a", "b"], 900), "one": 1.0}
    )
    y = X["signal"] + random.logistic(size=900) > 3
    why = (
        ft.explain(ft.FuzzyProjectionClassifier(random_state=0).fit(X, y), X)
        .row(X["signal"].argmin())
        .contributions
    )
    parts = dict(zip(why["reason"].str.split().str[0], why["contribution"]))
    assert min(parts["baseline"], parts["signal"]) > 1 > 3 * abs(parts["coin"])
    assert parts["one"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("shape", ["gaussian", "sigmoid", "s"])
def test_words_are_true_on_a_skewed_column(shape):
    X, y = np.r_[np.linspace(1, 4, 40), np.geomspace(5, 300, 10)][:, None], np.arange(50) // 10
    model = ft.FuzzyProjectionClassifier(5, shape, learn=False).fit(X, y.clip(2, 4))
    explanation = ft.explain(model, X)
    words = [explanation.row(i).contributions["reason"].max() for i in range(50)]
    assert [word for word, _ in groupby(words)] == model.get_feature_names_out().tolist()


def test_a_profile_does_not_call_low_values_high():
    X = np.r_[np.linspace(1, 4, 90), np.geomspace(100, 300, 10)][:, None]
    model = ft.FuzzyProjectionClassifier(5, learn=False).fit(X, X[:, 0] > 50)
    small, large = ft.explain(model).profiles()
    assert "high" not in small and "is high" in large


def test_long_names_stay_apart_in_pictures():
    names = [
        f"How much do you agree with the following statement: I feel {w}" for w in ("sad", "tired")
    ]
    labels = plots.bars(names, [1, 2], "share").axes[0].get_yticklabels()
    assert [label.get_text().split()[-1] for label in labels] == ["sad", "tired"]


def test_times_are_shown_as_times():
    X = pd.DataFrame({"when": pd.date_range("2023-01-01", periods=40, freq="36h")})
    explanation = ft.explain(ft.FuzzyProjectionClassifier(learn=False).fit(X, X.index // 20), X)
    assert "2023-01-01" in explanation.row(0).contributions.value.tolist()
    assert "2023-01-02 12:00:00" in explanation.row(1).contributions.value.tolist()
