"""If and While themselves: making them from blocks, and adding to them afterwards.

They have no kernels. The runtime runs their blocks, and `gradients/` differentiates them.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.graph import Block, Graph, OpDef, Operation, Tensor, TensorShape, attr
from evergraph.graph.blocks import encloses, visible_from
from evergraph.graph.graph import Scope
from evergraph.ops.control import lists, mutable_arrays

IF = OpDef("If(cond: bool, input: *Tin) -> *Tout")
WHILE = OpDef(
    "While(input: *Tin) -> *Tout", parallel_iterations=attr.INT(10), back_prop=attr.BOOL(True)
)
PARAMETER = OpDef("BlockParameter() -> dtype")
PARAMETER.no_gradient()


def inside(graph: Graph, block: Block | None) -> Scope:
    """Builds in `block`. Control dependencies in force belong to its owner, not to its ops."""
    return graph.state.changed(block=block, control_inputs=())


def beside(op: Operation, block: Block | None) -> Scope:
    """Builds in `block` on `op`'s device, whatever settings are in force."""
    devices = (op.device,) if op.device else ()
    return op.graph.state.changed(block=block, control_inputs=(), colocations=(), devices=devices)


def _types(tensors: Sequence[Tensor]) -> list[DType]:
    return [tensor.dtype.base_dtype for tensor in tensors]


def common_shape(tensors: Sequence[Tensor]) -> TensorShape:
    shapes = (tensor.shape for tensor in tensors)
    return functools.reduce(TensorShape.most_specific_compatible_shape, shapes)


def _add_owner(
    definition: OpDef,
    blocks: tuple[Block, Block],
    leading: Sequence[Tensor],
    attrs: dict[str, Any],
    name: str,
) -> Operation:
    for block in blocks:
        block.results = [visible_from(block, result) for result in block.results]
    inputs = [*leading, *dict.fromkeys(blocks[0].captures() + blocks[1].captures())]
    attrs |= {"Tin": _types(inputs[definition is IF :]), "Tout": _types(blocks[1].results)}
    op = inputs[0].graph.add_op(definition, inputs, attrs, name)
    op.blocks = blocks
    for block in blocks:
        block.owner = op
    return op


def make_if(predicate: Tensor, then: Block, otherwise: Block) -> Operation:
    op = _add_owner(IF, (then, otherwise), [predicate], {}, "If")
    for output, first, second in zip(op.outputs, then.results, otherwise.results, strict=True):
        output.set_shape(common_shape([first, second]))
    return op


def make_while(
    initial: Sequence[Tensor], condition: Block, body: Block, name: str = "While", **attrs: Any
) -> Operation:
    WHILE.fill_defaults(attrs := attrs | {"Tin": [], "Tout": []})
    op = _add_owner(WHILE, (condition, body), initial, attrs, name)
    for output, parameter in zip(op.outputs, condition.parameters, strict=True):
        output.set_shape(parameter.shape)
    return op


def add_parameter(
    graph: Graph, block: Block, dtype: DType, shape: TensorShape, name: str = "parameter"
) -> Tensor:
    with inside(graph, block):
        op = graph.add_op(PARAMETER, [], {"dtype": dtype.base_dtype}, name)
    op.outputs[0].set_shape(shape)
    block.parameters.append(op.outputs[0])
    return op.outputs[0]


def _add_output(op: Operation, dtype: DType) -> Tensor:
    op.attrs["Tout"] = [*op.attrs["Tout"], dtype.base_dtype]
    return op.add_output(dtype.base_dtype)


def add_loop_variable(loop: Operation, initial: Tensor) -> tuple[Tensor, Tensor]:
    """The body's new parameter and the loop's new output. The caller appends the body's result."""
    with beside(loop, loop.block):
        for block in loop.blocks:
            parameter = add_parameter(loop.graph, block, initial.dtype, initial.shape)
    loop.insert_input(len(loop.outputs), initial)
    loop.attrs["Tin"] = _types(loop.inputs)
    output = _add_output(loop, initial.dtype)
    output.set_shape(initial.shape)
    return parameter, output


def filler(dtype: DType) -> Tensor:
    """A zero of any type: what a branch gives in place of a value that only the other one has."""
    if dtype is dtypes.variant:
        return lists.empty_list(dtypes.float32)
    if dtype is dtypes.resource:
        return mutable_arrays.STACK(0, elem_type=dtypes.float32)
    zero = ops.constant(b"" if dtype is dtypes.string else np.zeros(()), dtype, name="filler")
    zero.op.attrs["_filler"] = True
    return zero


def is_filler(op: Operation) -> bool:
    return "_filler" in op.attrs


def branch_output(tensor: Tensor) -> Tensor:
    """An output of the If that holds `tensor`, equal to it whenever its branch is taken."""
    branch = tensor.op.block
    assert branch is not None and branch.owner is not None
    op = branch.owner
    if tensor in branch.results:
        return op.outputs[branch.results.index(tensor)]
    for block in op.blocks:
        with beside(op, block):
            block.results.append(tensor if block is branch else filler(tensor.dtype.base_dtype))
    return _add_output(op, tensor.dtype)


def carried_out(tensor: Tensor, block: Block | None) -> Tensor:
    """`tensor`, passed out of as many finished branches as hide it from `block`."""
    while not encloses(tensor.op.block, block):
        tensor = branch_output(tensor)
    return tensor
