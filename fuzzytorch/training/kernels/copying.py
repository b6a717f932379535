"""Moving a batch's numbers to where the next call wants them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzytorch.backend import tiles
from fuzzytorch.backend.jit import kernel, prepared, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.team import Team, take_turns, team_for_step
from fuzzytorch.backend.vector import Vector

ROWS_AHEAD = 8


@lanewise
def _copy(source: Memory, start: Vector, target: Memory, at: Vector, count: Vector) -> None:
    target.store(at, source.load(start, source.register_lanes, count), count)


@subroutine
def _gather_turn(turn: int, turns: int, job: Any) -> None:
    batch, (inputs, labels, weights), (own_inputs, own_labels, own_weights) = job
    width, heads = inputs.shape[1], weights.shape[1]
    share = np.float32(1 / own_weights.size)
    for i in range(len(batch) * turn // turns, len(batch) * (turn + 1) // turns):
        row, ahead = batch[i], batch[min(i + ROWS_AHEAD, len(batch) - 1)]
        tiles.prefetch(inputs, ahead * width)
        tiles.prefetch(labels, ahead)
        tiles.prefetch(weights, ahead * heads)
        for column in range(0, width, tiles.register_lanes(inputs)):
            _copy(inputs, row * width + column, own_inputs, i * width + column, width - column)
        own_labels[i] = labels[row]
        for head in range(heads):
            own_weights[head, i] = weights[row, head] * share


@kernel
def _gather(team: Team, job: Any) -> None:
    take_turns(team, _gather_turn, job)


def gather_call(batch: np.ndarray, everything: tuple, taken: tuple) -> Callable[[], None]:
    """Both hold inputs, labels and weights. Weights are turned to (heads, rows), as shares of a mean."""
    team = team_for_step(len(batch) * 30e-9 + taken[0].size * 0.3e-9, len(batch))
    return prepared(_gather, team, (batch, everything, taken))


@subroutine
def _transpose_turn(turn: int, turns: int, job: Any) -> None:
    source, target = job
    rows, columns = source.shape
    if rows > columns:  # each thread moves the rows of the batch that it has in its cache
        first, stop = rows * turn // turns, rows * (turn + 1) // turns
        part = source, first * columns, columns, stop - first, columns
        tiles.transpose(part, (target, first, rows, stop - first))
    else:
        first, stop = columns * turn // turns, columns * (turn + 1) // turns
        tiles.transpose(
            (source, first, columns, rows, stop - first), (target, first * rows, rows, rows)
        )


@kernel
def _transpose(team: Team, job: Any) -> None:
    take_turns(team, _transpose_turn, job)


def transpose_call(source: np.ndarray, target: np.ndarray) -> Callable[[], None]:
    return prepared(
        _transpose, team_for_step(source.size * 1e-9, max(source.shape)), (source, target)
    )


@kernel
def _drain(parts: Any, total: Any) -> None:
    for turn in range(len(parts)):
        part = parts[turn]
        for i in range(len(total)):
            total[i], part[i] = part[i] + total[i] if turn else part[i], 0


def drain_call(parts: np.ndarray, total: np.ndarray) -> Callable[[], None]:
    """Sum each turn's part, and leave it at 0 for the next step."""
    return prepared(_drain, parts.reshape(len(parts), -1), total.reshape(-1))
