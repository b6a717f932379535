"""`Objective.optimiser` on float32 arrays. Calling torch's takes longer than a small model's step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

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
    arrays: Sequence[np.ndarray], lr: float, weight_decay: float = 0.0
) -> Callable[[int, float], None]:
    """A call that takes the step of that number, from 1, at that share of the rate.

    `arrays` are the values, their gradients, and the running means of those and of their squares.
    """
    flat = tuple(array.reshape(-1) for array in arrays)
    team = team_for_step(len(flat[0]) * 1e-9, len(flat[0]))
    entry = entry_for(_adam, team, (flat, (0.0, 0.0, 0.0)))

    def step(count: int, rate: float) -> None:
        first, second = 1 - BETAS[0] ** count, 1 - BETAS[1] ** count
        entry(team, (flat, (lr * rate / first, second**-0.5, weight_decay)))

    return step


class Adam(torch.optim.Adam):
    """torch's state and the kernel's rounding, so that Lightning trains the plain loop's very model."""

    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for values in (p for p in group["params"] if p.grad is not None):
                if not (state := self.state[values]):
                    state["step"] = torch.zeros(())
                    state["exp_avg"], state["exp_avg_sq"] = (
                        torch.zeros_like(values),
                        torch.zeros_like(values),
                    )
                state["step"] += 1
                tensors = values, values.grad, state["exp_avg"], state["exp_avg_sq"]
                arrays = [tensor.numpy(force=True) for tensor in tensors]
                adam_call(arrays, group["lr"], float(group["weight_decay"]))(
                    int(state["step"]), 1.0
                )
        return loss
