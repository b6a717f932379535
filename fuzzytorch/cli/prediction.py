"""Streaming a table through a model, with reading and writing overlapped with the work."""

import argparse
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
import torch

from fuzzytorch.backend.progress import progress
from fuzzytorch.backend.ranks import Ranks
from fuzzytorch.cli import options
from fuzzytorch.cli.model_input import load_estimator, open_for
from fuzzytorch.tables.names import listed
from fuzzytorch.tables.reader import Chunk
from fuzzytorch.tables.strings import is_filled
from fuzzytorch.tables.writer import check_output, table_writer

SCORES_AT_ONCE = 1 << 23


def _one_ahead[Item](items: Iterator[Item], thread: ThreadPoolExecutor) -> Iterator[Item]:
    coming = thread.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = thread.submit(next, items, None)
        yield item


def _decide(model: Any, rows: Any, proba: bool) -> dict[str, Any]:
    if not hasattr(model, "classes_"):
        return {"prediction": pa.array(model.predict(rows))}
    winners, chances = model.decide(rows, proba)
    columns = {"prediction": pa.DictionaryArray.from_arrays(winners, pa.array(model.classes_))}
    if proba:
        by_class = zip(model.classes_, chances.T.contiguous().numpy())
        columns |= {f"probability_{label}": pa.array(column) for label, column in by_class}
    return columns


def _predictions(model: Any, rows: Any, proba: bool) -> pa.Table:
    """A blank string resembles nothing, so its row stays empty."""
    if model.schema_.columns[0].kind != "verbatim":
        return pa.table(_decide(model, rows, proba))
    filled = is_filled(rows.iloc[:, 0])
    return pa.table(_decide(model, rows[filled], proba)).take(
        pa.array(filled.cumsum() - 1, mask=~filled)
    )


def predict_file(arguments: argparse.Namespace) -> None:
    ranks = Ranks.from_environment()
    if arguments.out:
        check_output(arguments.out, [arguments.model, arguments.data])
    model = load_estimator(arguments.model, ranks.device(arguments.device))
    if arguments.proba and not hasattr(model, "predict_proba"):
        raise ValueError(f"{arguments.model}: this model has no probabilities")
    table, chunks = open_for(model, arguments, arguments.keep)
    step = arguments.batch_size or SCORES_AT_ONCE // len(getattr(model, "classes_", [0])) + 1

    def results(chunk: Chunk, start: int) -> pa.Table:
        rows, kept = chunk.frame[start : start + step], chunk.kept[start : start + step]
        keep = kept.column_names
        with table.naming_errors():
            own = _predictions(model, rows[ranks.part_of(rows.shape[0])], arguments.proba)
        if clashes := [name for name in keep if name in own.column_names]:
            raise ValueError(f"cannot keep {listed(clashes)}: the output has a column of that name")
        whole = pa.concat_tables(ranks.gather(own) or [own])
        return (
            pa.table([*kept.columns, *whole.columns], keep + whole.column_names)
            if ranks.rank == 0
            else own
        )

    with ExitStack() as stack:
        stack.enter_context(ranks.connected())
        write = stack.enter_context(table_writer(arguments.out)) if ranks.rank == 0 else len
        bar = stack.enter_context(progress(table.rows, "rows", disable=ranks.rank > 0))
        reader, writer = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        stack.callback(torch.set_num_threads, threads := torch.get_num_threads())
        torch.set_num_threads(max(1, threads - 1))  # leaves a core to the reader
        writing, blank = None, 0
        for chunk in _one_ahead(chunks, reader):
            for start in range(0, chunk.frame.shape[0], step):
                output = results(chunk, start)
                if writing:
                    writing.result()
                writing = writer.submit(write, output)
                bar.update(len(output))
                blank += output["prediction"].null_count
        if writing is None:
            raise ValueError(f"{table.path}: it has no rows")
        writing.result()
    if table.skipped and table.has_header and ranks.rank == 0:
        options.note(
            f"{table.path}: skipped {table.skipped:,} blank rows; --keep an id to line up the rest."
        )
    if blank and ranks.rank == 0:
        options.note(f"{table.path}: {blank:,} rows have no string, and so no prediction.")
