"""Costs worked out for two particular collections, in the arrays that the kernels read."""

from typing import Any, NamedTuple

import numpy as np

from fuzzytorch.edit.costs import Costs, Pairs
from fuzzytorch.edit.encoding import LATIN_1, Encoded, offsets_of
from fuzzytorch.edit.kernels import formulas

MOST_DENSE_PAIRS = 1 << 20
DELETIONS, INSERTIONS = 256, 257


class Side(NamedTuple):
    ids: np.ndarray
    offsets: np.ndarray
    gaps: np.ndarray  # the cost of deleting, or inserting, the symbol at each position
    attributes: np.ndarray  # weighted already, (positions, count)


class Prices(NamedTuple):
    """For turning sequences of `a` into those of `b`. Fields that are None compile away."""

    a: Side
    b: Side
    same: np.ndarray  # b's number for each of a's symbols
    # Each symbol of a lists the symbols of b, in order, whose substitution is not `other`.
    starts: np.ndarray
    listed: np.ndarray
    costs: np.ndarray
    other: Any
    dense: np.ndarray  # the same as a matrix, or empty where that would be large
    plain: bool  # whether every match is free, and every other substitution is `other`
    transpose: Any
    periods: tuple[Any, ...]  # weighted, or None, for each attribute
    only_different: bool | None


def preceding(values: np.ndarray, offsets: np.ndarray, first: Any) -> np.ndarray:
    """Each position's predecessor in its own sequence, and `first` where there is none."""
    shifted, starts = np.roll(values, 1, axis=0), offsets[offsets < len(values)]
    shifted[starts] = values[starts] if first is None else first
    return shifted


def _gap_costs(side: Encoded, costs: Costs, inserting: bool, dtype: Any) -> np.ndarray:
    """At each position. The collection keeps the last ones, for its next search."""
    held, gaps = side.tables.get(key := ("gaps", inserting, dtype), (None, None))
    if held is costs:
        return gaps
    plain, after = (
        (costs.insertions, costs.insertions_after)
        if inserting
        else (costs.deletions, costs.deletions_after)
    )
    numbers, width = costs.number(side.alphabet), len(costs.symbols) + 1

    def in_context(pairs: np.ndarray) -> np.ndarray:
        order = np.argsort(known := after.first * width + after.second)
        nearest = order[np.searchsorted(known[order], pairs) % len(order)]
        found = np.where(known[nearest] == pairs, after.costs[nearest], plain[pairs % width])
        return found.astype(dtype)

    if len(after.costs):
        own = numbers.take(side.ids)
        pairs = preceding(own, side.offsets, costs.number([None])[0]) * width + own
        few = width**2 < len(pairs)
        gaps = in_context(np.arange(width**2)).take(pairs) if few else in_context(pairs)
    elif (plain == plain[0]).all():
        gaps = np.full(len(side.ids), plain[0], dtype)
    else:
        gaps = plain[numbers].astype(dtype).take(side.ids)
    side.tables[key] = costs, gaps
    return gaps


def _side(
    side: Encoded, costs: Costs, inserting: bool, periods: tuple, origin: Any, dtype: Any
) -> Side:
    count, gaps = len(periods), _gap_costs(side, costs, inserting, float if periods else dtype)
    values = np.zeros((len(side.ids), count))
    weights, sizes, turns = costs.weights_for(count)
    for k, period in enumerate(periods if side.attributes is not None else ()):
        raw, turn = side.attributes[:, k], period and 2.0  # type: ignore[index]
        x = raw % period * (2 / period) if period else raw
        gaps = gaps + sizes[k] * formulas.apart(np, x, 0.0, turn)
        gaps = gaps + turns[k] * formulas.apart(np, x, preceding(x, side.offsets, None), turn)
        values[:, k] = weights[k] * (x if period else x - origin[k])
    return Side(side.ids, side.offsets, gaps.astype(dtype, copy=False), values.astype(dtype))


def _substitutions(a: Encoded, b: Encoded, costs: Costs, same: np.ndarray) -> Pairs:
    """The listed pairs that occur here, with a free match for each shared symbol that has no price."""
    width, pairs = len(b.alphabet), costs.substitutions
    first, second = a.number(costs.symbols)[pairs.first], b.number(costs.symbols)[pairs.second]
    occurs, shared = (first < len(a.alphabet)) & (second < width), np.flatnonzero(same < width)
    parts = first[occurs].astype(np.int64) * width + second[occurs], shared * width + same[shared]
    keys, kept = np.unique(np.concatenate(parts), return_index=True)
    return Pairs(
        *np.divmod(keys, max(width, 1)),
        np.concatenate([pairs.costs[occurs], np.zeros(len(shared))])[kept],
    )


def price(a: Encoded, b: Encoded, costs: Costs, dtype: Any, backwards: bool = False) -> Prices:
    """With `backwards`, the prices at which b becomes a for what it costs a to become b."""
    periods = a.periods or b.periods
    if a.periods != b.periods and len(a.ids) and len(b.ids):
        raise ValueError(
            f"the two sides have different attributes: periods {a.periods} and {b.periods}"
        )
    if periods and costs.transpose is not None:
        raise ValueError("transpositions do not apply to attributed strings")
    # Subtracted before narrowing to float32, so that attributes far from zero keep their differences.
    origin = next(
        (side.attributes[0] for side in (b, a) if side.attributes is not None and len(side.ids)),
        np.zeros(len(periods)),
    )
    deleting = _side(a, costs, False, periods, origin, dtype)
    inserting = _side(b, costs, True, periods, origin, dtype)
    same = b.number(a.alphabet)
    pairs = _substitutions(a, b, costs, same)
    if backwards:
        order = np.lexsort(pairs[:2])
        pairs = Pairs(pairs.second[order], pairs.first[order], pairs.costs[order])
        a, b, deleting, inserting, same = b, a, inserting, deleting, a.number(b.alphabet)
    shape, other = (len(a.alphabet), len(b.alphabet)), costs.other_substitutions
    dense = np.full(
        shape if shape[0] * shape[1] <= MOST_DENSE_PAIRS else (0, 0),
        other,
        dtype,
    )
    if dense.size:
        dense[pairs.first, pairs.second] = pairs.costs
    weights = costs.weights_for(len(periods))[0]
    return Prices(
        deleting,
        inserting,
        same,
        offsets_of(np.bincount(pairs.first, minlength=shape[0])),
        pairs.second.astype(np.int32),
        pairs.costs.astype(dtype),
        dtype(other),
        dense,
        bool((pairs.costs == np.where(same[pairs.first] == pairs.second, 0, other)).all()),
        None if costs.transpose is None else dtype(costs.transpose),
        tuple(period and dtype(2 * weight) for period, weight in zip(periods, weights)),
        True if periods and costs.attribute_rule == "different" else None,
    )


def each_once(alphabet: tuple) -> Encoded:
    return Encoded(np.arange(len(alphabet), dtype=np.int32), np.array([0, len(alphabet)]), alphabet)


# A table of substitutions, whose last rows are DELETIONS and INSERTIONS; `plain`; whether no symbol's
# deletion or insertion differs from another's; and `transpose`. A plain tuple is quicker to pass.
type BytePrices = tuple[np.ndarray, bool, bool, Any]


def byte_prices(costs: Costs, alphabet: tuple = LATIN_1) -> BytePrices:
    """In float32, for up to 256 symbols that cost the same wherever they stand."""
    alphabet = alphabet if costs.symbols else LATIN_1
    kept, size = costs.tables if alphabet is LATIN_1 else {}, len(alphabet)
    if (held := kept.get("bytes")) is None:
        found = price(symbols := each_once(alphabet), symbols, costs, np.float32)
        table = np.full((258, 256), found.other)
        table[:size, :size], gaps = found.dense, np.stack([found.a.gaps, found.b.gaps])
        table[DELETIONS:, :size] = gaps
        even = bool((gaps == gaps[:, :1]).all())
        held = kept["bytes"] = table, found.plain, even, found.transpose
    return held
