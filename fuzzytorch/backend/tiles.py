"""Transposing and multiplying blocks of flat arrays, one register tile at a time."""

from typing import Any

from fuzzytorch.backend import vector
from fuzzytorch.backend.jit import subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES, WIDE, Memory, lanewise
from fuzzytorch.backend.vector import Vector, minimum, where

# Rows of a product that are held in registers together.
TILE = 4
DOT_TILE = TILE if REGISTER_BYTES == 64 else 2


@lanewise
def lanes_of(array: Memory, registers: Any) -> Vector:
    return array.size.constant(array.register_lanes * len(registers))


@lanewise
def register_lanes(array: Memory) -> Vector:
    return array.size.constant(array.register_lanes)


@lanewise
def prefetch(array: Memory, position: Vector) -> None:
    array.prefetch(position.to("i8"))


@lanewise
def _transpose_tile(source: Any, target: Any, spare: Vector) -> None:
    """Anything may be written before position `spare`, since a masked store can be slow."""
    (values, start, stride, rows, columns), (out, first, out_stride, out_columns) = source, target
    size = values.register_lanes
    tile = [
        values.load(start + row * stride, size, where(rows > row, columns, 0))
        for row in range(size)
    ]
    for row, line in enumerate(vector.transpose(tile)):
        at = first + row * out_stride
        out.store(at, line, where(columns > row, where(at + size <= spare, size, out_columns), 0))


@subroutine
def transpose(source: Any, target: Any) -> None:
    """Copy (array, start, stride, rows, columns) into (array, start, stride, columns), transposed.

    Where the target has more columns than the source has rows, the rest are zeroed.
    """
    (values, start, stride, rows, columns), (out, first, out_stride, out_columns) = source, target
    size = register_lanes(values)
    # Where the target has no gaps, what overruns one row is written over by the next.
    spare = first + columns * out_stride if out_stride == out_columns else 0
    for row in range((out_columns - 1) // size * size, -1, -size):
        for column in range(0, columns, size):
            _transpose_tile(
                (values, start + row * stride + column, stride, rows - row, columns - column),
                (out, first + column * out_stride + row, out_stride, out_columns - row),
                spare,
            )


@lanewise
def _load_tile(
    out: Memory, start: Vector, stride: Vector, keep: Vector, registers: Any
) -> list[Vector]:
    lanes = out.register_lanes * min(len(registers), len(WIDE))
    return [where(keep, out.load(start + row * stride, lanes), 0.0) for row in range(TILE)]


@lanewise
def _store_tile(out: Memory, start: Vector, stride: Vector, tile: Any) -> None:
    for row, line in enumerate(tile):
        out.store(start + row * stride, line)


@lanewise
def _add_outer_product(tile: Any, left: Any, right: Memory, position: Vector) -> list[Vector]:
    values, start, stride, rows = left
    line = right.load(position, tile[0].lanes)
    return [
        t + line * values[start + minimum(row, rows - 1) * stride] for row, t in enumerate(tile)
    ]


@subroutine
def multiply(
    left: Any, right: Any, out: Any, stride: int, width: int, keep: bool, registers: Any
) -> None:
    """out = left @ right, added to `out` if `keep`.

    `left` is (array, start, row stride, column stride, rows, columns). `right` and `out` have
    `width` columns, whole vectors, `stride` apart; `out` has room for whole tiles of rows.
    """
    values, start, row_stride, column_stride, rows, columns = left
    for row in range(0, rows, TILE):
        for lane in range(0, width, min(lanes_of(out, registers), lanes_of(out, WIDE))):
            tile = _load_tile(out, row * stride + lane, stride, keep, registers)
            for column in range(columns):
                corner = start + row * row_stride + column * column_stride
                part = (values, corner, row_stride, rows - row)
                tile = _add_outer_product(tile, part, right, column * stride + lane)
            _store_tile(out, row * stride + lane, stride, tile)


@lanewise
def _no_dots(like: Memory) -> list[Vector]:
    return [like.full(0, like.register_lanes)] * (DOT_TILE * TILE)


@lanewise
def _add_dots(
    dots: Any, a: Memory, a_start: Vector, b: Memory, b_start: Vector, stride: Vector
) -> Any:
    lefts = [a.load(a_start + row * stride, a.register_lanes) for row in range(DOT_TILE)]
    rights = [b.load(b_start + row * stride, a.register_lanes) for row in range(TILE)]
    return [dot + lefts[i // TILE] * rights[i % TILE] for i, dot in enumerate(dots)]


@lanewise
def _store_dots(
    dots: Any, out: Memory, start: Vector, stride: Vector, rows: Vector, columns: Vector
) -> None:
    totals = vector.sums(dots).to(out.dtype)
    for row in range(DOT_TILE):
        at, count = start + row * stride, where(rows > row, columns, 0)
        line = totals.shuffle(range(row * TILE, (row + 1) * TILE))
        out.store(at, out.load(at, TILE, count) + line, count)


@subroutine
def add_row_products(a: Any, b: Any, stride: int, width: int, target: Any) -> None:
    """out += a @ b.T, for (array, rows) operands and an (array, start, stride) target.

    The operands have room for whole tiles of rows.
    """
    (a_values, a_rows), (b_values, b_rows), (out, start, out_stride) = a, b, target
    for i in range(0, a_rows, DOT_TILE):
        for j in range(0, b_rows, TILE):
            dots = _no_dots(a_values)
            for lane in range(0, width, register_lanes(a_values)):
                dots = _add_dots(
                    dots, a_values, i * stride + lane, b_values, j * stride + lane, stride
                )
            _store_dots(dots, out, start + i * out_stride + j, out_stride, a_rows - i, b_rows - j)
