"""A sweep's finished runs, side by side, with a verdict."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzytorch.analysis import significance
from fuzzytorch.analysis.report import Report
from fuzzytorch.analysis.sweeps import Run, read_runs
from fuzzytorch.training.metrics import confusion

MOST_CLASSES_DRAWN, MOST_MATRICES = 40, 60


class Comparison:
    """Only runs on the same rows and the same folds are tested against each other."""

    def __init__(self, folder: Path) -> None:
        self.runs = read_runs(folder)
        self.unfinished = [
            path.parent.name
            for path in folder.rglob("config.yaml")
            if not path.with_name("result.json").exists()
        ]
        rows = [
            {
                "data": run.data,
                "model": run.seeded,
                "accuracy": 0,
                "accuracy_sd": run.folds["accuracy"].std(),
            }
            | run.folds.mean().to_dict()
            for run in self.runs
        ]
        self.table = pd.DataFrame(rows).sort_values(
            ["data", "accuracy"], ascending=[True, False], kind="stable"
        )

    @cached_property
    def _sections(self) -> list[tuple[str, list[Any]]]:
        return list(self._tested())

    def _tested(self) -> Iterator[tuple[str, list[str | pd.DataFrame]]]:
        notes = [f"Left out as unfinished: {', '.join(self.unfinished)}."] * bool(self.unfinished)
        if any(run.seeded != run.model for run in self.runs):
            notes.append("The tests average runs that differ only in their seed.")
        tried = pd.DataFrame({(run.data, run.model) for run in self.runs})
        if tried[1].nunique() > 1 and tried[0].is_unique:
            notes.append("Not tested: no two models ran on the same rows, columns and folds.")
        yield "Means over folds", [self.table, *notes]
        for data in self.table["data"].unique():
            runs = [run for run in self.runs if run.data == data]
            if len({run.model for run in runs}) > 1:
                right = pd.DataFrame(
                    np.stack(
                        [run.predictions["label"] == run.predictions["prediction"] for run in runs]
                    )
                )
                right = right.groupby([np.array([run.model for run in runs])]).mean().T
                pairs = significance.on_one_data_set(right, runs[0].predictions["fold"].to_numpy())
                yield f"On {data}", [pairs, _verdict(pairs)]
        # Other splits or columns of the same rows are no new evidence, so they are averaged.
        means = pd.DataFrame(
            (run.source, run.task, run.model, run.folds["accuracy"].mean()) for run in self.runs
        )
        if means[[0, 2]].nunique().min() > 1:
            yield _over_data_sets(means.pivot_table(3, [0, 1], 2).dropna().groupby(level=0).mean())

    def __str__(self) -> str:
        lines = []
        for title, parts in self._sections:
            lines += [
                title,
                *(
                    p
                    if isinstance(p, str)
                    else p.to_string(index=False, float_format="{:.4f}".format)
                    for p in parts
                ),
                "",
            ]
        return "\n".join(lines)

    def report(self) -> Report:
        from fuzzytorch.analysis import plots

        page = Report(f"Comparison of {len(self.runs)} runs").text(
            "p-values are Holm-corrected. A lead is significant if every test gives p ≤ 0.05."
        )
        for title, parts in self._sections:
            page.heading(title)
            for part in parts:
                page.text(part) if isinstance(part, str) else page.table(part)
        for data in list(dict.fromkeys(run.data for run in self.runs[:MOST_MATRICES])):
            runs = [run for run in self.runs if run.data == data][:MOST_MATRICES]
            if runs[0].predictions["label"].nunique() <= MOST_CLASSES_DRAWN:
                figure = plots.count_grids({run.seeded: _confusion(run) for run in runs})
                page.heading(f"Confusion matrices on {data}").figure(figure, "Confusion matrices")
        return page


def _confusion(run: Run) -> tuple[np.ndarray, np.ndarray]:
    return confusion(*(run.predictions[name].to_numpy() for name in ("label", "prediction")))


def _over_data_sets(accuracy: pd.DataFrame) -> tuple[str, list[str | pd.DataFrame]]:
    count, models = accuracy.shape
    if count < 2:
        return "Over data sets", ["Not tested: fewer than two data sets have a run of every model."]
    ranks, friedman, pairs = significance.over_data_sets(accuracy)
    notes = []
    if friedman is not None:
        outcome = "significant" if friedman <= significance.LEVEL else "not significant"
        notes.append(f"Friedman's test: p = {friedman:.3g}, {outcome}.")
    if count < (fewest := significance.fewest_data_sets(models)):
        notes.append(
            f"For {models} models, Wilcoxon's test needs {fewest} data sets to reach significance."
        )
    title = f"Over the {count} data sets that every model ran on"
    return title, [ranks, pairs, *notes, _verdict(pairs)]


def _verdict(pairs: pd.DataFrame) -> str:
    best = pairs["model"].iloc[0]
    own = pairs[pairs["model"] == best].set_index("against")
    if ahead := ", ".join(own.index[own["verdict"] == significance.BEHIND]):
        return f"Verdict: {best} has the best mean, but is significantly more often behind {ahead}."
    if level := ", ".join(own.index[own["lead"] == 0]):
        return f"Verdict: {best} ties with {level} as the most accurate."
    if close := ", ".join(own.index[own["verdict"] != significance.AHEAD]):
        return (
            f"Verdict: {best} is the most accurate, but its lead over {close} is not significant."
        )
    return f"Verdict: {best} is the most accurate, significantly so."
