"""Which column and profile each set has, in the forms that the back ends read."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fuzzytorch.fuzzy.kernels.formulas import PROFILES

PROFILE_NAMES = list(PROFILES)
# Rows of `Layout.members`
COLUMN, PROFILE, BY_PROFILE, RANK, RUN_START, RUN_LENGTH = range(6)
# Rows of the table of sets
LEFT, RIGHT, LOW, HIGH, LEFT_RATE, RIGHT_RATE, POWER = range(7)
LONGEST_RUN = 8
MOST_GRADED = 32  # on the CPU, a column with more categories is looked up instead


class Layout(NamedTuple):
    # (6, sets): column, profile, the sets sorted by profile, its inverse, and the runs, padded
    members: Tensor
    spans: Tensor  # (columns + 1,): where each column's sets start
    profiles: list[Any]  # those in use: a position in PROFILES, or the user's function
    groups: list[int]  # how many sets have each of them
    runs: list[int]  # and how many runs


def _runs(columns: list[list[int]]) -> list[tuple[int, int, int]]:
    """(kind, length, first set) for neighbouring sets of one column and kind, with like ones together."""
    runs, start = [], 0
    for column in columns:
        for kind, sets in groupby(column):
            end = start + len(list(sets))
            runs += [
                (kind, min(LONGEST_RUN, end - at), at) for at in range(start, end, LONGEST_RUN)
            ]
            start = end
    return sorted(runs)


def build_layout(columns: Sequence[Sequence[Any]]) -> Layout:
    """From the profile of every set of every column."""
    keys = [[PROFILE_NAMES.index(p) if isinstance(p, str) else p for p in c] for c in columns]
    flat = [key for column in keys for key in column]
    profiles = list(dict.fromkeys(flat))
    counts = torch.tensor([len(column) for column in columns], device="cpu")
    codes = counts.new_tensor([-1 if callable(p) else p for p in flat])
    order = counts.new_tensor([profiles.index(p) for p in flat]).argsort(stable=True)
    kinds, *runs = counts.new_tensor(_runs([list(map(profiles.index, c)) for c in keys])).T
    lengths, starts = (torch.nn.functional.pad(row, (0, len(flat) - len(row))) for row in runs)
    return Layout(
        torch.stack(
            [torch.repeat_interleave(counts), codes, order, order.argsort(), starts, lengths]
        ),
        torch.cat([counts.new_zeros(1), counts.cumsum(0)]),
        profiles,
        [flat.count(p) for p in profiles],
        kinds.bincount().tolist(),
    )


def reading_type(x: Tensor, table: Tensor) -> torch.dtype:
    """The type in which a column's origin is subtracted: wide enough to hold `x` exactly."""
    if x.dtype is table.dtype:
        return x.dtype
    return torch.promote_types(x.dtype if x.is_floating_point() else torch.float64, table.dtype)
