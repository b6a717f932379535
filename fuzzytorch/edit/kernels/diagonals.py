"""Counting few edits by how far each diagonal of the table gets with them (Ukkonen 1985).

A pair takes about its distance squared in steps, however long it is. Sides end in `scan.PADDING`.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels.bit_columns import (
    NO_SUBSTITUTIONS,
    WAITING,
    WITH_SWAPS,
    bound_at,
    first_rows,
)
from fuzzytorch.edit.kernels.scan import next_marked, pair_at, span

MOST_EDITS, RUN = 1000, 32
WORK_SIZE = 2 * MOST_EDITS + 3
UNREACHED = -(1 << 30)
# After so many pairs in a row were too far apart, only one in so many is tried.
PATIENCE, RETRY = 4, 16
MOST_COMPARED = 12  # past that, so many diagonals match almost any symbol
ALWAYS_TRIED = 4  # the bounds that take fewer steps than any other way


@lanewise
def _differences(a: Memory, i: Vector, b: Memory, j: Vector) -> Vector:
    return xp.lane_bits(a.load(i, RUN) != b.load(j, RUN)) | 1 << RUN


@lanewise
def _matched(a: Memory, i: Vector, b: Memory, j: Vector, found: Any) -> Vector:
    equal = a.load(i, RUN) == b.load(j, RUN)
    return equal if found is None else equal | found


@lanewise
def _missing(found: Vector, rows: Vector) -> Vector:
    bits = ~xp.lane_bits(found)
    return xp.popcount(bits & first_rows(bits, xp.minimum(rows, RUN))).view(np.int64)


@inlined
def _too_unlike(kind: Any, a: Any, b: Any, spans: Any, bound: int) -> bool:
    """Whether more of a's first symbols than the bound have no match on any diagonal within it."""
    ((i, n), (j, m)), reach = spans, bound + (len(kind) == len(WITH_SWAPS))
    top, missing = (reach - m + n) >> 1, 0
    if min(n, m) <= 2 * reach:
        return False
    for row in range(top, min(n, m - reach, top + 8 * reach + 1), RUN):
        found = _matched(a, i + row, b, j + row - top, None)
        for shift in range(1, top + ((reach + m - n) >> 1) + 1):
            found = _matched(a, i + row, b, j + row - top + shift, found)
        missing += _missing(found, n - row)
    return missing > bound


@inlined
def _slide(a: Any, i: int, b: Any, j: int, row: int, end: int) -> int:
    """The first row from there at which a diagonal's symbols differ, or its end."""
    while True:
        same = np.int64(trailing_zeros(_differences(a, i + row, b, j + row)))
        row += same
        if same < RUN or row >= end:
            return min(row, end)


@inlined
def _is_swap(a: Any, i: int, b: Any, j: int) -> bool:
    same = a[np.uint64(i)] == b[np.uint64(j + 1)]
    return same & (a[np.uint64(i + 1)] == b[np.uint64(j)])


@inlined
def _distance(
    kind: Any, a: Any, b: Any, spans: Any, most: int, affordable: int, reached: Any
) -> int:
    """Or one past `most`; or WAITING once it looks set to pass `affordable`. A diagonal is column - row."""
    ((i, n), (j, m)), middle = spans, most + 1
    step = 2 if len(kind) == len(NO_SUBSTITUTIONS) else 1
    reached[np.uint64(middle)] = furthest = _slide(a, i, b, j, np.int64(0), min(n, m))
    if furthest == n == m:
        return 0
    reached[np.uint64(middle - 1)] = reached[np.uint64(middle + 1)] = UNREACHED
    for edits in range(1, most + 1):
        if (edits - ALWAYS_TRIED) * n > affordable * furthest:
            return WAITING
        reached[np.uint64(middle - edits - 1)] = reached[np.uint64(middle + edits + 1)] = UNREACHED
        low = max(-edits, m - n - (most - edits), -n)
        low += (low + edits) & step - 1
        high = min(edits, m - n + (most - edits), m)
        before = np.int64(reached[np.uint64(middle + low - 1)])
        while low <= high:
            own, after = reached[np.uint64(middle + low)], reached[np.uint64(middle + low + 1)]
            row, end = max(before, after + 1, own + 2 - step), min(n, m - low)
            if len(kind) == len(WITH_SWAPS) and 0 <= own < end - 1:
                row = max(row, own + 2 * _is_swap(a, i + own, b, j + low + own))
            reached[np.uint64(middle + low)] = row = _slide(a, i, b, j + low, min(row, end), end)
            before, furthest, low = own if step == 1 else after, max(furthest, row), low + step
        if abs(m - n) <= edits and reached[np.uint64(middle + m - n)] == n:
            return edits
    return most + 1


@inlined
def _affordable(n: int, m: int) -> int:
    """The edits that take about as long as the pair's columns of bits would."""
    return min(int(np.sqrt(np.float32(min(min(n, m) // 64 + 1, 16) * max(n, m)))), MOST_EDITS)


@subroutine
def settle(
    kind: Any, a: Any, b: Any, pairs: Any, bounds: Any, work: Any, out: Any, stop: Any
) -> bool:
    """Of the pairs that are WAITING, those that are near or surely past the bound. Returns whether all."""
    (a_ids, a_offsets), (b_ids, b_offsets), failures, settled = a, b, 0, True
    pair, x, y = next_marked(out, WAITING, pairs, np.int64(-1), *pair_at(pairs, np.int64(-1)))
    while pair < len(out) and not stopped(stop):
        spans = span(a_offsets, x), span(b_offsets, y)
        n, m = spans[0][1], spans[1][1]
        bound = bound_at(bounds, n)
        if abs(n - m) > bound:
            out[np.uint64(pair)] = abs(n - m)
        elif bound <= MOST_COMPARED and _too_unlike(kind, a_ids, b_ids, spans, bound):
            out[np.uint64(pair)] = bound + 1
        elif failures < PATIENCE or not failures % RETRY:
            affordable = _affordable(n, m)
            most, found = min(bound, max(affordable, ALWAYS_TRIED)), WAITING
            if abs(n - m) <= most:
                found = _distance(kind, a_ids, b_ids, spans, most, affordable, work)
            if found == WAITING or bound >= found > most:
                failures, settled = failures + 1, False
            else:
                out[np.uint64(pair)], failures = found, 0
        else:
            failures, settled = failures + 1, False
        pair, x, y = next_marked(out, WAITING, pairs, pair, x, y)
    return settled
