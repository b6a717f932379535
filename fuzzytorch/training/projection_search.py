"""Learning a projection classifier: choose its size, priors and stopping point, then fit on all rows."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.fuzzy import Fuzzifier, FuzzyProjection, Projection
from fuzzytorch.training.calibration import fit_temperature
from fuzzytorch.training.loop import Loop, Schedule, steps
from fuzzytorch.training.projection_objective import ProjectionObjective
from fuzzytorch.training.projection_prior import Freedom
from fuzzytorch.training.projection_start import starting_centroids
from fuzzytorch.training.rows import Rows
from fuzzytorch.training.splits import FOLDS, folds_that_keep_every_class

ENOUGH_HELD_OUT = 3000  # rows; small tables hold out several folds in turn to get them
LEAST_GAIN = 1.0  # in total error on those rows, for more prototypes, which are harder to read
MOST_SEARCH_ROWS = 100_000
CHECKPOINTS = 4
PROTOTYPE_COUNTS = (4, 16)
COARSE_SETS, FINE_SETS = 3, 10
ROWS_A_PROTOTYPE = 2
FEW_ROWS = 2000
# For the last stage: only the priors hold those fits back, so they should settle.
LONGER_WITH_FEW_ROWS = 3
CLASS_FREEDOMS = (0.04, 0.25, 1.5, 12.0)
PROTOTYPE_FREEDOMS = (0.007, 0.15, 1.5, 12.0)
# Past this many weights in one run, fewer folds and prototypes are tried.
MOST_WEIGHTS = 1 << 20


class Trial(NamedTuple):
    """One candidate at one checkpoint, and how it did on rows that it had not seen."""

    error: float  # Brier score at its best temperature
    accuracy: float
    temperature: float
    fuzzifier: Fuzzifier
    centroids: Tensor
    freedom: Freedom
    steps: int


class Learned(NamedTuple):
    model: FuzzyProjection
    steps: int
    held_out_accuracy: float | None
    held_out_rows: int


def schedule_for(rows: int, seed: int) -> Schedule:
    batch_size = min(max(rows // 40, 512), 4096)
    return Schedule(min(max(int(4 * math.sqrt(rows)), 80), 1200), batch_size, seed)


class Search:
    """Trains candidates side by side on the same folds."""

    def __init__(
        self, rows: Rows, groups: np.ndarray | None, classes: int, sets: int, seed: int
    ) -> None:
        labels = rows.labels.cpu().numpy()
        kept = _search_sample(labels, seed)
        self.rows = (
            rows
            if len(kept) == len(labels)
            else rows.take(torch.from_numpy(kept).to(rows.x.device))
        )
        fold = folds_that_keep_every_class(
            labels[kept], None if groups is None else groups[kept], FOLDS, seed
        )
        affordable = max(
            1, MOST_WEIGHTS // (classes * sets * len(CLASS_FREEDOMS) * PROTOTYPE_COUNTS[0])
        )
        used = np.unique(fold[fold >= 0])[
            : min(math.ceil(ENOUGH_HELD_OUT * FOLDS / len(kept)), affordable)
        ]
        self.unseen = torch.from_numpy(fold == used[:, None]).to(rows.x.device)  # (folds, rows)
        self.held_fold, held_rows = self.unseen.nonzero().T
        self.held = self.rows.take(held_rows)
        self.classes, self.schedule = classes, schedule_for(len(kept), seed)

    def best_of(self, fuzzifier: Fuzzifier, prototypes: int, freedoms: Sequence[Freedom]) -> Trial:
        folds = len(self.unseen)
        # Sets are shared by all heads, so they may learn only where no head's held-out row teaches them.
        fuzzifier = _copy_of(fuzzifier).requires_grad_(folds == 1)
        starts = [
            starting_centroids(
                fuzzifier,
                self.rows.take(seen.nonzero()[:, 0]),
                self.classes,
                prototypes,
                self.schedule.seed,
            )
            for seen in ~self.unseen
        ]
        objective = ProjectionObjective(
            fuzzifier,
            torch.stack(starts * len(freedoms), 2),
            self.rows,
            [freedom for freedom in freedoms for _ in range(folds)],
            ~self.unseen.repeat(len(freedoms), 1),
        )
        # With few rows, choosing where to stop would follow their noise.
        count = 1 if len(self.rows.x) < FEW_ROWS else CHECKPOINTS
        checkpoints = {self.schedule.steps * (i + 1) // count for i in range(count)}
        best = None
        for step in steps(objective, self.schedule):
            if step in checkpoints:
                best = self._improve(best, objective, freedoms, step)
        assert best is not None
        return best

    @torch.no_grad()
    def _improve(
        self,
        best: Trial | None,
        objective: ProjectionObjective,
        freedoms: Sequence[Freedom],
        step: int,
    ) -> Trial:
        folds, weight = len(self.unseen), objective.weight()
        parts = []
        for fold in range(folds):  # (freedoms, classes, prototypes) outputs for this fold's rows
            heads = weight[:, :, fold::folds].permute(2, 1, 0, 3).flatten(0, 2)
            parts.append(
                objective.fuzzifier.linear(self.held.x[self.held_fold == fold], heads, len(weight))
            )
        scores = torch.cat(parts).T.reshape(len(freedoms), self.classes, -1)
        errors = _brier_scores(scores, self.held)
        index = int(errors.argmin())
        if best is not None and errors[index] >= best.error:
            return best
        chosen, (_, labels, weights) = scores[index].T, self.held
        return Trial(
            errors[index].item(),
            ((chosen.argmax(1) == labels).double() @ weights / weights.sum()).item(),
            fit_temperature(chosen, labels, weights),
            _copy_of(objective.fuzzifier) if folds == 1 else objective.fuzzifier,
            objective.centroids[:, :, index * folds, None].clone(),
            _blended(freedoms, errors * len(labels)),
            step,
        )


def _copy_of(fuzzifier: Fuzzifier) -> Fuzzifier:
    """It shares the descriptions of the sets, which never change and are slow to copy."""
    return deepcopy(fuzzifier, {id(column): column for column in fuzzifier.built_with})


def _blended(freedoms: Sequence[Freedom], total_errors: Tensor) -> Freedom:
    """A geometric mean by each one's evidence: among near ties, the very best is mostly luck."""
    shares = (-total_errors).softmax(0)
    return Freedom(*(shares @ shares.new_tensor(freedoms).log()).exp().tolist())


def _search_sample(labels: np.ndarray, seed: int) -> np.ndarray:
    """Row numbers: all of them, or a random part in which every class appears."""
    if len(labels) <= MOST_SEARCH_ROWS:
        return np.arange(len(labels))
    sample = np.random.default_rng(seed).choice(len(labels), MOST_SEARCH_ROWS, replace=False)
    return np.union1d(sample, np.unique(labels, return_index=True)[1])


def _brier_scores(scores: Tensor, held: Rows) -> Tensor:
    """For (candidates, classes, rows) scores: each candidate's error at the best of a few temperatures."""
    labels, weights = held.labels.expand(len(scores), 1, -1), held.weights / held.weights.sum()
    errors = []
    for sharpness in (0.25, 0.4, 0.63, 1.0, 1.6, 2.5, 4.0):
        chances = (scores * sharpness).softmax(1)
        errors.append(
            (chances.square().sum(1) - 2 * chances.gather(1, labels)[:, 0] + 1).double() @ weights
        )
    return torch.stack(errors).amin(0)


@torch.no_grad()
def _spread(model: FuzzyProjection, x: Tensor) -> float:
    """How far a row's scores typically lie apart."""
    return model(x).var(1).mean().sqrt().item() + 1e-12 if len(x) else 1.0


def _choose(
    search: Search,
    fuzzifier: Fuzzifier,
    placed: Callable[[int], Fuzzifier | None],
    prototypes: int | None,
) -> Trial:
    """Grow the model for as long as the held-out rows approve."""
    best = search.best_of(fuzzifier, 1, [Freedom(f, f) for f in CLASS_FREEDOMS])
    rows = len(search.rows.x)
    # Three sets let a column's effect bend once, which is all that few rows may bear.
    if rows < FEW_ROWS and (other := placed(COARSE_SETS)) is not None:
        trial = search.best_of(other, 1, [Freedom(f, f) for f in CLASS_FREEDOMS])
        best, fuzzifier = (trial, other) if trial.error < best.error else (best, fuzzifier)
    least = best.freedom.classes
    freedoms: Sequence[float] = PROTOTYPE_FREEDOMS
    for count in PROTOTYPE_COUNTS if prototypes is None else [prototypes] * (prototypes > 1):
        size = search.classes * count
        if prototypes is None and (
            rows < ROWS_A_PROTOTYPE * size or size * fuzzifier.out_features > MOST_WEIGHTS
        ):
            break
        trial = search.best_of(fuzzifier, count, [Freedom(max(least, f), f) for f in freedoms])
        gain = (best.error - trial.error) * len(search.held.x)
        if prototypes is not None or gain > LEAST_GAIN:
            best, freedoms = trial, (trial.freedom.prototypes / 5, trial.freedom.prototypes)
        if gain <= count * LEAST_GAIN:  # returns diminish, so still more would gain too little
            break
    if rows >= FEW_ROWS and (other := placed(FINE_SETS)) is not None:
        tighter = Freedom(*(f / 5 for f in best.freedom))
        trial = search.best_of(other, len(best.centroids), [tighter, best.freedom])
        best = trial if trial.error < best.error else best
    return best


@torch.no_grad()
def _all_alike(fuzzifier: Fuzzifier, x: Tensor) -> bool:
    first = fuzzifier(x[:1])
    return all((fuzzifier(x[at : at + 64]) == first).all() for at in range(0, len(x), 64))


def _by_frequency(fuzzifier: Fuzzifier, rows: Rows, classes: int, prototypes: int) -> Learned:
    """Equal vectors give the prototypes no way to part, so the classes' shares are added instead."""
    centroids = fuzzifier.shifts.new_ones(classes, prototypes, fuzzifier.out_features)
    projection = Projection.from_centroids(centroids)
    weights = torch.bincount(rows.labels.cpu(), rows.weights.cpu())
    projection.offsets = (weights / weights.min()).log().to(centroids)
    return Learned(FuzzyProjection(fuzzifier, projection), 0, None, 0)


def learn_projection(
    fuzzifier: Fuzzifier,
    placed: Callable[[int], Fuzzifier | None],
    rows: Rows,
    groups: np.ndarray | None,
    prototypes: int | None,
    seed: int,
    loop: Loop,
) -> Learned:
    """`placed` tries another count of sets, if any column may take one. `loop` runs the last stage.

    Labels are 0, 1, ... with none unused, and weights are positive.
    """
    classes = int(rows.labels.max()) + 1
    if _all_alike(fuzzifier, rows.x):
        return _by_frequency(fuzzifier, rows, classes, prototypes or 1)
    search = Search(rows, groups, classes, fuzzifier.out_features, seed)
    schedule = schedule_for(len(rows.x), seed + 1)
    if len(search.unseen):
        best = _choose(search, fuzzifier, placed, prototypes)
        two_epochs = 2 * len(rows.x) // schedule.batch_size
        length = max(schedule.steps * best.steps // search.schedule.steps, two_epochs)
        length *= LONGER_WITH_FEW_ROWS if len(rows.x) < FEW_ROWS else 1
        schedule = Schedule(length, schedule.batch_size, schedule.seed)
    else:  # too few rows or groups to hold any out
        start = starting_centroids(fuzzifier, rows, classes, prototypes or 1, seed)[:, :, None]
        best = Trial(math.nan, math.nan, 1.0, fuzzifier, start, Freedom(1.0, 1.0), 0)
    objective = ProjectionObjective(
        best.fuzzifier.requires_grad_(), best.centroids, rows, [best.freedom]
    )
    before, held = _spread(objective.model(), search.held.x), len(search.held.x)
    loop(objective, schedule)
    model = objective.to(rows.x.device).model()
    # Scores keep the width at which they were calibrated: training on widens them more than it proves.
    factor = best.temperature * _spread(model, search.held.x) / before
    model.projection.set_temperature(model.projection.temperature.item() * factor)
    return Learned(model, best.steps + schedule.steps, best.accuracy if held else None, held)
