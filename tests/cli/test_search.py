import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fuzzytorch as ft
from fuzzytorch.cli import searching


def table(output):
    return pd.read_csv(io.StringIO(output.out), dtype=str, keep_default_na=False)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "a.csv").write_text("id,name\n007,null\n008,\n009,Ann \n010,=Anne\n")
    (tmp_path / "b.csv").write_text("code;name\nx;Ann\ny;nul\nz;NA\n")
    (tmp_path / "words.txt").write_text("0012\n\n012\n0012\nb,c\n")


def test_linking_carries_ids_and_leaves_strings_alone(command, files):
    output = command("search", "a.csv", "b.csv", "--column", "name", "--keep", "id,code")
    assert table(output).to_numpy().tolist() == [
        ["2", "null", "007", "3", "nul", "y", "1"],
        ["4", "Ann ", "009", "2", "Ann", "x", "1"],
        ["5", "'=Anne", "010", "2", "Ann", "x", "2"],
    ]
    assert "1 blank cell matches nothing" in output.err


@pytest.mark.parametrize("part", [1, 512])
def test_near_duplicates_in_one_file(command, files, monkeypatch, part):
    monkeypatch.setattr(searching, "FIRST_PART", part)
    found = table(command("search", "words.txt", "--within", 0.25, "--normalize"))
    assert found[["query_row", "choice_row", "distance"]].to_numpy().tolist() == [
        ["1", "3", "0.25"],
        ["1", "4", "0"],
        ["3", "4", "0.25"],
    ]
    assert table(command("search", "words.txt"))["choice_row"].tolist() == ["4", "1", "1", "3"]


def test_costs_from_a_table_or_a_saved_file(command, files, tmp_path):
    (tmp_path / "costs.csv").write_text("old,new,cost\n0,,0.25\n")
    ft.save(ft.edit.Costs(delete={"0": 0.25}), "costs.safetensors")
    for name in ("costs.csv", "costs.safetensors"):
        assert table(command("search", "words.txt", "--within", 0.5, "--costs", name))[
            "distance"
        ].tolist() == ["0.25", "0", "0", "0.25"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["b.csv"], "--column, one of 'code', 'name'"),
        (["a.csv", "--keep", "age"], "no column named 'age'"),
        (["a.csv", "--out", "a.csv"], "overwrite an input"),
        (["a.csv", "--within", "-1"], "not negative"),
    ],
)
def test_bad_input(command, files, words, message):
    assert message in command("search", *words, status=1).err


def test_the_program_ends_quietly_with_triton_loaded(tmp_path):
    pytest.importorskip("triton")
    program = "import triton; from fuzzytorch.cli.main import run_as_program; run_as_program()"
    arguments = ["search", tmp_path / "absent.txt", tmp_path / "absent.txt"]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert done.stderr.splitlines()[-1].startswith("fuzzytorch search: error")


@pytest.mark.parametrize("goal", [["-k", "2"], ["--within", "1", "--normalize"]])
def test_a_search_on_the_cpu_never_loads_torch(command, files, goal):
    program = (
        "import sys, fuzzytorch.cli.main as m; sys.modules['torch'] = None; m.run_as_program()"
    )
    words = ["search", "words.txt", *goal]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert done.stdout == command(*words).out, done.stderr


def test_keeping_the_strings_does_not_match_on_ids(command):
    Path("t.csv").write_text("id,name\n101,John Smith\n102,Mary Jones\n")
    assert "Give --column" in command("search", "t.csv", "--keep", "name", status=1).err


def test_a_txt_file_that_names_the_column_is_a_table(command):
    Path("t.txt").write_text("id\tname\n1\tAnn\n")
    Path("lines.txt").write_text("name\nAnne\n")
    Path("costs.csv").write_text("old;new;cost\n;e;1,125\n")
    said = command(
        "search", "t.txt", "lines.txt", "--column", "name", "--costs", "costs.csv", "--decimal", ","
    )
    assert said.out.replace('"', "").split()[1:] == ["2,Ann,2,Anne,1.125"]
