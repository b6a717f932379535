"""The most similar rows, or people, in bounded memory."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fuzzytorch.analysis.vectors import Vectors, split_keys
from fuzzytorch.backend.choice import Device
from fuzzytorch.backend.memory import require_memory
from fuzzytorch.estimators import inputs

QUERIES_AT_ONCE = 4096
COSINES_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 27}


class Similar(NamedTuple):
    queries: np.ndarray  # row positions, or subjects
    matches: np.ndarray  # (queries, k) of the same, the most similar first
    similarity: np.ndarray


def _best(
    queries: Tensor, blocks: Iterable[tuple[int, Tensor]], k: int, own: int | None
) -> tuple[Tensor, Tensor]:
    """Ties go to the first. The queries are themselves the choices from `own` on, if that is given."""
    values = queries.new_full((len(queries), k), -3)
    indices = torch.zeros_like(values, dtype=torch.int64)
    step = COSINES_AT_ONCE[queries.device.type] // len(queries) + 1
    for first, choices in blocks:
        for start, part in zip(range(first, first + len(choices), step), choices.split(step)):
            cosines = queries @ part.T
            if own is not None:
                cosines.diagonal(own - start).fill_(-3)
            rows = (cosines.amax(1) > values[:, -1]).nonzero()[:, 0]
            # Most blocks improve on few rows, and only on a few of their places.
            columns = (cosines[rows] > values[rows, -1:]).any(0).nonzero()[:, 0]
            merged, order = torch.cat([values[rows], cosines[rows[:, None], columns]], 1).sort(
                descending=True, stable=True
            )
            places = torch.cat([indices[rows], (columns + start).expand(len(rows), -1)], 1)
            values[rows], indices[rows] = merged[:, :k], places.gather(1, order[:, :k])
    return values.clamp_(-1, 1), indices


@torch.no_grad()
def match_individuals(
    X: Any,
    k: int = 5,
    subjects: Any = None,
    *,
    queries: Any = None,
    centre: bool = True,
    sets: Any = "auto",
    shape: Any = "triangle",
    categorical: Any = None,
    device: Device = "auto",
) -> Similar:
    """Each row's k most similar other rows by direction cosine, or with `subjects`, each person's.

    A person is the mean of their fuzzy vectors. With `queries`, a table with the same columns, each
    of its rows is matched to those of X. `centre` first subtracts the mean vector. Time grows with
    queries times choices; memory does not.
    """
    if not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be a whole number above 0, not {k!r}")
    table, (people,) = split_keys(X, subjects=subjects)
    vectors = Vectors(table, sets, shape, categorical, device)
    owners, names = (None, np.arange(len(table))) if people is None else pd.factorize(people)
    mean = sum(block.sum(0).double() for _, block in vectors.chunks()).float() / len(table) * centre
    sums = None if owners is None else vectors.sums(owners, len(names))

    def blocks(x: Tensor | None = None) -> Iterable[tuple[int, Tensor]]:
        parts = (
            vectors.chunks(x)
            if sums is None or x is not None
            else [(slice(0, None), sums[:, :-1] / sums[:, -1:])]
        )
        return ((rows.start, torch.nn.functional.normalize(block - mean)) for rows, block in parts)

    asked = None if queries is None else vectors.encode(inputs.as_table(queries))
    count, k = len(names if asked is None else asked), min(int(k), len(names) - (asked is None))
    if k < 1:
        raise ValueError("there is only one row or subject, and so nothing to match it to")
    require_memory(24 * count * k, f"{k:,} matches for each of {count:,}", "lower k")
    found = [
        _best(part, blocks(), k, first + i * QUERIES_AT_ONCE if asked is None else None)
        for first, block in blocks(asked)
        for i, part in enumerate(block.split(QUERIES_AT_ONCE))
    ]
    values, indices = (torch.cat(parts).cpu().numpy() for parts in zip(*found))
    return Similar(
        np.asarray(names) if asked is None else np.arange(count), np.asarray(names)[indices], values
    )
