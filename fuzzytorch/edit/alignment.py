"""Which edits the cheapest alignment makes. Where several are cheapest, the same one is always chosen."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Unpack

import numpy as np
from torch import Tensor

from fuzzytorch.edit.costs import Costs
from fuzzytorch.edit.distances import Options, at_home
from fuzzytorch.edit.encoding import Encoded
from fuzzytorch.edit.kernels import cpu_pairs, cpu_small
from fuzzytorch.edit.kernels.cpu_traces import traces
from fuzzytorch.edit.kernels.table_pairs import (
    DELETE,
    INSERT,
    MATCH,
    OPERATIONS,
    SUBSTITUTE,
    TRANSPOSE,
)
from fuzzytorch.edit.problem import Problem


class Edit(NamedTuple):
    """One step, at position `i` of a and `j` of b. A transposition's `old` and `new` are pairs."""

    operation: str  # match, substitute, delete, insert or transpose
    i: int
    j: int
    old: Hashable | None
    new: Hashable | None
    cost: float


class Alignment(Sequence[Edit]):
    """The steps from a to b, matches included. They are made when they are first asked for."""

    def __init__(self, a: Any, b: Any, script: bytes, charges: Any, distance: float) -> None:
        """`charges` is the cost of each step, or the one cost of every edit."""
        self._a, self._b, self._script, self._charges = a, b, script, charges
        self.distance = distance

    def _made(self, places: Iterable[int]) -> list[Edit]:
        """The steps at those places, among which are all but the matches."""
        a, b, script, charges = self._a, self._b, self._script, self._charges
        steps, i_ahead, j_ahead, listed = [], 0, 0, type(charges) is list
        for place in places:
            code, i, j = script[place], place + i_ahead, place + j_ahead
            if code <= SUBSTITUTE:
                old, new = a[i], b[j]
            elif code == DELETE:
                old, new, j_ahead = a[i], None, j_ahead - 1
            elif code == INSERT:
                old, new, i_ahead = None, b[j], i_ahead - 1
            else:
                old, new = (a[i], a[i + 1]), (b[j], b[j + 1])
                i_ahead, j_ahead = i_ahead + 1, j_ahead + 1
            cost = charges[place] if listed else charges * (code != MATCH)
            # Twice as quick as calling Edit.
            steps.append(tuple.__new__(Edit, (OPERATIONS[code], i, j, old, new, cost)))
        return steps

    @cached_property
    def _steps(self) -> list[Edit]:
        return self._made(range(len(self)))

    @property
    def edits(self) -> list[Edit]:
        """All the steps but the matches."""
        return self._made(np.frombuffer(self._script, np.uint8).nonzero()[0].tolist())

    def __len__(self) -> int:
        return len(self._script)

    def __getitem__(self, place: Any) -> Any:
        return self._steps[place]

    def __iter__(self) -> Iterator[Edit]:
        return iter(self._steps)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Alignment | list) and self._steps == list(other)

    def __repr__(self) -> str:
        return repr(self._steps)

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
    if not options and (script := cpu_small.script(a, b)) is not None:
        return Alignment(a, b, script, 1, len(script) - script.count(MATCH))
    # Two lists would share an alphabet, in which b's 1.0 would become a's 1.
    return align_first((a,), (b,), **options)


def align_first(a: Any, b: Any, **options: Unpack[Options]) -> Alignment:
    """`align` for two collections of one sequence each."""
    problem = Problem(a, b, True, True, **options)
    found, number = traces(problem), int if problem.integral else float
    script = found.operations[: found.counts[0].sum()][::-1]
    if found.charges is None:
        charges: Any = number((problem.unit or 0) / problem.denominator)
    else:
        swap = np.float64(problem.costs.transpose or 0)
        charges = np.where(script == TRANSPOSE, swap, found.charges[: len(script)][::-1])
        charges = (charges / problem.denominator).astype(number).tolist()
    distance = cpu_pairs.finished(problem, found.counted, 0).item()
    return Alignment(
        problem.a.symbols(0), problem.b.symbols(0), script.tobytes(), charges, distance
    )


def counts(a: Any, b: Any, **options: Unpack[Options]) -> Counts:
    """How many of each operation `align` would use to turn a[i] into b[i]: each (len(a),).

    >>> counts(["kitten"], ["sitting"])[:3]
    (tensor([1]), tensor([0]), tensor([2]))
    """
    problem = Problem(a, b, True, **options)
    found = at_home(problem, traces(problem).counts)
    return Counts(*found.T[[INSERT, DELETE, SUBSTITUTE, TRANSPOSE, MATCH]])


def without_transpositions(a: Encoded, b: Encoded, costs: Costs) -> tuple[Encoded, np.ndarray]:
    """Each a[i] with the transpositions on its cheapest way to b[i] already made, and their number."""
    found, ids = traces(Problem(a, b, True, costs=costs)), a.ids.copy()
    first = np.flatnonzero(found.swaps)
    ids[first], ids[first + 1] = a.ids[first + 1], a.ids[first]
    return Encoded(ids, a.offsets, a.alphabet), found.counts[:, TRANSPOSE]
