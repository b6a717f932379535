"""Which back end and device a problem runs on."""

import torch

from fuzzytorch.backend.choice import (
    CPU,
    HAS_TRITON,
    gpu_repays,
    resolve_backend,
    resolve_device,
)
from fuzzytorch.edit.problem import Problem

# Seconds for a cell and for a pair: on one thread, by the kind of kernel, and on a whole GPU.
CPU_SECONDS = {"bits": (3e-12, 3e-10), "bytes": (1e-11, 1e-9), "reals": (4e-11, 1e-9)}
GPU_SECONDS = {"bits": (5e-14, 5e-11), "reals": (5e-13, 8e-11)}
GPU_THREADS = 20_000  # a pair has one of them, however long it is
SECONDS_A_CALL, SECONDS_A_SYMBOL, SECONDS_A_TRANSFER = 1e-3, 1e-8, 1e-9


def kernel_backend(backend: str, device: torch.device) -> str:
    if (backend := resolve_backend(backend, device)) == "torch":
        raise ValueError("edit distance runs on Numba on the CPU, or on Triton on CUDA")
    return backend


def _gpu_is_quicker(problem: Problem, paired: bool, results: int) -> bool:
    a, b = problem.a, problem.b
    pairs = len(a) * (1 if paired else len(b))
    cells = len(a.ids) * len(b.ids) / (max(pairs, 1) if paired else 1)
    cell, pair = CPU_SECONDS["bits" if problem.counting else "bytes" if problem.exact else "reals"]
    cpu = (cells * cell + pairs * pair) / torch.get_num_threads()
    cell, pair = GPU_SECONDS["bits" if problem.unit else "reals"]
    gpu = max(cells, a.longest * b.longest * GPU_THREADS) * cell + pairs * pair
    gpu += SECONDS_A_CALL + (len(a.ids) + len(b.ids)) * SECONDS_A_SYMBOL
    transfer = results * SECONDS_A_TRANSFER
    return gpu_repays(cpu - gpu + (transfer if problem.home.type == "cuda" else -transfer))


def engine(problem: Problem, paired: bool = False, results: int = 0) -> tuple[str, torch.device]:
    """`results` is how many distances are returned, where that may be all of them."""
    device, backend = problem.device or CPU, problem.backend
    is_open = problem.device is None and HAS_TRITON and backend != "numba"
    if is_open and (backend == "triton" or _gpu_is_quicker(problem, paired, results)):
        device = problem.home if problem.home.type == "cuda" else resolve_device("auto")
    return kernel_backend(backend, device), device
