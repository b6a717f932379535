"""Running serial kernels on as many threads as torch is allowed.

Numba's own `parallel=True` resets torch's thread count and kills forked DataLoader workers.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import count, takewhile

import numpy as np

from fuzzytorch.backend.before_torch import thread_count
from fuzzytorch.backend.team import ALONE, call_on_each, team_for

# Waking a thread costs about as much as it saves on less work than this.
SECONDS_WORTH_A_THREAD = 150e-6
# Ctrl-C is answered between kernel calls.
SECONDS_PER_CALL = 0.01
MOST_CALLS_PER_THREAD = 4
SECONDS_WORTH_WATCHING = 0.03


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="fuzzytorch")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share[Result](
    work: Callable[[Iterator[tuple[int, int]]], Result],
    total: int,
    seconds: float,
    *,
    multiple: int = 1,
    largest: int | None = None,
    repeatable: bool = False,
    stop: np.ndarray | None = None,
) -> list[Result]:
    """Call `work` once a thread, with that thread's (start, stop) pieces of `range(total)`.

    `seconds` is a rough serial time for all of it. Pieces start at a `multiple` and hold at most
    about `largest`. They go to whichever call is free, or with `repeatable` to a fixed one.
    Kernels whose pieces can be long watch `stop[0]`, which Ctrl-C sets.
    """
    if not total or (seconds < 2 * SECONDS_WORTH_A_THREAD and total <= (largest or total)):
        return [work(iter([(0, total)]))]
    units = -(-total // multiple)
    threads = max(1, min(thread_count(), units, int(seconds / SECONDS_WORTH_A_THREAD)))
    each = seconds / threads
    balancing = 1 if repeatable else min(MOST_CALLS_PER_THREAD, each / SECONDS_WORTH_A_THREAD / 4)
    calls = threads * int(max(1, balancing, each / SECONDS_PER_CALL))
    size = multiple * max(1, min(-(-units // calls), (largest or total * multiple) // multiple))
    queue, turns = count(0, size), count()
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def task() -> None:
        try:
            while (turn := next(turns)) < threads:
                starts = count(turn * size, threads * size) if repeatable else queue
                pending = takewhile(lambda start: start < total and not errors, starts)
                results[turn] = work((start, min(start + size, total)) for start in pending)
        except BaseException as error:
            errors.append(error)

    if threads > 1 and (team := team_for(seconds, threads)) != ALONE:
        call_on_each(team, task)
    else:
        _call_on_pool(task, threads, errors, stop if seconds > SECONDS_WORTH_WATCHING else None)
    if errors:
        raise errors[0]
    return [results[turn] for turn in range(threads)]


def _call_on_pool(
    task: Callable[[], None], threads: int, errors: list[BaseException], stop: np.ndarray | None
) -> None:
    # A thread that only waits can hear Ctrl-C in the middle of a kernel.
    watching = stop is not None
    others = [_pool(thread_count()).submit(task) for _ in range(threads - (not watching))]
    try:
        if not watching:
            task()
            others = [other for other in others if not other.cancel()]
        while wait(others, 0.1).not_done:
            pass
    except BaseException as error:
        errors.insert(0, error)
        if stop is not None:
            stop[0] = 1
