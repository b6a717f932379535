"""From prototype scores to the gradient of cross-entropy, in one pass. Each SIMD lane is a row."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, prepared, subroutine
from fuzzytorch.backend.lanes import VECTOR_BYTES, WIDE, Memory, lanewise
from fuzzytorch.backend.scratch import aligned_empty
from fuzzytorch.backend.team import Team, take_turns, team_for_step
from fuzzytorch.backend.tiles import lanes_of
from fuzzytorch.backend.vector import Vector

LOG2_E = math.log2(math.e)
# Times the least grade, anything smaller would be a slow subnormal number.
LEAST_GRADIENT, LEAST_SHARE = 2.0**-40, -40.0

# A `spot` is (array, position, rows): the lanes past so many rows belong to others.


@lanewise
def _read(spot: Any) -> Vector:
    array, at, rows = spot
    return array.load(at, None, rows)


@lanewise
def _all(array: Memory, value: Vector) -> Vector:
    return array.full(value)


@lanewise
def _larger(a: Vector, b: Vector) -> Vector:
    return xp.maximum(a, b)


@lanewise
def _add_share(total: Vector, spot: Any, best: Vector, sharpness: Vector) -> Vector:
    """Replace scores by exp(sharpness * (score - best))."""
    array, at, rows = spot
    share = xp.exp2(
        xp.maximum((array.load(at, None, rows) - best) * (sharpness * LOG2_E), LEAST_SHARE)
    )
    array.store(at, share, rows)
    return total + share


@lanewise
def _soft_maximum(best: Vector, total: Vector, sharpness: Vector) -> Vector:
    return best + xp.log2(total) * (1 / LOG2_E / sharpness)


@lanewise
def _keep(spot: Any, values: Vector) -> None:
    array, at, rows = spot
    array.store(at, values, rows)


@lanewise
def _class_gradient(share: Vector, total: Vector, rows: Any, label: Vector) -> Vector:
    labels, weights = rows
    chance = share / total
    return xp.where(labels == label, chance - 1, chance) * weights


@lanewise
def _quotient(a: Vector, b: Vector) -> Vector:
    return a / b


@lanewise
def _scaled(shares: Vector, factor: Vector) -> Vector:
    gradient = shares * factor
    return xp.where(xp.abs(gradient) < LEAST_GRADIENT, 0.0, gradient)


@subroutine
def _misfit_turn(turn: int, turns: int, job: Any) -> None:
    scores, shape, labels, weights, sharpnesses, workspace = job
    sharpness = sharpnesses[0]
    prototypes, classes, heads, rows = shape
    lanes, gap = lanes_of(scores, WIDE), classes * heads * rows
    blocks = (rows + lanes - 1) // lanes
    maxima, totals = 2 * turn * classes * lanes, (2 * turn + 1) * classes * lanes
    zero, one, lowest = _all(scores, 0.0), _all(scores, 1.0), _all(scores, -np.inf)
    for unit in range(heads * blocks * turn // turns, heads * blocks * (turn + 1) // turns):
        head, row = unit // blocks, unit % blocks * lanes
        count = rows - row
        given = _read((labels, row, count)), _read((weights, head * rows + row, count))
        top = lowest
        for c in range(classes):
            first = (c * heads + head) * rows + row
            best = _read((scores, first, count))
            if prototypes > 1:
                for p in range(1, prototypes):
                    best = _larger(best, _read((scores, first + p * gap, count)))
                total = zero
                for p in range(prototypes):
                    total = _add_share(total, (scores, first + p * gap, count), best, sharpness)
                _keep((workspace, totals + c * lanes, lanes), total)
                best = _soft_maximum(best, total, sharpness)
            _keep((workspace, maxima + c * lanes, lanes), best)
            top = _larger(top, best)
        total = zero
        for c in range(classes):
            total = _add_share(total, (workspace, maxima + c * lanes, lanes), top, 1.0)
        for c in range(classes):
            first = (c * heads + head) * rows + row
            factor = _class_gradient(_read((workspace, maxima + c * lanes, lanes)), total, given, c)
            if prototypes > 1:
                factor = _quotient(factor, _read((workspace, totals + c * lanes, lanes)))
            for p in range(prototypes):
                spot = (scores, first + p * gap, count)
                _keep(spot, _scaled(_read(spot) if prototypes > 1 else one, factor))


@kernel
def _misfit(team: Team, job: Any) -> None:
    take_turns(team, _misfit_turn, job)


def misfit_call(
    scores: np.ndarray,
    shape: tuple[int, ...],
    labels: np.ndarray,
    weights: np.ndarray,
    sharpness: np.ndarray,
) -> Callable[[], None]:
    """A call that replaces scores by the gradient of their weighted sum of cross-entropies.

    `shape` is theirs: (prototypes, classes, heads, rows). `weights` is (heads, rows).
    """
    (_, classes, heads, rows), lanes = shape, VECTOR_BYTES // scores.itemsize
    team = team_for_step(scores.size * 1e-9, heads * -(-rows // lanes))
    workspace = aligned_empty(team[2] * 2 * classes * lanes, scores.dtype)
    return prepared(_misfit, team, (scores, shape, labels, weights, sharpness, workspace))
