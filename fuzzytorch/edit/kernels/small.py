"""Kernels that go from two short lists of strings to the result in one call.

Each takes the lists' addresses, `kind` or `prices` (the other is None), a `Plan`'s `rules` and the
thread's `work`, whose type is that of the raw distances. `longest` is UNREAD, or else what a kernel of
`small_reading` returned. Each returns DONE or why not.
"""

from typing import Any

import numpy as np
from numba import boolean, int64

from fuzzytorch.backend.jit import holding_gil, inlined, recast
from fuzzytorch.backend.on_demand import on_demand
from fuzzytorch.edit.kernels import (
    bit_blocks,
    bit_front,
    bit_pairs,
    bit_routes,
    bit_stream,
    bit_strips,
    bit_trace,
    finishing,
    keeping,
    pruning,
    scan,
    sieve,
    small_reading,
    table_front,
    table_pairs,
    table_stream,
)
from fuzzytorch.edit.kernels.bit_columns import WAITING, bound_at
from fuzzytorch.edit.kernels.small_reading import IN_TWO_BYTES, UNFIT
from fuzzytorch.edit.kernels.small_work import (
    COUNTS,
    FEET,
    GAPS,
    HEAPS,
    LANES,
    LENGTHS,
    LONGEST_TRACED,
    MASKS,
    MEMBERS,
    NUMBERS,
    STOP,
    TABLE,
    TALLY,
    WAYS,
)
from fuzzytorch.edit.pricing import DELETIONS, INSERTIONS, Prices, Side

DONE, UNREAD = -3, -4
# Past these, sorting and threads repay their preparation.
MOST_TABLE_CELLS, MOST_STREAMED_CELLS, MOST_NANOSECONDS = 500_000, 3_500_000, 600_000
MOST_ONCE_SIEVED = 1_500_000  # nanoseconds; the general route would read and sieve again
FEWEST_STREAMED_PAIRS = 4

_SAME = np.arange(256, dtype=np.int32)
_MASKS_OF_BYTES = bit_stream.mask_bytes(256)
# The entries of `rules`.
SCALE, NORMALISATION, LIMIT, SINGLE, DENOMINATOR, LEAST_INSERT, LEAST_DELETE = range(7)
BEYOND, BOUND, SHARE, FINAL, LONGEST = range(7, 12)

# A call compiles only the route that it takes.
_by_stream, _by_strips = on_demand(bit_stream.stream), on_demand(bit_strips.score)
_by_blocks = on_demand(bit_blocks.score)
_by_pairs, _by_front = on_demand(bit_pairs.score, int64), on_demand(bit_front.score)
_likely_marks, _mark = on_demand(sieve.likely_marks, int64), on_demand(sieve.mark, int64)
_by_table, _finish = on_demand(table_pairs.score), on_demand(finishing.finish)
_keep_rows, _sort_heaps = on_demand(keeping.keep_rows, int64), on_demand(keeping.sort_heaps)


@inlined
def _rule(rules: Any) -> Any:
    normalisation, single = np.int64(rules[NORMALISATION]), rules[SINGLE] != 0
    return rules[SCALE], normalisation, rules[LIMIT], single, rules[DENOMINATOR]


@inlined
def _bounds(rules: Any, longest: int) -> Any:
    """The plan's are for the longest strings that it takes."""
    scaled = (rules[BOUND] + 1) * longest / rules[LONGEST]
    return np.int64(scaled if rules[NORMALISATION] else rules[BOUND]), rules[SHARE]


@inlined
def _sizes(side: Any) -> Any:
    offsets, longest = side[1], 0
    for row in range(len(offsets) - 1):
        longest = max(longest, scan.span(offsets, row)[1])
    return len(offsets) - 1, offsets[-1] - offsets[0], longest


@inlined
def _read(a: int, b: int, longest: int, most: int, work: Any) -> Any:
    """Both sides as (ids, offsets), and the longest length in b, or why not."""
    olds, news = small_reading.sides_of(a, b, work)
    if longest == UNREAD:
        longest = small_reading.latin_1(a, b, work)
    elif longest == IN_TWO_BYTES:
        longest = _sizes(news)[2]
    return olds, news, UNFIT if longest >= 0 and max(_sizes(olds)[2], longest) > most else longest


@inlined
def _mean_length(side: Any) -> int:
    return (side[1][-1] - side[1][0]) // (len(side[1]) - 1)


@inlined
def _priced(side: Any, by_symbol: Any, gaps: Any) -> Side:
    ids, offsets = side
    for at in range(offsets[0], offsets[-1]):
        gaps[np.uint64(at)] = by_symbol[ids[np.uint64(at)]]
    return Side(ids, offsets, gaps, gaps[:0].reshape(0, 0))


_cells_of = inlined(table_stream.cells_of)


@inlined
def _few_cells(a: Any, b: Any, columns: int, out: Any, weight: int) -> bool:
    """In the pairs that are UNDONE, from both sides' offsets."""
    cells, most = 0, MOST_TABLE_CELLS * (10 if len(out) < 4 else 1)  # so few are too few for lanes
    for place in range(len(out)):
        if out[place] == table_pairs.UNDONE:
            i, j = scan.pair_at((0, columns), place)
            cells += (a[i + 1] - a[i] + table_front.LANES) * (b[j + 1] - b[j] + table_front.LANES)
    return cells * weight <= most


@holding_gil
def _add_costs(prices: Any, rules: Any, sides: Any, columns: int, work: Any, out: Any) -> bool:
    (a, b, _), limits = sides, (_rule(rules), rules[LEAST_INSERT], rules[LEAST_DELETE])
    (by_symbol, plain, _, transpose), pairs = prices, (np.int64(0), columns)
    n, m = _mean_length(a), _mean_length(b)
    reach = pruning.pair_bound(limits, n, n) / max(rules[LEAST_INSERT], 1e-300)
    if _cells_of(n, m, reach) * len(out) * (1 if plain else 5) > MOST_STREAMED_CELLS:
        return False
    table = recast(work[TABLE], np.float32)
    if len(out) < FEWEST_STREAMED_PAIRS:
        out[:] = table_pairs.UNDONE
    elif not table_stream.score(prices, limits, a, b, pairs, table, out):
        return True
    if not _few_cells(a[1], b[1], columns, out, 1 if plain else 2):
        return False
    gaps = recast(work[GAPS], np.float32)
    none = recast(gaps[:0], np.int32)
    sides = _priced(a, by_symbol[DELETIONS], gaps), _priced(b, by_symbol[INSERTIONS], gaps)
    unlisted = none, none, gaps[:0], by_symbol[0, 1]
    own = Prices(
        sides[0], sides[1], _SAME, *unlisted, by_symbol[:DELETIONS], plain, transpose, (), None
    )
    stop = recast(work[STOP], np.int64)
    _by_table(own, limits, pairs, table, out, stop)
    return True


@inlined
def _count_pairs(kind: Any, bounds: Any, sides: Any, columns: int, work: Any, out: Any) -> None:
    """Those that are WAITING."""
    lanes, stop = recast(work[LANES], np.int64), recast(work[STOP], np.int64)
    (a, b, _), pairs = sides, (np.int64(0), columns)
    if _by_pairs(kind, a, b, pairs, (bounds, np.int64(bit_pairs.MOST_ROWS)), lanes, out, stop):
        _by_front(kind, a, b, pairs, bounds, (recast(work[NUMBERS], np.int32), lanes), out, stop)


@holding_gil
def _count_all(kind: Any, rules: Any, sides: Any, work: Any, out: Any) -> bool:
    a, b, longest = sides
    olds, news = _sizes(a), (len(b[1]) - 1, b[1][-1] - b[1][0], longest)
    bounds = _bounds(rules, max(olds[2], longest))
    bound = bound_at(bounds, _mean_length(a))
    in_bytes = a[0].itemsize == 1
    time, route, backwards = bit_routes.quickest(len(kind), olds, news, bound, in_bytes)
    waiting, each = len(out), bit_routes.for_a_pair(olds, news, bound)
    sieves = bit_routes.repays_sieving(olds, news, bound, min(time, waiting * each))
    if sieves:
        most = bit_routes.sieve_limits(olds, news, bound, min(time, waiting * each))
        space, columns = recast(work[LANES], np.uint8), (np.int64(0), news[0])
        likely = _likely_marks(kind, (a, b), bounds, most, space, out)
        sieves = likely * each < min(time, MOST_ONCE_SIEVED)
        if sieves:
            waiting = _mark(kind, (a, b), columns, bounds, most, space, out)
    if min(time, waiting * each) > (MOST_ONCE_SIEVED if sieves else MOST_NANOSECONDS):
        return False
    if waiting * each < time:
        if not sieves:
            out[:] = WAITING
        _count_pairs(kind, bounds, sides, news[0], work, out)
    elif route == bit_routes.STREAM:
        masks = recast(work[MASKS], np.uint8)
        masks = masks[:_MASKS_OF_BYTES] if in_bytes else masks
        _by_stream((kind, a, b, bounds, masks, out), np.int64(0), news[0])
    else:
        one = np.int64(1)
        job = (
            (kind, b, a, bounds, (out, one, news[0]))
            if backwards
            else (kind, a, b, bounds, (out, news[0], one))
        )
        lanes, stop = recast(work[LANES], np.int64), recast(work[STOP], np.int64)
        if route == bit_routes.STRIPS:
            _by_strips(job, np.int64(0), len(job[2][1]) - 1, lanes, stop)
        else:
            _by_blocks(job, np.int64(0), len(job[2][1]) - 1, lanes, stop)
    return True


@holding_gil
def _count_each(kind: Any, rules: Any, sides: Any, work: Any, out: Any) -> bool:
    olds, news = _sizes(sides[0]), _sizes(sides[1])
    bounds = _bounds(rules, max(olds[2], news[2]))
    each = bit_routes.for_a_pair(olds, news, bound_at(bounds, _mean_length(sides[0])))
    if len(out) * each > MOST_NANOSECONDS:
        return False
    out[:] = WAITING
    _count_pairs(kind, bounds, sides, np.int64(0), work, out)
    return True


_added, _counted_all, _counted_each = (
    on_demand(f, boolean) for f in (_add_costs, _count_all, _count_each)
)


@inlined
def _counted(kind: Any, rules: Any, sides: Any, columns: int, work: Any, counts: Any) -> bool:
    if columns:
        return _counted_all(kind, rules, sides, work, counts)
    return _counted_each(kind, rules, sides, work, counts)


@inlined
def _scored(kind: Any, prices: Any, rules: Any, read: Any, work: Any, counts: Any) -> bool:
    """`read` is (sides, whether they are IN_TWO_BYTES, the columns of a matrix or 0 for pairs)."""
    sides, is_wide, columns = read
    if prices is not None:
        return not is_wide and _added(prices, rules, sides, columns, work, counts)
    if kind is not None:
        if is_wide:
            a, b = small_reading.widened(sides)
            return _counted(kind, rules, (a, b, sides[2]), columns, work, counts)
        return _counted(kind, rules, sides, columns, work, counts)
    return False


@holding_gil
def distances(
    a: int, b: int, longest: int, kind: Any, prices: Any, rules: Any, work: Any, out: Any
) -> int:
    """Of all pairs if `out` is a matrix, and otherwise of a[i] and b[i]."""
    sides, flat = _read(a, b, longest, np.int64(rules[LONGEST]), work), out.reshape(-1)
    if sides[2] < 0:
        return sides[2]
    counts, columns = recast(flat, work.dtype), out.shape[-1] * (out.ndim - 1)
    if not _scored(kind, prices, rules, (sides, longest == IN_TWO_BYTES, columns), work, counts):
        return UNFIT
    if not rules[FINAL]:
        arrays = counts, sides[0][1], sides[1][1], flat
        _finish(_rule(rules), rules[BEYOND], arrays, columns, np.int64(0), len(flat))
    return DONE


@holding_gil
def nearest(
    a: int,
    b: int,
    longest: int,
    kind: Any,
    prices: Any,
    rules: Any,
    work: Any,
    distances: Any,
    indices: Any,
) -> int:
    sides = _read(a, b, longest, np.int64(rules[LONGEST]), work)
    if sides[2] < 0:
        return sides[2]
    (rows, k), news = distances.shape, sides[1][1]
    counts, columns = work[COUNTS], len(news) - 1
    read = sides, longest == IN_TWO_BYTES, columns
    if not _scored(kind, prices, rules, read, work, counts[: rows * columns]):
        return UNFIT
    members, lengths = recast(work[MEMBERS], np.int64), recast(work[LENGTHS], np.int64)
    for j in range(columns):
        members[j], lengths[j] = j, news[j + 1] - news[j]
    values = recast(work[HEAPS], np.float64)[: rows * k].reshape(1, -1)
    whose, block = indices.reshape(1, -1), (members[:columns], lengths, sides[2])
    values[:], whose[:] = rules[LIMIT], keeping.NOBODY
    goal = keeping.NEAREST, counts, values[0], whose[0], k
    _keep_rows(counts, (np.int64(0), rows), sides[0][1], block, _rule(rules), goal)
    _sort_heaps(values, whose, k, rules[BEYOND], distances.reshape(-1))
    return DONE


@holding_gil
def count_matches(distances: Any, rules: Any, alone: bool) -> int:
    """Of a finished matrix, or if it is of one side `alone`, of its pairs i < j."""
    count, limit = 0, rules[LIMIT]
    for i in range(len(distances)):
        for j in range(i + 1 if alone else 0, distances.shape[1]):
            count += distances[i, np.uint64(j)] <= limit
    return count


@holding_gil
def list_matches(
    distances: Any, rules: Any, alone: bool, rows: Any, columns: Any, out: Any
) -> None:
    count, limit = 0, rules[LIMIT]
    for i in range(len(distances)):
        for j in range(i + 1 if alone else 0, distances.shape[1]):
            if distances[i, np.uint64(j)] <= limit:
                rows[count], columns[count], out[count] = i, j, distances[i, j]
                count += 1


@holding_gil
def trace(a: int, b: int, longest: int, work: Any, script: Any) -> int:
    """One pair's script under unit costs, from its end. Returns its length."""
    if longest == IN_TWO_BYTES:
        return UNFIT
    olds, news, longest = _read(a, b, longest, np.int64(LONGEST_TRACED), work)
    if longest < 0:
        return longest
    tally, distances = recast(work[TALLY], np.int64), recast(work[COUNTS], np.int32)
    tally[:], distances[0] = 0, 2 * LONGEST_TRACED
    buffers = recast(work[FEET], np.uint8), recast(work[WAYS], np.uint64)
    counts, stop = tally.reshape(1, -1), recast(work[STOP], np.int64)
    bit_trace.trace((olds, news), np.int64(0), distances, counts, buffers, script, stop)
    return tally.sum()
