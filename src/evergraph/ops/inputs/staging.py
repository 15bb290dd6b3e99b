"""Staging areas: buffers that hand tensors from one run to a later one."""

from collections import deque
from types import SimpleNamespace
from typing import Any

from evergraph.base import errors
from evergraph.base.threads import Condition
from evergraph.graph import Effect, OpDef, Operation, Tensor, attr, get_default_graph, name_scope
from evergraph.ops.context import Context
from evergraph.ops.core.forwarding import no_op
from evergraph.ops.inputs.queue_ops import SHARING
from evergraph.ops.inputs.queues import Components

__all__ = ["StagingArea"]

_AREA: dict[str, Any] = {
    "capacity": attr.INT(0),
    "memory_limit": attr.INT(0),
    "dtypes": attr.TYPES,
    **SHARING,
}
STAGE = OpDef("Stage(values: *dtypes)", effect=Effect.OFFERS, **_AREA)
UNSTAGE = OpDef("Unstage() -> *dtypes", effect=Effect.WAITS, **_AREA)
STAGE_PEEK = OpDef("StagePeek(#index: int32) -> *dtypes", effect=Effect.WAITS, **_AREA)
STAGE_SIZE = OpDef("StageSize() -> int32", effect=Effect.STATE, on_host=True, **_AREA)
STAGE_CLEAR = OpDef("StageClear()", effect=Effect.STATE, **_AREA)


class _Buffer:
    def __init__(self) -> None:
        self.changed = Condition()
        self.elements: deque[list[Any]] = deque()
        self.bytes = 0


def _buffer(op: Operation, context: Context) -> _Buffer:
    # No op stands for the area itself, and ops of five types must find the same one.
    area: Any = SimpleNamespace(attrs=op.attrs, name=op.name, type="StagingArea")
    return context.resource(area, _Buffer)


def _bytes_in(values: list[Any]) -> int:
    return sum(getattr(value, "nbytes", 0) for value in values)


@STAGE.kernel
def _(values: list, *, op: Operation, context: Context, capacity: int, memory_limit: int) -> tuple:
    buffer, size = _buffer(op, context), _bytes_in(values)
    if 0 < memory_limit < size:
        raise errors.ResourceExhaustedError.of(
            f"Attempted to insert tensors with combined size of '{size}' bytes into Staging Area "
            f"with a memory limit of '{memory_limit}'."
        )

    def has_room() -> bool:
        return not (0 < capacity <= len(buffer.elements) or 0 < memory_limit < buffer.bytes + size)

    with buffer.changed:
        context.wait(buffer.changed, has_room)
        buffer.elements.append(values)
        buffer.bytes += size
        buffer.changed.notify_all()
    return ()


@UNSTAGE.kernel
def _(*, op: Operation, context: Context) -> list[Any]:
    buffer = _buffer(op, context)
    with buffer.changed:
        context.wait(buffer.changed, lambda: bool(buffer.elements))
        values = buffer.elements.popleft()
        buffer.bytes -= _bytes_in(values)
        buffer.changed.notify_all()
    return values


@STAGE_PEEK.kernel
def _(index: int, *, op: Operation, context: Context) -> list[Any]:
    if index < 0:
        raise errors.InvalidArgumentError.of(f"index must be >= 0, not {index}")
    buffer = _buffer(op, context)
    with buffer.changed:
        context.wait(buffer.changed, lambda: index < len(buffer.elements))
        return buffer.elements[index]


STAGE_SIZE.shape(lambda: [])
STAGE_SIZE.kernel(lambda *, op, context: len(_buffer(op, context).elements))


@STAGE_CLEAR.kernel
def _(*, op: Operation, context: Context) -> tuple:
    buffer = _buffer(op, context)
    with buffer.changed:
        buffer.elements.clear()
        buffer.bytes = 0
        buffer.changed.notify_all()
    return ()


class StagingArea(Components):
    """`capacity` counts elements and `memory_limit` bytes. Zero sets no bound."""

    def __init__(
        self,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        capacity: int = 0,
        memory_limit: int = 0,
    ) -> None:
        super().__init__(dtypes, shapes, names)
        self.name = shared_name or get_default_graph().unique_name(type(self).__name__)
        self.capacity, self.memory_limit = capacity, memory_limit
        with name_scope(f"{self.name}_root"):
            self._anchor = no_op()

    def _build(self, definition: OpDef, name: str | None, suffix: str, *inputs: Any) -> Any:
        with self._anchor.graph.as_default() as graph, graph.colocate_with(self._anchor):
            return definition(
                *inputs,
                dtypes=self._dtypes,
                shared_name=self.name,
                capacity=self.capacity,
                memory_limit=self.memory_limit,
                name=name or f"{self.name}_{suffix}",
            )

    def put(self, values: Any, name: str | None = None) -> Operation:
        values = self._in_order(values)
        if len(values) != len(self._dtypes):
            raise ValueError(f"Unexpected number of inputs {len(values)} vs {len(self._dtypes)}")
        tensors = self._tensors(values)
        for tensor, shape in zip(tensors, self._shapes):
            tensor.shape.assert_is_compatible_with(shape)
        return self._build(STAGE, name, "put", tensors)

    def _results(self, tensors: list[Tensor]) -> Any:
        shaped = self._shaped(tensors)
        return shaped if self._names else tensors

    def get(self, name: str | None = None) -> Any:
        return self._results(self._build(UNSTAGE, name, "get"))

    def peek(self, index: Any, name: str | None = None) -> Any:
        return self._results(self._build(STAGE_PEEK, name, "peek", index))

    def size(self, name: str | None = None) -> Tensor:
        return self._build(STAGE_SIZE, name, "size")

    def clear(self, name: str | None = None) -> Operation:
        return self._build(STAGE_CLEAR, name, "clear")
