"""The rule that losses and metrics share: weights are a scalar, or have the values' rank."""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, control_dependencies, convert_to_tensor

_PROBLEM = "weights can not be broadcast to values."


def checked_weights(weights: Any, values: Tensor) -> Tensor:
    """The weights, once it is certain that each of their sizes is 1 or that of `values`."""
    weights = convert_to_tensor(weights, name="weights")
    if weights.shape.rank == 0:
        return weights
    if weights.shape and values.shape:
        sizes = list(zip(weights.shape.as_list(), values.shape.as_list()))
        clash = any(w not in (1, None, v) and v is not None for w, v in sizes)
        if clash or len(weights.shape) != len(values.shape):
            raise ValueError(
                f"{_PROBLEM} values.shape={values.shape}. weights.shape={weights.shape}. Give a "
                "scalar, or a tensor of the same rank whose sizes are equal or 1."
            )
        if all(w == 1 or (w == v and w is not None) for w, v in sizes):
            return weights
    found, wanted, rank = ops.shape(weights), ops.shape(values), ops.rank(weights)
    shared = ops.minimum(rank, ops.rank(values))
    fits = ops.reduce_all(ops.equal(found[:shared], 1) | ops.equal(found[:shared], wanted[:shared]))
    valid = ops.equal(rank, 0) | (ops.equal(rank, ops.rank(values)) & fits)
    check = ops.Assert(valid, [_PROBLEM, "weights.shape=", found, "values.shape=", wanted])
    with control_dependencies([check]):
        return ops.identity(weights)


def assert_broadcastable(weights: Any, values: Any) -> Any:
    with control_dependencies([checked_weights(weights, convert_to_tensor(values, name="values"))]):
        return ops.no_op("assert_broadcastable")


def broadcast_weights(weights: Any, values: Any) -> Tensor:
    values = convert_to_tensor(values, name="values")
    return ops.broadcast_to(checked_weights(weights, values), ops.shape(values))
