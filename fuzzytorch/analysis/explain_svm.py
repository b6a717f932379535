"""Reading a support vector machine."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import torch

from fuzzytorch.analysis import reasons
from fuzzytorch.analysis.reasons import Reasons
from fuzzytorch.analysis.report import Report
from fuzzytorch.estimators.base import two_sided
from fuzzytorch.svm.designs import design_of

MOST_WEIGHTS, MOST_PLANES, MOST_LISTED = 15, 8, 200


class SvmExplanation:
    """A linear model is explained by its features, and one with a kernel by its support vectors."""

    def __init__(self, model: Any, X: Any = None) -> None:
        self.model, self._module = model, deepcopy(model.module_).cpu().requires_grad_(False)
        self._x = torch.zeros(0, model.n_features_in_) if X is None else model.encode(X).cpu()
        self.rows = reasons.row_names(X, len(self._x))
        self._classes = getattr(model, "classes_", None)
        self._features = model.feature_names()
        self._head = getattr(self._module[1], "head", self._module[1])
        self._planes = (
            ["value"] if self._classes is None else list(self._classes[len(self._classes) == 2 :])
        )

    def _name(self, feature: int) -> str:
        if self.model.kernel == "linear":
            return self._features[feature]
        kept = self.model.kernel == "rbf" and len(self.model.support_)
        return f"likeness to training row {self.model.support_[feature] if kept else feature}"

    def weights(self, count: int | None = None) -> pd.DataFrame:
        """A column for each plane, and a row for each feature, or for the `count` that weigh most."""
        weights = self._head.weight.numpy()
        order = np.argsort(-abs(weights).max(0), kind="stable")[:count]
        return pd.DataFrame(
            weights.T[order], pd.Index(map(self._name, order), name="feature"), self._planes
        )

    def support(self) -> pd.DataFrame:
        """Each support vector's signed multipliers, by its position among the training rows."""
        frame = pd.DataFrame(
            self.model.dual_coef_.T,
            pd.Index(self.model.support_, name="training row"),
            self._planes,
        )
        return frame.iloc[np.argsort(-abs(self.model.dual_coef_).sum(0), kind="stable")]

    @torch.no_grad()
    def row(self, position: int, against: Any = None) -> Reasons:
        """The parts of a regression's value, or of a class's lead over another, by default the runner-up."""
        position = reasons.checked_position(position, len(self._x))
        x = (
            self._x[position][None]
            if self._x.layout == torch.strided
            else design_of(self._x).block(slice(position, position + 1))
        )
        features = self._module[0](x).to_dense().double()
        features = (
            torch.cat(list(self._module[1].likeness(features)))
            if self.model.kernel == "rbf"
            else features
        )
        planes = torch.cat([self._head.weight, self._head.bias[:, None]], 1)
        prediction = other = None
        if self._classes is None:
            plane = planes[0]
        else:
            planes = two_sided(planes[0]).T if len(planes) == 1 else planes
            scores = two_sided(self._head(features))[0].numpy()
            rival = reasons.rival(self._classes, scores, winner := int(scores.argmax()), against)
            plane = planes[winner] - planes[rival]
            prediction = self._classes[winner]
            other = self._classes[rival]
        used = (features[0] * plane[:-1]).nonzero()[:, 0]
        raw = (
            dict(zip(self.model.schema_.names, x[0].tolist()))
            if self.model.kernel == "linear" and (self.model.preprocess or self.model.schema_.named)
            else {}
        )
        names = [self._name(i) for i in used.tolist()]
        values = [
            "" if value == 1 and raw and name not in raw else f"{raw.get(name, value):.6g}"
            for name, value in zip(names, features[0, used].tolist())
        ]
        return Reasons.of(
            prediction,
            other,
            [*names, "intercept"],
            [*values, ""],
            np.r_[features[0, used] * plane[used], plane[-1].item()],
        )

    def plot_weights(self, plane: int = 0) -> Any:
        from fuzzytorch.analysis.plots import bars

        if not -len(self._planes) <= plane < len(self._planes):
            raise ValueError(f"there is no plane {plane}: the model has {len(self._planes)}")
        weights = self._head.weight[plane].numpy()
        order = np.argsort(-abs(weights), kind="stable")[:MOST_WEIGHTS]
        return bars(
            [self._name(i) for i in order], weights[order], f"weight for {self._planes[plane]}"
        )

    @torch.no_grad()
    def report(self, rows: Sequence[int] | None = None) -> Report:
        """`rows` are the positions to explain; by default a few."""
        from fuzzytorch.analysis.plots import margin_histogram

        model = self.model
        page = Report("What the support vector machine goes by").text(self.model.summary())
        counts = {
            "plane": self._planes,
            "margin": np.atleast_1d(model.margin_),
            "intercept": model.intercept_,
            "support vectors": np.count_nonzero(model.dual_coef_, axis=1),
        }
        page.heading("Margin").text(
            "The margin is 1 / |w|, the distance from a plane to either of its edges."
        ).table(pd.DataFrame(counts))
        scores = self._module(self._x).numpy()
        if len(scores) and self._classes is not None and scores.ndim == 1:
            page.figure(margin_histogram(scores, *self._classes), "Scores beside the margin")
        if model.kernel == "linear":
            page.heading("Weights").text(
                "Numeric weights are per standard deviation."
                if model.preprocess == "standard"
                else "Weights are per unit of each feature."
            )
            for plane in range(min(len(self._planes), MOST_PLANES)):
                page.figure(self.plot_weights(plane), f"Weights for {self._planes[plane]}")
            page.table(
                self.weights(MOST_LISTED).iloc[:, :30].reset_index(allow_duplicates=True),
                folded=True,
            )
        page.heading("Support vectors").text(
            "The training rows that hold the planes in place, counted from 0, with their "
            "signed multipliers; the largest first."
        )
        page.table(self.support().iloc[:MOST_LISTED, :30].reset_index(allow_duplicates=True))
        if len(scores):
            page.heading("Single predictions")
            for position in reasons.examples(
                scores > 0 if scores.ndim == 1 else scores.argmax(1), rows
            ):
                self.row(position).add_to(page, self.rows[position])
        return page
