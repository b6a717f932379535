"""What each edit costs."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from fuzzytorch.backend.before_torch import is_tensor
from fuzzytorch.edit.kernels.bit_columns import LEVENSHTEIN, NO_SUBSTITUTIONS, WITH_SWAPS
from fuzzytorch.edit.metric import MetricCheck, check_metric, close_triangles
from fuzzytorch.edit.short_fractions import common_denominator


class Pairs(NamedTuple):
    """Costs of some pairs of symbols, by their positions in `Costs.symbols`."""

    first: np.ndarray
    second: np.ndarray
    costs: np.ndarray


class Counting(NamedTuple):
    kind: tuple[int, ...]
    cost: float  # of each edit


def _checked(what: str, values: Any) -> np.ndarray:
    try:
        array = np.array(
            values.detach().cpu().double().numpy() if is_tensor(values) else values, float
        )
    except (TypeError, ValueError):
        raise TypeError(f"{what} must be numbers, not {values!r:.60}") from None
    array += 0.0  # no negative zero: kernels order costs by their bits
    if not (array >= 0).all():
        raise ValueError(
            f"{what} must not be negative or NaN: found {array[~(array >= 0)].flat[0]}"
        )
    return array


def symbols_of(alphabet: Any) -> list[Hashable]:
    return list(
        map(_symbol, alphabet.decode("latin-1") if isinstance(alphabet, bytes) else alphabet)
    )


def _symbol(symbol: Any) -> Hashable:
    if isinstance(symbol, np.generic) or is_tensor(symbol):
        symbol = symbol.item()
    return symbol.decode("latin-1") if isinstance(symbol, bytes) and len(symbol) == 1 else symbol


class Costs:
    """The cost of inserting, deleting and substituting each symbol; equal symbols match for 0.

    Args:
        insert, delete: A number, `{symbol: cost}`, or a vector over `alphabet`.
        substitute: A number, `{(old, new): cost}`, or a matrix over `alphabet`, old by new. It
            need not be symmetric, and may charge for a symbol against itself.
        default: For whatever a dict or `alphabet` leaves out.
        transpose: For swapping two adjacent symbols, which are then not edited again.
        insert_after, delete_after: `{(preceding, symbol): cost}`, which overrides the plain cost
            where the symbol follows that one in its own string; None precedes the first symbol.
        attribute_weights: For attributed strings, the w of `sum_i w_i |x_i - y_i|`, which is added
            to a substitution (default 1). An angle's difference is 0 if equal and 1 if opposite.
        attribute_rule: Charge that "always", or only where the symbols are "different".
        size_weights, turn_weights: Add `sum_i w_i |x_i|`, and the weighted difference from the
            preceding symbol's attributes, to an insertion or deletion (default 0).

    >>> costs = Costs(substitute={("O", "0"): 0.25})
    >>> costs.substitution("O", "0"), costs.substitution("0", "O")
    (0.25, 1.0)
    """

    def __init__(
        self,
        insert: Any = 1,
        delete: Any = 1,
        substitute: Any = 1,
        *,
        default: float = 1,
        alphabet: Sequence[Hashable] | None = None,
        transpose: float | None = None,
        insert_after: Mapping[tuple, float] | None = None,
        delete_after: Mapping[tuple, float] | None = None,
        attribute_weights: Any = None,
        attribute_rule: Literal["always", "different"] = "always",
        size_weights: Any = None,
        turn_weights: Any = None,
    ) -> None:
        given = [] if alphabet is None else symbols_of(alphabet)
        self._numbers = {symbol: number for number, symbol in enumerate(given)}
        if len(self._numbers) < len(given):
            raise ValueError("alphabet has a symbol twice")
        if attribute_rule not in ("always", "different"):
            raise ValueError(
                f"attribute_rule must be 'always' or 'different', not {attribute_rule!r}"
            )
        self._size, self._default = len(given), float(_checked("default", default))
        singles = [self._singles(*named) for named in (("insert", insert), ("delete", delete))]
        self.other_substitutions, self.substitutions = self._pairs("substitute", substitute)
        self.insertions_after = self._pairs("insert_after", dict(insert_after or {}))[1]
        self.deletions_after = self._pairs("delete_after", dict(delete_after or {}))[1]
        self.symbols = tuple(self._numbers)
        # One entry for each of `symbols`, and a last one for every other symbol.
        self.insertions, self.deletions = (
            np.full(len(self.symbols) + 1, rest) for rest, _, _ in singles
        )
        for vector, (_, numbers, values) in zip((self.insertions, self.deletions), singles):
            vector[numbers] = values
        self.transpose = None if transpose is None else float(_checked("transpose", transpose))
        self.attribute_rule = attribute_rule
        self.attribute_weights, self.size_weights, self.turn_weights = (
            None if weights is None else _checked(f"{name}_weights", weights).reshape(-1)
            for name, weights in (
                ("attribute", attribute_weights),
                ("size", size_weights),
                ("turn", turn_weights),
            )
        )

    @cached_property
    def tables(self) -> dict[Any, Any]:
        """What kernels have worked out for these costs."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tables"}

    def _number(self, symbols: Any) -> np.ndarray:
        return np.array(
            [self._numbers.setdefault(_symbol(s), len(self._numbers)) for s in symbols], int
        )

    def _table(self, what: str, costs: Any, dimensions: int) -> np.ndarray:
        table = _checked(f"{what} costs", costs)
        if table.ndim and table.shape != (self._size,) * dimensions:
            raise ValueError(
                f"{what} has shape {table.shape}, but alphabet= has {self._size} symbols"
            )
        return table

    def _singles(self, what: str, costs: Any) -> tuple[float, Any, Any]:
        if isinstance(costs, Mapping):
            return (
                self._default,
                self._number(costs),
                _checked(f"{what} costs", list(costs.values())),
            )
        table = self._table(what, costs, 1)
        return (self._default, slice(len(table)), table) if table.ndim else (float(table), [], [])

    def _pairs(self, what: str, costs: Any) -> tuple[float, Pairs]:
        if isinstance(costs, Mapping):
            if odd := [key for key in costs if not isinstance(key, tuple) or len(key) != 2]:
                raise ValueError(
                    f"{what} takes pairs of symbols as keys, such as ('a', 'b'), not {odd[0]!r}"
                )
            first, second = (self._number(key[side] for key in costs) for side in range(2))
            return self._default, Pairs(
                first, second, _checked(f"{what} costs", list(costs.values()))
            )
        table = self._table(what, costs, 2)
        if not table.ndim:
            return float(table), Pairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        return self._default, Pairs(*np.divmod(np.arange(table.size), self._size), table.ravel())

    def number(self, symbols: Any) -> np.ndarray:
        """Positions in `symbols`; its length for a symbol that has no cost of its own."""
        return np.array([self._numbers.get(symbol, len(self.symbols)) for symbol in symbols], int)

    def insertion(self, symbol: Hashable) -> float:
        return float(self.insertions[self.number([symbol])[0]])

    def deletion(self, symbol: Hashable) -> float:
        return float(self.deletions[self.number([symbol])[0]])

    def substitution(self, old: Hashable, new: Hashable) -> float:
        (i, j), pairs = self.number([old, new]), self.substitutions
        found = pairs.costs[(pairs.first == i) & (pairs.second == j)]
        return float(found[0]) if len(found) else 0.0 if old == new else self.other_substitutions

    @cached_property
    def values(self) -> np.ndarray:
        """Every distinct cost, but for the free match."""
        pairs = self.substitutions
        charged = pairs.costs[(pairs.first != pairs.second) | (pairs.costs > 0)]
        rest = [self.other_substitutions, *([] if self.transpose is None else [self.transpose])]
        contexts = self.insertions_after.costs, self.deletions_after.costs
        return np.unique(
            np.concatenate([self.insertions, self.deletions, charged, rest, *contexts])
        )

    @property
    def by_context(self) -> bool:
        """Whether inserting or deleting a symbol can depend on the one before."""
        return bool(len(self.insertions_after.costs) or len(self.deletions_after.costs))

    @cached_property
    def integral(self) -> bool:
        return bool(np.isfinite(self.values).all() and (self.values == self.values.round()).all())

    def as_whole(self) -> tuple["Costs", int]:
        """Whole costs and what to divide them by; or else these costs and 1."""
        if (found := self.tables.get("whole")) is None:
            common = 1 if self.integral else common_denominator(self.values)
            whole = None if common == 1 else self.mapped(lambda cost: np.rint(cost * common))
            found = self.tables["whole"] = whole, common
        return found[0] or self, found[1]

    @cached_property
    def fit_float32(self) -> bool:
        finite = self.values[(self.values > 0) & (self.values < math.inf)]
        return bool(((finite > 1e-30) & (finite < 1e30)).all())

    @cached_property
    def uniform(self) -> float | None:
        """The one cost of every edit, if there is one: then the bit-parallel kernels apply."""
        pairs = self.substitutions
        matches_free = not pairs.costs[pairs.first == pairs.second].any()
        simple = len(self.values) == 1 and self.transpose is None and matches_free
        return float(self.values[0]) if simple and 0 < self.values[0] < math.inf else None

    @cached_property
    def counting(self) -> Counting | None:
        """How the distance is a count of edits, if it is: then the CPU's bit kernels apply."""
        if self.uniform:
            return Counting(LEVENSHTEIN, self.uniform)
        pairs, cost = self.substitutions, float(self.insertions[-1])
        gaps = self.insertions, self.deletions, self.insertions_after[2], self.deletions_after[2]
        if not (self.integral and cost and (np.concatenate(gaps) == cost).all()):
            return None
        equal = pairs.first == pairs.second
        changes = np.append(pairs.costs[~equal], self.other_substitutions)
        if pairs.costs[equal].any():
            return None
        if self.transpose == cost and (changes == cost).all():
            return Counting(WITH_SWAPS, cost)
        never = self.transpose is None and changes.min() >= 2 * cost
        return Counting(NO_SUBSTITUTIONS, cost) if never else None

    @cached_property
    def symmetric(self) -> bool:
        """Whether turning a into b always costs what turning b into a does."""
        own = self.substitutions.costs != self.other_substitutions
        old, new, costs = (part[own] for part in self.substitutions)
        there, back = np.lexsort((new, old)), np.lexsort((old, new))
        return (
            np.array_equal(self.insertions, self.deletions)
            and self.named(self.insertions_after) == self.named(self.deletions_after)
            and np.array_equal(
                [old[there], new[there], costs[there]], [new[back], old[back], costs[back]]
            )
        )

    def weights_for(self, count: int) -> list[np.ndarray]:
        """The attribute, size and turn weights, for strings with that many attributes."""
        found = []
        for name, fallback in (
            ("attribute_weights", 1.0),
            ("size_weights", 0.0),
            ("turn_weights", 0.0),
        ):
            given = getattr(self, name)
            if given is not None and (len(given) != count or not np.isfinite(given).all()):
                raise ValueError(
                    f"the strings have {count} attributes, so {name} needs {count} finite numbers, not {given}"
                )
            found.append(np.full(count, fallback) if given is None else given)
        return found

    def named(self, pairs: Pairs) -> dict[tuple, float]:
        return {
            (self.symbols[i], self.symbols[j]): cost
            for i, j, cost in zip(*(part.tolist() for part in pairs))
        }

    def arguments(self) -> dict[str, Any]:
        """Plain values from which `from_arguments` makes the same costs."""
        weights = {
            name: getattr(self, name)
            for name in ("attribute_weights", "size_weights", "turn_weights")
        }
        return {
            "insert": dict(zip(self.symbols, self.insertions.tolist())),
            "delete": dict(zip(self.symbols, self.deletions.tolist())),
            "substitute": self.named(self.substitutions),
            "others": (
                float(self.insertions[-1]),
                float(self.deletions[-1]),
                self.other_substitutions,
            ),
            "transpose": self.transpose,
            "insert_after": self.named(self.insertions_after),
            "delete_after": self.named(self.deletions_after),
            "attribute_rule": self.attribute_rule,
        } | {name: None if value is None else value.tolist() for name, value in weights.items()}

    @classmethod
    def from_arguments(cls, others: Sequence[float], **arguments: Any) -> "Costs":
        """`others` are the insertion, deletion and substitution costs of symbols that are left out."""
        insert, delete, substitute = _checked("default costs", others).tolist()
        costs = cls(**arguments, default=substitute)
        for vector, rest, listed in (
            (costs.insertions, insert, "insert"),
            (costs.deletions, delete, "delete"),
        ):
            vector[[symbol not in arguments[listed] for symbol in costs.symbols] + [True]] = rest
        return costs

    def check_metric(self) -> MetricCheck:
        """Test the four conditions under which the distance is a metric.

        >>> print(Costs(insert={"C": 4}, delete={"C": 4}).check_metric())
        not a metric: triangle inequality: nothing -> 'C' costs 4, but nothing -> another symbol -> 'C' costs 2
        """
        return check_metric(self)

    def closed(self) -> "Costs":
        """These costs, with each edit lowered to the cheapest chain of edits that has its effect."""
        whole, denominator = self.as_whole()
        return whole.changed(**close_triangles(whole)).mapped(lambda cost: cost / denominator)

    def changed(self, **arguments: Any) -> "Costs":
        return self.from_arguments(**(self.arguments() | arguments))

    def mapped(self, function: Callable[[Any], Any]) -> "Costs":
        """With a function of arrays applied to each edit's cost, but not to the weights."""
        new = object.__new__(Costs)
        # What the class also has is a cached property.
        vars(new).update(item for item in vars(self).items() if not hasattr(Costs, item[0]))
        new.insertions, new.deletions = function(self.insertions), function(self.deletions)
        new.substitutions, new.insertions_after, new.deletions_after = (
            pairs._replace(costs=function(pairs.costs))
            for pairs in (self.substitutions, self.insertions_after, self.deletions_after)
        )
        new.other_substitutions = float(function(self.other_substitutions))
        new.transpose = self.transpose and float(function(self.transpose))
        return new

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Costs) and self.arguments() == other.arguments()

    def __repr__(self) -> str:
        if self.symbols:
            return f"Costs({len(self.symbols)} symbols, from {self.values[0]:g} to {self.values[-1]:g})"
        swap = "" if self.transpose is None else f", transpose={self.transpose:g}"
        for name in ("attribute_weights", "size_weights", "turn_weights"):
            swap += (
                "" if (weights := getattr(self, name)) is None else f", {name}={weights.tolist()}"
            )
        return f"Costs({self.insertions[0]:g}, {self.deletions[0]:g}, {self.other_substitutions:g}{swap})"


UNIT = Costs()


@lru_cache(32, typed=True)
def _of_numbers(*costs: Any) -> Costs:
    if len(costs) != 3 or not all(isinstance(cost, Real) for cost in costs):
        raise TypeError
    return Costs(*costs)


def as_costs(costs: Any) -> Costs:
    """From None, `Costs`, or the three numbers (insert, delete, substitute)."""
    if costs is None or isinstance(costs, Costs):
        return UNIT if costs is None else costs
    try:  # the concrete type comes first because it is much quicker to test
        if isinstance(costs, (tuple, Sequence)):
            return _of_numbers(*costs)
    except TypeError:
        pass
    raise TypeError(f"costs must be Costs or (insert, delete, substitute), not {costs!r:.60}")
