"""The flag by which Ctrl-C reaches a running kernel."""

import numpy as np

from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.vector import Vector


def stop_flag() -> np.ndarray:
    return np.zeros(1, np.int64)


@lanewise
def stopped(flag: Memory) -> Vector:
    return flag.poll() != 0
