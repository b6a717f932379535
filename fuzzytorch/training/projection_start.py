"""Where learning starts: the closed form, split into several prototypes by k-means."""

import torch
from torch import Tensor

from fuzzytorch.fuzzy import Fuzzifier
from fuzzytorch.training.closed_form import ClassTotals
from fuzzytorch.training.rows import Rows

SAMPLES_A_PROTOTYPE = 48
SAMPLE_CELLS = 1 << 24
K_MEANS_ROUNDS = 6


def _sample_of_each_class(
    rows: Rows, classes: int, size: int, generator: torch.Generator
) -> Tensor:
    """(classes, size) row numbers, with repeats where a class is smaller than that."""
    labels = rows.labels.cpu()
    shuffled = torch.randperm(len(labels), generator=generator)
    by_class = shuffled[labels[shuffled].argsort(stable=True)]
    counts = torch.bincount(labels, minlength=classes)[:, None]
    return by_class[counts.cumsum(0) - counts + torch.arange(size) % counts].to(rows.x.device)


def _cluster_centres(vectors: Tensor, count: int) -> Tensor:
    """k-means within each class: (classes, samples, sets) -> (classes, count, sets)."""
    centres = vectors[:, :count]
    for _ in range(K_MEANS_ROUNDS):
        closeness = vectors @ centres.mT - centres.square().sum(2)[:, None] / 2
        # Sharing a tie, which categories make common, keeps rounding from deciding it.
        members = (closeness * 50).softmax(2).mT + 1e-6
        centres = members @ vectors / members.sum(2, keepdim=True)
    return centres


@torch.no_grad()
def starting_centroids(
    fuzzifier: Fuzzifier, rows: Rows, classes: int, prototypes: int, seed: int
) -> Tensor:
    """(prototypes, classes, sets), at a length that makes the first scores neither flat nor certain."""
    if prototypes == 1:
        centroids = ClassTotals.of(fuzzifier, rows, classes).centroids()[None].to(fuzzifier.shifts)
    else:
        room = SAMPLE_CELLS // (classes * fuzzifier.out_features)
        size = max(prototypes, min(SAMPLES_A_PROTOTYPE * prototypes, room))
        sample = _sample_of_each_class(rows, classes, size, torch.Generator().manual_seed(seed))
        centroids = _cluster_centres(fuzzifier(rows.x[sample]), prototypes).transpose(0, 1)
    return torch.nn.functional.normalize(centroids, dim=2) * 2 * fuzzifier.in_features**0.5
