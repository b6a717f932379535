"""The loss that learns sets and prototypes, for several candidate models at once."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from fuzzytorch.fuzzy import Fuzzifier, FuzzyProjection, Projection
from fuzzytorch.fuzzy.kernels.layout import MOST_GRADED
from fuzzytorch.training.loop import BETAS, EPSILON, Objective, Step
from fuzzytorch.training.projection_prior import TINY, Freedom, Prior
from fuzzytorch.training.rows import Rows

CENTROID_RATE = 0.5  # in score units, shared among the columns
SET_RATE = 0.03  # in widths
SET_FREEDOM = 0.1  # prior variance of a set's shift, in widths, and of its log stretch
# A soft maximum lets every prototype learn at first; it ends close to the hard one that predicts.
FIRST_SHARPNESS, LAST_SHARPNESS = 0.5, 8.0
# Stored fuzzy vectors beat the fused kernel where the sets stand still, or the outputs are many.
WIDE_OUTPUT, MOST_STORED_GRADES = 80, 1 << 24


def _worth_storing(fuzzifier: Fuzzifier, rows: int) -> bool:
    """Not where most sets are categories so many that the kernels look them up."""
    graded = sum(len(names) for names in fuzzifier.set_names if len(names) <= MOST_GRADED)
    return fuzzifier.out_features <= min(2 * graded, MOST_STORED_GRADES // rows)


def _kernels(name: str) -> Any:
    """Only training on the CPU loads them."""
    return import_module(f"fuzzytorch.training.kernels.{name}")


class ProjectionObjective(Objective):
    """Cross-entropy, plus priors that pull classes together and sets towards their start.

    `centroids` is (prototypes, classes, heads, sets). Heads are separate models on the same sets,
    each with its own `Freedom` and the rows that its line of `seen`, (heads, rows), marks. One wide
    kernel call costs little more than a narrow one.

    A head's prototypes are all used at their mean length, which serves as 1 / temperature. That
    keeps a step of the optimiser the same size in scores however sharp the model becomes.
    """

    def __init__(
        self,
        fuzzifier: Fuzzifier,
        centroids: Tensor,
        rows: Rows,
        freedoms: Sequence[Freedom],
        seen: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.fuzzifier, self.centroids = fuzzifier, nn.Parameter(centroids.contiguous().clone())
        self.data, self.rows = rows, len(rows.x)
        weights = rows.weights[None] if seen is None else rows.weights * seen
        self.row_weights = (weights / weights.mean(1, keepdim=True)).to(centroids)
        self.prior = Prior(fuzzifier.placed, freedoms).to(centroids)
        fixed = not fuzzifier.shifts.requires_grad
        self.vectors = fuzzifier(rows.x) if fixed and _worth_storing(fuzzifier, self.rows) else None

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups = [
            {"params": [self.centroids], "lr": CENTROID_RATE / self.fuzzifier.in_features**0.5}
        ]
        if self.fuzzifier.shifts.requires_grad:
            decay = 1 / (SET_FREEDOM * self.rows)
            groups.append(
                {"params": list(self.fuzzifier.parameters()), "lr": SET_RATE, "weight_decay": decay}
            )
        return groups

    def weight(self) -> Tensor:
        lengths = torch.linalg.vector_norm(self.centroids, dim=3, keepdim=True) + TINY
        return self.centroids * (lengths.mean((0, 1)) / lengths)

    def multiplies_vectors(self, batch_size: int) -> bool:
        """Whether a batch's fuzzy vectors are made whole, and not inside the fused kernel."""
        wide = self.centroids.shape[:3].numel() >= WIDE_OUTPUT
        return self.vectors is not None or (wide and _worth_storing(self.fuzzifier, batch_size))

    def sharpness(self, progress: float) -> float:
        return FIRST_SHARPNESS * (LAST_SHARPNESS / FIRST_SHARPNESS) ** progress

    def _suits_kernels(self) -> bool:
        narrow = self.centroids.dtype is self.fuzzifier.shifts.dtype is torch.float32
        return narrow and self.fuzzifier._backend_for(self.centroids) == "numba"

    def stepper(self) -> Step:
        return _kernels("steps").Steps(self).take if self._suits_kernels() else super().stepper()

    def loss_function(self) -> Callable[[Tensor, float], Tensor]:
        return (
            _kernels("steps").Steps(self).loss if self._suits_kernels() else super().loss_function()
        )

    def optimiser(self) -> torch.optim.Optimizer:
        if not self._suits_kernels():
            return super().optimiser()
        return _kernels("adam").Adam(self.parameter_groups(), betas=BETAS, eps=EPSILON)

    def scores(self, batch: Tensor, weight: Tensor) -> Tensor:
        """(prototypes, classes, heads, rows): with rows last, the reductions that follow vectorise."""
        matrix = weight.flatten(0, 2)
        if self.vectors is not None:
            scores = matrix @ self.vectors.index_select(0, batch).T
        elif self.multiplies_vectors(len(batch)):
            scores = matrix @ self.fuzzifier(self.data.x.index_select(0, batch)).T
        else:
            scores = self.fuzzifier.linear(
                self.data.x.index_select(0, batch), matrix
            ).T.contiguous()
        return scores.view(*weight.shape[:3], -1)

    def forward(self, batch: Tensor, progress: float) -> Tensor:
        weight = self.weight()
        prototypes, _, heads, _ = weight.shape
        if prototypes == 1:
            scores = self.scores(batch, weight).squeeze(0)
        else:
            scores = _SoftMaximum.apply(self.scores(batch, weight), self.sharpness(progress))
        labels = self.data.labels.index_select(0, batch).expand(1, heads, -1)
        fit = (
            scores.log_softmax(0).gather(0, labels) * self.row_weights.index_select(1, batch)
        ).mean()
        return self.prior(weight) / self.rows - fit

    def model(self) -> FuzzyProjection:
        """The first head, with unit prototypes."""
        weight = self.weight().detach()[:, :, 0].transpose(0, 1)
        length = torch.linalg.vector_norm(weight, dim=2).max().item() or 1.0
        return FuzzyProjection(
            self.fuzzifier, Projection.from_centroids(weight / length, 1 / length)
        )


class _SoftMaximum(torch.autograd.Function):
    """logsumexp(sharpness * scores, 0) / sharpness, with one exponential where torch takes two."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, sharpness: float) -> Tensor:
        best = scores.amax(0)
        # The floor keeps losing prototypes from making slow subnormal numbers.
        shares = (scores - best).mul_(sharpness).clamp_(min=-20).exp_()
        total = shares.sum(0)
        ctx.save_for_backward(shares, total)
        return best.add_(total.log(), alpha=1 / sharpness)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        shares, total = ctx.saved_tensors
        return shares * (gradient / total), None
