"""Whole matrices of derivatives, one row an iteration of a loop."""

from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.gradients.backprop import gradients
from evergraph.graph import Tensor, convert_to_tensor, name_scope


def _stacked_rows(
    count: Tensor, row: Callable[[Tensor], Tensor], xs: list[Any], stops: Any
) -> list[Any]:
    """For each of `xs`, the gradients of `row(0)` to `row(count - 1)`; None if unconnected."""
    connected: list[bool] = []

    def body(index: Tensor, arrays: list[Any]) -> Any:
        grads = gradients(row(index), xs, stop_gradients=stops)
        connected.extend(grad is not None for grad in grads)
        pairs = zip(arrays, grads)
        return index + 1, [a if grad is None else a.write(index, grad) for a, grad in pairs]

    arrays = [ops.TensorArray(x.dtype, count, element_shape=x.shape) for x in xs]
    _, arrays = ops.while_loop(lambda index, _: index < count, body, [0, arrays])
    return [array.stack() if found else None for array, found in zip(arrays, connected)]


def jacobian(
    output: Any, inputs: Any, use_pfor: bool = True, parallel_iterations: Any = None,
    *, stop_gradients: Any = None,
) -> Any:  # fmt: skip
    """For each input, the derivatives of shape `output.shape + input.shape`."""
    xs = nest.flatten(inputs)
    with name_scope("jacobian", values=[output, *xs]):
        output = convert_to_tensor(output)
        flat = ops.reshape(output, [-1])
        results = _stacked_rows(ops.size(flat), lambda i: ops.gather(flat, i), xs, stop_gradients)
        for index, (rows, x) in enumerate(zip(results, xs)):
            if rows is not None:
                results[index] = ops.reshape(rows, ops.concat([ops.shape(output), ops.shape(x)], 0))
                results[index].set_shape(output.shape + x.shape)
        return nest.pack_sequence_as(inputs, results)


def batch_jacobian(
    output: Tensor, inp: Tensor, use_pfor: bool = True, parallel_iterations: Any = None,
    *, stop_gradients: Any = None,
) -> Tensor:  # fmt: skip
    """The jacobian of each example, which must not depend on the others."""
    if not output.shape[0].is_compatible_with(inp.shape[0]):
        raise ValueError(
            f"Need first dimension of output shape ({output.shape}) and inp shape ({inp.shape}) to "
            "match."
        )
    with name_scope("batch_jacobian", values=[output, inp]):
        flat = ops.reshape(output, [ops.shape(output)[0], -1])
        count = ops.shape(flat)[1]
        (rows,) = _stacked_rows(count, lambda i: ops.gather(flat, i, axis=1), [inp], stop_gradients)
        shape = ops.concat([ops.shape(output), ops.shape(inp)[1:]], 0)
        if rows is None:
            return ops.zeros(shape, output.dtype)
        rows = ops.reshape(rows, [count, ops.shape(inp)[0], -1])
        result = ops.reshape(ops.transpose(rows, [1, 0, 2]), shape)
        result.set_shape(output.shape + inp.shape[1:])
        return result


def hessians(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
) -> list[Tensor]:
    """For each of `xs`, the second derivatives of the sum of `ys`, of shape `x.shape + x.shape`."""
    xs = list(xs) if isinstance(xs, list | tuple) else [xs]
    options = colocate_gradients_with_ops, gate_gradients, aggregation_method
    with name_scope(name, "hessians", xs):
        results = []
        for x, grad in zip(xs, gradients(ys, xs, None, "gradients", *options)):
            result = None if grad is None else jacobian(grad, x)
            if result is None:
                raise ValueError(
                    f"None values not supported: there is no second derivative for {x.name}."
                )
            results.append(result)
        return results


def hessian_vector_product(ys: Any, xs: Sequence[Any], v: Sequence[Any]) -> list[Any]:
    """The Hessian of the sum of `ys` times `v`, without the Hessian being built."""
    if len(xs) != len(v):
        raise ValueError("xs and v must have the same length.")
    slopes = zip(gradients(ys, list(xs)), v)
    products = [ops.multiply(g, ops.stop_gradient(each)) for g, each in slopes if g is not None]
    return gradients(products, list(xs))
