"""Counting edits against choices of any length as they come, with no masks made for them.

Each byte lane reads one choice. A query is taken 16 rows at a time, as two words whose masks are looked
up by the halves of a symbol. Symbols are bytes, numbered alike, and both sides end in `scan.PADDING`.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import anywhere, inlined, kernel, recast, subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES, Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import bit_columns
from fuzzytorch.edit.kernels.bit_columns import NO_SUBSTITUTIONS
from fuzzytorch.edit.kernels.common_ends import narrowed
from fuzzytorch.edit.kernels.scan import order_by_length, span

LANES, STRIP, TILE = REGISTER_BYTES, 16, 16
LONGEST = 4096  # choices whose columns stay in cache
WINDOW, CLASSES = 1024, 256  # choices that are sorted together, and their classes of length
SUMMED = 112  # columns whose carries fit a byte
MOST_TRIED = 0.6  # of a query's rows

# The workspace starts with int64 facts, and goes on with these lines of LANES bytes for each column.
STARTS, LENGTHS, DISTANCES, ORDER = range(0, 4 * LANES, LANES)
TALLY = ORDER + WINDOW
FACTS = TALLY + CLASSES
LOW, HIGH, CARRIES, LINES = 0, 1, 2, 5


def workspace_size(longest: int) -> int:
    return FACTS + (longest + TILE) * LINES * LANES // 8


@anywhere
def trial_rows(bound: int) -> int:
    return (bit_columns.trial_length(bound) // STRIP + 1) * STRIP


def _at(column: Any, line: int) -> Any:
    return (column * LINES + line) * LANES


@lanewise
def _lay(kind: Any, ids: Memory, facts: Memory, lines: Memory, first: Vector) -> None:
    """So many columns as a TILE has. A lane that has ended reads on, but never past the padding."""

    def symbols(lane: int) -> Vector:
        return ids.load(facts[STARTS + lane] + xp.minimum(first, facts[LENGTHS + lane]), TILE)

    tiles = [xp.join([*map(symbols, range(lane, LANES, TILE))]) for lane in range(TILE)]
    for k, column in enumerate(xp.transpose(tiles)):
        lines.store(_at(first + k, LOW), column & 15)
        lines.store(_at(first + k, HIGH), column >> 4)
        for line, zero in enumerate(bit_columns.top_row(kind, column & 0), CARRIES):
            lines.store(_at(first + k, line), zero)


@lanewise
def _start_strip(kind: Any, query: Memory, top: Vector) -> Any:
    """Each word's tables and first column. Rows before the query's start pass everything through."""
    halves = query.size.constant([*range(16), *range(0, 256, 16)], np.uint8)
    parts = halves.constant([15] * 16 + [240] * 16)
    tables, words = [], []
    for first in range(0, STRIP, 8):
        real = top.constant(255) << xp.minimum(xp.maximum(-(top + first), 0), 8)
        table = halves & 0
        for row in range(8):
            symbol = query[xp.maximum(top + first + row, 0)]
            table = table | xp.where(parts & symbol == halves, halves.constant(1 << row), 0)
        table = table & real
        tables.append([table.shuffle([at + i % 16 for i in range(LANES)]) for at in (0, 16)])
        rises, *others = bit_columns.first_column(kind, query.full(0, LANES))
        words.append([rises if len(kind) == len(NO_SUBSTITUTIONS) else rises & real, *others])
    return tables, words


@lanewise
def _next_column(tables: Any, words: Any, lines: Memory, j: Vector) -> Any:
    low, high = (lines.load(_at(j, line), LANES) for line in (LOW, HIGH))
    carried = range(CARRIES, CARRIES + len(bit_columns.top_row(words[0], low)))
    carries: Any = [lines.load(_at(j, line), LANES) for line in carried]
    moved = []
    for (by_low, by_high), word in zip(tables, words):
        equal = xp.look_up(by_low, low) & xp.look_up(by_high, high)
        word, carries = bit_columns.advance(equal, word, carries)
        moved.append(word)
    for line, carry in zip(carried, carries):
        lines.store(_at(j, line), carry)
    return moved


@lanewise
def _lengths(facts: Memory, cut: Vector) -> Vector:
    return xp.maximum(facts.load(LENGTHS, LANES).to(np.int32) - cut, 0)


@lanewise
def _all_rises(lengths: Vector, rows: Vector) -> Vector:
    return lengths + rows


@lanewise
def _start_sum(lengths: Vector, first: Vector) -> Any:
    left = lengths - first
    left = xp.minimum(xp.maximum(left, 0), SUMMED).to(np.int8)
    return left, (left & 0).view(np.uint8)


@lanewise
def _take_carries(kind: Any, sums: Any, lines: Memory, j: Vector) -> Any:
    """Count what the last row lacks of a rise at this column, and clear it for the next query."""
    (left, lacking), zeros = sums, bit_columns.top_row(kind, sums[1] & 0)
    first, second = (lines.load(_at(j, CARRIES + k), LANES) for k in (0, min(len(kind) - 1, 1)))
    for line, zero in enumerate(zeros, CARRIES):
        lines.store(_at(j, line), zero)
    return left - 1, lacking + xp.where(left > 0, first + second, 0)


@lanewise
def _end_sum(totals: Vector, sums: Any) -> Vector:
    return totals - sums[1].to(np.int32)


@lanewise
def _keep(totals: Vector, facts: Memory, bound: Vector) -> Vector:
    facts.store(DISTANCES, totals)
    return xp.any_lane(totals <= bound)


@lanewise
def _largest(totals: Vector) -> Vector:
    return xp.across(xp.maximum, totals).to(np.int64)


@inlined
def _distances(kind: Any, query: Any, lengths: Any, limits: Any, lines: Any, stop: Any) -> Any:
    """`limits` is (columns, band). Outside those, symbols are inserted or deleted."""
    width, (above, below) = limits
    for top in range(-(-len(query) % STRIP), len(query), STRIP):
        if stopped(stop):
            break
        tables, words = _start_strip(kind, query, top)
        for j in range(max(top - below, 0), min(top + STRIP - above, width)):
            words = _next_column(tables, words, lines, j)
    totals = _all_rises(lengths, len(query))
    for first in range(0, width, SUMMED):
        sums = _start_sum(lengths, first)
        for j in range(first, min(first + SUMMED, width)):
            sums = _take_carries(kind, sums, lines, j)
        totals = _end_sum(totals, sums)
    return totals


@subroutine
def _score_block(job: Any, members: Any, ends: Any, work: Any, stop: Any) -> None:
    """A query's first rows may rule out the block. The rest try the band that earlier queries needed."""
    kind, (a_ids, a_offsets), (b_ids, b_offsets), bounds, (out, a_step, b_step) = job
    facts, lines, width, shortest = work[:ORDER], recast(work[FACTS:], np.uint8), 0, 1 << 62
    for lane in range(LANES):
        start, length = span(b_offsets, members[min(lane, len(members) - 1)])
        start, length = start + ends[0], length - ends[0] - ends[1]
        facts[STARTS + lane], facts[LENGTHS + lane] = start, length
        width, shortest = max(width, length), min(shortest, length)
    laid, share = np.int64(0), -1.0
    for i in range(len(a_offsets) - 1):
        query = a_ids[a_offsets[i] + ends[0] : a_offsets[i + 1] - ends[1]]
        bound = bit_columns.bound_at(bounds, span(a_offsets, i)[1])
        if max(len(query) - width, shortest - len(query)) > bound:
            facts[DISTANCES:ORDER] = bounds[0] + 1
        else:
            greatest = bit_columns.greatest(kind, len(query), width)
            rows, bound, is_open = trial_rows(bound), min(bound, greatest), True
            guess = bit_columns.likely_bound(share, greatest, bound)
            while is_open:
                cut = len(query) - rows if rows <= MOST_TRIED * len(query) else 0
                needed = max(min(width, len(query) + bound) - cut, 0)
                while laid < needed:
                    _lay(kind, b_ids, facts, lines, laid)
                    laid += TILE
                first, lengths = query[: len(query) - cut], _lengths(facts, cut)
                band = bit_columns.band_for_lanes(
                    len(query) - width, len(query) - shortest, bound if cut else guess
                )
                totals = _distances(kind, first, lengths, (needed, band), lines, stop)
                rows, is_open = 2 * rows, _keep(totals, facts, bound)
                if not cut:
                    largest = min(_largest(totals), bound)
                    is_open, guess = largest > guess, largest
                    share = share if is_open else max(share, largest / max(greatest, 1))
        for lane in range(len(members)):
            out[np.uint64(i * a_step + members[lane] * b_step)] = facts[DISTANCES + lane]


@kernel
def score(job: Any, first: int, last: int, work: Any, stop: Any) -> None:
    """All of a against those choices. One that is past the bound may come out as another that is.

    `job` is (kind, a, b, bounds, (out, its step for a row of a, and for one of b)).
    """
    a, b, zero = job[1], job[2], np.int64(0)
    model = (a[0], *span(a[1], zero))
    shared = narrowed((model[2], model[2]), model, a, zero + 1, len(a[1]) - 1)
    for start in range(first, last, WINDOW):
        order = work[ORDER : ORDER + min(WINDOW, last - start)]
        ends = narrowed(shared, model, b, start, start + len(order))
        order_by_length(b[1], start, order, work[TALLY:FACTS], LANES)
        for end in range(len(order), 0, -LANES):
            _score_block(job, order[max(end - LANES, 0) : end], ends, work, stop)
