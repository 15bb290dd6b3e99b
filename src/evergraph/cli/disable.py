"""`evergraph disable`: undoes `evergraph enable`."""

import argparse
import sys

from evergraph.legacy import environments


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="evergraph disable",
        description="Makes this environment's `python` plain again. `evergraph run` still works.",
    )
    parser.parse_args(arguments)
    state = "is now disabled" if environments.is_enabled() else "was not enabled"
    try:
        environments.disable()
    except OSError as error:
        parser.exit(1, f"evergraph: cannot disable {sys.prefix}: {error}\n")
    print(f"Evergraph {state} in {sys.prefix}.")
    return 0
