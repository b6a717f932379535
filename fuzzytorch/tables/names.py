"""Matching names and categories that may have been retyped."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

_DECIMAL_COMMA = re.compile(r"^(-?\d+),(?!\d{3}$)(\d+)$")  # but not 1,000
_TRUTHS = {"false": 0.0, "true": 1.0}


def text_of(value: Any) -> str:
    """A value as a file would show it, so that 2.0 and "2" meet."""
    if isinstance(value, Real) and not isinstance(value, bool | int) and float(value).is_integer():
        value = int(float(value))
    return unicodedata.normalize("NFC", str(value)).strip()


def folded(value: Any) -> str:
    return " ".join(text_of(value).casefold().split())


def _meaning(value: Any) -> Hashable:
    """The same for a number, a truth value or a day, however a file wrote it."""
    try:
        number = float(_DECIMAL_COMMA.sub(r"\1.\2", value) if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        text = folded(value)
        return _TRUTHS.get(text, text.removesuffix(" 00:00:00"))
    return number if abs(number) < 2**53 else folded(value)


class Lookup:
    """Finds a value among `known`: exactly, or else by a unique match that ignores spaces and case."""

    def __init__(self, known: Sequence[Any]) -> None:
        self._known, self._tables = known, {}  # type: ignore[var-annotated]

    def _table(self, key: Callable[[Any], Hashable]) -> dict[Hashable, int]:
        if key not in self._tables:
            keys = [key(value) for value in self._known]
            counts = Counter(keys)
            self._tables[key] = {k: i if counts[k] == 1 else -1 for i, k in enumerate(keys)}
        return self._tables[key]

    def position(self, value: Any) -> int:
        """-1 where there is no match, or more than one."""
        for key in (_itself, text_of, folded, _meaning):
            if (found := self._table(key).get(key(value))) is not None:
                return found
        return -1


def _itself(value: Any) -> Any:
    return value


def find_columns(wanted: Sequence[Any], present: Sequence[Any]) -> list[int]:
    lookup = Lookup(present)
    positions = [lookup.position(name) for name in wanted]
    exact = {p for name, p in zip(wanted, positions) if p >= 0 and present[p] == name}
    absent = [n for n, p in zip(wanted, positions) if p < 0 or (p in exact and present[p] != n)]
    if absent:
        raise ValueError(f"no column named {listed(absent)}; the columns are {listed(present, 30)}")
    return positions


def differing_only_in_case(values: Iterable[Any]) -> list[list[Any]]:
    groups: dict[str, list[Any]] = {}
    for value in values:
        groups.setdefault(folded(value), []).append(value)
    return [group for group in groups.values() if len(group) > 1]


def level_names(columns: Iterable[Any], levels: Iterable[Sequence[Any]]) -> list[str]:
    """Such as "pulse is high", for each level of each column; a column with none keeps its name."""
    pairs = zip(columns, levels, strict=True)
    return [text for name, own in pairs for text in [f"{name} is {v}" for v in own] or [name]]


def listed(items: Any, limit: int = 10) -> str:
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(repr(str(item)[:60]) for item in items[:limit]) + rest


def position_of(what: str, value: Any, known: np.ndarray) -> int:
    if (at := Lookup(known.tolist()).position(value)) < 0:
        raise ValueError(f"there is no {what} {value!r}; choose from {listed(known, 30)}")
    return at
