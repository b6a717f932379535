"""The columns that a model was fitted on, and how any later table becomes its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fuzzytorch.tables.cells import MISSING, NumberFormat, describe_cells
from fuzzytorch.tables.inference import held_as, numbers_in, numbers_or_none, seconds_in, seconds_of
from fuzzytorch.tables.names import Lookup, find_columns, text_of

MOST_CATEGORIES = 100_000
FEW_CATEGORIES = 30
Kind = Literal["number", "time", "category", "verbatim"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "number"
    categories: tuple[Any, ...] = ()

    @classmethod
    def infer(cls, name: str, values: pd.Series, categorical: bool) -> Self:
        declared = categorical or isinstance(values.dtype, pd.CategoricalDtype)
        if not declared and (held := held_as(values)) != "boolean":
            if held != "text":
                return cls(name, "time" if held == "time" else "number")
            if numbers_or_none(name, _as_text(values), values.index, NumberFormat()) is not None:
                return cls(name)
        seen = values.dropna().unique()
        if len(seen) > MOST_CATEGORIES:
            raise ValueError(
                f"column {name!r} has {len(seen):,} categories; the limit is {MOST_CATEGORIES:,}"
            )
        kept = {text_of(v): v for v in map(_plain, seen) if text_of(v) not in MISSING}
        order = sorted(kept.values(), key=lambda v: (isinstance(v, str), v))
        return cls(name, "category", tuple(order)) if order else cls(name)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.categories)

    def encode(self, values: pd.Series) -> np.ndarray:
        """Numbers as they are and categories as their positions; NaN for missing or unseen."""
        if self.kind == "category":
            codes, distinct = _coded(values.array)
            positions = np.array([*(self._lookup.position(_plain(v)) for v in distinct), -1], float)
            return np.where(positions < 0, np.nan, positions)[codes]
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu":
            return np.asarray(values.array, np.float64)
        if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind in "mM":
            values = pa.array(values).to_pandas()  # whose arithmetic allows for nanoseconds
        if (held := held_as(values)) == "text":
            if self.kind == "time":
                return seconds_in(self.name, _as_text(values), values.index)
            return numbers_in(self.name, _as_text(values), values.index, NumberFormat())
        if held == "time":
            return seconds_of(values)
        if held == "duration":
            return pd.to_timedelta(values).dt.total_seconds().to_numpy(np.float64)
        return values.to_numpy(np.float64, na_value=np.nan)


@dataclass(frozen=True)
class Numbered(Sequence[Column]):
    """Numeric columns with no names, of which sparse data can have millions."""

    width: int
    first_index: int = 1  # what a LIBSVM file calls the first
    spare: bool = False  # whether the last stands for all indices that training did not reach

    def __len__(self) -> int:
        return self.width

    def __getitem__(self, position: Any) -> Any:
        found = range(self.width)[position]
        return [Column(f"x{i}") for i in found] if isinstance(found, range) else Column(f"x{found}")


@dataclass(frozen=True)
class Schema:
    """Names, kinds and categories. If the data had no names, columns match by position."""

    columns: Sequence[Column]
    named: bool = True

    @classmethod
    def infer(cls, data: pd.DataFrame | np.ndarray, categorical: Any = None) -> Self:
        """`categorical` has the names, positions or a mask of the columns whose numbers are only codes."""
        lone = isinstance(categorical, str | int)
        categorical = [] if categorical is None else [categorical] if lone else list(categorical)
        if any(isinstance(c, bool | np.bool_) for c in categorical):
            if len(categorical) != data.shape[1]:
                raise ValueError(
                    f"categorical has {len(categorical)} flags for {data.shape[1]} columns"
                )
            categorical = np.flatnonzero(categorical).tolist()
        named = isinstance(data, pd.DataFrame) and any(isinstance(n, str) for n in data.columns)
        if not named and not categorical and _all_numbers(data):
            return cls(Numbered(data.shape[1]), False)
        names = [str(n) for n in data.columns] if named else [f"x{i}" for i in range(data.shape[1])]  # type: ignore[union-attr]
        if len(set(names)) < len(names):
            raise ValueError(f"more than one column is named {max(names, key=names.count)!r}")
        declared = set(find_columns([c for c in categorical if isinstance(c, str)], names))
        declared |= {c for c in categorical if not isinstance(c, str)}
        if not declared <= set(range(len(names))):
            raise ValueError(f"categorical must name columns or their positions, not {categorical}")
        if _all_numbers(data) and not declared:
            return cls(tuple(Column(name) for name in names), named)
        series = (column for _, column in pd.DataFrame(data).items())
        columns = (Column.infer(names[i], s, i in declared) for i, s in enumerate(series))
        return cls(tuple(columns), named)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def numeric(self) -> bool:
        return isinstance(self.columns, Numbered) or all(
            column.kind in ("number", "time") for column in self.columns
        )

    def encode(self, data: pd.DataFrame | np.ndarray) -> np.ndarray:
        """A (rows, columns) float matrix, which shares memory with `data` where it can."""
        if isinstance(data, pd.DataFrame) and self.named and data.columns.tolist() != self.names:
            data = data.iloc[:, find_columns(self.names, list(data.columns))]
        if data.shape[1] != len(self.columns):
            raise ValueError(f"expected {len(self.columns)} columns, not {data.shape[1]}")
        if self.numeric and _all_numbers(data):
            matrix = data.to_numpy() if isinstance(data, pd.DataFrame) else data
            if matrix.dtype not in (np.float32, np.float64):
                matrix = matrix.astype(np.promote_types(matrix.dtype, np.float32).newbyteorder("="))
        else:
            matrix = np.empty(data.shape, order="F")
            for i, (_, values) in enumerate(pd.DataFrame(data).items()):
                matrix[:, i] = self.columns[i].encode(values)
        return matrix

    def refuse_not_finite(self, matrix: np.ndarray, rows: Any, missing_too: bool) -> None:
        """A missing category is never refused."""
        bad, what = np.isinf(matrix), "infinite values"
        if missing_too and not bad.any():
            bad = np.isnan(matrix) & [c.kind != "category" for c in self.columns]
            what = "NaN, which needs preprocess='standard'"
        at, columns = np.nonzero(bad)
        if len(at):
            at = at[columns == columns[0]]
            cells = describe_cells(matrix[at, columns[0]], at if rows is None else rows[at])
            raise ValueError(f"column {self.names[columns[0]]!r} has {what}: {cells}")


def _coded(values: Any) -> tuple[np.ndarray, Any]:
    """As `pd.factorize`, whose index would be most of the time on a few rows."""
    few = (
        isinstance(values, pd.Categorical)
        and len(values.categories) <= len(values) + FEW_CATEGORIES
    )
    if few and isinstance(values.categories.dtype, pd.StringDtype):  # times would change their type
        return values.codes, values.categories.array
    return values.factorize()


def _all_numbers(data: pd.DataFrame | np.ndarray) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.kind in "fiub"
    return all(isinstance(d, np.dtype) and d.kind in "fiu" for d in set(data.dtypes))


def _as_text(values: pd.Series) -> Any:
    return pa.array(values.astype("string"), pa.large_string())


def _plain(value: Any) -> Any:
    """A category as a type that JSON can hold."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, int | float) else str(value).strip()
