"""Laying out a block of choices, one to a lane, for `table_lanes`.

A block's *profile* has a row for each query symbol: its substitution cost against every position of
every choice. Rows are made when first needed. Short choices are padded with positions that are free
to insert and impossible to substitute. Small integer costs use a uint8 profile of savings.
"""

from typing import Any, NamedTuple

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES, lanewise
from fuzzytorch.backend.vector import Vector

BLOCK_BYTES = 2 * REGISTER_BYTES
MOST_LISTED_TO_COMPARE = 16  # past this, looking costs up lane by lane is faster
NO_SYMBOL = -1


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


def lanes_of(work: Workspace) -> int:
    return BLOCK_BYTES // work.profile.dtype.itemsize


def in_savings(work: Workspace) -> bool:
    return work.profile.dtype == np.uint8


@lanewise
def block_lanes(work: Any) -> Vector:
    return work.profile.size.constant(lanes_of(work))


@lanewise
def _unlisted_costs(work: Any, at: Vector, other: Vector) -> Vector:
    return xp.where(work.symbols.load(at, lanes_of(work)) == NO_SYMBOL, np.inf, other)


@lanewise
def _with_listed(costs: Vector, work: Any, at: Vector, symbol: Vector, cost: Vector) -> Vector:
    return xp.where(work.symbols.load(at, costs.lanes) == symbol, cost, costs)


@lanewise
def _looked_up(work: Any, at: Vector) -> Vector:
    return work.lookup.gather(work.symbols.load(at, lanes_of(work)) + 1)


@lanewise
def _store_profile(work: Any, row_start: Vector, at: Vector, costs: Vector, delete: Vector) -> None:
    if in_savings(work):
        costs = xp.maximum(work.inserts.load(at, costs.lanes) + delete - costs, 0.0).to(np.int32)
    work.profile.store(row_start + at, costs)


@subroutine
def add_row(prices: Any, work: Any, position: int, width: int) -> None:
    """Make the row of the query symbol at `position`, or with -1 the row for padding."""
    lanes = block_lanes(work)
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
def forget_rows(work: Any, keep: int) -> None:
    for row in range(1, work.owners[0]):
        work.row_of[work.owners[row]] = 0
    work.owners[0] = keep


@lanewise
def _count_insertions(work: Any, j: Vector) -> None:
    if in_savings(work):
        work.totals.add(0, work.inserts.load(j * lanes_of(work), lanes_of(work)).to(np.int32))


@subroutine
def load_block(prices: Any, work: Any, members: Any, width: int) -> None:
    b, lanes, count = prices.b, block_lanes(work), len(prices.periods)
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
    forget_rows(work, np.int64(0))
    add_row(prices, work, np.int64(-1), width)
