"""An experiment's rows, and the folds that every model is tested on."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets

from fuzzytorch.estimators.evaluation import held_out_folds
from fuzzytorch.experiments.config import Data, Evaluation, Split
from fuzzytorch.tables.dataset import read_dataset
from fuzzytorch.tables.reader import Table

BUILTIN = ("breast_cancer", "digits", "iris", "wine")


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None


def load_rows(data: Data, say: Any) -> Rows:
    if data.path is not None:
        table = Table(
            Path(data.path), separator=data.separator, decimal=data.decimal, encoding=data.encoding
        )
        keys = table.find([data.label, *([data.subject] if data.subject else [])])
        roles = (table.find(names) for names in (data.drop, data.categorical, data.numeric))
        X, found = read_dataset(table, keys, *roles, say=say)
        return Rows(
            X, found[keys[0]].to_numpy(), found[keys[1]].to_numpy() if data.subject else None
        )
    if data.builtin not in BUILTIN:
        raise ValueError(f"give data.path, or data.builtin from {BUILTIN}")
    bundle = getattr(datasets, f"load_{data.builtin}")(as_frame=True)
    return Rows(bundle.data, bundle.target_names.astype(str).astype(object)[bundle.target], None)


def split_rows(rows: Rows, evaluation: Evaluation) -> list[tuple[np.ndarray, np.ndarray]]:
    count = evaluation.folds
    if evaluation.split is Split.leave_one_out:
        if rows.groups is None:
            raise ValueError("evaluation.split=leave_one_out needs data.subject")
        count = len(set(rows.groups))
    if count < 2 or not (folds := held_out_folds(rows.y, rows.groups, count, evaluation.seed)):
        raise ValueError(
            "cross-validation needs at least two folds, and every class in two of them"
        )
    return folds
