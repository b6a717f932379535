"""A table's fuzzy vectors, on sets that are placed without looking at any label."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fuzzytorch.backend.choice import Device, resolve_device
from fuzzytorch.backend.memory import require_memory
from fuzzytorch.estimators import inputs
from fuzzytorch.estimators.columns import feature_names
from fuzzytorch.estimators.fuzzy import place_sets
from fuzzytorch.tables.names import find_columns
from fuzzytorch.tables.schema import Schema

CHUNK_CELLS = 1 << 21


def split_keys(X: Any, **keys: Any) -> tuple[Any, list[np.ndarray | None]]:
    """Each key is None, a value for each row, or the name of a column, which then leaves X."""
    table = inputs.as_table(X)
    named = {role: key for role, key in keys.items() if isinstance(key, str)}
    if named and not isinstance(table, pd.DataFrame):
        raise ValueError(f"{next(iter(named))} names a column, so X must be a DataFrame")
    positions = find_columns(list(named.values()), list(table.columns)) if named else []  # type: ignore[union-attr]
    keys |= {role: table.iloc[:, at] for role, at in zip(named, positions)}  # type: ignore[union-attr]
    values = [
        None if key is None else inputs.one_for_each_row(role, key, len(table))
        for role, key in keys.items()
    ]
    return inputs.as_table(table.drop(columns=table.columns[positions])) if named else table, values  # type: ignore[union-attr]


class Vectors:
    """Made a chunk at a time, whenever they are wanted."""

    def __init__(self, table: Any, sets: Any, shape: Any, categorical: Any, device: Device) -> None:
        self.schema = Schema.infer(table, categorical)
        self.x, self.device = self.encode(table), resolve_device(device)
        self.fuzzifier = (
            place_sets(self.schema, self.x, sets, shape).to(self.device).requires_grad_(False)
        )
        self.width = self.fuzzifier.out_features
        self.names = feature_names(self.schema, self.fuzzifier)

    def encode(self, table: Any) -> Tensor:
        matrix = self.schema.encode(table)
        self.schema.refuse_not_finite(matrix, getattr(table, "index", None), False)
        return inputs.as_tensor(matrix)

    def chunks(self, x: Tensor | None = None) -> Iterator[tuple[slice, Tensor]]:
        x, step = self.x if x is None else x, CHUNK_CELLS // self.width + 1
        for start in range(0, len(x), step):
            yield (
                slice(start, start + step),
                self.fuzzifier(x[start : start + step].to(self.device)),
            )

    def sums(self, owners: np.ndarray, count: int) -> Tensor:
        """Each owner's total vector, then its number of rows: (count, width + 1)."""
        require_memory(
            4 * count * self.width,
            f"{count:,} fuzzy vectors",
            "use fewer rows or sets",
            self.device,
        )
        sums = torch.zeros(count, self.width + 1, dtype=torch.float32, device=self.device)
        index = torch.from_numpy(owners).to(self.device)
        for rows, vectors in self.chunks():
            sums.index_add_(
                0, index[rows], torch.nn.functional.pad(vectors.float(), (0, 1), value=1.0)
            )
        return sums
