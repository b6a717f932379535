"""Each kind of file as column names and a stream of Arrow batches."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fuzzytorch.tables.dialect import (
    SAMPLE_BYTES,
    SAMPLE_ROWS,
    decode,
    find_header,
    sniff,
    stray_quote,
)

BATCH_CELLS = 1 << 22
CSV_BLOCK_BYTES = 8 << 20


class Source(NamedTuple):
    names: list[str]
    batches: Callable[[list[int]], Iterator[pa.RecordBatch]]  # takes column positions
    first_row: int = 1  # what a message calls the first data row
    rows: int | None = None
    typed: bool = True  # False: every cell is text, and blank rows are only spacing
    separator: str | None = None
    named: bool = True
    stored_numbers: np.ndarray | None = None  # which of a sheet's cells were numbers


def suffix_of(path: Path) -> str:
    """In lower case, and from under any ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _stream(path: Path) -> Any:
    return pa.input_stream(str(path), compression="detect")


def _text_sample(path: Path, encoding: str | None) -> tuple[str, str]:
    with _stream(path) as stream:
        return decode(stream.read(SAMPLE_BYTES), encoding)


def _open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    marked = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    return io.TextIOWrapper(_stream(path), marked)


def _may_span_lines(batch: pa.RecordBatch) -> bool:
    texts = (np.frombuffer(column.buffers()[2] or b"", np.uint8) for column in batch.columns)
    return any(text.min(initial=255) <= ord("\r") for text in texts)


def delimited(path: Path, separator: str | None, encoding: str | None) -> Source:
    text, encoding = _text_sample(path, encoding)
    dialect = sniff(text, separator)
    fields = [str(i) for i in range(len(dialect.names))]

    has_odd_quote = text.count('"') % 2  # in the sample, which is all of most files

    @cache
    def check_quotes() -> None:
        """Arrow does not, and this is slow, so it waits for a sign of trouble."""
        with _open_text(path, encoding) as whole, suppress(UnicodeError):  # which Arrow reports
            if dialect.quoted and (row := stray_quote(whole, dialect)):
                raise ValueError(
                    f"row {row} has a quote that is not closed; remove it, or write it twice "
                    'within quotes, as in """Bob"'
                )

    def batches(positions: list[int]) -> Iterator[pa.RecordBatch]:
        if (
            not "".join(text.splitlines()[dialect.lines_to_skip :]).strip()
            and len(text) < SAMPLE_BYTES // 4
        ):
            return
        ragged = []

        def on_ragged(row: Any) -> str:
            if not row.text.replace(dialect.separator, "").strip():
                return "skip"
            ragged.append(row)
            return "error"

        reading = pyarrow.csv.ReadOptions(
            column_names=fields,
            skip_rows=dialect.lines_to_skip,
            encoding=codecs.lookup(encoding).name,
            block_size=CSV_BLOCK_BYTES,
            use_threads=False,  # or a ragged row comes without its number
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quoted and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(fields, pa.string()),
            include_columns=[fields[i] for i in positions],
        )
        try:
            with (
                _stream(path) as stream,
                pyarrow.csv.open_csv(stream, reading, parsing, converting) as reader,
            ):
                for batch in reader:
                    if has_odd_quote or _may_span_lines(batch):
                        check_quotes()
                    yield batch
        except (pa.ArrowInvalid, UnicodeError) as error:
            if not ragged or '"' in ragged[0].text:
                check_quotes()
            if ragged:
                row = ragged[0]
                raise ValueError(
                    f"row {row.number} has {row.actual_columns} cells where {row.expected_columns} "
                    f"are expected: {row.text[:80]!r}"
                ) from None
            undecodable = isinstance(error, UnicodeError) or "UTF8" in str(error)
            raise ValueError(f"{error}{'; give --encoding' if undecodable else ''}") from None

    return Source(dialect.names, batches, dialect.header_row + 1, None, False, dialect.separator)


def lines(path: Path, encoding: str | None) -> Source:
    """One string a line, with no header."""
    _, encoding = _text_sample(path, encoding)

    def batches(positions: list[int]) -> Iterator[pa.RecordBatch]:
        with _open_text(path, encoding) as text:
            while block := text.readlines(CSV_BLOCK_BYTES):
                yield pa.record_batch([[line.removesuffix("\n") for line in block]], ["0"])

    return Source(["string"], batches, typed=False, named=False)


def npy(path: Path) -> Source:
    shape = np.load(path, mmap_mode="r").shape
    if len(shape) != 2 or not shape[1]:
        raise ValueError(f"it must hold a (rows, columns) array, not one of shape {shape}")

    def batches(positions: list[int]) -> Iterator[pa.RecordBatch]:
        step = BATCH_CELLS // shape[1] + 1
        for start in range(0, shape[0], step):
            # Mapped afresh, so that pages already read do not stay resident.
            block = np.load(path, mmap_mode="r")[start : start + step]
            columns = np.ascontiguousarray(block.T[positions], block.dtype.newbyteorder("="))
            yield pa.record_batch(list(columns), [str(i) for i in positions])

    return Source([f"x{i}" for i in range(shape[1])], batches, rows=shape[0], named=False)


def workbook(path: Path) -> Source:
    """The first sheet that has anything on it, but for a cover of one line."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = (
                book.get_sheet_by_name(n, load_merged_cells=False).to_python(skip_empty_area=False)
                for n in book.sheet_names
            )
            cells: list[Any] = []
            for sheet in sheets:
                cells = sheet or cells
                if sum(any(cell != "" for cell in row) for row in sheet) > 1:
                    break
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook: {error}") from None
    rows = [
        [str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in row]
        for row in cells
    ]
    header = find_header(rows[:SAMPLE_ROWS])

    def batches(positions: list[int]) -> Iterator[pa.RecordBatch]:
        columns = [pa.array([row[i] for row in rows[header + 1 :]], pa.string()) for i in positions]
        yield pa.record_batch(columns, [str(i) for i in positions])

    stored = np.array([[isinstance(c, float) for c in row] for row in cells[header + 1 :]], bool)
    return Source(rows[header], batches, header + 2, typed=False, stored_numbers=stored)
