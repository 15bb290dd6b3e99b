"""Op types that only files hold, and that are built here from several ordinary ops."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, errors, nest
from evergraph.graph import Operation, Tensor, attr
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.nodes import Node
from evergraph.graphdef.upgrades import OUTPUT_NAMES, UPGRADES, rebuilt
from evergraph.ops.control.lists import shape_input

Composition = Callable[..., Any]


def composed(op_type: str, outputs: str = "") -> Callable[[Composition], Composition]:
    """Registers `function(node, *inputs)`. An op with several outputs names them."""

    def register(function: Composition) -> Composition:
        def build(node: Node, inputs: list[Tensor], name: str) -> Operation:
            results = nest.flatten(function(node, *inputs))
            if len(results) == 1:
                return ops.identity(results[0], name).op
            return ops.identity_n(results, name)[0].op

        UPGRADES[op_type] = build
        OUTPUT_NAMES[op_type] = outputs.split()
        return function

    return register


@composed("Einsum")
def _(node: Node, *inputs: Tensor) -> Tensor:
    return ops.einsum(node.get("equation", attr.STRING), *inputs)


@composed("ParallelConcat")
def _(node: Node, *values: Tensor) -> Tensor:
    return ops.concat(list(values), 0)


@composed("Empty")
def _(node: Node, shape: Tensor) -> Tensor:
    return ops.zeros(shape, node.get("dtype", attr.TYPE))


@composed("FakeParam")
def _(node: Node) -> Tensor:
    """It fills the place of a value that only the other branch of an If computes."""
    dtype, sizes = node.get("dtype", attr.TYPE), node.get("shape", attr.SHAPE).sizes
    if dtype is dtypes.variant:
        return OP_DEFS["EmptyTensorList"](-1, -1, element_dtype=dtypes.float32)
    zeros = ops.zeros([size or 0 for size in sizes or ()], dtype)
    return ops.placeholder_with_default(zeros, sizes)


def _define_row_update(op_type: str, scatter: Composition) -> None:
    @composed(op_type)
    def _(node: Node, x: Tensor, rows: Tensor, values: Tensor) -> Tensor:
        return scatter(x, ops.expand_dims(rows, 1), values)


_define_row_update("InplaceUpdate", ops.tensor_scatter_update)
_define_row_update("InplaceAdd", ops.tensor_scatter_add)
_define_row_update("InplaceSub", ops.tensor_scatter_sub)


@composed("FusedPadConv2D")
def _padded_convolution(node: Node, x: Tensor, paddings: Tensor, filter: Tensor) -> Tensor:
    padded = ops.pad(x, paddings, node.get("mode", attr.STRING))
    strides, padding = node.get("strides", attr.INTS), node.get("padding", attr.STRING)
    return ops.conv2d(padded, filter, strides, padding)


@composed("FusedResizeAndPadConv2D")
def _(node: Node, x: Tensor, size: Tensor, paddings: Tensor, filter: Tensor) -> Tensor:
    resized = ops.resize_bilinear(x, size, node.get("resize_align_corners", attr.BOOL(False)))
    return _padded_convolution(node, ops.cast(resized, x.dtype), paddings, filter)


@composed("Conv3DBackpropInput")
def _(node: Node, x: Tensor, filter: Tensor, grad: Tensor) -> Any:
    return rebuilt(node, "Conv3DBackpropInputV2", [ops.shape(x), filter, grad], None).outputs


@composed("Conv3DBackpropFilter")
def _(node: Node, x: Tensor, filter: Tensor, grad: Tensor) -> Any:
    return rebuilt(node, "Conv3DBackpropFilterV2", [x, ops.shape(filter), grad], None).outputs


@composed("BatchNormWithGlobalNormalizationGrad", "dx dm dv db dg")
def _(node: Node, x: Tensor, mean: Tensor, variance: Tensor, gamma: Tensor, grad: Tensor) -> Any:
    is_scaled = node.get("scale_after_normalization", attr.BOOL)
    inverse = ops.rsqrt(variance + node.get("variance_epsilon", attr.FLOAT))
    factor = inverse * gamma if is_scaled else inverse
    total, moment = (ops.reduce_sum(each, [0, 1, 2]) for each in (grad, grad * (x - mean)))
    of_gamma = moment * inverse if is_scaled else ops.zeros_like(gamma)
    of_variance = -0.5 * moment * factor * inverse * inverse
    return grad * factor, -total * factor, of_variance, total, of_gamma


@composed("TileGrad")
def _(node: Node, grad: Tensor, multiples: Tensor) -> Tensor:
    pairs = ops.reshape(ops.stack([multiples, ops.shape(grad) // multiples], 1), [-1])
    return ops.reduce_sum(ops.reshape(grad, pairs), ops.range(0, ops.size(pairs), 2))


def _formats(node: Node) -> tuple[str, str]:
    source = node.get("src_format", attr.STRING("NHWC"))
    target = node.get("dst_format", attr.STRING("NCHW"))
    if len(source) not in (4, 5):
        raise errors.InvalidArgumentError.of(f"Source format must be of length 4 or 5: {source}")
    if sorted(set(source)) != sorted(target) or len(source) != len(target):
        raise errors.InvalidArgumentError.of(
            f"Destination and source format must determine a permutation: {source}, {target}"
        )
    return source, target


@composed("DataFormatDimMap")
def _(node: Node, axes: Tensor) -> Tensor:
    source, target = _formats(node)
    places = ops.constant([target.index(letter) for letter in source], axes.dtype)
    return ops.gather(places, axes % len(source))


@composed("DataFormatVecPermute")
def _(node: Node, sizes: Tensor) -> Tensor:
    source, target = _formats(node)
    return ops.gather(sizes, [source.index(letter) for letter in target])


@composed("AdjustContrast")
def _(node: Node, images: Tensor, factor: Tensor, low: Tensor, high: Tensor) -> Tensor:
    adjusted = OP_DEFS["AdjustContrastv2"](ops.cast(images, dtypes.float32), factor)
    return ops.clip_by_value(adjusted, low, high)


@composed("TensorListElementShape")
def _(node: Node, items: Tensor) -> Tensor:
    """A list here keeps no shape of its own, and ops that take one accept "unknown"."""
    return ops.constant(-1, node.get("shape_type", attr.TYPE))


@composed("TensorListConcat", "tensor lengths")
def _(node: Node, items: Tensor) -> Any:
    shape = shape_input(node.get("element_shape", attr.SHAPE(None)))
    inputs = [items, shape, ops.constant([], dtypes.int64)]
    return rebuilt(node, "TensorListConcatV2", inputs, None).outputs


@composed("TensorListScatter")
@composed("TensorListScatterV2")
def _(node: Node, rows: Tensor, indices: Tensor, shape: Tensor, count: Any = 0) -> Tensor:
    needed = ops.reduce_max(ops.concat([indices + 1, [ops.maximum(count, 0)]], 0))
    empty = OP_DEFS["TensorListReserve"](shape, needed, element_dtype=rows.dtype)
    return OP_DEFS["TensorListScatterIntoExistingList"](empty, rows, indices)
