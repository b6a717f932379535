"""What `fit` learns from: a table's columns, its one column of strings, or a LIBSVM file."""

import argparse
from typing import Any, NamedTuple

import numpy as np

from fuzzytorch.backend.memory import require_memory
from fuzzytorch.cli import options
from fuzzytorch.tables import libsvm
from fuzzytorch.tables.dataset import labelled_rows, read_strings
from fuzzytorch.tables.reader import Table
from fuzzytorch.tables.schema import Numbered


class Examples(NamedTuple):
    table: Table
    X: Any
    y: np.ndarray
    groups: np.ndarray | None = None
    label: str = "label"
    numbering: Numbered | None = None  # of a LIBSVM file's columns


def _from_libsvm(arguments: argparse.Namespace) -> Examples:
    if named := [
        flag for flag in ("subject", "drop", "categorical", "numeric") if getattr(arguments, flag)
    ]:
        raise ValueError(
            f"{arguments.data}: a LIBSVM file has no column names, so --{named[0]} does not apply"
        )
    table = options.open_table(arguments.data, arguments, lines=True)
    rows = libsvm.read_libsvm(table)
    labels = labelled_rows(table, rows.labels.to_frame("label"), ["label"], print)["label"]
    first, spare = int(not rows.matrix[:, :1].count_nonzero()), arguments.kernel == "rbf"
    numbering = Numbered(max(rows.matrix.shape[1] - first, 1) + spare, first, spare)
    X = libsvm.to_width(rows, numbering)[rows.labels.notna().to_numpy()]
    if arguments.model != "svm":
        require_memory(
            100 * X.shape[0] * X.shape[1],
            f"a fuzzy model of {X.shape[1]:,} columns",
            "give --model svm",
        )
        X = X.toarray()
    return Examples(table, X, labels.to_numpy(), numbering=numbering)


def read_examples(arguments: argparse.Namespace) -> Examples:
    if arguments.model != "edit" and libsvm.is_libsvm(arguments.data, arguments.encoding):
        return _from_libsvm(arguments)
    libsvm.refuse_libsvm(arguments.data, arguments.encoding)
    table = options.open_table(arguments.data, arguments)
    if arguments.label is None:
        raise ValueError(
            f"give --label, one of {table.path}'s columns: {', '.join(table.names[:40])}"
        )
    if arguments.model == "edit":
        names = table.find([key for key in (arguments.label, arguments.subject) if key is not None])
        X, keys = read_strings(
            table, names, arguments.column, options.columns_of(table, arguments.drop)
        )
    else:
        X, keys = options.read_features(table, arguments, arguments.label, arguments.subject)
    y, *groups = (column.to_numpy() for _, column in keys.items())
    return Examples(table, X, y, *(groups or [None]), keys.columns[0])  # type: ignore[call-arg]
