"""Turning text cells into numbers, whichever way the file writes them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN")
MISSING_NUMBER = (*MISSING, "na", "nan", "NAN", "null", "NULL", "None")

SAMPLE = 256

_BLANK_GROUPING = "[ '\u00a0\u202f\u2019]"


def _number_pattern(decimal: str) -> str:
    point, group = re.escape(decimal), "," if decimal == "." else r"\."
    lakhs = rf"[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:{group}|{_BLANK_GROUPING})\d{{3}})+|{lakhs}"
    return rf"^[-+\x{{2212}}]?(?:(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"


_PATTERNS = {decimal: _number_pattern(decimal) for decimal in ".,"}


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return (
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    )


def without(cells: Any, tokens: tuple[str, ...]) -> Any:
    """Trimmed cells, with null for each of `tokens`."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(trimmed, pa.array(tokens, trimmed.type)), None, trimmed)


def _plain(column: Any) -> Any:
    """The column as float64 if Arrow can read it so, as it is or once trimmed; or else None."""
    for tidy in (lambda cells: cells, lambda cells: without(cells, MISSING_NUMBER)):
        with suppress(pa.ArrowInvalid):
            pc.cast(tidy(column[:SAMPLE]), pa.float64())  # Arrow is slow to fail on every cell
            return pc.cast(tidy(column), pa.float64())
    return None


def _count(flags: Any) -> int:
    return pc.sum(flags).as_py() or 0


@dataclass
class NumberFormat:
    """One file's decimal mark, settled by the first cells that show it."""

    decimal: str | None = "."
    point_is_likely: bool = True

    def _votes(self, columns: Iterable[Any]) -> tuple[dict[str, int], list[str]]:
        """The distinct cells that only one mark can read, and some that both can."""
        votes, doubtful = {".": 0, ",": 0}, []
        for column in columns:
            cells = pc.unique(without(column, MISSING_NUMBER)).drop_null()
            point, comma = (pc.match_substring_regex(cells, _PATTERNS[mark]) for mark in ".,")
            if 2 * _count(pc.or_(point, comma)) > len(cells):
                votes["."] += _count(pc.and_not(point, comma))
                votes[","] += _count(pc.and_not(comma, point))
                marked = pc.match_substring_regex(cells, "," if self.point_is_likely else "[.,]")
                doubtful += cells.filter(pc.and_(pc.and_(point, comma), marked))[:1].to_pylist()
        return votes, doubtful

    def settle(self, columns: Iterable[Any]) -> None:
        if self.decimal:
            return
        # A column of plain numbers has no vote for the comma, so mostly its first cells will do.
        columns = list(columns)
        votes, doubtful = self._votes(c if _plain(c) is None else c[:SAMPLE] for c in columns)
        if votes[","] or not votes["."]:
            votes, doubtful = self._votes(columns)
        if any(votes.values()):
            self.decimal = max(votes, key=votes.__getitem__)
        elif doubtful:
            raise ValueError(
                f"{doubtful[0]!r} could have a decimal mark or a thousands separator; "
                "give --decimal . or --decimal ,"
            )

    def parse(self, column: Any) -> tuple[np.ndarray, np.ndarray]:
        """The float64 values, NaN where missing, and a mask of the cells that are not numbers."""
        decimal = self.decimal or "."
        if decimal == "." and (values := _plain(column)) is not None:
            return as_numpy(values), np.zeros(len(values), bool)
        distinct = pc.unique(column)  # patterns are slow, and categories repeat
        cells, at = without(distinct, MISSING_NUMBER), as_numpy(pc.index_in(column, distinct))
        valid = pc.match_substring_regex(cells, _PATTERNS[decimal])
        grouping = _BLANK_GROUPING + ("|," if decimal == "." else r"|\.")
        plain = pc.replace_substring_regex(pc.if_else(valid, cells, None), grouping, "")
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "\u2212", "-")
        return as_numpy(pc.cast(plain, pa.float64()))[at], ~as_numpy(valid.fill_null(True))[at]


def as_numpy(column: Any) -> np.ndarray:
    return column.to_numpy(zero_copy_only=False)


def describe_cells(values: Any, rows: Any, limit: int = 5) -> str:
    """Some offending cells, for a message."""
    shown = ", ".join(
        f"{str(v)[:40]!r} in row {row}" for v, row in zip(values[:limit], rows[:limit])
    )
    return shown + (f" and {len(rows) - limit} more" if len(rows) > limit else "")
