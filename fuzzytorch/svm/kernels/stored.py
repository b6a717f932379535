"""Rows of a kernel matrix that lies in memory, on the CPU. Waiting for that memory is most of the time."""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import kernel, subroutine
from fuzzytorch.backend.team import Team, take_turns, team_for

LONGEST_CALL = 0.01  # seconds, as told to `team_for`, which would leave longer work to one thread


@subroutine
def _gather_turn(turn: int, turns: int, job: Any) -> None:
    matrix, rows, columns, out = job
    for i in range(len(rows)):
        if i // 8 % turns == turn:  # a cache line of the mirrored half stays with one thread
            row = matrix[rows[i]]
            for j in range(np.uint64(i + 1)):
                out[i, j] = out[j, i] = row[np.uint64(columns[j])]


@kernel
def _gather(team: Team, job: Any) -> None:
    take_turns(team, _gather_turn, job)


def gather(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """`matrix[rows][:, columns]`, which must be symmetric."""
    team = team_for(min(3e-9 * out.size, LONGEST_CALL), len(rows) // 8)
    _gather(team, (matrix, rows, columns, out))


@subroutine
def _add_turn(turn: int, turns: int, job: Any) -> None:
    matrix, rows, weights, total = job
    first, last = len(total) * turn // turns, len(total) * (turn + 1) // turns
    own = total[first:last]
    for i in range(len(rows)):
        row, weight = matrix[rows[i]][first:last], weights[i]
        for j in range(len(own)):
            own[j] += weight * row[j]


@kernel
def _add(team: Team, job: Any) -> None:
    take_turns(team, _add_turn, job)


def add(matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """`total += weights @ matrix[rows]`."""
    team = team_for(min(5e-10 * len(rows) * len(total), LONGEST_CALL), len(total) // 512)
    _add(team, (matrix, rows, weights, total))
