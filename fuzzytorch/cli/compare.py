"""Turn a sweep into a table, a CSV file and an HTML report, with tests of significance."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", type=Path, metavar="SWEEP_DIR", help="such as multirun")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="for comparison.csv and comparison.html; default: SWEEP_DIR",
    )


def execute(arguments: argparse.Namespace) -> None:
    from fuzzytorch.analysis.comparison import Comparison
    from fuzzytorch.tables.writer import write_frame

    comparison, folder = Comparison(arguments.sweep), arguments.out or arguments.sweep
    print(comparison)
    folder.mkdir(parents=True, exist_ok=True)
    write_frame(comparison.table, folder / "comparison.csv")
    comparison.report().save(folder / "comparison.html")
    print(f"Saved {folder / 'comparison.csv'} and {folder / 'comparison.html'}")
