"""Cutting separate pairs into blocks of similar lengths, a pair to a lane."""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import inlined, kernel, subroutine


@inlined
def _length(offsets: Any, pair: int) -> int:
    return offsets[np.uint64(pair + 1)] - offsets[np.uint64(pair)]


@subroutine
def _sort(pairs: Any, offsets: Any, places: Any, out: Any) -> None:
    """By counting; `places` has room for each length."""
    places[:] = 0
    for pair in pairs:
        places[np.uint64(_length(offsets, pair))] += 1
    total = 0
    for length, count in enumerate(places):
        places[length], total = total, total + count
    for pair in pairs:
        own = np.uint64(_length(offsets, pair))
        out[np.uint64(places[own])] = pair
        places[own] += 1


@subroutine
def _fill_block(pairs: Any, a: Any, b: Any) -> tuple[int, int]:
    """How many pairs it takes before padding would swamp it, and its cells."""
    rows = columns = largest = count = 0
    for pair in pairs:
        n, m = _length(a, pair), _length(b, pair)
        largest = max(largest, n * m)
        if max(rows, n) * max(columns, m) > 2 * largest + 1024:
            break
        rows, columns, count = max(rows, n), max(columns, m), count + 1
    return count, rows * columns


@kernel
def plan(offsets: Any, sizes: Any, buffers: Any, order: Any, starts: Any, cells: Any) -> int:
    """Sort each window of `order` by a's length, and each band of that by b's. Counts the blocks."""
    (a, b), (lanes, band, window), (by_a, a_places, b_places) = offsets, sizes, buffers
    blocks = first = starts[0] = 0
    while first < len(order):
        own = order[first : first + window]
        _sort(own, a, a_places, by_a)
        for at in range(0, len(own), band):
            _sort(by_a[at : min(at + band, len(own))], b, b_places, own[at:])
        while len(own):
            count, cells[blocks] = _fill_block(own[:lanes], a, b)
            own, first, blocks = own[count:], first + count, blocks + 1
            starts[blocks] = first
    return blocks
