"""What `search` does: read both sides, and match the queries a part at a time."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fuzzytorch.backend.progress import progress
from fuzzytorch.cli import options
from fuzzytorch.cli.cost_files import read_costs
from fuzzytorch.edit import Encoded, encode, search
from fuzzytorch.edit.engines import triton_device
from fuzzytorch.edit.problem import Problem
from fuzzytorch.tables.names import Lookup, listed
from fuzzytorch.tables.reader import Table
from fuzzytorch.tables.strings import as_strings, is_filled, string_column
from fuzzytorch.tables.writer import check_output, table_writer

FIRST_PART = 512
SECONDS_A_PART = 1.0
MOST_MATCHES_A_PART = 1 << 21


class Side(NamedTuple):
    encoded: Encoded
    shown: pa.Table  # the row number, the string and the kept columns

    def columns(self, role: str, rows: np.ndarray) -> dict[str, Any]:
        row, string, *kept = self.shown.take(rows).columns
        found = {f"{role}_row": row, role: string}
        for name, column in zip(self.shown.column_names[2:], kept):
            found[f"{role}_{name}" + "_kept" * (name == "row")] = column
        return found


def _kept(table: Table, asked: list[str]) -> dict[str, str]:
    """This file's spelling of those of the asked columns that it has."""
    lookup = Lookup(table.names)
    return {name: table.names[at] for name in asked if (at := lookup.position(name)) >= 0}


def _read(table: Table, asked: str | None, keep: list[str]) -> Side:
    column = string_column(table, asked, keep)
    parts, blank = [], 0
    # A wholly blank row is only spacing, unless the strings are all that the file has.
    for frame, kept in table.chunks({column: "verbatim"}, keep, keep_blank=len(table.names) == 1):
        strings = as_strings(frame[column])
        if strings.dtype == object:
            raise ValueError(f"{table.path}: column {column!r} holds lists or records, not strings")
        filled = is_filled(strings)
        blank += len(filled) - filled.sum()
        columns = [pa.array(frame.index), pa.array(strings, pa.large_string()), *kept.columns]
        parts.append(pa.table(columns, ["", "", *keep]).filter(filled))
    if blank:
        options.note(
            f"{table.path}: {blank:,} blank {'cells match' if blank > 1 else 'cell matches'} nothing."
        )
    if not sum(map(len, parts)):
        raise ValueError(f"{table.path}: it has no strings")
    shown = pa.concat_tables(parts).combine_chunks()
    with table.naming_errors():
        return Side(encode(shown.column(1)), shown)


def _arrays(found: tuple[Any, ...]) -> list[np.ndarray]:
    return [part if isinstance(part, np.ndarray) else part.numpy(force=True) for part in found]


def _matches(
    whole: Problem, part: slice, arguments: argparse.Namespace, device: Any
) -> tuple[np.ndarray, ...]:
    """(query, choice, distance) for one part of the queries."""
    alone, start = whole.a is whole.b, part.start
    if arguments.within is not None:
        # Where the direction makes no difference, each pair is listed once.
        once = alone and whole.costs.symmetric
        problem = whole.between(whole.a[part], whole.b[start:] if once else whole.b)
        i, j, distances = _arrays(search.within(problem, False, device))
        i, j = i + start, j + start * once
        wanted = j > i if once else (j != i) | (not alone)
        return i[wanted], j[wanted], distances[wanted]
    problem = whole.between(whole.a[part], whole.b)
    distances, j = _arrays(search.nearest(problem, arguments.k + alone, device))
    i = np.broadcast_to(np.arange(start, start + len(j))[:, None], j.shape)
    other = (j != i) | (not alone)
    wanted = other & (other.cumsum(1) <= arguments.k)
    return i[wanted], j[wanted], distances[wanted]


def _open(paths: list[Path], arguments: argparse.Namespace) -> Iterator[Side]:
    if len(arguments.column) > len(paths):
        raise ValueError("give --column once, or once for each file")
    columns = (arguments.column or [None]) * 2
    tables = [options.open_strings(path, arguments, column) for path, column in zip(paths, columns)]
    known = {name for table in tables for name in table.names}
    asked = options.names_in(arguments.keep, known)
    kept = [_kept(table, asked) for table in tables]
    if absent := [name for name in asked if not any(name in found for found in kept)]:
        raise ValueError(
            f"no column named {listed(absent)} to keep; the columns are {listed(sorted(known), 30)}"
        )
    for table, column, found in zip(tables, columns, kept):
        yield _read(table, column, list(dict.fromkeys(found.values())))


def search_files(arguments: argparse.Namespace) -> None:
    paths = [path for path in (arguments.queries, arguments.choices) if path]
    if arguments.out:
        check_output(arguments.out, [*paths, *filter(None, [arguments.costs])])
    costs = arguments.costs and read_costs(arguments.costs, arguments.decimal, characters=True)
    queries, *others = _open(paths, arguments)
    choices, total = others[0] if others else queries, len(queries.encoded)
    whole = Problem(
        queries.encoded,
        choices.encoded,
        costs=costs,
        device=arguments.device,
        normalize=arguments.normalize,
        cutoff=arguments.within,
    )
    device = triton_device(whole)  # no one part would repay starting a GPU
    start, size, count = 0, FIRST_PART, 0
    with table_writer(arguments.out) as write, progress(total, "queries") as bar:
        while start < total:
            began, part = time.perf_counter(), slice(start, min(start + size, total))
            i, j, distances = _matches(whole, part, arguments, device)
            write(
                pa.table(
                    queries.columns("query", i)
                    | choices.columns("choice", j)
                    | {"distance": distances}
                )
            )
            bar.update(part.stop - start)
            start, count = part.stop, count + len(i)
            quick = time.perf_counter() - began < SECONDS_A_PART and len(i) < MOST_MATCHES_A_PART
            size *= 1 + quick
    options.note(
        f"Found {count:,} pair{'s' * (count != 1)} for {total:,} string{'s' * (total != 1)}."
    )
