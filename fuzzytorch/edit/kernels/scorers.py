"""Preparing a collection of choices for the lane kernels."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fuzzytorch.backend.scratch import BYTE, aligned_empty, scratch
from fuzzytorch.edit.encoding import Encoded, offsets_of
from fuzzytorch.edit.kernels import bit_masks, sieve
from fuzzytorch.edit.kernels.table_lanes import STRIP
from fuzzytorch.edit.kernels.table_profile import BLOCK_BYTES, Workspace
from fuzzytorch.edit.pricing import Prices

MOST_MASK_BYTES = 192 << 20  # kept with a collection, or else made and used a segment at a time
PROFILE_BYTES = 8 << 20
# Long choices may have more, so that rows for the letters of a text are not made over and over.
COMMON_SYMBOLS, MOST_PROFILE_BYTES = 64, 96 << 20
NO_TALLIES = np.empty(0, BYTE), np.empty(0, BYTE), np.nan


class Segment(NamedTuple):
    """Some consecutive blocks, and how a thread makes its (bits, table) scorers for them."""

    starts: np.ndarray
    scorers: Callable[[], tuple[Any, Any]]
    whole: bool = True
    lanes: int = 0  # of a table's blocks


def sorted_choices(choices: Encoded) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order by length, its inverse, and the lengths in that order."""
    if "sorted" not in choices.tables:
        order, ranks = choices.by_length, np.empty(len(choices), np.uint32)
        ranks[order] = np.arange(len(order))
        choices.tables["sorted"] = order, ranks, choices.lengths[order]
    return choices.tables["sorted"]


def _flat(choices: Encoded) -> tuple[np.ndarray, ...]:
    order, _, lengths = sorted_choices(choices)
    return choices.ids, choices.offsets, order, lengths


def _bit_blocks(choices: Encoded) -> tuple[np.ndarray, np.ndarray, bool]:
    if "blocks" not in choices.tables:
        starts, sizes = np.zeros((2, len(choices) + 1), np.int64)
        count = bit_masks.plan_blocks(
            _flat(choices), np.zeros(len(choices.alphabet), np.int64), starts, sizes
        )
        fit = bool(sizes[:count].max() <= MOST_MASK_BYTES)
        choices.tables["blocks"] = starts[: count + 1].copy(), sizes[:count].copy(), fit
    return choices.tables["blocks"]


def masks_fit(choices: Encoded) -> bool:
    """They do not for long sequences of many different tokens."""
    return _bit_blocks(choices)[2]


def _bytes_by_block(choices: Encoded) -> np.ndarray:
    return _bit_blocks(choices)[1] + 4 * (len(choices.alphabet) + 1)


def seconds_for_masks(choices: Encoded, reused: bool) -> float:
    """0 where they will be kept for later calls."""
    size = int(_bytes_by_block(choices).sum())
    return 0.0 if reused and size < MOST_MASK_BYTES else 2e-10 * size


def _masks(choices: Encoded) -> Iterator[tuple[np.ndarray, tuple, bool]]:
    if "masks" in choices.tables:
        yield choices.tables["masks"]
        return
    starts, sizes, _ = _bit_blocks(choices)
    ends, first = np.cumsum(_bytes_by_block(choices)), 0
    while first < len(sizes):
        last = max(
            first + 1, int(np.searchsorted(ends, (first and ends[first - 1]) + MOST_MASK_BYTES))
        )
        mask_starts, own = offsets_of(sizes[first:last]), starts[first : last + 1]
        rows = np.zeros((last - first, len(choices.alphabet) + 1), np.int32)
        masks = aligned_empty(mask_starts[-1], BYTE)
        bit_masks.build_masks(_flat(choices), own, mask_starts, rows, masks)
        built = own, (mask_starts, rows, masks), last - first == len(sizes)
        if built[2]:
            choices.tables["masks"] = built
        yield built
        first = last


def bit_segments(kind: Any, queries: Encoded, choices: Encoded) -> Iterator[Segment]:
    text = choices.renumber(queries), queries.offsets
    state = len(kind) * bit_masks.LONG_BYTES * (choices.longest // bit_masks.LONG_WORD + 1)

    def scorers(masks: tuple) -> tuple[Any, None]:
        return (kind, text, masks, scratch("bits", state, BYTE)), None

    for starts, masks, whole in _masks(choices):
        yield Segment(starts, partial(scorers, masks), whole)


def table_segment(prices: Prices, choices: Encoded, in_savings: bool) -> Segment:
    real = prices.costs.dtype
    cells = BYTE if in_savings else real
    lanes, lengths = BLOCK_BYTES // cells.itemsize, sorted_choices(choices)[2]
    # A block ends early where lengths double, so that one long choice does not slow a whole block.
    tiers = np.searchsorted(lengths, [0, *(64 << np.arange(20))]).tolist() + [len(lengths)]  # noqa: RUF005
    starts = np.concatenate([*(np.arange(a, b, lanes) for a, b in pairwise(tiers)), tiers[-1:]])
    size, symbols = (choices.longest + 1) * lanes, len(prices.same)
    rows = min(symbols, PROFILE_BYTES // BLOCK_BYTES) + STRIP + 1
    room = max(PROFILE_BYTES, min(COMMON_SYMBOLS * size * cells.itemsize, MOST_PROFILE_BYTES))
    profile = max((STRIP + 1) * size, min(rows * size, room // cells.itemsize))

    def scorers() -> tuple[None, Any]:
        lookup = np.full(len(choices.alphabet) + 1, prices.other)
        lookup[0] = np.inf
        workspace = Workspace(
            aligned_empty(size, np.int32),
            aligned_empty(size, real),
            aligned_empty(size * len(prices.periods), real),
            scratch("above", 2 * size, cells),
            scratch("profile", profile, cells),
            np.zeros(2 * lanes, np.int32),
            np.zeros(symbols, np.int32),
            np.zeros(rows, np.int32),
            lookup,
        )
        return None, (prices, workspace)

    return Segment(starts, scorers, lanes=lanes)


def tallies(queries: Encoded, choices: Encoded, segment: Segment, least_cost: float) -> tuple:
    """For the `sieve`: both sides', and the most edits that a unit of cost can buy."""
    key = "tallies", segment.lanes
    if (blocks := choices.tables.get(key)) is None:
        blocks = np.zeros(sieve.workspace_size(len(choices)), BYTE)
        sieve.tally_blocks(
            (choices.ids, choices.offsets), choices.by_length, segment.starts, blocks
        )
        if segment.whole:
            choices.tables[key] = blocks
    own = np.zeros(len(queries) * sieve.TALLY, BYTE)
    sieve.tally_queries((choices.renumber(queries), queries.offsets), own)
    return own, blocks, 1 / least_cost


def table_bytes(choices: Encoded) -> int:
    """About what one thread's workspace takes."""
    return choices.longest * BLOCK_BYTES * (16 + len(choices.periods))
