"""Any collection of sequences as flat arrays of symbol numbers."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.edit.kernels.scan import number_symbols

LONGEST = 10_000_000
CPU = torch.device("cpu")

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

    ids: np.ndarray  # int32 positions in `alphabet`, of all sequences end to end
    offsets: np.ndarray  # where each sequence starts, and where the last ends
    alphabet: tuple[Hashable, ...]
    attributes: np.ndarray | None = None  # (symbols, count)
    periods: Periods = ()
    device: torch.device = CPU  # of the input, and so of results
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

    def symbols(self, row: int) -> list[Hashable]:
        return [self.alphabet[i] for i in self.ids[self.offsets[row] : self.offsets[row + 1]]]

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
        return {symbol: number for number, symbol in enumerate(self.alphabet)}

    def number(self, symbols: Iterable[Hashable]) -> np.ndarray:
        """This collection's number for each symbol; the size of its alphabet for one that it lacks."""
        known, absent = self.numbers, len(self.alphabet)
        return np.array([known.get(symbol, absent) for symbol in symbols], np.int32)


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


def _lengths(sequences: Sequence[Any]) -> np.ndarray:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))


def _from_text(strings: Sequence[str], joined: str, separated: bool = True) -> Encoded:
    try:
        codes, span = np.frombuffer(joined.encode("latin-1"), np.uint8), 1 << 8
    except UnicodeEncodeError:
        codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
        span = int(codes.max()) + 1
    ids, offsets = np.empty(len(codes), np.int32), np.zeros(len(strings) + 1, np.int64)
    alphabet = np.empty(min(span, len(codes)), np.int32)
    size, separators = number_symbols(
        codes, separated, np.zeros(span, np.int32), ids, offsets, alphabet
    )
    if not separated:
        offsets = offsets_of(_lengths(strings))
    elif separators > max(len(strings) - 1, 0):  # the strings have zeros of their own
        return _from_text(strings, "".join(strings), separated=False)
    return Encoded(ids[: offsets[-1]], offsets, tuple(map(chr, alphabet[:size].tolist())))


def _tokens(row: int, sequence: Any) -> Sequence[Hashable]:
    if isinstance(sequence, bytes | bytearray):
        return sequence.decode("latin-1")
    if isinstance(sequence, np.ndarray | Tensor) and sequence.ndim == 1:
        return sequence.tolist()
    if not isinstance(sequence, Sequence):
        raise TypeError(f"item {row} is {sequence!r:.40}, not a string, bytes or a list of tokens")
    return sequence


def _from_items(items: Sequence[Any]) -> Encoded:
    if isinstance(items[0], Attributed):
        return _from_attributed(items)
    if all(
        isinstance(item, Encoded) and len(item) == 1 for item in items
    ):  # as scikit-learn splits one
        return concatenate(items)
    sequences = [s if type(s) is list else _tokens(row, s) for row, s in enumerate(items)]
    device = items[0].device if isinstance(items[0], Tensor) else CPU
    if all(isinstance(sequence, str) for sequence in sequences):
        return _from_text(sequences, "\0".join(sequences))  # type: ignore[arg-type]
    flat = list(chain.from_iterable(sequences))
    try:
        numbers = {token: number for number, token in enumerate(dict.fromkeys(flat))}
    except TypeError as error:
        raise TypeError(f"tokens must be hashable, such as words or integers: {error}") from None
    if any(token is None or isinstance(token, Tensor) or token != token for token in numbers):
        raise ValueError("a token is None, NaN or a tensor; give plain values")
    ids = np.fromiter(map(numbers.__getitem__, flat), np.int32, len(flat))
    return Encoded(ids, offsets_of(_lengths(sequences)), tuple(numbers), device=device)


def _from_attributed(items: Sequence[Any]) -> Encoded:
    blocks, periods = [], None
    for row, item in enumerate(items):
        if not isinstance(item, Attributed):
            raise TypeError(f"row {row} has no attributes, where row 0 has")
        values, length = item.attributes, len(_tokens(row, item.symbols))
        try:
            block = np.asarray(
                values.numpy(force=True) if isinstance(values, Tensor) else values, float
            )
        except (TypeError, ValueError):
            raise ValueError(f"row {row}: attributes must be numbers, (length, count)") from None
        block = block[:, None] if block.ndim == 1 else block
        if block.ndim != 2 or len(block) != length:
            raise ValueError(
                f"row {row} has {length} symbols but attributes of shape {block.shape}"
            )
        if not np.isfinite(block).all():
            raise ValueError(f"row {row} has a NaN or infinite attribute")
        own = tuple(item.periods or [None] * block.shape[1])
        if length and (own != (periods := periods or own) or len(own) != block.shape[1]):
            raise ValueError(
                f"row {row} has {block.shape[1]} attributes with periods {own}; expected {periods}"
            )
        if not all(period is None or 0 < period < np.inf for period in own):
            raise ValueError(f"row {row}: a period must be None or positive, not {own}")
        blocks += [block] * bool(length)
    plain = encode([item.symbols for item in items])
    attributes = np.concatenate(blocks) if blocks else None
    device = items[0].attributes.device if isinstance(items[0].attributes, Tensor) else plain.device
    return Encoded(plain.ids, plain.offsets, plain.alphabet, attributes, periods or (), device)


def check_padded(tokens: Tensor, lengths: Any) -> Tensor:
    """The lengths of (sequences, width) integer tokens, as an int64 tensor beside them."""
    if tokens.ndim != 2 or tokens.is_floating_point() or tokens.is_complex():
        raise ValueError(
            f"padded tokens must be (sequences, width) integers, not {tuple(tokens.shape)} of {tokens.dtype}"
        )
    count, width = tokens.shape
    lengths = torch.full((count,), width) if lengths is None else torch.as_tensor(lengths)
    if lengths.shape != (count,) or (lengths.is_floating_point() and count):
        raise ValueError(
            f"lengths must be {count} integers, not {tuple(lengths.shape)} of {lengths.dtype}"
        )
    if (outside := (lengths < 0) | (lengths > width)).any():
        row = int(outside.nonzero()[0])
        raise ValueError(
            f"row {row} has length {int(lengths[row])}, but the padded width is {width}"
        )
    return lengths.to(tokens.device, torch.int64)


def _from_padded(tokens: Tensor, lengths: Any) -> Encoded:
    counts = check_padded(tokens, lengths).cpu().numpy()
    flat = tokens.numpy(force=True)[np.arange(tokens.shape[1]) < counts[:, None]].astype(np.int64)
    if len(flat) and int(flat.max()) - (low := int(flat.min())) < 4 * len(flat):
        present = np.bincount(flat - low) > 0
        alphabet, ids = (
            np.flatnonzero(present) + low,
            (present.cumsum(dtype=np.int32) - 1)[flat - low],
        )
    else:
        alphabet, ids = np.unique(flat, return_inverse=True)
    return Encoded(
        ids.astype(np.int32), offsets_of(counts), tuple(alphabet.tolist()), device=tokens.device
    )


def _is_padded(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 2 and value.dtype.kind in "iu"
    return isinstance(value, Tensor) and value.ndim == 2


def _encode(sequences: Any, lengths: Any) -> Encoded:
    if type(sequences) is not list:
        if type(sequences) is tuple and len(sequences) == 2 and _is_padded(sequences[0]):
            sequences, lengths = sequences
        if isinstance(sequences, Tensor) or _is_padded(sequences):
            return _from_padded(
                sequences if isinstance(sequences, Tensor) else torch.tensor(sequences), lengths
            )
        if isinstance(sequences, str | bytes | bytearray | Attributed):
            raise TypeError(
                f"expected a list of sequences, not a lone one: write [{sequences!r:.30}]"
            )
        if (
            isinstance(sequences, Mapping | Set)
            or hasattr(sequences, "columns")
            or not isinstance(sequences, Iterable)
        ):
            raise TypeError(
                f"expected a list or one column of sequences, not a {type(sequences).__name__}"
            )
        convert = getattr(sequences, "to_pylist", None) or getattr(sequences, "tolist", None)
        sequences = convert() if convert else list(sequences)
    if lengths is not None:
        raise ValueError("lengths go with a padded integer tensor")
    try:
        joined = "\0".join(sequences)
    except TypeError:
        return _from_items(sequences)
    return _from_text(sequences, joined)


def encode(sequences: Any, lengths: Any = None) -> Encoded:
    """Encode a collection once, to search it many times.

    It takes a list, or a pandas or Arrow column, of strings (by code point), bytes, token lists or
    `Attributed` strings; or a padded integer tensor with its `lengths`. Every function here takes
    the same things directly, a tensor as `(tokens, lengths)`.
    """
    if isinstance(sequences, Encoded):
        return sequences
    encoded = _encode(sequences, lengths)
    if len(encoded.ids) > LONGEST and encoded.longest > LONGEST:
        row = encoded.lengths.argmax()
        raise ValueError(f"item {row} has {encoded.longest:,} symbols; the limit is {LONGEST:,}")
    return encoded
