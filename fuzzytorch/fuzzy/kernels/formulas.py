"""The membership formulas, written once for torch, Numba vectors and Triton.

Every set is a *profile* of the scaled distance z from its core [left, right]:

    z = (u - left) * left_rate     below the core
    z = (u - right) * right_rate   above it, and 0 inside

`xp` is the back end's namespace: `where`, `abs`, `exp2` and `log2`. Triton compiles these
functions from source, so they call nothing else and spell their constants out.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


def normalise(x: Any, origin: Any, origin_rest: Any, scale: Any) -> Any:
    """The origin comes in two parts, so that float32 input far from zero loses nothing."""
    return ((x - origin) - origin_rest) * scale


def hold(xp: Any, u: Any, low: Any, high: Any) -> Any:
    raised = xp.where(u < low, low, u)
    return xp.where(raised > high, high, raised)


def hold_gradients(xp: Any, d_held: Any, u: Any, low: Any, high: Any) -> Any:
    """The gradients of u, low and high."""
    d_u = xp.where((u < low) | (u > high), 0.0, d_held)
    return d_u, xp.where(u < low, d_held, 0.0), xp.where(u > high, d_held, 0.0)


def distance(
    xp: Any, flanked: Any, u: Any, left: Any, right: Any, left_rate: Any, right_rate: Any
) -> Any:
    """z, with the offset and rate whose product it is."""
    offset, rate = u - left, left_rate
    if flanked:
        offset = xp.where(u < left, offset, xp.where(u < right, 0.0, u - right))
        rate = xp.where(u < left, left_rate, right_rate)
    return offset * rate, offset, rate


def distance_gradients(
    xp: Any, flanked: Any, d_z: Any, u: Any, left: Any, right: Any, offset: Any, rate: Any
) -> Any:
    """The gradients of u, left, right, left_rate and right_rate, from that of z."""
    d_u, d_rate = d_z * rate, d_z * offset
    d_left, d_right, d_left_rate, d_right_rate = -d_u, d_u, d_rate, d_rate
    if flanked:  # otherwise the two right-hand gradients are to be ignored
        d_u = xp.where((u < left) | (u >= right), d_u, 0.0)
        d_left, d_right = xp.where(u < left, -d_u, 0.0), xp.where(u < left, 0.0, -d_u)
        d_left_rate, d_right_rate = xp.where(u < left, d_rate, 0.0), xp.where(u < left, 0.0, d_rate)
    return d_u, d_left, d_right, d_left_rate, d_right_rate


def gaussian(xp: Any, z: Any, power: Any) -> Any:
    return xp.exp2(z * -0.7213475204444817 * z)  # exp(-z^2 / 2)


def gaussian_slope(xp: Any, z: Any, power: Any, grade: Any) -> Any:
    return -z * grade


def linear(xp: Any, z: Any, power: Any) -> Any:
    return xp.where(xp.abs(z) < 1.0, 1.0 - xp.abs(z), 0.0)


def linear_slope(xp: Any, z: Any, power: Any, grade: Any) -> Any:
    return xp.where((xp.abs(z) < 1.0) & (z != 0.0), -z / xp.abs(z), 0.0)


def spline(xp: Any, z: Any, power: Any) -> Any:
    rest = xp.where(xp.abs(z) < 1.0, 1.0 - xp.abs(z), 0.0)
    return xp.where(rest > 0.5, 1.0 - 2.0 * z * z, 2.0 * rest * rest)


def spline_slope(xp: Any, z: Any, power: Any, grade: Any) -> Any:
    rest = xp.where(xp.abs(z) < 1.0, 1.0 - xp.abs(z), 0.0)
    return -4.0 * xp.where(rest > 0.5, z, xp.where(z < 0.0, -rest, rest))


def bell(xp: Any, z: Any, power: Any) -> Any:
    """1 / (1 + |z|^(2 power))."""
    off_centre = xp.abs(z) > 1e-18
    exponent = 2.0 * power * xp.log2(xp.where(off_centre, xp.abs(z), 1.0))
    return xp.where(
        off_centre, 1.0 / (1.0 + xp.exp2(xp.where(exponent > 60.0, 60.0, exponent))), 1.0
    )


def bell_slope(xp: Any, z: Any, power: Any, grade: Any) -> Any:
    return -2.0 * power * grade * (1.0 - grade) / xp.where(xp.abs(z) > 1e-18, z, 1.0)


def bell_power_slope(xp: Any, z: Any, power: Any, grade: Any) -> Any:
    size = xp.where(xp.abs(z) > 1e-18, xp.abs(z), 1.0)
    return xp.log2(size) * -1.3862943611198906 * grade * (1.0 - grade)  # 2 ln 2


def logistic(xp: Any, z: Any, power: Any) -> Any:
    exponent = z * -1.4426950408889634  # log2 e
    return 1.0 / (1.0 + xp.exp2(xp.where(exponent > 60.0, 60.0, exponent)))


def logistic_slope(xp: Any, z: Any, power: Any, grade: Any) -> Any:
    return grade * (1.0 - grade)


def crisp(xp: Any, z: Any, power: Any) -> Any:
    return xp.where(z == 0.0, z + 1.0, 0.0)


class Profile(NamedTuple):
    """A grade as a function of z, and its derivatives; None stands for zero."""

    grade: Callable[..., Any]
    slope: Callable[..., Any] | None = None
    power_slope: Callable[..., Any] | None = None
    flanked: bool = False  # False: no core, and `left_rate` serves both sides


PROFILES = {
    "gaussian": Profile(gaussian, gaussian_slope),
    "gaussian2": Profile(gaussian, gaussian_slope, flanked=True),
    "linear": Profile(linear, linear_slope, flanked=True),
    "spline": Profile(spline, spline_slope, flanked=True),
    "bell": Profile(bell, bell_slope, bell_power_slope),
    "logistic": Profile(logistic, logistic_slope),
    "crisp": Profile(crisp),
}
