"""Running a short kernel on torch's own OpenMP threads.

Those threads spin for milliseconds after each torch operation, and would starve a pool of ours.
Borrowing them from compiled code also saves passing the GIL around, which alone would cost a
training step more than its kernels.
"""

import ctypes
import multiprocessing
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fuzzytorch.backend import scratch
from fuzzytorch.backend.before_torch import loaded_torch, thread_count

SECONDS_WORTH_A_TURN = 10e-6
LONGEST_SECONDS = 0.02  # longer work goes to the pool, which balances it and answers Ctrl-C

# (address of the OpenMP entry, threads, turns)
Team = tuple[int, int, int]
ALONE: Team = (0, 1, 1)

_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


@cache
def _entry() -> int:
    try:
        library = ctypes.CDLL(loaded_torch()._C.__file__)
        return ctypes.cast(library.GOMP_parallel, ctypes.c_void_p).value or 0
    except (OSError, AttributeError):
        return 0


def team_for(seconds: float, units: int) -> Team:
    """Who should do that much serial work, which splits into at most `units` turns."""
    if units < 2 or not 2 * SECONDS_WORTH_A_TURN < seconds < LONGEST_SECONDS:
        return ALONE
    # OpenMP's threads do not survive a fork, and cannot report a failed bounds check.
    if _forks or multiprocessing.parent_process() or numba.config.BOUNDSCHECK:
        return ALONE
    if not (loaded_torch() and _entry()):
        return ALONE
    threads = thread_count()
    return _entry(), threads, min(threads, units, int(seconds / SECONDS_WORTH_A_TURN))


def team_for_step(seconds: float, units: int) -> Team:
    """For a part of a training step, which comes between torch's operations however long it is."""
    return team_for(min(seconds, LONGEST_SECONDS / 2), units)


_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_PARALLEL = ctypes.CFUNCTYPE(None, _TASK, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
_kept: dict[int, dict[str, Any]] = {}


def call_on_each(team: Team, task: Callable[[], None]) -> None:
    """Run a Python function, which must not raise, on all of the team's threads."""
    caller = threading.get_ident()

    def enter(_: Any) -> None:
        # Python forgets a borrowed thread's locals after each call.
        if threading.get_ident() != caller:
            scratch.keep_in(
                _kept.setdefault(threading.get_ident(), {})
                if caller == threading.main_thread().ident
                else {}
            )
        task()

    _PARALLEL(team[0])(_TASK(enter), None, team[1], 0)


@intrinsic
def take_turns(typing_context: Any, team: Any, worker: Any, arguments: Any) -> Any:
    """Call the subroutine `worker(turn, turns, arguments)` once for each of the team's turns."""
    call = worker.get_call_type(typing_context, (types.int64, types.int64, arguments), {})

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        compiled = worker.dispatcher.overloads[call.args]
        context.add_linking_libs([compiled.library])
        entry, threads, turns = cgutils.unpack_tuple(builder, values[0])
        job = cgutils.make_anonymous_struct(builder, [turns.type(0), turns, values[2]])
        shared = cgutils.alloca_once_value(builder, job)

        task_type = ir.FunctionType(ir.VoidType(), [shared.type])
        task = ir.Function(builder.module, task_type, builder.module.get_unique_name("take_turns"))
        task.linkage = "internal"
        start, ask, work, done = (task.append_basic_block() for _ in range(4))
        inner = ir.IRBuilder(start)
        counter, total, packed = (cgutils.gep_inbounds(inner, task.args[0], 0, i) for i in range(3))
        inner.branch(ask)
        inner.position_at_end(ask)
        turn = inner.atomic_rmw("add", counter, turns.type(1), "monotonic")
        inner.cbranch(inner.icmp_signed("<", turn, inner.load(total)), work, done)
        inner.position_at_end(work)
        inputs = [turn, inner.load(total), inner.load(packed)]
        context.call_internal_no_propagate(inner, compiled.fndesc, call, inputs)
        inner.branch(ask)
        inner.position_at_end(done)
        inner.ret_void()

        unsigned = ir.IntType(32)
        with builder.if_else(builder.icmp_signed(">", turns, turns.type(1))) as (together, alone):
            with together:
                entry_type = ir.FunctionType(
                    ir.VoidType(), [task.type, shared.type, unsigned, unsigned]
                )
                parallel = builder.inttoptr(entry, entry_type.as_pointer())
                builder.call(
                    parallel, [task, shared, builder.trunc(threads, unsigned), unsigned(0)]
                )
            with alone:
                context.call_internal(
                    builder, compiled.fndesc, call, [turns.type(0), turns, values[2]]
                )
        return context.get_dummy_value()

    return types.none(team, worker, arguments), generate
