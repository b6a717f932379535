"""Shared formulas as Triton functions."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import torch
import triton
import triton.language as tl

WARP = 32  # threads
OPTIONS = {"enable_fp_fusion": True}  # for every launch, as Triton's default is changing


@cache
def device_function(formula: Callable[..., Any] | None) -> Any:
    """A plain function of operators, compiled from its source; None stays None.

    Its `xp` must be a local `XP: tl.constexpr = tl`: Triton 3.6 cannot pass a bare module.
    """
    if formula is None:
        return None
    # The interpreter looks for Triton's language among the globals of whatever it runs.
    twin = FunctionType(
        formula.__code__, {"tl": tl, "Any": tl.tensor, "__name__": formula.__module__}
    )
    return triton.jit(twin)


def on_device_of(tensor: torch.Tensor) -> Any:
    """Triton launches on the current device, which need not be the tensor's."""
    return torch.cuda.device(tensor.device.index if tensor.is_cuda else -1)
