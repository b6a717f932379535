import json

import numpy as np
import onnxruntime
import pytest
import torch

import fuzzytorch as ft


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
