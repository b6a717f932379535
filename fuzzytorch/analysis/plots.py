"""Matplotlib figures. None touches pyplot's state; show one in a notebook, or call `savefig`."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from fuzzytorch.fuzzy import Partition

FOR, AGAINST, GREY = "#1f5fa8", "#c4551b", "#d5dae1"
MOST_CELLS_NUMBERED = 16
LONGEST_ON_A_GRID, INCHES_A_LETTER = 30, 0.07


def _widths(text: str) -> np.ndarray:
    """Running totals, in Latin letters."""
    return np.cumsum([0, *(2 if east_asian_width(c) in "WF" else 1 for c in text)])


def plain(text: Any, most: int = 42, lines: int = 1) -> str:
    """Short enough for an axis, and never read as mathematics. Long names mostly differ at their ends."""
    text = "".join(c if c.isprintable() else " " for c in str(text))
    widths, room = _widths(text), most * lines
    if widths[-1] > room:
        start, end = widths.searchsorted([0.4 * room, widths[-1] - 0.6 * room + 2])
        text = f"{text[:start]}…{text[end:]}"
    if lines > 1 and text:
        text = textwrap.fill(text, most * len(text) // _widths(text)[-1])
    return text.replace("$", r"\$")


def _room_for(names: Sequence[Any]) -> float:
    """Inches that a grid's labels take."""
    return INCHES_A_LETTER * max(_widths(plain(name, LONGEST_ON_A_GRID))[-1] for name in names)


def panels(count: int, across: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    across = min(across, count)
    down = -(-count // across)
    figure = Figure((width * across, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, i + 1) for i in range(count)]


def bars(names: Sequence[Any], values: Any, measure: str) -> Figure:
    figure, (axes,) = panels(1, 1, 8.5, 1 + 0.26 * len(names))
    values = np.asarray(values, float)
    beyond = 1.5 * abs(values[np.isfinite(values)]).max(initial=0) or 1.0
    names = [f"{name} (infinite)" if np.isinf(v) else name for name, v in zip(names, values)]
    axes.barh(
        range(len(names)), values.clip(-beyond, beyond), color=np.where(values < 0, AGAINST, FOR)
    )
    axes.set_yticks(range(len(names)), [plain(name, 54) for name in names])
    axes.set(xlabel=plain(measure, 48, 3), ylim=(len(names) - 0.4, -0.6))
    axes.axvline(0, color="black", linewidth=0.6)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return figure


def draw_grid(
    axes: Any,
    values: np.ndarray,
    rows: Sequence[Any],
    columns: Sequence[Any],
    span: tuple[float, float],
    digits: int = 2,
) -> Any:
    """Cells that are not available are grey."""
    colours = colormaps["RdBu" if span[0] == -1 else "Blues"].with_extremes(bad="#bbbbbb")
    image = axes.imshow(
        values, colours, vmin=span[0], vmax=span[1], aspect="auto", interpolation="none"
    )
    size = 9 if max(values.shape) <= 20 else 7
    upright = max(len(str(name)) for name in columns) <= 2
    every = max(values.shape) // 50 + 1
    axes.set_yticks(
        range(0, len(rows), every),
        [plain(name, LONGEST_ON_A_GRID) for name in rows[::every]],
        size=size,
    )
    axes.set_xticks(
        range(0, len(columns), every),
        [plain(name, LONGEST_ON_A_GRID) for name in columns[::every]],
        size=size,
    )
    if not upright:
        for label in axes.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")
    for (i, j), value in np.ndenumerate(
        values if max(values.shape) <= MOST_CELLS_NUMBERED else np.zeros((0, 0))
    ):
        text = "n/a" if np.isnan(value) else f"{value:z.{digits}f}"
        dark = abs(value) > 0.4 * max(span[0], 0) + 0.6 * span[1]
        axes.text(
            j,
            i,
            text,
            ha="center",
            va="center",
            size=8 if max(values.shape) <= 10 else 6.5,
            color="white" if dark else "black",
        )
    return image


def grid(
    values: np.ndarray,
    rows: Sequence[Any],
    columns: Sequence[Any],
    span: tuple[float, float],
    titles: tuple[str, str, str],
) -> Figure:
    """`titles` are those of the rows, the columns and the colours."""
    figure, (axes,) = panels(
        1,
        1,
        min(3 + 0.38 * len(columns), 9) + _room_for(rows),
        min(max(1.6 + 0.33 * len(rows), 3), 8) + 0.7 * _room_for(columns),
    )
    figure.colorbar(draw_grid(axes, values, rows, columns, span), label=titles[2], shrink=0.8)
    axes.set(ylabel=plain(titles[0]), xlabel=plain(titles[1]))
    return figure


def count_grids(confusions: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """By title: the labels, and the counts of each true label by its prediction."""
    labels = max((labels for labels, _ in confusions.values()), key=len)
    side, room = 2.7 if len(labels) <= 5 else 4.2, _room_for(list(labels))
    across = max(int(10.5 // (side + room)), 1)
    figure, all_axes = panels(len(confusions), across, side + room, side + 0.7 * room)
    for axes, (title, (labels, counts)) in zip(all_axes, confusions.items()):
        draw_grid(axes, counts.astype(float), list(labels), list(labels), (0, counts.max()), 0)
        axes.set_title(plain(title, int(10 * side), 3), size=10)
        axes.set(xlabel="predicted", ylabel="true")
    return figure


def memberships(
    names: Sequence[str],
    before: Sequence[Partition],
    after: Sequence[Partition],
    values: Sequence[np.ndarray],
) -> Figure:
    """Each column's sets as they began (dashed) and as they are, over a histogram of its values."""
    figure, all_axes = panels(len(names), 3, 3.3, 2.3)
    for axes, name, start, end, data in zip(all_axes, names, before, after, values):
        data = data[np.isfinite(data)]
        cores = [edge for column in (start, end) for s in column.sets for edge in (s.left, s.right)]
        seen = [*cores, *(np.quantile(data, [0.01, 0.99]) if len(data) else [])]
        pad = 0.08 * (np.ptp(seen) or abs(seen[0]) or 1)
        x = np.linspace(min(seen) - pad, max(seen) + pad, 200)
        counts, edges = np.histogram(data, 30, (x[0], x[-1]))
        axes.stairs(counts / counts.max(initial=1), edges, fill=True, color=GREY)
        colours = colormaps["viridis"](np.linspace(0, 0.75, len(end.sets)))
        for column, style in (
            (start, {"linestyle": "--", "linewidth": 0.8}),
            (end, {"linewidth": 1.6}),
        ):
            for grades, colour in zip(column.grades(x), colours):
                axes.plot(x, grades, color=colour, **style)
        for i in sorted({0, len(end.sets) - 1}):
            axes.text(
                end.sets[i].centre,
                1.04,
                plain(end.names[i], 14),
                ha="center",
                size=8,
                color=colours[i],
            )
        axes.set_title(plain(name, 34, 2), size=10)
        axes.set(ylim=(0, 1.17), yticks=[0, 0.5, 1])
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params("x", nbins=5)
    return figure


def margin_histogram(scores: np.ndarray, negative: Any, positive: Any) -> Figure:
    figure, (axes,) = panels(1, 1, 7.5, 2.6)
    low, high = np.quantile(scores, [0.005, 0.995])
    axes.axvspan(-1, 1, color=GREY)
    axes.hist(scores, 60, range=(min(low, -1.5), max(high, 1.5)), color=FOR)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(
        xlabel=f"score: {plain(negative, 24)} below 0, {plain(positive, 24)} above; the margin is grey",
        ylabel="rows",
    )
    axes.spines[["top", "right"]].set_visible(False)
    return figure
