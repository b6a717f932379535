"""Fit a model to a table, report its held-out accuracy, and save it."""

import argparse
from pathlib import Path

from fuzzytorch.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="CSV, TSV, Parquet or xlsx")
    parser.add_argument("--label", metavar="COL", help="the column to predict")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="MODEL", help="a .safetensors file"
    )
    parser.add_argument("--model", choices=["fuzzy"], default="fuzzy")
    parser.add_argument("--subject", metavar="COL", help="hold out whole people or other groups")
    options.add_column_roles(parser)
    parser.add_argument("--balanced", action="store_true", help="give every class the same weight")
    parser.add_argument("--seed", type=int, default=0)
    options.add_device(parser)
    fuzzy = parser.add_argument_group("--model fuzzy")
    fuzzy.add_argument("--sets", type=options.positive, metavar="N", help="for each numeric column")
    fuzzy.add_argument("--shape", help="gaussian (default), triangle, trapezoid, bell, ...")
    fuzzy.add_argument("--prototypes", type=options.positive, metavar="N", help="for each class")
    fuzzy.add_argument(
        "--closed-form", action="store_true", default=None, help="class means; learn nothing"
    )
    options.add_file_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from fuzzytorch.cli.fitting import fit_file

    fit_file(arguments)
