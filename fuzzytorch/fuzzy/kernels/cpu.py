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
Pieces = Iterable[tuple[slice, Source]]

COPY_BYTES = 4 << 20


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
    cost: int,
    block: int,
    repeatable: bool,
) -> list[Result]:
    """Run `work` over all rows: short jobs on torch's threads, and long ones on the pool."""
    (rows, columns), dtype = x.shape, reading_type(x, table)
    seconds = rows * cost * 3e-9 / VECTOR_BYTES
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


def _model(
    frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None
) -> tuple[np.ndarray, ...]:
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


def forward(
    x: Tensor, frame: Tensor, table: Tensor, layout: Layout, weight: Tensor | None, maximum_of: int
) -> Tensor:
    model = _model(frame, table, layout, weight)
    (rows, columns), (outputs, sets), dtype = x.shape, model[-1].shape, model[-1].dtype
    block = len(FOUR) * REGISTER_BYTES // dtype.itemsize
    registers = NARROW if rows * dtype.itemsize <= REGISTER_BYTES else FOUR
    out = np.empty((rows, outputs // maximum_of or sets), dtype)

    def work(team: Team, pieces: Pieces) -> None:
        for part, source in pieces:
            buffers = _buffers(team, source, dtype, block, columns, outputs)
            target = out[part]
            cpu_loops.forward(
                team, (source, len(target), model, maximum_of, target, *buffers, registers)
            )

    _spread(work, x, table, sets * (outputs + 16), block, repeatable=False)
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
    # Longer blocks spread the cost of summing across lanes, while they fit in the cache.
    block = VECTOR_BYTES // dtype.itemsize * (4 if columns + outputs <= 256 else 2)
    upstream = np.ascontiguousarray(d_out.numpy(force=True))
    d_x = np.empty((rows if wants_d_x else 0, columns), dtype)

    def work(team: Team, pieces: Pieces) -> list[np.ndarray]:
        sums: list[np.ndarray] = []
        for part, source in pieces:
            shape, given = (team[2], outputs, sets), upstream[part]
            d_tables = np.zeros((team[2], *table.shape))
            d_weights = scratch("d_weights", math.prod(shape), dtype)[: math.prod(shape)].reshape(
                shape
            )
            d_weights.fill(0)
            buffers = _buffers(team, source, dtype, block, 2 * columns, outputs)
            job = source, len(given), model, given, (d_x[part], d_tables, d_weights), *buffers
            cpu_loops.backward(team, (*job, block, wants_d_x or wants_d_table))
            sums = _added(sums, [np.add.reduce(d_tables), np.add.reduce(d_weights)])
        return sums

    parts = _spread(work, x, table, 2 * sets * (outputs + 16), block, repeatable=True)
    d_table, d_weight = reduce(_added, parts)
    return (
        torch.from_numpy(d_x),
        torch.from_numpy(d_table.astype(dtype)),
        torch.from_numpy(d_weight),
    )


def _added(a: list[np.ndarray], b: list[np.ndarray]) -> list[np.ndarray]:
    return [np.add(*pair) for pair in zip(a, b)] if a and b else a or b
