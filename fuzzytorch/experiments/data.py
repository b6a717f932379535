"""An experiment's rows, and the folds that every model is tested on."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets

from fuzzytorch.estimators.evaluation import FEW_REPEATS, held_out_folds
from fuzzytorch.experiments.config import Data, Evaluation, Split
from fuzzytorch.experiments.outlines import outline_strings
from fuzzytorch.tables.dataset import read_dataset, read_strings
from fuzzytorch.tables.libsvm import refuse_libsvm
from fuzzytorch.tables.reader import Table

BUILTIN = ("breast_cancer", "digits", "iris", "wine")
OUTLINES = "digit_outlines"


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None


def builtin_for(data: Data, strings: bool) -> Data:
    name = OUTLINES if strings else "digits"
    return (
        replace(data, name=name, builtin=name)
        if data.name == data.builtin == "auto" and data.path is None
        else data
    )


def load_rows(data: Data, strings: bool, say: Any) -> Rows:
    """With `strings`, X is one column of them."""
    if data.path is not None:
        refuse_libsvm(Path(data.path), data.encoding)
        table = Table(
            Path(data.path), separator=data.separator, decimal=data.decimal, encoding=data.encoding
        )
        keys = table.find([data.label, *([data.subject] if data.subject else [])])
        drop, *roles = (table.find(names) for names in (data.drop, data.categorical, data.numeric))
        X, found = (
            read_strings(table, keys, data.column, drop, say=say)
            if strings
            else read_dataset(table, keys, drop, *roles, say=say)
        )
        return Rows(
            X, found[keys[0]].to_numpy(), found[keys[1]].to_numpy() if data.subject else None
        )
    if data.builtin not in (suited := (OUTLINES,) if strings else BUILTIN):
        raise ValueError(f"give data.path, or for this model data from {suited}")
    plain = asdict(Data(data.name, data.builtin))
    if named := [key for key, value in asdict(data).items() if value != plain[key]]:
        raise ValueError(
            f"data.{named[0]} is for a file in data.path, not for the built-in {data.builtin}"
        )
    bundle = getattr(datasets, f"load_{'digits' if strings else data.builtin}")(as_frame=True)
    X = pd.DataFrame({"outline": outline_strings(bundle.images)}) if strings else bundle.data
    return Rows(X, bundle.target_names.astype(str).astype(object)[bundle.target], None)


def split_rows(
    rows: Rows, strings: bool, evaluation: Evaluation, say: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    count = evaluation.folds
    if evaluation.split is Split.leave_one_out:
        if rows.groups is None:
            raise ValueError("evaluation.split=leave_one_out needs data.subject")
        count = len(set(rows.groups))
    folds = held_out_folds(*rows, strings, max(count, 1), evaluation.seed)
    if not folds.splits:
        raise ValueError(
            "cross-validation needs at least two folds, and a class that is in two of them"
        )
    if folds.keep_copies_together:
        say("Many rows are copies of others, so each is held out with its copies.")
    if folds.repeats.mean() >= FEW_REPEATS:
        say(
            f"{folds.repeats.mean():.0%} of the rows equal one that their fold learns from. If new "
            "rows will not, accuracy is too high: remove the copies, or give data.subject."
        )
    return folds.splits
