"""Launching the Numba kernels: tensors as arrays, scratch memory, and threads."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend.lanes import FOUR, NARROW, REGISTER_BYTES, VECTOR_BYTES
from fuzzytorch.backend.memo import beside
from fuzzytorch.backend.scratch import scratch
from fuzzytorch.backend.team import ALONE, Team, team_for
from fuzzytorch.backend.threads import share
from fuzzytorch.fuzzy.kernels import cpu_loops
from fuzzytorch.fuzzy.kernels.layout import Layout, reading_type

Source = tuple[np.ndarray, int, int]  # flat values, row stride, column stride
Model = tuple[np.ndarray, ...]  # frame, table, members, spans, weight
Pieces = Iterable[tuple[slice, Source]]

COPY_BYTES = 4 << 20

Effort = tuple[int, float]  # rows in a block, and seconds for a row


def _source(x: Tensor, start: int, stop: int, dtype: torch.dtype) -> Source:
    """Those rows, copied only if their layout or type demands it."""
    if x.dtype == dtype and x.is_contiguous():
        return x.numpy(force=x.requires_grad)[start:stop].ravel(), x.shape[1], 1
    part = x.detach()[start:stop]
    if x.dtype != dtype or 1 not in x.stride() or not len(part):
        return part.to(dtype).contiguous().numpy().ravel(), x.shape[1], 1
    length = 1 + sum((size - 1) * stride for size, stride in zip(part.shape, part.stride()))
    return part.as_strided((length,), (1,)).numpy(), part.stride(0), part.stride(1)


def _spread[Result](
    work: Callable[[Team, Pieces], Result],
    x: Tensor,
    table: Tensor,
    effort: Effort,
    repeatable: bool,
) -> list[Result]:
    """Run `work` over all rows: short jobs on torch's threads, and long ones on the pool."""
    (rows, columns), dtype = x.shape, reading_type(x, table)
    block, seconds = effort[0], rows * effort[1]
    if rows <= block:
        return [work(ALONE, [(slice(None), _source(x, 0, rows, dtype))])]
    largest = None if x.dtype == dtype and 1 in x.stride() else COPY_BYTES // (8 * columns) + 1
    team = team_for(seconds, rows // block)

    def run(bounds: Iterator[tuple[int, int]]) -> Result:
        return work(team, ((slice(a, b), _source(x, a, b, dtype)) for a, b in bounds))

    pooled = seconds if team is ALONE else 0.0
    return share(run, rows, pooled, multiple=block, largest=largest, repeatable=repeatable)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy())


def _sets(table: Tensor, frame: Tensor, layout: Layout) -> tuple[np.ndarray, ...]:
    """They may be kept, so they are copies: `share_memory_` frees what a view would point to."""
    return tuple([part.numpy().copy() for part in (frame, table, layout.members, layout.spans)])


def _model(frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None) -> Model:
    sets = beside(table, _sets, frame, layout)
    return *sets, sets[1][:0] if weight is None else beside(weight, _array)


def _buffers(
    team: Team, source: Source, dtype: np.dtype, block: int, columns: int, outputs: int
) -> tuple[np.ndarray, np.ndarray]:
    lanes = team[2] * block
    return (
        scratch("strips", cpu_loops.STRIP * lanes, source[0].dtype),
        scratch("workspace", cpu_loops.workspace_rows(columns, outputs) * lanes, dtype),
    )


def forward_effort(model: Model) -> Effort:
    (outputs, sets), size = model[-1].shape, model[-1].itemsize
    return len(FOUR) * REGISTER_BYTES // size, sets * (outputs + 16) * 3e-9 / VECTOR_BYTES


def backward_effort(model: Model) -> Effort:
    # Longer blocks spread the cost of summing across lanes, while they fit in the cache.
    vectors = 4 if model[0].shape[1] + len(model[-1]) <= 256 else 2
    return VECTOR_BYTES // model[-1].itemsize * vectors, 2 * forward_effort(model)[1]


def forward_job(
    team: Team,
    source: Source,
    model: Model,
    block: int,
    maximum_of: int,
    out: np.ndarray,
    registers: tuple = FOUR,
) -> tuple:
    buffers = _buffers(team, source, out.dtype, block, model[0].shape[1], len(model[-1]))
    return source, len(out), model, maximum_of, out, *buffers, registers


def backward_job(
    team: Team,
    source: Source,
    model: Model,
    block: int,
    d_out: np.ndarray,
    gradients: tuple,
    deep: bool,
) -> tuple:
    """`gradients` are d_x, and for each turn a table and a weight that the kernel adds to."""
    buffers = _buffers(team, source, d_out.dtype, block, 2 * model[0].shape[1], len(model[-1]))
    return source, len(d_out), model, d_out, gradients, *buffers, block, deep


def forward(
    x: Tensor, frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None, maximum_of: int
) -> Tensor:
    model = _model(frame, table, layout, weight)
    rows, (outputs, sets), dtype = x.shape[0], model[-1].shape, model[-1].dtype
    effort = forward_effort(model)
    registers = NARROW if rows * dtype.itemsize <= REGISTER_BYTES else FOUR
    out = np.empty((rows, outputs // maximum_of or sets), dtype)

    def work(team: Team, pieces: Pieces) -> None:
        for part, source in pieces:
            job = forward_job(team, source, model, effort[0], maximum_of, out[part], registers)
            cpu_loops.forward(team, job)

    _spread(work, x, table, effort, repeatable=False)
    return torch.from_numpy(out)


def backward(
    x: Tensor,
    frame: Tensor,
    table: Tensor,
    layout: Layout,
    weight: Tensor | None,
    d_out: Tensor,
    wants_d_x: bool,
    wants_d_table: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    model = _model(frame, table, layout, weight)
    (rows, columns), (outputs, sets), dtype = x.shape, model[-1].shape, model[-1].dtype
    effort, deep = backward_effort(model), wants_d_x or wants_d_table
    upstream = np.ascontiguousarray(d_out.numpy(force=True))
    d_x = np.empty((rows if wants_d_x else 0, columns), dtype)

    def work(team: Team, pieces: Pieces) -> list[np.ndarray]:
        sums: list[np.ndarray] = []
        for part, source in pieces:
            shape = team[2], outputs, sets
            d_tables = np.zeros((team[2], *table.shape))
            d_weights = scratch("d_weights", math.prod(shape), dtype)[: math.prod(shape)].reshape(
                shape
            )
            d_weights.fill(0)
            gradients = d_x[part], d_tables, d_weights
            job = backward_job(team, source, model, effort[0], upstream[part], gradients, deep)
            cpu_loops.backward(team, job)
            sums = _added(sums, [np.add.reduce(d_tables), np.add.reduce(d_weights)])
        return sums

    d_table, d_weight = reduce(_added, _spread(work, x, table, effort, repeatable=True))
    return (
        torch.from_numpy(d_x),
        torch.from_numpy(d_table.astype(dtype)),
        torch.from_numpy(d_weight),
    )


def _added(a: list[np.ndarray], b: list[np.ndarray]) -> list[np.ndarray]:
    return [np.add(*pair) for pair in zip(a, b)] if a and b else a or b
