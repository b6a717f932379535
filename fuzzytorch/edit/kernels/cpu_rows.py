"""Rows of the matrix with the choices in their own order, for work too small to repay sorting them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fuzzytorch.backend.scratch import BYTE, scratch
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.encoding import Encoded, comparable
from fuzzytorch.edit.kernels import bit_stream, cpu_pairs, keeping
from fuzzytorch.edit.kernels.finishing import rule_of
from fuzzytorch.edit.problem import Problem

# Streaming is the quicker for queries of so many symbols in all, or so many times the choices.
MOST_STREAMED_SYMBOLS, MOST_STREAMED_STEPS = 1 << 11, 1 << 22
LARGEST_STREAMED_ALPHABET = 1 << 14
MOST_QUERIES_BY_PAIRS, MOST_CHOICES_BY_PAIRS = 3, 12
LOW_BOUND, SYMBOLS_A_TRIAL = 8, 6
PAIRS_A_BLOCK = 1 << 21
RESULTS_AT_ONCE, FEWEST_ROWS_AT_ONCE = 1 << 26, 256


def _streams(choices: Encoded) -> bool:
    return (
        choices.longest <= bit_stream.LONGEST and len(choices.alphabet) <= LARGEST_STREAMED_ALPHABET
    )


def is_quick(queries: Encoded, choices: Encoded, bound: int) -> bool:
    """For costs that count edits."""
    if not _streams(choices):
        # Under a low bound a pair ends within a few symbols, where sorting would read them all.
        brief = bound <= LOW_BOUND and SYMBOLS_A_TRIAL * len(queries) * len(choices) < len(
            choices.ids
        )
        few = len(queries) <= MOST_QUERIES_BY_PAIRS or len(choices) <= MOST_CHOICES_BY_PAIRS
        return few or brief
    symbols = len(queries.ids) + len(queries)
    return symbols <= MOST_STREAMED_SYMBOLS or symbols * len(choices) <= MOST_STREAMED_STEPS


def is_light(problem: Problem) -> bool:
    """Whether narrower lanes would save less than putting a whole matrix back in order costs."""
    a, b = problem.a, problem.b
    return len(a) >= 64 and len(b) >= 256 and max(a.longest, b.longest) <= 32 and _streams(b)


class Rows:
    parts = 1

    def __init__(
        self, problem: Problem, backwards: bool = False, known: np.ndarray | None = None
    ) -> None:
        """Only a count of edits, which is symmetric, can be taken `backwards`. The matrix may be `known`."""
        self.problem, self.known = problem, known
        self.dtype = np.dtype(np.int32 if problem.counting else problem.working)
        self.a, self.b = (problem.b, problem.a) if backwards else (problem.a, problem.b)
        self.sides = comparable(self.a, self.b) if problem.counting else []

    def _fill(self, first: int, stop: int, out: np.ndarray) -> None:
        problem, offsets, b = self.problem, self.a.offsets[first : stop + 1], self.b
        cells, pairs = float(offsets[-1] - offsets[0]) * len(b.ids), (first * len(b), len(b))
        if not problem.counting:
            cpu_pairs.add_costs(problem, pairs, out, cells)
        elif (
            not _streams(b)
            or stop - first == 1
            or (len(b) < 8 and self.a.longest > bit_stream.LONGEST)
        ):
            cpu_pairs.count_edits(problem, self.sides, pairs, out, cells, problem.bound)
        else:
            self._stream((self.sides[0][0], offsets), out, cells)

    def _stream(self, queries: Any, out: np.ndarray, cells: float) -> None:
        b, (kind, _) = self.b, self.problem.counting  # type: ignore[misc]
        size = bit_stream.mask_bytes(len(b.alphabet) + (self.a.alphabet is not b.alphabet))

        def work(pieces: Iterator[tuple[int, int]]) -> None:
            masks = scratch("stream", size, BYTE)[:size]
            for piece in pieces:
                bit_stream.stream(
                    (kind, queries, self.sides[1], self.problem.bound, masks, out), *piece
                )

        share(work, len(b), len(b.ids) * 1e-9 + len(out) * 3e-10 + cells * 3e-12, multiple=64)

    def whole(self) -> np.ndarray:
        out = np.empty(len(self.a) * len(self.b), self.dtype)
        # A stream writes down the columns, so it touches all of its rows' memory at once.
        rows, columns = len(self.a), len(self.b)
        step = max(FEWEST_ROWS_AT_ONCE, RESULTS_AT_ONCE // columns)
        for first in range(0, rows, step):
            self._fill(first, min(first + step, rows), out[first * columns :][: step * columns])
        return out

    def search(self, launch: Any) -> None:
        a, b, rule = self.a, self.b, rule_of(self.problem)
        block = np.arange(len(b)), b.lengths, b.longest
        if self.known is not None:
            launch(partial(keeping.keep_rows, self.known, (0, len(a)), a.offsets, block, rule), 0)
            return
        step = min(len(a), PAIRS_A_BLOCK // len(b) + 1)
        counts = np.empty(step * len(b) + keeping.SCAN, self.dtype)
        for first in range(0, len(a), step):
            rows = first, min(first + step, len(a))
            self._fill(*rows, counts[: (rows[1] - first) * len(b)])
            launch(partial(keeping.keep_rows, counts, rows, a.offsets, block, rule), 0)
