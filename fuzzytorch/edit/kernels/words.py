"""Numbering the words of encoded text without making a Python string of each."""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import inlined, kernel
from fuzzytorch.edit.kernels.scan import MIXER, first_slot


@inlined
def _same(ids: Any, first: int, second: int, length: int) -> bool:
    differences = 0
    for i in range(length):
        differences |= ids[np.uint64(first + i)] ^ ids[np.uint64(second + i)]
    return not differences


@inlined
def _slot(ids: Any, start: int, length: int, mixed: Any, slots: Any, spans: Any) -> int:
    """Where that word is, or should go."""
    slot = first_slot(mixed, slots)
    while slots[slot]:
        known = slots[slot] - 1
        if spans[known, 1] == length and _same(ids, spans[known, 0], start, length):
            break
        slot = (slot + 1) & len(slots) - 1
    return slot


@kernel
def number_words(text: Any, blank: Any, slots: Any, spans: Any, words: Any, ends: Any) -> int:
    """Returns how many distinct words there are. `slots`, all zero, is a power of two above that."""
    (ids, offsets), written, distinct = text, 0, 0
    for row in range(len(offsets) - 1):
        at = offsets[row]
        while at < offsets[row + 1]:
            start, mixed = at, np.uint64(0)
            while at < offsets[row + 1] and not blank[np.uint32(ids[np.uint64(at)])]:
                mixed, at = (mixed + np.uint64(ids[np.uint64(at)] + 1)) * MIXER, at + 1
            if at > start:
                slot = _slot(ids, start, at - start, mixed, slots, spans)
                if not slots[slot]:
                    spans[distinct, 0], spans[distinct, 1] = start, at - start
                    slots[slot] = distinct = distinct + 1
                words[written], written = slots[slot] - 1, written + 1
            at += 1
        ends[row + 1] = written
    return distinct
