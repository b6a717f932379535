"""Any costs on the CPU: each SIMD lane is one choice, and a strip of query rows is in registers.

Short strips are padded, as `table_profile` pads short choices, so no lane needs an exit. Only the band
that a bound allows is filled; a cell outside it is reached by gaps alone. A profile of savings takes
`saving_cell`.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES, Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import formulas
from fuzzytorch.edit.kernels.pruning import SLACK, band_for, next_check
from fuzzytorch.edit.kernels.table_profile import (
    NO_SYMBOL,
    Workspace,
    add_row,
    block_lanes,
    forget_rows,
    in_savings,
    lanes_of,
    load_block,
)

STRIP = 6 if REGISTER_BYTES == 64 else 4  # as many rows as the registers hold
SHORTEST_TO_GUESS, MARGIN = 24, 1.02


class NotNegative:
    """Such floats order as their bits do, and an integer minimum leaves the adders free."""

    abs = staticmethod(xp.abs)

    @staticmethod
    def minimum(a: Vector, b: Vector) -> Vector:
        bits = np.int32 if a.dtype == np.float32 else a.dtype
        return xp.minimum(a.view(bits), b.view(bits)).view(a.dtype)


def _height(prices: Any) -> int:
    return STRIP - 2 * (len(prices.periods) > 1)


@lanewise
def _strip_height(prices: Any) -> Vector:
    return prices.a.ids.size.constant(_height(prices))


@lanewise
def _start_top(work: Any, out: Memory, at: Vector) -> None:
    # Each query's result is far from the last.
    for line in range(0, lanes_of(work) + 1, out.register_lanes):
        out.prefetch(at + line)
    zero = work.above.full(0, lanes_of(work))
    work.above.store(0, zero)
    work.totals.store(zero.lanes, work.totals.full(0, zero.lanes))


@lanewise
def _corner(work: Any, j: Vector) -> Vector:
    lanes = lanes_of(work)
    return work.above.full(0, lanes) if in_savings(work) else work.above.load(2 * j * lanes, lanes)


@lanewise
def _insert(corner: Vector, prices: Any, work: Any, j: Vector) -> Vector:
    top = (j + 1) * 2 * corner.lanes
    if not in_savings(work):
        corner = corner + work.inserts.load(j * corner.lanes, corner.lanes)
        if prices.transpose is not None:
            work.above.store(top + corner.lanes, work.above.full(np.inf, corner.lanes))
    work.above.store(top, corner)
    return corner


@inlined
def _extend_row(prices: Any, work: Any, known: int, wanted: int) -> None:
    corner = _corner(work, known)
    for j in range(known, wanted):
        corner = _insert(corner, prices, work, j)


@lanewise
def _read_strip(
    prices: Any, work: Any, first: Vector, start: Vector, stop: Vector, width: Vector
) -> Any:
    """For each row: its place in the profile, deletion cost, symbol in b, predecessor and attributes."""
    a, count, strip = prices.a, len(prices.periods), []
    for row in range(_height(prices)):
        real, position = first + row < stop, xp.minimum(first + row, stop - 1)
        symbol, before = a.ids[position], a.ids[xp.maximum(position - 1, start)]
        strip.append(
            (
                xp.where(real, work.row_of[symbol], 0) * width * lanes_of(work),
                xp.where(real, a.gaps[position], 0.0),
                xp.where(real, prices.same[symbol], NO_SYMBOL - 1),
                xp.where(position > start, prices.same[before], NO_SYMBOL - 1),
                [a.attributes[position * count + k] for k in range(count)],
            )
        )
    return strip


@lanewise
def _first_column(strip: Any, work: Any, j: Vector) -> Any:
    """The last two columns, each from two rows above the strip to its foot; or its `down` steps."""
    lanes = lanes_of(work)
    if in_savings(work):
        return [work.above.full(0, lanes)] * STRIP
    top = 2 * j * lanes
    column = [work.above.load(top + lanes, lanes), work.above.load(top, lanes)]
    for _, delete, *_ in strip:
        column.append(column[-1] + delete)
    work.above.store(top, column[-1])
    work.above.store(top + lanes, column[-2])
    return column, column


def _next_savings(downs: Any, strip: Any, work: Workspace, at: Vector) -> list[Vector]:
    lanes, steps = lanes_of(work), []
    across = work.above.load(2 * (at + lanes), lanes)
    for (profile, *_), down in zip(strip, downs):
        down, across = formulas.saving_cell(
            xp, work.profile.load(profile + at, lanes), down, across
        )
        steps.append(down)
    work.above.store(2 * (at + lanes), across)
    return steps


@lanewise
def _next_column(state: Any, strip: Any, prices: Any, work: Any, first: Vector, j: Vector) -> Any:
    lanes = lanes_of(work)
    at = j * lanes
    if in_savings(work):
        return _next_savings(state, strip, work, at)
    (last, before_last), top, count = state, 2 * (at + lanes), len(prices.periods)
    # Unknown to LLVM, so that sums go to the idle multipliers.
    one = (prices.other >= 0).to(prices.other.dtype)
    insert, symbols = work.inserts.load(at, lanes), work.symbols.load(at, lanes)
    others = [work.attributes.load((j * count + k) * lanes, lanes) for k in range(count)]
    column = [work.above.load(top + lanes, lanes), work.above.load(top, lanes)]
    for row, (profile, delete, symbol, before, attributes) in enumerate(strip):
        substitute = work.profile.load(profile + at, lanes)
        for x, y, period in zip(attributes, others, prices.periods):
            charge = formulas.apart(NotNegative, x, y, period) * one
            substitute += (
                charge
                if prices.only_different is None
                else xp.where(symbols == symbol, 0.0, charge)
            )
        value = formulas.cell(
            NotNegative, last[row + 1], column[-1], last[row + 2], substitute, delete, insert
        )
        if prices.transpose is not None:
            earlier = work.symbols.load(xp.maximum(at - lanes, 0), lanes)
            swapped = (symbols == before) & (earlier == symbol) & (j > first)
            value = xp.where(swapped, xp.minimum(value, before_last[row] + prices.transpose), value)
        column.append(value)
    work.above.store(top, column[-1])
    if prices.transpose is not None:
        work.above.store(top + lanes, column[-2])
    return column, last


@lanewise
def _end_strip(state: Any, strip: Any, work: Any) -> None:
    if in_savings(work):
        spared = sum(
            down.to(np.int32) - delete.to(np.int32) for down, (_, delete, *_) in zip(state, strip)
        )
        work.totals.add(lanes_of(work), spared)


def _distances(work: Workspace, width: Vector) -> Vector:
    lanes = lanes_of(work)
    if in_savings(work):
        return work.totals.load(0, lanes) - work.totals.load(lanes, lanes)
    return work.above.load(width * 2 * lanes, lanes)


@lanewise
def _write(work: Any, width: Vector, out: Memory, at: Vector, count: Vector) -> None:
    out.store(at, _distances(work, width), count)


@lanewise
def _largest(work: Any, width: Vector, count: Vector) -> Vector:
    used = count.constant(list(range(lanes_of(work))), np.int32) < count
    return xp.across(xp.maximum, xp.where(used, _distances(work, width), 0)).to(np.float64)


@lanewise
def _row_start(work: Any, deleted: Vector, first: Vector) -> Any:
    """Where to start reading the last row, and the distances there. Savings are steps from its edge."""
    if in_savings(work):
        return first & 0, work.inserts.full(deleted, lanes_of(work))
    return first, work.above.load(2 * first * lanes_of(work), lanes_of(work))


@lanewise
def _along_row(cells: Vector, work: Any, j: Vector) -> Vector:
    """The distances in the last row, one column on."""
    above = work.above.load(2 * (j + 1) * cells.lanes, cells.lanes)
    if not in_savings(work):
        return above
    return cells + work.inserts.load(j * cells.lanes, cells.lanes) - above


@lanewise
def _any_within(cells: Vector, prices: Any, work: Any, j: Vector, bound: Vector) -> Vector:
    if prices.transpose is not None:
        before = work.above.load((2 * j + 1) * cells.lanes, cells.lanes)
        cells = xp.minimum(cells, before + prices.transpose)
    return xp.any_lane(cells <= bound)


@subroutine
def _all_beyond(prices: Any, work: Any, columns: Any, deleted: float, bound: float) -> bool:
    first, cells = _row_start(work, deleted, columns[0])
    for j in range(first, columns[1]):
        if _any_within(cells, prices, work, j, bound):
            return False
        cells = _along_row(cells, work, j)
    return not _any_within(cells, prices, work, columns[1], bound)


@inlined
def _fill(scorer: Any, rows: Any, width: int, band: Any, bound: float, stop: Any) -> None:
    """Those positions of a, until all lanes are past the bound."""
    (prices, work), (start, end), (left, right) = scorer, rows, band
    room = min(len(work.profile) // max(1, width * block_lanes(work)), len(work.owners))
    check, height = next_check(0) if bound < np.inf else end - start, _strip_height(prices)
    low, high = 0, 0
    for first in range(start, end, height):
        if stopped(stop):
            return
        if first - start >= check:
            check, deleted = next_check(first - start), 0.0
            for position in range(start, first):
                deleted += prices.a.gaps[position]
            if _all_beyond(prices, work, (low, high), deleted, bound):
                break
        if work.owners[0] + STRIP > room:
            forget_rows(work, np.int64(1))
        for position in range(first, min(first + STRIP, end)):
            if not work.row_of[prices.a.ids[position]]:
                add_row(prices, work, position, width)
        # A transposition looks one column further back.
        known, low = high, min(max(first - start - left - 1, 0), width)
        high = min(first - start + height + right, width)
        _extend_row(prices, work, known, high)
        strip = _read_strip(prices, work, first, start, end, width)
        state = _first_column(strip, work, low)
        for j in range(low, high):
            state = _next_column(state, strip, prices, work, low, j)
        _end_strip(state, strip, work)
    _extend_row(prices, work, high, width)


@subroutine
def score_block(
    scorer: Any, rules: Any, members: Any, lengths: Any, batch: Any, out: Any, stop: Any
) -> None:
    """Write the distances from each picked query to the choices `members` at its target.

    One that is past the pick's bound may come out as another that is. A pick with no bound first
    tries the band that those before it needed.
    """
    (prices, work), (picks, targets, bounds, picked), (shortest, width) = scorer, batch, lengths
    load_block(prices, work, members, width)
    needed = -1.0  # for each symbol of a pair
    for pick in range(picked):
        start, end = prices.a.offsets[picks[pick]], prices.a.offsets[picks[pick] + 1]
        bound, length = bounds[pick], end - start
        guesses = bound == np.inf and min(length, width) >= SHORTEST_TO_GUESS
        reach = needed * MARGIN * (length + width) if guesses and needed >= 0 else bound
        while True:
            _start_top(work, out, targets[pick])
            band = band_for(rules, reach * SLACK, length, shortest, width)
            _fill(scorer, (start, end), width, band, bound, stop)
            if not guesses:
                break
            largest = _largest(work, width, len(members))
            if largest <= reach or stopped(stop):
                needed = max(needed, largest / (length + width))
                break
            reach = largest
        _write(work, width, out, targets[pick], len(members))
