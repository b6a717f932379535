"""`ProjectionObjective`'s training step on the CPU, without autograd.

A step is a list of calls on arrays that stay in place. Making torch's hundred small operations
and their tensors anew would take several times as long as the arithmetic.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend import tiles
from fuzzytorch.backend.jit import kernel, prepared
from fuzzytorch.backend.scratch import aligned_empty
from fuzzytorch.backend.team import team_for_step
from fuzzytorch.fuzzy.kernels import cpu, cpu_loops, cpu_table
from fuzzytorch.fuzzy.kernels.layout import reading_type
from fuzzytorch.training.kernels.adam import adam_call
from fuzzytorch.training.kernels.misfit import misfit_call
from fuzzytorch.training.kernels.weighing import weighing_calls

if TYPE_CHECKING:
    from fuzzytorch.training.projection_objective import ProjectionObjective

Calls = list[Callable[[], Any]]


@kernel
def _gather(batch: Any, everything: Any, taken: Any) -> None:
    (inputs, labels, weights), (own_inputs, own_labels, own_weights) = everything, taken
    share = np.float32(-1 / own_weights.size)
    for i, row in enumerate(batch):
        own_labels[i], source, target = labels[row], inputs[row], own_inputs[i]
        for column in range(len(source)):
            target[column] = source[column]
        for head in range(len(weights)):
            own_weights[head, i] = weights[head, row] * share


@kernel
def _transpose(source: Any, target: Any) -> None:
    (rows, columns), zero = source.shape, np.int64(0)
    tiles.transpose((source, zero, columns, rows, columns), (target, zero, rows, rows))


@kernel
def _drain(parts: Any, total: Any) -> None:
    """Sum each turn's part, and leave it at 0 for the next step."""
    for turn in range(len(parts)):
        part = parts[turn]
        for i in range(len(total)):
            total[i], part[i] = part[i] + total[i] if turn else part[i], 0


def _product(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Callable[[], Any]:
    return partial(torch.mm, torch.from_numpy(a), torch.from_numpy(b), out=torch.from_numpy(out))


def _array(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    return aligned_empty(int(np.prod(shape)), dtype).reshape(shape)


class Steps:
    def __init__(self, objective: "ProjectionObjective") -> None:
        self.objective, fuzzifier = objective, objective.fuzzifier
        centroids = objective.centroids.numpy(force=True)
        self.shape, sets = centroids.shape[:3], centroids.shape[3]
        weight, gradient = _array(*centroids.shape), _array(*centroids.shape)
        self.weight, self.d_weight = weight.reshape(-1, sets), gradient.reshape(-1, sets)
        weigh, unweigh = weighing_calls(
            centroids, objective.prior, objective.rows, weight, gradient
        )
        self.first, self.last, self.found = [weigh], [unweigh], [gradient]

        job, table = cpu_table.table_job(fuzzifier._geometry(), *fuzzifier.parameters())
        self.sets = (
            fuzzifier.frame.numpy(),
            table,
            fuzzifier.members.numpy(),
            fuzzifier.spans.numpy(),
        )
        self.d_table, self.sets_learn = np.empty(table.shape), fuzzifier.shifts.requires_grad
        cpu_table.forward(job, table)
        if self.sets_learn:
            self.found += map(np.empty_like, job[1])
            self.first.append(prepared(cpu_table.forward, job, table))
            self.last.append(prepared(cpu_table.backward, job, self.d_table, *self.found[1:]))

        x, labels, _ = objective.data
        inputs = (
            x.to(reading_type(x, fuzzifier.shifts))
            if objective.vectors is None
            else objective.vectors
        )
        self.rows = tuple(
            part.contiguous().numpy() for part in (inputs, labels, objective.row_weights)
        )
        self.sharpness, self.count = np.zeros(1, np.float32), 0
        self.by_size: dict[int, tuple[tuple, Calls]] = {}
        self.room: dict[str, np.ndarray] = {}
        found = iter(self.found)
        self.updates = [
            adam_call(p.numpy(force=True), next(found), group["lr"], group.get("weight_decay", 0.0))
            for group in objective.parameter_groups()
            for p in group["params"]
        ]

    def take(self, batch: Tensor, progress: float, rate: float) -> None:
        self.gradients(batch, progress)
        self.count += 1
        for update in self.updates:
            update(self.count, rate)

    def gradients(self, batch: Tensor, progress: float) -> list[np.ndarray]:
        """Of the centroids, and of the shifts and stretches if they learn."""
        rows = batch.numpy()
        if len(rows) not in self.by_size:
            self.by_size[len(rows)] = self._plan(len(rows))
        taken, calls = self.by_size[len(rows)]
        self.sharpness[0] = self.objective.sharpness(progress)
        _gather(rows, self.rows, taken)
        for call in calls:
            call()
        return self.found

    def _shared(self, purpose: str, rows: int, columns: int, dtype: Any = np.float32) -> np.ndarray:
        """Batches differ in size by a row, and the largest comes first."""
        if purpose not in self.room or self.room[purpose].size < rows * columns:
            self.room[purpose] = _array(rows * columns, dtype=dtype)
        return self.room[purpose][: rows * columns].reshape(rows, columns)

    def _plan(self, size: int) -> tuple[tuple, Calls]:
        (outputs, sets), source = self.weight.shape, self.rows[0]
        inputs = self._shared("inputs", size, source.shape[1], source.dtype)
        labels, weights = _array(size), _array(self.shape[2], size)
        scores = self._shared("scores", outputs, size)
        calls: Calls = [misfit_call(scores, (*self.shape, size), labels, weights, self.sharpness)]
        if not self.objective.multiplies_vectors(size):
            by_row = self._shared("graded", size, outputs)
            turn, turn_back = (
                prepared(_transpose, by_row, scores),
                prepared(_transpose, scores, by_row),
            )
            calls = self._through_sets(inputs, self.weight, by_row, [turn, *calls, turn_back])
        else:
            stored = self.objective.vectors is not None
            vectors = inputs if stored else self._shared("graded", size, sets)
            calls = [
                _product(self.weight, vectors.T, scores),
                *calls,
                _product(scores, vectors, self.d_weight),
            ]
            if self.sets_learn:
                calls.append(_product(scores.T, self.weight, vectors))
            if not stored:
                calls = self._through_sets(inputs, self.weight[:0], vectors, calls)
        return (inputs, labels, weights), [*self.first, *calls, *self.last]

    def _through_sets(
        self, x: np.ndarray, weight: np.ndarray, out: np.ndarray, inner: Calls
    ) -> Calls:
        """`out` takes the fused kernel's result, and `inner` leaves its gradient there."""
        model, source = (*self.sets, weight), (x.reshape(-1), x.shape[1], 1)
        block, seconds = cpu.forward_effort(model)
        team = team_for_step(len(x) * seconds, len(x) // block)
        job = cpu.forward_job(team, source, model, block, 1, out)
        calls = [prepared(cpu_loops.forward, team, job), *inner]
        if not (self.sets_learn or len(weight)):
            return calls
        block, seconds = cpu.backward_effort(model)
        team = team_for_step(len(x) * seconds, -(-len(x) // block))
        parts = (
            np.zeros((team[2], *self.d_table.shape)),
            np.zeros((team[2], *weight.shape), np.float32),
        )
        job = cpu.backward_job(
            team, source, model, block, out, (_array(0, x.shape[1]), *parts), self.sets_learn
        )
        return [
            *calls,
            prepared(cpu_loops.backward, team, job),
            *(
                prepared(_drain, part.reshape(team[2], -1), total.reshape(-1))
                for part, total in zip(parts, (self.d_table, self.d_weight))
                if part.size
            ),
        ]
