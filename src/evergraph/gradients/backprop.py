"""tf.gradients: builds the graph of a derivative by walking back from the outputs."""

import contextlib
import enum
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    IndexedSlices,
    Operation,
    Tensor,
    colocate_with,
    convert_to_tensor,
    convert_to_tensor_or_indexed_slices,
    name_scope,
)
from evergraph.graph.registry import get_gradient_function

Gradient = Any  # A Tensor, IndexedSlices or None.


class AggregationMethod:
    """Orders of summation. All give the same sum, and the compiler picks its own order."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


class UnconnectedGradients(enum.Enum):
    NONE = "none"
    ZERO = "zero"


def is_differentiable(tensor: Tensor) -> bool:
    return tensor.dtype.kind in "fc" or tensor.dtype is dtypes.variant


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Gradient]:
    """The derivative of the sum of `ys` with respect to each of `xs`."""
    if aggregation_method not in (None, 0, 1, 2):
        raise ValueError(f"Invalid aggregation_method specified {aggregation_method}.")
    try:
        zero_if_unconnected = UnconnectedGradients(unconnected_gradients).value == "zero"
    except ValueError:
        raise ValueError(
            f"Unknown value for unconnected_gradients: {unconnected_gradients!r}"
        ) from None
    ys, xs, stops = (
        _as_list(ys),
        _as_list(xs),
        _as_list([] if stop_gradients is None else stop_gradients),
    )
    grad_ys = [None] * len(ys) if grad_ys is None else _as_list(grad_ys)
    if len(grad_ys) != len(ys):
        raise ValueError(f"Passed {len(grad_ys)} grad_ys for {len(ys)} ys")
    with name_scope(name, "gradients", ys + xs + stops + grad_ys):
        ys = [convert_to_tensor(y, name="y") for y in ys]
        xs = [_source(x) for x in xs]
        seeds = [_seed(y, grad, colocate_gradients_with_ops) for y, grad in zip(ys, grad_ys)]
        found = backpropagate(
            ys,
            seeds,
            xs,
            {_source(each) for each in stops},
            colocate_gradients_with_ops,
            gate_gradients,
        )
        if zero_if_unconnected:
            return [ops.zeros_like(x) if grad is None else grad for x, grad in zip(xs, found)]
        return found


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _source(x: Any) -> Tensor:
    """For a variable, the tensor that all its reads come from."""
    return (
        x._as_graph_element() if hasattr(x, "_as_graph_element") else convert_to_tensor(x, name="x")
    )


def _beside(op: Operation, colocate: bool) -> contextlib.AbstractContextManager[Any]:
    return colocate_with(op) if colocate else contextlib.nullcontext()


def _seed(y: Tensor, grad: Gradient, colocate: bool) -> Gradient:
    with _beside(y.op, colocate):
        if grad is None:
            if y.dtype.is_complex:
                raise TypeError(
                    f"Gradients of complex tensors must set grad_ys (y.dtype = {y.dtype!r})"
                )
            return (
                ops.fill(ops.shape(y), ops.constant(1, y.dtype)) if y.dtype.kind in "fi" else None
            )
        grad = convert_to_tensor_or_indexed_slices(grad, name="grad_y")
    if grad.dtype.is_complex != y.dtype.is_complex or grad.dtype.kind == "s":
        raise TypeError(
            f"Gradient type {grad.dtype.name} does not suit tensor {y} of type {y.dtype.name}"
        )
    return grad


def backpropagate(
    ys: Sequence[Tensor],
    grad_ys: Sequence[Gradient],
    xs: Sequence[Tensor],
    stop_at: Collection[Tensor] = (),
    colocate: bool = False,
    gate: bool = False,
) -> list[Gradient]:
    """The gradient that reaches each of `xs`, or None. Nothing behind `stop_at` is visited."""
    stops, wanted = set(stop_at), set(xs)
    arriving: dict[Tensor, list[Gradient]] = {}
    for y, grad in zip(ys, grad_ys):
        if grad is not None and (is_differentiable(y) or y in wanted):
            arriving.setdefault(y, []).append(grad)

    def total(tensor: Tensor) -> Gradient:
        if tensor not in arriving:
            return None
        arriving[tensor] = [sum_gradients(arriving[tensor])]
        return arriving[tensor][0]

    between = _ops_between(wanted, list(arriving), stops)
    on_path, leading = set(between), {tensor for op in between for tensor in op.inputs}
    for op in reversed(between):
        with _beside(op, colocate):
            grads = [None if output in stops else total(output) for output in op.outputs]
            if all(grad is None for grad in grads):
                continue
            inputs = list(op.inputs)  # Differentiating a While can add to its inputs.
            op.skip_input_indices = [
                index for index, t in enumerate(inputs) if t not in wanted and t.op not in on_path
            ]
            op.leading_output_indices = [t.value_index for t in op.outputs if t in leading]
            try:
                input_grads = _input_gradients(op, grads)
            finally:
                del op.skip_input_indices, op.leading_output_indices
            if gate and sum(grad is not None for grad in input_grads) > 1:
                input_grads = ops.tuple(input_grads)
        for tensor, grad in zip(inputs, input_grads):
            if grad is not None and is_differentiable(tensor):
                arriving.setdefault(tensor, []).append(grad)
    results = []
    for x in xs:
        with _beside(x.op, colocate):
            results.append(total(x))
    return results


def _ops_between(xs: set[Tensor], ys: list[Tensor], stops: set[Tensor]) -> list[Operation]:
    """The ops on a differentiable path from some x to some y, inputs first."""

    def followed(tensors: Sequence[Tensor]) -> Iterator[Operation]:
        return (t.op for t in tensors if t not in stops and is_differentiable(t))

    between: dict[Operation, None] = {}
    visited: set[Operation] = set()
    stack: list[tuple[Operation | None, Iterator[Operation]]] = [(None, followed(ys))]
    while stack:
        op, producers = stack[-1]
        producer = next((each for each in producers if each not in visited), None)
        if producer is not None:
            visited.add(producer)
            stack.append((producer, followed(producer.inputs)))
            continue
        stack.pop()
        if op is not None and any(
            is_differentiable(t) and (t in xs or t.op in between and t not in stops)
            for t in op.inputs
        ):
            between[op] = None
    return list(between)


def _input_gradients(op: Operation, grads: list[Gradient]) -> list[Gradient]:
    function = get_gradient_function(op)
    if function is None:
        return []
    inputs = list(op.inputs)
    with name_scope(f"{op.name}_grad"):
        if not op.blocks:
            grads = [
                ops.zeros_like(output) if grad is None and output.dtype.kind in "fc" else grad
                for output, grad in zip(op.outputs, grads)
            ]
        if op.definition.type not in _TAKE_SLICES and "_gradient_op_type" not in op.attrs:
            grads = [convert_to_tensor(g) if isinstance(g, IndexedSlices) else g for g in grads]
        results = _as_list(function(op, *grads))
        if len(results) not in (len(inputs), len(op.inputs)):
            raise ValueError(
                f"Num gradients {len(results)} generated for op '{op.name}' ({op.type}) do not "
                f"match num inputs {len(inputs)}"
            )
        return [_checked(op, tensor, grad) for tensor, grad in zip(inputs, results)]


# Sparse gradients pass through these; any other op's gradient gets the dense sum.
_TAKE_SLICES = {
    "Identity",
    "IdentityN",
    "Snapshot",
    "AddN",
    "Cast",
    "Concat",
    "ConcatV2",
    "Neg",
    "If",
    "While",
    "PlaceholderWithDefault",
}


def _checked(op: Operation, tensor: Tensor, grad: Gradient) -> Gradient:
    if grad is None:
        return None
    grad = convert_to_tensor_or_indexed_slices(grad)
    if isinstance(grad, Tensor) and tensor.dtype.kind in "fc":
        if not grad.shape.is_compatible_with(tensor.shape):
            raise ValueError(
                f"Incompatible shapes between op input and calculated input gradient. Forward "
                f"operation: {op.name}. Original input shape: {tensor.shape}. Calculated input "
                f"gradient shape: {grad.shape}"
            )
        grad.set_shape(tensor.shape)
    return grad


def sum_gradients(grads: Sequence[Gradient]) -> Gradient:
    """The sum, which stays sparse only if every term is."""
    if len(grads) == 1:
        return grads[0]
    if all(isinstance(grad, IndexedSlices) for grad in grads):
        indices = [grad.indices for grad in grads]
        if len({each.dtype for each in indices}) > 1:
            indices = [ops.cast(each, dtypes.int64) for each in indices]
        rows = ops.concat([grad.values for grad in grads], 0)
        return IndexedSlices(rows, ops.concat(indices, 0), grads[0].dense_shape)
    return ops.add_n([convert_to_tensor(grad) for grad in grads])
