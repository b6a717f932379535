"""Large kernel problems: the same solver on one working set of rows after another."""

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm.box import Box, Point, column, on_host
from fuzzytorch.svm.designs import Gram
from fuzzytorch.svm.kernels.rows import assess
from fuzzytorch.svm.newton import Goal
from fuzzytorch.svm.similarity import Kernel
from fuzzytorch.svm.solver import Proof, balance, bounds, solve_box

NEW_ROWS = {"cpu": 768, "cuda": 2048}
INNER = 0.2  # what share of its gap a working set is left with
ROUNDS_TO_DOUBLE = 10  # the number of free rows that stay in the working set
STIFFNESS = 1e4  # of the penalty on multipliers that do not sum to 0
MOST_STAYING = 6000
PATIENCE = 100  # rounds without a better gap


def _working_set(
    box: Box, alphas: Tensor, scores: Tensor, ages: Tensor, luck: Tensor, new: int, staying: int
) -> Tensor:
    """The free rows that were chosen last, and violators in each direction.

    The very worst tend to lie together, where a few steps cure them all, so luck has a say.
    """
    a, residuals, low, high = alphas[0], (box.targets - scores)[0], box.low[0], box.high[0]
    upward = (residuals - box.epsilon * torch.where(a < 0, -1, 1)) * (a < high)
    downward = (-residuals - box.epsilon * torch.where(a > 0, -1, 1)) * (a > low)
    recent = ((a > low) & (a < high) & (a != 0)) * ages
    chosen = torch.zeros_like(a, dtype=torch.bool)
    for urges, count in (
        (recent + (recent > 0) * luck, staying),
        (upward * luck, new // 2),
        (downward * luck, new // 2),
    ):
        values, rows = (urges * ~chosen).topk(min(count, len(a)), sorted=False)
        chosen[rows[values > 0]] = True
    return chosen.nonzero()[:, 0]


def solve_in_blocks(
    kernel: Kernel, box: Box, point: Point, goal: Goal, limit: float
) -> tuple[Proof, int]:
    """For one problem. A free intercept is held by a multiplier of its own, which moves each round."""
    alphas, b, new = point.alphas, point.intercepts, NEW_ROWS[point.alphas.device.type]
    pulled, rounds, best, waited = kernel.times(alphas), 0, np.inf, 0
    regression = bool((box.low * box.high).any())
    ages, random = torch.ones_like(alphas[0]), np.random.default_rng(0)

    def measure() -> tuple[Proof, float]:
        """With how far to stretch the plane: where no row is deep in the margin, that costs least."""
        square, scores = on_host((alphas * pulled).sum(1)), pulled + column(b, pulled)
        proof, room = bounds(box, scores, alphas, b, square, square)[0], box.high - box.low
        least = (scores * box.targets)[room > 0].min().item()
        if not regression and 0 < least < 1 and (alphas.abs() <= least * room).all():
            stretched = (square + box.ridge * b**2) / (2 * least**2)
            return (
                (Proof(stretched, proof.dual), 1 / least)
                if stretched < proof.primal
                else (proof, 1.0)
            )
        return proof, 1.0

    while True:
        (proof, stretch), total = measure(), alphas.sum().item()
        gap = (proof.primal - proof.dual).item() + (0 if box.ridge else b.item() * total)
        best, waited, allowed = (
            min(best, gap),
            (waited + 1) * (gap >= best),
            goal.allowed(proof.primal).item(),
        )
        last = rounds >= limit or waited > PATIENCE
        if gap <= allowed or last:
            if not box.ridge:
                before = alphas.clone()
                balance(box, alphas)
                pulled += kernel.times(alphas - before)
                (proof, stretch), total = measure(), 0.0
            if last or proof.primal - proof.dual <= allowed:
                point.weights[:] = alphas * stretch
                b *= stretch
                return proof, rounds
        staying = int(min(new * 2 ** min(rounds / ROUNDS_TO_DOUBLE, 8), MOST_STAYING))
        luck = torch.from_numpy(1e-3 / (1e-3 + random.random(kernel.rows))).to(ages.device)
        rows = _working_set(box, alphas, pulled + column(b, pulled), ages, luck, new, staying)
        ages[rows] = rounds + 2
        rounds += 1
        if not len(rows):
            continue
        gram, own = Gram(kernel.among(rows), final=True), alphas[:, rows]
        # The other rows' pull on the scores and on the intercept moves into the targets.
        ridge = box.ridge or 1 / (STIFFNESS * gram.mean_square)
        shift, own_scores = (
            (total - own.sum().item()) / ridge + (0 if box.ridge else b.item()),
            gram.scores(own),
        )
        targets = box.targets[:, rows] - pulled[:, rows] + own_scores - shift
        part, found = (
            Box(targets, box.low[:, rows], box.high[:, rows], box.epsilon, ridge),
            Point(own.clone(), b - shift, own.clone(), np.zeros(1)),
        )
        totals = assess(part, own_scores + (b.item() - shift), own, np.zeros(1))[2]
        solve_box(
            gram,
            part,
            found,
            Goal(0, max(INNER * (totals.loss - totals.earned).item(), 0.5 * min(allowed, gap))),
            proved=False,
        )
        change = torch.zeros_like(alphas).index_copy_(1, rows, found.alphas - own)
        alphas[:, rows] = found.alphas
        pulled += kernel.times(change)
        b[:] = found.intercepts + shift
