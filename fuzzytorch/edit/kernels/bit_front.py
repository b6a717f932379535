"""Counting edits for one long pair on the CPU: a wavefront of words, within a widening band."""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import VECTOR_BYTES, Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import bit_columns
from fuzzytorch.edit.kernels.bit_columns import NO_SUBSTITUTIONS

LANES = VECTOR_BYTES // 8
STRIP, FIRST_BAND = 64 * LANES, 256

# `steps` holds, for each column, what the row above carries there: a bit for each carry.


@lanewise
def _net_rise(kind: Any, saved: Memory, lane: Vector, rows: Vector) -> Vector:
    column = [saved[part * LANES + lane] for part in range(len(kind))]
    return bit_columns.net_rise(column, bit_columns.first_rows(column[0], rows))


# In the wavefront, the last lane has a strip's top word, and each lower word is one column behind.
# Symbols are compared bit by bit, against `planes`, so there is no table to gather from.
@lanewise
def _start_front(kind: Any, planes: Memory) -> Any:
    zero = planes.full(0)
    return bit_columns.first_column(kind, zero), bit_columns.top_row(kind, zero)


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
    (words, carries), step = front, steps[column + LANES].to(np.uint64)
    entering = [
        carry.shuffle(range(1, LANES + 1), (step >> bit & 1).spread(LANES))
        for bit, carry in enumerate(carries)
    ]
    moved, leaving = bit_columns.advance(~differs, words, entering)
    own = low.constant(list(range(1 - LANES, 1))) + column
    inside = (own - low).view(np.uint64) < high - low
    first, *others = (carry.shuffle([0]) << bit for bit, carry in enumerate(leaving))
    steps.store(column + 1, sum(others, first))
    return [xp.where(inside, *pair) for pair in zip(moved, words)], leaving


@lanewise
def _save_front(front: Any, planes: Memory) -> None:
    for part, words in enumerate(front[0]):
        planes.store(part * LANES, words)


@subroutine
def _along(kind: Any, steps: Any, low: int, high: int) -> int:
    """How much the distance grows along the row above."""
    total = high - low
    for step in steps[low + LANES : high + LANES]:
        fall = step & 1 if len(kind) == len(NO_SUBSTITUTIONS) else step >> 1 & 1
        total -= np.int64(step & 1) + np.int64(fall)
    return total


@kernel
def banded(
    kind: Any, pattern: Any, text: Any, bits: int, band: int, planes: Any, steps: Any, stop: Any
) -> int:
    """At most the cheapest alignment that strays `band` diagonals or fewer, and never too low.

    `text` has LANES spare places at each end; `steps` starts as all rises.
    """
    rows, columns = len(pattern), len(text) - 2 * LANES
    corner = low = np.int64(0)  # the distance at column `low` of the row above the strip
    for top in range(0, rows, STRIP):
        if stopped(stop):
            break
        height = min(STRIP, rows - top)
        start = max(0, top - band + min(0, columns - rows))
        high = min(columns, top + height + band + max(0, columns - rows))
        corner, low = corner + _along(kind, steps, low, start), start
        for bit in range(bits):
            for word in range(LANES):
                plane = np.uint64(0)
                for i in range(min(64, height - 64 * word)):
                    plane |= np.uint64(pattern[top + 64 * word + i] >> bit & 1) << np.uint64(i)
                planes[bit * LANES + LANES - 1 - word] = plane
        last = top + height == rows
        corner += _along(kind, steps, low, high) if last else height
        front = _start_front(kind, planes)
        for j in range(low, high + LANES - 1):
            differs = _no_difference(planes)
            for bit in range(bits):
                differs = _compare_bit(differs, planes, bit, text, j + 1)
            front = _advance(front, differs, steps, j, low, high)
        _save_front(front, planes)
        for word in range((height + 63) // 64 if last else 0):
            corner += _net_rise(kind, planes, LANES - 1 - word, height - 64 * word)
    return corner


def long_distance(
    kind: Any, pattern: np.ndarray, text: np.ndarray, enough: int, stop: np.ndarray
) -> int:
    """Widens a band until the answer is proved, or is proved to be more than `enough`."""
    if not len(pattern) or not len(text):
        return len(pattern) + len(text)
    if (span := int(max(pattern.max(), text.max())) + 1) <= len(pattern):
        # Numbered afresh, to need few planes; all that the pattern lacks can share a number.
        present = np.bincount(pattern, minlength=span) > 0
        numbers = np.where(present, present.cumsum() - 1, present.sum())
        pattern, text = numbers.take(pattern), numbers.take(text)
    pattern, padded = (
        pattern.astype(np.int64, copy=False),
        np.zeros(len(text) + 2 * LANES, np.int64),
    )
    padded[LANES:-LANES] = text
    bits = max(int(max(pattern.max(), text.max())), 1).bit_length()
    planes, slant = np.zeros(max(bits, len(kind)) * LANES, np.uint64), abs(len(pattern) - len(text))
    # A narrow band would spare little of a strip or two.
    band = FIRST_BAND if len(pattern) > 2 * STRIP else enough
    while True:
        steps = np.zeros(len(padded), np.uint8)
        found = banded(kind, pattern, padded, bits, band, planes, steps, stop)
        needed = (min(found, enough) - slant) // 2 + 1
        if needed <= band or stop[0]:
            return found
        band = needed if needed <= 16 * band else 8 * band
