"""An augmented Lagrangian with semismooth Newton steps (after Li, Sun and Toh).

The multipliers take proximal steps of growing size sigma. Each step is a smooth, piecewise
quadratic problem in (w, b), whose Hessian involves only the rows near the margin.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm.box import NO_LIMIT, Box, Point, column, on_host, pick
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
THINNEST_MARGIN = 1e-11  # beside the spread of the rows


class Goal(NamedTuple):
    relative: float
    absolute: float = 0.0

    def allowed(self, objective: np.ndarray) -> np.ndarray:
        return np.maximum(self.relative * objective, self.absolute)

    def times(self, factor: float) -> "Goal":
        return Goal(self.relative * factor, self.absolute * factor)


def loss_of(box: Box, regulariser: np.ndarray, totals: Totals) -> np.ndarray:
    """For a hard margin, what it costs to scale the plane until every row is outside."""
    if not box.hard:
        return totals.loss
    return regulariser * (1 / np.maximum(1 - totals.worst / NO_LIMIT, 1e-9) ** 2 - 1) + 1e9 * (
        totals.worst >= NO_LIMIT
    )


def _first_sigmas(design: Design, box: Box) -> np.ndarray:
    sizes, first = (
        box.targets.abs().mean(1),
        np.full(len(box.targets), FIRST_SIGMA / design.mean_square),
    )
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


def newton(design: Design, box: Box, point: Point, goal: Goal, limit: float) -> int:
    """Improve `point` in place until its gap seems within the goal. Returns the steps taken."""
    system, going, steps = system_for(design), np.arange(len(point.sigmas)), 0
    w, b, base, sigma = point.weights.clone(), point.intercepts.copy(), point.alphas, point.sigmas
    sigma = np.where(sigma > 0, sigma, _first_sigmas(design, box))
    ceiling = MOST_GROWTH * sigma.max()
    scores, pulled, last = design.scores(w).add_(column(b, w)), design.pull(base), base
    gain, best, waited = np.full(len(b), np.inf), np.full(len(b), np.inf), np.zeros(len(b))
    effort = np.zeros(len(b))
    square = design.products((w,), w)[0]
    while True:
        alphas, free, totals = assess(box, scores, base, sigma)
        regulariser = (square + box.ridge * b**2) / 2
        loss = loss_of(box, regulariser, totals)
        allowed, slack = goal.allowed(regulariser + loss), loss - totals.earned
        advance = (abs(slack) > allowed / 2) & (gain <= SETTLED * totals.moved / sigma)
        if advance.any():
            if (
                box.hard
                and (
                    advance
                    & (2 * regulariser < (THINNEST_MARGIN * totals.dual) ** 2 * design.mean_square)
                ).any()
            ):
                raise ValueError(
                    "a hard margin (C=inf) needs a plane between each class and all the rest, "
                    "and these overlap; give a finite C"
                )
            base = alphas if advance.all() else torch.where(column(advance, base), alphas, base)
            sigma, effort = (
                sigma
                * np.where(advance, 1 + GROWTH * EASY_STEPS / np.maximum(effort, EASY_STEPS), 1),
                effort * ~advance,
            )
            alphas, free, totals = assess(box, scores, base, sigma)
            slack = loss - totals.earned
        pulled, last = pulled.add_(design.pull(alphas - last)), alphas
        g, g_b = w - pulled, box.ridge * b - totals.alphas
        gap = (
            abs(slack) + _unsettled(design, box, g, g_b, free, totals)
            if (abs(slack) <= allowed).any()
            else abs(slack)
        )
        waited = (waited + np.where(abs(slack) <= allowed, 1, 0.1)) * (gap >= best)
        best = np.where(advance, np.inf, np.minimum(best, gap))
        done = (gap <= allowed) | (waited > PATIENCE) | (steps >= limit) | (sigma > ceiling)
        if done.any():
            point.put(going[done], Point(w, b, alphas, sigma).take(np.flatnonzero(done)))
            if done.all():
                return steps
            left = np.flatnonzero(~done)
            if isinstance(system, ByFeatures):
                system.keep(left)
            box, held = (
                box.take(left),
                (
                    going,
                    w,
                    b,
                    base,
                    sigma,
                    scores,
                    pulled,
                    last,
                    best,
                    waited,
                    effort,
                    square,
                    free,
                    g,
                    g_b,
                ),
            )
            (
                going,
                w,
                b,
                base,
                sigma,
                scores,
                pulled,
                last,
                best,
                waited,
                effort,
                square,
                free,
                g,
                g_b,
            ) = (pick(h, left) for h in held)
        # A free intercept is damped a little, for when no row is near the margin.
        dw, db = system(g, g_b, free, sigma, box.ridge + 1e-6 * sigma * (not box.ridge))
        along_g, along_w, along_itself = design.products((g, w, dw), dw)
        line = along_g + g_b * db, along_w + box.ridge * b * db, along_itself + box.ridge * db**2
        length = search(box, scores, base, design.scores(dw).add_(column(db, w)), sigma, line)
        w.addcmul_(dw, column(length, w))
        b, square = b + length * db, square + length * (2 * along_w + length * along_itself)
        effort += 1
        gain, steps = -line[0] * np.maximum(length, 0.5) / 2, steps + 1
