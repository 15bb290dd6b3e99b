"""switch and merge, the raw pair behind TensorFlow's cond, as slim's preprocessing uses them.

The ops between the two are built like any others. `merge` then moves them into a branch.
"""

from collections.abc import Sequence
from typing import Any

from evergraph import ops
from evergraph.graph import Block, Operation, Tensor, TensorLike, convert_to_tensor, name_scope
from evergraph.graph.blocks import encloses
from evergraph.ops.control import carried, structure
from evergraph.ops.control.branches import as_predicate

__all__ = ["merge", "switch"]


def switch(
    data: TensorLike, pred: Any, dtype: Any = None, name: str | None = None
) -> tuple[Tensor, ...]:
    """`data` twice: the first has a value only if `pred` is false, the second only if not."""
    with name_scope(name, "Switch", [data, pred]):
        if carried.is_composite(data):
            halves = zip(*(switch(part, pred) for part in carried.parts(data)))
            return tuple(carried.rebuilt(data, iter(half)) for half in halves)
        data, predicate = convert_to_tensor(data, dtype), as_predicate(pred)
        blocks = [Block(data.graph.state.block, is_loop=False) for _ in range(2)]
        sides = []
        for block in blocks[::-1]:
            with structure.inside(data.graph, block):
                sides.append(ops.identity(data))
        structure.make_if(predicate, *blocks)
        return tuple(ops.identity(each) for each in sides)


def _hidden_inputs(op: Operation, block: Block | None) -> list[int]:
    return [index for index, each in enumerate(op.inputs) if not encloses(each.op.block, block)]


def _conditional_ops(tensor: Tensor, block: Block | None) -> list[Operation]:
    """The ops of the block that `tensor` needs, and that need a value from some branch."""
    needed, pending = set(), [tensor.op]
    while pending:
        if (op := pending.pop()) not in needed and op.block is block:
            needed.add(op)
            pending += [each.op for each in op.inputs] + op.control_inputs
    found: dict[Operation, None] = {}
    for op in sorted(needed, key=lambda op: op._id):
        sources = [each.op for each in op.inputs] + op.control_inputs
        if _hidden_inputs(op, block) or any(each in found for each in sources):
            found[op] = None
    return list(found)


def _is_taken(branch: Block | None, block: Block | None) -> Tensor:
    assert branch is not None and branch.owner is not None
    with structure.beside(branch.owner, branch):
        flag = ops.constant(True)
    return structure.carried_out(flag, block)


def _guarded(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Whether the tensor has a value, and that value or else a filler."""
    graph = tensor.graph
    block, tensor = graph.state.block, ops.identity(tensor)
    moved = _conditional_ops(tensor, block)
    if not moved:
        return ops.constant(True), tensor
    flags = []
    for op in moved:
        for index in _hidden_inputs(op, block):
            flags.append(_is_taken(op.inputs[index].op.block, block))
            op._update_input(index, structure.carried_out(op.inputs[index], block))
    is_live = ops.reduce_all(flags)
    then, otherwise = (Block(block, is_loop=False) for _ in range(2))
    for op in moved:
        op.block = then
        then.ops.append(op)
        for inner in op.blocks:
            inner.parent = then
    if block is not None:
        block.ops = [op for op in block.ops if op.block is block]
    structure.make_if(is_live, then, otherwise)
    return is_live, structure.branch_output(tensor)


def first_live(pairs: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Of (flag, value) pairs, the first flagged value, or else the last; and its place."""
    chosen = [pairs[-1][1], ops.constant(len(pairs) - 1)]
    for place, (is_live, value) in reversed(list(enumerate(pairs[:-1]))):
        chosen = ops.cond(is_live, lambda: [value, place], lambda: chosen)  # noqa: B023
    return chosen


def merge(inputs: Sequence[Any], name: str | None = None) -> tuple[Tensor, Tensor]:
    """The first of the inputs that has a value, and its place among them."""
    if not inputs or any(each is None for each in inputs):
        raise ValueError(f"At least one of the merge inputs is None, or there are none: {inputs}")
    with name_scope(name, "Merge", inputs):
        if all(map(carried.is_composite, inputs)):
            parts, places = zip(*map(merge, zip(*map(carried.parts, inputs))))
            return carried.rebuilt(inputs[0], iter(parts)), places[0]
        tensors = [convert_to_tensor(each) for each in inputs]
        pairs = [_guarded(each) for each in tensors]
        message = "Retval[0] does not have value: none of the inputs of a merge has one."
        check = ops.Assert(ops.reduce_any([flag for flag, _ in pairs]), [message])
        value, place = (ops.with_dependencies([check], each) for each in first_live(pairs))
    value.set_shape(structure.common_shape(tensors))
    return value, place
