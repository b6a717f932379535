"""Redraws docs/images. It takes the path of isear.csv."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fuzzytorch as ft
from fuzzytorch.analysis import plots


def margin():
    X = np.array([[1, 1], [2, 1], [1, -1], [2, -1], [4, 0], [5, 1], [5, -1], [6, 0]])
    y = np.repeat([-1, 1], 4)
    model = ft.SupportVectorClassifier(np.inf, penalize_intercept=True).fit(X, y)
    figure, (axes,) = plots.panels(1, 1, 6, 3.2)
    plane = -model.intercept_[0] / model.coef_[0, 0]
    axes.axvspan(plane - model.margin_, plane + model.margin_, color=plots.GREY)
    axes.axvline(plane, color="black")
    for side, colour, marker in ((-1, plots.AGAINST, "s"), (1, plots.FOR, "o")):
        axes.scatter(*X[y == side].T, color=colour, marker=marker, label=f"y = {side}", zorder=2)
    axes.scatter(*X[model.support_].T, 220, facecolors="none", edgecolors="black", label="support")
    for point, alpha in zip(X[model.support_], model.dual_coef_[0]):
        axes.annotate(f"a = {alpha:.3g}", point, (0, 13), textcoords="offset points", ha="center")
    axes.set(xlim=(0.3, 7.4), ylim=(-1.8, 1.8), aspect="equal")
    axes.legend(loc="lower right", frameon=False)
    return figure


if __name__ == "__main__":
    isear = pd.read_csv(sys.argv[1])
    X = isear.drop(columns=["label", "person", "country"])
    model = ft.FuzzyProjectionClassifier(random_state=0).fit(
        X, isear["label"], groups=isear["person"]
    )
    figures = {
        "margin": margin(),
        "contributions": ft.explain(model, X).row(0).plot(),
        "emotions": ft.match_groups(isear, "label", "country", "person").plot_classes(),
    }
    for name, figure in figures.items():
        figure.savefig(Path(__file__).parents[1] / "docs" / "images" / f"{name}.png", dpi=90)
