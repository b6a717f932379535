"""From what a CPU kernel counted to the result: scaled, normalised, and marked if past the cutoff."""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.problem import BY_LONGER, PLAIN, Problem

LANES = 16

# (scale, normalisation, limit, whether results are float32, denominator)
Rule = tuple[float, int, float, bool, float]


def rule_of(problem: Problem) -> Rule:
    scale = problem.counting.cost if problem.counting else 1.0
    single = problem.result is np.float32
    return scale, problem.normalisation, problem.limit, single, float(problem.denominator)


def _divisor(rule: Any, a: Vector, b: Vector) -> Vector:
    both = xp.where(rule[1] == BY_LONGER, xp.maximum(a, b), a + b)
    return xp.where(rule[1] == PLAIN, 1, xp.maximum(both, 1)).to(np.int32).to(np.float64) * rule[4]


def _distance(rule: Any, counted: Vector, *lengths: Vector) -> Vector:
    """Without the pair's lengths, only if the divisor is 1."""
    value = counted.to(np.float64) * rule[0]
    value = value / _divisor(rule, *lengths) if lengths else value
    return xp.where(rule[3], value.to(np.float32).to(np.float64), value)


divisor, distance = lanewise(_divisor), lanewise(_distance)


@lanewise
def _finish_some(rule: Any, beyond: Vector, arrays: Any, at: Vector, *places: Vector) -> None:
    (counts, a, b, out), (i, j, count, every_pair) = arrays, places

    def lengths(offsets: Memory, first: Vector, count: Vector) -> Vector:
        return offsets.load(first + 1, LANES, count) - offsets.load(first, LANES, count)

    def write(*both: Vector) -> None:
        value = _distance(rule, counts.load(at, LANES, count), *both)
        out.store(at, xp.where(value > rule[2], beyond, value), count)

    with xp.when(divided := (rule[1] != PLAIN) | (rule[4] != 1.0)):
        own = lengths(a, i, xp.where(every_pair, 0, count))
        write(xp.where(every_pair, a[i + 1] - a[i], own), lengths(b, j, count))
    with xp.when(~divided):
        write()


@lanewise
def _cut_off(beyond: Vector, arrays: Any, at: Vector, count: Vector) -> None:
    arrays[3].store(at, xp.minimum(arrays[0].load(at, LANES, count), beyond), count)


@kernel
def finish(rule: Any, beyond: float, arrays: Any, columns: int, first: int, stop: int) -> None:
    """`arrays` is (counts, a's offsets, b's offsets, out); `out` may lie over `counts`."""
    if (
        rule[0] == rule[4] == 1 and rule[1] == PLAIN and beyond < 2**31
    ):  # whole numbers, only cut off
        for at in range(first, stop, LANES):
            _cut_off(beyond, arrays, at, stop - at)
        return
    while first < stop:
        i, j = divmod(first, columns) if columns else (first, first)
        count = min(stop - first, columns - j) if columns else stop - first
        for k in range(0, count, LANES):
            row = i if columns else i + k
            _finish_some(rule, beyond, arrays, first + k, row, j + k, count - k, columns > 0)
        first += count
