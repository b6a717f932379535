"""One temperature, shared by all classes, so that calibrating changes no prediction."""

import math

import torch
from torch import Tensor

NEWTON_STEPS = 40


def fit_temperature(scores: Tensor, labels: Tensor, weights: Tensor | None = None) -> float:
    """The T at which softmax(scores / T) best predicts `labels`, for (rows, classes) scores.

    One imagined row of evenly spread label keeps T above 0 when no row is wrong.
    """
    scores = scores.double() - scores.double().amax(1, keepdim=True)
    spread = -scores.mean().item() if len(scores) else 0.0
    if not spread > 0:
        return 1.0
    weights = scores.new_ones(len(scores)) if weights is None else weights.double()
    doubt = 1 / (weights[weights > 0].clamp(min=1).sum().item() + 2)  # a weight of 2 is two rows
    scores, weights = scores / spread, weights / weights.sum()
    target = weights @ torch.lerp(scores.gather(1, labels[:, None])[:, 0], scores.mean(1), doubt)
    low, high, log_sharpness = -7.0, 14.0, 0.0
    for _ in range(NEWTON_STEPS):
        sharpness = math.exp(log_sharpness)
        weighted = (scores * sharpness).softmax(1) * scores
        mean = weighted.sum(1)
        slope = (weights @ mean - target).item()
        curvature = sharpness * (weights @ ((weighted * scores).sum(1) - mean**2)).item()
        low, high = (low, log_sharpness) if slope > 0 else (log_sharpness, high)
        step = -slope / curvature if curvature > 0 else math.inf
        if abs(step) < 1e-10:
            break
        log_sharpness = (
            log_sharpness + step if low < log_sharpness + step < high else (low + high) / 2
        )
    return spread / math.exp(log_sharpness)
