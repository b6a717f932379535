"""Unit costs for separate pairs on the CPU: a word at a time, or for long ones a wavefront."""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import VECTOR_BYTES, Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels.formulas import myers
from fuzzytorch.edit.kernels.stopping import stopped

LANES = VECTOR_BYTES // 8
LONGEST_BY_WORD = 512
FIRST_BAND = 256
ONE, TOP = np.uint64(1), np.uint64(63)

_myers = subroutine(myers)

# `steps` holds, for each column, how the row above changes there: bit 0 a rise, bit 1 a fall.


@lanewise
def _net_rise(rises: Vector, falls: Vector, rows: Vector) -> Vector:
    own = xp.where(rows < 64, (rises.constant(1) << rows) - 1, -1)
    return (xp.popcount(rises & own) - xp.popcount(falls & own)).view(np.int64)


@kernel
def score_by_word(a: Any, b: Any, same: Any, pairs: Any, buffers: Any, out: Any, stop: Any) -> int:
    """Fill `out` for pairs whose `b` is short enough; mark the others -1 and count them.

    `same` renumbers a's symbols as b's. `masks`, one for each of those, is zero and is left so.
    """
    (a_ids, a_offsets), (b_ids, b_offsets), (masks, steps), (first, a_count, b_count) = (
        a,
        b,
        buffers,
        pairs,
    )
    left_over = 0
    for pair in range(len(out)):
        i, j = divmod(first + pair, b_count) if a_count else (first + pair, first + pair)
        text, pattern = (
            a_ids[a_offsets[i] : a_offsets[i + 1]],
            b_ids[b_offsets[j] : b_offsets[j + 1]],
        )
        if min(len(pattern), len(text)) > LONGEST_BY_WORD:
            out[pair] = -1
            left_over += 1
            continue
        distance, chained = len(text), len(pattern) > 64
        for top in range(0, len(pattern), 64):
            word, bit = pattern[top : top + 64], ONE
            for symbol in word:
                masks[np.uint32(symbol)] |= bit
                bit += bit
            rises, falls = ~np.uint64(0), np.uint64(0)
            if chained:
                for t in range(len(text)):
                    step = np.uint64(steps[t]) if top else ONE
                    equal = masks[np.uint32(same[np.uint32(text[t])])]
                    rises, falls, up, down = _myers(equal, rises, falls, step & ONE, step >> ONE)
                    steps[t] = (up >> TOP) | (down >> TOP << ONE)
            else:
                for symbol in text:
                    equal = masks[np.uint32(same[np.uint32(symbol)])]
                    rises, falls, _, _ = _myers(equal, rises, falls, ONE, np.uint64(0))
            for symbol in word:
                masks[np.uint32(symbol)] = 0
            distance += _net_rise(rises, falls, len(word))
        out[pair] = distance
        if stopped(stop):
            break
    return left_over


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
    *moved, up, down = myers(~differs, rises, falls, *carries)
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
        total += np.int64(step & 1) - np.int64(step >> 1)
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
        for column in range(low, high + LANES - 1):
            differs = _no_difference(planes)
            for bit in range(bits):
                differs = _compare_bit(differs, planes, bit, text, column + 1)
            front = _advance(front, differs, steps, column, low, high)
        _save_front(front, planes)
        for word in range((height + 63) // 64 if last else 0):
            corner += _net_rise(
                planes[LANES - 1 - word], planes[2 * LANES - 1 - word], height - 64 * word
            )
    return corner


def long_distance(pattern: np.ndarray, text: np.ndarray, enough: float, stop: np.ndarray) -> int:
    """Widens a band until the answer is proved, or is proved to be more than `enough`."""
    bits = int(max(pattern.max(), text.max(), 1)).bit_length()
    padded, planes = np.pad(text.astype(np.int64), LANES), np.zeros(max(bits, 2) * LANES, np.uint64)
    slant, band = abs(len(pattern) - len(text)), FIRST_BAND
    while True:
        found = banded(pattern, padded, bits, band, planes, np.ones(len(padded), np.uint8), stop)
        needed = int(min(found, enough) - slant) // 2 + 1
        if needed <= band or stop[0]:
            return found
        band = needed if needed <= 16 * band else 8 * band
