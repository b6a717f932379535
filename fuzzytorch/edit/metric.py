"""Whether costs make a metric, and closing them under the triangle inequality."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from fuzzytorch.edit.costs import Costs

MOST_SYMBOLS = 2000
TOLERANCE = 1e-7  # costs that came as float32 are no more exact


class MetricCheck(NamedTuple):
    """True for a metric. Otherwise `broken` has a counterexample for each failed condition."""

    broken: dict[str, str]

    def __bool__(self) -> bool:
        return not self.broken

    def __str__(self) -> str:
        reasons = "; ".join(f"{condition}: {example}" for condition, example in self.broken.items())
        return f"not a metric: {reasons}" if self.broken else "a metric"


def _matrix(costs: "Costs") -> tuple[np.ndarray, list[str]]:
    """All single edits among the named symbols, two that stand for all others, and nothing."""
    named = len(costs.symbols)
    if named > MOST_SYMBOLS:
        raise ValueError(f"these costs name {named:,} symbols; this takes up to {MOST_SYMBOLS:,}")
    matrix = np.full((named + 3, named + 3), costs.other_substitutions)
    np.fill_diagonal(matrix, 0)
    matrix[costs.substitutions.first, costs.substitutions.second] = costs.substitutions.costs
    matrix[:-1, -1] = np.r_[costs.deletions, costs.deletions[-1]]
    matrix[-1, :-1] = np.r_[costs.insertions, costs.insertions[-1]]
    return matrix, [*map(repr, costs.symbols), "another symbol", "yet another", "nothing"]


def check_metric(costs: "Costs") -> MetricCheck:
    """Non-negativity, the first condition, holds for any `Costs` that could be made."""
    matrix, names = _matrix(costs)

    def edit(*path: int) -> str:
        total = sum(matrix[step] for step in zip(path, path[1:]))  # noqa: RUF007
        return f"{' -> '.join(names[i] for i in path)} costs {total:g}"

    broken = {}
    for i, j in np.argwhere((matrix == 0) != np.eye(len(matrix), dtype=bool))[:1]:
        broken["zero exactly for equal symbols"] = edit(i, j)
    for via in range(len(matrix)):
        shorter = (matrix[:, via, None] + matrix[via]) * (1 + TOLERANCE) < matrix
        if shorter.any():
            i, j = np.argwhere(shorter)[-1]
            broken["triangle inequality"] = f"{edit(i, j)}, but {edit(i, via, j)}"
            break
    for i, j in np.argwhere(~np.isclose(matrix, matrix.T, TOLERANCE, 0))[:1]:
        broken["symmetry"] = f"{edit(i, j)}, but {edit(j, i)}"
    if costs.transpose is not None:
        broken["transpositions"] = (
            "a swapped pair is not edited again, so 'ca' -> 'abc' cannot pass through 'ac'"
        )
    if (
        len(costs.insertions_after.costs)
        or len(costs.deletions_after.costs)
        or costs.turn_weights is not None
    ):
        broken["context"] = (
            "an edit's cost depends on its neighbour, so these conditions prove nothing"
        )
    return MetricCheck(broken)


def close_triangles(costs: "Costs") -> dict[str, Any]:
    """The arguments that change, by Floyd and Warshall's shortest paths."""
    matrix, symbols = _matrix(costs)[0], costs.symbols
    for via in range(len(matrix)):
        np.minimum(matrix, matrix[:, via, None] + matrix[via], out=matrix)
    # Pairs with an unnamed symbol keep one shared cost; a kernel finds their detours by itself.
    rest = float(max(matrix[:-3, -2].max(initial=0), matrix[-2, :-2].max()))
    return {
        "insert": dict(zip(symbols, matrix[-1].tolist())),
        "delete": dict(zip(symbols, matrix[:, -1].tolist())),
        "substitute": {
            (a, b): cost
            for a, row in zip(symbols, matrix.tolist())
            for b, cost in zip(symbols, row)
        },
        "others": (matrix[-1, -2], matrix[-2, -1], rest),
    }
