"""Counting edits for one long pair on the CPU: a wavefront of words, within a widening band."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, recast, subroutine
from fuzzytorch.backend.lanes import VECTOR_BYTES, Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import bit_columns
from fuzzytorch.edit.kernels.bit_columns import NO_SUBSTITUTIONS, TOO_LONG
from fuzzytorch.edit.kernels.scan import number_symbols, pair_at

LANES = VECTOR_BYTES // 8
STRIP, FIRST_BAND = 64 * LANES, 256
MOST_PLANES = 32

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
def _plane(symbols: Memory, top: Vector, bit: Vector) -> Vector:
    return xp.lane_bits(symbols.load(top, 64) << 31 - bit < 0)


@lanewise
def _no_difference(planes: Memory) -> Vector:
    return planes.full(0)


@lanewise
def _compare_bit(differs: Vector, planes: Memory, bit: Vector, text: Memory, at: Vector) -> Vector:
    spread = (text.load(at) << 63 - bit) >> 63
    return differs | (planes.load(bit * LANES) ^ spread.view(np.uint64))


@lanewise
def _advance(front: Any, differs: Vector, steps: Memory, column: Vector, span: Any) -> Any:
    """One step, with the top word at `column`; `steps` is offset by LANES.

    Words outside the `span` of columns stand still. It is None where all are inside.
    """
    (words, carries), step = front, steps[column + LANES].to(np.uint64)
    entering = [
        carry.shuffle(range(1, LANES + 1), (step >> bit & 1).spread(LANES))
        for bit, carry in enumerate(carries)
    ]
    moved, leaving = bit_columns.advance(~differs, words, entering)
    first, *others = (carry.shuffle([0]) << bit for bit, carry in enumerate(leaving))
    steps.store(column + 1, sum(others, first))
    if span is None:
        return moved, leaving
    (low, high), own = span, column.constant(list(range(1 - LANES, 1))) + column
    inside = (own - low).view(np.uint64) < high - low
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


@subroutine
def _banded(
    kind: Any, pattern: Any, text: Any, bits: int, band: int, planes: Any, steps: Any, stop: Any
) -> int:
    """At most the cheapest alignment that strays `band` diagonals or fewer, and never too low.

    `pattern` is (symbols with a strip to spare, their count), and `text` has LANES spare places at
    each end; `steps` starts as all rises.
    """
    (symbols, rows), columns = pattern, len(text) - 2 * LANES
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
                planes[bit * LANES + LANES - 1 - word] = _plane(symbols, top + 64 * word, bit)
        last = top + height == rows
        corner += _along(kind, steps, low, high) if last else height
        front = _start_front(kind, planes)
        for j in range(low, high + LANES - 1):
            differs = _no_difference(planes)
            for bit in range(bits):
                differs = _compare_bit(differs, planes, bit, text, j + 1)
            if low + LANES <= j < high:
                front = _advance(front, differs, steps, j, None)
            else:
                front = _advance(front, differs, steps, j, (low, high))
        _save_front(front, planes)
        for word in range((height + 63) // 64 if last else 0):
            corner += _net_rise(kind, planes, LANES - 1 - word, height - 64 * word)
    return corner


@subroutine
def _renumber(pattern: Any, text: Any, numbers: Any, rows: Any, padded: Any) -> int:
    """Afresh, to need few planes, which it counts. All that the pattern lacks share a number."""
    alphabet = rows[len(pattern) :]
    size, used = number_symbols(pattern, numbers, rows, alphabet), 0
    for at, symbol in enumerate(text):
        padded[np.uint64(at + LANES)] = number = (numbers[np.uint32(symbol)] or size + 1) - 1
        used |= number
    for symbol in alphabet[:size]:
        numbers[np.uint32(symbol)] = 0
    return 64 - np.int64(leading_zeros(np.int64(used | size - 1 | 1)))


def workspace_size(longest: int) -> int:
    return (MOST_PLANES + 4) * LANES + 9 * (longest + STRIP) // 4


@subroutine
def _distance(kind: Any, pattern: Any, text: Any, enough: int, buffers: Any, stop: Any) -> int:
    """Widens a band until the answer is proved, or is proved to be more than `enough`."""
    if not len(pattern) or not len(text):
        return len(pattern) + len(text)
    (numbers, work), size = buffers, len(text) + 2 * LANES
    planes, work = recast(work[: MOST_PLANES * LANES], np.uint64), work[MOST_PLANES * LANES :]
    padded, work = work[:size], work[size:]
    steps, rows = recast(work, np.uint8)[:size], recast(work[size // 8 + 1 :], np.int32)
    bits, slant = _renumber(pattern, text, numbers, rows, padded), abs(len(pattern) - len(text))
    # A narrow band would spare little of a few strips.
    band = min(FIRST_BAND, enough) if len(pattern) > 2 * STRIP else enough
    while True:
        steps[:] = 0
        found = _banded(kind, (rows, len(pattern)), padded, bits, band, planes, steps, stop)
        needed = (min(found, enough) - slant) // 2 + 1
        if needed <= band or stopped(stop):
            return found
        band = needed if needed <= 16 * band else 8 * band


@kernel
def score(
    kind: Any, a: Any, b: Any, pairs: Any, bounds: Any, buffers: Any, out: Any, stop: Any
) -> None:
    """The pairs that `out` marks as TOO_LONG. `buffers` is a zero for each symbol, and a workspace."""
    (a_ids, a_offsets), (b_ids, b_offsets) = a, b
    for pair in range(len(out)):
        if out[pair] == TOO_LONG and not stopped(stop):
            i, j = pair_at(pairs, pair)
            x, y = a_ids[a_offsets[i] : a_offsets[i + 1]], b_ids[b_offsets[j] : b_offsets[j + 1]]
            x, y = (x, y) if len(x) > len(y) else (y, x)  # only the last strip has idle lanes
            out[pair] = _distance(
                kind, x, y, bit_columns.bound_at(bounds, len(y)) + 1, buffers, stop
            )
