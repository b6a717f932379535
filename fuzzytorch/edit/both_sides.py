"""Reading a call's two collections together, so that their symbols are numbered alike."""

from functools import partial
from typing import Any

import numpy as np

from fuzzytorch.edit.encoding import LATIN_1, Encoded, number_codes, numbered
from fuzzytorch.edit.kernels import blind, scan
from fuzzytorch.edit.reading import LONGEST, from_tokens, read

Sides = tuple[Encoded, Encoded]


def _blindly(a: Encoded, b: Encoded, paired: bool, lists: Any = None) -> Sides | None:
    """From sides whose `ids` are code points, or are room for the addresses of the tokens in `lists`."""
    if paired and len(a) != len(b):
        return None
    ids = [np.zeros(side.offsets[-1] + scan.PADDING, np.uint8) for side in (a, b)]
    codes = (side.ids if lists else side.ids.astype(np.uint32, copy=False) for side in (a, b))
    sides = zip(codes, (a.offsets, b.offsets), ids)
    number = partial(blind.number_tokens, lists) if lists else blind.number_text
    if not number(*sides, paired, blind.kept.tables):
        return None
    return Encoded(ids[0], a.offsets, LATIN_1), Encoded(ids[1], b.offsets, LATIN_1)


def _blind_tokens(a: list, b: list, paired: bool) -> Sides | None:
    sides = []
    for lists in (a, b):
        offsets = np.zeros(len(lists) + 1, np.int64)
        if not 0 <= scan.measure_lists(id(lists), offsets) <= LONGEST:
            return None
        sides.append(Encoded(np.empty(offsets[-1], np.int64), offsets, ()))
    return _blindly(sides[0], sides[1], paired, (id(a), id(b)))


def _tokens_alike(a: list, b: list) -> Sides | None:
    if (both := from_tokens(a + b)) is None or both.longest > LONGEST:
        return None
    end, offsets = both.offsets[len(a)], both.offsets
    first = Encoded(both.ids[:end], offsets[: len(a) + 1], both.alphabet)
    return first, Encoded(both.ids[end:], offsets[len(a) :] - end, both.alphabet)


def _text_alike(a: Encoded, b: Encoded) -> Sides:
    """Matching two alphabets of thousands, as Chinese has, would take longer than most calls."""
    codes = np.concatenate([side.ids[: side.offsets[-1]] for side in (a, b)])
    ids, found = number_codes(codes, int(codes.max(initial=0)) + 1)
    end, alphabet = a.offsets[-1], tuple(found)
    return Encoded(ids[:end], a.offsets, alphabet), Encoded(ids[end:], b.offsets, alphabet)


def _read_both(a: Any, b: Any) -> Sides:
    """Reading anything but strings can run other code, and so another call, which would borrow too."""
    borrows = type(a) is list and type(b) in (list, Encoded)
    first, second = read(a, True, borrowed="text a" * borrows), read(b, True, borrowed="text b")
    if borrows and first.alphabet is LATIN_1 and second is not b and second.alphabet is not LATIN_1:
        first = read(a, True)
    return first, second


def encode_both(a: Any, b: Any, paired: bool, alike: bool, is_blind: bool) -> Sides:
    """Latin-1 text is its own numbering: uint8 `ids` that end in padding. The next call may reuse them.

    If only equality matters, other symbols may pass for such text, as `blind` numbers them. Numbering
    tokens `alike` spares matching them, but an alphabet then has symbols that never occur.
    """
    if b is a:
        a = read(a, True)
        return (a := a if a.ids.itemsize == 1 else numbered(a)), a
    if type(a) is list is type(b) and a and type(a[0]) in (list, tuple):
        found = _blind_tokens(a, b, paired) if is_blind else None
        if found := found or (_tokens_alike(a, b) if alike else None):
            return found
    a, b = _read_both(a, b)
    if a.alphabet is LATIN_1 is b.alphabet:
        if a.ids.itemsize == 1 == b.ids.itemsize:
            return a, b
        if is_blind:
            return _blindly(a, b, paired) or _text_alike(a, b)
    return numbered(a), numbered(b)
