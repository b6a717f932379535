import json

import numpy as np
import pytest
import torch
from scipy.special import expit

import fuzzytorch as ft

onnxruntime = pytest.importorskip("onnxruntime", reason="it has no build for this Python")


@pytest.mark.parametrize(
    "model",
    [
        ft.FuzzyProjectionClassifier(prototypes=2, shape={"steps": "triangle"}),
        ft.SupportVectorClassifier(preprocess="standard"),
    ],
)
def test_exported_models_give_the_same_scores(people, tmp_path, model):
    X = people[["pulse", "steps", "place"]]
    x = model.set_params(device="cpu").fit(X, people["label"]).encode(X).float()
    for name in ("m.onnx", "m.pt2"):
        ft.export(model, tmp_path / name)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["fuzzytorch"])["classes"] == [
        "angry",
        "calm",
        "glad",
    ]
    for rows in (x, x[:1]):
        expected = model.module_(rows).detach()
        np.testing.assert_allclose(
            session.run(["scores"], {"rows": rows.numpy()})[0], expected, atol=1e-3
        )
        torch.testing.assert_close(
            torch.export.load(tmp_path / "m.pt2").module()(rows), expected, atol=1e-3, rtol=1e-4
        )


def test_timestamps_are_not_rounded(tmp_path):
    x = 1.7e9 + torch.arange(40.0, dtype=torch.float64)[:, None]
    ft.export(
        ft.FuzzyProjectionClassifier(learn=False, device="cpu").fit(x, torch.arange(40) // 20),
        tmp_path / "m.onnx",
    )
    scores = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"rows": x.numpy()})[0]
    assert scores.argmax(1).tolist() == [0] * 20 + [1] * 20


def test_timestamps_that_cancel_are_not_rounded_and_probabilities_can_be_had(tmp_path):
    starts, y = 1.7e9 + np.random.default_rng(0).normal(0, 1e7, 60), np.arange(60) % 2
    X = np.c_[starts, starts + 20 + 30 * y]
    ft.save(
        model := ft.SupportVectorClassifier(probability=True, device="cpu").fit(X, y),
        tmp_path / "m",
    )
    ft.export(ft.load(tmp_path / "m"), tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    temperature = json.loads(session.get_modelmeta().custom_metadata_map["fuzzytorch"])[
        "temperature"
    ]
    chances = expit(session.run(None, {"rows": X})[0] / temperature)
    np.testing.assert_allclose(chances, model.predict_proba(X)[:, 1], atol=1e-4)
