"""Ruling pairs out by how often each symbol occurs in them, or by their first symbols.

A tally has a count for each bin of symbols, and the length. One edit changes it by at most 2 in all.
Counts wrap in a byte, which can only make a difference look smaller. The choices' tallies lie bin by bin.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, kernel, subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES, Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels.bit_columns import WAITING, WITH_SWAPS, bound_at, first_rows
from fuzzytorch.edit.kernels.scan import next_marked, span

LANES, BINS = REGISTER_BYTES, 32
TALLY = BINS + 1
COLUMNS = 256  # of a matrix, whose tallies stay in cache
RUN, MOST_COMPARED = 32, 12  # past that bound, so many diagonals match almost any symbol
PATIENCE = 256  # pairs that may pass before it shows that most do
FEWEST_TO_SAMPLE = 20_000  # symbols
SYMBOLS_AN_EDIT = 4  # under a looser bound, too many unrelated pairs pass


def workspace_size(rows: int) -> int:
    return (COLUMNS + rows) * TALLY


@inlined
def _tally(side: Any, row: int, out: Any, at: int, step: int) -> None:
    """Onto zeros."""
    start, length = span(side[1], row)
    for position in range(start, start + length):
        out[np.uint64(at + (side[0][np.uint64(position)] & BINS - 1) * step)] += 1
    out[np.uint64(at + BINS * step)] = length


@kernel
def tally_queries(side: Any, out: Any) -> None:
    for row in range(len(side[1]) - 1):
        _tally(side, row, out, row * TALLY, np.int64(1))


@kernel
def tally_blocks(side: Any, order: Any, starts: Any, out: Any) -> None:
    for block in range(len(starts) - 1):
        first, count = starts[block], starts[block + 1] - starts[block]
        for lane in range(count):
            _tally(side, order[first + lane], out, first * TALLY + lane, count)


def _near(query: Any, choices: Any, step: Vector, bound: Vector) -> Vector:
    (own, at), (tallies, first) = query, choices
    gaps = [
        xp.abs((tallies.load(first + step * k, LANES) - own[at + k]).view(np.int8)).view(np.uint8)
        for k in range(TALLY)
    ]
    total = gaps[0]
    for gap in gaps[1:]:
        total = total.call("uadd.sat", gap)
    return total <= xp.minimum(2 * bound, 255)


@lanewise
def _near_lanes(query: Any, choices: Any, step: Vector, bound: Vector, count: Vector) -> Vector:
    lanes = count.constant(list(range(LANES)), np.uint8)
    return xp.any_lane(_near(query, choices, step, bound) & (lanes < xp.minimum(count, LANES)))


@subroutine
def rules_out(tallies: Any, row: int, first: int, count: int, bound: int) -> bool:
    """Whether a query is past the bound from the whole of one of `tally_blocks`, which end in LANES spare."""
    for lane in range(0, count, LANES):
        choices = tallies[1], first * TALLY + lane
        if _near_lanes((tallies[0], row * TALLY), choices, count, bound, count - lane):
            return False
    return True


@lanewise
def _matched(a: Memory, i: Vector, b: Memory, j: Vector, found: Any) -> Vector:
    equal = a.load(i, RUN) == b.load(j, RUN)
    return equal if found is None else equal | found


@lanewise
def _missing(found: Vector, rows: Vector) -> Vector:
    bits = ~xp.lane_bits(found)
    return xp.popcount(bits & first_rows(bits, xp.minimum(rows, RUN))).view(np.int64)


@inlined
def too_unlike(kind: Any, a: Any, b: Any, spans: Any, bound: int) -> bool:
    """Whether more of a's first symbols than the bound have no match on any diagonal within it."""
    ((i, n), (j, m)), reach = spans, bound + (len(kind) == len(WITH_SWAPS))
    top, missing = (reach - m + n) >> 1, 0
    if abs(n - m) > bound:
        return True
    if bound > MOST_COMPARED or min(n, m) <= 2 * reach:
        return False
    for row in range(top, min(n, m - reach, top + 8 * reach + 1), RUN):
        found = _matched(a, i + row, b, j + row - top, None)
        for shift in range(1, top + ((reach + m - n) >> 1) + 1):
            found = _matched(a, i + row, b, j + row - top + shift, found)
        missing += _missing(found, n - row)
    return missing > bound


def _mark(near: Vector, out: Memory, at: Vector, count: Vector, beyond: Vector) -> Vector:
    out.store(at, xp.where(near, WAITING, beyond.to(np.int32)), count)
    bits = xp.lane_bits(near)
    return xp.popcount(bits & first_rows(bits, xp.minimum(count, LANES))).view(np.int64)


@lanewise
def _mark_by_length(length: Vector, offsets: Memory, j: Vector, bound: Vector, target: Any) -> Any:
    starts, ends = (offsets.load(j + k, LANES, target[2]) for k in (0, 1))
    return _mark(xp.abs((ends - starts).to(np.int32) - length) <= bound, *target)


@lanewise
def _mark_by_tally(work: Memory, row: Vector, lane: Vector, bound: Vector, target: Any) -> Vector:
    query, choices = (work, (COLUMNS + row) * TALLY), (work, lane * TALLY)
    return _mark(_near(query, choices, row.constant(LANES), bound), *target)


@inlined
def _mark_all(a: Any, b: Any, columns: Any, bounds: Any, most: int, work: Any, out: Any) -> int:
    (first, stop), rows, width, waiting = columns, len(a[1]) - 1, len(b[1]) - 1, 0
    for i in range(rows):
        length = span(a[1], i)[1]
        bound = bound_at(bounds, length)
        for j in range(first, stop, LANES):
            target = out, i * width + j, stop - j, bounds[0] + 1
            waiting += _mark_by_length(length, b[1], j, bound, target)
        if waiting * width > most * (stop - first):
            break
    else:
        return waiting
    work[COLUMNS * TALLY : (COLUMNS + rows) * TALLY], waiting = 0, 0
    tally_queries(a, work[COLUMNS * TALLY :])
    for start in range(first, stop, COLUMNS):
        count = min(COLUMNS, stop - start)
        work[: min(count + LANES, COLUMNS) * TALLY] = 0
        for lane in range(count):
            at = lane // LANES * LANES * TALLY + lane % LANES
            _tally(b, start + lane, work, at, np.int64(LANES))
        for i in range(rows):
            bound = bound_at(bounds, span(a[1], i)[1])
            for lane in range(0, count, LANES):
                target = out, i * width + start + lane, count - lane, bounds[0] + 1
                waiting += _mark_by_tally(work, i, lane, bound, target)
    return waiting


@kernel
def mark(kind: Any, sides: Any, columns: Any, bounds: Any, most: Any, work: Any, out: Any) -> int:
    """Fill the `columns`, (first, stop), of a matrix with WAITING or one past the bound, and count the first.

    `most` is from `bit_routes.sieve_limits`, for the whole matrix.
    """
    (a, b), (first, stop), width = sides, columns, len(sides[1][1]) - 1
    waiting = _mark_all(a, b, columns, bounds, most[0], work, out)
    if waiting * width > most[1] * (stop - first):
        return waiting
    lead, pairs = PATIENCE, (first, np.int64(0))
    for i in range(len(a[1]) - 1):
        own, row = span(a[1], i), out[i * width + first : i * width + stop]
        bound = bound_at(bounds, own[1])
        at, j, _ = next_marked(row, WAITING, pairs, np.int64(-1), first - 1, first - 1)
        while at < len(row):
            if too_unlike(kind, a[0], b[0], (own, span(b[1], j)), bound):
                row[np.uint64(at)], waiting, lead = bounds[0] + 1, waiting - 1, lead + 1
            elif not lead:
                return waiting
            else:
                lead -= 1
            at, j, _ = next_marked(row, WAITING, pairs, at, j, j)
    return waiting


@kernel
def likely_marks(kind: Any, sides: Any, bounds: Any, most: Any, work: Any, out: Any) -> int:
    """About how many pairs `mark` would leave, from a sample; 0 where that would save too little."""
    (a_ids, olds), (b_ids, news) = sides
    rows = min(max(len(olds) // 16, 4), 16, len(olds) - 1)
    columns = min(max(len(news) // 16, 16), COLUMNS, len(news) - 1)
    symbols = olds[-1] - olds[0] + news[-1] - news[0]
    if symbols < FEWEST_TO_SAMPLE or len(olds) + len(news) < 8 * (rows + columns):
        return 0
    # From different parts, since neighbours in one sorted list are alike.
    a = a_ids, olds[(len(olds) - rows) // 3 :][: rows + 1]
    b = b_ids, news[(len(news) - columns - 1) * 2 // 3 :][: columns + 1]
    share = rows * columns / len(out)
    limits = int(most[0] * share) + 1, rows * columns
    return int(mark(kind, (a, b), (np.int64(0), columns), bounds, limits, work, out) / share)
