"""Any costs on the CPU: each SIMD lane is one choice, and a strip of query rows is in registers.

A block's *profile* has a row for each query symbol: its substitution cost against every position of
every choice. Rows are made when first needed. Short choices are padded with positions that are free
to insert and impossible to substitute, and short strips likewise, so no lane needs an exit.

Only the band that a bound allows is filled; a cell outside it is reached by gaps alone.

Small integer costs use a uint8 profile of savings, and `saving_cell`.
"""

from typing import Any, NamedTuple

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES, Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import formulas
from fuzzytorch.edit.kernels.pruning import SLACK, band_for, next_check

STRIP = 6 if REGISTER_BYTES == 64 else 4  # as many rows as the registers hold
BLOCK_BYTES = 2 * REGISTER_BYTES
MOST_LISTED_TO_COMPARE = 16  # past this, looking costs up lane by lane is faster
NO_SYMBOL = -1
SHORTEST_TO_GUESS, MARGIN = 24, 1.02


class Workspace(NamedTuple):
    """One thread's arrays. The first five are (position, lane)."""

    symbols: np.ndarray
    inserts: np.ndarray
    attributes: np.ndarray  # (position, attribute, lane)
    above: np.ndarray  # (position, 2, lane): the last two rows of the strip before
    profile: np.ndarray  # row 0 is for padding
    totals: np.ndarray  # (2, lane) for uint8: all insertions, and the savings so far
    row_of: np.ndarray  # a's symbols' rows in the profile, or 0
    owners: np.ndarray  # the symbol of each row; the first entry counts the rows in use
    lookup: np.ndarray  # a cost for each of b's symbols, after one for padding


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


def _lanes(work: Workspace) -> int:
    return BLOCK_BYTES // work.profile.dtype.itemsize


def _in_savings(work: Workspace) -> bool:
    return work.profile.dtype == np.uint8


@lanewise
def _block_lanes(work: Any) -> Vector:
    return work.profile.size.constant(_lanes(work))


@lanewise
def _unlisted_costs(work: Any, at: Vector, other: Vector) -> Vector:
    return xp.where(work.symbols.load(at, _lanes(work)) == NO_SYMBOL, np.inf, other)


@lanewise
def _with_listed(costs: Vector, work: Any, at: Vector, symbol: Vector, cost: Vector) -> Vector:
    return xp.where(work.symbols.load(at, costs.lanes) == symbol, cost, costs)


@lanewise
def _looked_up(work: Any, at: Vector) -> Vector:
    return work.lookup.gather(work.symbols.load(at, _lanes(work)) + 1)


@lanewise
def _store_profile(work: Any, row_start: Vector, at: Vector, costs: Vector, delete: Vector) -> None:
    if _in_savings(work):
        costs = xp.maximum(work.inserts.load(at, costs.lanes) + delete - costs, 0.0).to(np.int32)
    work.profile.store(row_start + at, costs)


@subroutine
def _add_profile_row(prices: Any, work: Any, position: int, width: int) -> None:
    """Make the row of the query symbol at `position`, or with -1 the row for padding."""
    lanes = _block_lanes(work)
    row = work.owners[0]
    first = 0
    last = 0
    other = prices.other
    delete = prices.other
    if position < 0:
        other = work.lookup[0]
    else:
        symbol, delete = prices.a.ids[position], prices.a.gaps[position]
        first, last = prices.starts[symbol], prices.starts[symbol + 1]
        work.row_of[symbol], work.owners[row] = row, symbol
    work.owners[0] = row + 1
    for entry in range(first, last):
        work.lookup[prices.listed[entry] + 1] = prices.costs[entry]
    for at in range(0, width * lanes, lanes):
        if last - first > MOST_LISTED_TO_COMPARE:
            costs = _looked_up(work, at)
        else:
            costs = _unlisted_costs(work, at, other)
            for entry in range(first, last):
                costs = _with_listed(costs, work, at, prices.listed[entry], prices.costs[entry])
        _store_profile(work, row * width * lanes, at, costs, delete)
    for entry in range(first, last):
        work.lookup[prices.listed[entry] + 1] = prices.other


@subroutine
def _forget_profile(work: Any, keep: int) -> None:
    for row in range(1, work.owners[0]):
        work.row_of[work.owners[row]] = 0
    work.owners[0] = keep


@lanewise
def _count_insertions(work: Any, j: Vector) -> None:
    if _in_savings(work):
        work.totals.add(0, work.inserts.load(j * _lanes(work), _lanes(work)).to(np.int32))


@subroutine
def _load_block(prices: Any, work: Any, members: Any, width: int) -> None:
    b, lanes, count = prices.b, _block_lanes(work), len(prices.periods)
    work.symbols[: width * lanes] = NO_SYMBOL
    work.inserts[: width * lanes] = work.attributes[: width * lanes * count] = 0
    for lane, member in enumerate(members):
        start = b.offsets[member]
        for j in range(b.offsets[member + 1] - start):
            at, own = np.uint64(j * lanes + lane), np.uint64(start + j)
            work.symbols[at], work.inserts[at] = b.ids[own], b.gaps[own]
            for k in range(count):
                work.attributes[(j * count + k) * lanes + lane] = b.attributes[own, k]
    work.totals[:lanes] = 0
    for j in range(width):
        _count_insertions(work, j)
    _forget_profile(work, np.int64(0))
    _add_profile_row(prices, work, np.int64(-1), width)


@lanewise
def _start_top(work: Any, out: Memory, at: Vector) -> None:
    # Each query's result is far from the last.
    for line in range(0, _lanes(work) + 1, out.register_lanes):
        out.prefetch(at + line)
    zero = work.above.full(0, _lanes(work))
    work.above.store(0, zero)
    work.totals.store(zero.lanes, work.totals.full(0, zero.lanes))


@lanewise
def _corner(work: Any, j: Vector) -> Vector:
    lanes = _lanes(work)
    return work.above.full(0, lanes) if _in_savings(work) else work.above.load(2 * j * lanes, lanes)


@lanewise
def _insert(corner: Vector, prices: Any, work: Any, j: Vector) -> Vector:
    top = (j + 1) * 2 * corner.lanes
    if not _in_savings(work):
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
                xp.where(real, work.row_of[symbol], 0) * width * _lanes(work),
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
    lanes = _lanes(work)
    if _in_savings(work):
        return [work.above.full(0, lanes)] * STRIP
    top = 2 * j * lanes
    column = [work.above.load(top + lanes, lanes), work.above.load(top, lanes)]
    for _, delete, *_ in strip:
        column.append(column[-1] + delete)
    work.above.store(top, column[-1])
    work.above.store(top + lanes, column[-2])
    return column, column


def _next_savings(downs: Any, strip: Any, work: Workspace, at: Vector) -> list[Vector]:
    lanes, steps = _lanes(work), []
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
    lanes = _lanes(work)
    at = j * lanes
    if _in_savings(work):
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
    if _in_savings(work):
        spared = sum(
            down.to(np.int32) - delete.to(np.int32) for down, (_, delete, *_) in zip(state, strip)
        )
        work.totals.add(_lanes(work), spared)


def _distances(work: Workspace, width: Vector) -> Vector:
    lanes = _lanes(work)
    if _in_savings(work):
        return work.totals.load(0, lanes) - work.totals.load(lanes, lanes)
    return work.above.load(width * 2 * lanes, lanes)


@lanewise
def _write(work: Any, width: Vector, out: Memory, at: Vector, count: Vector) -> None:
    out.store(at, _distances(work, width), count)


@lanewise
def _largest(work: Any, width: Vector, count: Vector) -> Vector:
    used = count.constant(list(range(_lanes(work))), np.int32) < count
    return xp.across(xp.maximum, xp.where(used, _distances(work, width), 0)).to(np.float64)


@lanewise
def _row_start(work: Any, deleted: Vector, first: Vector) -> Any:
    """Where to start reading the last row, and the distances there. Savings are steps from its edge."""
    if _in_savings(work):
        return first & 0, work.inserts.full(deleted, _lanes(work))
    return first, work.above.load(2 * first * _lanes(work), _lanes(work))


@lanewise
def _along_row(cells: Vector, work: Any, j: Vector) -> Vector:
    """The distances in the last row, one column on."""
    above = work.above.load(2 * (j + 1) * cells.lanes, cells.lanes)
    if not _in_savings(work):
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
    room = min(len(work.profile) // max(1, width * _block_lanes(work)), len(work.owners))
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
            _forget_profile(work, np.int64(1))
        for position in range(first, min(first + STRIP, end)):
            if not work.row_of[prices.a.ids[position]]:
                _add_profile_row(prices, work, position, width)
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
    _load_block(prices, work, members, width)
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
