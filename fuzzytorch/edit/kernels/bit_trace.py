"""The edit script under unit costs on the CPU, with the ties of `table_pairs.trace`.

A strip is 64 rows, within the band that the known distance allows. Only the steps along the foot of
each are kept, and from those a strip is made again when the script reaches it.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import bit_columns, formulas
from fuzzytorch.edit.kernels.table_pairs import DELETE, INSERT, MATCH, SUBSTITUTE

ONE, TOP = np.uint64(1), np.uint64(63)

_myers = inlined(formulas.myers)


def strip_width(columns: int, distance: int) -> int:
    return min(columns, distance + 68)


_strip_width = inlined(strip_width)


@lanewise
def _equal(a: Memory, top: Vector, b: Memory, j: Vector) -> Vector:
    return xp.lane_bits(a.load(top, 64) == b[j])


@subroutine
def _fill(a: Any, b: Any, strip: int, reach: int, shape: Any, feet: Any, ways: Any) -> int:
    """A strip up to column `reach`. Returns its first column, which is where `ways` starts."""
    (above, below), width = shape
    top, before = 64 * strip, max(0, 64 * strip - 64 - below)
    first, known = max(0, top - below), top - above if strip else 0
    rises, falls = ~np.uint64(0), np.uint64(0)
    for j in range(first, min(reach, top + 64 - above)):
        step = np.uint64(feet[np.uint64((strip - 1) * width + j - before)] if j < known else 0)
        equal, at = _equal(a, top, b, j), np.uint64(j - first)
        rises, falls, holds, drops, level = _myers(equal, rises, falls, step & ONE, step >> ONE)
        feet[np.uint64(strip * width) + at] = (holds >> TOP) | (drops >> TOP << ONE)
        ways[at + at], ways[at + at + ONE] = equal | ~level, rises
    return first


@kernel
def trace(
    sides: Any, first: int, distances: Any, counts: Any, buffers: Any, script: Any, stop: Any
) -> None:
    """Count each kind of edit in pairs from `first`, and leave the last pair's script, reversed."""
    ((a_ids, a_offsets), (b_ids, b_offsets)), (feet, ways) = sides, buffers
    for pair in range(first, first + len(counts)):
        a, b, tally = a_ids[a_offsets[pair] :], b_ids[b_offsets[pair] :], counts[pair - first]
        i, j = a_offsets[pair + 1] - a_offsets[pair], b_offsets[pair + 1] - b_offsets[pair]
        shape = bit_columns.band(i - j, i - j, distances[pair]), _strip_width(j, distances[pair])
        for strip in range((i - 1) // 64):
            if stopped(stop):
                return
            _fill(a, b, strip, j, shape, feet, ways)
        length, top, start = 0, i, 0
        while i or j:
            operation = DELETE if i else INSERT
            if i and j:
                if i <= top:
                    if stopped(stop):
                        return
                    top = (i - 1) // 64 * 64
                    start = _fill(a, b, top // 64, j, shape, feet, ways)
                at, row = np.uint64(2 * (j - 1 - start)), np.uint64(i - 1 - top)
                if ways[at] >> row & ONE:
                    operation = MATCH if a[np.uint64(i - 1)] == b[np.uint64(j - 1)] else SUBSTITUTE
                elif not ways[at + ONE] >> row & ONE:
                    operation = INSERT
            script[np.uint64(length)], length = operation, length + 1
            tally[np.uint64(operation)] += 1
            i, j = i - (operation != INSERT), j - (operation != DELETE)
