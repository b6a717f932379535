"""Finding and reading the one column of strings that edit distance works on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzytorch.tables.inference import named_as_identifier
from fuzzytorch.tables.names import listed
from fuzzytorch.tables.reader import Table
from fuzzytorch.tables.sources import suffix_of


def holds_lines(path: Path) -> bool:
    """Whether a file's name says that it has one string a line, and no header."""
    return path.is_file() and suffix_of(path) in (".txt", "")


def string_column(
    table: Table, asked: str | None, kept: Sequence[str] = (), never: Sequence[str] = ()
) -> str:
    """The column asked for, or else the only one that is neither `kept` nor an id."""
    if asked is not None and table.named:
        return table.find([asked])[0]
    names = [name for name in table.names if name not in never] or table.names
    plain = [name for name in names if not named_as_identifier(name)] or names
    spare = [name for name in names if name not in kept] or names
    candidates = [name for name in plain if name in spare] or names
    if len(candidates) > 1:
        raise ValueError(
            f"{table.path}: which column holds the strings? Give --column, one of {listed(candidates)}"
        )
    return candidates[0]


def _listed(cell: Any, name: Any) -> Any:
    if isinstance(cell, dict):
        raise ValueError(
            f"column {name!r} holds records; give text, or lists of tokens or of [x, y]"
        )
    if not isinstance(cell, np.ndarray):
        return cell
    return [_listed(part, name) for part in cell] if cell.dtype == object else cell.tolist()


def as_strings(column: pd.Series) -> pd.Series:
    """Cells as text, untouched, in which a missing one is empty; or as lists."""
    first: Any = next(iter(column.dropna()), "")
    if pd.api.types.is_scalar(first):
        return column.astype("string").fillna("")
    # Rows are hashed by their text, which for a long array skips the middle.
    return column.map(lambda cell: _listed(cell, column.name))


def is_filled(strings: pd.Series) -> np.ndarray:
    """Which of `as_strings` are more than white space."""
    bare = strings if strings.dtype == object else strings.str.strip()
    return (bare.str.len() > 0).to_numpy(bool)
