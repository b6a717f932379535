"""The kernel matrix of the training rows: given, made as it is needed, or made and kept.

Each has `among(rows)`, their Gram matrix, which is valid until the next call; and
`add(rows, weights, total)`, which adds those rows of the matrix to an array on the host.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend.memory import empty_like
from fuzzytorch.backend.scratch import scratch
from fuzzytorch.svm.box import on_host
from fuzzytorch.svm.designs import CHUNK_CELLS, Design, Sparse
from fuzzytorch.svm.kernels import gaussians, stored
from fuzzytorch.svm.kernels.rows import fused
from fuzzytorch.svm.similarity import is_fused, rbf_of_rows, side_of

MOST_ROWS = 100_000
SAMPLE_ROWS, ROUNDING = 200, 1e-5
NOT_A_KERNEL = (
    "a precomputed kernel must be symmetric and positive semi-definite: similarities, not distances"
)
CACHE_BYTES = 1 << 30
# Rows of up to so many dense entries are made as quickly as memory gives them back.
MOST_ENTRIES_REMADE, ENTRIES_A_SPARSE_ONE = 128, 4
CELLS_IN_CACHE = 1 << 16


def _gram_space(rows: int) -> np.ndarray:
    """Fresh memory would cost more than filling it."""
    return scratch("gram", rows**2, gaussians.REAL)[: rows**2].reshape(rows, rows)


def _entries(matrix: Tensor, rows: np.ndarray, columns: np.ndarray) -> Tensor:
    if not fused(matrix):
        down, along = (torch.from_numpy(part).to(matrix.device) for part in (rows, columns))
        return matrix[down[:, None], along].double()
    stored.gather(matrix.numpy(), rows, columns, out := _gram_space(len(rows)))
    return torch.from_numpy(out)


def _add_rows(matrix: Tensor, rows: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    if fused(matrix):
        stored.add(matrix.numpy(), rows, weights, total)
        return
    step = CHUNK_CELLS[matrix.device.type] // len(total) + 1
    own = (torch.from_numpy(part).to(matrix.device).split(step) for part in (rows, weights))
    for part, factors in zip(*own):
        total += on_host(factors @ matrix[part].double())


class Precomputed:
    def __init__(self, design: Any) -> None:
        self.matrix = matrix = design.held
        self.rows = design.rows
        self.diagonal = on_host(matrix.diagonal())
        # A full test would cost more than the fit. The solver watches for what this sample misses.
        step = self.rows // SAMPLE_ROWS + 1
        sample = matrix[::step, ::step].to(torch.float64, copy=True)
        room = ROUNDING * sample.abs().max()
        sample.diagonal().add_(room * len(sample) + 1e-300)
        if (sample - sample.T).abs().max() > room or torch.linalg.cholesky_ex(sample).info:
            raise ValueError(NOT_A_KERNEL)

    def among(self, rows: np.ndarray) -> Tensor:
        return _entries(self.matrix, rows, rows)

    def add(self, rows: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
        _add_rows(self.matrix, rows, weights, total)


class Remade:
    """The RBF kernel of a fused design."""

    diagonal = 1.0

    def __init__(self, design: Design, gamma: float) -> None:
        self.design, self.gamma, self.rows = design, gamma, design.rows

    def among(self, rows: np.ndarray) -> Tensor:
        side, out = side_of(self.design, rows), _gram_space(len(rows))
        gaussians.fill((side, side), self.design.features, self.gamma, out)
        return torch.from_numpy(out)

    def add(self, rows: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
        design, step = self.design, CELLS_IN_CACHE // (self.design.cells // self.rows + 1) + 1
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            sides = side_of(design, rows[part]), side_of(design)
            gaussians.fill(sides, design.features, self.gamma, total[None], weights[part])


class Cached(Remade):
    """The RBF kernel of any design. Its rows are kept while there is room, for all classes."""

    def __init__(self, design: Design, gamma: float) -> None:
        super().__init__(design, gamma)
        self._slots, self._used = np.full(self.rows, -1), 0
        room = min(self.rows, CACHE_BYTES // (8 * self.rows))
        self._kept = empty_like(design.centre, room, self.rows)

    def _made(self, design: Design, rows: np.ndarray) -> Tensor:
        out = empty_like(self._kept, len(rows), design.rows)
        return rbf_of_rows(design, rows, design, self.gamma, out)

    def _keep(self, rows: np.ndarray) -> np.ndarray:
        """Their slots, or -1 where there is no room."""
        if len(new := rows[self._slots[rows] < 0][: len(self._kept) - self._used]):
            start, self._used = self._used, self._used + len(new)
            rbf_of_rows(self.design, new, self.design, self.gamma, self._kept[start : self._used])
            self._slots[new] = np.arange(start, self._used)
        return self._slots[rows]

    def among(self, rows: np.ndarray) -> Tensor:
        # Some of these will not move, so only rows that are dear to make again are made whole.
        dear = isinstance(self.design, Sparse) or not is_fused(self.design)
        if dear and len(self._kept) == self.rows > len(rows):
            return _entries(self._kept, self._keep(rows), rows)
        if is_fused(self.design):
            return super().among(rows)
        subset = self.design.subset(torch.from_numpy(rows).to(self._kept.device))
        return self._made(subset, np.arange(len(rows)))

    def add(self, rows: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
        kept = (slots := self._keep(rows)) >= 0
        _add_rows(self._kept, slots[kept], weights[kept], total)
        rows, weights = rows[~kept], weights[~kept]
        if is_fused(self.design):
            return super().add(rows, weights, total)
        step = CHUNK_CELLS[self._kept.device.type] // self.rows + 16
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            total += on_host(
                torch.from_numpy(weights[part]).to(self._kept.device)
                @ self._made(self.design, rows[part])
            )


def rbf_matrix(design: Design, gamma: float) -> Remade:
    entries = (
        design.cells / design.rows * (ENTRIES_A_SPARSE_ONE if isinstance(design, Sparse) else 1)
    )
    return (Remade if is_fused(design) and entries <= MOST_ENTRIES_REMADE else Cached)(
        design, gamma
    )


Matrix = Precomputed | Remade
