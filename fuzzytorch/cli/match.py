"""Match classes across groups, such as emotions across cultures; or find the most similar individuals."""

import argparse
from pathlib import Path
from typing import Any

from fuzzytorch.cli import options


def _rounds(text: str) -> int:
    if not text.isdecimal() or 0 < int(text) < 10:
        raise argparse.ArgumentTypeError("give 10 or more, or 0 for no intervals and tests")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="CSV, TSV, Parquet or xlsx")
    parser.add_argument("--label", metavar="COL", help="the classes to match")
    goal = parser.add_mutually_exclusive_group(required=True)
    goal.add_argument("--by", metavar="COL", help="the groups to match them across")
    goal.add_argument(
        "--individuals",
        type=options.positive,
        metavar="K",
        help="instead, list the K rows or subjects most like each",
    )
    parser.add_argument("--subject", metavar="COL", help="people, who are resampled whole")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="an .html report, or a .csv or .parquet table"
    )
    parser.add_argument(
        "--rounds",
        type=_rounds,
        default=1000,
        metavar="N",
        help="of the bootstrap and of each test (default 1000)",
    )
    parser.add_argument(
        "--sets", type=options.positive, metavar="N", help="for each numeric column"
    )
    parser.add_argument("--shape", default="triangle", help="triangle (default), gaussian, ...")
    parser.add_argument("--seed", type=int, default=0)
    options.add_column_roles(parser)
    options.add_device(parser)
    options.add_file_options(parser)


def _individuals(X: Any, subjects: Any, k: int, **shared: Any) -> Any:
    import pandas as pd

    from fuzzytorch.analysis.individuals import match_individuals

    queries, matches, similarity = match_individuals(X, k, subjects, **shared)
    if subjects is None:
        queries, matches = X.index.to_numpy()[queries], X.index.to_numpy()[matches]
    name = "row" if subjects is None else "subject"
    return pd.DataFrame(
        {
            name: queries.repeat(matches.shape[1]),
            "match": matches.ravel(),
            "similarity": similarity.ravel(),
        }
    )


def execute(arguments: argparse.Namespace) -> None:
    from fuzzytorch.analysis.matching import match_groups
    from fuzzytorch.tables.writer import check_output, write_frame

    out = arguments.out
    if arguments.by and not arguments.label:
        raise ValueError("--by needs --label, the classes to match")
    if out:
        check_output(out, [arguments.data])
    table = options.open_table(arguments.data, arguments)
    X, keys = options.read_features(
        table, arguments, arguments.label, arguments.by, arguments.subject, say=options.note
    )
    shared = {
        "sets": arguments.sets or "auto",
        "shape": arguments.shape,
        "device": arguments.device,
    }
    subjects = keys.iloc[:, -1] if arguments.subject else None
    with table.naming_errors():
        if arguments.individuals:
            found = _individuals(X, subjects, arguments.individuals, **shared)
        else:
            rounds = {
                "bootstrap": arguments.rounds,
                "permutations": arguments.rounds,
                "random_state": arguments.seed,
            }
            result = match_groups(X, keys.iloc[:, 0], keys.iloc[:, 1], subjects, **shared, **rounds)
            found = result.table()
    if arguments.by:
        print(result)
    if arguments.by and out and options.is_report(out):
        result.report().save(out)
    elif out or arguments.individuals:
        write_frame(found, out)
    if out:
        print(f"Saved {out}")
