"""Any objective, trained by Lightning: with logs, checkpoints, progress and several processes."""

import logging
import warnings
from itertools import count
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch import callbacks, loggers
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from fuzzytorch.backend.progress import progress
from fuzzytorch.backend.ranks import Ranks
from fuzzytorch.experiments import config
from fuzzytorch.training.loop import Loop, Objective, Schedule
from fuzzytorch.training.rows import Rows


class ObjectiveModule(lightning.LightningModule):
    """A step's batch depends only on its number, so a resumed run meets the same batches.

    Ranks split each batch among them, with no row repeated as padding.
    """

    def __init__(
        self, objective: Objective, schedule: Schedule, ranks: Ranks, log_every: int
    ) -> None:
        super().__init__()
        self.objective = objective
        self.schedule = schedule
        self.ranks = ranks
        self.log_every = log_every
        self.batches = list(schedule.batches(objective.rows, torch.device("cpu")))

    def on_fit_start(self) -> None:
        """The rows follow the model. As buffers, DDP would send them at every step."""
        held = vars(self.objective)
        held |= {k: v.to(self.device) for k, v in held.items() if isinstance(v, Tensor | Rows)}

    def on_train_start(self) -> None:
        self.loss = self.objective.loss_function()

    def train_dataloader(self) -> Any:
        return count()

    def training_step(self, *_: Any) -> Tensor:
        step, batch = self.global_step, self.batches[self.global_step]
        own = batch[self.ranks.part_of(len(batch))]
        # DDP averages over ranks, so each counts by its rows; one with none still takes part.
        share = len(own) * self.ranks.size / len(batch)
        loss = self.loss((own if len(own) else batch).to(self.device), step / self.schedule.steps)
        if self.logger and step % self.log_every == 0:
            self.logger.log_metrics({"loss": loss.item()}, step)
        return loss * share

    def configure_optimizers(self) -> Any:
        optimiser = self.objective.optimiser()
        rate = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: self.schedule.rate(step))
        return [optimiser], [{"scheduler": rate, "interval": "step"}]


def loop_for(trainer: lightning.Trainer) -> Loop:
    """A loop on a Trainer of your own, which is used once. The schedule sets its number of steps."""

    def loop(objective: Objective, schedule: Schedule) -> None:
        device = next(objective.parameters()).device
        trainer.fit_loop.epoch_loop.max_steps = schedule.steps
        trainer.fit(
            ObjectiveModule(objective, schedule, Ranks.from_environment(), config.Logger.every)
        )
        objective.to(device)

    return loop


class _Progress(callbacks.Callback):
    def __init__(self, title: str) -> None:
        self.title = title

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self.bar = progress(
            trainer.max_steps, "steps", 0, desc=self.title, initial=trainer.global_step
        )

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, *_: Any) -> None:
        if self.bar.update():
            self.bar.set_postfix(loss=f"{outputs['loss']:.3f}")

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self.bar.close()


def _logger(settings: config.Logger, folder: Path) -> Any:
    if settings.format is config.LogFormat.none:
        return False
    kind = (
        loggers.CSVLogger if settings.format is config.LogFormat.csv else loggers.TensorBoardLogger
    )
    try:
        return kind(folder, name="logs")
    except ModuleNotFoundError:
        raise ValueError("logger=tensorboard needs the tensorboard package") from None


def train(
    objective: Objective,
    schedule: Schedule,
    *,
    experiment: config.Experiment,
    folder: Path,
    title: str,
) -> None:
    """A `Loop` once its keywords are bound. It resumes from a checkpoint in `folder`."""
    ranks, settings = Ranks.from_environment(), experiment.trainer
    device, checkpoint = next(objective.parameters()).device, folder / "resume.ckpt"
    saving = callbacks.ModelCheckpoint(
        folder,
        checkpoint.stem,
        every_n_train_steps=settings.checkpoint_every,
        enable_version_counter=False,
    )
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    alone = [device.index or 0] if device.type == "cuda" else 1
    with warnings.catch_warnings():
        # Its advice about loaders, folders and idle GPUs does not apply to these batches.
        warnings.filterwarnings("ignore", module="lightning")
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=ranks.local_size if ranks.size > 1 else alone,
            num_nodes=ranks.size // ranks.local_size,
            strategy="ddp" if ranks.size > 1 else "auto",
            # A run that a SLURM launcher started is one process, not a SLURM training job.
            plugins=None if ranks.size > 1 else [LightningEnvironment()],
            max_steps=schedule.steps,
            logger=_logger(experiment.logger, folder),
            callbacks=[saving, *[_Progress(title)] * (settings.progress and ranks.rank == 0)],
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
        )
        module = ObjectiveModule(objective, schedule, ranks, experiment.logger.every)
        try:
            trainer.fit(
                module, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True
            )
        except SystemExit as ending:
            # Lightning answers Ctrl-C by exiting, which would look like a failure.
            if isinstance(ending.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
    objective.to(device)
