"""Launching the Numba kernels that find edit scripts."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fuzzytorch.backend.memory import require_memory
from fuzzytorch.backend.stopping import stop_flag
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.encoding import comparable
from fuzzytorch.edit.kernels import bit_trace, cpu_pairs, table_pairs
from fuzzytorch.edit.kernels.bit_columns import WAITING
from fuzzytorch.edit.problem import Problem

CELLS_HELD_WHOLE = 1 << 22
_TOO_LONG = "aligning sequences this long", "align them in parts"


class Traces(NamedTuple):
    counted: np.ndarray  # the distances, before `cpu_pairs.finished`
    counts: np.ndarray  # (pairs, operations)
    swaps: np.ndarray  # whether a transposition starts at each position of a
    operations: np.ndarray  # these two are for a single pair, from its end
    charges: np.ndarray | None  # None where every edit costs the same


def _by_bits(problem: Problem, counts: np.ndarray, swaps: np.ndarray) -> Traces:
    a, b, stop, cells = problem.a, problem.b, stop_flag(), cpu_pairs.paired_cells(problem)
    sides, distances = comparable(a, b), np.empty(len(a), np.int32)
    if a.longest > 64:
        distances[:] = WAITING
        cpu_pairs.count_edits(
            problem, sides, (0, 0), distances, cells, (a.longest + b.longest, math.inf)
        )
    else:  # one strip, which no band would narrow
        distances[:] = a.longest + b.longest
    width = bit_trace.strip_width(b.longest, int(distances.max(initial=0)))
    require_memory(size := (a.longest // 64 + 1) * width, *_TOO_LONG)

    def work(pieces: Iterator[tuple[int, int]]) -> np.ndarray:
        buffers = np.empty(size, np.uint8), np.empty(2 * width, np.uint64)
        script = np.empty(a.longest + b.longest, np.uint8)
        for start, end in pieces:
            bit_trace.trace(
                tuple(sides), start, distances, counts[start:end], buffers, script, stop
            )
        return script

    script = share(work, len(a), 4e-9 * len(a.ids) + 4e-11 * cells, stop=stop)[0]
    return Traces(counts[:, 1:].sum(1, np.int32), counts, swaps, script, None)


def _by_table(problem: Problem, counts: np.ndarray, swaps: np.ndarray) -> Traces:
    a, b, prices, stop = problem.a, problem.b, problem.prices, stop_flag()
    width, dtype = b.longest + 1, prices.costs.dtype
    stride = max(2, min(a.longest, max(math.isqrt(2 * a.longest), CELLS_HELD_WHOLE // width)))
    held, kept = (stride + 2) * width, 2 * (a.longest // stride + 1) * width
    require_memory((held + kept) * dtype.itemsize, *_TOO_LONG)
    distances = np.empty(len(a), dtype)

    def work(pieces: Iterator[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
        buffers = np.empty(held, dtype), np.empty(kept, dtype), np.empty(width, dtype)
        script = np.empty(a.longest + b.longest, np.uint8), np.empty(a.longest + b.longest, dtype)
        for start, end in pieces:
            found = distances[start:end], counts[start:end], swaps
            table_pairs.trace(prices, start, found, buffers, stride, script, stop)
        return script

    seconds = 1e-7 * len(a) + 2e-9 * cpu_pairs.paired_cells(problem)
    script = share(work, len(a), seconds, stop=stop)[0]
    counted = distances / problem.counting.cost if problem.counting else distances
    return Traces(counted, counts, swaps, *script)


def traces(problem: Problem) -> Traces:
    counts = np.zeros((len(problem.a), len(table_pairs.OPERATIONS)), np.int64)
    swaps = np.zeros(len(problem.a.ids) if problem.costs.transpose is not None else 0, bool)
    return (_by_bits if problem.unit else _by_table)(problem, counts, swaps)
