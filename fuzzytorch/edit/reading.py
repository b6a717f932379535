"""From any collection of sequences to `Encoded`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from fuzzytorch.backend.before_torch import is_tensor
from fuzzytorch.backend.scratch import BYTE, LARGEST_KEPT, scratch
from fuzzytorch.edit.encoding import (
    LATIN_1,
    Attributed,
    Encoded,
    concatenate,
    from_code_points,
    number_codes,
    offsets_of,
)
from fuzzytorch.edit.kernels import scan

if TYPE_CHECKING:
    import torch
    from torch import Tensor

LONGEST = 10_000_000
FIRST_DISTINCT_TOKENS = 1 << 13
# So little text is read afresh sooner than a search of its encoding is made ready.
AS_TEXT, MOST_KEPT_AS_TEXT = "text", 7000
CODE_POINT = np.dtype(np.uint32)


def _room(size: int, dtype: np.dtype, borrowed: str) -> np.ndarray:
    """Fresh pages would take longer than the reading."""
    if borrowed and size * dtype.itemsize <= LARGEST_KEPT:
        return scratch(borrowed + dtype.char, size, dtype)
    return np.empty(size, dtype)


def _from_text(strings: list, raw: bool, borrowed: str = "") -> Encoded | None:
    """None unless all are strings."""
    codes = _room(16 * len(strings) + 4 * scan.PADDING, BYTE, borrowed)
    offsets, row, longest = np.zeros(len(strings) + 1, np.int64), 0, 0
    while True:
        row, longest_read, length = scan.read_text(id(strings), row, codes, offsets)
        longest, used = max(longest, longest_read), int(offsets[row])
        if row == len(offsets) - 1:
            break
        if length < 0:
            return None
        needed, before = used + length + scan.PADDING, codes
        expected = min(needed * len(strings) // (row + 1) * 5 // 4, max(2 * needed, 1 << 26))
        codes = _room(expected, before.dtype if needed > len(before) else CODE_POINT, borrowed)
        codes[:used] = before[:used]
    if raw:
        encoded = Encoded(codes[: used + scan.PADDING], offsets, LATIN_1)
    else:
        encoded = from_code_points(codes, offsets)
    vars(encoded)["longest"] = longest
    return encoded


def _token_table(known: list, room: int) -> tuple[list, tuple]:
    """An alphabet of the known tokens, and the arguments by which `scan.number_tokens` adds to it."""
    alphabet, lists, ends = list[Any](), [known], np.array([0, len(known)])
    table = id(alphabet), np.zeros(4 * room, np.int32), np.zeros((room + 1, 2), np.int64)
    scan.number_tokens(id(lists), 0, ends, np.empty(len(known), np.int32), *table)
    return alphabet, table


def from_tokens(lists: list, device: torch.device | None = None) -> Encoded | None:
    """None unless all are lists."""
    offsets, alphabet, row = np.zeros(len(lists) + 1, np.int64), list[Any](), 0
    if scan.measure_lists(id(lists), offsets) < 0:
        return None
    ids, room = np.empty(offsets[-1], np.int32), FIRST_DISTINCT_TOKENS
    while row < len(lists):
        room = min(room, 1 << len(ids).bit_length())
        alphabet, table = _token_table(alphabet, room)
        try:
            row, room = scan.number_tokens(id(lists), row, offsets, ids, *table), 4 * room
        except TypeError as error:
            raise TypeError(
                f"tokens must be hashable, such as words or integers: {error}"
            ) from None
    plain = set(map(type, alphabet)) <= {str, int}
    if not plain and any(t is None or is_tensor(t) or t != t for t in alphabet):
        raise ValueError("a token is None, NaN or a tensor; give plain values")
    return Encoded(ids, offsets, tuple(alphabet), device=device)


def _tokens(row: int, sequence: Any) -> Sequence[Hashable]:
    if isinstance(sequence, bytes | bytearray):
        return sequence.decode("latin-1")
    if (isinstance(sequence, np.ndarray) or is_tensor(sequence)) and sequence.ndim == 1:
        return sequence.tolist()
    if not isinstance(sequence, Sequence):
        raise TypeError(f"item {row} is {sequence!r:.40}, not a string, bytes or a list of tokens")
    return sequence


def _from_items(items: list) -> Encoded:
    if isinstance(items[0], Attributed):
        return _from_attributed(items)
    # As scikit-learn splits one.
    if all(isinstance(item, Encoded) and len(item) == 1 for item in items):
        return concatenate(items)
    if (found := from_tokens(items.copy())) is not None:
        return found
    sequences = [_tokens(row, item) for row, item in enumerate(items)]
    if (found := _from_text(sequences, False)) is not None:
        return found
    lists = [sequence if type(sequence) is list else list(sequence) for sequence in sequences]
    return from_tokens(lists, items[0].device if is_tensor(items[0]) else None)  # type: ignore[return-value]


def _from_attributed(items: Sequence[Any]) -> Encoded:
    blocks, periods = [], None
    for row, item in enumerate(items):
        if not isinstance(item, Attributed):
            raise TypeError(f"row {row} has no attributes, where row 0 has")
        values, length = item.attributes, len(_tokens(row, item.symbols))
        try:
            block = np.asarray(values.numpy(force=True) if is_tensor(values) else values, float)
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
    device = items[0].attributes.device if is_tensor(items[0].attributes) else plain.device
    periods = periods or tuple(items[0].periods or ())  # all are empty
    return Encoded(plain.ids, plain.offsets, plain.alphabet, attributes, periods, device)


def check_padded(tokens: Tensor, lengths: Any) -> Tensor:
    """The lengths of (sequences, width) integer tokens, as an int64 tensor beside them."""
    import torch

    if tokens.ndim != 2 or tokens.is_floating_point() or tokens.is_complex():
        raise ValueError(
            f"padded tokens must be (sequences, width) integers, not {tuple(tokens.shape)} of {tokens.dtype}"
        )
    rows, width = tokens.shape
    if lengths is None:
        return torch.full((rows,), width, device=tokens.device)
    lengths = torch.as_tensor(lengths)
    if lengths.shape != (rows,) or (lengths.is_floating_point() and rows):
        raise ValueError(
            f"lengths must be {rows} integers, not {tuple(lengths.shape)} of {lengths.dtype}"
        )
    if (outside := (lengths < 0) | (lengths > width)).any():
        row = int(outside.nonzero()[0])
        raise ValueError(
            f"row {row} has length {int(lengths[row])}, but the padded width is {width}"
        )
    return lengths.to(tokens.device, torch.int64)


def _from_padded(tokens: Any, lengths: Any) -> Encoded:
    import torch

    tokens = tokens if is_tensor(tokens) else torch.tensor(tokens)
    counts, flat = check_padded(tokens, lengths).cpu().numpy(), tokens.numpy(force=True)
    flat = flat.ravel() if lengths is None else flat[np.arange(tokens.shape[1]) < counts[:, None]]
    flat, offsets = flat.astype(np.int64, copy=False), offsets_of(counts)
    if len(flat) and (span := int(flat.max()) - (low := int(flat.min())) + 1) < 4 * len(flat):
        ids, alphabet = number_codes(flat - low if low else flat, span)
        symbols = (low + symbol for symbol in alphabet)
    else:
        distinct, ids = np.unique(flat, return_inverse=True)
        symbols = distinct.tolist()
    return Encoded(ids.astype(np.int32, copy=False), offsets, tuple(symbols), device=tokens.device)


def _is_padded(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 2 and value.dtype.kind in "iu"
    return is_tensor(value) and value.ndim == 2


def column_as_list(value: Any) -> Any:
    """A NumPy, pandas or Arrow column's items; anything else as it is."""
    if is_tensor(value) or getattr(value, "ndim", 1) != 1 or hasattr(type(value), "columns"):
        return value
    convert = getattr(value, "to_pylist", None) or getattr(value, "tolist", None)
    return convert() if convert else value


def _encode(sequences: Any, lengths: Any, raw: bool, borrowed: str) -> Encoded:
    if type(sequences) is not list:
        if type(sequences) is tuple and len(sequences) == 2 and _is_padded(sequences[0]):
            sequences, lengths = sequences
        if is_tensor(sequences) or _is_padded(sequences):
            return _from_padded(sequences, lengths)
        if isinstance(sequences, np.ndarray):
            sequences = sequences.tolist()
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
        sequences = column_as_list(sequences)
        sequences = sequences if type(sequences) is list else list(sequences)
    if lengths is not None:
        raise ValueError("lengths go with a padded integer tensor")
    text = _from_text(sequences, raw, borrowed)
    if text is None:
        return _from_items(sequences)
    if not raw and len(text) + len(text.ids) // 16 <= MOST_KEPT_AS_TEXT:
        text.tables[AS_TEXT] = tuple(sequences)
    return text


def encode(sequences: Any, lengths: Any = None) -> Encoded:
    """Encode a collection once, to search it many times.

    It takes a list, or a pandas or Arrow column, of strings (by code point), bytes, token lists or
    `Attributed` strings; or a padded integer tensor with its `lengths`. Every function here takes
    the same things directly, a tensor as `(tokens, lengths)`.
    """
    return read(sequences, False, lengths)


def read(sequences: Any, raw: bool, lengths: Any = None, borrowed: str = "") -> Encoded:
    """With `raw`, text stays as its code points, until it is `numbered`.

    Those may lie in `borrowed` memory, which lasts until this thread next borrows by that name.
    """
    if isinstance(sequences, Encoded):
        return sequences
    encoded = _encode(sequences, lengths, raw, borrowed)
    if len(encoded.ids) > LONGEST and encoded.longest > LONGEST:
        row = encoded.lengths.argmax()
        raise ValueError(f"item {row} has {encoded.longest:,} symbols; the limit is {LONGEST:,}")
    return encoded
