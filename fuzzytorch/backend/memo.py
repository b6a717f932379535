"""Reusing a tensor derived from parameters for as long as they hold the same values."""

from collections.abc import Callable
from ctypes import string_at
from operator import attrgetter, is_
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fuzzytorch.backend.recording import is_recorded

_version = attrgetter("_version")
_BESIDE = "made_from_it"


def held(module: nn.Module, name: str) -> Any:
    """A parameter or a submodule, without the failed look-up that `module.name` starts with."""
    found = module._parameters.get(name, module._modules.get(name))
    return getattr(module, name) if found is None else found


def _is_plain(tensor: Tensor) -> bool:
    """Whether its values are just the bytes at its address."""
    return type(tensor) in (nn.Parameter, Tensor) and tensor.is_cpu and tensor.is_contiguous()


class _Kept(NamedTuple):
    contents: tuple[bytes, bytes, torch.dtype]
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
        if torch.is_grad_enabled() or is_recorded() or not (_is_plain(a) and _is_plain(b)):
            return derive()
        # `numpy` would take several times as long.
        contents = string_at(a.data_ptr(), a.nbytes), string_at(b.data_ptr(), b.nbytes), a.dtype
        last = self._held
        if (
            last is None
            or last.contents != contents
            or not all(map(is_, last.fixed, fixed))
            or [*map(_version, last.counted)] != last.versions
        ):
            counted = [tensor for tensor in fixed if not tensor.is_inference()]
            last = self._held = _Kept(contents, fixed, counted, [*map(_version, counted)], derive())
            vars(last.result)[_BESIDE] = None
        return last.result


def beside[Made](tensor: Tensor, make: Callable[..., Made], *others: Any) -> Made:
    """`make(tensor, *others)`; made only once for a `Memo`'s result, which never changes."""
    attributes = vars(tensor)
    if _BESIDE not in attributes:
        return make(tensor, *others)
    if attributes[_BESIDE] is None:
        attributes[_BESIDE] = make(tensor, *others)
    return attributes[_BESIDE]
