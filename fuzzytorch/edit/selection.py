"""Picking the nearest choices, or those within a limit, from blocks of finished distances."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from fuzzytorch.edit.match_budget import MatchBudget

SMALLEST_GROUP = 4

Blocks = Iterable[tuple[int, Tensor]]  # (first row, distances from some rows to every choice)


def _first(values: Tensor, k: int) -> Tensor:
    """The positions of each row's k least, in order, and ties by position."""
    return values.argsort(dim=1, stable=True)[:, :k]


def _nearest(block: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Of a wide block, only the k groups with the least minima are sorted: no other can hold a winner."""
    rows, width = block.shape
    columns, size = (
        torch.arange(width, device=block.device).expand(rows, -1),
        math.isqrt(width // k),
    )
    if size >= SMALLEST_GROUP:
        groups = columns[0, : width // size * size].view(-1, size)
        minima = block[:, : groups.numel()].unflatten(1, groups.shape).amin(2)
        chosen = groups[_first(minima, k).sort().values].flatten(1)
        columns = torch.cat([chosen, columns[:, groups.numel() :]], 1)
        block = block.gather(1, columns)
    order = _first(block, k)
    return block.gather(1, order), columns.gather(1, order)


def nearest(blocks: Blocks, k: int) -> tuple[Tensor, Tensor]:
    values, indices = zip(*(_nearest(block, k) for _, block in blocks))
    return torch.cat(values), torch.cat(indices)


def within(blocks: Blocks, beyond: float | None, one_collection: bool) -> tuple[Tensor, Tensor]:
    """Distances, and pairs as i * choices + j."""
    values, pairs, budget = [], [], MatchBudget()
    for first, block in blocks:
        near = torch.ones_like(block, dtype=torch.bool) if beyond is None else block != beyond
        near = near.triu(first + 1) if one_collection else near
        found = near.flatten().nonzero()[:, 0]
        budget.add(len(found))
        values.append(block.take(found))
        pairs.append(found + first * block.shape[1])
    return torch.cat(values), torch.cat(pairs)
