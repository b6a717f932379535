"""What `fit` does: read, measure on held-out rows, refit on all of them, and save."""

import argparse
import textwrap
from typing import Any

import numpy as np
from sklearn.base import clone

from fuzzytorch.backend.choice import resolve_device
from fuzzytorch.cli import options
from fuzzytorch.estimators.evaluation import fit_rows, held_out_folds, take_rows
from fuzzytorch.estimators.fuzzy import FuzzyProjectionClassifier
from fuzzytorch.persistence.files import save
from fuzzytorch.tables.writer import check_output

# Folds are held out in turn until this many rows have been tested.
ENOUGH_TEST_ROWS = 1000
MOST_COLUMNS_LISTED = 40


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _estimator(arguments: argparse.Namespace) -> Any:
    shared = {
        "device": arguments.device,
        "class_weight": "balanced" if arguments.balanced else None,
    }
    chosen = _given(arguments, "sets", "shape", "prototypes")
    return FuzzyProjectionClassifier(
        learn=not arguments.closed_form, random_state=arguments.seed, **chosen, **shared
    )


def _describe_columns(model: Any) -> None:
    """Name the columns, grouped by how they are used."""
    uses: dict[str, list[str]] = {}
    for column, use in zip(model.schema_.columns, model.column_uses()):
        uses.setdefault(use, []).append(column.name)
    for use, names in uses.items():
        rest = len(names) - MOST_COLUMNS_LISTED
        text = ", ".join(names[:MOST_COLUMNS_LISTED]) + (f" and {rest} more" if rest > 0 else "")
        print(
            textwrap.fill(
                f"{use}: {text}",
                100,
                initial_indent="  ",
                subsequent_indent="      ",
                break_on_hyphens=False,
            )
        )


def _held_out_report(
    estimator: Any, X: Any, y: np.ndarray, groups: Any, subject: str | None, seed: int
) -> str:
    right: list[np.ndarray] = []
    rows: list[np.ndarray] = []
    for train, test in held_out_folds(y, groups, 5, seed):
        if sum(map(len, rows)) < ENOUGH_TEST_ROWS:
            model = fit_rows(clone(estimator), X, y, groups, train)
            right.append(model.predict(take_rows(X, test)) == y[test])
            rows.append(test)
    if not rows:
        return (
            "Held-out accuracy: not measured; there are too few rows or subjects to hold any out."
        )
    hits, tested = np.concatenate(right), np.concatenate(rows)
    commonest = np.unique(y[tested], return_counts=True)[1].max() / len(tested)
    whole = f", whole values of {subject!r} at a time" if subject else ""
    return (
        f"Held-out accuracy: {hits.mean():.1%} on {len(hits):,} rows{whole} "
        f"(always guessing the commonest label: {commonest:.1%})."
    )


def fit_file(arguments: argparse.Namespace) -> None:
    check_output(arguments.out, [arguments.data])
    resolve_device(arguments.device)
    estimator, table = _estimator(arguments), options.open_table(arguments.data, arguments)
    if arguments.label is None:
        raise ValueError(
            f"give --label, one of {table.path}'s columns: {', '.join(table.names[:40])}"
        )
    X, keys = options.read_features(table, arguments, arguments.label, arguments.subject)
    y, groups = (
        keys.iloc[:, 0].to_numpy(),
        keys.iloc[:, 1].to_numpy() if arguments.subject else None,
    )
    if len(classes := set(y)) < 2:
        raise ValueError(
            f"{table.path}: column {keys.columns[0]!r} has only one class, {str(*classes)!r}"
        )
    with table.naming_errors():
        model = fit_rows(clone(estimator), X, y, groups)
        print(
            f"Fitted to {len(y):,} rows and {len(classes)} classes of {keys.columns[0]!r}, using:"
        )
        _describe_columns(model)
        print(model.summary(), flush=True)
        print(_held_out_report(estimator, X, y, groups, arguments.subject, arguments.seed))
    save(model, arguments.out)
    print(f"Saved {arguments.out}")
