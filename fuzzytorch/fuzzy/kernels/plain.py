"""The plain torch path, for a user's own shapes, export, and higher derivatives."""

import torch
from torch import Tensor

from fuzzytorch.fuzzy.kernels import formulas
from fuzzytorch.fuzzy.kernels.layout import (
    BY_PROFILE,
    COLUMN,
    PROFILE_NAMES,
    RANK,
    Layout,
    reading_type,
)
from fuzzytorch.fuzzy.sets import profile_of


def plain(
    x: Tensor,
    frame: Tensor,
    table: Tensor,
    layout: Layout,
    weight: Tensor | None,
    maximum_of: int = 1,
) -> Tensor:
    """The fuzzy vectors of `x`, times `weight.T` if there is one."""
    origin, scale = frame.to(reading_type(x, table))
    rest = (frame[0] - origin).to(origin.dtype)
    units = formulas.normalise(x.to(origin.dtype), origin, rest, scale).to(table.dtype)
    present = ~units.isnan()
    units = torch.where(present, units, 0.0)
    parts = []
    for key, sets in zip(layout.profiles, layout.members[BY_PROFILE].split(layout.groups)):
        profile = profile_of(key if callable(key) else PROFILE_NAMES[key])
        left, right, low, high, left_rate, right_rate, power = table[:, sets]
        columns = layout.members[COLUMN][sets]
        u = formulas.hold(torch, units[:, columns], low, high)
        z, _, _ = formulas.distance(torch, profile.flanked, u, left, right, left_rate, right_rate)
        grade = profile.grade(
            torch, z.detach() if key == PROFILE_NAMES.index("crisp") else z, power
        )
        parts.append(torch.where(present[:, columns], grade, 0.0))
    grades = parts[0] if len(parts) == 1 else torch.cat(parts, 1)[:, layout.members[RANK]]
    if weight is None:
        return grades
    with torch.autocast(x.device.type, enabled=False):
        return best_of(grades @ weight.T, maximum_of)


def best_of(scores: Tensor, run: int) -> Tensor:
    return scores if run == 1 else scores.unflatten(1, (-1, run)).amax(2)
