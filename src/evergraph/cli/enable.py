"""`evergraph enable`: makes this environment's own `python` run programs on Evergraph."""

import argparse
import re
import sys

from evergraph.base import settings
from evergraph.cli.arguments import release
from evergraph.legacy import environments


def kernel_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} cannot name a Jupyter kernel")
    return text


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="evergraph enable",
        description="Makes `import tensorflow` give Evergraph, and adapts old source, in every "
        "Python process of this environment. `evergraph disable` undoes it.",
    )
    parser.add_argument("--release", type=release, help="behave as this release, errors included")
    parser.add_argument(
        "--python", choices=("2", "3"), help="the Python that the programs were written for"
    )
    parser.add_argument(
        "--kernel",
        type=kernel_name,
        action="append",
        default=[],
        metavar="NAME",
        help="also be the Jupyter kernel of this name, as well as python2 (repeatable)",
    )
    options = parser.parse_args(arguments)
    chosen = {
        settings.RELEASE.name: options.release,
        settings.ADAPT.name: options.python and f"python{options.python}",
    }
    try:
        environments.enable({name: text for name, text in chosen.items() if text}, options.kernel)
    except OSError as error:
        parser.exit(1, f"evergraph: cannot enable {sys.prefix}: {error}\n")
    print(f"Evergraph is enabled in {sys.prefix}. `evergraph disable` undoes this.")
    return 0
