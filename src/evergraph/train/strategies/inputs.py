"""Datasets whose batches are dealt out to replicas."""

from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import SparseTensor
from evergraph.train.strategies.replicas import regrouped


class InputContext:
    def __init__(
        self, num_input_pipelines: int = 1, input_pipeline_id: int = 0,
        num_replicas_in_sync: int = 1,
    ) -> None:  # fmt: skip
        self.num_input_pipelines, self.input_pipeline_id = num_input_pipelines, input_pipeline_id
        self.num_replicas_in_sync = num_replicas_in_sync

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        if global_batch_size % self.num_replicas_in_sync:
            raise ValueError(
                f"The `global_batch_size` {global_batch_size} is not divisible by "
                f"`num_replicas_in_sync` {self.num_replicas_in_sync}"
            )
        return global_batch_size // self.num_replicas_in_sync


def edges(size: Any, index: int, count: int) -> tuple[Any, Any]:
    """Where one replica's rows of a batch start and stop. The first ones take the odd rows."""
    return (size * index + count - 1) // count, (size * (index + 1) + count - 1) // count


def share(batch: Any, index: int, count: int) -> Any:
    def rows(x: Any) -> Any:
        if not isinstance(x, SparseTensor):
            return None if x is None else x[slice(*edges(ops.shape(x)[0], index, count))]
        start, stop = edges(x.dense_shape[0], index, count)
        first = ops.concat([[start], ops.zeros_like(x.dense_shape[1:])], 0)
        return ops.sparse_slice(x, first, ops.concat([[stop - start], x.dense_shape[1:]], 0))

    return nest.map_structure(rows, batch) if count > 1 else batch


def next_for_each(iterator: Any, count: int) -> list[Any]:
    """That many elements, in order."""
    elements: list[Any] = []
    for _ in range(count):
        before = [getattr(x, "values", x) for x in nest.flatten(elements[-1:])]
        with iterator.initializer.graph.control_dependencies(before):
            elements.append(iterator.get_next())
    return elements


class DistributedIterator:
    """Each element is shared out among all replicas if it `splits`, and else goes to one."""

    def __init__(self, strategy: Any, dataset: Any, splits: bool) -> None:
        self._strategy, self._splits = strategy, splits
        self._iterator = dataset.make_initializable_iterator()
        self.initializer = self._iterator.initializer

    def initialize(self) -> list[Any]:
        return [self.initializer]

    def get_next(self, name: str | None = None) -> Any:
        strategy, local = self._strategy, len(self._strategy.devices)
        if not self._splits:
            return regrouped(next_for_each(self._iterator, local))
        batch, first = self._iterator.get_next(name), strategy.rank * local
        count = strategy.num_replicas_in_sync
        return regrouped([share(batch, first + index, count) for index in range(local)])


class DistributedDataset:
    def __init__(self, strategy: Any, dataset: Any, splits: bool) -> None:
        self._arguments = strategy, dataset, splits

    def make_initializable_iterator(self) -> DistributedIterator:
        return DistributedIterator(*self._arguments)


def check_sharded_here(strategy: Any, dataset: Any) -> None:
    """Every worker reads every batch and keeps its rows, which would waste a hand-made shard."""
    options = dataset.options() if hasattr(dataset, "options") else None
    if strategy.workers > 1 and options and options.experimental_distribute.auto_shard is False:
        raise NotImplementedError(
            "With auto_shard=False each worker would train on part of its own shard. Leave "
            "auto_shard on, and give every worker the whole dataset."
        )
