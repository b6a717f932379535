"""Large kernel problems: the same solver on one working set of rows after another."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm import descent
from fuzzytorch.svm.box import Box, Point, on_host
from fuzzytorch.svm.designs import Gram
from fuzzytorch.svm.kernels import pairs, working_sets
from fuzzytorch.svm.kernels import rows as row_kernels
from fuzzytorch.svm.matrices import Matrix, Precomputed
from fuzzytorch.svm.newton import Goal, newton
from fuzzytorch.svm.solver import MOST_NEWTON_STEPS, Proof, balance

NEW_ROWS = {"cpu": 512, "cuda": 2048}
INNER = 0.05  # the least share of its gap that a working set is left with
ROUNDS_TO_DOUBLE = 10  # the number of free rows that stay in the working set
STIFFNESS = 1e4  # of the penalty on multipliers that do not sum to 0
ROUNDING = 1e-13  # in that sum, beside the sum of their sizes
MOST_STAYING = 6000
PATIENCE = 100  # rounds without a better gap
SLACK = 0.3  # of the largest urge the other way: rows that nearly violate can be its partners
# Violators alone would swing the scores to and fro, so those of the round before count for this much.
RECALL = 0.3


class _Standing(NamedTuple):
    primal: float
    gap: float
    stretch: float  # of the plane: where no row is deep in the margin, that costs least
    square: float  # |w|^2, before that
    total: float  # of the multipliers
    urges: tuple[float, float]  # the largest, up and down


def _tensor(values: np.ndarray, device: torch.device | None = None) -> Tensor:
    return torch.from_numpy(values[None]).to(device)


class _Problem:
    """One line of a box, held on the host."""

    def __init__(self, kernel: Matrix, box: Box, point: Point) -> None:
        self.kernel, self.epsilon, self.ridge = kernel, box.epsilon, box.ridge
        self.device, self.b = point.alphas.device, point.intercepts.item()
        self.line = np.zeros((len(working_sets.FIELDS), kernel.rows))
        targets, self.low, self.high, self.alphas, self.pulled, squares, _ = self.line
        targets[:], self.low[:], self.high[:] = (on_host(part) for part in box[:3])
        squares[:] = kernel.diagonal
        self.loose = 1 / (STIFFNESS * (squares.mean() or 1))
        self.regression = ((self.low < 0) & (self.high > 0)).any()
        self.work = np.zeros((working_sets.WORK_LINES, kernel.rows))
        self.chosen = np.empty(kernel.rows, np.int64)
        self._move(np.arange(kernel.rows), on_host(point.alphas)[0])

    def _move(self, rows: np.ndarray, alphas: np.ndarray) -> None:
        change = alphas - self.alphas[rows]
        self.alphas[rows], moved = alphas, change.nonzero()[0]
        self.kernel.add(rows[moved], change[moved], self.pulled)

    def is_balanced(self, total: float) -> bool:
        return bool(self.ridge or abs(total) <= ROUNDING * abs(self.alphas).sum())

    def balance(self) -> None:
        alphas = self.alphas.copy()
        targets, low, high = map(_tensor, self.line[:3])
        balance(Box(targets, low, high), _tensor(alphas))
        self._move(np.arange(len(alphas)), alphas)

    def measure(self) -> _Standing:
        b, ridge = self.b, self.ridge
        loss, gap, square, total, depth, filled, *urges = working_sets.survey(
            self.line, self.epsilon, b, self.work
        )
        regulariser, least = (square + ridge * b**2) / 2, 1 - depth
        gap += (ridge * b - total) ** 2 / (2 * ridge) if ridge else 0
        primal, stretch = regulariser + loss, 1.0
        if not self.regression and filled <= least < 1 and regulariser < primal * least**2:
            stretch = 1 / least
            primal, gap = regulariser * stretch**2, gap - primal + regulariser * stretch**2
        return _Standing(primal, gap, stretch, square, total, tuple(urges))

    def working_set(self, turn: int, now: _Standing) -> np.ndarray:
        new = NEW_ROWS[self.device.type]
        staying = int(min(new * 2 ** min((turn - 1) / ROUNDS_TO_DOUBLE, 8), MOST_STAYING))
        floors = -SLACK * max(now.urges[1], 0.0), -SLACK * max(now.urges[0], 0.0)
        # Gathering a Gram matrix from memory costs several times as much as making one.
        each_way = new // (4 if isinstance(self.kernel, Precomputed) else 2)
        terms = staying, each_way, floors, RECALL * (turn > 2)  # at first, every row violates
        return self.chosen[: working_sets.choose(self.line, turn, terms, self.work, self.chosen)]

    def improve(self, rows: np.ndarray, total: float, share: float, past: float) -> None:
        """Leave those rows with that share of their gap, or with INNER.

        Pairs keep the multipliers' sum. Where it is not 0, or for Newton, a penalty draws it there.
        """
        gram = Gram(self.kernel.among(rows), final=True)
        ridge, held = (self.ridge, 0.0) if self.ridge else (self.loose, self.b)
        if not self.ridge and self.is_balanced(total):
            ridge = 0.0
        state = pairs.empty_state(len(rows), ridge, total)
        gap = working_sets.gather(self.line, rows, (self.epsilon, held, self.b), state)
        goal = Goal(0.0, max(share, INNER) * gap, past)
        b, solved = self.b - held, False
        if row_kernels.fused(gram.matrix):
            terms = self.epsilon, ridge, *goal
            solved, b, _ = descent.by_pairs(gram, state, terms, 0.0, descent.Budget(gram, 1))
        found = state[:, : len(rows)]
        if not solved:
            others = total - self.alphas[rows].sum()
            b = self._by_newton(gram, found, ridge or self.loose, others, b, goal)
        self._move(rows, found[pairs.ALPHA])
        self.b = b + held

    def _by_newton(
        self, gram: Gram, state: np.ndarray, ridge: float, others: float, b: float, goal: Goal
    ) -> float:
        """The other rows' pull on the scores and on the intercept moves into the targets."""
        shift = others / ridge
        low, high, alphas, residuals = (
            _tensor(part, self.device) for part in state[pairs.LOW : pairs.SQUARE]
        )
        box = Box(residuals + gram.scores(alphas) - shift, low, high, self.epsilon, ridge)
        point = Point(alphas.clone(), np.array([b - shift]), alphas.clone(), np.zeros(1))
        newton(gram, box, point, goal, MOST_NEWTON_STEPS)
        state[pairs.ALPHA] = on_host(point.alphas)
        return point.intercepts.item() + shift


def solve_in_blocks(
    kernel: Matrix, box: Box, point: Point, goal: Goal, limit: float
) -> tuple[Proof, int]:
    """For one problem: its proof, and the rounds taken."""
    problem, rounds, best, waited = _Problem(kernel, box, point), 0, np.inf, 0
    while True:
        now = problem.measure()
        best, waited = min(best, now.gap), (waited + 1) * (now.gap >= best)
        allowed = max(goal.relative * now.primal, goal.absolute)
        last = rounds >= limit or waited > PATIENCE
        if (now.gap <= allowed or last) and not problem.is_balanced(now.total):
            problem.balance()
            now = problem.measure()
        if now.gap <= allowed or last:
            break
        rounds += 1
        if len(rows := problem.working_set(rounds, now)):
            problem.improve(rows, now.total, 0.8 * allowed / now.gap, goal.past)
        elif box.ridge:  # only the intercept is out of place
            problem.b = now.total / box.ridge
    point.alphas.copy_(_tensor(problem.alphas))
    point.weights[:], point.intercepts[:] = point.alphas * now.stretch, problem.b * now.stretch
    proof = np.array([[now.primal], [now.primal - now.gap], [now.square * now.stretch**2]])
    return Proof(*proof), rounds
