"""Which column and profile each set has, in the forms that the back ends read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fuzzytorch.fuzzy.kernels.formulas import PROFILES

PROFILE_NAMES = list(PROFILES)
# Rows of `Layout.members`
COLUMN, PROFILE, BY_PROFILE, RANK = range(4)
# Rows of the table of sets
LEFT, RIGHT, LOW, HIGH, LEFT_RATE, RIGHT_RATE, POWER = range(7)


class Layout(NamedTuple):
    members: Tensor  # (4, sets): column, profile, the sets sorted by profile, and its inverse
    spans: Tensor  # (columns + 1,): where each column's sets start
    profiles: list[Any]  # those in use: a position in PROFILES, or the user's function
    groups: list[int]  # how many sets have each of them


def build_layout(columns: Sequence[Sequence[Any]]) -> Layout:
    """From the profile of every set of every column."""
    flat = [
        PROFILE_NAMES.index(p) if isinstance(p, str) else p for column in columns for p in column
    ]
    profiles = list(dict.fromkeys(flat))
    counts = torch.tensor([len(column) for column in columns], device="cpu")
    codes = counts.new_tensor([-1 if callable(p) else p for p in flat])
    order = counts.new_tensor([profiles.index(p) for p in flat]).argsort(stable=True)
    members = torch.stack([torch.repeat_interleave(counts), codes, order, order.argsort()])
    spans = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    return Layout(members, spans, profiles, [flat.count(p) for p in profiles])


def reading_type(x: Tensor, table: Tensor) -> torch.dtype:
    """The type in which a column's origin is subtracted: wide enough to hold `x` exactly."""
    return torch.promote_types(x.dtype if x.is_floating_point() else torch.float64, table.dtype)
