"""Which edits the cheapest alignment makes. Where several are cheapest, the same one is always chosen."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.edit.costs import Costs
from fuzzytorch.edit.distances import Options, pairs_problem
from fuzzytorch.edit.encoding import Encoded
from fuzzytorch.edit.kernels import cpu_pairs
from fuzzytorch.edit.kernels.table_pairs import (
    DELETE,
    INSERT,
    MATCH,
    OPERATIONS,
    SUBSTITUTE,
    TRANSPOSE,
)


class Edit(NamedTuple):
    """One step, at position `i` of a and `j` of b. A transposition's `old` and `new` are pairs."""

    operation: str  # match, substitute, delete, insert or transpose
    i: int
    j: int
    old: Hashable | None
    new: Hashable | None
    cost: float


class Alignment(list[Edit]):
    """The steps from a to b, matches included."""

    distance: float

    @property
    def edits(self) -> list[Edit]:
        return [step for step in self if step.operation != "match"]

    def __str__(self) -> str:
        def shown(symbol: Any, step: Edit) -> str:
            return (
                "-"
                if symbol is None
                else " ".join(map(str, symbol if step.operation == "transpose" else [symbol]))
            )

        columns = [
            (shown(s.old, s), "|" if s.operation == "match" else s.operation[0], shown(s.new, s))
            for s in self
        ]
        lines = (
            " ".join(column[line].ljust(max(map(len, column))) for column in columns)
            for line in range(3)
        )
        return "\n".join(line.rstrip() for line in lines)


class Counts(NamedTuple):
    insertions: Tensor
    deletions: Tensor
    substitutions: Tensor
    transpositions: Tensor
    matches: Tensor


def align(a: Any, b: Any, **options: Unpack[Options]) -> Alignment:
    """The cheapest edit script from one sequence to another.

    >>> print(align("kitten", "sitting"))
    k i t t e n -
    s | | | s | i
    s i t t i n g
    """
    return align_first([a], [b], **options)


def align_first(a: Any, b: Any, **options: Unpack[Options]) -> Alignment:
    """`align` for two collections of one sequence each."""
    problem = pairs_problem(a, b, **options)
    _, _, operations, charges = cpu_pairs.traces(problem)
    olds, news, steps, i, j = problem.a.symbols(0), problem.b.symbols(0), Alignment(), 0, 0
    for operation, charge in zip(operations.tolist(), charges.tolist()):
        old, new = (
            None if operation == INSERT else olds[i],
            None if operation == DELETE else news[j],
        )
        if operation == TRANSPOSE:
            old, new, charge = (old, olds[i + 1]), (new, news[j + 1]), problem.costs.transpose
        steps.append(
            Edit(OPERATIONS[operation], i, j, old, new, int(charge) if problem.exact else charge)
        )
        i += (operation != INSERT) + (operation == TRANSPOSE)
        j += (operation != DELETE) + (operation == TRANSPOSE)
    steps.distance = problem.finish(cpu_pairs.distances(problem), [len(olds)], [len(news)]).item()
    return steps


def counts(a: Any, b: Any, **options: Unpack[Options]) -> Counts:
    """How many of each operation `align` would use to turn a[i] into b[i]: each (len(a),).

    >>> counts(["kitten"], ["sitting"])[:3]
    (tensor([1]), tensor([0]), tensor([2]))
    """
    problem = pairs_problem(a, b, **options)
    found = torch.from_numpy(cpu_pairs.traces(problem).counts).to(problem.home)
    return Counts(*found.T[[INSERT, DELETE, SUBSTITUTE, TRANSPOSE, MATCH]])


def without_transpositions(a: Encoded, b: Encoded, costs: Costs) -> tuple[Encoded, np.ndarray]:
    """Each a[i] with the transpositions on its cheapest way to b[i] already made, and their number."""
    found, ids = cpu_pairs.traces(pairs_problem(a, b, costs=costs)), a.ids.copy()
    first = np.flatnonzero(found.swaps)
    ids[first], ids[first + 1] = a.ids[first + 1], a.ids[first]
    return Encoded(ids, a.offsets, a.alphabet), found.counts[:, TRANSPOSE]
