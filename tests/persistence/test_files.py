import pickle
from datetime import time
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_array_equal

import fuzzytorch as ft
from fuzzytorch.persistence import container


@pytest.fixture
def saved(tmp_path, people):
    sets = {"pulse": [ft.fuzzy.z_shape(60, 90), ft.fuzzy.s_shape(60, 90, name="racing")]}
    model = ft.FuzzyProjectionClassifier(sets, learn=False).fit(people.iloc[:, 1:4], people.label)
    ft.save(model, tmp_path / "m.safetensors")
    return model, tmp_path / "m.safetensors"


def test_a_loaded_model_is_whole_and_goes_on_learning(saved, people):
    model, path = saved
    loaded = ft.load(path)
    assert loaded.get_params() == model.get_params() and loaded.schema_ == model.schema_
    for each in (model, loaded):
        each.partial_fit(people[:9], people.label[:9])
    assert_array_equal(loaded.predict_proba(people), model.predict_proba(people))


def test_modules_round_trip(tmp_path):
    module, x = ft.fuzzy.FuzzyProjection(ft.fuzzy.Fuzzifier(3), 2, 2).double(), torch.randn(5, 3)
    module.fuzzifier.shifts.data.normal_()
    ft.save(module, tmp_path / "m")
    assert torch.equal(ft.load(tmp_path / "m")(x), module(x))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-9], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data.replace(b"calm", b"cold"), "checksum"),
        (lambda data: data.replace(b'"format_version":"1"', b'"format_version":"9"'), "newer"),
        (lambda data: b"\xff" * 8 + data[8:], "damaged"),
        (lambda data: pickle.dumps({}), "not a model file"),
        (lambda data: safetensors.torch.save({"w": torch.ones(1)}), "not a fuzzytorch model"),
    ],
)
def test_damage_is_named(saved, damage, message):
    _, path = saved
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"m\.safetensors.*{message}"):
        ft.load(path)


@pytest.mark.parametrize("name", ["centroids", "shifts", "class_sums"])
def test_tensors_that_contradict_the_metadata(saved, name):
    description, tensors = container.read(saved[1])
    container.write(saved[1], description, tensors | {name: tensors[name][1:]})
    with pytest.raises(ValueError, match="not a valid model"):
        ft.load(saved[1])


def test_code_is_never_saved_and_the_earlier_file_survives(saved):
    before = saved[1].read_bytes()
    with pytest.raises(TypeError, match="holds no code"):
        ft.save(ft.fuzzy.Fuzzifier(1, 2, torch.cos), saved[1])
    assert saved[1].read_bytes() == before


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"], "T"),
        pd.cut([1, 9], [0, 5, 10]),
        np.array([Decimal("1.50"), Decimal("2.25")]),
        np.array([time(9), time(17, 30)]),
        np.array([UUID(int=1), UUID(int=2)]),
    ],
)
@pytest.mark.parametrize("categorical", [pd.Index(["x"]), {"x"}, range(1), [True, False]])
def test_whatever_fit_takes_can_be_saved(tmp_path, labels, categorical):
    X = pd.DataFrame({"x": [1, 2], "z": [0.0, 1.0]})
    model = ft.FuzzyProjectionClassifier(learn=False, categorical=categorical).fit(X, labels)
    assert [column.kind for column in model.schema_.columns] == ["category", "number"]
    ft.save(model, tmp_path / "m.safetensors")
    assert ft.load(tmp_path / "m.safetensors").predict(X).tolist() == list(labels)
