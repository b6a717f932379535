"""Launching the kernels for small calls, where anything more would be most of the time.

Each function returns None unless its input and its options are of the sort that those take.
"""

import threading
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, from_numpy

from fuzzytorch.backend.jit import entry_for
from fuzzytorch.backend.scratch import BYTE, INDEX, INT32, aligned_empty
from fuzzytorch.edit.costs import UNIT, Costs, as_costs
from fuzzytorch.edit.encoding import LATIN_1, Encoded
from fuzzytorch.edit.engines import triton_device
from fuzzytorch.edit.kernels import blind, small, small_reading
from fuzzytorch.edit.kernels.pruning import rules_of
from fuzzytorch.edit.kernels.small import DONE, UNREAD
from fuzzytorch.edit.kernels.small_reading import NOT_LATIN_1
from fuzzytorch.edit.kernels.small_work import (
    LONGEST,
    LONGEST_PRICED,
    LONGEST_TRACED,
    MOST_KEPT,
    MOST_PAIRS,
    MOST_STRINGS,
    WORK_SIZE,
)
from fuzzytorch.edit.pricing import DELETIONS, BytePrices, byte_prices
from fuzzytorch.edit.problem import Problem
from fuzzytorch.edit.reading import AS_TEXT

MOST_PLANS = 64
MOST_STEPS_AS_TEXT = 1 << 20
_SEQUENCES = list, tuple
FLOAT32: np.dtype = np.dtype(np.float32)
_EVERY_SYMBOL = np.arange(LONGEST, dtype=np.int32) % 256


class Plan(NamedTuple):
    """A call's options, worked out once and kept with its costs."""

    kind: tuple[int, ...] | None
    prices: BytePrices | None
    rules: np.ndarray
    result: np.dtype
    is_blind: bool  # whether only equality matters, so that symbols may take any numbers
    entries: dict[Any, Any]  # the code for each kernel and shape of result


def _new_plan(costs: Costs, cutoff: Any, normalize: Any, device: Any, longest: int) -> Plan | None:
    """What holds for the longest strings, such as the result's type, holds for all."""
    side = Encoded(_EVERY_SYMBOL[:longest], np.array([0, longest]), LATIN_1)
    problem = Problem(side, side, False, False, costs, device, normalize, cutoff)
    rounding_varies = cutoff is not None and not (problem.exact or problem.unit)
    if triton_device(problem) or problem.dtype.itemsize != 4 or rounding_varies:
        return None
    if problem.counting:
        kind, bounds, counted = problem.counting.kind, problem.bounds, INT32
        prices, gaps = None, ()
    elif problem.working == np.float32 and not costs.by_context and longest <= LONGEST_PRICED:
        kind, prices, bounds, counted = None, byte_prices(problem.costs), (0, 0.0), FLOAT32
        gaps = tuple(prices[0][DELETIONS:])
    else:
        return None
    final = problem.counts_are_final and counted == problem.result
    rule, *least = rules_of(problem, *gaps)
    rules = np.array([*rule, *least, problem.beyond, *bounds, final, longest], float)
    return Plan(kind, prices, rules, np.dtype(problem.result), bool(kind) or not costs.symbols, {})


def _plan(
    cutoff: Any, costs: Any = None, normalize: Any = False, device: Any = "auto", **others: Any
) -> Plan | None:
    if others:
        return None
    try:
        costs = UNIT if costs is None else as_costs(costs)
        key = cutoff, normalize, device, type(cutoff), type(normalize)
        if (plan := costs.tables.get(key, key)) is key:
            if len(costs.tables) > MOST_PLANS:
                costs.tables.clear()
            planned = partial(_new_plan, costs, cutoff, normalize, device)
            plan = costs.tables[key] = planned(LONGEST) or planned(LONGEST_PRICED)
        return plan
    except (TypeError, ValueError):  # the general route names it, if it is a fault there too
        return None


class _Work(threading.local):
    """Quicker to reach than `scratch`."""

    def __init__(self) -> None:
        self.counts = aligned_empty(WORK_SIZE, INT32, np.zeros)
        self.sums = self.counts.view(FLOAT32)
        self.reading = self.counts, *blind.kept.tables


_PLAIN, _work = _plan(None, device="cpu"), _Work()


@cache
def _reader(kernel: Any) -> Any:
    return entry_for(kernel, 0, 0, False, False, *_work.reading)


def _run(score: Any, a: list, b: list, shape: Any, cutoff: Any, options: Any, *rest: Any) -> Any:
    """The distances. `rest` are further arrays for the kernel to fill."""
    plan = _plan(cutoff, **options) if options or cutoff is not None else _PLAIN
    if plan is None:
        return None
    kind, prices, rules, result, is_blind, entries = plan
    work, out = _work.counts if kind else _work.sums, np.empty(shape, result)
    olds, news, paired, first = id(a), id(b), out.ndim == 1, a[0]
    state, entry = UNREAD, entries.get(key := "paired" if paired else score)
    if is_blind and type(first) in _SEQUENCES:
        state = _reader(small_reading.tokens)(olds, news, paired, bool(kind), *_work.reading)
    elif is_blind and type(first) is str and first > "\xff":
        state = _reader(small_reading.text)(olds, news, paired, bool(kind), *_work.reading)
    while True:
        job = olds, news, state, kind, prices, rules, work, out, *rest
        if entry is None:
            entry = entries[key] = entry_for(score, *job)
        if (state := entry(*job)) == DONE:
            return out
        if state != NOT_LATIN_1 or not is_blind:
            return None
        state = _reader(small_reading.text)(olds, news, paired, bool(kind), *_work.reading)


def _listed(side: Any) -> Any:
    """A list or a tuple, which is empty if the side is neither and keeps none."""
    if type(side) in _SEQUENCES:
        return side
    return side.tables.get(AS_TEXT, ()) if type(side) is Encoded else ()


def _repays_a_sweep(queries: int, choices: Encoded, options: Any) -> bool:
    """An encoded collection keeps what a sweep needs, so that one pays sooner."""
    symbols = len(choices.ids)
    # With weights, a symbol takes a step for about every two of a query's.
    each = 1 if options.get("costs") is None else symbols // (2 * len(choices) + 1) + 1
    return queries * symbols * each > MOST_STEPS_AS_TEXT


def matrix(
    a: Any, b: Any, cutoff: Any, options: Any, score: Any = small.distances, k: int = 0, *rest: Any
) -> np.ndarray | None:
    """Or with another kernel, `k` of each row."""
    if type(a) is not list or type(b) is not list:
        a = _listed(a)
        if type(b) is Encoded and cutoff is None and _repays_a_sweep(len(a), b, options):
            return None
        b = _listed(b)
    rows, columns = len(a), len(b)
    if rows + columns > MOST_STRINGS or not 0 < rows * columns <= MOST_PAIRS:
        return None
    return _run(score, a, b, (rows, k or columns), cutoff, options, *rest)


def nearest(a: Any, b: Any, k: int, cutoff: Any, options: Any) -> tuple[Tensor, Tensor] | None:
    rows, k = len(_listed(a)), min(k, len(_listed(b)))
    if not 0 < rows * k <= MOST_KEPT:
        return None
    indices = np.empty((rows, k), INDEX)
    distances = matrix(a, b, cutoff, options, small.nearest, k, indices)
    return None if distances is None else (from_numpy(distances), from_numpy(indices))


def paired(a: Any, b: Any, cutoff: Any, options: Any) -> np.ndarray | None:
    if type(a) is not list or type(b) is not list:
        a, b = _listed(a), _listed(b)
    few = 0 < len(a) == len(b) <= MOST_STRINGS // 2
    return _run(small.distances, a, b, len(a), cutoff, options) if few else None


def within(a: Any, b: Any, radius: Any, options: Any) -> tuple[Tensor, ...] | None:
    """With no `b`, the pairs i < j of `a`."""
    if (distances := matrix(a, a if b is None else b, radius, options)) is None:
        return None
    job = distances, _plan(radius, **options).rules, b is None  # type: ignore[union-attr]
    count = small.count_matches(*job)
    i, j, found = np.empty(count, INDEX), np.empty(count, INDEX), np.empty(count, distances.dtype)
    if count:
        small.list_matches(*job, i, j, found)
    return from_numpy(i), from_numpy(j), from_numpy(found)


def script(a: Any, b: Any) -> bytes | None:
    """For two strings and unit costs."""
    if type(a) is not str or type(b) is not str:
        return None
    olds, news, out = [a], [b], np.empty(2 * LONGEST_TRACED, BYTE)
    length = small.trace(id(olds), id(news), UNREAD, _work.counts, out)
    if length == NOT_LATIN_1:
        longest = small_reading.text(id(olds), id(news), True, False, *_work.reading)
        length = small.trace(id(olds), id(news), longest, _work.counts, out)
    return out.tobytes()[length - 1 :: -1] if length > 0 else None
