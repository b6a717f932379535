"""Linear scores with no gradient, from rows of any type and layout, which are never copied whole."""

import torch
from torch import Tensor

from fuzzytorch.backend.memory import empty_like
from fuzzytorch.svm.designs import CHUNK_CELLS, SMALL_CELLS, Sparse, design_of

MOST_CELLS_WHOLE = 1 << 18
_REALS = torch.float32, torch.float64


def by_feature(weight: Tensor) -> Tensor:
    """The same weights with each feature's side by side, where sparse rows find them several times sooner."""
    return weight.T.contiguous().T


def _suits_a_sweep(x: Tensor, weight: Tensor) -> bool:
    """For one line and many rows end to end, the solver's kernel is twice as quick as BLAS."""
    reals = x.dtype in _REALS and weight.dtype == torch.float64
    return len(weight) == 1 and reals and x.is_cpu and x.is_contiguous() and x.numel() > SMALL_CELLS


def _by_parts(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Converts rows while they are in the cache. BLAS is quickest with a line for each class."""
    out, strided = empty_like(weight, len(weight), len(x)), 1 not in x.stride()
    step = (
        max(CHUNK_CELLS[x.device.type] // x.shape[1], 16)
        if strided or x.dtype != weight.dtype
        else len(x)
    )
    for part, scores in zip(x.split(step), out.split(step, 1)):
        part = part.to(weight.dtype).contiguous() if strided else part.to(weight.dtype)
        if len(weight) == 1:
            torch.addmv(bias, part, weight[0], out=scores[0])
        else:
            torch.addmm(bias[:, None], weight, part.T, out=scores)
    return out.T


def scores(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """(rows, lines), in the type of `weight`."""
    if x.layout == torch.strided:
        if x.numel() < MOST_CELLS_WHOLE or weight.dtype not in _REALS:
            return torch.nn.functional.linear(x.to(weight.dtype), weight, bias)
        if not _suits_a_sweep(x, weight):
            return _by_parts(x, weight, bias)
    design, wide = design_of(x.detach()), weight.detach().double()
    by_row = isinstance(design, Sparse) and design.suits_scores_by_row(wide)
    found = design.scores_by_row(wide) if by_row else design.scores(wide).T  # type: ignore[attr-defined]
    return found.to(weight.dtype).add_(bias)
