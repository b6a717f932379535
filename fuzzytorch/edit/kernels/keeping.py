"""Keeping, of the distances that a kernel has counted, those that the caller asked for.

A goal is (mode, matrix, values, indices, k). For NEAREST, each query has a heap of k entries; for
WITHIN, pairs are listed as query * k + choice.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels.finishing import distance, divisor
from fuzzytorch.edit.kernels.pruning import SLACK

# SORTED writes each row in the order of the blocks and then rearranges it, which for short strings
# is quicker than scattering single distances. NEAR scatters only what may be within the limit.
# HALF scatters one of each two mirrored places.
SCATTER, HALF, SORTED, NEAR, NEAREST, WITHIN, WITHIN_SELF, WITHIN_SYMMETRIC = range(8)
SCAN = 64  # a tile has this much room after its last distance
NOBODY = np.iinfo(np.int64).max


@lanewise
def _at_most(tile: Memory, at: Vector, bound: Vector, count: Vector) -> Vector:
    values = tile.load(at, SCAN)
    if tile.dtype.kind == "i":
        bound = xp.minimum(bound, 2.0**31 - 1)
    return xp.lane_bits((values <= bound) & (values.constant(list(range(SCAN)), np.int32) < count))


@subroutine
def _offer(values: Any, indices: Any, start: int, size: int, value: float, index: int) -> None:
    """Replace the worst entry of a heap, by (value, index), if this one is better."""
    if (value, index) >= (values[start], indices[start]):
        return
    node = 0
    while 2 * node + 1 < size:
        child = start + 2 * node + 1
        if 2 * node + 2 < size and (values[child + 1], indices[child + 1]) > (
            values[child],
            indices[child],
        ):
            child += 1
        if (values[child], indices[child]) <= (value, index):
            break
        values[start + node], indices[start + node] = values[child], indices[child]
        node = child - start
    values[start + node], indices[start + node] = value, index


@kernel
def sort_heaps(values: Any, indices: Any, k: int, beyond: float, out: Any) -> None:
    """Merge (parts, queries * k) heaps into the first part, in order, with the distances in `out`."""
    own, whose = values[0], indices[0]
    for start in range(0, len(own), k):
        for part in range(1, len(values)):
            for at in range(start, start + k):
                _offer(own, whose, start, k, values[part, at], indices[part, at])
        for size in range(k - 1, -1, -1):
            value, index, at = own[start], whose[start], start + size
            _offer(own, whose, start, size, own[at], whose[at])
            out[at], whose[at] = (beyond, -1) if index == NOBODY else (value, index)


@subroutine
def keep(goal: Any, rule: Any, query: Any, block: Any, tile: Any, at: int, found: int) -> int:
    """Take those within its limit from the distances of `query`, (row, length), to one block."""
    (mode, matrix, values, indices, k), (row, length) = goal, query
    (members, lengths, longest), limit = block, rule[2]
    widest = divisor(rule, length, longest) * SLACK / rule[0]
    for first in range(0, len(members), SCAN):
        bound = values[row * k] if mode == NEAREST else limit
        candidates = _at_most(tile, at + first, bound * widest, len(members) - first)
        while candidates:
            lane = first + np.int64(trailing_zeros(candidates))
            candidates &= candidates - np.uint64(1)
            choice = members[lane]
            if mode == NEAR:
                matrix[row * k + choice] = tile[at + lane]
                continue
            value = distance(rule, tile[at + lane], length, lengths[lane])
            if mode == NEAREST:
                _offer(values, indices, row * k, k, value, choice)
                if values[row * k] < bound:
                    bound = values[row * k]
                    candidates &= _at_most(tile, at + first, bound * widest, np.int64(SCAN))
                continue
            symmetric = mode == WITHIN_SYMMETRIC
            ahead = (lengths[lane], choice) > (length, row) if symmetric else choice > row
            if value <= limit and (mode == WITHIN or ahead):
                if found < len(values):  # or else the caller will come back with more room
                    i, j = (choice, row) if symmetric and choice < row else (row, choice)
                    values[found], indices[found] = value, i * k + j
                found += 1
    return found


@kernel
def keep_rows(counts: Any, rows: Any, offsets: Any, block: Any, rule: Any, goal: Any) -> int:
    """From the whole `rows`, (first, stop), of the matrix. Returns the pairs within the limit."""
    found = np.int64(0)
    for row in range(*rows):
        query, at = (row, offsets[row + 1] - offsets[row]), (row - rows[0]) * len(block[0])
        found = keep(goal, rule, query, block, counts, at, found)
    return found
