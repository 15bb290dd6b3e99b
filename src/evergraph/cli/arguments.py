"""Command lines that end with another program's command line."""

import argparse

from evergraph.base import releases


def parse_up_to_program(
    parser: argparse.ArgumentParser, arguments: list[str]
) -> tuple[argparse.Namespace, list[str]]:
    """Our options, and the program with its arguments exactly as they were typed.

    argparse's REMAINDER is not used, because it swallows a `--` that is meant for the program.
    """
    takes_value = {
        spelling
        for action in parser._actions
        if action.nargs != 0
        for spelling in action.option_strings
    }
    end = 0
    while end < len(arguments) and arguments[end].startswith("-") and arguments[end] != "--":
        end += 2 if arguments[end] in takes_value else 1
    options = parser.parse_args(arguments[:end])
    program = arguments[end + (arguments[end : end + 1] == ["--"]) :]
    if not program:
        parser.error("name the program to run")
    return options, program


def release(text: str) -> str:
    """An argparse type for a TensorFlow release."""
    try:
        releases.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text
