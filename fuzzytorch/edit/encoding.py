"""Sequences as flat arrays of symbol numbers."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count, pairwise, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fuzzytorch.edit.kernels import scan

if TYPE_CHECKING:
    import torch

LATIN_1 = tuple(map(chr, range(256)))

Periods = tuple[float | None, ...]


class Attributed(NamedTuple):
    """A string whose symbols each carry a vector of attributes, (length, count).

    `periods` has, for each attribute, None or the full turn of an angle, such as 360.
    """

    symbols: Any
    attributes: Any
    periods: Periods | None = None


@dataclass(frozen=True, eq=False)
class Encoded:
    """A collection, ready for any number of searches. Kernels keep their tables with it."""

    ids: np.ndarray  # int32 positions in `alphabet`, end to end; but see `encode_both`
    offsets: np.ndarray  # where each sequence starts, and where the last ends
    alphabet: tuple[Hashable, ...]
    attributes: np.ndarray | None = None  # (symbols, count)
    periods: Periods = ()
    device: "torch.device | None" = None  # of input that was tensors, and so of results
    tables: dict[Any, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"Encoded({len(self):,} sequences of {len(self.alphabet):,} different symbols)"

    def __reduce__(self) -> tuple:
        return Encoded, (
            self.ids,
            self.offsets,
            self.alphabet,
            self.attributes,
            self.periods,
            self.device,
        )

    def __getitem__(self, rows: Any) -> "Encoded":
        """The sequences at a slice or an array of positions."""
        starts, lengths = np.atleast_1d(self.offsets[:-1][rows], self.lengths[rows])
        offsets = offsets_of(lengths)
        picks = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        attributes = None if self.attributes is None else self.attributes[picks]
        return Encoded(
            self.ids[picks], offsets, self.alphabet, attributes, self.periods, self.device
        )

    def symbols(self, row: int) -> Sequence[Hashable]:
        ids = self.ids[self.offsets[row] : self.offsets[row + 1]]
        if self.alphabet is LATIN_1:
            return ids.tobytes().decode("latin-1")
        return list(map(self.alphabet.__getitem__, ids.tolist()))

    def identities(self) -> np.ndarray:
        """A number for each sequence, the same for equal ones, in order of first appearance."""
        seen: dict[bytes, int] = {}
        rows = self.ids if self.attributes is None else np.c_[self.ids, self.attributes]
        spans = pairwise(self.offsets.tolist())
        return np.array([seen.setdefault(rows[a:b].tobytes(), len(seen)) for a, b in spans], int)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    @cached_property
    def by_length(self) -> np.ndarray:
        """Positions from shortest to longest, and in order within a length."""
        narrow = self.lengths.astype(np.uint16) if self.longest < 1 << 16 else self.lengths
        return narrow.argsort(kind="stable")

    @cached_property
    def numbers(self) -> dict[Hashable, int]:
        return dict(zip(self.alphabet, count()))

    def number(self, symbols: Iterable[Hashable]) -> np.ndarray:
        """This collection's number for each symbol; the size of its alphabet for one that it lacks."""
        return np.fromiter(map(self.numbers.get, symbols, repeat(len(self.alphabet))), np.int32)

    def renumber(self, other: "Encoded") -> np.ndarray:
        """The ids of another collection, as this one numbers them."""
        if other.alphabet is self.alphabet:
            return other.ids
        other = numbered(other)
        return self.number(other.alphabet).take(other.ids)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def concatenate(parts: Sequence[Encoded]) -> Encoded:
    periods = {part.periods for part in parts if len(part.ids)}
    if len(periods) > 1:
        raise ValueError(f"the strings have different attributes: periods {list(periods)}")
    alphabet = tuple(dict.fromkeys(chain.from_iterable(part.alphabet for part in parts)))
    number = Encoded(parts[0].ids, parts[0].offsets, alphabet).number
    attributes = [part.attributes for part in parts if part.attributes is not None]
    return Encoded(
        np.concatenate([number(part.alphabet).take(part.ids) for part in parts]),
        offsets_of(np.concatenate([part.lengths for part in parts])),
        alphabet,
        np.concatenate(attributes) if attributes else None,
        next(iter(periods), ()),
    )


def number_codes(codes: np.ndarray, span: int) -> tuple[np.ndarray, list[int]]:
    """The ids and the distinct codes, for codes below `span`."""
    ids, alphabet = np.empty(len(codes), np.int32), np.empty(min(span, len(codes)), np.int64)
    size = scan.number_symbols(codes, np.zeros(span, np.int32), ids, alphabet)
    return ids, alphabet[:size].tolist()


def from_code_points(codes: np.ndarray, offsets: np.ndarray) -> Encoded:
    codes = codes[: offsets[-1]]
    ids, alphabet = number_codes(codes, 256 if codes.itemsize == 1 else int(codes.max()) + 1)
    return Encoded(ids, offsets, tuple(map(chr, alphabet)))


def numbered(encoded: Encoded) -> Encoded:
    """With only the symbols that occur, if its ids were code points."""
    return (
        from_code_points(encoded.ids, encoded.offsets) if encoded.alphabet is LATIN_1 else encoded
    )


def comparable(a: Encoded, b: Encoded) -> list[tuple[np.ndarray, np.ndarray]]:
    """(padded ids, offsets) for both sides: numbered as b is, in bytes if that is possible."""
    if a.alphabet is LATIN_1 is b.alphabet:
        return [(a.ids, a.offsets), (b.ids, b.offsets)]
    dtype, sides = np.uint8 if len(b.alphabet) < 256 else np.int32, []
    for ids, offsets in ((b.renumber(a), a.offsets), (b.ids, b.offsets)):
        padded = np.zeros(len(ids) + scan.PADDING, dtype)
        padded[: len(ids)] = ids
        sides.append((padded, offsets))
    return sides
