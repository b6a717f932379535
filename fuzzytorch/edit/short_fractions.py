"""Costs such as 0.1 and 0.25 as whole numbers, which add up exactly and suit the quickest kernels."""

import math
from fractions import Fraction

import numpy as np

LARGEST_DENOMINATOR = 1000
LARGEST_WHOLE = 4096  # so that float32 holds the total of `LONGEST_IN_FLOAT32` edits


def common_denominator(values: np.ndarray) -> int:
    """The least number that makes each finite value whole; 1 if there is no small one."""
    common, finite = 1, values[values < math.inf]
    largest = float(finite.max(initial=0))
    for value in map(float, finite if largest <= LARGEST_WHOLE else ()):
        nearest = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
        common = math.lcm(common, nearest.denominator)
        # A float32 tensor holds 0.1 only to its own precision.
        short = value in (float(nearest), float(np.float32(nearest)))
        if not short or common > LARGEST_DENOMINATOR or round(largest * common) > LARGEST_WHOLE:
            return 1
    return common
