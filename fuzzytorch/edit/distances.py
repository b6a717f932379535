"""Edit distances between collections of sequences.

Every function takes these keywords:

    costs: `Costs`, or (insert, delete, substitute). The default is 1 for each.
    normalize: True or "max" divides by the longer length, and "sum" by both lengths together.
    cutoff: Inclusive. A larger distance comes back as inf, or among integers as cutoff + 1.
    device: Where the work runs; "auto" takes a GPU for large jobs. Results are on the input's device.
    dtype: torch.float64 for more precision. Integer costs give exact integers by default.
    backend: "numba" or "triton", to insist on one.

Each keeps torch.compile out, which would turn its NumPy into torch; a decorator would slow tiny calls.
"""

from numbers import Integral
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor, from_numpy
from torch.compiler import disable, is_dynamo_compiling

from fuzzytorch.backend.choice import Backend, Device
from fuzzytorch.backend.memory import require_memory
from fuzzytorch.edit import search
from fuzzytorch.edit.engines import triton_device
from fuzzytorch.edit.kernels import cpu, cpu_pairs, cpu_small
from fuzzytorch.edit.problem import Normalize, Problem
from fuzzytorch.edit.reading import column_as_list


class Options(TypedDict, total=False):
    costs: Any
    normalize: Normalize
    device: Device
    dtype: torch.dtype | None
    backend: Backend


class Nearest(NamedTuple):
    distances: Tensor
    indices: Tensor


class Matches(NamedTuple):
    query_index: Tensor
    choice_index: Tensor
    distance: Tensor


def _as_lists(a: Any, b: Any) -> tuple[Any, Any]:
    """So that a short column can be a small call."""
    first = column_as_list(a)
    return first, first if b is a else column_as_list(b)


def _gpu_scorer(problem: Problem, device: torch.device) -> Any:
    from fuzzytorch.edit.kernels.cuda import Scorer

    return Scorer(problem, device)


def at_home(problem: Problem, found: np.ndarray | Tensor) -> Tensor:
    if isinstance(found, Tensor):
        return found.to(problem.home or "cpu")
    return from_numpy(found).to(problem.home) if problem.home else from_numpy(found)


def cdist(a: Any, b: Any, *, cutoff: float | None = None, **options: Unpack[Options]) -> Tensor:
    """The cost of turning each a[i] into each b[j]: (len(a), len(b)).

    >>> cdist(["duuh", "é"], ["hdhuh", "e"])
    tensor([[2, 4],
            [5, 1]], dtype=torch.int32)
    """
    if is_dynamo_compiling():
        return disable(cdist)(a, b, cutoff=cutoff, **options)
    if type(a) is not list or type(b) is not list:
        a, b = _as_lists(a, b)
    if (found := cpu_small.matrix(a, b, cutoff, options)) is not None:
        return from_numpy(found)
    problem = Problem(a, b, cutoff=cutoff, **options)
    rows, columns = shape = len(problem.a), len(problem.b)
    device = triton_device(problem, results=rows * columns)
    size = rows * columns * problem.dtype.itemsize
    require_memory(size, f"a {rows:,} x {columns:,} matrix", "use topk or within", problem.home)
    if device is None and size:
        return at_home(problem, cpu.matrix(problem))
    if problem.is_on_cuda:
        out = torch.empty(shape, dtype=problem.dtype, device=problem.home)
    else:  # NumPy's huge pages fill several times sooner
        out = from_numpy(np.empty(shape, problem.result))
    for start, block in _gpu_scorer(problem, device).blocks() if device and size else ():
        out[start : start + len(block)] = block
    return out


def paired(a: Any, b: Any, *, cutoff: float | None = None, **options: Unpack[Options]) -> Tensor:
    """The cost of turning a[i] into b[i]: (len(a),).

    >>> paired(["colour", "ab"], ["color", "ba"], costs=(1, 0.5, 1))
    tensor([0.5000, 1.5000])
    """
    if is_dynamo_compiling():
        return disable(paired)(a, b, cutoff=cutoff, **options)
    if type(a) is not list or type(b) is not list:
        a, b = _as_lists(a, b)
    if (found := cpu_small.paired(a, b, cutoff, options)) is not None:
        return from_numpy(found)
    problem = Problem(a, b, True, cutoff=cutoff, **options)
    if (device := triton_device(problem, paired=True)) and len(problem.a):
        return at_home(problem, _gpu_scorer(problem, device).paired())
    return at_home(problem, cpu_pairs.paired(problem))


def topk(
    queries: Any,
    choices: Any,
    k: int = 1,
    *,
    cutoff: float | None = None,
    **options: Unpack[Options],
) -> Nearest:
    """Each query's k nearest choices, or all if there are fewer: nearest first, ties by index.

    Where too few are within the cutoff, the remaining indices are -1.

    >>> topk(["aa"], ["ab", "ba", "cc"], 2).indices
    tensor([[0, 1]])
    """
    if is_dynamo_compiling():
        return disable(topk)(queries, choices, k, cutoff=cutoff, **options)
    if not isinstance(k, (int, Integral)) or k < 1:
        raise ValueError(f"k must be a whole number above 0, not {k!r}")
    if type(queries) is not list or type(choices) is not list:
        queries, choices = _as_lists(queries, choices)
    if few := cpu_small.nearest(queries, choices, int(k), cutoff, options):
        return tuple.__new__(Nearest, few)
    problem = Problem(queries, choices, cutoff=cutoff, **options)
    distances, indices = search.nearest(problem, int(k), triton_device(problem))
    return Nearest(at_home(problem, distances), at_home(problem, indices))


def within(queries: Any, choices: Any, radius: float, **options: Unpack[Options]) -> Matches:
    """Every pair at most `radius` apart, by query and then by choice.

    With `choices=None`, the pairs i < j among the queries themselves.

    >>> [part.tolist() for part in within(["ann", "bob", "anne"], None, 1)]
    [[0], [2], [1]]
    """
    if is_dynamo_compiling():
        return disable(within)(queries, choices, radius, **options)
    if radius is None:
        raise ValueError("radius must be a number")
    if type(queries) is not list or type(choices) is not list:
        queries, choices = _as_lists(queries, choices)
    if few := cpu_small.within(queries, choices, radius, options):
        return tuple.__new__(Matches, few)
    alone = choices is None
    problem = Problem(queries, queries if alone else choices, cutoff=radius, **options)
    found = search.within(problem, alone, triton_device(problem))
    return Matches(*(at_home(problem, part) for part in found))
