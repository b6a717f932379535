"""Kernels that go from two short lists of Latin-1 strings to the result in one call.

Each takes the lists' addresses, `kind` or `prices` (the other is None), a `Plan`'s `rules` and the
thread's `work`, whose type is that of the raw distances. It returns UNFIT if the strings are
not of that sort.
"""

from itertools import accumulate
from typing import Any

import numpy as np

from fuzzytorch.backend import objects
from fuzzytorch.backend.jit import holding_gil, inlined, subroutine
from fuzzytorch.edit.kernels import (
    bit_pairs,
    bit_stream,
    bit_trace,
    finishing,
    keeping,
    scan,
    table_pairs,
)
from fuzzytorch.edit.kernels.bit_columns import WITH_SWAPS
from fuzzytorch.edit.pricing import Prices, Side

MOST_STRINGS, MOST_PAIRS, MOST_BYTES, LONGEST = 2048, 1 << 17, 1 << 15, 512
MOST_KEPT = 1 << 12
MOST_TABLE_CELLS = 80_000  # past this, lanes repay their preparation
UNFIT = -1

DELETIONS, INSERTIONS = 256, 257  # `prices` is (these rows after the substitutions, transpose)
_SAME = np.arange(256, dtype=np.int32)
SCALE, NORMALISATION, LIMIT, SINGLE, DENOMINATOR, BEYOND, BOUND, FINAL = range(8)  # in `rules`
# One array is quicker to pass than several. These are the parts of `work`, and their bytes.
MASKS, LANES, STOP, OFFSETS, MEMBERS, LENGTHS, HEAPS, TALLY, FEET, WAYS = range(10)
TABLE, GAPS, COUNTS, IDS = range(10, 14)
_SIZES = (
    bit_stream.mask_bytes(256),
    8 * bit_pairs.workspace_size(WITH_SWAPS, LONGEST),
    8,
    *[8 * (MOST_STRINGS + 1)] * 3,
    8 * MOST_KEPT,
    8 * len(table_pairs.OPERATIONS),
    (LONGEST // 64 + 1) * LONGEST,
    16 * LONGEST,
    16 * (LONGEST + 1),
    4 * (MOST_BYTES + scan.PADDING),
    4 * (MOST_PAIRS + keeping.SCAN),
    MOST_BYTES + scan.PADDING,
)
_STARTS = tuple(accumulate((size // 4 for size in _SIZES), initial=0))
WORK_SIZE = _STARTS[-1]


@inlined
def _part(part: int) -> slice:
    return slice(_STARTS[part], _STARTS[part + 1])


@inlined
def _rule(rules: Any) -> Any:
    normalisation, single = np.int64(rules[NORMALISATION]), rules[SINGLE] != 0
    return rules[SCALE], normalisation, rules[LIMIT], single, rules[DENOMINATOR]


@inlined
def _read(a: int, b: int, work: Any) -> Any:
    """Both sides as (ids, offsets), and the longest length in b, or UNFIT."""
    ids, offsets = work[_part(IDS)].view(np.uint8), work[_part(OFFSETS)].view(np.int64)
    rows, columns, start = objects.size(a), objects.size(b), np.int64(0)
    olds, news = offsets[: rows + 1], offsets[rows : rows + columns + 1]
    read, longest, _ = scan.read_text(a, start, ids, olds)
    if fits := read == rows and longest <= LONGEST:
        read, longest, _ = scan.read_text(b, start, ids, news)
    fits = fits and read == columns and longest <= LONGEST
    return (ids, olds), (ids, news), longest if fits else UNFIT


@inlined
def _priced(side: Any, by_symbol: Any, gaps: Any) -> Side:
    ids, offsets = side
    for at in range(offsets[0], offsets[-1]):
        gaps[np.uint64(at)] = by_symbol[ids[np.uint64(at)]]
    return Side(ids, offsets, gaps, gaps[:0].reshape(0, 0))


@subroutine
def _add_costs(prices: Any, a: Any, b: Any, columns: int, work: Any, out: Any) -> bool:
    cells = (a[1][-1] + len(a[1])) * (b[1][-1] - b[1][0] + len(b[1]))
    if cells > MOST_TABLE_CELLS * (1 if columns else len(out)):
        return False
    gaps, table = work[_part(GAPS)].view(np.float32), work[_part(TABLE)].view(np.float32)
    (by_symbol, transpose), none = prices, gaps[:0].view(np.int32)
    sides = _priced(a, by_symbol[DELETIONS], gaps), _priced(b, by_symbol[INSERTIONS], gaps)
    unlisted = none, none, gaps[:0], by_symbol[0, 1]
    own = Prices(*sides, _SAME, *unlisted, by_symbol[:DELETIONS], transpose, (), None)
    line, stop = table[3 * (LONGEST + 1) :], work[_part(STOP)].view(np.int64)
    table_pairs.score(own, (np.int64(0), columns), table, line, out, stop)
    return True


@inlined
def _all_pairs(kind: Any, prices: Any, sides: Any, rules: Any, work: Any, counts: Any) -> bool:
    (a, b, longest), columns = sides, len(sides[1][1]) - 1
    if prices is not None:
        return longest >= 0 and _add_costs(prices, a, b, columns, work, counts)
    if not 0 <= longest <= bit_stream.LONGEST:
        return False
    if kind is not None:
        job = kind, a, b, np.int64(rules[BOUND]), work[_part(MASKS)].view(np.uint8), counts
        bit_stream.stream(job, np.int64(0), columns)
    return True


@inlined
def _finish(rules: Any, sides: Any, columns: int, counts: Any, out: Any) -> int:
    if not rules[FINAL]:
        arrays = counts, sides[0][1], sides[1][1], out
        finishing.finish(_rule(rules), rules[BEYOND], arrays, columns, np.int64(0), len(out))
    return 0


@holding_gil
def matrix(a: int, b: int, kind: Any, prices: Any, rules: Any, work: Any, out: Any) -> int:
    sides, flat = _read(a, b, work), out.reshape(-1)
    counts = flat.view(work.dtype)
    if not _all_pairs(kind, prices, sides, rules, work, counts):
        return UNFIT
    return _finish(rules, sides, out.shape[1], counts, flat)


@holding_gil
def paired(a: int, b: int, kind: Any, prices: Any, rules: Any, work: Any, out: Any) -> int:
    sides, counts, none = _read(a, b, work), out.view(work.dtype), np.int64(0)
    if sides[2] < 0:
        return UNFIT
    if prices is not None:  # noqa: SIM102 (Numba drops a branch only for a test by itself)
        if not _add_costs(prices, sides[0], sides[1], none, work, counts):
            return UNFIT
    if kind is not None:
        lanes, stop = work[_part(LANES)].view(np.int64), work[_part(STOP)].view(np.int64)
        limits = np.int64(rules[BOUND]), np.int64(LONGEST)
        bit_pairs.score(kind, sides[0], sides[1], (none, none), limits, lanes, counts, stop)
    return _finish(rules, sides, none, counts, out)


@holding_gil
def nearest(
    a: int, b: int, kind: Any, prices: Any, rules: Any, work: Any, distances: Any, indices: Any
) -> int:
    sides = _read(a, b, work)
    (rows, k), news = distances.shape, sides[1][1]
    counts, columns = work[_part(COUNTS)], len(news) - 1
    if not _all_pairs(kind, prices, sides, rules, work, counts[: rows * columns]):
        return UNFIT
    members, lengths = work[_part(MEMBERS)].view(np.int64), work[_part(LENGTHS)].view(np.int64)
    for j in range(columns):
        members[j], lengths[j] = j, news[j + 1] - news[j]
    values = work[_part(HEAPS)].view(np.float64)[: rows * k].reshape(1, -1)
    whose, block = indices.reshape(1, -1), (members[:columns], lengths, sides[2])
    values[:], whose[:] = rules[LIMIT], keeping.NOBODY
    goal = keeping.NEAREST, counts, values[0], whose[0], k
    keeping.keep_rows(counts, (np.int64(0), rows), sides[0][1], block, _rule(rules), goal)
    keeping.sort_heaps(values, whose, k, rules[BEYOND], distances.reshape(-1))
    return 0


@holding_gil
def trace(a: int, b: int, work: Any, script: Any) -> int:
    """One pair's script under unit costs, from its end. Returns its length."""
    olds, news, longest = _read(a, b, work)
    if longest < 0:
        return UNFIT
    tally, distances = work[_part(TALLY)].view(np.int64), work[_part(COUNTS)].view(np.int32)
    tally[:], distances[0] = 0, 2 * LONGEST
    buffers = work[_part(FEET)].view(np.uint8), work[_part(WAYS)].view(np.uint64)
    counts, stop = tally.reshape(1, -1), work[_part(STOP)].view(np.int64)
    bit_trace.trace((olds, news), np.int64(0), distances, counts, buffers, script, stop)
    return tally.sum()
