"""Descent on a Gram matrix, two multipliers at a time, chosen by Fan, Chen and Lin's rule.

`state` is (6, places): epsilon, low, high, multiplier, residual and squared length. After the real rows
comes one that is orthogonal to them and stands for a penalised intercept, then immovable padding.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES, Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.svm.kernels import formulas

EPSILON, LOW, HIGH, ALPHA, RESIDUAL, SQUARE = range(6)
LANES = REGISTER_BYTES // 4
STEPS_A_CHECK = 32


def _urges(epsilon: Any, low: Any, high: Any, alpha: Any, residual: Any) -> Any:
    """What the dual gains by raising a multiplier, and what it loses by lowering it."""
    up = xp.where(
        alpha < high, xp.where(alpha < 0, residual + epsilon, residual - epsilon), -np.inf
    )
    return up, xp.where(
        alpha > low, xp.where(alpha > 0, residual - epsilon, residual + epsilon), np.inf
    )


def _fields(state: Memory, places: Vector, at: Vector) -> list[Vector]:
    return [state.load(field * places + at, LANES) for field in range(6)]


def _gram_row(gram: Memory, rows: Vector, i: Vector, at: Vector) -> Vector:
    return gram.load(i * rows + at, LANES, xp.where(i < rows, rows - at, 0))


def _better(best: Any, values: Vector, at: Vector) -> Any:
    return xp.maximum(values, best[0]), xp.where(values > best[0], at, best[1])


@lanewise
def _nothing(state: Memory) -> Any:
    return state.full(-np.inf, LANES), state.size.constant(0).spread(LANES)


@lanewise
def _winner(best: Any) -> Any:
    value, places = xp.across(xp.maximum, best[0]), best[1] + best[1].constant(list(range(LANES)))
    return value, xp.across(xp.maximum, xp.where(best[0] == value, places, 0))


@lanewise
def _update_and_rank(
    best: Any, state: Memory, gram: Memory, sizes: Any, step: Any, at: Vector
) -> Any:
    (rows, places), (i, j, change) = sizes, step
    *fields, residual, _ = _fields(state, places, at)
    residual -= change * (_gram_row(gram, rows, i, at) - _gram_row(gram, rows, j, at))
    state.store(RESIDUAL * places + at, residual)
    return _better(best, _urges(*fields, residual)[0], at)  # type: ignore[call-arg]


@lanewise
def _rank_partner(
    best: Any, state: Memory, gram: Memory, sizes: Any, i: Vector, up: Vector, at: Vector
) -> Any:
    rows, places = sizes
    *fields, square = _fields(state, places, at)
    lead = xp.maximum(up - _urges(*fields)[1], 0.0)
    apart = square + state[SQUARE * places + i] - 2 * _gram_row(gram, rows, i, at)
    return _better(best, lead * lead / xp.maximum(apart, 1e-12 * square + 1e-300), at)


@lanewise
def _down(epsilon: Vector, low: Vector, high: Vector, alpha: Vector, residual: Vector) -> Vector:
    return _urges(epsilon, low, high, alpha, residual)[1]


@lanewise
def _share_of_gap(
    epsilon: Vector, low: Vector, high: Vector, alpha: Vector, residual: Vector
) -> Vector:
    return formulas.loss(xp, residual, epsilon, low, high) - formulas.earned(
        xp, residual, epsilon, alpha
    )


@subroutine
def _intercept_and_gap(state: Any, rows: int, epsilon: float, ridge: float, up: float) -> Any:
    down = np.inf
    for k in range(rows):
        own = state[EPSILON, k], state[LOW, k], state[HIGH, k], state[ALPHA, k], state[RESIDUAL, k]
        down = min(down, _down(*own))
    intercept = state[RESIDUAL, rows]
    down = min(down, intercept) if ridge else down
    b = (up + down) / 2 if abs(up + down) < np.inf else up if up > -np.inf else down
    gap = ridge * (b - intercept) ** 2 / 2
    for k in range(rows):
        gap += _share_of_gap(
            epsilon, state[LOW, k], state[HIGH, k], state[ALPHA, k], state[RESIDUAL, k] - b
        )
    return b, gap


@kernel
def descend(gram: Any, state: Any, terms: Any, dual: float, steps: int) -> Any:
    """Returns whether the gap seems small enough, the intercept, the dual objective and the steps taken."""
    (epsilon, ridge, relative, absolute), rows, places = terms, len(gram), state.shape[1]
    sizes, i, j, change, taken = (rows, places), np.int64(0), np.int64(0), 0.0, 0
    while True:
        best = _nothing(state)
        for at in range(0, places, LANES):
            best = _update_and_rank(best, state, gram, sizes, (i, j, change), at)
        up, i = _winner(best)
        best = _nothing(state)
        for at in range(0, places, LANES):
            best = _rank_partner(best, state, gram, sizes, i, up, at)
        gain, j = _winner(best)
        if taken % STEPS_A_CHECK == 0 or taken >= steps or not gain > 0:
            b, gap = _intercept_and_gap(state, rows, epsilon, ridge, up)
            done = gap <= max(relative * dual, absolute) or not gain > 0
            if done or taken >= steps:
                return done, b, dual, taken
        a_i, a_j = state[ALPHA, i], state[ALPHA, j]
        lead = up - _down(state[EPSILON, j], state[LOW, j], state[HIGH, j], a_j, state[RESIDUAL, j])
        # A step stops at 0, where the slope changes.
        ceiling = 0.0 if a_i < 0 and i < rows else state[HIGH, i]
        floor = 0.0 if a_j > 0 and j < rows else state[LOW, j]
        change = min(gain / lead, ceiling - a_i, a_j - floor)
        state[ALPHA, i] = ceiling if change == ceiling - a_i else a_i + change
        state[ALPHA, j] = floor if change == a_j - floor else a_j - change
        if ridge:
            state[RESIDUAL, rows] = -state[ALPHA, rows] / ridge
        dual, taken = dual + change * lead * (1 - change * lead / gain / 2), taken + 1
