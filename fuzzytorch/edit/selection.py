"""Picking the nearest choices, or those within a limit, from blocks of finished distances."""

from collections.abc import Iterable

import torch
from torch import Tensor

from fuzzytorch.backend.memory import require_memory

BYTES_A_MATCH = 64  # at the peak, while they are sorted

Blocks = Iterable[tuple[int, Tensor]]  # (first row, distances from some rows to every choice)


class MatchBudget:
    def __init__(self) -> None:
        self._counts: list[int] = []

    def expect(self, count: int) -> None:
        total = sum(self._counts) + count
        require_memory(
            total * BYTES_A_MATCH, f"{total:,} or more pairs", "lower the radius, or use topk"
        )

    def add(self, count: int) -> None:
        self.expect(count)
        self._counts.append(count)


def _nearest(block: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if block.element_size() > 4:
        values, indices = block.sort(stable=True)
        return values[:, :k].clone(), indices[:, :k].clone()
    # The bits of a float that is not negative sort as it does, so one key breaks ties by index.
    keys = block.view(torch.int32).long() << 32 | torch.arange(block.shape[1], device=block.device)
    indices = keys.topk(k, largest=False).values & 0xFFFFFFFF
    return block.gather(1, indices), indices


def nearest(blocks: Blocks, k: int) -> tuple[Tensor, Tensor]:
    values, indices = zip(*(_nearest(block, k) for _, block in blocks))
    return torch.cat(values), torch.cat(indices)


def within(blocks: Blocks, beyond: float | None, one_collection: bool) -> tuple[Tensor, Tensor]:
    """Distances, and pairs as i * choices + j."""
    values, pairs, budget = [], [], MatchBudget()
    for first, block in blocks:
        near = torch.ones_like(block, dtype=torch.bool) if beyond is None else block != beyond
        near = near.triu(first + 1) if one_collection else near
        budget.add(int(near.sum()))
        values.append(block[near])
        pairs.append(near.flatten().nonzero()[:, 0] + first * block.shape[1])
    return torch.cat(values), torch.cat(pairs)
