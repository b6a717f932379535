"""The soft distance in Triton: a warp to a pair, sweeping 32 rows at a time along their anti-diagonals.

Row 0 and column 0 are cells like any other, with no way in from outside. At step t, lane l has
column t - l, so the cell above is the one that the lane before has just finished.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor as Value

from fuzzytorch.backend.memory import gpu_scratch, require_memory
from fuzzytorch.backend.triton_jit import OPTIONS, WARP, device_function, on_device_of
from fuzzytorch.edit.kernels import formulas
from fuzzytorch.edit.tariff import Positions, Tariff

MOST_PROGRAMS = 4096
TABLE_COPY_CELLS = 1 << 22  # programs add to separate copies of a small table, so as not to queue

_soft_minimum = device_function(formulas.soft_minimum)
_soft_flows = device_function(formulas.soft_flows)
_apart = device_function(formulas.apart)
_apart_slopes = device_function(formulas.apart_slopes)


@triton.jit
def _add(pointers: Value, values: Value, mask: Value) -> None:
    tl.atomic_add(pointers, values, mask, sem="relaxed")


@triton.jit(do_not_specialize=["pairs", "width", "table_size", "copies", "row_size", "share_size"])
def soft_kernel(
    pairs: Value, out: Value, rows: Value, row_size: Value, shares: Value, share_size: Value,
    a_offsets: Value, a_symbols: Value, a_classes: Value, deletes: Value, matches: Value, a_attributes: Value,
    b_offsets: Value, b_symbols: Value, b_classes: Value, inserts: Value, b_attributes: Value,
    table: Value, width: Value, periods: Value,
    arriving: Value, d_deletes: Value, d_matches: Value, d_a_attributes: Value, d_inserts: Value,
    d_b_attributes: Value, d_table: Value, table_size: Value, copies: Value, d_periods: Value,
    ATTRIBUTES: tl.constexpr, ONLY_DIFFERENT: tl.constexpr, BACKWARD: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """With BACKWARD, it goes on to add each gradient to its `d_` array."""
    XP: tl.constexpr = tl
    lane, pair = tl.arange(0, LANES), tl.program_id(0).to(tl.int64)
    border, kept = rows + pair * row_size, shares + pair * share_size + lane
    own_table = d_table + pair % copies * table_size
    zero = tl.zeros((LANES,), table.dtype.element_ty)
    while pair < pairs:
        a_start, b_start = tl.load(a_offsets + pair), tl.load(b_offsets + pair)
        n = (tl.load(a_offsets + pair + 1) - a_start).to(tl.int32)
        m = (tl.load(b_offsets + pair + 1) - b_start).to(tl.int32)
        top = 0
        while top <= n:
            i = top + lane
            a_at, has_old = a_start + i - 1, (i > 0) & (i <= n)
            old, delete = (
                tl.load(a_symbols + a_at, has_old, 0),
                tl.load(deletes + a_at, has_old, 0.0),
            )
            costs = table + tl.load(a_classes + a_at, has_old, 0) * width
            match = tl.load(matches + a_at, has_old, 0.0)
            left, diagonal, t = zero + float("inf"), zero + float("inf"), 0
            strip = kept + top.to(tl.int64) * (m + LANES) * 2
            while t <= m + tl.minimum(n - top, LANES - 1):
                j = t - lane
                b_at, inside = b_start + j - 1, (i <= n) & (j >= 0) & (j <= m)
                has_new = inside & (j > 0)
                equal = tl.load(b_symbols + b_at, has_new, 0) == old
                cost = tl.where(
                    equal, match, tl.load(costs + tl.load(b_classes + b_at, has_new, 0))
                )
                for k in tl.static_range(ATTRIBUTES):
                    x = tl.load(a_attributes + a_at * ATTRIBUTES + k, has_old, 0.0)
                    y = tl.load(b_attributes + b_at * ATTRIBUTES + k, has_new, 0.0)
                    cost += tl.where(
                        ONLY_DIFFERENT & equal, 0.0, _apart(XP, x, y, tl.load(periods + k))
                    )
                insert = tl.load(inserts + b_at, has_new, 0.0)
                up = tl.load(border + j, inside & (lane == 0) & (top > 0), float("inf"))
                up = tl.where(lane == 0, up, tl.gather(left, tl.maximum(lane - 1, 0), 0))
                across = tl.where(inside & (i + j > 0), diagonal + cost, 0.0)
                value, across, above = _soft_minimum(XP, across, up + delete, left + insert)
                diagonal, left = up, tl.where(inside, value, left)
                tl.store(border + j, left, inside & (lane == LANES - 1))
                if BACKWARD:
                    tl.store(strip + t * 2 * LANES, across)
                    tl.store(strip + (t * 2 + 1) * LANES, above)
                t += 1
            tl.store(out + pair + 0 * lane, left, i == n)
            tl.debug_barrier()
            top += LANES
        if BACKWARD:  # flow enters at the last cell, and `border` now carries it upwards
            while top > 0:
                top -= LANES
                i = top + lane
                a_at, has_old = a_start + i - 1, (i > 0) & (i <= n)
                old = tl.load(a_symbols + a_at, has_old, 0)
                entries = own_table + tl.load(a_classes + a_at, has_old, 0) * width
                left = tl.where(i == n, tl.load(arriving + pair), zero)
                diagonal, sent, deleted, matched = zero, zero, zero, zero
                strip, t = (
                    kept + top.to(tl.int64) * (m + LANES) * 2,
                    m + tl.minimum(n - top, LANES - 1),
                )
                while t >= 0:
                    j = t - lane
                    b_at, inside = b_start + j - 1, (i <= n) & (j >= 0) & (j <= m)
                    has_new = inside & (j > 0)
                    below = tl.load(border + j, inside & (lane == LANES - 1) & (i < n), 0.0)
                    below = tl.where(
                        lane == LANES - 1,
                        below,
                        tl.gather(sent, tl.minimum(lane + 1, LANES - 1), 0),
                    )
                    across, up, onward = _soft_flows(
                        XP,
                        tl.where(inside, below + left, 0.0),
                        tl.load(strip + t * 2 * LANES),
                        tl.load(strip + (t * 2 + 1) * LANES),
                    )
                    sent, diagonal, left = up + diagonal, across, tl.where(inside, onward, left)
                    tl.store(border + j, sent, inside & (lane == 0))
                    equal, both = tl.load(b_symbols + b_at, has_new, 0) == old, has_old & has_new
                    deleted += up
                    matched += tl.where(equal, across, 0.0)
                    _add(d_inserts + b_at, onward, has_new)
                    _add(entries + tl.load(b_classes + b_at, has_new, 0), across, both & ~equal)
                    charged = tl.where(ONLY_DIFFERENT & equal, 0.0, across)
                    for k in tl.static_range(ATTRIBUTES):
                        x = tl.load(a_attributes + a_at * ATTRIBUTES + k, has_old, 0.0)
                        y = tl.load(b_attributes + b_at * ATTRIBUTES + k, has_new, 0.0)
                        by_x, by_period = _apart_slopes(XP, x, y, tl.load(periods + k), charged)
                        _add(d_a_attributes + a_at * ATTRIBUTES + k, by_x, both)
                        _add(d_b_attributes + b_at * ATTRIBUTES + k, -by_x, both)
                        _add(d_periods + a_at * ATTRIBUTES + k, by_period, both)
                    t -= 1
                tl.store(d_deletes + a_at, deleted, has_old)
                tl.store(d_matches + a_at, matched, has_old)
                tl.debug_barrier()
        pair += tl.num_programs(0)


def _launch(tariff: Tariff, lengths: Any, arriving: Tensor | None, sums: Tariff) -> Tensor:
    (a, b, table), (n, m) = tariff[:3], lengths
    pairs, backward, row_size = len(n), arriving is not None, int(m.max()) + 1
    share_size = 2 * int(((n // WARP + 1) * WARP * (m + WARP)).max()) if backward else 0
    each = (share_size + row_size) * table.element_size()
    require_memory(
        each, "the gradient for sequences this long", "cut them into parts", table.device
    )
    programs = max(1, min(pairs, MOST_PROGRAMS, gpu_scratch(table.device) // each))
    periods = [table.new_full((), torch.inf) if p is None else p for p in tariff.periods]
    out, rows, shares = map(table.new_empty, (pairs, programs * row_size, programs * share_size))
    arguments: list[Any] = [
        *(pairs, out, rows, row_size, shares, share_size, *a, *b[:4], b.attributes),
        *(table, table.shape[1], torch.stack(periods) if periods else table),
        *(out if arriving is None else arriving, *sums.a[3:], sums.b.gaps, sums.b.attributes),
        *(sums.table, table.numel(), len(sums.table), sums.periods),
    ]
    with on_device_of(out):
        soft_kernel[(programs,)](
            *arguments, ATTRIBUTES=len(periods), ONLY_DIFFERENT=bool(tariff.only_different),
            BACKWARD=backward, LANES=WARP, num_warps=1, **OPTIONS,
        )  # fmt: skip
    return out


def distances(tariff: Tariff, lengths: Any) -> Tensor:
    return _launch(tariff, lengths, None, tariff._replace(periods=tariff.table))


def soft_gradients(tariff: Tariff, lengths: Any, arriving: Tensor) -> Tariff:
    """The gradient for each real array."""
    a, b = (Positions(*side[:3], *map(torch.zeros_like, side[3:])) for side in tariff[:2])
    copies = max(1, min(len(arriving), MOST_PROGRAMS, TABLE_COPY_CELLS // tariff.table.numel()))
    tables = tariff.table.new_zeros(copies, *tariff.table.shape)
    periods: Any = torch.zeros_like(a.attributes)
    _launch(tariff, lengths, arriving, Tariff(a, b, tables, periods, None))
    return Tariff(a, b, tables.sum(0), periods.sum(0), None)
