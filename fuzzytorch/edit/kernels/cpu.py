"""Launching the Numba kernels for all pairs, the nearest ones, and those within a limit."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from fuzzytorch.backend.scratch import scratch
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.encoding import Encoded
from fuzzytorch.edit.kernels import bit_lanes, cpu_pairs, scorers, sweep
from fuzzytorch.edit.kernels.stopping import stop_flag
from fuzzytorch.edit.pricing import Prices, price
from fuzzytorch.edit.problem import Problem
from fuzzytorch.edit.selection import MatchBudget

FEWEST_FOR_LANES = 4
MOST_WORKSPACE_BYTES = 512 << 20
CACHED_RESULTS = 1 << 17
INDEX = np.dtype(np.int64)
_NO_VALUES, _NO_INDICES = np.empty(0), np.empty(0, INDEX)
NOBODY = np.iinfo(np.int64).max


def fits_lanes(problem: Problem, choices: Encoded) -> bool:
    if len(choices) < FEWEST_FOR_LANES:
        return False
    return (
        scorers.masks_fit(choices)
        if problem.unit
        else scorers.table_bytes(choices) < MOST_WORKSPACE_BYTES
    )


class _Sweeper:
    """Shares out one sweep among threads: by queries, or by blocks where the queries are few."""

    def __init__(self, problem: Problem, backwards: bool = False) -> None:
        self.queries, self.choices = (problem.b, problem.a) if backwards else (problem.a, problem.b)
        queries, choices, self.stop = self.queries, self.choices, stop_flag()
        cells, pairs = len(queries.ids) * len(choices.ids), len(queries) * len(choices)
        self.segments: Iterable[scorers.Segment]
        self.dtype: np.dtype
        if problem.unit:
            self.segments, self.dtype = scorers.bit_segments(queries, choices), np.dtype(np.int32)
            self.batch, self.seconds, least = (
                64,
                cells * 3e-12 + pairs * 3e-10,
                (problem.unit, problem.unit),
            )
        else:
            prices = (
                price(problem.a, problem.b, problem.costs, problem.working, True)
                if backwards
                else problem.prices
            )
            small = _fits_a_byte(problem, prices)
            self.segments = [scorers.table_segment(prices, choices, small)]
            self.dtype = np.dtype(np.int32 if problem.dtype == torch.int32 else problem.working)
            self.batch, self.seconds = 256, cells * (1e-11 if small else 4e-11) + pairs * 1e-9
            least = tuple(
                min(float(side.gaps.min(initial=np.inf)), 1e300) for side in (prices.b, prices.a)
            )  # type: ignore[assignment]
        single = problem.dtype == torch.float32
        self.rule = (problem.unit or 1.0, problem.normalisation, problem.limit, single, *least)
        threads = torch.get_num_threads() if self.seconds > 1e-3 else 1
        self.parts = threads if len(queries) < 4 * threads else 1
        self.batch = max(1, min(self.batch, -(-len(queries) * self.parts // threads)))

    def run(
        self,
        segment: scorers.Segment,
        rows: np.ndarray,
        launch: Callable[[Callable[[tuple], int], int], Any],
        tile: int = 0,
    ) -> None:
        """`launch(call, part)` gives `call` the goal for one piece of the work."""
        batches, sorted_choices = -(-len(rows) // self.batch), scorers.sorted_choices(self.choices)
        tile = max(tile, self.batch * bit_lanes.BLOCK_BYTES + sweep.SCAN)

        def work(pieces: Iterator[tuple[int, int]]) -> None:
            own = segment.scorers()
            buffers = (
                scratch("picks", self.batch, INDEX),
                scratch("targets", self.batch, INDEX),
                scratch("bounds", self.batch, INDEX),
                scratch("tile", tile, self.dtype),
            )
            for start, stop in pieces:
                for part in range(start // batches, (stop - 1) // batches + 1):
                    first, last = max(start - part * batches, 0), stop - part * batches
                    queries = (
                        rows[first * self.batch : last * self.batch],
                        self.queries.offsets,
                        self.batch,
                    )
                    blocks = *sorted_choices, segment.starts, part, self.parts
                    launch(
                        partial(sweep.sweep, *own, queries, blocks, self.rule, buffers, self.stop),
                        part,
                    )

        share(work, batches * self.parts, self.seconds, stop=self.stop)


def _fits_a_byte(problem: Problem, prices: Prices) -> bool:
    costs = problem.costs
    if not problem.exact or problem.working != np.float32 or costs.transpose is not None:
        return False
    # A profile row serves a symbol wherever it stands, so its deletion cost must not vary.
    largest_saving = prices.a.gaps.max(initial=0) + prices.b.gaps.max(initial=0)
    return bool(largest_saving <= 255) and not len(costs.deletions_after.costs) + len(
        costs.insertions_after.costs
    )


def matrix(problem: Problem) -> torch.Tensor:
    """What the kernels count for every pair, (len(a), len(b))."""
    backwards = len(problem.b) < min(len(problem.a), bit_lanes.BLOCK_BYTES // 4)
    if not fits_lanes(problem, problem.a if backwards else problem.b):
        return cpu_pairs.distances(problem, every_pair=True).view(len(problem.a), len(problem.b))
    sweeper = _Sweeper(problem, backwards)
    rows, columns = len(sweeper.queries), len(sweeper.choices)
    out = np.empty(rows * columns, sweeper.dtype)
    if problem.unit:
        sweeper.batch = min(sweeper.batch, max(4, CACHED_RESULTS // columns))
    for segment in sweeper.segments:
        mode = sweep.SORTED if segment.whole and sweeper.parts == 1 else sweep.SCATTER
        goal = mode, out, _NO_VALUES, _NO_INDICES, 0
        sweeper.run(segment, np.arange(rows), lambda call, _, goal=goal: call(goal), columns)  # type: ignore[misc]
    table = out.reshape(rows, columns)
    return torch.from_numpy(np.ascontiguousarray(table.T) if backwards else table)


def nearest(problem: Problem, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Finished distances as float64, and indices; NOBODY where too few are within the limit."""
    sweeper = _Sweeper(problem)
    shape, no_matrix = (sweeper.parts, len(problem.a) * k), np.empty(0, sweeper.dtype)
    values, indices = np.full(shape, problem.limit), np.full(shape, NOBODY)
    for segment in sweeper.segments:
        sweeper.run(
            segment,
            problem.a.by_length,
            lambda call, part: call((sweep.NEAREST, no_matrix, values[part], indices[part], k)),
        )
    by_query = [
        np.concatenate(heaps.reshape(sweeper.parts, -1, k), 1) for heaps in (indices, values)
    ]
    best = np.arange(len(problem.a))[:, None], np.lexsort(by_query)[:, :k]
    return by_query[1][best], by_query[0][best]


def within(problem: Problem, one_collection: bool) -> tuple[np.ndarray, np.ndarray]:
    """Finished distances as float64, and pairs as i * len(b) + j, in no order."""
    sweeper, budget = _Sweeper(problem), MatchBudget()
    mode = sweep.WITHIN
    if one_collection:
        mode = sweep.WITHIN_SYMMETRIC if problem.unit else sweep.WITHIN_SELF
    found: list[tuple[np.ndarray, np.ndarray]] = [(_NO_VALUES, _NO_INDICES)]

    def launch(call: Callable[[tuple], int], _: Any) -> None:
        count, room = max(1 << 12, 2 * len(found[-1][0])), 0
        while count > room:
            room, values, pairs = count, np.empty(count), np.empty(count, INDEX)
            count = call((mode, np.empty(0, sweeper.dtype), values, pairs, len(problem.b)))
            budget.expect(count)
        budget.add(count)
        found.append((values[:count].copy(), pairs[:count].copy()))

    for segment in sweeper.segments:
        sweeper.run(segment, problem.a.by_length, launch)
    values, pairs = zip(*found)
    return np.concatenate(values), np.concatenate(pairs)
