"""Pen strokes and chain codes as strings of line segments."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from torch import Tensor

from fuzzytorch.edit.costs import Costs
from fuzzytorch.edit.encoding import Attributed

SEGMENT = "-"
SEGMENTS = 32
FREEMAN = (0, 45, 90, 135, 180, 225, 270, 315)  # degrees anticlockwise from east, by digit
LONGEST_STEP = 1.4143

Diagonals = Literal["auto", "odd", "even", "each"]


def segment_costs(length: float = 8.0, angle: float = 1.0, turn: float = 0.5) -> Costs:
    """Costs for segments, whose length l is a share of the whole and whose angle is a.

    A substitution costs `length |l - l'| + angle d(a, a')`, where d is 0 for equal and 1 for
    opposite directions. An insertion or deletion costs `length l + turn d(a, preceding a)`.
    """
    return Costs(
        0, 0, 0, attribute_weights=[length, angle], size_weights=[length, 0], turn_weights=[0, turn]
    )


def _points(row: int, stroke: Any) -> np.ndarray:
    try:
        if isinstance(stroke, str):
            stroke = [pair.replace(",", " ").split() for pair in stroke.split(";") if pair.strip()]
        elif (
            isinstance(stroke, np.ndarray) and stroke.dtype == object
        ):  # as Arrow gives nested lists
            stroke = stroke.tolist()
        points = np.array(stroke.numpy(force=True) if isinstance(stroke, Tensor) else stroke, float)
    except (TypeError, ValueError):
        points = np.zeros(0)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points) or not np.isfinite(points).all():
        raise ValueError(
            f"row {row}: points must be finite (x, y) pairs or 'x y;x y;...', not {stroke!r:.60}"
        )
    return points


def _straightened(steps: np.ndarray) -> np.ndarray:
    """With each run of steps in one direction as one."""
    moves = steps @ [1, 1j]
    bends = np.abs(np.angle(moves[1:] / moves[:-1])) > 1e-9
    return np.add.reduceat(steps, np.flatnonzero(np.r_[True, bends]))


def _from_fixed_start(steps: np.ndarray) -> np.ndarray:
    """The same closed outline, begun at the corner that lies farthest up and to the left."""
    corners = np.cumsum(steps, 0) - steps
    # A slant that no grid or regular polygon shares, so that only a revisited corner can tie.
    reach = corners @ [-0.6180339887, 1.0]
    tied = np.flatnonzero(reach >= reach.max() - 1e-9 * np.abs(steps).sum())
    turns = (_straightened(np.roll(steps, -start, 0)) for start in tied)
    return min(turns, key=lambda turned: (turned / np.abs(steps).sum()).round(9).tolist())


def _segments(steps: np.ndarray, count: int | None, closed: bool) -> Attributed:
    if count is not None and count < 1:
        raise ValueError(f"count must be None or at least 1, not {count}")
    steps = np.r_[steps, -steps.sum(0, keepdims=True)] if closed else steps
    steps = steps[np.hypot(*steps.T) > 1e-12 * np.abs(steps).max(initial=0)]
    if not len(steps):
        return Attributed("", np.zeros((0, 2)), (None, 360))
    steps = _from_fixed_start(steps) if closed else steps
    corners = np.cumsum(np.r_[[[0, 0]], _straightened(steps) if count is None else steps], 0)
    if count is not None:
        along = np.r_[0, np.hypot(*steps.T).cumsum()]
        corners = np.stack(
            [np.interp(np.linspace(0, along[-1], count + 1), along, c) for c in corners.T], 1
        )
    x, y = np.diff(corners, axis=0).T
    lengths = np.hypot(x, y)
    attributes = np.c_[lengths / (lengths.sum() or 1), np.degrees(np.arctan2(y, x))]
    return Attributed(SEGMENT * len(x), attributes, (None, 360))


def _many(items: Any, what: str) -> Any:
    if isinstance(items, str) or (getattr(items, "ndim", 0) == 2 and what == "strokes"):
        raise TypeError(f"expected a list of {what}, not a lone one")
    if hasattr(items, "iloc"):  # a message then gives the row as pandas names it
        return items.items()
    return enumerate(items.to_pylist() if hasattr(items, "to_pylist") else items)


def segments_from_points(
    strokes: Any, count: int | None = SEGMENTS, closed: bool = False
) -> list[Attributed]:
    """Each stroke, (points, 2) or "x y;x y;...", as segments with attributes (length share, degrees).

    The path is cut into `count` equal parts, or with None at its own corners. If `closed`, it
    returns to its first point, and where it was begun makes no difference. A dot has no segments.

    >>> segments_from_points(["0 0;3 0;3 1"], None)[0].attributes.tolist()
    [[0.75, 0.0], [0.25, 90.0]]
    """
    paths = (_points(row, stroke) for row, stroke in _many(strokes, "strokes"))
    return [_segments(np.diff(path, axis=0), count, closed) for path in paths]


def _moves(directions: Sequence[float]) -> np.ndarray:
    """(2, digits, 2): each digit's step as given, and with sides and diagonals exchanged."""
    radians = np.radians(directions)
    moves = np.c_[np.cos(radians), np.sin(radians)].round(12)
    moves /= np.abs(moves).max(1, keepdims=True)
    return np.stack([moves, moves / np.square(moves).sum(1, keepdims=True) * 2**0.5])


def _digits(codes: Any, base: int) -> Iterator[list[int]]:
    digits = {key: i for i in range(base) for key in (i, str(i))}
    for row, code in _many(codes, "chain codes"):
        try:
            yield [digits[digit] for digit in code]
        except (KeyError, TypeError):
            wanted = (
                "text, as a number loses leading zeros"
                if isinstance(code, Real)
                else f"the digits 0 to {base - 1}"
            )
            raise ValueError(f"row {row}: a chain code takes {wanted}, not {code!r:.60}") from None


def _gaps(steps: np.ndarray) -> np.ndarray:
    """Between a code's ends, in both readings."""
    return np.hypot(*steps.sum(1).T).round(6)


def diagonals_of(codes: Any) -> Diagonals:
    """Which digits are the diagonals, if most of these outlines are to close in fewer steps."""
    moves = _moves(FREEMAN)
    missing = (np.ceil(_gaps(moves[:, code]) / LONGEST_STEP) for code in _digits(codes, 8))
    return "even" if sum(np.sign(odd - even) for odd, even in missing) > 0 else "odd"


def segments_from_chain(
    codes: Any,
    count: int | None = SEGMENTS,
    closed: bool = False,
    directions: Sequence[float] = FREEMAN,
    *,
    diagonals: Diagonals = "auto",
) -> list[Attributed]:
    """As `segments_from_points`, from strings or lists of digits. Each steps to a neighbouring cell.

    Freeman's `diagonals` are the "odd" digits, and some codes' the "even". For `closed` codes, "auto"
    takes the reading in which most of them close, and "each" the one in which each closes best.
    """
    if diagonals not in get_args(Diagonals):
        raise ValueError(f"diagonals must be one of {get_args(Diagonals)}, not {diagonals!r}")
    freeman = tuple(directions) == FREEMAN
    if not freeman and diagonals != "auto":
        raise ValueError("give directions or diagonals, not both")
    moves, codes = _moves(directions), list(_digits(codes, len(directions)))
    if diagonals == "auto" and closed and freeman:
        diagonals = diagonals_of(codes)
    found = []
    for steps in (moves[:, code] for code in codes):
        exchanged = _gaps(steps).argmin() if diagonals == "each" else diagonals == "even"
        found.append(_segments(steps[int(exchanged)], count, closed))
    return found


def slope_symbols(segments: Sequence[Attributed], flat: float = 22.5) -> list[Attributed]:
    """Segments as runs of u (up), h (within `flat` degrees of horizontal) and d, with their lengths.

    >>> slope_symbols(segments_from_points(["0 0;1 1;2 3;5 3;6 0"], None))[0].symbols
    'uhd'
    """
    found = []
    for _, attributes, _ in segments:
        lengths, degrees = np.asarray(attributes).T
        rise = np.sin(np.radians(degrees))
        kinds = np.where(np.abs(rise) <= np.sin(np.radians(flat)), 0, np.sign(rise)).astype(int)
        starts = np.flatnonzero(np.diff(kinds, prepend=2))
        runs = np.add.reduceat(lengths, starts) if len(starts) else lengths
        found.append(
            Attributed("".join("hud"[kind] for kind in kinds[starts]), runs[:, None], (None,))
        )
    return found
