"""`Objective.optimiser` on float32 arrays. Calling torch's takes longer than a small model's step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzytorch.backend.jit import entry_for, kernel, subroutine
from fuzzytorch.backend.team import Team, take_turns, team_for_step
from fuzzytorch.training.loop import BETAS, EPSILON

MEAN_SHARE, SQUARE_SHARE = (np.float32(1 - beta) for beta in BETAS)


@subroutine
def _adam_turn(turn: int, turns: int, job: Any) -> None:
    (values, gradients, means, squares), numbers = job
    rate, unbias, decay = np.float32(numbers[0]), np.float32(numbers[1]), np.float32(numbers[2])
    for i in range(
        np.uint64(len(values) * turn // turns), np.uint64(len(values) * (turn + 1) // turns)
    ):
        gradient = gradients[i] + decay * values[i]
        means[i] += MEAN_SHARE * (gradient - means[i])
        squares[i] += SQUARE_SHARE * (gradient * gradient - squares[i])
        values[i] -= rate * means[i] / (np.sqrt(squares[i]) * unbias + np.float32(EPSILON))


@kernel
def _adam(team: Team, job: Any) -> None:
    take_turns(team, _adam_turn, job)


def adam_call(
    values: np.ndarray, gradients: np.ndarray, lr: float, weight_decay: float = 0.0
) -> Callable[[int, float], None]:
    """A call that takes the step of that number, from 1, at that share of the rate."""
    arrays = values.reshape(-1), gradients.reshape(-1), *np.zeros((2, values.size), np.float32)
    team = team_for_step(values.size * 1e-9, values.size)
    entry = entry_for(_adam, team, (arrays, (0.0, 0.0, 0.0)))

    def step(count: int, rate: float) -> None:
        first, second = 1 - BETAS[0] ** count, 1 - BETAS[1] ** count
        entry(team, (arrays, (lr * rate / first, second**-0.5, weight_decay)))

    return step
