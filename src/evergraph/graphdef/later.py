"""What TensorFlow 2 added to the graphs that it saves for serving."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.formats import protos
from evergraph.graph import Operation, Tensor, attr
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.composed import composed
from evergraph.graphdef.nodes import Node
from evergraph.graphdef.upgrades import UPGRADES, rebuilt, upgrades

# These change no result, or only say what the inputs do.
_HINTS = {
    "allowed_devices", "debug_name", "force_synchronous", "grad_a", "grad_b", "grad_x", "grad_y",
    "is_files", "log_warning", "metadata", "ram_budget", "replicate_on_split", "sparse_gradient",
    "use_default_device", "validate_shape", "Tshape", "Tk",
}  # fmt: skip
# At these values, each does what the op did without it.
_NEUTRAL = {
    **dict.fromkeys(
        ("allow_missing_files", "multiply_linear_by_lr", "narrow_range", "stop_on_empty_dataset"),
        protos.AttrValue(b=False),
    ),
    **dict.fromkeys(("Tsegmentids", "index_type", "shape_type"), protos.AttrValue(type="DT_INT32")),
    **dict.fromkeys(("Treal", "dtype"), protos.AttrValue(type="DT_FLOAT")),
    **dict.fromkeys(("axis", "blank_index"), protos.AttrValue(i=-1)),
    **dict.fromkeys(("buffer_size_min", "offset"), protos.AttrValue(i=0)),
    "Tcomplex": protos.AttrValue(type="DT_COMPLEX64"),
    "bad_indices_policy": protos.AttrValue(s=b""),
    "ensure_minimum_range": protos.AttrValue(f=0.01),
    "explicit_paddings": protos.AttrValue(list={}),
    "exponential_avg_factor": protos.AttrValue(f=1),
    "fill_mode": protos.AttrValue(s=b"CONSTANT"),
    "resize_if_index_out_of_bounds": protos.AttrValue(b=False),
}


def changes_nothing(node: Node, name: str) -> bool:
    """Whether an attribute that 1.15's op lacks may be passed over."""
    if name == "exponential_avg_factor" and not node.get("is_training", attr.BOOL(True)):
        return True
    return name in _HINTS or _NEUTRAL.get(name) == node.attr[name]


def unread_attrs(node: Node) -> list[str]:
    """For a node that is built as another op: the later attributes that this would pass over."""
    return [name for name in ("multiply_linear_by_lr", "bad_indices_policy") if name in node.attr]


def adapt(node: Node, inputs: list[Tensor]) -> tuple[Node, list[Tensor]]:
    """The node and its inputs, as 1.15's op of that type takes them."""
    attrs = dict(node.attr)
    if attrs.get("resize_if_index_out_of_bounds", protos.AttrValue()).b:
        attrs["_grows"] = attrs.pop("resize_if_index_out_of_bounds")
    if node.op.startswith("SparseSegment") and attrs.pop("Tsegmentids", None):
        inputs = [*inputs[:2], ops.cast(inputs[2], dtypes.int32), *inputs[3:]]
    return Node(node.name, node.op, node.inputs, node.controls, node.device, attrs), inputs


def _renamed(op_type: str, earlier: str) -> None:
    UPGRADES[op_type] = lambda node, inputs, name: rebuilt(node, earlier, inputs, name)


_renamed("CheckNumericsV2", "CheckNumerics")
_renamed("DebugIdentityV2", "Identity")
_renamed("DebugIdentityV3", "Identity")
UPGRADES["DisableCopyOnRead"] = lambda node, inputs, name: ops.no_op(name)


@composed("BatchMatMulV3")
def _(node: Node, x: Tensor, y: Tensor) -> Any:
    wide = [ops.cast(each, node.get("Tout", attr.TYPE)) for each in (x, y)]
    return rebuilt(node, "BatchMatMulV2", wide, None).outputs


@composed("ToBool")
def _(node: Node, x: Tensor) -> Tensor:
    is_scalar = ops.equal(ops.rank(x), 0)
    is_zero = ops.reduce_all(ops.equal(x, "" if x.dtype.kind == "s" else ops.zeros_like(x)))
    return ops.where(is_scalar, ops.logical_not(is_zero), ops.size(x) > 0)


@composed("Xlog1py")
def _(node: Node, x: Tensor, y: Tensor) -> Tensor:
    return ops.multiply_no_nan(ops.log1p(y), x)


@composed("DenseBincount")
def _(node: Node, values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    flags = ops.one_hot(values, ops.cast(size, dtypes.int32), dtype=weights.dtype)
    if node.get("binary_output", attr.BOOL(False)):
        return ops.minimum(ops.reduce_sum(flags, -2), 1)
    if weights.shape.num_elements() == 0:
        return ops.reduce_sum(flags, -2)
    return ops.reduce_sum(flags * weights[..., None], -2)


def _define_diagonals(stem: str, place: int) -> None:
    @upgrades(f"{stem}V3")
    def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
        """The versions differ in how they align several diagonals."""
        chosen = ops.constant_value(inputs[place])
        is_one = chosen is not None and chosen.min() == chosen.max()
        if not is_one and node.get("align", attr.STRING("RIGHT_LEFT")) != "LEFT_LEFT":
            raise ValueError("It aligns a band of diagonals in a way that 1.15 does not.")
        return rebuilt(node, f"{stem}V2", inputs, name)


for _stem, _place in ("MatrixDiag", 1), ("MatrixDiagPart", 1), ("MatrixSetDiag", 2):
    _define_diagonals(_stem, _place)


@composed("Conv")
def _(node: Node, x: Tensor, filter: Tensor) -> Tensor:
    rank, first = (
        len(filter.shape) - 2,
        node.get("data_format", attr.STRING("")) == "CHANNELS_FIRST",
    )
    strides, rates = (
        (each[2:] if first else each[1:-1]) or None
        for each in (node.get("strides", attr.INTS), node.get("dilations", attr.INTS([])))
    )
    layout = ("NC{}" if first else "N{}C").format("DHW"[-rank:])
    return ops.convolution(
        x, filter, node.get("padding", attr.STRING), strides, rates, None, layout
    )


def _keys(tensor: Tensor) -> list[bytes]:
    if (keys := ops.constant_value(tensor)) is None:
        raise ValueError("Its features' names are not constants.")
    return keys.tolist()


@upgrades("ParseExampleV2")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    """A ragged feature is parsed as a sparse one, and a single example as a batch of one."""
    serialized, _, *keys = inputs[:5]
    sparse, dense, ragged = map(_keys, keys)
    types = [node.get(f"{kind}_types", attr.TYPES([])) for kind in ("sparse", "ragged_value")]
    indices, values, shapes, filled = OP_DEFS["ParseExample"](
        ops.reshape(serialized, [-1]), ops.constant([], dtypes.string), sparse + ragged, dense,
        inputs[5:], sparse_types=types[0] + types[1],
        dense_shapes=node.get("dense_shapes", attr.SHAPES([])),
    )  # fmt: skip
    count, splits = len(sparse), []
    for places, dtype in zip(indices[count:], node.get("ragged_split_types", attr.TYPES([]))):
        rows = ops.range(ops.size(serialized, out_type=dtypes.int64) + 1)
        splits.append(ops.cast(ops.searchsorted(places[:, 0], rows), dtype))
    if serialized.shape.rank == 0:
        indices, shapes = [each[:, 1:] for each in indices], [each[1:] for each in shapes]
        filled = [each[0] for each in filled]
    results = [
        *indices[:count],
        *values[:count],
        *shapes[:count],
        *filled,
        *values[count:],
        *splits,
    ]
    return ops.identity_n(results, name)[0].op
