"""Counting few edits by how far each diagonal of the table gets with them (Ukkonen 1985).

A pair takes about its distance squared in steps, however long it is. Sides end in `scan.PADDING`.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import inlined, subroutine
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.edit.kernels.bit_columns import (
    NO_SUBSTITUTIONS,
    WAITING,
    WITH_SWAPS,
    bound_at,
)
from fuzzytorch.edit.kernels.common_ends import same_after, trimmed
from fuzzytorch.edit.kernels.scan import next_marked, pair_at, span
from fuzzytorch.edit.kernels.sieve import too_unlike

MOST_EDITS = 1000
WORK_SIZE = 2 * MOST_EDITS + 3
UNREACHED = -(1 << 30)
# After so many pairs in a row were too far apart, only one in so many is tried.
PATIENCE, RETRY = 4, 32
ALWAYS_TRIED = 4  # the bounds that take fewer steps than any other way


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
    reached[np.uint64(middle)] = furthest = same_after(a, i, b, j, min(n, m))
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
            row = min(row, end)
            row += same_after(a, i + row, b, j + low + row, end - row)
            reached[np.uint64(middle + low)] = row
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
        elif too_unlike(kind, a_ids, b_ids, spans, bound):
            out[np.uint64(pair)] = bound + 1
        elif failures < PATIENCE or not failures % RETRY:
            spans = trimmed(a_ids, b_ids, spans, 64)
            affordable = _affordable(spans[0][1], spans[1][1])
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
