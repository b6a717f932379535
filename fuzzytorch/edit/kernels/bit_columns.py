"""The three distances that count edits, as columns of bits in vectors.

A kernel is given a `kind`, and is compiled for its length: the words that hold one column.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import anywhere, inlined
from fuzzytorch.backend.lanes import REGISTER_BYTES
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import formulas

NO_SUBSTITUTIONS, LEVENSHTEIN, WITH_SWAPS = (0,), (0, 0), (0, 0, 0, 0)
# A column is one long chain of operations, so it takes four registers to fill the processor.
BLOCK_BYTES = 4 * REGISTER_BYTES
# What stands in for a pair's count: for a wavefront, past its trial, and not yet looked at.
TOO_LONG, UNSURE, WAITING = -1, -2, -3

Words = Sequence[Vector]


def first_column(kind: Any, zero: Vector) -> Words:
    return [~zero, *[zero] * (len(kind) - 1)]


def top_row(kind: Any, zero: Vector) -> Words:
    """What the first word of any column is carried."""
    return [zero] * min(len(kind), 3)


def advance(equal: Vector, column: Words, carries: Words) -> tuple[Words, Words]:
    """One word of the next column, and what it carries into the word below."""
    if len(column) == len(NO_SUBSTITUTIONS):
        rises, *leaving = formulas.without_substitutions(equal, column[0], carries[0])
        column = [rises]
    elif len(column) == len(LEVENSHTEIN):
        rises, falls, *leaving, _ = formulas.myers(equal, *column, *carries)
        column = [rises, falls]
    else:
        swaps, begun = formulas.swaps(equal, *column[2:], carries[2])
        rises, falls, *leaving, level = formulas.myers(equal | swaps, *column[:2], *carries[:2])
        column, leaving = [rises, falls, level, equal], [*leaving, begun]
    return column, [word >> 8 * equal.dtype.itemsize - 1 for word in leaving]


def first_rows(like: Vector, rows: Vector) -> Vector:
    """A word with that many low bits set, for any number of rows."""
    bits, one = 8 * like.dtype.itemsize, like.constant(1)
    some = (one << xp.maximum(rows, 0).to(like.dtype)) - 1
    return xp.where(rows < bits, some, -1)


def net_rise(column: Words, rows: Vector) -> Vector:
    """How much the distance grows down the marked rows, as int32."""
    falls = ~column[0] if len(column) == len(NO_SUBSTITUTIONS) else column[1]
    net = xp.popcount(column[0] & rows) - xp.popcount(falls & rows)
    return net.view(f"i{net.dtype.itemsize}").to(np.int32)


@inlined
def greatest(kind: Any, a_length: int, b_length: int) -> int:
    """The largest distance that sequences of those lengths can have."""
    return a_length + b_length if len(kind) == len(NO_SUBSTITUTIONS) else max(a_length, b_length)


@inlined
def band(least_slant: int, most_slant: int, bound: int) -> tuple[int, int]:
    """The diagonals, as row - column, that alignments within the bound can touch (Ukkonen).

    A slant is rows - columns of a whole table. A transposition looks one diagonal further.
    """
    return (least_slant - bound) // 2 - 1, (most_slant + bound) // 2 + 1


@inlined
def band_for_lanes(least_slant: int, most_slant: int, bound: int) -> tuple[int, int]:
    """A pair whose lengths alone put it past the bound need not widen it."""
    return band(min(max(least_slant, -bound), bound), max(min(most_slant, bound), -bound), bound)


@inlined
def likely_bound(needed: float, greatest: int, bound: int) -> int:
    """`needed` is the largest share of their `greatest` that earlier queries took, or else negative."""
    return bound if needed < 0 else min(bound, int(needed * greatest) + 6)


@anywhere
def trial_length(bound: int) -> int:
    """Distances never fall along a diagonal, and those of unrelated strings pass the bound within so many."""
    return 2 * bound + 6


@anywhere
def bound_at(bounds: tuple[int, float], length: int) -> int:
    """From `Problem.bounds`, for a pair with one sequence of that length."""
    return int(min(bounds[0], bounds[1] * max(length, 1)))
