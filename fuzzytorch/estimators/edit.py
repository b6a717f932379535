"""Nearest neighbours by edit distance, for scikit-learn."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from fuzzytorch import edit
from fuzzytorch.backend.choice import Device, resolve_device
from fuzzytorch.edit.costs import as_costs
from fuzzytorch.edit.problem import Normalize, normalisation_of
from fuzzytorch.edit.shapes import SEGMENT, Diagonals, diagonals_of
from fuzzytorch.estimators import inputs
from fuzzytorch.estimators.base import ScoringClassifier
from fuzzytorch.estimators.sequences import (
    check_comparable,
    encode_as,
    one_column,
    reading_of,
    row_numbers_of,
)
from fuzzytorch.tables.schema import Column, Schema
from fuzzytorch.training.cost_learning import learn_from_labels
from fuzzytorch.training.loop import Loop, plain_loop
from fuzzytorch.training.splits import seed_from

AUTO_NEIGHBORS = 10
MOST_ROWS_SCALED = 20_000  # by default, since it compares every pair
CANDIDATES = 40  # more neighbours than asked for, among which scaling chooses


class EditNeighborsClassifier(ScoringClassifier, BaseEstimator):
    """A vote among the training strings that a string is cheapest to turn into.

    Args:
        n_neighbors: "auto" is 10, or all if there are fewer.
        costs: As for `edit.cdist`. By default unit costs, or `edit.segment_costs()` for segments.
        learn_costs: Learn the costs from the labels, starting from `costs`.
        weights: "distance" gives the nearest a vote of 1 and the farthest 0, in proportion between
            (Dudani's rule), and exact matches all votes. Or "uniform". The nearest breaks a tie.
        normalize: As for `edit.cdist`; "auto" is "sum" for learned costs, and otherwise False.
        local_scaling: Rank an example by its distance over the root of its mean distance to its own
            10 nearest, so that bland examples do not draw every query. "auto" does so for learned
            costs, points and chain codes, up to 20,000 examples.
        read_as: "symbols"; "words", to split text at spaces; or pen "points" or "chain" codes,
            which become 64 line segments. "auto" is points where they look so, and else symbols.
        closed: The points or chain codes are outlines that may start anywhere.

    >>> strings, shapes = ["uuhdd", "uhd", "dhu", "ddhuu"], ["hill", "hill", "valley", "valley"]
    >>> model = EditNeighborsClassifier().fit(strings, shapes)
    >>> model.predict(["uuuhd"]).tolist()
    ['hill']
    """

    examples_: edit.Encoded
    scales_: np.ndarray | None
    codes_: np.ndarray  # each example's position in `classes_`

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        costs: Any = None,
        learn_costs: bool = False,
        *,
        weights: str = "distance",
        normalize: Any = "auto",
        local_scaling: bool | str = "auto",
        read_as: str = "auto",
        closed: bool = False,
        device: Device = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.costs = costs
        self.learn_costs = learn_costs
        self.weights = weights
        self.normalize = normalize
        self.local_scaling = local_scaling
        self.read_as = read_as
        self.closed = closed
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """With `groups`, such as writers, costs are learned from neighbours in other groups."""
        return self.fit_in(plain_loop, X, y, groups=groups)

    def fit_in(self, loop: Loop, X: Any, y: Any, *, groups: Any = None) -> Self:
        resolve_device(self.device)
        inputs.check_flags(self, "learn_costs", "closed")
        normalisation_of(self.normalisation)
        if self.weights not in ("distance", "uniform"):
            raise ValueError(f"weights must be 'distance' or 'uniform', not {self.weights!r}")
        if self.local_scaling not in ("auto", True, False):
            raise ValueError(
                f"local_scaling must be 'auto', True or False, not {self.local_scaling!r}"
            )
        strings, name = one_column(X, None)
        reading = reading_of(strings, self.read_as)
        diagonals: Diagonals = "odd"
        if reading == "chain" and self.closed:
            strings = list(strings) if isinstance(strings, Iterator) else strings
            diagonals = diagonals_of(strings)
        examples = encode_as(strings, reading, self.closed, diagonals)
        if not len(examples):
            raise ValueError("X has no rows")
        labels = inputs.encode_labels(inputs.check_targets(y, len(examples)))
        groups = inputs.check_groups(groups, len(examples))
        self._count(self.n_neighbors, len(examples))
        segments = examples.alphabet == (SEGMENT,) and examples.periods == (None, 360)
        costs = edit.segment_costs() if self.costs is None and segments else as_costs(self.costs)
        costs.weights_for(len(examples.periods))
        if self.learn_costs:
            seed = seed_from(self.random_state)
            costs = learn_from_labels(
                examples, labels.codes, groups, costs, self.normalisation, self.device, seed, loop
            )
        self.examples_ = examples
        self.costs_ = costs
        self.reading_, self.diagonals_ = reading, diagonals
        self.row_numbers_ = row_numbers_of(strings)
        self.classes_, self.codes_ = labels
        self.schema_ = Schema((Column(name or "string", "verbatim"),), name is not None)
        helps = (self.learn_costs or reading in ("points", "chain")) and AUTO_NEIGHBORS < len(
            examples
        ) <= MOST_ROWS_SCALED
        self.scales_ = (
            self._scales()
            if (helps if self.local_scaling == "auto" else self.local_scaling)
            else None
        )
        return self

    def _nearest(self, queries: edit.Encoded, count: int) -> tuple[np.ndarray, ...]:
        found = edit.topk(
            queries,
            self.examples_,
            count,
            costs=self.costs_,
            normalize=self.normalisation,
            device=self.device,
        )
        return tuple(part.numpy(force=True) for part in found)

    def _scales(self) -> np.ndarray:
        spacing = (
            self._nearest(self.examples_, AUTO_NEIGHBORS + 1)[0][:, 1:]
            .astype(np.float64)
            .clip(max=1e30)
            .mean(1)
        )
        # The floor is for strings that have many copies.
        return np.sqrt(spacing.clip(min=np.median(spacing) / 4 or spacing.mean() / 4 or 1))

    def _ranked(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return distances.astype(np.float64) / (1 if self.scales_ is None else self.scales_[rows])

    @property
    def normalisation(self) -> Normalize:
        """`normalize`, with "auto" settled."""
        return self.normalize if self.normalize != "auto" else "sum" if self.learn_costs else False

    @staticmethod
    def _count(asked: Any, examples: int) -> int:
        if asked == "auto":
            return min(AUTO_NEIGHBORS, examples)
        if not isinstance(asked, Integral) or not 1 <= int(asked) <= examples:
            raise ValueError(
                f"n_neighbors must be 'auto' or from 1 to the {examples:,} training rows, not {asked!r}"
            )
        return int(asked)

    def encode(self, X: Any) -> edit.Encoded:
        """Strings as this model reads them."""
        check_is_fitted(self)
        strings, _ = one_column(X, self.schema_.names[0] if self.schema_.named else None)
        if isinstance(strings, edit.Encoded):
            return strings
        queries = encode_as(strings, self.reading_, self.closed, self.diagonals_)
        first = next(iter(strings), None) if self.reading_ == "symbols" else None
        return check_comparable(
            queries, self.examples_, isinstance(first, str) and bool(queries.alphabet)
        )

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to the examples that decide, and their training rows, by rank."""
        queries = self.encode(X)
        count = self._count(
            self.n_neighbors if n_neighbors is None else n_neighbors, len(self.examples_)
        )
        found = self._nearest(queries, count + CANDIDATES * (self.scales_ is not None))
        order = self._ranked(*found).argsort(1, kind="stable")[:, :count]
        distances, rows = (
            inputs.like_input(np.take_along_axis(part, order, 1), X) for part in found
        )
        return (distances, rows) if return_distance else rows

    def votes(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each neighbour's share of its row's vote."""
        d = self._ranked(distances, rows).clip(max=1e300)
        span, votes = d[:, -1:] - d[:, :1], np.ones(d.shape)
        if self.weights == "distance":
            np.divide(d[:, -1:] - d, span, out=votes, where=span > 0)
            votes = np.where(d[:, :1] == 0, d == 0, votes)
        votes *= 1 + 1e-9 * 0.5 ** np.arange(d.shape[1])
        return votes / votes.sum(1, keepdims=True)

    def _scores(self, X: Any) -> Tensor:
        distances, rows = self.kneighbors(self.encode(X))
        shares = torch.zeros(len(rows), len(self.classes_), dtype=torch.float64)
        return shares.scatter_add_(
            1, torch.from_numpy(self.codes_[rows]), torch.from_numpy(self.votes(distances, rows))
        ).clamp_(max=1)  # rounding can pass it

    def _probabilities(self, scores: Tensor) -> Tensor:
        return scores

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; the largest is the prediction."""
        return inputs.like_input(self._scores(X), X)

    def column_uses(self) -> list[str]:
        kinds = {
            "symbols": "strings",
            "words": "strings of words",
            "points": "pen points",
            "chain": "chain codes",
        }
        return [
            kinds[self.reading_] + ", as line segments" * (self.reading_ in ("points", "chain"))
        ]

    def summary(self) -> str:
        count = self._count(self.n_neighbors, len(self.examples_))
        how = "learned" if self.learn_costs else "fixed"
        return f"Edit distance: the {count} nearest of {len(self.examples_):,} examples vote, with {how} costs."

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
