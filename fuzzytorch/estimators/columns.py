"""Turning a schema's rows into plain features: scaled numbers and one-hot categories."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from fuzzytorch.backend.memory import require_memory
from fuzzytorch.estimators.fuzzy import place_sets
from fuzzytorch.svm.designs import CHUNK_CELLS, SMALL_CELLS, csr
from fuzzytorch.tables.names import level_names
from fuzzytorch.tables.schema import Schema

PREPROCESSING = (None, "standard", "fuzzy")
MOST_DENSE_CATEGORIES = 256


def _weighted_sums(x: Tensor, weights: Tensor, term: Callable[[Tensor], Tensor]) -> Tensor:
    """Of each column's terms that are not NaN, in parts that stay in the cache."""
    rows = CHUNK_CELLS[x.device.type] // x.shape[1] + 1
    sums = x.new_empty(-(-len(x) // rows), x.shape[1], dtype=torch.float64)
    for at, (part, shares) in enumerate(zip(x.split(rows), weights.double().split(rows))):
        sums[at] = (shares[:, None] * term(part.double())).nansum(0)
    return sums.sum(0)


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
        if standardise:
            total = _weighted_sums(x, weights, lambda values: values == values).clamp(min=1e-300)
            means = _weighted_sums(x, weights, lambda values: values) / total
            spread = (
                _weighted_sums(x, weights, lambda values: (values - means) ** 2) / total
            ).sqrt()
            varies = spread > 1e-14 * means.abs()
            origins = torch.where(counts == 0, means, origins)
            scales = torch.where(counts == 0, torch.where(varies, 1 / spread, 0.0), scales)
        return cls(origins, scales, counts)

    def mostly_zeros(self, x: Tensor) -> bool:
        """Whether these rows' features are so many, and so empty, that a linear fit should skip the zeros."""
        return len(x) * self.out_features > SMALL_CELLS and self.out_features >= 4 * len(
            self.counts
        )

    def forward(self, x: Tensor, sparse: bool = False) -> Tensor:
        values = (x.double() - self.origins).mul_(self.scales)
        if not self.categories:
            return values.nan_to_num_(0, torch.inf, -torch.inf)
        widths, coded = self.counts.clamp(min=1), self.counts > 0
        known = coded & (values >= 0) & (values < widths) & (values == values.floor())
        columns = widths.cumsum(0) - widths + torch.where(known, values, 0.0).long()
        values = torch.where(coded, known.double(), values.nan_to_num(0, torch.inf, -torch.inf))
        sparse = sparse or self.categories > MOST_DENSE_CATEGORIES
        if not sparse or x.ndim != 2 or torch.compiler.is_compiling():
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
