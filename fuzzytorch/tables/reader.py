"""The one reader behind every command: CSV, TSV, gzip, Parquet, xlsx, .npy and plain lines."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fuzzytorch.tables import parquet, sources
from fuzzytorch.tables.cells import MISSING, NumberFormat, as_numpy, is_text, without
from fuzzytorch.tables.inference import numbers_in, numbers_or_none
from fuzzytorch.tables.names import find_columns

# "number" and "category" trim spaces and read NA as missing; "verbatim" touches nothing;
# "guess" is "number" where the whole column is numeric, and otherwise "category".
Reading = Literal["guess", "number", "category", "verbatim"]

_SAVED_INDEX = re.compile(r"Unnamed: \d+|__index_level_\d+__")


class Chunk(NamedTuple):
    frame: pd.DataFrame
    kept: pa.Table


class Table:
    """A file of rows. Frames from it are indexed by the row numbers that an editor would show."""

    def __init__(
        self,
        path: str | Path,
        *,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        lines: bool = False,
    ) -> None:
        self.path = path = Path(path)
        if not path.exists():
            raise FileNotFoundError(f"{path}: no such file")
        with self.naming_errors():
            source = self._source = _open(path, separator, encoding, lines)
            names = [n.strip() if not _SAVED_INDEX.fullmatch(n) else "" for n in source.names]
            if repeated := [n for n, count in Counter(names).items() if n and count > 1]:
                raise ValueError(f"more than one column is named {repeated[0]!r}")
        self._positions = {name: i for i, name in enumerate(names) if name}
        # A nameless first column is a saved index; any other must be empty.
        self._nameless = [i for i, n in enumerate(source.names) if not n.strip()][
            not source.names[0].strip() :
        ]
        self.names, self.rows, self.named = list(self._positions), source.rows, source.named
        self.has_header = source.named and not source.typed  # a row that was taken for the names
        self.skipped = 0  # blank rows among those read so far, but for any after the last
        self._numbers = NumberFormat(decimal, point_is_likely=source.separator != ";")

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put this file's name in front of any complaint about its contents."""
        try:
            yield
        except (ValueError, LookupError, OSError, EOFError, zlib.error, pa.ArrowException) as error:
            message = str(error).removeprefix(f"{self.path}: ")
            raise ValueError(f"{self.path}: {message}") from None

    def find(self, names: Sequence[str]) -> list[str]:
        """This file's own spelling of each name."""
        with self.naming_errors():
            return [self.names[i] for i in find_columns(names, self.names)]

    def chunks(
        self, readings: Mapping[str, Reading], keep: Sequence[str] = (), keep_blank: bool = False
    ) -> Iterator[Chunk]:
        """The columns in `readings`, and those to `keep` untouched, some rows at a time."""
        with self.naming_errors():
            for table, rows in self._batches(list(dict.fromkeys([*readings, *keep])), keep_blank):
                yield Chunk(
                    self._frame(table.select(list(readings)), rows, readings), table.select(keep)
                )

    def read(
        self, readings: Mapping[str, Reading] | None = None, keep_blank: bool = False
    ) -> pd.DataFrame:
        """The named columns, or all of them, whole."""
        readings = dict.fromkeys(self.names, "guess") if readings is None else readings
        with self.naming_errors():
            chunks = list(self._batches(list(readings), keep_blank))
            if not chunks:
                raise ValueError("it has no rows")
            whole = pa.concat_tables([table for table, _ in chunks], promote_options="permissive")
            return self._frame(
                whole, pd.Index(np.concatenate([rows for _, rows in chunks])), readings
            )

    def _batches(self, names: list[str], keep_blank: bool) -> Iterator[tuple[pa.Table, pd.Index]]:
        source, wanted = self._source, [self._positions[name] for name in names]
        # In a text file, a row is blank only if the columns that are not asked for are blank too.
        positions = wanted if source.typed else list(range(len(source.names)))
        start, given = source.first_row, 0
        for batch in source.batches(positions):
            table, rows = pa.table(batch), pd.RangeIndex(start, start + len(batch))
            start += len(batch)
            if not source.typed:
                self._refuse_nameless(table, rows)
                if not keep_blank:
                    table, rows = _without_blank_rows(table, rows, self._positions.values())
                table = table.select(wanted)
            if len(rows):
                given += len(rows)
                self.skipped = rows[-1] + 1 - source.first_row - given
                yield table.rename_columns(names), rows

    def _refuse_nameless(self, table: pa.Table, rows: pd.Index) -> None:
        for position in self._nameless:
            filled = np.flatnonzero(as_numpy(without(table[position], ("",)).is_valid()))
            if len(filled):
                raise ValueError(
                    f"column {position + 1} has a value in row {rows[filled[0]]} but no name"
                )

    def _frame(
        self, table: pa.Table, rows: pd.Index, readings: Mapping[str, Reading]
    ) -> pd.DataFrame:
        columns = dict(zip(table.column_names, table.columns))
        text = {
            name: column.cast(pa.large_string())
            for name, column in columns.items()
            if is_text(column.type) and readings[name] != "verbatim"
        }
        coded = {
            n for n in text if readings[n] == "guess" and pa.types.is_dictionary(columns[n].type)
        }
        numeric = {
            n: cells for n, cells in text.items() if readings[n] != "category" and n not in coded
        }
        numbers = self._parsed(numeric, rows, readings)
        for name, column in columns.items():
            if (values := numbers.get(name)) is not None:
                columns[name] = pa.array(values)
            elif name in text:
                cells = without(text[name], MISSING)
                columns[name] = cells.dictionary_encode() if name in coded else cells
            elif pa.types.is_float16(column.type):  # which pandas cannot make categories of
                columns[name] = column.cast(pa.float32())
            elif pa.types.is_nested(column.type) and readings[name] != "verbatim":
                raise ValueError(f"column {name!r} holds {column.type}, not single values")
        table = pa.table(columns)
        if set(table.schema.types) in ({pa.float32()}, {pa.float64()}):
            # Arrow's own copy takes three times as long.
            block = np.stack([column.to_numpy() for column in table.columns])
            return pd.DataFrame(block.T, rows, table.column_names, copy=False)
        frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True, use_threads=False)
        return frame.set_axis(rows)

    def _parsed(
        self, text: dict[str, Any], rows: pd.Index, readings: Mapping[str, Reading]
    ) -> dict[str, Any]:
        """Each column's numbers, or None. What a sheet stored as a number keeps its value."""
        self._numbers.settle(text.values())
        found, marks = {}, self._source.stored_numbers
        for name, cells in text.items():
            if marks is not None and self._numbers.decimal == ",":
                stored = marks[rows - self._source.first_row, self._positions[name]]
                cells = pc.if_else(stored, pc.replace_substring(cells, ".", ","), cells)
            parse = numbers_in if readings[name] == "number" else numbers_or_none
            found[name] = parse(name, cells, rows, self._numbers)
        return found


def _without_blank_rows(
    table: pa.Table, rows: pd.Index, positions: Any
) -> tuple[pa.Table, pd.Index]:
    blank = pa.scalar(True)
    for position in positions:
        blank = pc.and_(blank, pc.equal(pc.utf8_trim_whitespace(table[position]), ""))
        if not pc.any(blank).as_py():
            return table, rows
    return table.filter(pc.invert(blank)), rows[~as_numpy(blank)]


def _open(path: Path, separator: str | None, encoding: str | None, lines: bool) -> sources.Source:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in parquet.SUFFIXES:
        return parquet.parquet(path)
    if suffix == ".npy":
        return sources.npy(path)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return sources.workbook(path)
    return sources.lines(path, encoding) if lines else sources.delimited(path, separator, encoding)
