"""Rules for reductions, and for the losses that are made of them."""

import math
from typing import Any

import torch

from evergraph.compiler import functions
from evergraph.compiler.arrays import Array
from evergraph.compiler.lowering import components
from evergraph.compiler.lowering.filling import positions
from evergraph.compiler.lowering.registry import LIBRARY_OPS, Tracer, lowers
from evergraph.ir.refusals import Misfit
from evergraph.ops.math.reductions import reduced_axes
from evergraph.ops.values import torch_dtype
from evergraph.runtime.program import Step

_OPERATIONS = {
    "Sum": "add",
    "Prod": "multiply",
    "Max": "maximum",
    "Min": "minimum",
    "Any": "maximum",
    "All": "minimum",
}


def _reduced(tracer: Tracer, x: Array, operation: str, axes: Any, keep: bool) -> Array:
    result = components.reduced(x, operation, axes) if tracer.backend.wants_long_rows else None
    if result is None:
        return x.reduce(operation, axes, keep)
    return result if keep else result.reshape([n for a, n in enumerate(x.shape) if a not in axes])


@lowers(*_OPERATIONS)
def _(tracer: Tracer, step: Step, x: Array, axes: Any) -> Array:
    operation, axes, keep = (
        _OPERATIONS[step.op.type],
        reduced_axes(axes, x.ndim),
        step.op.attrs["keep_dims"],
    )
    if x.dtype is torch.bool:
        return x.to(torch.int32).reduce(operation, axes, keep) > 0
    return _reduced(tracer, x, operation, axes, keep)


@lowers("Mean", when=lambda op: op.outputs[0].dtype.is_floating)
def _(tracer: Tracer, step: Step, x: Array, axes: Any) -> Array:
    axes = reduced_axes(axes, x.ndim)
    total = _reduced(tracer, x, "add", axes, step.op.attrs["keep_dims"])
    return total / math.prod(x.shape[axis] for axis in axes)


@lowers("ArgMax", "ArgMin", when=lambda op: not op.inputs[0].dtype.is_bool)
def _(tracer: Tracer, step: Step, x: Array, axis: int) -> Array:
    axis = range(x.ndim)[axis]
    if not 0 < x.shape[axis] < 2**31:
        raise Misfit("an empty axis")
    best = x.reduce("maximum" if step.op.type == "ArgMax" else "minimum", axis, keep=True)
    places = positions(x.to(torch.int32), x.shape[axis], x.ndim - axis - 1)
    first = functions.where((x == best) | (x != x), places, x.shape[axis]).reduce("minimum", axis)
    return first.to(torch_dtype(step.op.outputs[0].dtype))


@lowers("SoftmaxCrossEntropyWithLogits")
def _(tracer: Tracer, step: Step, logits: Array, labels: Array) -> list[Array]:
    if logits.shape != labels.shape or logits.ndim != 2:
        raise Misfit("logits and labels differ in shape")
    shifted, exponentials, total = functions.shifted_exponentials(logits, 1)
    return [
        ((total.log() - shifted) * labels).reduce("add", 1),
        exponentials * (1 / total) - labels,
    ]


@lowers("SparseSoftmaxCrossEntropyWithLogits")
def _(tracer: Tracer, step: Step, logits: Array, labels: Array) -> list[Array]:
    if logits.ndim != 2 or labels.shape != logits.shape[:1]:
        raise Misfit("logits and labels differ in shape")
    tracer.require((labels >= 0) & (labels < logits.shape[1]))
    labels = labels.to(torch.int32)
    chosen = labels.unsqueeze(1) == positions(labels, logits.shape[1])
    shifted, exponentials, total = functions.shifted_exponentials(logits, 1)
    loss = total.log().reshape(labels.shape) - functions.where(chosen, shifted, 0).reduce("add", 1)
    return [loss, exponentials * (1 / total) - chosen.to(logits.dtype)]


@lowers("InTopK", "InTopKV2", kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, scores: Array, targets: Array, k: int | None = None) -> Array:
    if scores.ndim != 2 or targets.shape != scores.shape[:1]:
        raise Misfit("predictions and targets differ in shape")
    chosen = targets.unsqueeze(1) == positions(targets, scores.shape[1])
    own = functions.where(chosen, scores, 0).reduce("add", 1, keep=True)
    better, flawed = (
        x.to(torch.int32).reduce("add", 1) for x in (scores > own, ~scores.isfinite())
    )
    is_class = (targets >= 0) & (targets < scores.shape[1])
    return (better < (step.op.attrs["k"] if k is None else k)) & (flawed == 0) & is_class


@lowers("Assert")
def _(tracer: Tracer, step: Step, condition: Array, *data: Any) -> None:
    if condition.reshape(()).view.number is not True:
        tracer.require(condition)


@lowers("CheckNumerics")
def _(tracer: Tracer, step: Step, x: Array) -> Array:
    tracer.require(x.isfinite())
    return x
