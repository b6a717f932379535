"""Labelled, weighted rows on one device."""

from typing import NamedTuple, Self

import torch
from torch import Tensor


class Rows(NamedTuple):
    x: Tensor
    labels: Tensor  # class positions
    weights: Tensor

    def take(self, index: Tensor) -> Self:
        return type(self)(*(part.index_select(0, index) for part in self))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in self))

    def with_weight(self) -> Self:
        return self if self.weights.all() else self.take(self.weights.nonzero()[:, 0])

    def thinned(self, most: int) -> Self:
        """At most `most` rows, the same ones each time, in no pattern that the data could share."""
        if len(self.x) <= most:
            return self
        chosen = torch.randperm(len(self.x), generator=torch.Generator().manual_seed(0))[:most]
        return self.take(chosen.to(self.x.device))
