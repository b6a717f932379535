"""Making room for a result, and refusing one that cannot fit, before any work."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fuzzytorch.backend.before_torch import loaded_torch

if TYPE_CHECKING:
    import torch

NEVER_TOO_MUCH = 1 << 26
MOST_GPU_SCRATCH = 4 << 30


@cache
def _host_memory() -> float:
    limits = [float("inf")]
    with suppress(AttributeError, ValueError):  # not on Windows
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):  # a container's limit
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(ImportError):
        import resource

        limits += [limit for limit in resource.getrlimit(resource.RLIMIT_AS)[:1] if limit > 0]
    return min(limits)


def empty_like(like: torch.Tensor, *shape: int) -> torch.Tensor:
    """For float32 or float64. NumPy asks for huge pages, and so fills fresh memory several times sooner."""
    if not like.is_cpu:
        return like.new_empty(shape)
    return loaded_torch().from_numpy(np.empty(shape, f"f{like.element_size()}"))


def _memory_of(device: torch.device | None) -> float:
    if device is not None and device.type == "cuda":
        return loaded_torch().cuda.get_device_properties(device).total_memory
    return _host_memory()


def gpu_scratch(device: torch.device) -> int:
    """Bytes that a launch's programs may share, which limits how many long pairs run at once."""
    return int(min(MOST_GPU_SCRATCH, _memory_of(device) / 16))


def require_memory(size: float, what: str, advice: str, device: torch.device | None = None) -> None:
    """Raise if `size` bytes are more than half of the machine's, or the GPU's, memory."""
    if size < NEVER_TOO_MUCH:
        return
    if size > (total := _memory_of(device)) / 2:
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, over half of the {total / 1e9:,.1f} GB here; {advice}"
        )
