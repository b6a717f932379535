"""Telling what a column is: numbers, categories, or an identifier."""

import re
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from fuzzytorch.tables.cells import MISSING_NUMBER, NumberFormat, describe_cells, without

# Words are strays in a numeric column, and not categories, when they fill under this share of it,
STRAY_SHARE = 0.1
# or under half of a column that has more distinct numbers than this.
MANY_NUMBERS = 10
ENOUGH_ROWS_FOR_AN_IDENTIFIER = 10
ENOUGH_ROWS_FOR_GAPS = 40  # so many amounts would hardly lie so close with so few repeats
NEARLY_ALL = 0.95
# Any word before "id" would take in paid, acid and thyroid.
_JOINED_ID = re.compile(
    "(account|case|client|customer|employee|item|order|participant|patient|person|product|record|row"
    "|sample|session|student|subject|transaction|user)id"
)


def _refuse(
    name: Any, cells: Any, rows: Any, words: np.ndarray, advice: str = "", held: str = "numbers"
) -> None:
    offending = describe_cells(cells.filter(pa.array(words))[:5].to_pylist(), rows[words])
    raise ValueError(f"column {name!r} holds {held}, but has {offending}{advice}")


def numbers_in(name: Any, cells: Any, rows: Any, style: NumberFormat) -> np.ndarray:
    values, words = style.parse(cells)
    if words.any():
        _refuse(name, cells, rows, words)
    return values


def seconds_of(times: pd.Series) -> np.ndarray:
    since = pd.to_datetime(times, utc=True) - pd.Timestamp("1970-01-01", tz="UTC")
    return since.dt.total_seconds().to_numpy(np.float64)


def seconds_in(name: Any, cells: Any, rows: Any) -> np.ndarray:
    """From times in ISO 8601, since 01/02/2024 could be in either month, or else from plain seconds."""
    cells = without(cells, (*MISSING_NUMBER, "NaT")).fill_null("")
    text = cells.to_pandas()
    dated = text.where(text.str.match(r"\d"))  # pandas would take "now" too
    seconds = seconds_of(pd.to_datetime(dated, errors="coerce", utc=True, format="ISO8601"))
    numbers, words = NumberFormat().parse(cells)
    if (words := words & np.isnan(seconds)).any():
        _refuse(name, cells, rows, words, "; write them as 2024-12-31 23:59", "times")
    return np.where(np.isnan(seconds), numbers, seconds)


def numbers_or_none(name: Any, cells: Any, rows: Any, style: NumberFormat) -> np.ndarray | None:
    """The column's numbers, or None if it is categorical."""
    values, words = style.parse(cells)
    if not words.any():
        return values
    numbers = values[~np.isnan(values)]
    share = words.sum() / (words.sum() + len(numbers))
    if share < STRAY_SHARE or (share < 0.5 and len(np.unique(numbers)) > MANY_NUMBERS):
        _refuse(name, cells, rows, words, "; correct them, or declare the column categorical")
    distinct = pc.unique(without(pc.unique(cells), MISSING_NUMBER)).drop_null()
    # Amounts such as $12.50 or 7%: as categories, they would quietly lose their order.
    bare = pc.replace_substring_regex(distinct, r"^\p{Sc}\s*|\s*[\p{Sc}%]$", "")
    if len(distinct) > MANY_NUMBERS and style.parse(bare)[1].mean() < 0.5:
        _refuse(name, cells, rows, words, "; remove the units, or declare the column categorical")
    return None


def held_as(values: pd.Series) -> str:
    if types.is_complex_dtype(values.dtype):
        raise ValueError(f"Complex data not supported: column {values.name!r}")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return held_as(values.cat.categories.to_series())
    found = types.infer_dtype(values, skipna=True)
    if found.startswith("mixed") and not any(isinstance(v, str | UUID) for v in values):
        return "number"
    if found in ("string", "bytes", "interval", "period", "time", "mixed", "mixed-integer"):
        return "text"
    if found.startswith(("date", "timedelta")):
        return "time" if found.startswith("date") else "duration"
    return "boolean" if found == "boolean" else "number"


def identifier_kind(column: pd.Series) -> str | None:
    """Why the column only tells rows apart, if it does."""
    values = column.dropna()
    if len(values) < ENOUGH_ROWS_FOR_AN_IDENTIFIER:
        return None
    if (own := held_as(values)) != "number":
        unique = own in ("text", "time") and values.nunique() >= NEARLY_ALL * len(values)
        return f"nearly every row has its own {own}" if unique else None
    numbers = values.to_numpy(np.float64)
    if (numbers != np.round(numbers)).any():
        return None
    if np.abs(numbers).min() < 2**53:  # past that, ids may no longer differ as floats
        steps = np.diff(np.unique(numbers))
        if len(steps) + 1 < NEARLY_ALL * len(numbers):
            return None
        if (steps == 1).all() or (
            len(steps) >= ENOUGH_ROWS_FOR_GAPS and np.quantile(steps, 0.75) <= 2
        ):
            return "it counts the rows"
    return "nearly every row has its own number" if named_as_identifier(column.name) else None


def named_as_identifier(name: Any) -> bool:
    words = re.sub(r"(?<=[a-z])(?=I[Dd]|Key)|[\W_]", " ", str(name)).lower().split() or [""]
    last = words[-1]
    return "id" in words or last in ("index", "row", "key") or bool(_JOINED_ID.fullmatch(last))
