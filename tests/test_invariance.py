"""What must not change a fitted model's predictions."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fuzzytorch as ft

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.integers(0, 40, (3000, 5)).astype(float), columns=list("abcde"))
Y = (X["a"] + X["b"] + RANDOM.normal(0, 5, 3000)).clip(0, 79) // 27


@pytest.fixture(
    scope="module",
    params=[
        ft.FuzzyProjectionClassifier(prototypes=2, random_state=0),
        ft.SupportVectorClassifier(probability=True, preprocess="standard"),
        ft.SupportVectorClassifier(probability=True, kernel="rbf"),
    ],
)
def fitted(request):
    return request.param.fit(X[:300], Y[:300]), request.param.predict_proba(X)


@settings(max_examples=15)
@given(st.permutations(list(X)), st.integers(0, 2**16), st.integers(200, 3000), st.integers(1, 3))
def test_order_batches_and_threads(fitted, threads, columns, seed, batch, count):
    (model, expected), order = fitted, np.random.default_rng(seed).permutation(len(X))
    threads(count)
    parts = [
        model.predict_proba(X[columns].iloc[rows])
        for rows in np.split(order, [1, *range(batch, len(X), batch)])
    ]
    assert_allclose(np.concatenate(parts), expected[order], atol=1e-4)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda x: x.repeat(2, 1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.float16),
        lambda x: torch.tensor(x).bfloat16(),
        lambda x: torch.tensor(x).int(),
        lambda x: x[:0],
    ],
)
def test_layout_and_type(fitted, convert):
    rows = convert(X.to_numpy())
    assert_allclose(fitted[0].predict_proba(rows), fitted[1][: len(rows)], atol=1e-4)


@settings(max_examples=15)
@given(st.floats(1e-9, 1e9), st.floats(-1e6, 1e6), st.sampled_from(list(ft.fuzzy.SHAPES)))
def test_units(scale, shift, shape):
    model = ft.FuzzyProjectionClassifier(shape=shape, learn=False)
    other = X.assign(a=(X["a"] + shift) * scale)
    assert_allclose(
        model.fit(X, Y).predict_proba(X), model.fit(other, Y).predict_proba(other), atol=1e-3
    )


def test_back_ends(backend, device):
    model = ft.FuzzyProjectionClassifier(learn=False, device=device).fit(X, Y)
    model.module_.fuzzifier.backend = "torch"
    expected = model.predict_proba(X[:100])
    model.module_.fuzzifier.backend = backend
    assert_allclose(model.predict_proba(X[:100]), expected, atol=1e-4)
