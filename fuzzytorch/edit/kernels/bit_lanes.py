"""Unit costs on the CPU: each SIMD lane holds one choice's column of the table as bits.

Lanes are as narrow as a block's longest choice allows. A block's masks are rows of vectors: one of
zeros, one that marks each choice's own bits, and one for each symbol in the block.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES, Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels.formulas import myers
from fuzzytorch.edit.kernels.stopping import stopped

BLOCK_BYTES = (
    4 * REGISTER_BYTES
)  # a column is one long chain, so it takes four to fill the processor
OWN_BITS, FIRST_SYMBOL = 1, 2
# Longer choices take several of these words, which waste less than wider ones at the same speed.
LONG_WORD = 32


@subroutine
def _word_bits(length: int) -> int:
    bits = 8
    while bits < min(length, 128):
        bits *= 2
    return bits if bits <= 64 else LONG_WORD


@kernel
def plan_blocks(choices: Any, seen: Any, starts: Any, sizes: Any) -> int:
    """Cut choices of increasing length into blocks. Fills in their mask sizes; returns their count."""
    ids, offsets, order, lengths = choices
    blocks = first = 0
    while first < len(order):
        bits, rows, stop = _word_bits(lengths[first]), FIRST_SYMBOL, first
        while (
            stop < min(first + BLOCK_BYTES * 8 // bits, len(order))
            and _word_bits(lengths[stop]) == bits
            and lengths[stop] <= 2 * lengths[first] + bits
            and (lengths[stop] > 64) == (lengths[first] > 64)
        ):
            for position in range(offsets[order[stop]], offsets[order[stop] + 1]):
                rows += seen[ids[position]] != blocks + 1
                seen[ids[position]] = blocks + 1
            stop += 1
        sizes[blocks] = rows * max(1, (lengths[stop - 1] + bits - 1) // bits) * BLOCK_BYTES
        blocks += 1
        starts[blocks] = first = stop
    return blocks


@kernel
def build_masks(choices: Any, starts: Any, mask_starts: Any, rows: Any, masks: Any) -> None:
    """Fill zeroed `masks`, and `rows`, (blocks, alphabet + 1), with each symbol's row in its block."""
    ids, offsets, order, lengths = choices
    for block in range(len(rows)):
        longest, used = lengths[starts[block + 1] - 1], FIRST_SYMBOL
        bits = _word_bits(longest)
        row_bytes = max(1, (longest + bits - 1) // bits) * BLOCK_BYTES
        shift = 3 + (bits > 8) + (bits > 16) + (bits > 32)
        for lane in range(starts[block + 1] - starts[block]):
            start = offsets[order[starts[block] + lane]]
            for i in range(lengths[starts[block] + lane]):
                symbol = ids[start + i]
                if not rows[block, symbol]:
                    rows[block, symbol] = used
                    used += 1
                at = (
                    mask_starts[block]
                    + (i >> shift) * BLOCK_BYTES
                    + ((lane * bits + (i & bits - 1)) >> 3)
                )
                masks[at + rows[block, symbol] * row_bytes] |= 1 << (i & 7)
                masks[at + OWN_BITS * row_bytes] |= 1 << (i & 7)


def _at(memory: Memory, byte: Vector, like: Vector) -> tuple[Memory, Vector]:
    return memory.view(like.dtype), byte >> like.dtype.itemsize.bit_length() - 1


def _full(memory: Memory, dtype: Any, value: Any) -> Vector:
    return memory.view(dtype).full(value, BLOCK_BYTES // np.dtype(dtype).itemsize)


def _load(memory: Memory, byte: Vector, like: Vector) -> Vector:
    words, position = _at(memory, byte, like)
    return words.load(position, BLOCK_BYTES // like.dtype.itemsize)


def _store(memory: Memory, byte: Vector, values: Vector) -> None:
    words, position = _at(memory, byte, values)
    words.store(position, values)


def _net_rise(own: Vector, rises: Vector, falls: Vector) -> Vector:
    net = xp.popcount(rises & own) - xp.popcount(falls & own)
    return net.view(f"i{net.dtype.itemsize}").to(np.int32)


@lanewise
def _first_column(masks: Memory, word: Vector) -> tuple[Vector, Vector]:
    return _full(masks, word.dtype, -1), _full(masks, word.dtype, 0)


@lanewise
def _next_column(column: Any, masks: Memory, byte: Vector) -> Any:
    return myers(_load(masks, byte, column[0]), *column, 1, 0)[:2]


@lanewise
def _finish(column: Any, masks: Memory, byte: Vector, length: Vector, target: Any) -> None:
    out, at, count = target
    out.store(at, _net_rise(_load(masks, byte, column[0]), *column) + length, count)


@subroutine
def _score_short(word: Any, scorer: Any, block: int, batch: Any, out: Any, count: int) -> None:
    (text, offsets), (mask_starts, rows, masks), _ = scorer
    (picks, targets, _, picked), base, row_of = batch, mask_starts[block], rows[block]
    for pick in range(picked):
        start, stop = offsets[picks[pick]], offsets[picks[pick] + 1]
        column = _first_column(masks, word)
        for position in range(start, stop):
            row = row_of[np.uint32(text[np.uint64(position)])]
            column = _next_column(column, masks, base + row * BLOCK_BYTES)
        _finish(
            column, masks, base + OWN_BITS * BLOCK_BYTES, stop - start, (out, targets[pick], count)
        )


# A long column lives in `state`: the rises and the falls of each word in turn.
@lanewise
def _save(state: Memory, word: Vector, column: Any) -> None:
    for half, values in enumerate(column):
        _store(state, (2 * word + half) * BLOCK_BYTES, values)


def _saved(state: Memory, word: Vector, like: Vector) -> list[Vector]:
    return [_load(state, (2 * word + half) * BLOCK_BYTES, like) for half in range(2)]


@lanewise
def _top_row(state: Memory) -> tuple[Vector, Vector]:
    return _full(state, np.uint32, 1), _full(state, np.uint32, 0)


@lanewise
def _next_word(carries: Any, masks: Memory, byte: Vector, state: Memory, word: Vector) -> Any:
    equal = _load(masks, byte + word * BLOCK_BYTES, carries[0])
    rises, falls, *across = myers(equal, *_saved(state, word, equal), *carries)
    return (rises, falls), [steps >> LONG_WORD - 1 for steps in across]


@lanewise
def _start_total(out: Memory, length: Vector) -> Vector:
    return _full(out, out.dtype, length)


@lanewise
def _add_word(total: Vector, masks: Memory, byte: Vector, state: Memory, word: Vector) -> Vector:
    own = _load(masks, byte + word * BLOCK_BYTES, total).view(np.uint32)
    return total + _net_rise(own, *_saved(state, word, own))


@lanewise
def _write(out: Memory, at: Vector, total: Vector, count: Vector) -> None:
    out.store(at, total, count)


@subroutine
def _score_long(
    lengths: Any, scorer: Any, block: int, batch: Any, out: Any, count: int, stop: Any
) -> None:
    """Skips the words that no alignment within a pick's bound can reach (Ukkonen's band)."""
    shortest, longest = lengths
    words = (longest + LONG_WORD - 1) // LONG_WORD
    (text, offsets), (mask_starts, rows, masks), state = scorer
    (picks, targets, bounds, picked), base, row_bytes = (
        batch,
        mask_starts[block],
        words * BLOCK_BYTES,
    )
    for pick in range(picked):
        start, length = offsets[picks[pick]], offsets[picks[pick] + 1] - offsets[picks[pick]]
        bound = min(bounds[pick], max(longest, length))
        above, below = (shortest - length - bound) // 2, (longest - length + bound) // 2
        for word in range(words):
            _save(state, word, _first_column(masks, np.uint32(0)))
        for j in range(length):
            if stopped(stop):
                return
            carries, byte = _top_row(state), base + rows[block, text[start + j]] * row_bytes
            for word in range(
                max(j + above, 0) // LONG_WORD, min((j + below) // LONG_WORD + 1, words)
            ):
                column, carries = _next_word(carries, masks, byte, state, word)
                _save(state, word, column)
        total = _start_total(out, length)
        for word in range(words):
            total = _add_word(total, masks, base + OWN_BITS * row_bytes, state, word)
        _write(out, targets[pick], total, count)


@subroutine
def score_block(
    scorer: Any, block: int, lengths: Any, batch: Any, out: Any, count: int, stop: Any
) -> None:
    """Write the distances from each picked query to the block's `count` choices at its target.

    One that is past the pick's bound may come out too high.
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
