"""`evergraph run`: runs a program as Python would, with Evergraph as its `tensorflow`."""

import argparse
import io
import os
import sys
from collections.abc import Callable

from evergraph.cli.arguments import parse_up_to_program, release
from evergraph.legacy import main_program, tracebacks


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="evergraph run",
        usage="evergraph run [OPTIONS] (SCRIPT | -m MODULE | -c CODE) [ARGUMENTS]",
        description="Runs a TensorFlow 0.12-1.15 program. Whatever follows its name is its own.",
        allow_abbrev=False,
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("-m", dest="module", action="store_true", help="the program is a module")
    kind.add_argument("-c", dest="code", action="store_true", help="the program is a string")
    parser.add_argument("-u", dest="unbuffered", action="store_true", help="unbuffered output")
    parser.add_argument(
        "--release",
        type=release,
        help="behave as this release (0.12, or 1.0 to 1.15), its errors included",
    )
    parser.add_argument(
        "--variables",
        action="store_true",
        help="print the tree of variables: their devices, and the lines that made and reused them",
    )
    parser.add_argument(
        "--profile", action="store_true", help="print where the time went, by line and by scope"
    )
    parser.add_argument(
        "--precision",
        choices=("float32", "bf16"),
        help="bf16: products and convolutions take their inputs in bfloat16",
    )
    adapting = parser.add_mutually_exclusive_group()
    adapting.add_argument(
        "--python",
        choices=("2", "3"),
        help="the Python that the program was written for (default: told from its source)",
    )
    adapting.add_argument(
        "--no-adapt",
        action="store_true",
        help="run the source as it is: no Python 2, no names that libraries have dropped",
    )
    return parser


def main(arguments: list[str]) -> int:
    options, (program, *program_arguments) = parse_up_to_program(make_parser(), arguments)
    if options.unbuffered:
        _stop_buffering()
    tracebacks.install()
    if options.variables:
        from evergraph.cli import variable_tree  # It imports torch, which `run` otherwise need not.

        variable_tree.watch()
    if options.profile:
        from evergraph.cli import profile

        profile.watch()
    if options.precision:
        os.environ["EVERGRAPH_PRECISION"] = options.precision
    run: Callable[..., None] = main_program.run_script
    if options.module:
        run = main_program.run_module
    elif options.code:
        run = main_program.run_code
    adapt = "off" if options.no_adapt else options.python and f"python{options.python}"
    # What the program raises is left to the interpreter, so that the exit status is Python's own.
    run(program, program_arguments, release=options.release, adapt=adapt)
    return 0


def _stop_buffering() -> None:
    os.environ["PYTHONUNBUFFERED"] = "1"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, write_through=True)
