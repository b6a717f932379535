"""Hydra's side of `fuzzytorch run`: composing configs, sweeping and launching."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fuzzytorch.experiments import config


def _typed(composed: DictConfig) -> Any:
    """A model file that names no schema is checked against that of its kind."""
    kind = composed.model.get("kind")
    if kind not in config.MODELS:
        raise ValueError(f"model.kind must be one of {list(config.MODELS)}, not {kind!r}")
    schema = OmegaConf.structured(config.Experiment(model=config.MODELS[kind]()))
    return OmegaConf.to_object(
        OmegaConf.merge(schema, OmegaConf.to_container(composed, resolve=True))
    )


def _task(composed: DictConfig) -> float | None:
    experiment, settings = _typed(composed), HydraConfig.get()
    from fuzzytorch.experiments.run import Run  # after the config has been checked

    sweeping = settings.mode is RunMode.MULTIRUN
    try:
        run = Run(experiment, Path(settings.sweep.dir if sweeping else settings.run.dir))
        with run.alone():
            if sweeping and run.finished:
                run.say(f"{run.title}: already finished, in {run.folder}")
                return None
            return list(run.execute()["accuracy"].values())[-1]
    except Exception as error:
        if sweeping:  # the sweep goes on, and raises only its first failure at the end
            print(f"Run {' '.join(settings.overrides.task)} failed: {error}", file=sys.stderr)
        raise


def launch(overrides: Sequence[str], multirun: bool, config_dir: Path | None, show: bool) -> None:
    config.register()
    flags = ["--multirun"] * multirun + ["--cfg", "job", "--resolve"] * show
    flags += ["--config-dir", str(config_dir)] if config_dir else []
    argv, sys.argv = sys.argv, ["fuzzytorch", *flags, *overrides]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, so that the command words the error
    try:
        # From Python 3.14, argparse refuses the lazy help text of one of Hydra 1.3's options.
        with patch.object(argparse.ArgumentParser, "_check_help", create=True):
            hydra.main("pkg://fuzzytorch.conf", "config", version_base="1.3")(_task)()
    except (HydraException, OmegaConfBaseException) as error:
        cause = f"\n{error.__cause__}" if error.__cause__ else ""
        raise ValueError(f"{error}".partition("\nConfig search path")[0].strip() + cause) from None
    finally:
        sys.argv = argv
