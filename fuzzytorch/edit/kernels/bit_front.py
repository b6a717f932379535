"""Unit costs for one long pair on the CPU: a wavefront of words, within a widening band."""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import VECTOR_BYTES, Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels.bit_columns import first_rows, net_rise
from fuzzytorch.edit.kernels.formulas import myers

LANES = VECTOR_BYTES // 8
FIRST_BAND = 256

# `steps` holds, for each column, how the row above changes there: bit 0 a hold, bit 1 a fall.


@lanewise
def _net_rise(column: Any, rows: Vector) -> Vector:
    return net_rise(column, first_rows(column[0], rows))


# In the wavefront, the last lane has a strip's top word, and each lower word is one column behind.
# Symbols are compared bit by bit, against `planes`, so there is no table to gather from.
@lanewise
def _start_front(planes: Memory) -> Any:
    return planes.full(-1), planes.full(0), planes.full(0), planes.full(0)


@lanewise
def _no_difference(planes: Memory) -> Vector:
    return planes.full(0)


@lanewise
def _compare_bit(differs: Vector, planes: Memory, bit: Vector, text: Memory, at: Vector) -> Vector:
    spread = (text.load(at) << 63 - bit) >> 63
    return differs | (planes.load(bit * LANES) ^ spread.view(np.uint64))


@lanewise
def _advance(
    front: Any, differs: Vector, steps: Memory, column: Vector, low: Vector, high: Vector
) -> Any:
    """One step, with the top word at `column`; `steps` is offset by LANES."""
    rises, falls, *carries = front
    step = steps[column + LANES].to(np.uint64)
    entering = zip(carries, (step & 1, step >> 1))
    carries = [carry.shuffle(range(1, LANES + 1), bit.spread(LANES)) for carry, bit in entering]
    *moved, up, down, _ = myers(~differs, rises, falls, *carries)
    own = low.constant(list(range(1 - LANES, 1))) + column
    inside = (own - low).view(np.uint64) < high - low
    up, down = up >> 63, down >> 63
    steps.store(column + 1, up.shuffle([0]) | (down.shuffle([0]) << 1))
    return xp.where(inside, moved[0], rises), xp.where(inside, moved[1], falls), up, down


@lanewise
def _save_front(front: Any, planes: Memory) -> None:
    planes.store(0, front[0])
    planes.store(LANES, front[1])


@subroutine
def _along(steps: Any, low: int, high: int) -> int:
    total = 0
    for step in steps[low + LANES : high + LANES]:
        total += 1 - np.int64(step & 1) - np.int64(step >> 1)
    return total


@kernel
def banded(
    pattern: Any, text: Any, bits: int, band: int, planes: Any, steps: Any, stop: Any
) -> int:
    """At most the cheapest alignment that strays `band` diagonals or fewer, and never too low.

    `text` has LANES spare places at each end; `steps` starts as all rises.
    """
    rows, columns = len(pattern), len(text) - 2 * LANES
    corner = low = np.int64(0)  # the distance at column `low` of the row above the strip
    for top in range(0, rows, 64 * LANES):
        if stopped(stop):
            break
        height = min(64 * LANES, rows - top)
        start = max(0, top - band + min(0, columns - rows))
        high = min(columns, top + height + band + max(0, columns - rows))
        corner, low = corner + _along(steps, low, start), start
        for bit in range(bits):
            for word in range(LANES):
                plane = np.uint64(0)
                for i in range(min(64, height - 64 * word)):
                    plane |= np.uint64(pattern[top + 64 * word + i] >> bit & 1) << np.uint64(i)
                planes[bit * LANES + LANES - 1 - word] = plane
        last = top + height == rows
        corner += _along(steps, low, high) if last else height
        front = _start_front(planes)
        for j in range(low, high + LANES - 1):
            differs = _no_difference(planes)
            for bit in range(bits):
                differs = _compare_bit(differs, planes, bit, text, j + 1)
            front = _advance(front, differs, steps, j, low, high)
        _save_front(front, planes)
        for word in range((height + 63) // 64 if last else 0):
            column = planes[LANES - 1 - word], planes[2 * LANES - 1 - word]
            corner += _net_rise(column, height - 64 * word)
    return corner


def long_distance(pattern: np.ndarray, text: np.ndarray, enough: float, stop: np.ndarray) -> int:
    """Widens a band until the answer is proved, or is proved to be more than `enough`."""
    if (span := int(max(pattern.max(), text.max())) + 1) <= len(pattern):
        # Numbered afresh, to need few planes; all that the pattern lacks can share a number.
        present = np.bincount(pattern, minlength=span) > 0
        numbers = np.where(present, present.cumsum() - 1, present.sum())
        pattern, text = numbers.take(pattern), numbers.take(text)
    pattern, text = (ids.astype(np.int64, copy=False) for ids in (pattern, text))
    bits = int(max(pattern.max(), text.max(), 1)).bit_length()
    padded, planes = np.pad(text, LANES), np.zeros(max(bits, 2) * LANES, np.uint64)
    slant, band = abs(len(pattern) - len(text)), FIRST_BAND
    while True:
        found = banded(pattern, padded, bits, band, planes, np.zeros(len(padded), np.uint8), stop)
        needed = int(min(found, enough) - slant) // 2 + 1
        if needed <= band or stop[0]:
            return found
        band = needed if needed <= 16 * band else 8 * band
