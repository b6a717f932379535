"""Kernel matrices: the RBF kernel, and rows of a training matrix made as they are needed."""

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm.designs import CHUNK_CELLS, Dense, Design

MOST_ROWS = 100_000
CACHE_BYTES = 1 << 30
FEWEST_CACHED = 2048


def rbf_from(products: Tensor, left_squares: Tensor, right_squares: Tensor, gamma: float) -> Tensor:
    """exp(-gamma |x - y|^2) in place of the products x . y. The floor avoids slow subnormal numbers."""
    exponents = products.mul_(2 * gamma).sub_(gamma * right_squares).sub_(gamma * left_squares[:, None])
    return exponents.clamp_(-150, 0).exp_()


class KernelRows:
    """Rows of the kernel matrix, kept for as long as there is room, and shared by all classes."""

    def __init__(self, design: Design, gamma: float | None) -> None:
        """With no `gamma`, the design is the precomputed matrix itself."""
        self.design, self.gamma, self.rows, like = design, gamma, design.rows, design.centre
        self.room = self.rows if gamma is None else min(self.rows, max(CACHE_BYTES // (8 * self.rows), FEWEST_CACHED))
        self._slots, self._used = torch.full((self.rows,), -1, device=like.device), 0
        if gamma is not None:
            # NumPy asks for huge pages, and so fills fresh memory several times sooner.
            shape = self.room, self.rows
            self._store = torch.from_numpy(np.empty(shape)) if like.is_cpu else like.new_empty(shape)

    def _make(self, rows: Tensor, out: Tensor) -> Tensor:
        design, step = self.design, CHUNK_CELLS[rows.device.type] // max(self.rows, self.design.features) + 32
        for part, target in zip(rows.split(step), out.split(step)):
            target.copy_(rbf_from(design.scores(design.block(part)), design.squares[part], design.squares, self.gamma))  # type: ignore[arg-type]
        return out

    def whole(self) -> Tensor:
        if self.gamma is None:
            return self.design.block(slice(None))
        everything = torch.arange(self.rows, device=self._slots.device)
        return self._make(everything, self._store if self.room == self.rows else self._store.new_empty(self.rows, self.rows))

    def _held(self, rows: Tensor) -> tuple[Design, Tensor]:
        """A matrix that has those rows, at most `room` of them, and where."""
        if self.gamma is None:
            return self.design, rows
        new = rows[self._slots[rows] < 0]
        if self._used + len(new) > self.room:
            new, self._used, self._slots[:] = rows, 0, -1
        start, self._used = self._used, self._used + len(new)
        self._make(new, self._store[start : self._used])
        self._slots[new] = torch.arange(start, self._used, device=rows.device)
        return Dense(self._store[: self._used], centred=False), self._slots[rows]

    def among(self, rows: Tensor) -> Tensor:
        matrix, slots = self._held(rows)
        return matrix.entries(slots, rows)  # type: ignore[attr-defined]

    def times(self, coefficients: Tensor) -> Tensor:
        """(1, rows) coefficients times the matrix, from the rows where they are not 0."""
        total = torch.zeros_like(coefficients)
        for rows in filter(len, coefficients[0].nonzero()[:, 0].split(self.room)):
            matrix, slots = self._held(rows)
            total += matrix.pull(total.new_zeros(1, matrix.rows).index_copy_(1, slots, coefficients[:, rows]))
        return total
