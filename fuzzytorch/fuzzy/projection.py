"""Matching by direction cosine, and classification by projection on unit centroids."""

import math
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm

from fuzzytorch.backend.memo import Memo, held
from fuzzytorch.backend.memory import empty_like
from fuzzytorch.backend.recording import is_recorded
from fuzzytorch.fuzzy.fuzzifier import Fuzzifier


def _directions(vectors: Tensor) -> Tensor:
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    largest = vectors.detach().abs().amax(-1, keepdim=True)
    scaled = vectors / torch.where(largest > 0, largest, 1.0)
    return scaled / torch.where(largest > 0, vector_norm(scaled, dim=-1, keepdim=True), 1.0)


def _ordinary(lengths: Tensor) -> bool:
    if type(lengths) is not Tensor or not lengths.numel():  # a fake tensor has no values
        return False
    least, most = lengths.aminmax()
    return least.item() > 1e-12 and most.item() < 1e12


def _cosines(a: Tensor, b: Tensor) -> Tensor:
    """Where it is free to look at the lengths, and none is extreme, only the smaller arrays are scaled."""
    if a.is_cpu and not is_recorded():
        across, down = vector_norm(b, 2, -1, True), vector_norm(a, 2, -1, True)
        if _ordinary(down) and _ordinary(across):
            (rows, width), columns = a.shape[-2:], b.shape[-2]
            late = columns < width, rows < width
            large = a.ndim == b.ndim == 2 and rows * columns > 1 << 20
            learning = down.requires_grad or across.requires_grad
            out = empty_like(a, rows, columns) if large and not learning else None
            out = torch.matmul(
                a if late[0] else a / down, (b if late[1] else b / across).mT, out=out
            )
            out = out.div_(down) if late[0] else out
            return out.div_(across.mT) if late[1] else out
    return _directions(a) @ _directions(b).mT


def _tiny(dtype: torch.dtype) -> float:
    """Too small to change a real length, and enough to keep a zero vector's gradient finite."""
    return 1e-4 if dtype == torch.float16 else 1e-18


def direction_cosine(a: Tensor, b: Tensor) -> Tensor:
    """The cosine between every row of `a`, (..., n, d), and of `b`, (..., m, d): (..., n, m).

    It lies in -1..1 at any magnitude, and is 0 for a zero vector.

    >>> direction_cosine(torch.tensor([[3.0, 4.0]]), torch.tensor([[1.0, 0.0], [0.0, 0.0]]))
    tensor([[0.6000, 0.0000]])
    """
    a, b = torch.as_tensor(a), torch.as_tensor(b)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1] or not a.shape[-1]:
        raise ValueError(f"expected (n, d) and (m, d), not {tuple(a.shape)} and {tuple(b.shape)}")
    result = torch.promote_types(a.dtype, b.dtype)
    working = torch.promote_types(result, torch.float32)
    casting = torch.is_autocast_enabled(a.device.type)
    with torch.autocast(a.device.type, enabled=False) if casting else nullcontext():
        sides = (a, b) if a.dtype is working is b.dtype else (a.to(working), b.to(working))
        cosine = _cosines(*sides).clamp_(-1.0, 1.0)
    return cosine.to(result) if result is not working and result.is_floating_point else cosine


class Projection(nn.Module):
    """Class scores for any vectors v: (..., features) -> (..., classes).

    A class's projection length is `max_p v . g_p / |g_p|` over its prototypes g_p. Its score is
    that length over one shared, learnable temperature, ready for softmax or cross-entropy.
    """

    def __init__(self, features: int, classes: int, prototypes: int = 1) -> None:
        super().__init__()
        if min(features, classes, prototypes) < 1:
            raise ValueError("features, classes and prototypes must each be at least 1")
        self.centroids = nn.Parameter(torch.rand(classes, prototypes, features) / features**0.5)
        self.log_temperature = nn.Parameter(torch.zeros(()))
        self.offsets: Tensor | None  # log class weights, which are added to the scores
        self.register_buffer("offsets", None)
        self._memo = Memo()

    @classmethod
    def from_centroids(cls, centroids: Tensor, temperature: float = 1.0) -> "Projection":
        """From (classes, features) or (classes, prototypes, features) vectors, which are copied."""
        centroids = centroids[:, None] if centroids.ndim == 2 else centroids
        with torch.random.fork_rng([]):
            projection = cls(1, 1)
        projection.centroids = nn.Parameter(centroids.detach().clone().contiguous())
        projection.log_temperature = nn.Parameter(centroids.new_tensor(math.log(temperature)))
        return projection

    @property
    def temperature(self) -> Tensor:
        return self.log_temperature.clamp(-20, 20).exp()

    def set_temperature(self, temperature: float) -> None:
        with torch.no_grad():
            self.log_temperature.fill_(math.log(temperature))

    @property
    def prototypes(self) -> int:
        return held(self, "centroids").shape[1]

    def directions(self) -> Tensor:
        """The unit prototypes, (classes * prototypes, features), a class at a time."""
        return self._directions_over(1.0)

    def weight(self) -> Tensor:
        """The matrix that takes a vector to the score of every prototype."""
        return self._directions_over(self.temperature)

    def _shared_weight(self) -> Tensor:
        return self._memo(self.weight, held(self, "centroids"), held(self, "log_temperature"))

    def forward(self, vectors: Tensor) -> Tensor:
        return self.with_offsets(self._best(vectors, self._shared_weight()))

    def with_offsets(self, scores: Tensor) -> Tensor:
        offsets = self._buffers["offsets"]
        return scores if offsets is None else scores + offsets

    def project(self, vectors: Tensor) -> Tensor:
        """Projection lengths: the scores before the temperature."""
        return self._best(vectors, self.directions())

    def extra_repr(self) -> str:
        classes, prototypes, features = self.centroids.shape
        return f"features={features}, classes={classes}, prototypes={prototypes}"

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        if self.offsets is None and f"{prefix}offsets" in state:
            self.offsets = self.centroids.new_zeros(len(self.centroids))
        super()._load_from_state_dict(state, prefix, *rest)

    def _directions_over(self, divisor: Tensor | float) -> Tensor:
        centroids = self.centroids
        length = vector_norm(centroids, dim=2, keepdim=True) + _tiny(centroids.dtype)
        return (centroids / (length * divisor)).flatten(0, 1)

    def _best(self, vectors: Tensor, weight: Tensor) -> Tensor:
        if vectors.ndim == 0 or vectors.shape[-1] != weight.shape[1]:
            raise ValueError(
                f"vectors must be (..., {weight.shape[1]}), not {tuple(vectors.shape)}"
            )
        scores = nn.functional.linear(vectors.to(weight.dtype), weight)
        return (
            scores if self.prototypes == 1 else scores.unflatten(-1, (-1, self.prototypes)).amax(-1)
        )


def _has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
    )


class FuzzyProjection(nn.Module):
    """`projection(fuzzifier(x))` in one fused kernel: raw rows -> (..., classes) scores.

    >>> model = FuzzyProjection(Fuzzifier(4, sets=3), classes=2)
    >>> model(torch.randn(10, 4)).shape
    torch.Size([10, 2])
    """

    def __init__(
        self, fuzzifier: Fuzzifier, classes: int | Projection, prototypes: int = 1
    ) -> None:
        super().__init__()
        if not isinstance(classes, Projection):
            classes = Projection(fuzzifier.out_features, classes, prototypes).to(fuzzifier.shifts)
        elif prototypes not in (1, classes.prototypes):
            raise ValueError(
                f"the Projection has {classes.prototypes} prototypes, not {prototypes}"
            )
        self.fuzzifier, self.projection = fuzzifier, classes

    def forward(self, x: Tensor) -> Tensor:
        fuzzifier, projection = held(self, "fuzzifier"), held(self, "projection")
        if _has_hooks(fuzzifier) or _has_hooks(projection):  # which run only if it is called
            return projection(fuzzifier(x))
        return projection.with_offsets(
            fuzzifier.linear(x, projection._shared_weight(), projection.prototypes)
        )

    def project(self, x: Tensor) -> Tensor:
        """Projection lengths: the scores before the temperature."""
        return self.fuzzifier.linear(x, self.projection.directions(), self.projection.prototypes)
