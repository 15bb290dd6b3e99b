"""`evergraph export`: writes a model as PyTorch source or ONNX, or its weights alone."""

import argparse
import functools
import math
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from safetensors import SafetensorError, numpy as safetensors_numpy
from tqdm import tqdm

from evergraph.base import dtypes, errors
from evergraph.cli import export_model, tree
from evergraph.formats import contents, files, keras_files, tensors
from evergraph.formats.checkpoints import open_checkpoint
from evergraph.formats.identify import identify, variables_prefix

_PROGRESS_FROM_BYTES = 64 << 20

Arrays = Iterator[tuple[str, np.ndarray]]


@dataclass
class Weight:
    name: str
    dtype: dtypes.DType
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.size


def _parsed(arguments: list[str]) -> tuple[argparse.Namespace, str]:
    parser = argparse.ArgumentParser(
        prog="evergraph export",
        description="Writes a model as PyTorch source or ONNX, which need neither TensorFlow nor "
        "Evergraph. Or writes its weights alone, under TensorFlow's names and in its layouts.",
    )
    parser.add_argument("source", help="a checkpoint's prefix, a model's folder, or a model's file")
    parser.add_argument("destination", help="a name that ends in .py, .onnx, .safetensors or .npz")
    for_models = export_model.add_options(parser)
    group = parser.add_argument_group("for .safetensors and .npz")
    for_weights = [
        group.add_argument(
            name, type=_pattern, metavar="REGEX", help=f"{verb} the names in which this is found"
        )
        for name, verb in (("--include", "keep only"), ("--exclude", "leave out"))
    ]
    options = parser.parse_args(arguments)
    suffix = os.path.splitext(options.destination)[1].lower()
    if suffix not in (*_WRITERS, *export_model.SUFFIXES):
        parser.error(f"{options.destination} must end in .py, .onnx, .safetensors or .npz")
    for action in for_models if suffix in _WRITERS else for_weights:
        if getattr(options, action.dest):
            parser.error(f"{action.option_strings[0]} does not apply to {suffix}")
    return options, suffix


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def main(arguments: list[str]) -> int:
    options, suffix = _parsed(arguments)
    try:
        if suffix in _WRITERS:
            _export_weights(options, suffix)
        else:
            export_model.run(options)
    except (errors.OpError, ValueError, SafetensorError) as error:
        _say(str(error))
        return 1
    return 0


def _export_weights(options: argparse.Namespace, suffix: str) -> None:
    write, refused = _WRITERS[suffix]
    weights = []
    for weight in find_weights(options.source):
        if options.include and not options.include.search(weight.name):
            continue
        if options.exclude and options.exclude.search(weight.name):
            continue
        if weight.dtype in refused:
            _say(f"left out {weight.name}: {suffix} cannot hold {weight.dtype.name}")
        else:
            weights.append(weight)
    if not weights:
        raise ValueError(f"no tensor of {options.source} is left to write.")
    write(files.as_path(options.destination), _read_all(weights))
    size = tree.format_bytes(os.path.getsize(options.destination))
    print(
        f"Wrote {len(weights)} tensor{'s' * (len(weights) > 1)} to {options.destination} ({size})"
    )


def _say(text: str) -> None:
    print(f"evergraph export: {text}", file=sys.stderr)


def find_weights(source: str) -> list[Weight]:
    found = identify(source)
    if prefix := variables_prefix(found):
        reader = open_checkpoint(prefix)
        return [
            Weight(name, saved.dtype, saved.shape, functools.partial(reader.read, name))
            for name, saved in sorted(reader.tensors.items())
        ]
    if found.kind == "keras":
        with keras_files.checked_reading(found.path) as file:
            arrays = {name: np.asarray(x) for name, x in keras_files.arrays(file).items()}
        return [
            Weight(name, dtypes.as_dtype(x.dtype), x.shape, x.view) for name, x in arrays.items()
        ]
    if found.message is None:
        raise ValueError(f"{source} holds {found.kind}, not weights.")
    holder = found.message.meta_graphs[0] if found.kind == "saved_model" else found.message
    graph = holder if found.kind == "graph" else holder.graph_def
    if any(node.op in contents.VARIABLE_OPS for node in graph.node):
        raise ValueError(f"{source} has variables but not their values: export its checkpoint.")
    weights = []
    for node in contents.weight_constants(graph):
        value = node.attr["value"].tensor
        dtype = contents.dtype_of(value.dtype)
        if dtype is None:
            raise ValueError(f"{node.name} in {source} has the unknown dtype {value.dtype}.")
        shape = tensors.checked_shape(value.tensor_shape, dtype)
        weights.append(
            Weight(node.name, dtype, shape, functools.partial(tensors.from_proto, value))
        )
    return weights


def _read_all(weights: list[Weight]) -> Arrays:
    total = sum(weight.size for weight in weights)
    # None leaves it to tqdm, which draws only on a terminal.
    hidden = True if total < _PROGRESS_FROM_BYTES else None
    with tqdm(total=total, unit="B", unit_scale=True, unit_divisor=1024, disable=hidden) as bar:
        for weight in weights:
            yield weight.name, weight.read()
            bar.update(weight.size)


def _write_safetensors(path: str, arrays: Arrays) -> None:
    staged = files.staged_name(path)
    with files.op_errors(path):
        try:
            open(staged, "xb").close()
            mode = os.stat(staged).st_mode
            safetensors_numpy.save_file(dict(arrays), staged)
            os.chmod(staged, mode)
            with open(staged, "rb+") as file:
                files.sync(file)
            files.publish(staged, path)
        finally:
            files.remove(staged)


def _write_npz(path: str, arrays: Arrays) -> None:
    # np.savez would need every array in memory at once.
    with files.atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            if array.dtype == object:
                if any(string.endswith(b"\0") for string in array.flat):
                    _say(f"left out {name}: NumPy would drop the NULs that end its strings")
                    continue
                array = array.astype(bytes)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


_OPAQUE = {dtypes.resource, dtypes.variant}
_WRITERS = {
    ".safetensors": (
        _write_safetensors,
        {*_OPAQUE, dtypes.string, dtypes.complex64, dtypes.complex128},
    ),
    ".npz": (_write_npz, _OPAQUE),
}
