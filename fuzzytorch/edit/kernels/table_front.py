"""Costs by symbol for one pair on the CPU: a wavefront, with a row of the table to a lane.

The last lane has a strip's top row, and each lower row is one column behind. Lanes start infinite,
and so stay until the front reaches them. Rows past the end are free to delete and cannot be
substituted, so they pass the last row down unchanged.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, recast
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import formulas
from fuzzytorch.edit.kernels.pruning import any_within

LANES = 16


def line_size(columns: int) -> int:
    """A workspace has three such lines: b's symbols, its insertions, and the row above the strip."""
    return columns + 2 * LANES


_line_size = inlined(line_size)


@lanewise
def _read_strip(prices: Any, top: Vector, left: Vector) -> Any:
    """Each row's deletion, its symbol in b, its row of `dense`, and what to add to a substitution."""
    a, upwards = prices.a, range(LANES - 1, -1, -1)
    ids = a.ids.load(top, LANES, left).to(np.int32).shuffle(upwards)
    deletes = a.gaps.load(top, LANES, left).shuffle(upwards)
    barrier = xp.where(ids.constant(list(upwards)) < left, a.gaps.full(0, LANES), np.inf)
    return deletes, prices.same.gather(ids), ids, barrier


@lanewise
def _start_front(row: Memory) -> Any:
    return [row.full(np.inf, LANES)] * 2


@lanewise
def _compared(prices: Any, strip: Any, symbols: Memory, j: Vector) -> Vector:
    return xp.where(symbols.load(j, LANES) == strip[1], 0.0, prices.other)


@lanewise
def _looked_up(prices: Any, strip: Any, symbols: Memory, j: Vector, width: Vector) -> Vector:
    return prices.dense.gather(strip[2] * width + symbols.load(j, LANES))


@lanewise
def _advance(front: Any, costs: Vector, strip: Any, inserts: Memory, row: Memory, j: Vector) -> Any:
    """One step, with the top row at column j."""
    (left, diagonal), (deletes, *_, barrier) = front, strip
    up = left.shuffle(range(1, LANES + 1), row[j + LANES - 1].spread(LANES))
    cells = formulas.cell(xp, diagonal, up, left, costs + barrier, deletes, inserts.load(j, LANES))
    row.store(j, cells.shuffle([0]))
    return cells, up


@inlined
def distance(prices: Any, spans: Any, bound: float, work: Any, stop: Any) -> Any:
    """Past the bound, it may come out as another that is."""
    a_start, rows, b_start, columns = spans
    size = _line_size(columns)
    symbols, inserts, row = recast(work[:size], np.int32), work[size:], work[2 * size :]
    work[: 3 * size] = 0
    for j in range(columns):
        at, own = np.uint64(j + LANES), np.uint64(b_start + j)
        symbols[at], inserts[at] = prices.b.ids[own], prices.b.gaps[own]
        row[at] = row[at - np.uint64(1)] + inserts[at]
    for done in range(0, rows, LANES):
        if stopped(stop) or not any_within(row[LANES - 1 : LANES + columns], bound):
            break
        strip, front = _read_strip(prices, a_start + done, rows - done), _start_front(row)
        for j in range(columns + LANES):
            if prices.plain:
                costs = _compared(prices, strip, symbols, j)
            else:
                costs = _looked_up(prices, strip, symbols, j, prices.dense.shape[1])
            front = _advance(front, costs, strip, inserts, row, j)
    return row[columns + LANES - 1]
