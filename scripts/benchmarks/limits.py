"""Each kernel beside its arithmetic alone, run in registers with no memory, encoding or output."""

import math

import numba
import numpy as np
import torch
from harness import best_time, main

import fuzzytorch as ft
from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.lanes import VECTOR_BYTES, lanewise
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.kernels import formulas, table_lanes

ROUNDS = 2_000_000


def in_registers(step, dtype, vectors):
    """Lanes a second through `step`, which maps a list of vectors to the next, on all threads."""
    load = lanewise(lambda memory: [memory.load(i * memory.lanes) for i in range(vectors)])
    store = lanewise(
        lambda memory, state: (
            [memory.store(i * memory.lanes, v) for i, v in enumerate(state)] and None
        )
    )
    advance = lanewise(step)

    @numba.njit(nogil=True)
    def spin(memory):
        state = load(memory)
        for _ in range(ROUNDS):
            state = advance(state)
        store(memory, state)

    threads, lanes = torch.get_num_threads(), VECTOR_BYTES // np.dtype(dtype).itemsize
    time = best_time(
        lambda: share(
            lambda pieces: [spin(np.ones(vectors * lanes, dtype)) for _ in pieces],
            threads,
            0.02 * threads,
            largest=1,
        ),
        0.3,
    )
    return threads * ROUNDS * lanes / time


def myers_twice(s):
    return [
        *formulas.myers(s[4], s[0], s[1], 0, 0)[:2],
        *formulas.myers(s[4], s[2], s[3], 0, 0)[:2],
        s[4],
    ]


def three_cells(s):
    return [
        *(
            formulas.cell(
                table_lanes.NotNegative, s[i - 1], s[i], s[i + 1], s[3], s[3] if i else s[4], s[4]
            )
            for i in range(3)
        ),
        *s[3:],
    ]


def savings(s):
    return [
        *formulas.saving_cell(xp, s[4], s[0], s[1]),
        *formulas.saving_cell(xp, s[4], s[2], s[3]),
        s[4],
    ]


def grade_and_project(s):
    """One Gaussian grade, added into eight sums."""
    x = s[0] + 1e-7
    grade = xp.exp2(x * x * -0.5)
    return [x, *(total + grade * (i + 2.0) + grade * (i + 7.0) for i, total in enumerate(s[1:]))]


def shares(device):
    """Share of the processor's limit, from input to result"""
    print("| Kernel | Reached | Limit | Share |\n|---|--:|--:|--:|")
    tokens, others = map(ft.edit.encode, torch.randint(4, (2, 2048, 32)))
    # With no symbol in common and dear substitutions, no cell of a table can be skipped.
    olds, news = (ft.edit.encode(torch.randint(low, low + 4, (256, 300))) for low in (0, 4))
    model = ft.fuzzy.FuzzyProjection(ft.fuzzy.Fuzzifier(32), 8).requires_grad_(False)
    x = torch.randn(1_000_000, 32)
    rows, plane = torch.randn(1_000_000, 100), ft.svm.LinearSVM(100).double()
    for name, call, work, limit in [
        (
            "fuzzy, 10^9 grades/s",
            lambda: model(x),
            160e6,
            in_registers(grade_and_project, np.float32, 5),
        ),
        (
            "unit costs, GCUPS",
            lambda: ft.edit.cdist(tokens, others),
            65536**2,
            64 * in_registers(myers_twice, np.uint32, 5),
        ),
        (
            "real table, GCUPS",
            lambda: ft.edit.cdist(olds, news, costs=(1, math.sqrt(2), 2.4)),
            76800**2,
            3 * in_registers(three_cells, np.float32, 5),
        ),
        (
            "small integers, GCUPS",
            lambda: ft.edit.cdist(olds, news, costs=(1, 2, 3)),
            76800**2,
            2 * in_registers(savings, np.uint8, 5),
        ),
        (
            "SVM scores, GB/s (limit: summing the rows)",
            lambda: plane(rows),
            4e8,
            4e8 / best_time(rows.sum, 0.3),
        ),
    ]:
        with torch.no_grad():
            rate = work / best_time(call, 0.3)
        print(
            f"| {name} | {rate / 1e9:,.1f} | {limit / 1e9:,.1f} | {math.floor(100 * rate / limit)}% |"
        )


SECTIONS = (shares,)
if __name__ == "__main__":
    main(__doc__, *SECTIONS)
