"""Measuring a large kernel problem, and choosing the rows to work on next.

`line` is (7, rows), with the fields below. PULLED is the kernel times the multipliers, and AGE the
last round in which a row was chosen.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.tiles import register_lanes
from fuzzytorch.backend.vector import Vector
from fuzzytorch.svm.kernels import formulas, pairs

TARGET, LOW, HIGH, ALPHA, PULLED, SQUARE, AGE = FIELDS = range(7)
UP, DOWN, KEYS, BEFORE, WORK_LINES = 0, 1, 2, 3, 5  # in `work`; BEFORE has the last UP and DOWN
LUCK = 1e-3  # the best luck is this many times less than the worst


@lanewise
def _nothing(line: Memory) -> Any:
    return [line.full(value, line.register_lanes) for value in (0, 0, 0, 0, *[-np.inf] * 4)]


@lanewise
def _add_rows(
    sums: Any, line: Memory, terms: Any, rows: Vector, at: Vector, work: Memory
) -> list[Vector]:
    (epsilon, b), count = terms, rows - at
    target, low, high, alpha, pulled = (
        line.load(field * rows + at, line.register_lanes, count) for field in FIELDS[:SQUARE]
    )
    residual, used = target - pulled - b, high > low
    loss = formulas.loss(xp, residual, epsilon, low, high)
    raising, lowering = pairs.offsets(epsilon, low, high, alpha)
    up, down = residual + raising, lowering - residual
    work.store(UP * rows + at, up, count)
    work.store(DOWN * rows + at, down, count)
    added = loss, loss - formulas.earned(xp, residual, epsilon, alpha), alpha * pulled, alpha
    depth, filled = (
        xp.where(used, v, -np.inf) for v in (target * residual, xp.abs(alpha) / (high - low))
    )
    return [
        *map(Vector.__add__, sums, added),
        *map(xp.maximum, sums[4:], (depth, filled, up, down)),
    ]


@lanewise
def _totals(sums: Any) -> Any:
    return [xp.across(Vector.__add__ if i < 4 else xp.maximum, v) for i, v in enumerate(sums)]


@kernel
def survey(line: Any, epsilon: float, b: float, work: Any) -> Any:
    """Four sums: of the losses, the shares of the gap, |w|^2 and the multipliers. Then four maxima.

    Those are how deep a row is in the margin, how full a box is, and the urges up and down, which
    are left in `work`.
    """
    sums, rows = _nothing(line), line.shape[1]
    for at in range(0, rows, register_lanes(line)):
        sums = _add_rows(sums, line, (epsilon, b), rows, at, work)
    return _totals(sums)


@subroutine
def _keep_largest(keys: Any, rows: Any, count: int, wanted: int) -> None:
    """Hoare's selection: moves the rows of the largest keys to the front."""
    first, last = 0, count - 1
    while first < last and first < wanted <= last:
        pivot, i, j = keys[(first + last) // 2], first, last
        while i <= j:
            while keys[i] > pivot:
                i += 1
            while keys[j] < pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], rows[i], rows[j] = keys[j], keys[i], rows[j], rows[i]
                i, j = i + 1, j - 1
        first, last = (first, j) if wanted <= j else (i, last)


@subroutine
def _luck(row: int, turn: int) -> float:
    mixed = (np.uint64(row) + (np.uint64(turn) << np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return LUCK / (LUCK + np.int64(mixed >> np.uint64(40)) / 2**24)


@kernel
def choose(line: Any, turn: int, terms: Any, work: Any, chosen: Any) -> int:
    """So many of the free rows that were chosen last, and of those whose urges pass their floors.

    The very worst tend to lie together, where a few steps cure them all, so luck has a say.
    """
    (staying, new, floors, recall), keys, ages, count = terms, work[KEYS], line[AGE], 0
    for row, alpha in enumerate(line[ALPHA]):
        if alpha and line[LOW, row] < alpha < line[HIGH, row]:
            keys[count], chosen[count] = ages[row] + _luck(row, turn) / 2, row
            count += 1
    _keep_largest(keys, chosen, count, staying)
    for side in range(3):
        for row in chosen[: min(count, new if side else staying)]:
            ages[row] = turn
        count = 0
        if side < 2:
            floor, before = floors[side], work[BEFORE + side]
            for row, urge in enumerate(work[side]):
                recalled, before[row] = recall * before[row], urge
                if recalled > max(urge, 0.0) and urge > -np.inf:
                    urge = recalled
                if urge > floor and ages[row] < turn:
                    keys[count], chosen[count] = urge * (_luck(row, turn) if urge > 0 else 1.0), row
                    count += 1
            _keep_largest(keys, chosen, count, new)
    for row, age in enumerate(ages):
        chosen[count] = row
        count += age == turn
    return count


@kernel
def gather(line: Any, rows: Any, terms: Any, state: Any) -> float:
    """Fills a state for `pairs`, with `held` of the intercept. Returns those rows' share of the gap."""
    (epsilon, held, b), gap = terms, 0.0
    for place, row in enumerate(rows):
        low, high, alpha = line[LOW, row], line[HIGH, row], line[ALPHA, row]
        residual = line[TARGET, row] - line[PULLED, row]
        for field, value in enumerate((low, high, alpha, residual - held, line[SQUARE, row])):
            state[field, place] = value
        gap += pairs.share_of_gap(epsilon, low, high, alpha, residual - b)
    return gap
