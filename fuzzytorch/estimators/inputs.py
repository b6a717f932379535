"""Checking what users pass to an estimator, once, at the door."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from torch import Tensor

from fuzzytorch.svm.designs import csr, to_csr
from fuzzytorch.tables.names import listed

MOST_CLASSES = 10_000


def as_array(values: Any) -> Any:
    """Tensors as NumPy arrays; anything else as it is."""
    if not isinstance(values, Tensor):
        return values
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def as_tensor(array: np.ndarray) -> Tensor:
    """Shares memory, even with a read-only array: nothing writes to it."""
    if min(array.strides, default=0) < 0 or not array.flags.aligned:
        array = array.copy()
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def is_sparse(X: Any) -> bool:
    return X.layout != torch.strided if isinstance(X, Tensor) else sparse.issparse(X)


def as_scipy(x: Tensor) -> sparse.csr_array:
    x = to_csr(x.detach().cpu())
    return sparse.csr_array(
        tuple(map(as_array, (x.values(), x.col_indices(), x.crow_indices()))), tuple(x.shape)
    )


def as_csr(X: Any, raw: bool = False) -> Tensor:
    """Shares memory with a SciPy CSR matrix of floats whose entries are in order. If `raw`, they may be NaN."""
    if X.ndim != 2 or not X.shape[1] or getattr(X.dtype, "kind", "") == "c":
        raise ValueError(
            f"sparse X must be real (rows, features), not {tuple(X.shape)} of {X.dtype}"
        )
    device, X = (X.device, as_scipy(X)) if isinstance(X, Tensor) else (None, X.tocsr())
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    values = X.data if X.dtype in (np.float32, np.float64) else X.data.astype(np.float64)
    if not (raw or np.isfinite(values.sum())) and (bad := ~np.isfinite(values)).any():
        raise ValueError(
            f"X has NaN or an infinite value in row {X.indptr.searchsorted(bad.argmax(), 'right') - 1}"
        )
    index = np.promote_types(X.indptr.dtype, X.indices.dtype)
    parts = X.indptr.astype(index, copy=False), X.indices.astype(index, copy=False), values
    starts, columns, entries = (as_tensor(np.ascontiguousarray(part)) for part in parts)
    return csr(starts, columns, entries, X.shape).to(device)


def like_input(result: Tensor | np.ndarray, X: Any) -> Any:
    """A tensor on the input's device if that was a tensor, and otherwise an array."""
    if not isinstance(X, Tensor):
        return as_array(result)
    if isinstance(result, np.ndarray):
        return torch.from_numpy(result).to(X.device) if result.dtype.kind in "biuf" else result
    return result.to(X.device)


def as_table(X: Any, least_rows: int = 1) -> pd.DataFrame | np.ndarray:
    """A DataFrame or a two-dimensional array."""
    if is_sparse(X):
        raise TypeError("sparse input is not supported; pass a dense array or a DataFrame")
    if hasattr(type(X), "to_pandas"):  # Arrow and Polars
        X = X.to_pandas()
    X = as_array(X)
    ready = isinstance(X, pd.DataFrame) or (type(X) is np.ndarray and X.dtype.kind in "fiub")
    if ready and X.ndim == 2 and X.shape[1]:
        if len(X) < least_rows:
            raise ValueError(f"X has no rows: found 0 sample(s) (shape={X.shape})")
        return X
    table = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows)
    # NumPy would turn the numbers and NaN beside a string into text.
    return np.array(X, dtype=object) if table.dtype.kind in "US" else table


def one_for_each_row(name: str, values: Any, rows: int) -> np.ndarray:
    values = np.asarray(as_array(values))
    if values.shape != (rows,):
        raise ValueError(
            f"{name} must have one value for each of the {rows} rows, not shape {values.shape}"
        )
    if (missing := pd.isna(values)).any():
        raise ValueError(f"{name} is missing (None or NaN) in row {missing.argmax()}")
    return values


def check_targets(y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if isinstance(y, pd.Series | pd.api.extensions.ExtensionArray) and y.dtype.kind in "iub":
        y = y.to_numpy()  # scikit-learn would make floats of a nullable type
    plain = isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind != "c"
    return one_for_each_row("y", y if plain else column_or_1d(as_array(y), warn=True), rows)


def check_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = one_for_each_row("sample_weight", sample_weight, rows).astype(np.float64)
    if (bad := ~((weights >= 0) & (weights < np.inf))).any():
        raise ValueError(
            f"sample_weight must be finite and not negative: row {bad.argmax()} has {weights[bad][0]}"
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row")
    return weights


def check_groups(groups: Any, rows: int) -> np.ndarray | None:
    """Group numbers from 0, in order of first appearance."""
    return None if groups is None else pd.factorize(one_for_each_row("groups", groups, rows))[0]


class Labels(NamedTuple):
    classes: np.ndarray
    codes: np.ndarray


def encode_labels(y: np.ndarray, classes: np.ndarray | None = None) -> Labels:
    """Each label's position among the sorted classes, which are found in `y` unless given."""
    codes, distinct = pd.factorize(y)
    if classes is None:
        if len(distinct) > MOST_CLASSES:
            raise ValueError(f"y has {len(distinct):,} classes; the limit is {MOST_CLASSES:,}")
        try:
            classes, positions = np.unique(distinct, return_inverse=True)
        except TypeError:
            raise ValueError(f"y mixes labels of different types: {listed(distinct)}") from None
        if classes.dtype.kind in "fc":
            check_classification_targets(check_array(classes, ensure_2d=False, input_name="y"))
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {listed(classes)}; at least two are needed")
        return Labels(classes.astype(y.dtype), positions.astype(np.int64)[codes])
    positions = pd.Index(classes).get_indexer(distinct)
    if (positions < 0).any():
        raise ValueError(
            f"y has labels that are not among the classes: {listed(distinct[positions < 0])}"
        )
    return Labels(classes, positions[codes].astype(np.int64))


def check_class_weight(class_weight: Any) -> None:
    balanced = isinstance(class_weight, str) and class_weight == "balanced"
    if not (class_weight is None or balanced or isinstance(class_weight, Mapping)):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}")


def class_factors(class_weight: Mapping[Any, float], classes: np.ndarray) -> np.ndarray:
    names = classes.tolist()
    unknown = [label for label in class_weight if label not in names]
    if unknown and any(name not in class_weight for name in names):
        raise ValueError(f"class_weight names labels that are not in y: {listed(unknown)}")
    factors = np.array([class_weight.get(name, 1.0) for name in names], float)
    if not ((factors >= 0) & (factors < np.inf)).all():
        raise ValueError(f"class_weight must be finite and not negative: {class_weight}")
    return factors


def with_class_weights(weights: np.ndarray, labels: Labels, class_weight: Any) -> np.ndarray:
    """Row weights times class weights; "balanced" gives every class the same total."""
    if class_weight is None and weights.all():
        return weights
    check_class_weight(class_weight)
    totals = np.bincount(labels.codes, weights, len(labels.classes))
    if class_weight is None:
        factors = np.ones(len(totals))
    elif isinstance(class_weight, Mapping):
        factors = class_factors(class_weight, labels.classes)
    else:
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1.0)
    if np.count_nonzero(totals * factors) < 2:
        raise ValueError("the weights leave only one class; at least two are needed")
    return weights * factors[labels.codes]


def check_flags(model: Any, *names: str) -> None:
    """Any text would count as true, "no" included."""
    for name in names:
        if not isinstance(value := getattr(model, name), bool | np.bool_):
            raise ValueError(f"{name} must be True or False, not {value!r}")
