"""Fuzzy sets: the named shapes, in the units of the column that they grade.

Every shape configures one general form, a profile of the distance from a core.

>>> triangle(0, 0, 1)(torch.tensor([-1, 0, 0.5, torch.nan]))
tensor([0.0000, 1.0000, 0.5000,    nan])
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.fuzzy.kernels import formulas
from fuzzytorch.fuzzy.kernels.formulas import PROFILES, Profile

UserProfile = Callable[[Tensor], Tensor]


def profile_of(profile: str | UserProfile) -> Profile:
    if isinstance(profile, str):
        return PROFILES[profile]
    return Profile(lambda xp, z, power: profile(z))


@dataclass(frozen=True)
class FuzzySet:
    """A set whose grade is `profile(z)`, where z counts widths from the core [left, right].

    A width of 0 is a vertical edge and an infinite one a side that never falls. A negative width
    mirrors a profile that has no flanks, such as the sigmoid's.
    """

    profile: str | UserProfile
    left: float
    right: float
    left_width: float
    right_width: float
    power: float = 1.0
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(
            self.left + self.left_width + self.right + self.right_width + self.power, float
        ):
            for field in ("left", "right", "left_width", "right_width", "power"):  # tensors, say
                object.__setattr__(self, field, float(getattr(self, field)))
        if not callable(self.profile) and self.profile not in PROFILES:
            raise ValueError(f"unknown profile {self.profile!r}; choose from {list(PROFILES)}")
        if not -math.inf < self.left <= self.right < math.inf:
            raise ValueError(f"a set's core must be finite and in order: {self.left}, {self.right}")
        for width in (self.left_width, self.right_width):
            if not (width >= 0 if profile_of(self.profile).flanked else abs(width) > 0):
                raise ValueError(f"a {self.profile} set cannot have a width of {width}")
        if not 0 < self.power < math.inf:
            raise ValueError(f"a set's power must be positive, not {self.power}")

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    def __call__(self, x: Any) -> Tensor:
        """The grades of `x`, in 0..1; NaN stays NaN."""
        x = x if isinstance(x, Tensor) else torch.from_numpy(np.array(x, np.float64))
        x = x if x.is_floating_point() else x.double()
        profile = profile_of(self.profile)
        u = torch.where(x.isnan(), self.left, x.double()).clamp(-1e150, 1e150)
        edges = u.new_tensor([self.left, self.right])
        edges = edges.to(x.dtype).double() if self.has_vertical_edge else edges
        rates = u.new_tensor([self.left_width, self.right_width]).reciprocal().clamp(max=1e150)
        z, _, _ = formulas.distance(torch, profile.flanked, u, *edges, *rates)
        return torch.where(x.isnan(), x, profile.grade(torch, z, self.power).to(x.dtype))

    @property
    def has_vertical_edge(self) -> bool:
        return 0 in (self.left_width, self.right_width)


def _positive(width: float) -> float:
    if not 0 < width < math.inf:
        raise ValueError(f"a width must be positive and finite, not {width}")
    return width


def _cornered(profile: str, corners: Sequence[float], name: str | None) -> FuzzySet:
    if not all(a <= b for a, b in pairwise(corners)):
        raise ValueError(f"corners must be in increasing order: {corners}")
    foot, left, right, far_foot = corners
    return FuzzySet(profile, left, right, left - foot, far_foot - right, name=name)


def gaussian(centre: float, width: float, *, name: str | None = None) -> FuzzySet:
    """exp(-(x - centre)^2 / (2 width^2))."""
    return FuzzySet("gaussian", centre, centre, _positive(width), width, name=name)


def gaussian2(
    left: float, left_width: float, right: float, right_width: float, *, name: str | None = None
) -> FuzzySet:
    """1 from `left` to `right`, with a Gaussian flank of its own width on each side."""
    widths = _positive(left_width), _positive(right_width)
    return FuzzySet("gaussian2", left, right, *widths, name=name)


def triangle(a: float, b: float, c: float, *, name: str | None = None) -> FuzzySet:
    """Straight lines from 0 at `a` to 1 at `b` to 0 at `c`."""
    return _cornered("linear", (a, b, b, c), name)


def trapezoid(a: float, b: float, c: float, d: float, *, name: str | None = None) -> FuzzySet:
    """Straight lines from 0 at `a` to 1 between `b` and `c` to 0 at `d`."""
    return _cornered("linear", (a, b, c, d), name)


def bell(centre: float, width: float, power: float = 2.0, *, name: str | None = None) -> FuzzySet:
    """1 / (1 + |(x - centre) / width|^(2 power))."""
    return FuzzySet("bell", centre, centre, _positive(width), width, power, name)


def sigmoid(centre: float, slope: float, *, name: str | None = None) -> FuzzySet:
    """1 / (1 + exp(-slope (x - centre))); a negative slope falls."""
    if not 0 < abs(slope) < math.inf:
        raise ValueError(f"a sigmoid's slope must be finite and not 0, not {slope}")
    return FuzzySet("logistic", centre, centre, 1 / slope, 1 / slope, name=name)


def s_shape(a: float, b: float, *, name: str | None = None) -> FuzzySet:
    """Two parabolas from 0 at `a` to 1 at `b`, and 1 beyond."""
    return _cornered("spline", (a, b, b, math.inf), name)


def z_shape(a: float, b: float, *, name: str | None = None) -> FuzzySet:
    """1 up to `a`, then two parabolas to 0 at `b`."""
    return _cornered("spline", (-math.inf, a, a, b), name)


def pi_shape(a: float, b: float, c: float, d: float, *, name: str | None = None) -> FuzzySet:
    """An S from `a` to `b`, then a Z from `c` to `d`."""
    return _cornered("spline", (a, b, c, d), name)


def custom(
    profile: UserProfile, centre: float, width: float, *, name: str | None = None
) -> FuzzySet:
    """`profile((x - centre) / width)`, for any differentiable torch function."""
    return FuzzySet(profile, centre, centre, _positive(width), width, name=name)


_LEVELS = {
    1: ("any",),
    2: ("low", "high"),
    3: ("low", "medium", "high"),
    4: ("low", "fairly low", "fairly high", "high"),
    5: ("low", "fairly low", "medium", "fairly high", "high"),
    6: ("low", "fairly low", "slightly low", "slightly high", "fairly high", "high"),
    7: ("low", "fairly low", "slightly low", "medium", "slightly high", "fairly high", "high"),
}


def named(sets: Sequence[FuzzySet]) -> tuple[FuzzySet, ...]:
    """The same sets, with those that have no name called after their rank, low to high."""
    count = len(sets)
    levels = _LEVELS.get(count) or (
        "low",
        *(f"level {i} of {count}" for i in range(2, count)),
        "high",
    )
    level_of = dict(zip(sorted(range(count), key=lambda i: sets[i].centre), levels))
    return tuple(s if s.name else replace(s, name=level_of[i]) for i, s in enumerate(sets))


@dataclass(frozen=True)
class Partition:
    """The sets of one numeric column.

    With `covering`, as for sets placed from data, values beyond the end peaks count as those
    peaks and neighbours never part. A `constant` column is graded alike whatever its value.
    """

    sets: tuple[FuzzySet, ...]
    covering: bool = False
    constant: bool = False

    def __post_init__(self) -> None:
        if not self.sets or not all(isinstance(s, FuzzySet) for s in self.sets):
            raise ValueError(f"a column needs a list of one or more fuzzy sets, not {self.sets!r}")
        object.__setattr__(self, "sets", named(self.sets))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(str(s.name) for s in self.sets)

    def grades(self, x: Any) -> Tensor:
        """(sets, values), as a Fuzzifier would give them."""
        x = torch.as_tensor(x, dtype=torch.float64)
        if self.saturates:
            x = x.clamp(min(s.left for s in self.sets), max(s.right for s in self.sets))
        return torch.stack([s(x) for s in self.sets])

    @property
    def saturates(self) -> bool:
        # A sigmoid has no peak to hold, and levels off unaided.
        return self.covering and self.sets[0].profile != "logistic"


@dataclass(frozen=True)
class Categories:
    """A categorical column: one crisp set for each of the codes 0, 1, ..., named in that order."""

    names: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.names:
            raise ValueError("a categorical column needs at least one category")
