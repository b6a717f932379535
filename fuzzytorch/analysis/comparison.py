"""A sweep's finished runs, side by side, with a verdict."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fuzzytorch.analysis import significance
from fuzzytorch.analysis.report import Report
from fuzzytorch.training.metrics import confusion

MOST_CLASSES_DRAWN, MOST_MATRICES = 40, 60


class Run(NamedTuple):
    data: str
    model: str
    content: str  # the same for the same rows, however they were split
    folds: pd.DataFrame
    predictions: pd.DataFrame


def _read(path: Path) -> tuple[dict[str, Any], pd.DataFrame]:
    try:
        result = json.loads(path.read_text(encoding="utf-8"))
        result = {key: result[key] for key in ("data", "content", "task", "model", "seed", "folds")}
        return result, pd.read_parquet(
            path.with_name("predictions.parquet"), columns=["row", "fold", "label", "prediction"]
        )
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise ValueError(
            f"{path.parent}: it is not a whole fuzzytorch run ({error!r:.100})"
        ) from None


def _labels(results: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """Names, with whatever else tells apart the runs or the data sets that share one."""
    settings = [result["model"] | {"seed": result["seed"]} for result in results]
    for result, own in zip(results, settings):
        namesakes = [other for other in settings if other["name"] == own["name"]]
        varying = [
            f"{key}={value}"
            for key, value in own.items()
            if any(other.get(key) != value for other in namesakes)
        ]
        shared = any(
            other["data"] == result["data"] and other["task"] != result["task"] for other in results
        )
        yield (
            result["data"] + f" ({result['task'][:6]})" * shared,
            " ".join([own["name"], *varying]),
        )


class Comparison:
    """Only runs on the same rows and the same folds are tested against each other."""

    def __init__(self, folder: Path) -> None:
        if not (
            paths := sorted(folder.rglob("result.json"), key=lambda path: path.stat().st_mtime)
        ):
            raise ValueError(f"{folder}: it holds no finished runs; `fuzzytorch run -m` makes them")
        results, predictions = zip(*map(_read, paths))
        runs = {
            names: Run(*names, r["content"], pd.DataFrame(r["folds"]), p)
            for names, r, p in zip(_labels(list(results)), results, predictions)
        }
        self.runs = [runs[names] for names in sorted(runs)]
        self.unfinished = [
            path.parent.name
            for path in folder.rglob("config.yaml")
            if not path.with_name("result.json").exists()
        ]
        rows = [
            {
                "data": run.data,
                "model": run.model,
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
        yield (
            "Means over folds",
            [
                self.table,
                *[f"Left out as unfinished: {', '.join(self.unfinished)}."] * bool(self.unfinished),
            ],
        )
        for data in self.table["data"].unique():
            if len(runs := [run for run in self.runs if run.data == data]) > 1:
                right = pd.DataFrame(
                    {
                        run.model: (
                            run.predictions["label"] == run.predictions["prediction"]
                        ).to_numpy(bool)
                        for run in runs
                    }
                )
                pairs = significance.on_one_data_set(right, runs[0].predictions["fold"].to_numpy())
                yield f"On {data}", [pairs, _verdict(pairs)]
        # Other splits of the same rows are no new evidence, so they are averaged.
        means = pd.DataFrame(
            (run.content, run.model, run.folds["accuracy"].mean()) for run in self.runs
        )
        accuracy = means.pivot_table(2, 0, 1)
        if min(accuracy.shape) > 1:
            if len(complete := accuracy.dropna()) < 2:
                yield (
                    "Over data sets",
                    ["Not tested: fewer than two data sets have a run of every model."],
                )
                return
            ranks, friedman, pairs = significance.over_data_sets(complete)
            notes = (
                [
                    (
                        f"Friedman's test: p = {friedman:.3g}, "
                        f"{'not ' * (friedman > significance.LEVEL)}significant."
                    )
                ]
                if friedman is not None
                else []
            )
            notes += [
                "With fewer than six data sets, Wilcoxon's test cannot reach significance."
            ] * (len(complete) < 6)
            yield (
                f"Over the {len(complete)} data sets that every model ran on",
                [ranks, pairs, *notes, _verdict(pairs)],
            )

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
            if (classes := runs[0].predictions["label"].nunique()) <= MOST_CLASSES_DRAWN:
                side = 3.2 if classes <= 5 else 4.7
                figure, all_axes = plots.panels(
                    len(runs), 3 if classes <= 5 else 2, side, side * 0.9
                )
                for axes, run in zip(all_axes, runs):
                    labels, counts = confusion(
                        *(run.predictions[name].to_numpy() for name in ("label", "prediction"))
                    )
                    plots.draw_grid(
                        axes,
                        counts.astype(float),
                        list(labels),
                        list(labels),
                        (0, np.max(counts)),
                        0,
                    )
                    axes.set(title=plots.plain(run.model), xlabel="predicted", ylabel="true")
                page.heading(f"Confusion matrices on {data}").figure(figure, "Confusion matrices")
        return page


def _verdict(pairs: pd.DataFrame) -> str:
    best = pairs["model"].iloc[0]
    own = pairs[pairs["model"] == best]
    level = own["against"][own["verdict"] != "significant"]
    if level.empty:
        return f"Verdict: {best} is the most accurate, significantly so."
    return f"Verdict: {best} is the most accurate, but its lead over {', '.join(level)} is not significant."
