"""Row-at-a-time work on the CPU: products with dense or CSR rows, and dual coordinate descent.

Each kernel takes `dense` (matrix, centre) and `sparse` (starts, columns, values), of which one is
None. Sums are in float64 whatever the data's type.
"""

from functools import partial
from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine, summing
from fuzzytorch.backend.lanes import WIDE, Memory, lanewise
from fuzzytorch.backend.tiles import lanes_of, prefetch, register_lanes
from fuzzytorch.backend.vector import Vector
from fuzzytorch.svm.kernels import formulas

ONE = np.uint64(1)
SPARSE_ROWS_TOGETHER = 512  # which find their common columns' weights in the cache
AHEAD = 4  # rows that are being fetched while one is worked on
# Longer steps speed a slow descent and slow a quick one, so they start after this many passes.
OVERSTEP, PASSES_BEFORE_OVERSTEP = 1.5, 12
# A penalised intercept's own size would shorten every step, so it is used only when so few rows move.
FEW_MOVING = 64
# Taking up that size makes it jump. After a jump this near to the last, it keeps the size for good.
CYCLING = 0.95
SETTLED_BY = 2.0  # a row rests when its residual is this many times the typical violation

# The fields of a descent's state. GAP is the latest relative gap; WHOLE_GAP and WHOLE_VISITS are the
# absolute gap and the visits as they were when all rows were last in play.
INTERCEPT, BALANCE, DUAL, IN_PLAY, RHO, GENTLE = range(6)
RESTING, LAST_JUMP, WHOLE_GAP, WHOLE_VISITS, GAP, VISITS = range(6, 12)


@partial(subroutine, fastmath={"contract"})
def _sparse_dot(sparse: Any, i: int, w: Any) -> float:
    """Two plain sums. LLVM would vectorise one with gathers, which takes twice as long."""
    starts, columns, values = sparse
    at, end, even, odd = np.uint64(starts[i]), np.uint64(starts[i + 1]), 0.0, 0.0
    while at + ONE < end:
        even += values[at] * w[np.uint32(columns[at])]
        odd += values[at + ONE] * w[np.uint32(columns[at + ONE])]
        at += ONE + ONE
    if at < end:
        even += values[at] * w[np.uint32(columns[at])]
    return even + odd


@summing
def _dot(dense: Any, sparse: Any, i: int, w: Any) -> float:
    total = 0.0
    if dense is not None:
        row, centre = dense[0][i], dense[1]
        for j in range(len(row)):
            total += (row[j] - centre[j]) * w[j]
    if sparse is not None:
        total += _sparse_dot(sparse, i, w)
    return total


@subroutine
def _add(dense: Any, sparse: Any, i: int, scale: float, w: Any) -> None:
    if dense is not None:
        row, centre = dense[0][i], dense[1]
        for j in range(len(row)):
            w[j] += scale * (row[j] - centre[j])
    if sparse is not None:
        starts, columns, values = sparse
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            w[np.uint32(columns[at])] += scale * values[at]


@lanewise
def _add_scaled(out: Memory, start: Vector, scale: Vector, values: Memory, at: Vector) -> None:
    out.add(start, values.load(at, values.register_lanes) * scale)


@subroutine
def _fetch(dense: Any, sparse: Any, soon: int, later: int) -> None:
    if dense is not None:
        width = dense[0].shape[1]
        for j in range(0, min(width, 128), 8):
            prefetch(dense[0], soon * width + j)
    if sparse is not None:
        starts, columns, values = sparse
        prefetch(starts, later)
        for at in range(starts[soon], min(starts[soon + 1], starts[soon] + 128), 8):
            prefetch(values, at)
            prefetch(columns, at)


@kernel
def scores(
    dense: Any, sparse: Any, first: int, last: int, weights: Any, wanted: Any, out: Any
) -> None:
    """`wanted` is empty for all rows; the others get 0."""
    step = 1 if sparse is None else SPARSE_ROWS_TOGETHER
    for top in range(first, last, step):
        for k in range(len(weights)):
            for i in range(top, min(top + step, last)):
                own = not wanted.size or wanted[k, i]
                out[k, i] = _dot(dense, sparse, i, weights[k]) if own else 0.0


@lanewise
def _no_scores(out: Memory) -> Vector:
    return out.full(0)


@lanewise
def _add_weights(total: Vector, weights: Memory, at: Vector, count: Vector, x: Vector) -> Vector:
    return total + weights.load(at, None, count) * x


@lanewise
def _store_scores(out: Memory, at: Vector, total: Vector, count: Vector) -> None:
    out.store(at, total, count)


@kernel
def scores_by_row(sparse: Any, first: int, last: int, weights: Any, out: Any) -> None:
    """Many lines at once: `weights` is (features, lines) and `out` is (rows, lines)."""
    (starts, columns, values), lines = sparse, weights.shape[1]
    for i in range(first, last):
        for k in range(0, lines, lanes_of(out, WIDE)):
            total = _no_scores(out)
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                total = _add_weights(total, weights, columns[at] * lines + k, lines - k, values[at])
            _store_scores(out, i * lines + k, total, lines - k)


@kernel
def copy_rows(sparse: Any, rows: Any, out: Any) -> None:
    """`out` already has its starts."""
    for place, i in enumerate(rows):
        for step in range(out[0][place + 1] - out[0][place]):
            at, to = np.uint64(sparse[0][i] + step), np.uint64(out[0][place] + step)
            out[1][to], out[2][to] = sparse[1][at], sparse[2][at]


@kernel
def pull(dense: Any, sparse: Any, first: int, last: int, alphas: Any, out: Any) -> None:
    for i in range(first, last):
        for k in range(len(alphas)):
            if alphas[k, i]:
                _add(dense, sparse, i, alphas[k, i], out[k])


@summing
def _square(dense: Any, sparse: Any, i: int) -> float:
    total = 0.0
    if dense is not None:
        row, centre = dense[0][i], dense[1]
        for j in range(len(row)):
            total += (row[j] - centre[j]) ** 2
    if sparse is not None:
        for at in range(np.uint64(sparse[0][i]), np.uint64(sparse[0][i + 1])):
            total += np.float64(sparse[2][at]) ** 2
    return total


@kernel
def squares(dense: Any, sparse: Any, first: int, last: int, out: Any) -> None:
    for i in range(first, last):
        out[i] = _square(dense, sparse, i)


@subroutine
def _add_square(dense: Any, sparse: Any, i: int, sign: float, lower: Any, row: Any) -> None:
    """Row i, with a 1 after it, times itself; `lower` need be right only on and below its diagonal."""
    last = len(lower) - 1
    if dense is not None:
        for j in range(last):
            row[j] = dense[0][i, j] - dense[1][j]
        row[last] = 1.0
        for j in range(last + 1):
            for at in range(0, j + 1, register_lanes(row)):
                _add_scaled(lower, j * lower.shape[1] + at, sign * row[j], row, at)
    if sparse is not None:
        starts, columns, values = sparse
        for at in range(starts[i], starts[i + 1]):
            line, value = lower[columns[at]], sign * values[at]
            for other in range(np.uint64(starts[i]), np.uint64(at + 1)):
                line[np.uint32(columns[other])] += value * values[other]
            lower[last, columns[at]] += value
        lower[last, last] += sign


@kernel
def track_products(dense: Any, sparse: Any, free: Any, held: Any, lower: Any, row: Any) -> None:
    """Bring each problem's products from the rows `held` to those now `free`. Lines are whole vectors."""
    for k in range(len(free)):
        now, before, count, changes = free[k], held[k], 0, 0
        for i in range(len(now)):
            count, changes = count + now[i], changes + (now[i] ^ before[i])
        if 2 * changes > count:  # starting again is about as quick, and sheds old rounding
            before[:] = False
            lower[k][:] = 0.0
        for i in range(len(now)):
            if now[i] != before[i]:
                _add_square(dense, sparse, i, 1.0 if now[i] else -1.0, lower[k], row)
                before[i] = now[i]


@lanewise
def _improve(
    alpha: Vector, residual: Vector, rate: Vector, widths: Any, low: Vector, high: Vector
) -> Any:
    """The best multiplier with all others fixed, and this row's share of the gap before that."""
    epsilon, past = widths
    aim = residual + xp.where(high > 0, past, -past)
    best, _ = formulas.multiplier(xp, alpha + rate * aim, rate * epsilon, low, high)
    return best, formulas.loss(xp, residual, epsilon, low, high) - formulas.earned(
        xp, residual, epsilon, alpha
    )


@subroutine
def _shuffle(order: Any, count: int, seed: Any) -> Any:
    for i in range(count - 1):
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = i + np.int64((seed >> np.uint64(32)) * np.uint64(count - i) >> np.uint64(32))
        order[i], order[j] = order[j], order[i]
    return seed


@kernel
def descend(
    dense: Any, sparse: Any, rows: Any, w: Any, order: Any, terms: Any, state: Any, visits: int
) -> bool:
    """Visit about so many rows, or stop and return True when the gap seems small enough.

    `rows` is (rows, 5): target, low, high, multiplier and squared length. Within a pass the intercept
    acts as a feature of squared size `rho`; after it, it is pushed towards where `ridge` times it is
    the sum of the multipliers. `state` has the fields that are named above.
    """
    epsilon, ridge, relative, absolute, past = terms
    b, balance, dual, resting = state[INTERCEPT], state[BALANCE], state[DUAL], state[RESTING]
    count, rho, gentle = np.int64(state[IN_PLAY]), state[RHO], state[GENTLE]
    seed, done = np.uint64(visits + count), False
    while visits > 0 and not done:
        seed, whole = _shuffle(order, count, seed), count == len(order)
        visits, state[VISITS] = visits - count - 16, state[VISITS] + count + 16
        overstep = OVERSTEP if state[VISITS] > PASSES_BEFORE_OVERSTEP * len(order) else 1.0
        gap, violation, moved, kept = 0.0, 0.0, 1, 0
        for place in range(count):
            i = order[place]
            soon = order[min(place + AHEAD, count - 1)]
            later = order[min(place + 2 * AHEAD, count - 1)]
            prefetch(rows, later * 5)
            _fetch(dense, sparse, soon, later)
            alpha, curvature = rows[i, 3], rows[i, 4] + rho
            residual = rows[i, 0] - b - _dot(dense, sparse, i, w)
            best, share = _improve(
                alpha, residual, overstep / curvature, (epsilon, past), rows[i, 1], rows[i, 2]
            )
            change = best - alpha
            if change:
                _add(dense, sparse, i, change, w)
                rows[i, 3], b, balance, gap = best, b + rho * change, balance + change, gap + share
                dual += change * (residual - change * curvature / 2)
                dual -= epsilon * (abs(best) - abs(alpha))
                violation, moved = violation + (abs(residual) - epsilon) ** 2, moved + 1
            elif (abs(residual) - epsilon) ** 2 > resting:
                continue
            order[place], order[kept] = order[kept], i
            kept += 1
        excess = balance - ridge * b
        gap += excess**2 / (2 * ridge) if ridge else rho * excess**2 + abs(excess) * (moved == 1)
        if (few := ridge > 0 and moved < FEW_MOVING) and rho == gentle:
            if abs(excess) > max(CYCLING * state[LAST_JUMP], ridge):
                gentle = 1 / ridge
            state[LAST_JUMP] = abs(excess)
        rho = 1 / ridge if few else gentle
        b, dual = b + rho * excess, dual - rho * excess**2 * (1 - ridge * rho / 2)
        allowed = max(relative * dual, absolute)
        state[GAP] = gap / dual if dual > 0 else np.inf
        done, count, resting = whole and gap <= allowed, kept, SETTLED_BY**2 * violation / moved
        if whole:
            state[WHOLE_GAP], state[WHOLE_VISITS] = gap, state[VISITS]
        elif (
            gap <= max(allowed / 2, state[WHOLE_GAP] / 30)
            or moved == 1
            or state[VISITS] > state[WHOLE_VISITS] + 10 * len(order)
        ):
            count = len(order)
    state[INTERCEPT], state[BALANCE], state[DUAL] = b, balance, dual
    state[IN_PLAY], state[RHO], state[GENTLE], state[RESTING] = count, rho, gentle, resting
    return done
