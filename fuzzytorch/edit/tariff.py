"""Costs by position and by class of symbol, as the kernels that give each pair a lane read them."""

from typing import Any, NamedTuple

import numpy as np

from fuzzytorch.edit.costs import Costs
from fuzzytorch.edit.encoding import LATIN_1, Encoded
from fuzzytorch.edit.pricing import Prices, each_once, price

MOST_CLASS_PAIRS = 1 << 26


class Positions(NamedTuple):
    """One side's sequences end to end, as arrays or tensors."""

    offsets: Any
    symbols: Any  # numbered alike on both sides
    classes: Any  # rows, or columns, of the table
    gaps: Any
    matches: Any  # the cost of meeting an equal symbol; read from side a
    attributes: Any  # (positions, count), weighted already


class Tariff(NamedTuple):
    a: Positions
    b: Positions
    table: Any  # for different symbols
    periods: tuple[Any, ...]
    only_different: bool | None
    # If given, each side's arrays have an entry for each of these numbers, not for each position.
    ids: tuple[Any, Any] = (None, None)


def tariff_of(prices: Prices, b_size: int) -> Tariff | None:
    """Symbols with no substitution cost of their own share class 0. None if the table is too large."""
    olds = np.repeat(np.arange(len(prices.same)), np.diff(prices.starts))
    equal = prices.same[olds] == prices.listed
    matches = np.zeros(len(prices.same), prices.costs.dtype)
    matches[olds[equal]] = prices.costs[equal]
    special = ~equal & (prices.costs != prices.other)
    sides = [(olds[special], len(prices.same)), (prices.listed[special], b_size)]
    a_class, b_class = (
        np.cumsum(named := np.bincount(s, minlength=n) > 0, dtype=np.int32) * named
        for s, n in sides
    )
    shape = int(a_class.max(initial=0)) + 1, int(b_class.max(initial=0)) + 1
    if shape[0] * shape[1] > MOST_CLASS_PAIRS:
        return None
    table = np.full(shape, prices.other)
    table[a_class[sides[0][0]], b_class[sides[1][0]]] = prices.costs[special]
    a, b = prices.a, prices.b
    return Tariff(
        Positions(
            a.offsets,
            prices.same.take(a.ids),
            a_class.take(a.ids),
            a.gaps,
            matches.take(a.ids),
            a.attributes,
        ),
        Positions(b.offsets, b.ids, b_class.take(b.ids), b.gaps, b.gaps, b.attributes),
        table,
        prices.periods,
        prices.only_different,
    )


def tariff_by_symbol(a: Encoded, b: Encoded, costs: Costs, dtype: Any) -> Tariff | None:
    """Where a symbol costs the same wherever it stands, only the alphabets need pricing."""
    kept, key = costs.tables if a.alphabet is LATIN_1 is b.alphabet else {}, ("tariff", dtype)
    if (found := kept.get(key)) is None:
        prices = price(each_once(a.alphabet), each_once(b.alphabet), costs, dtype)
        found = kept[key] = tariff_of(prices, len(b.alphabet))
    return found and found._replace(
        a=found.a._replace(offsets=a.offsets),
        b=found.b._replace(offsets=b.offsets),
        ids=(a.ids, b.ids),
    )
