"""Numbering the symbols of joined text in one pass."""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import kernel


@kernel
def number_symbols(
    codes: Any, separated: bool, numbers: Any, ids: Any, offsets: Any, alphabet: Any
) -> tuple[int, int]:
    """Number code points as they first appear; `numbers`, all zero, maps them to that plus one.

    If `separated`, zeros end the strings, and the ends go to `offsets` for as long as it has room.
    Returns how many symbols and separators there were.
    """
    size = strings = 0
    written, last = np.uint64(0), len(offsets) - 1
    for code in codes:
        if not numbers[code]:
            if separated and not code:
                strings += 1
                offsets[min(strings, last)] = written
                continue
            alphabet[size] = code
            size += 1
            numbers[code] = size
        ids[written] = numbers[code] - 1
        written += np.uint64(1)
    offsets[last] = written
    return size, strings
