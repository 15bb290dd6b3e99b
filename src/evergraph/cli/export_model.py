"""The half of `evergraph export` that writes a whole model, as PyTorch source or ONNX."""

import argparse
import os
import zipfile
from typing import Any

import numpy as np

from evergraph.cli import tree

SUFFIXES = (".py", ".onnx")


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} has no `=` after a name")
    return name, value


def _shape(text: str) -> tuple[str, tuple[int | None, ...]]:
    name, sizes = _assignment(text)
    words = [each.strip() for each in sizes.strip("[]()").split(",") if each.strip()]
    if not all(word.isdecimal() or word in ("?", "None", "-1") for word in words):
        raise argparse.ArgumentTypeError(f"{sizes!r} is no shape like ?,224,224,3")
    return name.removesuffix(":0"), tuple(int(word) if word.isdecimal() else None for word in words)


def add_options(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    add = parser.add_argument_group("for .py and .onnx").add_argument
    many: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    each: dict[str, Any] = {"action": "append", "default": []}
    return [
        add(
            "--inputs", metavar="[KEY=]TENSOR", help="the default is what the outputs need", **many
        ),
        add("--outputs", metavar="[KEY=]TENSOR", help="the default is the signature's", **many),
        add("--signature", help="the default is the only one, or serving_default"),
        add("--tags", help="which graph of a SavedModel; the default is the only one, or serve"),
        add("--set", type=_assignment, metavar="TENSOR=VALUE", help="make it a constant", **each),
        add("--shape", type=_shape, metavar="KEY=?,28,28", help="an input's sizes", **each),
        add("--no-dropout", action="store_true", help="take dropout out of a training graph"),
        add("--sample", metavar="FILE.npz", help="inputs for the check, by their keys"),
        add("--no-check", action="store_true", help="do not compare with the Session"),
    ]


def _split(texts: list[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _arrays(path: str) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return dict(archive)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as a file of np.savez: {error}") from None


def run(options: argparse.Namespace) -> None:
    # These import torch, which the command does not need for weights alone.
    from evergraph.export.dropouts import remove_dropout
    from evergraph.export.exporting import Export
    from evergraph.export.opening import open_model
    from evergraph.export.selection import select

    sample = _arrays(options.sample) if options.sample else None
    model = open_model(options.source, _split([options.tags]) if options.tags else None)
    with model.session:
        inputs, outputs = _split(options.inputs), _split(options.outputs)
        selection = select(model, inputs, outputs, options.signature, options.set)
        if options.no_dropout:
            remove_dropout(model.graph.get_operations())
        export = Export(model.session, selection, dict(options.shape))
        paths = export.write(options.destination, sample, not options.no_check)
    sized = (f"{path} ({tree.format_bytes(os.path.getsize(path))})" for path in paths)
    print(f"Wrote {' and '.join(sized)}", *export.notes, sep="\n")
