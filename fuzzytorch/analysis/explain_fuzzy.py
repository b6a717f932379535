"""Reading a fuzzy projection classifier."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from fuzzytorch.analysis import reasons
from fuzzytorch.analysis.reasons import Reasons
from fuzzytorch.analysis.report import Report
from fuzzytorch.estimators.fuzzy import FuzzyProjectionClassifier
from fuzzytorch.fuzzy import Partition
from fuzzytorch.fuzzy.geometry import Column

SAMPLE_CELLS = 1 << 22
MOST_CURVES, MOST_IMPORTANT = 12, 20
NEARLY_FULL = 0.75
NOTABLE = 0.04  # a smaller lead in mean grade is left out of a profile


def _describing(column: Column, value: float, grades: torch.Tensor) -> int | None:
    """Which set is the word for a value. Among skewed data a wide set outgrades its narrow neighbours."""
    if not grades.any():
        return None
    if isinstance(column, Partition) and column.covering and not column.constant:
        return int(np.argmin([abs(s.centre - value) for s in column.sets]))
    return int(grades.argmax())


def _misleading(column: Column, leads: np.ndarray) -> np.ndarray:
    """Which sets owe a class's lead to narrow neighbours, over which skew has spread them."""
    if not (isinstance(column, Partition) and column.saturates):
        return np.zeros(leads.shape, bool)
    covers = (column.grades([s.centre for s in column.sets]) > NEARLY_FULL).numpy()
    covers &= ~covers.T & np.isfinite([[s.left_width + s.right_width] for s in column.sets])
    return leads.clip(min=0) @ covers.T > leads.clip(min=0) / 2


class FuzzyExplanation:
    """A score is linear in the grades, given the winning prototype; so contributions are exact."""

    def __init__(self, model: FuzzyProjectionClassifier, X: Any = None) -> None:
        self.model, module = model, deepcopy(model.module_).cpu().double().requires_grad_(False)
        self._fuzzifier, self._offsets = module.fuzzifier, module.projection.offsets
        self._weights = module.projection.weight().view(module.projection.centroids.shape)
        self._x = torch.zeros(0, model.n_features_in_) if X is None else model.encode(X).cpu()
        self.rows, self._sets = reasons.row_names(X, len(self._x)), model.get_feature_names_out()
        self._starts = np.cumsum([0, *map(len, self._fuzzifier.set_names)])
        self._placed = self._fuzzifier.placed
        self._usual = model.familiar_.means.double()

    def _contributions(
        self, vectors: torch.Tensor, winners: torch.Tensor, rivals: torch.Tensor, origin: Any
    ) -> np.ndarray:
        """(rows, columns), beyond those of the `origin`."""
        best = torch.einsum("rs,cps->rcp", vectors, self._weights).argmax(2)
        first, second = (
            self._weights[c, best.gather(1, c[:, None])[:, 0]] for c in (winners, rivals)
        )
        return np.add.reduceat(
            ((vectors - origin) * (first - second)).numpy(), self._starts[:-1], 1
        )

    def _scores(self, vectors: torch.Tensor) -> torch.Tensor:
        scores = torch.einsum("rs,cps->rcp", vectors, self._weights).amax(2)
        return self.model._with_prior(scores if self._offsets is None else scores + self._offsets)

    def row(self, position: int, against: Any = None) -> Reasons:
        """Each column's part in the lead of a row's class over another, by default the runner-up.

        The lead is in scores, so it is the log of the ratio of their probabilities. A part is what
        the column adds to the baseline, which is the classes' mean vector's lead on the same prototypes.
        """
        x = self._x[reasons.checked_position(position, len(self._x))][None]
        vectors, classes = self._fuzzifier(x), self.model.classes_
        scores = self._scores(vectors)[0].numpy()
        winner = int(scores.argmax())
        other = reasons.rival(classes, scores, winner, against)
        pair = torch.tensor([winner]), torch.tensor([other])
        origin = self._usual.sum(0) / self._usual.any(1).sum().clamp(min=1)  # of classes with rows
        amounts = self._contributions(vectors, *pair, origin)[0]
        amounts = np.r_[amounts, self._contributions(vectors, *pair, 0).sum() - amounts.sum()]
        names, values = [], []
        for column, placed, value, start, end in zip(
            self.model.schema_.columns,
            self._placed,
            x[0].tolist(),
            self._starts,
            self._starts[1:],
        ):
            own = _describing(placed, value, vectors[0, start:end])
            names.append(column.name if own is None else self._sets[start + own])
            values.append(reasons.value_text(column, value))
        names, values = [*names, "baseline"], [*values, ""]
        if not vectors.any() and self.model.class_log_prior_ is not None:
            names[-1] = "class shares"
            amounts = np.r_[np.zeros(len(names) - 1), scores[winner] - scores[other]]
        elif self._offsets is not None and self._offsets[winner] != self._offsets[other]:
            names = [*names, "class weights"]
            values = [*values, ""]
            amounts = np.r_[amounts, (self._offsets[winner] - self._offsets[other]).item()]
        return Reasons.of(classes[winner], classes[other], names, values, amounts)

    def profiles(self, count: int = 5) -> pd.Series:
        """Each class in words: the sets that its training rows are in more than others', with mean grades."""
        usual, texts = self._usual.numpy(), []
        owners = np.repeat(np.arange(len(self._starts) - 1), np.diff(self._starts))
        rests = (usual.sum(0) - usual) / (len(usual) - 1)
        leads = np.split(usual - rests, self._starts[1:-1], 1)
        unfit = np.hstack([*map(_misleading, self._placed, leads)])
        for own, others, skipped in zip(usual, rests, unfit):
            order = np.argsort(others - own, kind="stable")
            order = order[~skipped[order]]
            firsts = order[np.sort(np.unique(owners[order], return_index=True)[1])][:count]
            texts.append(
                "; ".join(
                    f"{self._sets[s]} ({own[s]:.2f} against {others[s]:.2f})"
                    for s in firsts
                    if own[s] > others[s] + NOTABLE
                )
                or "nothing stands out"
            )
        return pd.Series(texts, pd.Index(self.model.classes_, name="class"), name="profile")

    def importance(self) -> pd.Series:
        """Each column's share in moving predictions from what an average row would get.

        It is measured on the rows given, or with none on each class's mean vector.
        """
        return self._importance.copy()

    @cached_property
    def _importance(self) -> pd.Series:
        most = SAMPLE_CELLS // max(len(self._sets), self._weights[..., 0].numel()) + 1
        sample = self._x[np.random.default_rng(0).permutation(len(self._x))[:most]]
        vectors = self._fuzzifier(sample) if len(sample) > 1 else self._usual[:most]
        winners, rivals = self._scores(vectors).topk(2).indices.T
        sizes = abs(self._contributions(vectors, winners, rivals, vectors.mean(0))).mean(0)
        shares = pd.Series(
            sizes / (sizes.sum() or 1),
            pd.Index(self.model.schema_.names, name="column"),
            name="importance",
        )
        return shares.sort_values(ascending=False, kind="stable")

    def unfamiliar(self) -> np.ndarray:
        """Which rows resemble no class; see `FuzzyProjectionClassifier.unfamiliar`."""
        return self.model.familiar_.flags(self._fuzzifier, self._x).numpy()

    def plot_importance(self, count: int = MOST_IMPORTANT) -> Any:
        from fuzzytorch.analysis.plots import bars

        top = self.importance()[:count]
        return bars(list(top.index), top, "share of importance")

    def _numeric(self, names: Sequence[str]) -> list[int]:
        place = {name: i for i, name in enumerate(self.model.schema_.names)}
        if unknown := [name for name in names if name not in place]:
            raise ValueError(f"the model has no column named {unknown[0]!r}")
        return [
            place[name]
            for name in names
            if isinstance(column := self._placed[place[name]], Partition) and not column.constant
        ]

    def plot_memberships(self, columns: Sequence[str] | None = None) -> Any:
        """The sets of those numeric columns, or of the most important ones."""
        from fuzzytorch.analysis.plots import memberships

        chosen = (
            self._numeric(self.importance().index)[:MOST_CURVES]
            if columns is None
            else self._numeric(columns)
        )
        if not chosen:
            raise ValueError("only numeric columns that vary have membership curves")
        parts: tuple[Any, ...] = (
            self.model.schema_.names,
            self._placed,
            self._fuzzifier.columns(),
            self._x.double().numpy().T,
        )
        return memberships(*([part[i] for i in chosen] for part in parts))

    def report(self, rows: Sequence[int] | None = None) -> Report:
        """`rows` are the positions to explain; by default a few."""
        page = Report("What the fuzzy model goes by").text(self.model.summary())
        page.heading("The classes").text(
            "In brackets: the mean grade, from 0 to 1, in this class's training rows and in the other classes."
        )
        page.table(self.profiles().reset_index())
        page.heading("The columns that matter").figure(
            self.plot_importance(), "Importance of each column"
        ).table(self.importance().reset_index(), folded=True)
        if self._numeric(self.model.schema_.names):
            page.heading("Membership curves").text(
                ("Dashed: as placed. Solid: after learning." if self.model.learn else "As placed.")
                + " Grey: the data." * bool(len(self._x))
            )
            page.figure(self.plot_memberships(), "Membership curves")
        if len(self._x):
            page.heading("Single predictions").text(
                "Contributions sum to the lead over the runner-up: the log of the ratio of their "
                "probabilities. The baseline is what an average row would get from the same prototypes."
            )
            for position in reasons.examples(
                self._scores(self._fuzzifier(self._x[:200])).argmax(1).numpy(), rows
            ):
                self.row(position).add_to(page, self.rows[position])
            flagged = np.flatnonzero(self.unfamiliar())
            page.heading("Rows that resemble no class").text(
                (
                    f"{len(flagged):,} of {len(self._x):,} rows are less like any class than 99% "
                    "of the training rows were, or lie far outside their range."
                )
                + f" The first: {', '.join(str(self.rows[i]) for i in flagged[:30])}."
                * bool(len(flagged))
            )
        return page
