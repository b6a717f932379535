"""What the training rows were like, so that a row that resembles no class can be flagged."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.fuzzy import Categories, Fuzzifier, direction_cosine
from fuzzytorch.training.closed_form import CHUNK_CELLS, ClassTotals, held_out_lengths
from fuzzytorch.training.rows import Rows

RAREST = 0.01
SAMPLE_CELLS = 1 << 20


class Familiar(NamedTuple):
    """On the CPU."""

    means: Tensor  # (classes, sets)
    least: Tensor  # the cosine to the nearest class that all but the rarest rows reached
    ranges: Tensor  # (2, columns): the lowest and the highest value; (inf, -inf) if it had none

    @classmethod
    @torch.no_grad()
    def of(
        cls, fuzzifier: Fuzzifier, rows: Rows, classes: int, totals: ClassTotals | None = None
    ) -> Self:
        """`totals` include these rows."""
        totals, x = totals or ClassTotals.of(fuzzifier, rows, classes), rows.x.cpu()
        sample = rows.thinned(max(SAMPLE_CELLS // max(fuzzifier.out_features, classes), 200))
        vectors = fuzzifier(sample.x).double()
        cosines = held_out_lengths(vectors, totals, sample).amax(1) / vectors.norm(dim=1).clamp(
            min=1e-300
        )
        values = (x if x.dtype in (torch.float32, torch.float64) else x.float()).numpy()
        ranges = np.array(
            [np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)], float
        )
        return cls(
            totals.centroids().float(),
            cosines.quantile(RAREST, interpolation="lower").cpu(),
            torch.from_numpy(ranges),
        )

    def merged(self, earlier: Self, share: float) -> Self:
        """With earlier rows, which are that share of all."""
        low, high = zip(self.ranges, earlier.ranges)
        return type(self)(
            self.means,
            self.least.lerp(earlier.least, share),
            torch.stack([torch.fmin(*low), torch.fmax(*high)]),
        )

    def flags(self, fuzzifier: Fuzzifier, x: Tensor) -> Tensor:
        """End sets saturate, so a value more than the whole range beyond it is looked for as well."""
        means, least, (low, high) = (part.to(x.device) for part in self)
        coded = torch.tensor(
            [isinstance(column, Categories) for column in fuzzifier.built_with], device=x.device
        )
        span = torch.where(coded | (high <= low), torch.inf, high - low)
        parts = x.split(CHUNK_CELLS // max(means.shape) + 1)
        return torch.cat(
            [
                (direction_cosine(fuzzifier(p), means).amax(1) < least - 1e-5)
                | ((p < low - span) | (p > high + span)).any(1)
                for p in parts
            ]
        )
