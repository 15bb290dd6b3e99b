"""Op types that files hold and that run here as others: old versions, and resource variables."""

from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Function, Operation, SparseTensor, Tensor, TensorShape, attr
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.nodes import Node, declared_attrs
from evergraph.ops.control.structure import add_parameter, inside

# Given a node, its inputs and its exact name (which ends in "/"), it builds the op.
Upgrade = Callable[[Node, list[Tensor], str], Any]
UPGRADES: dict[str, Upgrade] = {}
# A function's body refers to a node's outputs by name.
OUTPUT_NAMES = {"Switch": ["output_false", "output_true"], "Merge": ["output", "value_index"]}

_ARRAY_VERBS = "", "Grad", "Read", "Write", "Gather", "Scatter", "Concat", "Split", "Size", "Close"
_SAME_INPUTS = {
    "ReadVariableOp": "Identity",
    "VarIsInitializedOp": "IsVariableInitialized",
    "VariableShape": "Shape",
    "AssignAddVariableOp": "AssignAdd",
    "AssignSubVariableOp": "AssignSub",
    "RefIdentity": "Identity",
    "TemporaryVariable": "VariableV2",
    "DestroyTemporaryVariable": "Identity",
    "DeepCopy": "Identity",
    "MultiDeviceIteratorToStringHandle": "IteratorToStringHandle",
    "MultiDeviceIteratorFromStringHandle": "IteratorFromStringHandleV2",
    "NcclBroadcast": "Identity",
    "DebugGradientIdentity": "Identity",
    "DebugGradientRefIdentity": "Identity",
    "BatchMatrixTriangularSolve": "MatrixTriangularSolve",
    "BatchMatrixSolveLs": "MatrixSolveLs",
    "BatchSelfAdjointEigV2": "SelfAdjointEigV2",
    "BatchSvd": "Svd",
    **{f"Batch{fft}{rank}": fft + rank for fft in ("FFT", "IFFT") for rank in ("", "2D", "3D")},
    "Inv": "Reciprocal",
    "InvGrad": "ReciprocalGrad",
    "BatchMatrixDiag": "MatrixDiag",
    "BatchMatrixDiagPart": "MatrixDiagPart",
    "BatchMatrixSetDiag": "MatrixSetDiag",
    "BatchMatrixBandPart": "MatrixBandPart",
    "BatchMatrixDeterminant": "MatrixDeterminant",
    "BatchMatrixInverse": "MatrixInverse",
    "BatchMatrixSolve": "MatrixSolve",
    "BatchCholesky": "Cholesky",
    "GetSessionHandle": "GetSessionHandleV2",
    "StackClose": "StackCloseV2",
    **{
        f"TensorArray{verb}{version}": f"TensorArray{verb}V3"
        for verb in _ARRAY_VERBS
        for version in ("", "V2")
    },
}


def rebuilt(
    node: Node, op_type: str, inputs: Sequence[Any], name: str | None, **given: Any
) -> Operation:
    """An op of another type with the node's attributes, but for those that its inputs imply."""
    definition = OP_DEFS[op_type]
    implied = {argument.type_attr for argument in definition.inputs}
    attrs = {k: v for k, v in declared_attrs(node, definition).items() if k not in implied} | given
    return definition.build(*definition.group_inputs(attrs, inputs), name=name, **attrs)


def upgrade_for(op_type: str) -> Upgrade | None:
    if op_type in UPGRADES:
        return UPGRADES[op_type]
    if op_type in OP_DEFS:
        return None
    newer = _SAME_INPUTS.get(op_type, op_type.removeprefix("Resource").removeprefix("Experimental"))
    # The first queues, readers and tables differ from the second only in their handles' type.
    second = OP_DEFS.get(f"{op_type}V2")
    if second and any(each.dtype is dtypes.resource for each in second.inputs + second.outputs):
        newer = second.type
    if newer not in OP_DEFS:
        return None
    return lambda node, inputs, name: rebuilt(node, newer, inputs, name)


def upgrades(*op_types: str) -> Callable[[Upgrade], Upgrade]:
    def register(function: Upgrade) -> Upgrade:
        UPGRADES.update(dict.fromkeys(op_types, function))
        return function

    return register


@upgrades("Variable")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    # This version wrote an unknown shape and a scalar's alike.
    shape = node.get("shape", attr.SHAPE(None))
    op = rebuilt(node, "VariableV2", [], name, shape=shape if shape.sizes else TensorShape(None))
    op.type = node.op
    return op


@upgrades("VarHandleOp")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    shared_name = node.get("shared_name", attr.STRING(""))
    return rebuilt(
        node, "VariableV2", [], name, shared_name=shared_name * (shared_name != node.name)
    )


@upgrades("AssignVariableOp")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    return rebuilt(node, "Assign", inputs, name, validate_shape=False)


@upgrades("ResourceGather")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    return rebuilt(node, "GatherV2", [*inputs, node.get("batch_dims", attr.INT(0))], name)


@upgrades("PlaceholderV2")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    return rebuilt(node, "Placeholder", [], name)


@upgrades("DecodePng")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    """With this attribute, it is what an export made of a DecodeImage."""
    if "_expand_animations" not in node.attr:
        return rebuilt(node, "DecodePng", inputs, name)
    expands = node.get("_expand_animations", attr.BOOL)
    return rebuilt(node, "DecodeImage", inputs, name, expand_animations=expands)


@upgrades("ParseExampleDataset", "ExperimentalParseExampleDataset")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    dataset, _calls, *defaults = inputs
    graph = dataset.graph
    sparse, dense = (node.get(f"{kind}_keys", attr.STRINGS) for kind in ("sparse", "dense"))
    function = Function(graph.unique_name("parse").replace("/", "_"), graph.state.block)
    with inside(graph, function):
        batch = add_parameter(graph, function, dtypes.string, TensorShape([None]))
        definition = OP_DEFS["ParseExample"]
        attrs = declared_attrs(node, definition)
        *parts, values = definition(batch, [], sparse, dense, defaults, **attrs)
        boxes = [ops.serialize_sparse(SparseTensor(*x), None, dtypes.variant) for x in zip(*parts)]
    found = dict(zip(sparse + dense, boxes + values))
    function.results, function.captured = [found[key] for key in sorted(found)], defaults
    types = [each.dtype for each in defaults]
    return rebuilt(node, "MapDataset", [dataset, *defaults], name, f=function, Targuments=types)


@upgrades("Stack")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    return rebuilt(node, "StackV2", [-1], name)


@upgrades("StackPush")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    stack, item = inputs
    # An array's handle was a string when the file was written, and is a resource by now.
    if item.dtype is dtypes.resource and stack.op.type == "StackV2":
        stack.op.attrs["elem_type"] = item.dtype
    return rebuilt(node, "StackPushV2", inputs, name)


@upgrades("StackPop")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    held = inputs[0].op.attrs.get("elem_type") or node.get("elem_type", attr.TYPE)
    return rebuilt(node, "StackPopV2", inputs, name, elem_type=held)


@upgrades("TensorArrayPack")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    array, flow = inputs
    indices = ops.range(OP_DEFS["TensorArraySizeV3"](array, flow))
    return rebuilt(node, "TensorArrayGatherV3", [array, indices, flow], name)


@upgrades("TensorArrayUnpack")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    array, value, flow = inputs
    indices = ops.range(ops.shape(value, out_type=dtypes.int32)[0])
    return rebuilt(node, "TensorArrayScatterV3", [array, indices, value, flow], name)
