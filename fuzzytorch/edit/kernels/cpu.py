"""Launching the Numba kernels for all pairs, the nearest ones, and those within a limit."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fuzzytorch.backend.before_torch import thread_count
from fuzzytorch.backend.scratch import INDEX, scratch
from fuzzytorch.backend.stopping import stop_flag
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.encoding import Encoded, numbered
from fuzzytorch.edit.engines import CPU_SECONDS
from fuzzytorch.edit.kernels import (
    cpu_counts,
    cpu_pairs,
    cpu_rows,
    cpu_stream,
    keeping,
    scorers,
    sweep,
)
from fuzzytorch.edit.kernels.bit_columns import BLOCK_BYTES
from fuzzytorch.edit.kernels.pruning import rules_of
from fuzzytorch.edit.match_budget import MatchBudget
from fuzzytorch.edit.pricing import Prices, price
from fuzzytorch.edit.problem import Problem

FEWEST_FOR_LANES = 4
FEWEST_CELLS_FOR_TABLE_LANES = 50_000
SECONDS_TO_SPLIT, SECONDS_TO_PRICE = 5e-3, 3e-4
FEWEST_TO_TURN, SECONDS_TO_TURN = 32, 1e-4
SECONDS_TO_MOVE = 8e-9  # one result to its place
MOST_WORKSPACE_BYTES = 512 << 20
SHORTEST_TO_SIEVE, SHORTEST_TO_MIRROR = 12, 24  # on average
CACHED_RESULTS = 1 << 17
_NO_VALUES, _NO_INDICES = np.empty(0), np.empty(0, INDEX)

# Is given a function that takes a goal and does one piece of the work, and that piece's part.
Launch = Callable[[Callable[[tuple], int], int], Any]


def _streamed(problem: Problem, backwards: bool = False) -> np.ndarray | None:
    """The flat matrix, with room to scan past it, if that is had sooner than a sweep is made ready.

    Only trying shows whether long pairs end early under a limit.
    """
    if problem.counting or not cpu_stream.suits(problem):
        return None
    symbols = len((problem.a if backwards else problem.b).ids)
    preparing = SECONDS_TO_PRICE + symbols * (1e-9 if problem.prepared[not backwards] else 6e-9)
    if cpu_stream.seconds_for_all_pairs(problem) > preparing:
        return None
    out = np.empty(len(problem.a) * len(problem.b) + keeping.SCAN, problem.working)
    return out if cpu_pairs.streamed(problem, (0, len(problem.b)), out[: -keeping.SCAN]) else None


def _sieved(problem: Problem, backwards: bool = False, whole: bool = False) -> np.ndarray | None:
    """Likewise for a count of edits under a low limit, which is `backwards` if asked."""
    queries, choices = (problem.b, problem.a) if backwards else (problem.a, problem.b)
    if not problem.counting or problem.prepared[not backwards] or problem.limit == np.inf:
        return None
    masking = scorers.seconds_for_masks(choices, False) if len(choices.alphabet) > 256 else 0.0
    return cpu_counts.Counter(problem, queries, choices).sieved(whole, keeping.SCAN, masking)


def _worth_sorting(problem: Problem, backwards: bool = False, whole: bool = False) -> bool:
    queries, choices = (problem.b, problem.a) if backwards else (problem.a, problem.b)
    if len(choices) < FEWEST_FOR_LANES:
        return False
    if not problem.counting:
        enough = len(queries.ids) * len(choices.ids) >= FEWEST_CELLS_FOR_TABLE_LANES
        return enough and scorers.table_bytes(choices) < MOST_WORKSPACE_BYTES
    reused = problem.prepared[not backwards]
    if not reused and cpu_counts.Counter(problem, queries, choices).beats_sorting(whole):
        return False
    if len(choices.alphabet) <= 256:
        return scorers.masks_fit(choices)
    by_pairs = 3e-8 * len(queries) * len(choices) + 4e-11 * len(queries.ids) * len(choices.ids)
    return scorers.masks_fit(choices) and scorers.seconds_for_masks(choices, reused) < by_pairs


def _seconds_for_longest(problem: Problem, queries: Encoded, choices: Encoded) -> float:
    """What the last block takes, however few of its lanes are filled."""
    return len(queries.ids) * choices.longest * (1e-10 if problem.counting else 2e-9)


def _least_cost_to_sieve(problem: Problem, choices: Encoded) -> float:
    """Of one edit, or 0 where tallies would rule out nothing that the kernels do not drop as soon."""
    if problem.counting:
        return float(choices.offsets[-1] >= SHORTEST_TO_SIEVE * len(choices))
    return 0.0 if choices.periods else float(problem.costs.values[0])


class _Sweeper:
    """Shares out one sweep among threads: by queries, or by blocks where the queries are few."""

    def __init__(self, problem: Problem, backwards: bool = False) -> None:
        self.queries, self.choices = (problem.b, problem.a) if backwards else (problem.a, problem.b)
        queries, choices, self.stop = self.queries, self.choices, stop_flag()
        cells, pairs = len(queries.ids) * len(choices.ids), len(queries) * len(choices)
        self.segments: Iterable[scorers.Segment]
        self.dtype: np.dtype
        if problem.counting:
            self.segments = scorers.bit_segments(problem.counting.kind, queries, choices)
            self.rules = rules_of(problem)
            self.dtype = np.dtype(np.int32)
            self.batch, (cell, pair) = 64, CPU_SECONDS["bits"]
        else:
            prices = (
                price(
                    numbered(problem.a), numbered(problem.b), problem.costs, problem.working, True
                )
                if backwards
                else problem.prices
            )
            small = _fits_a_byte(problem, prices)
            self.segments = [scorers.table_segment(prices, choices, small)]
            self.dtype = np.dtype(np.int32 if problem.result is np.int32 else problem.working)
            self.batch, (cell, pair) = 256, CPU_SECONDS["bytes" if small else "reals"]
            self.rules = rules_of(problem, prices.a.gaps, prices.b.gaps)
        self.least_cost = _least_cost_to_sieve(problem, choices)
        self.seconds = cells * cell + pairs * pair
        self.seconds += _seconds_for_longest(problem, queries, choices)
        threads = thread_count() if self.seconds > 1e-3 else 1
        self.parts = threads if len(queries) < 4 * threads else 1
        shares = threads * (8 if threads > 1 and queries.longest > 64 and problem.counting else 1)
        self.batch = max(1, min(self.batch, -(-len(queries) * self.parts // shares)))

    def search(self, launch: Launch) -> None:
        for segment in self.segments:
            self.run(segment, self.queries.by_length, launch)

    def run(
        self,
        segment: scorers.Segment,
        rows: np.ndarray,
        launch: Launch,
        tile: int = 0,
        prunes: bool = True,
    ) -> None:
        batches, sorted_choices = -(-len(rows) // self.batch), scorers.sorted_choices(self.choices)
        tile = max(tile, self.batch * BLOCK_BYTES + keeping.SCAN)
        tallies = scorers.NO_TALLIES
        if self.least_cost and prunes:
            tallies = scorers.tallies(self.queries, self.choices, segment, self.least_cost)

        def work(pieces: Iterator[tuple[int, int]]) -> None:
            own = segment.scorers()
            buffers = (
                scratch("picks", self.batch, INDEX),
                scratch("targets", self.batch, INDEX),
                scratch("bounds", self.batch, _NO_VALUES.dtype),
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
                        partial(
                            sweep.sweep,
                            *own,
                            tallies,
                            queries,
                            blocks,
                            self.rules,
                            buffers,
                            self.stop,
                        ),
                        part,
                    )

        share(work, batches * self.parts, self.seconds, stop=self.stop)


def _fits_a_byte(problem: Problem, prices: Prices) -> bool:
    costs = problem.costs
    if not problem.exact or problem.working != np.float32 or costs.transpose is not None:
        return False
    # A profile row serves a symbol wherever it stands, so its deletion cost must not vary.
    largest_saving = prices.a.gaps.max(initial=0) + prices.b.gaps.max(initial=0)
    return bool(largest_saving <= 255) and not costs.by_context


def _mostly_beyond(problem: Problem) -> bool:
    return problem.limit < (1 if problem.normalisation else problem.largest / 2)


def _is_symmetric(problem: Problem) -> bool:
    return bool(problem.counting) or (not problem.a.periods and problem.costs.symmetric)


def _repays_mirroring(problem: Problem) -> bool:
    a = problem.a
    slow = not (problem.counting or problem.exact) or a.offsets[-1] > SHORTEST_TO_MIRROR * len(a)
    return a is problem.b and slow and _is_symmetric(problem)


def _swept(problem: Problem, backwards: bool) -> np.ndarray:
    sweeper = _Sweeper(problem, backwards)
    rows, columns = len(sweeper.queries), len(sweeper.choices)
    out = np.empty(rows * columns, sweeper.dtype)
    if near := _mostly_beyond(problem):
        out.fill(np.inf if out.dtype.kind == "f" else np.iinfo(out.dtype).max)
    elif problem.counting:
        sweeper.batch = min(sweeper.batch, max(4, CACHED_RESULTS // columns))
    half = not near and _repays_mirroring(problem)
    for segment in sweeper.segments:
        whole = segment.whole and sweeper.parts == 1
        mode = keeping.SORTED if whole else keeping.SCATTER
        mode = keeping.NEAR if near else keeping.HALF if half else mode
        goal = mode, out, _NO_VALUES, _NO_INDICES, columns
        sweeper.run(segment, np.arange(rows), lambda call, _, goal=goal: call(goal), columns, near)  # type: ignore[misc]
    if half:
        ranks = scorers.sorted_choices(sweeper.choices)[1]
        work = lambda pieces: [sweep.mirror(out, ranks, *piece) for piece in pieces]  # noqa: E731
        share(work, rows, 1e-9 * len(out), multiple=sweep.MIRRORED)
    return out


def _stragglers(problem: Problem, queries: Encoded, choices: Encoded) -> np.ndarray | None:
    """Which few choices are so long that their blocks, though nearly empty, would take most of the time."""
    few, longest = cpu_counts.MOST_CHOICES_BY_PAIRS, choices.longest
    seconds = _seconds_for_longest(problem, queries, choices)
    splits = 3 if 4 * queries.longest > longest else 1  # each part may need splitting again
    splitting = splits * SECONDS_TO_SPLIT + SECONDS_TO_MOVE * len(queries) * len(choices)
    if seconds < splitting or len(choices) <= few or len(choices.ids) > 16 * longest:
        return None
    usual = choices.lengths[choices.by_length[-few - 1]]
    return choices.lengths > usual if longest > max(2 * usual, 128) else None


def _suit_fronts(problem: Problem, choices: Encoded) -> bool:
    """Whether the choices are long, and would leave most lanes empty."""
    if problem.costs.transpose is not None or choices.periods:
        return False
    return choices.longest > 256 and len(choices.ids) < 5 * choices.longest and len(choices) <= 16


def _in_two_parts(problem: Problem, backwards: bool, apart: np.ndarray) -> np.ndarray:
    """The stragglers, being few, then take the place of the queries."""
    a, b = numbered(problem.a), numbered(problem.b)
    out = np.empty((len(a), len(b)), problem.result)
    for part in (apart, ~apart):
        if backwards:
            out[part] = matrix(problem.between(a[part], b))
        else:
            out[:, part] = matrix(problem.between(a, b[part]))
    return out


def _pads_less_backwards(problem: Problem) -> bool:
    """Whether b's last block is so much the emptier that turning the result round is quicker."""
    a, b = problem.a, problem.b
    if (
        not problem.counting
        or len(a) < FEWEST_TO_TURN
        or b.longest <= 64
        or _mostly_beyond(problem)
    ):
        return False
    forwards, backwards = _seconds_for_longest(problem, a, b), _seconds_for_longest(problem, b, a)
    return forwards > 1.5 * backwards + SECONDS_TO_MOVE * len(a) * len(b) + SECONDS_TO_TURN


def matrix(problem: Problem) -> np.ndarray:
    rows, columns = len(problem.a), len(problem.b)
    backwards = columns < min(rows, BLOCK_BYTES // 4) or _pads_less_backwards(problem)
    queries, choices = (problem.b, problem.a) if backwards else (problem.a, problem.b)
    in_order = False
    if not _mostly_beyond(problem):
        if (apart := _stragglers(problem, queries, choices)) is not None:
            return _in_two_parts(problem, backwards, apart)
        in_order = (
            cpu_counts.is_light(problem) if problem.counting else _suit_fronts(problem, choices)
        )
    if (streamed := _streamed(problem, backwards)) is not None:
        counts, backwards = streamed[: rows * columns], False
    elif not in_order and _worth_sorting(problem, backwards, True):
        sieved = _sieved(problem, backwards, True)
        counts = _swept(problem, backwards) if sieved is None else sieved[: rows * columns]
    else:
        backwards = backwards and problem.counting is not None and rows > 8 * columns
        counts = cpu_rows.Rows(problem, backwards).whole()
    if backwards:
        counts = counts.reshape(columns, rows).T.ravel()
    return cpu_pairs.finished(problem, counts, columns).reshape(rows, columns)


def _searcher(problem: Problem) -> "_Sweeper | cpu_rows.Rows":
    if (streamed := _streamed(problem)) is not None:
        return cpu_rows.Rows(problem, known=streamed)
    if not _worth_sorting(problem):
        return cpu_rows.Rows(problem)
    sieved = _sieved(problem)
    return _Sweeper(problem) if sieved is None else cpu_rows.Rows(problem, known=sieved)


def nearest(problem: Problem, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices, (len(a), k)."""
    searcher = _searcher(problem)
    shape, no_matrix = (searcher.parts, len(problem.a) * k), np.empty(0, searcher.dtype)
    values, indices = np.empty(shape), np.empty(shape, INDEX)
    values[:], indices[:] = problem.limit, keeping.NOBODY
    searcher.search(
        lambda call, part: call((keeping.NEAREST, no_matrix, values[part], indices[part], k))
    )
    out = np.empty(shape[1], problem.result)
    keeping.sort_heaps(values, indices, k, float(problem.beyond), out)
    return out.reshape(-1, k), indices[0].reshape(-1, k)


def within(problem: Problem, one_collection: bool) -> tuple[np.ndarray, np.ndarray]:
    """Distances as float64, and pairs as i * len(b) + j, in no order."""
    searcher, budget = _searcher(problem), MatchBudget()
    mode = keeping.WITHIN
    if one_collection:
        mode = keeping.WITHIN_SYMMETRIC if _is_symmetric(problem) else keeping.WITHIN_SELF
    found: list[tuple[np.ndarray, np.ndarray]] = [(_NO_VALUES, _NO_INDICES)]

    def launch(call: Callable[[tuple], int], _: Any) -> None:
        count, room = max(1 << 12, 2 * len(found[-1][0])), 0
        while count > room:
            room, values, pairs = count, np.empty(count), np.empty(count, INDEX)
            count = call((mode, np.empty(0, searcher.dtype), values, pairs, len(problem.b)))
            budget.expect(count)
        budget.add(count)
        found.append((values[:count].copy(), pairs[:count].copy()))

    searcher.search(launch)
    values, pairs = zip(*found)
    return np.concatenate(values), np.concatenate(pairs)
