"""Any costs for separate pairs on the CPU, with the edit script on request."""

from typing import Any

import numpy as np

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.jit import inlined, kernel, subroutine
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.stopping import stopped
from fuzzytorch.backend.vector import Vector
from fuzzytorch.edit.kernels import formulas, table_front
from fuzzytorch.edit.kernels.pruning import RULED_OUT, any_within, next_check, pair_bound
from fuzzytorch.edit.kernels.scan import pair_at

OPERATIONS = ("match", "substitute", "delete", "insert", "transpose")
MATCH, SUBSTITUTE, DELETE, INSERT, TRANSPOSE = range(5)
FEWEST_CELLS_FOR_A_FRONT = 40
UNDONE = -1.0


@lanewise
def _with_attributes(prices: Any, cost: Vector, i: Vector, j: Vector) -> Vector:
    a, b, count = prices.a, prices.b, len(prices.periods)
    for k, period in enumerate(prices.periods):
        charge = formulas.apart(
            xp, a.attributes[i * count + k], b.attributes[j * count + k], period
        )
        cost += (
            charge
            if prices.only_different is None
            else xp.where(prices.same[a.ids[i]] == b.ids[j], 0.0, charge)
        )
    return cost


@inlined
def _listed_cost(prices: Any, old: int, new: int) -> Any:
    low, high = prices.starts[old], prices.starts[old + 1]
    while low < high:
        middle = (low + high) // 2
        if prices.listed[middle] == new:
            return prices.costs[middle]
        low, high = (middle + 1, high) if prices.listed[middle] < new else (low, middle)
    return prices.other


@inlined
def _substitutions(prices: Any, i: int, start: int, stop: int, out: Any) -> None:
    """The cost of the symbol at position i of a against those from `start` to `stop` of b."""
    old, news = prices.a.ids[i], prices.b.ids[start:stop]
    if prices.dense.size:
        row = prices.dense[old]
        for j in range(len(news)):
            out[j] = _with_attributes(prices, row[np.uint32(news[j])], i, start + j)
    else:
        for j in range(len(news)):
            out[j] = _with_attributes(prices, _listed_cost(prices, old, news[j]), i, start + j)


@lanewise
def _swap(prices: Any, table: Memory, at: Vector, row: Any, column: Any) -> Vector | None:
    """The cost of reaching a cell by a transposition from `table[at]`; infinite where none fits."""
    if prices.transpose is None:
        return None
    (a_start, i), (b_start, j) = row, column
    olds = [prices.same[prices.a.ids[a_start + xp.maximum(i - back, 0)]] for back in (1, 2)]
    news = [prices.b.ids[b_start + xp.maximum(j - back, 0)] for back in (2, 1)]
    fits = (i > 1) & (j > 1) & (olds[0] == news[0]) & (olds[1] == news[1])
    return xp.where(fits, table[xp.maximum(at, 0)] + prices.transpose, np.inf)


@lanewise
def _cell(swap: Vector | None, *arguments: Vector) -> Vector:
    value = formulas.cell(xp, *arguments)
    return value if swap is None else xp.minimum(value, swap)


@inlined
def _fill_rows(
    prices: Any, spans: Any, first: int, last: int, table: Any, height: int, line: Any, stop: Any
) -> None:
    """Rows `first` to `last` of the table, which keeps row i at i % height."""
    a_start, _, b_start, columns = spans
    width, inserts = columns + 1, prices.b.gaps[b_start : b_start + columns]
    here, one_above = (first - 1) % height * width, (first - 2) % height * width
    for i in range(first, last + 1):
        if stopped(stop):
            return
        two_above, one_above = one_above, here
        here = here + width if here + width < height * width else 0
        row = table[here:]
        if i == 0:
            row[0] = 0
            for j in range(columns):
                row[j + 1] = row[j] + inserts[j]
            continue
        above, delete = table[one_above:], prices.a.gaps[a_start + i - 1]
        _substitutions(prices, a_start + i - 1, b_start, b_start + columns, line)
        row[0] = value = above[0] + delete
        for j in range(columns):
            swap = _swap(prices, table, two_above + j - 1, (a_start, i), (b_start, j + 1))
            # Inserting goes where deleting would, so that the sum that must wait comes last.
            row[j + 1] = value = _cell(
                swap, above[j], value, above[j + 1], line[j], inserts[j], delete
            )


_fill = subroutine(_fill_rows.py_func)


@inlined
def _spans(prices: Any, i: int, j: int) -> Any:
    a, b = prices.a.offsets, prices.b.offsets
    return a[i], a[i + 1] - a[i], b[j], b[j + 1] - b[j]


def workspace_size(columns: int) -> int:
    return 4 * table_front.line_size(columns)


@lanewise
def _by_symbol(prices: Any) -> Vector:
    return prices.other.constant(prices.transpose is None and not prices.periods, np.bool_)


@inlined
def _by_rows(prices: Any, spans: Any, bound: float, work: Any, stop: Any) -> Any:
    """Past the bound, it may come out as infinite."""
    rows, width, first = spans[1], spans[3] + 1, np.int64(0)
    table, line = work[: 3 * width], work[3 * width :]
    while True:
        last = min(next_check(first), rows) if bound < np.inf else rows
        _fill_rows(prices, spans, first, last, table, np.int64(3), line, stop)
        if last == rows:
            return table[rows % 3 * width + width - 1]
        if not any_within(table, bound):
            return np.inf
        first = last + 1


@kernel
def score(prices: Any, rules: Any, pairs: Any, work: Any, out: Any, stop: Any) -> None:
    """For the pairs that are UNDONE. One that is past the limit may come out as another that is."""
    by_front = _by_symbol(prices) and (prices.dense.size > 0 or prices.plain)
    for pair in range(len(out)):
        if out[pair] != UNDONE:
            continue
        i, j = pair_at(pairs, pair)
        spans = _spans(prices, i, j)
        bound = pair_bound(rules, spans[1], spans[3])
        if bound == RULED_OUT:
            out[pair] = np.inf
        elif by_front and spans[1] > 2 and spans[1] * spans[3] >= FEWEST_CELLS_FOR_A_FRONT:
            out[pair] = table_front.distance(prices, spans, bound, work, stop)
        else:
            out[pair] = _by_rows(prices, spans, bound, work, stop)


@subroutine
def _copy_two_rows(table: Any, height: int, row: int, width: int, kept: Any, restore: bool) -> None:
    for back in range(2):
        live, saved = table[(row - back) % height * width :], kept[back * width :]
        for j in range(width):
            live[j] = saved[j] = saved[j] if restore else live[j]


@inlined
def _last_edit(prices: Any, spans: Any, i: int, j: int, table: Any, height: int, line: Any) -> Any:
    """How the cheapest path enters a cell, and what that edit costs. Ties go to the first tested."""
    a_start, _, b_start, columns = spans
    here, above = i % height * (columns + 1) + j, (i - 1) % height * (columns + 1) + j
    if i and j:
        _substitutions(prices, a_start + i - 1, b_start + j - 1, b_start + j, line)
        if table[above - 1] + line[0] == table[here]:
            equal = prices.same[prices.a.ids[a_start + i - 1]] == prices.b.ids[b_start + j - 1]
            return (MATCH if equal else SUBSTITUTE), line[0]
    if i and table[above] + prices.a.gaps[a_start + i - 1] == table[here]:
        return DELETE, prices.a.gaps[a_start + i - 1]
    if j and table[here - 1] + prices.b.gaps[b_start + j - 1] == table[here]:
        return INSERT, prices.b.gaps[b_start + j - 1]
    return TRANSPOSE, prices.other


@kernel
def trace(
    prices: Any,
    first: int,
    found: Any,
    buffers: Any,
    stride: int,
    script: Any,
    stop: Any,
) -> None:
    """Count each kind of edit in pairs from `first`, and leave the last pair's script, reversed.

    `found` is (distances, counts, the positions of a at which transpositions start).
    Only `stride` rows of a table are held, with checkpoints from which the others are remade.
    """
    (table, checkpoints, line), (operations, charges), height = buffers, script, stride + 2
    distances, counts, swaps = found
    for pair in range(len(counts)):
        spans = _spans(prices, first + pair, first + pair)
        i, j, width, length, top = spans[1], spans[3], spans[3] + 1, 0, np.int64(0)
        _fill(prices, spans, top, min(stride, i), table, height, line, stop)
        while top + stride < i:
            top += stride
            _copy_two_rows(
                table, height, top, width, checkpoints[top // stride * 2 * width :], top < 0
            )
            _fill(prices, spans, top + 1, min(top + stride, i), table, height, line, stop)
        distances[pair] = table[i % height * width + j]
        while (i or j) and not stopped(stop):
            if top and i <= top:
                top -= stride
                if top:
                    _copy_two_rows(
                        table, height, top, width, checkpoints[top // stride * 2 * width :], top > 0
                    )
                _fill(prices, spans, top + (top > 0), i, table, height, line, stop)
            operation, charges[length] = _last_edit(prices, spans, i, j, table, height, line)
            operations[length] = operation
            counts[pair, operation] += 1
            if operation == TRANSPOSE:
                swaps[spans[0] + i - 2] = True
            length += 1
            i -= (operation != INSERT) + (operation == TRANSPOSE)
            j -= (operation != DELETE) + (operation == TRANSPOSE)
