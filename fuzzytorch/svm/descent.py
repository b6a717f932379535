"""An opening on the CPU: descent on the dual, for as long as that is the quicker way down.

It finishes well-conditioned problems by itself, and gives Newton's method a start on the rest.
"""

import math
from collections.abc import Iterator
from typing import Any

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


class Budget:
    """How many visits each of so many problems may take, and how many in one call."""

    def __init__(self, design: Design, problems: int, most: float = math.inf) -> None:
        self.stop = stop_flag()
        self.to_beat = visits_to_beat(design, problems)
        self.call = min(SECONDS_A_CALL / _seconds_a_visit(design), self.to_beat / CHECKS)
        self.can_give_up = fits_square(design, design.features) and design.rows > design.features
        self.visits = min(most, self.to_beat * (MOST_OVERRUN if self.can_give_up else 1))

    def allowance(self, spent: float) -> int:
        if self.stop[0] or spent >= self.visits:
            return 0
        return int(min(self.call, self.visits - spent)) + 1

    def falls_behind(self, spent: float, gap: float, wanted: float) -> bool:
        """Whether the rest would take longer than Newton's method, at the rate so far."""
        if not self.can_give_up or spent < self.to_beat / CHECKS:
            return False
        return gap > wanted ** (spent / (spent + self.to_beat))


def by_pairs(
    gram: Gram, state: np.ndarray, terms: Any, dual: float, budget: Budget
) -> tuple[bool, float, int]:
    """Whether `pairs.descend` finished within the budget, its intercept, and its steps."""
    solved, intercept, spent = False, 0.0, 0
    while not solved and (steps := budget.allowance(spent)):
        solved, intercept, dual, taken = pairs.descend(
            gram.matrix.numpy(), state, terms, dual, steps
        )
        spent += taken
    return solved, intercept, spent


class _Descent:
    """On NumPy views of the box and the point, one problem at a time."""

    def __init__(self, design: Design, box: Box, point: Point, goal: Goal, most: float) -> None:
        self.design, self.box, self.goal = design, box, goal
        self.targets, self.low, self.high, self.alphas = (
            part.numpy() for part in (*box[:3], point.alphas)
        )
        self.intercepts = point.intercepts
        self.squares = design.squares.numpy()
        self.budget = Budget(design, len(point.sigmas), most)
        self.pulled, self.duals = torch.zeros_like(point.weights), np.zeros(len(point.sigmas))
        if self.alphas.any():
            self.pulled = design.pull(point.alphas)
            self.duals += (self.alphas * self.targets).sum(1)
            self.duals -= design.products((self.pulled,), self.pulled)[0] / 2
        if box.epsilon:
            self.duals -= box.epsilon * abs(self.alphas).sum(1)
        if box.ridge:
            self.intercepts[:] = self.alphas.sum(1) / box.ridge
            self.duals -= box.ridge * self.intercepts**2 / 2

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
        while not solved and (visits := self.budget.allowance(state[sweeps.VISITS])):
            solved = sweeps.descend(*job, visits)
            if self.budget.falls_behind(
                state[sweeps.VISITS], state[sweeps.GAP], self.goal.relative
            ):
                break
        self.alphas[k], self.intercepts[k] = rows[:, 3], state[sweeps.INTERCEPT]
        return solved, state[sweeps.VISITS]

    def by_pairs(self, k: int) -> tuple[bool, float]:
        gram: Any = self.design
        epsilon, ridge, alphas = self.box.epsilon, self.box.ridge, self.alphas[k]
        pulled = (self.pulled[k] @ gram.matrix).numpy() if alphas.any() else 0
        fields = self.low[k], self.high[k], alphas, self.targets[k] - pulled, self.squares
        state = pairs.empty_state(gram.rows, ridge, alphas.sum())
        state[: len(fields), : gram.rows], terms = fields, (epsilon, ridge, *self.goal)
        solved, self.intercepts[k], spent = by_pairs(gram, state, terms, self.duals[k], self.budget)
        self.alphas[k] = self.pulled.numpy()[k] = state[pairs.ALPHA, : gram.rows]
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

    seconds = count * min(descent.budget.visits, 10 * design.rows) * _seconds_a_visit(design)
    share(work, count, seconds, stop=descent.budget.stop if count > 1 else None)
    point.weights[:] = descent.pulled
    return solved, spent.max()
