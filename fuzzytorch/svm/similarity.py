"""The RBF kernel, exp(-gamma |x - y|^2), between rows of any kind."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend.memory import empty_like
from fuzzytorch.backend.recording import is_recorded
from fuzzytorch.svm.designs import CHUNK_CELLS, Design, Sparse
from fuzzytorch.svm.kernels import gaussians, sweeps
from fuzzytorch.svm.kernels.rows import fused

LEAST_EXPONENT = -150  # which avoids slow subnormal numbers
FEWEST_ROWS_TO_SPREAD_FOR = 200  # a sparse design's own rows over the lanes


def repays_a_copy(rows: int, features: int) -> bool:
    """Whether a design that so many rows will meet should be held whole, for the fused kernel."""
    return rows >= 100 and features <= gaussians.MOST_FEATURES


def is_fused(design: Design) -> bool:
    """Whether `gaussians` takes its rows."""
    whole = design.whole() is not None and design.features <= gaussians.MOST_FEATURES
    return (whole or isinstance(design, Sparse)) and fused(design.centre) and not is_recorded()


def side_of(design: Design, rows: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
    """Some or all rows of a fused design, and their squared lengths."""
    (dense, sparse), squares = design.arrays(), design.squares.numpy()
    if rows is None:
        return sparse or dense[0], squares
    if dense:
        return dense[0].take(rows, 0), squares.take(rows)
    starts = np.zeros(len(rows) + 1, sparse[0].dtype)
    np.cumsum(sparse[0][rows + 1] - sparse[0][rows], out=starts[1:])
    own = starts, *(np.empty(starts[-1], part.dtype) for part in sparse[1:])
    sweeps.copy_rows(sparse, rows, own)
    return own, squares.take(rows)


def rbf(block: Tensor, design: Design, gamma: float, out: Tensor | None = None) -> Tensor:
    """From each row of a dense block, centred as the design is, to the design's."""
    squares = torch.linalg.vecdot(block, block)
    if is_fused(design) and not isinstance(design, Sparse):
        out = empty_like(block, len(block), design.rows) if out is None else out
        sides = (block.contiguous().numpy(), squares.numpy()), side_of(design)
        gaussians.fill(sides, design.features, gamma, out.numpy())
        return out
    products = design.scores(block)
    out = torch.add(
        -gamma * design.squares, products, alpha=2 * gamma, out=products if out is None else out
    )
    return out.sub_(gamma * squares[:, None]).clamp_(LEAST_EXPONENT, 0).exp_()


def rbf_of_rows(
    source: Design, rows: np.ndarray, design: Design, gamma: float, out: Tensor
) -> Tensor:
    """From those rows of `source` to all of the design's. The two are of one kind, and centred alike."""
    if not is_fused(design):
        step = CHUNK_CELLS[out.device.type] // max(design.rows, design.features) + 16
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            block = source.block(torch.from_numpy(rows[part]).to(out.device))
            rbf(block, design, gamma, out[part])
        return out
    own, others = side_of(source, rows), side_of(design)
    if isinstance(design, Sparse) and len(rows) < min(FEWEST_ROWS_TO_SPREAD_FOR, design.rows):
        turned = np.empty((design.rows, len(rows)))
        gaussians.fill((others, own), design.features, gamma, turned)
        return out.copy_(torch.from_numpy(turned.T))
    gaussians.fill((own, others), design.features, gamma, out.numpy())
    return out


def takes_differences(vectors: Tensor) -> bool:
    return fused(vectors) and vectors.dtype in (torch.float32, torch.float64) and not is_recorded()


def rbf_by_differences(x: Tensor, vectors: Tensor, gamma: float) -> Tensor:
    """A pass over the vectors for each row, which needs neither side centred."""
    matrix, out = vectors.detach().contiguous().numpy(), np.empty((len(x), len(vectors)))
    for row, apart in zip(x.double().contiguous().numpy(), out):
        sweeps.squares((matrix, row), None, 0, len(matrix), apart)
    return torch.from_numpy(np.exp(np.maximum(-gamma * out, LEAST_EXPONENT)))
