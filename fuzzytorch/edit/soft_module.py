"""The soft edit distance as a module whose costs learn."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fuzzytorch.backend.choice import Backend
from fuzzytorch.backend.structure import Structured
from fuzzytorch.edit.costs import Costs, Pairs, as_costs, symbols_of
from fuzzytorch.edit.problem import Normalize
from fuzzytorch.edit.soft import CostTensors, soft_paired

MOST_SYMBOLS = 2000
LOG_STRETCH_LIMIT = 8.0


def _table(start: np.ndarray, pairs: Pairs, numbers: np.ndarray) -> np.ndarray:
    start[numbers[pairs.first], numbers[pairs.second]] = pairs.costs
    return start


def _tied_for_others(stretch: Tensor, other: int, both_axes: bool) -> Tensor:
    """As in `Costs`, a symbol outside the alphabet has one cost, whatever it meets or follows."""
    tied = stretch.clone()
    tied[:, other] = stretch[other, other]
    if both_axes:
        tied[other] = stretch[other, other]
    return tied


class SoftEditDistance(Structured):
    """`soft_paired` with learnable costs: pairs of sequences -> (pairs,).

    Each cost is its start times the exponential of a parameter, so it stays valid, and a cost
    that starts at 0 stays there. `costs()` returns them for the fast hard functions.

    Args:
        costs: Where the costs start; 1 for each edit by default.
        alphabet: The symbols that get costs of their own, besides those that `costs` names, or a
            count for the tokens 0, 1, ... All others share theirs.
        periods: For attributed strings, one for each attribute: None, or an angle's full turn.
        context: Whether insertions and deletions also learn by the preceding symbol.

    >>> soft = SoftEditDistance(alphabet="dhu", temperature=0.001)
    >>> soft(["duuh"], ["hdhuh"]).detach().round(decimals=2)
    tensor([2.])
    """

    def __init__(
        self,
        costs: Any = None,
        *,
        alphabet: Sequence[Hashable] | int = (),
        periods: Sequence[float | None] = (),
        context: bool = False,
        temperature: float = 0.1,
        normalize: Normalize = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        costs = as_costs(costs)
        if costs.transpose is not None or not np.isfinite(costs.values).all():
            raise ValueError("the soft distance takes finite costs and no transpositions")
        named = [
            *(range(alphabet) if isinstance(alphabet, int | np.integer) else symbols_of(alphabet)),
            *costs.symbols,
        ]
        self.alphabet = tuple(symbol for symbol in dict.fromkeys(named) if symbol is not None)
        if (other := len(self.alphabet)) > MOST_SYMBOLS:
            raise ValueError(
                f"{other:,} symbols would have costs of their own; the limit is {MOST_SYMBOLS:,}"
            )
        self.periods = tuple(periods) or (None,) * len(
            () if costs.attribute_weights is None else costs.attribute_weights
        )
        self.temperature, self.normalize, self.backend = temperature, normalize, backend
        self.attribute_rule = costs.attribute_rule
        place = {symbol: i for i, symbol in enumerate(self.alphabet)}
        numbers = np.array([place.get(symbol, other + 1) for symbol in costs.symbols], int)
        own = np.r_[costs.number(self.alphabet), -1].astype(int)
        shared = costs.other_substitutions * (1 - np.diag([1.0] * other + [0.0]))
        starts = {"substitute": _table(shared, costs.substitutions, numbers)}
        for name, plain, after in (
            ("insert", costs.insertions, costs.insertions_after),
            ("delete", costs.deletions, costs.deletions_after),
        ):
            starts[name] = plain[own]
            if context or len(after.costs):
                starts[name] = _table(np.tile(plain[own], (other + 2, 1)), after, numbers)
        starts["weights"] = np.stack(costs.weights_for(len(self.periods)))
        for name, start in starts.items():
            self.register_buffer(
                f"{name}_start", torch.tensor(start, dtype=torch.get_default_dtype())
            )
        self.stretches = nn.ParameterDict(
            {name: torch.zeros(start.shape) for name, start in starts.items() if start.size}
        )

    def tensors(self, stretches: Any = None) -> CostTensors:
        """The costs now, or with other `stretches`."""
        found, other = {}, len(self.alphabet)
        for name, stretch in (stretches or self.stretches).items():
            if stretch.ndim == 2 and name != "weights":
                stretch = _tied_for_others(stretch, other, name == "substitute")
            found[name] = (
                getattr(self, f"{name}_start")
                * stretch.clamp(-LOG_STRETCH_LIMIT, LOG_STRETCH_LIMIT).exp()
            )
        return CostTensors(self.alphabet, **found, attribute_rule=self.attribute_rule)

    def forward(
        self,
        a: Any,
        b: Any,
        a_lengths: Any = None,
        b_lengths: Any = None,
        a_attributes: Tensor | None = None,
        b_attributes: Tensor | None = None,
    ) -> Tensor:
        return soft_paired(
            a if a_lengths is None else (a, a_lengths),
            b if b_lengths is None else (b, b_lengths),
            self.tensors(),
            temperature=self.temperature,
            normalize=self.normalize,
            a_attributes=a_attributes,
            b_attributes=b_attributes,
            periods=self.periods,
            backend=self.backend,
        )

    def costs(self) -> Costs:
        """The learned costs, for `cdist`, `topk` and the rest."""
        return hard_costs(self.tensors())

    def _structure(self) -> list[str]:
        periods = tuple(period and float(period) for period in self.periods)
        return [f"periods {periods}", *(f"the symbol {symbol!r}" for symbol in self.alphabet)]

    def extra_repr(self) -> str:
        return f"symbols={len(self.alphabet)}, attributes={len(self.periods)}, temperature={self.temperature}"


def hard_costs(tensors: CostTensors, transpose: float | None = None) -> Costs:
    symbols, table = tensors.alphabet, tensors.substitute.tolist()
    arguments: dict[str, Any] = {"transpose": transpose, "attribute_rule": tensors.attribute_rule}
    arguments["substitute"] = {
        (a, b): cost for a, row in zip(symbols, table) for b, cost in zip(symbols, row)
    }
    others = []
    for name, gaps in (("insert", tensors.insert), ("delete", tensors.delete)):
        *plain, other = (gaps if gaps.ndim == 1 else gaps[-2]).tolist()
        arguments[name] = dict(zip(symbols, plain))
        others.append(other)
        if gaps.ndim == 2:
            rows = zip([*symbols, None], [*gaps[:-2].tolist(), gaps[-1].tolist()])
            arguments[f"{name}_after"] = {
                (a, b): cost for a, row in rows for b, cost in zip(symbols, row)
            }
    if tensors.weights is not None:
        arguments |= zip(
            ("attribute_weights", "size_weights", "turn_weights"), tensors.weights.tolist()
        )
    return Costs.from_arguments([*others, table[-1][-1]], **arguments)
