"""Launching the Numba kernels that take one pair at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from fuzzytorch.backend.memory import require_memory
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.kernels import bit_pairs, cpu_pair_lanes, table_pairs
from fuzzytorch.edit.kernels.stopping import stop_flag
from fuzzytorch.edit.problem import Problem
from fuzzytorch.edit.tariff import tariff_of

CELLS_HELD_WHOLE = 1 << 22
FEWEST_FOR_LANES = 8
LONGEST_FOR_LANES = 100_000


def _cells(problem: Problem, every_pair: bool) -> float:
    a, b = problem.a, problem.b
    return float(len(a.ids) * len(b.ids) if every_pair else a.lengths @ b.lengths)


def _suits_lanes(problem: Problem) -> bool:
    if problem.unit or problem.costs.transpose is not None:
        return False
    largest = problem.a.longest * problem.b.longest
    short = problem.a.longest + problem.b.longest <= LONGEST_FOR_LANES
    return short and _cells(problem, False) > FEWEST_FOR_LANES * largest


def distances(problem: Problem, every_pair: bool = False) -> torch.Tensor:
    """What the kernels count for a[i] and b[i], or for every pair, row by row."""
    a, b, stop = problem.a, problem.b, stop_flag()
    if (
        not every_pair
        and _suits_lanes(problem)
        and (tariff := tariff_of(problem.prices, len(b.alphabet)))
    ):
        return torch.from_numpy(cpu_pair_lanes.distances(tariff, soft=False))
    counts = (len(a), len(b)) if every_pair else (0, 1)
    out: np.ndarray = np.empty(len(a) * counts[1], np.int32 if problem.unit else problem.working)
    same, prices = b.number(a.alphabet), None if problem.unit else problem.prices
    enough = math.inf if problem.normalisation else problem.limit / (problem.unit or 1) + 1

    def by_table(pieces: Iterator[tuple[int, int]]) -> None:
        table, line = np.empty(3 * (b.longest + 1), out.dtype), np.empty(b.longest, out.dtype)
        for start, end in pieces:
            table_pairs.score(prices, (start, *counts), table, line, out[start:end], stop)

    def by_bits(pieces: Iterator[tuple[int, int]]) -> None:
        buffers = np.zeros(len(b.alphabet) + 1, np.uint64), np.empty(a.longest, np.uint8)
        sides = (a.ids, a.offsets), (b.ids, b.offsets)
        for start, end in pieces:
            if bit_pairs.score_by_word(
                *sides, same, (start, *counts), buffers, out[start:end], stop
            ):
                for pair in start + np.flatnonzero(out[start:end] < 0):
                    if stop[0]:
                        return
                    i, j = divmod(pair, len(b)) if every_pair else (pair, pair)
                    text = same.take(a.ids[a.offsets[i] : a.offsets[i + 1]])
                    out[pair] = bit_pairs.long_distance(
                        b.ids[b.offsets[j] : b.offsets[j + 1]], text, enough, stop
                    )

    seconds = len(out) * 3e-8 + _cells(problem, every_pair) * (2e-11 if problem.unit else 1.5e-9)
    if len(out):
        share(by_bits if problem.unit else by_table, len(out), seconds, stop=stop)
    return torch.from_numpy(out)


class Traces(NamedTuple):
    counts: np.ndarray  # (pairs, operations)
    swaps: np.ndarray  # whether a transposition starts at each position of a
    operations: np.ndarray  # these two are for a single pair
    charges: np.ndarray


def traces(problem: Problem) -> Traces:
    a, b, prices, stop = problem.a, problem.b, problem.prices, stop_flag()
    counts, dtype = np.zeros((len(a), len(table_pairs.OPERATIONS)), np.int64), prices.costs.dtype
    width, swaps = b.longest + 1, np.zeros(len(a.ids), bool)
    stride = max(2, min(a.longest, max(math.isqrt(2 * a.longest), CELLS_HELD_WHOLE // width)))
    held, kept = (stride + 2) * width, 2 * (a.longest // stride + 1) * width
    require_memory(
        (held + kept) * dtype.itemsize, "aligning sequences this long", "align them in parts"
    )

    def work(pieces: Iterator[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
        buffers = np.empty(held, dtype), np.empty(kept, dtype), np.empty(b.longest + 1, dtype)
        script = np.empty(a.longest + b.longest, np.uint8), np.empty(a.longest + b.longest, dtype)
        for start, end in pieces:
            table_pairs.trace(
                prices, start, counts[start:end], swaps, buffers, stride, script, stop
            )
        return script

    operations, charges = share(
        work, len(a), 1e-7 * len(a) + 2e-9 * _cells(problem, False), stop=stop
    )[0]
    length = counts[-1:].sum()
    return Traces(counts, swaps, operations[:length][::-1], charges[:length][::-1])
