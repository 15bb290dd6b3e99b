"""Graph.as_graph_def. If and While become the Switch and Merge nodes that TensorFlow 1 runs."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.formats import protos
from evergraph.graph import Block, Factory, Function, Graph, Operation, Tensor, TensorShape
from evergraph.graph.blocks import encloses
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef import dilations, functions
from evergraph.graphdef.writing import GraphWriter, control_names, edge_name
from evergraph.ops.core.sources import CONST

_last_export: "weakref.WeakKeyDictionary[Graph, tuple[Any, bytes]]" = weakref.WeakKeyDictionary()


def export_graph(graph: Graph, add_shapes: bool = False) -> Any:
    ops = graph.all_operations()
    shapes = [t.shape.sizes for op in ops for t in op.outputs] if add_shapes else None
    state = graph.rewirings, [op.device for op in ops], shapes
    known_state, data = _last_export.get(graph, (None, b""))
    if known_state != state:
        lowering = _Lowering(ops, add_shapes)
        data = lowering.written().serialized(_library(lowering.ops))
        _last_export[graph] = state, data
    return protos.GraphDef.FromString(data)


def _library(ops: list[Operation]) -> list[Any]:
    written: dict[Function, Any] = {}
    pending = functions.functions_of(ops)
    while pending:
        if (function := pending.pop()) not in written:
            lowering = _Lowering(functions.ops_of(function), False, function)
            nodes = protos.GraphDef.FromString(lowering.written().serialized()).node
            results = list(map(lowering.source, function.results))
            written[function] = functions.function_def(function, lowering.ops, nodes, results)
            pending += functions.functions_of(lowering.ops)
    return list(written.values())


def _outermost(block: Block | None) -> Block | None:
    """A function, a cond or loop whose building has not finished, or None for the graph itself."""
    while block is not None and block.owner is not None:
        block = block.parent
    return block


def _stated_shape(tensor: Tensor) -> TensorShape:
    """An unused extra output is often scratch space, whose size TensorFlow chooses otherwise."""
    return TensorShape(None) if tensor.value_index > 2 and not tensor._consumers else tensor.shape


class _Lowering:
    """A block's ops keep their names. What routes values in and out is named after its owner."""

    def __init__(
        self, ops: list[Operation], add_shapes: bool, function: Function | None = None
    ) -> None:
        self._root = None if isinstance(function, Factory) else function
        self._arguments = dict(functions.argument_names(function)) if function else {}
        self._writer = GraphWriter()
        self._add_shapes = add_shapes
        self._taken = {op.name for op in ops}
        self._waited_for = {other for op in ops for other in op.control_inputs}
        self.ops = [
            op for op in ops if _outermost(op.block) is self._root and not self._is_idle(op)
        ]
        self._groups = {f"loc:@{op.name}" for op in self.ops if not op.blocks}
        self._names: dict[Any, str] = {}
        self._routes: dict[tuple[Any, Any], str] = {}
        self._counts: dict[str, int] = {}

    def _is_idle(self, op: Operation) -> bool:
        """Whether the op only shows an imported node, whose work its If or While does."""
        if "_shown_only" not in op.attrs or op in self._waited_for:
            return False
        return not any(tensor._consumers for tensor in op.outputs)

    def written(self) -> GraphWriter:
        for op in self.ops:
            if op.type == "If":
                self._lower_if(op)
            elif op.type == "While":
                self._lower_while(op)
            elif op.type != "BlockParameter":
                self._write(op)
            if op.blocks and op in self._waited_for:
                outputs = control_names(map(self.source, op.outputs))
                self._writer.add(op.name, "NoOp", outputs or self._controls(op), op.device, {})
        return self._writer

    def _name(self, op: Operation, role: str, key: Any = None) -> str:
        """The name of a node that lowering adds for `op`; always the same for one role and key."""
        if (op, role, key) not in self._names:
            name = stem = f"{op.name}/{role}"
            while name in self._taken:
                self._counts[stem] = self._counts.get(stem, 0) + 1
                name = f"{stem}_{self._counts[stem]}"
            self._taken.add(name)
            self._names[op, role, key] = name
        return self._names[op, role, key]

    def _add(
        self, op: Operation, op_type: str, key: Any, inputs: Sequence[str], **attrs: Any
    ) -> str:
        return self._writer.add(self._name(op, op_type, key), op_type, inputs, op.device, attrs)

    def source(self, tensor: Tensor) -> str:
        op = tensor.op
        if tensor in self._arguments:
            return self._arguments[tensor]
        if not op.blocks:
            return edge_name(tensor)
        return self._name(op, "Merge" if op.type == "If" else "Exit", tensor.value_index)

    def _edge(self, tensor: Tensor, block: Block | None) -> str:
        """The input by which a node of `block` gets the tensor."""
        if block is None or block is self._root or encloses(block, tensor.op.block):
            return self.source(tensor)
        route = _entrance(block), tensor
        if route not in self._routes:
            outer = self._edge(tensor, block.parent)
            self._routes[route] = self._pass_in(block, route, outer, tensor)
        return self._routes[route]

    def _pass_in(self, block: Block, key: Any, outer: str, tensor: Tensor | None) -> str:
        """A Switch or Enter for a tensor, or else for a token, of the enclosing block."""
        owner = block.owner
        assert owner is not None
        dtype = dtypes.int32 if tensor is None else tensor.dtype
        attrs: dict[str, Any] = {"T": dtype.base_dtype}
        if block.is_loop:
            op_type, inputs = (
                "Enter",
                [outer, *self._controls(owner, [] if tensor is None else [tensor])],
            )
            attrs |= self._frame(owner) | {"is_constant": True}
        else:
            op_type, inputs = "Switch", [outer, self._predicate(owner)]
        device = tensor.device if tensor is not None and dtype.is_ref else owner.device
        op_type = "Ref" + op_type if dtype.is_ref else op_type
        name = self._writer.add(self._name(owner, op_type, key), op_type, inputs, device, attrs)
        return f"{name}:1" if block is owner.blocks[0] and not block.is_loop else name

    def _waiting_for(self, op: Operation, block: Block | None) -> str:
        """The node by which a node of `block` waits for the op. No such edge may enter a loop."""
        while block is not None and block is not self._root and not block.is_loop:
            block = block.parent
        if block is None or block is self._root or encloses(block, op.block):
            return op.name
        route = _entrance(block), op
        if route not in self._routes:
            assert block.owner is not None
            waits = [self._waiting_for(op, block.parent), *self._pivot(block.parent)]
            token = self._constant(self._name(block.owner, "token", op), 0, waits, op.device)
            self._routes[route] = self._pass_in(block, route, token, None)
        return self._routes[route]

    def _constant(self, name: str, value: Any, after: list[str], device: str) -> str:
        attrs = {"dtype": dtypes.int32, "value": np.array(value, np.int32)}
        return self._writer.add(name, "Const", control_names(after), device, attrs, CONST.attrs)

    def _pivot(self, block: Block | None) -> list[str]:
        """The node that runs exactly when the block does."""
        if block is None or block.owner is None:
            return []
        if block.is_loop:
            return [block.parameters[0].op.name]
        return [
            self._name(block.owner, "switch_t" if block is block.owner.blocks[0] else "switch_f")
        ]

    def _ties(self, block: Block | None, inputs: Sequence[Tensor]) -> list[str]:
        """What a node with these inputs must also wait for, so as to run only with its block."""
        if block is None or any(not block.is_loop or t.op.block is block for t in inputs):
            return []
        return self._pivot(block)

    def _controls(self, op: Operation, inputs: Sequence[Tensor] = ()) -> list[str]:
        waits = [self._waiting_for(other, op.block) for other in op.control_inputs]
        return control_names(waits + self._ties(op.block, inputs))

    def _write(self, op: Operation) -> None:
        inputs, attrs = [self._edge(tensor, op.block) for tensor in op.inputs], op.attrs
        if "_class" in attrs:
            attrs = attrs | {"_class": [each for each in attrs["_class"] if each in self._groups]}
        if self._add_shapes and op.outputs:
            attrs = attrs | {"_output_shapes": list(map(_stated_shape, op.outputs))}
        if attrs.get("_grows") and op.type == "TensorListSetItem":
            inputs[0], attrs = self._grown(op, *inputs[:2]), attrs | {"_grows": None}
        if op.inputs and not op.control_inputs and op.block is None:
            controls = []
        else:
            controls = self._controls(op, op.inputs)
        if dilations.needs_spreading(op):
            return self._write_spread(op, inputs + controls)
        definition = op.definition
        if op.type == "DecodeImage":
            # 1.15 has no such op, but its DecodePng reads JPEGs and still GIFs too.
            definition, attrs = OP_DEFS["DecodePng"], dict(attrs)
            attrs["_expand_animations"] = attrs.pop("expand_animations")
        self._writer.add(
            op.name, definition.type, inputs + controls, op.device, attrs, definition.attrs
        )

    def _write_spread(self, op: Operation, inputs: list[str]) -> None:
        def add(role: str | None, op_type: str, inputs: Sequence[str], attrs: Any) -> str:
            name = self._name(op, role) if role else op.name
            return self._writer.add(name, op_type, inputs, op.device, attrs, OP_DEFS[op_type].attrs)

        def constant(role: str, values: list[int]) -> str:
            return self._constant(self._name(op, role), values, self._pivot(op.block), op.device)

        dilations.write_spread(op, inputs, add, constant)

    def _grown(self, op: Operation, items: str, index: str) -> str:
        """TensorFlow's lists do not grow by themselves."""
        one = self._constant(self._name(op, "one"), 1, self._pivot(op.block), op.device)
        needed = self._add(op, "Add", None, [index, one], T=dtypes.int32)
        length = self._add(op, "TensorListLength", None, [items])
        size = self._add(op, "Maximum", None, [length, needed], T=dtypes.int32)
        return self._add(op, "TensorListResize", None, [items, size])

    def _predicate(self, op: Operation) -> str:
        return self._name(op, "pred_id")

    def _lower_if(self, op: Operation) -> None:
        flag = {"T": dtypes.bool}
        inputs = [self._edge(op.inputs[0], op.block), *self._controls(op, op.inputs[:1])]
        predicate = self._writer.add(self._predicate(op), "Identity", inputs, op.device, flag)
        switch = self._add(op, "Switch", None, [predicate, predicate], **flag)
        for block, side in zip(op.blocks, (f"{switch}:1", switch)):
            self._writer.add(self._pivot(block)[0], "Identity", [side], op.device, flag)
        for index, output in enumerate(op.outputs):
            sides = [self._edge(block.results[index], block) for block in op.blocks[::-1]]
            self._add(op, "Merge", index, sides, N=2, T=output.dtype)

    def _frame(self, loop: Operation) -> dict[str, Any]:
        return {"frame_name": loop.name, "parallel_iterations": loop.attrs["parallel_iterations"]}

    def _lower_while(self, op: Operation) -> None:
        test, body = op.blocks

        def passed_on(op_type: str, key: Any, block: Block, index: int, **attrs: Any) -> str:
            result = block.results[index]
            inputs = [self._edge(result, block), *control_names(self._ties(block, [result]))]
            return self._add(op, op_type, key, inputs, **attrs)

        going = passed_on("LoopCond", None, test, 0)
        for index, output in enumerate(op.outputs):
            kind = {"T": output.dtype}
            # TensorFlow's optimizer aborts on an Enter that needlessly waits for a branch's pivot.
            initial = op.inputs[index]
            inputs = [self._edge(initial, op.block), *self._controls(op, [initial])]
            first = self._add(
                op, "Enter", index, inputs, is_constant=False, **kind, **self._frame(op)
            )
            later = passed_on("NextIteration", index, body, index, **kind)
            merge = test.parameters[index].op.name
            shapes = {"N": 2, "_output_shapes": [test.parameters[index].shape, TensorShape([])]}
            self._writer.add(merge, "Merge", [first, later], op.device, kind | shapes)
            switch = self._add(op, "Switch", index, [merge, going], **kind)
            name = body.parameters[index].op.name
            self._writer.add(name, "Identity", [f"{switch}:1"], op.device, kind)
            self._add(op, "Exit", index, [switch], **kind)


def _entrance(block: Block) -> Any:
    """A loop's two blocks are one frame, and share what enters it."""
    return block.owner if block.is_loop else block
