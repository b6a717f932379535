"""Launching the Numba kernels that give each pair a lane."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fuzzytorch.backend.before_torch import thread_count
from fuzzytorch.backend.lanes import FOUR, NARROW, REGISTER_BYTES, WIDE
from fuzzytorch.backend.memory import require_memory
from fuzzytorch.backend.scratch import INDEX, INT32, aligned_empty, scratch
from fuzzytorch.backend.stopping import stop_flag
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.encoding import offsets_of
from fuzzytorch.edit.kernels import pair_blocks, pair_lanes
from fuzzytorch.edit.kernels.pair_lanes import Laid, Slopes, Workspace
from fuzzytorch.edit.kernels.pruning import RULED_OUT
from fuzzytorch.edit.tariff import Positions, Tariff

CACHED_PAIRS = 1 << 13
MOST_CELLS_FOR_FOUR = 1 << 18  # a gradient's memory grows with the lanes
MOST_SHARE_BYTES_SAVED = 16 << 20  # from the forward pass; past this, backward makes them again
SHARE_BYTES_KEPT = 128 << 20  # a training loop would spend longer on fresh pages than on its pairs


class Blocks:
    """Pairs of similar lengths, side by side; with `bounds`, only those that are not ruled out."""

    def __init__(
        self, tariff: Tariff, bounds: np.ndarray | None = None, soft: bool = False
    ) -> None:
        self.attributes, self.dtype = len(tariff.periods), tariff.table.dtype
        self.pairs = len(tariff.a.offsets) - 1
        self.bounds, self.order = np.empty(0), np.arange(self.pairs)
        if bounds is not None:
            self.bounds, self.order = bounds, np.flatnonzero(bounds != RULED_OUT)
        offsets, pairs = (tariff.a.offsets, tariff.b.offsets), len(self.order)
        register_lanes = REGISTER_BYTES // self.dtype.itemsize
        self.longest = n, m = [int(np.diff(ends).max(initial=0)) for ends in offsets]
        widest = FOUR if soft and n * m <= MOST_CELLS_FOR_FOUR else WIDE
        self.width = NARROW if self.pairs <= 3 * register_lanes else widest
        self.lanes = register_lanes * len(self.width)
        # Near neighbours are quick to gather, but long pairs are too few among them to fill a block.
        window = min(pairs, max(CACHED_PAIRS, (n + 1) * (m + 1) // 2))
        band = self.lanes * max(1, round((window / self.lanes) ** 0.5))
        window = band * (window // band + 1)
        buffers = tuple(np.empty(size, INDEX) for size in (window, n + 1, m + 1))
        starts, cells = np.empty((2, pairs + 1), INDEX)
        sizes = self.lanes, band, window
        count = pair_blocks.plan(offsets, sizes, buffers, self.order, starts, cells)
        self.starts, self.cells = starts[: count + 1], cells[:count]
        self.firsts = offsets_of(self.cells)

    def laid(self, name: str, side: int) -> Laid:
        size, count = (self.longest[side] + 1) * self.lanes, self.attributes
        shapes = [(size, INT32)] * 2 + [(size, self.dtype)] * 2 + [(size * count, self.dtype)]
        arrays = (
            scratch(f"{name} {side} {i}", *shape)[: shape[0]] for i, shape in enumerate(shapes)
        )
        return Laid(*arrays, np.empty(self.lanes, np.int64))  # type: ignore[call-arg]

    def workspace(self, shares: np.ndarray | None) -> Workspace:
        row, line = (
            aligned_empty((self.longest[1] + 1) * self.lanes, self.dtype) for _ in range(2)
        )
        a, b = self.laid("pairs", 0), self.laid("pairs", 1)
        return Workspace(
            a, b, row, line, shares, self.bounds, np.empty(self.lanes, self.dtype), self.width
        )

    def room_for_shares(self) -> np.ndarray:
        """Empty if they are too many to save."""
        size = 2 * self.lanes * int(self.firsts[-1])
        return aligned_empty(
            size * (size * self.dtype.itemsize <= MOST_SHARE_BYTES_SAVED), self.dtype
        )

    def run(self, work: Any, seconds_a_cell: float, repeatable: bool = False) -> list[Any]:
        """`work` is given its thread's runs of blocks, and the flag for Ctrl-C."""
        seconds = self.lanes * (float(self.firsts[-1]) * seconds_a_cell + len(self.cells) * 5e-8)
        stop = stop_flag()

        def each(pieces: Iterator[tuple[int, int]]) -> Any:
            return work(
                ((self.order, self.starts[a : b + 1], self.firsts[a:]) for a, b in pieces), stop
            )

        return share(each, len(self.cells), seconds, repeatable=repeatable, stop=stop)


def distances(tariff: Tariff, blocks: Blocks, shares: np.ndarray | None = None) -> np.ndarray:
    """Soft ones, if given `shares` to fill or an empty array."""
    out = np.full(blocks.pairs, np.inf, blocks.dtype)

    def work(runs: Iterator[tuple], stop: np.ndarray) -> None:
        space = blocks.workspace(shares)
        for run in runs:
            pair_lanes.forward(tariff, space, run, out, stop)

    blocks.run(work, 3e-10 if shares is None else 1e-9)
    return out


def soft_gradients(
    tariff: Tariff, blocks: Blocks, saved: np.ndarray, arriving: np.ndarray
) -> Tariff:
    """The gradient for each real array of the tariff. With no `saved` shares, a thread holds one block's."""
    count, kept = len(tariff.periods), bool(saved.size)
    size = 2 * blocks.lanes * max(1, int(blocks.cells.max(initial=0)))
    threads = min(thread_count(), len(blocks.cells))
    require_memory(
        size * blocks.dtype.itemsize * threads,
        "the gradient for sequences this long",
        "cut them into parts",
    )
    a, b = (Positions(*side[:3], *map(np.empty_like, side[3:])) for side in tariff[:2])

    def work(runs: Iterator[tuple], stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        space = blocks.workspace(
            saved if kept else scratch("shares", size, blocks.dtype, SHARE_BYTES_KEPT)
        )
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
        for run in runs:
            pair_lanes.backward(tariff, space, run, kept, arriving, slopes, found, stop)
        return found[2:4]

    shares = zip(*blocks.run(work, 1.5e-9, True))
    sums: list[Any] = [np.sum(parts, 0).astype(blocks.dtype) for parts in shares]
    table, periods = sums
    return Tariff(a, b, table.reshape(-1, *tariff.table.shape).sum(0), periods, None)
