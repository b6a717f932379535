"""A file's rows as a fitted model takes them, with the types that it learned."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fuzzytorch.cli import options
from fuzzytorch.tables import libsvm
from fuzzytorch.tables.cells import NumberFormat
from fuzzytorch.tables.dialect import SAMPLE_ROWS
from fuzzytorch.tables.names import listed
from fuzzytorch.tables.reader import Chunk, Reading, Table
from fuzzytorch.tables.schema import Numbered, Schema
from fuzzytorch.tables.strings import as_strings, string_column

DENSE_CELLS = 1 << 22
FEWEST_ON_A_SCALE = 4


def _are_values(names: list[str], schema: Schema) -> bool:
    """Whether a header has numbers over all the numeric columns, other than a count or a scale."""
    numbers, words = NumberFormat().parse(pa.array([name.replace(",", ".") for name in names]))
    over = [word for word, column in zip(words, schema.columns) if column.kind == "number"]
    steps = set(np.diff(numbers).round(9))
    counting = numbers[0] in (0, 1) and steps <= {1}
    scale = len(names) >= FEWEST_ON_A_SCALE and len(steps) == 1  # such as years or wavelengths
    return bool(over) and not (any(over) or counting or scale)


def _note_strange_categories(schema: Schema, table: Table, frame: pd.DataFrame) -> None:
    """A few are new cases, but most would mean that this file writes them in another way."""
    for position, column in enumerate(schema.columns):
        if column.categories:
            values = frame.iloc[:, position].dropna()
            strange = values[np.isnan(column.encode(values))]
            if 2 * len(strange) > len(values):
                options.note(
                    f"{table.path}: column {column.name!r} has {listed(strange.unique(), 3)}, which "
                    f"count as missing; the model knows {listed(column.categories, 3)}."
                )


def _table_chunks(schema: Schema, table: Table, keep: list[str]) -> Iterator[Chunk]:
    if schema.named and table.named:
        names = table.find(schema.names)
    else:
        width = len(schema.columns)
        names = (
            table.names if len(table.names) == width else [n for n in table.names if n not in keep]
        )
        if len(names) != width:
            raise ValueError(
                f"{table.path}: without names to match by, the model needs exactly {width} "
                f"columns, not {len(names)}"
            )
        if table.has_header and _are_values(names, schema):
            raise ValueError(
                f"{table.path}: its first row, {listed(names, 3)}, looks like values; add a header of words"
            )
    readings: dict[str, Reading] = {
        n: "category" if c.kind == "time" else c.kind for n, c in zip(names, schema.columns)
    }
    for number, (frame, kept) in enumerate(table.chunks(readings, keep)):
        if not number:
            _note_strange_categories(schema, table, frame[:SAMPLE_ROWS])
        yield Chunk(frame.set_axis(schema.names, axis=1), kept)


def _string_chunks(
    schema: Schema, table: Table, keep: list[str], asked: str | None
) -> Iterator[Chunk]:
    learned = schema.names[0] if schema.named else None
    try:
        column = string_column(table, asked or learned, keep)
    except ValueError as error:
        if asked or not learned:
            raise
        raise ValueError(f"{error}. Give --column, or a .txt file if it has no header") from None
    for frame, kept in table.chunks({column: "verbatim"}, keep, keep_blank=len(table.names) == 1):
        yield Chunk(as_strings(frame[column]).to_frame(schema.names[0]), kept)


def _libsvm_chunks(model: Any, table: Table, keep: list[str]) -> Iterator[Chunk]:
    numbering, sparse = model.schema_.columns, model.__sklearn_tags__().input_tags.sparse
    if not isinstance(numbering, Numbered):
        raise ValueError(f"{table.path}: a LIBSVM file has no column names, which this model needs")
    if keep not in ([], ["label"]):
        raise ValueError(f"{table.path}: all that a LIBSVM file has to keep is 'label'")
    for rows in libsvm.libsvm_chunks(table):
        with table.naming_errors():
            if (
                getattr(model, "kernel", None) == "rbf"
                and not numbering.spare
                and rows.matrix[:, numbering.first_index + len(numbering) :].nnz
            ):
                raise ValueError(f"it has indices past the model's {len(numbering):,} features")
            X = libsvm.to_width(rows, numbering)
            kept = pa.table({"label": pa.array(rows.labels, pa.string())}).select(keep)
        step = X.shape[0] if sparse else DENSE_CELLS // X.shape[1] + 1
        for start in range(0, X.shape[0], step):
            yield Chunk(
                X if sparse else X[start : start + step].toarray(), kept[start : start + step]
            )


def open_for(
    model: Any, arguments: argparse.Namespace, keep: list[str]
) -> tuple[Table, Iterator[Chunk]]:
    schema, path = model.schema_, arguments.data
    if schema.columns[0].kind == "verbatim":
        learned = schema.names[0] if schema.named else None
        table = options.open_strings(path, arguments, arguments.column or learned)
        return table, _string_chunks(
            schema, table, options.columns_of(table, keep), arguments.column
        )
    if arguments.column is not None:
        raise ValueError("--column goes with an edit model")
    if libsvm.is_libsvm(path, arguments.encoding):
        table = options.open_table(path, arguments, lines=True)
        return table, _libsvm_chunks(model, table, keep)
    table = options.open_table(path, arguments)
    return table, _table_chunks(schema, table, options.columns_of(table, keep))


def load_estimator(path: Any, device: str) -> Any:
    from fuzzytorch.persistence.files import load

    if not hasattr(model := load(path, device), "predict"):
        raise ValueError(f"{path}: it holds a {type(model).__name__}, not a fitted estimator")
    return model
