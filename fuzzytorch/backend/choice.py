"""Which device and which back end a call runs on."""

from __future__ import annotations

import os
import warnings
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, get_args

from fuzzytorch.backend.before_torch import loaded_torch, may_have_gpu

if TYPE_CHECKING:
    import torch

    Device = str | torch.device
else:
    Device = Any

Backend = Literal["auto", "torch", "numba", "triton"]
SECONDS_TO_START_CUDA, SECONDS_TO_LOAD_TORCH = 1.0, 2.0


def resolve_device(device: Device) -> torch.device:
    """The device that a `device=` argument names; "auto" is CUDA where there is one."""
    import torch

    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device {str(device)!r} was asked for, but torch finds "
            f"{torch.cuda.device_count()} CUDA devices; use 'cpu' or 'auto'"
        )
    return chosen


def gpu_repays(saving: float) -> bool:
    """Whether there is a GPU, and saving that many seconds is worth starting it if it is idle."""
    if torch := loaded_torch():
        worth_asking = saving > (0 if torch.cuda.is_initialized() else SECONDS_TO_START_CUDA)
    else:
        worth_asking = saving > SECONDS_TO_LOAD_TORCH + SECONDS_TO_START_CUDA and may_have_gpu()
    return worth_asking and resolve_device("auto").type == "cuda"


HAS_TRITON = find_spec("triton") is not None


@cache
def interpreting_triton() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


@cache
def _triton_starts() -> bool:
    """It builds its driver on first use, which fails on an image without a C compiler."""
    import triton

    try:
        return interpreting_triton() or bool(triton.runtime.driver.active.get_current_target())
    except Exception as error:
        warnings.warn(
            f"Triton cannot start, so slower code runs; it needs a C compiler and Python's headers ({error})",
            stacklevel=2,
        )
        return False


def _triton_is_usable() -> bool:
    import torch

    return torch.compiler.is_compiling() or _triton_starts()


def resolve_backend(backend: str, device: torch.device) -> str:
    """The back end for tensors on `device`. One asked for by name runs or raises."""
    if backend == "auto":
        if device.type == "cpu":
            return "numba"
        return "triton" if device.type == "cuda" and HAS_TRITON and _triton_is_usable() else "torch"
    if backend not in get_args(Backend):
        raise ValueError(f"backend must be one of {get_args(Backend)}, not {backend!r}")
    if backend == "numba" and device.type != "cpu":
        raise ValueError(f"the numba back end needs CPU tensors, not {device}")
    if backend == "triton" and not (
        HAS_TRITON and (device.type == "cuda" or interpreting_triton())
    ):
        raise ValueError("the triton back end needs Triton and CUDA tensors")
    return backend
