"""Entry point. Subcommands import the heavy libraries only when they run, so that help is quick."""

import argparse
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from fuzzytorch import __version__
from fuzzytorch.cli import compare, explain, fit, match, predict, run, search

COMMANDS = (run, fit, predict, explain, match, search, compare)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fuzzytorch", description="Pattern recognition you can read.")
    parser.add_argument("--version", action="version", version=f"fuzzytorch {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in COMMANDS:
        summary = str(module.__doc__)
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=summary.splitlines()[0], description=summary)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    return parser


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"fuzzytorch: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    arguments, extra = parser.parse_known_args(argv)
    if extra and arguments.command == "run" and not any(word.startswith("-") for word in extra):
        arguments.overrides += extra  # those that follow -m
    elif extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    # Unwinding on a polite kill removes half-written drafts.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.execute(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError) as error:
        print(
            f"fuzzytorch {arguments.command}: error: {str(error) or 'out of memory'}",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        print("fuzzytorch: interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


def run_as_program() -> None:
    """Sweeping the libraries' long-lived objects, as they load and at exit, takes most of a second."""
    gc.set_threshold(1_000_000)  # the first sweep waits until they have loaded
    gc.callbacks.append(lambda *_: gc.set_threshold(200_000))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main()
    if "triton" not in sys.modules:  # whose bindings would list their frozen objects as leaks
        gc.freeze()
    sys.exit(status)
