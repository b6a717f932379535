"""Launching the Numba kernel that takes short pairs as they come, under costs by symbol."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fuzzytorch.backend.scratch import scratch
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.encoding import LATIN_1, Encoded, comparable
from fuzzytorch.edit.kernels import table_stream
from fuzzytorch.edit.kernels.pruning import rules_of
from fuzzytorch.edit.kernels.table_stream import LONGEST
from fuzzytorch.edit.pricing import DELETIONS, byte_prices
from fuzzytorch.edit.problem import Problem

# For a cell whose symbols are compared, one whose cost is looked up, and one of a pair that is too long.
COMPARED_SECONDS, LOOKED_UP_SECONDS, LEFT_OVER_SECONDS = 1.2e-10, 6e-10, 6e-10
LOW_REACH = (
    table_stream.TRIAL // 2
)  # unrelated strings then fail their trial, however long they are


def _mean_length(side: Encoded) -> float:
    return float(side.offsets[-1]) / max(len(side), 1)


def _reach(problem: Problem) -> float:
    """About how many edits the limit allows."""
    bound = (
        problem.limit
        * problem.denominator
        * (_mean_length(problem.a) + 1 if problem.normalisation else 1)
    )
    return bound / max(float(problem.costs.values[0]), 1e-300)


def suits(problem: Problem) -> bool:
    """Whether it can take most of the pairs."""
    a, b = problem.a, problem.b
    by_symbol = not (problem.costs.by_context or a.periods or b.periods)
    length = max(_mean_length(a), _mean_length(b))
    short = length < 0.75 * LONGEST or _reach(problem) <= LOW_REACH
    if not (by_symbol and length and short and problem.working is np.float32):
        return False
    return a.alphabet is LATIN_1 is b.alphabet or len({*a.alphabet[:256], *b.alphabet[:256]}) < 256


def _seconds_a_pair(problem: Problem) -> float:
    costs, n, m = problem.costs, _mean_length(problem.a), _mean_length(problem.b)
    cells = table_stream.cells_of(n, m, _reach(problem))
    return cells * (LOOKED_UP_SECONDS if len(costs.substitutions.costs) else COMPARED_SECONDS)


def loses_to_sorting(problem: Problem) -> bool:
    """For separate pairs: unsorted lanes do about half as much again, which tells where cells are slow."""
    many = len(problem.a) > 1000 and problem.costs.transpose is None
    return many and _seconds_a_pair(problem) > 4e-7


def seconds_for_all_pairs(problem: Problem) -> float:
    """If long pairs fail their trials."""
    a, b, left_over = problem.a, problem.b, 0.0
    if max(a.longest, b.longest) > LONGEST and _reach(problem) > LOW_REACH:
        n, m = (float(side.lengths.sum(where=side.lengths <= LONGEST)) for side in (a, b))
        left_over = float(a.offsets[-1]) * float(b.offsets[-1]) - n * m
    return len(a) * len(b) * _seconds_a_pair(problem) + left_over * LEFT_OVER_SECONDS


def fill(problem: Problem, pairs: tuple[int, int], out: np.ndarray) -> int:
    """For `pairs`, as `scan.pair_at` reads them. Returns how many are left UNDONE."""
    a, b = problem.a, problem.b
    if a.alphabet is not b.alphabet:  # a symbol that b lacks still has its own costs
        b = replace(b, alphabet=tuple(dict.fromkeys(b.alphabet + a.alphabet)), tables={})
    sides, prices = comparable(a, b), byte_prices(problem.costs, b.alphabet)
    rules = rules_of(problem, *prices[0][DELETIONS:, : len(b.alphabet)])

    def work(pieces: Iterator[tuple[int, int]]) -> int:
        space, left_over = scratch("table stream", table_stream.WORK_SIZE, out.dtype), 0
        for start, end in pieces:
            own = pairs[0] + start, pairs[1]
            left_over += table_stream.score(prices, rules, *sides, own, space, out[start:end])
        return left_over

    return sum(share(work, len(out), len(out) * _seconds_a_pair(problem)))
