"""Kernel matrices: the RBF kernel, and rows of a training matrix made as they are needed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm.designs import CHUNK_CELLS, Dense, Design

MOST_ROWS = 100_000
SAMPLE_ROWS, ROUNDING = 200, 1e-5
NOT_A_KERNEL = (
    "a precomputed kernel must be symmetric and positive semi-definite: similarities, not distances"
)
CACHE_BYTES = 1 << 30


def rbf_from(products: Tensor, left_squares: Tensor, right_squares: Tensor, gamma: float) -> Tensor:
    """exp(-gamma |x - y|^2) in place of the products x . y. The floor avoids slow subnormal numbers."""
    exponents = torch.add(-gamma * right_squares, products, alpha=2 * gamma, out=products)
    return exponents.sub_(gamma * left_squares[:, None]).clamp_(-150, 0).exp_()


class Precomputed:
    def __init__(self, matrix: Any) -> None:
        self.matrix, self.rows = matrix, matrix.rows
        # A full test would cost more than the fit. The solver watches for what this sample misses.
        sample = self.among(
            torch.arange(0, self.rows, self.rows // SAMPLE_ROWS + 1, device=matrix.centre.device)
        )
        room = ROUNDING * sample.abs().max()
        if (sample - sample.T).abs().max() > room or torch.linalg.eigvalsh(sample)[0] < -room * len(
            sample
        ):
            raise ValueError(NOT_A_KERNEL)

    def among(self, rows: Tensor) -> Tensor:
        return self.matrix.entries(rows, rows)

    def times(self, coefficients: Tensor) -> Tensor:
        return self.matrix.pull(coefficients)


class RBF:
    """Most rows are wanted once or twice. Those that keep coming back are kept, for all classes."""

    def __init__(self, design: Design, gamma: float) -> None:
        self.design, self.gamma, self.rows, like = design, gamma, design.rows, design.centre
        self._slots, self._uses = torch.full((2, self.rows), -1, device=like.device)
        self._used, self._room = 0, min(self.rows, CACHE_BYTES // (8 * self.rows))
        # Fresh memory costs about as much as making a row of 100 features.
        self._uses_before_keeping = 2 if design.cells < 100 * self.rows else 0
        # NumPy asks for huge pages, and so fills fresh memory several times sooner.
        shape = self._room, self.rows
        self._kept = torch.from_numpy(np.empty(shape)) if like.is_cpu else like.new_empty(shape)

    def _made(self, rows: Tensor, design: Design) -> Iterator[tuple[Tensor, Tensor]]:
        step = CHUNK_CELLS[rows.device.type] // 2 // max(design.rows, design.features) + 16
        for part in filter(len, rows.split(step)):
            yield (
                part,
                rbf_from(
                    design.scores(design.block(part)),
                    design.squares[part],
                    design.squares,
                    self.gamma,
                ),
            )

    def among(self, rows: Tensor) -> Tensor:
        subset = self.design.subset(rows)
        return rbf_from(subset.gram(), subset.squares, subset.squares, self.gamma)

    def times(self, coefficients: Tensor) -> Tensor:
        """(1, rows) coefficients times the matrix, from the rows where they are not 0."""
        total, rows = torch.zeros_like(coefficients), coefficients[0].nonzero()[:, 0]
        self._uses[rows] += 1
        new = rows[(self._slots[rows] < 0) & (self._uses[rows] >= self._uses_before_keeping)]
        for part, block in self._made(new[: self._room - self._used], self.design):
            start, self._used = self._used, self._used + len(part)
            self._kept[start : self._used] = block
            self._slots[part] = torch.arange(start, self._used, device=rows.device)
        kept = self._slots[rows] >= 0
        for part, block in self._made(rows[~kept], self.design):
            total.addmm_(coefficients[:, part], block)
        if kept.any():
            by_slot = total.new_zeros(1, self._used).index_copy_(
                1, self._slots[rows[kept]], coefficients[:, rows[kept]]
            )
            total += Dense(self._kept[: self._used], centred=False).pull(by_slot)
        return total


Kernel = Precomputed | RBF
