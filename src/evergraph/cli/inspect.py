"""`evergraph inspect`: shows what one of TensorFlow's files holds. It does not import torch."""

import argparse
import json
import math
import os
import sys
from collections.abc import Iterator
from typing import Any

from evergraph.base import errors
from evergraph.cli import tree
from evergraph.formats.contents import Data, describe
from evergraph.formats.identify import identify

_MOST_OUTPUTS = 20


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="evergraph inspect",
        description="Shows what a checkpoint, GraphDef, MetaGraph, SavedModel, Keras file, "
        "TFRecord file or event file holds.",
    )
    parser.add_argument("path", help="a file, a checkpoint's prefix, or a model's folder")
    parser.add_argument("--json", action="store_true", help="print everything, as JSON")
    parser.add_argument(
        "--verify", action="store_true", help="also check every checksum in a checkpoint's data"
    )
    return parser


def main(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    try:
        data = describe(identify(options.path), options.verify)
    except (errors.OpError, ValueError) as error:
        print(f"evergraph inspect: {error}", file=sys.stderr)
        return 1
    text = json.dumps(data, indent=2) if options.json else "\n".join(render(data))
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "replace").decode(encoding), flush=True)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def render(data: Data) -> Iterator[str]:
    title, body = _FORMATS[data["format"]]
    yield f"{tree.printable(data['path'])}: {title}"
    yield from body(data)
    if "checkpoint" in data:
        yield ""
        yield from render({"format": "checkpoint", **data["checkpoint"]})


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield from ("", tree.printable(title), *lines)


def _totals(tensors: list[Data]) -> str:
    known = [t["shape"] for t in tensors if t["shape"] is not None and None not in t["shape"]]
    size = tree.format_bytes(sum(tensor["bytes"] or 0 for tensor in tensors))
    return (
        f"{_count(len(tensors), 'tensor')}, {_count(sum(map(math.prod, known)), 'value')}, {size}"
    )


def _columns(tensor: Data) -> list[str]:
    slices = f"{tensor['slices']} slices" if tensor.get("slices", 1) > 1 else ""
    return [tensor["dtype"], tree.format_shape(tensor["shape"]), tensor.get("device") or slices]


def _tensor_tree(tensors: list[Data]) -> list[str]:
    return tree.draw([tree.Row(t["name"], _columns(t), t["bytes"]) for t in tensors], "  ")


def _checkpoint(data: Data) -> Iterator[str]:
    verified = ", all checksums right" * data["verified"]
    shards = _count(data["shards"], "shard")
    yield f"V{data['version']}, {shards}, {_totals(data['tensors'])}{verified}"
    yield from _section("Tensors", _tensor_tree(data["tensors"]))


def _graph(data: Data) -> Iterator[str]:
    functions = f", {_count(data['functions'], 'function')}" * bool(data["functions"])
    yield f"{_count(data['nodes'], 'node')}{functions}, GraphDef version {data['producer']}"
    inputs = [[tensor["name"], *_columns(tensor)] for tensor in data["inputs"]]
    yield from _section("Inputs", tree.table(inputs, "  "))
    outputs = tree.table(([o["name"], o["op"]] for o in data["outputs"][:_MOST_OUTPUTS]), "  ")
    if (more := len(data["outputs"]) - _MOST_OUTPUTS) > 0:
        outputs.append(f"  and {more} more, which --json lists")
    yield from _section("Outputs (nodes that nothing uses)", outputs)
    devices = [[name, _count(nodes, "node")] for name, nodes in data["devices"].items()]
    yield from _section("Devices", tree.table(devices, "  "))
    for kind in ("variables", "constants"):
        yield from _section(f"{kind.title()} ({_totals(data[kind])})", _tensor_tree(data[kind]))
    ops = [f"{name} {count}" for name, count in data["ops"].items()]
    yield from _section("Ops", tree.table((ops[i : i + 4] for i in range(0, len(ops), 4)), "  "))


def _meta_graph(data: Data) -> Iterator[str]:
    if data["tags"]:
        yield tree.printable(f"Tags: {', '.join(data['tags'])}")
    if data["tensorflow_version"]:
        yield tree.printable(f"Written by release {data['tensorflow_version']}")
    # A SavedModel's variables are shown once, from its checkpoint.
    yield from _graph(data if "format" in data else data | {"variables": []})
    collections = [[name, str(size)] for name, size in data["collections"].items()]
    yield from _section("Collections", tree.table(collections, "  "))
    for name, signature in data["signatures"].items():
        rows = [
            [side[:-1], key, tensor["name"], *_columns(tensor)]
            for side in ("inputs", "outputs")
            for key, tensor in signature[side].items()
        ]
        method = f" ({signature['method']})" * bool(signature["method"])
        yield from _section(f"Signature {name}{method}", tree.table(rows, "  "))


def _saved_model(data: Data) -> Iterator[str]:
    for meta in data["meta_graphs"]:
        yield ""
        yield from _meta_graph(meta)


def _keras(data: Data) -> Iterator[str]:
    held = f"A {data['model']}" if data["model"] else "Weights only"
    trained = f", with the optimizer {data['optimizer']}" * bool(data["optimizer"])
    backend = f" on {data['backend']}" * bool(data["backend"])
    yield tree.printable(f"{held}{trained}, from Keras {data['keras_version'] or 1}{backend}")
    rows = [
        [
            x["name"],
            x["type"],
            f"takes {tree.format_shape(x['input_shape'])}" * bool(x["input_shape"]),
        ]
        for x in data["layers"]
    ]
    yield from _section("Layers", tree.table(rows, "  "))
    yield from _section(f"Weights ({_totals(data['tensors'])})", _tensor_tree(data["tensors"]))


def _records(data: Data) -> Iterator[str]:
    compression = f", {data['compression']}" * bool(data["compression"])
    others = data["records"] - data["examples"]
    note = f"; {others:,} of them hold no Example" * bool(others)
    size = tree.format_bytes(data["bytes"])
    yield f"{_count(data['records'], 'record')}, {size}{compression}{note}"
    rows = []
    for feature in data["features"]:
        low, high = feature.get("min_length", 0), feature.get("max_length", 0)
        length = f"{low}" if low == high else f"{low} to {high}"
        columns = [
            feature.get("type", "empty"),
            f"[steps, {length}]" if feature["sequence"] else f"[{length}]",
            f"in {feature['records']:,}" * (feature["records"] < data["records"]),
            ", ".join(map(str, feature.get("first", []))),
        ]
        rows.append(tree.Row(feature["name"], columns))
    yield from _section("Features, with their first values", tree.draw(rows, "  "))


def _events(data: Data) -> Iterator[str]:
    yield ", ".join(f"{count:,} {kind}" for kind, count in data["events"].items())
    rows = []
    for tag in data["tags"]:
        steps = f"steps {tag['first_step']} to {tag['last_step']}"
        last = f"last {tag['last_value']}" if "last_value" in tag else ""
        rows.append(
            tree.Row(tag["name"], [tag["kind"], _count(tag["count"], "value"), steps, last])
        )
    yield from _section("Summaries", tree.draw(rows, "  "))


_FORMATS: dict[str, tuple[str, Any]] = {
    "checkpoint": ("checkpoint", _checkpoint),
    "graph": ("GraphDef", _graph),
    "meta_graph": ("MetaGraph", _meta_graph),
    "saved_model": ("SavedModel", _saved_model),
    "keras": ("Keras file", _keras),
    "records": ("TFRecord file", _records),
    "events": ("event file", _events),
}
