"""One row's share of the problem, for torch tensors, Numba vectors and Numba scalars alike.

A row has a signed multiplier a in [low, high] and a residual r = target - score. Its loss is the
largest `a r - epsilon |a|`: the hinge for a one-sided box, and epsilon-insensitive for a two-sided.
"""

from typing import Any


def multiplier(xp: Any, wish: Any, band: Any, low: Any, high: Any) -> Any:
    """`wish`, moved `band` towards 0 and clipped to the box; and whether it is free to follow."""
    moved = wish - xp.minimum(xp.maximum(wish, -band), band)
    return xp.minimum(xp.maximum(moved, low), high), (moved > low) & (moved < high) & (
        xp.abs(wish) >= band
    )


def loss(xp: Any, residual: Any, epsilon: Any, low: Any, high: Any) -> Any:
    excess = residual - xp.minimum(xp.maximum(residual, -epsilon), epsilon)
    return xp.maximum(excess * high, excess * low)


def earned(xp: Any, residual: Any, epsilon: Any, alpha: Any) -> Any:
    """What the loss is the largest of. The two differ by this row's share of the duality gap."""
    return alpha * residual - epsilon * xp.abs(alpha)


def far_enough(slope: Any, curvature: Any, step: Any, first: Any) -> Any:
    """Whether a line search may stop. A gentle uphill slope can still lie far past the minimum."""
    return (first >= 0) | (
        (slope >= 0.02 * first) & (slope <= -0.02 * first) & (slope <= 0.1 * step * curvature)
    )


def next_step(xp: Any, step: Any, slope: Any, curvature: Any, short: Any, long: Any) -> Any:
    """Newton's guess at where the slope is 0, kept between steps known to be too short and too long."""
    short, long = xp.where(slope < 0, step, short), xp.where(slope < 0, long, step)
    guess = xp.minimum(step - slope / (curvature + 1e-300), 10 * step)
    fallback = xp.where(short > 0, (short + long) / 2, long / 8)
    return xp.where((guess > short) & (guess < long), guess, fallback), short, long
