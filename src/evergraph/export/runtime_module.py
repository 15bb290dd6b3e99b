"""What `to_torch` gives for ops with no translation: a module that runs the graph itself."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.export.program import Weight
from evergraph.export.translation import needed_ops
from evergraph.export.weights_module import WeightsModule
from evergraph.formats import protos
from evergraph.gradients.backprop import backpropagate
from evergraph.graph import (
    Graph,
    GraphKeys,
    Tensor,
    convert_to_tensor,
    init_scope,
    name_scope,
)
from evergraph.runtime.pruning import Demand
from evergraph.session.engine import LocalEngine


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


class _SessionRun(torch.autograd.Function):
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


class GraphModule(WeightsModule):
    def __init__(
        self, inputs: list[Tensor], outputs: Any, weights: Mapping[Tensor, Weight]
    ) -> None:
        super().__init__(inputs, outputs, weights)
        self._inputs, self._sources = inputs, list(weights)
        self._outputs: list[Tensor] = nest.flatten(outputs)
        self._graph = self._outputs[0].graph
        self._context = LocalEngine.for_config(protos.ConfigProto()).context
        self._lock = threading.Lock()
        self._backwards: dict[tuple[bool, ...], _Backward] = {}
        needed = needed_ops(Demand(self._outputs, [], set(inputs)))
        self._writes = any(op.definition.takes_refs for op in needed)
        if any(t.dtype is dtypes.resource for op in needed for t in op.inputs):
            self._context.run(self._graph.get_collection(GraphKeys.TABLE_INITIALIZERS), {})

    def _compute(self, values: list[Any]) -> Sequence[Any]:
        wanted = tuple(getattr(value, "requires_grad", False) for value in values)
        if torch.is_grad_enabled() and any(wanted):
            outputs = _SessionRun.apply(self, self._backward_for(wanted), *values)
        else:
            outputs, _ = self._run(values, [])
        return outputs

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
