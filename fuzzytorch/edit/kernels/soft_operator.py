"""The soft kernels behind autograd. Beyond a small size, backward redoes the forward pass to save memory."""

from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.edit.kernels import cpu_pair_lanes
from fuzzytorch.edit.tariff import Positions, Tariff


def _for(
    backend: str, wraps: tuple[bool, ...], only_different: bool | None, tensors: Any
) -> Tariff:
    arrays = [t.detach().contiguous() for t in tensors]
    *sides, table, periods = [t.numpy() for t in arrays] if backend == "numba" else arrays
    kept = tuple(period if wrap else None for period, wrap in zip(periods, wraps))
    return Tariff(Positions(*sides[:6]), Positions(*sides[6:]), table, kept, only_different)


def _on_gpu() -> Any:
    return import_module("fuzzytorch.edit.kernels.cuda_soft")


class _Soft(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, options: tuple, lengths: Any, learning: bool, *tensors: Tensor) -> Tensor:
        ctx.options, tariff = options, _for(*options, tensors)  # type: ignore[call-arg]
        if options[0] == "triton":
            ctx.save_for_backward(*tensors, None)
            ctx.lengths = lengths
            return _on_gpu().distances(tariff, lengths)
        ctx.blocks = blocks = cpu_pair_lanes.Blocks(tariff, soft=True)
        shares = blocks.room_for_shares() if learning else np.empty(0, blocks.dtype)
        ctx.save_for_backward(*tensors, torch.from_numpy(shares))
        return torch.from_numpy(cpu_pair_lanes.distances(tariff, blocks, shares))

    @staticmethod
    def backward(ctx: Any, arriving: Tensor) -> tuple:
        slopes = _Slopes.apply if torch.is_grad_enabled() else _slopes
        return None, None, None, *slopes(ctx, arriving, *ctx.saved_tensors)


def _slopes(ctx: Any, arriving: Tensor, *saved: Tensor) -> tuple:
    *tensors, shares = saved
    tariff, arriving = _for(*ctx.options, tensors), arriving.contiguous()  # type: ignore[call-arg]
    if ctx.options[0] == "triton":
        a, b, table, periods, *_ = _on_gpu().soft_gradients(tariff, ctx.lengths, arriving)
    else:
        a, b, table, periods, *_ = cpu_pair_lanes.soft_gradients(
            tariff, ctx.blocks, shares.numpy(), arriving.numpy()
        )
        periods = arriving.new_tensor(np.array([float(period) for period in periods]))
    return tuple(
        torch.as_tensor(g) if needed else None
        for g, needed in zip((*a, *b, table, periods), ctx.needs_input_grad[3:])
    )


class _Slopes(torch.autograd.Function):
    """Unlike `once_differentiable`, it is on the way to the costs, so a second derivative meets it."""

    @staticmethod
    def forward(_: Any, *arguments: Any) -> tuple:
        return _slopes(*arguments)

    @staticmethod
    def backward(*_: Any) -> Any:
        raise RuntimeError("the soft edit distance has no second derivative")


def soft_distances(
    backend: str,
    a: Positions,
    b: Positions,
    lengths: tuple[np.ndarray, np.ndarray],
    table: Tensor,
    periods: Tensor,
    wraps: tuple[bool, ...],
    only_different: bool,
    learning: bool,
) -> Tensor:
    """-log2 of the sum of 2^-cost over all alignments of each pair."""
    # Asked for only here, because asking imports the compiler, which takes a second.
    apply = torch.compiler.disable(_Soft.apply) if torch.compiler.is_compiling() else _Soft.apply
    return apply(
        (backend, wraps, only_different or None), lengths, learning, *a, *b, table, periods
    )
