"""Fit a model to a table, report its held-out accuracy, and save it."""

import argparse
from pathlib import Path

from fuzzytorch.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="CSV, TSV, Parquet, xlsx or LIBSVM")
    parser.add_argument("--label", metavar="COL", help="the column to predict")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="MODEL", help="a .safetensors file"
    )
    parser.add_argument("--model", choices=["fuzzy", "svm", "edit"], default="fuzzy")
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
    svm = parser.add_argument_group("--model svm")
    svm.add_argument(
        "--C",
        "-C",
        type=float,
        help="the price of a margin violation (default 1); inf for a hard margin",
    )
    svm.add_argument("--kernel", choices=["linear", "rbf"], help="default: linear")
    svm.add_argument("--gamma", type=float, help="of the RBF kernel")
    edit = parser.add_argument_group("--model edit")
    options.add_string_column(edit)
    edit.add_argument(
        "--neighbors", "-k", type=options.positive, metavar="K", help="how many vote (default 10)"
    )
    edit.add_argument(
        "--costs", type=Path, metavar="FILE", help="saved costs, or a table of old, new, cost"
    )
    edit.add_argument(
        "--learn-costs", action="store_true", default=None, help="learn them from the labels"
    )
    edit.add_argument(
        "--normalize", action="store_true", default=None, help="divide by the longer length"
    )
    edit.add_argument(
        "--read-as",
        choices=["symbols", "words", "points", "chain"],
        help="default: points if they look like 'x y;x y', else symbols",
    )
    edit.add_argument(
        "--closed",
        action="store_true",
        default=None,
        help="points or chain codes are outlines that may start anywhere",
    )
    options.add_file_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from fuzzytorch.cli.fitting import fit_file

    fit_file(arguments)
