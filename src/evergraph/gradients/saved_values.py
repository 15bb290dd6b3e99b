"""The blocks of a gradient's If or While, and how the forward block's values reach them."""

from collections.abc import Sequence
from typing import Any

from evergraph import ops
from evergraph.graph import Block, Effect, Operation, Tensor
from evergraph.graph.blocks import encloses, visible_from
from evergraph.graph.registry import OP_DEFS
from evergraph.ops.control import lists, structure


def _measures(op_type: str) -> bool:
    return op_type == lists.LENGTH.type or op_type in OP_DEFS and OP_DEFS[op_type].reads_shapes


class GradientBlock(Block):
    """A block in which the tensors of `forward` can be used as though they were in sight."""

    def __init__(self, parent: Block | None, forward: Block) -> None:
        super().__init__(parent, forward.is_loop)
        assert forward.owner is not None
        self.forward, self.forward_op, self.graph = forward, forward.owner, forward.owner.graph
        self._stand_ins: dict[Any, Tensor] = {}
        self._repeatable: dict[Operation, bool] = {}

    def home_for(self, op_type: str, inputs: Sequence[Tensor]) -> Block | None:
        """A forward tensor is measured where it is made, so that only its shape is kept."""
        if _measures(op_type) and len(homes := {each.op.block for each in inputs}) == 1:
            home = homes.pop()
            if encloses(home, self.forward) and not encloses(home, self):
                return home
        return self

    def import_tensor(self, tensor: Tensor) -> Tensor | None:
        if not encloses(self.forward, tensor.op.block):
            return super().import_tensor(tensor)
        tensor = structure.carried_out(tensor, self.forward)
        if _key(tensor) not in self._stand_ins:
            with structure.beside(self.forward_op, self):
                if self._is_repeatable(tensor.op):
                    self._repeat(tensor.op)
                else:
                    self._stand_ins[_key(tensor)] = self._saved(tensor)
            self._stand_ins[_key(tensor)].set_shape(tensor.shape)
        return self._stand_ins[_key(tensor)]

    def _saved(self, tensor: Tensor) -> Tensor:
        raise NotImplementedError

    def _may_repeat(self, op: Operation) -> bool:
        return op.type == "Const"

    def _producers(self, op: Operation) -> list[Operation]:
        return [each.op for each in op.inputs if encloses(self.forward, each.op.block)]

    def _is_repeatable(self, op: Operation) -> bool:
        """Whether the op is better built again here than saved."""
        known, pending = self._repeatable, [op]
        while pending:
            top = pending[-1]
            producers = self._producers(top)
            if not self._may_repeat(top) or any(known.get(each) is False for each in producers):
                known[top] = False
            elif unknown := [each for each in producers if each not in known]:
                pending.append(unknown[0])
                continue
            else:
                known[top] = True
            pending.pop()
        return known[op]

    def _repeat(self, op: Operation) -> None:
        pending = [op]
        while pending:
            top = pending[-1]
            missing = [p for p in self._producers(top) if _key(p.outputs[0]) not in self._stand_ins]
            if missing:
                pending.append(missing[0])
                continue
            name = pending.pop().name.rpartition("/")[2]
            # With the forward inputs, `home_for` would send a copied Shape back to their block.
            inputs = [visible_from(self, each) for each in top.inputs]
            copy = self.graph.add_op(top.definition, inputs, dict(top.attrs), name)
            for original, output in zip(top.outputs, copy.outputs):
                output.set_shape(original.shape)
                self._stand_ins[_key(original)] = output


def _key(tensor: Tensor) -> Any:
    """The same for tensors that measure the same thing."""
    op = tensor.op
    return (op.type, tensor.dtype, *op.inputs, tensor.value_index) if _measures(op.type) else tensor


class BranchGradient(GradientBlock):
    """Gets a value as one more output of the forward If."""

    def import_tensor(self, tensor: Tensor) -> Tensor | None:
        """A custom second gradient may use a tensor of the branch that the first one undoes."""
        original: Block = self.forward
        while isinstance(original, BranchGradient):
            original = original.forward
        if original is self.forward or not encloses(original, tensor.op.block):
            return super().import_tensor(tensor)
        if tensor not in self._stand_ins:
            with structure.beside(self.forward_op, self):
                self._stand_ins[tensor] = self._saved(structure.carried_out(tensor, original))
            self._stand_ins[tensor].set_shape(tensor.shape)
        return self._stand_ins[tensor]

    def _saved(self, tensor: Tensor) -> Tensor:
        output = visible_from(self, structure.branch_output(tensor))
        return ops.identity(output, "saved")


class BodyGradient(GradientBlock):
    """Gets a value from a list that the forward loop fills. `turn` is the iteration to undo."""

    turn: Tensor

    def _may_repeat(self, op: Operation) -> bool:
        if op.block is not self.forward or op.blocks or op.definition.effect is not Effect.NONE:
            return False
        if op.type in ("BlockParameter", "Placeholder", "PlaceholderWithDefault"):
            return False
        return not any(each.dtype.is_ref for each in op.inputs)

    def _saved(self, tensor: Tensor) -> Tensor:
        loop, body = self.forward_op, self.forward
        if tensor.op.type == "BlockParameter":
            index = body.parameters.index(tensor)
            if body.results[index] is tensor:
                return ops.identity(loop.inputs[index], "unchanged")
        dtype = tensor.dtype.base_dtype
        history = _history(loop, tensor)
        return lists.GET_ITEM(history, self.turn, -1, element_dtype=dtype, name="saved")


def _added_outputs(loop: Operation) -> dict[Any, Tensor]:
    """What earlier gradients have made the loop keep, for later ones to share."""
    return loop.attrs.setdefault("_kept", {})


def _history(loop: Operation, tensor: Tensor) -> Tensor:
    kept, body = _added_outputs(loop), loop.blocks[1]
    if _key(tensor) not in kept:
        with structure.beside(loop, loop.block):
            empty = lists.empty_list(tensor.dtype.base_dtype)
        so_far, kept[_key(tensor)] = structure.add_loop_variable(loop, empty)
        with structure.beside(loop, body):
            body.results.append(lists.PUSH_BACK(so_far, tensor))
    return kept[_key(tensor)]


def trip_count(loop: Operation) -> Tensor:
    """How many times the loop's body ran."""
    kept, body = _added_outputs(loop), loop.blocks[1]
    if "count" not in kept:
        with structure.beside(loop, loop.block):
            zero = ops.constant(0, name="f_count")
        so_far, kept["count"] = structure.add_loop_variable(loop, zero)
        with structure.beside(loop, body):
            body.results.append(so_far + 1)
    return kept["count"]
