"""Writing files so that a failure leaves what was there before."""

import os
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"^([-+]|[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?)$"  # a lone sign, or a number


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    if path.is_dir():
        raise ValueError(f"{path}: the output is a folder")
    if not path.parent.is_dir():
        raise ValueError(f"{path}: its folder does not exist")
    for source in inputs:
        if path.exists() and source.exists() and path.samefile(source):
            raise ValueError(f"{path}: the output would overwrite an input")
        if (
            source.is_dir()
            and path.suffix.lower() == ".parquet"
            and path.resolve().is_relative_to(source.resolve())
        ):
            raise ValueError(f"{path}: the output would become part of the input folder")


@contextmanager
def atomically(path: str | Path) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` only once it is complete and on disk."""
    path = Path(path)
    check_output(path)
    if path.exists() and not path.is_file():  # a pipe or device cannot be replaced
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(f"{path}: could not be written: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)


def _csv_cells(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = (
            pa.chunked_array([column]).combine_chunks()
            if isinstance(column, pa.Array)
            else column.combine_chunks()
        )
        return _csv_cells(column.dictionary).take(column.indices).fill_null("")
    cells = column.cast(pa.string())
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        runs = pc.and_not(
            pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS)
        )
        cells = pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        cells = pc.if_else(pc.match_substring_regex(cells, '[",;\t\r\n]'), quoted, cells)
    return cells.fill_null("")


def _csv_lines(columns: Iterable[Any]) -> bytes:
    """Quoted only where needed, which Arrow's own writer cannot do."""
    lines = pc.binary_join_element_wise(*map(_csv_cells, columns), ",")
    lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # readers would skip an empty line
    lines = pa.chunked_array([lines]) if isinstance(lines, pa.Array) else lines
    whole = pa.ListArray.from_arrays([0, len(lines)], lines.combine_chunks())
    return pc.binary_join(whole, "\n")[0].as_buffer().to_pybytes() + b"\n" if len(lines) else b""


def _as_first_rows(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """In the types that a Parquet file was begun with."""
    columns = []
    for field, column in zip(schema, table.columns):
        try:
            columns.append(column.cast(field.type))
        except pa.ArrowException:
            raise ValueError(
                f"column {field.name!r} changes from {field.type} to {column.type}; write CSV instead"
            ) from None
    return pa.table(columns, schema=schema)


@contextmanager
def table_writer(path: Path | None) -> Iterator[Callable[[pa.Table], None]]:
    """A function that appends rows: to CSV or Parquet by extension, or to standard output.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    name = path.name.lower() if path else ".csv"
    if not name.endswith((".csv", ".csv.gz", ".parquet")):
        raise ValueError(f"{path}: the output must end in .csv, .csv.gz or .parquet")
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomically(path)) if path else sys.stdout.buffer
        if name.endswith(".gz"):
            import gzip

            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file))
        writer: Any = None

        def write(table: pa.Table) -> None:
            nonlocal writer
            if name.endswith(".parquet"):
                writer = writer or stack.enter_context(
                    pyarrow.parquet.ParquetWriter(file, table.schema, store_schema=False)
                )
                writer.write_table(_as_first_rows(table, writer.schema))
                return
            if writer is None:
                if nested := [
                    field.name for field in table.schema if pa.types.is_nested(field.type)
                ]:
                    raise ValueError(f"column {nested[0]!r} holds lists or records; write Parquet")
                writer = file
                file.write(_csv_lines(pa.array([name]) for name in table.column_names))
            file.write(_csv_lines(table.columns))

        yield write
        file.flush()


def write_frame(frame: Any, path: Path | None) -> None:
    with table_writer(path) as write:
        write(pa.Table.from_pandas(frame, preserve_index=False))
