"""Counting edits on the CPU: each SIMD lane holds one choice's column of the table as bits.

Distances never fall along a diagonal. So once every lane is past its bound on the diagonal that ends
in its last cell, the rest of the query is skipped, and those values stand in for the distances.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import bit_columns
from fuzzytorch.edit.kernels.bit_columns import BLOCK_BYTES, advance, first_column, net_rise
from fuzzytorch.edit.kernels.bit_masks import (
    FIRST_SYMBOL,
    LONG_BYTES,
    LONG_WORD,
    OWN_BITS,
    row_bytes,
)

# A long block takes several columns at a time: as busy as four registers of lanes, with fewer to fill.
TOGETHER, ALONE = (0,) * (BLOCK_BYTES // LONG_BYTES), (0,)


def _load(memory: Memory, byte: Vector, dtype: Any, size: int) -> Vector:
    width = np.dtype(dtype).itemsize
    return memory.view(dtype).load(byte >> width.bit_length() - 1, size // width)


@inlined
def _next_check(done: int, length: int, bound: int) -> int:
    """Ever more rarely, as a check adds up the whole column."""
    check = max(done + (done >> 3) + (bound >> 1) + 6, bound + (bound >> 1) + 3)
    return check if check + 4 < length else length


@lanewise
def _any_within(totals: Vector, bound: Vector) -> Vector:
    return xp.any_lane(totals <= bound)


@lanewise
def _write(target: Any, totals: Vector) -> None:
    out, at, count = target
    out.store(at, totals, count)


@lanewise
def _first_column(kind: Any, word: Vector) -> Any:
    return first_column(kind, word.spread(BLOCK_BYTES // word.dtype.itemsize))


@lanewise
def _next_column(column: Any, block: Any, symbol: Vector) -> Any:
    (masks, base, row_of), like = block, column[0]
    row = symbol.to(np.int64) + FIRST_SYMBOL if row_of is None else row_of[symbol].to(np.int64)
    equal = _load(masks, base + row * BLOCK_BYTES, like.dtype, BLOCK_BYTES)
    return advance(equal, column, bit_columns.top_row(column, like & 0))[0]


@lanewise
def _on_diagonal(column: Any, block: Any, done: Vector, length: Vector) -> Vector:
    own = _load(block[0], block[1] + OWN_BITS * BLOCK_BYTES, column[0].dtype, BLOCK_BYTES)
    left = length - done
    return net_rise(column, xp.where(left < 8 * own.dtype.itemsize, own >> left, 0)) + done


@inlined
def score_short(kind: Any, word: Any, block: Any, query: Any, bound: int, target: Any) -> None:
    """`block` is (masks, first byte, each symbol's row), and `target` (out, position, choices)."""
    column, done = _first_column(kind, word), np.int64(0)
    while True:
        check = _next_check(done, len(query), bound)
        for position in range(done, check):
            column = _next_column(column, block, query[np.uint64(position)])
        done = check
        totals = _on_diagonal(column, block, done, len(query))
        if done == len(query) or not _any_within(totals, bound):
            break
    _write(target, totals)


@subroutine
def _score_short(word: Any, scorer: Any, block: int, batch: Any, out: Any, count: int) -> None:
    kind, (text, offsets), (mask_starts, rows, masks), _ = scorer
    (picks, targets, bounds, picked), own = batch, (masks, mask_starts[block], rows[block])
    for pick in range(picked):
        query = text[offsets[picks[pick]] : offsets[picks[pick] + 1]]
        bound = int(min(bounds[pick], 2.0**30))
        score_short(kind, word, own, query, bound, (out, targets[pick], count))


# A long column lives in `state`, one word after another.
def _saved(kind: Any, state: Memory, word: Vector) -> list[Vector]:
    parts = range(len(kind))
    return [_load(state, (word * len(kind) + i) * LONG_BYTES, np.uint32, LONG_BYTES) for i in parts]


def _save(state: Memory, word: Vector, column: Any) -> None:
    for i, values in enumerate(column):
        state.view(np.uint32).store((word * len(column) + i) * values.lanes, values)


def _zero(state: Memory) -> Vector:
    return state.view(np.uint32).full(0, LONG_BYTES // 4)


@lanewise
def _start_word(kind: Any, state: Memory, word: Vector) -> None:
    _save(state, word, first_column(kind, _zero(state)))


@lanewise
def _start_columns(group: Any, kind: Any, block: Any, query: Memory, j: Vector) -> Any:
    """Where the masks of each column start, and its carries."""
    masks, base, row_of, size = block
    starts = [base + row_of[query[j + k]] * size for k in range(len(group))]
    return starts, [bit_columns.top_row(kind, _zero(masks))] * len(group)


@lanewise
def _next_word(kind: Any, masks: Memory, state: Memory, word: Vector, *columns: Any) -> Any:
    column, leaving = _saved(kind, state, word), []
    for start, carries in zip(*columns):
        equal = _load(masks, start + word * LONG_BYTES, np.uint32, LONG_BYTES)
        column, carries = advance(equal, column, carries)
        leaving.append(carries)
    _save(state, word, column)
    return leaving


@lanewise
def _spread(masks: Memory, value: Vector) -> Vector:
    return _zero(masks).view(np.int32) + value


@lanewise
def _add_own_bits(lengths: Vector, block: Any, word: Vector) -> Vector:
    masks, base, _, size = block
    own = _load(masks, base + OWN_BITS * size + word * LONG_BYTES, np.int32, LONG_BYTES)
    return lengths + xp.popcount(own)


@lanewise
def _add_word(totals: Vector, kind: Any, state: Memory, word: Vector, *sizes: Vector) -> Vector:
    (lengths, left), column = sizes, _saved(kind, state, word)
    rows = bit_columns.first_rows(column[0], lengths - (left + word * LONG_WORD))
    return totals + net_rise(column, rows)


@lanewise
def _largest(totals: Vector, lengths: Vector) -> Vector:
    return xp.across(xp.maximum, xp.where(lengths > 0, totals, 0)).to(np.int64)


@inlined
def _pass(group: Any, kind: Any, block: Any, query: Any, j: int, band: Any, state: Any) -> None:
    (above, below), words = band, block[3] // LONG_BYTES
    starts, carries = _start_columns(group, kind, block, query, j)
    last = (j + len(group) - 1 + below) // LONG_WORD
    for word in range(max(j + above, 0) // LONG_WORD, min(last + 1, words)):
        carries = _next_word(kind, block[0], state, word, starts, carries)


@inlined
def _within_band(
    kind: Any, block: Any, sizes: Any, query: Any, bound: int, state: Any, stop: Any
) -> Any:
    """The distances that are within the bound; the others come out above it."""
    (shortest, longest, lengths), length = sizes, len(query)
    band = bit_columns.band_for_lanes(shortest - length, longest - length, bound)
    words = block[3] // LONG_BYTES
    done = started = np.int64(0)
    while True:
        check = _next_check(done, length, bound)
        check += 0 if check == length else (done - check) % len(TOGETHER)
        reached = min((check + band[1]) // LONG_WORD + 1, words) if check < length else words
        while started < reached:
            _start_word(kind, state, started)
            started += 1
        while done + len(TOGETHER) <= min(check, length) and not stopped(stop):
            _pass(TOGETHER, kind, block, query, done, band, state)
            done += len(TOGETHER)
        while done < min(check, length) and not stopped(stop):
            _pass(ALONE, kind, block, query, done, band, state)
            done += 1
        totals = _spread(state, done)
        for word in range(started):
            totals = _add_word(totals, kind, state, word, lengths, length - done)
        if done == length or stopped(stop) or not _any_within(totals, bound):
            return totals, done == length


@inlined
def long_sizes(block: Any, extremes: Any) -> Any:
    """The shortest and longest lengths, and each lane's."""
    lengths = _spread(block[0], 0)
    for word in range(block[3] // LONG_BYTES):
        lengths = _add_own_bits(lengths, block, word)
    return extremes[0], extremes[1], lengths


@inlined
def score_long(kind: Any, choices: Any, query: Any, limits: Any, target: Any, stop: Any) -> float:
    """First tries the band that earlier queries `needed`, and returns that for the next."""
    (block, sizes, state), (bound, needed) = choices, limits
    greatest = bit_columns.greatest(kind, sizes[1], len(query))
    bound = int(min(bound, greatest))
    guess = bit_columns.likely_bound(needed, greatest, bound)
    while True:
        totals, whole = _within_band(kind, block, sizes, query, guess, state, stop)
        largest = min(_largest(totals, sizes[2]), bound) if whole else bound
        if largest <= guess:
            break
        guess = largest
    _write(target, totals)
    return max(needed, largest / greatest)


@subroutine
def _score_long(
    extremes: Any, scorer: Any, index: int, batch: Any, out: Any, count: int, stop: Any
) -> None:
    kind, (text, offsets), (mask_starts, rows, masks), state = scorer
    (picks, targets, bounds, picked), needed = batch, -1.0
    block = masks, mask_starts[index], rows[index], row_bytes(extremes[1])
    choices = block, long_sizes(block, extremes), state
    for pick in range(picked):
        query = text[offsets[picks[pick]] : offsets[picks[pick] + 1]]
        target = out, targets[pick], count
        needed = score_long(kind, choices, query, (bounds[pick], needed), target, stop)


@subroutine
def score_block(
    scorer: Any, block: int, lengths: Any, batch: Any, out: Any, count: int, stop: Any
) -> None:
    """Write the distances from each picked query to the block's `count` choices at its target.

    One that is past the pick's bound may come out as another that is.
    """
    longest = lengths[1]
    if longest <= 8:
        _score_short(np.uint8(0), scorer, block, batch, out, count)
    elif longest <= 16:
        _score_short(np.uint16(0), scorer, block, batch, out, count)
    elif longest <= 32:
        _score_short(np.uint32(0), scorer, block, batch, out, count)
    elif longest <= 64:
        _score_short(np.uint64(0), scorer, block, batch, out, count)
    else:
        _score_long(lengths, scorer, block, batch, out, count, stop)
