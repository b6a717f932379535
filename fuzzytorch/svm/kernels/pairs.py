"""Descent on a Gram matrix, two multipliers at a time, chosen by Fan, Chen and Lin's rule.

`state` has the fields below for each place. After the real rows comes one that is orthogonal to them and
stands for a penalised intercept, then immovable padding. A row's urge is what the dual gains by moving its
multiplier: its residual plus RAISING, or LOWERING less its residual. At a wall those are minus infinity.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES, Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.svm.kernels import formulas

LOW, HIGH, ALPHA, RESIDUAL, SQUARE, RAISING, LOWERING = FIELDS = range(7)
LANES = REGISTER_BYTES // 4
STEPS_A_CHECK = 32


def empty_state(rows: int, ridge: float, total: float) -> np.ndarray:
    """`total` is the sum of all multipliers, also of rows that are not among these."""
    state = np.zeros((len(FIELDS), (rows // LANES + 1) * LANES))
    if ridge:
        state[:RAISING, rows] = -np.inf, np.inf, -total, total / ridge, 1 / ridge
    return state


def offsets(epsilon: Any, low: Any, high: Any, alpha: Any) -> Any:
    """RAISING and LOWERING."""
    return (
        xp.where(alpha < high, xp.where(alpha < 0, epsilon, -epsilon), -np.inf),
        xp.where(alpha > low, xp.where(alpha > 0, epsilon, -epsilon), -np.inf),
    )


@lanewise
def _set_offsets(state: Memory, sizes: Any, epsilon: Vector, at: Vector) -> None:
    rows, places = sizes
    own = (state[field * places + at] for field in (LOW, HIGH, ALPHA))
    found = offsets(xp.where(at < rows, epsilon, 0.0), *own)
    state[RAISING * places + at], state[LOWERING * places + at] = found


def _gram_row(gram: Memory, rows: Vector, i: Vector, at: Vector) -> Vector:
    return gram.load(i * rows + at, LANES, xp.where(i < rows, rows - at, 0))


@lanewise
def _nothing(state: Memory, value: Vector) -> Any:
    """The best so far, as a fraction, and where its vector starts."""
    return state.full(value, LANES), state.full(1, LANES), state.size.constant(0).spread(LANES)


@lanewise
def _winner(best: Any) -> Any:
    values, places = best[0] / best[1], best[2] + best[2].constant(list(range(LANES)))
    value = xp.across(xp.maximum, values)
    return value, xp.across(xp.maximum, xp.where(values == value, places, 0))


@lanewise
def _update_and_rank(
    best: Any, state: Memory, gram: Memory, sizes: Any, step: Any, at: Vector
) -> Any:
    (rows, places), (i, j, change) = sizes, step
    residual, raising = (state.load(field * places + at, LANES) for field in (RESIDUAL, RAISING))
    residual -= change * (_gram_row(gram, rows, i, at) - _gram_row(gram, rows, j, at))
    state.store(RESIDUAL * places + at, residual)
    urge = residual + raising
    return xp.maximum(urge, best[0]), best[1], xp.where(urge > best[0], at, best[2])


@lanewise
def _rank_partner(
    best: Any, state: Memory, gram: Memory, sizes: Any, i: Vector, up: Vector, at: Vector
) -> Any:
    """Fractions are compared without dividing, which would take longer than all the rest."""
    rows, places = sizes
    residual, square, lowering = (
        state.load(field * places + at, LANES) for field in (RESIDUAL, SQUARE, LOWERING)
    )
    lead = xp.maximum(lowering - residual + up, 0.0)
    apart = square + state[SQUARE * places + i] - 2 * _gram_row(gram, rows, i, at)
    own = lead * lead, xp.maximum(apart, 1e-12 * square + 1e-150), at
    better = own[0] * best[1] > best[0] * own[1]
    return [xp.where(better, new, old) for new, old in zip(own, best)]


@lanewise
def share_of_gap(
    epsilon: Vector, low: Vector, high: Vector, alpha: Vector, residual: Vector
) -> Vector:
    return formulas.loss(xp, residual, epsilon, low, high) - formulas.earned(
        xp, residual, epsilon, alpha
    )


@subroutine
def _intercept_and_gap(state: Any, rows: int, epsilon: float, ridge: float, up: float) -> Any:
    down = np.inf
    for k in range(rows + 1):
        down = min(down, state[RESIDUAL, k] - state[LOWERING, k])
    b = (up + down) / 2 if abs(up + down) < np.inf else up if up > -np.inf else down
    gap = ridge * (b - state[RESIDUAL, rows]) ** 2 / 2
    for k in range(rows):
        gap += share_of_gap(
            epsilon, state[LOW, k], state[HIGH, k], state[ALPHA, k], state[RESIDUAL, k] - b
        )
    return b, gap, up - down


@kernel
def descend(gram: Any, state: Any, terms: Any, dual: float, steps: int) -> Any:
    """Returns whether the gap seems small enough, the intercept, the dual objective and the steps taken."""
    (epsilon, ridge, relative, absolute, past), rows, places = terms, len(gram), state.shape[1]
    sizes, i, j, change, taken = (rows, places), np.int64(0), np.int64(0), 0.0, 0
    for at in range(places):
        _set_offsets(state, sizes, epsilon - past, at)
    while True:
        best = _nothing(state, -np.inf)
        for at in range(0, places, LANES):
            best = _update_and_rank(best, state, gram, sizes, (i, j, change), at)
        up, i = _winner(best)
        best = _nothing(state, 0.0)
        for at in range(0, places, LANES):
            best = _rank_partner(best, state, gram, sizes, i, up, at)
        gain, j = _winner(best)
        if taken % STEPS_A_CHECK == 0 or taken >= steps or not gain > 0:
            b, gap, violation = _intercept_and_gap(state, rows, epsilon, ridge, up)
            # Aiming past the margin leaves some gap that no step closes.
            settled = violation < past / 10 or not gain > 0
            done = gap <= max(relative * dual, absolute) or settled
            if done or taken >= steps:
                return done, b, dual, taken
        a_i, a_j = state[ALPHA, i], state[ALPHA, j]
        lead = state[LOWERING, j] - state[RESIDUAL, j] + up
        # A step stops at 0, where the slope changes.
        ceiling = 0.0 if a_i < 0 and i < rows else state[HIGH, i]
        floor = 0.0 if a_j > 0 and j < rows else state[LOW, j]
        change = min(gain / lead, ceiling - a_i, a_j - floor)
        state[ALPHA, i] = ceiling if change == ceiling - a_i else a_i + change
        state[ALPHA, j] = floor if change == a_j - floor else a_j - change
        for moved in (i, j):
            _set_offsets(state, sizes, epsilon - past, moved)
        if ridge:
            state[RESIDUAL, rows] = -state[ALPHA, rows] / ridge
        dual, taken = dual + change * lead * (1 - change * lead / gain / 2), taken + 1
