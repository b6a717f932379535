"""Numba kernels. A block of rows is transposed, so that each SIMD lane is a row.

Grades are made a run of sets at a time in a buffer that stays in the first-level cache, and are
multiplied into the result from there.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend import tiles
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import VECTOR_BYTES
from fuzzytorch.backend.scratch import scratch
from fuzzytorch.backend.threads import share
from fuzzytorch.backend.tiles import TILE, lanes_of
from fuzzytorch.fuzzy.kernels import cpu_lanes as lanes
from fuzzytorch.fuzzy.kernels.layout import COLUMN, PROFILE, PROFILE_NAMES, Layout, reading_type

RUN = 32  # sets graded together; a column with more categories than this is looked up instead
STRIP = 16  # columns transposed together
CRISP = PROFILE_NAMES.index("crisp")
COPY_BYTES = 4 << 20


@subroutine
def _read_block(source: Any, row: int, rows: int, frame: Any, strip: Any, units: Any, block: int) -> int:
    """Fill `units`, (columns, block), from `rows` rows. Returns the lanes that are in use."""
    x, row_stride, column_stride = source
    columns, step = frame.shape[1], lanes_of(units)
    width = (rows + step - 1) // step * step
    for column in range(columns):
        values, start = x, column * column_stride + row
        if row_stride != 1:
            if column % STRIP == 0:
                part = (x, row * row_stride + column, row_stride, rows, min(STRIP, columns - column))
                tiles.transpose(part, (strip, np.int64(0), block, rows))
            values, start = strip, column % STRIP * block
        for lane in range(0, width, step):
            scaling = (frame[0, column], frame[1, column])
            lanes.normalise((values, start + lane, rows - lane), scaling, units, column * block + lane)
    return width


@subroutine
def _next_run(members: Any, spans: Any, first: int) -> tuple[int, bool]:
    """Where the run from set `first` stops, and whether it is a column to be looked up."""
    stop = first
    while stop < min(first + RUN, members.shape[1]):
        column = members[COLUMN, stop]
        if members[PROFILE, stop] == CRISP and spans[column + 1] - spans[column] > RUN:
            return (spans[column + 1], True) if stop == first else (stop, False)
        stop += 1
    return stop, False


@kernel
def _forward(source: Any, total: int, model: Any, maximum_of: int, out: Any, buffers: Any) -> None:
    frame, table, members, spans, weight = model
    strip, units, grades, totals = buffers
    block, sets, outputs, zero = lanes_of(units), table.shape[1], len(weight), np.int64(0)
    for row in range(0, total, block):
        rows = min(block, total - row)
        _read_block(source, row, rows, frame, strip, units, block)
        for output in range(outputs):
            lanes.clear(totals, output * block)
        first = zero
        while first < sets:
            stop, looked_up = _next_run(members, spans, first)
            if looked_up and outputs:
                for lane in range(rows):
                    code = units[members[COLUMN, first] * block + lane]
                    if 0 <= code < stop - first and code == int(code):
                        for output in range(outputs):
                            totals[output * block + lane] += weight[output, first + int(code)]
            else:
                stop = min(stop, first + RUN)
                for s in range(first, stop):
                    at = members[COLUMN, s] * block
                    lanes.grade(members[PROFILE, s], (table, sets, s), units, at, grades, (s - first) * block)
                if outputs:
                    part = (weight, first, sets, zero + 1, outputs, stop - first)
                    tiles.multiply(part, grades, totals, block, block, outputs > 0)
                else:
                    target = (out, row * sets + first, sets, stop - first)
                    tiles.transpose((grades, zero, block, stop - first, rows), target)
            first = stop
        classes = outputs // maximum_of
        for output in range(outputs if maximum_of > 1 else 0):
            best = output // maximum_of * block
            lanes.keep_larger(totals, best, best if output % maximum_of else output * block, output * block)
        tiles.transpose((totals, zero, block, classes, rows), (out, row * classes, classes, classes))


@kernel
def _backward(source: Any, total: int, model: Any, d_out: Any, gradients: Any, buffers: Any, block: int) -> None:
    frame, table, members, spans, weight = model
    d_x, d_table, d_weight = gradients
    strip, units, d_units, grades, d_totals = buffers
    step, sets, outputs, zero = lanes_of(units), table.shape[1], len(weight), np.int64(0)
    columns = frame.shape[1]
    for row in range(0, total, block):
        rows = min(block, total - row)
        width = _read_block(source, row, rows, frame, strip, units, block)
        tiles.transpose((d_out, row * outputs, outputs, rows, outputs), (d_totals, zero, block, width))
        for at in range(0, columns * block, step):
            lanes.clear(d_units, at)
        first = zero
        while first < sets:
            stop, looked_up = _next_run(members, spans, first)
            if looked_up:
                for lane in range(rows):
                    code = units[members[COLUMN, first] * block + lane]
                    if 0 <= code < stop - first and code == int(code):
                        for output in range(outputs):
                            d_weight[first + int(code), output] += d_totals[output * block + lane]
            else:
                if outputs:
                    part = (weight, first, zero + 1, sets, stop - first, outputs)
                    tiles.multiply(part, d_totals, grades, block, width, outputs < 0)
                else:
                    part = (d_out, row * sets + first, sets, rows, stop - first)
                    tiles.transpose(part, (grades, zero, block, width))
                for s in range(first, stop):
                    for lane in range(0, width, step):
                        column = (units, d_units, members[COLUMN, s] * block + lane)
                        at = (s - first) * block + lane
                        lanes.grade_backward(members[PROFILE, s], (table, sets, s), d_table, column, grades, at)
                target = (d_weight, first * d_weight.shape[1], d_weight.shape[1])
                tiles.add_row_products((grades, stop - first), (d_totals, outputs), block, width, target)
            first = stop
        for index in range(columns):
            for at in range(index * block, index * block + width, step):
                lanes.hold_backward((table, sets, spans[index]), d_table, (units, d_units, at), frame[1, index])
        if len(d_x):
            tiles.transpose((d_units, zero, block, columns, rows), (d_x, row * columns, columns, columns))


def _source(x: Tensor, start: int, stop: int, dtype: torch.dtype) -> tuple[np.ndarray, int, int]:
    """Those rows as a flat array with its two strides, copied only if their layout or type demands."""
    if x.dtype == dtype and x.is_contiguous():
        return x.numpy(force=True)[start:stop].reshape(-1), x.shape[1], 1
    part = x.detach()[start:stop]
    if x.dtype != dtype or 1 not in x.stride() or x.stride() == (1, 1):
        return part.to(dtype).contiguous().numpy().reshape(-1), x.shape[1], 1
    length = 1 + sum((size - 1) * stride for size, stride in zip(part.shape, part.stride()))
    return part.as_strided((max(length, 0),), (1,)).numpy(), *part.stride()


def _model(frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None) -> tuple[np.ndarray, ...]:
    matrix = table[:0] if weight is None else weight.contiguous()
    return tuple([t.numpy(force=True) for t in (frame, table.contiguous(), layout.members, layout.spans, matrix)])


def _seconds(rows: int, sets: int, outputs: int) -> float:
    return rows * sets * (outputs + 16) * 1.5e-9 / VECTOR_BYTES * 2


def _rows_a_copy(x: Tensor, dtype: torch.dtype) -> int | None:
    return None if x.dtype == dtype and 1 in x.stride() else COPY_BYTES // (8 * x.shape[1]) + 1


def forward(x: Tensor, frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None, maximum_of: int) -> Tensor:
    model, reading = _model(frame, table, layout, weight), reading_type(x, table)
    (rows, columns), (outputs, sets), dtype = x.shape, model[-1].shape, model[-1].dtype
    block = VECTOR_BYTES // dtype.itemsize
    out = np.empty((rows, outputs // maximum_of or sets), dtype)

    def work(pieces: Iterator[tuple[int, int]]) -> None:
        for start, stop in pieces:
            source = _source(x, start, stop, reading)
            buffers = (
                scratch("strip", STRIP * block, source[0].dtype),
                scratch("units", columns * block, dtype),
                scratch("grades", (RUN + TILE) * block, dtype),
                scratch("totals", (outputs + TILE) * block, dtype),
            )
            _forward(source, stop - start, model, maximum_of, out[start:stop], buffers)

    share(work, rows, _seconds(rows, sets, outputs), multiple=block, largest=_rows_a_copy(x, reading))
    return torch.from_numpy(out)


def backward(x: Tensor, frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None, d_out: Tensor, wants_d_x: bool) -> tuple[Tensor, Tensor, Tensor]:
    model, reading = _model(frame, table, layout, weight), reading_type(x, table)
    (rows, columns), (outputs, sets), dtype = x.shape, model[-1].shape, model[-1].dtype
    # Longer blocks spread the cost of summing across lanes, while they fit in the cache.
    block = VECTOR_BYTES // dtype.itemsize * (4 if columns + outputs <= 256 else 2)
    upstream = d_out.contiguous().numpy(force=True)
    d_x = np.empty((rows if wants_d_x else 0, columns), dtype)

    def work(pieces: Iterator[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
        d_table, d_weight = np.zeros(table.shape), np.zeros((sets, outputs + TILE))
        for start, stop in pieces:
            source = _source(x, start, stop, reading)
            buffers = (
                scratch("strip", STRIP * block, source[0].dtype),
                scratch("units", columns * block, dtype),
                scratch("d_units", columns * block, dtype),
                scratch("grades", (RUN + TILE) * block, dtype),
                scratch("totals", (outputs + TILE) * block, dtype),
            )
            gradients = (d_x[start:stop], d_table, d_weight)
            _backward(source, stop - start, model, upstream[start:stop], gradients, buffers, block)
        return d_table, d_weight[:, :outputs].T

    seconds = 3 * _seconds(rows, sets, outputs)
    parts = share(work, rows, seconds, multiple=block, largest=_rows_a_copy(x, reading), repeatable=True)
    d_table, d_weight = (np.ascontiguousarray(sum(part), dtype) for part in zip(*parts))
    return torch.from_numpy(d_x), torch.from_numpy(d_table), torch.from_numpy(d_weight)
