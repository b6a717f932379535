"""Support vector machines, for scikit-learn."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if
from torch import Tensor, nn

from fuzzytorch import svm
from fuzzytorch.backend.choice import Device, resolve_device
from fuzzytorch.estimators import inputs
from fuzzytorch.estimators.base import ScoringClassifier, TableEstimator, two_sided
from fuzzytorch.estimators.columns import ColumnEncoder, feature_names, preprocessor
from fuzzytorch.svm.designs import CHUNK_CELLS, Sparse, design_of
from fuzzytorch.svm.planes import by_feature
from fuzzytorch.tables.schema import Schema
from fuzzytorch.training.calibration import fit_temperature
from fuzzytorch.training.copies import copy_groups
from fuzzytorch.training.splits import folds_that_keep_every_class, seed_from

CALIBRATION_FOLDS = 5
ENOUGH_TO_CALIBRATE = 2000  # rows
FEWEST_ROWS_A_PART = 2048
MOST_FEATURES_BY_PLANE = 10_000  # fewer are soon turned, and some of torch's tools need plain order


def _gamma(gamma: Any, features: Tensor, weights: Tensor) -> Any:
    """ "scale" is 1 / (columns times the variance of all entries), as in scikit-learn."""
    if gamma != "scale":
        return gamma
    design, shares = design_of(features), weights / weights.sum()
    if isinstance(design, Sparse):
        mean = design.pull(shares[None]).mean()
        spread = design.squares @ shares - design.features * mean**2
    else:
        mean = shares @ features.double().mean(1)
        spread = shares @ (features - mean).double().square().sum(1)
    return 1 / spread.item() if spread > 0 else 1.0


def _in_parts(module: Any, x: Tensor) -> Tensor:
    """Features can be many times the size of the rows, so they are made a part at a time."""
    if isinstance(layer := module[0], nn.Identity):
        return module(x)
    rows = max(CHUNK_CELLS[x.device.type] // layer.out_features, FEWEST_ROWS_A_PART)
    first = module(x[:rows])
    if len(x) <= rows:
        return first
    out = first.new_empty(len(x), *first.shape[1:])
    for start in range(0, len(x), rows):
        out[start : start + rows] = module(x[start : start + rows]) if start else first
    return out


class _SupportVectorMachine(TableEstimator):
    module_: nn.Sequential
    C: float
    kernel: Any
    gamma: Any
    tol: float
    penalize_intercept: bool
    preprocess: str | None
    categorical: Any
    max_iter: int | None

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return self.preprocess is None and self.kernel != "precomputed"

    @property
    def _takes_missing(self) -> bool:  # type: ignore[override]
        return self.preprocess is not None

    def _machine(
        self, features: Tensor, y: Tensor, weights: Tensor, gamma: Any, **options: Any
    ) -> tuple[svm.Solution, Tensor, nn.Module]:
        settings = {
            name: getattr(self, name)
            for name in ("kernel", "tol", "penalize_intercept", "max_iter")
        }
        found = svm.solve(
            features, y, self.C, sample_weight=weights, gamma=gamma, **settings, **options
        )
        support = found.alphas.any(0).nonzero()[:, 0]
        if self.kernel != "rbf":  # a precomputed kernel's columns are the training rows
            planes = found.alphas if found.weights is None else found.weights
            if inputs.is_sparse(features) and planes.shape[1] > MOST_FEATURES_BY_PLANE:
                planes = by_feature(planes)
            return found, support, svm.LinearSVM.from_planes(planes, found.intercepts)
        kept = support if len(support) else support.new_zeros(1)
        return (
            found,
            support,
            svm.KernelSVM(_rows(features, kept), found.alphas[:, kept], found.intercepts, gamma),
        )

    def _fit(
        self,
        schema: Schema,
        x: Tensor,
        y: np.ndarray,
        weights: np.ndarray,
        repeats: np.ndarray,
        **options: Any,
    ) -> tuple[Tensor, Tensor, Tensor, Any]:
        """Returns what `_machine` was given. `repeats` are the weights without those of the classes."""
        inputs.check_flags(self, "penalize_intercept")
        device = x.device if x.is_cuda and self.device == "auto" else resolve_device(self.device)
        if self.kernel == "precomputed" and self.preprocess is not None:
            raise ValueError("a precomputed kernel is used as it is: leave preprocess=None")
        x, targets, shares = (
            part.to(device) for part in (x, inputs.as_tensor(y), torch.from_numpy(weights))
        )
        layer = preprocessor(self.preprocess, schema, x, shares)
        with torch.no_grad():
            thin = self.kernel == "linear" and x.is_cpu and isinstance(layer, ColumnEncoder)
            features = layer(x, layer.mostly_zeros(x)) if thin else layer(x)  # type: ignore[operator]
        given = (
            features,
            targets,
            shares,
            _gamma(self.gamma, features, torch.from_numpy(repeats).to(device))
            if self.kernel == "rbf"
            else 1.0,
        )
        found, support, machine = self._machine(*given, **options)
        self.module_ = nn.Sequential(layer, machine)
        self.schema_, self.largest_term_ = schema, _largest_term(features, machine)
        self.n_iter_ = max(found.iterations, 1)
        self.support_ = support.cpu().numpy()
        self.dual_coef_ = found.alphas[:, support].cpu().numpy()
        self.duality_gap_, self.objective_ = float(found.gap.max()), float(found.objective.sum())
        self.margin_ = found.margin if len(found.margin) > 1 else float(found.margin[0])
        return given

    @property
    def coef_(self) -> np.ndarray:
        """(1 or classes, features), on the features that `feature_names` lists."""
        if self.kernel != "linear":
            raise AttributeError("coef_ exists only for the linear kernel")
        return self.module_[1].weight.numpy(force=True)  # type: ignore[operator]

    @property
    def intercept_(self) -> np.ndarray:
        head: Any = getattr(self.module_[1], "head", self.module_[1])
        return head.bias.numpy(force=True)

    def feature_names(self) -> list[str]:
        self._require_fit()
        return feature_names(self.schema_, self.module_[0])

    def _values(self, X: Any) -> Tensor:
        self._require_fit()
        layer, machine = self.module_
        if type(layer) is not nn.Identity or not isinstance(machine, svm.LinearSVM):
            return self._apply(X, _in_parts)
        # Where every column reaches a score, a bad value shows there, which saves a pass.
        raw = inputs.is_sparse(X) or bool(machine.weight[0].all())
        values = self._apply(X, lambda _, x: machine.infer(x), raw)
        if raw and not math.isfinite((values if values.ndim == 1 else values[:, 0]).sum()):
            self.encode(X)  # names the cell
        return values

    def column_uses(self) -> list[str]:
        numeric = {None: "as given", "standard": "standardised", "fuzzy": "as fuzzy sets"}[
            self.preprocess
        ]
        return [
            f"categorical, {len(c.categories)} one-hot features"
            if c.categories
            else f"numeric, {numeric}"
            for c in self.schema_.columns
        ]

    def summary(self) -> str:
        return (
            f"SVM: {self.kernel} kernel, C={self.C:g}, {len(self.support_):,} support vectors, "
            f"relative duality gap {self.duality_gap_:.1e}."
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self._takes_sparse
        tags.input_tags.allow_nan = self._takes_missing
        return tags


def _largest_term(features: Tensor, machine: nn.Module) -> float:
    """Of any w_j x_j, in some rows. Export needs it, since large terms may cancel."""
    if not isinstance(machine, svm.LinearSVM):
        return 0.0
    if features.layout == torch.strided:
        terms = features[:: len(features) // 64 + 1].abs().amax(0) * machine.weight.detach()
    else:
        terms = features.values()[:1024] * machine.weight.detach()[:, features.col_indices()[:1024]]
    return terms.abs().max().item() if terms.numel() else 0.0


def _rows(features: Tensor, rows: Tensor) -> Tensor:
    return (
        features[rows].double()
        if features.layout == torch.strided
        else Sparse(features).matrix_of(rows)
    )


def _calibrates(model: "SupportVectorClassifier") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba needs probability=True")
    return True


class SupportVectorClassifier(ScoringClassifier, _SupportVectorMachine):
    """The exact hinge-loss SVM; with more than two classes, one for each against the rest.

    Args:
        C, kernel, tol, penalize_intercept, max_iter: As for `svm.solve`.
        gamma: For the RBF kernel; "scale" is as in scikit-learn.
        probability: Calibrate one temperature on held-out folds, for `predict_proba`.
        preprocess: None takes numbers as they are, and refuses missing ones. "standard" scales
            them, and "fuzzy" grades them by fuzzy sets. Categories are always one-hot.
        categorical, class_weight, device: As for `FuzzyProjectionClassifier`.
        random_state: Seeds the calibration folds; the solver itself is deterministic.

    After `fit`: `support_` (row numbers), signed `dual_coef_`, `coef_`, `intercept_`, `margin_`
    (1 / |w|), `objective_`, and the relative `duality_gap_` that proves it.

    >>> model = SupportVectorClassifier(C=10).fit([[0], [2], [5]], ["no", "yes", "yes"])
    >>> model.support_.tolist(), model.predict([[1.1]]).tolist()
    ([0, 1], ['yes'])
    """

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "linear",
        tol: float = 1e-4,
        penalize_intercept: bool = False,
        *,
        gamma: float | str = "scale",
        probability: bool = False,
        preprocess: str | None = None,
        categorical: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        max_iter: int | None = None,
        device: Device = "auto",
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.tol = tol
        self.penalize_intercept = penalize_intercept
        self.gamma = gamma
        self.probability = probability
        self.preprocess = preprocess
        self.categorical = categorical
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """With `groups`, whole groups are held out for calibration."""
        inputs.check_flags(self, "probability")
        schema, x = self._encode_training(X, self.categorical)
        labels = inputs.encode_labels(inputs.check_targets(y, len(x)))
        repeats = inputs.check_weights(sample_weight, len(x))
        weights = inputs.with_class_weights(repeats, labels, self.class_weight)
        groups = inputs.check_groups(groups, len(x))
        if self.probability and groups is None:
            table = inputs.as_scipy(x) if inputs.is_sparse(x) else inputs.as_array(x)
            groups = copy_groups(table, labels.codes)
        given = self._fit(schema, x, labels.codes, weights, repeats)
        self.classes_, self.temperature_ = (
            labels.classes,
            self._calibrate(groups, *given) if self.probability else None,
        )
        return self

    @torch.no_grad()
    def _calibrate(
        self, groups: np.ndarray | None, features: Tensor, y: Tensor, weights: Tensor, gamma: Any
    ) -> float:
        """A fold is held out by giving it no weight. With too few rows for that, none is."""
        used, fold = (weights > 0).cpu().numpy(), np.full(len(y), -1)
        seed = seed_from(self.random_state)
        fold[used] = folds_that_keep_every_class(
            y.cpu().numpy()[used], None if groups is None else groups[used], CALIBRATION_FOLDS, seed
        )
        scores, tested = two_sided(self.module_[1](features)), torch.zeros_like(y, dtype=torch.bool)
        for k in np.unique(fold[fold >= 0])[
            : math.ceil(ENOUGH_TO_CALIBRATE * CALIBRATION_FOLDS / len(y))
        ]:
            held = torch.from_numpy(fold == k).to(y.device)
            scores[held] = two_sided(
                self._machine(features, y, weights * ~held, gamma)[2](features)
            )[held]
            tested |= held
        rows = tested if tested.any() else ~tested
        return fit_temperature(scores[rows], y[rows], weights[rows])

    def decision_function(self, X: Any) -> Any:
        """(rows,) for two classes, positive for the second; otherwise (rows, classes)."""
        return inputs.like_input(self._values(X).contiguous(), X)

    @available_if(_calibrates)
    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities, in the order of `classes_`; the largest is the prediction."""
        return inputs.like_input(self.decide(X, proba=True).probabilities, X)

    def _scores(self, X: Any) -> Tensor:
        return self._values(X)

    def _probabilities(self, scores: Tensor) -> Tensor:
        if self.temperature_ is None:
            raise ValueError("this model was fitted without probability=True")
        return super()._probabilities(scores / self.temperature_)


class SupportVectorRegressor(RegressorMixin, _SupportVectorMachine):
    """Minimises `|w|^2 / 2 + C sum_i max(0, |y_i - f(x_i)| - epsilon)`; otherwise as the classifier."""

    def __init__(
        self,
        C: float = 1.0,
        epsilon: float = 0.1,
        *,
        kernel: str = "linear",
        tol: float = 1e-4,
        penalize_intercept: bool = False,
        gamma: float | str = "scale",
        preprocess: str | None = None,
        categorical: Any = None,
        max_iter: int | None = None,
        device: Device = "auto",
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.tol = tol
        self.penalize_intercept = penalize_intercept
        self.gamma = gamma
        self.preprocess = preprocess
        self.categorical = categorical
        self.max_iter = max_iter
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.epsilon is None:
            raise ValueError("epsilon must be 0 or more, not None")
        schema, x = self._encode_training(X, self.categorical)
        targets = check_array(
            inputs.check_targets(y, len(x)), dtype=np.float64, ensure_2d=False, input_name="y"
        )
        weights = inputs.check_weights(sample_weight, len(x))
        self._fit(schema, x, targets, weights, weights, epsilon=self.epsilon)
        return self

    def predict(self, X: Any) -> Any:
        return inputs.like_input(self._values(X), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared, also of tensors on a GPU."""
        from sklearn.metrics import r2_score  # slow to load

        y, predicted, weights = map(inputs.as_array, (y, self.predict(X), sample_weight))
        return r2_score(y, predicted, sample_weight=weights)
