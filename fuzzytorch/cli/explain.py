"""Write an HTML report of what a model goes by, and why it decides as it does."""

import argparse
from pathlib import Path
from typing import Any

from fuzzytorch.cli import options

MOST_ROWS = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file from `fuzzytorch fit`")
    parser.add_argument(
        "data",
        type=Path,
        nargs="?",
        metavar="DATA",
        help=f"rows to explain; about the first {MOST_ROWS:,} are read",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html"
    )
    parser.add_argument(
        "--row",
        type=options.positive,
        action="append",
        metavar="N",
        help="explain this row, numbered as an editor would (in LIBSVM, by data rows); repeatable",
    )
    options.add_string_column(parser)
    options.add_file_options(parser)


def _rows(model: Any, arguments: argparse.Namespace) -> Any:
    """The first rows, and any later ones that were asked for."""
    import pandas as pd
    from scipy import sparse

    from fuzzytorch.cli.model_input import open_for
    from fuzzytorch.tables.strings import is_filled

    table, chunks = open_for(model, arguments, [])
    parts, count, wanted = [], 0, set(arguments.row or [])
    for rows, _ in chunks:
        named = isinstance(rows, pd.DataFrame)
        if model.schema_.columns[0].kind == "verbatim":
            rows = rows[is_filled(rows.iloc[:, 0])]
        parts.append(rows[rows.index.isin(wanted)] if named and count >= MOST_ROWS else rows)
        wanted -= set(rows.index if named else range(count + 1, count + rows.shape[0] + 1))
        if (count := count + rows.shape[0]) >= MOST_ROWS and not wanted:
            break
    if wanted or not parts:
        raise ValueError(
            f"{table.path}: it has no " + (f"data in row {min(wanted)}" if wanted else "rows")
        )
    return (
        pd.concat(parts)
        if named
        else sparse.vstack(parts)
        if sparse.issparse(rows)
        else pd.concat(map(pd.DataFrame, parts), ignore_index=True).to_numpy()
    )


def execute(arguments: argparse.Namespace) -> None:
    from fuzzytorch.analysis.explanations import explain
    from fuzzytorch.cli.model_input import load_estimator

    options.check_report(arguments.out, arguments.model, arguments.data)
    if arguments.row and not arguments.data:
        raise ValueError("--row needs DATA")
    model = load_estimator(arguments.model, "auto")
    X = _rows(model, arguments) if arguments.data else None
    explanation = explain(model, X)
    if X is not None and not hasattr(X, "iloc"):
        explanation.rows = range(1, X.shape[0] + 1)
    explanation.report(
        arguments.row and [explanation.rows.index(row) for row in arguments.row]
    ).save(arguments.out)
    print(f"Saved {arguments.out}")
