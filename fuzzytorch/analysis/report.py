"""One self-contained HTML page, in which whatever came from a user stays text."""

import base64
import io
import warnings
from html import escape
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fuzzytorch.tables.writer import atomically

MOST_ROWS_OPEN = 30
NOT_AVAILABLE = "n/a"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430 }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, h3, p { overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae1 }
div, pre { overflow-x: auto }
table { border-collapse: collapse; margin: .6rem 0; font-size: 14px }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #e4e8ed; text-align: left; vertical-align: top }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
img { max-width: 100% }
pre { background: #f4f6f8; padding: .6rem; font-size: 13px }
summary { cursor: pointer; color: #1f5fa8 }
"""


def shown(value: Any) -> str:
    if value is None or (pd.api.types.is_scalar(value) and pd.isna(value)):
        return NOT_AVAILABLE
    if isinstance(value, float | np.floating):
        return f"{value:.3f}" if 0.001 <= abs(float(value)) < 1000 or not value else f"{value:.4g}"
    return str(value)


class Report:
    def __init__(self, title: str) -> None:
        self.title, self._parts = title, [f"<h1>{escape(title)}</h1>"]

    def _add(self, tag: str, text: str) -> Self:
        self._parts.append(f"<{tag}>{escape(text)}</{tag}>")
        return self

    def heading(self, text: str, level: int = 2) -> Self:
        return self._add(f"h{level}", text)

    def text(self, text: str) -> Self:
        return self._add("p", text)

    def verbatim(self, text: str) -> Self:
        return self._add("pre", text)

    def table(self, frame: pd.DataFrame, folded: bool = False) -> Self:
        """A long table starts folded."""
        kinds = [' class="number"' * pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]

        def line(tag: str, cells: Any) -> str:
            return (
                "<tr>"
                + "".join(
                    f"<{tag}{kind}>{escape(shown(cell))}</{tag}>"
                    for kind, cell in zip(kinds, cells)
                )
                + "</tr>"
            )

        rows = "\n".join(line("td", row) for row in frame.itertuples(index=False))
        table = f"<div><table>{line('th', frame.columns)}\n{rows}</table></div>"
        if folded or len(frame) > MOST_ROWS_OPEN:
            table = f"<details><summary>Table of {len(frame):,} rows</summary>{table}</details>"
        self._parts.append(table)
        return self

    def figure(self, figure: Any, description: str) -> Self:
        import matplotlib

        svg = io.BytesIO()
        # The browser draws the text, and has fonts for scripts that Matplotlib lacks.
        with (
            matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            figure.savefig(svg, format="svg", metadata={"Date": None})
        encoded = base64.b64encode(svg.getvalue()).decode()
        self._parts.append(
            f'<p><img alt="{escape(description)}" src="data:image/svg+xml;base64,{encoded}"></p>'
        )
        return self

    def _repr_html_(self) -> str:
        return f'<iframe width="100%" height="700" srcdoc="{escape(self.html())}"></iframe>'

    def html(self) -> str:
        head = (
            f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            '<meta name="viewport" '
            f'content="width=device-width"><title>{escape(self.title)}</title><style>{_STYLE}</style>'
        )
        return (
            f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n'
            + "\n".join(self._parts)
            + "\n</body></html>\n"
        )

    def save(self, path: str | Path) -> None:
        with atomically(path) as file:
            file.write(self.html().encode(errors="replace"))
