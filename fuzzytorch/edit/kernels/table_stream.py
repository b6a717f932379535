"""Costs by symbol for short pairs as they come, a pair to a lane, with nothing sorted or priced first.

Symbols are bytes. Lanes run on over whatever follows their strings, and each one's answer is taken at
its own last cell.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, kernel, recast, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import formulas
from fuzzytorch.edit.kernels.common_ends import trimmed
from fuzzytorch.edit.kernels.pruning import RULED_OUT, pair_bound
from fuzzytorch.edit.kernels.scan import pair_after, pair_at, span
from fuzzytorch.edit.kernels.table_lanes import NotNegative
from fuzzytorch.edit.kernels.table_pairs import UNDONE
from fuzzytorch.edit.pricing import DELETIONS, INSERTIONS

LANES, LONGEST = 16, 64
TRIAL = 24  # rows of a longer pair, which may show that it is past a low bound
# The workspace is float32 lines of LANES. These hold int64 facts about each pair, in two lines each.
PAIR, A_START, B_START, ROWS, COLUMNS = range(0, 5 * LANES, LANES)
BOUNDS, OLDS = 10, 11
NEWS, INSERTS, TABLE = OLDS + LONGEST, OLDS + 2 * LONGEST, OLDS + 3 * LONGEST
WORK_SIZE = (TABLE + 3 * (LONGEST + 1)) * LANES


def cells_of(a_mean: float, b_mean: float, reach: float) -> float:
    """What a pair takes, from the mean lengths and from how many gaps the limit allows."""
    most = min(2 * reach, LONGEST)
    return 60 + (min(a_mean, most) + 5) * (min(b_mean, most) + 5)


def _line(work: Memory, line: Any) -> Vector:
    return work.load(line * LANES, LANES)


def _symbols(work: Memory, line: Any) -> Vector:
    return _line(work.view(np.int32), line)


@lanewise
def _lay(ids: Memory, work: Memory, starts: Vector, line: Vector, at: Vector) -> None:
    facts = work.view(np.int64)
    tile = [ids.load(facts[starts + lane] + at, LANES) for lane in range(LANES)]
    for k, symbols in enumerate(xp.transpose(tile)):
        work.view(np.int32).store((line + at + k) * LANES, symbols)


@lanewise
def _same_gaps(table: Memory, row: Vector) -> Vector:
    return table[row * 256].spread(LANES)


@lanewise
def _own_gaps(table: Memory, row: Vector, work: Memory, line: Vector) -> Vector:
    return table.gather(_symbols(work, line) + row * 256)


@lanewise
def _compared(table: Memory, work: Memory, olds: Vector, j: Vector) -> Vector:
    return xp.where(olds == _symbols(work, NEWS + j), 0.0, table[1])


@lanewise
def _looked_up(table: Memory, work: Memory, olds: Vector, j: Vector) -> Vector:
    return table.gather(olds * 256 + _symbols(work, NEWS + j))


@lanewise
def _olds(work: Memory, i: Vector) -> Vector:
    return _symbols(work, OLDS + i)


@lanewise
def _first_cell(work: Memory) -> Vector:
    work.store(TABLE * LANES, zero := work.full(0, LANES))
    return zero


@lanewise
def _extend_top(left: Vector, insert: Vector, work: Memory, j: Vector) -> Vector:
    work.store((INSERTS + j) * LANES, insert)
    work.store((TABLE + j + 1) * LANES, left + insert)
    return left + insert


@lanewise
def _start_row(work: Memory, rows: Any, delete: Vector) -> Any:
    """The cell above, the cell, and the least in the row so far."""
    up = _line(work, rows[1])
    work.store(rows[0] * LANES, value := up + delete)
    return up, value, value


@lanewise
def _next_cell(state: Any, costs: Any, work: Memory, rows: Any, i: Vector, j: Vector) -> Any:
    (diagonal, left, least), (substitute, delete, transpose) = state, costs
    up = _line(work, rows[1] + j + 1)
    # Inserting goes where deleting would, so that the sum that must wait comes last.
    value = formulas.cell(
        NotNegative, diagonal, left, up, substitute, _line(work, INSERTS + j), delete
    )
    if transpose is not None:
        olds, news = ([_symbols(work, at - back) for back in (0, 1)] for at in (OLDS + i, NEWS + j))
        swapped = (olds[0] == news[1]) & (olds[1] == news[0]) & (i > 0) & (j > 0)
        value = xp.where(
            swapped, xp.minimum(value, _line(work, rows[2] + j - 1) + transpose), value
        )
    work.store((rows[0] + j + 1) * LANES, value)
    return up, value, NotNegative.minimum(least, value)


@lanewise
def _bar(work: Memory, line: Vector) -> None:
    work.store(line * LANES, work.full(np.inf, LANES))


@lanewise
def _ending(work: Memory, i: Vector) -> Vector:
    return xp.lane_bits(work.view(np.int64).load(ROWS, LANES) == i)


@lanewise
def _hopeful(work: Memory, least: Vector, before: Vector, transpose: Any) -> Vector:
    """The lanes that could still end within their bounds."""
    least = least if transpose is None else xp.minimum(least, before + transpose)
    return xp.lane_bits(least <= _line(work, BOUNDS))


@lanewise
def _unfinished(work: Memory, i: Vector) -> Vector:
    return xp.lane_bits(work.view(np.int64).load(ROWS, LANES) > i)


@subroutine
def _score_block(
    prices: Any, sides: Any, count: int, least_insert: float, work: Any, out: Any
) -> int:
    """Returns how many pairs were on trial, with their numbers inverted, and passed."""
    (table, plain, even, transpose), facts = prices, recast(work, np.int64)
    height, width, bound, left_over = 0, 0, 0.0, 0
    for lane in range(count):
        bound = max(bound, work[BOUNDS * LANES + lane])
        height, width = max(height, facts[ROWS + lane]), max(width, facts[COLUMNS + lane])
    # Further than this to the right of the diagonal, every cell is past the bound.
    reach = np.int64(bound / least_insert) + 1 if bound < width * least_insert else width
    for lane in range(count, LANES):
        facts[A_START + lane], facts[B_START + lane], facts[ROWS + lane] = 0, 0, -1
    for at in range(0, height, LANES):
        _lay(sides[0], work, A_START, OLDS, at)
    for at in range(0, width, LANES):
        _lay(sides[1], work, B_START, NEWS, at)
    left = least = before = _first_cell(work)
    for j in range(width):
        insert = (
            _same_gaps(table, INSERTIONS) if even else _own_gaps(table, INSERTIONS, work, NEWS + j)
        )
        left = _extend_top(left, insert, work, j)
    # This row of the table, and the two above it.
    rows = np.int64(TABLE), np.int64(TABLE + LONGEST + 1), np.int64(TABLE + 2 * (LONGEST + 1))
    for i in range(height + 1):
        ending, hopeful = _ending(work, i), _hopeful(work, least, before, transpose)
        while ending:
            lane = np.int64(trailing_zeros(ending))
            ending &= ending - np.uint64(1)
            pair = facts[PAIR + lane]
            if pair >= 0:
                out[pair] = work[(rows[0] + facts[COLUMNS + lane]) * LANES + lane]
            elif hopeful >> np.uint64(lane) & np.uint64(1):
                out[~pair], left_over = UNDONE, left_over + 1
        if not hopeful & _unfinished(work, i):
            break
        delete = (
            _same_gaps(table, DELETIONS) if even else _own_gaps(table, DELETIONS, work, OLDS + i)
        )
        rows, olds = (rows[2], rows[0], rows[1]), _olds(work, i)
        state = _start_row(work, rows, delete)
        for j in range(min(i + 1 + reach, width)):
            cost = _compared(table, work, olds, j) if plain else _looked_up(table, work, olds, j)
            state = _next_cell(state, (cost, delete, transpose), work, rows, i, j)
        if i + 1 + reach < width:
            _bar(work, rows[0] + i + 2 + reach)
        before, least = least, state[2]
    return left_over


@inlined
def _allows_trimming(prices: Any) -> bool:
    """Three whole weights. With others, an alignment that is left out might be cheaper, or round lower."""
    table, plain, even, transpose = prices
    weights = table[0, 1], table[DELETIONS, 0], table[INSERTIONS, 0]
    whole = weights[0] % 1 == weights[1] % 1 == weights[2] % 1 == 0
    return plain and even and whole and transpose is None


@kernel
def score(prices: Any, rules: Any, a: Any, b: Any, pairs: Any, work: Any, out: Any) -> int:
    """Fill `out`, but mark the pairs that are too long as UNDONE, and count those.

    `prices` is a `BytePrices`. A distance that is past the limit may come out as another that is.
    """
    (a_ids, a_offsets), (b_ids, b_offsets), facts = a, b, recast(work, np.int64)
    count, left_over, untrimmed = np.int64(0), 0, LANES if _allows_trimming(prices) else 1 << 62
    x, y = pair_at(pairs, np.int64(0))
    for pair in range(len(out)):
        (i, n), (j, m) = span(a_offsets, x), span(b_offsets, y)
        x, y = pair_after(pairs, x, y)
        bound, out[pair] = pair_bound(rules, n, m), np.inf
        if bound != RULED_OUT:
            (i, n), (j, m) = trimmed(a_ids, b_ids, ((i, n), (j, m)), untrimmed)
        short = max(n, m) <= LONGEST
        if short or bound < (LONGEST - TRIAL) * rules[1]:
            facts[PAIR + count], work[BOUNDS * LANES + count] = pair if short else ~pair, bound
            facts[A_START + count], facts[ROWS + count] = i, n if short else min(n, TRIAL)
            facts[B_START + count], facts[COLUMNS + count] = j, min(m, LONGEST)
            count += bound != RULED_OUT
        else:
            out[pair], left_over = UNDONE, left_over + 1
        if count == LANES or (count and pair == len(out) - 1):
            left_over += _score_block(prices, (a_ids, b_ids), count, rules[1], work, out)
            count = 0
    return left_over
