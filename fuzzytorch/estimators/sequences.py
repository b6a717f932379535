"""From what users pass as strings to an encoded collection."""

import re
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from fuzzytorch import edit
from fuzzytorch.edit.shapes import Diagonals
from fuzzytorch.tables.names import find_columns, listed

READINGS = ("auto", "symbols", "words", "points", "chain")
SEGMENTS = 64
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_POINTS = re.compile(rf"\s*{_NUMBER}[ ,]+{_NUMBER}\s*;\s*{_NUMBER}[ ,]+{_NUMBER}")


def one_column(X: Any, name: str | None) -> tuple[Any, str | None]:
    """The strings, and the name of their column if they have one."""
    X = X.to_pandas() if hasattr(X, "column_names") else X
    if hasattr(type(X), "to_pylist"):
        return X.to_pylist(), None
    if isinstance(X, pd.Index | pd.api.extensions.ExtensionArray):
        return X.tolist(), None
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,) and X.dtype.kind in "OUS":
        return X[:, 0], None
    if isinstance(X, pd.DataFrame):
        if X.shape[1] > 1 and name is None:
            raise ValueError(
                f"X has several columns; pass the one that holds the strings: {listed(list(X))}"
            )
        X = X.iloc[:, find_columns([name], list(X))[0] if X.shape[1] > 1 else 0]
    return X, X.name if isinstance(X, pd.Series) and isinstance(X.name, str) else None


def _is_stroke(item: Any) -> bool:
    if isinstance(item, str):
        return bool(_POINTS.match(item))
    if isinstance(item, np.ndarray) and item.dtype == object:
        item = item.tolist()
    if isinstance(item, np.ndarray | Tensor):
        return item.ndim == 2
    first = (
        item[0]
        if isinstance(item, list | tuple) and not isinstance(item, edit.Attributed) and item
        else None
    )
    return (
        isinstance(first, list | tuple | np.ndarray)
        and len(first) == 2
        and all(isinstance(c, Real) for c in first)
    )


def row_numbers_of(strings: Any) -> np.ndarray | None:
    """The index, if it is whole numbers: those of a file's rows, or of a frame that was split."""
    numbered = isinstance(strings, pd.Series) and pd.api.types.is_signed_integer_dtype(
        strings.index
    )
    return np.array(strings.index, np.int64) if numbered and not strings.index.hasnans else None


def reading_of(strings: Any, asked: str) -> str:
    """ "auto" is points where most of the first strings look like them."""
    if asked not in READINGS:
        raise ValueError(f"read_as must be one of {READINGS}, not {asked!r}")
    if asked != "auto":
        return asked
    first = (
        list(strings[:20])
        if isinstance(strings, list | tuple | np.ndarray | pd.Series | Tensor)
        else []
    )
    return "points" if 2 * sum(map(_is_stroke, first)) > len(first) else "symbols"


def encode_as(strings: Any, reading: str, closed: bool, diagonals: Diagonals) -> edit.Encoded:
    if reading == "points":
        strings = edit.segments_from_points(strings, SEGMENTS, closed)
    elif reading == "chain":
        strings = edit.segments_from_chain(strings, SEGMENTS, closed, diagonals=diagonals)
    elif closed:
        raise ValueError("closed=True is for outlines: set read_as to 'points' or 'chain'")
    elif reading == "words" and not isinstance(strings, str):
        strings = [item.split() if isinstance(item, str) else item for item in strings]
    encoded = edit.encode(strings)
    if any(isinstance(symbol, float) and symbol % 1 for symbol in encoded.alphabet):
        raise ValueError(
            "the symbols are measurements, which would never match; give them as the "
            "attributes of edit.Attributed strings, or use another model"
        )
    return encoded


def holds_words(strings: edit.Encoded) -> bool:
    """Whether most of the different symbols are text of several characters."""
    return 2 * sum(isinstance(s, str) and len(s) > 1 for s in strings.alphabet) > len(
        strings.alphabet
    )


def check_comparable(queries: edit.Encoded, examples: edit.Encoded, as_text: bool) -> edit.Encoded:
    """`as_text` is whether the queries were text that was read a character at a time."""
    if as_text and holds_words(examples):
        raise ValueError(
            f"the model's strings are lists of tokens such as {examples.alphabet[0]!r}, and these are "
            "text; split them first, or fit on text with read_as='words'"
        )
    if holds_words(queries) and {isinstance(s, str) and len(s) for s in examples.alphabet} == {1}:
        raise ValueError("the model's symbols are characters, and these are lists of longer tokens")
    ours, theirs = ({isinstance(s, str) for s in side.alphabet} for side in (examples, queries))
    if ours and theirs and not ours & theirs:
        raise ValueError(
            f"the model's symbols are like {examples.alphabet[0]!r}, and these are like {queries.alphabet[0]!r}"
        )
    return queries
