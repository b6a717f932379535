"""A sweep's finished runs, read from their folders and named so that they can be told apart."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd


class Run(NamedTuple):
    data: str
    model: str
    seeded: str  # the model's name, with its seed if that varies
    task: str  # the same for the same rows, columns and folds
    source: str  # the same for any columns of one file
    folds: pd.DataFrame
    predictions: pd.DataFrame


def _read(path: Path) -> tuple[dict[str, Any], pd.DataFrame]:
    try:
        found = json.loads(path.read_text(encoding="utf-8"))
        result = {key: found[key] for key in ("data", "content", "task", "model", "seed", "folds")}
        return result | {"reading": dict(found.get("reading", {}))}, pd.read_parquet(
            path.with_name("predictions.parquet"), columns=["row", "fold", "label", "prediction"]
        )
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise ValueError(
            f"{path.parent}: it is not a whole fuzzytorch run ({error!r:.100})"
        ) from None


def _varying(own: dict[str, Any], others: list[dict[str, Any]]) -> list[str]:
    return [f"{k}={v}" for k, v in own.items() if any(other.get(k) != v for other in others)]


def _data_names(results: list[dict[str, Any]]) -> dict[tuple[str, str], str]:
    """By name and task: with the settings that tell namesakes apart, or else a part of the task's hash."""
    readings = {(result["data"], result["task"]): result["reading"] for result in results}
    names = {}
    for (data, task), own in readings.items():
        others = [r for (d, t), r in readings.items() if d == data and t != task]
        told = _varying(own, others) if all([own, *others]) and own not in others else [task[:6]]
        names[data, task] = f"{data} ({' '.join(told)})" if others else data
    return names


def read_runs(folder: Path) -> list[Run]:
    """In order of their names. Of two with the same names, the later is taken."""
    if not (paths := sorted(folder.rglob("result.json"), key=lambda path: path.stat().st_mtime)):
        raise ValueError(f"{folder}: it holds no finished runs; `fuzzytorch run -m` makes them")
    results, all_predictions = zip(*map(_read, paths))
    data_names, runs = _data_names(list(results)), {}
    contents: dict[Any, str] = {}
    for result, predictions in zip(results, all_predictions):
        data, own = data_names[result["data"], result["task"]], result["model"]
        namesakes = [other for other in results if other["model"]["name"] == own["name"]]
        model = " ".join([own["name"], *_varying(own, [other["model"] for other in namesakes])])
        seeded = " ".join([model, *_varying({"seed": result["seed"]}, namesakes)])
        content, path = result["content"], result["reading"].get("path")
        labels = pd.util.hash_pandas_object(predictions["label"]).sum()
        source = contents.setdefault(
            content, contents.setdefault((Path(path) if path else content, labels), content)
        )
        runs[data, seeded] = Run(
            data, model, seeded, result["task"], source, pd.DataFrame(result["folds"]), predictions
        )
    return [runs[names] for names in sorted(runs)]
