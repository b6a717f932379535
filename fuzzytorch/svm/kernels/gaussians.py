"""The RBF kernel between dense float64 rows on the CPU, finished while a tile is in the cache."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fuzzytorch.backend import tiles
from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import VECTOR_BYTES, WIDE, Memory, lanewise
from fuzzytorch.backend.scratch import scratch
from fuzzytorch.backend.team import ALONE, Team, take_turns, team_for
from fuzzytorch.backend.threads import share
from fuzzytorch.backend.vector import Vector

MOST_FEATURES = 512  # past this a block leaves the cache, and a library's product is as quick
LANES, ROWS = VECTOR_BYTES // 8, 4 * tiles.TILE
REAL = np.dtype(np.float64)


@lanewise
def _finish(products: Memory, row: Vector, squares: Any, rate: Vector, target: Any) -> None:
    (own, others, first), (out, width, line, weights, count) = squares, target
    apart = others.load(first, LANES, count) + own - 2 * products.load(row * LANES)
    # A row too long to square is like no other, and a row with NaN passes that on.
    values = xp.where(own == own, xp.exp2(xp.maximum(0.0, apart) * rate), own)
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
                _finish(products, row, squares, rate, target)


@kernel
def _fill(team: Team, job: Any) -> None:
    take_turns(team, _turn, job)


def fill(sides: Any, gamma: float, out: np.ndarray, weights: np.ndarray | None = None) -> None:
    """out[i, j] = exp(-gamma |x_i - y_j|^2), for two pairs of (rows, their squared lengths).

    With `weights` for the x_i, only the weighted sum of those lines is added to a single one.
    """
    left, right = sides
    (count, features), rate = right[0].shape, -gamma / math.log(2)
    seconds = 2e-11 * (len(left[0]) + ROWS) * count * (features + 25)
    team = team_for(seconds, count // LANES)

    def work(pieces: Iterator[tuple[int, int]]) -> None:
        workspace = scratch("gaussians", team[2] * (features + ROWS) * LANES, REAL)
        for piece in pieces:
            _fill(team, (left, right, rate, piece, workspace, weights, out))

    share(work, count, seconds if team is ALONE else 0.0, multiple=LANES)
