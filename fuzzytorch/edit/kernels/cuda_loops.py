"""Triton kernels. Each thread owns one pair and keeps a strip of b's positions in registers.

Neighbouring threads mostly share their a, so its symbols are one broadcast load. Programs stride
over the pairs, which bounds the `edge` memory in which one strip leaves its border for the next.
Lengths are run-time values: only a few strip heights are ever compiled.
"""

import triton
import triton.language as tl
from triton.language import tensor as Value

from fuzzytorch.backend.triton_jit import device_function
from fuzzytorch.edit.kernels import formulas

_myers = device_function(formulas.myers)
_cell = device_function(formulas.cell)
_apart = device_function(formulas.apart)

_SIZES = ["pairs", "columns", "out_columns", "edge_length", "classes"]


@triton.jit
def _locate(
    pair: Value,
    a_rows: Value,
    b_rows: Value,
    a_offsets: Value,
    b_offsets: Value,
    columns: Value,
    out_columns: Value,
) -> Value:
    """With no `columns`, pair p is row b_rows[p] of both sides."""
    width = tl.maximum(columns, 1)
    j = tl.load(b_rows + tl.where(columns > 0, pair % width, pair))
    i = tl.load(a_rows + pair // width)
    a_start, b_start = tl.load(a_offsets + i), tl.load(b_offsets + j)
    a_length = (tl.load(a_offsets + i + 1) - a_start).to(tl.int32)
    b_length = (tl.load(b_offsets + j + 1) - b_start).to(tl.int32)
    return a_start, a_length, b_start, b_length, j, pair // width * out_columns + j


@triton.jit
def _popcount(x: Value) -> Value:
    x = x - ((x >> 1) & 0x55555555)
    x = (x & 0x33333333) + ((x >> 2) & 0x33333333)
    return ((((x + (x >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24).to(tl.int32)


@triton.jit(do_not_specialize=_SIZES[:4])
def bits_kernel(
    a_rows: Value, b_rows: Value, a_offsets: Value, b_offsets: Value, out: Value, edge: Value,
    pairs: Value, columns: Value, out_columns: Value, edge_length: Value,
    text: Value, planes: Value, word_starts: Value,
    PLANES: tl.constexpr, WORDS: tl.constexpr, CHAINED: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """Unit costs. `planes` has, for each 32 symbols of b, a word for each bit of their numbers."""
    own_edge = edge + tl.program_id(0).to(tl.int64) * edge_length * LANES + tl.arange(0, LANES)
    first = tl.program_id(0).to(tl.int64) * LANES
    zero = tl.zeros((LANES,), tl.int32)  # the interpreter cannot invert unsigned words
    ones = zero - 1
    while first < pairs:
        pair = tl.minimum(first + tl.arange(0, LANES), pairs - 1)
        a_start, a_length, _, b_length, j, target = _locate(
            pair, a_rows, b_rows, a_offsets, b_offsets, columns, out_columns
        )
        words = planes + tl.load(word_starts + j) * PLANES
        distance = a_length
        symbols = text + a_start
        longest_a, longest_b, shortest_a = tl.max(a_length), tl.max(b_length), tl.min(a_length)
        top = 0
        while top < longest_b:
            pattern, rises, falls = (), (), ()
            for w in tl.static_range(WORDS):
                rises, falls = rises + (ones,), falls + (zero,)
                for p in tl.static_range(PLANES):
                    word = tl.load(words + (top // 32 + w) * PLANES + p, top + 32 * w < b_length, 0)
                    pattern = pattern + (word,)
            t = 0
            while t < longest_a:
                symbol = tl.load(symbols + t, t < a_length, 0)
                hold, fall = zero, zero
                if CHAINED:
                    border = own_edge + tl.cast(t, tl.int64) * LANES
                    step = tl.load(border, top > 0, 0).to(tl.int32)
                    hold, fall = step & 1, step >> 1
                new_rises, new_falls = (), ()
                for w in tl.static_range(WORDS):
                    equal = ones
                    for p in tl.static_range(PLANES):
                        equal &= pattern[w * PLANES + p] ^ (((symbol >> p) & 1) - 1)
                    up, down, hold, fall, _level = _myers(equal, rises[w], falls[w], hold, fall)
                    new_rises, new_falls = new_rises + (up,), new_falls + (down,)
                    hold, fall = (hold >> 31) & 1, (fall >> 31) & 1
                rises, falls = new_rises, new_falls
                if CHAINED:
                    tl.store(border, (hold | (fall << 1)).to(tl.int8))
                t += 1
                if t >= shortest_a:  # some thread's a ends here
                    distance += tl.where(
                        t == a_length, _net_rise(rises, falls, b_length - top, ones, WORDS), 0
                    )
            tl.debug_barrier()
            top += 32 * WORDS
        tl.store(out + target, tl.where(a_length > 0, distance, b_length))
        first += tl.num_programs(0) * LANES


@triton.jit
def _net_rise(rises: Value, falls: Value, rows: Value, ones: Value, WORDS: tl.constexpr) -> Value:
    total = tl.zeros(rows.shape, tl.int32)
    for w in tl.static_range(WORDS):
        spare = tl.minimum(tl.maximum(32 * (w + 1) - rows, 0), 31).to(tl.uint32)
        own = tl.where(rows > 32 * w, ones.to(tl.uint32) >> spare, 0)
        total += _popcount(rises[w].to(tl.uint32) & own) - _popcount(falls[w].to(tl.uint32) & own)
    return total


@triton.jit(do_not_specialize=_SIZES)
def table_kernel(
    a_rows: Value, b_rows: Value, a_offsets: Value, b_offsets: Value, out: Value, edge: Value,
    pairs: Value, columns: Value, out_columns: Value, edge_length: Value,
    a_symbols: Value, a_classes: Value, deletes: Value, matches: Value, a_attributes: Value,
    b_symbols: Value, b_classes: Value, inserts: Value, b_attributes: Value,
    table: Value, classes: Value, extras: Value,
    BY_SYMBOL: tl.constexpr, TRANSPOSE: tl.constexpr, ATTRIBUTES: tl.constexpr,
    ONLY_DIFFERENT: tl.constexpr, STRIP: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """Any costs. `table` is by class, with a last column of infinity for padding.

    Equal symbols cost `matches` instead, unless each symbol is a class (`BY_SYMBOL`). `extras` holds
    the cost of a transposition and then the attributes' periods.
    """
    XP: tl.constexpr = tl
    own_edge = edge + tl.program_id(0).to(tl.int64) * edge_length * 2 * LANES + tl.arange(0, LANES)
    first = tl.program_id(0).to(tl.int64) * LANES
    zero = tl.zeros((LANES,), table.dtype.element_ty)
    while first < pairs:
        pair = tl.minimum(first + tl.arange(0, LANES), pairs - 1)
        a_start, a_length, b_start, b_length, _, target = _locate(
            pair, a_rows, b_rows, a_offsets, b_offsets, columns, out_columns
        )
        longest_a = tl.max(a_length)
        longest_b = tl.maximum(tl.max(b_length), 1)
        distance = zero
        corner = zero
        before_corner = zero
        top = 0
        while top < longest_b:
            # Entry s + 2 of a row is the strip's position s; the first two border the strip before.
            row, costs, gaps = (before_corner, corner), (), ()
            news = (tl.load(b_symbols + b_start + top - 1, (top > 0) & (top <= b_length), -1),)
            for s in tl.static_range(STRIP):
                real, at = top + s < b_length, b_start + top + s
                news = news + (tl.load(b_symbols + at, real, -1),)
                costs = costs + (table + tl.load(b_classes + at, real, classes - 1),)
                gaps = gaps + (tl.load(inserts + at, real, 0.0),)
                row = row + (row[s + 1] + gaps[s],)
            before_corner, corner = row[STRIP], row[STRIP + 1]
            # Never read. Were it `row`, the compiler would see no change and not carry it round the loop.
            older = (zero,) * (STRIP + 2)
            distance = tl.where(a_length == 0, corner, distance)
            previous = tl.zeros((LANES,), tl.int32) - 2
            # Each step reads for the next, so that it need not wait for memory itself.
            next_border = tl.load(own_edge, top > 0, 0.0)
            next_kind = tl.load(a_classes + a_start, a_length > 0, 0)
            t = 0
            while t < longest_a:
                inside, position = t < a_length, a_start + t
                border = own_edge + tl.cast(t, tl.int64) * 2 * LANES
                beside, line = next_border, next_kind * classes
                next_border = tl.load(border + 2 * LANES, top > 0, 0.0)
                next_kind = tl.load(a_classes + position + 1, t + 1 < a_length, 0)
                old = tl.load(a_symbols + position, inside, 0)
                delete = tl.load(deletes + position, inside, 0.0)
                match = tl.load(matches + position, inside, 0.0)
                new = (
                    tl.load(border + LANES, (top > 0) & TRANSPOSE, 0.0),
                    tl.where(top > 0, beside, row[1] + delete),
                )
                for s in tl.static_range(STRIP):
                    cost = tl.load(costs[s] + line)
                    if not BY_SYMBOL:
                        cost = tl.where(news[s + 1] == old, match, cost)
                    for k in tl.static_range(ATTRIBUTES):
                        x = tl.load(a_attributes + position * ATTRIBUTES + k, inside, 0.0)
                        y = tl.load(
                            b_attributes + (b_start + top + s) * ATTRIBUTES + k,
                            top + s < b_length,
                            0.0,
                        )
                        cost += tl.where(
                            ONLY_DIFFERENT & (news[s + 1] == old),
                            0.0,
                            _apart(XP, x, y, tl.load(extras + 1 + k)),
                        )
                    value = _cell(XP, row[s + 1], new[s + 1], row[s + 2], cost, gaps[s], delete)
                    if TRANSPOSE:
                        swapped = (news[s] == old) & (news[s + 1] == previous)
                        value = tl.where(
                            swapped, tl.minimum(value, older[s] + tl.load(extras)), value
                        )
                    new = new + (value,)
                older, row, previous = row, new, old
                tl.store(border, row[STRIP + 1])
                if TRANSPOSE:
                    tl.store(border + LANES, row[STRIP])
                t += 1
                distance = tl.where(t == a_length, row[STRIP + 1], distance)
            tl.debug_barrier()
            top += STRIP
        tl.store(out + target, distance)
        first += tl.num_programs(0) * LANES
