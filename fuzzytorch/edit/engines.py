"""Which back end and device a problem runs on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fuzzytorch.backend.before_torch import thread_count
from fuzzytorch.backend.choice import (
    HAS_TRITON,
    Device,
    gpu_repays,
    resolve_backend,
    resolve_device,
)
from fuzzytorch.backend.memory import MOST_GPU_SCRATCH
from fuzzytorch.edit.problem import Problem

if TYPE_CHECKING:
    import torch

# Seconds for a cell and for a pair: on one thread, by the kind of kernel, and on a whole GPU.
CPU_SECONDS = {"bits": (3e-12, 3e-10), "bytes": (1e-11, 1e-9), "reals": (4e-11, 1e-9)}
GPU_SECONDS = {"bits": (5e-14, 5e-11), "reals": (5e-13, 8e-11)}
GPU_THREADS = 20_000  # a pair has one of them, however long it is
SECONDS_A_CALL, SECONDS_A_SYMBOL, SECONDS_A_TRANSFER = 1e-3, 1e-8, 1e-9


def kernel_backend(backend: str, device: torch.device) -> str:
    if (backend := resolve_backend(backend, device)) == "torch":
        raise ValueError("edit distance runs on Numba on the CPU, or on Triton on CUDA")
    return backend


def kernel_device(asked: Device, may_fall_back: bool) -> torch.device:
    """Edit distance has no torch back end, so where Triton cannot start it falls back on the CPU."""
    device = resolve_device(asked)
    stranded = may_fall_back and resolve_backend("auto", device) == "torch"
    return resolve_device("cpu") if stranded else device


def _gpu_is_quicker(problem: Problem, paired: bool, results: int) -> bool:
    a, b = problem.a, problem.b
    pairs = len(a) * (1 if paired else len(b))
    cells = len(a.ids) * len(b.ids) / (max(pairs, 1) if paired else 1)
    cell, pair = CPU_SECONDS["bits" if problem.counting else "bytes" if problem.exact else "reals"]
    cpu = (cells * cell + pairs * pair) / thread_count()
    cell, pair = GPU_SECONDS["bits" if problem.unit else "reals"]
    # Each thread keeps a border as long as the longest query, and only so many fit.
    crowding = max(1, GPU_THREADS * a.longest * (1 if problem.unit else 8) / MOST_GPU_SCRATCH)
    gpu = max(cells * crowding, a.longest * b.longest * GPU_THREADS) * cell + pairs * pair
    gpu += SECONDS_A_CALL + (len(a.ids) + len(b.ids)) * SECONDS_A_SYMBOL
    transfer = results * SECONDS_A_TRANSFER
    return gpu_repays(cpu - gpu + (transfer if problem.is_on_cuda else -transfer))


def triton_device(problem: Problem, paired: bool = False, results: int = 0) -> torch.device | None:
    """None where Numba does the work. `results` is how many are returned, if that may be all."""
    asked, backend = problem.device, problem.backend
    if asked == "auto":
        is_open = HAS_TRITON and backend != "numba"
        if not (is_open and (backend == "triton" or _gpu_is_quicker(problem, paired, results))):
            asked = "cpu"
        elif problem.is_on_cuda:
            asked = str(problem.home)
    if asked == "cpu" and backend in ("auto", "numba"):
        return None
    device = kernel_device(asked, problem.device == backend == "auto")
    return device if kernel_backend(backend, device) == "triton" else None
