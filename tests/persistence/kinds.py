"""One small model of each kind. Run this file to add the missing ones to tests/saved; it replaces none."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse

import fuzzytorch as ft
from fuzzytorch.estimators.end_to_end import EndToEndClassifier
from fuzzytorch.persistence.container import FORMAT_VERSION

SAVED = Path(__file__).parents[1] / "saved"
NUMBERS = np.sin(np.arange(90).reshape(30, 3) ** 2.0)
TABLE = pd.DataFrame(NUMBERS, columns=["a", "b", "c"]).assign(place=["here", "là", None] * 10)
LABELS = np.array(["x", "y", "z"])[NUMBERS.argmax(1)]
STRINGS = [f"{7**i % 1000:03}" for i in range(30)]
STROKES = [f"0 0;{a} {b};{c} 1" for a, b, c in NUMBERS]
OWN_SETS = [ft.fuzzy.triangle(-1, -1, 0.5), ft.fuzzy.trapezoid(-0.5, 0.5, 1, 1)]

# name: (how to make it, what to apply it to)
KINDS = {
    "fuzzy": (lambda: ft.FuzzyProjectionClassifier(prototypes=2).fit(TABLE, LABELS), TABLE),
    "closed_form": (
        lambda: ft.FuzzyProjectionClassifier(3, "bell", False).fit(NUMBERS, NUMBERS[:, 0] > 0),
        NUMBERS,
    ),
    "own_sets": (lambda: ft.FuzzyProjectionClassifier(OWN_SETS).fit(NUMBERS, LABELS), NUMBERS),
    "fuzzy_module": (
        lambda: ft.fuzzy.FuzzyProjection(ft.fuzzy.Fuzzifier(3), 2),
        torch.tensor(NUMBERS),
    ),
    "fuzzifier": (lambda: ft.fuzzy.Fuzzifier(3, 2, "trapezoid"), torch.tensor(NUMBERS)),
    "svm": (
        lambda: ft.SupportVectorClassifier(preprocess="standard", probability=True).fit(
            TABLE, LABELS
        ),
        TABLE,
    ),
    "fuzzy_svm": (
        lambda: ft.SupportVectorClassifier(preprocess="fuzzy", kernel="rbf").fit(TABLE, LABELS),
        TABLE,
    ),
    "sparse_svm": (
        lambda: ft.SupportVectorClassifier(kernel="rbf").fit(
            sparse.csr_array(NUMBERS.clip(0)), LABELS
        ),
        NUMBERS,
    ),
    "svm_regressor": (lambda: ft.SupportVectorRegressor().fit(NUMBERS, NUMBERS[:, 0]), NUMBERS),
    "svm_module": (
        lambda: ft.svm.LinearSVM.from_planes(torch.randn(1, 3), torch.ones(1)),
        torch.tensor(NUMBERS),
    ),
    "end_to_end": (lambda: EndToEndClassifier((4,)).fit(TABLE, LABELS), TABLE),
    "edit": (
        lambda: ft.EditNeighborsClassifier(3, learn_costs=True).fit(STRINGS[:15], LABELS[:15]),
        STRINGS,
    ),
    "strokes": (lambda: ft.EditNeighborsClassifier(3).fit(STROKES[:6], LABELS[:6]), STROKES),
    "costs": (
        lambda: ft.edit.Costs(
            {"0": 0.5}, 2, {("1", "7"): 0.25}, transpose=0.75, delete_after={(None, "0"): 0}
        ),
        STRINGS,
    ),
}


def outputs(model, rows):
    if isinstance(model, ft.edit.Costs):
        return {"distances": ft.edit.paired(rows, rows[::-1], costs=model).tolist()}
    if isinstance(model, torch.nn.Module):
        return {"scores": model(rows).tolist()}
    methods = ("predict", "predict_proba", "decision_function", "unfamiliar")
    return {name: getattr(model, name)(rows).tolist() for name in methods if hasattr(model, name)}


if __name__ == "__main__":
    for name, (make, rows) in KINDS.items():
        if not (path := SAVED / f"{name}.v{FORMAT_VERSION}.safetensors").exists():
            ft.save(model := make(), path)
            path.with_suffix(".json").write_text(json.dumps(outputs(model, rows)) + "\n")
