"""Reusing a tensor derived from parameters for as long as they hold the same values."""

from collections.abc import Callable
from operator import attrgetter, is_
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fuzzytorch.backend.recording import is_recorded

_version = attrgetter("_version")


def held(module: nn.Module, name: str) -> Any:
    """A parameter or a submodule, without the failed look-up that `module.name` starts with."""
    found = module._parameters.get(name, module._modules.get(name))
    return getattr(module, name) if found is None else found


class _Kept(NamedTuple):
    contents: tuple[bytes, bytes]
    fixed: tuple[Tensor, ...]
    counted: list[Tensor]  # those of them that have a version
    versions: list[int]
    result: Tensor


class Memo:
    """Saves a one-row CPU call from re-deriving its tables, which would be most of its time.

    It compares contents, because writes through `.data` leave version counters alone.
    """

    def __init__(self) -> None:
        self._held: _Kept | None = None

    def __reduce__(self) -> tuple:
        return Memo, ()

    def __call__(self, derive: Callable[[], Tensor], a: Tensor, b: Tensor, *fixed: Any) -> Tensor:
        """The result is shared, so it must not reach a user. `fixed` tensors are watched by version."""
        if torch.is_grad_enabled() or is_recorded() or not a.is_cpu or a.dtype is torch.bfloat16:
            return derive()
        contents, last = (a.numpy().tobytes(), b.numpy().tobytes()), self._held
        if (
            last is None
            or last.contents != contents
            or not all(map(is_, last.fixed, fixed))
            or [*map(_version, last.counted)] != last.versions
        ):
            counted = [tensor for tensor in fixed if not tensor.is_inference()]
            last = self._held = _Kept(contents, fixed, counted, [*map(_version, counted)], derive())
        return last.result
