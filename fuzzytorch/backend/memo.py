"""Reusing a tensor derived from parameters for as long as they hold the same values."""

from collections.abc import Callable
from operator import attrgetter, is_
from typing import Any

import torch
from torch import Tensor, nn

from fuzzytorch.backend.recording import is_recorded

_version = attrgetter("_version")


def held(module: nn.Module, name: str) -> Any:
    """A parameter or a submodule, without the failed look-up that `module.name` starts with."""
    found = module._parameters.get(name, module._modules.get(name))
    return getattr(module, name) if found is None else found


class Memo:
    """Saves a one-row CPU call from re-deriving its tables, which would be most of its time.

    It compares contents, because writes through `.data` leave version counters alone.
    """

    def __init__(self) -> None:
        self._held: tuple[Any, tuple, list[Tensor], list[int], Tensor] | None = None

    def __reduce__(self) -> tuple:
        return Memo, ()

    def __call__(self, derive: Callable[[], Tensor], a: Tensor, b: Tensor, *fixed: Any) -> Tensor:
        """The result is shared, so it must not reach a user. `fixed` tensors are watched by version."""
        if torch.is_grad_enabled() or is_recorded() or not a.is_cpu or a.dtype is torch.bfloat16:
            return derive()
        contents, last = (a.numpy().tobytes(), b.numpy().tobytes()), self._held
        if (
            last is None
            or last[0] != contents
            or not all(map(is_, last[1], fixed))
            or [*map(_version, last[2])] != last[3]
        ):
            counted = [tensor for tensor in fixed if not tensor.is_inference()]
            last = self._held = (contents, fixed, counted, [*map(_version, counted)], derive())
        return last[4]
