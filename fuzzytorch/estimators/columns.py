"""Turning a schema's rows into plain features: scaled numbers and one-hot categories."""

from typing import Self

import torch
from torch import Tensor, nn

from fuzzytorch.backend.memory import require_memory
from fuzzytorch.estimators.fuzzy import place_sets
from fuzzytorch.svm.designs import csr
from fuzzytorch.tables.names import level_names
from fuzzytorch.tables.schema import Schema

PREPROCESSING = (None, "standard", "fuzzy")
MOST_DENSE_CATEGORIES = 256


class ColumnEncoder(nn.Module):
    """Raw rows -> float64 features, each column's in turn. A missing value gives zeros."""

    origins: Tensor
    scales: Tensor
    counts: Tensor  # of categories; 0 for a numeric column

    def __init__(self, origins: Tensor, scales: Tensor, counts: Tensor) -> None:
        super().__init__()
        for name, value in {"origins": origins, "scales": scales, "counts": counts}.items():
            self.register_buffer(name, value)
        self.out_features, self.categories = int(counts.clamp(min=1).sum()), int(counts.sum())

    @classmethod
    def for_rows(cls, schema: Schema, x: Tensor, weights: Tensor, standardise: bool) -> Self:
        counts = torch.tensor(
            [len(column.categories) for column in schema.columns], device=x.device
        )
        origins = x.new_zeros(len(counts), dtype=torch.float64)
        scales = x.new_ones(len(counts), dtype=torch.float64)
        for part in (
            (counts == 0).nonzero()[:, 0].split(max(1, (1 << 22) // len(x))) if standardise else ()
        ):
            values = x[:, part].double()
            shares = weights[:, None] * ~values.isnan()
            shares /= shares.sum(0).clamp(min=1e-300)
            origins[part] = (shares * values).nansum(0)
            spread = (shares * (values - origins[part]) ** 2).nansum(0).sqrt()
            scales[part] = torch.where(spread > 1e-14 * origins[part].abs(), 1 / spread, 0.0)
        return cls(origins, scales, counts)

    def forward(self, x: Tensor) -> Tensor:
        values = torch.where(
            x.isnan(), -(self.counts > 0).double(), (x.double() - self.origins) * self.scales
        )
        if not self.categories:
            return values
        widths, coded = self.counts.clamp(min=1), self.counts > 0
        known = coded & (values >= 0) & (values < widths) & (values == values.floor())
        columns = widths.cumsum(0) - widths + torch.where(known, values, 0.0).long()
        values = torch.where(coded, known.double(), values)
        if self.categories <= MOST_DENSE_CATEGORIES or x.ndim != 2 or torch.compiler.is_compiling():
            return values.new_zeros(*x.shape[:-1], self.out_features).scatter_(-1, columns, values)
        starts = torch.arange(len(values) + 1, device=values.device) * len(widths)
        return csr(starts, columns.flatten(), values.flatten(), (len(values), self.out_features))


def preprocessor(kind: str | None, schema: Schema, x: Tensor, weights: Tensor) -> nn.Module:
    """What stands between raw rows and a model on plain features."""
    if kind not in PREPROCESSING:
        raise ValueError(f"preprocess must be one of {PREPROCESSING}, not {kind!r}")
    if kind is None and schema.numeric:
        return nn.Identity()
    if kind != "fuzzy":
        return ColumnEncoder.for_rows(schema, x, weights, kind == "standard")
    layer = place_sets(schema, x, "auto", "gaussian", weights.cpu().numpy()).to(x.device)
    require_memory(
        4 * len(x) * layer.out_features, "the fuzzy vectors", "use preprocess='standard'", x.device
    )
    return layer


def feature_names(schema: Schema, layer: nn.Module) -> list[str]:
    if isinstance(layer, nn.Identity):
        return schema.names
    levels = getattr(layer, "set_names", None) or [column.categories for column in schema.columns]
    return level_names(schema.names, levels)
