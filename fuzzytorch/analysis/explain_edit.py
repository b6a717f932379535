"""Reading an edit-distance classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fuzzytorch.analysis import reasons
from fuzzytorch.analysis.report import Report
from fuzzytorch.edit.alignment import align_first
from fuzzytorch.edit.shapes import SEGMENT
from fuzzytorch.estimators.edit import EditNeighborsClassifier

MOST_SYMBOLS_DRAWN, MOST_LISTED, ALIGNED = 40, 200, 3


class EditExplanation:
    """The examples that voted, how each aligns with the string, and what the edits cost."""

    def __init__(self, model: EditNeighborsClassifier, X: Any = None) -> None:
        self.model, self._strings = model, model.encode([] if X is None else X)
        self.rows = reasons.row_names(X, len(self._strings))
        self._segments = model.examples_.alphabet == (SEGMENT,)

    def row(self, position: int) -> pd.DataFrame:
        """A string's neighbours, by rank: position in training, class, distance, vote and alignment."""
        model = self.model
        query = self._strings[reasons.checked_position(position, len(self._strings))]
        (distances,), (rows,) = model.kneighbors(query)
        alignments = np.empty(len(rows), object)
        for i, row in enumerate(rows):
            alignments[i] = align_first(query, model.examples_[row], costs=model.costs_)
        columns = {
            "training row": rows,
            "class": model.classes_[model.codes_[rows]],
            "distance": distances,
        }
        return pd.DataFrame(
            columns | {"vote": model.votes(distances[None], rows[None])[0], "alignment": alignments}
        )

    def costs(self) -> pd.DataFrame:
        """Every edit that has a cost of its own, the cheapest first."""
        costs, symbols = self.model.costs_, [s for s in self.model.costs_.symbols if s is not None]
        rows = [
            (f"{verb} {symbol!r}", cost(symbol))
            for verb, cost in (("insert", costs.insertion), ("delete", costs.deletion))
            for symbol in symbols
        ]
        rows += [
            (f"{a!r} to {b!r}", cost)
            for (a, b), cost in costs.named(costs.substitutions).items()
            if a != b or cost
        ]
        for verb, pairs in (("insert", costs.insertions_after), ("delete", costs.deletions_after)):
            rows += [
                (f"{verb} {b!r} " + ("at the start" if a is None else f"after {a!r}"), cost)
                for (a, b), cost in costs.named(pairs).items()
            ]
        rest = {
            "any other insertion": costs.insertions[-1],
            "any other deletion": costs.deletions[-1],
            "any other substitution": costs.other_substitutions,
        }
        rows += [*rest.items()] + (
            [] if costs.transpose is None else [("a transposition", costs.transpose)]
        )
        return pd.DataFrame(rows, columns=["edit", "cost"]).sort_values(
            "cost", kind="stable", ignore_index=True
        )

    def plot_costs(self) -> Any:
        from fuzzytorch.analysis.plots import grid

        costs = self.model.costs_
        symbols = sorted(
            [s for s in costs.symbols if s is not None][:MOST_SYMBOLS_DRAWN]
            or self.model.examples_.alphabet[:MOST_SYMBOLS_DRAWN],
            key=str,
        )
        table = np.array(
            [[costs.substitution(a, b) for b in symbols] + [costs.deletion(a)] for a in symbols]
            + [[*map(costs.insertion, symbols), 0]]
        )
        return grid(
            table,
            [*symbols, "∅"],
            [*symbols, "∅"],
            (0, table[np.isfinite(table)].max() or 1),
            ("old", "new", "cost"),
        )

    def plot_strokes(self, position: int) -> Any:
        """A string of line segments beside its nearest examples."""
        from fuzzytorch.analysis.plots import FOR, panels, plain

        near = self.row(position)[:5]
        strokes = [
            self._strings[position],
            *(self.model.examples_[row] for row in near["training row"]),
        ]
        figure, all_axes = panels(len(strokes), 6, 1.5, 1.7)
        for axes, stroke, title in zip(all_axes, strokes, ["this one", *near["class"]]):
            lengths, degrees = (
                np.zeros((0, 2)) if stroke.attributes is None else stroke.attributes
            ).T
            path = np.r_[0, np.cumsum(lengths * np.exp(1j * np.radians(degrees)))]
            axes.plot(path.real, path.imag, color=FOR, marker="o", markevery=[0])
            axes.set_title(plain(title, 18), size=9)
            axes.set_aspect("equal", "datalim")
            axes.axis("off")
        return figure

    def report(self, rows: Sequence[int] | None = None) -> Report:
        """`rows` are the positions to explain; by default a few."""
        model = self.model
        page = (
            Report("What the edit-distance model goes by")
            .text(self.model.summary())
            .heading("Costs")
        )
        if periods := model.examples_.periods:
            names = (
                ["length", "angle"] if self._segments and len(periods) == 2 else range(len(periods))
            )
            weights = zip(
                ("difference, in a substitution", "size, in a gap", "turn, in a gap"),
                model.costs_.weights_for(len(periods)),
            )
            page.table(pd.DataFrame({"weight of attribute": names, **dict(weights)}))
        if not self._segments:
            if model.costs_.symbols:
                page.figure(self.plot_costs(), "Cost of each edit")
            page.table(self.costs()[:MOST_LISTED])
        if len(self._strings):
            page.heading("Single predictions")
            if model.scales_ is not None:
                page.text(
                    "Ranks allow for how close examples lie to each other, so distances may not rise."
                )
            if model.normalisation:
                page.text("A distance is its alignment's cost, divided by length.")
            for position in reasons.examples(model.predict(self._strings[:200]), rows):
                near = self.row(position)
                if model.row_numbers_ is not None:
                    near["training row"] = model.row_numbers_[near["training row"]]
                page.heading(
                    f"Row {self.rows[position]}: {model.predict(self._strings[position])[0]}", 3
                ).table(near.drop(columns="alignment"))
                if self._segments and periods == (None, 360):
                    page.figure(
                        self.plot_strokes(position), "The stroke and its neighbours; y runs upwards"
                    )
                    continue
                for row, label, *_, alignment in near[:ALIGNED].itertuples(index=False):
                    page.verbatim(
                        f"above: this string; below: training row {row}, {label}\n{alignment}"
                    )
        return page
