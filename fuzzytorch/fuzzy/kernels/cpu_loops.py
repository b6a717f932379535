"""Numba kernels. A block of rows is transposed, so that each SIMD lane is a row.

Grades are made a run of sets at a time in a buffer that stays in the first-level cache, and are
multiplied into the result from there.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import tiles
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import FOUR
from fuzzytorch.backend.scratch import CACHE_LINE
from fuzzytorch.backend.team import Team, take_turns
from fuzzytorch.backend.tiles import TILE, lanes_of
from fuzzytorch.fuzzy.kernels import cpu_lanes as lanes
from fuzzytorch.fuzzy.kernels.layout import COLUMN, MOST_GRADED, PROFILE, PROFILE_NAMES

RUN = MOST_GRADED  # sets graded together
STRIP = 16  # columns transposed together
CRISP = PROFILE_NAMES.index("crisp")


def workspace_rows(columns: int, outputs: int) -> int:
    return columns + RUN + outputs + 2 * TILE


_workspace_rows = subroutine(workspace_rows)


@subroutine
def _buffers(turn: int, strips: Any, workspace: Any, block: int, columns: int, outputs: int) -> Any:
    """This turn's room for raw columns, scaled columns, a run of grades, and totals."""
    own = workspace[turn * _workspace_rows(columns, outputs) * block :]
    grades = own[columns * block :]
    return strips[turn * STRIP * block :], own, grades, grades[(RUN + TILE) * block :]


@subroutine
def _blocks(turn: int, turns: int, total: int, block: int) -> range:
    count = (total + block - 1) // block
    return range(count * turn // turns * block, count * (turn + 1) // turns * block, block)


@subroutine
def _read_block(
    source: Any, row: int, rows: int, frame: Any, strip: Any, units: Any, block: int, registers: Any
) -> int:
    """Fill `units`, (columns, block), from `rows` rows. Returns the lanes that are in use."""
    x, row_stride, column_stride = source
    columns, step = frame.shape[1], lanes_of(units, registers)
    width = (rows + step - 1) // step * step
    for column in range(columns):
        values, start = x, column * column_stride + row
        if row_stride != 1:
            if column % STRIP == 0:
                part = (
                    x,
                    row * row_stride + column,
                    row_stride,
                    rows,
                    min(STRIP, columns - column),
                )
                tiles.transpose(part, (strip, np.int64(0), block, rows))
            values, start = strip, column % STRIP * block
        for lane in range(0, width, step):
            scaling = (frame[0, column], frame[1, column])
            lanes.normalise(
                (values, start + lane, rows - lane),
                scaling,
                units,
                column * block + lane,
                registers,
            )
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


@subroutine
def _fetch_ahead(source: Any, row: int, block: int, s: int, members: Any, spans: Any) -> None:
    """With each column's first set, ask for that much of the next block, so that memory keeps busy."""
    x, row_stride, column_stride = source
    column = members[COLUMN, s]
    if s == spans[column]:
        start = row * row_stride + column * (column_stride if row_stride == 1 else block)
        for offset in range(0, block, CACHE_LINE // x.itemsize):
            tiles.prefetch(x, start + offset)


@subroutine
def _forward_turn(turn: int, turns: int, job: Any) -> None:
    source, total, model, maximum_of, out, strips, workspace, registers = job
    frame, table, members, spans, weight = model
    block = lanes_of(table, registers)
    sets = table.shape[1]
    outputs = len(weight)
    zero = np.int64(0)
    strip, units, grades, totals = _buffers(turn, strips, workspace, block, frame.shape[1], outputs)
    for row in _blocks(turn, turns, total, block):
        rows = min(block, total - row)
        _read_block(source, row, rows, frame, strip, units, block, registers)
        for column in range(frame.shape[1]):
            lanes.hold((table, sets, spans[column]), units, column * block, registers)
        for output in range(outputs):
            lanes.clear(totals, output * block, registers)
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
                    lanes.grade(
                        members[PROFILE, s],
                        (table, sets, s),
                        units,
                        at,
                        grades,
                        (s - first) * block,
                        registers,
                    )
                    if rows == block:
                        _fetch_ahead(source, row + block, block, s, members, spans)
                if outputs:
                    part = (weight, first, sets, zero + 1, outputs, stop - first)
                    tiles.multiply(part, grades, totals, block, block, outputs > 0, registers)
                else:
                    target = (out, row * sets + first, sets, stop - first)
                    tiles.transpose((grades, zero, block, stop - first, rows), target)
            first = stop
        classes = outputs // maximum_of
        for output in range(outputs if maximum_of > 1 else 0):
            best = output // maximum_of * block
            lanes.keep_larger(
                totals,
                best,
                best if output % maximum_of else output * block,
                output * block,
                registers,
            )
        tiles.transpose(
            (totals, zero, block, classes, rows), (out, row * classes, classes, classes)
        )


@subroutine
def _backward_turn(turn: int, turns: int, job: Any) -> None:
    """Unless `deep`, only the weight's gradient is meaningful."""
    source, total, model, d_out, (d_x, d_tables, d_weights), strips, workspace, block, deep = job
    frame, table, members, spans, weight = model
    d_table, d_weight = d_tables[turn], d_weights[turn]
    step, sets, outputs, zero = lanes_of(table, FOUR), table.shape[1], len(weight), np.int64(0)
    columns = frame.shape[1]
    strip, units, grades, d_totals = _buffers(turn, strips, workspace, block, 2 * columns, outputs)
    d_units = units[columns * block :]
    for row in _blocks(turn, turns, total, block):
        rows = min(block, total - row)
        width = _read_block(source, row, rows, frame, strip, units, block, FOUR)
        tiles.transpose(
            (d_out, row * outputs, outputs, rows, outputs), (d_totals, zero, block, width)
        )
        for at in range(0, columns * block, step):
            lanes.clear(d_units, at, FOUR)
        first = zero
        while first < sets:
            stop, looked_up = _next_run(members, spans, first)
            if looked_up:
                for lane in range(rows):
                    code = units[members[COLUMN, first] * block + lane]
                    if 0 <= code < stop - first and code == int(code):
                        for output in range(outputs):
                            d_weight[output, first + int(code)] += d_totals[output * block + lane]
            else:
                if outputs and deep:
                    part = (weight, first, zero + 1, sets, stop - first, outputs)
                    tiles.multiply(part, d_totals, grades, block, width, outputs < 0, FOUR)
                elif deep:
                    given = (d_out, row * sets + first, sets, rows, stop - first)
                    tiles.transpose(given, (grades, zero, block, width))
                for s in range(first, stop):
                    for lane in range(0, width, step):
                        column = (units, d_units, members[COLUMN, s] * block + lane)
                        at = (s - first) * block + lane
                        lanes.grade_backward(
                            members[PROFILE, s], (table, sets, s), d_table, column, grades, at
                        )
                target = (d_weight, first, d_weight.shape[1])
                tiles.add_row_products(
                    (d_totals, outputs), (grades, stop - first), block, width, target
                )
            first = stop
        for index in range(columns):
            for at in range(index * block, index * block + width, step):
                lanes.hold_backward(
                    (table, sets, spans[index]), d_table, (units, d_units, at), frame[1, index]
                )
        if len(d_x):
            tiles.transpose(
                (d_units, zero, block, columns, rows), (d_x, row * columns, columns, columns)
            )


@kernel
def forward(team: Team, job: Any) -> None:
    take_turns(team, _forward_turn, job)


@kernel
def backward(team: Team, job: Any) -> None:
    take_turns(team, _backward_turn, job)
