"""Reusing a tensor derived from parameters for as long as they hold the same values."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fuzzytorch.backend.recording import is_recorded


def held(module: nn.Module, name: str) -> Any:
    """A parameter or a submodule, without the failed look-up that `module.name` starts with."""
    found = module._parameters.get(name, module._modules.get(name))
    return getattr(module, name) if found is None else found


class Memo:
    """Saves a one-row CPU call from re-deriving its tables, which would be most of its time.

    It compares contents, because writes through `.data` leave version counters alone.
    """

    def __init__(self) -> None:
        self._held: tuple[Any, Tensor] | None = None

    def __reduce__(self) -> tuple:
        return Memo, ()

    def __call__(self, derive: Callable[[], Tensor], a: Tensor, b: Tensor) -> Tensor:
        learns = (a.requires_grad or b.requires_grad) and torch.is_grad_enabled()
        if learns or is_recorded() or not a.is_cpu or a.dtype is torch.bfloat16:
            return derive()
        # What was made in inference mode cannot be saved for another tensor's gradient.
        contents = a.numpy().tobytes(), b.numpy().tobytes(), torch.is_inference_mode_enabled()
        last = self._held
        if last is None or last[0] != contents:
            last = self._held = (contents, derive())
        return last[1]
