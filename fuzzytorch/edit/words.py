"""Strings as sequences of words."""

import numpy as np

from fuzzytorch.edit.encoding import Encoded
from fuzzytorch.edit.kernels.words import number_words
from fuzzytorch.edit.reading import encode


def encode_words(strings: list[str]) -> Encoded:
    """As `encode([s.split() for s in strings])`, but with a number for each word as its symbol."""
    text = encode(strings)
    blank = np.array([str(symbol).isspace() for symbol in text.alphabet], bool)
    most = int(np.count_nonzero(blank.take(text.ids))) + len(text)
    slots, spans = np.zeros(2 << most.bit_length(), np.int32), np.empty((most, 2), np.int64)
    words, ends = np.empty(most, np.int32), np.zeros(len(text) + 1, np.int64)
    distinct = number_words((text.ids, text.offsets), blank, slots, spans, words, ends)
    return Encoded(words[: ends[-1]], ends, tuple(range(distinct)))
