"""Rows of the matrix with the choices in their own order, for work too small to repay sorting them."""

from functools import partial
from typing import Any

import numpy as np

from fuzzytorch.edit.kernels import cpu_pairs, keeping
from fuzzytorch.edit.kernels.cpu_counts import Counter
from fuzzytorch.edit.kernels.finishing import rule_of
from fuzzytorch.edit.problem import Problem

PAIRS_A_BLOCK = 1 << 21
RESULTS_AT_ONCE, FEWEST_ROWS_AT_ONCE = 1 << 26, 256


class Rows:
    parts = 1

    def __init__(
        self, problem: Problem, backwards: bool = False, known: np.ndarray | None = None
    ) -> None:
        """Only a count of edits, which is symmetric, can be taken `backwards`. The matrix may be `known`."""
        self.problem, self.known = problem, known
        self.a, self.b = (problem.b, problem.a) if backwards else (problem.a, problem.b)
        self.dtype = np.dtype(np.int32 if problem.counting else problem.working)
        self.counter = Counter(problem, self.a, self.b) if problem.counting else None

    def _fill(self, first: int, stop: int, out: np.ndarray) -> None:
        if self.counter:
            self.counter.fill(first, stop, out)
        else:
            cells = float(self.a.offsets[stop] - self.a.offsets[first]) * len(self.b.ids)
            cpu_pairs.add_costs(self.problem, (first * len(self.b), len(self.b)), out, cells)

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
