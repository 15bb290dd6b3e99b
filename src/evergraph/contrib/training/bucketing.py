"""Batches whose examples all come from one bucket, such as one range of lengths."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.data.batching import Examples, flatten
from evergraph.data.producers import summarize_fullness
from evergraph.data.queue_runner import QueueRunner, add_queue_runner
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, name_scope
from evergraph.ops.static import static_int
from evergraph.summaries import builders as summary

_ENDINGS = errors.OutOfRangeError, errors.CancelledError


def _one_each(given: Any, count: int, label: str) -> list[Any]:
    if not isinstance(given, list | tuple):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"If {label} is a list it must have num_buckets elements: {count}")
    return list(given)


def bucket(
    tensors: Any,
    which_bucket: Any,
    batch_size: Any,
    num_buckets: int,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, Any]:
    """A bucket's number, and a batch from it."""
    sizes = _one_each(batch_size, num_buckets, "batch_size")
    capacities = _one_each(bucket_capacities or capacity, num_buckets, "bucket_capacities")
    with name_scope(name, "bucket", flatten(tensors)):
        examples = Examples([tensors], False, shapes)
        kind = ops.PaddingFIFOQueue if dynamic_pad else ops.FIFOQueue
        queues = [
            kind(
                room,
                examples.dtypes,
                examples.shapes,
                None,
                shared_name and f"{shared_name}_{n}",
                f"bucket_queue_{n}",
            )
            for n, room in enumerate(capacities)
        ]
        known = {static_int(convert_to_tensor(size, dtypes.int32)) for size in sizes}
        rows = known.pop() if len(known) == 1 and not allow_smaller_final_batch else None
        batched = [TensorShape([rows]).concatenate(shape) for shape in examples.shapes]
        top = ops.PaddingFIFOQueue(
            capacity, [dtypes.int32, *examples.dtypes], [[], *batched], None,
            shared_name and f"{shared_name}_top", "top_queue",
        )  # fmt: skip
        chosen = ops.QueueBase.from_list(which_bucket, queues)
        sort = examples.enqueue(chosen, examples.rows[0], keep_input)
        close, cancel = (ops.group(*(each.close(now) for each in queues)) for now in (False, True))
        add_queue_runner(QueueRunner(queues[0], [sort] * num_threads, close, cancel, _ENDINGS))
        moves = []
        for number, (queue, size) in enumerate(zip(queues, sizes)):
            batch = (queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many)(size)
            moves.append(top.enqueue([number, *(batch if isinstance(batch, list) else [batch])]))
            summary.scalar(f"bucket/{queue.name}/size", ops.cast(queue.size(), dtypes.float32))
        add_queue_runner(QueueRunner(top, moves, queue_closed_exception_types=_ENDINGS))
        summarize_fullness(f"bucket/{top.name}/fraction_of_{capacity}_full", top.size(), capacity)
        found, *batch = top.dequeue(name="dequeue_top")
        restored = examples.restore(batch)
        return found, restored if isinstance(restored, list | dict) else [restored]


def bucket_by_sequence_length(
    input_length: Any,
    tensors: Any,
    batch_size: Any,
    bucket_boundaries: Any,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, Any]:
    """The lengths of a batch's examples, and the batch. A boundary is the least of its bucket."""
    limits = bucket_boundaries
    if not isinstance(limits, list | tuple) or not all(isinstance(n, int) for n in limits):
        raise TypeError(f"bucket_boundaries must be a list or tuple of integers: {limits}")
    if not limits or any(low >= high for low, high in zip(limits, limits[1:])):
        raise ValueError(f"Buckets must contain sequential increasing lengths, but saw: {limits}")
    with name_scope(name, "bucket_by_sequence_length", [input_length, *flatten(tensors)]):
        length = convert_to_tensor(input_length, dtypes.int32, "input_length")
        which = ops.reduce_sum(ops.cast(length >= list(limits), dtypes.int32))
        _, (lengths, *batch) = bucket(
            [length, *flatten(tensors)], which, batch_size, len(limits) + 1, num_threads, capacity,
            bucket_capacities, shapes and [[], *shapes], dynamic_pad, allow_smaller_final_batch,
            keep_input, shared_name,
        )  # fmt: skip
        is_dict = isinstance(tensors, dict)
        return lengths, dict(zip(sorted(tensors, key=str), batch)) if is_dict else batch
