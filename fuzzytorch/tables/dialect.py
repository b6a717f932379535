"""How a delimited file was saved: its encoding, its separator and where its header is."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from charset_normalizer import from_bytes

SEPARATORS = "\t;,|"  # a tie goes to the first: commas also turn up inside numbers
# The first that can read a file wins: by how the text looks, "≤50K" would lose to "â‰¤50K".
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SAMPLE_BYTES = 4 << 20
SAMPLE_ROWS = 200
LONGEST_CELL = 1 << 24
_PEN_POINT = re.compile(r"\s*[-+]?[\d.]+ +[-+]?[\d.]+\s*")
_QUOTED_START = r'"(?<![^\t\r\n]")[^"\t\r\n]++"'
_QUOTED_IN_PART = re.compile(_QUOTED_START + r'(?!") *+\S')
_QUOTED_WHOLE = re.compile(_QUOTED_START + r"(?![^\t\r\n])")


class Dialect(NamedTuple):
    separator: str
    lines_to_skip: int  # through the header
    header_row: int
    names: list[str]  # one for each field of a data row; "" where the header has none
    quoted: bool  # or else a quote is a character like any other


def decode(sample: bytes, encoding: str | None) -> tuple[str, str]:
    """The text at the start of a file, and its encoding."""
    if len(sample) == SAMPLE_BYTES and b"\n" in sample:  # do not end inside a character
        end = sample.rindex(b"\n") + 1
        sample = sample[: end + (sample[end : end + 1] == b"\0")]
    if encoding is None:
        possible = from_bytes(
            sample, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        if not possible:
            raise ValueError("it is not UTF-8, UTF-16 or Windows-1252 text; give --encoding")
        encoding = min((match.encoding for match in possible), key=ENCODINGS.index)
    return sample.decode(encoding).removeprefix("\ufeff"), encoding


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The first row that names most of the columns in use; those above it are titles."""
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    if not any(filled):
        raise ValueError("it is empty")
    used = max(filled, key=len)
    for index, named in enumerate(filled):
        after_saved_index = named and min(used) not in named
        complete = len(rows[index]) > max(used) and 3 * len(named) >= 2 * len(used)
        if complete or (after_saved_index and len(named) == len(used) - 1):
            return index
    return filled.index(used)


def _rows_of(lines: Iterable[str], separator: str, **options: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    return csv.reader(lines, delimiter=separator, **options)


def _is_quoted(text: str, separator: str) -> bool:
    """Tabs are often written with no quoting, and only then can a cell go on after its closing quote.

    Where most rows have a cell in quotes, such a one is more likely a slip.
    """
    if separator != "\t" or not (in_part := len(_QUOTED_IN_PART.findall(text))):
        return True
    return len(_QUOTED_WHOLE.findall(text)) > max(in_part, (len(text.splitlines()) - 1) / 2)


def stray_quote(lines: Iterable[str], dialect: Dialect) -> int | None:
    """The row of a cell that only happens to start with a quote, and so takes in what follows it.

    An inch or ditto mark may seem to close one. That shows where every row of several lines would be
    whole rows without its quotes, and holds more separators than an address would.
    """
    separator, first, is_writers_habit = dialect.separator, None, False
    reader = _rows_of(islice(lines, dialect.lines_to_skip, None), separator, strict=True)
    for number in count(dialect.header_row + 1):
        before = reader.line_num
        try:
            row = next(reader)
        except StopIteration:
            break
        except csv.Error as error:
            if reader.line_num > before + 1 or "end of data" in str(error):
                return number
            continue
        if reader.line_num > before + 1 and not is_writers_habit:
            unquoted = filter(None, separator.join(row).splitlines())
            is_writers_habit = any(line.count(separator) != len(row) - 1 for line in unquoted)
            if "".join(row).count(separator) >= (4 if separator == "," else 2):
                first = first or number
    return None if is_writers_habit else first


def _split(text: str, separator: str, quoted: bool = True) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = _rows_of(io.StringIO(text, newline=""), separator, quotechar='"' if quoted else None)
    numbered = [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
    return [row for row, _ in numbered], [line for _, line in numbered]


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, float]:
    """The commonest number of fields (the latest, in a tie) and the share of rows that have it."""
    widths = Counter(len(row) for row in reversed(rows) if "".join(row).strip())
    width, times = widths.most_common(1)[0] if widths else (0, 0)
    return width, times / max(widths.total(), 1)


def _agreement(text: str, separator: str) -> float:
    rows = _split(text, separator)[0]
    if rows[1:] and len(rows[0]) == 1 < len(rows[1]) and all(map(_PEN_POINT.fullmatch, rows[1])):
        return 0.0  # one column of strokes, and not a title above a table
    width, share = _usual_width(rows)
    return share if width > 1 else 0.0


def _has_row_names(rows: Sequence[Sequence[str]], width: int) -> bool:
    """R writes no field above them, so its header is one short. A title could be, in a narrow table."""
    names = [row[0] for row in rows[1:] if len(row) == width > 1 and row[-1].strip()]
    return (
        len(rows) > 1
        and len(rows[0]) == width - 1
        and all(rows[0])
        and len(set(names)) == len(names) == len(rows) - 1
        and (width > 4 or names[0] == "1")
    )


def sniff(text: str, separator: str | None) -> Dialect:
    if "\0" in text:
        raise ValueError("it is not a text table; if it is UTF-16 without a mark, give --encoding")
    stated = re.match(r'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])', text, re.IGNORECASE)
    if stated:
        separator, text = separator or stated[1], text[stated.end() :]
    if separator is None:
        best = max(SEPARATORS, key=lambda candidate: _agreement(text, candidate))
        separator = best if _agreement(text, best) else ","
    quoted = _is_quoted(text, separator)
    rows, lines = _split(text, separator, quoted)
    width = _usual_width(rows)[0]
    if _has_row_names(rows, width):
        return Dialect(separator, lines[0], 1, ["", *rows[0]], quoted)
    # A row that is too long is an error for later, and says nothing about the header.
    header = find_header([row[:width] for row in rows])
    names = rows[header]
    width = max(
        _usual_width(rows[header + 1 :])[0], *(i + 1 for i, n in enumerate(names) if n.strip())
    )
    return Dialect(separator, lines[header], header + 1, (names + [""] * width)[:width], quoted)
