"""Counting edits for separate pairs on the CPU, a pair to a lane.

The shorter sequence gives the rows. Masks come from comparing 64 of its symbols with each of the
other's, so there is no table. Both sides number their symbols alike, and end in `scan.PADDING`.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import bit_columns, bit_front, diagonals
from fuzzytorch.edit.kernels.bit_columns import (
    BLOCK_BYTES,
    TOO_LONG,
    UNSURE,
    advance,
    first_column,
    top_row,
)
from fuzzytorch.edit.kernels.common_ends import trimmed
from fuzzytorch.edit.kernels.scan import next_marked, pair_at, span

LANES = BLOCK_BYTES // 8
MOST_ROWS = 8192  # a wavefront also finds its own band
CHUNK, UNROLLED = 32, 8  # columns whose masks are made together, and without a branch
STEP, LANE_STEP = 16.0, 1.0  # nanoseconds for a word of a block's column, and more for each pair

# The workspace is int64 lines of LANES: facts about each pair, a chunk's masks and carries, the column.
PAIR, BOUND, CUT, SWAPPED, ROW_START, COLUMN_START, ROWS, COLUMNS, MASKS = range(9)
CARRIES = MASKS + CHUNK
STATE = CARRIES + 3 * CHUNK


def workspace_size(kind: Any, most_rows: int) -> int:
    return max((STATE + len(kind) * (most_rows // 64 + 1)) * LANES, diagonals.WORK_SIZE)


def _line(work: Memory, line: Any) -> Vector:
    return work.load(line * LANES, LANES)


def _words(work: Memory, line: Any, count: int) -> list[Vector]:
    return [_line(work, line + i).view(np.uint64) for i in range(count)]


def _store(work: Memory, line: Any, words: Any) -> None:
    for i, word in enumerate(words):
        work.store((line + i) * LANES, word)


def _zero(work: Memory) -> Vector:
    return work.view(np.uint64).full(0, LANES)


@lanewise
def _compare(rows: Memory, top: Vector, columns: Memory, j: Vector, work: Memory, at: Any) -> None:
    symbols = rows.load(top, 64)
    for k in range(UNROLLED):
        work[at + k * LANES] = xp.lane_bits(symbols == columns[j + k])


@lanewise
def _start(kind: Any, work: Memory, word: Vector) -> None:
    _store(work, STATE + word * len(kind), first_column(kind, _zero(work)))


@lanewise
def _saved(kind: Any, work: Memory, word: Vector) -> Any:
    return _words(work, STATE + word * len(kind), len(kind))


@lanewise
def _save(column: Any, work: Memory, word: Vector) -> None:
    _store(work, STATE + word * len(column), column)


@lanewise
def _step(column: Any, work: Memory, first: Vector, k: Vector, carried: Any) -> Any:
    """`carried` is whether there is a word above this one, or None if this is the only one."""
    carries = top_row(column, _zero(work))
    if carried is not None:
        held = _words(work, CARRIES + k * len(carries), len(carries))
        carries = [xp.where(carried, *pair) for pair in zip(held, carries)]
    moved, carries = advance(_words(work, MASKS + k, 1)[0], column, carries)
    if carried is not None:
        _store(work, CARRIES + k * len(carries), carries)
    going = _line(work, COLUMNS) > first + k
    return [xp.where(going, *pair) for pair in zip(moved, column)]


@lanewise
def _add_rises(kind: Any, work: Memory, word: Vector) -> None:
    """Onto COLUMNS, which thereby becomes the distance."""
    column = _words(work, STATE + word * len(kind), len(kind))
    rows = bit_columns.first_rows(column[0], _line(work, ROWS) - word * 64)
    work.add(COLUMNS * LANES, bit_columns.net_rise(column, rows).to(np.int64))


@subroutine
def _score_lanes(kind: Any, a: Any, b: Any, count: int, work: Any, stop: Any) -> None:
    words = width = above = below = 0
    for lane in range(count):
        rows, columns = work[ROWS * LANES + lane], work[COLUMNS * LANES + lane]
        bound = min(work[BOUND * LANES + lane], bit_columns.greatest(kind, rows, columns))
        band = bit_columns.band(rows - columns, rows - columns, bound)
        words, width = max(words, (rows + 63) // 64), max(width, columns)
        above, below = min(above, band[0]), max(below, band[1])
    for word in range(words):
        _start(kind, work, word)
    for first in range(0, width, CHUNK):
        if stopped(stop):
            return
        top, steps = max(first + above, 0) // 64, min(CHUNK, width - first)
        for word in range(top, min((first + steps - 1 + below) // 64 + 1, words)):
            busy = 0
            for lane in range(count):
                left = min(CHUNK, work[COLUMNS * LANES + lane] - first)
                if left > 0 and work[ROWS * LANES + lane] > 64 * word:
                    down, across = (b, a) if work[SWAPPED * LANES + lane] else (a, b)
                    i, j = work[ROW_START * LANES + lane], work[COLUMN_START * LANES + lane] + first
                    for k in range(0, left, UNROLLED):
                        _compare(
                            down, i + 64 * word, across, j + k, work, (MASKS + k) * LANES + lane
                        )
                    busy = max(busy, left)
            if not busy:
                break
            column = _saved(kind, work, word)
            if words == 1:
                for k in range(busy):
                    column = _step(column, work, first, k, None)
            else:
                for k in range(busy):
                    column = _step(column, work, first, k, word > top)
            _save(column, work, word)
    for word in range(words):
        _add_rises(kind, work, word)


@inlined
def _tier(rows: int, columns: int) -> int:
    """Pairs of one tier take steps within a factor of four, so that none keeps the others waiting."""
    return (59 - np.int64(leading_zeros((rows + 63 >> 6) * columns | 63))) >> 1


@inlined
def _quicker_alone(work: Any, count: int) -> bool:
    """Whether a wavefront for each of a block's pairs would be done sooner than the block."""
    together, alone = 0, 0.0
    for lane in range(count):
        rows, columns = work[ROWS * LANES + lane], work[COLUMNS * LANES + lane]
        bound = work[BOUND * LANES + lane]
        together = max(together, (min(rows, bound) // 64 + 1) * columns)
        more = min(work[CUT * LANES + lane], bit_front.LOW_STRIP)  # its trial ends with a strip
        alone += bit_front.nanoseconds(rows + more, columns + more, bound)
    return alone < together * (STEP + LANE_STEP * count)


@kernel
def score(
    kind: Any, a: Any, b: Any, pairs: Any, limits: Any, work: Any, out: Any, stop: Any
) -> int:
    """Fill `out` where it is WAITING, but mark the pairs for a wavefront as TOO_LONG, and count those.

    `limits` is (bounds, most rows). A distance past the bound may come out as another that is: the
    first few rows of a pair are tried by themselves, since distances never fall along a diagonal.
    Each pass over the pairs takes one tier of them.
    """
    (a_ids, a_offsets), (b_ids, b_offsets), (bounds, most_rows) = a, b, limits
    left_over = 0
    again = not diagonals.settle(kind, a, b, pairs, bounds, work, out, stop)
    while again and not stopped(stop):
        count, tier, again = 0, -1, False
        coming = next_marked(out, UNSURE, pairs, np.int64(-1), *pair_at(pairs, np.int64(-1)))
        while coming[0] < len(out):
            (pair, x, y), coming = coming, next_marked(out, UNSURE, pairs, *coming)
            (i, n), (j, m) = span(a_offsets, x), span(b_offsets, y)
            bound = bit_columns.bound_at(bounds, n)
            trial = bit_columns.trial_length(bound)
            (i, n), (j, m) = trimmed(a_ids, b_ids, ((i, n), (j, m)), 64)
            cut = 0 if out[pair] == UNSURE or min(n, m) < 2 * trial else min(n, m) - trial
            rows, columns = min(n, m) - cut, max(n, m) - cut
            own = _tier(rows, columns) if len(out) > LANES else 0
            if rows > most_rows:
                out[pair], left_over = TOO_LONG, left_over + 1
            elif 0 <= tier != own:
                again = True
            else:
                sides = (np.int64(1), j, i) if m < n else (np.int64(0), i, j)
                facts = (pair, bound, cut, *sides, rows, columns)
                for line in range(MASKS):
                    work[line * LANES + count] = facts[line]
                count, tier = count + 1, own
            if count == LANES or (count and coming[0] >= len(out)):
                alone = _quicker_alone(work, count)
                if alone:
                    left_over += count
                else:
                    _score_lanes(kind, a_ids, b_ids, np.int64(count), work, stop)
                for lane in range(count):
                    distance = TOO_LONG if alone else work[COLUMNS * LANES + lane]
                    if work[CUT * LANES + lane] and 0 <= distance <= work[BOUND * LANES + lane]:
                        distance, again = UNSURE, True
                    out[work[PAIR * LANES + lane]] = distance
                count = 0
    return left_over
