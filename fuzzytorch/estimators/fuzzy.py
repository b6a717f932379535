"""The fuzzy projection classifier, for scikit-learn."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import TransformerMixin
from sklearn.utils.metaestimators import available_if

from fuzzytorch.backend.choice import Device, resolve_device
from fuzzytorch.estimators import inputs
from fuzzytorch.estimators.base import ScoringClassifier, TableEstimator
from fuzzytorch.fuzzy import Categories, Fuzzifier, FuzzyProjection, Partition, Projection
from fuzzytorch.fuzzy.placement import AUTO_SETS, by_column, place_columns
from fuzzytorch.tables.names import level_names, text_of
from fuzzytorch.tables.schema import Schema
from fuzzytorch.training.closed_form import ClassTotals, closed_form
from fuzzytorch.training.copies import copy_groups
from fuzzytorch.training.familiarity import Familiar
from fuzzytorch.training.loop import Loop, plain_loop, training_mode
from fuzzytorch.training.projection_search import learn_projection
from fuzzytorch.training.rows import Rows
from fuzzytorch.training.splits import seed_from

MOST_PROTOTYPES = 256


def _is_closed_form(model: "FuzzyProjectionClassifier") -> bool:
    if model.learn:
        raise AttributeError("partial_fit updates the closed form: set learn=False")
    return True


class FuzzyProjectionClassifier(ScoringClassifier, TransformerMixin, TableEstimator):
    """Classifies a row by projecting its fuzzy vector m(x) on unit prototypes of each class.

    The prediction is `argmax_c max_p m(x) . g_cp / |g_cp|`.

    Args:
        sets: A count or "auto"; or a list, or a dict by column name or position, of counts and
            lists of fuzzy sets. "auto" gives a column with up to 10 values a set for each, and any
            other 5 sets (3 or 10 where learning finds that better on held-out rows).
        shape: A name in `fuzzy.SHAPES` or your own function of z, or a list or dict of them.
        learn: If False, the published closed form: each class's mean vector, on fixed sets.
        prototypes: How many a class; "auto" chooses 1, 4 or 16 on held-out rows.
        categorical: Names, positions or a mask of numeric columns that hold codes. Text, boolean
            and pandas categorical columns are categorical anyway.
        class_weight: "balanced", or a dict by label. The closed form is balanced already;
            a dict adds the log of each weight to its class's score.
        device: "auto", "cpu", "cuda" or "cuda:N".
        random_state: Seeds the held-out rows, the first prototypes and the batches.

    >>> X, y = [[1.0], [2.0], [8.0], [9.0]], ["calm", "calm", "angry", "angry"]
    >>> FuzzyProjectionClassifier(sets=2, learn=False).fit(X, y).predict([[3.0], [100.0]]).tolist()
    ['calm', 'angry']
    """

    module_: FuzzyProjection
    totals_: ClassTotals | None
    familiar_: Familiar
    class_log_prior_: np.ndarray | None

    def __init__(
        self,
        sets: Any = "auto",
        shape: Any = "gaussian",
        learn: bool = True,
        prototypes: int | str = "auto",
        *,
        categorical: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        device: Device = "auto",
        random_state: Any = None,
    ) -> None:
        self.sets = sets
        self.shape = shape
        self.learn = learn
        self.prototypes = prototypes
        self.categorical = categorical
        self.class_weight = class_weight
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """With `groups`, such as people, whole groups are held out while the model is chosen."""
        return self.fit_in(plain_loop, X, y, sample_weight, groups)

    def fit_in(
        self, loop: Loop, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """`fit`, with the training on all rows run by another loop, such as Lightning's."""
        with training_mode():
            prototypes = self._checked_prototypes()
            schema, x = self._encode_training(X, self.categorical)
            labels = inputs.encode_labels(inputs.check_targets(y, len(x)))
            weights = inputs.check_weights(sample_weight, len(x))
            balanced = inputs.with_class_weights(weights, labels, self.class_weight)
            groups = inputs.check_groups(groups, len(x))
            fuzzifier = self._place(schema, x, weights)
            if not self.learn:
                self._fit_closed_form(
                    fuzzifier,
                    self._rows(x, labels.codes, weights),
                    labels.classes,
                    groups=None if groups is None else groups[weights > 0],
                )
            else:

                def placed(count: int) -> Fuzzifier | None:
                    other = self._place(schema, x, weights, count)
                    return other if other.out_features != fuzzifier.out_features else None

                used = balanced > 0
                present, codes = np.unique(labels.codes[used], return_inverse=True)
                rows = self._rows(
                    (x if used.all() else x[torch.from_numpy(used)]).contiguous(),
                    codes,
                    balanced[used],
                )
                seed = seed_from(self.random_state)
                learned = learn_projection(
                    fuzzifier,
                    placed,
                    rows,
                    copy_groups(inputs.as_array(rows.x), codes) if groups is None else groups[used],
                    prototypes,
                    seed,
                    loop,
                )
                self.module_ = _with_every_class(learned.model, present, len(labels.classes))
                self.totals_, self.n_iter_ = None, learned.steps
                shares = np.bincount(labels.codes, balanced / balanced.sum())
                self.class_log_prior_ = torch.from_numpy(shares).log().numpy()
                rows = rows._replace(labels=torch.from_numpy(labels.codes[used]).to(rows.x.device))
                self.familiar_ = Familiar.of(self.module_.fuzzifier, rows, len(labels.classes))
                self.held_out_accuracy_, self.held_out_rows_ = learned[2:]
        self.schema_, self.classes_ = schema, labels.classes
        return self

    @available_if(_is_closed_form)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the closed form. The first call fixes the sets, the categories and `classes`."""
        self._checked_prototypes()
        inputs.check_class_weight(self.class_weight)
        earlier = getattr(self, "totals_", None)
        with training_mode():
            if earlier is None:
                schema, x = self._encode_training(X, self.categorical)
                y = inputs.check_targets(y, len(x))
                known = inputs.encode_labels(y if classes is None else np.asarray(classes)).classes
            else:
                schema, x, known = self.schema_, self._encode(X, self.schema_), self.classes_
                y = inputs.check_targets(y, len(x))
                if classes is not None and not np.array_equal(np.unique(classes), known):
                    raise ValueError(
                        f"classes={classes!r} differs from the first call's, {known!r}"
                    )
            if not len(x):
                raise ValueError("X has no rows")
            weights = inputs.check_weights(sample_weight, len(x))
            rows = self._rows(x, inputs.encode_labels(y, known).codes, weights)
            fuzzifier = (
                self._place(schema, x, weights) if earlier is None else self.module_.fuzzifier
            )
            if earlier is None and all(
                getattr(c, "constant", len(c.names) < 2) for c in fuzzifier.placed
            ):
                raise ValueError(
                    "the first call fixes the sets, and no column varies in it; give more rows, or sets"
                )
            self._fit_closed_form(fuzzifier.to(rows.x.device), rows, known, earlier)
        self.schema_, self.classes_ = schema, known
        return self

    def transform(self, X: Any) -> Any:
        """Fuzzy vectors: (rows, sets)."""
        return inputs.like_input(self._apply(X, lambda module, x: module.fuzzifier(x)), X)

    def project(self, X: Any) -> Any:
        """The length of each row's longest projection on each class: (rows, classes)."""
        return inputs.like_input(self._apply(X, FuzzyProjection.project), X)

    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities, in the order of `classes_`; the largest is the prediction.

        The closed form takes every class to be as common as the others.
        """
        return inputs.like_input(self.decide(X, proba=True).probabilities, X)

    def unfamiliar(self, X: Any) -> Any:
        """Which rows resemble no class: less than 99% of the training rows did, or far out of range."""
        return inputs.like_input(
            self._apply(X, lambda module, x: self.familiar_.flags(module.fuzzifier, x)), X
        )

    def _scores(self, X: Any) -> torch.Tensor:
        scores = self._apply(X, FuzzyProjection.__call__)
        # One class is looked at first, since a pass over all would slow every call.
        plain = scores.is_cpu and self.module_.projection._buffers["offsets"] is None
        if self.class_log_prior_ is None or (plain and scores.numpy()[:, 0].all()):
            return scores
        return self._with_prior(scores)

    def _with_prior(self, scores: torch.Tensor) -> torch.Tensor:
        """The module's scores, but the classes' log shares for a row that projects on nothing."""
        if self.class_log_prior_ is None:
            return scores
        offsets = self.module_.projection.offsets
        blank = (scores == (0 if offsets is None else offsets.to(scores))).all(1, keepdim=True)
        return torch.where(blank, torch.from_numpy(self.class_log_prior_).to(scores), scores)

    @property
    def centroids_(self) -> np.ndarray:
        """(classes, prototypes, sets)."""
        return self.module_.projection.centroids.numpy(force=True)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The columns of `transform`, such as "intensity is high"."""
        self._require_fit()
        columns = self.schema_.names if input_features is None else list(input_features)
        if len(columns) != self.n_features_in_ or (
            self.schema_.named and columns != self.schema_.names
        ):
            raise ValueError(
                f"input_features must be the {self.n_features_in_} columns that were fitted, in order"
            )
        return np.array(level_names(columns, self.module_.fuzzifier.set_names), object)

    def column_uses(self) -> list[str]:
        """How each column enters the model, in words."""
        return [_use_of(column) for column in self.module_.fuzzifier.placed]

    def summary(self) -> str:
        _, prototypes, sets = self.centroids_.shape
        how = f"learned in {self.n_iter_:,} steps" if self.learn else "the closed form"
        return f"Fuzzy projection: {sets} sets, {prototypes} prototype{'s' * (prototypes > 1)} a class, {how}."

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _checked_prototypes(self) -> int | None:
        count = self.prototypes
        inputs.check_flags(self, "learn")
        if count != "auto" and not (
            isinstance(count, Integral) and 1 <= int(count) <= MOST_PROTOTYPES
        ):
            raise ValueError(
                f"prototypes must be 'auto' or from 1 to {MOST_PROTOTYPES}, not {count!r}"
            )
        if not self.learn and count not in ("auto", 1):
            raise ValueError("the closed form has one prototype a class: set learn=True for more")
        return None if count == "auto" else int(count)

    def _place(
        self, schema: Schema, x: torch.Tensor, weights: np.ndarray, usual: int = AUTO_SETS
    ) -> Fuzzifier:
        return place_sets(schema, x, self.sets, self.shape, weights, usual).to(
            resolve_device(self.device)
        )

    def _rows(self, x: torch.Tensor, labels: np.ndarray, weights: np.ndarray) -> Rows:
        parts = x, torch.from_numpy(labels), torch.from_numpy(weights)
        return Rows(*parts).to(resolve_device(self.device))

    def _fit_closed_form(
        self,
        fuzzifier: Fuzzifier,
        rows: Rows,
        classes: np.ndarray,
        earlier: ClassTotals | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        rows = rows.with_weight()
        totals = ClassTotals.of(fuzzifier, rows, len(classes))
        totals = totals if earlier is None else earlier.merged(totals)
        module = closed_form(fuzzifier, totals, rows, groups)
        familiar = Familiar.of(fuzzifier, rows, len(classes), totals)
        if earlier is not None:
            share = earlier.evidence / totals.evidence
            familiar = familiar.merged(self.familiar_, share.item())
            old = self.module_.projection.log_temperature.data
            module.projection.log_temperature.data.lerp_(old.to(rows.x.device), share.item())
        factors = torch.ones_like(totals.weights)
        if isinstance(self.class_weight, Mapping):
            factors = torch.from_numpy(inputs.class_factors(self.class_weight, classes))
        if not factors.any():
            raise ValueError("class_weight is zero for every class")
        if (with_rows := factors * (totals.weights > 0)).any():
            factors = with_rows
        if (factors != 1).any():
            module.projection.offsets = factors.log().to(fuzzifier.shifts)
        self.module_, self.totals_, self.familiar_, self.n_iter_ = module, totals, familiar, 1
        self.held_out_accuracy_, self.held_out_rows_, self.class_log_prior_ = None, 0, None


def place_sets(
    schema: Schema,
    x: torch.Tensor,
    sets: Any,
    shape: Any,
    weights: np.ndarray | None = None,
    usual: int = AUTO_SETS,
) -> Fuzzifier:
    """A Fuzzifier for encoded rows: crisp sets for the schema's categories, and `sets` for the rest."""
    choices = by_column(sets, schema.names, "auto", "sets")
    for i, column in enumerate(schema.columns):
        if column.kind == "category":
            if isinstance(choices[i], list | tuple):
                raise ValueError(
                    f"column {column.name!r} is categorical, so it takes no fuzzy sets"
                )
            choices[i] = Categories(tuple(map(text_of, column.categories)))
    uneven = weights if weights is not None and np.ptp(weights) else None
    return Fuzzifier(place_columns(inputs.as_array(x), choices, shape, uneven, schema.names, usual))


def _use_of(column: Partition | Categories) -> str:
    if isinstance(column, Categories):
        return f"categorical, {len(column.names)} categories"
    if column.constant:
        return "constant or empty, so of no use"
    if column.covering and len(column.sets) == 1:
        return "one set for every value, so of no use"
    return f"numeric, {len(column.sets)} fuzzy set{'s' * (len(column.sets) > 1)}"


def _with_every_class(model: FuzzyProjection, present: np.ndarray, classes: int) -> FuzzyProjection:
    """Add the classes whose rows all had weight 0, pointing away from every fuzzy vector."""
    learned = model.projection.centroids.detach()
    if len(present) == classes:
        return model
    centroids = learned.new_full((classes, *learned.shape[1:]), -(learned.shape[2] ** -0.5))
    centroids[present] = learned
    temperature = model.projection.temperature.item()
    projection = Projection.from_centroids(centroids, temperature)
    offsets = model.projection.offsets
    projection.offsets = learned.new_full((classes,), -torch.inf)
    projection.offsets[present] = 0 if offsets is None else offsets
    return FuzzyProjection(model.fuzzifier, projection)
