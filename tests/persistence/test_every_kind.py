import json
import pickle
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fuzzytorch as ft
from fuzzytorch.persistence import container
from fuzzytorch.persistence.files import CODECS
from tests.persistence.kinds import KINDS, SAVED, outputs

FILES = sorted(SAVED.glob("*.safetensors"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def rows_for(path):
    return KINDS[path.name.partition(".")[0]][1]


def test_every_kind_has_a_saved_file():
    assert {container.read(path)[0]["kind"] for path in FILES} == set(CODECS)


@each_file
def test_files_from_every_release_predict_as_they_did(path):
    found = outputs(ft.load(path), rows_for(path))
    expected = json.loads(path.with_suffix(".json").read_text())
    for name, values in expected.items():
        if np.array(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, atol=1e-4)
        else:
            assert found[name] == values


@pytest.mark.parametrize("name", KINDS)
def test_saving_or_pickling_changes_nothing(tmp_path, name):
    make, rows = KINDS[name]
    ft.save(model := make(), tmp_path / "m")
    for copy in (ft.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert outputs(copy, rows) == outputs(model, rows)


def leaves(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from leaves(child)


@each_file
@given(st.data())
def test_a_file_that_contradicts_itself_is_refused_or_harmless(tmp_path, path, data):
    description, tensors = container.read(path)
    if tensors and data.draw(st.booleans()):
        name = data.draw(st.sampled_from(sorted(tensors)))
        changes = [
            lambda t: t.flatten()[1:],
            lambda t: t[None],
            lambda t: t * 10**6,
            lambda t: -t,
            torch.Tensor.bool,
        ]
        tensors[name] = data.draw(st.sampled_from(changes))(tensors[name])
    else:
        node, key = data.draw(st.sampled_from(list(leaves(description))))
        node[key] = data.draw(st.sampled_from([None, -1, 10**12, "x", [], {"tuple": [10**12]}]))
    container.write(tmp_path / "m", description, tensors)
    try:
        model = ft.load(tmp_path / "m")
    except ValueError as error:
        assert "not a valid model" in str(error)
    else:
        with suppress(ValueError):
            outputs(model, rows_for(path))
