"""Resampling whole subjects. A *cell* is one subject's rows of one class in one group."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fuzzytorch.analysis.vectors import Vectors

NUMBERS_AT_ONCE = 1 << 22
ROW_COUNT_LEVELS, MOST_TRIES = 4, 12
FEWEST_MOVING = 10  # cells, unless that is most of them; fewer have too few arrangements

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
        used: Any = slice(None),
    ) -> None:
        """Only the rows that are `used` count."""
        self.shape = (int(groups.max()) + 1, int(classes.max()) + 1)
        people = int(subjects.max()) + 1
        keys, owners = np.unique(
            ((groups * self.shape[1] + classes) * people + subjects)[used], return_inverse=True
        )
        self.owners = np.full(len(groups), len(keys))
        self.owners[used] = owners
        self.slots, self.subjects = np.divmod(keys, people)
        self.groups, self.classes = np.divmod(self.slots, self.shape[1])
        self.sums = vectors.sums(self.owners, len(keys) + 1)[:-1]
        self.random = np.random.default_rng(seed)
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

    def observed(self) -> Tensor:
        return self.totals(None, np.ones((1, len(self.slots))))

    def rounds(self, draw: Draw, count: int) -> Iterator[Tensor]:
        slots = self.shape[0] * self.shape[1]
        step = NUMBERS_AT_ONCE // max(len(self.slots), slots * max(slots, self.sums.shape[1])) + 1
        for start in range(0, count, step):
            yield self.totals(*draw(min(step, count - start)))

    def _strata(self) -> np.ndarray:
        return self.homes if self.nested else np.zeros_like(self.homes)

    def bootstrap(self, rounds: int, times: int = 1) -> tuple[None, np.ndarray]:
        """Counts a group as one subject smaller, which makes up for the bootstrap's low variance."""
        strata = self._strata()
        order, sizes = strata.argsort(kind="stable"), np.bincount(strata)
        places = np.repeat(np.arange(len(sizes)), times * np.maximum(sizes - 1, sizes > 0))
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

    def _exchanging(self, units: np.ndarray, parts: np.ndarray, blocks: np.ndarray) -> Draw | None:
        """Units of one block that have the same parts change places, part for part.

        Each array has an entry for each cell. None if too few could move to another total.
        """
        units = pd.factorize(units)[0]
        by_unit = np.lexsort((parts, units))
        starts = np.searchsorted(units[by_unit], np.arange(units.max() + 1))
        marks = self.random.integers(1 << 48, size=parts.max() + 1)[parts[by_unit]]
        kinds = pd.factorize(np.add.reduceat(marks, starts) + blocks[by_unit[starts]])[0]
        moving = pd.Series(self.slots).groupby([kinds[units], parts]).transform("nunique") > 1
        if moving.sum() < min(FEWEST_MOVING, len(moving) / 2):
            return None
        places = by_unit.argsort() - starts[units]
        return lambda rounds: (
            by_unit[starts[_shuffled_within(kinds, rounds, self.random)[:, units]] + places],
            None,
        )

    @cached_property
    def _with_several_classes(self) -> np.ndarray:
        """Which cells belong to a subject who has more than one class in some group."""
        repeated = pd.Series(self.subjects * self.shape[0] + self.groups).duplicated()
        return np.isin(self.subjects, self.subjects[repeated])

    def shuffled_classes(self) -> Draw | None:
        """Within each subject, or else among those with one class; alike in all of a subject's groups."""
        several = self._with_several_classes
        units = self.subjects * self.shape[1] + self.classes * several
        return self._exchanging(units, self.groups, np.where(several, self.subjects, -1))

    def shuffled_groups(self) -> Draw | None:
        """Subjects who have the same classes change places."""
        return self._exchanging(self.subjects, self.classes, np.zeros_like(self.subjects))

    def _comparable_counts(self, counts: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each cell's rows, thinned to those of its rank in the sparsest of the `groups`."""
        cells = np.flatnonzero(np.isin(self.groups, groups))
        cells = cells[
            np.lexsort((self.random.random(len(cells)), counts[cells], self.slots[cells]))
        ]
        slots, starts, sizes = np.unique(self.slots[cells], return_index=True, return_counts=True)
        levels = np.arange(ROW_COUNT_LEVELS)
        least = np.full((self.shape[1], len(levels)), counts.max())
        edges = starts[:, None] + sizes[:, None] * levels // len(levels)
        np.minimum.at(least, slots % self.shape[1], counts[cells[edges]])
        common = np.bincount(slots % self.shape[1], minlength=self.shape[1]) == len(groups)
        if common.sum() > 1 and self._with_several_classes[cells].any():
            least[~common] = 0
        ranks, kept = np.arange(len(cells)) - starts.repeat(sizes), np.zeros_like(counts)
        kept[cells] = least[self.classes[cells], ranks * len(levels) // sizes.repeat(sizes)]
        return kept

    def comparable_rows(self) -> np.ndarray:
        """Which rows to use, so that how much a group's subjects gave does not set them apart.

        Fewer rows make a noisier cell. The smallest groups are left out if they would cost more than they add.
        """
        counts = np.bincount(self.owners)
        groups = np.bincount(self.groups, counts).argsort(kind="stable")
        groups = groups[self.sizes[groups] > 1]
        left_out = np.unique(np.geomspace(1, len(groups) - 1, MOST_TRIES).round().astype(int)) - 1
        kept = max(
            (self._comparable_counts(counts, groups[count:]) for count in left_out),
            key=lambda thinned: np.sqrt(thinned).sum(),
        )
        turns = pd.Series(self.random.random(len(self.owners))).groupby(self.owners).rank()
        return turns.to_numpy() <= kept[self.owners]
