"""Kernels that go from two short lists of strings to the result in one call.

Each takes the lists' addresses, `kind` or `prices` (the other is None), a `Plan`'s `rules` and the
thread's `work`, whose type is that of the raw distances. It returns UNFIT if the strings are
not of that sort. With `numbers`, a zero for each code point, it takes wider text than Latin-1 and
longer strings; without, it compiles sooner and returns RETRY for those.
"""

from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from fuzzytorch.backend import objects
from fuzzytorch.backend.jit import holding_gil, inlined, recast, subroutine
from fuzzytorch.edit.kernels import (
    bit_front,
    bit_pairs,
    bit_stream,
    bit_trace,
    finishing,
    keeping,
    pruning,
    scan,
    table_front,
    table_pairs,
    table_stream,
)
from fuzzytorch.edit.kernels.bit_columns import WITH_SWAPS
from fuzzytorch.edit.pricing import DELETIONS, INSERTIONS, Prices, Side
from fuzzytorch.edit.problem import LONGEST_IN_FLOAT32

MOST_STRINGS, MOST_PAIRS, MOST_BYTES = 4096, 1 << 17, 1 << 17
MOST_LONG_BYTES = 1 << 15  # past this, long strings repay a second thread
LONGEST, LONGEST_TRACED = LONGEST_IN_FLOAT32 // 2, 512
MOST_KEPT = 1 << 12
MOST_TABLE_CELLS, MOST_STREAMED_CELLS = 500_000, 3_500_000  # past these, sorting repays
FEWEST_STREAMED_PAIRS = 4
MOST_LONG_PAIRS, MOST_LONG_CELLS = 128, 1 << 25
UNFIT, RETRY = -1, -2

_SAME = np.arange(256, dtype=np.int32)
# The entries of `rules`.
SCALE, NORMALISATION, LIMIT, SINGLE, DENOMINATOR, LEAST_INSERT, LEAST_DELETE = range(7)
BEYOND, BOUND, FINAL = range(7, 10)
# One array is quicker to pass than several. These are the bytes of each part of `work`.
_SIZES = (
    bit_stream.mask_bytes(256),
    8 * bit_pairs.workspace_size(WITH_SWAPS, LONGEST),
    8,
    *[8 * (MOST_STRINGS + 1)] * 3,
    8 * MOST_KEPT,
    8 * len(table_pairs.OPERATIONS),
    (LONGEST_TRACED // 64 + 1) * LONGEST_TRACED,
    16 * LONGEST_TRACED,
    8 * bit_front.workspace_size(LONGEST),
    4 * max(table_pairs.workspace_size(LONGEST), table_stream.WORK_SIZE),
    4 * (MOST_BYTES + scan.PADDING),
    4 * (MOST_PAIRS + keeping.SCAN),
    4 * (MOST_BYTES + scan.PADDING),
    MOST_BYTES + scan.PADDING,
)
_PARTS = list(starmap(slice, pairwise(accumulate((size // 4 for size in _SIZES), initial=0))))
MASKS, LANES, STOP, OFFSETS, MEMBERS, LENGTHS, HEAPS, TALLY, FEET, WAYS = _PARTS[:10]
FRONT, TABLE, GAPS, COUNTS, CODES, IDS = _PARTS[10:]
WORK_SIZE = IDS.stop


@inlined
def _rule(rules: Any) -> Any:
    normalisation, single = np.int64(rules[NORMALISATION]), rules[SINGLE] != 0
    return rules[SCALE], normalisation, rules[LIMIT], single, rules[DENOMINATOR]


@inlined
def _copy(strings: int, codes: Any, offsets: Any) -> int:
    """Returns the longest length, or why not."""
    read, longest, length = scan.read_text(strings, np.int64(0), codes, offsets)
    if read == len(offsets) - 1:
        return longest if longest <= LONGEST else UNFIT
    return RETRY if 0 <= length <= min(LONGEST, MOST_BYTES - offsets[read]) else UNFIT


@inlined
def _number(codes: Any, numbers: Any, ids: Any) -> bool:
    """Whether they are few enough to be bytes."""
    size = scan.number_symbols(codes, numbers, ids, codes)
    for code in codes[:size]:
        numbers[code] = 0
    return size <= 256


@inlined
def _read(a: int, b: int, numbers: Any, work: Any) -> Any:
    """Both sides as (ids, offsets), and the longest length in b, or why not."""
    ids, offsets = recast(work[IDS], np.uint8), recast(work[OFFSETS], np.int64)
    rows, columns = objects.size(a), objects.size(b)
    olds, news = offsets[: rows + 1], offsets[rows : rows + columns + 1]
    longest = _copy(a, ids, olds)
    longest = longest if longest < 0 else _copy(b, ids, news)
    if numbers is not None:  # noqa: SIM102 (Numba drops a branch only for a test by itself)
        if longest == RETRY:
            codes = recast(work[CODES], np.uint32)
            longest = UNFIT if _copy(a, codes, olds) < 0 else _copy(b, codes, news)
            if longest < 0 or not _number(codes[: news[-1]], numbers, ids):
                longest = UNFIT
    if longest > bit_stream.LONGEST and news[-1] > max(MOST_LONG_BYTES, 64 * (rows + columns)):
        longest = UNFIT
    return (ids, olds), (ids, news), longest


@inlined
def _priced(side: Any, by_symbol: Any, gaps: Any) -> Side:
    ids, offsets = side
    for at in range(offsets[0], offsets[-1]):
        gaps[np.uint64(at)] = by_symbol[ids[np.uint64(at)]]
    return Side(ids, offsets, gaps, gaps[:0].reshape(0, 0))


_cells_of = inlined(table_stream.cells_of)


@inlined
def _few_cells(rules: Any, a: Any, b: Any, columns: int, out: Any, weight: int) -> bool:
    """In the pairs that are UNDONE, from both sides' offsets."""
    cells, most = 0, MOST_TABLE_CELLS * (10 if len(out) < 4 else 1)  # so few are too few for lanes
    for place in range(len(out)):
        i, j = scan.pair_at((0, columns), place)
        n, m = a[i + 1] - a[i], b[j + 1] - b[j]
        if (
            out[place] == table_pairs.UNDONE
            and pruning.pair_bound(rules, n, m) != pruning.RULED_OUT
        ):
            cells += (n + table_front.LANES) * (m + table_front.LANES) * weight
    return cells <= most


@subroutine
def _add_costs(prices: Any, rules: Any, sides: Any, columns: int, work: Any, out: Any) -> bool:
    (a, b, _), limits = sides, (_rule(rules), rules[LEAST_INSERT], rules[LEAST_DELETE])
    (by_symbol, plain, _, transpose), pairs = prices, (np.int64(0), columns)
    n, m = (a[1][-1] - a[1][0]) // (len(a[1]) - 1), (b[1][-1] - b[1][0]) // (len(b[1]) - 1)
    reach = pruning.pair_bound(limits, n, n) / max(rules[LEAST_INSERT], 1e-300)
    if columns and _cells_of(n, m, reach) * len(out) * (1 if plain else 5) > MOST_STREAMED_CELLS:
        return False
    table = recast(work[TABLE], np.float32)
    if len(out) < FEWEST_STREAMED_PAIRS:
        out[:] = table_pairs.UNDONE
    elif not table_stream.score(prices, limits, a, b, pairs, table, out):
        return True
    if not _few_cells(limits, a[1], b[1], columns, out, 1 if plain else 2):
        return False
    gaps = recast(work[GAPS], np.float32)
    none = recast(gaps[:0], np.int32)
    sides = _priced(a, by_symbol[DELETIONS], gaps), _priced(b, by_symbol[INSERTIONS], gaps)
    unlisted = none, none, gaps[:0], by_symbol[0, 1]
    own = Prices(
        sides[0], sides[1], _SAME, *unlisted, by_symbol[:DELETIONS], plain, transpose, (), None
    )
    stop = recast(work[STOP], np.int64)
    table_pairs.score(own, limits, pairs, table, out, stop)
    return True


@inlined
def _count_pairs(
    kind: Any, numbers: Any, rules: Any, sides: Any, columns: int, work: Any, out: Any
) -> bool:
    """Whether all are done, which without `numbers` those for a wavefront are not."""
    lanes, stop = recast(work[LANES], np.int64), recast(work[STOP], np.int64)
    (a, b, _), pairs, bound = sides, (np.int64(0), columns), np.int64(rules[BOUND])
    if not bit_pairs.score(kind, a, b, pairs, (bound, np.int64(LONGEST)), lanes, out, stop):
        return True
    if numbers is None:
        return False
    buffers = recast(numbers, np.int32), recast(work[FRONT], np.int64)
    bit_front.score(kind, a, b, pairs, bound, buffers, out, stop)
    return True


@inlined
def _all_pairs(
    kind: Any, prices: Any, numbers: Any, rules: Any, sides: Any, work: Any, counts: Any
) -> int:
    (a, b, longest), columns = sides, len(sides[1][1]) - 1
    if longest < 0:
        return longest
    if prices is not None:
        return 0 if _add_costs(prices, rules, sides, columns, work, counts) else UNFIT
    if kind is not None:
        if longest <= bit_stream.LONGEST:
            job = kind, a, b, np.int64(rules[BOUND]), recast(work[MASKS], np.uint8), counts
            bit_stream.stream(job, np.int64(0), columns)
        elif len(counts) > MOST_LONG_PAIRS or b[1][0] * (b[1][-1] - b[1][0]) > MOST_LONG_CELLS:
            return UNFIT
        elif numbers is None:
            return RETRY
        else:
            _count_pairs(kind, numbers, rules, sides, columns, work, counts)
    return 0


@inlined
def _finish(rules: Any, sides: Any, columns: int, counts: Any, out: Any) -> int:
    if not rules[FINAL]:
        arrays = counts, sides[0][1], sides[1][1], out
        finishing.finish(_rule(rules), rules[BEYOND], arrays, columns, np.int64(0), len(out))
    return 0


@holding_gil
def matrix(
    a: int, b: int, kind: Any, prices: Any, rules: Any, work: Any, numbers: Any, out: Any
) -> int:
    sides, flat = _read(a, b, numbers, work), out.reshape(-1)
    counts = recast(flat, work.dtype)
    refusal = _all_pairs(kind, prices, numbers, rules, sides, work, counts)
    if refusal:
        return refusal
    return _finish(rules, sides, out.shape[1], counts, flat)


@holding_gil
def paired(
    a: int, b: int, kind: Any, prices: Any, rules: Any, work: Any, numbers: Any, out: Any
) -> int:
    sides, counts, none = _read(a, b, numbers, work), recast(out, work.dtype), np.int64(0)
    if sides[2] < 0:
        return sides[2]
    if prices is not None:  # noqa: SIM102 (Numba drops a branch only for a test by itself)
        if not _add_costs(prices, rules, sides, none, work, counts):
            return UNFIT
    if kind is not None:  # noqa: SIM102
        if not _count_pairs(kind, numbers, rules, sides, none, work, counts):
            return RETRY
    return _finish(rules, sides, none, counts, out)


@holding_gil
def nearest(
    a: int,
    b: int,
    kind: Any,
    prices: Any,
    rules: Any,
    work: Any,
    numbers: Any,
    distances: Any,
    indices: Any,
) -> int:
    sides = _read(a, b, numbers, work)
    (rows, k), news = distances.shape, sides[1][1]
    counts, columns = work[COUNTS], len(news) - 1
    refusal = _all_pairs(kind, prices, numbers, rules, sides, work, counts[: rows * columns])
    if refusal:
        return refusal
    members, lengths = recast(work[MEMBERS], np.int64), recast(work[LENGTHS], np.int64)
    for j in range(columns):
        members[j], lengths[j] = j, news[j + 1] - news[j]
    values = recast(work[HEAPS], np.float64)[: rows * k].reshape(1, -1)
    whose, block = indices.reshape(1, -1), (members[:columns], lengths, sides[2])
    values[:], whose[:] = rules[LIMIT], keeping.NOBODY
    goal = keeping.NEAREST, counts, values[0], whose[0], k
    keeping.keep_rows(counts, (np.int64(0), rows), sides[0][1], block, _rule(rules), goal)
    keeping.sort_heaps(values, whose, k, rules[BEYOND], distances.reshape(-1))
    return 0


@holding_gil
def trace(a: int, b: int, work: Any, numbers: Any, script: Any) -> int:
    """One pair's script under unit costs, from its end. Returns its length."""
    olds, news, longest = _read(a, b, numbers, work)
    if longest < 0:
        return longest
    if max(olds[1][1], longest) > LONGEST_TRACED:
        return UNFIT
    tally, distances = recast(work[TALLY], np.int64), recast(work[COUNTS], np.int32)
    tally[:], distances[0] = 0, 2 * LONGEST_TRACED
    buffers = recast(work[FEET], np.uint8), recast(work[WAYS], np.uint64)
    counts, stop = tally.reshape(1, -1), recast(work[STOP], np.int64)
    bit_trace.trace((olds, news), np.int64(0), distances, counts, buffers, script, stop)
    return tally.sum()
