"""Triton kernels. A thread grades one set at a time for several rows, and keeps its sums in registers.

Each launch covers the sets of one profile, so no thread evaluates a shape that it does not need.
A tensor has one element for each thread, and a thread's rows are a tuple: Triton's versions spread
a 2-D tile over threads differently, and one way loads every set four times as often.
"""

import triton
import triton.language as tl
from triton.language import tensor as Value

from fuzzytorch.backend.triton_jit import device_function
from fuzzytorch.fuzzy.kernels import formulas, layout

_normalise = device_function(formulas.normalise)
_hold = device_function(formulas.hold)
_hold_gradients = device_function(formulas.hold_gradients)
_distance = device_function(formulas.distance)
_distance_gradients = device_function(formulas.distance_gradients)

_BY_PROFILE = tl.constexpr(layout.BY_PROFILE)
_RUN_START, _RUN_LENGTH = tl.constexpr(layout.RUN_START), tl.constexpr(layout.RUN_LENGTH)
_SIZES = ["rows", "row_stride", "columns", "sets", "first", "end", "outputs"]


@triton.jit
def _read_shape(table: Value, chosen: Value, sets: Value) -> Value:
    left, right = tl.load(table + chosen), tl.load(table + sets + chosen)
    left_rate, right_rate = tl.load(table + 4 * sets + chosen), tl.load(table + 5 * sets + chosen)
    return left, right, left_rate, right_rate, tl.load(table + 6 * sets + chosen)


@triton.jit
def _read_column(
    frame: Value, table: Value, column: Value, chosen: Value, columns: Value, sets: Value,
    READING: tl.constexpr,
) -> Value:  # fmt: skip
    """The origin in two parts, the scale, and the bounds that all of a column's sets share."""
    exact, scale = tl.load(frame + column), tl.load(frame + columns + column)
    origin = exact.to(READING)
    low, high = tl.load(table + 2 * sets + chosen), tl.load(table + 3 * sets + chosen)
    return origin, (exact - origin).to(READING), scale.to(READING), low, high


@triton.jit
def _read_weights(
    weight: Value, chosen: Value, used: Value, sets: Value, output: Value, outputs: Value,
    OUTPUTS: tl.constexpr,
) -> Value:  # fmt: skip
    """Past the last output, it repeats."""
    found = ()
    for k in tl.static_range(OUTPUTS):
        line = weight + tl.minimum(output + k, outputs - 1) * sets
        found = found + (tl.load(line + chosen, used, 0.0),)
    return found


@triton.jit(do_not_specialize=_SIZES)
def forward_kernel(
    x: Value, frame: Value, table: Value, members: Value, weight: Value, out: Value,
    rows: Value, row_stride: Value, column_stride: Value, columns: Value, sets: Value,
    first: Value, end: Value, outputs: Value,
    GRADE: tl.constexpr, FLANKED: tl.constexpr, ADD: tl.constexpr, READING: tl.constexpr,
    TEAMS: tl.constexpr, LANES: tl.constexpr, DEPTH: tl.constexpr, OUTPUTS: tl.constexpr,
) -> None:  # fmt: skip
    """A team of `LANES` threads has `DEPTH` rows, and shares out the runs from `first` to `end`.

    With no `OUTPUTS` they are single sets, so that neighbouring grades are stored together.
    """
    XP: tl.constexpr = tl
    dtype: tl.constexpr = table.dtype.element_ty
    thread, output = tl.arange(0, TEAMS * LANES), tl.program_id(1) * OUTPUTS
    lane, top = thread % LANES, tl.program_id(0).to(tl.int64) * DEPTH * TEAMS + thread // LANES
    zero, totals = tl.zeros(thread.shape, dtype), ()
    for _ in tl.static_range(DEPTH * OUTPUTS):
        totals = totals + (zero,)
    while first < end:
        real, slot = first + lane < end, tl.minimum(first + lane, end - 1)
        start = tl.load(members + (_RUN_START if OUTPUTS else _BY_PROFILE) * sets + slot)
        start, column = start.to(tl.int32), tl.load(members + start)
        origin, rest, scale, low, high = _read_column(
            frame, table, column, start, columns, sets, READING
        )
        units = ()
        for r in tl.static_range(DEPTH):
            line = x + tl.minimum(top + r * TEAMS, rows - 1) * row_stride
            raw = _normalise(
                tl.load(line + column * column_stride).to(READING), origin, rest, scale
            )
            units = units + (_hold(XP, raw.to(dtype), low, high),)
        level, length, longest = 0, 1, 1
        if OUTPUTS:  # runs are in order of length
            lengths = members + _RUN_LENGTH * sets
            length = tl.load(lengths + slot).to(tl.int32)
            longest = tl.load(lengths + tl.minimum(first + LANES, end) - 1).to(tl.int32)
        while level < longest:
            chosen, sums = start + tl.minimum(level, length - 1), ()
            left, right, left_rate, right_rate, power = _read_shape(table, chosen, sets)
            if OUTPUTS:
                used = real & (level < length)
                weights = _read_weights(weight, chosen, used, sets, output, outputs, OUTPUTS)
            for r in tl.static_range(DEPTH):
                z = _distance(XP, FLANKED, units[r], left, right, left_rate, right_rate)[0]
                grade, row = (
                    tl.where(units[r] == units[r], GRADE(XP, z, power), 0.0),
                    top + r * TEAMS,
                )
                for k in tl.static_range(OUTPUTS):
                    sums = sums + (totals[r * OUTPUTS + k] + grade * weights[k],)
                if not OUTPUTS:
                    tl.store(out + row * sets + chosen, grade, (row < rows) & real)
            totals = sums
            level += 1
        first += LANES
    for r in tl.static_range(DEPTH):
        for base in tl.static_range(0, OUTPUTS, LANES):  # each lane stores an output
            score, row, own = zero, top + r * TEAMS, output + base + lane
            for k in tl.static_range(base, min(base + LANES, OUTPUTS)):
                total = tl.sum(totals[r * OUTPUTS + k].reshape(TEAMS, LANES), 1, keep_dims=True)
                total = total.broadcast_to(TEAMS, LANES).reshape(TEAMS * LANES)
                score = tl.where(lane == k - base, total, score)
            inside = (row < rows) & (own < outputs) & (lane < OUTPUTS)
            if ADD:
                score += tl.load(out + row * outputs + own, inside, 0.0)
            tl.store(out + row * outputs + own, score, inside)


@triton.jit(do_not_specialize=_SIZES)
def backward_kernel(
    x: Value, frame: Value, table: Value, members: Value, weight: Value, d_out: Value,
    d_x: Value, partial: Value,
    rows: Value, row_stride: Value, column_stride: Value, columns: Value, sets: Value,
    first: Value, end: Value, outputs: Value,
    GRADE: tl.constexpr, SLOPE: tl.constexpr, POWER_SLOPE: tl.constexpr, FLANKED: tl.constexpr,
    D_X: tl.constexpr, READING: tl.constexpr,
    LANES: tl.constexpr, DEPTH: tl.constexpr, OUTPUTS: tl.constexpr,
) -> None:  # fmt: skip
    """A thread sums over its program's share of the rows, for one set and one tile of outputs.

    Gradients are linear in `d_out`, so each tile of outputs adds its own part to the table's.
    """
    XP: tl.constexpr = tl
    dtype: tl.constexpr = table.dtype.element_ty
    slot, output = (
        first + tl.program_id(0) * LANES + tl.arange(0, LANES),
        tl.program_id(2) * OUTPUTS,
    )
    real, chosen = slot < end, tl.load(members + _BY_PROFILE * sets + tl.minimum(slot, end - 1))
    column = tl.load(members + chosen)
    origin, rest, scale, low, high = _read_column(
        frame, table, column, chosen, columns, sets, READING
    )
    left, right, left_rate, right_rate, power = _read_shape(table, chosen, sets)
    zero, d_weights = tl.zeros((LANES,), dtype), ()
    d_left, d_right, d_low, d_high, d_left_rate, d_right_rate, d_power = (
        zero, zero, zero, zero, zero, zero, zero
    )  # fmt: skip
    for _ in tl.static_range(OUTPUTS):
        d_weights = d_weights + (zero,)
    if OUTPUTS:
        weights = _read_weights(weight, chosen, real, sets, output, outputs, OUTPUTS)
    top = tl.program_id(1).to(tl.int64) * DEPTH
    while top < rows:
        for r in tl.static_range(DEPTH):
            row = tl.minimum(top + r, rows - 1)
            value = tl.load(x + row * row_stride + column * column_stride).to(READING)
            raw = _normalise(value, origin, rest, scale).to(dtype)
            present = (raw == raw) & (slot < tl.where(top + r < rows, end, 0))
            u = _hold(XP, tl.where(present, raw, 0.0), low, high)
            z, offset, rate = _distance(XP, FLANKED, u, left, right, left_rate, right_rate)
            grade, sums = tl.where(present, GRADE(XP, z, power), 0.0), ()
            d_grade = zero if OUTPUTS else tl.load(d_out + row * sets + chosen)
            for k in tl.static_range(OUTPUTS):
                upstream = tl.load(d_out + row * outputs + output + k, output + k < outputs, 0.0)
                d_grade += upstream * weights[k]
                sums = sums + (d_weights[k] + upstream * grade,)
            d_grade, d_weights = tl.where(present, d_grade, 0.0), sums
            if SLOPE is not None:
                d_z = d_grade * SLOPE(XP, z, power, grade)
                d_u, by_left, by_right, by_left_rate, by_right_rate = _distance_gradients(
                    XP, FLANKED, d_z, u, left, right, offset, rate
                )
                d_raw, by_low, by_high = _hold_gradients(XP, d_u, raw, low, high)
                d_left, d_left_rate = d_left + by_left, d_left_rate + by_left_rate
                d_low, d_high = d_low + by_low, d_high + by_high
                if FLANKED:
                    d_right, d_right_rate = d_right + by_right, d_right_rate + by_right_rate
                if D_X:
                    target = d_x + row * columns + column
                    tl.atomic_add(target, d_raw * scale.to(dtype), present, sem="relaxed")
            if POWER_SLOPE is not None:
                d_power += d_grade * POWER_SLOPE(XP, z, power, grade)
        top += tl.num_programs(1) * DEPTH
    program = tl.program_id(1).to(tl.int64) * tl.num_programs(2) + tl.program_id(2)
    lines = (d_left, d_right, d_low, d_high, d_left_rate, d_right_rate, d_power) + d_weights
    for k in tl.static_range(7 + OUTPUTS):
        tl.store(partial + (program * (7 + OUTPUTS) + k) * sets + chosen, lines[k], real)
