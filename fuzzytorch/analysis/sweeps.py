"""A sweep's finished runs, read from their folders and named so that they can be told apart."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd


class Run(NamedTuple):
    data: str
    model: str
    seeded: str  # the model's name, with its seed if that varies
    task: str  # the same for the same rows, columns and folds
    source: int  # the same for any columns or version of one file
    folds: pd.DataFrame
    predictions: pd.DataFrame


def _read(path: Path) -> tuple[dict[str, Any], pd.DataFrame]:
    try:
        found = json.loads(path.read_text(encoding="utf-8"))
        result = {key: found[key] for key in ("data", "content", "task", "model", "seed", "folds")}
        result |= {key: dict(found.get(key, {})) for key in ("reading", "file")}
        return result, pd.read_parquet(
            path.with_name("predictions.parquet"), columns=["row", "fold", "label", "prediction"]
        )
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise ValueError(
            f"{path.parent}: it is not a whole fuzzytorch run ({error!r:.100})"
        ) from None


def _varying(own: dict[str, Any], others: list[dict[str, Any]]) -> list[str]:
    return [f"{k}={v}" for k, v in own.items() if any(other.get(k) != v for other in others)]


def _data_names(results: list[dict[str, Any]]) -> dict[tuple[str, str], str]:
    """By name and task: with the settings that tell namesakes apart, and the version of a changed file."""
    readings = {(result["data"], result["task"]): result["reading"] for result in results}
    names = {}
    for (data, task), own in readings.items():
        namesakes = {t: reading for (d, t), reading in readings.items() if d == data}
        told = _varying(own, list(namesakes.values()))
        if len(versions := [t for t, reading in namesakes.items() if reading == own]) > 1:
            told.append(f"version {versions.index(task) + 1} of {len(versions)}")
        names[data, task] = f"{data} ({' '.join(told)})" if told else data
    return names


def _share_tasks(results: Sequence[dict[str, Any]], tested: Sequence[pd.DataFrame]) -> None:
    """An edit model reads its own column, but may be tested on the same rows as a model of the table."""
    keys = [
        (
            result["data"],
            result["file"].get("bytes"),
            _hashed(predictions[["row", "fold", "label"]]),
        )
        for result, predictions in zip(results, tested)
    ]
    tables = defaultdict(list)
    for key, result in zip(keys, results):
        if result["model"].get("kind") != "edit" and result["file"]:
            tables[key].append(result)
    for key, result in zip(keys, results):
        if result["model"].get("kind") == "edit" and tables[key]:
            own = result["reading"]
            nearest = min(tables[key], key=lambda other: len(_varying(own, [other["reading"]])))
            result["model"] |= {"column": own.get("column")}
            result |= {"task": nearest["task"], "reading": nearest["reading"]}


def _hashed(values: pd.DataFrame | pd.Series) -> int:
    return int(pd.util.hash_pandas_object(values).sum())


def _marks(result: dict[str, Any], predictions: pd.DataFrame) -> set[Any]:
    """Runs that share any of these are on one data set, though a file was copied or edited between them."""
    path, labels = result["reading"].get("path"), _hashed(predictions["label"])
    files = [*result["file"].values(), Path(path)] if path else []
    return {result["content"], *product(files, [result["reading"].get("label"), labels])}


def _sources(marks: Sequence[set[Any]]) -> list[int]:
    """A number for each run, the same for all that marks link."""
    groups: list[set[Any]] = []
    for own in marks:
        linked = own.union(*(group for group in groups if group & own))
        groups = [*(group for group in groups if not group & own), linked]
    return [next(i for i, group in enumerate(groups) if own <= group) for own in marks]


def read_runs(folder: Path) -> list[Run]:
    """In order of their names. Of two with the same names, the later is taken."""
    if not (paths := sorted(folder.rglob("result.json"), key=lambda path: path.stat().st_mtime)):
        raise ValueError(f"{folder}: it holds no finished runs; `fuzzytorch run -m` makes them")
    results, all_predictions = zip(*map(_read, paths))
    _share_tasks(results, all_predictions)
    data_names, runs = _data_names(list(results)), {}
    sources = _sources(list(map(_marks, results, all_predictions)))
    for result, predictions, source in zip(results, all_predictions, sources):
        data, own = data_names[result["data"], result["task"]], result["model"]
        namesakes = [other for other in results if other["model"]["name"] == own["name"]]
        model = " ".join([own["name"], *_varying(own, [other["model"] for other in namesakes])])
        seeded = " ".join([model, *_varying({"seed": result["seed"]}, namesakes)])
        runs[data, seeded] = Run(
            data, model, seeded, result["task"], source, pd.DataFrame(result["folds"]), predictions
        )
    return [runs[names] for names in sorted(runs)]
