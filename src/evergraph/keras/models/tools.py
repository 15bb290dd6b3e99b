"""Drawing a model, and spreading its batches over devices."""

import importlib
import json
import os
import shutil
import subprocess
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.base.messages import notice
from evergraph.graph import Tensor, device
from evergraph.keras.layers.core import Lambda
from evergraph.keras.layers.merging import Concatenate
from evergraph.keras.models.model import Model
from evergraph.keras.models.sequential import clone_model
from evergraph.keras.models.topology import call_of, sources_of, unwrapped


def _dot(
    model: Model, show_shapes: bool, show_layer_names: bool, rankdir: str, expands: bool, dpi: int
) -> str:
    if expands:
        raise NotImplementedError("A nested model is drawn as one box: plot it by itself.")
    calls = model._steps or []
    layers = vars(model).get("_layers") or model.layers
    lines = [f"rankdir={json.dumps(rankdir)}", f"dpi={int(dpi)}", "node [shape=box]"]
    for layer in layers:
        label = f"{layer.name}: " * show_layer_names + type(layer).__name__
        if show_shapes and layer._calls:
            label += (
                f"\ninput: {layer.get_input_shape_at(0)}\noutput: {layer.get_output_shape_at(0)}"
            )
        lines.append(f"{id(layer)} [label={json.dumps(label, ensure_ascii=False)}]")
    edges = [(call_of(x).layer, call.layer) for call in calls for x in sources_of(call)]
    lines += [f"{id(a)} -> {id(b)}" for a, b in edges or zip(layers, layers[1:])]
    return "digraph {\n" + "\n".join(lines) + "\n}\n"


def model_to_dot(
    model: Model, show_shapes: bool = False, show_layer_names: bool = True, rankdir: str = "TB",
    expand_nested: bool = False, dpi: int = 96,
) -> Any:  # fmt: skip
    """The drawing as a graph of pydot, which must be installed."""
    source = _dot(model, show_shapes, show_layer_names, rankdir, expand_nested, dpi)
    return importlib.import_module("pydot").graph_from_dot_data(source)[0]


def plot_model(
    model: Model, to_file: Any = "model.png", show_shapes: bool = False,
    show_layer_names: bool = True, rankdir: str = "TB", expand_nested: bool = False, dpi: int = 96,
) -> None:  # fmt: skip
    source = _dot(model, show_shapes, show_layer_names, rankdir, expand_nested, dpi)
    stem, extension = os.path.splitext(to_file)
    if shutil.which("dot"):
        command = ["dot", f"-T{extension[1:] or 'png'}", f"-o{to_file}"]
        subprocess.run(command, input=source.encode(), check=True)
        return
    with open(f"{stem}.dot", "w", encoding="utf-8") as file:
        file.write(source)
    notice(f"Graphviz is not installed, so plot_model wrote {stem}.dot in place of {to_file}.")


def _share(x: Tensor, index: int, count: int) -> Tensor:
    size = ops.shape(x)[0] // count
    return x[index * size :] if index == count - 1 else x[index * size : (index + 1) * size]


def multi_gpu_model(
    model: Model, gpus: Any, cpu_merge: bool = True, cpu_relocation: bool = False
) -> Model:
    """A model that gives each GPU a share of the batch, and the last one the remainder too."""
    ids = list(gpus) if isinstance(gpus, list | tuple) else list(range(gpus))
    if len(ids) < 2:
        raise ValueError(f"`multi_gpu_model` needs at least 2 GPUs. Received: `gpus={gpus}`")
    if cpu_relocation:
        with device("/cpu:0"):
            model = clone_model(model)
    towers = []
    for index, gpu in enumerate(ids):
        with device(f"/gpu:{gpu}"):
            place = {"index": index, "count": len(ids)}
            shares = [Lambda(_share, arguments=place)(x) for x in model.inputs]
            towers.append(nest.flatten(model(unwrapped(shares))))
    with device("/cpu:0" if cpu_merge else f"/gpu:{ids[0]}"):
        merged = [
            Concatenate(0, name=name)(list(parts))
            for name, parts in zip(model.output_names, zip(*towers))
        ]
    return Model(model.inputs, merged)
