"""saved_model_cli: shows a SavedModel's signatures, runs one, or scans its graphs."""

import argparse
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from evergraph.base.text import as_bytes
from evergraph.formats import protos
from evergraph.graph import Graph
from evergraph.saving.saved_model import loader
from evergraph.saving.tools.commands import reporting
from evergraph.session.session import Session

_FILE_OPS = {"ReadFile", "WriteFile"}


def get_saved_model_tag_sets(saved_model_dir: Any) -> list[list[str]]:
    metas = loader.parse_saved_model(saved_model_dir).meta_graphs
    return [list(each.meta_info_def.tags) for each in metas]


def get_meta_graph_def(saved_model_dir: Any, tag_set: str) -> Any:
    return loader.tagged_meta_graph(saved_model_dir, filter(None, tag_set.split(",")))


def get_signature_def_map(saved_model_dir: Any, tag_set: str) -> Any:
    return get_meta_graph_def(saved_model_dir, tag_set).signature_def


def _signature(meta: Any, key: str) -> Any:
    if key not in meta.signature_def:
        raise ValueError(f"There is no signature {key!r}. There are: {sorted(meta.signature_def)}")
    return meta.signature_def[key]


def _described(signature: Any) -> Iterator[str]:
    """Scripts read these lines, so they are laid out as they always were."""
    for side in "input", "output":
        yield f"The given SavedModel SignatureDef contains the following {side}(s):"
        for key, info in sorted(getattr(signature, f"{side}s").items()):
            sizes = ", ".join(str(each.size) for each in info.tensor_shape.dim)
            shape = "unknown_rank" if info.tensor_shape.unknown_rank else f"({sizes})"
            yield f"  {side}s['{key}'] tensor_info:"
            yield f"      dtype: {protos.DataType.Name(info.dtype)}"
            yield f"      shape: {shape}"
            yield f"      name: {info.name}"
    yield f"Method name is: {signature.method_name}"


def _shown(flags: Any) -> Iterator[str]:
    if flags.all:
        metas = loader.parse_saved_model(flags.dir).meta_graphs
        for meta in sorted(metas, key=lambda each: list(each.meta_info_def.tags)):
            tags = ", ".join(meta.meta_info_def.tags)
            yield f"\nMetaGraphDef with tag-set: '{tags}' contains the following SignatureDefs:"
            for key, signature in sorted(meta.signature_def.items()):
                yield f"\nsignature_def['{key}']:"
                yield from (f"  {line}" for line in _described(signature))
    elif flags.tag_set is None:
        yield "The given SavedModel contains the following tag-sets:"
        yield from (", ".join(sorted(tags)) for tags in sorted(get_saved_model_tag_sets(flags.dir)))
    elif flags.signature_def is None:
        keys = sorted(get_signature_def_map(flags.dir, flags.tag_set))
        yield "The given SavedModel MetaGraphDef contains SignatureDefs with the following keys:"
        yield from (f'SignatureDef key: "{key}"' for key in keys)
    else:
        meta = get_meta_graph_def(flags.dir, flags.tag_set)
        yield from _described(_signature(meta, flags.signature_def))


def _scanned(flags: Any) -> Iterator[str]:
    metas = loader.parse_saved_model(flags.dir).meta_graphs
    for meta in [get_meta_graph_def(flags.dir, flags.tag_set)] if flags.tag_set else metas:
        bodies = [meta.graph_def.node, *(f.node_def for f in meta.graph_def.library.function)]
        found = {node.op for nodes in bodies for node in nodes} & _FILE_OPS
        verdict = f"contains the following blacklisted ops: {found}"
        verdict = verdict if found else "does not contain blacklisted ops."
        yield f"MetaGraph with tag set {list(meta.meta_info_def.tags)} {verdict}"


def _pairs(listed: str) -> Iterator[list[str]]:
    for item in filter(None, listed.split(";")):
        if "=" not in item:
            raise ValueError(f"{item!r} must have the form KEY=VALUE, with ';' between such pairs.")
        yield item.strip().split("=", 1)


def _from_file(reference: str) -> Any:
    """`FILE` or `FILE[NAME]`. Nothing is unpickled."""
    path, name = re.fullmatch(r"(.*?)(?:\[([^\[\]]+)\])?", reference).groups()  # type: ignore[union-attr]
    loaded = np.load(path)
    if isinstance(loaded, np.ndarray):
        return loaded
    if name is None and len(loaded) != 1:
        raise ValueError(f"{path} holds {list(loaded)}: name one, as in {path}[NAME].")
    return loaded[name or loaded.files[0]]


def _example(features: dict[str, list[Any]]) -> bytes:
    example = protos.Example()
    for name, values in features.items():
        feature = example.features.feature[name]
        if isinstance(values[0], str | bytes):
            feature.bytes_list.value.extend(map(as_bytes, values))
        else:
            kind = feature.float_list if isinstance(values[0], float) else feature.int64_list
            kind.value.extend(values)
    return example.SerializeToString()


def _evaluated(expression: str) -> Any:
    """These two flags are Python by definition, typed by whoever runs the command."""
    try:
        return eval(expression, {"np": np})
    except (SyntaxError, NameError) as error:
        raise ValueError(f"Cannot evaluate {expression!r}: {error}") from None


def _results(flags: Any) -> Iterator[str]:
    given = {key: _from_file(each) for key, each in _pairs(flags.inputs)}
    given |= {key: _evaluated(each) for key, each in _pairs(flags.input_exprs)}
    given |= {key: list(map(_example, _evaluated(x))) for key, x in _pairs(flags.input_examples)}
    meta = get_meta_graph_def(flags.dir, flags.tag_set)
    signature = _signature(meta, flags.signature_def)
    for key in sorted(given.keys() - signature.inputs.keys()):
        raise ValueError(f'"{key}" is not a valid input key. They are: {sorted(signature.inputs)}')
    with Session(flags.worker, Graph()) as session:
        loader.load(session, meta.meta_info_def.tags, flags.dir)
        feeds = {signature.inputs[key].name: value for key, value in given.items()}
        results = session.run({key: x.name for key, x in sorted(signature.outputs.items())}, feeds)
    for key, value in results.items():
        yield f"Result for output key {key}:\n{value}"
        if flags.outdir:
            path = os.path.join(flags.outdir, re.sub(r"[/\\]", "_", key) + ".npy")
            if os.path.exists(path) and not flags.overwrite:
                raise RuntimeError(
                    f"Output file {path} already exists. Add --overwrite to replace it."
                )
            os.makedirs(flags.outdir, exist_ok=True)
            np.save(path, value)
            yield f"Output {key} is saved to {path}"


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="saved_model_cli", description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")
    show, run, scan = map(commands.add_parser, ("show", "run", "scan"))
    for command, lines in (show, _shown), (run, _results), (scan, _scanned):
        command.set_defaults(lines=lines)
        command.add_argument("--dir", required=True, help="the SavedModel's folder")
        command.add_argument("--tag_set", required=command is run, help="tags, joined by commas")
        if command is not scan:
            command.add_argument("--signature_def", required=command is run, metavar="KEY")
    show.add_argument("--all", action="store_true", help="every signature of every graph")
    run.add_argument("--inputs", default="", help="KEY=FILE.npy;KEY=FILE.npz[NAME]")
    run.add_argument("--input_exprs", default="", help="KEY=EXPRESSION, which may use np")
    run.add_argument("--input_examples", default="", help='KEY=[{"feature": [1.0]}]')
    run.add_argument("--outdir", help="a folder in which to save each output as KEY.npy")
    run.add_argument("--overwrite", action="store_true")
    run.add_argument("--worker", default="", help="a server to run on, as grpc://HOST:PORT")
    return parser


def main() -> None:
    flags = create_parser().parse_args()
    with reporting("saved_model_cli"):
        for line in flags.lines(flags):
            print(line)
