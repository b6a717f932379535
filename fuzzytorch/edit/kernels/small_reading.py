"""Reading two short lists into a thread's `work`, as one byte a symbol or two.

Each kernel gives b's longest length; or IN_TWO_BYTES, where the symbols needed that; or why not.
"""

from typing import Any

import numpy as np
from numba import boolean

from fuzzytorch.backend import objects
from fuzzytorch.backend.jit import holding_gil, inlined, recast
from fuzzytorch.backend.on_demand import on_demand
from fuzzytorch.edit.kernels import blind, scan
from fuzzytorch.edit.kernels.small_work import CODES, IDS, LONGEST, MOST_SYMBOLS, OFFSETS, TWO_BYTES

UNFIT, NOT_LATIN_1, IN_TWO_BYTES = -1, -2, -5
LONGEST_UNNUMBERED = 128

_number_text, _number_tokens = (
    on_demand(f, boolean) for f in (blind.number_text, blind.number_tokens)
)


@inlined
def sides_of(a: int, b: int, work: Any) -> Any:
    """Where both lie, as (ids, offsets)."""
    ids, offsets = recast(work[IDS], np.uint8), recast(work[OFFSETS], np.int64)
    rows, columns = objects.size(a), objects.size(b)
    return (ids, offsets[: rows + 1]), (ids, offsets[rows : rows + columns + 1])


@inlined
def widened(sides: Any) -> Any:
    """The same sides, read as IN_TWO_BYTES."""
    ids = recast(sides[0][0], np.uint16)
    return (ids, sides[0][1]), (ids, sides[1][1])


@inlined
def _copy(strings: int, codes: Any, offsets: Any) -> int:
    read, longest, length = scan.read_text(strings, np.int64(0), codes, offsets)
    if read == len(offsets) - 1:
        return longest if longest <= LONGEST else UNFIT
    return NOT_LATIN_1 if 0 <= length <= min(LONGEST, MOST_SYMBOLS - offsets[read]) else UNFIT


@inlined
def _copy_both(a: int, b: int, codes: Any, sides: Any) -> int:
    longest = _copy(a, codes, sides[0][1])
    return longest if longest < 0 else _copy(b, codes, sides[1][1])


@inlined
def latin_1(a: int, b: int, work: Any) -> int:
    sides = sides_of(a, b, work)
    return _copy_both(a, b, sides[0][0], sides)


@inlined
def _narrowed(codes: Any, out: Any) -> bool:
    """Whether they fit two bytes."""
    bits = np.uint32(0)
    for at, code in enumerate(codes):
        out[np.uint64(at)], bits = code, bits | code
    return int(bits) < TWO_BYTES


@holding_gil
def text(a: int, b: int, paired: bool, counts: bool, work: Any, slots: Any, known: Any) -> int:
    """Where a call only `counts` the edits of short pairs, numbering would take longer than that does."""
    sides, codes = sides_of(a, b, work), recast(work[CODES], np.uint32)
    ((ids, olds), (_, news)), longest = sides, _copy_both(a, b, codes, sides)
    if longest < 0:
        return UNFIT
    wide = recast(ids, np.uint16)
    if paired and counts and longest <= LONGEST_UNNUMBERED and _narrowed(codes[: news[-1]], wide):
        return IN_TWO_BYTES
    if _number_text((codes, olds, ids), (codes, news, ids), paired, (slots, known)):
        return longest
    done = _number_text((codes, olds, wide), (codes, news, wide), paired, (slots, known))
    return IN_TWO_BYTES if done else UNFIT


@holding_gil
def tokens(a: int, b: int, paired: bool, _: bool, work: Any, slots: Any, known: Any) -> int:
    ((ids, olds), (_, news)), codes = sides_of(a, b, work), recast(work[CODES], np.int64)
    longest = scan.measure_lists(a, olds)
    longest = scan.measure_lists(b, news) if 0 <= longest <= LONGEST else UNFIT
    if not 0 <= longest <= LONGEST or news[-1] > len(codes):
        return UNFIT
    if _number_tokens((a, b), (codes, olds, ids), (codes, news, ids), paired, (slots, known)):
        return longest
    wide = recast(ids, np.uint16)
    done = _number_tokens((a, b), (codes, olds, wide), (codes, news, wide), paired, (slots, known))
    return IN_TWO_BYTES if done else UNFIT
