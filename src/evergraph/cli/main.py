"""The `evergraph` command.

Each subcommand is a module of this package with a `main(arguments: list[str]) -> int`, and a line
in COMMANDS. Only the one that was asked for is imported, so none pays for another's imports.
"""

import importlib
import sys

from evergraph.base.messages import did_you_mean

COMMANDS = {
    "setup": "make an environment in which an old project simply runs",
    "run": "run a TensorFlow 1 program, shell script or notebook, unedited",
    "launch": "start a cluster of parameter servers and workers on this machine",
    "check": "list what in a project would not run, without running it",
    "enable": "make this environment's own `python` run programs on Evergraph",
    "disable": "undo `enable`",
    "doctor": "name this machine's devices, and test generated code on its GPUs",
    "inspect": "show what a checkpoint, graph, SavedModel, Keras, record or event file holds",
    "export": "write a model as PyTorch source or ONNX, or its weights alone",
}


def usage() -> str:
    commands = "".join(f"  {name:<9}{summary}\n" for name, summary in COMMANDS.items())
    return (
        "usage: evergraph COMMAND [ARGUMENTS]\n\n"
        "Runs TensorFlow 0.12-1.15 programs without TensorFlow.\n\n"
        f"commands:\n{commands}\n"
        "`evergraph COMMAND --help` describes a command; `evergraph --version` prints the version."
    )


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments:
        print(usage(), file=sys.stderr)
        return 2
    command, *rest = arguments
    if command in ("-h", "--help", "help"):
        print(usage())
        return 0
    if command == "--version":
        from importlib.metadata import version

        print("evergraph", version("evergraph"))
        return 0
    if command not in COMMANDS:
        hint = did_you_mean(command, COMMANDS) or " `evergraph --help` lists the commands."
        if command.endswith((".py", ".sh", ".ipynb")):
            hint = f" To run it: evergraph run {command}"
        print(f"evergraph: there is no command {command!r}.{hint}", file=sys.stderr)
        return 2
    return importlib.import_module(f"evergraph.cli.{command}").main(rest)
