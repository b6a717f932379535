"""What sequences start and end with alike, which costs that treat all symbols alike can leave out."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels.scan import span

RUN = 32


@lanewise
def _differences(a: Memory, i: Vector, b: Memory, j: Vector) -> Vector:
    return xp.lane_bits(a.load(i, RUN) != b.load(j, RUN))


@inlined
def same_after(a: Any, i: int, b: Any, j: int, most: int) -> int:
    """How many symbols agree from those positions on. Both arrays end in `scan.PADDING`."""
    same = np.int64(0)
    while True:
        run = np.int64(trailing_zeros(_differences(a, i + same, b, j + same) | np.uint64(1 << RUN)))
        same += run
        if run < RUN or same >= most:
            return min(same, most)


@inlined
def _same_before(a: Any, i: int, b: Any, j: int, most: int) -> int:
    same = np.int64(0)
    while same < most and min(i, j) - same >= RUN:
        run = np.int64(leading_zeros(_differences(a, i - same - RUN, b, j - same - RUN))) - RUN
        same += run
        if run < RUN:
            break
    return min(same, most)


@inlined
def trimmed(a: Any, b: Any, spans: Any, short: int) -> Any:
    """Two (start, length) without their common ends, unless one is so `short` that little could be saved."""
    (i, n), (j, m) = spans
    if min(n, m) <= short:
        return spans
    head = same_after(a, i, b, j, min(n, m))
    both = head + _same_before(a, i + n, b, j + m, min(n, m) - head)
    return (i + head, n - both), (j + head, m - both)


@subroutine
def narrowed(ends: Any, model: Any, side: Any, first: int, stop: int) -> Any:
    """Of the `ends`, (head, tail), of `model`, (ids, start, length), what those rows all have too."""
    (head, tail), (ids, start, length) = ends, model
    for row in range(first, stop):
        if head + tail == 0:
            break
        at, own = span(side[1], row)
        head = same_after(ids, start, side[0], at, min(head, own))
        tail = _same_before(ids, start + length, side[0], at + own, min(tail, own))
        tail = min(tail, min(own, length) - head)
    return head, tail
