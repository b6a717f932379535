"""Counting edits against a few long choices as they come: `bit_lanes`, with one block's masks at a time.

Its blocks have fewer lanes to fill than those of `bit_strips`, whose arguments it takes.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import kernel, recast
from fuzzytorch.edit.kernels import bit_lanes, bit_masks
from fuzzytorch.edit.kernels.bit_columns import WITH_SWAPS, bound_at
from fuzzytorch.edit.kernels.bit_masks import FIRST_SYMBOL, LONG_BYTES, LONG_LANES, LONG_WORD
from fuzzytorch.edit.kernels.scan import order_by_length, span

LANES, LONGEST, WINDOW, SYMBOLS = LONG_LANES, 4096, 256, 256
# The workspace starts with these int64 parts, and goes on with a column and the masks.
ORDER, TALLY, ROW_OF, DISTANCES = range(0, 4 * WINDOW, WINDOW)
FACTS = DISTANCES + LANES


def workspace_size(longest: int) -> int:
    words = max(longest, 65) // LONG_WORD + 1
    return FACTS + (len(WITH_SWAPS) + FIRST_SYMBOL + SYMBOLS) * words * LONG_BYTES // 8


@kernel
def score(job: Any, first: int, last: int, work: Any, stop: Any) -> None:
    kind, (a_ids, a_offsets), b, bounds, (out, a_step, b_step) = job
    row_of, found = recast(work[ROW_OF:DISTANCES], np.int32), work[DISTANCES:FACTS]
    state, zero = recast(work[FACTS:], np.uint8), np.int64(0)
    for start in range(first, last, WINDOW):
        order = work[ORDER : ORDER + min(WINDOW, last - start)]
        order_by_length(b[1], start, order, work[TALLY:ROW_OF], LANES)
        for end in range(len(order), 0, -LANES):
            members, shortest, longest = order[max(end - LANES, 0) : end], 1 << 62, 65
            for member in members:
                length = span(b[1], member)[1]
                shortest, longest = min(shortest, length), max(longest, length)
            size, row_of[:] = bit_masks.row_bytes(longest), 0
            block = state[len(kind) * size :], zero, row_of, size
            bit_masks.build_block(b, members, longest, row_of, block[0])
            choices, needed = (block, bit_lanes.long_sizes(block, (shortest, longest)), state), -1.0
            for i in range(len(a_offsets) - 1):
                query = a_ids[a_offsets[i] : a_offsets[i + 1]]
                # As in `bit_stream`, a stand-in will be divided by the longer length.
                limits = bound_at(bounds, max(len(query), longest)), needed
                target = found, zero, len(members)
                needed = bit_lanes.score_long(kind, choices, query, limits, target, stop)
                for lane, member in enumerate(members):
                    out[np.uint64(i * a_step + member * b_step)] = found[lane]
