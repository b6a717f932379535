import io
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

import fuzzytorch as ft

SPARSE = "+1 1:2 3:1 # a note\n-1 2:1.5 1:-1\n\n1 qid:4 1:3e0\n-1\n-1 1:-2\t2:1\r\n+1 1:2.5\n"


def table(output):
    return pd.read_csv(io.StringIO(output.out), dtype=str, keep_default_na=False)


def test_an_svm_on_a_table_and_its_report(command, people, tmp_path):
    people.to_csv("people.csv", index=False)
    said = command(
        "fit",
        "people.csv",
        "--label",
        "label",
        "--subject",
        "person",
        "--model",
        "svm",
        "--out",
        "m.safetensors",
    ).out
    assert "standardised: pulse, steps" in said and "duality gap" in said
    found = table(command("predict", "m.safetensors", "people.csv", "--proba"))
    assert found["prediction"].tolist() == ft.load("m.safetensors").predict(
        people
    ).tolist() and found.shape == (120, 4)
    command("explain", "m.safetensors", "people.csv", "--row", 7, "--out", "r.html")
    assert f"Row 7: {found['prediction'][5]} rather than" in (tmp_path / "r.html").read_text()
    assert (
        "--sets goes with --model fuzzy"
        in command(
            "fit", "people.csv", "--model", "svm", "--sets", 3, "--out", "m.safetensors", status=1
        ).err
    )


@pytest.mark.parametrize(
    "model", [["svm"], ["svm", "--kernel", "rbf", "-C", 10], ["fuzzy", "--closed-form"]]
)
def test_libsvm_files_keep_their_labels(command, tmp_path, model):
    (tmp_path / "train").write_text(SPARSE)
    (tmp_path / "new.txt").write_text("1:3 9:0.1\n-1 1:-2 2:1\n")
    command("fit", "train", "--model", *model, "--out", "m.safetensors")
    assert table(
        command("predict", "m.safetensors", "new.txt", "--keep", "label")
    ).to_numpy().tolist() == [["", "+1"], ["-1", "-1"]]
    command("explain", "m.safetensors", "train", "--row", 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:x", "row 8 has '2:x'"),
        ("1 2:1 2:3", "row 8 has an index twice"),
        ("1 99999999999:1", "limit"),
        ("1 1:1e999", "finite"),
    ],
)
def test_bad_libsvm_lines(command, tmp_path, line, message):
    (tmp_path / "train").write_text(SPARSE + line)
    assert (
        message in command("fit", "train", "--model", "svm", "--out", "m.safetensors", status=1).err
    )


def test_a_real_libsvm_file_reads_as_in_scikit_learn(command, real_data):
    path = real_data / "libsvm" / "heart_scale"
    command("fit", path, "--model", "svm", "--out", "m.safetensors")
    X, y = load_svmlight_file(path)
    expected = ft.SupportVectorClassifier().fit(X, np.where(y > 0, "+1", "-1"))
    np.testing.assert_allclose(ft.load("m.safetensors").coef_, expected.coef_, atol=0.01)


def test_an_edit_model_keeps_strings_as_strings(command, tmp_path):
    (tmp_path / "codes.csv").write_text(
        "note,code,label\n" + "x,0012,a\nx,12,b\nx,NA,c\nx,,a\n" * 3
    )
    (tmp_path / "new.txt").write_text("NA\n0012\n12\n")
    fit = "fit", "codes.csv", "--label", "label", "--model", "edit", "--out", "m.safetensors"
    assert "Give --column" in command(*fit, status=1).err
    assert (
        "Left out 3 rows with no string" in command(*fit, "--column", "code", "--learn-costs").out
    )
    assert table(command("predict", "m.safetensors", "new.txt"))["prediction"].tolist() == [
        "c",
        "a",
        "b",
    ]
    assert (
        table(command("predict", "m.safetensors", "codes.csv"))["prediction"].tolist()
        == ["a", "b", "c", ""] * 3
    )
    command("explain", "m.safetensors", "new.txt")


def test_match(command, people, tmp_path):
    people.assign(town=np.where(people.index < 60, "north", "south")).to_csv(
        "people.csv", index=False
    )
    words = "match", "people.csv", "--label", "label", "--subject", "person"
    assert (
        "100.0%" in command(*words, "--by", "town", "--out", "r.html").out
        and (tmp_path / "r.html").exists()
    )
    command(*words, "--by", "town", "--out", "r.csv")
    assert len(pd.read_csv("r.csv")) == 6
    assert len(table(command(*words, "--individuals", 2))) == 40


def test_an_edit_model_does_not_take_a_string_for_the_header(command, tmp_path):
    (tmp_path / "t.csv").write_text("name,label\napple,+\nberry,-\n")
    command("fit", "t.csv", "--label", "label", "--model", "edit", "--out", "m")
    for name in ("new.csv", "new.txt"):
        (tmp_path / name).write_text("aple\nbery\n")
    assert "no column named 'name'" in command("predict", "m", "new.csv", status=1).err
    assert command("predict", "m", "new.txt").out.split() == ["prediction", "+", "-"]
    assert command("predict", "m", "new.csv", "--column", "aple").out.split() == ["prediction", "-"]


def test_an_edit_report_numbers_training_rows_as_their_file_does(command, tmp_path):
    (tmp_path / "t.csv").write_text("s,label\naaaa,x\n,x\naaab,x\ncccc,y\ncccb,y\n")
    command("fit", "t.csv", "--label", "label", "--model", "edit", "--out", "m.safetensors")
    command("explain", "m.safetensors", "t.csv", "--row", 5)
    assert re.search(r"training row (\d+)", (tmp_path / "report.html").read_text())[1] == "5"
    assert (
        "no data in row 3" in command("explain", "m.safetensors", "t.csv", "--row", 3, status=1).err
    )


def test_a_column_of_records_is_named(command):
    pd.DataFrame({"s": [[{"x": 1, "y": 2}]] * 2, "label": [0, 1]}).to_parquet("t.parquet")
    fit = "fit", "t.parquet", "--label", "label", "--model", "edit", "--out", "m.safetensors"
    assert "column 's' holds records" in command(*fit, status=1).err
