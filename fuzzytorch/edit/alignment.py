"""Which edits the cheapest alignment makes. Where several are cheapest, the same one is always chosen."""

from collections.abc import Hashable
from itertools import accumulate, repeat
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.edit.costs import Costs
from fuzzytorch.edit.distances import Options, pairs_problem
from fuzzytorch.edit.encoding import Encoded
from fuzzytorch.edit.kernels import cpu_pairs
from fuzzytorch.edit.kernels.cpu_traces import traces
from fuzzytorch.edit.kernels.table_pairs import (
    DELETE,
    INSERT,
    MATCH,
    OPERATIONS,
    SUBSTITUTE,
    TRANSPOSE,
)

_STRIDES = (1, 1, 1, 0, 2), (1, 1, 0, 1, 2)  # of each operation, along a and along b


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
    found, olds, news = traces(problem), problem.a.symbols(0), problem.b.symbols(0)
    length = sum(found.counts[0].tolist())
    codes = found.operations[:length][::-1].tolist()
    rows, columns = (list(accumulate(map(s.__getitem__, codes), initial=0)) for s in _STRIDES)
    old = [None if code == INSERT else olds[i] for code, i in zip(codes, rows)]
    new = [None if code == DELETE else news[j] for code, j in zip(codes, columns)]
    number: Any = int if problem.exact else float
    if found.charges is None:
        charges = list(map([number(0), *[number(problem.unit)] * 3].__getitem__, codes))
    else:
        charges = list(map(number, found.charges[:length][::-1].tolist()))
    for k in np.flatnonzero(np.equal(codes, TRANSPOSE)) if TRANSPOSE in codes else ():
        old[k], new[k] = (old[k], olds[rows[k] + 1]), (new[k], news[columns[k] + 1])
        charges[k] = number(problem.costs.transpose)
    fields = zip(map(OPERATIONS.__getitem__, codes), rows, columns, old, new, charges)
    steps = Alignment(map(tuple.__new__, repeat(Edit), fields))  # twice as quick as calling Edit
    steps.distance = cpu_pairs.finished(problem, found.counted, 0).item()
    return steps


def counts(a: Any, b: Any, **options: Unpack[Options]) -> Counts:
    """How many of each operation `align` would use to turn a[i] into b[i]: each (len(a),).

    >>> counts(["kitten"], ["sitting"])[:3]
    (tensor([1]), tensor([0]), tensor([2]))
    """
    problem = pairs_problem(a, b, **options)
    found = torch.from_numpy(traces(problem).counts).to(problem.home)
    return Counts(*found.T[[INSERT, DELETE, SUBSTITUTE, TRANSPOSE, MATCH]])


def without_transpositions(a: Encoded, b: Encoded, costs: Costs) -> tuple[Encoded, np.ndarray]:
    """Each a[i] with the transpositions on its cheapest way to b[i] already made, and their number."""
    found, ids = traces(pairs_problem(a, b, costs=costs)), a.ids.copy()
    first = np.flatnonzero(found.swaps)
    ids[first], ids[first + 1] = a.ids[first + 1], a.ids[first]
    return Encoded(ids, a.offsets, a.alphabet), found.counts[:, TRANSPOSE]
