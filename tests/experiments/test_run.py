import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from filelock import Timeout
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import fuzzytorch as ft

pytest.importorskip("hydra")
from fuzzytorch.experiments.lightning_loop import ObjectiveModule

QUICK = ("data=iris", "evaluation.folds=2")
X, y = load_iris(return_X_y=True)


def only(pattern):
    (path,) = Path().glob(pattern)
    return path


def test_a_run_leaves_its_record_and_lightning_matches_the_plain_loop(command):
    output = command("run", *QUICK)
    assert (
        "accuracy, closed form" in output.out
        and "accuracy, learned" in output.out
        and "steps" in output.err
    )
    folder = only("outputs/*")
    predictions = pd.read_parquet(folder / "predictions.parquet")
    result = json.loads((folder / "result.json").read_text())
    assert predictions.row.tolist() == list(range(150)) and "torch" in result["versions"]
    assert (predictions.label == predictions.prediction).mean() == pytest.approx(
        result["accuracy"]["learned"]
    )
    assert (
        len(pd.read_csv(folder / "metrics.csv")) == 4
        and "folds: 2" in (folder / "config.yaml").read_text()
    )
    plain = ft.FuzzyProjectionClassifier(random_state=0).fit(X, y)
    assert_allclose(
        ft.load(folder / "model.safetensors").predict_proba(X), plain.predict_proba(X), atol=1e-9
    )


def test_training_resumes_to_the_same_result(command, monkeypatch):
    words = ("run", *QUICK, "trainer.checkpoint_every=5")
    command(*words, "hydra.run.dir=whole")
    step, seen = ObjectiveModule.training_step, []

    def failing_once(module, *arguments):
        if module.objective.rows == 150:
            seen.append(module.global_step)
            if len(seen) == 13:
                raise KeyboardInterrupt
        return step(module, *arguments)

    monkeypatch.setattr(ObjectiveModule, "training_step", failing_once)
    assert "interrupted" in command(*words, status=130).err
    assert "fold 1" not in command(*words).out and seen[12:14] == [12, 10]
    whole, resumed = (ft.load(only(f"{root}/*/model.safetensors")) for root in ("whole", "outputs"))
    assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))


def test_a_sweep_keeps_finished_runs_and_does_the_rest(command, people):
    Path("mine/data").mkdir(parents=True)
    Path("mine/data/people.yaml").write_text("name: people\npath: t.csv\nsubject: person\n")
    words = ("run", "--config-dir", "mine", "data=people,iris", "-m", "model=closed_form,logistic")
    assert "t.csv: no such file" in command(*words, status=1).err
    people.to_csv("t.csv")
    assert command(*words).out.count("already finished") == 2
    first, second = (
        pd.read_parquet(p) for p in Path().glob("multirun/people-*/predictions.parquet")
    )
    assert first.fold.equals(second.fold) and (first.groupby("subject").fold.nunique() == 1).all()


def test_each_subject_in_turn(command, people):
    people.to_csv("t.csv")
    command(
        "run",
        "data=file",
        "data.path=t.csv",
        "data.subject=person",
        "model=closed_form",
        "evaluation.split=leave_one_out",
    )
    assert len(pd.read_csv(only("outputs/*/metrics.csv"))) == 20


@pytest.mark.parametrize(
    "override", ["model.setz=3", "+model.setz=3", "evaluation.folds=many", "model=fuzy", "+sed=1"]
)
def test_a_misspelt_key_fails_before_any_work(command, override):
    assert "error" in command("run", override, status=1).err
    assert not list(Path().glob("outputs/*"))


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers(command, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.split('_')[0]}_launcher")
    jobs = ["hydra.launcher.n_jobs=2"] * (launcher == "joblib")
    command("run", "-m", *QUICK, "model=closed_form,logistic", f"hydra/launcher={launcher}", *jobs)
    assert len(list(Path().glob("multirun/*/result.json"))) == 2


def test_two_processes_train_to_the_single_process_result(command):
    pd.DataFrame(X[:149]).add_prefix("x").assign(label=y[:149]).to_csv("t.csv")  # an odd batch
    words = ("run", "data=file", "data.path=t.csv", "evaluation.folds=2", "trainer.device=cpu")
    command(*words, "hydra.run.dir=alone", "logger=tensorboard")
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run([*launcher, "-m", "fuzzytorch", *words, "trainer=ddp"], check=True, timeout=300)
    alone, together = (
        ft.load(only(f"{root}/*/model.safetensors")) for root in ("alone", "outputs")
    )
    assert_allclose(together.predict_proba(X), alone.predict_proba(X), atol=1e-3)
    assert list(Path().glob("alone/*/training/*/logs/*/events.*"))


@pytest.mark.parametrize("labels", [[1, 2, None], [date(2020, 1, 1), date(2021, 1, 1), None]])
def test_typed_labels_with_gaps(command, labels):
    pq.write_table(pa.table({"x": [0.0, 1.0, 0.5] * 9, "label": labels * 9}), "t.parquet")
    assert "100.0%" in command("run", "data.path=t.parquet", "model=closed_form").out


def test_columns_of_built_in_data_cannot_be_dropped(command):
    assert "data.drop is for a file" in command("run", "data=wine", "data.drop=[hue]", status=1).err


def test_a_mistyped_label_takes_no_subject_out_of_the_test(command, people, tmp_path):
    people.loc[0, "label"] = "clam"
    people.to_csv("t.csv", index=False)
    command("run", "data=wine", "data.path=t.csv", "data.subject=person", "model=closed_form")
    (path,) = tmp_path.glob("outputs/t-*/predictions.parquet")
    assert pd.read_parquet(path)["label"].tolist() == people["label"].tolist()


def test_numbers_read_as_codes_make_another_run(command, people):
    people.assign(shop=people.index % 12).to_parquet("t.parquet")
    sweep = "data.path=t.parquet", "model=closed_form", "data.categorical=[],[shop]"
    assert "already finished" not in command("run", "-m", *sweep).out
    assert len(list(Path().glob("*/*/result.json"))) == 2


def test_other_subjects_make_another_run_though_rows_are_tested_in_the_same_order(command, people):
    people.assign(site=people.index >= 100, wave=people.index >= 60).to_csv("t.csv")
    sweep = "data.path=t.csv", "model=logistic", "data.subject=site,wave", "data.drop=[site,wave]"
    command("run", "-m", *sweep)
    assert (
        len({json.loads(path.read_text())["task"] for path in Path().glob("*/*/result.json")}) == 2
    )


def test_a_second_job_of_one_run_waits_for_the_first(command, monkeypatch):
    def execute(run):
        with pytest.raises(Timeout):
            run.alone().acquire(blocking=False)
        raise ValueError("it held the lock")

    monkeypatch.setattr("fuzzytorch.experiments.run.Run.execute", execute)
    assert "it held the lock" in command("run", "model=logistic", "data=iris", status=1).err
