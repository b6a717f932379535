"""An augmented Lagrangian with semismooth Newton steps (after Li, Sun and Toh).

The multipliers take proximal steps of growing size sigma. Each step is a smooth, piecewise
quadratic problem in (w, b), whose Hessian involves only the rows near the margin.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm.box import NO_LIMIT, Box, Point, column, on_host
from fuzzytorch.svm.designs import Design
from fuzzytorch.svm.kernels.rows import Totals, assess, search
from fuzzytorch.svm.systems import ByFeatures, system_for

GROWTH = 3.0  # sigma rises by this many times itself, or by less after a step that took long
EASY_STEPS = 2
SETTLED = 0.03  # a proximal step ends when a Newton step gains less than this share of its size
FIRST_SIGMA = 100.0  # at most, over a row's squared length
LEAST_SIGMA = 1e-6  # and at least, over the width of a multiplier's box
MOST_GROWTH = 1e30
PATIENCE = 40  # steps without a better gap, or a larger sigma
PROGRESS = 0.95  # of the best gap; at the limit of rounding, it creeps down for ever
THINNEST_MARGIN = 1e-11  # beside the spread of the rows


class Goal(NamedTuple):
    relative: float
    absolute: float = 0.0
    # How far past a classifier's margin descent aims. A row that stops short of the margin adds C
    # times as much to the gap; aiming past adds at most twice this to the relative gap.
    past: float = 0.0

    def allowed(self, objective: np.ndarray) -> np.ndarray:
        return np.maximum(self.relative * objective, self.absolute)

    def times(self, factor: float) -> "Goal":
        return Goal(*(part * factor for part in self))


def loss_of(box: Box, regulariser: np.ndarray, totals: Totals) -> np.ndarray:
    """For a hard margin, what it costs to scale the plane until every row is outside."""
    if not box.hard:
        return totals.loss
    return regulariser * (1 / np.maximum(1 - totals.worst / NO_LIMIT, 1e-9) ** 2 - 1) + 1e9 * (
        totals.worst >= NO_LIMIT
    )


def _first_sigmas(design: Design, box: Box) -> np.ndarray:
    sizes = box.targets.abs().mean(1)
    first = np.full(len(box.targets), FIRST_SIGMA / design.mean_square)
    widths = on_host((box.high - box.low).mean(1) / torch.where(sizes > 0, sizes, 1.0)) + 1e-300
    return first if box.hard else np.clip(first, LEAST_SIGMA * widths, widths)


def _unsettled(
    design: Design, box: Box, g: Tensor, g_b: np.ndarray, free: Tensor, totals: Totals
) -> np.ndarray:
    """A generous guess at what the gap owes to a proximal step that is not finished."""
    apart = abs(design.products((g,), g)[0])
    # The multipliers' own weights should agree with w more closely than the gap alone demands.
    owed = 100 * apart + (
        100 * g_b**2 / box.ridge
        if box.ridge
        else abs(g_b) * on_host(box.targets[:, :64].abs().amax(1))
    )
    owed += g_b**2 * design.mean_square * (not box.ridge)
    if design.final:
        prices = abs(totals.dual) if box.hard else on_host(((box.high - box.low) * free).sum(1))
        owed += prices * np.sqrt(apart * design.mean_square)
    return owed


class _Run:
    """The problems that are still being worked on. Every array has a line for each."""

    def __init__(self, design: Design, box: Box, point: Point) -> None:
        self.design, self.box, self.system = design, box, system_for(design)
        self.w, self.b, self.base = point.weights.clone(), point.intercepts.copy(), point.alphas
        self.sigma = np.where(point.sigmas > 0, point.sigmas, _first_sigmas(design, box))
        self.problems, self.ceiling = np.arange(len(self.b)), MOST_GROWTH * self.sigma
        self.scores = design.scores(self.w).add_(column(self.b, self.w))
        self.square = design.products((self.w,), self.w)[0]
        self.alphas, self.pulled = self.base, design.pull(self.base)
        self.gain, self.best = np.full((2, len(self.b)), np.inf)
        self.effort, self.waited = np.zeros((2, len(self.b)))

    def keep(self, lines: np.ndarray) -> None:
        self.box = self.box.take(lines)
        vars(self).update(
            {
                name: held[lines]
                for name, held in vars(self).items()
                if isinstance(held, Tensor | np.ndarray)
            }
        )
        if isinstance(self.system, ByFeatures):
            self.system.keep(lines)

    def _advance(self, ready: np.ndarray, alphas: Tensor, size: np.ndarray, totals: Totals) -> None:
        """Begin the next proximal step of those problems."""
        if (
            self.box.hard
            and (
                ready & (size < (THINNEST_MARGIN * totals.dual) ** 2 * self.design.mean_square)
            ).any()
        ):
            raise ValueError(
                "a hard margin (C=inf) needs a plane between each class and all the rest, "
                "and these overlap; give a finite C"
            )
        self.base = alphas if ready.all() else torch.where(column(ready, alphas), alphas, self.base)
        self.sigma = self.sigma * (
            1 + ready * GROWTH * EASY_STEPS / np.maximum(self.effort, EASY_STEPS)
        )
        self.effort = self.effort * ~ready

    def measure(self, goal: Goal) -> np.ndarray:
        """Work out the gradient. Returns which problems are finished, or can get no further."""
        design, box = self.design, self.box
        alphas, self.free, totals = assess(box, self.scores, self.base, self.sigma)
        regulariser = (self.square + box.ridge * self.b**2) / 2
        loss = loss_of(box, regulariser, totals)
        allowed = goal.allowed(regulariser + loss)
        ready = (abs(loss - totals.earned) > allowed / 2) & (
            self.gain <= SETTLED * totals.moved / self.sigma
        )
        if ready.any():
            self._advance(ready, alphas, 2 * regulariser, totals)
            alphas, self.free, totals = assess(box, self.scores, self.base, self.sigma)
        self.pulled += design.pull(alphas - self.alphas)
        self.alphas = alphas
        self.g = self.w - self.pulled
        self.g_b = box.ridge * self.b - totals.alphas
        gap = abs(loss - totals.earned)
        if (near := gap <= allowed).any():
            gap += _unsettled(design, box, self.g, self.g_b, self.free, totals)
        better = gap < PROGRESS * self.best
        self.waited = (self.waited + np.where(near, 1, 0.1)) * ~better
        self.best = np.where(ready, np.inf, np.where(better, gap, self.best))
        return (gap <= allowed) | (self.waited > PATIENCE) | (self.sigma > self.ceiling)

    def step(self) -> None:
        design, ridge, w, b = self.design, self.box.ridge, self.w, self.b
        # A free intercept is damped a little, for when no row is near the margin.
        dw, db = self.system(
            self.g, self.g_b, self.free, self.sigma, ridge + 1e-6 * self.sigma * (not ridge)
        )
        along_g, along_w, along_itself = design.products((self.g, w, dw), dw)
        line = along_g + self.g_b * db, along_w + ridge * b * db, along_itself + ridge * db**2
        length = search(
            self.box,
            self.scores,
            self.base,
            design.scores(dw).add_(column(db, w)),
            self.sigma,
            line,
        )
        w.addcmul_(dw, column(length, w))
        self.b = b + length * db
        self.square = self.square + length * (2 * along_w + length * along_itself)
        self.gain, self.effort = -line[0] * np.maximum(length, 0.5) / 2, self.effort + 1


def newton(design: Design, box: Box, point: Point, goal: Goal, limit: float) -> int:
    """Improve `point` in place until its gap seems within the goal. Returns the steps taken."""
    run, steps = _Run(design, box, point), 0
    while True:
        if (done := run.measure(goal) | (steps >= limit)).any():
            point.put(
                run.problems[done],
                Point(run.w, run.b, run.alphas, run.sigma).take(np.flatnonzero(done)),
            )
            if done.all():
                return steps
            run.keep(np.flatnonzero(~done))
        run.step()
        steps += 1
