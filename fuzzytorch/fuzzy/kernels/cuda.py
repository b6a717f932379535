"""Launching the Triton kernels."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from fuzzytorch.backend.triton_jit import OPTIONS, WARP, device_function, on_device_of
from fuzzytorch.fuzzy.kernels import formulas
from fuzzytorch.fuzzy.kernels.cuda_loops import backward_kernel, forward_kernel
from fuzzytorch.fuzzy.kernels.layout import PROFILE_NAMES, Layout, reading_type

MOST_FUSED_OUTPUTS = 64  # past this, a matrix product repays storing the fuzzy vectors
CELLS_AT_ONCE = 1 << 26  # of such vectors, or of scores before the maximum over prototypes
FEW_ROWS = 1 << 14  # too few to fill a GPU, unless more threads share each
BACKWARD_PROGRAMS, BACKWARD_DEPTH = 4096, 4
# Left to itself, the assembler spills to stay under fewer.
FLOAT64_REGISTERS, BACKWARD_REGISTERS = 128, 160


class Tile(NamedTuple):
    teams: int
    lanes: int
    depth: int
    outputs: int


def _output_tile(outputs: int) -> int:
    return 0 if not outputs else 2 if outputs <= 2 else 8


def forward_tile(dtype: torch.dtype, rows: int, outputs: int) -> Tile:
    depth = 8 if dtype == torch.float32 else 2
    if not outputs:
        return Tile(4, WARP, depth, 0)
    if rows <= FEW_ROWS:
        return Tile(4, WARP, 2, _output_tile(outputs))
    return Tile(32, 4, depth, _output_tile(outputs))


def _tiles(count: int, size: int) -> int:
    return -(-count // size) if size else 1


def _launches(
    x: Tensor, table: Tensor, layout: Layout, counts: list[int], outputs: int
) -> Iterator[tuple[formulas.Profile, int, tuple]]:
    """Each profile, its share of the `counts` of sets or runs, and the sizes that both kernels take."""
    for key, (first, end) in zip(layout.profiles, pairwise(accumulate(counts, initial=0))):
        sizes = len(x), *x.stride(), x.shape[1], table.shape[1], first, end, outputs
        yield formulas.PROFILES[PROFILE_NAMES[key]], end - first, sizes


def _tensors(x: Tensor, frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None) -> Any:
    matrix = table if weight is None else weight.contiguous()
    return x, frame.contiguous(), table.contiguous(), layout.members, matrix


def _reading(x: Tensor, table: Tensor) -> Any:
    return tl.float32 if reading_type(x, table) == torch.float32 else tl.float64


def _parts(x: Tensor, beside: Tensor, weight: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    step = max(1, CELLS_AT_ONCE // max(weight.shape))
    return zip(x.split(step), beside.split(step))


def forward(
    x: Tensor, frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None, maximum_of: int
) -> Tensor:
    outputs = 0 if weight is None else len(weight)
    out = table.new_empty(len(x), outputs // maximum_of or table.shape[1])
    if not len(x):
        return out
    if weight is not None and (maximum_of > 1 or outputs > MOST_FUSED_OUTPUTS):
        for part, target in _parts(x, out, weight):
            if maximum_of > 1:
                scores = forward(part, frame, table, layout, weight, 1)
                torch.amax(scores.unflatten(1, (-1, maximum_of)), 2, out=target)
            else:
                torch.mm(forward(part, frame, table, layout, None, 1), weight.T, out=target)
        return out
    tile = forward_tile(table.dtype, len(x), outputs)
    launch = forward_kernel[_tiles(len(x), tile.teams * tile.depth), _tiles(outputs, tile.outputs)]
    tensors, warps = _tensors(x, frame, table, layout, weight), tile.teams * tile.lanes // WARP
    registers = FLOAT64_REGISTERS if table.dtype == torch.float64 else None
    options = {"num_warps": warps, "maxnreg": registers, **OPTIONS}
    launches = _launches(x, table, layout, layout.runs if outputs else layout.groups, outputs)
    with on_device_of(x):
        for index, (profile, _, sizes) in enumerate(launches):
            shape = device_function(profile.grade), profile.flanked, index > 0 and outputs > 0
            launch(*tensors, out, *sizes, *shape, _reading(x, table), *tile, **options)
    return out


def _backward_by_products(
    x: Tensor,
    frame: Tensor,
    table: Tensor,
    layout: Layout,
    weight: Tensor,
    d_out: Tensor,
    *wanted: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    d_xs, d_table, d_weight = [], table.new_zeros(table.shape), table.new_zeros(weight.shape)
    for part, arriving in _parts(x, d_out, weight):
        grades = forward(part, frame, table, layout, None, 1)
        d_weight.addmm_(arriving.T, grades)
        d_grades = torch.mm(arriving, weight, out=grades)
        d_x, own, _ = backward(part, frame, table, layout, None, d_grades, *wanted)
        d_xs.append(d_x)
        d_table += own
    return torch.cat(d_xs), d_table, d_weight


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
    if weight is not None and outputs > MOST_FUSED_OUTPUTS:
        return _backward_by_products(
            x, frame, table, layout, weight, d_out, wants_d_x, wants_d_table
        )
    tile = WARP, BACKWARD_DEPTH if table.dtype == torch.float32 else 1, _output_tile(outputs)
    output_tiles = _tiles(outputs, tile[2])
    most_shares = max(1, BACKWARD_PROGRAMS // (output_tiles * _tiles(sets, WARP)))
    shares = min(_tiles(len(x), 4 * BACKWARD_DEPTH), most_shares)
    partial = table.new_empty(shares, output_tiles, 7 + tile[2], sets)
    d_x = table.new_zeros(len(x) if wants_d_x else 0, x.shape[1])
    tensors = _tensors(x, frame, table, layout, weight)
    tensors += d_out.contiguous(), d_x if wants_d_x else partial, partial
    launches = _launches(x, table, layout, layout.groups, outputs) if shares else ()
    with on_device_of(x):
        for profile, count, sizes in launches:
            slopes = profile[1:3] if wants_d_x or wants_d_table else (None, None)
            shape = *map(device_function, (profile.grade, *slopes)), profile.flanked, wants_d_x
            backward_kernel[_tiles(count, WARP), shares, output_tiles](
                *tensors,
                *sizes,
                *shape,
                _reading(x, table),
                *tile,
                num_warps=1,
                maxnreg=BACKWARD_REGISTERS,
                **OPTIONS,
            )
    totals = partial.sum(0)
    return d_x, totals[:, :7].sum(0), totals[:, 7:].flatten(0, 1)[:outputs].clone()
