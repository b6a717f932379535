"""The limits of a small call, and the parts of the one array that it works in."""

from itertools import accumulate, pairwise, starmap

from fuzzytorch.edit.kernels import (
    bit_blocks,
    bit_front,
    bit_pairs,
    bit_stream,
    bit_strips,
    blind,
    keeping,
    scan,
    sieve,
    table_pairs,
    table_stream,
)
from fuzzytorch.edit.kernels.bit_columns import WITH_SWAPS
from fuzzytorch.edit.problem import LONGEST_IN_FLOAT32

MOST_STRINGS, MOST_PAIRS, MOST_SYMBOLS = 1 << 13, 1 << 17, 1 << 21
LONGEST, LONGEST_PRICED, LONGEST_TRACED = 1 << 15, LONGEST_IN_FLOAT32 // 2, 512
MOST_KEPT, TWO_BYTES = 1 << 12, 1 << 16

_LANES = max(
    8 * bit_front.workspace_size(LONGEST),
    8 * bit_pairs.workspace_size(WITH_SWAPS, bit_pairs.MOST_ROWS),
    8 * bit_strips.workspace_size(bit_strips.LONGEST),
    8 * bit_blocks.workspace_size(bit_blocks.LONGEST),
    sieve.workspace_size(MOST_STRINGS),
)
# One array is quicker to pass than several. These are the bytes of each part of `work`.
_SIZES = (
    bit_stream.mask_bytes(blind.MOST_KNOWN + 1),
    _LANES + -_LANES % 64,
    8,
    4 * TWO_BYTES,
    *[8 * (MOST_STRINGS + 1)] * 3,
    8 * MOST_KEPT,
    8 * len(table_pairs.OPERATIONS),
    (LONGEST_TRACED // 64 + 1) * LONGEST_TRACED,
    16 * LONGEST_TRACED,
    4 * max(table_pairs.workspace_size(LONGEST_PRICED), table_stream.WORK_SIZE),
    4 * (MOST_SYMBOLS + scan.PADDING),
    4 * (MOST_PAIRS + keeping.SCAN),
    4 * (MOST_SYMBOLS + scan.PADDING),
    2 * (MOST_SYMBOLS + scan.PADDING),
)
_PARTS = list(starmap(slice, pairwise(accumulate((size // 4 for size in _SIZES), initial=0))))
MASKS, LANES, STOP, NUMBERS, OFFSETS, MEMBERS, LENGTHS, HEAPS, TALLY, FEET, WAYS = _PARTS[:11]
TABLE, GAPS, COUNTS, CODES, IDS = _PARTS[11:]
WORK_SIZE = IDS.stop
