"""The multipliers that given scores imply, and the line search: in torch, and fused for the CPU."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.tiles import register_lanes
from fuzzytorch.backend.vector import Vector
from fuzzytorch.svm.box import Box, column, on_host
from fuzzytorch.svm.kernels import formulas

MOST_TRIALS = 60

_far_enough = subroutine(formulas.far_enough)
_torch = SimpleNamespace(minimum=torch.clamp_max, maximum=torch.clamp_min, abs=torch.abs)


class Totals(NamedTuple):
    """Sums over the rows, one for each problem."""

    alphas: np.ndarray
    loss: np.ndarray
    earned: np.ndarray
    dual: np.ndarray  # of a target - epsilon |a|
    moved: np.ndarray  # of (a - base)^2
    worst: np.ndarray  # not a sum: the largest loss


def _terms(
    xp: Any, epsilon: Any, sigma: Any, target: Any, low: Any, high: Any, score: Any, base: Any
) -> Any:
    residual = target - score
    alpha, free = formulas.multiplier(xp, base + sigma * residual, sigma * epsilon, low, high)
    earned, dual = (formulas.earned(xp, value, epsilon, alpha) for value in (residual, target))
    return free, (
        alpha,
        formulas.loss(xp, residual, epsilon, low, high),
        earned,
        dual,
        (alpha - base) * (alpha - base),
    )


@lanewise
def _zeros(like: Memory) -> Any:
    return [like.full(0, like.register_lanes)] * 6


@lanewise
def _add_terms(
    sums: Any, arrays: Any, out: Any, epsilon: Vector, sigma: Vector, at: Vector, count: Vector
) -> Any:
    free, terms = _terms(xp, epsilon, sigma, *(a.load(at, a.register_lanes, count) for a in arrays))
    out[0].store(at, terms[0], count)
    out[1].view(np.uint8).store(at, free, count)
    return [*(total + term for total, term in zip(sums, terms)), xp.maximum(sums[5], terms[1])]


@lanewise
def _store_totals(sums: Any, totals: Memory, problem: Vector, problems: Vector) -> None:
    for index, total in enumerate(sums):
        totals[index * problems + problem] = xp.across(
            xp.maximum if index == 5 else Vector.__add__, total
        )


@kernel
def _assess(arrays: Any, epsilon: float, sigmas: Any, out: Any, totals: Any) -> None:
    problems, rows = arrays[0].shape
    for problem in range(problems):
        sums = _zeros(totals)
        for row in range(0, rows, register_lanes(totals)):
            sums = _add_terms(
                sums, arrays, out, epsilon, sigmas[problem], problem * rows + row, rows - row
            )
        _store_totals(sums, totals, problem, problems)


def assess(
    box: Box, scores: Tensor, base: Tensor, sigmas: np.ndarray
) -> tuple[Tensor, Tensor, Totals]:
    """The multipliers one proximal step from `base`, which of them are free, and their totals."""
    arrays = *box[:3], scores, base
    if not fused(scores):
        free, terms = _terms(_torch, box.epsilon, column(sigmas, scores), *arrays)
        return (
            terms[0],
            free,
            Totals(*on_host(torch.stack([*(t.sum(1) for t in terms), terms[1].amax(1)]))),
        )
    out, totals = (np.empty(scores.shape), np.empty(scores.shape, bool)), np.empty((6, len(sigmas)))
    _assess(tuple(a.numpy() for a in arrays), box.epsilon, sigmas, out, totals)
    return torch.from_numpy(out[0]), torch.from_numpy(out[1]), Totals(*totals)


def _along(
    xp: Any,
    epsilon: Any,
    sigma: Any,
    step: Any,
    target: Any,
    low: Any,
    high: Any,
    score: Any,
    base: Any,
    move: Any,
) -> Any:
    """A row's share of the slope and the curvature, `step` along `move`."""
    alpha, free = formulas.multiplier(
        xp, base + sigma * (target - score - step * move), sigma * epsilon, low, high
    )
    return -alpha * move, sigma * move * move * free


@lanewise
def _add_along(
    sums: Any, arrays: Any, epsilon: Vector, sigma: Vector, step: Vector, at: Vector, count: Vector
) -> Any:
    terms = _along(xp, epsilon, sigma, step, *(a.load(at, a.register_lanes, count) for a in arrays))
    return [total + term for total, term in zip(sums, terms)]


@lanewise
def _slope_and_curvature(sums: Any) -> Any:
    return [xp.across(Vector.__add__, total) for total in sums]


@lanewise
def _next_step(*arguments: Vector) -> Any:
    return formulas.next_step(xp, *arguments)


@kernel
def _search(arrays: Any, epsilon: float, sigmas: Any, line: Any, steps: Any) -> None:
    problems, rows = arrays[0].shape
    first, linear, quadratic = line
    scores = arrays[3]
    moves = arrays[5]
    for problem in range(problems):
        step, short, long = 1.0, 0.0, np.inf
        for _ in range(MOST_TRIALS):
            sums = _zeros(steps)[:2]
            for row in range(0, rows, register_lanes(steps)):
                sums = _add_along(
                    sums, arrays, epsilon, sigmas[problem], step, problem * rows + row, rows - row
                )
            slope, curvature = _slope_and_curvature(sums)
            slope += linear[problem] + step * quadratic[problem]
            if _far_enough(slope, curvature + quadratic[problem], step, first[problem]):
                break
            step, short, long = _next_step(step, slope, curvature + quadratic[problem], short, long)
        steps[problem] = step
        for row in range(rows):
            scores[problem, row] += step * moves[problem, row]


def search(
    box: Box,
    scores: Tensor,
    base: Tensor,
    moves: Tensor,
    sigmas: np.ndarray,
    line: tuple[np.ndarray, ...],
) -> np.ndarray:
    """Move `scores` to near the minimum along `moves`, and return how far that was.

    `line` is the slope at 0, and the regulariser's own slope at 0 and curvature.
    """
    arrays = (*box[:3], scores, base, moves)
    steps = np.ones(len(sigmas))
    first, linear, quadratic = line
    if fused(scores):
        _search(tuple(a.numpy() for a in arrays), box.epsilon, sigmas, line, steps)
        return steps
    short, long, sigma = np.zeros(len(steps)), np.full(len(steps), np.inf), column(sigmas, scores)
    for _ in range(MOST_TRIALS):
        slope, curvature = on_host(
            torch.stack(_along(_torch, box.epsilon, sigma, column(steps, scores), *arrays)).sum(2)
        )
        slope = slope + linear + steps * quadratic
        if not (going := ~formulas.far_enough(slope, curvature + quadratic, steps, first)).any():
            break
        with np.errstate(over="ignore"):
            guesses, short, long = formulas.next_step(
                np, steps, slope, curvature + quadratic, short, long
            )
        steps = np.where(going, guesses, steps)
    scores.addcmul_(moves, column(steps, scores))
    return steps


def fused(tensor: Tensor) -> bool:
    return tensor.is_cpu
