"""A model's structure as plain data and as JSON, in Keras's format."""

import base64
import json
import marshal
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from evergraph.base import dtypes, nest
from evergraph.graph import Dimension, TensorShape
from evergraph.nn.keras import lookup
from evergraph.nn.layers.calls import Call, map_leaves
from evergraph.nn.layers.keras_layer import KerasLayer, parameters_of
from evergraph.nn.layers.settings import layer_from
from evergraph.nn.models.topology import InputLayer, call_of, place_of, unwrapped

VERSIONS = {"keras_version": "2.2.4-tf", "backend": "tensorflow"}
_PYTHON = sys.implementation.cache_tag


def _first_call_index(layer: Any) -> int:
    """A model's call 0 is its own definition."""
    return int(hasattr(layer, "layers"))


def describe_network(model: Any) -> dict[str, Any]:
    calls: dict[KerasLayer, list[Call]] = {
        layer: [call for call in layer._calls if call in model._steps] for layer in model._layers
    }
    names = [layer.name for layer in calls]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f'The name "{repeated[0]}" is used twice in the model. Names must be unique.'
        )

    def reference(tensor: Any) -> Any:
        if not (call := call_of(tensor)):
            return tensor
        node = _first_call_index(call.layer) + calls[call.layer].index(call)
        return [call.layer.name, node, place_of(tensor)]

    def inbound(call: Call) -> list[Any]:
        options = dict(zip(parameters_of(call.layer.call)[1:], call.args)) | call.kwargs
        inputs = nest.flatten(call.inputs)
        if all(map(call_of, nest.flatten(options.get("initial_state")))):
            inputs += nest.flatten(options.pop("initial_state"))
        if not all(map(call_of, inputs)):
            raise ValueError(f"{call.layer.name} is given a value that comes from no Input layer.")
        return [[*reference(each), map_leaves(reference, options)] for each in inputs]

    layers = [
        lookup.Config(
            layer,
            name=layer.name,
            inbound_nodes=[] if isinstance(layer, InputLayer) else list(map(inbound, own)),
        )
        for layer, own in calls.items()
    ]
    return {
        "name": model.name,
        "layers": layers,
        "input_layers": list(map(reference, model.inputs)),
        "output_layers": list(map(reference, model.outputs)),
    }


def make_network(
    cls: Any, config: Mapping[str, Any], custom_objects: Any = None,
    make_layer: Callable[[Any], Any] = layer_from,
) -> Any:  # fmt: skip
    with lookup.CustomObjectScope(custom_objects):
        layers = {each["name"]: make_layer(each) for each in config["layers"]}
    made = {name: [x.output] if isinstance(x, InputLayer) else [] for name, x in layers.items()}
    waiting = {each["name"]: list(each["inbound_nodes"]) for each in config["layers"]}

    def found(value: Any) -> Any:
        """With tensors for the references in it. Raises IndexError if one is not yet made."""
        if isinstance(value, dict):
            return {key: found(each) for key, each in value.items()}
        if not isinstance(value, list):
            return value
        if len(value) in (3, 4) and isinstance(value[0], str) and value[0] in layers:
            index = max(value[1] - _first_call_index(layers[value[0]]), 0)
            return nest.flatten(made[value[0]][index])[value[2]]
        return [found(each) for each in value]

    def call_next(name: str) -> bool:
        node = waiting[name][0]
        first = next(iter(node.values())) if isinstance(node, dict) else node[0]
        try:
            inputs, options = unwrapped(found(node)), found(first[3] if len(first) > 3 else {})
        except IndexError:
            return False
        made[name].append(layers[name](inputs, **options))
        del waiting[name][0]
        return True

    while stuck := [name for name in waiting if waiting[name]]:
        if not sum(map(call_next, stuck)):
            raise ValueError(f"The model's config never gives these layers their inputs: {stuck}")
    model = cls(found(config["input_layers"]), found(config["output_layers"]), config.get("name"))
    for name, layer in layers.items():
        if layer not in model._layers:
            for output in nest.flatten(made[name]):
                model._add_side_output(output)
    return model


def with_versions(model: Any) -> dict[str, Any]:
    name = type(model).__name__ if hasattr(model, "pop") else "Model"
    return {"class_name": name, "config": model.get_config()} | VERSIONS


def _packed(function: Any) -> Any:
    """A Lambda's function as its compiled code, defaults and closure."""
    if not isinstance(function, types.FunctionType):
        return function
    code = base64.b64encode(marshal.dumps(function.__code__)).decode()
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [code, function.__defaults__, closure, function.__module__, _PYTHON]


def _unpacked(packed: Any, layer_name: str) -> Any:
    custom = lookup.get_custom_objects()
    if layer_name in custom or isinstance(packed, str):
        return lookup.resolve(layer_name if layer_name in custom else packed, {}, "function", False)
    if packed[4:] != [_PYTHON]:
        raise ValueError(
            f"The Lambda layer {layer_name!r} was saved as another Python's bytecode. Pass its "
            f"function as custom_objects={{{layer_name!r}: function}}, or build the model and call "
            "`load_weights`."
        )
    code, defaults, closure, module, _ = packed
    names = (vars(sys.modules[module]) if module in sys.modules else {}) | custom
    cells = tuple(map(types.CellType, closure))
    return types.FunctionType(
        marshal.loads(base64.b64decode(code)), names, None, tuple(defaults or ()), cells
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        if value.get("class_name") == "Lambda":
            config = value["config"]
            packed = {key: _packed(config.get(key)) for key in ("function", "mask")}
            value = {**value, "config": config | packed | {"output_shape": None}}
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | TensorShape):
        return [_plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Dimension | dtypes.DType):
        return value.value if isinstance(value, Dimension) else value.name
    return (
        _plain(lookup.serialize(value))
        if callable(value) or hasattr(value, "get_config")
        else value
    )


def to_json(config: Any, **kwargs: Any) -> str:
    return json.dumps(_plain(config), **kwargs)


def from_json(text: str | bytes) -> Any:
    def with_function(value: dict[str, Any]) -> dict[str, Any]:
        if value.get("class_name") == "Lambda":
            config = value["config"]
            kept = {
                key: config[key]
                for key in config.keys()
                & {"name", "trainable", "dtype", "batch_input_shape", "arguments"}
            }
            if config.get("mask") is not None:
                kept["mask"] = _unpacked(config["mask"], f"{config['name']}/mask")
            value["config"] = kept | {"function": _unpacked(config["function"], config["name"])}
        return value

    return json.loads(text, object_hook=with_function)


def model_from_config(config: Any, custom_objects: Any = None) -> Any:
    with lookup.CustomObjectScope(custom_objects):
        return layer_from(config)


def model_from_json(json_string: str, custom_objects: Any = None) -> Any:
    with lookup.CustomObjectScope(custom_objects):
        return layer_from(from_json(json_string))
