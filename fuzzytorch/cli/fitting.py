"""What `fit` does: read, measure on held-out rows, refit on all of them, and save."""

import argparse
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from fuzzytorch.backend.choice import resolve_device
from fuzzytorch.cli.cost_files import read_costs
from fuzzytorch.cli.training_data import read_examples
from fuzzytorch.estimators.edit import EditNeighborsClassifier
from fuzzytorch.estimators.evaluation import FEW_REPEATS, fit_rows, held_out_folds, take_rows
from fuzzytorch.estimators.fuzzy import FuzzyProjectionClassifier
from fuzzytorch.estimators.svm import SupportVectorClassifier
from fuzzytorch.persistence.files import save
from fuzzytorch.tables.inference import MANY_NUMBERS
from fuzzytorch.tables.schema import Schema
from fuzzytorch.tables.writer import check_output

# Folds are held out in turn until this many rows have been tested.
SMALL_FALL = 0.01  # in accuracy
ENOUGH_TEST_ROWS = 1000
MOST_COLUMNS_LISTED = 40
_FOR_TABLES = ("balanced", "categorical", "numeric")
OWN_OPTIONS = {
    "fuzzy": ("sets", "shape", "prototypes", "closed_form", *_FOR_TABLES),
    "svm": ("C", "kernel", "gamma", *_FOR_TABLES),
    "edit": ("column", "neighbors", "costs", "learn_costs", "normalize", "read_as", "closed"),
}


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _estimator(arguments: argparse.Namespace, sparse: bool) -> Any:
    shared = {"device": arguments.device, "random_state": arguments.seed}
    if arguments.model == "edit":
        costs = arguments.costs and read_costs(arguments.costs, arguments.decimal)
        count = arguments.neighbors or "auto"
        return EditNeighborsClassifier(
            count,
            costs,
            **_given(arguments, "learn_costs", "normalize", "read_as", "closed"),
            **shared,
        )
    shared["class_weight"] = "balanced" if arguments.balanced else None
    if arguments.model == "svm":
        chosen = _given(arguments, "C", "kernel", "gamma")
        return SupportVectorClassifier(
            **chosen, probability=True, preprocess=None if sparse else "standard", **shared
        )
    return FuzzyProjectionClassifier(
        learn=not arguments.closed_form,
        **_given(arguments, "sets", "shape", "prototypes"),
        **shared,
    )


def _refuse_foreign_options(arguments: argparse.Namespace) -> None:
    if arguments.gamma is not None and arguments.kernel != "rbf":
        raise ValueError("--gamma goes with --model svm --kernel rbf")
    for name in sorted(
        {name for names in OWN_OPTIONS.values() for name in names} - {*OWN_OPTIONS[arguments.model]}
    ):
        if (value := getattr(arguments, name)) is not False and value not in (None, []):
            owners = " or ".join(model for model, names in OWN_OPTIONS.items() if name in names)
            raise ValueError(f"--{name.replace('_', '-')} goes with --model {owners}")


def _describe_columns(model: Any) -> None:
    """Name the columns, grouped by how they are used."""
    uses: dict[str, list[str]] = {}
    for column, use in zip(model.schema_.columns, model.column_uses()):
        uses.setdefault(use, []).append(column.name)
    for use, names in sorted(uses.items(), key=lambda item: (item[0][:3], len(item[0]), item[0])):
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


def _on_new_rows(hits: np.ndarray, repeats: np.ndarray) -> str:
    """Whether later rows will repeat these too is for the user to say, so both figures are given."""
    new = hits[~repeats]
    share = f"\n{repeats.mean():.0%} of those rows equal one that was learned from"
    if not len(new):
        return f"{share}, so this says nothing of other rows."
    flatters = repeats.mean() >= FEW_REPEATS and hits.mean() - new.mean() >= SMALL_FALL
    return f"{share}; on the other {len(new):,} it is {new.mean():.1%}." * bool(flatters)


def _held_out_report(
    estimator: Any, X: Any, y: np.ndarray, groups: Any, subject: str | None, seed: int
) -> str:
    right: list[np.ndarray] = []
    rows: list[np.ndarray] = []
    folds = held_out_folds(X, y, groups, hasattr(estimator, "n_neighbors"), 5, seed)
    for train, test in folds.splits:
        wanted: Any = getattr(estimator, "n_neighbors", "auto")
        if sum(map(len, rows)) < ENOUGH_TEST_ROWS and (wanted == "auto" or wanted <= len(train)):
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
    whole += ", each with its copies" * folds.keep_copies_together
    return (
        f"Held-out accuracy: {hits.mean():.1%} on {len(hits):,} rows{whole} "
        f"(always guessing the commonest label: {commonest:.1%})."
        + _on_new_rows(hits, folds.repeats[tested])
    )


def fit_file(arguments: argparse.Namespace) -> None:
    check_output(arguments.out, [arguments.data, *filter(None, [arguments.costs])])
    resolve_device(arguments.device)
    _refuse_foreign_options(arguments)
    table, X, y, groups, label, numbering = read_examples(arguments)
    estimator = _estimator(arguments, numbering is not None)
    if len(classes := set(y)) == 1:
        raise ValueError(f"{table.path}: column {label!r} has only one class, {str(*classes)!r}")
    numbers = pd.to_numeric(pd.Series(list(classes)), errors="coerce")
    if (
        len(classes) > max(MANY_NUMBERS, len(y) / 2)
        and numbers.notna().all()
        and (numbers % 1).any()
    ):
        raise ValueError(
            f"{table.path}: column {label!r} holds measurements, not classes; for those, use "
            "SupportVectorRegressor in Python"
        )
    with table.naming_errors():
        model = fit_rows(clone(estimator), X, y, groups)
        print(f"Fitted to {len(y):,} rows and {len(classes)} classes of {label!r}, using:")
        if numbering is None:
            _describe_columns(model)
        else:
            model.schema_ = Schema(numbering, named=False)
            print(
                f"  {len(numbering) - numbering.spare:,} features, numbered from {numbering.first_index}"
            )
        print(model.summary(), flush=True)
        if arguments.model == "svm":
            estimator.set_params(probability=False)
        print(_held_out_report(estimator, X, y, groups, arguments.subject, arguments.seed))
    save(model, arguments.out)
    print(f"Saved {arguments.out}")
