"""Launching the Numba kernels that give each pair a lane."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from fuzzytorch.backend.lanes import VECTOR_BYTES
from fuzzytorch.backend.memory import require_memory
from fuzzytorch.backend.scratch import INT32, aligned_empty, scratch
from fuzzytorch.backend.stopping import stop_flag
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.kernels import pair_lanes
from fuzzytorch.edit.kernels.pair_lanes import Laid, Slopes, Workspace
from fuzzytorch.edit.tariff import Positions, Tariff

SHARE_BYTES_KEPT = 128 << 20  # a training loop would spend longer on fresh pages than on its pairs


class _Blocks:
    """Pairs of similar lengths, side by side."""

    def __init__(self, tariff: Tariff) -> None:
        self.tariff, self.dtype, self.stop = tariff, tariff.table.dtype, stop_flag()
        self.lanes = VECTOR_BYTES // self.dtype.itemsize
        n, m = (np.diff(side.offsets) for side in tariff[:2])
        # Bands of a's length, as many as the square root of the blocks, each sorted by b's length.
        band = self.lanes * max(1, round((len(n) / self.lanes) ** 0.5))
        keys = [lengths.clip(max=65535).astype(np.uint16) for lengths in (n, m)]
        by_a, place = keys[0].argsort(kind="stable"), np.arange(len(n)) // band
        self.order = by_a[np.lexsort((keys[1][by_a], place.astype(np.uint16)))]
        starts, cells = np.zeros((2, len(n) + 1), np.int64)
        count = pair_lanes.plan_blocks(n[self.order], m[self.order], self.lanes, starts, cells)
        self.starts, self.cells = starts[: count + 1], cells[:count]
        self.longest = int(n.max(initial=0)), int(m.max(initial=0))

    def laid(self, name: str, side: int) -> Laid:
        size, count = (self.longest[side] + 1) * self.lanes, len(self.tariff.periods)
        shapes = [(size, INT32)] * 2 + [(size, self.dtype)] * 2 + [(size * count, self.dtype)]
        arrays = (
            scratch(f"{name} {side} {i}", *shape)[: shape[0]] for i, shape in enumerate(shapes)
        )
        return Laid(*arrays, np.empty(self.lanes, np.int64))  # type: ignore[call-arg]

    def workspace(self, shares: np.ndarray | None) -> Workspace:
        row, line = (
            aligned_empty((self.longest[1] + 1) * self.lanes, self.dtype) for _ in range(2)
        )
        return Workspace(self.laid("pairs", 0), self.laid("pairs", 1), row, line, shares)

    def run(self, work: Any, seconds_a_cell: float, repeatable: bool = False) -> list[Any]:
        seconds = self.lanes * (float(self.cells.sum()) * seconds_a_cell + len(self.cells) * 5e-8)
        return share(work, len(self.cells), seconds, repeatable=repeatable, stop=self.stop)


def distances(tariff: Tariff, soft: bool) -> np.ndarray:
    blocks = _Blocks(tariff)
    out = np.empty(len(blocks.order), blocks.dtype)

    def work(pieces: Iterator[tuple[int, int]]) -> None:
        space = blocks.workspace(out[:0] if soft else None)
        for start, end in pieces:
            pair_lanes.forward(
                tariff, space, blocks.order, blocks.starts[start : end + 1], out, blocks.stop
            )

    blocks.run(work, 1e-9 if soft else 3e-10)
    return out


def soft_gradients(tariff: Tariff, arriving: np.ndarray) -> Tariff:
    """The gradient for each real array of the tariff. A block's table is held only while it is used."""
    blocks, count = _Blocks(tariff), len(tariff.periods)
    size = 2 * blocks.lanes * max(1, int(blocks.cells.max(initial=0)))
    threads = min(torch.get_num_threads(), len(blocks.cells))
    require_memory(
        size * blocks.dtype.itemsize * threads,
        "the gradient for sequences this long",
        "cut them into parts",
    )
    a, b = (Positions(*side[:3], *map(np.empty_like, side[3:])) for side in tariff[:2])

    def work(pieces: Iterator[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
        space = blocks.workspace(scratch("shares", size, blocks.dtype, SHARE_BYTES_KEPT))
        lines = (np.zeros(n * blocks.lanes, blocks.dtype) for n in (count, 1))
        slopes = Slopes(blocks.laid("slopes", 0), blocks.laid("slopes", 1), *lines)
        for array in (*slopes.a[2:5], *slopes.b[2:5]):
            array.fill(0)
        found = (
            a,
            b,
            np.zeros(tariff.table.size * (16 if tariff.table.size <= 128 else 1)),
            np.zeros(count),
            np.empty_like(arriving),
        )
        for start, end in pieces:
            starts = blocks.starts[start : end + 1]
            pair_lanes.backward(
                tariff, space, blocks.order, starts, arriving, slopes, found, blocks.stop
            )
        return found[2:4]

    table, periods = (
        np.sum(parts, 0).astype(blocks.dtype) for parts in zip(*blocks.run(work, 1.5e-9, True))
    )
    return Tariff(a, b, table.reshape(-1, *tariff.table.shape).sum(0), periods, None)
