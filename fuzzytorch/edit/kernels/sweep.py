"""Sweeping batches of queries over blocks of choices that are sorted by length."""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.edit.kernels import bit_lanes, sieve, table_lanes
from fuzzytorch.edit.kernels.keeping import (
    HALF,
    NEAR,
    NEAREST,
    SORTED,
    WITHIN_SYMMETRIC,
    keep,
)
from fuzzytorch.edit.kernels.pruning import bound_for

MIRRORED = 32  # rows that stay in cache together


@subroutine
def _outwards(step: int, centre: int, count: int) -> int:
    """Blocks in order of distance from `centre`: those of a similar length tighten the limits first."""
    reach = min(centre, count - 1 - centre)
    if step <= 2 * reach:
        return centre + (step + 1) // 2 * (1 if step % 2 else -1)
    return step if centre == reach else count - 1 - step


@kernel
def sweep(
    bits: Any,
    table: Any,
    tallies: Any,
    queries: Any,
    blocks: Any,
    rules: Any,
    buffers: Any,
    stop: Any,
    goal: Any,
) -> int:
    """One of the scorers `bits` and `table` is None. Returns the number of pairs within the limit."""
    (rows, offsets, batch_size), (order, ranks, lengths, starts, part, parts) = queries, blocks
    (mode, matrix, values, _, k), rule = goal, rules[0]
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
            block, picked = _outwards(step, centre, count), np.int64(0)
            members = order[starts[block] : starts[block + 1]]
            shortest, longest = lengths[starts[block]], lengths[starts[block + 1] - 1]
            last = longest, members[len(members) - 1]
            for query in batch:
                length = offsets[query + 1] - offsets[query]
                limit = values[query * k] if mode == NEAREST else rule[2]
                bound, possible = bound_for(rules, limit, length, shortest, longest)
                if mode >= NEAR and not possible:
                    continue
                if mode in (WITHIN_SYMMETRIC, HALF) and last < (length, query):
                    continue
                edits = bound / rule[0] * tallies[2]
                if 0 <= edits * sieve.SYMBOLS_AN_EDIT < min(length, shortest) and sieve.rules_out(
                    tallies, query, starts[block], len(members), np.int64(edits)
                ):
                    continue
                picks[picked], bounds[picked] = query, bound / rule[0]
                targets[picked] = (
                    query * columns + starts[block] if mode == SORTED else picked * len(members)
                )
                picked += 1
            if not picked:
                continue
            out = matrix if mode == SORTED else tile
            chosen = picks, targets, bounds, picked
            if bits is not None:
                bit_lanes.score_block(
                    bits, block, (shortest, longest), chosen, out, len(members), stop
                )
            if table is not None:
                table_lanes.score_block(
                    table, rules, members, (shortest, longest), chosen, out, stop
                )
            for pick in range(picked if mode != SORTED else 0):
                query, at = picks[pick], targets[pick]
                if mode < SORTED:
                    row = matrix[query * columns :]
                    for lane in range(len(members)):
                        row[np.uint64(members[lane])] = tile[np.uint64(at + lane)]
                else:
                    own = query, offsets[query + 1] - offsets[query]
                    choices = members, lengths[starts[block] :], longest
                    found = keep(goal, rule, own, choices, tile, at, found)
        for query in batch[: len(batch) if mode == SORTED else 0]:
            row = matrix[query * columns : (query + 1) * columns]
            for column in range(columns):
                tile[column] = row[column]
            for column in range(columns):
                row[column] = tile[ranks[column]]
    return found


@kernel
def mirror(matrix: Any, ranks: Any, first: int, stop: int) -> None:
    """Complete those rows of a HALF matrix, which has each pair in the row of its earlier rank."""
    size = len(ranks)
    for top in range(first, stop, MIRRORED):
        for j in range(size):
            for i in range(top, min(top + MIRRORED, stop)):
                own, other = np.uint64(i * size + j), np.uint64(j * size + i)
                matrix[own] = matrix[other if ranks[np.uint64(j)] < ranks[np.uint64(i)] else own]
