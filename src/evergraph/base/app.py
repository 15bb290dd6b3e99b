"""`tf.app.run`."""

import sys
from collections.abc import Callable
from typing import Any

import absl.app
import absl.flags
import absl.logging

from evergraph.base import flags, logging, releases


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> None:
    """Parses the flags, calls `main` with the other arguments, and exits with what it returns."""
    main = main or sys.modules["__main__"].main
    argv = argv or sys.argv
    if releases.ARGPARSE_FLAGS.meant:
        # absl would take over the root logger, which these programs configure for themselves.
        if "--help" in argv or "-h" in argv:
            absl.app.usage(shorthelp=False, writeto_stdout=True, exitcode=0)
        sys.exit(main(_parse_or_exit(argv)))
    absl.logging.get_absl_handler().addFilter(logging.is_not_shown_already)
    absl.app.run(main, argv, flags_parser=_parse_or_exit)


def _parse_or_exit(argv: list[str]) -> list[str]:
    try:
        return flags.parse(argv)
    except absl.flags.Error as error:
        sys.exit(f"FATAL Flags parsing error: {error}\nPass --help to see the program's flags.")
