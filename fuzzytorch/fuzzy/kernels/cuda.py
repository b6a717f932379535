"""Triton kernels. A (rows, sets) tile of grades lives in registers and feeds a matrix product.

Each launch covers the sets of one profile, so no thread evaluates a shape that it does not need.
"""

from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor as Value

from fuzzytorch.backend.triton_jit import device_function, on_device_of
from fuzzytorch.fuzzy.kernels import formulas
from fuzzytorch.fuzzy.kernels.layout import BY_PROFILE, COLUMN, PROFILE_NAMES, Layout, reading_type
from fuzzytorch.fuzzy.kernels.plain import best_of

_normalise = device_function(formulas.normalise)
_hold = device_function(formulas.hold)
_hold_gradients = device_function(formulas.hold_gradients)
_distance = device_function(formulas.distance)
_distance_gradients = device_function(formulas.distance_gradients)

BACKWARD_PROGRAMS = 1024
SCORES_AT_ONCE = 1 << 23  # held before the maximum over prototypes is taken


@triton.jit
def _read_sets(table: Value, sets: Value, chosen: Value) -> Value:
    at = table + chosen[None, :]
    return (
        tl.load(at),
        tl.load(at + sets),
        tl.load(at + 2 * sets),
        tl.load(at + 3 * sets),
        tl.load(at + 4 * sets),
        tl.load(at + 5 * sets),
        tl.load(at + 6 * sets),
    )


@triton.jit
def _read_units(
    x: Value,
    row_offset: Value,
    column_stride: Value,
    frame: Value,
    columns: Value,
    column: Value,
    dtype: Value,
) -> Value:
    raw = tl.load(x + row_offset[:, None] + (column * column_stride)[None, :])
    at = frame + column[None, :]
    origin, rest, scale = tl.load(at), tl.load(at + columns), tl.load(at + 2 * columns)
    return _normalise(raw.to(origin.dtype), origin, rest, scale).to(dtype)


@triton.jit(do_not_specialize=["rows", "columns", "sets", "count", "outputs"])
def forward_kernel(
    x: Value, frame: Value, table: Value, column_of: Value, order: Value, weight: Value, out: Value,
    rows: Value, row_stride: Value, column_stride: Value, columns: Value, sets: Value,
    count: Value, outputs: Value,
    GRADE: tl.constexpr, FLANKED: tl.constexpr, PROJECT: tl.constexpr, ADD: tl.constexpr,
    PRECISION: tl.constexpr, ROWS: tl.constexpr, SETS: tl.constexpr, OUTPUTS: tl.constexpr,
) -> None:  # fmt: skip
    XP: tl.constexpr = tl
    dtype = table.dtype.element_ty
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    output = tl.program_id(1).to(tl.int64) * OUTPUTS + tl.arange(0, OUTPUTS)
    row_offset = tl.minimum(row, rows - 1) * row_stride
    totals = tl.zeros((ROWS, OUTPUTS), dtype)
    first = 0
    while first < count:
        slot = first + tl.arange(0, SETS)
        chosen = tl.load(order + tl.minimum(slot, count - 1))
        left, right, low, high, left_rate, right_rate, power = _read_sets(table, sets, chosen)
        raw = _read_units(
            x, row_offset, column_stride, frame, columns, tl.load(column_of + chosen), dtype
        )
        z, _, _ = _distance(
            XP, FLANKED, _hold(XP, raw, low, high), left, right, left_rate, right_rate
        )
        grades = tl.where(raw == raw, GRADE(XP, z, power), 0.0)
        if PROJECT:
            used = (slot < count)[:, None] & (output < outputs)[None, :]
            matrix = tl.load(weight + output[None, :] * sets + chosen[:, None], used, 0.0)
            totals += tl.dot(grades, matrix, input_precision=PRECISION)
        else:
            wanted = (row < rows)[:, None] & (slot < count)[None, :]
            tl.store(out + row[:, None] * sets + chosen[None, :], grades, wanted)
        first += SETS
    if PROJECT:
        target = out + row[:, None] * outputs + output[None, :]
        inside = (row < rows)[:, None] & (output < outputs)[None, :]
        if ADD:
            totals += tl.load(target, inside, 0.0)
        tl.store(target, totals, inside)


@triton.jit(do_not_specialize=["rows", "columns", "sets", "count", "outputs"])
def backward_kernel(
    x: Value, frame: Value, table: Value, column_of: Value, order: Value, weight: Value, d_out: Value,
    d_x: Value, partial: Value,
    rows: Value, row_stride: Value, column_stride: Value, columns: Value, sets: Value,
    count: Value, outputs: Value,
    GRADE: tl.constexpr, SLOPE: tl.constexpr, POWER_SLOPE: tl.constexpr, FLANKED: tl.constexpr,
    PROJECT: tl.constexpr, D_X: tl.constexpr,
    PRECISION: tl.constexpr, ROWS: tl.constexpr, SETS: tl.constexpr, OUTPUTS: tl.constexpr,
) -> None:  # fmt: skip
    """A program sums over its share of the rows, for one tile of sets and one of outputs.

    Gradients are linear in `d_out`, so each tile of outputs adds its own part to the table's.
    """
    XP: tl.constexpr = tl
    dtype = table.dtype.element_ty
    slot = tl.program_id(0) * SETS + tl.arange(0, SETS)
    output = tl.program_id(2).to(tl.int64) * OUTPUTS + tl.arange(0, OUTPUTS)
    chosen = tl.load(order + tl.minimum(slot, count - 1))
    column = tl.load(column_of + chosen)
    left, right, low, high, left_rate, right_rate, power = _read_sets(table, sets, chosen)
    if PROJECT:
        used = (output < outputs)[:, None] & (slot < count)[None, :]
        matrix = tl.load(weight + output[:, None] * sets + chosen[None, :], used, 0.0)
    d_weight = tl.zeros((OUTPUTS, SETS), dtype)
    d_table = tl.zeros((8, SETS), dtype)
    line = tl.arange(0, 8)[:, None]
    first = tl.program_id(1).to(tl.int64) * ROWS
    while first < rows:
        row = first + tl.arange(0, ROWS)
        raw = _read_units(
            x, tl.minimum(row, rows - 1) * row_stride, column_stride, frame, columns, column, dtype
        )
        present = (raw == raw) & (row < rows)[:, None] & (slot < count)[None, :]
        u = _hold(XP, tl.where(present, raw, 0.0), low, high)
        z, offset, rate = _distance(XP, FLANKED, u, left, right, left_rate, right_rate)
        grades = GRADE(XP, z, power)
        if PROJECT:
            inside = (row < rows)[:, None] & (output < outputs)[None, :]
            upstream = tl.load(d_out + row[:, None] * outputs + output[None, :], inside, 0.0)
            d_weight += tl.dot(
                tl.trans(upstream), tl.where(present, grades, 0.0), input_precision=PRECISION
            )
            d_grades = tl.where(present, tl.dot(upstream, matrix, input_precision=PRECISION), 0.0)
        else:
            d_grades = tl.load(d_out + row[:, None] * sets + chosen[None, :], present, 0.0)
        if SLOPE is not None:
            d_z = d_grades * SLOPE(XP, z, power, grades)
            d_u, d_left, d_right, d_left_rate, d_right_rate = _distance_gradients(
                XP, FLANKED, d_z, u, left, right, offset, rate
            )
            d_raw, d_low, d_high = _hold_gradients(XP, d_u, raw, low, high)
            d_table = _add_total(d_table, line == 0, d_left)
            d_table = _add_total(d_table, line == 2, d_low)
            d_table = _add_total(d_table, line == 3, d_high)
            d_table = _add_total(d_table, line == 4, d_left_rate)
            if FLANKED:
                d_table = _add_total(d_table, line == 1, d_right)
                d_table = _add_total(d_table, line == 5, d_right_rate)
            if D_X:
                scale = tl.load(frame + 2 * columns + column[None, :]).to(dtype)
                tl.atomic_add(
                    d_x + row[:, None] * columns + column[None, :],
                    d_raw * scale,
                    present,
                    sem="relaxed",
                )
        if POWER_SLOPE is not None:
            d_table = _add_total(d_table, line == 6, d_grades * POWER_SLOPE(XP, z, power, grades))
        first += tl.num_programs(1) * ROWS
    program = tl.program_id(1).to(tl.int64) * tl.num_programs(2) + tl.program_id(2)
    own = partial + program * (8 + OUTPUTS) * sets + chosen[None, :]
    tl.store(own + line * sets, d_table, (slot < count)[None, :])
    tl.store(own + (8 + tl.arange(0, OUTPUTS))[:, None] * sets, d_weight, (slot < count)[None, :])


@triton.jit
def _add_total(d_table: Value, line: Value, gradient: Value) -> Value:
    return d_table + tl.where(line, tl.sum(gradient, 0)[None, :], 0.0)


def tiling(dtype: torch.dtype, outputs: int, backward: bool = False) -> dict[str, Any]:
    """The largest tiles that fit the registers of sm_90, or on some Triton versions all but a few."""
    single = dtype == torch.float32
    return {
        # Three TF32 products on the tensor cores give float32 accuracy.
        "PRECISION": "tf32x3" if single else "ieee",
        "ROWS": (64 if single else 32) // (2 if backward else 1),
        "SETS": 16,
        "OUTPUTS": (32 if backward else 64) if outputs > 16 and single else 16,
    }


def _launches(
    x: Tensor, frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None
) -> Iterator[tuple[formulas.Profile, tuple, tuple]]:
    """For each profile, the tensors and the sizes that both kernels take."""
    origin, scale = frame.to(reading_type(x, table))
    split = torch.stack([origin, (frame[0] - origin).to(origin.dtype), scale])
    matrix = table if weight is None else weight.contiguous()
    outputs = 0 if weight is None else len(weight)
    for key, order in zip(layout.profiles, layout.members[BY_PROFILE].split(layout.groups)):
        tensors = (x, split, table.contiguous(), layout.members[COLUMN], order, matrix)
        sizes = (len(x), *x.stride(), x.shape[1], table.shape[1], len(order), outputs)
        yield formulas.PROFILES[PROFILE_NAMES[key]], tensors, sizes


def forward(
    x: Tensor, frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None, maximum_of: int
) -> Tensor:
    outputs = 0 if weight is None else len(weight)
    out = table.new_empty(len(x), outputs // maximum_of or table.shape[1])
    if not len(x):
        return out
    if maximum_of > 1:
        step = max(1, SCORES_AT_ONCE // outputs)
        for part, target in zip(x.split(step), out.split(step)):
            target.copy_(best_of(forward(part, frame, table, layout, weight, 1), maximum_of))
        return out
    tile = tiling(table.dtype, outputs)
    grid = triton.cdiv(len(x), tile["ROWS"]), triton.cdiv(outputs or 1, tile["OUTPUTS"])
    with on_device_of(x):
        for index, (profile, tensors, sizes) in enumerate(
            _launches(x, frame, table, layout, weight)
        ):
            shape = device_function(profile.grade), profile.flanked
            forward_kernel[grid](*tensors, out, *sizes, *shape, outputs > 0, index > 0, **tile)
    return out


def backward(
    x: Tensor,
    frame: Tensor,
    table: Tensor,
    layout: Layout,
    weight: Tensor | None,
    d_out: Tensor,
    wants_d_x: bool,
    wants_d_table: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    outputs, sets = 0 if weight is None else len(weight), table.shape[1]
    tile = tiling(table.dtype, outputs, backward=True)
    output_tiles = triton.cdiv(outputs or 1, tile["OUTPUTS"])
    other_tiles = output_tiles * triton.cdiv(sets, tile["SETS"])
    shares = max(1, min(triton.cdiv(len(x), tile["ROWS"]), BACKWARD_PROGRAMS // other_tiles))
    partial = table.new_zeros(shares, output_tiles, 8 + tile["OUTPUTS"], sets)
    d_x = table.new_zeros(len(x) if wants_d_x else 0, x.shape[1])
    with on_device_of(x):
        for profile, tensors, sizes in _launches(x, frame, table, layout, weight) if len(x) else ():
            slopes = profile[1:3] if wants_d_x or wants_d_table else (None, None)
            shape = *map(device_function, (profile.grade, *slopes)), profile.flanked
            gradients = d_out.contiguous(), d_x if wants_d_x else partial, partial
            grid = triton.cdiv(sizes[-2], tile["SETS"]), shares, output_tiles
            backward_kernel[grid](
                *tensors, *gradients, *sizes, *shape, outputs > 0, wants_d_x, **tile
            )
    totals = partial.sum(0)
    return d_x, totals[:, :7].sum(0), totals[:, 8:].flatten(0, 1)[:outputs].clone()
