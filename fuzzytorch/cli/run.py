"""Run a Hydra experiment or sweep; with no argument, the built-in one."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="such as data=wine or shape=triangle"
    )
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="sweep over comma-separated values"
    )
    parser.add_argument(
        "--config-dir", type=Path, metavar="DIR", help="your own data/, model/, experiment/ ..."
    )
    parser.add_argument("--show", action="store_true", help="print the config and stop")


def execute(arguments: argparse.Namespace) -> None:
    from fuzzytorch.experiments.entry import launch

    launch(arguments.overrides, arguments.multirun, arguments.config_dir, arguments.show)
