from pathlib import Path

import lightning
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import fuzzytorch as ft
from fuzzytorch.experiments.lightning_loop import loop_for
from tests.estimators.test_edit_classifier import noisy

QUIET = "evaluation.folds=2", "trainer.progress=false"


def test_a_sweep_ends_in_a_verdict(command, tmp_path):
    command("run", "-m", "model=svm,fuzzy_svm,encoder,logistic", "data=iris,wine", *QUIET)
    X = load_iris(as_frame=True).data
    saved = [ft.load(path) for path in tmp_path.glob("multirun/iris-*/model.safetensors")]
    assert len(saved) == 3 and all(
        model.predict(X[:1]) == "setosa" and model.predict_proba(X).shape == (150, 3)
        for model in saved
    )
    said = command("compare", "multirun").out
    assert "Friedman" in said and "is not significant" in said and "McNemar" in said
    table = pd.read_csv("multirun/comparison.csv")
    assert len(table) == 8 and table["accuracy"].min() > 0.85
    assert (tmp_path / "multirun" / "comparison.html").read_text().count("<img") == 2


def test_runs_on_other_folds_are_not_tested_against_each_other(command):
    command(
        "run",
        "-m",
        "model=closed_form",
        "data=iris",
        "model.sets=2,3",
        "evaluation.seed=0,1",
        *QUIET,
    )
    assert "Wilcoxon" not in command("compare", "multirun").out
    table = pd.read_csv("multirun/comparison.csv")
    assert table["data"].nunique() == 2 and set(table["model"]) == {
        "closed_form sets=2",
        "closed_form sets=3",
    }
    assert "no finished runs" in command("compare", "absent", status=1).err


@pytest.mark.parametrize("own_file", [False, True])
def test_the_edit_model(command, own_file):
    pd.DataFrame(dict(zip(("string", "label"), noisy(60, 0)))).to_csv("own.csv", index=False)
    said = command(
        "run",
        "model=edit",
        *QUIET,
        *(["data.path=own.csv"] if own_file else ["model.learn_costs=false"]),
    ).out
    assert (
        ("own-edit" in said and "learned costs" in said)
        if own_file
        else "digit_outlines-edit: 1,797 rows" in said
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_costs_from_pairs_in_your_own_trainer():
    right = ["cool", "tool", "toll", "tall", "call", "coal"]
    wrong = [word.replace("o", "0") for word in right]
    trainer = lightning.Trainer(
        accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    plain, lit = (
        ft.learn_costs(wrong, right, device="cpu", **loop)
        for loop in ({}, {"loop": loop_for(trainer)})
    )
    assert trainer.global_step and lit.substitution("0", "o") == pytest.approx(
        plain.substitution("0", "o"), rel=1e-3
    )


def test_seeds_are_averaged_and_other_columns_are_no_new_data_set(command, people):
    people.to_csv("t.csv", index=False)
    sweep = "model=closed_form,logistic", "data.drop=[person],[person,steps]", "seed=0,1"
    command("run", "-m", "data.path=t.csv", "evaluation.refit=false", *sweep, *QUIET)
    said = command("compare", "multirun").out
    tests = said[said.index("On t (drop=['person'") :]
    assert said.count("seed=1") == 4 and tests.count("Verdict") == 2
    assert "seed=" not in tests and "Wilcoxon" not in tests


def test_files_with_one_name_stay_apart_and_one_models_ablation_is_left_out(
    command, people, tmp_path
):
    for shift, folder in enumerate("ab"):
        (tmp_path / folder).mkdir()
        people.drop(columns="person").assign(steps=people["steps"] + shift).to_csv(
            f"{folder}/t.csv", index=False
        )
    run = "run", "-m", "data.path=a/t.csv,b/t.csv", "evaluation.refit=false", *QUIET
    command(*run, "model=closed_form,logistic")
    before = command("compare", "multirun").out.partition("Over the 2 data sets")[2]
    command(*run, "model=logistic", "data.drop=[pulse]")
    command(*run, "model=logistic", "evaluation.folds=3")
    assert before and command("compare", "multirun").out.endswith(before)


def test_an_edited_file_is_no_new_data_set(command, people):
    for rows in (120, 119):
        people[:rows].drop(columns="person").to_csv("t.csv", index=False)
        command("run", "-m", "data.path=t.csv", "model=closed_form,logistic", *QUIET)
    said = command("compare", "multirun").out
    assert "On t (version 1 of 2)" in said and "On t (version 2 of 2)" in said
    assert "Wilcoxon" not in said


def test_an_edit_model_is_tested_against_a_model_of_the_same_version_of_the_table(command, people):
    run = "run", "-m", "data.path=t.csv", *QUIET
    by_edits = *run, "data.column=person", "model=edit", "model.learn_costs=false"
    people.assign(person=noisy(120, 0)[0]).to_csv("t.csv", index=False)
    command(*by_edits)
    people.assign(person=noisy(120, 1)[0]).to_csv("t.csv", index=False)
    command(*run, "model=logistic", "data.drop=[person]")
    assert "no two models ran on the same rows" in command("compare", "multirun").out
    command(*by_edits)
    assert command("compare", "multirun").out.count("McNemar") == 1
    assert len(pd.read_csv("multirun/comparison.csv")) == 3


def test_a_copy_or_another_spelling_of_a_file_is_no_new_data_set(command, people, tmp_path):
    for name in ("t.csv", "copy.csv"):
        people.drop(columns="person").to_csv(name, index=False)
    for path, drop in [("t.csv", "steps"), ("copy.csv", ""), (tmp_path / "t.csv", "pulse")]:
        command(
            "run",
            "-m",
            f"data.path={path}",
            f"data.drop=[{drop}]",
            "model=logistic,rbf_svm",
            *QUIET,
        )
    said = command("compare", "multirun").out
    assert said.count("Verdict") == 3 and "Wilcoxon" not in said


@pytest.mark.parametrize("points", [False, True])
def test_parquet_columns_of_lists(command, points):
    strings, labels = noisy(30, 0)
    cells = [[[i, ord(c)] if points else c for i, c in enumerate(s)] for s in strings]
    pd.DataFrame({"string": cells, "label": labels}).to_parquet("t.parquet")
    command("run", "model=edit", "model.learn_costs=false", "data.path=t.parquet", *QUIET)
    model = ft.load(*Path().glob("outputs/*/model.safetensors"))
    assert model.reading_ == ("points" if points else "symbols")
    column = pd.read_parquet("t.parquet")["string"]
    assert (
        model.score(column, labels)
        == ft.EditNeighborsClassifier().fit(column, labels).score(cells, labels)
        == 1
    )
