"""What the explanations of one prediction share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fuzzytorch.analysis.report import Report
from fuzzytorch.tables.names import position_of
from fuzzytorch.tables.schema import Column

MOST_BARS = 12
EXAMPLES = 3
LATEST_SECOND = 1e12


@dataclass(frozen=True, repr=False)
class Reasons:
    """Why a row's class beats another. The `contribution` column sums exactly to `margin`."""

    prediction: Any
    against: Any
    margin: float
    contributions: pd.DataFrame  # reason, value, contribution: the largest first

    @classmethod
    def of(
        cls,
        prediction: Any,
        against: Any,
        reasons: Sequence[str],
        values: Sequence[Any],
        amounts: np.ndarray,
    ) -> "Reasons":
        frame = pd.DataFrame(
            {"reason": reasons, "value": pd.Series(values, dtype=object), "contribution": amounts}
        )
        return cls(
            prediction,
            against,
            float(amounts.sum()),
            frame.iloc[np.argsort(-abs(amounts), kind="stable")].reset_index(drop=True),
        )

    @property
    def verdict(self) -> str:
        if self.against is None:
            return f"predicted {self.margin:.4g}"
        return f"{self.prediction} rather than {self.against}, by {self.margin:.3g}"

    def largest(self, count: int = MOST_BARS) -> pd.DataFrame:
        """With all the others as one last row."""
        first, rest = self.contributions[:count], self.contributions["contribution"][count:]
        others = pd.DataFrame(
            {"reason": [f"the other {len(rest):,}"], "value": [""], "contribution": [rest.sum()]}
        )
        return pd.concat([first, others], ignore_index=True) if len(rest) else first

    def plot(self) -> Any:
        from fuzzytorch.analysis.plots import bars

        shown = self.largest()
        names = [
            f"{reason} ({value})" if value != "" else reason
            for reason, value in zip(shown["reason"], shown["value"])
        ]
        return bars(
            names,
            shown["contribution"],
            "contribution"
            if self.against is None
            else f"for {self.prediction}, against {self.against}",
        )

    def add_to(self, page: Report, name: Any) -> None:
        page.heading(f"Row {name}: {self.verdict}", 3).figure(self.plot(), "Contributions").table(
            self.largest(100), folded=True
        )

    def __repr__(self) -> str:
        return (
            f"{self.verdict}\n{self.largest().to_string(index=False, float_format='{:.3f}'.format)}"
        )


def value_text(column: Column, value: float) -> str:
    if np.isnan(value):
        return "missing"
    if column.kind == "time" and abs(value) < LATEST_SECOND:
        return str(np.datetime64(round(value), "s")).removesuffix("T00:00:00").replace("T", " ")
    return "" if column.categories else f"{value:.6g}"


def rival(classes: np.ndarray, scores: np.ndarray, winner: int, against: Any) -> int:
    """The position of the class asked for, or of the runner-up."""
    if against is None:
        return next(int(c) for c in np.argsort(-scores, kind="stable") if c != winner)
    return position_of("class", against, classes)


def row_names(X: Any, count: int) -> Any:
    return list(X.index) if isinstance(X, pd.DataFrame | pd.Series) else range(count)


def checked_position(position: int, count: int) -> int:
    if not -count <= position < count:
        raise ValueError(f"there is no row {position}: the explanation was given {count:,} rows")
    return position % count


def examples(predictions: np.ndarray, rows: Sequence[int] | None) -> Sequence[int]:
    """Those asked for, or the first row of each of the first few predictions."""
    return (
        np.sort(np.unique(predictions, return_index=True)[1])[:EXAMPLES].tolist()
        if rows is None
        else rows
    )
