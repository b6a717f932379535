"""Support vector machines as modules, and the loss that trains a linear one end to end."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from fuzzytorch.backend.memory import empty_like
from fuzzytorch.backend.recording import is_recorded
from fuzzytorch.svm import planes
from fuzzytorch.svm.designs import CHUNK_CELLS, SMALL_CELLS, Dense, Sparse, design_of
from fuzzytorch.svm.similarity import (
    is_fused,
    rbf,
    rbf_by_differences,
    rbf_of_rows,
    repays_a_copy,
    takes_differences,
)

FEW_ROWS = 8  # so few are compared sooner than the support vectors are centred


def _checked(targets: Tensor, classes: int) -> Tensor:
    least, most = -1 if classes == 1 else 0, max(classes - 1, 1)
    if not (compiling := torch.compiler.is_compiling()) and not targets.is_floating_point():
        low, high = targets.aminmax()
        if least <= low.item() and high.item() <= most:
            return targets
    values = targets.double()
    nearest = values.nan_to_num().round().clamp(least, most)
    wanted = "targets must be " + (
        "-1 and 1, or 0 and 1" if classes == 1 else "class numbers from 0"
    )
    if compiling:  # a graph cannot branch on values, and may use the targets before it asserts
        torch._assert_async((values == nearest).all(), wanted)
        return nearest
    if (bad := values != nearest).any():
        raise ValueError(f"{wanted}{f' to {most}' * (classes > 1)}, not {targets[bad][0].item()}")
    return targets


def _checked_weights(weights: Tensor, rows: int) -> Tensor:
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must be ({rows},), not {tuple(weights.shape)}")
    if not is_recorded() and not (weights >= 0).all():
        raise ValueError("sample_weight must not be negative or NaN")
    return weights if weights.is_floating_point() else weights.float()


def hinge_loss(
    scores: Tensor,
    targets: Tensor,
    *,
    squared: bool = False,
    multiclass: Literal["ovr", "crammer_singer"] = "ovr",
    sample_weight: Tensor | None = None,
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> Tensor:
    """`max(0, 1 - y f)` for (rows,) or (rows, 1) scores, where a target above 0 is positive.

    For (rows, classes) scores and class numbers, it is summed over each class against the rest, or
    with "crammer_singer" taken on the lead of the right class over its best rival.

    >>> hinge_loss(torch.tensor([2.0, 0.5]), torch.tensor([1, -1]))
    tensor(0.7500)
    """
    if multiclass not in ("ovr", "crammer_singer") or reduction not in ("mean", "sum", "none"):
        raise ValueError(
            "multiclass must be 'ovr' or 'crammer_singer', and reduction 'mean', 'sum' or 'none'"
        )
    scores = scores[:, None] if scores.ndim == 1 else scores
    if scores.ndim != 2 or targets.shape != scores.shape[:1]:
        raise ValueError(
            "expected (rows,) or (rows, classes) scores and (rows,) targets, not "
            f"{tuple(scores.shape)} and {tuple(targets.shape)}"
        )
    classes = scores.shape[1]
    targets = _checked(targets, classes) if len(targets) else targets
    if classes == 1:
        short = 1 - torch.where(targets[:, None] > 0, scores, -scores)
    elif multiclass == "ovr":
        signs = torch.ones(scores.shape, dtype=scores.dtype, device=scores.device)
        short = scores * signs.scatter_(1, targets.long().unsqueeze(1), -1) + 1
    else:
        right = targets[:, None] == torch.arange(classes, device=scores.device)
        rival = scores.masked_fill(right, -torch.inf).amax(1, keepdim=True)
        short = 1 + (rival - scores.where(right, 0).sum(1, keepdim=True))
    losses = short.relu().square() if squared else short.relu()
    if sample_weight is None and reduction != "none":
        return losses.mean() * losses.shape[1] if reduction == "mean" else losses.sum()
    losses = losses.sum(1)
    if sample_weight is not None:
        weights = _checked_weights(torch.as_tensor(sample_weight), len(losses))
        usual = weights.mean() if reduction == "mean" else weights.new_ones(())
        losses = losses * (weights / usual.where(usual > 0, 1))
    return losses if reduction == "none" else getattr(losses, reduction)()


class LinearSVM(nn.Module):
    """`w . x + b`: (..., features) -> (...,) for two classes, and otherwise (..., classes).

    >>> svm = LinearSVM(3)
    >>> svm.objective(torch.ones(4, 3), torch.tensor([1, 1, 0, 1]), C=0.5).item()
    2.0
    """

    def __init__(self, features: int, classes: int = 2) -> None:
        super().__init__()
        if features < 1 or classes < 2:
            raise ValueError("a LinearSVM needs at least one feature and two classes")
        lines = 1 if classes == 2 else classes
        self.weight = nn.Parameter(torch.zeros(lines, features))
        self.bias = nn.Parameter(torch.zeros(lines))

    @classmethod
    def from_planes(cls, weights: Tensor, intercepts: Tensor) -> Self:
        """From (lines, features) weights, such as those of `solve`, which are copied."""
        svm = cls(1)
        svm.weight, svm.bias = (
            nn.Parameter(part.detach().clone()) for part in (weights, intercepts)
        )
        return svm

    @property
    def in_features(self) -> int:
        return self.weight.shape[1]

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if x.shape[-1:] != weight.shape[1:]:
            raise ValueError(f"x must be (..., {weight.shape[1]}), not {tuple(x.shape)}")
        plain = torch.is_grad_enabled() or torch.compiler.is_compiling() or x.ndim != 2
        if x.layout == torch.strided and (plain or x.dtype == weight.dtype or is_recorded()):
            scores = nn.functional.linear(x.to(weight.dtype), weight, self.bias)
        elif plain:
            scores = x.to(weight.dtype) @ weight.T + self.bias
        else:
            return self.infer(x).contiguous()
        return scores[..., 0] if len(weight) == 1 else scores

    def infer(self, x: Tensor) -> Tensor:
        """`forward` under `no_grad` for (rows, features), in whichever layout is quickest."""
        scores = planes.scores(x, self.weight, self.bias)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def penalty(self) -> Tensor:
        """|w|^2 / 2; the intercept is free."""
        return self.weight.square().sum() / 2

    def objective(self, x: Tensor, targets: Tensor, C: float = 1.0, **options: Any) -> Tensor:
        """`penalty() + C * sum of hinge_loss`, which is what `solve` minimises."""
        return self.penalty() + C * hinge_loss(self(x), targets, reduction="sum", **options)

    def extra_repr(self) -> str:
        return f"features={self.weight.shape[1]}, lines={len(self.weight)}"


class KernelSVM(nn.Module):
    """`sum_j a_j exp(-gamma |x - v_j|^2) + b` over the support vectors v_j."""

    vectors: Tensor

    def __init__(self, vectors: Tensor, alphas: Tensor, intercepts: Tensor, gamma: float) -> None:
        super().__init__()
        # torch cannot copy a module that holds a CSR tensor.
        self.register_buffer(
            "vectors", vectors if vectors.layout == torch.strided else vectors.to_sparse_coo()
        )
        self.head, self.gamma = LinearSVM.from_planes(alphas, intercepts), gamma

    def likeness(self, x: Tensor) -> Iterator[Tensor]:
        """The kernel between rows and support vectors, some rows at a time."""
        vectors, rows = self.vectors, None if x.layout == torch.strided else design_of(x)
        if x.ndim != 2 or x.shape[1] != vectors.shape[1]:
            raise ValueError(f"x must be (rows, {vectors.shape[1]}), not {tuple(x.shape)}")
        if x.requires_grad and torch.is_grad_enabled():
            vectors = vectors.to_dense().double()
            centre = vectors.sum(0) / max(len(vectors), 1)
            own, others = x.to_dense().double() - centre, vectors - centre
            squares = (
                own.square().sum(1, keepdim=True) + others.square().sum(1) - 2 * own @ others.T
            )
            yield (-self.gamma * squares).exp()
            return
        dense = rows is None and vectors.layout == torch.strided
        if dense and len(x) <= FEW_ROWS and takes_differences(vectors):
            yield rbf_by_differences(x.detach(), vectors, self.gamma)
            return
        held = (
            Dense(vectors, centred=True, copied=repays_a_copy(len(x), vectors.shape[1]))
            if vectors.layout == torch.strided
            else Sparse(vectors, centred=True)
        )
        sparse = isinstance(held, Sparse) and is_fused(held) and not held.centre.any()
        if rows and sparse and len(x) > 1:
            for part in np.array_split(np.arange(len(x)), len(x) * held.rows // SMALL_CELLS + 1):
                out = empty_like(held.centre, len(part), held.rows)
                yield rbf_of_rows(rows, part, held, self.gamma, out)
            return
        step = CHUNK_CELLS[x.device.type] // max(vectors.shape) + 16
        for start in range(0, max(len(x), 1), step):
            block = (
                rows.block(slice(start, start + step)) if rows else x[start : start + step]
            ).detach() - held.centre
            yield rbf(block, held, self.gamma)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.head(block) for block in self.likeness(x)]
        return parts[0] if len(parts) == 1 else torch.cat(parts)
