"""Solving to a proved duality gap."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm import descent
from fuzzytorch.svm.box import NO_LIMIT, Box, Point, column, on_host
from fuzzytorch.svm.designs import Design, Gram
from fuzzytorch.svm.kernels import rows
from fuzzytorch.svm.newton import Goal, loss_of, newton
from fuzzytorch.svm.systems import fits_square

ATTEMPTS = 4
FAR_OFF = 0.1  # the last attempt forgets a start that has led no nearer than this
MOST_NEWTON_STEPS = 5000


class Proof(NamedTuple):
    """The optimum lies between the two objectives, for each problem."""

    primal: np.ndarray
    dual: np.ndarray
    square: np.ndarray  # |w|^2

    def put(self, problems: np.ndarray | slice, part: "Proof") -> None:
        for whole, values in zip(self, part):
            whole[problems] = values


def origin(design: Design, problems: int) -> Point:
    zeros = design.centre.new_zeros
    return Point(
        zeros(problems, design.features),
        np.zeros(problems),
        zeros(problems, design.rows),
        np.zeros(problems),
    )


def balance(box: Box, alphas: Tensor) -> None:
    """Make each line sum to 0, as a free intercept demands, by shrinking the heavier side.

    Free multipliers go first: their rows are on the margin, where a change costs the dual least.
    """
    excess = alphas.sum(1, keepdim=True)
    heavy = (alphas * excess.sign()).clamp_(min=0)
    free = heavy * ((alphas < box.high) & (alphas > box.low))
    heavy = torch.where(free.sum(1, keepdim=True) > excess.abs(), free, heavy)
    alphas.addcmul_(heavy, excess / heavy.sum(1, keepdim=True).clamp_(min=1e-300), value=-1)


def bounds(
    box: Box,
    scores: Tensor,
    alphas: Tensor,
    b: np.ndarray,
    primal_square: np.ndarray,
    dual_square: np.ndarray,
) -> tuple[Proof, rows.Totals]:
    totals = rows.assess(box, scores, alphas, np.zeros(len(b)))[2]
    regulariser = (primal_square + box.ridge * b**2) / 2
    dual = totals.dual - (dual_square + (totals.alphas**2 / box.ridge if box.ridge else 0)) / 2
    return Proof(regulariser + loss_of(box, regulariser, totals), dual, primal_square), totals


def prove(design: Design, box: Box, point: Point, goal: Goal) -> Proof:
    """Both objectives, worked out afresh from a point that this makes feasible."""
    w, b, alphas, _ = point
    if not box.ridge:
        balance(box, alphas)
    scores = design.scores(w.copy_(alphas) if design.final else w)
    if design.final:
        square = dual_square = on_host((w * scores).sum(1))
    else:
        square, dual_square = (design.products((v,), v)[0] for v in (w, design.pull(alphas)))
    proof, totals = bounds(box, scores.add_(column(b, w)), alphas, b, square, dual_square)
    short = ~(proof.primal - proof.dual <= goal.allowed(proof.primal))
    if box.hard:
        stretch = 1 / np.where(totals.worst < NO_LIMIT, 1 - totals.worst / NO_LIMIT, 1)
    elif short.any() and not design.final:
        # Where C is huge, rounding alone leaves rows too far inside the margin.
        longer = 1 + goal.relative / 8
        sizes = b * longer, square * longer**2, dual_square
        primal = bounds(box, scores.mul_(longer), alphas, *sizes)[0].primal
        stretch = np.where(short & (primal < proof.primal), longer, 1)
        proof = proof._replace(primal=np.where(stretch > 1, primal, proof.primal))
    else:
        return proof
    w *= column(stretch, w)
    b *= stretch
    return proof._replace(square=square * stretch**2)


def _newton(design: Design, box: Box, point: Point, goal: Goal, limit: float) -> int:
    """Wide data goes through its Gram matrix, which is made once for all problems."""
    if (
        isinstance(design, Gram)
        or design.rows >= design.features
        or not fits_square(design, design.rows)
    ):
        return newton(design, box, point, goal, limit)
    gram = vars(design).get("as_gram") or vars(design).setdefault("as_gram", Gram(design.gram()))
    twin = point._replace(weights=point.alphas.clone())
    steps = newton(gram, box, twin, goal, limit)
    point.weights[:] = design.pull(twin.weights)
    return steps


def solve_box(
    design: Design, box: Box, point: Point, goal: Goal, limit: float = math.inf
) -> tuple[Proof, int]:
    """Improve `point` in place. An iteration is a Newton step, or a visit to as many rows as there are."""
    count, iterations = len(point.sigmas), 0.0
    proof, pending = Proof(*np.zeros((3, count))), np.arange(count)
    opening = rows.fused(point.alphas) and not box.hard and not point.sigmas.any()
    opening = opening and descent.visits_to_beat(design, count) >= design.rows
    for attempt in range(ATTEMPTS):
        part, own, aim = box.take(pending), point.take(pending), goal.times(0.95 / 3**attempt)
        stuck = np.arange(len(pending))
        if attempt == ATTEMPTS - 1 and relative_gaps(proof).max() > FAR_OFF:
            own = origin(design, len(pending))
        if opening and attempt < ATTEMPTS - 2:
            solved, spent = descent.descend(
                design, part, own, aim, (limit - iterations) * design.rows
            )
            iterations, opening = iterations + spent / design.rows, bool(solved.all())
            stuck = np.flatnonzero(~solved)
        if len(stuck) and iterations < limit:
            rest = own.take(stuck)
            iterations += _newton(
                design, part.take(stuck), rest, aim, min(limit - iterations, MOST_NEWTON_STEPS)
            )
            own.put(stuck, rest)
        proof.put(pending, prove(design, part, own, goal))
        point.put(pending, own)
        pending = np.flatnonzero(~(proof.primal - proof.dual <= goal.allowed(proof.primal)))
        if not len(pending) or iterations >= limit:
            break
    return proof, int(min(math.ceil(iterations), limit))


def relative_gaps(proof: Proof) -> np.ndarray:
    return ((proof.primal - proof.dual) / np.maximum(proof.primal, 1e-300)).clip(0, 1)
