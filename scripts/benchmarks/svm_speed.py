"""Time to an objective within 1e-4 of the optimum, against LIBLINEAR, ReHLine and LIBSVM.

Each peer runs at the loosest of its tolerances that gets there. One that has not by its time limit
counts as taking that limit, so a ratio marked > is a lower bound.
"""

import multiprocessing
import warnings
from itertools import chain

import numpy as np
import pandas as pd
import torch
from harness import HEADER, best_time, geometric_mean, in_new_process, main, race, report, timed
from real_tables import DATA, read, table_paths
from scipy import sparse
from sklearn.datasets import load_svmlight_file, make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, normalize
from sklearn.svm import SVC, SVR, LinearSVC

import fuzzytorch as ft

CS = (0.01, 1, 100)
TOLERANCES = (3, 1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4, 1e-5, 1e-6)
PATIENCE = 100  # times our own time


def standardised(path):
    X, y, _ = read(path)
    X = pd.get_dummies(X).astype(float)
    X = ((X - X.mean()) / X.std().replace(0, 1)).fillna(0)
    return np.ascontiguousarray(X), np.unique(y, return_inverse=True)[1]


def generated(rows, columns, dtype=np.float64):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns), dtype)
    return X, (
        X @ random.standard_normal(columns, dtype) / columns**0.5 + random.normal(0.2, 0.5, rows)
        > 0
    ) * 1


def text_like(rows=200_000, columns=50_000, words=80):
    """Unit rows of Zipf-distributed words, weighted by rarity, with noisy labels."""
    random, chances = np.random.default_rng(0), 1 / np.arange(10, columns + 10)
    picks = random.choice(columns, rows * words, p=chances / chances.sum()).astype(np.int32)
    X = sparse.csr_array(
        (-np.log(chances[picks]), picks, np.arange(rows + 1, dtype=np.int32) * words),
        (rows, columns),
    )
    X.sum_duplicates()
    X = normalize(X)
    return X, (X @ random.standard_normal(columns) + random.normal(0, 0.4, rows) > 0) * 1


def topics(X, count):
    return (X @ np.random.default_rng(1).standard_normal((X.shape[1], count))).argmax(1)


def objective(model, X, y, C):
    signs = 2 * (y[:, None] == np.arange(y.max() + 1)[(y.max() == 1) * 1 :]) - 1
    w, b = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    return (np.sum(w**2) + np.sum(b**2)) / 2 + C * np.maximum(0, 1 - signs * (X @ w.T + b)).sum()


def liblinear(C, tol, classes):
    return LinearSVC(loss="hinge", C=C, tol=tol, max_iter=10**8, random_state=0)


def rehline(C, tol, classes):
    from rehline import plq_Ridge_Classifier

    return plq_Ridge_Classifier(
        {"name": "svm"}, C=C, tol=tol, max_iter=10**8, multi_class="ovr" if classes > 2 else None
    )


def _climb(make, X, y, C, goal, pipe):
    warnings.simplefilter("ignore")
    for tol in TOLERANCES:
        peer = make(C, tol, y.max() + 1)
        pipe.send(None)
        model, time = timed(lambda: peer.fit(X, y))
        pipe.send(time)
        if objective(model, X, y, C) <= goal:
            return pipe.send(
                min(time, best_time(lambda: peer.fit(X, y), 0.05, 1)) if time < 0.2 else time
            )
    pipe.send(np.inf)


def peer_time(make, X, y, C, goal, limit):
    """In another process, because a peer cannot be interrupted."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=_climb, args=(make, X, y, C, goal, theirs)
    )
    process.start()
    theirs.close()
    try:
        while (time := ours.recv()) is None:
            if not ours.poll(limit):
                return limit
            ours.recv()
        return min(time, limit)
    finally:
        process.kill()
        process.join()


def compare(name, X, y, device, peers, longest=12):
    cells, ratios, slower = [], [], []
    for C in CS:
        model = ft.SupportVectorClassifier(C, penalize_intercept=True, device=device)
        own = timed(lambda: model.fit(X, y))[1]
        own = own if own > 10 else best_time(lambda: model.fit(X, y), 0.1, 1)
        goal = model.objective_ * (1 + 1e-4)  # above the optimum, which favours the peers
        assert model.duality_gap_ <= 1e-4 and objective(model, X, y, C) <= goal
        best, limit = "", min(PATIENCE * own, max(longest, 2 * own))
        for peer in peers:
            if (time := peer_time(peer, X, y, C, goal, limit)) < limit:
                best, limit = peer.__name__[0].upper(), time
        ratios.append(limit / own)
        cells.append(f"{own * 1e3:,.1f} | {'' if best else '>'}{limit / own:.1f}x {best}".rstrip())
        slower += [f"{name} at C={C}"] * (limit > 0.05 and limit < own)
    print(f"| {name} | {X.shape[0]:,} x {X.shape[1]:,} | " + " | ".join(cells) + " |", flush=True)
    return ratios, slower


def table(problems, device, peers, target):
    print(
        "| Data | Size | C=0.01, ms | Ratio | C=1, ms | Ratio | C=100, ms | Ratio |\n|---|---|"
        + "--:|" * 6
    )
    ratios, slower = (
        list(chain(*part))
        for part in zip(*(compare(name, *make(), device, peers) for name, make in problems.items()))
    )
    print(
        f"\nGeometric mean: over {geometric_mean(ratios):.1f}x (target {target}x). Slower "
        f"where the peer needs over 50 ms: {', '.join(slower) or 'nowhere'}."
    )


def dense(device):
    """Dense data (L: LIBLINEAR is the faster peer; R: ReHLine)"""
    problems = {name: lambda path=path: standardised(path) for name, path in table_paths().items()}
    for size in [(200_000, 50), (1_000_000, 100), (20_000, 500), (20_000, 2000), (500, 20_000)]:
        problems[f"generated {len(problems) - len(table_paths()) + 1}"] = lambda size=size: (
            generated(*size)
        )
    table(problems, device, (rehline, liblinear), 5)


def other_fits(device):
    """Few rows, few features and many classes"""
    random = np.random.default_rng(0)

    def blobs(rows, columns, classes):
        X = random.standard_normal((rows, columns))
        scores = X @ random.standard_normal((columns, classes))
        return X, np.unique(
            (scores + random.normal(size=scores.shape)).argmax(1), return_inverse=True
        )[1]

    sizes = {
        "few rows": (100, 3, 2),
        "few features": (200_000, 3, 2),
        "100 classes": (5000, 20, 100),
    }
    problems = {name: lambda size=size: blobs(*size) for name, size in sizes.items()}
    table(problems, device, (rehline, liblinear), 1)


def libsvm_file(name):
    X, y = load_svmlight_file(DATA / "libsvm" / name)
    return sparse.csr_array(
        (X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape
    ), (y > 0) * 1


def sparse_data(device):
    """Sparse data, against LIBLINEAR"""
    problems = {name: lambda name=name: libsvm_file(name) for name in ("a9a", "rcv1_small")}
    table(problems | {"text-like": text_like}, device, (liblinear,), 2)


def kernel_dual(model, X, targets, gamma, epsilon=0.0):
    a, rows = model.dual_coef_[0], model.support_
    return a @ targets[rows] - epsilon * abs(a).sum() - a @ rbf_kernel(X[rows], gamma=gamma) @ a / 2


def kernels(device):
    """The RBF kernel, against scikit-learn's SVC and SVR"""
    print(HEADER)
    for name in (
        "sonar",
        "pima",
        "spambase",
        "phoneme",
        "mushroom",
        "optdigits",
        "magic",
        "mammography",
    ):
        X, y = standardised(table_paths()[name])
        rows = np.random.default_rng(0).permutation(len(y))[:10_000]
        X, y, gamma = X[rows], y[rows] % 2, 1 / X.shape[1]
        for C in (1, 100):
            ours = ft.SupportVectorClassifier(C, "rbf", gamma=gamma, device=device)
            peer = SVC(C=C, gamma=gamma, cache_size=1000)
            times = [best_time(lambda: model.fit(X, y), 0.1, 1) for model in (ours, peer)]
            np.testing.assert_allclose(
                *(kernel_dual(m, X, 2.0 * y - 1, gamma) for m in (ours, peer)), 2e-4
            )
            report(f"{name}, {len(y):,} rows, C={C}", times[0], {"SVC": times[1]})
    for rows in (X[:1], X):
        race(
            f"`decision_function`, {len(rows):,} x {X.shape[1]}",
            lambda: ours.decision_function(rows),
            {"SVC": lambda: peer.decision_function(rows)},
            tolerance=0.1,
        )
    tables = {
        name: [part[:6000] for part in standardised(table_paths()[name])]
        for name in ("vowel", "segment", "satimage", "pendigits", "letter")
    }
    texts = text_like(2000, 30_000, 60)[0]
    others = {
        "sparse a9a": [part[:6000] for part in libsvm_file("a9a")],
        "sparse rcv1_small": libsvm_file("rcv1_small"),
        "sparse text-like": (texts, topics(texts, 4)),
        "800 features": make_classification(
            2000, 800, n_informative=30, n_classes=5, random_state=1
        ),
        "satimage, precomputed": (rbf_kernel(tables["satimage"][0]), tables["satimage"][1]),
    }
    for name, (X, y) in (tables | others).items():
        kernel, classes = "precomputed" if "precomputed" in name else "rbf", len(set(y))
        ours = ft.SupportVectorClassifier(kernel=kernel, device=device)
        peer = SVC(kernel=kernel, cache_size=1000)
        times = [best_time(lambda: model.fit(X, y), 0.1, 1) for model in (ours, peer)]
        # With more than two classes SVC's problem is another: each class against each.
        least = 0.99 if classes == 2 else 0.98 if name in ("satimage", "pendigits") else 0.9
        assert (ours.predict(X) == peer.predict(X)).mean() > least
        peers = {"SVC, one against one" if classes > 2 else "SVC": times[1]}
        report(f"{name}, {len(y):,} rows, {classes} classes", times[0], peers)
        for rows in (X[:1], X) if classes == 2 else ():
            race(
                f"`decision_function`, {rows.shape[0]:,} of {name}",
                lambda: ours.decision_function(rows),
                {"SVC": lambda: peer.decision_function(rows)},
                tolerance=0.1,
            )
    X = generated(5000, 10)[0]
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    ours = ft.SupportVectorRegressor(kernel="rbf", gamma=0.1, device=device)
    peer = SVR(gamma=0.1, cache_size=1000)
    times = [best_time(lambda: model.fit(X, y), 0.1, 1) for model in (ours, peer)]
    np.testing.assert_allclose(*(kernel_dual(m, X, y, 0.1, 0.1) for m in (ours, peer)), 2e-4)
    report("regression, 5,000 rows", times[0], {"SVR": times[1]})


MEMORY = """
import harness, numpy as np, svm_speed
X, y = svm_speed.generated({size}, np.{dtype})
model = svm_speed.ft.SupportVectorClassifier()
model.fit(X[:: len(X) // 5000], y[:: len(X) // 5000])
print(harness.extra_memory(lambda: model.fit(X, y)) / X.nbytes)
"""


def prediction_and_memory(device):
    """Linear prediction, the loss, and memory"""
    print(HEADER)
    wide, y = generated(1_000_000, 100, np.float32)
    random = np.random.default_rng(0)
    letters = pd.DataFrame(random.choice(list("abcdefgh"), (200_000, 10))).add_prefix("c")
    unscaled = wide[:, :32].astype(float)
    for work, X in [
        ("1 x 100", wide[:1]),
        ("1,000,000 x 100", wide),
        ("1,000,000 x 3", wide[:, :3].astype(float)),
        ("a9a, sparse", libsvm_file("a9a")[0]),
        ("200,000 x 10 categories", letters),
        ("1,000,000 x 32, standardised", unscaled),
    ]:
        sample = wide[:5000] if X.shape[0] == 1 else X[:5000]
        preprocess, peer = "standard" if X is unscaled else None, LinearSVC()
        ours = ft.SupportVectorClassifier(preprocess=preprocess, device=device).fit(
            sample, y[:5000]
        )
        first = OneHotEncoder() if X is letters else preprocess and StandardScaler()
        whole = make_pipeline(first, peer) if first else peer
        whole.fit(sample, y[:5000])
        peer.coef_, peer.intercept_ = ours.coef_, ours.intercept_
        race(f"`predict`, {work}", lambda: ours.predict(X), {"LinearSVC": lambda: whole.predict(X)})
    for work, X, classes in [
        ("1,000,000 x 32, a DataFrame, 8 classes", pd.DataFrame(unscaled), 8),
        ("1,000,000 x 50, every other column", wide[:, ::2], 2),
        ("1,000,000 x 32 integers", (9 * unscaled).astype(int), 2),
        ("30,000 x 100, 200 classes", wide[:30_000], 200),
        ("20,000 sparse texts, 20 classes", text_like(20_000)[0], 20),
    ]:
        ours, peer = (
            model.fit(X[:2000], np.arange(2000) % classes)
            for model in (ft.SupportVectorClassifier(0.01, device=device), LinearSVC(C=0.01))
        )
        peer.coef_, peer.intercept_ = ours.coef_, ours.intercept_
        race(f"`predict`, {work}", lambda: ours.predict(X), {"LinearSVC": lambda: peer.predict(X)})
    for rows, classes in [(64, 3), (4096, 10)]:
        scores = torch.randn(rows, classes, requires_grad=True)
        targets = torch.randint(classes, (rows,))

        def by_hand():
            signs = 2 * torch.nn.functional.one_hot(targets, classes) - 1
            return (1 - signs * scores).relu().sum(1).mean()

        race(
            f"`hinge_loss` and its gradient, {rows:,} x {classes}",
            lambda: torch.autograd.grad(ft.svm.hinge_loss(scores, targets), scores)[0],
            {"eager torch": lambda: torch.autograd.grad(by_hand(), scores)[0]},
            tolerance=1e-6,
        )
    print()
    for size, dtype in [
        ("1_000_000, 100", "float64"),
        ("1_000_000, 100", "float32"),
        ("20_000, 2000", "float64"),
    ]:
        extra = in_new_process(MEMORY.format(size=size, dtype=dtype))
        print(
            f"- A fit on ({size.replace('_', ',')}) {dtype} takes {extra:.2f}x the input on "
            "top of it (target 1.5x)"
        )


SECTIONS = dense, other_fits, sparse_data, kernels, prediction_and_memory
if __name__ == "__main__":
    main(__doc__, *SECTIONS)
