"""Finds what a run needs: its ops, and which results of each If and While."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from evergraph.graph import Block, Operation, Tensor
from evergraph.graph.blocks import encloses


class Demand:
    def __init__(
        self, fetches: Iterable[Tensor], targets: Iterable[Operation], fed: Collection[Tensor]
    ) -> None:
        self.fed = fed
        self.ops: dict[Block | None, list[Operation]] = defaultdict(list)
        self.tensors: set[Tensor] = set()
        # Tensors of an If's branches that are used outside it.
        self.leaks: dict[Operation, dict[Tensor, None]] = defaultdict(dict)
        self._seen: set[Operation] = set()
        self._pending: list[Tensor | Operation] = list(fetches)
        for op in targets:
            self._want_effect(op)
        while self._pending:
            item = self._pending.pop()
            if isinstance(item, Tensor):
                self._visit_tensor(item)
            else:
                self._visit_op(item)

    def runs(self, op: Operation | None) -> bool:
        return op in self._seen

    def used_outputs(self, op: Operation) -> list[int]:
        return [index for index, output in enumerate(op.outputs) if output in self.tensors]

    def _want_effect(self, op: Operation) -> None:
        if op.blocks:
            self._pending += op.outputs
        is_replaced = op.outputs and all(output in self.fed for output in op.outputs)
        # As in TensorFlow, feeding a write's result does not excuse it from writing.
        if not is_replaced or op.definition.takes_refs:
            self._pending.append(op)

    def _visit_tensor(self, tensor: Tensor) -> None:
        if tensor in self.tensors or tensor in self.fed:
            return
        self.tensors.add(tensor)
        op, index = tensor.op, tensor.value_index
        self._pending.append(op)
        if op.type == "If":
            self._pending += [block.results[index] for block in op.blocks]
        elif op.type == "While":
            self._pending += [op.inputs[index], op.blocks[1].results[index]]
        elif op.type == "BlockParameter" and op.block and op.block.owner:
            self._pending.append(op.block.owner.outputs[op.block.parameters.index(tensor)])

    def _visit_op(self, op: Operation) -> None:
        if op in self._seen:
            return
        self._seen.add(op)
        self.ops[op.block].append(op)
        if op.block is not None and op.block.owner is not None:
            self._pending.append(op.block.owner)
        for other in op.control_inputs:
            self._want_effect(other)
        if op.type == "While":
            self._pending += op.blocks[0].results
            return
        for tensor in op.inputs[:1] if op.type == "If" else op.inputs:
            self._pending.append(tensor)
            inner = tensor.op.block
            while inner is not None and inner.owner is not None and not encloses(inner, op.block):
                self.leaks[inner.owner][tensor] = None
                inner = inner.parent
