"""evergraph.to_torch: part of a graph as a torch.nn.Module, with the graph's own gradients."""

import contextlib
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.formats import protos
from evergraph.gradients.backprop import backpropagate
from evergraph.graph import (
    Graph,
    GraphKeys,
    Operation,
    Tensor,
    convert_to_tensor,
    get_default_session,
    graph_of,
    init_scope,
    name_scope,
)
from evergraph.graph.literals import make_array
from evergraph.ops.values import from_numpy, torch_dtype
from evergraph.runtime.engine import LocalEngine
from evergraph.runtime.pruning import Demand


class _Backward(NamedTuple):
    seeds: list[Tensor | None]  # One for each output.
    grads: list[Tensor | None]  # One for each input and weight.
    saved: list[Tensor]  # What the gradient wants from the forward run.


@contextlib.contextmanager
def _extending(graph: Graph) -> Iterator[None]:
    was_finalized = graph.finalized
    graph._unsafe_unfinalize()
    try:
        with graph.as_default(), init_scope(), name_scope(None), name_scope("gradients_for_torch"):
            yield
    finally:
        if was_finalized:
            graph.finalize()


def _earlier_inputs(tensors: Sequence[Tensor], last_id: int) -> list[Tensor]:
    """Where the ops made since `last_id` take up the results of older ones."""
    seen: dict[Tensor, None] = {}
    pending = list(tensors)
    while pending:
        if (tensor := pending.pop()) not in seen:
            seen[tensor] = None
            pending += tensor.op.inputs if tensor.op._id > last_id else ()
    return [tensor for tensor in seen if tensor.op._id <= last_id]


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, module: "GraphModule", backward: _Backward, *values: Any) -> Any:
        outputs, ctx.kept = module._run(values, backward.saved)
        ctx.module, ctx.plan, ctx.devices = (
            module,
            backward,
            [getattr(x, "device", 0) for x in values],
        )
        # Only so that torch notices a weight that changes before the backward pass.
        ctx.save_for_backward(*(each for each in values if torch.is_tensor(each)))
        return tuple(outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Any) -> Any:
        plan, _ = ctx.plan, ctx.saved_tensors
        feeds = dict(zip(plan.saved, ctx.kept))
        feeds |= {
            seed: grad.contiguous() for seed, grad in zip(plan.seeds, grads) if seed is not None
        }
        found = iter(ctx.module._context.run([g for g in plan.grads if g is not None], feeds))
        pairs = zip(plan.grads, ctx.devices)
        return None, None, *(None if g is None else next(found).to(d, copy=True) for g, d in pairs)


class GraphModule(torch.nn.Module):
    """Call it with one value an input. `names` gives each weight's name in the graph."""

    def __init__(
        self, inputs: list[Tensor], outputs: Any, session: Any, train_constants: bool | None
    ) -> None:
        super().__init__()
        self._inputs, self._structure = inputs, outputs
        self._outputs: list[Tensor] = nest.flatten(outputs)
        self._graph = self._outputs[0].graph
        self._context = LocalEngine.for_config(protos.ConfigProto()).context
        self._lock = threading.Lock()
        self._backwards: dict[tuple[bool, ...], _Backward] = {}
        demand = Demand(self._outputs, [], set(inputs))
        needed = sorted(
            (op for block in demand.ops.values() for op in block), key=lambda op: op._id
        )
        if unfed := [op.name for op in needed if op.type == "Placeholder"]:
            raise ValueError(
                f"The outputs also depend on {', '.join(unfed)}: add that to the inputs."
            )
        variables = [op for op in needed if op.definition.type == "VariableV2"]
        self._writes = any(op.definition.takes_refs for op in needed)
        if train_constants is None:
            train_constants = not variables
        constants = [op for op in needed if train_constants and _is_weight(op)]
        self._sources = [op.outputs[0] for op in variables + constants]
        self.names: dict[str, str] = {}
        self._add_weights(variables, constants, session)
        if any(t.dtype is dtypes.resource for op in needed for t in op.inputs):
            self._context.run(self._graph.get_collection(GraphKeys.TABLE_INITIALIZERS), {})

    def _add_weights(
        self, variables: list[Operation], constants: list[Operation], session: Any
    ) -> None:
        if variables and session is None:
            raise ValueError("The outputs depend on variables: pass the session that holds them.")
        trainable = {v.op for v in self._graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)}
        arrays = session.run([op.outputs[0] for op in variables]) if variables else []
        for op, array in zip(variables + constants, arrays + [c.attrs["value"] for c in constants]):
            dtype = op.outputs[0].dtype
            if dtype.kind in "so":
                raise TypeError(f"Variable {op.name} holds {dtype.base_dtype.name}s; torch cannot.")
            name = re.sub(r"\W", "_", op.name)
            while hasattr(self, name):
                name += "_"
            self.names[name] = op.name
            value = from_numpy(array, dtype).clone()
            if dtype.kind in "fc" and (op in trainable or op.type == "Const"):
                self.register_parameter(name, torch.nn.Parameter(value))
            else:
                self.register_buffer(name, value)

    def forward(self, *args: Any) -> Any:
        if len(args) != len(self._inputs):
            names = ", ".join(each.name for each in self._inputs)
            raise TypeError(f"Expected {len(self._inputs)} inputs ({names}), but got {len(args)}.")
        values = [*map(_as_value, self._inputs, args), *(getattr(self, n) for n in self.names)]
        wanted = tuple(getattr(value, "requires_grad", False) for value in values)
        if torch.is_grad_enabled() and any(wanted):
            outputs = _Call.apply(self, self._backward_for(wanted), *values)
        else:
            outputs, _ = self._run(values, [])
        return nest.pack_sequence_as(self._structure, list(outputs))

    def _run(self, values: Sequence[Any], saved: list[Tensor]) -> tuple[list[Any], list[Any]]:
        feeds, held = {}, []
        for tensor, value in zip(self._inputs + self._sources, values):
            value = value.detach() if torch.is_tensor(value) else value
            if tensor.dtype.is_ref and tensor not in self._inputs:
                held.append((self._context.cell(tensor.op), value))
            elif torch.is_tensor(value):
                feeds[tensor] = value.to(self._context.placement.device(tensor.op)).contiguous()
            else:
                feeds[tensor] = value
        with self._lock, torch.no_grad():
            for cell, value in held:
                cell.assign(value)
            results = self._context.run(self._outputs + saved, feeds)
            for cell, value in held if self._writes else ():
                value.data.copy_(cell.current())
        device = next((value.device for value in values if torch.is_tensor(value)), None)
        outputs = results[: len(self._outputs)]
        outputs = [x.to(device, copy=True) if torch.is_tensor(x) else x for x in outputs]
        return outputs, results[len(outputs) :]

    def _backward_for(self, wanted: tuple[bool, ...]) -> _Backward:
        with self._lock:
            if wanted not in self._backwards:
                with _extending(self._graph):
                    self._backwards[wanted] = self._differentiated(wanted)
            return self._backwards[wanted]

    def _differentiated(self, wanted: tuple[bool, ...]) -> _Backward:
        last_id = self._graph.version
        seeds = [
            ops.placeholder(y.dtype.base_dtype, y.shape) if y.dtype.kind in "fc" else None
            for y in self._outputs
        ]
        xs = [x for x, is_wanted in zip(self._inputs + self._sources, wanted) if is_wanted]
        found = backpropagate(self._outputs, seeds, xs, self._inputs)
        dense = [None if grad is None else convert_to_tensor(grad) for grad in found]
        saved = _earlier_inputs([grad for grad in dense if grad is not None], last_id)
        in_order = iter(dense)
        return _Backward(seeds, [next(in_order) if each else None for each in wanted], saved)


def _is_weight(op: Operation) -> bool:
    is_array = op.type == "Const" and op.attrs["value"].ndim > 0
    return is_array and op.block is None and op.outputs[0].dtype.is_floating


def _as_value(tensor: Tensor, value: Any) -> Any:
    if torch.is_tensor(value):
        value = value.to(torch_dtype(tensor.dtype))
    else:
        value = from_numpy(make_array(value, tensor.dtype.base_dtype), tensor.dtype)
    if not tensor.shape.is_compatible_with(tuple(value.shape)):
        raise ValueError(
            f"Cannot feed value of shape {tuple(value.shape)} for Tensor '{tensor.name}', which "
            f"has shape '{tensor.shape}'"
        )
    return value


def to_torch(
    inputs: Any, outputs: Any, session: Any = None, train_constants: bool | None = None
) -> GraphModule:
    session = get_default_session() if session is None else session
    graph = graph_of(nest.flatten([inputs, outputs])) if session is None else session.graph

    def tensor(element: Any) -> Tensor:
        return graph.as_graph_element(element, allow_operation=False)

    if not nest.flatten(outputs):
        raise ValueError("to_torch needs at least one output.")
    sources = list(map(tensor, nest.flatten(inputs)))
    return GraphModule(sources, nest.map_structure(tensor, outputs), session, train_constants)
