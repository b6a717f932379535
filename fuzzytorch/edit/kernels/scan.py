"""Reading sequences into flat arrays, and finding the sequences of a pair."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from fuzzytorch.backend import objects
from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import holding_gil, inlined, kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.vector import Vector

PADDING = 64  # symbols after the last, for kernels that read whole vectors
AHEAD = 16  # objects that are on their way from memory
MIXER = np.uint64(0x9E3779B97F4A7C15)


@inlined
def pair_at(pairs: Any, place: int) -> tuple[int, int]:
    """`pairs` is (first, columns): a matrix row by row, or with no columns a[i] and b[i]."""
    first, columns = pairs
    return divmod(first + place, columns) if columns else (first + place, first + place)


@inlined
def pair_after(pairs: Any, i: int, j: int) -> tuple[int, int]:
    """Several times as quick as `pair_at`."""
    wraps = j + 1 == pairs[1]
    return i + (wraps or not pairs[1]), 0 if wraps else j + 1


@lanewise
def _at_most(values: Memory, place: Vector, mark: Vector) -> Vector:
    return xp.lane_bits(values.load(place, 32, values.size - place) <= mark)


@inlined
def next_marked(out: Any, mark: int, pairs: Any, place: int, i: int, j: int) -> Any:
    """The next place, and its pair, where `out` is at most a negative mark; or one past the end."""
    place += 1
    if place >= len(out) or out[np.uint64(place)] <= mark:
        return (place, *pair_after(pairs, i, j))
    while place < len(out):
        found = _at_most(out, place, mark)
        place += np.int64(trailing_zeros(found)) if found else 32
        if found:
            break
    return (place, *pair_at(pairs, place))


@inlined
def span(offsets: Any, row: int) -> tuple[int, int]:
    """A sequence's start and length."""
    start = offsets[np.uint64(row)]
    return start, offsets[np.uint64(row + 1)] - start


@inlined
def _class_of(length: int) -> int:
    """Below 256, and never falling with the length. One class is within a sixteenth of its lengths."""
    shift = 59 - np.int64(leading_zeros(length | 16))
    return np.minimum(16 * shift + (length >> shift), 255)


@subroutine
def order_by_length(offsets: Any, first: int, order: Any, tally: Any, lanes: int) -> None:
    """Rows from `first`, nearly from shortest to longest if they overflow `lanes`. `tally` holds 256."""
    if len(order) <= lanes:
        for place in range(len(order)):
            order[place] = first + place
        return
    tally[:], before = 0, 0
    for row in range(first, first + len(order)):
        tally[np.uint64(_class_of(span(offsets, row)[1]))] += 1
    for at in range(len(tally)):
        tally[at], before = before, before + tally[at]
    for row in range(first, first + len(order)):
        at = np.uint64(_class_of(span(offsets, row)[1]))
        order[np.uint64(tally[at])] = row
        tally[at] += 1


@holding_gil
def read_text(strings: int, first: int, codes: Any, offsets: Any) -> tuple[int, int, int]:
    """Copy a list's strings, from `first`, to `codes` at `offsets[first]`, and fill in their ends.

    It stops at one that `codes` is too short or too narrow for. Returns where it stopped, the
    longest length before that, and the length there, which is -1 for anything but a string.
    """
    count, written, longest = len(offsets) - 1, offsets[first], 0
    for row in range(first, count):
        if row + AHEAD < count:
            objects.expect(objects.item(strings, row + AHEAD))
        text = objects.item(strings, row)
        length = objects.text_length(text)
        if not 0 <= length <= len(codes) - PADDING - written:
            return row, longest, length
        if not objects.copy_text(text, length, codes, written):
            return row, longest, length
        written, longest = written + length, max(longest, length)
        offsets[np.uint64(row + 1)] = written
    return count, longest, 0


@kernel
def number_symbols(codes: Any, numbers: Any, ids: Any, alphabet: Any) -> int:
    """Number codes as they first appear, and count them. `numbers`, all zero, maps them to that plus one."""
    size = 0
    for at, code in enumerate(codes):
        if not numbers[code]:
            alphabet[size] = code
            size += 1
            numbers[code] = size
        ids[np.uint64(at)] = numbers[code] - 1
    return size


@holding_gil
def measure_lists(lists: int, offsets: Any) -> int:
    """Fill in where each would end, and return the longest length; or -1 unless all are lists."""
    count, longest = len(offsets) - 1, 0
    for row in range(count):
        if row + AHEAD < count:
            objects.expect(objects.item(lists, row + AHEAD))
        length = objects.size(objects.item(lists, row))
        if length < 0:
            return -1
        offsets[row + 1], longest = offsets[row] + length, max(longest, length)
    return longest


@inlined
def first_slot(hashed: Any, slots: Any) -> int:
    return np.int64(np.uint64(hashed) * MIXER >> np.uint64(32)) & len(slots) - 1


@inlined
def _token_slot(tokens: int, place: int, hashed: int, slots: Any, known: Any) -> Any:
    """Where that token is, or should go. It is fetched each time: comparing may run any Python code."""
    slot = first_slot(hashed, slots)
    while slots[np.uint64(slot)]:
        number, token = np.uint32(slots[np.uint64(slot)]), objects.item(tokens, place)
        other = known[number, 1]
        if other == token or (known[number, 0] == hashed and objects.equal(other, token)):
            break
        slot = (slot + 1) & len(slots) - 1
    return np.uint64(slot)


@holding_gil
def number_tokens(
    lists: int, first: int, offsets: Any, ids: Any, alphabet: int, slots: Any, known: Any
) -> int:
    """Number the tokens in a list of lists, from `first`, adding new ones to the list `alphabet`.

    `slots` is a hash table of numbers plus one, and `known` has each number's hash and address.
    Returns the row at which `known` was full, or else the number of rows.
    """
    size = objects.size(alphabet)
    for row in range(first, len(offsets) - 1):
        tokens, length = objects.item(lists, row), offsets[row + 1] - offsets[row]
        for place in range(min(AHEAD, length)):
            objects.expect(objects.item(tokens, place))
        for place in range(length):
            if place + AHEAD < length:
                objects.expect(objects.item(tokens, place + AHEAD))
            token = objects.item(tokens, place)
            hashed = objects.hash_of(token)
            slot = np.uint64(first_slot(hashed, slots))
            if known[np.uint32(slots[slot]), 1] != token:
                slot = _token_slot(tokens, place, hashed, slots, known)
            if not slots[slot]:
                if size + 1 == len(known):
                    return row
                token, size = objects.item(tokens, place), size + 1
                objects.append(alphabet, token)
                slots[slot], known[size, 0], known[size, 1] = size, hashed, token
            ids[np.uint64(offsets[row] + place)] = slots[slot] - 1
    return len(offsets) - 1
