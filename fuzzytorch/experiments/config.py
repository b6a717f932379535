"""The typed schema of every config group, so that a misspelt key fails before any work."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING


@dataclass
class Data:
    name: str = MISSING
    builtin: str | None = None
    path: str | None = None
    label: str = "label"
    subject: str | None = None
    drop: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    column: str | None = None  # of strings, for the edit model
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None


@dataclass
class Shape:
    name: str = "gaussian"


class Split(Enum):
    folds = "folds"  # stratified, or by whole subjects where the data names them
    leave_one_out = "leave_one_out"  # each subject in turn


@dataclass
class Evaluation:
    split: Split = Split.folds
    folds: int = 5
    seed: int = 0  # apart from the models' seed, so that every run gets the same folds
    refit: bool = True


@dataclass
class Trainer:
    device: str = "auto"
    distributed: bool = False
    checkpoint_every: int = 500
    progress: bool = True


class LogFormat(Enum):
    csv = "csv"
    tensorboard = "tensorboard"
    none = "none"


@dataclass
class Logger:
    format: LogFormat = LogFormat.csv
    every: int = 10


@dataclass
class Model:
    name: str = MISSING
    kind: str = MISSING


@dataclass
class Fuzzy(Model):
    kind: str = "fuzzy"
    sets: Any = "auto"
    shape: str = "${shape.name}"
    learn: bool = True
    prototypes: Any = "auto"
    class_weight: str | None = None


@dataclass
class Svm(Model):
    kind: str = "svm"
    C: float = 1.0
    kernel: str = "linear"
    gamma: Any = "scale"
    preprocess: str = "standard"
    class_weight: str | None = None


@dataclass
class Encoder(Model):
    kind: str = "encoder"
    hidden: list[int] = field(default_factory=lambda: [64, 32])
    head: str = "fuzzy"
    preprocess: str = "standard"
    C: float = 1.0


@dataclass
class Edit(Model):
    kind: str = "edit"
    n_neighbors: Any = "auto"
    learn_costs: bool = True
    weights: str = "distance"
    normalize: Any = "auto"
    local_scaling: Any = "auto"
    read_as: str = "auto"
    closed: bool = False


@dataclass
class Baseline(Model):
    kind: str = "baseline"
    estimator: str = MISSING
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Experiment:
    data: Data = MISSING
    model: Any = MISSING
    shape: Shape = MISSING
    trainer: Trainer = MISSING
    logger: Logger = MISSING
    evaluation: Evaluation = field(default_factory=Evaluation)
    seed: int = 0


MODELS = {"fuzzy": Fuzzy, "svm": Svm, "encoder": Encoder, "edit": Edit, "baseline": Baseline}


def register() -> None:
    store = ConfigStore.instance()
    store.store("experiment_schema", Experiment)
    for kind, schema in MODELS.items():
        store.store(f"{kind}_schema", schema, group="model")
