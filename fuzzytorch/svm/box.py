"""What the solver is asked, and what it holds as it goes. Each line is a problem on the same rows."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

FREE = 0.0
NO_LIMIT = 1e30  # the box of a hard margin, in which the solver never gets near the wall


class Box(NamedTuple):
    """Minimise `|w|^2 / 2 + ridge b^2 / 2 + sum_i loss_i`, with `formulas.loss`, in float64."""

    targets: Tensor  # (problems, rows), as are the next two
    low: Tensor
    high: Tensor
    epsilon: float = 0.0
    ridge: float = FREE
    hard: bool = False

    def take(self, problems: Any) -> Self:
        return type(self)(*(pick(part, problems) for part in self[:3]), *self[3:])  # type: ignore[call-arg]


class Point(NamedTuple):
    weights: Tensor  # (problems, features); on a Gram matrix, a coefficient for each row
    intercepts: np.ndarray
    alphas: Tensor  # (problems, rows)
    sigmas: np.ndarray  # the augmented Lagrangian's penalty; 0 until Newton's method has run

    def take(self, problems: Any) -> Self:
        return type(self)(*(pick(part, problems) for part in self))

    def put(self, problems: np.ndarray, part: Self) -> None:
        lines = slice(None) if len(problems) == len(self.sigmas) else problems
        for whole, values in zip(self, part):
            whole[lines] = values  # type: ignore[index]


def pick(values: Any, problems: Any) -> Any:
    """Those lines, which are in order; the very same array if that is all of them."""
    return (
        values
        if not isinstance(problems, slice) and len(problems) == len(values)
        else values[problems]
    )


def on_host(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()


def column(values: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(values[:, None]).to(like.device)


def for_classes(signs: Tensor, limits: Tensor, ridge: float, hard: bool) -> Box:
    """`signs` is (problems, rows) of truth; `limits` is C times each row's weight."""
    limits = (limits > 0).double() * NO_LIMIT if hard else limits
    high = signs * limits
    return Box(signs.double().mul_(2).sub_(1), high - limits, high, 0.0, ridge, hard)
