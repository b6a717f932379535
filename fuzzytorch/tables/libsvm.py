"""Files of `label index:value ...` lines, as sparse matrices. Labels stay as they were written."""

import re
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fuzzytorch.tables.cells import as_numpy
from fuzzytorch.tables.reader import Table
from fuzzytorch.tables.schema import Numbered
from fuzzytorch.tables.sources import suffix_of

HIGHEST_INDEX = 50_000_000
_ENTRY = r"\d{1,18}:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LINE = re.compile(rf"\s*(?:[^\s:,;]+\s+)?(?:qid:\d+\s+)?{_ENTRY}(?:\s|$)")
_OTHER_FORMATS = (".csv", ".tsv", ".parquet", ".pq", ".npy", ".xlsx", ".xlsm", ".xls", ".ods")


class SparseRows(NamedTuple):
    matrix: sparse.csr_array  # column j is the file's index j
    labels: pd.Series  # by row number; missing where a line has none


def is_libsvm(path: Path, encoding: str | None = None) -> bool:
    if not path.is_file() or suffix_of(path) in _OTHER_FORMATS:
        return False
    chunks = Table(path, encoding=encoding, lines=True).chunks({"string": "verbatim"})
    lines = [
        text
        for chunk, _ in zip(chunks, range(1))
        for line in chunk.frame["string"][:50]
        if len((text := line.partition("#")[0]).split()) > 1
    ]
    # A table would begin with a header.
    return bool(lines and _LINE.match(lines[0]))


def refuse_libsvm(path: Path, encoding: str | None) -> None:
    if is_libsvm(path, encoding):
        raise ValueError(
            f"{path}: a LIBSVM file goes with `fit --model svm` or `fuzzy`; this needs a table"
        )


def _parse(lines: pd.Series) -> SparseRows:
    text = pa.table({"lines": lines})[0].combine_chunks()
    text = pc.utf8_trim_whitespace(pc.list_element(pc.split_pattern(text, "#", max_splits=1), 0))
    filled = as_numpy(pc.not_equal(text, ""))
    words, rows = pc.utf8_split_whitespace(text.filter(filled)), lines.index[filled]
    firsts = pc.list_element(words, 0)
    tokens = words.flatten()
    line = as_numpy(pc.list_parent_indices(words))
    labelled = ~as_numpy(pc.match_substring(firsts, ":"))
    entries = ~as_numpy(pc.starts_with(tokens, "qid:"))
    entries[as_numpy(words.offsets)[:-1][labelled]] = False
    tokens, line = tokens.filter(entries), line[entries]
    valid = as_numpy(pc.match_substring_regex(tokens, f"^{_ENTRY}$"))
    if not valid.all():
        raise ValueError(
            f"row {rows[line[valid.argmin()]]} has {tokens[valid.argmin()].as_py()[:40]!r} "
            "where index:value is expected"
        )
    halves = pc.split_pattern(tokens, ":")
    columns, values = (
        as_numpy(pc.list_element(halves, half).cast(kind))
        for half, kind in enumerate((pa.int64(), pa.float64()))
    )
    if (bad := (columns > HIGHEST_INDEX) | ~np.isfinite(values)).any():
        raise ValueError(
            f"row {rows[line[bad.argmax()]]} has {tokens[bad.argmax()].as_py()!r}; values must "
            f"be finite, and the limit on indices is {HIGHEST_INDEX:,}"
        )
    matrix = sparse.csr_array(
        (values, (line.astype(np.int32), columns.astype(np.int32))),
        (len(rows), columns.max(initial=0) + 1),
    )
    if matrix.nnz < len(values):
        raise ValueError(
            "row "
            f"{rows[(np.diff(matrix.indptr) < np.bincount(line, minlength=len(rows))).argmax()]} "
            "has an index twice"
        )
    return SparseRows(matrix, pd.Series(as_numpy(firsts), rows, object).where(labelled))


def libsvm_chunks(table: Table) -> Iterator[SparseRows]:
    """`table` was opened as lines."""
    for frame, _ in table.chunks({"string": "verbatim"}):
        with table.naming_errors():
            rows = _parse(frame["string"])
        if len(rows.labels):
            yield rows


def read_libsvm(table: Table) -> SparseRows:
    """Labels that are one number, such as 1 and +1, all take the first spelling."""
    if not (parts := list(libsvm_chunks(table))):
        raise ValueError(f"{table.path}: it has no rows")
    width = max(part.matrix.shape[1] for part in parts)
    for part in parts:
        part.matrix.resize(len(part.labels), width)
    labels = pd.concat(part.labels for part in parts)
    if (several := labels.str.contains(",", na=False)).any():
        raise ValueError(
            f"{table.path}: row {several.idxmax()} has several labels; a model takes one"
        )
    spellings = pd.Series(labels.dropna().unique(), dtype=object)
    first = (
        spellings.groupby(pd.to_numeric(spellings, errors="coerce"))
        .transform("first")
        .fillna(spellings)
    )
    return SparseRows(
        sparse.vstack([part.matrix for part in parts], "csr"),
        labels.map(dict(zip(spellings, first))),
    )


def to_width(rows: SparseRows, numbering: Numbered) -> sparse.csr_array:
    """The columns that a model knows. The length of all later ones goes into a `spare` last column."""
    matrix, (width, first_index, spare) = rows.matrix.copy(), astuple(numbering)
    if first_index and (zeros := matrix[:, :1].nonzero()[0]).size:
        raise ValueError(
            f"row {rows.labels.index[zeros[0]]} has index 0, but the model's indices start at 1"
        )
    end = first_index + width - spare
    matrix.resize(matrix.shape[0], max(matrix.shape[1], end + 1))
    rest = sparse.csr_array(np.sqrt(matrix[:, end:].power(2).sum(1))[:, None]) if spare else None
    return (
        sparse.hstack([matrix[:, first_index:end], rest], "csr")
        if spare
        else matrix[:, first_index:end]
    )
