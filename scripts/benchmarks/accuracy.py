"""Held-out accuracy with default settings. Set REMEASURE_EBM=1 to redo EBM's stored figures (15 minutes)."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, main, markdown, seconds, timed
from real_tables import DATA, boosted_trees, ebm, folds, read, read_strings, splines, table_paths
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_val_score, train_test_split

import fuzzytorch as ft
from fuzzytorch.analysis.significance import over_data_sets
from fuzzytorch.estimators.evaluation import fit_rows
from fuzzytorch.experiments.models import baseline

warnings.simplefilter("ignore")
TIMED_TABLES = (
    "vote",
    "german_credit",
    "pima",
    "car",
    "hypothyroid",
    "phoneme",
    "spambase",
    "letter",
    "adult",
)


def score(model, X, y, groups):
    fitted = (
        (fit_rows(clone(model), X, y, groups, train), test) for train, test in folds(X, y, groups)
    )
    return np.mean([(model.predict(X.iloc[test]) == y[test]).mean() for model, test in fitted])


def ours(device, seed=0):
    return ft.FuzzyProjectionClassifier(device=device, random_state=seed)


def show(accuracy):
    markdown(
        (100 * pd.concat([accuracy, accuracy.mean().to_frame("mean").T]))
        .rename_axis("Table")
        .reset_index(),
        ".1f",
    )


def tables(device):
    """Accuracy on the real tables, in per cent"""
    stored = json.loads(Path(__file__).with_name("ebm_accuracy.json").read_text())["accuracy"]
    rows = {}
    for name, path in table_paths().items():
        X, y, groups = read(path)
        data = X.dropna(axis=1, how="all"), y, groups
        models = {
            "fuzzytorch": ours(device),
            "boosted trees": boosted_trees(),
            "splines + logistic": splines(),
        }
        rows[name] = {label: score(model, *data) for label, model in models.items()}
        rows[name]["EBM"] = (
            score(ebm(outer_bags=2), *data) if os.environ.get("REMEASURE_EBM") else stored[name]
        )
    accuracy = pd.DataFrame(rows).T
    show(accuracy)
    ranks, friedman, pairs = over_data_sets(accuracy)
    ranked = ", ".join(f"{model} {rank:.2f}" for model, rank, _ in ranks.itertuples(index=False))
    print(f"\nMean ranks: {ranked}. Friedman's p = {friedman:.2g}. Holm-corrected tests:\n")
    markdown(pairs, ".4f")


def emotion(device):
    """Accuracy on the emotion tables with subjects held out, in per cent"""
    peers = {
        name: baseline(name, {"max_iter": 2000} if name == "logistic" else {}, 0)
        for name in ("logistic", "rbf_svm")
    }
    peers |= {"splines + logistic": splines(), "boosted trees": boosted_trees()}
    rows, by_seed = {}, []
    for name in ("isear", "ravdess_face", "ravdess_voice", "cad_faces_clips"):
        data = read(DATA / "emotion" / f"{name}.csv")
        by_seed.append([score(ours(device, seed), *data) for seed in range(5)])
        rows[name] = {"fuzzytorch": np.mean(by_seed[-1])}
        rows[name] |= {label: score(peer, *data) for label, peer in peers.items()}
    show(pd.DataFrame(rows).T)
    means = 100 * np.mean(by_seed, 0)
    print(
        f"\nOurs is the mean of five seeds, whose own means run from {min(means):.1f} to {max(means):.1f}."
    )


EBM_TIME = """
import os, signal, sys
from concurrent.futures import ThreadPoolExecutor
from harness import timed
from real_tables import ebm, read, table_paths
X, y, _ = read(table_paths()[sys.argv[1]])
ebm(n_jobs=-1, max_rounds=2).fit(X, y)  # starts its workers
fitting = ThreadPoolExecutor().submit(timed, lambda: ebm(n_jobs=-1).fit(X, y))
try:
    print(fitting.result(float(sys.argv[2]))[1], flush=True)
except TimeoutError:
    print(sys.argv[2], flush=True)
finally:
    os.killpg(0, signal.SIGKILL)
"""


def ebm_time(table, limit):
    """In a process group of its own, because its workers cannot be interrupted."""
    command = [sys.executable, "-W", "ignore", "-c", EBM_TIME, table, str(limit)]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, start_new_session=True
    )
    return float(done.stdout)


def fit_time(device):
    """Time to fit, against EBM's defaults on all cores, which are stopped after 30 s or 12 times our time"""
    print("| Table | Size | fuzzytorch | EBM | Ratio | Target | Boosted trees |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in TIMED_TABLES:
        X, y, _ = read(table_paths()[name])
        own, trees = (
            best_time(lambda: model.fit(X, y), least=1) for model in (ours(device), boosted_trees())
        )
        peer = ebm_time(name, limit := max(30, 12 * own))
        over, verdict = ">" * (peer >= limit), "10x" + " **missed**" * (peer < 10 * own)
        size = f"{len(X):,} x {X.shape[1]}, {len(set(y))} classes"
        cells = name, size, seconds(own), over + seconds(peer), f"{over}{peer / own:.0f}x", verdict
        print(f"| {' | '.join(cells)} | {seconds(trees)} |", flush=True)


def strings(device):
    """Accuracy on strings and shapes, on rows that no learning saw"""
    print("| Data | Model | Accuracy | Fit | Predict | Target |\n|---|---|--:|--:|--:|--:|")

    def line(data, name, train, test, target="", **options):
        model = ft.EditNeighborsClassifier(**options, device=device, random_state=0)
        fit = timed(lambda: model.fit(train["string"], train["label"]))[1]
        right, predict = timed(lambda: model.score(test["string"], test["label"]))
        print(
            f"| {data} | {name} | {right:.1%} | {fit:.1f} s | {predict:.1f} s | {target} |",
            flush=True,
        )

    contours = read_strings("letter_contours.csv.gz")
    train, test = train_test_split(
        contours, test_size=0.2, stratify=contours["label"], random_state=0
    )
    for data, known in (
        ("contours", train),
        ("contours, 40 a class", train.groupby("label").head(40)),
    ):
        line(data, "unit costs, 1 neighbour", known, test, n_neighbors=1)
        line(data, "defaults", known, test)
        line(
            data,
            "`learn_costs=True`",
            known,
            test,
            "" if known is train else "25% fewer errors, 30 s",
            learn_costs=True,
        )
        line(
            data,
            '`read_as="chain", closed=True`',
            known,
            test,
            "96%" * (known is train),
            read_as="chain",
            closed=True,
        )
    strokes = read_strings("unistroke_gestures.csv.gz")
    model = ft.EditNeighborsClassifier(device=device)
    right = cross_val_score(
        model, strokes["points"], strokes["label"], groups=strokes["person"], cv=LeaveOneGroupOut()
    )
    print(f"| gestures, each person held out | defaults | {right.mean():.1%} | | | 98% |")
    words, pairs, birkbeck = (
        read_strings(n)
        for n in ("words.csv", "misspellings_codespell.csv.gz", "misspellings_birkbeck.csv")
    )
    train, test = (
        pairs.iloc[rows] for rows in next(GroupKFold(10).split(pairs, groups=pairs["label"]))
    )
    train, words = train[~train["label"].isin(birkbeck["label"])], words["word"].to_numpy(object)
    learned, fit = timed(
        lambda: ft.learn_costs(train["string"], train["label"], words, device=device)
    )
    for data, frame, target in (
        ("codespell, other words", test, "90%"),
        ("Birkbeck", birkbeck, "70%"),
    ):
        for name, costs in (("unit costs", None), ("`learn_costs` on codespell", learned)):
            found, predict = timed(
                lambda: ft.edit.topk(frame["string"], words, costs=costs, device=device).indices[
                    :, 0
                ]
            )
            right = (words[found] == frame["label"]).mean()
            print(
                f"| {data} | {name} | {right:.1%} | {f'{fit:.0f} s' if costs else ''} | "
                f"{predict:.1f} s | {target if costs else ''} |"
            )


SECTIONS = tables, emotion, fit_time, strings
if __name__ == "__main__":
    main(__doc__, *SECTIONS)
