"""Queues, as a graph's builder sees them."""

import zlib
from collections.abc import Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes as types
from evergraph.graph import (
    Dimension,
    OpDef,
    Operation,
    Tensor,
    TensorShape,
    as_shape,
    convert_to_tensor,
    name_scope,
    unknown_shape,
)
from evergraph.ops.inputs import queue_ops
from evergraph.ops.random.streams import get_seed
from evergraph.ops.static import static_int

__all__ = ["FIFOQueue", "PaddingFIFOQueue", "PriorityQueue", "QueueBase", "RandomShuffleQueue"]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _shape_list(shapes: Any, padded: bool = False) -> list[TensorShape] | None:
    """One shape a component, from a list of shapes or from a single shape."""
    if shapes is None:
        return None
    if isinstance(shapes, TensorShape):
        shapes = [shapes]
    if not isinstance(shapes, list | tuple):
        raise TypeError("shapes must be a TensorShape or a list or tuple of TensorShapes.")
    if all(each is None or isinstance(each, int | Dimension) for each in shapes):
        shapes = [shapes]
    found = [as_shape(shape) for shape in shapes]
    if not padded and not all(shape.is_fully_defined() for shape in found):
        raise ValueError(
            f"All shapes must be fully defined: {found}. Use set_shape or reshape to settle them, "
            "or pad with dynamic_pad=True or a PaddingFIFOQueue."
        )
    if any(shape.rank is None for shape in found):
        raise ValueError(f"All shapes must have a defined rank: {found}")
    return found


class Components:
    """The types, shapes and names of the tensors that make up one element."""

    def __init__(self, dtypes: Any, shapes: Any, names: Any) -> None:
        self._dtypes = [types.as_dtype(each).base_dtype for each in _listed(dtypes)]
        self._names = None if names is None else _listed(names)
        for label, given in (("shapes", shapes), ("names", self._names)):
            if given is not None and len(given) != len(self._dtypes):
                raise ValueError(
                    f"Queue {label} must have the same length as dtypes: {len(given)} {label} "
                    f"and {len(self._dtypes)} dtypes."
                )
        self._shapes = [as_shape(each) for each in shapes or [None] * len(self._dtypes)]

    dtypes = property(lambda self: self._dtypes)
    shapes = property(lambda self: self._shapes)
    names = property(lambda self: self._names)

    def _in_order(self, values: Any) -> list[Any]:
        if isinstance(values, dict) != bool(self._names):
            raise ValueError(
                "You must enqueue a dictionary in a Queue with names"
                if self._names
                else "Queue must have names to enqueue a dictionary"
            )
        if not self._names:
            return _listed(values)
        if set(values) != set(self._names):
            raise ValueError(
                "Keys in dictionary to enqueue do not match names of Queue. "
                f"Dictionary: {sorted(values)}, Queue: {sorted(self._names)}"
            )
        return [values[name] for name in self._names]

    def _tensors(self, values: list[Any]) -> list[Tensor]:
        return [
            convert_to_tensor(value, dtype, f"component_{index}")
            for index, (value, dtype) in enumerate(zip(values, self._dtypes))
        ]

    def _shaped(self, tensors: list[Tensor], leading: Sequence[int | None] = ()) -> Any:
        for tensor, shape in zip(tensors, self._shapes):
            tensor.set_shape(TensorShape(leading).concatenate(shape))
        if self._names:
            return dict(zip(self._names, tensors))
        return tensors[0] if len(tensors) == 1 else tensors


class QueueBase(Components):
    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Tensor) -> None:
        super().__init__(dtypes, shapes, names)
        self._queue_ref = queue_ref
        self._name = queue_ref.op.name.rpartition("/")[2]

    queue_ref = property(lambda self: self._queue_ref)
    name = property(lambda self: self._queue_ref.op.name)

    @staticmethod
    def from_list(index: Any, queues: Any) -> "QueueBase":
        """The queue that `index` picks in each run."""
        if not (queues and isinstance(queues, list)) or not all(
            isinstance(each, QueueBase) for each in queues
        ):
            raise TypeError("A list of queues expected")
        first = queues[0]
        for label in ("dtypes", "names"):
            if any(getattr(each, label) != getattr(first, label) for each in queues):
                raise TypeError(f"Queues do not have matching component {label}.")
        shapes = [_common_shape(each) for each in zip(*(queue.shapes for queue in queues))]
        index = ops.gather(ops.range(len(queues)), index)  # Which refuses one out of range.

        def among(start: int, stop: int) -> Tensor:
            if stop - start == 1:
                return ops.identity(queues[start].queue_ref)
            middle = (start + stop) // 2
            return ops.cond(
                index < middle, lambda: among(start, middle), lambda: among(middle, stop)
            )

        return QueueBase(first.dtypes, shapes, first.names, among(0, len(queues)))

    def _build(
        self, definition: OpDef, name: str | None, suffix: str, *inputs: Any, **attrs: Any
    ) -> Any:
        with self._queue_ref.graph.colocate_with(self._queue_ref):
            name = name or f"{self._name}_{suffix}"
            return definition(self._queue_ref, *inputs, name=name, **attrs)

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        values = self._in_order(vals)
        with name_scope(name, f"{self._name}_enqueue", [self._queue_ref, *values]) as scope:
            tensors = self._tensors(values)
            for tensor, shape in zip(tensors, self._shapes):
                tensor.shape.assert_is_compatible_with(shape)
            return self._build(queue_ops.ENQUEUE, scope, "", tensors)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        values = self._in_order(vals)
        with name_scope(name, f"{self._name}_EnqueueMany", [self._queue_ref, *values]) as scope:
            tensors, count = self._tensors(values), unknown_shape(1)
            for tensor, shape in zip(tensors, self._shapes):
                count = count.merge_with(tensor.shape.with_rank_at_least(1)[:1])
                tensor.shape[1:].assert_is_compatible_with(shape)
            return self._build(queue_ops.ENQUEUE_MANY, scope, "", tensors)

    def dequeue(self, name: str | None = None) -> Any:
        return self._shaped(
            self._build(queue_ops.DEQUEUE, name, "Dequeue", component_types=self._dtypes)
        )

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        tensors = self._build(
            queue_ops.DEQUEUE_MANY, name, "DequeueMany", n, component_types=self._dtypes
        )
        count = static_int(tensors[0].op.inputs[1])
        if count is not None and count < 0:
            raise ValueError(f"Input 'n' must be >= 0, but is {count}")
        return self._shaped(tensors, [count])

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        tensors = self._build(
            queue_ops.DEQUEUE_UP_TO, name, "DequeueUpTo", n, component_types=self._dtypes
        )
        return self._shaped(tensors, [None])

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        return self._build(
            queue_ops.CLOSE, name, "Close", cancel_pending_enqueues=cancel_pending_enqueues
        )

    def is_closed(self, name: str | None = None) -> Tensor:
        return self._build(queue_ops.IS_CLOSED, name, "Is_Closed")

    def size(self, name: str | None = None) -> Tensor:
        return self._build(queue_ops.SIZE, name, "Size")


def _common_shape(shapes: Sequence[TensorShape]) -> TensorShape:
    if len({shape.rank for shape in shapes}) > 1 or shapes[0].rank is None:
        return unknown_shape()
    axes = zip(*(shape.as_list() for shape in shapes))
    return TensorShape([sizes[0] if len(set(sizes)) == 1 else None for sizes in axes])


def _handle(definition: OpDef, dtypes: Any, shapes: Any, **attrs: Any) -> Tensor:
    if not _listed(dtypes):
        raise ValueError("A queue needs at least one dtype.")
    return definition(component_types=_listed(dtypes), shapes=shapes or [], **attrs)


class FIFOQueue(QueueBase):
    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "fifo_queue",
    ) -> None:
        shapes = _shape_list(shapes)
        handle = _handle(
            queue_ops.FIFO_QUEUE, dtypes, shapes,
            capacity=capacity, shared_name=shared_name, name=name,
        )  # fmt: skip
        super().__init__(dtypes, shapes, names, handle)


class PaddingFIFOQueue(QueueBase):
    """Pads the axes whose sizes are None to the longest in each batch."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "padding_fifo_queue",
    ) -> None:
        if not shapes and not isinstance(shapes, TensorShape):
            raise ValueError("A PaddingFIFOQueue needs one shape a dtype, with None where it pads.")
        shapes = _shape_list(shapes, padded=True)
        handle = _handle(
            queue_ops.PADDING_FIFO_QUEUE, dtypes, shapes,
            capacity=capacity, shared_name=shared_name, name=name,
        )  # fmt: skip
        super().__init__(dtypes, shapes, names, handle)


class RandomShuffleQueue(QueueBase):
    """Gives elements in random order, keeping `min_after_dequeue` back until it is closed."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str | None = "random_shuffle_queue",
    ) -> None:
        shapes = _shape_list(shapes)
        first, second = get_seed(seed)
        if first is not None and seed is None and shared_name is not None:
            # Every graph that names this queue must give it the same seeds.
            second = zlib.crc32(f"{first}{shared_name}".encode()) >> 1
        handle = _handle(
            queue_ops.RANDOM_SHUFFLE_QUEUE, dtypes, shapes,
            capacity=capacity, min_after_dequeue=min_after_dequeue, seed=first, seed2=second,
            shared_name=shared_name, name=name,
        )  # fmt: skip
        super().__init__(dtypes, shapes, names, handle)


class PriorityQueue(QueueBase):
    """An element starts with an int64 priority, which `types` leaves out. The lowest goes first."""

    def __init__(
        self,
        capacity: int,
        types: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "priority_queue",
    ) -> None:
        shapes = _shape_list(shapes)
        handle = _handle(
            queue_ops.PRIORITY_QUEUE, types, shapes,
            capacity=capacity, shared_name=shared_name, name=name,
        )  # fmt: skip
        super().__init__(["int64", *_listed(types)], shapes and [[], *shapes], names, handle)
