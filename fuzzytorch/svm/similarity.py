"""Kernel matrices: the RBF kernel, and rows of a training matrix made as they are needed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend.memory import empty_like
from fuzzytorch.backend.recording import is_recorded
from fuzzytorch.svm.designs import CHUNK_CELLS, SMALL_CELLS, Dense, Design
from fuzzytorch.svm.kernels import gaussians
from fuzzytorch.svm.kernels.rows import fused

MOST_ROWS = 100_000
SAMPLE_ROWS, ROUNDING = 200, 1e-5
NOT_A_KERNEL = (
    "a precomputed kernel must be symmetric and positive semi-definite: similarities, not distances"
)
CACHE_BYTES = 1 << 30
MOST_FEATURES_REMADE = 64  # the fused kernel makes such a row as quickly as memory gives it back


def repays_a_copy(rows: int, features: int) -> bool:
    """Whether a design that so many rows will meet should be held whole, for the fused kernel."""
    return rows >= 100 and features <= gaussians.MOST_FEATURES


def _is_fused(design: Design) -> bool:
    whole = design.whole()
    few = design.features <= gaussians.MOST_FEATURES
    return whole is not None and fused(whole) and few and not is_recorded()


def _sides(block: Tensor, design: Design) -> list[tuple[np.ndarray, np.ndarray]]:
    sides: Any = (block, torch.linalg.vecdot(block, block)), (design.whole(), design.squares)
    return [(rows.contiguous().numpy(), squares.numpy()) for rows, squares in sides]


def rbf(block: Tensor, design: Design, gamma: float, out: Tensor | None = None) -> Tensor:
    """exp(-gamma |x - y|^2) from each row of a dense block, centred as the design is, to the design's."""
    if _is_fused(design):
        out = empty_like(block, len(block), design.rows) if out is None else out
        gaussians.fill(_sides(block, design), float(gamma), out.numpy())
        return out
    squares, products = torch.linalg.vecdot(block, block), design.scores(block)
    out = torch.add(
        -gamma * design.squares, products, alpha=2 * gamma, out=products if out is None else out
    )
    # The floor avoids slow subnormal numbers.
    return out.sub_(gamma * squares[:, None]).clamp_(-150, 0).exp_()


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
        if _is_fused(design) and design.features <= MOST_FEATURES_REMADE:
            self._room = 0
        # Fresh memory costs about as much as making a row of 100 features.
        self._uses_before_keeping = 2 if design.cells < 100 * self.rows else 0
        self._kept = empty_like(like, self._room, self.rows)

    def _parts(self, rows: Tensor) -> Iterator[Tensor]:
        width = (
            self.design.features if _is_fused(self.design) else max(self.rows, self.design.features)
        )
        step = CHUNK_CELLS[rows.device.type] // 2 // width + 16
        return filter(len, rows.split(step))

    def among(self, rows: Tensor) -> Tensor:
        subset, out = self.design.subset(rows), empty_like(self._kept, len(rows), len(rows))
        step = SMALL_CELLS // subset.features + 1
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            rbf(subset.block(part), subset, self.gamma, out[part])
        return out

    def _add_kept(self, coefficients: Tensor, rows: Tensor, total: Tensor) -> Tensor:
        """Returns the other rows."""
        self._uses[rows] += 1
        new = rows[(self._slots[rows] < 0) & (self._uses[rows] >= self._uses_before_keeping)]
        for part in self._parts(new[: self._room - self._used]):
            start, self._used = self._used, self._used + len(part)
            rbf(self.design.block(part), self.design, self.gamma, self._kept[start : self._used])
            self._slots[part] = torch.arange(start, self._used, device=rows.device)
        if (kept := self._slots[rows] >= 0).any():
            by_slot = total.new_zeros(1, self._used).index_copy_(
                1, self._slots[rows[kept]], coefficients[:, rows[kept]]
            )
            total += Dense(self._kept[: self._used], centred=False).pull(by_slot)
        return rows[~kept]

    def times(self, coefficients: Tensor) -> Tensor:
        """(1, rows) coefficients times the matrix, from the rows where they are not 0."""
        total, rows = torch.zeros_like(coefficients), coefficients[0].nonzero()[:, 0]
        for part in self._parts(self._add_kept(coefficients, rows, total) if self._room else rows):
            block, weights = self.design.block(part), coefficients.index_select(1, part)
            if _is_fused(self.design):
                sides = _sides(block, self.design)
                gaussians.fill(sides, float(self.gamma), total.numpy(), weights.numpy()[0])
            else:
                total.addmm_(weights, rbf(block, self.design, self.gamma))
        return total


Kernel = Precomputed | RBF
