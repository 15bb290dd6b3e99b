"""Input functions that feed arrays and data frames through a queue."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.data.queue_runner import FeedingQueueRunner, add_queue_runner
from evergraph.graph import Tensor, get_default_graph, name_scope


def _row_numbers(count: int, size: int, epochs: int | None, rng: Any) -> Iterator[np.ndarray]:
    for _ in itertools.count() if epochs is None else range(epochs):
        order = np.arange(count) if rng is None else rng.permutation(count)
        yield from (order[start : start + size] for start in range(0, count, size))


def _batches(
    columns: list[Any], batch_size: int, num_epochs: int | None, shuffle: bool, capacity: int
) -> list[Tensor]:
    for column in columns:
        if not isinstance(column, np.ndarray):
            raise TypeError(f"Expected a NumPy array, not {type(column).__name__}.")
    lengths = {len(column) for column in columns}
    if len(lengths) > 1:
        shapes = [column.shape for column in columns]
        raise ValueError(f"Length of tensors in x and y is mismatched. Their shapes are {shapes}.")
    if not (count := lengths.pop()):
        raise ValueError("x and y have no rows.")
    seed = get_default_graph().seed
    rng = np.random.default_rng(None if seed is None else seed % 2**64) if shuffle else None
    rows = _row_numbers(count, batch_size, num_epochs, rng)
    with name_scope("enqueue_input"):
        types = [
            dtypes.string if x.dtype.kind in "OSU" else dtypes.as_dtype(x.dtype) for x in columns
        ]
        queue = ops.FIFOQueue(capacity, types, [column.shape[1:] for column in columns])
        fed = [ops.placeholder(dtype) for dtype in types]

        def feeds() -> dict[Tensor, np.ndarray]:
            if (chosen := next(rows, None)) is None:
                raise errors.OutOfRangeError.of(f"Already emitted {num_epochs} epochs.")
            return {tensor: column[chosen] for tensor, column in zip(fed, columns)}

        add_queue_runner(FeedingQueueRunner(queue, [queue.enqueue_many(fed)], feed_fns=[feeds]))
    batch = (queue.dequeue_many if num_epochs is None else queue.dequeue_up_to)(batch_size)
    return batch if isinstance(batch, list) else [batch]


def _check_shuffle(shuffle: Any) -> None:
    if not isinstance(shuffle, bool):
        raise ValueError(
            "shuffle must be provided and explicitly set as boolean (True for training); got "
            f"{shuffle}"
        )


def _columns(value: Any, label: str) -> list[Any]:
    if isinstance(value, dict) and not value:
        raise ValueError(f"{label} cannot be empty")
    return [] if value is None else list(value.values()) if isinstance(value, dict) else [value]


def _like(value: Any, tensors: Iterator[Tensor]) -> Any:
    return {key: next(tensors) for key in value} if isinstance(value, dict) else next(tensors)


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: Any = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """One thread feeds the queue whatever `num_threads` is, so each epoch has each row once."""
    _check_shuffle(shuffle)

    def input_fn() -> Any:
        if not isinstance(x, dict | np.ndarray):
            raise TypeError(f"x must be a dict or array; got {type(x).__name__}")
        columns = _columns(x, "x") + _columns(y, "y")
        tensors = iter(_batches(columns, batch_size, num_epochs, shuffle, queue_capacity))
        features = _like(x, tensors)
        return features if y is None else (features, _like(y, tensors))

    return input_fn


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: Any = None,
    queue_capacity: int | None = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    if y is not None:
        if target_column in x:
            raise ValueError(
                f"Cannot use name {target_column} for target column: DataFrame already has a "
                "column with that name."
            )
        if not np.array_equal(x.index, y.index):
            raise ValueError("Index for x and y are mismatched.")

    def arrays(data: Any) -> Any:
        is_frame = hasattr(data, "columns")
        return {key: np.asarray(data[key]) for key in data} if is_frame else np.asarray(data)

    labels, capacity = None if y is None else arrays(y), queue_capacity or len(x)
    return numpy_input_fn(arrays(x), labels, batch_size, num_epochs, shuffle, capacity)
