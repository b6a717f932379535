"""Cutting choices into blocks, a choice to a SIMD lane, and marking where each symbol stands.

Lanes are as narrow as a block's longest choice allows. A block's masks are rows of vectors: one of
zeros, one that marks each choice's own bits, and one for each symbol in the block.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import inlined, kernel, subroutine
from fuzzytorch.backend.lanes import REGISTER_BYTES
from fuzzytorch.edit.kernels.bit_columns import BLOCK_BYTES
from fuzzytorch.edit.kernels.scan import span

OWN_BITS, FIRST_SYMBOL = 1, 2
# Choices of over 64 symbols take several of these words, which waste less than wider ones.
LONG_WORD = 32
# Few lanes are soon filled by uneven choices, but with under 16 those of one length are slower.
LONG_BYTES = min(2 * REGISTER_BYTES, 64)
LONG_LANES = 8 * LONG_BYTES // LONG_WORD


@inlined
def word_bits(length: int) -> int:
    return 8 << (length > 8) + (length > 16) + (length > 32) if length <= 64 else LONG_WORD


@subroutine
def row_bytes(longest: int) -> int:
    return BLOCK_BYTES if longest <= 64 else (longest + LONG_WORD - 1) // LONG_WORD * LONG_BYTES


@kernel
def plan_blocks(choices: Any, seen: Any, starts: Any, sizes: Any) -> int:
    """Cut choices of increasing length into blocks. Fills in their mask sizes; returns their count."""
    ids, offsets, order, lengths = choices
    blocks = first = 0
    while first < len(order):
        bits, rows, stop = word_bits(lengths[first]), FIRST_SYMBOL, first
        lanes = (BLOCK_BYTES if lengths[first] <= 64 else LONG_BYTES) * 8 // bits
        # A block costs what its longest does, so the last ones are the full ones.
        if lengths[first] > 64:
            lanes = (len(order) - first - 1) % lanes + 1
        # Like lengths keep a band narrow, but the last few are too few to fill several blocks.
        most = (32 if first + lanes >= len(order) else 2) * lengths[first] + bits
        while (
            stop < min(first + lanes, len(order))
            and word_bits(lengths[stop]) == bits
            and lengths[stop] <= most
            and (lengths[stop] > 64) == (lengths[first] > 64)
        ):
            for position in range(offsets[order[stop]], offsets[order[stop] + 1]):
                rows += seen[ids[position]] != blocks + 1
                seen[ids[position]] = blocks + 1
            stop += 1
        sizes[blocks] = rows * row_bytes(lengths[stop - 1])
        blocks += 1
        starts[blocks] = first = stop
    return blocks


@subroutine
def build_block(choices: Any, members: Any, longest: int, row_of: Any, masks: Any) -> None:
    """Fill `masks`, and a zeroed `row_of` with each symbol's row of them."""
    (ids, offsets), used = choices, FIRST_SYMBOL
    bits, size = word_bits(longest), row_bytes(longest)
    masks[: used * size] = 0
    for lane, member in enumerate(members):
        start, length = span(offsets, member)
        for first in range(0, length, 8):
            word, bit = (0, first) if longest <= 64 else divmod(first, LONG_WORD)
            at, count = word * LONG_BYTES + ((lane * bits + bit) >> 3), min(8, length - first)
            masks[at + OWN_BITS * size] = (1 << count) - 1
            for i in range(count):
                symbol = np.uint32(ids[np.uint64(start + first + i)])
                if not row_of[symbol]:
                    masks[used * size : (used + 1) * size] = 0
                    row_of[symbol] = used
                    used += 1
                masks[np.uint64(at + row_of[symbol] * size)] |= 1 << i


@kernel
def build_masks(choices: Any, starts: Any, mask_starts: Any, rows: Any, masks: Any) -> None:
    """For each block. `rows` is (blocks, alphabet + 1)."""
    ids, offsets, order, lengths = choices
    for block in range(len(rows)):
        members, longest = order[starts[block] : starts[block + 1]], lengths[starts[block + 1] - 1]
        build_block((ids, offsets), members, longest, rows[block], masks[mask_starts[block] :])
