"""Conditioning, and pools of past samples."""

import random
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.contrib.layers.plain import flatten
from evergraph.contrib.layers.weighted import fully_connected
from evergraph.graph import Tensor, name_scope
from evergraph.variables import get_variable


def condition_tensor(tensor: Tensor, conditioning: Any) -> Tensor:
    """Adds a learned linear function of `conditioning`."""
    tensor.shape[1:].assert_is_fully_defined()
    shift = fully_connected(flatten(conditioning), tensor.shape[1:].num_elements(), None)
    return tensor + ops.reshape(shift, ops.shape(tensor))


def condition_tensor_from_onehot(
    tensor: Tensor, one_hot_labels: Tensor, embedding_size: int = 256
) -> Tensor:
    table = get_variable("embedding", [one_hot_labels.shape.with_rank(2)[1], embedding_size])
    labels = ops.argmax(one_hot_labels, 1, output_type=dtypes.int32)
    return condition_tensor(tensor, ops.gather(table, labels))


def tensor_pool(
    input_values: Any, pool_size: int = 50, pooling_probability: float = 0.5,
    name: str = "tensor_pool",
) -> Any:  # fmt: skip
    """Once the pool is full, each value replaces a random one, which is sometimes given instead."""
    if not 0 <= pooling_probability <= 1:
        raise ValueError(f"`pooling_probability` is not in [0, 1]: {pooling_probability}")
    if pool_size <= 0:
        return input_values
    tensors, pool = nest.flatten(input_values), []

    def exchange(*fresh: Any) -> Any:
        pool.append([each.copy() for each in fresh])
        if len(pool) <= pool_size:
            return fresh
        old = pool.pop(random.randrange(pool_size))
        return old if random.random() < pooling_probability else fresh

    with name_scope(name):
        results = ops.py_func(exchange, tensors, [each.dtype.base_dtype for each in tensors])
    for result, tensor in zip(results, tensors):
        result.set_shape(tensor.shape)
    return nest.pack_sequence_as(input_values, results)
