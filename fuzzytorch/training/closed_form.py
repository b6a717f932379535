"""The published classifier: a class's centroid is the mean of its fuzzy vectors."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.fuzzy import Fuzzifier, FuzzyProjection, Projection
from fuzzytorch.training.calibration import fit_temperature
from fuzzytorch.training.rows import Rows
from fuzzytorch.training.splits import FOLDS, folds_that_keep_every_class

CHUNK_CELLS = 1 << 19
CALIBRATION_CELLS = 1 << 21
TELLING_BATCH = 100  # rows


class ClassTotals(NamedTuple):
    """All that the closed form remembers of its rows, in float64 on the CPU."""

    sums: Tensor  # (classes, sets)
    weights: Tensor  # (classes,)
    # The weight behind its calibration. A small batch counts for less, as its estimates are biased.
    evidence: Tensor

    @classmethod
    def of(cls, fuzzifier: Fuzzifier, rows: Rows, classes: int) -> Self:
        sums = rows.x.new_zeros(classes, fuzzifier.out_features, dtype=torch.float64)
        step = CHUNK_CELLS // fuzzifier.out_features + 1
        with torch.no_grad():
            for x, labels, weights in zip(*(part.split(step) for part in rows)):
                sums.index_add_(0, labels, fuzzifier(x) * weights.double()[:, None])
        weights = torch.bincount(rows.labels.cpu(), rows.weights.cpu().double(), classes)
        return cls(sums.cpu(), weights, weights.sum() * min(1, len(rows.x) / TELLING_BATCH))

    def merged(self, other: Self) -> Self:
        return type(self)(*map(torch.add, self, other))

    def centroids(self) -> Tensor:
        """A class with no rows yet has the zero vector, on which nothing projects."""
        return self.sums / torch.where(self.weights > 0, self.weights, 1.0)[:, None]

    def state(self) -> dict[str, Tensor]:
        return {"class_sums": self.sums, "class_weights": self.weights, "evidence": self.evidence}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        weights = state["class_weights"].reshape(len(state["class_sums"]))
        return cls(state["class_sums"], weights, state.get("evidence", weights.sum()).reshape(()))


def held_out_lengths(vectors: Tensor, totals: ClassTotals, rows: Rows) -> Tensor:
    """Projections on each centroid; on a row's own, without that row, which holds it out exactly."""
    sums = totals.sums.to(vectors.device)
    lengths = vectors @ torch.nn.functional.normalize(sums, eps=1e-300).T
    others = sums[rows.labels] - rows.weights.clamp(max=1)[:, None] * vectors
    own = (vectors * torch.nn.functional.normalize(others, eps=1e-300)).sum(1)
    return lengths.scatter_(1, rows.labels[:, None], own[:, None])


def _by_row(fuzzifier: Fuzzifier, totals: ClassTotals, rows: Rows, most: int) -> list[Tensor]:
    """Held-out lengths of some rows, with their labels and weights."""
    rows = rows.thinned(most)
    lengths = held_out_lengths(fuzzifier(rows.x).double(), totals, rows)
    class_weights = totals.weights.to(lengths.device)[rows.labels]
    has_others = class_weights > rows.weights.clamp(max=1) * (1 + 1e-6)
    return [part[has_others] for part in (lengths, *rows[1:])]


def _by_fold(
    fuzzifier: Fuzzifier, totals: ClassTotals, rows: Rows, most: int, fold: Tensor
) -> list[Tensor]:
    """The same, on centroids that lack the row's whole fold."""
    parts = []
    for number in fold[fold >= 0].unique():
        held = rows.take((fold == number).nonzero()[:, 0])
        sums = totals.sums - ClassTotals.of(fuzzifier, held, len(totals.sums)).sums
        x, *rest = held.thinned(most // FOLDS)
        directions = torch.nn.functional.normalize(sums.to(x.device), eps=1e-300)
        parts.append((fuzzifier(x).double() @ directions.T, *rest))
    return [torch.cat(part) for part in zip(*parts)]


def closed_form(
    fuzzifier: Fuzzifier, totals: ClassTotals, rows: Rows, groups: np.ndarray | None
) -> FuzzyProjection:
    """The classifier for `totals`, calibrated on `rows`, which those totals include."""
    model = FuzzyProjection(
        fuzzifier, Projection.from_centroids(totals.centroids().to(fuzzifier.shifts))
    )
    most = max(CALIBRATION_CELLS // max(fuzzifier.out_features, len(totals.weights)), 100)
    held = []
    with torch.no_grad():
        if groups is not None:
            fold = folds_that_keep_every_class(rows.labels.cpu().numpy(), groups, FOLDS, 0)
            held = _by_fold(fuzzifier, totals, rows, most, torch.from_numpy(fold).to(rows.x.device))
        held = held or _by_row(fuzzifier, totals, rows, most)
    model.projection.set_temperature(fit_temperature(*held))
    return model
