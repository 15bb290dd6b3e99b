"""TensorArray: a write-once list of tensors that loops can carry and gradients can cross."""

import copy
from dataclasses import dataclass
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    Operation,
    Tensor,
    TensorShape,
    control_dependencies,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.control import lists
from evergraph.ops.static import static_int, static_value

__all__ = ["TensorArray"]


@dataclass
class _Elements:
    """What all versions of one array know of its elements. A write in a loop informs them all."""

    shape: TensorShape


class TensorArray:
    """Each write gives a new TensorArray, and `flow` is the tensor that holds its contents."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Tensor | None = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
        elem_shape: Any = None,
    ) -> None:
        if handle is not None and flow is None:
            raise ValueError("flow must not be None if handle is not None.")
        if flow is None and size is None:
            raise ValueError("Size must be provided if handle is not provided")
        if handle is not None and size is not None:
            raise ValueError("Cannot provide both a handle and size at the same time")
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self.dynamic_size = bool(dynamic_size)
        self._elements = _Elements(
            TensorShape(elem_shape if element_shape is None else element_shape)
        )
        self._infer_shape = infer_shape
        self._length: int | None = None
        if flow is None:
            with name_scope(name, "TensorArray", [size]) as scope:
                size = convert_to_tensor(size, dtypes.int32, "size")
                flow = lists.RESERVE(-1, size, element_dtype=self.dtype, name=scope)
            self._length = None if dynamic_size else static_int(size)
        elif flow.dtype is not dtypes.variant:
            raise TypeError(f"flow must be the flow of another TensorArray, not {flow!r}.")
        self.flow: Tensor = flow
        self.handle = flow if handle is None else handle

    @property
    def element_shape(self) -> TensorShape:
        return self._elements.shape

    def with_flow(self, flow: Tensor) -> "TensorArray":
        result = copy.copy(self)
        result.flow = flow
        return result

    def join(self, other: "TensorArray", flow: Tensor) -> "TensorArray":
        """The array that is this one or `other`, as `flow` turns out."""
        if other.dtype is not self.dtype:
            raise TypeError(f"TensorArrays of {self.dtype.name} and {other.dtype.name} must match.")
        result = self.with_flow(flow)
        if other._elements is not self._elements:
            shape = self.element_shape.most_specific_compatible_shape(other.element_shape)
            result._elements = _Elements(shape)
            result._length = self._length if self._length == other._length else None
        return result

    def _converted(self, value: Any) -> Tensor:
        value = convert_to_tensor(value, preferred_dtype=self.dtype, name="value")
        if value.dtype.base_dtype is self.dtype:
            return value
        # TensorFlow lets such a write be built, and fails only the runs that need it.
        message = (
            f"TensorArray dtype is {self.dtype.name} but Op is trying to write dtype "
            f"{value.dtype.base_dtype.name}. Convert it with tf.cast; in tf.map_fn, pass dtype."
        )
        with control_dependencies([ops.Assert(False, [message])]):
            return ops.identity(ops.zeros_like(value, self.dtype))

    def _note_shape(self, shape: TensorShape) -> None:
        if not self.element_shape.is_compatible_with(shape):
            raise ValueError(
                f"Inconsistent shapes: saw {shape} but expected {self.element_shape} "
                "(and infer_shape=True)"
            )
        if self._infer_shape:
            self._elements.shape = self.element_shape.merge_with(shape)

    def _write_attrs(self) -> dict[str, Any]:
        return {"_array": True, "_grows": self.dynamic_size or None}

    def _picked(self, definition: Any, *inputs: Any, **attrs: Any) -> Any:
        shape = lists.shape_input(self.element_shape)
        return definition(self.flow, *inputs, shape, element_dtype=self.dtype, **attrs)

    def identity(self) -> "TensorArray":
        return self.with_flow(ops.identity(self.flow))

    def size(self, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArraySize", [self.flow]) as scope:
            if self._length is not None:
                return ops.constant(self._length, name=scope)
            return lists.LENGTH(self.flow, name=scope)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayReadV3", [self.flow, index]) as scope:
            return self._picked(lists.GET_ITEM, _scalar(index), name=scope)

    def write(self, index: Any, value: Any, name: str | None = None) -> "TensorArray":
        with name_scope(name, "TensorArrayWrite", [self.flow, index, value]):
            value = self._converted(value)
            self._note_shape(value.shape)
            flow = lists.SET_ITEM(self.flow, _scalar(index), value, **self._write_attrs())
        return self.with_flow(flow)

    def stack(self, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayStack", [self.flow]):
            return self._picked(lists.STACK, name="TensorArrayGatherV3")

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayGatherV3", [self.flow, indices]) as scope:
            return self._picked(lists.GATHER, indices, name=scope)

    def concat(self, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayConcatV3", [self.flow]) as scope:
            shape = lists.shape_input(self.element_shape)
            return lists.CONCAT(self.flow, shape, [], element_dtype=self.dtype, name=scope)[0]

    def unstack(self, value: Any, name: str | None = None) -> "TensorArray":
        with name_scope(name, "TensorArrayUnstack", [self.flow, value]):
            value = self._converted(value)
            value.shape.with_rank_at_least(1)
            return self.scatter(ops.range(0, ops.shape(value)[0]), value)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> "TensorArray":
        with name_scope(name, "TensorArrayScatter", [self.flow, indices, value]):
            value = self._converted(value)
            self._note_shape(value.shape[1:])
            indices = convert_to_tensor(indices, dtypes.int32, "indices")
            indices.shape.with_rank(1)
            return self.with_flow(lists.SCATTER(self.flow, value, indices, **self._write_attrs()))

    def split(self, value: Any, lengths: Any, name: str | None = None) -> "TensorArray":
        with name_scope(name, "TensorArraySplit", [self.flow, value, lengths]):
            value = self._converted(value)
            lengths = ops.cast(lengths, dtypes.int64)
            known = static_value(lengths)
            if not self.dynamic_size:
                problem = (
                    "TensorArray's size is not equal to the size of lengths, and the TensorArray "
                    "is not marked as dynamically resizeable. The two are"
                )
                counts = [self.size(), ops.size(lengths)]
                check = ops.Assert(ops.equal(*counts), [problem, *counts])
                lengths = ops.with_dependencies([check], lengths)
            if value.shape and known is not None and len(set(known.flat)) == 1:
                self._note_shape([known.flat[0]] + value.shape[1:])
            return self.with_flow(lists.SPLIT(value, -1, lengths))

    def close(self, name: str | None = None) -> Operation:
        """An op that does nothing, since memory goes back as soon as it is unused."""
        with control_dependencies([self.flow]):
            return ops.no_op(name or "TensorArrayClose")

    def mark_used(self) -> None:
        """It silenced TensorFlow's warning about a write whose result is dropped."""

    pack = stack
    unpack = unstack


def _scalar(index: Any) -> Tensor:
    index = convert_to_tensor(index, preferred_dtype=dtypes.int32, name="index")
    index.shape.with_rank(0)
    return index
