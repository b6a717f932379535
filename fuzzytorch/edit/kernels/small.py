"""Unit costs on two short lists of strings in one kernel call: anything more would be most of the time.

Each function returns None where the input is not of that kind.
"""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend.jit import inlined, kernel
from fuzzytorch.backend.scratch import BYTE, INDEX, INT32, scratch
from fuzzytorch.edit.kernels import bit_pairs, bit_stream, keeping, scan
from fuzzytorch.edit.kernels.bit_columns import LEVENSHTEIN
from fuzzytorch.edit.problem import PLAIN

MOST_STRINGS, MOST_PAIRS, MOST_BYTES, LONGEST = 2048, 1 << 17, 1 << 15, 512
MOST_KEPT = 1 << 12

# One array is quicker to pass than several. These are its parts.
MASKS, LANES, STOP, OFFSETS, MEMBERS, LENGTHS, HEAPS, COUNTS, IDS = range(9)
_SIZES = (
    bit_stream.mask_bytes(256),
    8 * bit_pairs.workspace_size(LEVENSHTEIN, LONGEST),
    8,
    *[8 * (MOST_STRINGS + 1)] * 3,
    8 * MOST_KEPT,
    4 * (MOST_PAIRS + keeping.SCAN),
    MOST_BYTES + scan.PADDING,
)
_STARTS = tuple(accumulate(_SIZES, initial=0))


@inlined
def _part(part: int) -> slice:
    return slice(_STARTS[part], _STARTS[part + 1])


@inlined
def _sides(text: Any, work: Any, rows: int, columns: int) -> Any:
    ids, offsets = work[_part(IDS)], work[_part(OFFSETS)].view(np.int64)[: rows + columns + 1]
    return (ids, offsets[: rows + 1]), (ids, offsets[rows:]), scan.split(text, ids, offsets)


@kernel
def _matrix(text: Any, work: Any, out: Any) -> bool:
    a, b, longest = _sides(text, work, *out.shape)
    if fits := 0 <= longest <= bit_stream.LONGEST:
        job = LEVENSHTEIN, a, b, longest, work[_part(MASKS)], out
        bit_stream.stream(job, np.int64(0), out.shape[1])
    return fits


@kernel
def _paired(text: Any, work: Any, out: Any) -> bool:
    a, b, longest = _sides(text, work, len(out), len(out))
    if fits := 0 <= longest <= LONGEST:
        lanes, stop = work[_part(LANES)].view(np.int64), work[_part(STOP)].view(np.int64)
        start = np.int64(0)
        bit_pairs.score(LEVENSHTEIN, a, b, (start, start), (longest, longest), lanes, out, stop)
    return fits


@kernel
def _nearest(text: Any, work: Any, out: Any) -> bool:
    (distances, indices, columns), counts = out, work[_part(COUNTS)].view(np.int32)
    rows, k = distances.shape
    if not _matrix(text, work, counts[: rows * columns].reshape(rows, columns)):
        return False
    offsets, members = work[_part(OFFSETS)].view(np.int64), work[_part(MEMBERS)].view(np.int64)
    lengths, heaps = work[_part(LENGTHS)].view(np.int64), work[_part(HEAPS)].view(np.float64)
    for j in range(columns):
        members[j], lengths[j] = j, offsets[rows + j + 1] - offsets[rows + j]
    values, whose = heaps[: rows * k].reshape(1, -1), indices.reshape(1, -1)
    values[:], whose[:] = np.inf, keeping.NOBODY
    block, rule = (members[:columns], lengths, bit_stream.LONGEST), (1.0, PLAIN, np.inf, False)
    goal = keeping.NEAREST, counts, values[0], whose[0], k
    keeping.keep_rows(counts, (np.int64(0), rows), offsets, block, rule, goal)
    keeping.sort_heaps(values, whose, k, 0.0, distances.reshape(-1))
    return True


def _run(score: Any, strings: list, out: Any) -> bool:
    try:
        text = "\0".join(strings).encode("latin-1")
    except (TypeError, UnicodeEncodeError):
        return False
    return len(text) <= MOST_BYTES and score(text, scratch("small", _STARTS[-1], BYTE), out)


def _few(a: Any, b: Any) -> bool:
    """Many queries against a few choices would leave most lanes empty."""
    return (
        type(a) is list is type(b)
        and (rows := len(a)) + (columns := len(b)) <= MOST_STRINGS
        and 0 < rows <= 64 * columns
        and rows * columns <= MOST_PAIRS
    )


def cdist(a: Any, b: Any) -> Tensor | None:
    if _few(a, b) and _run(_matrix, a + b, out := np.empty((len(a), len(b)), INT32)):
        return torch.from_numpy(out)
    return None


def paired(a: Any, b: Any) -> Tensor | None:
    few = type(a) is list is type(b) and 0 < len(a) == len(b) <= MOST_STRINGS // 2
    if few and _run(_paired, a + b, out := np.empty(len(a), INT32)):
        return torch.from_numpy(out)
    return None


def topk(a: Any, b: Any, k: int) -> tuple[Tensor, Tensor] | None:
    if _few(a, b) and k <= len(b) and len(a) * k <= MOST_KEPT:
        distances, indices = np.empty((len(a), k), INT32), np.empty((len(a), k), INDEX)
        if _run(_nearest, a + b, (distances, indices, len(b))):
            return torch.from_numpy(distances), torch.from_numpy(indices)
    return None
