"""The soft edit distance as a function of tensors of costs and attributes."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fuzzytorch.backend.choice import Backend
from fuzzytorch.backend.lanes import VECTOR_BYTES
from fuzzytorch.backend.memory import require_memory
from fuzzytorch.edit.costs import symbols_of
from fuzzytorch.edit.encoding import Attributed, Encoded
from fuzzytorch.edit.engines import kernel_backend
from fuzzytorch.edit.kernels import formulas
from fuzzytorch.edit.kernels.soft_operator import soft_distances
from fuzzytorch.edit.pricing import preceding
from fuzzytorch.edit.problem import (
    Normalize,
    check_pairs,
    divisors,
    normalisation_of,
)
from fuzzytorch.edit.reading import encode
from fuzzytorch.edit.tariff import Positions


class CostTensors(NamedTuple):
    """Costs over an alphabet of K symbols. The last entry of each axis stands for any other symbol."""

    alphabet: Sequence[Hashable]
    # (K + 1,), or by preceding symbol (K + 2, K + 1), whose last row starts a string
    insert: Tensor
    delete: Tensor
    substitute: Tensor  # (K + 1, K + 1), old by new. Equal symbols outside the alphabet match for 0
    # (3, attributes): the attribute, size and turn weights of `Costs`
    weights: Tensor | None = None
    attribute_rule: str = "always"


def _attributes(given: Any, sequences: Any, encoded: Encoded, count: int, like: Tensor) -> Tensor:
    """(positions, count), still attached to whatever made them."""
    if given is not None:
        tokens = sequences[0] if isinstance(sequences, tuple) else sequences
        width = (
            tokens.shape[1]
            if isinstance(tokens, Tensor)
            else max(encoded.longest, given.shape[1] if given.ndim == 3 else 0)
        )
        if given.shape != (len(encoded), width, count):
            raise ValueError(
                f"attributes must be {(len(encoded), width, count)}, not {tuple(given.shape)}"
            )
        real = torch.from_numpy(np.arange(width) < encoded.lengths[:, None]).to(given.device)
        if (bad := real & ~given.isfinite().all(2)).any():
            raise ValueError(f"row {int(bad.nonzero()[0, 0])} has a NaN or infinite attribute")
        return given[real].to(like.device)
    if len(encoded.periods) != count and len(encoded.ids):
        raise ValueError(
            f"the costs weigh {count} attributes, but the strings have {len(encoded.periods)}"
        )
    if encoded.attributes is None:
        return like.new_zeros(len(encoded.ids), count)
    if isinstance(sequences, Sequence) and any(
        isinstance(s, Attributed) and isinstance(s.attributes, Tensor) for s in sequences
    ):
        return torch.cat(
            [torch.as_tensor(s.attributes).to(like.device).reshape(-1, count) for s in sequences]
        )
    return torch.from_numpy(encoded.attributes).to(like.device)


def _positions(
    side: Encoded,
    symbols: np.ndarray,
    values: Tensor,
    gaps: Tensor,
    costs: CostTensors,
    periods: Sequence,
    origin: Tensor,
) -> Positions:
    def put(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(gaps.device)

    other = len(costs.alphabet)
    numbers = {symbol: i for i, symbol in enumerate(symbols_of(costs.alphabet))}
    classes = np.array([numbers.get(s, other) for s in side.alphabet], np.int32).take(side.ids)
    entries = (
        classes
        if gaps.ndim == 1
        else preceding(classes, side.offsets, other + 1) * (other + 1) + classes
    )
    gaps, columns, dtype = gaps.flatten().index_select(0, put(entries)), [], gaps.dtype
    before = put(preceding(np.arange(len(classes)), side.offsets, None)) if periods else None
    for x, period, start, (weight, size, turn) in zip(
        values.T, periods, origin, () if costs.weights is None else costs.weights.T
    ):
        x, full = (x % period * (2 / period), 2.0) if period else (x, None)
        gaps = (
            gaps
            + size * formulas.apart(torch, x, 0.0, full)
            + turn * formulas.apart(torch, x, x[before], full)
        )
        columns.append(weight * (x if period else x - start))
    attributes = torch.stack(columns, 1) if columns else values
    return Positions(
        put(side.offsets), put(symbols), put(classes), gaps.to(dtype), None, attributes.to(dtype)
    )


def soft_paired(
    a: Any,
    b: Any,
    costs: CostTensors,
    *,
    temperature: float = 0.1,
    normalize: Normalize = False,
    a_attributes: Tensor | None = None,
    b_attributes: Tensor | None = None,
    periods: Sequence[float | None] | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """-T log sum exp(-cost / T) over all alignments of a[i] with b[i], on the device of `costs`.

    It is at most the hard distance, and tends to it as the temperature T falls. Sequences are as
    for `paired`. Attributes come in `Attributed` strings, or padded as (pairs, width, count) with
    their `periods`. Time is the sum of the tables' cells; memory is a few tables at a time.
    """
    table, size = costs.substitute, len(costs.alphabet) + 1
    if not 0 < temperature < math.inf:
        raise ValueError(
            f"temperature must be above 0, not {temperature}; use paired for the hard distance"
        )
    if table.shape != (size, size) or any(
        g.shape not in ((size,), (size + 1, size)) for g in costs[1:3]
    ):
        raise ValueError(
            f"an alphabet of {size - 1} symbols takes {size} costs on each axis: one more for all others"
        )
    every = torch.cat([t.detach().flatten() for t in costs[1:5] if t is not None]).aminmax()
    if not (every.min.item() >= 0 and every.max.item() < math.inf):
        raise ValueError("soft costs must be finite and not negative")
    engine = kernel_backend(backend, table.device)
    olds, news, normalisation = encode(a), encode(b), normalisation_of(normalize)
    check_pairs(olds, news)
    count = 0 if costs.weights is None else costs.weights.shape[1]
    periods = tuple(periods or olds.periods or news.periods or [None] * count)
    if any(side.periods not in ((), periods) for side in (olds, news)) or (
        count and len(periods) != count
    ):
        raise ValueError(
            f"the costs weigh {count} attributes with periods {periods}; the strings have "
            f"{olds.periods} and {news.periods}"
        )
    x = _attributes(a_attributes, a, olds, count, table)
    y = _attributes(b_attributes, b, news, count, table)
    if not len(olds):
        return table.sum().expand(0)
    learning = torch.is_grad_enabled() and any(
        t is not None and t.requires_grad for t in (*costs[1:5], x, y)
    )
    if learning:
        largest = 2 * VECTOR_BYTES * float((olds.lengths * news.lengths).max())
        require_memory(
            largest, "the gradient for sequences this long", "cut them into parts", table.device
        )
    origin = torch.cat([y[:1], x[:1], x.new_zeros(1, count)]).detach()[0]
    unit, dtype = temperature * math.log(2), torch.promote_types(table.dtype, torch.float32)
    delete, insert, table = (t.to(dtype) / unit for t in (costs.delete, costs.insert, table))
    weights = None if costs.weights is None else costs.weights.to(dtype) / unit
    costs = costs._replace(weights=weights)
    first = _positions(olds, news.renumber(olds), x, delete, costs, periods, origin)
    second = _positions(news, news.ids, y, insert, costs, periods, origin)
    matches = nn.functional.pad(table.diagonal()[:-1], (0, 1)).index_select(0, first.classes)
    # Only a's matches are read.
    first, second = first._replace(matches=matches), second._replace(matches=second.gaps.detach())
    turns = table.new_zeros(0) if weights is None else 2 * weights[0]
    wraps = tuple(map(bool, periods))
    different = bool(count) and costs.attribute_rule == "different"
    lengths = olds.lengths, news.lengths
    raw = soft_distances(engine, first, second, lengths, table, turns, wraps, different, learning)
    return raw * unit / divisors(normalisation, *lengths, raw.device)
