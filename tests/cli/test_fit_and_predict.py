import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fuzzytorch as ft

FIT = ("fit", "t.csv", "--label", "label", "--subject", "person", "--out", "m.safetensors")


@pytest.fixture
def fitted(command, people):
    people.to_csv("t.csv", index=False)
    return command(*FIT, "--closed-form")


def test_fit_reports_and_predict_agrees_with_python(command, people):
    people.to_csv("t.csv", index=False)
    report = command(*FIT).out
    for words in (
        "5 fuzzy sets: pulse, steps",
        "3 categories: place",
        "Held-out accuracy",
        "'person'",
    ):
        assert words in report
    output = pd.read_csv(
        io.StringIO(command("predict", "m.safetensors", "t.csv", "--proba", "--keep", "person").out)
    )
    assert list(output)[:3] == ["person", "prediction", "probability_angry"]
    np.testing.assert_allclose(output.iloc[:, 2:], ft.load("m.safetensors").predict_proba(people))
    assert (output.prediction == people.label).mean() > 0.85


def test_order_case_format_and_batch_size_change_nothing(command, fitted, people):
    expected = command("predict", "m.safetensors", "t.csv").out
    people.iloc[:, ::-1].rename(columns=str.upper).to_parquet("t.parquet")
    assert command("predict", "m.safetensors", "t.parquet", "--batch-size", 7).out == expected
    command("predict", "m.safetensors", "t.csv", "--out", "p.parquet", "--batch-size", 50)
    assert pd.read_parquet("p.parquet").to_csv(index=False) == expected


def test_labels_and_kept_codes_are_written_as_they_were(command):
    Path("t.csv").write_text("id,x,y\n007,0,-1\n008,1,+1\n")
    command("fit", "t.csv", "--label", "y", "--drop", "id", "--out", "m")
    assert command("predict", "m", "t.csv", "--keep", "id").out == "id,prediction\n007,-1\n008,+1\n"


def test_arrays_match_by_position(command):
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = ft.FuzzyProjectionClassifier(learn=False).fit(X, X[:, 0] > X[:, 1])
    ft.save(model, "m")
    np.save("x.npy", X)
    command("predict", "m", "x.npy", "--out", "p.csv")
    assert pd.read_csv("p.csv").prediction.tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda f: f.assign(pulse=f.pulse.mask(f.index == 50, np.inf)),
            "'pulse' has infinite values: 'inf' in row 52",
        ),
        (lambda f: f[:0], "no rows"),
        (lambda f: f.rename(columns={"pulse": "heart", "label": "mood"}), "no column named"),
    ],
)
def test_bad_tables_leave_earlier_output_alone(command, fitted, people, change, message):
    before = Path("m.safetensors").read_bytes()
    Path("p.csv").write_text("earlier")
    change(people).to_csv("t.csv", index=False)
    for words in (FIT, ("predict", "m.safetensors", "t.csv", "--out", "p.csv")):
        error = command(*words, status=1).err
        assert message in error and "t.csv" in error and error.count("\n") == 1
    assert Path("m.safetensors").read_bytes() == before and Path("p.csv").read_text() == "earlier"


def test_other_refusals(command, fitted, people):
    assert "CUDA" in command(*FIT, "--device", "cuda:99", status=1).err
    assert (
        "overwrite an input"
        in command("predict", "m.safetensors", "t.csv", "--out", "t.csv", status=1).err
    )
    assert "not a model file" in command("predict", "t.csv", "t.csv", status=1).err
    people.assign(label="calm").to_csv("t.csv")
    assert "'label' has only one class" in command(*FIT, status=1).err


def test_two_ranks_write_every_row_once_in_order(command, fitted, people):
    people[:119].to_csv("t.csv", index=False)
    words = [
        "predict",
        "m.safetensors",
        "t.csv",
        "--proba",
        "--keep",
        "pulse",
        "--batch-size",
        "59",
    ]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run(
        [*launcher, "-m", "fuzzytorch", *words, "--out", "p.csv"], check=True, timeout=200
    )
    assert Path("p.csv").read_text() == command(*words).out


def test_help_imports_nothing_heavy():
    code = "import sys, fuzzytorch.cli.main; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_predict_loses_no_row_in_silence(command):
    ft.save(ft.SupportVectorClassifier().fit([[0, 0], [2, 2]], ["no", "yes"]), "m.safetensors")
    np.savetxt("bare.csv", [[0.1, 0.2], [2, 3]], delimiter=",")
    assert "looks like values" in command("predict", "m.safetensors", "bare.csv", status=1).err
    pd.DataFrame([[0, 0], [None, None], [2, 2]]).to_csv("t.csv", index=False)
    output = command("predict", "m.safetensors", "t.csv")
    assert output.out.split() == ["prediction", "no", "yes"]
    assert "skipped 1 blank" in output.err


@pytest.mark.parametrize("values", [pd.to_datetime(["2024-01-01", "2024-01-02"]), [0.5, 1.25]])
def test_categories_from_text_meet_the_same_values_with_types(command, values):
    frame = pd.DataFrame({"x": list(values) * 5, "label": ["a", "b"] * 5})
    frame.to_csv("t.csv", index=False, sep=";", decimal=",")
    frame.to_parquet("t.parquet")
    command("fit", "t.csv", "--label", "label", "--categorical", "x", "--closed-form", "--out", "m")
    assert command("predict", "m", "t.parquet").out.split()[1:] == frame["label"].tolist()


def test_lists_cannot_be_kept_in_csv_or_searched(command, fitted, people):
    people.assign(tags=[[1, 2]] * len(people)).to_parquet("t.parquet")
    for words in ("predict m.safetensors t.parquet --keep tags", "search t.parquet --column tags"):
        assert "'tags' holds lists" in command(*words.split(), status=1).err


def test_a_scale_of_numbers_is_a_header(command):
    ft.save(ft.SupportVectorClassifier().fit([[0] * 4, [2] * 4], ["no", "yes"]), "m.safetensors")
    Path("t.csv").write_text("400,410,420,430\n2,2,2,2\n")
    assert command("predict", "m.safetensors", "t.csv").out.split() == ["prediction", "yes"]


@pytest.mark.parametrize("model", ["fuzzy", "svm"])
@pytest.mark.parametrize("step", ["D", "7h"])
def test_times_learned_from_parquet_are_read_from_any_file(command, model, step):
    times = pd.Series(pd.date_range("2024-01-01", periods=20, freq=step).repeat(3))
    frame = pd.DataFrame({"when": times.mask(times.index == 7), "label": times.index // 30, "n": 1})
    frame.to_parquet("t.parquet"), frame.to_csv("t.csv"), frame.to_excel("t.xlsx")
    command("fit", "t.parquet", "--label", "label", "--model", model, "--out", "m.safetensors")
    expected, *others = (
        command("predict", "m.safetensors", f"t.{kind}", "--proba").out
        for kind in ("parquet", "csv", "xlsx")
    )
    assert others == [expected] * 2
    for early, late in [("20240101", "20240130"), ("1704070000", "9999-12-31")]:
        Path("t.csv").write_text(f"when,n\n{early},1\n{late},1\n")
        assert command("predict", "m.safetensors", "t.csv").out.split()[1:] == ["0", "1"]
    Path("t.csv").write_text("when,n\n2024-01-02,1\n01/02/2024,1\nnow,1\n")
    error = command("predict", "m.safetensors", "t.csv", status=1).err
    assert "'when' holds times, but has '01/02/2024' in row 3, 'now' in row 4" in error


def test_truth_values_match_numbers_and_other_spellings_are_reported(command, tmp_path):
    (tmp_path / "t.csv").write_text("flag,label\n" + "True,yes\nFalse,no\n" * 10)
    said = command("fit", "t.csv", "--label", "label", "--out", "m").out
    assert "100% of those rows equal one that was learned from" in said
    (tmp_path / "new.csv").write_text("flag\n0\n1\n")
    assert command("predict", "m", "new.csv") == ("prediction\nno\nyes\n", "")
    (tmp_path / "new.csv").write_text("flag\nf\nt\n")
    assert "has 'f', 't', which count as missing" in command("predict", "m", "new.csv").err
