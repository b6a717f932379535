"""Each row's best class, and the first in a tie."""

from typing import Any

import numpy as np
from torch import Tensor

from fuzzytorch.backend.jit import kernel
from fuzzytorch.backend.threads import share

BLOCK = 512
# NumPy is as quick on rows this long, and needs no compiling.
LONG_ROWS, FEW_SCORES = 32, 1 << 16


@kernel
def _compare(scores: Any, first: int, stop: int, best: Any, out: Any) -> None:
    for start in range(first, stop, BLOCK):
        count = np.uint64(min(BLOCK, stop - start))
        for i in range(count):
            best[i], out[np.uint64(start) + i] = -np.inf, 0
        for k in range(scores.shape[1]):
            for i in range(count):
                row = np.uint64(start) + i
                score, held, holder = scores[row, k], best[i], out[row]
                best[i], out[row] = max(held, score), holder + (k - holder) * (score > held)


def winners_of(scores: Tensor) -> np.ndarray:
    """From (rows, classes), or from (rows,) that are positive for the second of two."""
    if scores.ndim == 1:
        return (scores.numpy(force=True) > 0).astype(np.int64)
    if not scores.is_cpu:
        return scores.argmax(1).cpu().numpy()
    array = scores.numpy()
    long = array.shape[1] >= LONG_ROWS and array.flags.c_contiguous
    if array.size < FEW_SCORES or long or array.dtype not in (np.float32, np.float64):
        return array.argmax(1)
    out = np.empty(len(array), np.int64)

    def work(pieces: Any) -> None:
        for piece in pieces:
            _compare(array, *piece, np.empty(BLOCK, array.dtype), out)

    share(work, len(array), 1e-9 * array.size, multiple=BLOCK)
    return out
