"""Dilated convolutions in a form that TensorFlow runs on a CPU, and back again.

There it dilates only Conv2D: the other types refuse the attribute, or silently ignore it. So they
are written with zeros spread through the filter, and a private attribute lets an import undo that.
"""

from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Operation, Tensor, attr
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.nodes import Node
from evergraph.graphdef.upgrades import rebuilt
from evergraph.ops.static import static_shape

MARK = "_dilations"
_TAKE_FILTERS = {
    "Conv2DBackpropInput",
    "Conv3D",
    "Conv3DBackpropInputV2",
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropInput",
}
_GIVE_FILTERS = {
    "Conv2DBackpropFilter",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropFilter",
}

# Given a role, an op type, inputs and attributes, it writes a node and gives its name.
AddNode = Callable[[str | None, str, Sequence[str], dict[str, Any]], str]


def _filter_steps(dilations: list[int], data_format: str) -> list[int]:
    return [*(dilations[2:] if data_format.startswith("NC") else dilations[1:-1]), 1, 1]


def _spread_sizes(sizes: list[int], steps: list[int]) -> list[int]:
    return [(size - 1) * step + 1 for size, step in zip(sizes, steps, strict=True)]


def _filter_shape(op: Operation) -> Any:
    return (op.outputs[0] if op.type in _GIVE_FILTERS else op.inputs[1]).shape


def needs_spreading(op: Operation) -> bool:
    is_listed = op.type in _TAKE_FILTERS or op.type in _GIVE_FILTERS
    return is_listed and max(op.attrs["dilations"]) > 1 and _filter_shape(op).is_fully_defined()


def write_spread(
    op: Operation, inputs: list[str], add: AddNode, constant: Callable[[str, list[int]], str]
) -> None:
    """`inputs` has the op's control inputs too. The node with no role takes the op's name."""
    dilations = op.attrs["dilations"]
    steps = _filter_steps(dilations, op.attrs["data_format"])
    sizes = constant("sizes", _spread_sizes(_filter_shape(op).as_list(), steps))
    bounds = [constant("begin", [0] * len(steps)), sizes, constant("steps", steps)]
    slicing = {"T": op.attrs["T"], "Index": dtypes.int32}
    attrs = op.attrs | {"dilations": [1] * len(dilations), MARK: dilations}
    first, second, *rest = inputs
    if op.type in _GIVE_FILTERS:
        spread = add("spread", op.type, [first, sizes, *rest], attrs)
        add(None, "StridedSlice", [spread, *bounds], slicing)
    else:
        spread = add("spread", "StridedSliceGrad", [sizes, *bounds, second], slicing)
        add(None, op.type, [first, spread, *rest], attrs)


def dilated_again(node: Node, inputs: list[Tensor], name: str) -> Any:
    """Builds a marked node so that it does not multiply by all those zeros."""
    dilations = node.get(MARK, attr.INTS)
    steps = _filter_steps(dilations, node.get("data_format", attr.STRING("NHWC")))
    first, second, *rest = inputs
    if node.op not in _GIVE_FILTERS:
        compact = second[tuple(slice(None, None, step) for step in steps)]
        return rebuilt(node, node.op, [first, compact, *rest], name, dilations=dilations)
    sizes = [-(-size // step) for size, step in zip(static_shape(second).as_list(), steps)]
    (compact,) = rebuilt(node, node.op, [first, sizes, *rest], None, dilations=dilations).outputs
    begin = ops.zeros_like(second)
    return OP_DEFS["StridedSliceGrad"](second, begin, second, steps, compact, name=name)
