"""Large kernel problems: the same solver on one working set of rows after another."""

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm.box import Box, Point, column, on_host
from fuzzytorch.svm.designs import Gram
from fuzzytorch.svm.kernels.rows import assess
from fuzzytorch.svm.newton import Goal
from fuzzytorch.svm.similarity import KernelRows
from fuzzytorch.svm.solver import Proof, balance, bounds, solve_box

import os
NEW_ROWS = {"cpu": int(os.environ.get('NEW',384)), "cuda": 2048}
INNER=float(os.environ.get('INNER',.1))
ROUNDS_TO_DOUBLE = 10  # the number of free rows that stay in the working set
PATIENCE = 100  # rounds without a better gap


def _working_set(box: Box, alphas: Tensor, scores: Tensor, ages: Tensor, new: int, staying: int) -> Tensor:
    """The worst violators in each direction, and the free rows that were chosen last."""
    a, residuals, low, high = alphas[0], (box.targets - scores)[0], box.low[0], box.high[0]
    upward = (residuals - box.epsilon * torch.where(a < 0, -1, 1)) * (a < high)
    downward = (-residuals - box.epsilon * torch.where(a > 0, -1, 1)) * (a > low)
    recent = ((a > low) & (a < high) & (a != 0)) * ages
    chosen = torch.zeros_like(a, dtype=torch.bool)
    for urges, count in ((recent, staying), (upward, new // 2), (downward, new // 2)):
        # The ages' fractions break ties, of which there are many at first.
        values, rows = (urges * ~chosen * (1 + 1e-6 * ages.frac())).topk(min(count, len(a)), sorted=False)
        chosen[rows[values > 0]] = True
    return chosen.nonzero()[:, 0]


def solve_in_blocks(kernel: KernelRows, box: Box, point: Point, goal: Goal, limit: float) -> tuple[Proof, int]:
    """For one problem. A free intercept is held by a multiplier of its own, which moves each round."""
    alphas, b, new = point.alphas, point.intercepts, NEW_ROWS[point.alphas.device.type]
    pulled, rounds, best, waited = kernel.times(alphas), 0, np.inf, 0
    ages = 1 + torch.rand(kernel.rows, generator=torch.Generator().manual_seed(0)).to(alphas)

    def measure() -> Proof:
        square = on_host((alphas * pulled).sum(1))
        return bounds(box, pulled + column(b, pulled), alphas, b, square, square)[0]

    while True:
        proof, total = measure(), alphas.sum().item()
        gap = (proof.primal - proof.dual).item() + (0 if box.ridge else b.item() * total)
        best, waited, allowed = min(best, gap), (waited + 1) * (gap >= best), goal.allowed(proof.primal).item()
        last = rounds >= limit or waited > PATIENCE
        if gap <= 0.9 * allowed or last:
            if not box.ridge:
                before = alphas.clone()
                balance(box, alphas)
                pulled += kernel.times(alphas - before)
                proof, total = measure(), 0.0
            if last or proof.primal - proof.dual <= allowed:
                point.weights[:] = alphas
                return proof, rounds
        staying = int(min(new * 2 ** min(rounds / ROUNDS_TO_DOUBLE, 4), kernel.room - new))
        rows = _working_set(box, alphas, pulled + column(b, pulled), ages, new, staying)
        ages[rows] = ages[rows].frac() + rounds + 2
        rounds += 1
        if not len(rows):
            continue
        gram, own = Gram(kernel.among(rows)), alphas[:, rows]
        ridge = box.ridge or 1 / gram.mean_square
        inside, scores = own.sum().item() / ridge, pulled[:, rows] + b.item() + (0 if box.ridge else total / ridge)
        part = Box(box.targets[:, rows] - scores + gram.scores(own) + inside, box.low[:, rows], box.high[:, rows], box.epsilon, ridge)
        totals = assess(part, gram.scores(own) + inside, own, np.zeros(1))[2]
        found = Point(own.clone(), np.array([inside]), own.clone(), np.zeros(1))
        solve_box(gram, part, found, Goal(0, max(INNER * (totals.loss - totals.earned).item(), 0.2 * min(allowed, gap))), proved=False)
        change = torch.zeros_like(alphas).index_copy_(1, rows, found.alphas - own)
        alphas[:, rows] = found.alphas
        pulled += kernel.times(change)
        b[:] = alphas.sum().item() / ridge + (0 if box.ridge else b)
