"""Cosines between the class centroids of groups, for many resamples at once.

Tensors are (round, group, other group, class, other class), or leading parts of that; NaN marks
what is not available.
"""

from typing import NamedTuple

import torch
from torch import Tensor

TINY = 1e-10  # a squared length below this is rounding, and has no direction


class Scores(NamedTuple):
    """Means over (group, other group, class) triples, for each round."""

    accuracy: Tensor
    same: Tensor
    different: Tensor
    chance: Tensor


def centroids(sums: Tensor) -> tuple[Tensor, Tensor]:
    """From (..., sets + 1) totals: the means, and where there are any."""
    return sums[..., :-1] / sums[..., -1:].clamp(min=1e-30), sums[..., -1] > 0


def _shares(present: Tensor, like: Tensor) -> Tensor:
    return present.to(like.dtype) / present.sum(-1, keepdim=True).clamp(min=1)


def _cosines(
    products: Tensor, left_squares: Tensor, right_squares: Tensor, left: Tensor, right: Tensor
) -> Tensor:
    left_scale, right_scale = (
        torch.where(known & (squares > TINY), squares.rsqrt(), torch.nan)
        for squares, known in ((left_squares, left), (right_squares, right))
    )
    return (products * left_scale[..., None] * right_scale[..., None, :]).clamp_(-1, 1)


def _products(means: Tensor) -> Tensor:
    flat, (_, groups, classes, _) = means.flatten(1, 2), means.shape
    return (flat @ flat.mT).view(-1, groups, classes, groups, classes).transpose(2, 3)


def raw_cosines(sums: Tensor) -> Tensor:
    means, present = centroids(sums)
    squares = means.square().sum(3)
    return _cosines(
        _products(means),
        squares[:, :, None],
        squares[:, None],
        present[:, :, None],
        present[:, None],
    )


def centred_cosines(sums: Tensor) -> Tensor:
    """Each group is centred on the mean of the centroids of the classes that both groups have.

    Its mean row would depend on its mix of classes, and make equal groups look different.
    """
    means, present = centroids(sums)
    means = means - _shares(present, means)[:, :, None] @ means  # changes nothing but the rounding
    products, shared = _products(means), present[:, :, None] & present[:, None]
    shares = _shares(shared, means)
    own = products.diagonal(0, 1, 2).permute(0, 3, 1, 2)
    toward = shares @ own
    squares = (
        own.diagonal(0, 2, 3)[:, :, None] - 2 * toward + (toward * shares).sum(3, keepdim=True)
    )
    products = products - (products * shares[..., None]).sum(3, keepdim=True)
    products -= (products * shares[..., None, :]).sum(4, keepdim=True)
    enough = shared.sum(3, keepdim=True) > 1
    return _cosines(
        products,
        squares,
        squares.transpose(1, 2),
        present[:, :, None] & enough,
        present[:, None] & enough,
    )


def scores(cosines: Tensor, pairs: Tensor) -> Scores:
    """Over the (group, other group) `pairs`. A tie for the nearest class is shared."""
    cosines = cosines[:, pairs]
    same, filled = cosines.diagonal(0, 2, 3), cosines.nan_to_num(-2)
    known, rivals = ~same.isnan(), (filled > -2).sum(3)
    best = filled >= filled.amax(3, keepdim=True) - 1e-6
    others = (cosines.nansum(3) - same) / (rivals - 1)
    terms = best.diagonal(0, 2, 3) / best.sum(3), same, others, 1 / rivals
    return Scores(*(torch.where(known, term, torch.nan).nanmean((1, 2)) for term in terms))
