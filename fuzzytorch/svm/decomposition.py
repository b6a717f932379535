"""Large kernel problems: the same solver on one working set of rows after another."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm.box import Box, Point, column, on_host
from fuzzytorch.svm.designs import Gram
from fuzzytorch.svm.kernels.rows import assess
from fuzzytorch.svm.newton import Goal
from fuzzytorch.svm.similarity import Kernel
from fuzzytorch.svm.solver import Proof, balance, bounds, solve_box

NEW_ROWS = {"cpu": 512, "cuda": 2048}
INNER = 0.2  # what share of its gap a working set is left with
ROUNDS_TO_DOUBLE = 10  # the number of free rows that stay in the working set
STIFFNESS = 1e4  # of the penalty on multipliers that do not sum to 0
MOST_STAYING = 6000
PATIENCE = 100  # rounds without a better gap


def _working_set(
    box: Box, alphas: Tensor, scores: Tensor, ages: np.ndarray, random: Any, new: int, staying: int
) -> np.ndarray:
    """The free rows that were chosen last, and violators in each direction.

    The very worst tend to lie together, where a few steps cure them all, so luck has a say.
    """
    a, residuals, low, high = (on_host(t)[0] for t in (alphas, box.targets - scores, *box[1:3]))
    upward = downward = residuals
    if box.epsilon:
        upward = residuals - np.where(a < 0, -box.epsilon, box.epsilon)
        downward = residuals + np.where(a > 0, -box.epsilon, box.epsilon)
    below, above, chosen = a < high, a > low, np.zeros(len(a), bool)
    for wanted, urges, count, mix in (
        (below & above & (a != 0), ages, staying, np.add),
        (below & (upward > 0), upward, new // 2, np.multiply),
        (above & (downward < 0), downward, new // 2, np.multiply),
    ):
        rows = np.flatnonzero(wanted & ~chosen)
        if len(rows) > count:
            luck, own = 1e-3 / (1e-3 + random.random(len(rows))), abs(urges[rows])
            rows = rows[mix(own, luck).argpartition(-count)[-count:]]
        chosen[rows] = True
    return np.flatnonzero(chosen)


def solve_in_blocks(
    kernel: Kernel, box: Box, point: Point, goal: Goal, limit: float
) -> tuple[Proof, int, float]:
    """For one problem: its proof, the rounds taken and |w|^2.

    A free intercept is held by a multiplier of its own, which moves each round.
    """
    alphas, b, new = point.alphas, point.intercepts, NEW_ROWS[point.alphas.device.type]
    pulled, rounds, best, waited = kernel.times(alphas), 0, np.inf, 0
    regression, room = bool((box.low * box.high).any()), box.high - box.low
    left_out = torch.zeros_like(room).masked_fill_(room == 0, torch.inf)
    ages, random = np.ones(kernel.rows), np.random.default_rng(0)

    def measure() -> tuple[Proof, float]:
        """With how far to stretch the plane: where no row is deep in the margin, that costs least."""
        square, scores = on_host((alphas * pulled).sum(1)), pulled + column(b, pulled)
        proof = bounds(box, scores, alphas, b, square, square)[0]
        least = left_out.addcmul(scores, box.targets).min().item()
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
                return proof, rounds, (alphas * pulled).sum().item() * stretch**2
        staying = int(min(new * 2 ** min(rounds / ROUNDS_TO_DOUBLE, 8), MOST_STAYING))
        chosen = _working_set(box, alphas, pulled + column(b, pulled), ages, random, new, staying)
        ages[chosen], rows = rounds + 2, torch.from_numpy(chosen).to(alphas.device)
        rounds += 1
        if not len(rows):
            continue
        gram, own = Gram(kernel.among(rows), final=True), alphas.index_select(1, rows)
        # The other rows' pull on the scores and on the intercept moves into the targets.
        ridge = box.ridge or 1 / (STIFFNESS * gram.mean_square)
        shift = (total - own.sum().item()) / ridge + (0 if box.ridge else b.item())
        own_scores = gram.scores(own)
        targets, low, high, outside = (t.index_select(1, rows) for t in (*box[:3], pulled))
        part = Box(targets - outside + own_scores - shift, low, high, box.epsilon, ridge)
        found = Point(own.clone(), b - shift, own.clone(), np.zeros(1))
        totals = assess(part, own_scores + (b.item() - shift), own, np.zeros(1))[2]
        solve_box(
            gram,
            part,
            found,
            Goal(
                0,
                max(INNER * (totals.loss - totals.earned).item(), 0.8 * min(allowed, gap)),
                goal.past,
            ),
            proved=False,
        )
        change = torch.zeros_like(alphas).index_copy_(1, rows, found.alphas - own)
        alphas.index_copy_(1, rows, found.alphas)
        pulled += kernel.times(change)
        b[:] = found.intercepts + shift
