"""Counting edits against short choices as they come, for when sorting them would cost more than it saves."""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels.bit_columns import BLOCK_BYTES, bound_at, first_rows
from fuzzytorch.edit.kernels.bit_lanes import score_short
from fuzzytorch.edit.kernels.bit_masks import FIRST_SYMBOL, OWN_BITS, word_bits

LONGEST = 64


def mask_bytes(symbols: int) -> int:
    return (FIRST_SYMBOL + symbols) * BLOCK_BYTES


@lanewise
def _mark(masks: Memory, word: Vector, symbol: Vector, lane: Vector, bit: Vector) -> None:
    words = masks.view(word.dtype)
    at = (symbol.to(np.int64) + FIRST_SYMBOL) * (BLOCK_BYTES // word.dtype.itemsize) + lane
    words[at] = words[at] | bit


@lanewise
def _mark_own(masks: Memory, word: Vector, lane: Vector, length: Vector) -> None:
    at = OWN_BITS * BLOCK_BYTES // word.dtype.itemsize + lane
    masks.view(word.dtype)[at] = first_rows(word, length)


@lanewise
def _clear(masks: Memory, row: Vector) -> None:
    masks.store(row * BLOCK_BYTES, masks.full(0, BLOCK_BYTES))


@subroutine
def _score(word: Any, job: Any, first: int, last: int) -> None:
    kind, (a_ids, a_offsets), (b_ids, b_offsets), bounds, masks, out = job
    longest = 0
    for j in range(first, last):
        bit, longest = np.uint64(1), max(longest, b_offsets[j + 1] - b_offsets[j])
        for position in range(b_offsets[j], b_offsets[j + 1]):
            _mark(masks, word, b_ids[np.uint64(position)], j - first, bit)
            bit += bit
        _mark_own(masks, word, j - first, b_offsets[j + 1] - b_offsets[j])
    for i in range(len(a_offsets) - 1):
        query, target = a_ids[a_offsets[i] : a_offsets[i + 1]], i * (len(b_offsets) - 1) + first
        # What ends early must stay past the cutoff when it is divided by the longest choice's length.
        bound = bound_at(bounds, max(len(query), longest))
        score_short(kind, word, (masks, 0, None), query, bound, (out, target, last - first))
    _clear(masks, OWN_BITS)
    if b_offsets[last] - b_offsets[first] < len(masks) // BLOCK_BYTES:
        for symbol in b_ids[b_offsets[first] : b_offsets[last]]:
            _clear(masks, FIRST_SYMBOL + symbol)
    else:
        for row in range(len(masks) // BLOCK_BYTES):
            _clear(masks, row)


@kernel
def stream(job: Any, first: int, stop: int) -> None:
    """All of a against those choices, into `out`, whose rows have room for all of b.

    `job` is (kind, a, b, bounds, masks, out). Both sides number their symbols alike, and `masks`,
    which has a row for each, is zero and is left so.
    """
    offsets = job[2][1]
    while first < stop:
        last, bits = first, 8
        while last < stop:
            needed = max(bits, word_bits(offsets[last + 1] - offsets[last]))
            if (last - first + 1) * needed > 8 * BLOCK_BYTES:
                break
            last, bits = last + 1, needed
        if bits == 8:
            _score(np.uint8(0), job, first, last)
        elif bits == 16:
            _score(np.uint16(0), job, first, last)
        elif bits == 32:
            _score(np.uint32(0), job, first, last)
        else:
            _score(np.uint64(0), job, first, last)
        first = last
