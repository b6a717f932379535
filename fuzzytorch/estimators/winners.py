"""Each row's best class, and the first in a tie."""

from typing import Any

import numpy as np
from torch import Tensor

from fuzzytorch.backend import tiles
from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.scratch import CACHE_LINE
from fuzzytorch.backend.threads import share
from fuzzytorch.backend.vector import Vector

BLOCK = 32  # rows
# NumPy is as quick on longer rows, and needs no compiling.
LONGEST_ROWS, FEW_SCORES = {np.float32: 32, np.float64: 8}, 1 << 16


@lanewise
def _first_class(scores: Memory, at: Vector, count: Vector) -> Any:
    best = scores.load(at, BLOCK, count)
    return best, count.constant(0, f"i{best.dtype.itemsize}").spread(BLOCK)


@lanewise
def _next_class(leaders: Any, k: Vector, scores: Memory, at: Vector, count: Vector) -> Any:
    (best, holder), own = leaders, scores.load(at, BLOCK, count)
    for ahead in range(BLOCK, 2 * BLOCK, CACHE_LINE // own.dtype.itemsize):
        scores.prefetch(at + ahead)
    return xp.maximum(own, best), xp.where(own > best, k, holder)


@lanewise
def _write(leaders: Any, out: Memory, at: Vector, count: Vector) -> None:
    out.store(at, leaders[1], count)


@kernel
def _compare(scores: Any, by_rows: bool, first: int, stop: int, turned: Any, out: Any) -> None:
    """`scores` is flat, row after row or else class after class."""
    classes = len(scores) // len(out)
    for row in range(first, stop, BLOCK):
        values, at, step, count = scores, row, len(out), min(BLOCK, stop - row)
        if by_rows:
            values, at, step = turned, 0, BLOCK
            tiles.transpose(
                (scores, row * classes, classes, count, classes), (turned, at, step, step)
            )
        leaders = _first_class(values, at, count)
        for k in range(1, classes):
            leaders = _next_class(leaders, k, values, at + k * step, count)
        _write(leaders, out, row, count)


def winners_of(scores: Tensor) -> np.ndarray:
    """From (rows, classes), or from (rows,) that are positive for the second of two."""
    if scores.ndim == 1:
        return (scores.numpy(force=True) > 0).astype(np.int64)
    if not scores.is_cpu:
        return scores.argmax(1).cpu().numpy()
    array = scores.numpy()
    by_rows = not array.flags.f_contiguous
    longest = LONGEST_ROWS.get(array.dtype.type)
    if array.size < FEW_SCORES or not longest or (by_rows and array.shape[1] > longest):
        return array.argmax(1)
    flat, out = array.ravel("A"), np.empty(len(array), np.int64)

    def work(pieces: Any) -> None:
        turned = np.empty(longest * BLOCK, array.dtype)
        for piece in pieces:
            _compare(flat, by_rows, *piece, turned, out)

    share(work, len(array), 5e-10 * array.size, multiple=BLOCK)
    return out
