"""One experiment: cross-validate a model, refit it, and leave a record. It needs no Hydra entry."""

import hashlib
import json
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from omegaconf import OmegaConf
from sklearn.base import clone

from fuzzytorch.backend.ranks import Ranks
from fuzzytorch.estimators.evaluation import fit_rows
from fuzzytorch.experiments import config
from fuzzytorch.experiments.data import Rows, builtin_for, load_rows, split_rows
from fuzzytorch.experiments.models import Contender, contenders
from fuzzytorch.persistence.files import save
from fuzzytorch.persistence.values import from_json, to_json
from fuzzytorch.tables.writer import atomically
from fuzzytorch.training.metrics import classification_scores

PACKAGES = ("fuzzytorch", "torch", "numba", "numpy", "scikit-learn", "lightning", "hydra-core")


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:10]


def _fingerprint(values: Any) -> str:
    frame = pd.DataFrame(values)
    for name, column in frame.select_dtypes("category").items():
        frame[name] = column.map(str, na_action="ignore")  # or codes would hash as amounts do
    for name, column in frame.select_dtypes("object", "str").items():
        frame[name] = column.map(lambda cell: str(cell) if isinstance(cell, list) else cell)
    return _digest(
        list(frame),
        hashlib.sha256(pd.util.hash_pandas_object(frame, index=False).to_numpy()).hexdigest(),
    )


def _file_marks(path: Path) -> dict[str, str]:
    """Digests by which `compare` knows a file or a folder again."""
    digests = []
    for part in filter(Path.is_file, [path, *sorted(path.rglob("*"))]):
        with part.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return {"place": _digest(path.resolve()), "bytes": _digest(digests)} if digests else {}


def _write(path: Path, content: str | bytes) -> None:
    with atomically(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


class Run:
    """Its folder is named after all that decides the result, so starting again finds its own work."""

    def __init__(self, experiment: config.Experiment, root: Path) -> None:
        strings = experiment.model.kind == "edit"
        experiment = replace(experiment, data=builtin_for(experiment.data, strings))
        if experiment.data.name in ("auto", experiment.data.builtin):
            experiment.data.name = Path(
                experiment.data.path or str(experiment.data.builtin)
            ).name.split(".")[0]
        self.experiment, self.ranks = experiment, Ranks.from_environment()
        if experiment.trainer.distributed != (self.ranks.size > 1):
            raise ValueError(
                "trainer=ddp goes with torchrun and two or more processes: use both or neither"
            )
        self.contenders = contenders(
            experiment.model, experiment.seed, self.ranks.device(experiment.trainer.device)
        )
        self.rows: Rows = load_rows(experiment.data, strings, self.say)
        self.file = _file_marks(Path(experiment.data.path)) if experiment.data.path else {}
        self.folds = split_rows(self.rows, strings, experiment.evaluation, self.say)
        self.content = _digest(*map(_fingerprint, (self.rows.X, self.rows.y)))
        groups = self.rows.groups
        self.task = _digest(
            self.content,
            _fingerprint(np.concatenate([test for _, test in self.folds])),
            len(self.folds),
            *([] if groups is None else [_fingerprint(pd.factorize(groups)[0])]),
        )
        key = _digest(
            self.task,
            _fingerprint(self.rows.X.index),
            asdict(experiment.model),
            experiment.seed,
            experiment.evaluation.refit,
            version("fuzzytorch"),
        )
        self.title = f"{experiment.data.name}-{experiment.model.name}"
        self.folder = root / "".join(
            c if c.isalnum() or c in "-_." else "_" for c in f"{self.title}-{key}"
        )

    @property
    def finished(self) -> bool:
        return (self.folder / "result.json").exists()

    def alone(self) -> AbstractContextManager[Any]:
        """Jobs of a parallel sweep share a folder if they differ only in settings that it ignores."""
        return FileLock(self.folder / ".lock") if self.ranks.rank == 0 else nullcontext()

    def say(self, message: str) -> None:
        if self.ranks.rank == 0:
            print(message, flush=True)

    def execute(self) -> dict[str, Any]:
        self.folder.mkdir(parents=True, exist_ok=True)
        kept = [self._kept_fold(index) for index in range(len(self.folds))]
        self._record("config.yaml", OmegaConf.to_yaml(OmegaConf.structured(self.experiment)))
        X, y, _ = self.rows
        self.say(
            f"{self.title}: {len(y):,} rows, {X.shape[1]} columns, {len(set(y))} classes, "
            f"{len(self.folds)} folds"
        )
        if untested := len(y) - sum(len(test) for _, test in self.folds):
            self.say(f"{untested:,} rows are not tested: without them, only one class is left.")
        if self.experiment.shape != config.Shape() and self.experiment.model.kind != "fuzzy":
            self.say("This model takes no shape; only fuzzy and closed_form do.")
        folds = [fold or self._test_fold(index) for index, fold in enumerate(kept)]
        own = self.contenders[-1]
        if self.experiment.evaluation.refit and self.experiment.model.kind != "baseline":
            if self.experiment.model.kind == "svm":
                own = own._replace(estimator=clone(own.estimator).set_params(probability=True))
            model = self._fit(own, None, "all rows")
            if self.ranks.rank == 0:
                save(model, self.folder / "model.safetensors")
        return self._conclude(folds)

    def _record(self, name: str, content: str | bytes) -> None:
        if self.ranks.rank == 0:
            _write(self.folder / name, content)

    def _kept_fold(self, index: int) -> dict[str, Any] | None:
        path = self.folder / f"fold-{index + 1}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def _fit(self, contender: Contender, rows: np.ndarray | None, stage: str) -> Any:
        folder = self.folder / "training" / f"{stage} {contender.label}".replace(" ", "-")

        def loop(*arguments: Any) -> None:
            from fuzzytorch.experiments.lightning_loop import train  # slow to import

            train(*arguments, experiment=self.experiment, folder=folder, title=stage)

        return fit_rows(clone(contender.estimator), *self.rows, rows, loop)

    def _test_fold(self, index: int) -> dict[str, Any]:
        (train, test), (X, y, _) = self.folds[index], self.rows
        scores = {}
        for contender in self.contenders:
            started = time.perf_counter()
            model = self._fit(contender, train, f"fold {index + 1}")
            fitted = time.perf_counter()
            predictions = model.predict(X.iloc[test])
            times = {
                "fit_seconds": fitted - started,
                "predict_seconds": time.perf_counter() - fitted,
            }
            scores[contender.label] = classification_scores(y[test], predictions) | times
        fold = {"scores": scores, "predictions": to_json(pd.Series(predictions))}
        self._record(f"fold-{index + 1}.json", json.dumps(fold))
        shown = ", ".join(f"{label} {found['accuracy']:.1%}" for label, found in scores.items())
        self.say(f"  fold {index + 1}: {shown}")
        return fold

    def _conclude(self, folds: list[dict[str, Any]]) -> dict[str, Any]:
        tests = [test for _, test in self.folds]
        rows = np.concatenate(tests)
        numbers = np.repeat(np.arange(len(tests)) + 1, list(map(len, tests)))
        predicted = [label for fold in folds for label in from_json(fold["predictions"])]
        table = pd.DataFrame(
            {
                "row": self.rows.X.index[rows],
                "fold": numbers,
                "label": self.rows.y[rows],
                "prediction": predicted,
            }
        )
        if self.rows.groups is not None:
            table["subject"] = self.rows.groups[rows]
        self._record("predictions.parquet", table.sort_values("row").to_parquet(index=False))
        metrics = pd.DataFrame(
            {"fold": index + 1, "model": label, "test_rows": len(tests[index])} | scores
            for index, fold in enumerate(folds)
            for label, scores in fold["scores"].items()
        )
        self._record("metrics.csv", metrics.to_csv(index=False))
        accuracy = metrics.groupby("model", sort=False)["accuracy"].mean().to_dict()
        experiment, evaluation = self.experiment, self.experiment.evaluation
        splitting = {
            "evaluation.split": evaluation.split.value,
            "evaluation.folds": evaluation.folds,
            "evaluation.seed": evaluation.seed,
        }
        result = {
            "data": experiment.data.name,
            "content": self.content,
            "task": self.task,
            "file": self.file,
            "reading": asdict(experiment.data) | splitting,
            "model": asdict(experiment.model),
            "seed": experiment.seed,
            "accuracy": accuracy,
            "folds": [fold["scores"][self.contenders[-1].label] for fold in folds],
            "versions": {name: version(name) for name in PACKAGES},
        }
        self._record("result.json", json.dumps(result, indent=1))  # last: it marks the run finished
        if self.ranks.rank == 0:
            for path in [*self.folder.glob("fold-*.json"), *self.folder.glob("training/*/*.ckpt")]:
                path.unlink()
        for label, value in accuracy.items():
            self.say(f"Held-out accuracy, {label}: {value:.1%}, as a mean over folds")
        self.say(f"Results are in {self.folder}")
        return result
