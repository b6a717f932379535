"""Counting edits for one long pair on the CPU: a wavefront of words, within a widening band.

The last lane has a strip's top word, and each lower word is one column behind. A strip is NARROW or
WIDE. Its `masks` have a row of words for each of its symbols, after one of zeros for all others.
"""

from typing import Any, NamedTuple

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import anywhere, inlined, kernel, recast, subroutine
from fuzzytorch.backend.lanes import NARROW, REGISTER_BYTES, WIDE, Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import bit_columns
from fuzzytorch.edit.kernels.bit_columns import NO_SUBSTITUTIONS, TOO_LONG
from fuzzytorch.edit.kernels.scan import pair_at

WORDS = REGISTER_BYTES // 8  # in a register
LANES = WORDS * len(WIDE)
LOW_STRIP, STRIP, FIRST_BAND = 64 * WORDS, 64 * LANES, 256
WIDE_STEP = len(WIDE) ** 0.5  # in narrow ones, which mostly wait for their last result
DELAYS = [1 << k for k in range(WORDS.bit_length() - 1)]
HELD, MASKS = len(DELAYS) * WORDS * LANES, (STRIP + 1) * LANES


class Workspace(NamedTuple):
    numbers: np.ndarray  # each symbol's row of `masks`; zero between strips
    held: np.ndarray  # the masks of the last few columns
    masks: np.ndarray
    rows: np.ndarray  # for each column, after LANES spare
    steps: np.ndarray  # likewise: what the row above carries there, with a bit for each carry


def workspace_size(longest: int) -> int:
    return HELD + MASKS + (longest + 2 * LANES) // 2 + 2


@inlined
def _workspace(numbers: Any, work: Any, columns: int) -> Workspace:
    words, size = recast(work, np.uint64), columns + 2 * LANES
    rest = work[HELD + MASKS :]
    rows, steps = recast(rest, np.uint16)[:size], recast(rest[size // 4 + 1 :], np.uint8)[:size]
    return Workspace(numbers, words[:HELD], words[HELD : HELD + MASKS], rows, steps)


@lanewise
def _clear(width: Any, masks: Memory, row: Vector) -> None:
    masks.store(row * WORDS * len(width), masks.full(0, WORDS * len(width)))


@inlined
def _mark(width: Any, pattern: Any, work: Workspace) -> None:
    lanes, used = WORDS * len(width), 0
    _clear(width, work.masks, used)
    for at, symbol in enumerate(pattern):
        row = np.int64(work.numbers[np.uint32(symbol)])
        if not row:
            work.numbers[np.uint32(symbol)] = row = used = used + 1
            _clear(width, work.masks, row)
        work.masks[np.uint64((row + 1) * lanes - 1 - (at >> 6))] |= np.uint64(1 << (at & 63))


@lanewise
def _equal(width: Any, work: Any, j: Vector) -> Vector:
    """A register is loaded for one column, and its lanes are held back by the DELAYS that each needs."""
    lanes, registers = WORDS * len(width), []
    for first in range(0, lanes, WORDS):
        row = work.rows[j + (LANES - lanes + first + WORDS)].to(np.int64)
        words = work.masks.load(row * lanes + first, WORDS)
        for stage, delay in enumerate(DELAYS):
            now, then = ((stage * WORDS + (t & WORDS - 1)) * LANES + first for t in (j, j - delay))
            work.held.store(now, words)
            picks = [lane + WORDS * bool(~lane & delay) for lane in range(WORDS)]
            words = words.shuffle(picks, work.held.load(then, WORDS))
        registers.append(words)
    return xp.join(registers)


@lanewise
def _start_front(kind: Any, width: Any, masks: Memory) -> Any:
    zero = masks.full(0, WORDS * len(width))
    return bit_columns.first_column(kind, zero), bit_columns.top_row(kind, zero)


@lanewise
def _advance(front: Any, equal: Vector, steps: Memory, column: Vector, span: Any) -> Any:
    """One step, with the top word at `column`.

    Words outside the `span` of columns stand still. It is None where all are inside.
    """
    (words, carries), step, lanes = front, steps[column + LANES].to(np.uint64), equal.lanes or 1
    entering = [
        carry.shuffle(range(1, lanes + 1), (step >> bit & 1).spread(lanes))
        for bit, carry in enumerate(carries)
    ]
    moved, leaving = bit_columns.advance(equal, words, entering)
    first, *others = (carry.shuffle([0]) << bit for bit, carry in enumerate(leaving))
    steps.store(column + (LANES + 1 - lanes), sum(others, first))
    if span is None:
        return moved, leaving
    (low, high), own = span, column.constant(list(range(1 - lanes, 1))) + column
    inside = (own - low).view(np.uint64) < high - low
    return [xp.where(inside, *pair) for pair in zip(moved, words)], leaving


@lanewise
def _net_rise(front: Any, height: Vector) -> Vector:
    column = front[0]
    above = height.constant([64 * word for word in reversed(range(column[0].lanes))])
    rises = bit_columns.net_rise(column, bit_columns.first_rows(column[0], height - above))
    return xp.across(Vector.__add__, rises).to(np.int64)


@subroutine
def _strip(kind: Any, width: Any, pattern: Any, text: Any, span: Any, work: Workspace) -> int:
    """Returns how much the distance grows down the last column of the span."""
    (low, high), lanes = span, WORDS * len(width)
    _mark(width, pattern, work)
    work.rows[low : low + LANES] = work.rows[high + LANES : high + 2 * LANES] = 0
    for j in range(low, high):
        work.rows[np.uint64(j + LANES)] = work.numbers[np.uint32(text[np.uint64(j)])]
    for symbol in pattern:
        work.numbers[np.uint32(symbol)] = 0
    front = _start_front(kind, width, work.masks)
    for j in range(low, high + lanes - 1):
        equal = _equal(width, work, j)
        if low + lanes <= j < high:
            front = _advance(front, equal, work.steps, j, None)
        else:
            front = _advance(front, equal, work.steps, j, span)
    return _net_rise(front, len(pattern))


@subroutine
def _along(kind: Any, steps: Any, low: int, high: int) -> int:
    """How much the distance grows along the row above."""
    total = high - low
    for step in steps[low + LANES : high + LANES]:
        fall = step & 1 if len(kind) == len(NO_SUBSTITUTIONS) else step >> 1 & 1
        total -= np.int64(step & 1) + np.int64(fall)
    return total


@anywhere
def _steps(rows: int, columns: int, diagonals: int) -> tuple[float, float]:
    """For a band of so many, by narrow strips and by wide ones; both count in narrow steps."""
    narrow = ((rows - 1) // LOW_STRIP + 1) * (min(columns, LOW_STRIP + diagonals) + WORDS)
    wide = ((rows - 1) // STRIP + 1) * (min(columns, STRIP + diagonals) + LANES)
    return float(narrow), WIDE_STEP * wide


@anywhere
def nanoseconds(n: int, m: int, bound: int) -> float:
    """For a pair of those lengths that is not cut short."""
    narrow, wide = _steps(max(n, m), min(n, m), bound)
    return 250 + 6 * max(n, m) + 1.6 * WORDS * min(narrow, wide)


@inlined
def _banded(kind: Any, pattern: Any, text: Any, limits: Any, work: Workspace, stop: Any) -> int:
    """At most the cheapest alignment that strays `band` diagonals or fewer, and never too low.

    Or else just some value past the bound: distances never fall along the diagonal of the last cell.
    """
    (band, bound), rows, columns, work.steps[:] = limits, len(pattern), len(text), 0  # all rises
    top = corner = low = np.int64(0)  # the distance at column `low` of the row above the strip
    slant = rows - columns
    while top < rows and not stopped(stop):
        if top > slant:
            so_far = corner + _along(kind, work.steps, low, top - slant)
            if so_far > bound:
                return so_far
        likely = min(rows - top, STRIP, max(bit_columns.trial_length(bound) - top, top))
        narrow, wide = _steps(likely, columns, 2 * band + slant)
        own = pattern[top : top + (LOW_STRIP if narrow <= wide else STRIP)]
        start, top = max(0, top - band - slant), top + len(own)
        corner += _along(kind, work.steps, low, start)
        low, high = span = start, min(columns, top + band)
        corner += _along(kind, work.steps, low, high) if top == rows else len(own)
        if narrow <= wide:
            rise = _strip(kind, NARROW, own, text, span, work)
        else:
            rise = _strip(kind, WIDE, own, text, span, work)
        corner += rise if top == rows else 0
    return corner


@subroutine
def _distance(kind: Any, pattern: Any, text: Any, bound: int, buffers: Any, stop: Any) -> int:
    """Widens a band until the answer is proved, or is proved to be past the bound.

    The pattern is the longer.
    """
    slant = len(pattern) - len(text)
    if not len(text) or slant > bound:
        return slant
    work, band = _workspace(*buffers, len(text)), (bound - slant) // 2 + 2
    if len(pattern) > 2 * STRIP:  # a narrow band would spare little of fewer strips
        band = min(band, FIRST_BAND)
    while True:
        found = _banded(kind, pattern, text, (band, bound), work, stop)
        needed = (min(found, bound + 1) - slant) // 2 + 1
        if needed <= band or stopped(stop):
            return found
        band = needed if needed <= 16 * band else 8 * band


@kernel
def score(
    kind: Any, a: Any, b: Any, pairs: Any, bounds: Any, buffers: Any, out: Any, stop: Any
) -> None:
    """The pairs that `out` marks as TOO_LONG. `buffers` is a zero for each symbol, and a workspace."""
    (a_ids, a_offsets), (b_ids, b_offsets) = a, b
    for pair in range(len(out)):
        if out[pair] == TOO_LONG and not stopped(stop):
            i, j = pair_at(pairs, pair)
            x, y = a_ids[a_offsets[i] : a_offsets[i + 1]], b_ids[b_offsets[j] : b_offsets[j + 1]]
            x, y = (x, y) if len(x) > len(y) else (y, x)  # only the last strip has idle lanes
            out[pair] = _distance(kind, x, y, bit_columns.bound_at(bounds, len(y)), buffers, stop)
