"""The published classifier: a class's centroid is the mean of its fuzzy vectors."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from fuzzytorch.fuzzy import Fuzzifier, FuzzyProjection, Projection
from fuzzytorch.training.calibration import fit_temperature
from fuzzytorch.training.rows import Rows

CHUNK_CELLS = 1 << 19
CALIBRATION_CELLS = 1 << 21


class ClassTotals(NamedTuple):
    """All that the closed form remembers of its rows, in float64 on the CPU."""

    sums: Tensor  # (classes, sets)
    weights: Tensor  # (classes,)

    @classmethod
    def of(cls, fuzzifier: Fuzzifier, rows: Rows, classes: int) -> Self:
        sums = rows.x.new_zeros(classes, fuzzifier.out_features, dtype=torch.float64)
        step = CHUNK_CELLS // fuzzifier.out_features + 1
        with torch.no_grad():
            for x, labels, weights in zip(*(part.split(step) for part in rows)):
                sums.index_add_(0, labels, fuzzifier(x) * weights.double()[:, None])
        weights = torch.bincount(rows.labels.cpu(), rows.weights.cpu().double(), classes)
        return cls(sums.cpu(), weights)

    def merged(self, other: Self) -> Self:
        return type(self)(self.sums + other.sums, self.weights + other.weights)

    def centroids(self) -> Tensor:
        """A class with no rows yet has the zero vector, on which nothing projects."""
        return self.sums / torch.where(self.weights > 0, self.weights, 1.0)[:, None]

    def state(self) -> dict[str, Tensor]:
        return {"class_sums": self.sums, "class_weights": self.weights}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        return cls(state["class_sums"], state["class_weights"].reshape(len(state["class_sums"])))


def held_out_lengths(vectors: Tensor, totals: ClassTotals, rows: Rows) -> Tensor:
    """Projections on each centroid; on a row's own, without that row, which holds it out exactly."""
    sums = totals.sums.to(vectors.device)
    lengths = vectors @ torch.nn.functional.normalize(sums, eps=1e-300).T
    others = sums[rows.labels] - rows.weights.clamp(max=1)[:, None] * vectors
    own = (vectors * torch.nn.functional.normalize(others, eps=1e-300)).sum(1)
    return lengths.scatter_(1, rows.labels[:, None], own[:, None])


def closed_form(fuzzifier: Fuzzifier, totals: ClassTotals, rows: Rows) -> FuzzyProjection:
    """The classifier for `totals`, calibrated on `rows`, which those totals include."""
    model = FuzzyProjection(
        fuzzifier, Projection.from_centroids(totals.centroids().to(fuzzifier.shifts))
    )
    width = max(fuzzifier.out_features, len(totals.weights))
    rows = rows.thinned(max(CALIBRATION_CELLS // width, 100))
    with torch.no_grad():
        lengths = held_out_lengths(fuzzifier(rows.x).double(), totals, rows)
        has_others = totals.weights.to(lengths.device)[rows.labels] > rows.weights.clamp(max=1) * (
            1 + 1e-6
        )
        temperature = fit_temperature(
            lengths[has_others], rows.labels[has_others], rows.weights[has_others]
        )
    model.projection.set_temperature(temperature)
    return model
