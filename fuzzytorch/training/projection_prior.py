"""What the prototypes are expected to look like before any row is seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fuzzytorch.fuzzy import Categories
from fuzzytorch.fuzzy.geometry import Column

# Added to a column's share of the usual effect, so that an idle column can still move.
LEAST_RELEVANCE = 0.1
TINY = 1e-12


class Freedom(NamedTuple):
    """Prior variances, in squared score units: the larger, the closer the fit."""

    classes: float  # of a class's mean prototype about the mean of all
    prototypes: float  # of a prototype about its class's mean


def _trend(column: Column) -> np.ndarray:
    """A steady rise across ordered sets, at the length that leaves it 1 / sets of the penalty."""
    count = len(column.names)
    if isinstance(column, Categories) or not column.covering or count < 2:
        return np.zeros(count)
    rise = np.linspace(-1, 1, count)
    return rise * np.sqrt((1 - 1 / count) / (rise @ rise))


class Prior(nn.Module):
    """A penalty on (prototypes, classes, heads, sets) weights, with a `Freedom` for each head.

    It is Gaussian but for two things. Classes differ more freely by a trend across a column's
    sets than by a bend. And a column's variance grows with the size of its effect, as in the group
    lasso, so that many idle columns do not force a tight hold on the few that matter.
    """

    owners: Tensor
    degrees: Tensor
    trends: Tensor
    precisions: Tensor

    def __init__(self, columns: Sequence[Column], freedoms: Sequence[Freedom]) -> None:
        super().__init__()
        counts = torch.tensor([len(column.names) for column in columns])
        self.register_buffer("owners", torch.repeat_interleave(counts))
        self.register_buffer("degrees", (counts - 1.0).clamp(min=1))
        self.register_buffer("trends", torch.from_numpy(np.concatenate([*map(_trend, columns)])))
        self.register_buffer("precisions", 1 / torch.tensor(freedoms).T[:, :, None])

    def _by_column(self, values: Tensor) -> Tensor:
        totals = values.new_zeros(*values.shape[:-1], len(self.degrees))
        return totals.scatter_add_(-1, self.owners.expand_as(values), values)

    def _by_set(self, values: Tensor) -> Tensor:
        return values.gather(-1, self.owners.expand(*values.shape[:-1], -1))

    @torch.no_grad()
    def _slope(self, weight: Tensor) -> Tensor:
        means = weight.mean(0)
        apart = means - means.mean(0)
        slopes = self._by_set(self._by_column(apart * self.trends))
        pull = apart.addcmul(slopes, self.trends, value=-1)
        effects = self._by_column((apart * pull).sum(0)) / self.degrees
        relevance = effects / (effects.mean(1, keepdim=True) + TINY) + LEAST_RELEVANCE
        between, within = self.precisions * self._by_set(relevance.rsqrt_())
        return (pull * between).addcmul(weight - means, within)

    def forward(self, weight: Tensor) -> Tensor:
        """The mean over heads and prototypes. Relevance is taken as fixed for this step."""
        # Deviations sum to zero, so this is twice the penalty, with the penalty's own gradient.
        twice = torch.dot(weight.flatten(), self._slope(weight).flatten())
        return (twice - twice.detach() / 2) / (weight.shape[0] * weight.shape[2])
