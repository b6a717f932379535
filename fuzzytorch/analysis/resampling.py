"""Resampling whole subjects. A *cell* is one subject's rows of one class in one group."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fuzzytorch.analysis.vectors import Vectors

NUMBERS_AT_ONCE = 1 << 22

# For some rounds: which cell stands in each cell's place, and with what weight.
Draw = Callable[[int], tuple[np.ndarray | None, np.ndarray | None]]


def _shuffled_within(blocks: np.ndarray, rounds: int, random: np.random.Generator) -> np.ndarray:
    """(rounds, items): for each item, another of its own block, each taken once."""
    found = np.empty((rounds, len(blocks)), np.int64)
    found[:, blocks.argsort(kind="stable")] = (blocks + random.random(found.shape)).argsort(1)
    return found


class Cells:
    def __init__(
        self,
        vectors: Vectors,
        groups: np.ndarray,
        classes: np.ndarray,
        subjects: np.ndarray,
        seed: int,
    ) -> None:
        self.shape = (int(groups.max()) + 1, int(classes.max()) + 1)
        people = int(subjects.max()) + 1
        keys, owners = np.unique(
            (groups * self.shape[1] + classes) * people + subjects, return_inverse=True
        )
        self.slots, self.subjects = np.divmod(keys, people)
        self.groups, self.classes = np.divmod(self.slots, self.shape[1])
        self.sums, self.random = vectors.sums(owners, len(keys)), np.random.default_rng(seed)
        self.homes = np.zeros(people, np.int64)  # one of each subject's groups
        self.homes[self.subjects] = self.groups
        self.nested = bool((self.homes[self.subjects] == self.groups).all())
        self.sizes = np.bincount(np.unique(self.groups * people + self.subjects) // people)

    def totals(self, sources: np.ndarray | None, weights: np.ndarray | None) -> Tensor:
        """(rounds, groups, classes, sets + 1)."""
        rounds, cells = len(sources if weights is None else weights), len(self.slots)  # type: ignore[arg-type]
        sources = np.tile(np.arange(cells), rounds) if sources is None else sources
        starts = (
            np.searchsorted(self.slots, np.arange(np.prod(self.shape)))
            + cells * np.arange(rounds)[:, None]
        )
        index, offsets = (
            torch.from_numpy(a.ravel()).to(self.sums.device) for a in (sources, starts)
        )
        factors = None if weights is None else torch.from_numpy(weights.ravel()).to(self.sums)
        sums = torch.nn.functional.embedding_bag(
            index, self.sums, offsets, mode="sum", per_sample_weights=factors
        )
        return sums.view(rounds, *self.shape, -1)

    def rounds(self, draw: Draw, count: int) -> Iterator[Tensor]:
        slots = self.shape[0] * self.shape[1]
        step = NUMBERS_AT_ONCE // max(len(self.slots), slots * max(slots, self.sums.shape[1])) + 1
        for start in range(0, count, step):
            yield self.totals(*draw(min(step, count - start)))

    def _strata(self) -> np.ndarray:
        return self.homes if self.nested else np.zeros_like(self.homes)

    def bootstrap(self, rounds: int) -> tuple[None, np.ndarray]:
        """Draws one subject fewer than a group has, which makes up for the bootstrap's low variance."""
        strata = self._strata()
        order, sizes = strata.argsort(kind="stable"), np.bincount(strata)
        places = np.repeat(np.arange(len(sizes)), np.maximum(sizes - 1, sizes > 0))
        drawn = order[
            (sizes.cumsum() - sizes)[places]
            + self.random.integers(sizes[places], size=(rounds, len(places)))
        ]
        counts = np.bincount(
            (drawn + len(strata) * np.arange(rounds)[:, None]).ravel(),
            minlength=rounds * len(strata),
        )
        return None, counts.reshape(rounds, -1)[:, self.subjects]

    def halves(self, rounds: int) -> tuple[None, np.ndarray]:
        """Each round is two: a random half of each group's subjects, and the other half."""
        strata = self._strata()
        ranks = strata.argsort(kind="stable").argsort()
        first = (ranks[_shuffled_within(strata, rounds, self.random)] % 2)[:, self.subjects]
        return None, np.stack([first, 1 - first], 1).reshape(2 * rounds, -1)

    def shuffled_classes(self, rounds: int) -> tuple[np.ndarray, None]:
        """Within each subject; or among a group's subjects, for those who have only one class."""
        owners = self.subjects * self.shape[0] + self.groups
        several = pd.Series(owners).duplicated(keep=False).to_numpy()
        return _shuffled_within(
            pd.factorize(np.where(several, owners, -1 - self.groups))[0], rounds, self.random
        ), None

    def shuffled_groups(self) -> Draw:
        """Subjects who have the same classes change places."""
        by_subject = np.lexsort((self.classes, self.subjects))
        starts = np.searchsorted(self.subjects[by_subject], np.arange(len(self.homes)))
        marks = self.random.integers(1 << 48, size=self.shape[1])[self.classes[by_subject]]
        kinds = pd.factorize(np.add.reduceat(marks, starts))[0]
        places = by_subject.argsort() - starts[self.subjects]
        return lambda rounds: (
            by_subject[
                starts[_shuffled_within(kinds, rounds, self.random)[:, self.subjects]] + places
            ],
            None,
        )
