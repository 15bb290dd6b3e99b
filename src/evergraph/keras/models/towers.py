"""A Keras model's training under a strategy: a tower on each device, and a share for each worker.

The towers' outputs are joined before the loss, so that losses, weights and metrics need no change.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import nest
from evergraph.cluster import collectives
from evergraph.gradients import gradients
from evergraph.graph import IndexedSlices, Tensor
from evergraph.keras.callbacks import CSVLogger, ModelCheckpoint, TensorBoard
from evergraph.keras.models.feeding import Feed, sample_count
from evergraph.train.strategies.inputs import edges
from evergraph.train.strategies.replicas import PerReplica, Team
from evergraph.train.strategies.strategies import Strategy, get_strategy, has_strategy


def strategy_of(model: Any) -> Strategy:
    """The one in force, or the one under which the model was built."""
    weights = model.weights if model.built and not has_strategy() else []
    return getattr(next(iter(weights), None), "_distribute_strategy", None) or get_strategy()


def scope_of(strategy: Strategy | None) -> Any:
    if strategy is None or strategy.num_replicas_in_sync == 1:
        return contextlib.nullcontext()
    return strategy.scope()


def own_callbacks(strategy: Strategy | None, callbacks: Any) -> Any:
    """Only the first worker writes files, since all may name the same ones."""
    if strategy is None or strategy.rank == 0:
        return callbacks
    writers = CSVLogger, ModelCheckpoint, TensorBoard
    return [each for each in callbacks or () if not isinstance(each, writers)]


def copies_of(inputs: list[Any]) -> list[Tensor]:
    if not all(isinstance(x, Tensor) and x.op.type == "Placeholder" for x in inputs):
        raise NotImplementedError("On several devices, a model's inputs must be dense, and fed.")
    return [ops.placeholder(x.dtype, [None, *x.shape.as_list()[1:]]) for x in inputs]


def call(strategy: Strategy, model: Callable[[Any], Any], given: Any) -> list[Tensor]:
    """The model's outputs, in a list."""
    if (count := len(strategy.devices)) == 1:
        return nest.flatten(model(given))
    if getattr(model, "stateful", False):
        raise ValueError("RNNs with stateful=True cannot be spread over several devices.")
    size = ops.shape(nest.flatten(given)[0])[0]

    def tower(index: int) -> list[Any]:
        start, stop = edges(size, index, count)
        # A tower with no rows works on a borrowed one, since an empty batch has no statistics.
        rows = slice(ops.minimum(start, size - 1), ops.maximum(stop, ops.minimum(start + 1, size)))
        outputs = nest.flatten(model(nest.map_structure(lambda x: x[rows], given)))
        masks = [getattr(each, "_keras_mask", None) for each in outputs]
        return [
            [None if x is None else x[: stop - start] for x in pair] for pair in zip(outputs, masks)
        ]

    joined = []
    for parts in zip(*Team(strategy).run(tower, PerReplica(range(count)))):
        outputs, masks = zip(*parts)
        joined.append(ops.concat(list(outputs), 0))
        vars(joined[-1])["_keras_mask"] = None if masks[0] is None else ops.concat(list(masks), 0)
    return joined


class WorkersShare:
    """Every worker is given the whole batch. Its results count for as many rows as it keeps."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._weight = ops.placeholder_with_default(1.0, [], "workers_share")

    def of(self, feed: Feed) -> Feed:
        if self._strategy.workers == 1:
            return feed
        size = sample_count(feed)
        start, stop = edges(size, self._strategy.rank, self._strategy.workers)
        rows = slice(start, stop) if stop > start else slice(1)
        own = {tensor: array[rows] for tensor, array in feed.items()}
        return own | {self._weight: np.array((stop - start) / size)}

    def averaged(self, values: list[Any]) -> list[Any]:
        if self._strategy.workers == 1:
            return values

        def weighted(x: Tensor) -> Tensor:
            return x * ops.cast(self._weight, x.dtype.base_dtype)

        return collectives.all_reduce([collectives.mapped(weighted, each) for each in values])

    def stand_in(self, loss: Tensor, weights: list[Any]) -> Tensor:
        """A loss whose gradients are those of the whole batch, so that any optimizer serves."""
        grads = self.averaged(gradients(loss, weights, colocate_gradients_with_ops=True))
        terms = [
            ops.stop_gradient(grad.values) * ops.gather(weight, grad.indices)
            if isinstance(grad, IndexedSlices)
            else ops.stop_gradient(grad) * weight
            for grad, weight in zip(grads, weights)
            if grad is not None
        ]
        return ops.add_n([ops.cast(ops.reduce_sum(each), loss.dtype) for each in terms])

    def agreeing(self, statistics: list[Any], updates: list[Any]) -> list[Any]:
        """The updates, after which each worker's moving averages become the mean of all."""
        floats = [each for each in statistics if each.dtype.is_floating]
        if self._strategy.workers == 1 or not (floats and updates):
            return updates
        with floats[0].graph.control_dependencies(updates):
            means = self.averaged([each.read_value() for each in floats])
        return list(map(ops.assign, floats, means))
