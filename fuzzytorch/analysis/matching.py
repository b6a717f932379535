"""Matching classes across groups, such as emotions across cultures."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor

from fuzzytorch.analysis import cosines
from fuzzytorch.analysis.group_match import GroupMatch
from fuzzytorch.analysis.resampling import Cells, Draw
from fuzzytorch.analysis.vectors import Vectors, split_keys
from fuzzytorch.backend.choice import Device
from fuzzytorch.estimators import inputs
from fuzzytorch.tables.names import listed
from fuzzytorch.training.splits import seed_from

MOST_CENTROIDS = 2000
SPLITS, FOLDS = 50, 10
LEVEL = 0.95
# A resample of the usual size adds so much noise that weak cosines shrink, and their spread with them.
OVERSAMPLING = 2


def _scores(every: Iterable[Tensor], pairs: Tensor) -> cosines.Scores:
    parts = [cosines.scores(cosines.centred_cosines(sums), pairs) for sums in every]
    return cosines.Scores(*map(torch.cat, zip(*parts)))


def _p_value(
    cells: Cells, draw: Draw | None, rounds: int, pairs: Tensor, sign: int = 1
) -> float | None:
    """The chance of a `same` this high, or with a negative `sign` this low."""
    if draw is None:
        return None
    every = chain([cells.observed()], cells.rounds(draw, rounds))
    same = sign * _scores(every, pairs).same
    return (~(same < same[0] - 1e-6)).sum().item() / len(same)


def _half_widths(
    cells: Cells, rounds: int, pairs: Tensor, observed: Tensor
) -> tuple[dict[str, float], np.ndarray]:
    """Of the intervals for the overall scores, and for each (group, other group, class).

    They are centred on the estimate: percentiles would sit too low, as each resample adds noise.
    """
    overall, moments = [], observed.new_zeros(3, *observed.shape[1:4])
    for sums in cells.rounds(partial(cells.bootstrap, times=OVERSAMPLING), rounds):
        found = cosines.centred_cosines(sums)
        overall.append(torch.stack(cosines.scores(found, pairs)[1:3]))
        shift = found.diagonal(0, 3, 4) - observed.diagonal(0, 3, 4)
        moments += torch.stack([(~shift.isnan()).sum(0), shift.nansum(0), shift.square().nansum(0)])
    count, total, squares = moments
    variances = OVERSAMPLING * (squares - total**2 / count).clamp(min=0) / (count - 1)
    freedom = np.maximum(np.minimum.outer(cells.sizes, cells.sizes) - 1, 1)[..., None]
    same, different = torch.cat(overall, 1).cpu().numpy() * OVERSAMPLING**0.5
    # Larger resamples would stay at an accuracy of 1.
    accuracy = _scores(cells.rounds(cells.bootstrap, rounds), pairs).accuracy.cpu().numpy()
    spreads = pd.DataFrame({"accuracy": accuracy, "same": same, "different": different}).std()
    reach = partial(stats.t.ppf, (1 + LEVEL) / 2)
    widths = spreads * reach(max(len(cells.homes) - len(cells.sizes), 1))
    return widths.to_dict(), variances.sqrt().cpu().numpy() * reach(freedom)


def _ceiling(cells: Cells, usable: Tensor) -> tuple[float, float]:
    """How well half of a group matches its other half; the cosine by Spearman and Brown's correction."""
    found, across = [], torch.tensor([[False, True], [True, False]], device=usable.device)
    for sums in cells.rounds(cells.halves, SPLITS):
        twins = sums[:, usable].unflatten(0, (-1, 2)).transpose(1, 2).flatten(0, 1)
        found.append(torch.stack(cosines.scores(cosines.centred_cosines(twins), across)[:2]))
    accuracy, same = torch.cat(found, 1).nanmean(1).tolist()
    return accuracy, 2 * same / (1 + same) if same > 0 else same


def _left_out_accuracy(
    vectors: Vectors, cells: Cells, groups: np.ndarray, classes: np.ndarray, people: np.ndarray
) -> np.ndarray:
    """Of the closed form, on each group, from the other groups' rows of other subjects."""
    right, folds = np.zeros(len(cells.sizes)), 1 if cells.nested else FOLDS
    folded = cells.random.permutation(people.max() + 1) % folds
    for fold in range(folds):
        known = cells.nested | (folded[cells.subjects] != fold)
        sums = cells.totals(None, known[None])[0].double()
        directions = torch.nn.functional.normalize((sums.sum(0) - sums)[..., :-1], dim=2).float()
        tested = np.flatnonzero(folded[people] == fold)
        for group, places in pd.Series(tested).groupby(groups[tested]).indices.items():
            for part, block in vectors.chunks(vectors.x[rows := tested[places]]):
                found = (block @ directions[group].T).argmax(1).cpu().numpy()
                right[group] += (found == classes[rows[part]]).sum()
    return np.where(cells.sizes > 1, right / np.bincount(groups), np.nan)


@torch.no_grad()
def match_groups(
    X: Any,
    y: Any,
    by: Any,
    subjects: Any = None,
    *,
    sets: Any = "auto",
    shape: Any = "triangle",
    categorical: Any = None,
    bootstrap: int = 1000,
    permutations: int = 1000,
    device: Device = "auto",
    random_state: Any = 0,
) -> GroupMatch:
    """Compare each group's class centroids with every other group's, on the same fuzzy sets.

    `y`, `by` and `subjects` have a value for each row, or name columns of X. With no `subjects`,
    each row is one. `sets`, `shape` and `categorical` are as for `FuzzyProjectionClassifier`; by
    default a column with a few values gets a set for each. 0 rounds leaves out the intervals or tests.
    """
    if not all(
        isinstance(n, int | np.integer) and (n == 0 or n >= 10) for n in (bootstrap, permutations)
    ):
        raise ValueError("bootstrap and permutations must each be 0, or 10 or more")
    table, (y, by, subjects) = split_keys(X, y=y, by=by, subjects=subjects)
    labels = inputs.encode_labels(inputs.check_targets(y, len(table)))
    groups, names = pd.factorize(by, sort=True)
    if len(names) < 2:
        raise ValueError(f"there is only one group, {listed(names)}; matching needs at least two")
    if len(names) * len(labels.classes) > MOST_CENTROIDS:
        raise ValueError(
            f"{len(names):,} groups of {len(labels.classes):,} classes pass the limit of "
            f"{MOST_CENTROIDS:,} centroids; match_individuals has none"
        )
    vectors = Vectors(table, sets, shape, categorical, device)
    people = np.arange(len(table)) if subjects is None else pd.factorize(subjects)[0]
    seed = seed_from(random_state)
    cells = Cells(vectors, groups, labels.codes, people, seed)
    usable = torch.from_numpy(cells.sizes > 1).to(vectors.device)
    sums = cells.observed()
    pairs = (
        usable & usable[:, None] & ~torch.eye(len(names), dtype=torch.bool, device=usable.device)
    )
    known = (sums * usable[:, None, None]).double()
    centred, raw = cosines.centred_cosines(known), cosines.raw_cosines(known)
    observed = cosines.scores(centred, pairs)
    if observed.accuracy.isnan().item():
        raise ValueError(
            "matching needs two groups, each with two or more subjects, that share two "
            "classes whose rows differ"
        )
    widths, each = (
        _half_widths(cells, bootstrap, pairs, centred)
        if bootstrap
        else ({}, np.full(centred.shape[1:4], np.nan))
    )
    p_value = difference = used = None
    if permutations:
        p_value = _p_value(cells, cells.shuffled_classes(), permutations, pairs)
        if cells.nested:
            used = cells.comparable_rows()
            alike = (
                cells if used.all() else Cells(vectors, groups, labels.codes, people, seed, used)
            )
            difference = _p_value(alike, alike.shuffled_groups(), permutations, pairs, -1)
    means, present = cosines.centroids(known[0])
    figures: dict[str, Any] = {name: float(score) for name, score in observed._asdict().items()}
    figures |= zip(
        ("raw_accuracy", "raw_same", "raw_different"), map(float, cosines.scores(raw, pairs))
    )
    figures |= zip(("ceiling_accuracy", "ceiling_same"), _ceiling(cells, usable))
    return GroupMatch(
        np.asarray(names),
        labels.classes,
        cells.sizes,
        centred[0].transpose(1, 2).cpu().numpy(),
        raw[0].transpose(1, 2).cpu().numpy(),
        **figures,
        widths=widths,
        similarity_widths=each,
        p_value=p_value,
        difference_p_value=difference,
        permutations=permutations,
        difference_rows=None if used is None else np.bincount(groups, used) / np.bincount(groups),
        crossed=not cells.nested,
        left_out_accuracy=pd.Series(
            _left_out_accuracy(vectors, cells, groups, labels.codes, people), np.asarray(names)
        ),
        centroids=means.masked_fill(~present[..., None], torch.nan).cpu().numpy(),
        set_names=vectors.names,
    )
