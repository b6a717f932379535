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

from fuzzytorch.backend.jit import prepared
from fuzzytorch.backend.scratch import aligned_empty
from fuzzytorch.backend.team import team_for_step
from fuzzytorch.fuzzy.kernels import cpu, cpu_loops, cpu_table
from fuzzytorch.fuzzy.kernels.layout import reading_type
from fuzzytorch.training.kernels.adam import adam_call
from fuzzytorch.training.kernels.copying import drain_call, gather_call, transpose_call
from fuzzytorch.training.kernels.misfit import misfit_call
from fuzzytorch.training.kernels.weighing import weighing_calls

if TYPE_CHECKING:
    from fuzzytorch.training.projection_objective import ProjectionObjective

Calls = list[Callable[[], Any]]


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
            centroids, objective.prior, fuzzifier.spans.numpy(), objective.rows, weight, gradient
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
        parts = inputs, labels.float(), objective.row_weights.T
        self.rows = tuple(part.contiguous().numpy() for part in parts)
        self.sharpness, self.count = np.zeros(1, np.float32), 0
        self.plans: dict[int, tuple[np.ndarray, Calls]] = {}
        self.room: dict[str, np.ndarray] = {}
        learning = [(p, group) for group in objective.parameter_groups() for p in group["params"]]
        self.parameters = [p for p, _ in learning]
        self.updates = [
            adam_call(
                (p.numpy(force=True), found, *np.zeros((2, found.size), np.float32)),
                group["lr"],
                group.get("weight_decay", 0.0),
            )
            for (p, group), found in zip(learning, self.found)
        ]

    def loss(self, batch: Tensor, progress: float) -> Tensor:
        """The objective's value, with the kernels' gradients."""
        with torch.no_grad():
            loss = self.objective(batch, progress)
        for values, found in zip(self.parameters, self.gradients(batch, progress)):
            loss = loss + ((values - values.detach()) * torch.from_numpy(found)).sum()
        return loss

    def take(self, batch: Tensor, progress: float, rate: float) -> None:
        self.gradients(batch, progress)
        self.count += 1
        for update in self.updates:
            update(self.count, rate)

    def gradients(self, batch: Tensor, progress: float) -> list[np.ndarray]:
        """Of the centroids, and of the shifts and stretches if they learn."""
        rows = batch.numpy()
        if len(rows) not in self.plans:
            self.plans[len(rows)] = self._plan(len(rows))
        numbers, calls = self.plans[len(rows)]
        numbers[:], self.sharpness[0] = rows, self.objective.sharpness(progress)
        for call in calls:
            call()
        return self.found

    def _shared(self, purpose: str, rows: int, columns: int, dtype: Any = np.float32) -> np.ndarray:
        """Batches differ in size by a row, and the largest comes first."""
        if purpose not in self.room or self.room[purpose].size < rows * columns:
            self.room[purpose] = _array(rows * columns, dtype=dtype)
        return self.room[purpose][: rows * columns].reshape(rows, columns)

    def _plan(self, size: int) -> tuple[np.ndarray, Calls]:
        """Room for the row numbers of a batch of this size, and the calls that follow."""
        (outputs, sets), source = self.weight.shape, self.rows[0]
        inputs = self._shared("inputs", size, source.shape[1], source.dtype)
        labels, weights = _array(size), _array(self.shape[2], size)
        scores = self._shared("scores", outputs, size)
        calls: Calls = [misfit_call(scores, (*self.shape, size), labels, weights, self.sharpness)]
        if not self.objective.multiplies_vectors(size):
            by_row = self._shared("graded", size, outputs)
            calls = [transpose_call(by_row, scores), *calls, transpose_call(scores, by_row)]
            calls = self._through_sets(inputs, self.weight, by_row, calls)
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
        batch = np.zeros(size, np.int64)
        gather = gather_call(batch, self.rows, (inputs, labels, weights))
        return batch, [gather, *self.first, *calls, *self.last]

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
        calls += prepared(cpu_loops.backward, team, job), drain_call(parts[0], self.d_table)
        return [*calls, drain_call(parts[1], self.d_weight)] if len(weight) else calls
