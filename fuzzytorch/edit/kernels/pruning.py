"""Sparing the work on pairs that are past a limit.

Lengths alone rule some out. And as no cost is negative, a distance is at least the least of any row
of its table; or of any two neighbouring rows, where a transposition can step over one.
"""

from typing import Any

import numpy as np

from fuzzytorch.backend.jit import inlined, kernel
from fuzzytorch.edit.kernels.finishing import Rule, divisor, rule_of
from fuzzytorch.edit.problem import Problem

SLACK = 1 + 1e-3  # on bounds that only decide what to look at, for their rounding
RULED_OUT = -1.0

# With the least that an insertion and a deletion can cost.
Rules = tuple[Rule, float, float]


def rules_of(problem: Problem, deletions: Any = None, insertions: Any = None) -> Rules:
    """From the costs that can occur, unless edits are only counted."""
    rule = rule_of(problem)
    if deletions is None:
        return rule, rule[0], rule[0]
    # Finite, so that no difference in length times it is 0.
    insert, delete = (min(float(g.min(initial=np.inf)), 1e300) for g in (insertions, deletions))
    return rule, insert, delete


@inlined
def bound_for(rules: Any, limit: float, length: int, shortest: int, longest: int) -> Any:
    """The most that a total within the limit can be, and whether choices of those lengths allow one."""
    rule, least_insert, least_delete = rules
    bound = limit * divisor(rule, length, longest) * SLACK
    least = max((shortest - length) * least_insert, (length - longest) * least_delete)
    return bound, least <= bound


@inlined
def band_for(rules: Any, bound: float, length: int, shortest: int, longest: int) -> tuple[int, int]:
    """How far left and right of the main diagonal a way within the bound can stray, and come back."""
    _, insert, delete = rules
    if not bound < (insert + delete) * (length + longest):
        return length, longest
    left = (bound + (length - shortest) * insert) / (insert + delete)
    right = (bound + (longest - length) * delete) / (insert + delete)
    return int(max(left, 0.0)), int(max(right, 0.0))


@inlined
def pair_bound(rules: Any, a_length: int, b_length: int) -> float:
    bound, possible = bound_for(rules, rules[0][2], a_length, b_length, b_length)
    return bound if possible else RULED_OUT


@kernel
def pair_bounds(rules: Any, a: Any, b: Any, out: Any) -> None:
    """From both sides' offsets."""
    for pair in range(len(out)):
        out[pair] = pair_bound(rules, a[pair + 1] - a[pair], b[pair + 1] - b[pair])


@inlined
def next_check(rows: int) -> int:
    """When to look at a row again, having done so many: rarely enough to cost little in vain."""
    return rows + (rows >> 1) + 4


@inlined
def any_within(values: Any, bound: float) -> bool:
    for value in values:  # noqa: SIM110 (Numba has no generator expressions)
        if value <= bound:
            return True
    return False
