"""The plain training loop. Lightning's runs the same objectives on the same schedule."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

WARM_UP_STEPS = 10
BETAS, EPSILON = (0.9, 0.99), 1e-6

Step = Callable[[Tensor, float, float], None]  # batch, progress, share of the peak rate


@contextmanager
def training_mode() -> Iterator[None]:
    """Gradients on and autocast off, whatever the caller has set."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


class Objective(nn.Module):
    """A model, its training rows and its loss."""

    rows: int

    def forward(self, batch: Tensor, progress: float) -> Tensor:
        """The mean loss on the rows numbered in `batch`, plus any penalty; `progress` is in 0..1."""
        raise NotImplementedError

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Parameters with their peak learning rates, as an optimiser takes them."""
        raise NotImplementedError

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameter_groups(), betas=BETAS, eps=EPSILON, fused=True)

    def loss_function(self) -> Callable[[Tensor, float], Tensor]:
        """What another loop calls for each step, once the objective is on its device."""
        return self.__call__

    def stepper(self) -> Step:
        """What the plain loop calls for each step, with a fresh optimiser."""
        groups = [_Adam(**group) for group in self.parameter_groups()]
        parameters = list(self.parameters())

        def step(batch: Tensor, progress: float, rate: float) -> None:
            self(batch, progress).backward()
            for group in groups:
                group.step(rate)
            for parameter in parameters:
                parameter.grad = None

        return step


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    seed: int

    def rate(self, step: int) -> float:
        """The share of the peak learning rate: a short rise, a plateau, and a fall to 0."""
        return min(1.0, (step + 1) / WARM_UP_STEPS, 2 * (1 - step / self.steps))

    def batches(self, rows: int, device: torch.device) -> Iterator[Tensor]:
        """Row numbers for each step: every row once an epoch, in batches of nearly equal size."""
        generator, left = torch.Generator().manual_seed(self.seed), self.steps
        count = -(-rows // self.batch_size)
        while left > 0:
            order = torch.randperm(rows, generator=generator).to(device)
            yield from order.tensor_split(count)[:left]
            left -= count


Loop = Callable[[Objective, Schedule], None]


class _Adam:
    """`Objective.optimiser` for one group. Making torch's own imports its compiler, which takes a second."""

    def __init__(self, params: list[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.peak, self.decay = lr, weight_decay
        self.states = [
            (p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32))
            for p in params
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        if not (
            used := [(*state, state[0].grad) for state in self.states if state[0].grad is not None]
        ):
            return
        parameters, means, squares, counts, gradients = map(list, zip(*used))
        adam(
            parameters,
            gradients,
            means,
            squares,
            [],
            counts,
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            eps=EPSILON,
            lr=self.peak * rate,
            weight_decay=self.decay,
        )


def steps(objective: Objective, schedule: Schedule) -> Iterator[int]:
    """Train, yielding the number of steps taken after each."""
    take, device = objective.stepper(), next(objective.parameters()).device
    for step, batch in enumerate(schedule.batches(objective.rows, device)):
        take(batch, step / schedule.steps, schedule.rate(step))
        yield step + 1


def plain_loop(objective: Objective, schedule: Schedule) -> None:
    for _ in steps(objective, schedule):
        pass
