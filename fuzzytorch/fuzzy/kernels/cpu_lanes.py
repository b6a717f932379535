"""What the CPU kernels do to one vector of rows: the shared formulas, on SIMD lanes."""

from collections.abc import Iterator
from typing import Any

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.lanes import FOUR, Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.fuzzy.kernels import formulas
from fuzzytorch.fuzzy.kernels.layout import HIGH, LEFT, LEFT_RATE, LOW, POWER, RIGHT, RIGHT_RATE

# An `entry` is (table, sets, set): where to find one set's parameters.


def _read(entry: Any, *rows: int) -> list[Vector]:
    table, sets, index = entry
    return [table[row * sets + index] for row in rows]


def _load(values: Memory, at: Vector) -> Vector:
    return values.load(at, values.register_lanes * len(FOUR))


def _accumulate(d_table: Memory, entry: Any, rows: list[int], gradients: list[Vector]) -> None:
    _, sets, index = entry
    for row, gradient in zip(rows, gradients):
        d_table.add(row * sets + index, xp.sums([gradient]))


def _branches(code: Vector) -> Iterator[formulas.Profile]:
    for position, profile in enumerate(formulas.PROFILES.values()):
        with xp.when(code == position):
            yield profile


@lanewise
def normalise(source: Any, frame: Any, units: Memory, at: Vector, registers: Any) -> None:
    (values, start, count), (origin, scale) = source, frame
    x = values.load(start, units.register_lanes * len(registers), count)
    near = origin.to(x.dtype)
    units.store(at, formulas.normalise(x, near, (origin - near).to(x.dtype), scale.to(x.dtype)))


@lanewise
def hold(entry: Any, units: Memory, at: Vector, registers: Any) -> None:
    u = units.load(at, units.register_lanes * len(registers))
    units.store(at, formulas.hold(xp, u, *_read(entry, LOW, HIGH)))


@lanewise
def grade(
    code: Vector,
    entry: Any,
    units: Memory,
    source: Vector,
    grades: Memory,
    at: Vector,
    registers: Any,
) -> None:
    """The grades of values that `hold` has been applied to."""
    u = units.load(source, units.register_lanes * len(registers))
    for profile in _branches(code):
        edges = _read(entry, LEFT, RIGHT, LEFT_RATE, RIGHT_RATE)
        z, _, _ = formulas.distance(xp, profile.flanked, u, *edges)
        value = profile.grade(xp, z, *_read(entry, POWER))
        gives_zero = profile.grade is formulas.gaussian  # for a missing value, through `exp2`
        grades.store(at, value if gives_zero else xp.where(u == u, value, 0.0))


@lanewise
def grade_backward(
    code: Vector, entry: Any, d_table: Memory, column: Any, grades: Memory, at: Vector
) -> None:
    """Take the grades' gradients from `grades`, pass them on, and leave the grades there."""
    units, d_units, source = column
    raw = _load(units, source)
    present = raw == raw
    u = formulas.hold(xp, xp.where(present, raw, 0.0), *_read(entry, LOW, HIGH))
    d_grade = xp.where(present, _load(grades, at), 0.0)
    for profile in _branches(code):
        left, right, *rates, power = _read(entry, LEFT, RIGHT, LEFT_RATE, RIGHT_RATE, POWER)
        z, offset, rate = formulas.distance(xp, profile.flanked, u, left, right, *rates)
        value = profile.grade(xp, z, power)
        grades.store(at, xp.where(present, value, 0.0))
        if profile.slope:
            d_z = d_grade * profile.slope(xp, z, power, value)
            d_u, d_left, d_right, d_left_rate, d_right_rate = formulas.distance_gradients(
                xp, profile.flanked, d_z, u, left, right, offset, rate
            )
            d_units.add(source, d_u)
            _accumulate(d_table, entry, [LEFT, LEFT_RATE], [d_left, d_left_rate])
            if profile.flanked:
                _accumulate(d_table, entry, [RIGHT, RIGHT_RATE], [d_right, d_right_rate])
        if profile.power_slope:
            _accumulate(
                d_table, entry, [POWER], [d_grade * profile.power_slope(xp, z, power, value)]
            )


@lanewise
def hold_backward(entry: Any, d_table: Memory, column: Any, scale: Vector) -> None:
    """Send a column's gradient to the bound that held it, or else on towards x."""
    units, d_units, at = column
    d_u, d_low, d_high = formulas.hold_gradients(
        xp, _load(d_units, at), _load(units, at), *_read(entry, LOW, HIGH)
    )
    _accumulate(d_table, entry, [LOW, HIGH], [d_low, d_high])
    d_units.store(at, d_u * scale)


@lanewise
def keep_larger(totals: Memory, at: Vector, a: Vector, b: Vector, registers: Any) -> None:
    lanes = totals.register_lanes * len(registers)
    totals.store(at, xp.maximum(totals.load(a, lanes), totals.load(b, lanes)))


@lanewise
def clear(array: Memory, at: Vector, registers: Any) -> None:
    array.store(at, array.full(0, array.register_lanes * len(registers)))
