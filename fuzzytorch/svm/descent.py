"""An opening on the CPU: descent on the dual, for as long as that is the quicker way down.

It finishes well-conditioned problems by itself, and gives Newton's method a start on the rest.
"""

from collections.abc import Iterator

import numpy as np
import torch

from fuzzytorch.backend.stopping import stop_flag
from fuzzytorch.backend.threads import share
from fuzzytorch.svm.box import Box, Point
from fuzzytorch.svm.designs import Design, Gram, Sparse
from fuzzytorch.svm.kernels import pairs, sweeps
from fuzzytorch.svm.newton import Goal
from fuzzytorch.svm.systems import fits_square

SECONDS_A_CALL = 0.05
NEWTON_STEPS = 20  # that a problem typically takes: the time that descent has to beat
CHECKS = 3  # on its progress, in that time
MOST_OVERRUN = 4  # times that time, for a descent that stays on course
INTERCEPT_SHARE = 0.1  # the intercept moves as a feature of this share of a row's squared length


def _seconds_a_visit(design: Design) -> float:
    per_cell = (
        1e-9 if isinstance(design, Sparse) else 6e-10 if isinstance(design, Gram) else 2.5e-10
    )
    return 1.5e-8 + design.cells / design.rows * per_cell


def visits_to_beat(design: Design, problems: int) -> float:
    """Visits to a row, or to a pair of rows of a Gram matrix, for each problem."""
    # A step's fixed cost is shared only among those problems that descent leaves unsolved.
    side, step = min(design.rows, design.features), 2e-4 / problems**0.5 + 1e-8 * design.rows
    if isinstance(design, Gram):
        step += 1.2e-9 * design.cells + 2e-12 * side**3
    else:
        step += 2e-10 * design.cells + (
            1e-11 * side**3 if fits_square(design, side) else 3e-8 * design.cells
        )
    return NEWTON_STEPS * step / _seconds_a_visit(design)


class _Descent:
    """On NumPy views of the box and the point, one problem at a time."""

    def __init__(self, design: Design, box: Box, point: Point, goal: Goal, most: float) -> None:
        self.design, self.box, self.goal = design, box, goal
        self.targets, self.low, self.high, self.alphas = (
            part.numpy() for part in (*box[:3], point.alphas)
        )
        self.intercepts = point.intercepts
        self.squares = design.squares.numpy()
        self.stop = stop_flag()
        self.to_beat = visits_to_beat(design, len(point.sigmas))
        self.call = min(SECONDS_A_CALL / _seconds_a_visit(design), self.to_beat / CHECKS)
        self.can_give_up = fits_square(design, design.features) and design.rows > design.features
        self.visits = min(most, self.to_beat * (MOST_OVERRUN if self.can_give_up else 1))
        self.pulled = (
            design.pull(point.alphas) if self.alphas.any() else torch.zeros_like(point.weights)
        )
        self.duals = (self.alphas * self.targets).sum(1) - design.products(
            (self.pulled,), self.pulled
        )[0] / 2
        if box.epsilon:
            self.duals -= box.epsilon * abs(self.alphas).sum(1)
        if box.ridge:
            self.intercepts[:] = self.alphas.sum(1) / box.ridge
            self.duals -= box.ridge * self.intercepts**2 / 2

    def _allowance(self, spent: float) -> int:
        return (
            0
            if self.stop[0] or spent >= self.visits
            else int(min(self.call, self.visits - spent)) + 1
        )

    def _falls_behind(self, spent: float, gap: float) -> bool:
        """Whether the rest would take longer than Newton's method, at the rate so far."""
        if not self.can_give_up or spent < self.to_beat / CHECKS:
            return False
        return gap > self.goal.relative ** (spent / (spent + self.to_beat))

    def by_rows(self, k: int) -> tuple[bool, float]:
        design, ridge, solved = self.design, self.box.ridge, False
        gentle = 1 / (ridge + 1 / (INTERCEPT_SHARE * design.mean_square))
        rows = np.stack(
            [self.targets[k], self.low[k], self.high[k], self.alphas[k], self.squares], 1
        )
        start = self.intercepts[k], self.alphas[k].sum(), self.duals[k], design.rows
        state = np.array([*start, 1 / ridge if ridge else gentle, gentle, *[np.inf] * 3, 0, 0, 0])
        order, terms = np.arange(design.rows, dtype=np.int32), (self.box.epsilon, ridge, *self.goal)
        job = *design.arrays(), rows, self.pulled.numpy()[k], order, terms, state
        while not solved and (visits := self._allowance(state[sweeps.VISITS])):
            solved = sweeps.descend(*job, visits)
            if self._falls_behind(state[sweeps.VISITS], state[sweeps.GAP]):
                break
        self.alphas[k], self.intercepts[k] = rows[:, 3], state[sweeps.INTERCEPT]
        return solved, state[sweeps.VISITS]

    def by_pairs(self, k: int) -> tuple[bool, float]:
        rows, ridge, gram = self.design.rows, self.box.ridge, self.design.matrix  # type: ignore[attr-defined]
        residuals = self.targets[k] - (self.pulled[k] @ gram).numpy()
        state = np.zeros((6, (rows // pairs.LANES + 1) * pairs.LANES))
        state[0, :rows] = self.box.epsilon - self.goal.past
        state[1:, :rows] = self.low[k], self.high[k], self.alphas[k], residuals, self.squares
        if ridge:
            state[1:, rows] = -np.inf, np.inf, -self.alphas[k].sum(), self.intercepts[k], 1 / ridge
        terms = self.box.epsilon, ridge, *self.goal[:2]
        dual, solved, spent = self.duals[k], False, 0
        while not solved and (steps := self._allowance(spent)):
            solved, self.intercepts[k], dual, taken = pairs.descend(
                gram.numpy(), state, terms, dual, steps
            )
            spent += taken
        self.alphas[k] = self.pulled.numpy()[k] = state[pairs.ALPHA, :rows]
        return solved, spent


def descend(
    design: Design, box: Box, point: Point, goal: Goal, most_visits: float
) -> tuple[np.ndarray, float]:
    """Improve `point` in place. Returns which problems seem solved, and the most visits that one took."""
    descent, count = _Descent(design, box, point, goal, most_visits), len(point.sigmas)
    method = descent.by_pairs if isinstance(design, Gram) else descent.by_rows
    solved, spent = np.zeros(count, bool), np.zeros(count)

    def work(pieces: Iterator[tuple[int, int]]) -> None:
        for k in (k for piece in pieces for k in range(*piece)):
            solved[k], spent[k] = method(k)

    seconds = count * min(descent.visits, 10 * design.rows) * _seconds_a_visit(design)
    share(work, count, seconds, stop=descent.stop if count > 1 else None)
    point.weights[:] = descent.pulled
    return solved, spent.max()
