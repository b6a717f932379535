"""The RBF kernel between rows on the CPU, finished while a tile is in the cache."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fuzzytorch.backend import tiles
from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import VECTOR_BYTES, WIDE, Memory, lanewise
from fuzzytorch.backend.scratch import INT32, scratch
from fuzzytorch.backend.team import ALONE, Team, take_turns, team_for
from fuzzytorch.backend.threads import share
from fuzzytorch.backend.vector import Vector

MOST_FEATURES = 512  # past this a block leaves the cache, and a library's product is as quick
LANES, ROWS = VECTOR_BYTES // 8, 4 * tiles.TILE
REAL = np.dtype(np.float64)


@lanewise
def _line(table: Memory, row: Vector) -> Vector:
    return table.load(row.to(np.int64) * LANES)


@lanewise
def _finish(products: Vector, squares: Any, rate: Vector, target: Any) -> None:
    (own, others, first), (out, width, line, weights, count) = squares, target
    both = others.load(first, LANES, count) + own
    # A row too long to square is like no other, and a row with NaN passes that on.
    values = xp.where(both == both, xp.exp2(xp.maximum(0.0, both - 2 * products) * rate), both)
    if weights is None:
        out.store(line * width + first, values, count)
    else:
        out.store(first, out.load(first, LANES, count) + values * weights[line], count)


@subroutine
def _turn(turn: int, turns: int, job: Any) -> None:
    (left, left_squares), (right, right_squares), rate, (start, stop), workspace, weights, out = job
    (rows, features), blocks, zero = left.shape, (stop - start + LANES - 1) // LANES, np.int64(0)
    block = workspace[turn * (features + ROWS) * LANES :]
    products, lanes = block[features * LANES :], zero + LANES
    for index in range(blocks * turn // turns, blocks * (turn + 1) // turns):
        first = start + index * LANES
        count = min(LANES, stop - first)
        source = right, first * features, features, count, features
        tiles.transpose(source, (block, zero, lanes, lanes))
        for top in range(0, rows, ROWS):
            some = left, top * features, features, zero + 1, min(ROWS, rows - top), features
            tiles.multiply(some, block, products, lanes, lanes, np.bool_(False), WIDE)
            for row in range(min(ROWS, rows - top)):
                squares = left_squares[top + row], right_squares, first
                target = out, len(right), top + row, weights, count
                _finish(_line(products, row), squares, rate, target)


@kernel
def _fill(team: Team, job: Any) -> None:
    take_turns(team, _turn, job)


@lanewise
def _clear(table: Memory, row: Vector) -> None:
    table.store(row * LANES, table.full(0))


@lanewise
def _add_line(total: Vector, table: Memory, row: Vector, scale: Vector) -> Vector:
    return total + table.load(row.to(np.int64) * LANES) * scale


@subroutine
def _sparse_turn(turn: int, turns: int, job: Any) -> None:
    """A block of rows is spread over the lanes, in a line for each column that it has. Line 0 is zeros."""
    (left, left_squares), (right, right_squares), rate, (start, stop), workspace, weights, out = job
    (starts, columns, values), blocks = right, (stop - start + LANES - 1) // LANES
    table, line_of, zero = workspace[0][turn], workspace[1][turn], np.int64(0)
    _clear(table, zero)
    for index in range(blocks * turn // turns, blocks * (turn + 1) // turns):
        first = start + index * LANES
        count, lines = min(LANES, stop - first), zero
        for lane in range(count):
            for at in range(starts[first + lane], starts[first + lane + 1]):
                if not line_of[columns[at]]:
                    line_of[columns[at]] = lines = lines + 1
                    _clear(table, lines)
                table[line_of[columns[at]] * LANES + lane] = values[at]
        for row in range(len(left_squares)):
            total = _line(table, zero)
            for entry in range(np.uint64(left[0][row]), np.uint64(left[0][row + 1])):
                total = _add_line(total, table, line_of[np.uint32(left[1][entry])], left[2][entry])
            squares = left_squares[row], right_squares, first
            _finish(total, squares, rate, (out, len(right_squares), row, weights, count))
        for at in range(starts[first], starts[first + count]):
            line_of[columns[at]] = 0


@kernel
def _fill_sparse(team: Team, job: Any) -> None:
    take_turns(team, _sparse_turn, job)


def _sparse_workspace(turns: int, rows: Any, features: int) -> tuple[np.ndarray, np.ndarray]:
    """For each turn, a table and each column's line in it, which is 0 between blocks."""
    size = LANES * (min(LANES * int(np.diff(rows[0]).max(initial=0)), features) + 1)
    return (
        scratch("gaussians", turns * size, REAL)[: turns * size].reshape(turns, size),
        scratch("lines", turns * features, INT32)[: turns * features].reshape(turns, features),
    )


def fill(
    sides: Any, features: int, gamma: float, out: np.ndarray, weights: np.ndarray | None = None
) -> None:
    """out[i, j] = exp(-gamma |x_i - y_j|^2), for two pairs of (rows, their squared lengths).

    Rows are both dense float64, or both CSR's (starts, columns, values). With `weights` for the x_i,
    only the weighted sum of those lines is added to a single one.
    """
    (left, right), rate = sides, -float(gamma) / math.log(2)
    rows, count, sparse = len(left[1]), len(right[1]), isinstance(left[0], tuple)
    seconds = 2e-11 * (rows + ROWS) * count * (25 if sparse else features + 25)
    if sparse:
        seconds += 1e-10 * len(left[0][1]) * count + 1e-8 * len(right[0][1])
    team = team_for(seconds, count // LANES)

    def work(pieces: Iterator[tuple[int, int]]) -> None:
        workspace = (
            _sparse_workspace(team[2], right[0], features)
            if sparse
            else scratch("gaussians", team[2] * (features + ROWS) * LANES, REAL)
        )
        for piece in pieces:
            job = left, right, rate, piece, workspace, weights, out
            (_fill_sparse if sparse else _fill)(team, job)

    share(work, count, seconds if team is ALONE else 0.0, multiple=LANES)
