"""The ops that make queues, fill them and empty them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.messages import notice
from evergraph.graph import Effect, GraphKeys, OpDef, Operation, TensorShape, attr
from evergraph.ops.arrays.common import bracketed
from evergraph.ops.context import Context
from evergraph.ops.inputs.channel import AtRandom, ByPriority, Channel, Element, InOrder
from evergraph.ops.random.streams import SEED_ATTRS, Stream
from evergraph.ops.values import split_rows, stack_values

SHARING: dict[str, Any] = {"container": attr.STRING(""), "shared_name": attr.STRING("")}
_LAYOUT: dict[str, Any] = {
    "component_types": attr.TYPES,
    "shapes": attr.SHAPES([]),
    "capacity": attr.INT(-1),
    **SHARING,
}
_TIMEOUT: dict[str, Any] = {"timeout_ms": attr.INT(-1)}


def _maker(kind: str, **attrs: Any) -> OpDef:
    definition = OpDef(f"{kind}V2() -> resource", effect=Effect.STATE, **_LAYOUT | attrs)
    definition.shape(lambda: [])
    return definition


FIFO_QUEUE = _maker("FIFOQueue")
PADDING_FIFO_QUEUE = _maker("PaddingFIFOQueue")
PRIORITY_QUEUE = _maker("PriorityQueue", component_types=attr.TYPES([]), shapes=attr.SHAPES)
RANDOM_SHUFFLE_QUEUE = _maker("RandomShuffleQueue", min_after_dequeue=attr.INT(0), **SEED_ATTRS)

ENQUEUE, ENQUEUE_MANY = (
    OpDef(
        f"Queue{kind}V2(handle: resource, components: *Tcomponents)",
        effect=Effect.OFFERS,
        on_host=True,
        **_TIMEOUT,
    )
    for kind in ("Enqueue", "EnqueueMany")
)
DEQUEUE, DEQUEUE_MANY, DEQUEUE_UP_TO = (
    OpDef(
        f"Queue{kind}V2(handle: resource{n}) -> *component_types",
        effect=Effect.WAITS,
        on_host=True,
        **_TIMEOUT,
    )
    for kind, n in (("Dequeue", ""), ("DequeueMany", ", #n: int32"), ("DequeueUpTo", ", #n: int32"))
)
CLOSE = OpDef(
    "QueueCloseV2(handle: resource)", effect=Effect.OFFERS, cancel_pending_enqueues=attr.BOOL(False)
)
SIZE = OpDef("QueueSizeV2(handle: resource) -> int32", effect=Effect.STATE, on_host=True)
IS_CLOSED = OpDef("QueueIsClosedV2(handle: resource) -> bool", effect=Effect.STATE, on_host=True)

for _each in (ENQUEUE, ENQUEUE_MANY, DEQUEUE, DEQUEUE_MANY, DEQUEUE_UP_TO, CLOSE, SIZE, IS_CLOSED):
    _each.no_gradient()


class Queue(Channel):
    """A channel that knows the types and shapes of its elements."""

    def __init__(self, op: Operation) -> None:
        attrs = op.attrs
        self.op = op
        self.dtypes = list(attrs["component_types"])
        shapes = list(attrs["shapes"])
        order = InOrder()
        if op.definition is PRIORITY_QUEUE:
            self.dtypes.insert(0, dtypes.int64)
            shapes = [TensorShape([]), *shapes] if shapes else []
            order = ByPriority()
        elif op.definition is RANDOM_SHUFFLE_QUEUE:
            kept = attrs["min_after_dequeue"]
            if kept < 0 or 0 <= attrs["capacity"] <= kept:
                raise errors.InvalidArgumentError.of(
                    f"min_after_dequeue {kept} must be >= 0 and < capacity {attrs['capacity']}"
                )
            order = AtRandom(kept, Stream(attrs["seed"], attrs["seed2"]))
        self.sizes = [tuple(shape.as_list()) for shape in shapes]
        label = f"{op.type.removesuffix('V2')} '{attrs['shared_name'] or op.name}'"
        super().__init__(label, attrs["capacity"], order)

    def check_same(self, op: Operation) -> None:
        for name in ("capacity", "min_after_dequeue", "component_types", "shapes"):
            own, asked = str(self.op.attrs.get(name)), str(op.attrs.get(name))
            if own != asked:
                what = name.replace("component_", "component ").replace(
                    "shapes", "component shapes"
                )
                raise errors.InvalidArgumentError.of(
                    f"Shared queue '{op.attrs['shared_name']}' has {what} {own} but requested "
                    f"{what} was {asked}"
                )

    def check_shapes(self, shapes: Sequence[Any], batch: Sequence[int] = ()) -> None:
        for index, (found, wanted) in enumerate(zip(shapes, self.sizes)):
            if found != wanted and not TensorShape(wanted).is_compatible_with(list(found)):
                raise errors.InvalidArgumentError.of(
                    f"Shape mismatch in tuple component {index}. Expected "
                    f"{bracketed([*batch, *wanted])}, got {bracketed([*batch, *found])}"
                )

    def check_op(self, types: list[Any], timeout_ms: int) -> None:
        if types != self.dtypes:
            raise errors.InvalidArgumentError.of(
                f"Signature mismatch: {self.label} holds {self.dtypes}, not {types}"
            )
        if timeout_ms != -1:
            raise errors.InvalidArgumentError.of(
                "Timeout not supported yet. Use tf.RunOptions(timeout_in_ms=...)."
            )

    def batch(self, context: Context, count: Any, settle_for_fewer: bool) -> list[Any]:
        if not isinstance(count, int) or count < 0:
            raise errors.InvalidArgumentError.of(
                f"DequeueManyOp requested {count} elements: it needs one number, 0 or more"
            )
        if not self.sizes:
            raise errors.InvalidArgumentError.of(
                f"{self.label}: DequeueMany and DequeueUpTo require the components to have "
                "specified shapes. Give the queue `shapes=`."
            )
        if count == 0:
            return [
                np.empty([0] + [n or 0 for n in sizes], dtype.as_numpy_dtype)
                for sizes, dtype in zip(self.sizes, self.dtypes)
            ]
        columns = zip(*self.take(context, count, settle_for_fewer))
        return [
            _padded(column) if None in sizes else stack_values(column)
            for column, sizes in zip(columns, self.sizes)
        ]

    def on_long_wait(self) -> None:
        for runner in self.op.graph.get_collection(GraphKeys.QUEUE_RUNNERS):
            if getattr(runner, "name", None) == self.op.name and not runner._was_started:
                notice(
                    f"a run is waiting on the queue '{self.op.name}', whose queue runners were "
                    "never started. Call tf.train.start_queue_runners(sess) before it."
                )


def _padded(column: Sequence[Any]) -> Any:
    shape = [len(column), *map(max, zip(*(value.shape for value in column)))]
    batch: Any = np.full(shape, b"" if column[0].dtype == object else 0, column[0].dtype)
    for row, value in enumerate(column):
        batch[(row, *map(slice, value.shape))] = value
    return batch


def _open(*, op: Operation, context: Context) -> Queue:
    queue = context.resource(op, lambda: Queue(op))
    if queue.op is not op:
        context.private(op, lambda: queue.check_same(op) or True)  # type: ignore[func-returns-value]
    return queue


for _each in (FIFO_QUEUE, PADDING_FIFO_QUEUE, PRIORITY_QUEUE, RANDOM_SHUFFLE_QUEUE):
    _each.kernel(_open)


@ENQUEUE.kernel
def _(queue: Queue, values: list, *, context: Context, Tcomponents: list, timeout_ms: int) -> tuple:
    queue.check_op(Tcomponents, timeout_ms)
    if queue.sizes:
        queue.check_shapes([value.shape for value in values])
    queue.put(context, [values])
    return ()


@ENQUEUE_MANY.kernel
def _(queue: Queue, values: list, *, context: Context, Tcomponents: list, timeout_ms: int) -> tuple:
    queue.check_op(Tcomponents, timeout_ms)
    counts = [list(value.shape[:1]) for value in values]
    if not counts[0] or any(count != counts[0] for count in counts):
        raise errors.InvalidArgumentError.of(
            "All input tensors must have the same size in the 0th dimension. Their shapes are "
            f"{[list(value.shape) for value in values]}"
        )
    queue.check_shapes([value.shape[1:] for value in values], values[0].shape[:1])
    queue.put(context, list(zip(*map(split_rows, values))))
    return ()


@DEQUEUE.kernel
def _(queue: Queue, *, context: Context, component_types: list, timeout_ms: int) -> Element:
    queue.check_op(component_types, timeout_ms)
    return queue.take(context, 1)[0]


@DEQUEUE_MANY.kernel
@DEQUEUE_UP_TO.kernel
def _(queue: Queue, n: int, *, op: Operation, context: Context) -> list[Any]:
    queue.check_op(op.attrs["component_types"], op.attrs["timeout_ms"])
    return queue.batch(context, n, op.definition is DEQUEUE_UP_TO)


@CLOSE.kernel
def _(queue: Queue, *, context: Context, cancel_pending_enqueues: bool) -> tuple:
    if cancel_pending_enqueues:
        queue.cancel()
    else:
        queue.close(context)
    return ()


SIZE.shape(lambda handle: [])
SIZE.kernel(lambda queue: queue.size())
IS_CLOSED.shape(lambda handle: [])
IS_CLOSED.kernel(lambda queue: queue.closed)
