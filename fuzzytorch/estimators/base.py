"""What the estimators on tables share: a schema, and running a module over rows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from fuzzytorch.backend.choice import Device, resolve_device
from fuzzytorch.estimators.inputs import (
    as_array,
    as_csr,
    as_table,
    as_tensor,
    is_sparse,
    like_input,
)
from fuzzytorch.estimators.winners import winners_of
from fuzzytorch.tables.schema import Numbered, Schema

TRANSFER_CELLS = 1 << 25


def _needs_a_look(x: Tensor, takes_missing: bool) -> bool:
    # A sum is the fastest pass over memory; only if it is not finite is a second look needed.
    if math.isfinite(x.nansum() if takes_missing else x.sum()):
        return False
    parts = x.split(TRANSFER_CELLS // 8 // x.shape[1] + 1)
    return any((part.isinf() if takes_missing else ~part.isfinite()).any() for part in parts)


def two_sided(scores: Tensor) -> Tensor:
    """One score for each class, where a model gives two classes only their difference."""
    return scores if scores.ndim == 2 else scores[:, None] * scores.new_tensor([-0.5, 0.5])


class Decision(NamedTuple):
    winners: np.ndarray  # positions in `classes_`
    probabilities: Any  # a tensor, if asked for


class ScoringClassifier(ClassifierMixin):
    """Predictions and probabilities from one set of scores, so that they cannot disagree."""

    classes_: np.ndarray

    def predict(self, X: Any) -> Any:
        winners = self.decide(X).winners
        return like_input(self.classes_.take(winners), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. scikit-learn's own cannot take tensors on a GPU."""
        from sklearn.metrics import accuracy_score  # slow to load

        predicted = as_array(self.predict(X))
        return accuracy_score(as_array(y), predicted, sample_weight=as_array(sample_weight))

    def decide(self, X: Any, proba: bool = False) -> Decision:
        """Each row's best class, the first in a tie, and on request every class's probability."""
        scores = self._scores(X)
        return Decision(
            winners_of(scores), self._probabilities(two_sided(scores)) if proba else None
        )

    def _scores(self, X: Any) -> Tensor:
        """(rows, classes); or (rows,), positive for the second of two classes."""
        raise NotImplementedError

    def _probabilities(self, scores: Tensor) -> Tensor:
        # In float64, scores that differ give probabilities that differ.
        return scores.softmax(1, dtype=torch.float64)


class TableEstimator(BaseEstimator):
    schema_: Schema
    module_: nn.Module
    device: Device

    _takes_sparse, _takes_missing = False, True

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.named:
            raise AttributeError("the training data had no column names")
        return np.array(self.schema_.names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "module_")

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's own test is slow
            check_is_fitted(self)

    def encode(self, X: Any) -> Tensor:
        """Rows as `module_` takes them: on its device, in its order of columns, with categories as codes."""
        self._require_fit()
        return self._encode(X, self.schema_).to(next(self.module_.parameters()).device)

    def _encode_training(self, X: Any, categorical: Any = None) -> tuple[Schema, Tensor]:
        resolve_device(self.device)
        if is_sparse(X) and self._takes_sparse and categorical is None:
            x = as_csr(X)
            return Schema(Numbered(x.shape[1]), False), x
        if (
            isinstance(X, Tensor)
            and X.is_cuda
            and X.ndim == 2
            and X.numel()
            and categorical is None
        ):
            schema = Schema(Numbered(X.shape[1]), False)
            return schema, self._encode(X, schema)
        table = as_table(X)
        schema = Schema.infer(table, categorical)
        return schema, self._encode(table, schema)

    def _encode(self, X: Any, schema: Schema, raw: bool = False) -> Tensor:
        """The rows as the module takes them, on the device that they came on.

        If `raw`, they may be integers, and nothing looks for values that are not finite.
        """
        width, thin = len(schema.columns), is_sparse(X) and self._takes_sparse and schema.numeric
        if (
            isinstance(X, Tensor)
            and X.is_floating_point()
            and X.shape[1:] == (width,)
            and schema.numeric
            and not is_sparse(X)
        ):
            x, rows = X.detach(), None
        else:
            table: Any = as_csr(X, raw) if thin else as_table(X, least_rows=0)
            rows = table.index if isinstance(table, pd.DataFrame) else None
            if table.shape[1] != width and (rows is None or not schema.named):
                raise ValueError(
                    f"X has {table.shape[1]} features, but {type(self).__name__} "
                    f"is expecting {width} features as input"
                )
            if thin:
                return table
            whole = raw and rows is None and table.dtype.kind in "iu" and table.dtype.isnative
            x = as_tensor(table if whole else schema.encode(table))
        if not raw and _needs_a_look(x, self._takes_missing):
            schema.refuse_not_finite(x.cpu().double().numpy(), rows, not self._takes_missing)
        return x

    def _apply(self, X: Any, compute: Callable[[Any, Tensor], Tensor], raw: bool = False) -> Tensor:
        """`compute(module, rows)` on the estimator's device, with results beside the input."""
        self._require_fit()
        x, device = self._encode(X, self.schema_, raw), resolve_device(self.device)
        if device.type == "cpu" and not torch.cuda.is_initialized():  # so nothing is on a GPU
            with torch.no_grad():
                return compute(self.module_, x)
        if x.is_cuda and (self.device == "auto" or device == torch.device("cuda")):
            device = x.device
        held = next(self.module_.parameters()).device
        if held.type != device.type or device.index not in (None, held.index):
            self.module_.to(device)
        with torch.no_grad():
            if x.device == device or not len(x) or is_sparse(x):
                return compute(self.module_, x.to(device)).to(x.device)
            parts: Any = x.split(TRANSFER_CELLS // x.shape[1] + 1)
            if x.is_cpu:  # pinning one part overlaps the transfer and the work on the one before
                # `pin_memory` would take room for all that a part of a column-major table spans.
                parts = (torch.empty_like(part, pin_memory=True).copy_(part) for part in parts)
            results = [
                compute(self.module_, part.to(device, non_blocking=x.is_cpu)).to(
                    x.device, non_blocking=True
                )
                for part in parts
            ]
            torch.cuda.synchronize(device if device.type == "cuda" else x.device)
            return torch.cat(results)
