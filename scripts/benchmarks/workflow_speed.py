"""Whole commands and analyses: batch inference, sweeps, matching and start-up."""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from harness import HEADER, command_time, extra_memory, in_new_process, main, report, seconds, timed
from real_tables import DATA
from svm_speed import generated

import fuzzytorch as ft

ROWS, COLUMNS = 20_000_000, [f"x{i}" for i in range(32)]
ONLY_ARROW = """
import pyarrow as pa, pyarrow.parquet as pq
with pq.ParquetWriter("copy.parquet", pa.schema({"prediction": pa.int64()})) as writer:
    for batch in pq.ParquetFile("rows.parquet").iter_batches(1 << 17):
        writer.write_table(pa.table({"prediction": (batch[0].to_numpy() * 99).astype(int) & 7}))
"""
PREDICT = "predict model.safetensors rows.parquet --out out.parquet"


def batch_inference(device):
    """`fuzzytorch predict` on Parquet, as whole processes"""
    print(HEADER)
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with pyarrow.parquet.ParquetWriter(
            "rows.parquet", pa.schema(dict.fromkeys(COLUMNS, pa.float32()))
        ) as writer:
            for _ in range(ROWS // 1_000_000):
                writer.write_table(
                    table := pa.table(list(random.random((32, 1_000_000), np.float32)), COLUMNS)
                )
        sample = table[:5000].to_pandas()
        ft.save(
            ft.FuzzyProjectionClassifier(learn=False).fit(
                sample, sample.to_numpy()[:, :8].argmax(1)
            ),
            "model.safetensors",
        )
        os.sync()  # or writing that file out would slow whichever runs first
        words = [*PREDICT.split(), "--device", device]
        peer = {"pyarrow, only reading and writing": command_time("-c", ONLY_ARROW)}
        report(f"{ROWS:,} x 32", command_time("-m", "fuzzytorch", *words), peer, round(1 / 1.5, 2))
        code = (
            f"import os, harness, fuzzytorch.cli.main as m; os.chdir({folder!r}); m.main({words}); "
            "print(harness.peak_memory())"
        )
        print(f"\n- The process peaks at {in_new_process(code) / 1e6:.0f} MB (target 1,000)")


FIT_SCRIPT = """
import pandas as pd, pickle
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
X = pd.read_csv("rows.csv", engine="pyarrow")
model = make_pipeline(StandardScaler(), LinearSVC(loss="hinge", tol=0.1, max_iter=10**6))
pickle.dump(model.fit(X.drop(columns="label"), X["label"]), open("peer.pickle", "wb"))
"""


def fitting(device):
    """`fuzzytorch fit --model svm` on CSV, as whole processes"""
    print(HEADER)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for rows in (1000, 300_000):
            X, y = generated(rows, 32)
            X = pd.DataFrame(X.round(5), columns=COLUMNS)
            X.assign(label=y).to_csv("rows.csv", index=False)
            words = (
                f"fit rows.csv --label label --model svm --device {device} --out model.safetensors"
            )
            ours = command_time("-m", "fuzzytorch", *words.split())
            peer = command_time("-c", FIT_SCRIPT)
            models = ft.load("model.safetensors"), pickle.loads(Path("peer.pickle").read_bytes())
            assert np.equal(*(model.predict(X).astype(int) for model in models)).mean() > 0.98
            report(f"{rows:,} x 32", ours, {"LinearSVC script": peer})


def sweeps_and_start(device):
    """Sweeps and start-up"""
    times = []
    for seeds in ("range(2)", "range(22)"):
        with tempfile.TemporaryDirectory() as folder:
            command = [
                sys.executable,
                "-m",
                "fuzzytorch",
                "run",
                "-m",
                "model=closed_form",
                "data=iris",
                f"seed={seeds}",
            ]
            times.append(
                timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))[
                    1
                ]
            )
    print(
        "- Each further run of a sweep, its six small fits included: "
        f"{seconds((times[1] - times[0]) / 20)} (target 0.5 s)"
    )
    print(
        f"- `fuzzytorch --help`: {seconds(command_time('-m', 'fuzzytorch', '--help'))} (target 0.3 s)"
    )


def matching(device):
    """Matching"""
    isear = pd.read_csv(DATA / "emotion" / "isear.csv")
    result, time = timed(
        lambda: ft.match_groups(isear, "label", "country", "person", device=device)
    )
    print(
        f"- ISEAR by country, 1,000 rounds of the bootstrap and of each test: {seconds(time)} "
        f"(target 10 s), accuracy {result.accuracy:.3f} (target 0.92)"
    )
    X = np.random.default_rng(0).random((1_000_000, 32), np.float32)
    size, time = timed(
        lambda: extra_memory(lambda: ft.match_individuals(X, 5, queries=X[:1000], device=device))
    )
    print(
        f"- The 5 most similar of 1,000,000 x 32 rows, for 1,000 queries: {seconds(time)}, and "
        f"{size / 1e6:.0f} MB of new memory"
    )


SECTIONS = batch_inference, fitting, sweeps_and_start, matching
if __name__ == "__main__":
    main(__doc__, *SECTIONS)
