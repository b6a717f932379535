"""Taking joined text apart in one pass, and finding the sequences of a pair."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, kernel
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.vector import Vector

PADDING = 64  # symbols after the last, for kernels that read whole vectors


@inlined
def pair_at(pairs: Any, place: int) -> tuple[int, int]:
    """`pairs` is (first, columns): a matrix row by row, or with no columns a[i] and b[i]."""
    first, columns = pairs
    return divmod(first + place, columns) if columns else (first + place, first + place)


@lanewise
def _zeros(text: Memory, at: Vector) -> Vector:
    return xp.lane_bits(text.load(at, PADDING) == 0)


@lanewise
def _copy(text: Memory, at: Vector, ids: Memory, to: Vector) -> None:
    ids.store(to, text.load(at, PADDING))


@kernel
def split(text: Any, ids: Any, offsets: Any) -> int:
    """Copy bytes to `ids`, from `offsets[0]`, without the zeros between strings, and fill in the ends.

    Returns the longest length, or -1 if there are too many zeros.
    """
    start, written, strings, longest = 0, offsets[0], 0, 0
    for block in range(0, len(text) + 1, PADDING):
        if block + PADDING <= len(text):
            ends = _zeros(text, block)
        else:
            ends = np.uint64(1)
            for at in range(len(text) - 1, block - 1, -1):
                ends += ends + np.uint64(text[np.uint64(at)] == 0)
        while ends:
            length = block + np.int64(trailing_zeros(ends)) - start
            ends &= ends - np.uint64(1)
            if start + length + PADDING <= len(text):
                for at in range(0, length, PADDING):
                    _copy(text, start + at, ids, written + at)
            else:
                for at in range(length):
                    ids[np.uint64(written + at)] = text[np.uint64(start + at)]
            start, written, strings = start + length + 1, written + length, strings + 1
            if strings == len(offsets):
                return -1
            longest, offsets[np.uint64(strings)] = max(longest, length), written
    return longest


@kernel
def number_symbols(
    codes: Any, separated: bool, numbers: Any, ids: Any, offsets: Any, alphabet: Any
) -> tuple[int, int]:
    """Number code points as they first appear; `numbers`, all zero, maps them to that plus one.

    If `separated`, zeros end the strings, and the ends go to `offsets` for as long as it has room.
    Returns how many symbols and separators there were.
    """
    size = strings = 0
    written, last = np.uint64(0), len(offsets) - 1
    for code in codes:
        if not numbers[code]:
            if separated and not code:
                strings += 1
                offsets[min(strings, last)] = written
                continue
            alphabet[size] = code
            size += 1
            numbers[code] = size
        ids[written] = numbers[code] - 1
        written += np.uint64(1)
    offsets[last] = written
    return size, strings
