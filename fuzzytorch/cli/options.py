"""Options and output that several subcommands share."""

import argparse
import sys
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzzytorch.tables.dataset import Dataset
    from fuzzytorch.tables.reader import Table


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _separator(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1:
        raise argparse.ArgumentTypeError("give one character, or 'tab'")
    return text


def add_file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("text files (all are detected; give one if a message asks)")
    group.add_argument("--separator", type=_separator, metavar="CHAR", help="between cells")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8 or cp1252")


def add_columns(parser: argparse.ArgumentParser, flag: str, purpose: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar="COL", help=f"{purpose}; repeatable"
    )


def add_table_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help=".csv or .parquet; default: standard output"
    )


def add_string_column(parser: Any) -> None:
    parser.add_argument(
        "--column", metavar="COL", help="holds an edit model's strings, where several could"
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")


def open_table(path: Path, arguments: argparse.Namespace, lines: bool = False) -> "Table":
    from fuzzytorch.tables.reader import Table

    options = {name: getattr(arguments, name) for name in ("separator", "decimal", "encoding")}
    return Table(path, lines=lines, **options)


def open_strings(path: Path, arguments: argparse.Namespace, column: str | None) -> "Table":
    """A .txt file has a string a line, unless it has tabs, as from a spreadsheet, and names the column."""
    from fuzzytorch.tables.strings import holds_lines

    if (lines := holds_lines(path)) and column:
        separated = argparse.Namespace(
            **vars(arguments) | {"separator": arguments.separator or "\t"}
        )
        with suppress(ValueError):
            table = open_table(path, separated)
            if len(table.names) > 1 and table.find([column]):
                return table
    return open_table(path, arguments, lines)


def names_in(asked: Sequence[str], known: Container[str]) -> list[str]:
    """What a repeated option names; each may also be a comma-separated list."""
    return [part for name in asked for part in ([name] if name in known else name.split(","))]


def columns_of(table: "Table", asked: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(table.find(names_in(asked, table.names))))


def is_report(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def check_report(path: Path, *inputs: Path | None) -> None:
    from fuzzytorch.tables.writer import check_output

    check_output(path, filter(None, inputs))
    if not is_report(path):
        raise ValueError(f"{path}: a report's name must end in .html")


def note(message: str) -> None:
    print(message, file=sys.stderr)


def add_column_roles(parser: argparse.ArgumentParser) -> None:
    add_columns(parser, "--drop", "ignore this column")
    add_columns(parser, "--categorical", "this column holds codes, not amounts")
    add_columns(
        parser, "--numeric", "this column holds amounts, though it looks like an identifier"
    )


def read_features(
    table: "Table", arguments: argparse.Namespace, *keys: str | None, say: Any = print
) -> "Dataset":
    """The table as the column options describe it; `keys` are the label and any grouping columns."""
    from fuzzytorch.tables.dataset import read_dataset

    roles = (
        columns_of(table, getattr(arguments, role)) for role in ("drop", "categorical", "numeric")
    )
    return read_dataset(
        table, table.find([key for key in keys if key is not None]), *roles, say=say
    )
