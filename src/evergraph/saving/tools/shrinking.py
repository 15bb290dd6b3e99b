"""Makes a frozen graph's weights, or its arithmetic too, coarse and so small."""

from collections.abc import Collection
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.formats import protos
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.editing import node_name
from evergraph.ops.neural.eight_bit import Scale
from evergraph.saving.tools.nodes import Draft

_FEWEST_ROUNDED = 16
_BYTES = {"T": dtypes.quint8, "mode": "MIN_FIRST"}
# Each op that has a twin in eight bits, and how many of its inputs that takes as codes.
_TWINS = {"Conv2D": 2, "MatMul": 2, "BiasAdd": 2, "Relu": 1, "Relu6": 1, "MaxPool": 1, "AvgPool": 1}


def _weights(draft: Draft, fewest: int) -> list[tuple[Any, Any]]:
    floats = (x for x in draft.of_type("Const") if x.attr["dtype"].type == protos.DT_FLOAT)
    pairs: Any = ((node, draft.value(node.name)) for node in floats)
    return [(node, value) for node, value in pairs if value is not None and value.size >= fewest]


def round_weights(draft: Draft, num_steps: int) -> None:
    """They stay floats, but so few differ that the file compresses well."""
    for node, value in _weights(draft, _FEWEST_ROUNDED):
        if step := (value.max() - value.min()) / num_steps:
            buckets = np.minimum((value - value.min()) // step, num_steps - 1)
            draft.constant(node.name, value.min() + (buckets + 0.5) * step, dtypes.float32)
            draft.nodes[node.name].input.extend(node.input)


def quantize_weights(draft: Draft, minimum_size: int) -> None:
    for node, value in _weights(draft, max(minimum_size, 1)):
        low, high = min(float(value.min()), 0.0), max(float(value.max()), 0.0)
        parts = Scale(np.uint8, low, high if high > low else 1.0).encoded(value)
        inputs = [
            draft.constant(draft.fresh(f"{node.name}_quantized_{role}"), part, dtype)
            for role, part, dtype in zip(
                ("const", "min", "max"), parts, ("quint8", "float32", "float32")
            )
        ]
        draft.put(node.name, "Dequantize", [*inputs, *node.input], **_BYTES)


def _three(name: str) -> list[str]:
    return [name, f"{name}:1", f"{name}:2"]


def _codes(draft: Draft, edge: str, stem: str) -> list[str]:
    """The codes of a float tensor and their range, which it may have had already."""
    source = draft.nodes[node_name(edge)]
    is_decoded = source.op == "Dequantize" and source.attr["T"].type == protos.DT_QUINT8
    if is_decoded and source.attr["mode"].s == b"MIN_FIRST" and source.name not in draft.inputs:
        return list(source.input[:3])
    floats, after = dtypes.float32, f"^{node_name(edge)}"  # A constant in a loop must wait.
    sizes, axes = (
        draft.constant(draft.fresh(f"{stem}/{role}"), [n], dtypes.int32)
        for role, n in (("sizes", -1), ("axes", 0))
    )
    for name in sizes, axes:
        draft.nodes[name].input.append(after)
    flat = draft.put(draft.fresh(f"{stem}/flat"), "Reshape", [edge, sizes], T=floats)
    ends = [
        draft.put(draft.fresh(f"{stem}/{x}"), x, [flat, axes], T=floats) for x in ("Min", "Max")
    ]
    return _three(draft.put(draft.fresh(f"{stem}/codes"), "QuantizeV2", [edge, *ends], **_BYTES))


def _has_twin(node: Any) -> bool:
    def given(name: str) -> Any:
        return node.attr[name] if name in node.attr else protos.AttrValue()

    is_plain = given("data_format").s != b"NCHW" and given("padding").s != b"EXPLICIT"
    return is_plain and given("T").type == protos.DT_FLOAT and set(given("dilations").list.i) <= {1}


def quantize_nodes(draft: Draft, ignored: Collection[str]) -> None:
    """The nodes must be in running order, so that each finds the codes of those before it."""
    unused: list[str] = []
    for node in draft.of_type(*(_TWINS.keys() - ignored)):
        if not _has_twin(node) or node.name in draft.inputs:
            continue
        count, twin, stem = _TWINS[node.op], OP_DEFS[f"Quantized{node.op}"], f"{node.name}/eightbit"
        given = [_codes(draft, edge, stem) for edge in node.input[:count]]
        inputs = [each[0] for each in given] + [end for each in given for end in each[1:]]
        attrs = {key: node.attr[key] for key in node.attr if key in twin.attrs}
        attrs |= {str(each.type_attr): dtypes.quint8 for each in twin.inputs[:count]}
        attrs[str(twin.outputs[0].type_attr)] = dtypes.qint32 if count == 2 else dtypes.quint8
        result = draft.put(draft.fresh(stem), twin.type, [*inputs, *node.input[count:]], **attrs)
        if count == 2:
            result = draft.put(
                draft.fresh(f"{stem}/narrowed"), "QuantizeDownAndShrinkRange", _three(result),
                Tinput=dtypes.qint32, out_type=dtypes.quint8,
            )  # fmt: skip
        draft.put(node.name, "Dequantize", _three(result), **_BYTES)
        unused += node.input
    draft.drop_unused(unused)
