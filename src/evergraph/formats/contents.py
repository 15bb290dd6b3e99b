"""What a file holds, as plain data that JSON can carry."""

import math
from collections import Counter
from typing import Any

from google.protobuf.message import DecodeError

from evergraph.base import dtypes, errors
from evergraph.formats import keras_files, protos, records, tensors
from evergraph.formats.checkpoints import open_checkpoint
from evergraph.formats.identify import Found, variables_prefix

Data = dict[str, Any]

VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}
_INPUT_OPS = {"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"}
# Nothing consumes these either, but nobody would call them a graph's outputs.
_HOUSEKEEPING_OPS = {
    *VARIABLE_OPS,
    *_INPUT_OPS,
    *("Const", "NoOp", "Assign", "AssignVariableOp", "ReadVariableOp", "Exit", "Switch"),
    *("IsVariableInitialized", "VarIsInitializedOp", "Shape", "ZerosLike"),
}
_SAVE_OPS = {"Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints"}


def describe(found: Found, verify: bool = False) -> Data:
    """With `verify`, a checkpoint's tensors are read and their checksums compared."""
    data: Data = {"format": found.kind, "path": found.path}
    if found.kind == "graph":
        data |= _graph(found.message)
    elif found.kind == "meta_graph":
        data |= _meta_graph(found.message)
    elif found.kind == "saved_model":
        data["meta_graphs"] = [_meta_graph(meta) for meta in found.message.meta_graphs]
    elif found.kind == "keras":
        data |= _keras(found.path)
    elif found.kind == "records":
        data |= _records(found)
    elif found.kind == "events":
        data |= _events(found)
    if found.kind == "checkpoint":
        data |= _checkpoint(found.path, verify)
    elif (verify or found.kind == "saved_model") and (prefix := variables_prefix(found)):
        data["checkpoint"] = {"path": prefix, **_checkpoint(prefix, verify)}
    return data


def dtype_of(number: int) -> dtypes.DType | None:
    try:
        return dtypes.DType(number).base_dtype
    except TypeError:
        return None


def _tensor(name: str, dtype: dtypes.DType | None, shape: Any) -> Data:
    size = None
    if dtype is not None and dtype.kind not in "so" and shape is not None and None not in shape:
        size = math.prod(shape) * dtype.size
    return {
        "name": name,
        "dtype": "unknown" if dtype is None else dtype.name,
        "shape": None if shape is None else list(shape),
        "bytes": size,
    }


def _checkpoint(prefix: str, verify: bool) -> Data:
    with open_checkpoint(prefix) as reader:
        listed = []
        for name, saved in sorted(reader.tensors.items()):
            listed.append(_tensor(name, saved.dtype, saved.shape) | {"slices": len(saved.parts)})
            if verify and saved.dtype.is_numpy_compatible:
                reader.check(name, contents=True)
        return {
            "version": reader.version,
            "shards": reader.shard_count,
            "verified": verify,
            "tensors": listed,
        }


def _node_tensor(node: Any, producer: int) -> Data:
    def attr(name: str) -> Any:
        return node.attr[name] if name in node.attr else protos.AttrValue()

    stored = attr("value").tensor.tensor_shape if node.op == "Const" else attr("shape").shape
    shape = tensors.shape_from_proto(stored)
    if node.op == "Placeholder" and ("shape" not in node.attr or not shape and producer <= 21):
        shape = None
    return _tensor(node.name, dtype_of(attr("dtype").type), shape) | {"device": node.device}


def weight_constants(graph: Any) -> list[Any]:
    """The Const nodes that look like weights: frozen variables, and arrays of floats."""
    names = {node.name for node in graph.node}

    def is_weight(node: Any) -> bool:
        if node.op != "Const" or "value" not in node.attr:
            return False
        value = node.attr["value"].tensor
        dtype = dtype_of(value.dtype)
        is_array = dtype is not None and dtype.kind in "fcq" and bool(value.tensor_shape.dim)
        return is_array or f"{node.name}/read" in names

    return [node for node in graph.node if is_weight(node)]


def _outputs(graph: Any) -> list[Data]:
    op_of = {node.name: node.op for node in graph.node}
    used = {name.lstrip("^").partition(":")[0] for node in graph.node for name in node.input}

    def is_housekeeping(node: Any) -> bool:
        sources = {op_of.get(name.lstrip("^").partition(":")[0]) for name in node.input}
        is_snapshot = node.name.endswith("/read") and sources <= VARIABLE_OPS
        is_pivot = node.op == "Identity" and sources == {"Switch"}
        return node.op in _HOUSEKEEPING_OPS or is_snapshot or is_pivot or bool(sources & _SAVE_OPS)

    return [
        {"name": node.name, "op": node.op}
        for node in graph.node
        if node.name not in used and not is_housekeeping(node)
    ]


def _graph(graph: Any) -> Data:
    producer = graph.versions.producer
    variables = [node for node in graph.node if node.op in VARIABLE_OPS]
    return {
        "producer": producer,
        "nodes": len(graph.node),
        "functions": len(graph.library.function),
        "ops": dict(Counter(node.op for node in graph.node).most_common()),
        "devices": dict(sorted(Counter(node.device for node in graph.node if node.device).items())),
        "inputs": [_node_tensor(n, producer) for n in graph.node if n.op in _INPUT_OPS],
        "outputs": _outputs(graph),
        "variables": [_node_tensor(node, producer) for node in variables],
        # Beside variables, constants are mostly their initial values.
        "constants": []
        if variables
        else [_node_tensor(n, producer) for n in weight_constants(graph)],
    }


def _signature(signature: Any) -> Data:
    def side(infos: Any) -> Data:
        return {
            key: _tensor(
                info.name, dtype_of(info.dtype), tensors.shape_from_proto(info.tensor_shape)
            )
            for key, info in sorted(infos.items())
        }

    return {
        "method": signature.method_name,
        "inputs": side(signature.inputs),
        "outputs": side(signature.outputs),
    }


def _meta_graph(meta: Any) -> Data:
    return {
        "tags": list(meta.meta_info_def.tags),
        "tensorflow_version": meta.meta_info_def.tensorflow_version,
        "collections": {
            name: len(getattr(collection, kind).value)
            if (kind := collection.WhichOneof("kind"))
            else 0
            for name, collection in sorted(meta.collection_def.items())
        },
        "signatures": {name: _signature(s) for name, s in sorted(meta.signature_def.items())},
        **_graph(meta.graph_def),
    }


def _keras(path: str) -> Data:
    with keras_files.checked_reading(path) as file:
        model = keras_files.config(file, "model_config") or {}
        training = keras_files.config(file, "training_config") or {}
        return {
            "keras_version": keras_files.text(file, "keras_version"),
            "backend": keras_files.text(file, "backend"),
            "model": model.get("class_name"),
            "optimizer": training.get("optimizer_config", {}).get("class_name"),
            "layers": [
                {
                    "name": each["config"].get("name", ""),
                    "type": each["class_name"],
                    "input_shape": each["config"].get("batch_input_shape"),
                }
                for each in keras_files.layer_configs(model)
            ],
            "tensors": [
                _tensor(name, dtypes.as_dtype(array.dtype), array.shape)
                for name, array in keras_files.arrays(file).items()
            ],
        }


def _note_feature(known: dict[Any, Data], name: str, features: list[Any], sequence: bool) -> None:
    entry = known.setdefault((name, sequence), {"name": name, "sequence": sequence, "records": 0})
    entry["records"] += 1
    for feature in features:
        kind = feature.WhichOneof("kind")
        values = getattr(feature, kind).value if kind else []
        entry["min_length"] = min(entry.get("min_length", len(values)), len(values))
        entry["max_length"] = max(entry.get("max_length", 0), len(values))
        if kind and "type" not in entry:
            entry["type"] = kind.removesuffix("_list")
        if values and "first" not in entry:
            entry["first"] = [_preview(value) for value in values[:3]]


def _preview(value: Any) -> Any:
    if isinstance(value, bytes):
        text = value.decode(errors="replace") if len(value) <= 40 else "\0"
        return text if text.isprintable() and "\ufffd" not in text else f"<{len(value)} bytes>"
    return _number(value) if isinstance(value, float) else value


def _number(value: float) -> float | str:
    return float(f"{value:.7g}") if math.isfinite(value) else str(value)


def _records(found: Found) -> Data:
    count = size = examples = 0
    features: dict[Any, Data] = {}
    for record in records.read_records(found.path, found.compression):
        count += 1
        size += len(record)
        try:
            # An Example's features have the field number of a SequenceExample's context.
            example = protos.SequenceExample.FromString(record)
        except DecodeError:
            continue
        examples += bool(example.context.feature or example.feature_lists.feature_list)
        for name, feature in example.context.feature.items():
            _note_feature(features, name, [feature], False)
        for name, steps in example.feature_lists.feature_list.items():
            _note_feature(features, name, steps.feature, True)
    return {
        "compression": found.compression,
        "records": count,
        "bytes": size,
        "examples": examples,
        "features": [features[key] for key in sorted(features)],
    }


def _events(found: Found) -> Data:
    kinds: Counter[str] = Counter()
    tags: Data = {}
    for number, record in enumerate(records.read_records(found.path, found.compression)):
        try:
            event = protos.Event.FromString(record)
        except DecodeError:
            raise errors.DataLossError.of(f"Record {number} of {found.path} is no Event.") from None
        kinds[event.WhichOneof("what") or "empty"] += 1
        for value in event.summary.value:
            field = value.WhichOneof("value") or "empty"
            kind = {"simple_value": "scalar", "histo": "histogram"}.get(field, field)
            kind = value.metadata.plugin_data.plugin_name or kind
            name = value.tag or value.node_name
            tag = tags.setdefault(
                name, {"name": name, "kind": kind, "count": 0, "first_step": event.step}
            )
            tag["count"] += 1
            tag["last_step"] = event.step
            if field == "simple_value":
                tag["last_value"] = _number(value.simple_value)
    return {"events": dict(kinds), "tags": [tags[name] for name in sorted(tags)]}
