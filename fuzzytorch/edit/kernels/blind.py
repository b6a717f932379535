"""Numbering wide text and tokens as bytes, for costs that ask only whether two symbols are equal.

Only the side with fewer symbols needs its own numbers: whatever it lacks is 0 on the other. If those are
too many, only the symbols on both sides are told apart. Separate pairs are numbered each by itself.
A side is (codes, offsets, ids), where a token's code is its address.
With `ids` of two bytes, the side with fewer symbols may have MOST_KNOWN different ones.
"""

import sys
import threading
from typing import Any

import numpy as np

from fuzzytorch.backend import objects
from fuzzytorch.backend.jit import holding_gil, inlined, kernel, subroutine
from fuzzytorch.edit.kernels.scan import AHEAD, first_slot

MOST_SYMBOLS, MOST_KNOWN = 255, 1 << 13
TOKEN_SLOTS = 4 * MOST_KNOWN
HASH, CODE, SLOT, SHARED = range(4)
NOT_PLAIN = -1


class _Kept(threading.local):
    """Each slot's number, which the kernels leave zero; and the facts about each number."""

    def __init__(self) -> None:
        self.tables = (
            np.zeros(sys.maxunicode + 1, np.uint16),
            np.empty((MOST_KNOWN + 1, 4), np.int64),
        )


kept = _Kept()


@inlined
def _find(codes: Any, at: int, tokens: Any, tables: Any) -> tuple[int, int]:
    """A symbol's slot and hash. A code point is its own."""
    (slots, known), code = tables, np.int64(codes[np.uint64(at)])
    if tokens is None:
        return code, code
    objects.expect(codes[np.uint64(min(at + AHEAD, len(codes) - 1))])
    if not objects.is_plain(code):
        return NOT_PLAIN, code
    hashed = objects.hash_of(code)
    slot = first_slot(hashed, slots[:TOKEN_SLOTS])
    while slots[np.uint64(slot)]:
        facts = known[slots[np.uint64(slot)]]
        if facts[CODE] == code or (facts[HASH] == hashed and objects.equal(facts[CODE], code)):
            break
        slot = (slot + 1) % TOKEN_SLOTS
    return slot, hashed


@inlined
def _number_shared(own: Any, other: Any, tokens: Any, tables: Any, size: int) -> bool:
    """What only `own` has, all of which is known, takes the last number."""
    (slots, known), count = tables, 0
    known[: size + 1, SHARED] = MOST_SYMBOLS
    known[0, SHARED] = 0
    for at in range(other[2], other[3]):
        slot, _ = _find(other[0], at, tokens, tables)
        if slot == NOT_PLAIN or count == MOST_SYMBOLS:
            return False
        facts = known[slots[np.uint64(slot)]]
        count += facts[SHARED] == MOST_SYMBOLS
        other[1][np.uint64(at)] = facts[SHARED] = min(facts[SHARED], count)
    for at in range(own[2], own[3]):
        slot, _ = _find(own[0], at, tokens, tables)
        own[1][np.uint64(at)] = known[slots[np.uint64(slot)], SHARED]
    return count < MOST_SYMBOLS


@inlined
def _number_group(own: Any, other: Any, tokens: Any, tables: Any, most: int) -> tuple[bool, int]:
    """For two of (codes, ids, start, stop). Returns whether that was possible, and the numbers used."""
    (slots, known), size = tables, 0
    codes, ids, start, stop = own
    for at in range(start, stop):
        slot, hashed = _find(codes, at, tokens, tables)
        if slot == NOT_PLAIN:
            return False, size
        held = np.int64(slots[np.uint64(slot)])
        if size + (held == 0) > most:
            return False, size
        size += held == 0
        number = np.uint64(held if held else size)
        ids[np.uint64(at)] = slots[np.uint64(slot)] = number
        known[number, SLOT] = slot
        if tokens is not None:
            known[number, HASH], known[number, CODE] = hashed, codes[np.uint64(at)]
    if size > MOST_SYMBOLS and ids.itemsize == 1:
        return _number_shared(own, other, tokens, tables, size), size
    codes, ids, start, stop = other
    for at in range(start, stop):
        slot, _ = _find(codes, at, tokens, tables)
        if slot == NOT_PLAIN:
            return False, size
        ids[np.uint64(at)] = slots[np.uint64(slot)]
    return True, size


@subroutine
def _number(a: Any, b: Any, paired: bool, tokens: Any, tables: Any, most: int) -> bool:
    for first in range(len(a[1]) - 1 if paired else 1):
        last = first + 1 if paired else -1
        own, other = (a[0], a[2], a[1][first], a[1][last]), (b[0], b[2], b[1][first], b[1][last])
        if own[3] - own[2] > other[3] - other[2]:
            own, other = other, own
        possible, size = _number_group(own, other, tokens, tables, most)
        for number in range(1, size + 1):
            tables[0][np.uint64(tables[1][number, SLOT])] = 0
        if not possible:
            return False
    return True


@kernel
def number_text(a: Any, b: Any, paired: bool, tables: Any) -> bool:
    """Whether the symbols were few enough."""
    # Most scripts have few enough for all pairs together, which is quicker.
    together = paired and _number(a, b, np.bool_(False), None, tables, np.int64(MOST_SYMBOLS))
    return together or _number(a, b, paired, None, tables, np.int64(MOST_KNOWN))


@inlined
def _gather(lists: int, side: Any) -> None:
    codes, offsets, _ = side
    for row in range(len(offsets) - 1):
        tokens, start = objects.item(lists, row), offsets[row]
        for place in range(offsets[row + 1] - start):
            codes[np.uint64(start + place)] = objects.item(tokens, place)


@holding_gil
def number_tokens(lists: Any, a: Any, b: Any, paired: bool, tables: Any) -> bool:
    """The same for two lists of lists, whose codes are filled in here. All tokens must be plain."""
    _gather(lists[0], a)
    _gather(lists[1], b)
    return _number(a, b, paired, np.bool_(True), tables, np.int64(MOST_KNOWN))
