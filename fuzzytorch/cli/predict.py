"""Apply a saved model to a table, in input order and constant memory."""

import argparse
from pathlib import Path

from fuzzytorch.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file from `fuzzytorch fit`")
    parser.add_argument("data", type=Path, metavar="DATA", help="columns are matched by name")
    options.add_table_output(parser)
    parser.add_argument("--proba", action="store_true", help="add each class's probability")
    options.add_columns(parser, "--keep", "copy this input column to the output")
    options.add_string_column(parser)
    options.add_device(parser)
    parser.add_argument(
        "--batch-size", type=options.positive, metavar="N", help="most rows a model call"
    )
    options.add_file_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from fuzzytorch.cli.prediction import predict_file

    predict_file(arguments)
