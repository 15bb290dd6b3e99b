"""Batches gathered by queues: `batch`, `shuffle_batch`, and their `_join` and `maybe_` forms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.data.producers import summarize_fullness
from evergraph.data.queue_runner import QueueRunner, add_queue_runner
from evergraph.graph import (
    SparseTensor,
    Tensor,
    TensorShape,
    convert_to_tensor,
    convert_to_tensor_or_sparse_tensor,
    name_scope,
)
from evergraph.ops.static import static_value


def flatten(example: Any) -> list[Any]:
    return (
        [example[key] for key in sorted(example, key=str)] if isinstance(example, dict) else example
    )


class Examples:
    """Sources of examples with one structure, as flat lists of dense tensors for a queue."""

    def __init__(
        self, sources: Sequence[Any], many: bool, shapes: Any = None, padded: bool = False
    ) -> None:
        if not len(sources):
            raise ValueError("Expected at least one tensor in batch_join().")
        self._keys = sorted(sources[0], key=str) if isinstance(sources[0], dict) else None
        if self._keys is not None and any(set(each) != set(self._keys) for each in sources):
            raise ValueError("All dictionaries in tensors_list must have the same keys")
        given = [list(map(convert_to_tensor_or_sparse_tensor, flatten(each))) for each in sources]
        if not all(given):
            raise ValueError("Expected at least one tensor in batch().")
        kinds = [[(x.dtype.base_dtype, isinstance(x, SparseTensor)) for x in xs] for xs in given]
        for other in kinds:
            if other != kinds[0]:
                found = [", ".join(dtype.name for dtype, _ in each) for each in (kinds[0], other)]
                raise TypeError(f"Expected types to be consistent: {found[0]} vs. {found[1]}.")
        self._first, self._many = given[0], many
        pack = ops.serialize_many_sparse if many else ops.serialize_sparse
        self.rows = [[pack(x) if isinstance(x, SparseTensor) else x for x in xs] for xs in given]
        self.dtypes = [tensor.dtype.base_dtype for tensor in self.rows[0]]
        self.shapes = [self._shape(column, padded) for column in zip(*self.rows)]
        if shapes is not None:
            if len(shapes) != len(self.shapes):
                raise ValueError(f"Got {len(shapes)} shapes for {len(self.shapes)} tensors.")
            self.shapes = [
                own if isinstance(tensor, SparseTensor) else own.merge_with(TensorShape(wanted))
                for own, wanted, tensor in zip(self.shapes, shapes, self._first)
            ]

    def _shape(self, column: Sequence[Tensor], padded: bool) -> TensorShape:
        shapes = [x.shape.with_rank_at_least(1)[1:] if self._many else x.shape for x in column]
        merged = functools.reduce(TensorShape.merge_with, shapes)
        if not padded:
            return merged
        # A size that one source fixes must not bind another, whose rows are padded.
        ranked = filter(None, shapes)
        return functools.reduce(TensorShape.most_specific_compatible_shape, ranked, merged)

    def enqueue(self, queue: ops.QueueBase, row: list[Tensor], keep: Any) -> Any:
        keep = convert_to_tensor(keep, dtypes.bool)
        if keep.shape.rank is None:
            raise ValueError("`keep_input` dimensions must be known at graph construction.")
        if keep.shape.rank > self._many:
            raise ValueError(
                "`keep_input` must be 0 or 1 dimensions."
                if self._many
                else "`keep_input` cannot be a vector when `enqueue_many=False`."
            )
        add: Callable[..., Any] = queue.enqueue_many if self._many else queue.enqueue
        if keep.shape.rank:
            return add([ops.boolean_mask(tensor, keep) for tensor in row])
        return add(row) if static_value(keep) else ops.cond(keep, lambda: add(row), ops.no_op)

    def restore(self, dequeued: Any) -> Any:
        """A batch in the structure that the examples had."""
        tensors = list(dequeued) if isinstance(dequeued, list | tuple) else [dequeued]
        for index, original in enumerate(self._first):
            if isinstance(original, SparseTensor):
                rank = original.get_shape().rank
                rank = None if rank is None else rank + (not self._many)
                tensors[index] = ops.deserialize_many_sparse(tensors[index], original.dtype, rank)
        if self._keys is not None:
            return dict(zip(self._keys, tensors))
        return tensors[0] if len(tensors) == 1 else tensors


def _batched(
    default_name: str,
    *,
    batch_size: Any,
    capacity: int,
    enqueue_many: bool,
    shapes: Any,
    allow_smaller_final_batch: bool,
    shared_name: str | None,
    name: str | None,
    tensors: Any = None,
    tensors_list: Any = None,
    keep_input: Any = True,
    num_threads: int = 1,
    dynamic_pad: bool = False,
    min_after_dequeue: int | None = None,
    seed: int | None = None,
) -> Any:
    sources = [tensors] if tensors_list is None else list(tensors_list)
    values = [value for source in sources for value in flatten(source)]
    with name_scope(name, default_name, [*values, keep_input]) as scope:
        examples = Examples(sources, enqueue_many, shapes, dynamic_pad)
        layout: dict[str, Any] = {"dtypes": examples.dtypes, "shapes": examples.shapes}
        layout["shared_name"] = shared_name
        queue: ops.QueueBase
        if min_after_dequeue is None:
            queue = (ops.PaddingFIFOQueue if dynamic_pad else ops.FIFOQueue)(capacity, **layout)
        elif capacity <= min_after_dequeue:
            raise ValueError(
                f"capacity {capacity} must be bigger than min_after_dequeue {min_after_dequeue}."
            )
        else:
            queue = ops.RandomShuffleQueue(capacity, min_after_dequeue, seed=seed, **layout)
        enqueues = [examples.enqueue(queue, row, keep_input) for row in examples.rows]
        add_queue_runner(QueueRunner(queue, enqueues * num_threads))
        if min_after_dequeue is None:
            summarize_fullness(f"fraction_of_{int(capacity)}_full", queue.size(), capacity)
        else:
            kept, room = int(min_after_dequeue), int(capacity - min_after_dequeue)
            excess = ops.maximum(0, queue.size() - kept)
            summarize_fullness(f"fraction_over_{kept}_of_{room}_full", excess, room)
        take = queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many
        return examples.restore(take(batch_size, name=scope))


def batch(
    tensors: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batches of the tensors' values in the order that they come, through a queue."""
    return _batched("batch", **locals())


def batch_join(
    tensors_list: Any,
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    return _batched("batch_join", **locals())


def maybe_batch(
    tensors: Any,
    keep_input: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    return _batched("batch", **locals())


def maybe_batch_join(
    tensors_list: Any,
    keep_input: Any,
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    return _batched("batch_join", **locals())


def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batches drawn at random from a queue that keeps `min_after_dequeue` examples back."""
    return _batched("shuffle_batch", **locals())


def shuffle_batch_join(
    tensors_list: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    return _batched("shuffle_batch_join", **locals())


def maybe_shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    return _batched("shuffle_batch", **locals())


def maybe_shuffle_batch_join(
    tensors_list: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    return _batched("shuffle_batch_join", **locals())
