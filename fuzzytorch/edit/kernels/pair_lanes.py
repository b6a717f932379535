"""Separate pairs with any costs on the CPU, a pair to a lane: hard or soft, forward and backward.

Lanes run on past the ends of their pairs, over padding that costs 0. Each lane's answer is taken,
and its gradient enters, at its own last cell.
"""

from typing import Any, NamedTuple

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import formulas
from fuzzytorch.edit.kernels.pruning import RULED_OUT, next_check

NEGLIGIBLE = 1e-20  # a smaller share of the alignments would only make slow subnormal numbers


class Laid(NamedTuple):
    """One side of a block, or its gradient: (position, lane) or (position, attribute, lane)."""

    symbols: np.ndarray
    classes: np.ndarray
    gaps: np.ndarray
    matches: np.ndarray
    attributes: np.ndarray
    lengths: np.ndarray  # (lane,)


class Workspace(NamedTuple):
    a: Laid
    b: Laid
    row: np.ndarray  # of distances going forward, and of flow coming back
    line: np.ndarray  # this row's substitutions: their costs, or their gradients
    shares: np.ndarray | None  # (i, j, 2, lane) or empty; None for the hard distance
    bounds: np.ndarray  # for each pair, or empty; a distance past its bound may be left unwritten
    lane_bounds: np.ndarray
    width: tuple[int, ...]  # NARROW, WIDE or FOUR


def _width(work: Any) -> int:
    return work.row.register_lanes * len(work.width)


@lanewise
def _lanes(work: Any) -> Vector:
    return work.row.size.constant(_width(work))


@subroutine
def _lay(side: Any, ids: Any, pairs: Any, laid: Any) -> int:
    lanes, count, longest = len(laid.lengths), side.attributes.shape[1], 0
    for lane in range(lanes):
        laid.lengths[lane] = (
            side.offsets[pairs[lane] + 1] - side.offsets[pairs[lane]] if lane < len(pairs) else -1
        )
        longest = max(longest, laid.lengths[lane])
    for lane in range(lanes):
        start, length = side.offsets[pairs[min(lane, len(pairs) - 1)]], max(laid.lengths[lane], 0)
        for i in range(length):
            at, own = np.uint64(i * lanes + lane), np.uint64(start + i)
            if ids is not None:
                own = np.uint64(ids[own])
            laid.symbols[at], laid.classes[at] = side.symbols[own], side.classes[own]
            laid.gaps[at], laid.matches[at] = side.gaps[own], side.matches[own]
            for k in range(count):
                laid.attributes[(i * count + k) * lanes + lane] = side.attributes[own, k]
        for i in range(length, longest):
            at = np.uint64(i * lanes + lane)
            laid.classes[at] = laid.gaps[at] = laid.matches[at] = 0
            for k in range(count):
                laid.attributes[(i * count + k) * lanes + lane] = 0
    return longest


def _at(work: Any, memory: Any, position: Any) -> Vector:
    return memory.load(position * _width(work), _width(work))


def _attributes(work: Workspace, laid: Laid, position: Vector, count: int) -> list[Vector]:
    return [_at(work, laid.attributes, position * count + k) for k in range(count)]


def _equal(work: Workspace, i: Vector, j: Vector) -> Vector:
    return _at(work, work.a.symbols, i) == _at(work, work.b.symbols, j)


_get = lanewise(_at)


@lanewise
def _zero(work: Any) -> Vector:
    return work.row.full(0, _width(work))


@lanewise
def _put(memory: Memory, j: Vector, values: Vector) -> None:
    memory.store(j * values.lanes, values)


@lanewise
def _plus(values: Vector, memory: Memory, j: Vector) -> Vector:
    return values + memory.load(j * values.lanes, values.lanes)


@lanewise
def _next_cell(
    diagonal: Vector, left: Vector, tariff: Any, work: Any, i: Vector, j: Vector, kept: Vector
) -> Any:
    lanes, equal, count = _width(work), _equal(work, i, j), len(tariff.periods)
    cost = xp.where(equal, _at(work, work.a.matches, i), _at(work, work.line, j))
    for x, y, period in zip(
        _attributes(work, work.a, i, count), _attributes(work, work.b, j, count), tariff.periods
    ):
        charge = formulas.apart(xp, x, y, period)
        cost += charge if tariff.only_different is None else xp.where(equal, 0.0, charge)
    up = _at(work, work.row, j + 1)
    delete = _at(work, work.a.gaps, i)
    insert = _at(work, work.b.gaps, j)
    if work.shares is None:
        value = formulas.cell(xp, diagonal, left, up, cost, insert, delete)
    else:
        value, *shares = formulas.soft_minimum(xp, diagonal + cost, up + delete, left + insert)
        with xp.when(work.shares.size > 0):
            for way, share in enumerate(shares):
                work.shares.store((2 * kept + way) * lanes, share)
    work.row.store((j + 1) * lanes, value)
    return up, value


@lanewise
def _look_up(table: Memory, width: Vector, work: Any, i: Vector, j: Vector) -> None:
    entries = _at(work, work.a.classes, i) * width + _at(work, work.b.classes, j)
    work.line.store(j * entries.lanes, table.gather(entries))


@lanewise
def _any_within(work: Any, j: Vector) -> Vector:
    return xp.any_lane(_at(work, work.row, j) <= _at(work, work.lane_bounds, 0))


@subroutine
def _all_beyond(work: Any, pairs: Any, i: int, columns: int) -> bool:
    for lane, length in enumerate(work.a.lengths):
        work.lane_bounds[lane] = work.bounds[pairs[lane]] if length > i else RULED_OUT
    for j in range(columns + 1):  # noqa: SIM110 (Numba has no generator expressions)
        if _any_within(work, j):
            return False
    return True


@subroutine
def _forward(tariff: Any, work: Any, pairs: Any, first: int, out: Any, stop: Any) -> Any:
    """`first` is the cell at which the block's shares start."""
    rows = _lay(tariff.a, tariff.ids[0], pairs, work.a)
    columns = _lay(tariff.b, tariff.ids[1], pairs, work.b)
    lanes = _lanes(work)
    left = _zero(work)
    _put(work.row, 0, left)
    for j in range(columns):
        left = _plus(left, work.b.gaps, j)
        _put(work.row, j + 1, left)
    work.line[: columns * lanes] = tariff.table[0, 0]
    check = next_check(0) if len(work.bounds) else rows
    for i in range(rows + 1):
        for lane in range(len(pairs)):
            if work.a.lengths[lane] == i:
                out[pairs[lane]] = work.row[work.b.lengths[lane] * lanes + lane]
        if i == rows or stopped(stop):
            break
        if i == check:
            if _all_beyond(work, pairs, i, columns):
                break
            check = next_check(i)
        for j in range(columns if tariff.table.size > 1 else 0):
            _look_up(tariff.table, tariff.table.shape[1], work, i, j)
        diagonal = _get(work, work.row, 0)
        left = _plus(diagonal, work.a.gaps, i)
        _put(work.row, 0, left)
        for j in range(columns):
            kept = first + i * columns + j
            diagonal, left = _next_cell(diagonal, left, tariff, work, i, j, kept)
    return rows, columns


@kernel
def forward(tariff: Any, work: Any, blocks: Any, out: Any, stop: Any) -> None:
    """`blocks` is the pairs in order, and where each block starts among them and among the cells."""
    order, starts, firsts = blocks
    for block in range(len(starts) - 1):
        _forward(tariff, work, order[starts[block] : starts[block + 1]], firsts[block], out, stop)


class Slopes(NamedTuple):
    """One thread's gradients. Those of `a` and `b` are per unit of each lane's distance."""

    a: Laid
    b: Laid
    periods: np.ndarray  # (attribute, lane)
    weights: np.ndarray  # (lane,): the gradient that arrives at each distance


@lanewise
def _previous_cell(
    leftward: Vector,
    diagonal: Vector,
    tariff: Any,
    work: Any,
    slopes: Any,
    i: Vector,
    j: Vector,
    kept: Vector,
) -> Any:
    """Pass on the flow through a cell. What goes up is left in `row`, for the row above."""
    lanes, equal, count = _width(work), _equal(work, i, j), len(tariff.periods)
    flow = _at(work, work.row, j + 1) + leftward
    flow = xp.where(flow > NEGLIGIBLE, flow, 0.0)
    across, up, left = formulas.soft_flows(
        xp, flow, *(_at(work, work.shares, 2 * kept + way) for way in range(2))
    )
    work.row.store((j + 1) * lanes, up + diagonal)
    slopes.a.gaps.add(i * lanes, up)
    slopes.b.gaps.add(j * lanes, left)
    slopes.a.matches.add(i * lanes, xp.where(equal, across, 0.0))
    different = xp.where(equal, 0.0, across)
    work.line.store(j * lanes, different * _at(work, slopes.weights, 0))
    charged = across if tariff.only_different is None else different
    for k, (x, y) in enumerate(
        zip(_attributes(work, work.a, i, count), _attributes(work, work.b, j, count))
    ):
        period = np.inf if tariff.periods[k] is None else tariff.periods[k]
        by_x, by_period = formulas.apart_slopes(xp, x, y, period, charged)
        slopes.a.attributes.add((i * count + k) * lanes, by_x)
        slopes.b.attributes.add((j * count + k) * lanes, -by_x)
        slopes.periods.add(k * lanes, by_period)
    return left, across


@lanewise
def _first_cell(
    leftward: Vector, diagonal: Vector, row: Memory, deletes: Memory, i: Vector
) -> None:
    flow = row.load(0, leftward.lanes) + leftward
    deletes.add(i * flow.lanes, flow)
    row.store(0, flow + diagonal)


@subroutine
def _enter(work: Any, i: int) -> None:
    for lane in range(len(work.a.lengths)):
        if work.a.lengths[lane] == i:
            work.row[work.b.lengths[lane] * len(work.a.lengths) + lane] += 1


@subroutine
def _collect(side: Any, pairs: Any, laid: Any, weights: Any, longest: int) -> None:
    """Move a block's gradients to their positions in `side`, and leave zeros."""
    lanes, count = len(weights), side.attributes.shape[1]
    for lane in range(len(pairs)):
        start = side.offsets[pairs[lane]]
        for i in range(side.offsets[pairs[lane] + 1] - start):
            at, own = np.uint64(i * lanes + lane), np.uint64(start + i)
            side.gaps[own] = laid.gaps[at] * weights[lane]
            side.matches[own] = laid.matches[at] * weights[lane]
            for k in range(count):
                side.attributes[start + i, k] = (
                    laid.attributes[(i * count + k) * lanes + lane] * weights[lane]
                )
    laid.gaps[: longest * lanes] = 0
    laid.matches[: longest * lanes] = 0
    laid.attributes[: longest * count * lanes] = 0


@kernel
def backward(
    tariff: Any,
    work: Any,
    blocks: Any,
    kept: bool,
    arriving: Any,
    slopes: Any,
    found: Any,
    stop: Any,
) -> None:
    """`found` is (a, b, table, periods, distances); the table and the periods are added to.

    Unless all blocks' shares were `kept`, each block goes forward again.
    """
    (a, b, table, periods, distances), (order, starts, firsts) = found, blocks
    lanes, width, size = _lanes(work), tariff.table.shape[1], tariff.table.size
    # A power of two: neighbouring lanes then need not wait for each other.
    copies = len(table) // size
    for block in range(len(starts) - 1):
        pairs = order[starts[block] : starts[block + 1]]
        if kept:
            first = firsts[block]
            rows, columns = (
                _lay(tariff.a, tariff.ids[0], pairs, work.a),
                _lay(tariff.b, tariff.ids[1], pairs, work.b),
            )
        else:
            first = np.int64(0)
            rows, columns = _forward(tariff, work, pairs, first, distances, stop)
        for lane in range(lanes):
            slopes.weights[lane] = arriving[pairs[lane]] if lane < len(pairs) else 0
        work.row[: (columns + 1) * lanes] = 0
        for i in range(rows - 1, -1, -1):
            if stopped(stop):
                return
            _enter(work, i + 1)
            leftward = diagonal = _zero(work)
            for j in range(columns - 1, -1, -1):
                leftward, diagonal = _previous_cell(
                    leftward, diagonal, tariff, work, slopes, i, j, first + i * columns + j
                )
            _first_cell(leftward, diagonal, work.row, slopes.a.gaps, i)
            olds, news, line = work.a.classes[i * lanes :], work.b.classes, work.line
            for at in range(0, columns * lanes, lanes):
                for lane in range(len(pairs)):
                    cell = np.uint64(at + lane)
                    table[
                        np.uint32(olds[lane] * width + news[cell] + (lane & copies - 1) * size)
                    ] += line[cell]
        _enter(work, np.int64(0))
        leftward = _zero(work)
        for j in range(columns - 1, -1, -1):
            leftward = _plus(leftward, work.row, j + 1)
            _put(slopes.b.gaps, j, _plus(leftward, slopes.b.gaps, j))
        _collect(a, pairs, slopes.a, slopes.weights, rows)
        _collect(b, pairs, slopes.b, slopes.weights, columns)
        for at in range(len(periods) * lanes):
            periods[at // lanes] += slopes.periods[at] * slopes.weights[at % lanes]
            slopes.periods[at] = 0
