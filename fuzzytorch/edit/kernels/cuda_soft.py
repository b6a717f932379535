"""The soft distance in Triton: a thread to a pair, with its rows in memory laid out by thread."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor as Value

from fuzzytorch.backend.memory import require_memory
from fuzzytorch.backend.triton_jit import device_function, on_device_of
from fuzzytorch.edit.kernels import formulas
from fuzzytorch.edit.tariff import Positions, Tariff

LANES = 32
MOST_PROGRAMS = 4096
SCRATCH_BYTES = 1 << 30
TABLE_COPY_CELLS = 1 << 22  # threads add to separate copies of a small table, so as not to queue

_soft_minimum = device_function(formulas.soft_minimum)
_soft_flows = device_function(formulas.soft_flows)
_apart = device_function(formulas.apart)
_apart_slopes = device_function(formulas.apart_slopes)


@triton.jit
def _add(pointers: Value, values: Value, mask: Value) -> None:
    tl.store(pointers, tl.load(pointers, mask, 0.0) + values, mask)


@triton.jit(do_not_specialize=["pairs", "width", "table_size", "copies", "row_size", "share_size"])
def soft_kernel(
    order: Value, pairs: Value, out: Value, rows: Value, row_size: Value, shares: Value, share_size: Value,
    a_offsets: Value, a_symbols: Value, a_classes: Value, deletes: Value, matches: Value, a_attributes: Value,
    b_offsets: Value, b_symbols: Value, b_classes: Value, inserts: Value, b_attributes: Value,
    table: Value, width: Value, periods: Value,
    arriving: Value, d_deletes: Value, d_matches: Value, d_a_attributes: Value, d_inserts: Value,
    d_b_attributes: Value, d_table: Value, table_size: Value, copies: Value, d_periods: Value,
    ATTRIBUTES: tl.constexpr, ONLY_DIFFERENT: tl.constexpr, BACKWARD: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """With BACKWARD, it goes on to add each gradient to its `d_` array."""
    XP: tl.constexpr = tl
    lane, program = tl.arange(0, LANES), tl.program_id(0).to(tl.int64)
    row = rows + program * row_size * LANES + lane
    kept = shares + program * share_size * LANES + lane
    zero, first = tl.zeros((LANES,), table.dtype.element_ty), program * LANES
    while first < pairs:
        real = first + lane < pairs
        pair = tl.load(order + first + lane, real, 0)
        a_start, b_start = tl.load(a_offsets + pair), tl.load(b_offsets + pair)
        n = tl.where(real, tl.load(a_offsets + pair + 1) - a_start, 0)
        m = tl.where(real, tl.load(b_offsets + pair + 1) - b_start, 0)
        height, columns = tl.max(n), tl.max(m)
        left, j = zero, columns * 0
        while j < columns:
            left += tl.load(inserts + b_start + j, j < m, 0.0)
            tl.store(row + j * LANES, left)
            j += 1
        distance, edge, i = left, zero, height * 0
        while i < height:
            a_at = a_start + i
            old, delete = tl.load(a_symbols + a_at, i < n, 0), tl.load(deletes + a_at, i < n, 0.0)
            costs = table + tl.load(a_classes + a_at, i < n, 0) * width
            match = tl.load(matches + a_at, i < n, 0.0)
            diagonal, edge = edge, edge + delete
            left, j = edge, columns * 0
            while j < columns:
                b_at, inside = b_start + j, (i < n) & (j < m)
                equal = tl.load(b_symbols + b_at, inside, 0) == old
                cost = tl.where(equal, match, tl.load(costs + tl.load(b_classes + b_at, inside, 0)))
                for k in tl.static_range(ATTRIBUTES):
                    x = tl.load(a_attributes + a_at * ATTRIBUTES + k, inside, 0.0)
                    y = tl.load(b_attributes + b_at * ATTRIBUTES + k, inside, 0.0)
                    cost += tl.where(
                        ONLY_DIFFERENT & equal, 0.0, _apart(XP, x, y, tl.load(periods + k))
                    )
                up, insert = tl.load(row + j * LANES), tl.load(inserts + b_at, inside, 0.0)
                value, across, above = _soft_minimum(
                    XP, diagonal + cost, up + delete, left + insert
                )
                diagonal, left = up, tl.where(inside, value, left)
                tl.store(row + j * LANES, left)
                if BACKWARD:
                    tl.store(kept + (i * columns + j) * 2 * LANES, across)
                    tl.store(kept + ((i * columns + j) * 2 + 1) * LANES, above)
                j += 1
            distance = tl.where(i < n, left, distance)
            i += 1
        tl.store(out + pair, distance, real)
        if BACKWARD:
            weight = tl.load(arriving + pair, real, 0.0)
            own_table = d_table + (first + lane) % copies * table_size
            # `row` now carries flow upwards. It enters at a pair's last cell.
            j = columns * 0
            while j < columns:
                tl.store(row + j * LANES, tl.where(j == m - 1, weight, 0.0))
                j += 1
            edge, i = tl.where(m == 0, weight, 0.0), height - 1
            while i >= 0:
                a_at = a_start + i
                old, kind = tl.load(a_symbols + a_at, i < n, 0), tl.load(a_classes + a_at, i < n, 0)
                left, diagonal, deleted, matched, j = zero, zero, zero, zero, columns - 1
                while j >= 0:
                    b_at = b_start + j
                    inside = (i < n) & (j < m)
                    cell = kept + (i * columns + j) * 2 * LANES
                    flow = tl.where(inside, tl.load(row + j * LANES) + left, 0.0)
                    across, up, left = _soft_flows(XP, flow, tl.load(cell), tl.load(cell + LANES))
                    tl.store(row + j * LANES, up + diagonal, inside)
                    equal = tl.load(b_symbols + b_at, inside, 0) == old
                    diagonal = across
                    deleted = deleted + up
                    matched = matched + tl.where(equal, across, 0.0)
                    _add(d_inserts + b_at, left, inside)
                    entry = own_table + kind * width + tl.load(b_classes + b_at, inside, 0)
                    tl.atomic_add(entry, across, inside & ~equal, sem="relaxed")
                    charged = tl.where(ONLY_DIFFERENT & equal, 0.0, across)
                    for k in tl.static_range(ATTRIBUTES):
                        x = tl.load(a_attributes + a_at * ATTRIBUTES + k, inside, 0.0)
                        y = tl.load(b_attributes + b_at * ATTRIBUTES + k, inside, 0.0)
                        by_x, by_period = _apart_slopes(XP, x, y, tl.load(periods + k), charged)
                        _add(d_a_attributes + a_at * ATTRIBUTES + k, by_x, inside)
                        _add(d_b_attributes + b_at * ATTRIBUTES + k, -by_x, inside)
                        _add(d_periods + pair * ATTRIBUTES + k, by_period, inside)
                    j -= 1
                tl.store(d_deletes + a_at, deleted + edge + left, i < n)
                tl.store(d_matches + a_at, matched, i < n)
                edge += left + diagonal
                i -= 1
            left, j = zero, columns - 1
            while j >= 0:
                left += tl.load(row + j * LANES, j < m, 0.0)
                _add(d_inserts + b_start + j, left, j < m)
                j -= 1
        first += tl.num_programs(0) * LANES


def _addressable(tensor: Tensor) -> Tensor:
    return tensor if tensor.numel() else tensor.new_zeros(1)


def run(tariff: Tariff, arriving: Tensor | None) -> tuple[Tensor, Tariff]:
    """The distances and, if a gradient arrives at them, the gradient for each real array."""
    a, b, table = tariff[:3]
    n, m, count = a.offsets.diff(), b.offsets.diff(), len(tariff.periods)
    pairs, backward, columns = len(n), arriving is not None, int(m.max()) + 1
    share_size = 2 * int(n.max()) * columns * backward + 1
    each = (share_size + columns) * LANES * table.element_size()
    require_memory(
        each, "the gradient for sequences this long", "cut them into parts", table.device
    )
    programs = max(1, min(triton.cdiv(pairs, LANES), MOST_PROGRAMS, SCRATCH_BYTES // each))
    copies = max(1, min(pairs, TABLE_COPY_CELLS // table.numel()) * backward)
    d_a, d_b = (
        Positions(*side[:3], *map(torch.zeros_like, side[3:])) if backward else side
        for side in (a, b)
    )
    d_table, d_periods = table.new_zeros(copies, *table.shape), table.new_zeros(pairs, count)
    periods = table.new_tensor(
        [torch.inf if period is None else period for period in tariff.periods]
    )
    out, rows, shares = (
        table.new_empty(size)
        for size in (pairs, programs * columns * LANES, programs * share_size * LANES)
    )
    arguments: list[Any] = [
        *(
            (n // 8 * columns + m).argsort(descending=True),
            pairs,
            out,
            rows,
            columns,
            shares,
            share_size,
        ),
        *(*a, *b[:4], b.attributes, table, table.shape[1], periods),
        *(out if arriving is None else arriving, *d_a[3:], d_b.gaps, d_b.attributes),
        *(d_table, table.numel(), copies, d_periods),
    ]
    with on_device_of(out):
        soft_kernel[(programs,)](
            *(_addressable(x) if isinstance(x, Tensor) else x for x in arguments),
            ATTRIBUTES=count, ONLY_DIFFERENT=bool(tariff.only_different), BACKWARD=backward,
            LANES=LANES, num_warps=1,
        )  # fmt: skip
    return out, Tariff(d_a, d_b, d_table.sum(0), tuple(d_periods.sum(0)), None)
