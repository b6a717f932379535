"""Placing a column's sets where its data lie."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np

from fuzzytorch.fuzzy.sets import Categories, FuzzySet, Partition, UserProfile, profile_of

AUTO_SETS = 5
FEW_VALUES = 10
MOST_SETS = 1000
# The share of rows beyond each end peak: outliers should not claim a set.
TAIL = 0.01

ShapeChoice = str | UserProfile
SetsChoice = int | Literal["auto"] | Sequence[FuzzySet] | Partition | Categories


class Shape(NamedTuple):
    """How to size a profile between neighbouring peaks, in shares of the gap between them."""

    profile: str | UserProfile
    width: float
    core: float = 0.0
    direction: int = 0  # 1: sets rise and stay up; -1: they fall and stay down
    power: float = 1.0


SHAPES = {
    "gaussian": Shape("gaussian", 0.7),
    "gaussian2": Shape("gaussian2", 0.5, core=0.1),
    "triangle": Shape("linear", 1.0),
    "trapezoid": Shape("linear", 0.7, core=0.15),
    "bell": Shape("bell", 0.7, power=2.0),
    "sigmoid": Shape("logistic", 0.25, direction=1),
    "s": Shape("spline", 1.0, direction=1),
    "z": Shape("spline", 1.0, direction=-1),
    "pi": Shape("spline", 0.7, core=0.15),
}


def narrowest(profile: str | UserProfile) -> float:
    """The least width that leaves no value uncovered, as a share of the span that it bridges.

    A flank bridges the gap to its neighbour's core; a symmetric set, both gaps together.
    """
    return 0.6 if profile in ("linear", "spline") else 1 / 16


def shape_named(shape: ShapeChoice) -> Shape:
    if callable(shape):
        return Shape(shape, 0.7)
    if not isinstance(shape, str) or shape not in SHAPES:
        raise ValueError(f"shape must be a function or one of {list(SHAPES)}, not {shape!r}")
    return SHAPES[shape]


def around_peaks(peaks: Sequence[float], shape: Shape, constant: bool = False) -> Partition:
    """A covering partition with a set at each of the increasing `peaks`."""
    flanked, last = profile_of(shape.profile).flanked, len(peaks) - 1
    gaps = np.diff(peaks).tolist() or [math.inf]
    sets = []
    for i, peak in enumerate(peaks):
        below, above = gaps[max(i - 1, 0)], gaps[min(i, len(gaps) - 1)]
        # One end set faces the other way, or that end would have no set.
        direction = (
            -shape.direction if i == (0 if shape.direction > 0 else last) else shape.direction
        )
        if flanked:
            left = peak - shape.core * below if i > 0 else peak
            right = peak + shape.core * above if i < last else peak
            left_width = math.inf if direction < 0 else shape.width * below
            right_width = math.inf if direction > 0 else shape.width * above
        else:
            left = right = peak
            typical = shape.width * math.sqrt(below) * math.sqrt(above)
            least = 1.25 * narrowest(shape.profile) * (below + above)
            left_width = right_width = (direction or 1) * max(typical, least)
        sets.append(FuzzySet(shape.profile, left, right, left_width, right_width, shape.power))
    return Partition(tuple(sets), covering=True, constant=constant)


def _distinct(values: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    present = ~np.isnan(values)
    if weights is None:
        distinct, counts = np.unique(values[present], return_counts=True)
        return distinct, counts.astype(float)
    present &= weights > 0
    distinct, which = np.unique(values[present], return_inverse=True)
    return distinct, np.bincount(which, weights[present])


def _spread_peaks(distinct: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """Quantiles, with no single value (the zero of a mostly-zero column) taking several sets."""
    heaviest = np.sort(mass[mass > mass.sum() / count / 1000])[::-1][: count - 1]
    rests = mass.sum() - np.cumsum(np.r_[0, heaviest])
    mass = np.minimum(mass, (rests / (count - np.arange(len(rests)))).min())
    below = np.cumsum(mass) - mass / 2
    ends = np.clip(np.array([TAIL, 1 - TAIL]) * mass.sum(), below[0], below[-1])
    return np.interp(np.linspace(ends[0], ends[1], count), below, distinct)


def place(
    values: np.ndarray, sets: Any, shape: Shape, weights: np.ndarray | None, usual: int
) -> Partition:
    """The partition of one numeric column, from a count of sets, or "auto" for the `usual` one."""
    if sets != "auto" and not (isinstance(sets, Integral) and 1 <= int(sets) <= MOST_SETS):
        raise ValueError(
            f"sets must be 'auto', a count from 1 to {MOST_SETS} or a list of sets, not {sets!r}"
        )
    distinct, mass = _distinct(values.astype(np.float64), weights)
    if np.isinf(distinct).any():
        raise ValueError("it has infinite values")
    if sets == "auto":
        sets = max(len(distinct), 1) if len(distinct) <= FEW_VALUES else usual
    if len(distinct) < 2:
        value = distinct[0] if len(distinct) else 0.0
        steps = (np.arange(sets) - sets // 2) * max(abs(value), 1.0)
        return around_peaks((value + steps).tolist(), shape, constant=True)
    if len(distinct) <= sets:
        ranks = np.arange(len(distinct))
        peaks = np.interp(np.linspace(0, ranks[-1], sets), ranks, distinct)
    else:
        peaks = _spread_peaks(distinct, mass, sets)
    # Values a rounding error apart can give the same peak twice.
    return around_peaks(np.unique(peaks).tolist(), shape)


def by_column(choice: Any, labels: Sequence[Any], default: Any, what: str) -> list[Any]:
    """One choice a column, from a single one, a list, or a mapping by label or position."""
    if isinstance(choice, Mapping):
        unknown = [key for key in choice if key not in labels and key not in range(len(labels))]
        if unknown:
            raise ValueError(f"{what} names columns that are not in the data: {unknown}")
        return [choice.get(label, choice.get(i, default)) for i, label in enumerate(labels)]
    if not isinstance(choice, list | tuple | np.ndarray) or all(
        isinstance(item, FuzzySet) for item in choice
    ):
        return [choice] * len(labels)
    if len(choice) != len(labels):
        raise ValueError(f"{what} has {len(choice)} entries for {len(labels)} columns")
    return list(choice)


def as_column(sets: Any) -> Partition | Categories:
    if isinstance(sets, FuzzySet):
        raise ValueError("each column needs a list of sets: for one column, write [[set, set]]")
    return sets if isinstance(sets, Partition | Categories) else Partition(tuple(sets))


def place_columns(
    x: np.ndarray,
    sets: Any,
    shape: Any,
    weights: np.ndarray | None = None,
    labels: Sequence[Any] | None = None,
    usual: int = AUTO_SETS,
) -> list[Partition | Categories]:
    """Every column's sets: those given outright as they are, the rest placed from `x`."""
    labels = range(x.shape[1]) if labels is None else labels
    choices = by_column(sets, labels, "auto", "sets"), by_column(shape, labels, "gaussian", "shape")
    columns = []
    for label, values, column_sets, column_shape in zip(labels, x.T, *choices):
        try:
            if isinstance(column_sets, list | tuple | Partition | Categories):
                columns.append(as_column(column_sets))
            else:
                columns.append(
                    place(values, column_sets, shape_named(column_shape), weights, usual)
                )
        except ValueError as error:
            raise ValueError(f"column {label!r}: {error}") from None
    return columns
