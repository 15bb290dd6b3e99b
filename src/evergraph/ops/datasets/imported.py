"""The iterator ops that only graphs from TensorFlow hold."""

from collections import deque
from typing import Any

import numpy as np

from evergraph.base import errors
from evergraph.base.messages import notice
from evergraph.graph import Effect, OpDef, Operation, attr
from evergraph.ops.context import Context
from evergraph.ops.datasets import iterators
from evergraph.ops.datasets.source import STRUCTURE, Element, Source
from evergraph.ops.inputs.queue_ops import SHARING

_SERIALIZE = iterators.scalar_op(
    "SerializeIterator(resource_handle: resource) -> serialized: variant"
)
_DESERIALIZE = OpDef(
    "DeserializeIterator(resource_handle: resource, serialized: variant)", effect=Effect.STATE
)


@_SERIALIZE.kernel
def _(position: iterators.Position) -> np.ndarray:
    return iterators.tell(position)


@_DESERIALIZE.kernel
def _(position: iterators.Position, place: np.ndarray | None, *, context: Context) -> tuple:
    if place is None:
        notice(
            f"TensorFlow's saved state of {position.op.name} cannot be read, so it starts afresh."
        )
    return iterators.seek(position, b"" if place is None else place.item(), context=context)


class _Dealer(iterators.Position):
    """Deals a dataset's elements to its devices in turn."""

    def start(self, source: Source, context: Context) -> None:
        with self.starting:
            super().start(source, context)
            self._hands: list[deque[Element]] = [deque() for _ in self.op.attrs["devices"]]
            self._dealt = 0

    def take(self, shard: int) -> Element:
        reading = self.current()
        with self.starting:
            while not self._hands[shard]:
                if (element := reading.take()) is None:
                    raise errors.OutOfRangeError.of("End of sequence")
                self._hands[self._dealt % len(self._hands)].append(element)
                self._dealt += 1
            return self._hands[shard].popleft()


_DEALER = iterators.scalar_op(
    "MultiDeviceIterator() -> handle: resource", devices=attr.STRINGS, **SHARING, **STRUCTURE
)
_START = iterators.scalar_op(
    "MultiDeviceIteratorInit(dataset: variant, multi_device_iterator: resource, "
    "max_buffer_size: int64) -> incarnation_id: int64",
    on_host=True,
)
_TAKE = iterators.element_op(
    "MultiDeviceIteratorGetNextFromShard(multi_device_iterator: resource, #shard_num: int32, "
    "incarnation_id: int64)"
)
_TAKE.kernel(lambda dealer, shard, incarnation: dealer.take(shard))


@_DEALER.kernel
def _(*, op: Operation, context: Context) -> _Dealer:
    return context.resource(op, lambda: _Dealer(op))


@_START.kernel
def _(source: Source, dealer: _Dealer, size: Any, *, context: Context) -> int:
    dealer.start(source, context)
    return 0
