"""An opening on the CPU: dual coordinate descent, for as long as it is the quicker way down.

It finishes well-conditioned problems by itself, and gives Newton's method a start on the rest.
"""

from collections.abc import Iterator

import numpy as np
import torch

from fuzzytorch.backend.threads import share
from fuzzytorch.svm.box import Box, Point
from fuzzytorch.svm.designs import Design, Gram, Sparse
from fuzzytorch.svm.kernels import sweeps
from fuzzytorch.svm.newton import Goal
from fuzzytorch.svm.systems import fits_square

SECONDS_A_CALL = 0.05
import os
BUDGET=float(os.environ.get('BUDGET',0.3)); RHO=float(os.environ.get('RHO',0.03))


def _seconds_a_visit(design: Design) -> float:
    return 1.5e-8 + design.cells / design.rows * (1e-9 if isinstance(design, Sparse) else 2.5e-10)


def affordable_visits(design: Design, problems: int) -> float:
    """A share of the time that Newton's method would need, as visits to rows of one problem."""
    side = min(design.rows, design.features)
    step = 1.5e-4 / problems + 1e-8 * design.rows + 2e-10 * design.cells
    step += 2e-11 * side**3 / (10 if isinstance(design, Gram) else 1) if fits_square(design, side) or isinstance(design, Gram) else 3e-8 * design.cells
    return BUDGET * 40 * step / _seconds_a_visit(design)


def descend(design: Design, box: Box, point: Point, goal: Goal, visits: float) -> tuple[np.ndarray, float]:
    """Improve `point` in place. Returns which problems seem solved, and the most rows that one visited."""
    rho, arrays = 1 / box.ridge if box.ridge else RHO * design.mean_square, design.arrays()
    rates, gram = 1 / (design.squares.numpy() + rho), isinstance(design, Gram)
    targets, low, high, alphas = (part.numpy() for part in (*box[:3], point.alphas))
    pulled = design.pull(point.alphas) if alphas.any() else torch.zeros_like(point.weights)
    weights, squares = (design.scores(pulled) if gram else pulled).numpy(), design.products((pulled,), pulled)[0]
    solved, spent = np.zeros(len(alphas), bool), np.zeros(len(alphas))
    terms, call = (box.epsilon, rho, not box.ridge, *goal), max(1, int(SECONDS_A_CALL / _seconds_a_visit(design)))
    stop = np.zeros(1, int)

    def work(pieces: Iterator[tuple[int, int]]) -> None:
        for k in (k for piece in pieces for k in range(*piece)):
            rows, balance = np.stack([targets[k], low[k], high[k], alphas[k], rates], 1), alphas[k].sum()
            b = rho * balance if box.ridge else point.intercepts[k]
            dual = (alphas[k] * targets[k]).sum() - box.epsilon * abs(alphas[k]).sum() - (squares[k] + box.ridge * b**2) / 2
            state, order = np.array([b, balance, dual, design.rows, np.inf, np.inf, 0]), np.arange(design.rows, dtype=np.int32)
            while state[6] < visits and not solved[k] and not stop[0]:
                solved[k] = sweeps.descend(*arrays, rows, weights[k], order, terms, state, int(min(call, visits - state[6]) + 1))
            alphas[k], point.intercepts[k], spent[k] = rows[:, 3], state[0], state[6]

    share(work, len(alphas), len(alphas) * min(visits, 10 * design.rows) * _seconds_a_visit(design), stop=stop)
    point.weights[:] = point.alphas if gram else pulled
    return solved, spent.max()
