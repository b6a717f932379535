"""The textbook route from support vectors to the plane."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Plane(NamedTuple):
    weights: Tensor
    intercept: Tensor
    alphas: Tensor  # signed


def plane_from_support_vectors(vectors: Any, labels: Any) -> Plane:
    """Append 1 to each vector v, solve `sum_j a_j (v_j . v_i) = y_i`, and take `(w, b) = sum_j a_j v_j`.

    `vectors` is (count, features) and `labels` are -1 or 1. Appending the 1 penalises the intercept.

    >>> plane_from_support_vectors([[2, 1], [2, -1], [4, 0]], [-1, -1, 1]).alphas
    tensor([-3.2500, -3.2500,  3.5000], dtype=torch.float64)
    """
    vectors = torch.as_tensor(vectors, dtype=torch.float64)
    labels = torch.as_tensor(labels).to(vectors)
    if (
        vectors.ndim != 2
        or labels.shape != vectors.shape[:1]
        or not (labels.abs() == 1).all()
        or not vectors.isfinite().all()
    ):
        raise ValueError(
            "expected finite (count, features) vectors, and a label of -1 or 1 for each"
        )
    extended = torch.nn.functional.pad(vectors, (0, 1), value=1.0)
    # Of the vectors, since their products square the rounding.
    inverse = torch.linalg.pinv(extended)
    plane = inverse @ labels
    if not torch.allclose(extended @ plane, labels, atol=1e-6):
        raise ValueError(
            "no plane has all of these vectors on its margins, so they are not its support vectors"
        )
    return Plane(plane[:-1], plane[-1], plane @ inverse)
