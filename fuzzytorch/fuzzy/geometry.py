"""From unconstrained parameters to sets that are valid and in order, whatever those parameters are.

Core edges (knots) move freely and are then sorted within their column. Widths and powers are
scaled by a bounded positive factor, and in a covering partition never shrink below a share of the
gap that they bridge. All of it happens in a frame of the column's own, so units do not matter.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low
from typing import NamedTuple

import torch
from torch import Tensor

from fuzzytorch.fuzzy.placement import narrowest
from fuzzytorch.fuzzy.sets import Categories, FuzzySet, Partition, profile_of

Column = Partition | Categories

# In a column's own frame, where a typical width is about 1.
FARTHEST = 1e15
THINNEST = 1e-15
LOG_STRETCH_LIMIT = 6.0
VERTICAL = 1e12  # below the rate of the thinnest width, however it is stretched

# Positions among the constants that precede the knots; category codes follow them.
_NO_LOW, _NO_HIGH, _FIRST_CODE = 0, 1, 2


class Geometry(NamedTuple):
    """What stays fixed while sets learn."""

    frame: Tensor  # (2, columns): origin and scale
    constants: Tensor
    knots: Tensor  # (columns, most knots), padded with +inf
    knot_steps: Tensor  # how far a unit of shift moves each knot
    picks: Tensor  # (10, sets): left, right, low, high, then the starts and ends of three spans
    sizes: Tensor  # (3, sets): left width, right width, 1 / power
    floors: Tensor  # (3, sets): the least size, as a share of its span
    signs: Tensor  # (3, sets): -1 for a mirrored side, 0 for one that never falls


def set_table(geometry: Geometry, shifts: Tensor, stretches: Tensor) -> Tensor:
    """The (7, sets) table that kernels read: left, right, low, high, two rates and power."""
    knots = torch.addcmul(geometry.knots, geometry.knot_steps, shifts)
    # Stability only decides which of two equal knots gets a gradient, and ONNX lacks it.
    knots = (knots.sort() if torch.compiler.is_exporting() else knots.sort(stable=True)).values
    points = torch.cat([geometry.constants, knots.flatten()]).gather(0, geometry.picks.flatten())
    edges, starts, ends = points.view(10, -1).split([4, 3, 3])
    sizes = geometry.sizes * stretches.clamp(-LOG_STRETCH_LIMIT, LOG_STRETCH_LIMIT).exp()
    return torch.cat([edges, geometry.signs / sizes.clamp(min=geometry.floors * (ends - starts))])


def _extent(s: FuzzySet) -> float:
    """A set's narrowest finite measure; 0 if it has none."""
    measures = [abs(w) for w in (s.left_width, s.right_width) if 0 < abs(w) < math.inf]
    return min(measures, default=s.right - s.left)


def _frame(column: Column) -> tuple[float, float]:
    """The origin and unit."""
    if isinstance(column, Categories):
        return 0.0, 1.0
    origin = median_low(s.left for s in column.sets)
    unit = median_low([_extent(s) for s in column.sets if _extent(s)] or [1.0])
    if not column.covering:
        # Round numbers keep a value that sits on a vertical edge exactly on it.
        unit = 2.0 ** round(math.log2(unit))
        step = unit * (65536 if any(s.has_vertical_edge for s in column.sets) else 16)
        origin = round(origin / step) * step
    return origin, unit


def _sizes(s: FuzzySet, unit: float, covering: bool) -> list[tuple[float, float, float]]:
    """(size, floor, sign) for the two widths and the power."""
    floor = narrowest(s.profile) if covering else 0.0
    widths = [
        (1.0, 0.0, 0.0)
        if math.isinf(w)
        else (max(abs(w) / unit, THINNEST), floor, -1 if w < 0 else 1)
        for w in (s.left_width, s.right_width)
    ]
    return [*widths, (1 / s.power, 0.0, 1.0)]


def _knots(sets: Sequence[FuzzySet]) -> list[tuple[float, int]]:
    """(position, set) for each core edge, in order."""
    return sorted((edge, i) for i, s in enumerate(sets) for edge in {s.left, s.right})


def _picks(column: Partition, first: int) -> list[list[int]]:
    place = {knot: first + rank for rank, knot in enumerate(_knots(column.sets))}
    last = first + len(place) - 1
    bounds = [first, last] if column.saturates else [_NO_LOW, _NO_HIGH]
    picks = []
    for i, s in enumerate(column.sets):
        left, right = place[s.left, i], place[s.right, i]
        before, after = max(left - 1, first), min(right + 1, last)
        reach = left if profile_of(s.profile).flanked else after
        picks.append([left, right, *bounds, before, right, left, reach, after, left])
    return picks


def _step(s: FuzzySet, edge: float, pinning: bool) -> float:
    """A vertical edge stays put: no gradient tells of the rows that it would pass."""
    vertical = (edge, 0) in ((s.left, s.left_width), (s.right, s.right_width))
    return 0.0 if pinning and vertical else _extent(s)


def build_geometry(columns: Sequence[Column], pinning: bool = True) -> Geometry:
    codes = max(len(c.names) if isinstance(c, Categories) else 0 for c in columns)
    constants = [-FARTHEST, FARTHEST, *range(codes)]
    most = max(len(_knots(c.sets)) if isinstance(c, Partition) else 1 for c in columns)
    frames, knots, picks, sizes = [], [], [], []
    for index, column in enumerate(columns):
        origin, unit = _frame(column)
        row = []
        if isinstance(column, Categories):
            frames.append((origin, 1.0))
            for code in range(_FIRST_CODE, _FIRST_CODE + len(column.names)):
                picks.append([code, code, _NO_LOW, _NO_HIGH, *[code] * 6])
                sizes.append([(1.0, 0.0, 1.0)] * 3)
        else:
            sets = column.sets
            frames.append((origin, 0.0 if column.constant else 1 / unit))
            row = [
                ((edge - origin) / unit, _step(sets[i], edge, pinning) / unit)
                for edge, i in _knots(sets)
            ]
            picks += _picks(column, len(constants) + index * most)
            sizes += [_sizes(s, unit, column.covering) for s in sets]
        knots.append(row + [(math.inf, 0.0)] * (most - len(row)))

    def exact(values: Sequence) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device="cpu")

    parts = (
        exact(frames).T,
        exact(constants),
        *exact(knots).unbind(2),
        torch.tensor(picks, device="cpu").T,
        *exact(sizes).permute(2, 1, 0),
    )
    return Geometry(*(part.clone(memory_format=torch.contiguous_format) for part in parts))


def columns_at(columns: Sequence[Column], frame: Tensor, table: Tensor) -> list[Column]:
    """`columns` with their sets moved to where `table` has them, in the columns' own units."""
    rows, moved = iter(table.T.tolist()), []
    for column, (origin, scale) in zip(columns, frame.T.tolist()):
        entries = [next(rows) for _ in column.names]
        if isinstance(column, Partition) and not column.constant:
            sets = [_moved(s, row, origin, scale) for s, row in zip(column.sets, entries)]
            column = replace(column, sets=tuple(sets))
        moved.append(column)
    return moved


def columns_of(like: Sequence[Column], geometry: Geometry) -> list[Column]:
    """The columns that `geometry` was built from, with the profiles and names of those `like` them."""
    origins, scales = geometry.frame
    units = torch.where(scales > 0, scales, 1 / origins.abs().clamp(min=1))  # any, if constant
    unmoved = set_table(geometry, *map(torch.zeros_like, (geometry.knots, geometry.sizes)))
    varying = [replace(c, constant=False) if isinstance(c, Partition) else c for c in like]
    floors = geometry.floors.sum(0).split([len(column.names) for column in like])
    return [
        Partition(c.sets, bool(own.any()), not scale) if isinstance(c, Partition) else c
        for c, own, scale in zip(
            columns_at(varying, torch.stack([origins, units]), unmoved), floors, scales
        )
    ]


def _moved(s: FuzzySet, row: list[float], origin: float, scale: float) -> FuzzySet:
    left, right, _, _, left_rate, right_rate, power = row
    flanked = profile_of(s.profile).flanked
    rates = left_rate, right_rate if flanked else left_rate
    left_width, right_width = (
        0.0 if flanked and rate > VERTICAL else 1 / (rate * scale) if rate else math.inf
        for rate in rates
    )
    edges = origin + left / scale, origin + right / scale
    return FuzzySet(s.profile, *edges, left_width, right_width, power, s.name)
