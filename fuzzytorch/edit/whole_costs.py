"""Costs such as 0.1 and 0.25 as whole numbers, which add up exactly and suit the quickest kernels."""

import math
from fractions import Fraction

import numpy as np

from fuzzytorch.edit.costs import Costs

LARGEST_DENOMINATOR = 1000
LARGEST_WHOLE = 4096  # so that float32 holds the total of `LONGEST_IN_FLOAT32` edits


def _denominator(values: np.ndarray) -> int:
    """The least number that makes each of the sorted values whole; 1 if there is no small one."""
    common, most = 1, min(LARGEST_DENOMINATOR, LARGEST_WHOLE / max(values[-1], 1))
    for value in map(float, values if most >= 2 else ()):
        nearest = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
        common = math.lcm(common, nearest.denominator)
        if float(nearest) != value or common > most:
            return 1
    return common


def as_whole(costs: Costs) -> tuple[Costs, int]:
    """Whole costs and what to divide them by; or else the same costs and 1."""
    if costs.integral:
        return costs, 1
    if (found := costs.tables.get("whole")) is None:
        denominator = _denominator(costs.values)
        whole = None if denominator == 1 else costs.mapped(lambda c: np.rint(c * denominator))
        found = costs.tables["whole"] = whole, denominator
    return found[0] or costs, found[1]
