"""The whole table, filled in the obvious way."""

import numpy as np

from fuzzytorch.edit import Attributed, Costs


def _apart(x, y, periods, weights):
    total = 0.0
    for k, period in enumerate(periods):
        gap = abs(x[k] - y[k])
        total += weights[k] * (min(gap % period, -gap % period) / (period / 2) if period else gap)
    return total


def edit_costs(a, b, costs):
    """The cost of deleting each a[i], inserting each b[j], and substituting one for the other."""
    periods = a.periods if isinstance(a, Attributed) else ()
    (a, x), (b, y) = ((s.symbols, s.attributes) if periods else (s, [()] * len(s)) for s in (a, b))
    weights, sizes, turns = (
        [fallback] * len(periods) if given is None else given
        for given, fallback in (
            (costs.attribute_weights, 1),
            (costs.size_weights, 0),
            (costs.turn_weights, 0),
        )
    )

    def gaps(symbols, values, plain, after):
        return [
            after.get((symbols[i - 1] if i else None, symbol), plain(symbol))
            + _apart(values[i], [0] * len(periods), periods, sizes)
            + _apart(values[i], values[max(i - 1, 0)], periods, turns)
            for i, symbol in enumerate(symbols)
        ]

    listed = costs.named(costs.substitutions)
    substitutions = [
        [
            listed.get((old, new), 0 if old == new else costs.other_substitutions)
            + (
                _apart(x[i], y[j], periods, weights)
                if old != new or costs.attribute_rule == "always"
                else 0
            )
            for j, new in enumerate(b)
        ]
        for i, old in enumerate(a)
    ]
    deletions = gaps(a, x, costs.deletion, costs.named(costs.deletions_after))
    return (
        deletions,
        gaps(b, y, costs.insertion, costs.named(costs.insertions_after)),
        substitutions,
    )


def distance(a, b, costs=None, reduce=min):
    costs = costs or Costs()
    deletions, insertions, substitutions = edit_costs(a, b, costs)
    table = {(0, 0): 0.0}
    for i in range(len(deletions) + 1):
        for j in range(len(insertions) + 1):
            ways = [table[i - 1, j] + deletions[i - 1]] if i else []
            ways += [table[i, j - 1] + insertions[j - 1]] if j else []
            ways += [table[i - 1, j - 1] + substitutions[i - 1][j - 1]] if i and j else []
            if (
                costs.transpose is not None
                and i > 1 < j
                and (a[i - 2], a[i - 1]) == (b[j - 1], b[j - 2])
            ):
                ways.append(table[i - 2, j - 2] + costs.transpose)
            table[i, j] = reduce(ways) if ways else 0.0
    return table[i, j]


def matrix(a, b, costs=None):
    return np.array([[distance(x, y, costs) for y in b] for x in a]).reshape(len(a), len(b))
