"""Sweeping batches of queries over blocks of choices, and keeping what the caller asked for."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import bit_lanes, table_lanes
from fuzzytorch.edit.kernels.stopping import stopped
from fuzzytorch.edit.problem import BY_LONGER, PLAIN

# SORTED writes each row in the order of the blocks and then rearranges it, which for short
# strings is quicker than scattering single distances.
SCATTER, SORTED, NEAREST, WITHIN, WITHIN_SELF, WITHIN_SYMMETRIC = range(6)
SCAN = 64
SLACK = 1 + 1e-3  # on bounds that only decide what to look at, for their rounding


@subroutine
def _divisor(normalisation: int, a: int, b: int) -> int:
    return (
        1 if normalisation == PLAIN else max(1, max(a, b) if normalisation == BY_LONGER else a + b)
    )


@lanewise
def _at_most(tile: Memory, at: Vector, bound: Vector, count: Vector) -> Vector:
    values = tile.load(at, SCAN)
    if tile.dtype.kind == "i":
        bound = xp.minimum(bound, 2.0**31 - 1)
    return xp.lane_bits((values <= bound) & (values.constant(list(range(SCAN)), np.int32) < count))


@subroutine
def _offer(values: Any, indices: Any, start: int, size: int, value: float, index: int) -> None:
    """Replace the worst entry of a heap, by (value, index), if this one is better."""
    if (value, index) >= (values[start], indices[start]):
        return
    node = 0
    while 2 * node + 1 < size:
        child = start + 2 * node + 1
        if 2 * node + 2 < size and (values[child + 1], indices[child + 1]) > (
            values[child],
            indices[child],
        ):
            child += 1
        if (values[child], indices[child]) <= (value, index):
            break
        values[start + node], indices[start + node] = values[child], indices[child]
        node = child - start
    values[start + node], indices[start + node] = value, index


@subroutine
def _keep(
    goal: Any,
    rule: Any,
    query: int,
    length: int,
    members: Any,
    lengths: Any,
    tile: Any,
    at: int,
    found: int,
) -> int:
    """Take from one query's distances to one block those within its limit."""
    (mode, _, values, indices, k), (scale, normalisation, limit, single, _, _) = goal, rule
    widest = _divisor(normalisation, length, lengths[len(members) - 1]) * SLACK / scale
    for first in range(0, len(members), SCAN):
        bound = values[query * k] if mode == NEAREST else limit
        candidates = _at_most(tile, at + first, bound * widest, len(members) - first)
        while candidates:
            lane = first + np.int64(trailing_zeros(candidates))
            candidates &= candidates - np.uint64(1)
            value, choice = (
                tile[at + lane] * scale / _divisor(normalisation, length, lengths[lane]),
                members[lane],
            )
            value = np.float64(np.float32(value)) if single else value
            if mode == NEAREST:
                _offer(values, indices, query * k, k, value, choice)
                continue
            ahead = (
                (lengths[lane], choice) > (length, query)
                if mode == WITHIN_SYMMETRIC
                else choice > query
            )
            if value <= limit and (mode == WITHIN or ahead):
                if found < len(values):  # or else the caller will come back with more room
                    i, j = (
                        (choice, query)
                        if mode == WITHIN_SYMMETRIC and choice < query
                        else (query, choice)
                    )
                    values[found], indices[found] = value, i * k + j
                found += 1
    return found


@subroutine
def _outwards(step: int, centre: int, count: int) -> int:
    """Blocks in order of distance from `centre`: those of a similar length tighten the limits first."""
    reach = min(centre, count - 1 - centre)
    if step <= 2 * reach:
        return centre + (step + 1) // 2 * (1 if step % 2 else -1)
    return step if centre == reach else count - 1 - step


@kernel
def sweep(
    bits: Any, table: Any, queries: Any, blocks: Any, rule: Any, buffers: Any, stop: Any, goal: Any
) -> int:
    """One of the scorers `bits` and `table` is None. Returns the number of pairs within the limit.

    `goal` is (mode, matrix, values, indices, k). For NEAREST, each query has a heap of k entries; for
    WITHIN, pairs are listed as query * k + choice.
    """
    (rows, offsets, batch_size), (order, ranks, lengths, starts, part, parts) = queries, blocks
    (mode, matrix, values, _, k), (scale, normalisation, limit, _, least_insert, least_delete) = (
        goal,
        rule,
    )
    picks, targets, bounds, tile = buffers
    found, count, columns = np.int64(0), len(starts) - 1, len(order)
    for first in range(0, len(rows), batch_size):
        batch = rows[first : first + batch_size]
        typical, centre = offsets[batch[len(batch) // 2] + 1] - offsets[batch[len(batch) // 2]], 0
        while mode == NEAREST and centre < count - 1 and lengths[starts[centre + 1] - 1] < typical:
            centre += 1
        for step in range(part, count, parts):
            if stopped(stop):
                return found
            block = _outwards(step, centre, count)
            members = order[starts[block] : starts[block + 1]]
            shortest, longest, picked = (
                lengths[starts[block]],
                lengths[starts[block + 1] - 1],
                np.int64(0),
            )
            for query in batch:
                length = offsets[query + 1] - offsets[query]
                bound = values[query * k] if mode == NEAREST else limit
                bound *= _divisor(normalisation, length, longest) * SLACK
                if mode >= NEAREST:
                    least = max(
                        (shortest - length) * least_insert, (length - longest) * least_delete
                    )
                    if least > bound:
                        continue
                    if mode == WITHIN_SYMMETRIC and (longest, members[len(members) - 1]) <= (
                        length,
                        query,
                    ):
                        continue
                picks[picked], bounds[picked] = query, min(bound / scale, 2.0**40)
                targets[picked] = (
                    query * columns + starts[block] if mode == SORTED else picked * len(members)
                )
                picked += 1
            if not picked:
                continue
            out = matrix if mode == SORTED else tile
            if bits is not None:
                bit_lanes.score_block(
                    bits,
                    block,
                    (shortest, longest),
                    (picks, targets, bounds, picked),
                    out,
                    len(members),
                    stop,
                )
            if table is not None:
                table_lanes.score_block(
                    table, members, longest, (picks, targets, picked), out, stop
                )
            for pick in range(picked if mode != SORTED else 0):
                query, at = picks[pick], targets[pick]
                if mode == SCATTER:
                    for lane in range(len(members)):
                        matrix[np.uint64(query * columns + members[lane])] = tile[
                            np.uint64(at + lane)
                        ]
                else:
                    length = offsets[query + 1] - offsets[query]
                    found = _keep(
                        goal,
                        rule,
                        query,
                        length,
                        members,
                        lengths[starts[block] :],
                        tile,
                        at,
                        found,
                    )
        for query in batch[: len(batch) if mode == SORTED else 0]:
            row = matrix[query * columns : (query + 1) * columns]
            for column in range(columns):
                tile[column] = row[column]
            for column in range(columns):
                row[column] = tile[ranks[column]]
    return found
