"""The result of `match_groups`, as numbers, tables, words and a report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fuzzytorch.analysis.report import NOT_AVAILABLE, Report
from fuzzytorch.tables.names import listed, position_of

MOST_TRIPLES_REPORTED = 5000


def _mean(values: np.ndarray, axis: Any) -> np.ndarray:
    return np.ma.masked_invalid(values).mean(axis).filled(np.nan)


@dataclass(frozen=True, repr=False)
class GroupMatch:
    """NaN marks what is not available: a class that a group lacks, or a group of one subject."""

    groups: np.ndarray
    classes: np.ndarray
    subjects: np.ndarray  # how many in each group
    similarity: np.ndarray  # centred cosines: [group, class, other group, other class]
    raw_similarity: np.ndarray
    accuracy: float  # the share of (group, other group, class) triples matched to the same class
    same: float  # the mean cosine to the same class in another group
    different: float  # and to the other classes there
    chance: float
    raw_accuracy: float
    raw_same: float
    raw_different: float
    ceiling_accuracy: float  # of half of a group's subjects against the other half
    ceiling_same: float  # the same for the cosine, corrected to whole groups
    widths: dict[str, float]  # half-widths of 95% intervals
    similarity_widths: np.ndarray  # [group, other group, class]
    p_value: float | None  # against: the classes have nothing to do with the rows
    difference_p_value: float | None  # against: which group a subject is in makes no difference
    difference_rows: np.ndarray | None  # the share of each group's rows that it used
    permutations: int
    crossed: bool  # whether some subjects are in several groups
    left_out_accuracy: pd.Series  # of classifying each group's rows from the other groups
    centroids: np.ndarray  # [group, class, set]
    set_names: list[str]

    def interval(self, name: str = "accuracy") -> tuple[float, float]:
        """95% bounds on what "accuracy", "same" or "different" averages in studies of this size."""
        if name not in (known := ("accuracy", "same", "different")):
            raise ValueError(f"there is no interval for {name!r}; choose from {listed(known)}")
        value, width = getattr(self, name), self.widths.get(name, np.nan)
        low, high = np.clip(
            [value - width, value + width], 0 if name == "accuracy" else -1, 1
        ).tolist()
        return low, high

    def table(self) -> pd.DataFrame:
        """A row for each class of each group against each other group."""
        g, h, c = np.indices(self.similarity_widths.shape).reshape(3, -1)
        g, h, c = (index[g != h] for index in (g, h, c))
        same = self.similarity[g, c, h, c]
        width = self.similarity_widths[g, h, c]
        rivals = self.similarity[g, c, h]
        nearest = self.classes.astype(object)[np.nan_to_num(rivals, nan=-2).argmax(1)]
        return pd.DataFrame(
            {
                "group": self.groups[g],
                "class": self.classes[c],
                "other group": self.groups[h],
                "similarity": same,
                "low": np.maximum(same - width, -1),
                "high": np.minimum(same + width, 1),
                "raw": self.raw_similarity[g, c, h, c],
                "nearest": np.where(np.isnan(rivals).all(1), None, nearest),
            }
        )

    def nearest(self, group: Any, label: Any, other: Any) -> pd.Series:
        """The other group's classes, from the most like this group's class to the least."""
        g, c, h = self._positions(group, label, other)
        return pd.Series(self.similarity[g, c, h], self.classes, name="similarity").sort_values(
            ascending=False
        )

    def differences(self, group: Any, label: Any, other: Any) -> pd.DataFrame:
        """Which sets make one class differ between two groups. `share` sums to 1 - similarity."""
        g, c, h = self._positions(group, label, other)
        if np.isnan(self.similarity[g, c, h, c]):
            raise ValueError(f"{label!r} is not available in both {group!r} and {other!r}")
        both = self.centroids[[g, h]]
        centred = both[:, c] - both[:, ~np.isnan(both).any((0, 2))].mean(1)
        unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
        columns = {
            "set": self.set_names,
            "share": (unit[0] - unit[1]) ** 2 / 2,
            "in group": centred[0],
            "in other": centred[1],
        }
        return pd.DataFrame(columns).sort_values("share", ascending=False, ignore_index=True)

    def _positions(self, group: Any, label: Any, other: Any) -> tuple[int, int, int]:
        return (
            position_of("group", group, self.groups),
            position_of("class", label, self.classes),
            position_of("group", other, self.groups),
        )

    def _across(self) -> np.ndarray:
        return np.where(
            np.eye(len(self.groups), dtype=bool)[:, None, :, None], np.nan, self.similarity
        )

    def plot_classes(self) -> Any:
        from fuzzytorch.analysis.plots import grid

        titles = "class in one group", "class in another group", "mean centred cosine"
        return grid(
            _mean(self._across(), (0, 2)), list(self.classes), list(self.classes), (-1, 1), titles
        )

    def plot_groups(self, label: Any = None) -> Any:
        """How alike one class is in each pair of groups; by default, the mean of all classes."""
        from fuzzytorch.analysis.plots import grid

        same = self.similarity.diagonal(0, 1, 3)
        values = (
            _mean(same, 2)
            if label is None
            else same[..., position_of("class", label, self.classes)]
        )
        return grid(
            values,
            list(self.groups),
            list(self.groups),
            (-1, 1) if np.nanmin(values) < 0 else (float(np.nanmin(values)) - 0.05, 1),
            ("", "", "centred cosine of the same class"),
        )

    def scores(self) -> pd.DataFrame:
        def cell(value: float, name: str, interval: bool = False) -> str:
            style = ".1%" if name == "accuracy" else "z.2f"
            bounds = " to ".join(f"{end:{style}}" for end in self.interval(name))
            return (
                NOT_AVAILABLE
                if np.isnan(value)
                else f"{value:{style}}" + f" ({bounds})" * (interval and name in self.widths)
            )

        titles = {
            "accuracy": "matched to the same class",
            "same": "cosine, same class",
            "different": "cosine, different classes",
        }
        rows = [
            (
                title,
                cell(getattr(self, name), name, True),
                cell(getattr(self, f"raw_{name}"), name),
                chance,
                cell(ceiling, name) if name != "different" else "",
            )
            for (name, title), chance, ceiling in zip(
                titles.items(),
                (f"{self.chance:.1%}", "0", "0"),
                (self.ceiling_accuracy, self.ceiling_same, 0),
            )
        ]
        return pd.DataFrame(
            rows,
            columns=[
                "",
                "centred" + " (95% interval)" * bool(self.widths),
                "raw",
                "chance",
                "split-half ceiling",
            ],
        )

    def notes(self) -> list[str]:
        notes, lone = [], self.subjects < 2
        for p, yes, no, untested in (
            (
                self.p_value,
                "The classes correspond across groups better than chance",
                "The correspondence across groups is not significant",
                "The correspondence is not tested: too few of a subject's classes are in the same groups.",
            ),
            (
                self.difference_p_value,
                "The groups differ more than random groups would, in their classes or in the general "
                "level or spread of their values",
                "The difference between the groups is not significant",
                "The difference between the groups is not tested: "
                + (
                    "some subjects are in several. If they are not the same people, give them other names."
                    if self.crossed
                    else "too few subjects have the same classes as another group's."
                ),
            ),
        ):
            if self.permutations:
                notes.append(
                    untested
                    if p is None
                    else f"{yes if p <= 0.05 else no} (permutation p = {p:.3g})."
                )
        shares = None if self.difference_rows is None else np.where(lone, 1, self.difference_rows)
        if self.difference_p_value and shares is not None and shares.min() < 0.75:
            fewest = [
                f"{shares[g]:.0%} of {self.groups[g]}"
                for g in shares.argsort()[:5]
                if shares[g] < 0.75
            ]
            notes.append(
                f"To have the same classes and rows a subject, that test used only {', '.join(fewest)}."
            )
        notes.append(
            "Classifying each group's rows from the other groups gets "
            f"{self.left_out_accuracy.mean():.1%} right, on average."
        )
        if self.crossed:
            notes.append(
                "Groups that share subjects can match above chance for that reason alone; "
                "the permutation test allows for it."
            )
        if len(self.classes) == 2:
            notes.append(
                "With two classes, centred centroids are exact opposites: both match or "
                "neither does, so read the cosine."
            )
        if lone.any():
            notes.append(f"Not available, with only one subject: {listed(self.groups[lone])}.")
        absent = [
            f"{self.classes[c]} in {self.groups[g]}"
            for g, c in np.argwhere(np.isnan(self.centroids[..., 0]) & ~lone[:, None])
        ]
        return notes + [f"Not available, with no rows: {listed(absent)}."] * bool(absent)

    def __repr__(self) -> str:
        head = f"{len(self.classes)} classes in {len(self.groups)} groups"
        return "\n".join([head, self.scores().to_string(index=False), *self.notes()])

    def report(self) -> Report:
        page = Report(f"Matching {len(self.classes)} classes across {len(self.groups)} groups")
        table = self.table()
        page.text(
            "Raw cosines of fuzzy vectors are always high, so matching uses centred ones: "
            "each centroid less its group's mean "
            "centroid. The ceiling is how well a group matches itself; its accuracy rests on "
            "half as many subjects, so it can be passed."
        ).table(self.scores())
        for note in self.notes():
            page.text(note)
        page.heading("Which classes resemble which").figure(
            self.plot_classes(), "Cosines between classes"
        )
        page.heading("Which groups resemble which").figure(
            self.plot_groups(), "Cosines between groups"
        )
        page.table(
            pd.DataFrame(
                {
                    "group": self.groups,
                    "subjects": self.subjects,
                    "accuracy when left out": self.left_out_accuracy.to_numpy(),
                }
            )
        )
        page.heading("Where a class differs most").text(
            "Mean grades are shown above or below each group's own mean."
        )
        worst = (
            table.dropna(subset="similarity")
            .sort_values("similarity", kind="stable")
            .drop_duplicates("class")[:8]
        )
        for group, label, other, similarity, *_ in worst.itertuples(index=False):
            page.heading(f"{label}: {group} and {other}, cosine {similarity:z.2f}", 3)
            page.table(
                self.differences(group, label, other)[:4].set_axis(
                    ["set", "share of the difference", f"in {group}", f"in {other}"], axis=1
                )
            )
        page.heading(
            "Every comparison" if len(table) <= MOST_TRIPLES_REPORTED else "The first comparisons"
        )
        return page.table(table[:MOST_TRIPLES_REPORTED])
