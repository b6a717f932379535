"""What the estimators on tables share: a schema, and running a module over rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from torch import Tensor, nn

from fuzzytorch.backend.choice import Device, resolve_device
from fuzzytorch.estimators.inputs import as_table, as_tensor
from fuzzytorch.tables.schema import Schema

TRANSFER_CELLS = 1 << 25


@contextmanager
def training_mode() -> Iterator[None]:
    """Gradients on and autocast off, whatever the caller has set."""
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        with torch.autocast("cuda", enabled=False):
            yield


def has_infinity(x: Tensor) -> bool:
    # A sum is the fastest pass over memory; only if it is not finite is a second look needed.
    if x.nansum().isfinite():
        return False
    return any(part.isinf().any() for part in x.split(TRANSFER_CELLS // 8 // x.shape[1] + 1))


class TableEstimator(BaseEstimator):
    schema_: Schema
    module_: nn.Module
    device: Device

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
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _encode_training(self, X: Any, categorical: Any = None) -> tuple[Schema, Tensor]:
        resolve_device(self.device)
        if isinstance(categorical, str | int):
            categorical = [categorical]
        table = as_table(X)
        schema = Schema.infer(table, [] if categorical is None else list(categorical))
        return schema, self._encode(table, schema)

    def _encode(self, X: Any, schema: Schema) -> Tensor:
        """The rows as the module takes them, on the device that they came on."""
        width = len(schema.columns)
        if isinstance(X, Tensor) and X.is_floating_point() and X.shape[1:] == (width,) and schema.numeric:
            x, rows = X.detach(), None
        else:
            table = as_table(X, least_rows=0)
            rows = table.index if isinstance(table, pd.DataFrame) else None
            if table.shape[1] != width and (rows is None or not schema.named):
                raise ValueError(
                    f"X has {table.shape[1]} features, but {type(self).__name__} "
                    f"is expecting {width} features as input"
                )
            x = as_tensor(schema.encode(table))
        if has_infinity(x):
            schema.refuse_infinite(x.cpu().double().numpy(), rows)
        return x

    def _apply(self, X: Any, compute: Callable[[Any, Tensor], Tensor]) -> Tensor:
        """`compute(module, rows)` on the estimator's device, with results beside the input."""
        self._require_fit()
        x, device = self._encode(X, self.schema_), resolve_device(self.device)
        if x.is_cuda and (self.device == "auto" or device == torch.device("cuda")):
            device = x.device
        held = next(self.module_.parameters()).device
        if held.type != device.type or device.index not in (None, held.index):
            self.module_.to(device)
        with torch.no_grad():
            if x.device == device or not len(x):
                return compute(self.module_, x.to(device)).to(x.device)
            parts = x.split(TRANSFER_CELLS // x.shape[1] + 1)
            return torch.cat([compute(self.module_, part.to(device)).to(x.device) for part in parts])
