"""The nearest choices, and those within a limit: arrays from Numba, or tensors from Triton."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fuzzytorch.backend.memory import require_memory
from fuzzytorch.edit.kernels import cpu
from fuzzytorch.edit.match_budget import BYTES_A_MATCH
from fuzzytorch.edit.problem import Problem

if TYPE_CHECKING:
    import torch


def nearest(problem: Problem, k: int, device: torch.device | None) -> tuple[Any, Any]:
    """Distances and indices. `device` is from `triton_device`."""
    rows, k = len(problem.a), min(k, len(problem.b))
    what = f"{k:,} matches for each of {rows:,} queries"
    require_memory(rows * k * BYTES_A_MATCH, what, "lower k")
    if not rows * k:
        return np.empty((rows, k), problem.result), np.empty((rows, k), np.int64)
    if device is None:
        return cpu.nearest(problem, k)
    from fuzzytorch.edit import selection
    from fuzzytorch.edit.kernels.cuda import Scorer

    values, indices = selection.nearest(Scorer(problem, device).blocks(), k)
    if problem.limit < math.inf:
        indices.masked_fill_(values == problem.beyond, -1)
    return values, indices


def within(problem: Problem, one_collection: bool, device: torch.device | None) -> tuple[Any, ...]:
    """Queries, choices and distances, sorted by query and then by choice."""
    values: Any
    pairs: Any
    if not len(problem.a) * len(problem.b):
        values, pairs = np.empty(0, problem.result), np.empty(0, np.int64)
    elif device is None:
        values, pairs = cpu.within(problem, one_collection)
        order = pairs.argsort()
        values, pairs = values[order].astype(problem.result, copy=False), pairs[order]
    else:
        from fuzzytorch.edit import selection
        from fuzzytorch.edit.kernels.cuda import Scorer

        beyond = problem.beyond if problem.limit < math.inf else None
        values, pairs = selection.within(Scorer(problem, device).blocks(), beyond, one_collection)
    columns = max(len(problem.b), 1)
    return pairs // columns, pairs % columns, values
