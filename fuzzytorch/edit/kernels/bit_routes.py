"""Which kernel counts the edits between all pairs soonest. Python and the kernels both ask.

A side is (sequences, symbols, longest), `kind` is a length, and times are one thread's nanoseconds.
"""

from fuzzytorch.backend.jit import anywhere
from fuzzytorch.edit.kernels import (
    bit_blocks,
    bit_front,
    bit_pairs,
    bit_stream,
    bit_strips,
    diagonals,
    sieve,
)
from fuzzytorch.edit.kernels.bit_columns import BLOCK_BYTES, trial_length
from fuzzytorch.edit.kernels.bit_masks import LONG_LANES, LONG_WORD

STREAM, STRIPS, BLOCKS = range(3)
NEVER = 1e30
TALLYING = 0.7  # a symbol
FEW = 3  # sequences on one side, against which tallying the other never repays

Sizes = tuple[int, int, int]


@anywhere
def _step(kind: int) -> float:
    """One column of two to four registers."""
    return 2.3 if kind == 1 else 3.4 + 0.8 * kind


@anywhere
def for_a_pair(a: Sizes, b: Sizes, bound: int) -> float:
    """One that no sieve rules out."""
    n, m = a[1] // a[0], b[1] // b[0]
    if bound <= diagonals.ALWAYS_TRIED:
        return 20.0 + 5 * bound * bound
    rows = min(n, m, trial_length(bound))
    columns = min(max(n, m), rows + bound)
    step = 2 + bit_pairs.STEP / (a[0] * b[0])
    return min(
        20.0 + step * (rows // 64 + 1) * columns, bit_front.nanoseconds(rows, columns, bound)
    )


@anywhere
def _by_stream(kind: int, a: Sizes, b: Sizes, bound: int) -> float:
    if b[2] > bit_stream.LONGEST:
        return NEVER
    bits = max(min(b[2], 2 * b[1] // b[0]), 8)
    columns = min(a[1], a[0] * trial_length(bound)) + 4 * a[0]
    return 1.6 * b[1] + 4 * b[0] + (b[0] * bits // (8 * BLOCK_BYTES) + 1) * columns * _step(kind)


@anywhere
def by_strips(kind: int, a: Sizes, b: Sizes, bound: int) -> float:
    if b[2] > bit_strips.LONGEST:
        return NEVER
    blocks, windows = b[0] // bit_strips.LANES + 1, b[0] // bit_strips.WINDOW + 1
    columns = max(b[2], b[1] / bit_strips.LANES + windows * b[2] / 2)
    tried = min(1.5 * bit_strips.trial_rows(bound) * a[0] / (a[1] + 1), 1.0)
    tried = tried if tried < 0.75 else 1.0  # the share of each query, and about that of each choice
    columns, strips = columns * tried, a[1] * tried / bit_strips.STRIP + a[0] / 2
    banded = min((bound + 32) / (0.7 * tried * b[1] / b[0] + 1), 1.0)  # 0.7 is left with no bound
    return (
        6 * b[0]
        + columns * (4 + a[0] + banded * strips * _step(kind))
        + blocks * (20 * strips + 50 * a[0])
    )


@anywhere
def by_blocks(kind: int, a: Sizes, b: Sizes, bound: int) -> float:
    if not bit_stream.LONGEST < b[2] <= bit_blocks.LONGEST:
        return NEVER
    blocks = (b[0] - 1) // LONG_LANES + 1
    longest = b[2] if blocks == 1 else (b[2] + (blocks - 1) * b[1] / b[0]) / blocks
    words = min(0.8 * longest, bound) / LONG_WORD + 2
    columns = min(a[1], a[0] * trial_length(bound))
    return 4 * b[1] + blocks * (300 + 150 * a[0] + 0.6 * columns * words * _step(kind))


@anywhere
def quickest(kind: int, a: Sizes, b: Sizes, bound: int, in_bytes: bool) -> tuple[float, int, bool]:
    """The time, the route and whether it goes backwards, among those that look at every pair in lanes."""
    best = _by_stream(kind, a, b, bound), STREAM, False
    for turn in range(2 * in_bytes):
        queries, choices = (b, a) if turn else (a, b)
        strips, blocks = (
            by_strips(kind, queries, choices, bound),
            by_blocks(kind, queries, choices, bound),
        )
        if min(strips, blocks) < best[0]:
            best = min(strips, blocks), STRIPS if strips <= blocks else BLOCKS, turn > 0
    return best


def preparing_a_sweep(b: Sizes) -> float:
    """Sorting the choices and making their masks."""
    return 100_000 + 5 * b[1]


def by_sweep(kind: int, a: Sizes, b: Sizes, bound: int, whole: bool) -> float:
    rows, columns = (min(side[1] / side[0], 2 * bound + 16) for side in (a, b))
    each = 1.0 + 0.0011 * _step(kind) * rows * columns
    preparing = preparing_a_sweep(b)
    if b[2] > bit_stream.LONGEST and columns < b[1] / b[0]:  # long blocks are tallied and checked
        preparing, each = preparing + 150_000 + 5 * b[1], each + 14
    return preparing + a[0] * b[0] * each * (1 if whole else 0.25)


@anywhere
def repays_sieving(a: Sizes, b: Sizes, bound: int, otherwise: float) -> bool:
    """Whether the bound is so low that few pairs should be left, and looking costs little if not."""
    return 3 * bound * (a[0] + b[0]) < a[1] + b[1] and 0.5 * a[0] * (b[0] + 32) < otherwise


@anywhere
def sieve_limits(a: Sizes, b: Sizes, bound: int, otherwise: float) -> tuple[int, int]:
    """The most pairs that are better left untallied, and the most that are worth comparing."""
    each = 6 + 1.5 * bound if bound <= sieve.MOST_COMPARED else for_a_pair(a, b, bound)
    tallying, pairs = TALLYING * (a[1] + b[1]) + 0.4 * a[0] * (b[0] + 32), a[0] * b[0]
    repays = min(a[0], b[0]) > FEW and 1.5 * tallying < otherwise
    return int(tallying / each) if repays else pairs, int(min(otherwise / each / 1.5, pairs))
