"""Link two files of strings by edit distance, or find near-duplicates in one."""

import argparse
from pathlib import Path

from fuzzytorch.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "queries", type=Path, metavar="QUERIES", help="a table, or a .txt file of one string a line"
    )
    parser.add_argument(
        "choices",
        type=Path,
        nargs="?",
        metavar="CHOICES",
        help="default: the other rows of QUERIES",
    )
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument(
        "-k",
        type=options.positive,
        default=1,
        help="the K nearest choices of each query (default 1)",
    )
    goal.add_argument("--within", type=float, metavar="R", help="every pair at most R apart")
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="COL",
        help="of strings; give it twice if the files name it differently",
    )
    options.add_columns(parser, "--keep", "copy this column, from whichever file has it")
    parser.add_argument(
        "--costs",
        type=Path,
        metavar="FILE",
        help="saved costs, an edit model, or a table of old, new, cost",
    )
    parser.add_argument("--normalize", action="store_true", help="divide by the longer length")
    options.add_table_output(parser)
    options.add_device(parser)
    options.add_file_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from fuzzytorch.cli.searching import search_files

    search_files(arguments)
