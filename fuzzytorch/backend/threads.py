"""Running serial kernels on as many threads as torch is allowed.

Numba's own `parallel=True` resets torch's thread count and kills forked DataLoader workers.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import count, takewhile
from typing import TypeVar

import torch

Result = TypeVar("Result")

# Waking a thread costs about as much as it saves on less work than this.
SECONDS_WORTH_A_THREAD = 150e-6
# Ctrl-C is answered between kernel calls.
SECONDS_PER_CALL = 0.01
CALLS_PER_THREAD = 4


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="fuzzytorch")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share(
    work: Callable[[Iterator[tuple[int, int]]], Result],
    total: int,
    seconds: float,
    *,
    multiple: int = 1,
    largest: int | None = None,
    repeatable: bool = False,
) -> list[Result]:
    """Call `work` once a thread, with that thread's (start, stop) pieces of `range(total)`.

    `seconds` is a rough serial time for all of it. Pieces start at a `multiple` and hold at most
    about `largest`. They go to whichever thread is free, or with `repeatable` to a fixed one.
    """
    if not total or (seconds < 2 * SECONDS_WORTH_A_THREAD and total <= (largest or total)):
        return [work(iter([(0, total)]))]
    allowed = torch.get_num_threads()
    units = -(-total // multiple)
    threads = max(1, min(allowed, units, int(seconds / SECONDS_WORTH_A_THREAD)))
    calls = threads * max(1 if repeatable else CALLS_PER_THREAD, seconds / SECONDS_PER_CALL / threads)
    size = multiple * max(1, min(-(-units // int(calls)), (largest or total * multiple) // multiple))
    queue, stopped = count(0, size), False

    def run(thread: int) -> Result:
        nonlocal stopped
        starts = count(thread * size, threads * size) if repeatable else queue
        pending = takewhile(lambda start: start < total and not stopped, starts)
        try:
            return work((start, min(start + size, total)) for start in pending)
        except BaseException:
            stopped = True
            raise

    others = [_pool(allowed - 1).submit(run, thread) for thread in range(1, threads)]
    try:
        return [run(0), *(other.result() for other in others)]
    except BaseException:
        stopped = True
        wait(others)
        raise
