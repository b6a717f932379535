"""`set_table` and its gradient in one call each. In torch, they cost more than grading a batch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend.jit import kernel
from fuzzytorch.backend.recording import is_batched
from fuzzytorch.fuzzy.geometry import LOG_STRETCH_LIMIT, Geometry, set_table
from fuzzytorch.fuzzy.kernels.layout import LEFT_RATE, POWER

STARTS, ENDS = 4, 7  # rows of `Geometry.picks`


@kernel
def forward(job: Any, table: Any) -> None:
    constants, knots, steps, picks, sizes, floors, signs = job[0]
    (shifts, stretches), (points, sources, stretched, _) = job[1], job[2]
    most, first = knots.shape[1], len(constants)
    for pick in picks.flat:  # they may have come from a file
        if not 0 <= pick < len(points):
            raise ValueError("the Fuzzifier's state is damaged: a set has no such edge")
    for i in range(first):
        points[i] = constants[i]
    for column in range(len(knots)):
        start = first + column * most
        for knot in range(most):
            point, at = (
                knots[column, knot] + steps[column, knot] * shifts[column, knot],
                start + knot,
            )
            while at > start and points[at - 1] > point:
                points[at], sources[at] = points[at - 1], sources[at - 1]
                at -= 1
            points[at], sources[at] = point, knot
    for s in range(table.shape[1]):
        for row in range(LEFT_RATE):
            table[row, s] = points[picks[row, s]]
        for row in range(len(sizes)):
            stretch = stretches[row, s]
            if abs(stretch) > LOG_STRETCH_LIMIT:
                stretch = np.copysign(np.float32(LOG_STRETCH_LIMIT), stretch)
            size = stretched[row, s] = sizes[row, s] * np.exp(stretch)
            least = floors[row, s] * (points[picks[ENDS + row, s]] - points[picks[STARTS + row, s]])
            table[LEFT_RATE + row, s] = signs[row, s] / (least if size < least else size)


@kernel
def backward(job: Any, d_table: Any, d_shifts: Any, d_stretches: Any) -> None:
    constants, knots, steps, picks, sizes, floors, signs = job[0]
    (_, stretches), (points, sources, stretched, d_points) = job[1], job[2]
    for at in range(len(d_points)):
        d_points[at] = 0
    for s in range(d_table.shape[1]):
        for row in range(LEFT_RATE):
            d_points[picks[row, s]] += d_table[row, s]
        for row in range(len(sizes)):
            start, end = picks[STARTS + row, s], picks[ENDS + row, s]
            size, least = stretched[row, s], floors[row, s] * (points[end] - points[start])
            d_rate = -d_table[LEFT_RATE + row, s] * signs[row, s]
            d_stretches[row, s] = 0
            if size < least:
                d_points[end] += d_rate / least / least * floors[row, s]
                d_points[start] -= d_rate / least / least * floors[row, s]
            elif abs(stretches[row, s]) <= LOG_STRETCH_LIMIT:
                d_stretches[row, s] = d_rate / size
    for column in range(len(knots)):
        start = len(constants) + column * knots.shape[1]
        for at in range(start, start + knots.shape[1]):
            d_shifts[column, sources[at]] = d_points[at] * steps[column, sources[at]]


def table_job(geometry: Geometry, shifts: Tensor, stretches: Tensor) -> tuple[tuple, np.ndarray]:
    """What both kernels read, and room for the table."""
    arrays = tuple([part.numpy() for part in geometry[1:]])
    moves = shifts.numpy(force=True), stretches.numpy(force=True)
    count = len(arrays[0]) + moves[0].size
    kept = np.empty(count), np.empty(count, np.int64), np.empty(moves[1].shape), np.empty(count)
    return (arrays, moves, kept), np.empty((POWER + 1, moves[1].shape[1]), moves[0].dtype)


class SetTable(torch.autograd.Function):
    """For float32 or float64 parameters on the CPU; the table has their type."""

    @staticmethod
    def forward(ctx: Any, shifts: Tensor, stretches: Tensor, geometry: Geometry) -> Tensor:
        ctx.job, table = table_job(geometry, shifts, stretches)
        forward(ctx.job, table)
        ctx.save_for_backward(shifts, stretches)
        ctx.geometry = geometry
        return torch.from_numpy(table)

    @staticmethod
    def backward(ctx: Any, d_table: Tensor) -> tuple:
        moves = ctx.saved_tensors
        if (again := torch.is_grad_enabled()) or is_batched(d_table):
            with torch.enable_grad():
                inputs = [t if t.requires_grad else t.detach().requires_grad_() for t in moves]
                table = set_table(ctx.geometry, *inputs).to(d_table.dtype)
            return *torch.autograd.grad(table, inputs, d_table, create_graph=again), None
        found = [np.empty(move.shape, move.dtype) for move in ctx.job[1]]
        backward(ctx.job, np.ascontiguousarray(d_table.numpy(), np.float64), *found)
        return *map(torch.from_numpy, found), None
