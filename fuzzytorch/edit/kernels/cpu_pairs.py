"""Launching the Numba kernels that take one pair at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fuzzytorch.backend.lanes import REGISTER_BYTES
from fuzzytorch.backend.scratch import INDEX, scratch
from fuzzytorch.backend.stopping import stop_flag
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.encoding import comparable, numbered
from fuzzytorch.edit.kernels import (
    bit_front,
    bit_pairs,
    cpu_pair_lanes,
    cpu_stream,
    finishing,
    pruning,
    table_pairs,
)
from fuzzytorch.edit.kernels.bit_columns import WAITING
from fuzzytorch.edit.problem import Problem
from fuzzytorch.edit.tariff import Tariff, tariff_by_symbol, tariff_of

# Lanes of a typical block that must be doing useful work, for it to beat a wavefront, and a row at a time.
FEWEST_FOR_LANES, FEWEST_ATTRIBUTED_FOR_LANES = REGISTER_BYTES * 7 // 16, 6
FRONT_MARGIN = 8  # about what a wavefront pads each length by
LONGEST_FOR_LANES = 100_000


def paired_cells(problem: Problem) -> float:
    a, b = problem.a, problem.b
    if (most := len(a) * a.longest * b.longest) < 1e6:  # not worth a pass over the lengths
        return most
    return float(a.lengths @ b.lengths)


def _tariff(problem: Problem) -> Tariff | None:
    a, b = problem.a, problem.b
    if problem.costs.by_context or a.periods or b.periods:
        return tariff_of(problem.prices, len(b.alphabet))
    return tariff_by_symbol(a, b, problem.costs, problem.working)


def _front_buffers(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    a, b = problem.a, problem.b
    numbers = np.zeros(max(len(a.alphabet), len(b.alphabet)) + 1, np.int32)
    return numbers, scratch("front", bit_front.workspace_size(max(a.longest, b.longest)), INDEX)


def count_edits(
    problem: Problem, sides: Any, pairs: tuple[int, int], out: Any, cells: float, bounds: Any
) -> None:
    """Fill what is WAITING for `pairs`, as `scan.pair_at` reads them. Counts within `bounds` are exact."""
    kind, stop = problem.counting.kind, stop_flag()  # type: ignore[union-attr]
    most_rows = min(problem.a.longest, problem.b.longest, bit_pairs.MOST_ROWS)

    def work(pieces: Iterator[tuple[int, int]]) -> None:
        lanes = scratch("pair lanes", bit_pairs.workspace_size(kind, most_rows), INDEX)
        buffers = None
        for start, end in pieces:
            own, part = (pairs[0] + start, pairs[1]), out[start:end]
            if bit_pairs.score(kind, *sides, own, (bounds, most_rows), lanes, part, stop):
                buffers = buffers or _front_buffers(problem)
                bit_front.score(kind, *sides, own, bounds, buffers, part, stop)

    multiple = bit_pairs.LANES if most_rows < 1024 or len(out) > 256 else 1
    banded = min(cells, (bounds[0] + 64.0) * len(out) * problem.b.longest)
    share(work, len(out), len(out) * 1e-8 + banded * 8e-12, multiple=multiple, stop=stop)


def streamed(problem: Problem, pairs: tuple[int, int], out: Any) -> bool:
    """Whether all pairs are done; or else some are UNDONE. A few long ones are taken aside."""
    if not cpu_stream.suits(problem):
        out[:] = table_pairs.UNDONE
        return False
    if not cpu_stream.fill(problem, pairs, out):
        return True
    a, b, places = problem.a, problem.b, np.flatnonzero(out == table_pairs.UNDONE)
    i, j = np.divmod(pairs[0] + places, pairs[1]) if pairs[1] else (pairs[0] + places,) * 2
    if 3 * (a.lengths[i].sum() + b.lengths[j].sum()) > len(a.ids) + len(b.ids):
        return False
    out[places] = _sorted_or_singly(problem.between(numbered(a[i]), numbered(b[j])), out[places])
    return True


def add_costs(problem: Problem, pairs: tuple[int, int], out: Any, cells: float) -> None:
    """As `count_edits`, for any costs."""
    if not streamed(problem, pairs, out):
        _singly(problem, pairs, out, cells)


def _singly(problem: Problem, pairs: tuple[int, int], out: Any, cells: float) -> None:
    """Those that are UNDONE."""
    prices, size, stop = problem.prices, table_pairs.workspace_size(problem.b.longest), stop_flag()
    rules = pruning.rules_of(problem, prices.a.gaps, prices.b.gaps)

    def work(pieces: Iterator[tuple[int, int]]) -> None:
        space = np.empty(size, out.dtype)
        for start, end in pieces:
            own = pairs[0] + start, pairs[1]
            table_pairs.score(prices, rules, own, space, out[start:end], stop)

    share(work, len(out), len(out) * 3e-8 + cells * 6e-10, stop=stop)


def _by_lanes(problem: Problem) -> np.ndarray | None:
    """Any costs, unless too few pairs are alike in length to fill the lanes."""
    a, b, bounds = problem.a, problem.b, None
    unsuited = problem.costs.transpose is not None or a.longest + b.longest > LONGEST_FOR_LANES
    fewest = FEWEST_ATTRIBUTED_FOR_LANES if a.periods else FEWEST_FOR_LANES
    if unsuited or len(a) < fewest or not (tariff := _tariff(problem)):
        return None
    if problem.limit < np.inf:
        bounds = np.empty(len(a))
        pruning.pair_bounds(
            pruning.rules_of(problem, tariff.a.gaps, tariff.b.gaps), a.offsets, b.offsets, bounds
        )
    blocks = cpu_pair_lanes.Blocks(tariff, bounds)
    cells = (a.lengths + FRONT_MARGIN) * (b.lengths + FRONT_MARGIN)
    if cells.sum(where=bounds is None or bounds != pruning.RULED_OUT) < fewest * blocks.firsts[-1]:
        return None
    return cpu_pair_lanes.distances(tariff, blocks)


def _sorted_or_singly(problem: Problem, out: np.ndarray) -> np.ndarray:
    if (found := _by_lanes(problem)) is not None:
        return found
    _singly(problem, (0, 0), out, paired_cells(problem))
    return out


def finished(problem: Problem, counts: np.ndarray, columns: int) -> np.ndarray:
    """The results for flat counts, in their place if they fit: a matrix, or with no columns pairs."""
    if problem.counts_are_final:
        return counts.astype(problem.result, copy=False)
    in_place = counts.itemsize == np.dtype(problem.result).itemsize
    out = counts.view(problem.result) if in_place else np.empty(len(counts), problem.result)
    arrays = counts, problem.a.offsets, problem.b.offsets, out
    job = finishing.rule_of(problem), float(problem.beyond), arrays, columns
    share(lambda pieces: [finishing.finish(*job, *p) for p in pieces], len(out), 4e-10 * len(out))
    return out


def paired(problem: Problem) -> np.ndarray:
    a, b = problem.a, problem.b
    out: np.ndarray = np.empty(len(a), np.int32 if problem.counting else problem.working)
    if problem.counting:
        out[:] = WAITING
        count_edits(problem, comparable(a, b), (0, 0), out, paired_cells(problem), problem.bounds)
    elif cpu_stream.loses_to_sorting(problem):
        out[:] = table_pairs.UNDONE
        out = _sorted_or_singly(problem, out)
    elif not streamed(problem, (0, 0), out):
        out = _sorted_or_singly(problem, out)
    return finished(problem, out, 0)
