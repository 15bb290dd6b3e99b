"""`evergraph run`: runs a program as Python would, with Evergraph as its `tensorflow`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Callable

from evergraph.base import settings
from evergraph.cli import commands
from evergraph.cli.arguments import parse_up_to_program, release
from evergraph.legacy import activation, main_program, old_packages, tracebacks

# Options that report on this process, and the module of this package whose `watch()` starts each.
_WATCHERS = {"variables": "variable_tree", "profile": "profile", "explain": "explain"}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="evergraph run",
        usage="evergraph run [OPTIONS] (FILE | COMMAND | -m MODULE | -c CODE) [ARGUMENTS]",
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
        "--explain", action="store_true", help="print what was compiled, what was not, and why"
    )
    parser.add_argument(
        "--print-ir", action="store_true", help="print each compiled step before and after fusion"
    )
    parser.add_argument(
        "--find-nan", action="store_true", help="stop at the first op that makes a NaN (slower)"
    )
    parser.add_argument(
        "--precision",
        choices=settings.PRECISION.choices,
        help="products and convolutions take their inputs in bfloat16, or on CUDA in TF32",
    )
    parser.add_argument(
        "--device",
        choices=settings.DEVICE.choices,
        help="what to run on (auto: CUDA if there is a device, and otherwise the CPU)",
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
    for flag, sign, verb in (("--adapt-package", "", "adapt"), ("--keep-package", "-", "leave")):
        parser.add_argument(
            flag,
            action="append",
            dest="packages",
            type=f"{sign}{{}}".format,
            metavar="NAME",
            help=f"{verb} this installed package, whatever its age (its import name; repeatable)",
        )
    return parser


def main(arguments: list[str]) -> int:
    parser = make_parser()
    options, (program, *program_arguments) = parse_up_to_program(parser, arguments)
    files = filter(os.path.isfile, [program, *program_arguments[:1]])
    commands.move_to_project(next(files, os.curdir), ["run", *arguments])
    _apply_settings(options)
    adapt = "off" if options.no_adapt else options.python and f"python{options.python}"
    watchers = [option for option in _WATCHERS if getattr(options, option)]
    if not (options.module or options.code):
        program = commands.locate(program)
        if command := commands.command_for(program):
            if watchers:
                parser.error(
                    f"--{watchers[0]} reports on one Python program, which {program} is not. "
                    "Give it to `evergraph run` where the Python file is named."
                )
            activation.activate(options.release, adapt)
            commands.run(command + program_arguments)
    tracebacks.install()
    for option in watchers:  # These import torch, which `run` otherwise need not.
        importlib.import_module(f"evergraph.cli.{_WATCHERS[option]}").watch()
    # What the program raises is left to the interpreter, so that the exit status is Python's own.
    _runner(options, program)(program, program_arguments, release=options.release, adapt=adapt)
    return 0


def _apply_settings(options: argparse.Namespace) -> None:
    """The options that go into the environment, and so reach every process of the program."""
    if options.unbuffered:
        _stop_buffering()
    if options.device:
        settings.DEVICE.set(options.device)
    if options.find_nan:
        settings.FIND_NAN.set("1")
        settings.COMPILE.set("never")  # A fused kernel hides the values between its ops.
    if options.print_ir:
        settings.PRINT_IR.set("1")
    if options.precision:
        settings.PRECISION.set(options.precision)
    if options.packages:
        os.environ[old_packages.CHOICES] = ",".join(options.packages)


def _runner(options: argparse.Namespace, program: str) -> Callable[..., None]:
    if options.module:
        return main_program.run_module
    if options.code:
        return main_program.run_code
    if program.endswith(".ipynb"):
        from evergraph.legacy import notebook_program

        return notebook_program.run
    return main_program.run_script


def _stop_buffering() -> None:
    os.environ["PYTHONUNBUFFERED"] = "1"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, write_through=True)
