"""Queues that give the rows of a tensor, epoch after epoch."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.data.queue_runner import QueueRunner, add_queue_runner
from evergraph.graph import GraphKeys, Tensor, control_dependencies, convert_to_tensor, name_scope
from evergraph.summaries import builders as summary
from evergraph.variables import Variable

_LOCAL = [GraphKeys.LOCAL_VARIABLES]


def summarize_fullness(name: str, size: Tensor, capacity: int) -> None:
    summary.scalar(name, ops.cast(size, dtypes.float32) * (1.0 / capacity))


def match_filenames_once(pattern: Any, name: str | None = None) -> Variable:
    with name_scope(name, "matching_filenames", [pattern]) as scope:
        return Variable(
            ops.matching_files(pattern), False, _LOCAL, validate_shape=False, name=scope
        )


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """The tensor, which raises OutOfRangeError after it has been computed that many times."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be > 0 not {num_epochs}.")
    with name_scope(name, "limit_epochs", [tensor]) as scope:
        epochs = Variable(ops.constant(0, dtypes.int64), False, _LOCAL, name="epochs")
        with control_dependencies([epochs.count_up_to(num_epochs)]):
            return ops.identity(tensor, name=scope)


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> ops.FIFOQueue:
    with name_scope(name, "input_producer", [input_tensor]) as scope:
        rows = convert_to_tensor(input_tensor, name="input_tensor")
        shape = rows.shape[1:].merge_with(element_shape)
        if not shape.is_fully_defined():
            raise ValueError(
                "Either `input_tensor` must have a fully defined shape or `element_shape` must be "
                f"specified: its rows have shape {shape}."
            )
        if shuffle:
            rows = ops.random_shuffle(rows, seed=seed)
        rows = limit_epochs(rows, num_epochs)
        queue = ops.FIFOQueue(capacity, [rows.dtype], [shape], shared_name=shared_name, name=scope)
        add_queue_runner(QueueRunner(queue, [queue.enqueue_many([rows])], cancel_op=cancel_op))
        if summary_name is not None:
            summarize_fullness(summary_name, queue.size(), capacity)
        return queue


def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> ops.FIFOQueue:
    """A queue of these strings, epoch after epoch. `num_epochs` is counted in a local variable."""
    complaint = "string_input_producer requires a non-null input tensor: no file names were given"
    if isinstance(string_tensor, list | tuple | str | bytes) and not string_tensor:
        raise ValueError(complaint)
    with name_scope(name, "input_producer", [string_tensor]) as scope:
        names = convert_to_tensor(string_tensor, dtypes.string)
        with control_dependencies([ops.Assert(ops.size(names) > 0, [complaint])]):
            names = ops.identity(names)
        label = f"fraction_of_{capacity:.0f}_full"
        return input_producer(
            names, [], num_epochs, shuffle, seed, capacity, shared_name, label, scope, cancel_op
        )


def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> ops.FIFOQueue:
    with name_scope(name, "input_producer", [limit]) as scope:
        label = f"fraction_of_{capacity:.0f}_full"
        return input_producer(
            ops.range(limit), [], num_epochs, shuffle, seed, capacity, shared_name, label, scope
        )


def slice_input_producer(
    tensor_list: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """The same row of each tensor."""
    with name_scope(name, "input_producer", tensor_list):
        tensors = [convert_to_tensor(each) for each in tensor_list]
        if not tensors:
            raise ValueError("Expected at least one tensor in slice_input_producer().")
        count = ops.shape(tensors[0])[0]
        row = range_input_producer(
            count, num_epochs, shuffle, seed, capacity, shared_name
        ).dequeue()
        return [ops.gather(tensor, row) for tensor in tensors]
