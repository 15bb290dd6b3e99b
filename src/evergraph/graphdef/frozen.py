"""Nodes that still treat as a variable what freezing has made a constant."""

from evergraph import ops
from evergraph.graph import Operation, Tensor
from evergraph.graphdef.nodes import Node, Unsupported

_ASSIGNMENTS = {"Assign": None, "AssignAdd": ops.add, "AssignSub": ops.subtract}
_QUESTIONS = {"IsVariableInitialized", "VarIsInitializedOp"}
_UPDATES = ("Apply", "SparseApply", "ResourceApply", "ResourceSparseApply", "ResourceScatter")


def is_constant(tensor: Tensor) -> bool:
    while tensor.op.definition.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor.op.type == "Const"


def writes_to_constant(node: Node, inputs: list[Tensor]) -> bool:
    is_write = node.op.removesuffix("VariableOp") in _ASSIGNMENTS or node.op.startswith(_UPDATES)
    return (is_write or node.op in _QUESTIONS) and bool(inputs) and is_constant(inputs[0])


def without_writing(node: Node, inputs: list[Tensor], name: str) -> Operation:
    """An assignment gives the value that the variable would have taken."""
    if node.op in _QUESTIONS:
        return ops.identity(True, name).op
    if node.op.startswith(_UPDATES):
        raise Unsupported("It trains a variable that freezing has made a constant.")
    combine = _ASSIGNMENTS[node.op.removesuffix("VariableOp")]
    return (combine(*inputs, name=name) if combine else ops.identity(inputs[1], name)).op
