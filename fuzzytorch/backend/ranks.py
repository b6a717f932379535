"""This process's place among those that torchrun started; alone, it is rank 0 of 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import torch
import torch.distributed

from fuzzytorch.backend.choice import Device, resolve_device


class Ranks(NamedTuple):
    rank: int
    size: int
    local_rank: int
    local_size: int

    @classmethod
    def from_environment(cls) -> Self:
        names = {"RANK": 0, "WORLD_SIZE": 1, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
        launched = torch.distributed.is_torchelastic_launched()
        return cls(*(int(os.environ[name]) if launched else alone for name, alone in names.items()))

    def device(self, asked: Device) -> str:
        """Each rank on a machine takes its own GPU."""
        device = resolve_device(asked)
        if self.size > 1 and device == torch.device("cuda"):
            return f"cuda:{self.local_rank % torch.cuda.device_count()}"
        return str(device)

    def part_of(self, count: int) -> slice:
        """This rank's share of `count` items; the shares hold each item exactly once."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    @contextmanager
    def connected(self) -> Iterator[None]:
        if self.size > 1:
            torch.distributed.init_process_group("gloo")
        try:
            yield
        finally:
            if self.size > 1:
                torch.distributed.destroy_process_group()

    def gather(self, item: Any) -> list[Any]:
        """Every rank's item, in order, on rank 0; nothing on the others."""
        if self.size == 1:
            return [item]
        items = [None] * self.size if self.rank == 0 else None
        torch.distributed.gather_object(item, items)
        return items or []
